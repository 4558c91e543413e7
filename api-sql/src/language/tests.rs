use proptest::prelude::*;

use super::compile::{Dialect, Parameters, compile};
use super::parser::parse;

fn bracketed(expression: &str) -> String {
    let printed = parse(&format!("SELECT VALUE {expression}")).unwrap().to_string();
    printed["SELECT VALUE ".len()..].to_owned()
}

#[test]
fn operators_bind_in_the_documented_order() {
    let cases = [
        ("a + b * c - d", "((a + (b * c)) - d)"),
        ("a < b = c & d ^ e | f || g", "((((((a < b) = c) & d) ^ e) | f) || g)"),
        ("a OR b AND NOT c = d", "(a OR (b AND (NOT (c = d))))"),
        ("a BETWEEN b AND c AND d IN (e)", "((a BETWEEN b AND c) AND (d IN (e)))"),
        ("a ?? b ? c : d ? e : f", "((a ?? b) ? c : (d ? e : f))"),
        ("1 -2 - - 3 * -a.b[0]", "((1 - 2) - ((- 3) * (- a.b[0])))"),
    ];
    for (written, expected) in cases {
        assert_eq!(bracketed(written), expected);
    }
}

/// Compares with the trees of Microsoft's parser, which leaves five escapes in strings unread.
#[test]
#[ignore = "needs the published cases; see docs/conformance.md"]
fn published_syntax() {
    let folder = std::path::PathBuf::from(std::env::var_os("ORRERY_SQL_DATA").unwrap());
    let cases: Vec<serde_json::Value> =
        serde_json::from_slice(&std::fs::read(folder.join("syntax.json")).unwrap()).unwrap();
    let comparable = |text: &str| {
        let text = ["b", "f", "n", "r", "t", "u"]
            .iter()
            .fold(text.to_owned(), |text, letter| text.replace(&format!(r"\\{letter}"), &format!(r"\{letter}")));
        parse(&text).unwrap().to_string().replace(" ASC", "")
    };
    for case in cases {
        let parsed = parse(case["query"].as_str().unwrap()).ok().map(|select| select.to_string());
        assert_eq!(parsed.as_deref().map(comparable), case["parsed"].as_str().map(comparable), "{case}");
    }
}

fn expression() -> impl Strategy<Value = String> {
    let atoms =
        ["c", "c.a", "@p", "1", "-9223372036854775808", "1e300", "0.5", "''", "'é\\n'", "null", "undefined", "[]"];
    let operators = ["+", "-", "%", "<<", "=", "<", "||", "??", "AND", "OR", "LIKE"];
    let functions =
        ["LEFT", "ROUND", "ARRAY_SLICE", "IntMod", "REPLICATE", "DateTimeBin", "CHOOSE", "ST_DISTANCE", "NumberBin"];
    prop::sample::select(atoms.to_vec()).prop_map(str::to_owned).prop_recursive(4, 24, 2, move |inner| {
        let pair = || (inner.clone(), inner.clone());
        prop_oneof![
            (pair(), prop::sample::select(operators.to_vec()))
                .prop_map(|((a, b), operator)| format!("({a} {operator} {b})")),
            (pair(), prop::sample::select(functions.to_vec())).prop_map(|((a, b), name)| format!("{name}({a}, {b})")),
            pair().prop_map(|(a, b)| format!("{{k: {a}}}[{b}]")),
            pair().prop_map(|(a, b)| format!("(- ({a} NOT IN ({b}, 2)))")),
            pair().prop_map(|(a, b)| format!("ARRAY(SELECT VALUE {a} FROM x IN c.list WHERE {b})")),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Plans depend on this. Compiling also evaluates every constant part, which must not panic.
    #[test]
    fn a_printed_query_reads_as_itself(value in expression()) {
        let printed = parse(&format!("SELECT VALUE {value} FROM c")).unwrap().to_string();
        let again = parse(&printed).unwrap();
        prop_assert_eq!(again.to_string(), printed);
        prop_assert!(compile(&again, &Parameters::default(), &Dialect::default()).is_ok());
    }

    #[test]
    fn any_text_is_parsed_or_refused_at_a_place_within_it(text in r#"(SELECT |FROM |[a-c0-9é@.,'"\\()\[\]{}:*? -]){0,24}"#) {
        if let Err(fault) = parse(&text) {
            prop_assert!(text.get(fault.span.start..fault.span.end).is_some());
        }
    }
}

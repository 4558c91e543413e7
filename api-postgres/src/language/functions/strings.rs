//! Functions of text, bytes and arrays.

use base64::prelude::*;
use md5::{Digest, Md5};

use super::{ANY_ARRAY, Body, Call, Functions, Scalar, check_size, listed};
use crate::error::{Result, bail, error, require, unsupported};
use crate::language::parse::quote;
use crate::types::Type::{Any, Bool, Bytea, Int4, Int8, Text};
use crate::types::{Datum, Type, cast, text};

const TEXTS: Type = Type::Array(&Text);

pub(super) fn define(all: &mut Functions) {
    for parameters in [[Text, Text], [Text, Any], [Any, Text]] {
        all.add("||", &parameters, Text, |call| {
            let part = |at: usize| cast::apply(call[at].clone(), call.types[at], Text, call.environment);
            Ok([part(0)?.text(), part(1)?.text()].concat().into())
        });
    }
    all.add("concat", &[Any], Text, |call| join(call, 0, "")).variadic().takes_nulls();
    all.add("concat_ws", &[Text, Any], Text, |call| {
        call[0].non_null().map_or(Ok(Datum::Null), |it| join(call, 1, it.text()))
    })
    .variadic()
    .takes_nulls();
    all.add("format", &[Text], Text, format);
    all.add("format", &[Text, Any], Text, format).variadic().takes_nulls();
    for name in ["length", "char_length", "character_length"] {
        all.add(name, &[Text], Int4, |call| Ok(call[0].text().chars().count().into()));
    }
    all.add("octet_length", &[crate::types::Type::Bpchar], Int4, |call| Ok(call.shown(0)?.len().into()));
    all.add("octet_length", &[Text], Int4, |call| Ok(call[0].text().len().into()));
    all.add("ascii", &[Text], Int4, |call| Ok(call[0].text().chars().next().map_or(0, u32::from).into()));
    all.add("chr", &[Int4], Text, |call| {
        require!(call[0].int() >= 0, INVALID_PARAMETER, "character number must be positive");
        let char = char::from_u32(call[0].int() as u32).filter(|char| *char != '\0');
        Ok(char.ok_or_else(|| error!(PROGRAM_LIMIT, "requested character not valid for encoding"))?.to_string().into())
    });
    all.add("to_hex", &[Int4], Text, |call| Ok(format!("{:x}", call[0].int() as i32).into()));
    all.add("to_hex", &[Int8], Text, |call| Ok(format!("{:x}", call[0].int()).into()));
    all.add("strpos", &[Text, Text], Int4, |call| {
        Ok(call[0].text().find(call[1].text()).map_or(0, |at| call[0].text()[..at].chars().count() + 1).into())
    });
    for name in ["starts_with", "^@"] {
        all.add(name, &[Text, Text], Bool, |call| Ok(call[0].text().starts_with(call[1].text()).into()));
    }
    reshaping(all);
    bytes(all);
    arrays(all);
}

fn reshaping(all: &mut Functions) {
    let mut add = |name, parameters: &[Type], body: Scalar| _ = all.add(name, parameters, Text, body);
    add("lower", &[Text], |call| Ok(call[0].text().chars().map(lower).collect::<String>().into()));
    add("upper", &[Text], |call| Ok(call[0].text().chars().map(upper).collect::<String>().into()));
    add("initcap", &[Text], |call| {
        let mut is_in_word = false;
        let recase = |char: char| {
            if std::mem::replace(&mut is_in_word, char.is_alphanumeric()) { lower(char) } else { upper(char) }
        };
        Ok(call[0].text().chars().map(recase).collect::<String>().into())
    });
    add("reverse", &[Text], |call| Ok(call[0].text().chars().rev().collect::<String>().into()));
    add("md5", &[Text], |call| Ok(hex::encode(Md5::digest(call[0].text())).into()));
    add("quote_ident", &[Text], |call| Ok(quote(call[0].text()).into()));
    add("quote_literal", &[Text], |call| Ok(quote_literal(call[0].text()).into()));
    for parameters in [&[Text][..], &[Text, Text]] {
        add("btrim", parameters, |call| Ok(call[0].text().trim_matches(&*to_trim(call)).into()));
        add("ltrim", parameters, |call| Ok(call[0].text().trim_start_matches(&*to_trim(call)).into()));
        add("rtrim", parameters, |call| Ok(call[0].text().trim_end_matches(&*to_trim(call)).into()));
    }
    for parameters in [&[Text, Int4][..], &[Text, Int4, Int4]] {
        for name in ["substr", "substring"] {
            add(name, parameters, |call| {
                let (skipped, taken) = window(call)?;
                Ok(call[0].text().chars().skip(skipped).take(taken).collect::<String>().into())
            });
        }
    }
    for parameters in [&[Text, Int4][..], &[Text, Int4, Text]] {
        add("lpad", parameters, |call| padded(call).map(|(text, padding)| (padding + &text).into()));
        add("rpad", parameters, |call| padded(call).map(|(text, padding)| (text + &padding).into()));
    }
    add("left", &[Text, Int4], |call| Ok(call[0].text().chars().take(kept(call).0).collect::<String>().into()));
    add("right", &[Text, Int4], |call| Ok(call[0].text().chars().skip(kept(call).1).collect::<String>().into()));
    add("repeat", &[Text, Int4], |call| {
        let times = call[1].int().max(0) as usize;
        check_size(call[0].text().len() * times).map(|()| call[0].text().repeat(times).into())
    });
    add("replace", &[Text, Text, Text], |call| match (call[0].text(), call[1].text(), call[2].text()) {
        (text, "", _) => Ok(text.into()),
        (text, old, new) => check_size(text.matches(old).count() * new.len()).map(|()| text.replace(old, new).into()),
    });
    add("translate", &[Text, Text, Text], |call| {
        let (mut table, mut to) = (foldhash::HashMap::default(), call[2].text().chars());
        call[1].text().chars().for_each(|from| _ = table.entry(from).or_insert(to.next()));
        Ok(call[0]
            .text()
            .chars()
            .filter_map(|char| table.get(&char).copied().unwrap_or(Some(char)))
            .collect::<String>()
            .into())
    });
    add("split_part", &[Text, Text, Int4], |call| {
        let (parts, number) = (split(call[0].text(), call[1].text()), call[2].int());
        require!(number != 0, INVALID_PARAMETER, "field position must not be zero");
        let at = if number > 0 { number - 1 } else { parts.len() as i64 + number };
        Ok(usize::try_from(at).ok().and_then(|at| parts.get(at).copied()).unwrap_or_default().into())
    });
}

fn bytes(all: &mut Functions) {
    all.add("||", &[Bytea, Bytea], Bytea, |call| Ok(Datum::Bytes([call[0].bytes(), call[1].bytes()].concat())));
    all.add("md5", &[Bytea], Text, |call| Ok(hex::encode(Md5::digest(call[0].bytes())).into()));
    all.add("sha256", &[Bytea], Bytea, |call| {
        Ok(Datum::Bytes(ring::digest::digest(&ring::digest::SHA256, call[0].bytes()).as_ref().to_vec()))
    });
    for name in ["length", "octet_length"] {
        all.add(name, &[Bytea], Int4, |call| Ok(call[0].bytes().len().into()));
    }
    for parameters in [&[Bytea, Int4][..], &[Bytea, Int4, Int4]] {
        for name in ["substr", "substring"] {
            all.add(name, parameters, Bytea, |call| {
                let (skipped, taken) = window(call)?;
                Ok(Datum::Bytes(call[0].bytes().iter().copied().skip(skipped).take(taken).collect()))
            });
        }
    }
    all.add("encode", &[Bytea, Text], Text, |call| match &*call[1].text().to_ascii_lowercase() {
        "hex" => Ok(hex::encode(call[0].bytes()).into()),
        "base64" => {
            let line = |bytes: &[u8]| BASE64_STANDARD.encode(bytes) + if bytes.len() == 57 { "\n" } else { "" };
            Ok(call[0].bytes().chunks(57).map(line).collect::<String>().into())
        }
        other => unsupported!("the encoding \"{other}\""),
    });
    all.add("decode", &[Text, Text], Bytea, |call| match &*call[1].text().to_ascii_lowercase() {
        "hex" => text::parse_hex(call[0].text()).map(Datum::Bytes),
        "base64" => {
            let decoded = BASE64_STANDARD.decode(call[0].text().split_ascii_whitespace().collect::<String>());
            decoded.map(Datum::Bytes).map_err(|_| error!(INVALID_PARAMETER, "invalid base64 sequence"))
        }
        other => unsupported!("the encoding \"{other}\""),
    });
}

fn arrays(all: &mut Functions) {
    all.add("cardinality", &[ANY_ARRAY], Int4, |call| Ok(call[0].array().len().into()));
    for name in ["array_length", "array_upper"] {
        all.add(name, &[ANY_ARRAY, Int4], Int4, |call| {
            Ok(Some(call[0].array().len()).filter(|length| *length > 0 && call[1].int() == 1).into())
        });
    }
    all.add("[]", &[ANY_ARRAY, Int4], Any, |call| {
        Ok(usize::try_from(call[1].int() - 1).ok().and_then(|at| call[0].array().get(at).cloned()).into())
    });
    all.add("||", &[ANY_ARRAY, ANY_ARRAY], ANY_ARRAY, |call| {
        if call.types[0] != call.types[1] {
            unsupported!("joining arrays of different types");
        }
        let parts = call.iter().filter_map(Datum::non_null).map(|part| part.array().to_vec());
        Ok(parts.reduce(|left, right| [left, right].concat()).into())
    })
    .takes_nulls();
    for parameters in [[ANY_ARRAY, Any], [Any, ANY_ARRAY]] {
        all.add("||", &parameters, Text, |_| unreachable!("no plan has it")).is_lacking = true;
    }
    all.add("array_to_string", &[ANY_ARRAY, Text], Text, |call| {
        let types = vec![call.types[0].element().unwrap_or(Text); call[0].array().len()];
        join(&Call { arguments: call[0].array(), types: &types, ..*call }, 0, call[1].text())
    });
    all.add("string_to_array", &[Text, Text], TEXTS, |call| {
        let parts: Vec<Datum> = match (&call[0], &call[1]) {
            (Datum::Null, _) => return Ok(Datum::Null),
            (text, Datum::Null) => text.text().chars().map(|char| char.to_string().into()).collect(),
            (text, _) if text.text().is_empty() => Vec::new(),
            (text, separator) => split(text.text(), separator.text()).into_iter().map(Datum::from).collect(),
        };
        Ok(parts.into())
    })
    .takes_nulls();
    for (of, result) in [(ANY_ARRAY, Any), (Type::Int2Vector, Type::Int2)] {
        all.define("unnest", &[of], result, Body::Set(|call| listed(call[0].array().to_vec())));
        let subscripts = Body::Set(|call| {
            let first = usize::from(call.types[0] != Type::Int2Vector);
            listed(
                (first..).take(if call[1].int() == 1 { call[0].array().len() } else { 0 }).map(Datum::from).collect(),
            )
        });
        all.define("generate_subscripts", &[of, Int4], Int4, subscripts);
    }
    all.add("[]", &[Type::Int2Vector, Int4], Type::Int2, |call| {
        Ok(usize::try_from(call[1].int()).ok().and_then(|at| call[0].array().get(at).cloned()).into())
    });
}

/// One character for one, as the C library maps them.
pub(super) fn lower(char: char) -> char {
    char.to_lowercase().next().unwrap_or(char)
}

pub(super) fn upper(char: char) -> char {
    let mut mapped = char.to_uppercase();
    if mapped.len() == 1 { mapped.next().unwrap_or(char) } else { char }
}

fn join(call: &Call<'_>, first: usize, separator: &str) -> Result<Datum> {
    check_size(separator.len() * call.len())?;
    let parts = (first..call.len()).filter(|at| !call[*at].is_null()).map(|at| call.shown(at));
    Ok(parts.collect::<Result<Vec<_>>>()?.join(separator).into())
}

fn split<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    if separator.is_empty() { vec![text] } else { text.split(separator).collect() }
}

fn to_trim(call: &Call<'_>) -> Vec<char> {
    call.get(1).map_or(" ", Datum::text).chars().collect()
}

/// How much a substring skips and takes.
fn window(call: &Call<'_>) -> Result<(usize, usize)> {
    let (first, length) = (call[1].int(), call.get(2).map_or(i64::MAX / 2, Datum::int));
    require!(length >= 0, SUBSTRING_ERROR, "negative substring length not allowed");
    Ok((first.max(1) as usize - 1, (first + length - first.max(1)).max(0) as usize))
}

/// How many characters `left` and `right` keep, and how many they do not.
fn kept(call: &Call<'_>) -> (usize, usize) {
    let (length, wanted) = (call[0].text().chars().count() as i64, call[1].int());
    let kept = if wanted < 0 { length + wanted } else { wanted }.clamp(0, length);
    (kept as usize, (length - kept) as usize)
}

fn padded(call: &Call<'_>) -> Result<(String, String)> {
    let length = call[1].int().max(0) as usize;
    check_size(length)?;
    let text: String = call[0].text().chars().take(length).collect();
    let padding = call.get(2).map_or(" ", Datum::text).chars().cycle().take(length - text.chars().count()).collect();
    Ok((text, padding))
}

fn quote_literal(text: &str) -> String {
    format!("{}'{}'", if text.contains('\\') { "E" } else { "" }, text.replace('\'', "''").replace('\\', "\\\\"))
}

fn format(call: &Call<'_>) -> Result<Datum> {
    let Some(template) = call[0].non_null() else { return Ok(Datum::Null) };
    let (mut chars, mut out, mut at) = (template.text().chars(), String::new(), 0);
    while let Some(char) = chars.next() {
        let kind = match if char == '%' { chars.next() } else { Some('%') } {
            Some('%') => {
                out.push(char);
                continue;
            }
            Some(kind @ ('s' | 'I' | 'L')) => kind,
            Some('0'..='9' | '-' | '*') => unsupported!("a position or width in format()"),
            _ => bail!(INVALID_PARAMETER, "unrecognized format() type specifier"),
        };
        at += 1;
        require!(at < call.len(), INVALID_PARAMETER, "too few arguments for format()");
        out += &match (kind, call[at].is_null()) {
            ('I', true) => bail!(NULL_NOT_ALLOWED, "null values cannot be formatted as an SQL identifier"),
            ('I', false) => quote(&call.shown(at)?),
            ('L', true) => "NULL".into(),
            ('L', false) => quote_literal(&call.shown(at)?),
            _ => call.shown(at)?,
        };
    }
    Ok(out.into())
}

//! PostgreSQL's syntax that sqlparser does not know. Some of it is put in words that it does, and the rest is
//! recognised after the parser has failed, so that it is refused by name and not as a mistake.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Word};

use crate::error::{Error, not_supported};

/// Commands that the parser does not know, or knows only in part.
const OTHER_COMMANDS: &str = "ALTER CALL CHECKPOINT CLOSE CLUSTER COMMENT DECLARE DO FETCH GRANT IMPORT LISTEN LOAD LOCK \
    MERGE MOVE NOTIFY PREPARE REASSIGN REFRESH REINDEX REVOKE SECURITY TABLE UNLISTEN";

/// Tokens in a row, and what to call them. `_` is any one token, `…` any number of them, `'` a string, `0` a number, and
/// `^` the statement's start. Most are refused in every shape, so it does not matter where the parser gave up.
const OTHER_FORMS: &[(&str, &str)] = &[
    ("WHERE CURRENT OF", "WHERE CURRENT OF"),
    ("UPDATE … SET _ [", "assigning to a subscript"),
    ("UPDATE … SET … , _ [ … ] =", "assigning to a subscript"),
    ("INSERT INTO _ ( _ [", "assigning to a subscript"),
    ("INSERT INTO _ ( … , _ [ … ] … ) VALUES", "assigning to a subscript"),
    ("INSERT INTO _ ( _ .", "assigning to a field"),
    ("INSERT INTO _ ( VALUES (", "INSERT of this query in brackets"),
    ("INSERT INTO _ ( WITH", "INSERT of this query in brackets"),
    ("MERGE INTO", "MERGE"),
    ("^ SELECT … INTO", "SELECT INTO"),
    ("^ INSERT … TABLE", "TABLE"),
    ("^ EXPLAIN … TABLE", "EXPLAIN of this statement"),
    ("^ EXPLAIN ( SELECT", "EXPLAIN of a query in brackets"),
    ("^ EXPLAIN ( VALUES", "EXPLAIN of a query in brackets"),
    ("^ EXPLAIN ( WITH", "EXPLAIN of a query in brackets"),
    ("^ EXPLAIN ( (", "EXPLAIN of a query in brackets"),
    ("^ EXPLAIN … CREATE", "EXPLAIN of this statement"),
    ("GROUPING SETS", "GROUPING SETS"),
    ("CUBE (", "CUBE"),
    ("ROLLUP (", "ROLLUP"),
    ("TABLESAMPLE", "TABLESAMPLE"),
    ("GROUP BY DISTINCT", "GROUP BY DISTINCT"),
    ("FETCH _ (", "an expression in FETCH"),
    ("FETCH _ _ (", "an expression in FETCH"),
    ("FETCH _ +", "an expression in FETCH"),
    ("FETCH _ -", "an expression in FETCH"),
    ("FOR UPDATE", "FOR UPDATE"),
    ("FOR SHARE", "FOR SHARE"),
    ("FOR NO KEY UPDATE", "FOR NO KEY UPDATE"),
    ("FOR KEY SHARE", "FOR KEY SHARE"),
    ("FOR READ ONLY", "FOR READ ONLY"),
    ("OVER ( … EXCLUDE", "a window frame"),
    ("WINDOW _ AS ( … EXCLUDE", "a window frame"),
    ("OVER … PRECEDING", "a window frame"),
    ("OVER … FOLLOWING", "a window frame"),
    ("FROM EXTRACT (", "EXTRACT as a table"),
    ("FROM SUBSTRING (", "SUBSTRING as a table"),
    ("FROM TRIM (", "TRIM as a table"),
    ("FROM … ) _ ( … COLLATE", "a column definition list"),
    ("ROWS FROM (", "ROWS FROM"),
    ("FROM … ) AS (", "a column definition list"),
    ("SEARCH _ FIRST BY", "SEARCH"),
    (") CYCLE … SET", "CYCLE"),
    ("BETWEEN SYMMETRIC", "BETWEEN SYMMETRIC"),
    ("IS DOCUMENT", "IS DOCUMENT"),
    ("IS NOT DOCUMENT", "IS DOCUMENT"),
    ("OPERATOR ( _ . _ )", "OPERATOR in this place"),
    ("SUBSTRING ( … SIMILAR", "SUBSTRING with SIMILAR"),
    ("SUBSTRING ( … FOR … FROM", "SUBSTRING with FOR before FROM"),
    ("COLLATION FOR (", "COLLATION FOR"),
    (") . *", "expanding a row"),
    (". * ::", "a whole row"),
    (". * IS", "a whole row"),
    ("BPCHAR ( 0 ) '", "a literal after bpchar(n)"),
    ("NCHAR VARYING", "the type national character"),
    ("VARIADIC", "VARIADIC"),
    ("UESCAPE", "UESCAPE"),
    ("U & _", "a name with Unicode escapes"),
    ("NATIONAL CHARACTER", "the type national character"),
    ("NATIONAL CHAR", "the type national character"),
    ("( ( SELECT … ) UNION", "a subquery that starts with another in brackets"),
    ("( ( SELECT … ) INTERSECT", "a subquery that starts with another in brackets"),
    ("( ( SELECT … ) EXCEPT", "a subquery that starts with another in brackets"),
    ("^ CREATE TABLE … ( LIKE", "LIKE in CREATE TABLE"),
    ("^ CREATE TABLE … , LIKE", "LIKE in CREATE TABLE"),
    ("^ CREATE TABLE … PARTITION BY", "a partitioned table"),
    ("^ CREATE TABLE … PARTITION OF", "a partitioned table"),
    ("^ CREATE TABLE … ) AS", "CREATE TABLE AS"),
    ("^ CREATE TABLE … AS SELECT", "CREATE TABLE AS"),
    ("^ CREATE TABLE … AS EXECUTE", "CREATE TABLE AS"),
    ("^ CREATE TABLE … OF", "a typed table"),
    ("^ CREATE TABLE … CHECK (", "CHECK"),
    ("^ CREATE TABLE … EXCLUDE USING", "an exclusion constraint"),
    ("^ CREATE … INDEX … ( _ =", "an index option"),
    ("^ CREATE … INDEX … * (", "* in CREATE INDEX"),
    ("^ CREATE TABLE … ) USING", "a table's access method"),
    ("^ CREATE … WITHOUT OIDS", "WITHOUT OIDS"),
    ("^ CREATE … COMPRESSION", "COMPRESSION"),
    ("^ CREATE … IDENTITY (", "an option of an identity column"),
    ("^ CREATE … WITH (", "a storage option"),
    ("^ CREATE … TABLESPACE", "TABLESPACE"),
    ("^ CREATE … REFERENCES", "REFERENCES"),
    ("^ CREATE … ON ONLY", "ONLY in CREATE INDEX"),
    ("DEFERRABLE", "DEFERRABLE"),
    ("^ _ PREPARED", "a prepared transaction"),
    ("^ SET CONSTRAINTS", "SET CONSTRAINTS"),
    ("^ SET … SCHEMA", "SET SCHEMA"),
    ("^ SET … FROM CURRENT", "SET FROM CURRENT"),
    ("^ SET … XML OPTION", "SET XML OPTION"),
    ("^ SET … SESSION AUTHORIZATION", "SET SESSION AUTHORIZATION"),
    ("^ SET CATALOG", "SET CATALOG"),
    ("^ SET NAMES", "SET NAMES without an encoding"),
    ("^ COPY … TO '", "COPY with a file or a program"),
    ("^ COPY … FROM '", "COPY with a file or a program"),
    ("^ COPY … PROGRAM '", "COPY with a file or a program"),
    ("^ RESET TRANSACTION", "RESET TRANSACTION"),
    ("^ COPY BINARY", "COPY with FORMAT binary"),
];

/// Whether the parser would take a name for a keyword, which it is only in other dialects or in other places.
fn is_name(word: Keyword, last: Keyword, next: Option<&Token>) -> bool {
    use Keyword::*;
    let next_word = if let Some(Token::Word(word)) = next { word.keyword } else { NoKeyword };
    match word {
        ANTI | ASOF | CONNECT | DISTRIBUTE | DIV | FORMAT | GLOB | MATCH_CONDITION | MATCH_RECOGNIZE | MEMBER
        | MINUS | OPEN | OUTPUT | PIVOT | PREWHERE | QUALIFY | REGEXP | RLIKE | SEMI | SETTINGS | SORT | TOP
        | UNPIVOT | XOR => true,
        GLOBAL => last != CREATE,
        PARTITION => !matches!(next_word, BY | OF),
        CUBE | ROLLUP | TRIM | UNNEST => next != Some(&Token::LParen),
        EXISTS => next != Some(&Token::LParen) && !matches!(last, IF | NOT),
        // As a name it is still found among the types.
        INTERVAL => match next {
            Some(Token::Word(_)) => !matches!(next_word, YEAR | MONTH | DAY | HOUR | MINUTE | SECOND),
            Some(Token::SingleQuotedString(_) | Token::EscapedStringLiteral(_) | Token::DollarQuotedString(_)) => false,
            next => next != Some(&Token::LParen),
        },
        CLUSTER | EXCLUDE | EXPLAIN | MATCH | OPERATOR | VIEW => {
            next_word == FROM || matches!(next, None | Some(Token::Comma | Token::RParen | Token::SemiColon))
        }
        _ => false,
    }
}

fn keyword(token: Option<&TokenWithSpan>) -> Keyword {
    match token.map(|token| &token.token) {
        Some(Token::Word(word)) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

fn is_word(token: &Token, wanted: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}

/// Rewrites the forms that have an equal which the parser knows.
pub fn respell(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let (mut out, mut skips_statement) = (Vec::<TokenWithSpan>::with_capacity(tokens.len()), false);
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        let last = out.last().map(|last| &last.token);
        let (is_first, span) = (last.is_none_or(|last| *last == Token::SemiColon), token.span);
        let word = |text: &str| TokenWithSpan::new(Token::make_keyword(text), span);
        let follows = |words: &[Keyword]| {
            words.iter().rev().zip(1..).all(|(word, back)| keyword(out.get(out.len().wrapping_sub(back))) == *word)
        };
        match &token.token {
            Token::SemiColon => {
                skips_statement = false;
                out.push(token);
            }
            _ if skips_statement => {}
            // Neither has anything to do here, whatever its options are.
            own if is_first && ["analyze", "analyse", "vacuum"].iter().any(|command| is_word(own, command)) => {
                skips_statement = true;
                out.push(word(if is_word(own, "vacuum") { "VACUUM" } else { "ANALYZE" }));
            }
            own if is_word(own, "analyse") && follows(&[Keyword::EXPLAIN]) => out.push(word("ANALYZE")),
            own if is_word(own, "isnull") && !follows(&[Keyword::AS]) && last != Some(&Token::Period) => {
                out.extend(["IS", "NULL"].map(word))
            }
            own if is_word(own, "asymmetric") && follows(&[Keyword::BETWEEN]) => {}
            own if is_word(own, "all") && follows(&[Keyword::GROUP, Keyword::BY]) => {}
            own if is_word(own, "concurrently") && follows(&[Keyword::DROP, Keyword::INDEX]) => {}
            own if is_word(own, "time")
                && follows(&[Keyword::RESET])
                && tokens.next_if(|next| is_word(&next.token, "zone")).is_some() =>
            {
                out.push(word("TIMEZONE"))
            }
            Token::Word(own) if is_name(own.keyword, keyword(out.last()), tokens.peek().map(|next| &next.token)) => {
                out.push(TokenWithSpan::new(Token::Word(Word { keyword: Keyword::NoKeyword, ..own.clone() }), span))
            }
            Token::SingleQuotedString(more) => match out.last_mut() {
                // A literal goes on after a line break.
                Some(TokenWithSpan { token: Token::SingleQuotedString(text), span: before })
                    if before.end.line < span.start.line =>
                {
                    text.push_str(more);
                    before.end = span.end;
                }
                _ => out.push(token),
            },
            _ => out.push(token),
        }
    }
    out
}

/// The refusal for a statement that the parser did not take, if PostgreSQL may.
pub fn other_form(tokens: &[&TokenWithSpan], complaint: &str) -> Option<Error> {
    let shown = |token: &&TokenWithSpan| match &token.token {
        Token::Word(word) if word.quote_style.is_none() => word.value.to_ascii_uppercase(),
        Token::Word(_) => String::new(),
        Token::SingleQuotedString(_) => "'".into(),
        Token::Number(..) => "0".into(),
        other => other.to_string(),
    };
    let words: Vec<String> = ["^".into()].into_iter().chain(tokens.iter().map(shown)).collect();
    let [first, second] = [1, 2].map(|at| words.get(at).map_or("", String::as_str));
    let is_other_object = matches!(first, "CREATE" | "DROP") && !matches!(second, "TABLE" | "INDEX" | "UNIQUE");
    if is_other_object || OTHER_COMMANDS.split_whitespace().any(|command| command == first) {
        return Some(not_supported(&format!("this form of {first} {second}")));
    }
    if let Some((_, name)) = OTHER_FORMS.iter().find(|(pattern, _)| has_form(&words, pattern)) {
        return Some(not_supported(name));
    }
    if let Some(at) = words.windows(3).position(|three| three == ["ON", "CONFLICT", "("]) {
        let target: Vec<_> = words[at + 3..].iter().take_while(|word| *word != ")").collect();
        if target.split(|word| *word == ",").any(|element| element.len() > 1) {
            return Some(not_supported("an expression, a collation or an operator class in ON CONFLICT"));
        }
    }
    let named = words[1..].windows(2).find_map(|pair| match [&*pair[0], &*pair[1]] {
        [name, "("] if name.starts_with("XML") => Some(not_supported(name)),
        [operator, "ANY" | "SOME" | "ALL"]
            if operator.ends_with("LIKE") || is_operator(operator) && !is_comparison(operator) =>
        {
            Some(not_supported(&format!("{operator} with ANY or ALL")))
        }
        _ => None,
    });
    named.or_else(|| {
        let operator = operator_at_fault(tokens, &words[1..], complaint)?;
        Some(not_supported(&format!("the operator {operator} in this place")))
    })
}

fn is_comparison(word: &str) -> bool {
    matches!(word, "=" | "<" | ">" | "<=" | ">=" | "<>" | "!=")
}

fn is_operator(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| b"+-*/<>=~!@#%^&|?".contains(&byte))
}

/// PostgreSQL takes any run of operator signs as one operator, before a value or between two. The parser cuts such a
/// run into the operators that it knows, and its complaint ends with the place of one of them.
fn operator_at_fault(tokens: &[&TokenWithSpan], words: &[String], complaint: &str) -> Option<String> {
    let (line, column) = complaint.rsplit_once("Line: ")?.1.split_once(", Column: ")?;
    let place = Location::new(line.parse().ok()?, column.parse().ok()?);
    let at = tokens.iter().position(|token| token.span.start == place).filter(|at| is_operator(&words[*at]))?;
    let joins_next = |at: &usize| {
        tokens.get(at + 1).is_some_and(|next| next.span.start == tokens[*at].span.end)
            && words[*at..at + 2].iter().all(|word| is_operator(word))
    };
    let run =
        words[at - (0..at).rev().take_while(joins_next).count()..=at + (at..).take_while(joins_next).count()].concat();
    // Signs at the end belong to the value, unless the run has a character that standard SQL does not use.
    let operator =
        if run.contains(|sign| "~!@#%^&|?".contains(sign)) { run.as_str() } else { run.trim_end_matches(['+', '-']) };
    let has_own_grammar = is_comparison(operator) || matches!(operator, "" | "*" | "/" | "%" | "^" | "=>");
    (!has_own_grammar).then(|| operator.into())
}

fn has_form(mut words: &[String], pattern: &str) -> bool {
    pattern.split(" … ").all(|stretch| {
        let wanted: Vec<&str> = stretch.split(' ').collect();
        let fits =
            |given: &[String]| given.iter().zip(&wanted).all(|(given, wanted)| *wanted == "_" || given == wanted);
        words.windows(wanted.len()).position(fits).map(|at| words = &words[at + wanted.len()..]).is_some()
    })
}

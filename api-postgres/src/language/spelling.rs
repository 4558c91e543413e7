//! PostgreSQL's syntax that sqlparser does not know. Some of it is put in words that it does, and the rest is
//! recognised after the parser has failed, so that it is refused by name and not as a mistake.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::error::{Error, not_supported};

/// Commands that the parser does not know, or knows only in part.
const OTHER_COMMANDS: &str = "ALTER CALL CHECKPOINT CLOSE CLUSTER COMMENT DECLARE DO FETCH GRANT IMPORT LISTEN LOAD LOCK \
    MERGE MOVE NOTIFY PREPARE REASSIGN REFRESH REINDEX REVOKE SECURITY TABLE UNLISTEN";

/// Tokens in a row, and what to call them. `_` is any one token, `…` any number of them, and `^` the statement's start.
const OTHER_FORMS: &[(&str, &str)] = &[
    ("WHERE CURRENT OF", "WHERE CURRENT OF"),
    ("UPDATE … SET _ [", "assigning to a subscript"),
    ("UPDATE … SET … , _ [ … ] =", "assigning to a subscript"),
    ("INSERT INTO _ ( _ [", "assigning to a subscript"),
    ("INSERT INTO _ ( … , _ [ … ] … ) VALUES", "assigning to a subscript"),
    ("ON CONFLICT ( (", "an expression in ON CONFLICT"),
    ("ON CONFLICT ( _ (", "an expression in ON CONFLICT"),
    ("ON CONFLICT ( … , _ ( … DO", "an expression in ON CONFLICT"),
    ("ON CONFLICT ( _ COLLATE", "COLLATE in ON CONFLICT"),
    ("^ INSERT … TABLE", "TABLE"),
    ("^ EXPLAIN … TABLE", "EXPLAIN of this statement"),
    ("^ EXPLAIN ( SELECT", "EXPLAIN of a query in brackets"),
    ("GROUP BY DISTINCT", "GROUP BY DISTINCT"),
    ("FETCH _ (", "an expression in FETCH"),
    ("FOR NO KEY UPDATE", "FOR NO KEY UPDATE"),
    ("FOR KEY SHARE", "FOR KEY SHARE"),
    ("FOR READ ONLY", "FOR READ ONLY"),
    ("OVER ( … EXCLUDE", "a window frame"),
    ("WINDOW _ AS ( … EXCLUDE", "a window frame"),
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
    ("VARIADIC", "VARIADIC"),
    ("UESCAPE", "UESCAPE"),
    ("U & _", "a name with Unicode escapes"),
    ("NATIONAL CHARACTER", "the type national character"),
    ("NATIONAL CHAR", "the type national character"),
    ("( ( SELECT … ) UNION", "a subquery that starts with another in brackets"),
    ("( ( SELECT … ) INTERSECT", "a subquery that starts with another in brackets"),
    ("( ( SELECT … ) EXCEPT", "a subquery that starts with another in brackets"),
    ("^ CREATE … LIKE _ INCLUDING", "LIKE in CREATE TABLE"),
    ("^ CREATE … LIKE _ EXCLUDING", "LIKE in CREATE TABLE"),
    ("^ CREATE TABLE … ) AS", "CREATE TABLE AS"),
    ("^ CREATE TABLE _ OF", "a typed table"),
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
    ("^ RESET TRANSACTION", "RESET TRANSACTION"),
    ("^ COPY BINARY", "COPY with FORMAT binary"),
];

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
pub fn other_form<'a>(tokens: impl Iterator<Item = &'a Token>) -> Option<Error> {
    let shown = |token: &Token| match token {
        Token::Word(word) if word.quote_style.is_none() => word.value.to_ascii_uppercase(),
        Token::Word(_) | Token::SingleQuotedString(_) | Token::Number(..) => String::new(),
        other => other.to_string(),
    };
    let words: Vec<String> = ["^".into()].into_iter().chain(tokens.map(shown)).collect();
    let [first, second] = [1, 2].map(|at| words.get(at).map_or("", String::as_str));
    let is_other_object = matches!(first, "CREATE" | "DROP") && !matches!(second, "TABLE" | "INDEX" | "UNIQUE");
    if is_other_object || OTHER_COMMANDS.split_whitespace().any(|command| command == first) {
        return Some(not_supported(&format!("this form of {first} {second}")));
    }
    if let Some((_, name)) = OTHER_FORMS.iter().find(|(pattern, _)| has_form(&words, pattern)) {
        return Some(not_supported(name));
    }
    let is_comparison = |word: &str| matches!(word, "=" | "<" | ">" | "<=" | ">=" | "<>" | "!=");
    let is_operator = |word: &str| !word.is_empty() && word.bytes().all(|byte| b"+-*/<>=~!@#%^&|?".contains(&byte));
    words[1..].windows(2).find_map(|pair| match [&*pair[0], &*pair[1]] {
        [name, "("] if name.starts_with("XML") => Some(not_supported(name)),
        [operator, "ANY" | "SOME" | "ALL"] if is_operator(operator) && !is_comparison(operator) => {
            Some(not_supported(&format!("{operator} with ANY or ALL")))
        }
        _ => None,
    })
}

fn has_form(mut words: &[String], pattern: &str) -> bool {
    pattern.split(" … ").all(|stretch| {
        let wanted: Vec<&str> = stretch.split(' ').collect();
        let fits =
            |given: &[String]| given.iter().zip(&wanted).all(|(given, wanted)| *wanted == "_" || given == wanted);
        words.windows(wanted.len()).position(fits).map(|at| words = &words[at + wanted.len()..]).is_some()
    })
}

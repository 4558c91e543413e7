//! Says which parts of the text in an editor are keywords, strings and so on.

use std::sync::LazyLock;

use serde::Deserialize;
use synoptic::{Highlighter, TokOpt};

use crate::{Error, Result};

const MAX_TEXT_BYTES: usize = 128 << 10;

const QUERY_WORDS: &str = "select|value|distinct|top|from|join|in|where|and|or|not|between|like|exists|array|as|order|\
    group|by|having|asc|desc|offset|limit|rank|insert|into|values|json|update|set|delete|if|using|ttl|allow|filtering|\
    contains|create|alter|drop|truncate|table|index|primary|key|with|on|describe|begin|apply|batch|returning|is|case|\
    when|then|else|end|union|left|inner|eq|ne|gt|ge|lt|le";
const SCRIPT_WORDS: &str = "function|return|var|let|const|def|if|else|for|of|in|while|do|break|continue|switch|case|\
    try|catch|finally|throw|new|typeof|async|await|class|db|g";

static JSON: LazyLock<Highlighter> = LazyLock::new(|| {
    let mut json = Highlighter::new(1);
    json.keyword("name", r#"("(?:[^"\\]|\\.)*")\s*:"#);
    json.keyword("string", r#""(?:[^"\\]|\\.)*""#);
    with_literals(json)
});
static QUERY: LazyLock<Highlighter> = LazyLock::new(|| code("--.*$", &format!("(?i:{QUERY_WORDS})")));
static SCRIPT: LazyLock<Highlighter> = LazyLock::new(|| code("//.*$", SCRIPT_WORDS));

fn code(line_comment: &str, keywords: &str) -> Highlighter {
    let mut code = Highlighter::new(1);
    code.bounded("comment", r"/\*", r"\*/", false);
    code.keyword("comment", line_comment);
    code.bounded("string", "\"", "\"", true);
    code.bounded("string", "'", "'", true);
    // After a dot, a word is a property.
    code.keyword("keyword", &format!(r"(?:^|[^.$[:word:]])({keywords})\b"));
    code.keyword("call", r"([A-Za-z_][[:word:]]*)\(");
    code.keyword("name", r"[$@][A-Za-z][[:word:]]*");
    with_literals(code)
}

fn with_literals(mut highlighter: Highlighter) -> Highlighter {
    highlighter.keyword("number", r"-?\b\d+(?:\.\d+)?(?:[eE][+-]?\d+)?");
    highlighter.keyword("literal", r"\b(?:true|false|null|undefined)\b");
    highlighter
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Code {
    grammar: Grammar,
    text: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Grammar {
    Json,
    /// SQL, CQL and OData.
    Query,
    /// JavaScript and Groovy.
    Script,
}

/// For each line, its parts: a kind, which is empty for plain text, and a length as JavaScript counts it.
pub fn highlight(Code { grammar, text }: Code) -> Result<Vec<Vec<(String, usize)>>> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(Error::bad_request(format!("only up to {MAX_TEXT_BYTES} bytes are highlighted")));
    }
    let mut highlighter = Highlighter::clone(match grammar {
        Grammar::Json => &JSON,
        Grammar::Query => &QUERY,
        Grammar::Script => &SCRIPT,
    });
    let lines: Vec<String> = text.split('\n').map(str::to_owned).collect();
    highlighter.run(&lines);
    let part = |token| match token {
        TokOpt::Some(text, kind) => (kind, text.encode_utf16().count()),
        TokOpt::None(text) => (String::new(), text.encode_utf16().count()),
    };
    Ok(lines.iter().enumerate().map(|(y, line)| highlighter.line(y, line).into_iter().map(part).collect()).collect())
}

//! Regular expressions in MongoDB's dialect, with look-around and back-references, and a bound on backtracking.

use std::sync::{Arc, LazyLock};

use fancy_regex::RegexBuilder;
use quick_cache::sync::Cache;

use crate::error::{Error, Result, bail, error};

const MAX_PATTERN_BYTES: usize = 32_764;
const MAX_COMPILED_BYTES: usize = 2 << 20;
const CACHED_PATTERNS: usize = 64;
const MAX_BACKTRACKS: usize = 1_000_000;

#[derive(Clone, Debug)]
pub struct Regex {
    pub pattern: Arc<str>,
    pub options: Arc<str>,
    compiled: Arc<fancy_regex::Regex>,
}

/// One match: where it starts in bytes, its text, and the text of each group.
pub struct Found<'a> {
    pub start: usize,
    pub text: &'a str,
    pub captures: Vec<Option<&'a str>>,
}

impl Regex {
    /// Compiling takes far longer than most queries do, so recent patterns are kept.
    pub fn new(pattern: &str, options: &str) -> Result<Self> {
        static RECENT: LazyLock<Cache<(String, String), Regex>> = LazyLock::new(|| Cache::new(CACHED_PATTERNS));
        RECENT.get_or_insert_with(&(pattern.to_owned(), options.to_owned()), || Regex::compile(pattern, options))
    }

    fn compile(pattern: &str, options: &str) -> Result<Self> {
        if pattern.contains('\0') || options.contains('\0') {
            bail!(BadValue, "Regular expression cannot contain an embedded null byte");
        }
        if pattern.len() > MAX_PATTERN_BYTES {
            bail!(51091, "Regular expression is invalid: the pattern is too long");
        }
        let mut builder = RegexBuilder::new(&translate(pattern, options.contains('m')));
        for option in options.chars() {
            match option {
                'i' => builder.case_insensitive(true),
                'm' => builder.multi_line(true),
                's' => builder.dot_matches_new_line(true),
                'x' => builder.ignore_whitespace(true),
                'u' => &mut builder,
                _ => bail!(51108, "invalid flag in regex options: {option}"),
            };
        }
        let compiled = builder.backtrack_limit(MAX_BACKTRACKS).delegate_size_limit(MAX_COMPILED_BYTES).build();
        let compiled = compiled.map_err(|cause| error!(51091, "Regular expression is invalid: {cause}"))?;
        Ok(Self { pattern: pattern.into(), options: options.into(), compiled: Arc::new(compiled) })
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        self.compiled.is_match(text).map_err(gave_up)
    }

    pub fn find_all<'a>(&self, text: &'a str) -> impl Iterator<Item = Result<Found<'a>>> {
        self.compiled.captures_iter(text).map(|captures| {
            let captures = captures.map_err(gave_up)?;
            let whole = captures.get(0).expect("group 0 is the match itself");
            let groups = captures.iter().skip(1).map(|group| group.map(|group| group.as_str()));
            Ok(Found { start: whole.start(), text: whole.as_str(), captures: groups.collect() })
        })
    }

    /// The text that every match starts with, which lets an index narrow the search.
    pub fn literal_prefix(&self) -> Option<&str> {
        let rest = self.pattern.strip_prefix('^').or_else(|| self.pattern.strip_prefix("\\A"))?;
        if self.options.contains(['i', 'm', 'x']) || rest.contains('|') {
            return None;
        }
        let (mut prefix, after) = rest.split_at(rest.find(|c| "\\^$.[](){}?*+".contains(c)).unwrap_or(rest.len()));
        if after.starts_with(['?', '*', '{']) {
            prefix = &prefix[..prefix.char_indices().next_back()?.0];
        }
        (!prefix.is_empty()).then_some(prefix)
    }
}

fn gave_up(cause: fancy_regex::Error) -> Error {
    error!(51156, "Error occurred while executing the regular expression: {cause}")
}

/// Rewrites what PCRE reads differently: `\Q..\E` quotes, its shorthand classes are ASCII, a class has no
/// set operators or nested classes, and `$` also matches before a final newline.
fn translate(pattern: &str, multi_line: bool) -> String {
    let mut output = String::with_capacity(pattern.len());
    let mut rest = pattern;
    // Where the members of the open character class begin.
    let mut class_start = None;
    while let Some(current) = rest.chars().next() {
        let mut taken = current.len_utf8();
        match (current, class_start) {
            ('\\', _) if rest.starts_with("\\Q") => {
                let end = rest.find("\\E").unwrap_or(rest.len());
                output.push_str(&fancy_regex::escape(&rest[2..end]));
                taken = rest.len().min(end + 2);
            }
            ('\\', _) => {
                taken += rest[1..].chars().next().map_or(0, char::len_utf8);
                output.push_str(match &rest[..taken] {
                    "\\d" => "[0-9]",
                    "\\D" => "[^0-9]",
                    "\\w" => "[0-9A-Za-z_]",
                    "\\W" => "[^0-9A-Za-z_]",
                    "\\s" => "[\\t-\\r\\x20]",
                    "\\S" => "[^\\t-\\r\\x20]",
                    "\\h" => "[\\t\\p{Zs}]",
                    "\\H" => "[^\\t\\p{Zs}]",
                    "\\<" => "<",
                    "\\>" => ">",
                    escape => escape,
                });
            }
            ('[', None) => {
                taken += usize::from(rest[1..].starts_with('^'));
                output.push_str(&rest[..taken]);
                class_start = Some(output.len());
            }
            ('[', Some(_)) if rest.starts_with("[:") && rest.contains(":]") => {
                taken = rest.find(":]").map_or(taken, |end| end + 2);
                output.push_str(&rest[..taken]);
            }
            (']', Some(start)) if output.len() > start => {
                output.push(']');
                class_start = None;
            }
            ('[' | ']' | '&' | '~', Some(_)) => output.extend(['\\', current]),
            ('$', None) if !multi_line && !pattern.contains("(?m") => output.push_str("(?=\\n?\\z)"),
            _ => output.push(current),
        }
        rest = &rest[taken..];
    }
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_mean_in_pcre() {
        for (pattern, text, matches) in [
            (r"^\Qa.b\E$", "a.b\n", true),
            (r"^\Qa.b\E$", "axb", false),
            (r"\d", "٣", false),
            (r"^[\w[]+$", "a[_", true),
            (r"[]&&]", "&", true),
            (r"(?<=a)(b)\1", "abb", true),
        ] {
            assert_eq!(Regex::new(pattern, "").unwrap().is_match(text).unwrap(), matches, "{pattern}");
        }
    }

    #[test]
    fn runaway_backtracking_is_stopped() {
        assert!(Regex::new(r"^(a|a|aa)*\1(?=b)", "").unwrap().is_match(&"a".repeat(80)).is_err());
    }

    #[test]
    fn a_prefix_leaves_out_what_is_optional() {
        let prefix = |pattern| Regex::new(pattern, "").unwrap().literal_prefix().map(str::to_owned);
        assert_eq!(prefix("^abc?d").as_deref(), Some("ab"));
        assert_eq!(prefix("^ab|c"), None);
    }
}

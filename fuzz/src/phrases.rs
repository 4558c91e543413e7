//! Changes a text by swapping a phrase for another of its kind. Most results still parse, and so get to run.

use std::collections::BTreeMap;

use rand::prelude::*;
use regex::Regex;

const TOKEN: &str = r#"'[^']*'|"[^"]*":?|-?\d[\w.]*|(\.|::)?\w+\(?|[-+*/%<>=!|~^&@#?]+|\S"#;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// `"name":`
    Field,
    /// `name(`
    Function,
    /// `.name(`
    Method,
    /// `.name(…)`
    Step,
    /// A literal, a call, or anything in brackets.
    Value,
    Word,
    Operator,
    Punctuation,
}

impl Kind {
    fn of(phrase: &str) -> Kind {
        match phrase.as_bytes() {
            [b'"', .., b':'] => Kind::Field,
            [b'.', .., b'('] => Kind::Method,
            [b'.', .., b')'] => Kind::Step,
            [_, .., b'('] => Kind::Function,
            [b'0'..=b'9' | b'\'' | b'"', ..] | [b'-', b'0'..=b'9', ..] | [_, .., b')' | b']' | b'}'] => Kind::Value,
            [.., last] if last.is_ascii_alphanumeric() => Kind::Word,
            [b'(' | b')' | b'[' | b']' | b'{' | b'}' | b',' | b'.' | b':'] => Kind::Punctuation,
            _ => Kind::Operator,
        }
    }
}

pub struct Phrases {
    token: Regex,
    known: BTreeMap<Kind, Vec<String>>,
    values: Vec<String>,
}

impl Phrases {
    /// Takes texts to learn from, an empty line, and then values to prefer. Each has a line.
    pub fn new(file: &str) -> Phrases {
        let (texts, values) = file.split_once("\n\n").expect("the phrases have two parts");
        let token = Regex::new(TOKEN).expect("the pattern is a constant");
        let mut known = BTreeMap::<_, Vec<String>>::new();
        for text in texts.lines() {
            for found in token.find_iter(text) {
                for end in [found.end(), closing(text, found.end())] {
                    let phrase = &text[found.start()..end];
                    known.entry(Kind::of(phrase)).or_default().push(phrase.into());
                }
            }
        }
        for phrases in known.values_mut() {
            phrases.sort();
            phrases.dedup();
        }
        Phrases { token, known, values: values.lines().map(Into::into).collect() }
    }

    /// Gives nothing where it is the turn of libFuzzer's own changes to bytes.
    pub fn change(&self, text: &str, seed: u64) -> Option<String> {
        let chance = &mut SmallRng::seed_from_u64(seed);
        let found = self.token.find_iter(text).filter(|found| !matches!(found.as_str(), ")" | "]" | "}" | ","));
        let found = found.choose(chance).filter(|_| chance.random_bool(0.9))?;
        let is_whole = found.len() == 1 || chance.random();
        let (start, end) = (found.start(), if is_whole { closing(text, found.end()) } else { found.end() });
        let (old, kind) = (&text[start..end], Kind::of(&text[start..end]));
        let (alike, value) = (self.known.get(&kind)?.choose(chance)?, self.values.choose(chance)?);
        let new = match (kind, chance.random_range(0..10)) {
            (Kind::Value, 0..6) | (Kind::Word, 0..2) => value.clone(),
            (Kind::Value, 6) => format!("{old}, {value}"),
            (Kind::Value, 7) => format!("{}{old})", self.known.get(&Kind::Function)?.choose(chance)?),
            (Kind::Step, 0..6) => format!("{old}{alike}"),
            (Kind::Step, 6) => String::new(),
            _ => alike.clone(),
        };
        Some([&text[..start], &new, &text[end..]].concat())
    }
}

/// The end of the bracket that opens just before `at`, or else `at`.
fn closing(text: &str, at: usize) -> usize {
    let mut depth = 0;
    for (place, byte) in text.bytes().enumerate().skip(at - 1) {
        depth += i32::from(b"([{".contains(&byte)) - i32::from(b")]}".contains(&byte));
        if depth <= 0 {
            return place + 1;
        }
    }
    at
}

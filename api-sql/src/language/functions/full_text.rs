//! Full-text search. Text is cut into words, which are lower-cased and stemmed; scores are BM25.

use orrery_core::value::{Text, ValueRef};
use rust_stemmers::{Algorithm, Stemmer};
use serde::{Deserialize, Serialize};

use super::{Arguments, Function, MANY, Routine, Site, prepared};

pub const CONTAINS: &str = "FullTextContains";
/// `_FullTextScore(text, terms, item count, word count, hit counts)`: a score, given the statistics of the container.
pub const SCORE: &str = "_FullTextScore";
pub const WORD_COUNT: &str = "_FullTextWordCount";

pub const FUNCTIONS: &[Function] = &[
    prepared(CONTAINS, 2..=2, |site| contains(site, true)),
    prepared("FullTextContainsAll", 2..=MANY, |site| contains(site, true)),
    prepared("FullTextContainsAny", 2..=MANY, |site| contains(site, false)),
    prepared(SCORE, 5..=5, score),
    prepared(WORD_COUNT, 1..=1, word_count),
];

/// BM25's limit on what repeats of a term add, and its correction for long texts.
const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;
const MAX_EDIT_DISTANCE: i64 = 2;

const ENGLISH_STOP_WORDS: [&str; 33] = [
    "a", "an", "and", "are", "as", "at", "be", "but", "by", "for", "if", "in", "into", "is", "it", "no", "not", "of",
    "on", "or", "such", "that", "the", "their", "then", "there", "these", "they", "this", "to", "was", "will", "with",
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Language(Algorithm);

impl Default for Language {
    fn default() -> Self {
        Language(Algorithm::English)
    }
}

impl Language {
    pub fn named(name: &str) -> Option<Language> {
        Some(Language(match name {
            "en-US" => Algorithm::English,
            "de-DE" => Algorithm::German,
            "es-ES" => Algorithm::Spanish,
            "fr-FR" => Algorithm::French,
            "it-IT" => Algorithm::Italian,
            "pt-BR" | "pt-PT" => Algorithm::Portuguese,
            _ => return None,
        }))
    }

    pub fn at(site: Site<'_>) -> Language {
        let declared = site.arguments[0].path().and_then(|path| site.dialect.text_languages.get(&path));
        declared.copied().unwrap_or(site.dialect.default_language)
    }

    fn words(self, text: &str) -> impl Iterator<Item = Text> {
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        words.map(Text::from_str_to_lowercase).filter(move |word| {
            self.0 != Algorithm::English || ENGLISH_STOP_WORDS.binary_search(&word.as_str()).is_err()
        })
    }

    pub fn stems(self, text: &str) -> Vec<Text> {
        let stemmer = Stemmer::create(self.0);
        self.words(text).map(|word| stemmer.stem(&word).into()).collect()
    }
}

/// Words that must occur in a row: a string, or `{"term": ..., "distance": ...}` to allow misspellings.
pub struct Phrase {
    pub stems: Vec<Text>,
    pub edits: usize,
}

impl Phrase {
    pub fn read(term: ValueRef<'_>, language: Language) -> Option<Phrase> {
        let edits = term.get("distance").map_or(Some(0), ValueRef::as_i64)?.clamp(0, MAX_EDIT_DISTANCE) as usize;
        Some(Phrase { stems: language.stems(term.get("term").unwrap_or(term).as_str()?), edits })
    }

    fn occurrences(&self, text: &[Text]) -> usize {
        if self.stems.is_empty() {
            return 0;
        }
        let alike = |(a, b): (&Text, &Text)| a == b || (self.edits > 0 && strsim::levenshtein(a, b) <= self.edits);
        text.windows(self.stems.len()).filter(|window| window.iter().zip(&self.stems).all(alike)).count()
    }
}

fn contains(site: Site<'_>, needs_all: bool) -> Result<Routine, String> {
    let language = Language::at(site);
    let phrase = |position| site.parsed(position, move |term| Phrase::read(term, language));
    let phrases: Vec<_> = (1..site.arguments.len()).map(phrase).collect();
    Ok(Box::new(move |arguments| {
        let text = language.stems(arguments.string(0)?);
        let found: Vec<_> =
            phrases.iter().map(|phrase| Some(phrase(arguments)?.occurrences(&text) > 0)).collect::<Option<_>>()?;
        Some(if needs_all { !found.contains(&false) } else { found.contains(&true) }.into())
    }))
}

fn word_count(site: Site<'_>) -> Result<Routine, String> {
    let language = Language::at(site);
    Ok(Box::new(move |arguments| Some((language.words(arguments.string(0)?).count() as i64).into())))
}

fn score(site: Site<'_>) -> Result<Routine, String> {
    let language = Language::at(site);
    let phrases = site.parsed(1, move |terms| {
        terms.as_sequence()?.iter().map(|term| Phrase::read(term, language)).collect::<Option<Vec<_>>>()
    });
    Ok(Box::new(move |arguments: Arguments<'_>| {
        let text = language.stems(arguments.string(0)?);
        let (items, words) = (arguments.number(2)?, arguments.number(3)?);
        let relative_length = text.len() as f64 * items / words.max(1.0);
        let damping = SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * relative_length);
        let mut score = 0.0;
        for (phrase, hits) in phrases(arguments)?.iter().zip(arguments.array(4)?) {
            let (hits, frequency) = (hits.as_f64()?, phrase.occurrences(&text) as f64);
            let rarity = ((items - hits + 0.5) / (hits + 0.5)).ln_1p();
            score += rarity * frequency * (SATURATION + 1.0) / (frequency + damping);
        }
        Some(score.into())
    }))
}

//! Text search: what a text index holds for a document, and how well a document answers a `$text` query.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use foldhash::HashSet;
use icu_normalizer::DecomposingNormalizerBorrowed;
use orrery_core::value::{Record, Value, ValueRef};
use rust_stemmers::{Algorithm, Stemmer};

use super::arguments::Arguments;
use super::document::Root;
use crate::error::{Result, bail};

const ENGLISH_STOP_WORDS: &str = "a about above after again against all am an and any are aren't as at be because been \
    before being below between both but by can can't cannot could couldn't did didn't do does doesn't doing don't down \
    during each few for from further had hadn't has hasn't have haven't having he he'd he'll he's her here here's hers \
    herself him himself his how how's i i'd i'll i'm i've if in into is isn't it it's its itself let's me more most \
    mustn't my myself no nor not of off on once only or other ought our ours ourselves out over own same shan't she \
    she'd she'll she's should shouldn't so some such than that that's the their theirs them themselves then there \
    there's these they they'd they'll they're they've this those through to too under until up very was wasn't we we'd \
    we'll we're we've were weren't what what's when when's where where's which while who who's whom why why's with \
    won't would wouldn't you you'd you'll you're you've your yours yourself yourselves";

/// `None` is the language "none", which keeps words as they are.
#[derive(Clone, Copy)]
pub struct Language(Option<Algorithm>);

impl Language {
    pub fn parse(name: &str) -> Result<Language> {
        Ok(Language(Some(match name.to_ascii_lowercase().as_str() {
            "none" => return Ok(Language(None)),
            "da" | "danish" => Algorithm::Danish,
            "nl" | "dutch" => Algorithm::Dutch,
            "en" | "english" => Algorithm::English,
            "fi" | "finnish" => Algorithm::Finnish,
            "fr" | "french" => Algorithm::French,
            "de" | "german" => Algorithm::German,
            "hu" | "hungarian" => Algorithm::Hungarian,
            "it" | "italian" => Algorithm::Italian,
            "nb" | "norwegian" => Algorithm::Norwegian,
            "pt" | "portuguese" => Algorithm::Portuguese,
            "ro" | "romanian" => Algorithm::Romanian,
            "ru" | "russian" => Algorithm::Russian,
            "es" | "spanish" => Algorithm::Spanish,
            "sv" | "swedish" => Algorithm::Swedish,
            "tr" | "turkish" => Algorithm::Turkish,
            _ => bail!(BadValue, "unsupported language: \"{name}\""),
        })))
    }

    /// The stem of each word in the text that is not too common to matter.
    fn stems(self, text: &str, folding: Folding) -> impl Iterator<Item = String> {
        static STOP_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| ENGLISH_STOP_WORDS.split(' ').collect());
        let (is_english, stemmer) = (self.0 == Some(Algorithm::English), self.0.map(Stemmer::create));
        let is_in_word = move |it: char| it.is_alphanumeric() || it == '_' || is_accent(it) || is_english && it == '\'';
        text.split(move |character| !is_in_word(character)).filter_map(move |word| {
            let lower = word.to_lowercase();
            if word.is_empty() || is_english && STOP_WORDS.contains(lower.as_str()) {
                return None;
            }
            let cased = if folding.keeps_case { word } else { &lower };
            Some(folding.apply(&stemmer.as_ref().map_or(cased.into(), |stemmer| stemmer.stem(cased))))
        })
    }
}

fn is_accent(character: char) -> bool {
    ('\u{300}'..='\u{36f}').contains(&character)
}

/// The default ignores both case and accents, as the index does.
#[derive(Clone, Copy, Default)]
struct Folding {
    keeps_case: bool,
    keeps_accents: bool,
}

impl Folding {
    fn apply(self, text: &str) -> String {
        let mut folded = if self.keeps_case { text.to_owned() } else { text.to_lowercase() };
        if !self.keeps_accents && !folded.is_ascii() {
            folded = DecomposingNormalizerBorrowed::new_nfd().normalize(&folded).replace(is_accent, "");
        }
        folded
    }
}

/// The definition of a text index.
pub struct TextIndex {
    /// By dotted path; `$**` stands for every other string.
    weights: BTreeMap<String, f64>,
    language: Language,
    language_field: String,
}

impl TextIndex {
    /// Reads the options of an index whose defaults have been filled in.
    pub fn from_spec(spec: &Record) -> Result<TextIndex> {
        let mut spec = Arguments::new("index", spec.clone());
        let weights = spec.required::<Record>("weights")?;
        Ok(TextIndex {
            weights: weights.iter().filter_map(|(path, weight)| Some((path.into(), weight.view().as_f64()?))).collect(),
            language: Language::parse(&spec.required::<String>("default_language")?)?,
            language_field: spec.required("language_override")?,
        })
    }

    /// The indexed strings of a document, with the language and the weight of each.
    fn strings<'a>(&self, root: Root<'a>) -> Result<Vec<(&'a str, Language, f64)>> {
        let mut strings = Vec::new();
        self.collect(ValueRef::Record(root.whole()), "", self.language, &mut strings)?;
        Ok(strings)
    }

    fn collect<'a>(
        &self,
        value: ValueRef<'a>,
        path: &str,
        language: Language,
        strings: &mut Vec<(&'a str, Language, f64)>,
    ) -> Result<()> {
        match value {
            ValueRef::String(text) => {
                strings
                    .extend(self.weights.get(path).or(self.weights.get("$**")).map(|weight| (text, language, *weight)));
            }
            ValueRef::Sequence(elements) => {
                elements.iter().try_for_each(|it| self.collect(it, path, language, strings))?
            }
            ValueRef::Record(object) => {
                let is_covered = |indexed: &String| indexed == "$**" || indexed.starts_with(path);
                if !self.weights.keys().any(is_covered) {
                    return Ok(());
                }
                let own =
                    object.get(&self.language_field).map(|name| Language::parse(name.as_str().unwrap_or_default()));
                let language = own.transpose()?.unwrap_or(language);
                for (name, field) in object.iter().filter(|(name, _)| *name != self.language_field) {
                    let path = if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
                    self.collect(field, &path, language, strings)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The stems in a document, each with the score that it earns.
    ///
    /// In each string, a repeat counts half as much as the time before, and a stem counts more the larger its share.
    pub fn scores(&self, root: Root<'_>) -> Result<BTreeMap<String, f64>> {
        let mut scores = BTreeMap::new();
        for (text, language, weight) in self.strings(root)? {
            let mut counts = BTreeMap::<String, i32>::new();
            language.stems(text, Folding::default()).for_each(|stem| *counts.entry(stem).or_default() += 1);
            let words = f64::from(counts.values().sum::<i32>());
            for (stem, count) in counts {
                let frequency = 2.0 - 0.5f64.powi(count - 1);
                let share = 0.5 * f64::from(count) / words + 0.5;
                let bonus = if text.eq_ignore_ascii_case(&stem) { 1.1 } else { 1.0 };
                *scores.entry(stem).or_default() += weight * frequency * share * bonus;
            }
        }
        Ok(scores)
    }
}

/// The argument of `$text`.
pub struct TextSearch {
    /// The words outside and inside phrases, and those with a minus before them.
    words: [String; 2],
    /// The phrases that must occur, and those that must not.
    phrases: [Vec<String>; 2],
    language: Option<Language>,
    folding: Folding,
}

impl TextSearch {
    pub fn parse(spec: &Value) -> Result<TextSearch> {
        let mut spec = Arguments::of("$text", spec, 2)?;
        let query: String = spec.required("$search").map_err(|error| error.renumbered(40414, 4))?;
        let language = spec.optional::<String>("$language")?.map(|name| Language::parse(&name)).transpose()?;
        let folding =
            Folding { keeps_case: spec.flag("$caseSensitive")?, keeps_accents: spec.flag("$diacriticSensitive")? };
        spec.finish_with(2)?;
        let mut search = TextSearch { words: Default::default(), phrases: Default::default(), language, folding };
        let mut parts = query.split('"');
        while let Some(outside) = parts.next() {
            for word in outside.split_whitespace() {
                search.words[usize::from(word.starts_with('-'))].extend([word, " "]);
            }
            let Some(phrase) = parts.next() else { break };
            let is_negated = outside == "-" || outside.ends_with(" -");
            search.phrases[usize::from(is_negated)].push(folding.apply(phrase));
            search.words[0].extend((!is_negated).then_some([phrase, " "]).into_iter().flatten());
        }
        Ok(search)
    }

    fn stems(&self, index: &TextIndex, negated: bool, folding: Folding) -> HashSet<String> {
        self.language.unwrap_or(index.language).stems(&self.words[usize::from(negated)], folding).collect()
    }

    /// A matching document has one of these in the index.
    pub fn terms(&self, index: &TextIndex) -> HashSet<String> {
        self.stems(index, false, Folding::default())
    }

    /// Nothing if the document does not match.
    pub fn score(&self, index: &TextIndex, root: Root<'_>) -> Result<Option<f64>> {
        let strings = index.strings(root)?;
        let has_word = |negated| {
            let stems = self.stems(index, negated, self.folding);
            let mut words = strings.iter().flat_map(|(text, language, _)| language.stems(text, self.folding));
            !stems.is_empty() && words.any(|stem| stems.contains(&stem))
        };
        let has_phrase = |phrase: &String| strings.iter().any(|(text, ..)| self.folding.apply(text).contains(phrase));
        let [required, forbidden] = &self.phrases;
        if !has_word(false) || has_word(true) || !required.iter().all(has_phrase) || forbidden.iter().any(has_phrase) {
            return Ok(None);
        }
        let terms = self.terms(index);
        Ok(Some(index.scores(root)?.into_iter().filter(|(stem, _)| terms.contains(stem)).map(|(_, score)| score).sum()))
    }
}

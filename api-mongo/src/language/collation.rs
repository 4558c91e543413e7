//! How strings compare: byte by byte, or by the rules of a language.

use std::cmp::Ordering;
use std::sync::Arc;

use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, MaxVariable, Strength};
use icu_collator::preferences::{CollationCaseFirst, CollationNumericOrdering};
use icu_collator::{CollatorBorrowed, CollatorPreferences};
use icu_locale_core::Locale;
use orrery_core::value::ordered::write_bytes;
use orrery_core::value::{Record, Value};

use super::arguments::Arguments;
use super::types::record;
use crate::error::{Result, bail, error};

/// The languages that MongoDB has collations for. The collator would take any other as the root locale.
const LANGUAGES: &str = "\
    af am ar as az be bg bn bo bs ca chr cs cy da de dsb dz ee el en eo es et fa fi fil fo fr ga gl gu ha haw he \
    hi hr hsb hu hy id ig is it ja ka kk kl km kn ko kok ky lb lkt ln lo lt lv mk ml mn mr ms mt my nb ne nl nn om \
    or pa pl ps pt ro ru se si sk sl smn sq sr sv sw ta te th to tr ug uk ur vi wae yi yo zh zu";
/// What MongoDB's own builds report. A version that a dump brings is kept, and changes nothing.
const VERSION: &str = "57.1";

/// The default compares bytes.
#[derive(Clone, Debug, Default)]
pub struct Collation(Option<Arc<Rules>>);

#[derive(Debug)]
struct Rules {
    collator: CollatorBorrowed<'static>,
    spec: Record,
}

impl Collation {
    pub const SIMPLE: Collation = Collation(None);

    pub fn parse(spec: Record) -> Result<Collation> {
        let mut spec = Arguments::new("collation", spec);
        let locale: String = spec.required("locale")?;
        if locale == "simple" {
            return spec.finish().map(|()| Collation::SIMPLE);
        }
        let invalid = |field: &str| error!(BadValue, "Field '{field}' of the collation is invalid");
        let mut preferences = CollatorPreferences::from(parse_locale(&locale).ok_or_else(|| invalid("locale"))?);
        let mut options = CollatorOptions::default();

        let level = spec.optional::<i64>("strength")?.unwrap_or(3);
        options.strength = Some(match level {
            1 => Strength::Primary,
            2 => Strength::Secondary,
            3 => Strength::Tertiary,
            4 => Strength::Quaternary,
            5 => Strength::Identical,
            _ => return Err(invalid("strength")),
        });
        let case_level = spec.flag("caseLevel")?;
        options.case_level = case_level.then_some(CaseLevel::On);
        let numeric = spec.flag("numericOrdering")?;
        preferences.numeric_ordering = numeric.then_some(CollationNumericOrdering::True);
        let case_first = spec.optional("caseFirst")?.unwrap_or_else(|| String::from("off"));
        preferences.case_first = match case_first.as_str() {
            "off" => None,
            "upper" => Some(CollationCaseFirst::Upper),
            "lower" => Some(CollationCaseFirst::Lower),
            _ => return Err(invalid("caseFirst")),
        };
        let alternate = spec.optional("alternate")?.unwrap_or_else(|| String::from("non-ignorable"));
        options.alternate_handling = match alternate.as_str() {
            "non-ignorable" => None,
            "shifted" => Some(AlternateHandling::Shifted),
            _ => return Err(invalid("alternate")),
        };
        let max_variable = spec.optional("maxVariable")?.unwrap_or_else(|| String::from("punct"));
        options.max_variable = Some(match max_variable.as_str() {
            "punct" => MaxVariable::Punctuation,
            "space" => MaxVariable::Space,
            _ => return Err(invalid("maxVariable")),
        });
        // The collator weighs accents from the end for Canadian French, and cannot be told to for any other locale.
        let backwards = locale == "fr_CA";
        if spec.optional("backwards")?.is_some_and(|asked: bool| asked != backwards) {
            bail!(BadValue, "The collation's 'backwards' is supported only at the locale's default");
        }
        let normalization = spec.flag("normalization")?;
        let version = spec.optional("version")?.unwrap_or_else(|| VERSION.to_owned());
        spec.finish()?;

        let collator = CollatorBorrowed::try_new(preferences, options).map_err(|_| invalid("locale"))?;
        let spec = record! {
            "locale": locale, "caseLevel": case_level, "caseFirst": case_first, "strength": level as i32,
            "numericOrdering": numeric, "alternate": alternate, "maxVariable": max_variable,
            "normalization": normalization, "backwards": backwards, "version": version,
        };
        Ok(Collation(Some(Arc::new(Rules { collator, spec }))))
    }

    /// Reads the field `collation` of some stored options.
    pub fn from_field(options: &Record) -> Result<Collation> {
        match options.get("collation") {
            Some(Value::Record(spec)) => Collation::parse(spec.clone()),
            _ => Ok(Collation::SIMPLE),
        }
    }

    #[inline]
    pub fn is_simple(&self) -> bool {
        self.0.is_none()
    }

    /// The specification with every default filled in.
    pub fn spec(&self) -> Option<Value> {
        self.0.as_ref().map(|rules| rules.spec.clone().into())
    }

    #[inline]
    pub fn compare_text(&self, left: &str, right: &str) -> Ordering {
        match &self.0 {
            None => left.cmp(right),
            Some(rules) => rules.collator.compare(left, right),
        }
    }

    pub fn write_text_key(&self, text: &str, key: &mut Vec<u8>) {
        let Some(rules) = &self.0 else { return write_bytes(text.as_bytes(), key) };
        let mut weights = Vec::new();
        let Ok(()) = rules.collator.write_sort_key_to(text, &mut weights);
        write_bytes(&weights, key);
    }
}

impl PartialEq for Collation {
    fn eq(&self, other: &Collation) -> bool {
        let [own, others] = [self, other]
            .map(|it| it.0.iter().flat_map(|rules| rules.spec.iter()).filter(|(name, _)| *name != "version"));
        own.eq(others)
    }
}

/// Reads ICU's older spelling of a locale, such as `de_AT@collation=phonebook`.
fn parse_locale(text: &str) -> Option<Locale> {
    let (language, variant) = text.split_once("@collation=").unwrap_or((text, "standard"));
    let variant = match variant {
        "phonebook" => "phonebk",
        "traditional" => "trad",
        "dictionary" => "dict",
        variant => variant,
    };
    Locale::try_from_str(&format!("{}-u-co-{variant}", language.replace('_', "-")))
        .ok()
        .filter(|locale| LANGUAGES.split(' ').any(|known| known == locale.id.language.as_str()))
}

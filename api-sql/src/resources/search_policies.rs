//! A container's vector and full-text policies. Clients match on the wording of several of these refusals.

use std::ops::RangeInclusive;

use orrery_core::value::Path;
use serde::Deserialize;

use super::paths;
use crate::error::{Error, Result};
use crate::language::functions::full_text::Language;
use crate::language::functions::vector::Metric;

const MAX_DIMENSIONS: i64 = 4096;
const MAX_QUANTIZED_BYTES: i64 = 512;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VectorPolicy {
    pub vector_embeddings: Vec<Embedding>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Embedding {
    pub path: String,
    data_type: Option<String>,
    pub dimensions: i64,
    distance_function: Option<String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct VectorIndex {
    pub path: String,
    #[serde(rename = "type")]
    pub kind: String,
    quantization_byte_size: Option<i64>,
    indexing_search_list_size: Option<i64>,
    vector_index_shard_key: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FullTextPolicy {
    default_language: Option<String>,
    full_text_paths: Vec<FullTextPath>,
}

#[derive(Deserialize)]
struct FullTextPath {
    path: String,
    language: Option<String>,
}

fn refuse<T>(message: String) -> Result<T> {
    Err(Error::invalid(message))
}

impl Embedding {
    pub fn check(&self) -> Result<(Path, Metric)> {
        let Embedding { path, data_type, dimensions, distance_function } = self;
        let (data_type, function) =
            (data_type.as_deref().unwrap_or("float32"), distance_function.as_deref().unwrap_or("cosine"));
        if !["float32", "float16", "int8", "uint8"].iter().any(|known| known.eq_ignore_ascii_case(data_type)) {
            return refuse(format!("The Vector Embedding Policy has an invalid DataType:{data_type}."));
        }
        if !(1..=MAX_DIMENSIONS).contains(dimensions) {
            let fault = if *dimensions > 0 { "more than the maximum supported value" } else { "not positive" };
            return refuse(format!(
                "The Vector Embedding Policy has Dimensions:{dimensions} which is {fault}; use 1 to {MAX_DIMENSIONS}."
            ));
        }
        match Metric::named(function) {
            Some(metric) => Ok((paths::property(path)?, metric)),
            None => refuse(format!("The Vector Embedding Policy has an invalid DistanceFunction:{function}.")),
        }
    }
}

impl VectorIndex {
    pub fn check(&self, policy: &VectorPolicy) -> Result<()> {
        let VectorIndex { path, kind, .. } = self;
        if !["flat", "quantizedFlat", "diskANN"].iter().any(|known| known.eq_ignore_ascii_case(kind)) {
            return refuse(format!("The Vector Indexing Policy's Index Type::{kind} is invalid."));
        }
        let Some(embedding) = policy.vector_embeddings.iter().find(|embedding| embedding.path == *path) else {
            return refuse(format!("The Vector Indexing Policy's path::{path} not matching in Embedding's path."));
        };
        check_range(
            "QuantizationByteSize",
            self.quantization_byte_size,
            1..=embedding.dimensions.min(MAX_QUANTIZED_BYTES),
        )?;
        check_range("IndexingSearchListSize", self.indexing_search_list_size, 25..=500)?;
        match self.vector_index_shard_key.as_deref() {
            Some([only]) if paths::property(only).is_err() => {
                refuse(format!("The Vector Indexing Policy has an invalid Shard Path: {only}."))
            }
            None | Some([_]) => Ok(()),
            Some([]) => refuse("The shard key of a vector index needs a path.".into()),
            Some(many) => refuse(format!(
                "The number of shard paths defined in the Vector Indexing Policy: {} exceeds the maximum: 1.",
                many.len()
            )),
        }
    }
}

fn check_range(name: &str, value: Option<i64>, range: RangeInclusive<i64>) -> Result<()> {
    match value.filter(|value| !range.contains(value)) {
        Some(value) => refuse(format!(
            "The Vector Indexing Policy parameter {name} value :: {value} is out of range. The allowed range is between {} and {}.",
            range.start(),
            range.end()
        )),
        None => Ok(()),
    }
}

impl FullTextPolicy {
    pub fn default_language(&self) -> Result<Language> {
        self.default_language.as_deref().map_or(Ok(Language::default()), language)
    }

    pub fn languages(&self) -> impl Iterator<Item = Result<(Path, Language)>> {
        self.full_text_paths.iter().map(|FullTextPath { path, language: own }| {
            let stored = paths::property(path)
                .or_else(|_| refuse(format!("The Full Text Policy contains an invalid Path: {path}")))?;
            Ok((stored, own.as_deref().map_or_else(|| self.default_language(), language)?))
        })
    }
}

fn language(name: &str) -> Result<Language> {
    Language::named(name)
        .map_or_else(|| refuse(format!("The Full Text Policy contains an unsupported language {name}.")), Ok)
}

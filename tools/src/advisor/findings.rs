//! The measurements in plain words.

use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;

use super::key::Kind;
use super::survey::Survey;
use super::{Candidate, Workload};
use crate::terminal::{count, percent};

/// A logical partition that fills sooner than this is worth a word.
const DISTANT_DAYS: f64 = 5.0 * 365.0;
const FEW_VALUES: u64 = 100;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Problem,
    Warning,
    Good,
}

#[derive(Serialize)]
pub struct Finding {
    pub level: Level,
    pub text: String,
}

pub fn of(candidate: &Candidate, survey: &Survey) -> Vec<Finding> {
    let all = [
        storage(candidate, survey),
        writes(candidate),
        growth(candidate),
        values(candidate, survey),
        missing(candidate),
        queries(candidate),
        upkeep(candidate),
    ];
    let mut findings: Vec<_> = all.into_iter().flatten().map(|(level, text)| Finding { level, text }).collect();
    findings.sort_by_key(|finding| finding.level);
    findings
}

fn storage(candidate: &Candidate, survey: &Survey) -> Option<(Level, String)> {
    if !candidate.hot_storage {
        let share = percent(candidate.largest_share);
        return Some((Level::Good, format!("Storage is spread out: the largest value holds {share} of the bytes.")));
    }
    let largest = candidate.largest_partition.bytes;
    let leaders: Vec<_> = candidate.largest_values.iter().take(3).filter(|one| 3 * one.bytes >= largest).collect();
    let share = percent(leaders.iter().map(|one| one.bytes).sum::<u64>() as f64 / survey.bytes as f64);
    let names = leaders.iter().map(|one| one.value.as_str()).collect::<Vec<_>>().join(" and ");
    let verb = if leaders.len() == 1 { "holds" } else { "hold" };
    Some((Level::Problem, format!("Hot storage partition: {names} {verb} {share} of the bytes.")))
}

fn writes(candidate: &Candidate) -> Option<(Level, String)> {
    let partitions = count(candidate.write_spread.round() as u64, "partition");
    Some(match (candidate.hot_throughput, candidate.follows_clock) {
        (true, true) => (
            Level::Problem,
            "Hot throughput partition: its values follow the clock, so the writes of one moment all go to the newest \
             partition, which serves 10,000 RU/s at most."
                .into(),
        ),
        (true, false) => (
            Level::Problem,
            format!(
                "Hot throughput partition: the writes of one moment go to about {partitions}, and each serves \
                 10,000 RU/s at most."
            ),
        ),
        (false, true) => (
            Level::Warning,
            "Its values follow the clock, so writes that come together will share a partition as the rate rises."
                .into(),
        ),
        (false, false) => (Level::Good, format!("The writes of one moment spread over about {partitions}.")),
    })
}

fn growth(candidate: &Candidate) -> Option<(Level, String)> {
    let largest = &candidate.largest_partition;
    let days = largest.days_to_20_gb.filter(|days| *days < DISTANT_DAYS)?;
    let level = if candidate.parts.growth < 0.5 { Level::Problem } else { Level::Warning };
    let text = format!(
        "The largest partition, {}, grows by {} a day, and reaches the limit of 20 GB in {}. A time to live or one \
         more level in the key would prevent that.",
        largest.value,
        HumanBytes(largest.bytes_per_day.unwrap_or(0.0) as u64),
        duration(days)
    );
    Some((level, text))
}

pub fn duration(days: f64) -> String {
    match days {
        ..730.0 => count(days.round() as u64, "day"),
        ..36_500.0 => count((days / 365.0).round() as u64, "year"),
        _ => "over 100 years".into(),
    }
}

fn values(candidate: &Candidate, survey: &Survey) -> Option<(Level, String)> {
    let values = candidate.cardinality;
    if values < FEW_VALUES && 2 * values <= survey.items {
        let text = format!("With only {}, it cannot use more partitions than that.", count(values, "value"));
        Some((Level::Warning, text))
    } else if candidate.parts.grouping >= 0.8 && candidate.kind == Kind::Single {
        let each = HumanCount((survey.items as f64 / values as f64).round() as u64);
        Some((Level::Good, format!("Each value keeps about {each} items together, for queries and transactions.")))
    } else if 10 * values >= 9 * survey.items && candidate.kind == Kind::Single {
        let text = "Nearly every item is alone in its partition, so only reads by this value avoid a fan-out.";
        Some((Level::Warning, text.into()))
    } else {
        None
    }
}

fn missing(candidate: &Candidate) -> Option<(Level, String)> {
    let share = Some(candidate.missing_share).filter(|share| *share > 0.0)?;
    let text = format!("{} of the items have no value there, and would share a partition.", percent(share));
    Some((if share >= 0.05 { Level::Problem } else { Level::Warning }, text))
}

fn queries(candidate: &Candidate) -> Option<(Level, String)> {
    let (whole, prefix) = candidate.single_partition_queries.zip(candidate.prefix_queries)?;
    Some(match whole + prefix {
        _ if whole == 1.0 => (Level::Good, "Every given query stays in one partition.".into()),
        0.999.. => (Level::Good, "Every given query stays under one value of the first level.".into()),
        aimed => (Level::Warning, format!("{} of the given queries fan out over partitions.", percent(1.0 - aimed))),
    })
}

fn upkeep(candidate: &Candidate) -> Option<(Level, String)> {
    let key = &candidate.definition;
    let parts = key.paths.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");
    let content = match key.suffixes {
        _ if key.kind != Kind::Synthetic => return None,
        Some(count) => format!("{parts} with one of {count} suffixes"),
        None => format!("{parts} joined"),
    };
    Some((Level::Warning, format!("The application must write {content} into a new property, and filter on that.")))
}

/// Why the first candidate is the best.
pub fn reason(candidates: &[Candidate], workload: Workload) -> String {
    let best = &candidates[0];
    let use_case = if workload == Workload::Write { "write-heavy" } else { "read-heavy" };
    let has_problem = |candidate: &Candidate| candidate.findings.iter().any(|one| one.level == Level::Problem);
    let mut sentences = vec![match (candidates.len(), has_problem(best)) {
        (1, _) => format!("{} is the only candidate.", best.key),
        (_, true) => format!("{} is the best of these for a {use_case} workload, but it has faults too.", best.key),
        (_, false) => format!("{} suits a {use_case} workload best.", best.key),
    }];
    let telling = best.findings.iter().filter(|finding| finding.level != Level::Warning);
    sentences.extend(telling.map(|finding| finding.text.clone()));
    sentences.extend(candidates.get(1).map(|next| format!("The next best, {}, {}.", next.key, shortfall(best, next))));
    sentences.join(" ")
}

fn shortfall(best: &Candidate, next: &Candidate) -> &'static str {
    let (ahead, behind) = (&best.parts, &next.parts);
    let gaps = [
        (
            2.0 * (ahead.queries.unwrap_or(0.0) - behind.queries.unwrap_or(0.0)),
            "keeps fewer of the queries in one partition",
        ),
        (f64::from(u8::from(next.follows_clock && !best.follows_clock)), "follows the clock"),
        (ahead.writes - behind.writes, "spreads writes over fewer partitions"),
        (ahead.storage - behind.storage, "spreads storage less evenly"),
        (0.3 * (ahead.growth - behind.growth), "fills a partition sooner"),
        (0.3 * (ahead.cardinality - behind.cardinality), "has fewer values"),
        (0.4 * (ahead.grouping - behind.grouping), "does less to keep related items together"),
        (if next.kind == Kind::Single { 0.0 } else { 0.15 }, "is more work for the application and gains too little"),
        (0.005, "is about as good"),
    ];
    gaps.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).map_or("", |(_, words)| words)
}

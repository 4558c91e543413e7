//! The partition key advisor.
//!
//! It holds back the first items, from which [`discovery`] learns the properties and proposes keys. Then a [`survey`]
//! measures every key over all items in bounded memory, [`score`] ranks them, and [`findings`] explains.

pub mod command;
mod discovery;
mod findings;
mod key;
mod moments;
mod score;
mod survey;
mod time;
mod values;

use std::sync::Arc;

use discovery::Properties;
use indicatif::ProgressBar;
use key::{Key, Kind};
use orrery_api_sql::planning::{self, Filter};
use orrery_core::{Container, Reader};
pub use score::Candidate;
use score::Judge;
use serde::{Deserialize, Serialize};
use survey::Survey;

use crate::Result;
use crate::files::{Input, Stop};
use crate::item::{Item, Path, excerpt};
use crate::terminal::count;

const HEAD_ITEMS: usize = 5_000;
const HEAD_BYTES: usize = 16 << 20;
const MAX_KEYS: usize = 32;
const MAX_QUERIES: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Workload {
    /// Mostly writes: spreading them matters most
    Write,
    /// Mostly reads: keeping queries in one partition matters most
    Read,
}

#[derive(Default, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    /// The candidates, with commas between: /a, hierarchical /a+/b, or synthetic /a~/b and /a~100 [default: found]
    #[arg(long, value_name = "PATHS", value_delimiter = ',')]
    pub keys: Vec<String>,
    /// The property that holds the time of each write [default: found]
    #[arg(long, value_name = "PATH")]
    pub time: Option<String>,
    /// What the container mostly serves [default: read if there are queries, else write]
    #[arg(long, ignore_case = true)]
    pub workload: Option<Workload>,
    /// A query that the application runs; repeatable
    #[arg(long = "query", value_name = "SQL")]
    pub queries: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Advice {
    pub recommended: String,
    pub reason: String,
    pub workload: Workload,
    pub items: u64,
    pub bytes: u64,
    pub time: Option<String>,
    pub span_seconds: Option<i64>,
    pub notes: Vec<String>,
    /// The best first.
    pub candidates: Vec<Candidate>,
}

/// Advice on the contents of a JSON, JSON Lines or CSV file.
pub fn advise_bytes(request: &Request, file_name: &str, bytes: &[u8]) -> Result<Advice> {
    Advisor::new(request)?.read(&mut Input::of_bytes(file_name, bytes)?, &ProgressBar::hidden())
}

/// Advice on a container of this server.
pub fn advise_stored(request: &Request, reader: &Reader, container: &Arc<Container>) -> Result<Advice> {
    let mut advisor = Advisor::new(request)?;
    planning::each_document(reader, container, |text| advisor.add(&Item::parse(text)?))?;
    advisor.finish()
}

struct Advisor {
    given_keys: Vec<Key>,
    given_time: Option<Path>,
    queries: Vec<Filter>,
    workload: Workload,
    /// The first items, until the survey starts.
    head: Vec<String>,
    head_bytes: usize,
    properties: Properties,
    /// The survey, and how many of its keys are candidates. The rest only help to judge those.
    running: Option<(Survey, usize)>,
}

impl Advisor {
    fn new(request: &Request) -> Result<Advisor> {
        if request.keys.len() > MAX_KEYS || request.queries.len() > MAX_QUERIES {
            return Err(format!("give at most {MAX_KEYS} keys and {MAX_QUERIES} queries"));
        }
        let is_given = |text: &&String| !text.trim().is_empty();
        let filter =
            |text: &String| Filter::parse(text).map_err(|cause| format!("the query '{}': {cause}", excerpt(text)));
        let queries: Vec<_> = request.queries.iter().filter(is_given).map(filter).collect::<Result<_>>()?;
        let mut given_keys = Vec::new();
        add_new(&mut given_keys, request.keys.iter().filter(is_given).map(|key| key.parse()).collect::<Result<_>>()?);
        Ok(Advisor {
            given_keys,
            given_time: request.time.as_ref().filter(is_given).map(|path| path.parse()).transpose()?,
            workload: request.workload.unwrap_or(if queries.is_empty() { Workload::Write } else { Workload::Read }),
            queries,
            head: Vec::new(),
            head_bytes: 0,
            properties: Properties::default(),
            running: None,
        })
    }

    fn read(mut self, input: &mut Input<'_>, bar: &ProgressBar) -> Result<Advice> {
        input.read(bar, &mut |line, item| self.add(item).map(|()| true).map_err(|cause| Stop::At(line, cause)))?;
        let mut advice = self.finish().map_err(|cause| format!("{}: {cause}", input.name))?;
        advice.notes.splice(..0, input.notes.drain(..));
        Ok(advice)
    }

    fn add(&mut self, item: &Item<'_>) -> Result<()> {
        if let Some((survey, _)) = &mut self.running {
            return survey.add(item);
        }
        // A bad time is reported now, while the caller knows its line.
        if let Some(path) = &self.given_time {
            time::given_seconds(item.key_at(path).as_deref(), path, time::Order::default())?;
        }
        self.head.push(item.text.into());
        self.head_bytes += item.text.len();
        if self.head.len() >= HEAD_ITEMS || self.head_bytes >= HEAD_BYTES {
            self.running = Some(self.start()?);
            self.head = Vec::new();
        }
        Ok(())
    }

    fn start(&mut self) -> Result<(Survey, usize)> {
        self.properties = Properties::of(&self.head);
        let mut keys = self.given_keys.clone();
        if keys.is_empty() {
            keys = self.properties.single_keys(&self.queries);
            if keys.is_empty() {
                return Err("no property is a short string or a whole number in half of the items; give --keys".into());
            }
            let mut trial = self.survey_head(keys.clone())?;
            let singles = self.candidates(&mut trial, keys.len());
            add_new(&mut keys, discovery::combined_keys(&singles, trial.items));
        }
        let candidates = keys.len();
        let first_levels = keys.iter().filter(|key| key.kind == Kind::Hierarchical);
        let first_levels = first_levels.map(|key| Key::of(Kind::Single, &[&key.paths[0]])).collect();
        add_new(&mut keys, first_levels);
        Ok((self.survey_head(keys)?, candidates))
    }

    fn survey_head(&self, keys: Vec<Key>) -> Result<Survey> {
        let time = self.given_time.clone().or_else(|| self.properties.time());
        let mut survey = Survey::new(keys, time, self.given_time.is_some(), self.properties.date_order);
        self.head.iter().try_for_each(|text| survey.add(&Item::parse(text)?))?;
        Ok(survey)
    }

    fn candidates(&self, survey: &mut Survey, count: usize) -> Vec<Candidate> {
        survey.moments.put_in_order();
        Judge { survey, properties: &self.properties, queries: &self.queries, workload: self.workload }
            .candidates(count)
    }

    fn finish(mut self) -> Result<Advice> {
        let (mut survey, count) = match self.running.take() {
            Some(running) => running,
            None if self.head.is_empty() => return Err("there are no items to judge by".into()),
            None => self.start()?,
        };
        let never_seen = survey.keys.iter().filter(|measured| measured.missing == survey.items);
        let never_seen = never_seen.flat_map(|measured| &measured.key.paths);
        let no_time = self.given_time.as_ref().filter(|_| survey.span.is_none());
        if let Some(path) = never_seen.filter(|path| self.properties.facts(path).is_none()).chain(no_time).next() {
            return Err(path.absence(self.properties.names.iter().map(String::as_str)));
        }
        let candidates = self.candidates(&mut survey, count);
        Ok(Advice {
            recommended: candidates[0].key.clone(),
            reason: findings::reason(&candidates, self.workload),
            workload: self.workload,
            items: survey.items,
            bytes: survey.bytes,
            time: survey.time_path().map(Path::to_string),
            span_seconds: survey.span.map(|(first, last)| last - first + 1),
            notes: self.notes(&survey),
            candidates,
        })
    }

    fn notes(&self, survey: &Survey) -> Vec<String> {
        const FEW_ITEMS: u64 = 100;
        let time = match survey.time_path() {
            None => Some("No property holds a time, so growth and writes per second are not judged.".into()),
            Some(_) if self.given_time.is_some() => None,
            Some(path) if path.steps == ["_ts"] => Some(
                "The time of a write is taken from /_ts. After an import that is the time of the import, so name \
                 another property if there is one."
                    .into(),
            ),
            Some(path) => Some(format!("The time of a write is taken from {path}.")),
        };
        let is_unlikely = survey.span.is_some_and(|(_, last)| !time::PLAUSIBLE_SECONDS.contains(&last));
        let unlikely = is_unlikely.then(|| {
            "The times end before 1974 or after 2099. A number is read as seconds since 1970, so write a \
             spreadsheet's day number, or a date such as 20240131, as 2024-01-31."
                .into()
        });
        let untimed = (survey.span.is_some() && survey.untimed > 0)
            .then(|| format!("The time is missing in {}.", count(survey.untimed, "item")));
        let unqueried = (self.workload == Workload::Read && self.queries.is_empty())
            .then(|| "For reads the queries matter most, and none was given.".into());
        let few =
            (survey.items < FEW_ITEMS).then(|| format!("The advice rests on only {}.", count(survey.items, "item")));
        let order = self
            .properties
            .guesses_date_order()
            .then(|| "Dates such as 01/02/2024 are read with the month first, since none shows the order.".into());
        [time, unlikely, order, untimed, unqueried, few].into_iter().flatten().collect()
    }
}

fn add_new(keys: &mut Vec<Key>, more: Vec<Key>) {
    for key in more {
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
}

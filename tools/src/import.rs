//! `orrery import`: a file into a container.

use std::borrow::Cow;
use std::path::PathBuf;

use indicatif::ProgressBar;
use serde_json::json;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use crate::Result;
use crate::cosmos::{Client, Container, Existing, Link, Loader, Name, Tally, Throughput};
use crate::files::{self, Input, ReadOptions, Stop};
use crate::graph::{self, Elements};
use crate::item::{Item, Path, excerpt, is_number, object, quoted};
use crate::remote::RemoteOptions;
use crate::terminal::{self, count};

/// So many items are read before anything is made, so that a mistyped path leaves no container behind.
const PREVIEWED_ITEMS: u64 = 1_000;

#[derive(clap::Args)]
pub struct Options {
    /// JSON, JSON Lines, CSV or graph CSV; - is standard input
    file: PathBuf,
    /// It is made, with its database, if it does not exist
    #[arg(value_name = "DATABASE/CONTAINER")]
    container: Name,
    /// The partition key; up to three paths with commas between [default: the container's, or /id for a new one]
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    partition_key: Vec<Path>,
    /// The property to take each item's id from [default: id, or one made from the item if it has none]
    #[arg(long, value_name = "PATH")]
    id: Option<Path>,
    /// What becomes of an item that has the same id and partition key
    #[arg(long, value_name = "ACTION", default_value = "replace")]
    existing: Existing,
    /// Leave out the file's first items, to resume an import
    #[arg(long, value_name = "ITEMS", default_value_t = 0)]
    skip: u64,
    /// The RU/s of a new container [default: none, which Orrery does not throttle]
    #[arg(long, value_name = "RU/S")]
    throughput: Option<u64>,
    /// A JSON file with the indexing policy of a new container
    #[arg(long, value_name = "FILE")]
    indexing_policy: Option<PathBuf>,
    #[command(flatten)]
    reading: ReadOptions,
    #[command(flatten)]
    remote: RemoteOptions,
}

pub fn run(options: &Options) -> Result<()> {
    let client = Client::connect(&options.remote)?;
    let mut input = Input::open(&options.file, &options.reading).map_err(unwritten)?;
    input.notes.iter().for_each(|note| terminal::note(note));
    let container = options.container(&client, &mut input).map_err(unwritten)?;
    let import = Import { id: options.id.as_ref(), existing: options.existing, skip: options.skip };
    let bar = terminal::byte_bar(input.size_bytes);
    let outcome = import.write(&mut input, &container, &bar);
    bar.finish_and_clear();
    let Imported { tally, made_ids, keyless } = outcome.map_err(|failure| failure.with_way_on(options.skip))?;
    if made_ids > 0 {
        terminal::note(&format!("an id was made for {} that had none; --id names a property", count(made_ids, "item")));
    }
    if keyless > 0 {
        terminal::note(&format!("{} without a partition key went to one partition", count(keyless, "item")));
    }
    let mut report = format!("Imported {} into {}.", count(tally.created + tally.replaced, "item"), container.name);
    for (number, verb) in [(tally.replaced, "Replaced"), (tally.kept, "Kept")].into_iter().filter(|(n, _)| *n > 0) {
        report += &format!(" {verb} {} with the same id and partition key.", count(number, "earlier item"));
    }
    terminal::print(&report)
}

fn unwritten(cause: String) -> String {
    format!("{cause}.\nNothing was written. To resume, mend the cause and run the same command again.")
}

impl Options {
    fn container(&self, client: &Client, input: &mut Input<'_>) -> Result<Container> {
        let name = &self.container;
        let policy = self.indexing_policy.as_deref().map(files::policy::read_indexing).transpose()?;
        if let Some(container) = Container::find(client, name)? {
            if !self.partition_key.is_empty() {
                container.expect_key(&self.partition_key)?;
            }
            if policy.is_some() || self.throughput.is_some() {
                terminal::note(&format!("{name} exists, and keeps its own throughput and indexing policy"));
            }
            return preview(input, &container.key_paths, self.id.as_ref()).map(|()| container);
        }
        let key = if self.partition_key.is_empty() { &[Path::id()][..] } else { &self.partition_key };
        preview(input, key, self.id.as_ref())?;
        let mut properties = json!({"id": name.container, "partitionKey": Container::key_definition(key)});
        policy.into_iter().for_each(|policy| properties["indexingPolicy"] = policy);
        client.provision(&Link::default(), "dbs", &json!({"id": name.database}), None)?;
        client.provision(&name.database_link(), "colls", &properties, self.throughput.map(Throughput::Manual))?;
        Container::open(client, name)
    }
}

/// Fails if the file's first items cannot be read, or none of them has one of these paths.
pub fn preview(input: &mut Input<'_>, key: &[Path], id: Option<&Path>) -> Result<()> {
    let is_graph = input.table.as_ref().is_some_and(|table| table.is_graph);
    if is_graph {
        graph::key_property(key)?;
    }
    // A container that was made without a partition key shows this one.
    let is_optional = |path: &Path| is_graph || *path == Path::id() || path.steps == ["_partitionKey"];
    let mut unseen: Vec<_> = key.iter().filter(|path| !is_optional(path)).chain(id).collect();
    let (mut items, mut names, mut list) = (0, Vec::new(), None);
    input.read(&ProgressBar::hidden(), &mut |_, item| {
        if items == 0 {
            names = item.iter().map(|(name, _)| name.to_owned()).collect();
            list = item.wrapped_list().filter(|_| id.is_none());
        }
        unseen.retain(|path| item.key_at(path).is_none());
        items += 1;
        Ok(items < PREVIEWED_ITEMS || !unseen.is_empty())
    })?;
    match (list, unseen.first()) {
        (Some(list), _) if items == 1 => Err(format!(
            "{} holds one object with no id, and in it the list '{list}'; to import the items of that list, save it \
             alone, and to import the object, give it an id",
            input.name
        )),
        (_, Some(path)) if items > 0 => Err(format!("{}: {}", input.name, path.absence(names.iter().map(|n| &**n)))),
        _ => Ok(()),
    }
}

pub struct Import<'a> {
    pub id: Option<&'a Path>,
    pub existing: Existing,
    pub skip: u64,
}

#[derive(Default)]
pub struct Imported {
    pub tally: Tally,
    made_ids: u64,
    keyless: u64,
}

pub struct Failure {
    pub cause: String,
    /// How many items were written with no gap before them, and how many in all.
    unbroken: u64,
    written: u64,
}

impl Failure {
    fn with_way_on(self, skipped: u64) -> String {
        let Failure { cause, unbroken, written } = self;
        let later = match written - unbroken {
            0 => String::new(),
            later => format!(" (and {})", count(later, "later one")),
        };
        match skipped + unbroken {
            0 if written == 0 => unwritten(cause),
            skip => format!(
                "{cause}.\nWritten: the file's first {}{later}. To resume, mend the cause and run the same command \
                 with --skip {skip}. Running it all again is safe too.",
                count(skip, "item")
            ),
        }
    }
}

impl Import<'_> {
    pub fn write(
        &self,
        input: &mut Input<'_>,
        container: &Container,
        bar: &ProgressBar,
    ) -> std::result::Result<Imported, Failure> {
        let table = input.table.as_ref().filter(|table| table.is_graph);
        let elements = table.map(|table| Elements::new(table, container)).transpose();
        let elements = elements.map_err(|cause| Failure { cause, unbroken: 0, written: 0 })?;
        let id_path =
            self.id.cloned().unwrap_or(Path { steps: vec![if table.is_some() { "~id" } else { "id" }.into()] });
        let (mut ids, mut loader) = (MadeIds::new(&input.name), Loader::new(container, self.existing));
        let (mut imported, mut seen) = (Imported::default(), 0);
        let reading = input.read(bar, &mut |line, item| {
            let at_line = |cause| Stop::At(line, cause);
            let id = match item.at(&id_path).filter(|id| *id != "null") {
                Some(id) => text_id(id).map_err(at_line)?,
                None if self.id.is_some() => return Err(at_line(format!("the item has no {id_path} to be its id"))),
                None => ids.make(item).into(),
            };
            seen += 1;
            if seen <= self.skip {
                return Ok(true);
            }
            let rewritten = match &elements {
                Some(elements) => Some(elements.item(item, &id).map_err(at_line)?),
                None => with_id(item, &id, self.id.is_some()).map_err(at_line)?,
            };
            let rewritten = rewritten.as_deref().map(Item::parse).transpose().map_err(at_line)?;
            let item = rewritten.as_ref().unwrap_or(item);
            imported.keyless += u64::from(container.key_paths.iter().any(|path| item.key_at(path).is_none()));
            Ok(loader.push(line, item))
        });
        let writing =
            loader.flush().map_err(|refusal| input.explain(Stop::At(refusal.place, with_advice(refusal.cause))));
        let (tally, unbroken) = (loader.tally, loader.unbroken);
        writing.and(reading).map_err(|cause| Failure { cause, unbroken, written: tally.total() })?;
        Ok(Imported { tally, made_ids: ids.seen.values().sum(), ..imported })
    }
}

/// The id of a row is a typed literal, which nobody would guess.
fn with_advice(cause: String) -> String {
    if !cause.contains("agree with the key column") {
        return cause;
    }
    format!("{cause}; load a CQL or SQL table with COPY in cqlsh or \\copy in psql, or write ids such as ~int(10)")
}

/// An id must be a string. A number becomes its digits.
fn text_id(id: &str) -> Result<Cow<'_, str>> {
    match id {
        _ if id.starts_with('"') => Ok(id.into()),
        _ if is_number(id) => Ok(quoted(id).into()),
        _ => Err(format!("an id must be a string or a number, not {}", excerpt(id))),
    }
}

/// The item with this id. Nothing if it has it already.
fn with_id(item: &Item<'_>, id: &str, is_from_elsewhere: bool) -> Result<Option<String>> {
    match item.get("id") {
        Some(own) if own == id => Ok(None),
        Some(own) if is_from_elsewhere && own != "null" && text_id(own).ok().as_deref() != Some(id) => {
            Err(format!("the item has the id {}, which --id would overwrite", excerpt(own)))
        }
        _ => Ok(Some(object([("id", id)].into_iter().chain(item.iter().filter(|(name, _)| *name != "id"))))),
    }
}

/// Makes an id from the file's name, the item, and how many equal items came before it. So importing a file again
/// makes the same ids, even after other items in it have been mended or removed.
struct MadeIds {
    seed: u64,
    seen: foldhash::HashMap<u64, u64>,
}

impl MadeIds {
    fn new(file: &str) -> MadeIds {
        let name = std::path::Path::new(file).file_name().unwrap_or_default();
        MadeIds { seed: xxh3_64(name.as_encoded_bytes()), seen: Default::default() }
    }

    /// As JSON.
    fn make(&mut self, item: &Item<'_>) -> String {
        let hash = xxh3_128_with_seed(item.text.as_bytes(), self.seed);
        let equal_items = self.seen.entry(hash as u64).or_default();
        *equal_items += 1;
        let bytes = xxh3_128_with_seed(&hash.to_le_bytes(), *equal_items).to_le_bytes();
        format!("\"{}\"", uuid::Builder::from_custom_bytes(bytes).into_uuid())
    }
}

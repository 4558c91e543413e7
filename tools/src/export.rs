//! `orrery export`: a container into a file.

use std::cell::Cell;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::Result;
use crate::cosmos::{Client, Container, Name};
use crate::files::Format;
use crate::files::table::{GRAPH_COLUMNS, Headings, TableWriter};
use crate::graph;
use crate::item::{Item, object};
use crate::remote::RemoteOptions;
use crate::terminal::{self, count};

const BUFFER_BYTES: usize = 256 << 10;

#[derive(clap::Args)]
pub struct Options {
    #[arg(value_name = "DATABASE/CONTAINER")]
    container: PathBuf,
    /// Where to write; a graph NAME.csv goes to NAME-nodes.csv and NAME-edges.csv [default: standard output]
    #[arg(default_value = "-", hide_default_value = true)]
    file: PathBuf,
    /// The file's format [default: by its name, or else jsonl]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Export the results of this query in place of all items
    #[arg(long, value_name = "SQL")]
    query: Option<String>,
    /// Keep _ts, _etag and the other properties that the server adds
    #[arg(long)]
    system_properties: bool,
    #[command(flatten)]
    remote: RemoteOptions,
}

/// A file appears under its name only once it is whole.
struct Output {
    writer: BufWriter<Box<dyn Write>>,
    pending: Option<(tempfile::NamedTempFile, PathBuf)>,
}

impl Output {
    fn create(path: &Path) -> io::Result<Output> {
        let (writer, pending): (Box<dyn Write>, _) = match path.canonicalize() {
            _ if path == Path::new("-") => (Box::new(io::stdout()), None),
            _ if path.exists() && !path.is_file() => (Box::new(std::fs::File::options().write(true).open(path)?), None),
            resolved => {
                let path = resolved.or_else(|_| std::path::absolute(path))?;
                let file = tempfile::Builder::new()
                    .make_in(path.parent().unwrap_or(&path), |at| std::fs::File::create_new(at))?;
                path.metadata().into_iter().try_for_each(|old| file.as_file().set_permissions(old.permissions()))?;
                (Box::new(file.reopen()?), Some((file, path)))
            }
        };
        Ok(Output { writer: BufWriter::with_capacity(BUFFER_BYTES, writer), pending })
    }

    fn finish(mut self) -> io::Result<()> {
        self.writer.flush()?;
        let Some((file, path)) = self.pending else { return Ok(()) };
        file.as_file().sync_all()?;
        Ok(file.persist(path).map(drop)?)
    }
}

struct Export<'a> {
    options: &'a Options,
    container: Container,
    file: &'a Path,
    /// Whether whatever reads standard output has seen enough, which is no failure.
    is_cut_short: Cell<bool>,
}

pub fn run(options: &Options) -> Result<()> {
    let (mut container, mut file) = (&options.container, &options.file);
    // The order of `orrery import` is understood too.
    if Format::of_name(container).is_some() && Format::of_name(file).is_none() && file != Path::new("-") {
        (container, file) = (file, container);
    }
    let name: Name = container.to_string_lossy().parse()?;
    let container = Container::open(&Client::connect(&options.remote)?, &name)?;
    let export = Export { options, container, file, is_cut_short: Cell::new(false) };
    let mut written = file.display().to_string();
    let items = match options.format.or(Format::of_name(file)).unwrap_or(Format::Jsonl) {
        Format::Jsonl => export.json(["", "", "\n"], "", ""),
        Format::Json => export.json(["\n", ",\n", ""], "[", "\n]\n"),
        Format::Csv => export.table(),
        Format::Graph if file == Path::new("-") => return Err("a graph takes two files, so give a name".into()),
        Format::Graph => {
            let stem = file.file_stem().unwrap_or_default().display();
            let files = ["nodes", "edges"].map(|part| file.with_file_name(format!("{stem}-{part}.csv")));
            written = format!("{} and {}", files[0].display(), files[1].display());
            export.graph(&files)
        }
    };
    if file == Path::new("-") {
        return if export.is_cut_short.get() { Ok(()) } else { items.map(drop) };
    }
    terminal::print(&format!("Exported {} from {name} to {written}.", count(items?, "item")))
}

impl Export<'_> {
    fn unwritable(&self, error: io::Error) -> String {
        self.is_cut_short.set(error.kind() == io::ErrorKind::BrokenPipe);
        format!("cannot write {}: {error}", self.file.display())
    }

    /// Returns the number of results.
    fn for_each(&self, mut write: impl FnMut(&str) -> Result<()>) -> Result<u64> {
        let Options { query, system_properties, .. } = self.options;
        let bar =
            terminal::item_bar(self.container.name.to_string(), self.container.item_count.filter(|_| query.is_none()));
        self.container.for_each(query.as_deref(), |text| {
            bar.inc(1);
            // A query that selects _ts by name is to get it, and has no _rid beside it.
            let item = Item::parse(text).ok().filter(|item| !system_properties && item.get("_rid").is_some());
            write(item.map(|item| object(item.own())).as_deref().unwrap_or(text))
        })?;
        Ok(bar.position())
    }

    fn json(&self, [mut before, separator, line_end]: [&str; 3], opening: &str, closing: &str) -> Result<u64> {
        let mut output = Output::create(self.file).map_err(|error| self.unwritable(error))?;
        let mut write = |parts: &[&str]| {
            let writing = parts.iter().try_for_each(|part| output.writer.write_all(part.as_bytes()));
            writing.map_err(|error| self.unwritable(error))
        };
        write(&[opening])?;
        let items = self.for_each(|text| write(&[std::mem::replace(&mut before, separator), text, line_end]))?;
        write(&[closing])?;
        output.finish().map(|()| items).map_err(|error| self.unwritable(error))
    }

    fn table(&self) -> Result<u64> {
        let leading: &[&str] = if self.options.query.is_some() { &[] } else { &["id"] };
        self.tables([(self.file, leading)], Headings::TypedWhereNeeded, |_| (0, None))
    }

    fn graph(&self, [nodes, edges]: &[PathBuf; 2]) -> Result<u64> {
        let key = graph::key_property(&self.container.key_paths).ok().flatten();
        let files: [(&Path, &[&str]); 2] = [(nodes, &["~id", "~label"]), (edges, &GRAPH_COLUMNS)];
        self.tables(files, Headings::AlwaysTyped, |item| {
            (usize::from(graph::is_edge(item)), Some(graph::row(item, key.as_deref())))
        })
    }

    /// `place` gives the file that an item goes to, and its row if that is not the item itself.
    fn tables<const N: usize>(
        &self,
        files: [(&Path, &'static [&'static str]); N],
        headings: Headings,
        place: impl Fn(&Item<'_>) -> (usize, Option<String>),
    ) -> Result<u64> {
        let open = |(path, leading)| Ok((Output::create(path)?, TableWriter::new(leading, headings)?));
        let tables: io::Result<Vec<_>> = files.into_iter().map(open).collect();
        let mut tables = tables.map_err(|error| self.unwritable(error))?;
        let items = self.for_each(|text| {
            let item = Item::parse(text).map_err(|cause| format!("a row of a table is an object, but {cause}"))?;
            let (table, row) = place(&item);
            let row = row.as_deref().map(Item::parse).transpose()?;
            tables[table].1.add(row.as_ref().unwrap_or(&item)).map_err(|error| self.unwritable(error))
        })?;
        let finish = |(mut output, table): (Output, TableWriter)| {
            table.finish(&mut output.writer)?;
            output.finish()
        };
        tables.into_iter().try_for_each(finish).map(|()| items).map_err(|error| self.unwritable(error))
    }
}

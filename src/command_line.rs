//! Gathers settings: a flag outranks a variable, which outranks the file given with `--config`.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use clap::{Arg, ArgMatches, CommandFactory, Parser, ValueHint, parser::ValueSource};

use crate::{Result, settings::Settings};

/// An open Azure Cosmos DB in one binary.
#[derive(Parser)]
#[command(name = "orrery", version)]
pub enum Command {
    /// Serve every API until SIGTERM or Ctrl-C
    Serve(Box<Settings>),
    /// Make a new data folder from a backup, as of its time or an earlier one
    Restore(crate::restore::Options),
    /// Verify a data folder that no server is using, or a backup
    Check(crate::check::Options),
    #[command(flatten)]
    Tool(orrery_tools::Command),
}

pub fn parse() -> Result<Command> {
    let mut definition = Command::command();
    let matches = definition.get_matches_mut();
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    if let Some(given) = matches.subcommand_matches("serve")
        && let Some(path) = given.get_one::<PathBuf>("config")
    {
        let serve = definition.find_subcommand("serve").expect("it has just matched");
        let in_file = |problem: String| format!("{}: {problem}", path.display());
        arguments.extend(flags_from_file(path, serve, given).map_err(in_file)?);
        return Command::try_parse_from(arguments).map_err(|error| in_file(first_line(&error)));
    }
    Ok(Command::parse_from(arguments))
}

fn first_line(error: &clap::Error) -> String {
    error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned()
}

/// The file's keys as flags, so that one parser checks both. Those that `given` already sets are left out.
fn flags_from_file(path: &Path, serve: &clap::Command, given: &ArgMatches) -> Result<Vec<OsString>> {
    let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read it as UTF-8 text: {error}"))?;
    // The parser's own report would quote the line, which may hold the key.
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("line {} is not valid TOML: {}", before.split('\n').count(), error.message())
    })?;
    let mut flags = Vec::new();
    for (key, value) in table {
        let name = key.to_ascii_lowercase().replace('_', "-");
        let argument = serve
            .get_arguments()
            .find(|argument| argument.get_long() == Some(&name) && !["config", "help"].contains(&name.as_str()))
            .ok_or_else(|| format!("'{key}' is not a setting; `orrery serve --help` lists them"))?;
        let source = given.value_source(argument.get_id().as_str());
        if matches!(source, Some(ValueSource::CommandLine | ValueSource::EnvVariable)) {
            continue;
        }
        if !argument.get_action().takes_values() {
            let is_on = value.as_bool().ok_or_else(|| format!("'{key}' must be true or false"))?;
            flags.extend(is_on.then(|| format!("--{name}").into()));
            continue;
        }
        for text in texts(value) {
            let mut flag = OsString::from(format!("--{name}="));
            flag.push(beside_file(path, argument, text));
            flags.push(flag);
        }
    }
    Ok(flags)
}

/// An array repeats its flag, and a table gives `NAME=VALUE` pairs.
fn texts(value: toml::Value) -> Vec<String> {
    match value {
        toml::Value::String(text) => vec![text],
        toml::Value::Array(values) => values.into_iter().flat_map(texts).collect(),
        toml::Value::Table(pairs) => {
            pairs.into_iter().map(|(name, value)| format!("{name}={}", texts(value).join(","))).collect()
        }
        atom => vec![atom.to_string()],
    }
}

/// A relative path in the file starts from the file's folder, wherever the server is started.
fn beside_file(file: &Path, argument: &Arg, text: String) -> OsString {
    match (argument.get_value_hint(), file.parent()) {
        (ValueHint::AnyPath, Some(folder)) => folder.join(text).into(),
        _ => text.into(),
    }
}

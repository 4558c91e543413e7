//! The commands beside `orrery serve`. They block, and reach a server over HTTP as any client does.

pub mod advisor;
pub mod backup;
pub mod calculator;
pub mod copy;
mod cosmos;
mod export;
mod files;
mod graph;
mod import;
mod item;
pub mod remote;
pub mod seed;
mod stats;
pub mod terminal;
mod upkeep;

/// A failure is one line that says what to do.
pub type Result<T> = std::result::Result<T, String>;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Read a JSON, JSON Lines or CSV file into a container
    Import(Box<import::Options>),
    /// Write a container's items as JSON, JSON Lines or CSV
    Export(Box<export::Options>),
    /// Copy a live Cosmos DB NoSQL account, or a store from one engine to another
    Copy(Box<copy::Options>),
    /// Recommend a partition key for the items in a file or a container
    Advise(Box<advisor::command::Options>),
    /// Work out the RU/s and the monthly cost of a workload
    Estimate(Box<calculator::command::Options>),
    /// Show what each container has served, and its hot partitions and keys
    Stats(stats::Options),
    /// Write a running server's data to one file, as of one moment
    Backup(backup::Options),
    /// Give back the space of deleted data now
    Compact(upkeep::CompactOptions),
    /// Show the account's keys, or replace one
    Keys(upkeep::KeysOptions),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Command::Import(options) => import::run(&options),
            Command::Export(options) => export::run(&options),
            Command::Copy(options) => copy::run(&options),
            Command::Advise(options) => advisor::command::run(&options),
            Command::Estimate(options) => calculator::command::run(*options),
            Command::Stats(options) => stats::run(&options),
            Command::Backup(options) => backup::run(options),
            Command::Compact(options) => upkeep::compact(options),
            Command::Keys(options) => upkeep::keys(options),
        }
    }
}

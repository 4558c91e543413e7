//! The commands beside `orrery serve`. They block, and reach a server over HTTP as any client does.

pub mod remote;
mod stats;

/// A failure is one line that says what to do.
pub type Result<T> = std::result::Result<T, String>;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what each container has served, and its hot partitions and keys
    Stats(stats::Options),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Command::Stats(options) => stats::run(&options),
        }
    }
}

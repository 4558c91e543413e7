//! The `orrery` command.

mod apis;
mod command_line;
mod folder;
mod seed;
mod serve;
mod settings;
mod throughput;

use std::process::ExitCode;

use command_line::Command;
use orrery_tools::Result;
use settings::Settings;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Parsers and evaluators recurse as deep as a request may nest.
const STACK_BYTES: usize = 8 << 20;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    match command_line::parse()? {
        Command::Serve(settings) => serve(&settings),
        Command::Tool(tool) => tool.run(),
    }
}

fn serve(settings: &Settings) -> Result<()> {
    settings.check()?;
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(settings.log).with_target(false).init();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_name("orrery-worker")
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
        .map_err(|error| format!("cannot start threads: {error}"))?;
    let outcome = runtime.block_on(serve::run(settings));
    // The store is closed, so a query that is still running has nobody to answer.
    runtime.shutdown_background();
    outcome
}

//! The `orrery` command.

mod apis;
mod check;
mod command_line;
mod copy;
mod emulator;
mod folder;
mod logs;
mod memory;
mod regions;
mod restore;
mod seed;
mod serve;
mod settings;
mod storage;
mod throughput;
mod watchdog;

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
        Command::Serve(mut settings) => serve(&mut settings),
        Command::Restore(options) => restore::run(options),
        Command::Check(options) => check::run(options),
        Command::Tool(orrery_tools::Command::Copy(ref options)) if let Some((from, to)) = options.engines()? => {
            runtime()?.block_on(copy::run(from, to))
        }
        Command::Tool(tool) => tool.run(),
    }
}

fn serve(settings: &mut Settings) -> Result<()> {
    settings.take_emulator_variables();
    settings.check()?;
    memory::choose_page_size(settings.storage.memory_bytes()?);
    logs::start(settings.log, settings.log_format);
    let runtime = runtime()?;
    let outcome = runtime.block_on(serve::run(settings));
    // The store is closed, so a query that is still running has nobody to answer.
    runtime.shutdown_background();
    outcome
}

fn runtime() -> Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread()
        .thread_name("orrery-worker")
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
        .map_err(|error| format!("cannot start threads: {error}"))
}

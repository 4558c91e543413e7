//! `orrery copy`: one live NoSQL account into another.
//!
//! For each container it marks the present end of the change feed, copies the items page by page, and then applies the
//! changes since the mark. Progress is saved after each page, so the same command resumes.

mod compare;
mod definitions;
mod items;
mod life;
mod state;

use std::path::PathBuf;
use std::time::Duration;

use items::Transfer;
use state::State;

use crate::Result;
use crate::cosmos::{Client, ConnectionString};
use crate::remote::RemoteOptions;
use crate::terminal::{self, count};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Options {
    /// A NoSQL connection string; or, to copy between engines, a data folder or a postgres:// URL
    #[arg(long, env = "ORRERY_COPY_FROM", value_name = "CONNECTION", hide_env_values = true)]
    from: String,
    /// The same kind of thing as --from [default: the server at --url]
    #[arg(long, env = "ORRERY_COPY_TO", value_name = "CONNECTION", hide_env_values = true)]
    to: Option<String>,
    /// Copy only this database, or database/container; repeatable
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
    /// After the copy, keep applying the source's changes until Ctrl-C
    #[arg(long)]
    follow: bool,
    /// Write nothing, and only compare the two sides
    #[arg(long, conflicts_with_all = ["follow", "no_compare"])]
    compare: bool,
    /// Do not compare the two sides after the copy
    #[arg(long)]
    no_compare: bool,
    /// Provision no throughput on the target, so that Orrery does not throttle it
    #[arg(long)]
    no_throughput: bool,
    /// Where to keep the progress of an unfinished copy [default: orrery-copy-*.json, named after the two sides]
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// The PEM certificate to trust for the source [default: those that the system trusts]
    #[arg(long, value_name = "FILE")]
    from_certificate: Option<PathBuf>,
    #[command(flatten)]
    remote: RemoteOptions,
}

impl Options {
    /// The two sides, if they are engines rather than accounts.
    pub fn engines(&self) -> Result<Option<(&str, &str)>> {
        if ConnectionString::is_meant(&self.from) {
            return Ok(None);
        }
        let to = self.to.as_deref().filter(|to| !ConnectionString::is_meant(to)).ok_or(
            "--from is not a connection string ('AccountEndpoint=URL;AccountKey=KEY;'), so --to must be a data folder \
             or a postgres:// URL",
        )?;
        let switches = [self.follow, self.compare, self.no_compare, self.no_throughput];
        if switches.contains(&true) || !self.only.is_empty() || self.state.is_some() || self.from_certificate.is_some()
        {
            return Err("a copy between engines takes only --from and --to".into());
        }
        Ok(Some((&self.from, to)))
    }

    fn connect(&self) -> Result<(Client, Client)> {
        let connect = |flag: &str, text: &str, certificate: &Option<PathBuf>| {
            let ConnectionString { endpoint, key } = text.parse().map_err(|error| format!("{flag}: {error}"))?;
            let client =
                Client::connect(&RemoteOptions { url: endpoint, key: Some(key), certificate: certificate.clone() });
            client.map_err(|cause| format!("{flag}: {}", cause.trim_start_matches("--key: ")))
        };
        let source = connect("--from", &self.from, &self.from_certificate)?;
        let target = match &self.to {
            Some(to) => connect("--to", to, &self.remote.certificate)?,
            None => Client::connect(&self.remote)?,
        };
        if definitions::is_one_account(&source, &target) {
            return Err("the source and the target are the same account".into());
        }
        Ok((source, target))
    }
}

pub fn run(options: &Options) -> Result<()> {
    let (source, target) = options.connect()?;
    let account = definitions::Account::read(&source, &options.only).map_err(|cause| format!("the source: {cause}"))?;
    if options.compare {
        return compare::all(&account.containers, &target);
    }
    let state_path = options.state.clone().unwrap_or_else(|| State::default_path(source.url(), target.url()));
    let mut state = State::load(&state_path, source.url(), target.url())?;
    let resumable = |cause| format!("{cause}.\nRun the same command again to resume from {}.", state_path.display());
    let targets = account.recreate(&target, !options.no_throughput)?;
    let mut transfers = Vec::new();
    for (source, target) in account.containers.iter().zip(&targets) {
        let mut transfer = Transfer::new(source, target, &state);
        transfer.copy(&mut state).and_then(|()| transfer.catch_up(&mut state)).map_err(resumable)?;
        terminal::print(&format!("Copied {} to {}.", count(transfer.copied(), "item"), target.name))?;
        transfers.push(transfer);
    }
    if options.follow {
        return follow(&mut transfers, &mut state).map_err(resumable);
    }
    // The first containers may have changed while the last were copied.
    transfers.iter_mut().try_for_each(|transfer| transfer.catch_up(&mut state).map(drop)).map_err(resumable)?;
    state.forget(account.containers.iter().map(|container| &container.name))?;
    if options.no_compare { Ok(()) } else { compare::all(&account.containers, &target) }
}

fn follow(transfers: &mut [Transfer<'_>], state: &mut State) -> Result<()> {
    for transfer in transfers.iter().filter(|transfer| !transfer.sees_deletions()) {
        terminal::note(&format!("the change feed of {} does not show deletions", transfer.source.name));
    }
    terminal::print("Following the source's changes. Ctrl-C stops, and the same command resumes.")?;
    loop {
        for transfer in transfers.iter_mut() {
            if let changes @ 1.. = transfer.catch_up(state)? {
                terminal::print(&format!("Applied {} to {}.", count(changes, "change"), transfer.source.name))?;
            }
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

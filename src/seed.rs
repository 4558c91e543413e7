//! `--init` and `--demo`, carried out before the server's own ports take requests.

use std::{
    io::{self, Write},
    net::Ipv4Addr,
    path::PathBuf,
    sync::Arc,
};

use clap::{Args, builder::BoolishValueParser};
use orrery_net::{Api, Context, Server};
use orrery_tools::{remote::RemoteOptions, seed};

use crate::{Result, apis};

#[derive(Args)]
#[command(next_help_heading = "First data")]
pub struct Seeds {
    /// Make the databases, containers and items that this JSON file or folder declares, if they are missing
    #[arg(long, env = "ORRERY_INIT", value_name = "PATH")]
    init: Option<PathBuf>,
    /// Load a small example for each API
    #[arg(long, env = "ORRERY_DEMO", value_parser = BoolishValueParser::new())]
    demo: bool,
}

impl Seeds {
    /// `--init` is an ordinary client, of a port that `server` opens on loopback for that time.
    pub async fn plant(
        &self,
        context: &Arc<Context>,
        mut server: Server,
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        if self.demo {
            seed::demo::load(&context.store).await.map_err(|error| format!("--demo: {error}"))?;
        }
        let Some(path) = self.init.clone() else { return Ok(()) };
        let entry = apis::ALL.iter().find(|entry| entry.api == Api::Sql).ok_or("--init needs the NoSQL API")?;
        let mut open = || {
            let listener = orrery_net::listen((Ipv4Addr::LOCALHOST, 0).into())?;
            let address = listener.local_addr()?;
            (entry.start)(&mut server, listener, context.clone()).map(|_| address)
        };
        let address = open().map_err(|error| format!("--init cannot listen on loopback: {error}"))?;
        let key = Some(context.account.key().text().to_owned());
        let remote = RemoteOptions { url: format!("http://{address}"), key, certificate: None };
        let (store, runtime) = (context.store.clone(), tokio::runtime::Handle::current());
        context.store.governor().suspend(true);
        let outcome = tokio::select! {
            outcome = tokio::task::spawn_blocking(move || seed::init(&path, &remote, &store, &runtime)) => outcome,
            () = stop => Ok(Err("stopped before it was done; the next start finishes it".into())),
        };
        context.store.governor().suspend(false);
        outcome.unwrap_or_else(|panic| Err(panic.to_string())).map_err(|cause| format!("--init: {cause}"))
    }

    pub fn print_hints(&self) -> io::Result<()> {
        if self.demo { writeln!(io::stdout(), "\nTry the demo:\n{}", seed::demo::HINTS) } else { Ok(()) }
    }
}

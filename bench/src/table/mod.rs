//! The Table API beside Azurite, which runs in its fastest mode: it keeps its data in memory only.

mod client;

use std::process::Command;

use anyhow::Result;
pub use client::Client;

use crate::frame::{ACCOUNT, Bench, Certificate, KEY, Launch, Role, Server};

async fn start_azurite(bench: &Bench, tls: Option<&Certificate>) -> Result<Server> {
    let node = bench.peer_file("node22", "bin/node", |folder| {
        let mut install = Command::new("micromamba");
        install.args(["create", "--yes", "--channel", "conda-forge", "nodejs=22", "--prefix"]).arg(folder);
        install
    })?;
    let main = bench.peer_file("azurite", "node_modules/azurite/dist/src/table/main.js", |folder| {
        let mut install = Command::new("npm");
        install.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "azurite@3.37.0"]);
        install.arg("--prefix").arg(folder);
        install
    })?;
    let launch = |Launch { port, folder }: Launch| {
        let mut command = Command::new(node);
        command.arg("--max-old-space-size=4096").arg(main).current_dir(folder);
        command.args(["--disableTelemetry", "--silent", "--inMemoryPersistence", "--tableKeepAliveTimeout", "3600"]);
        command.args(["--tableHost", "127.0.0.1", "--tablePort", &port.to_string()]);
        if let Some(tls) = tls {
            command.arg("--cert").arg(&tls.chain).arg("--key").arg(&tls.key);
        }
        command.env("AZURITE_ACCOUNTS", format!("{ACCOUNT}:{KEY}"));
        Ok(command)
    };
    bench.start("Azurite 3.37", Role::Peer, launch).await
}

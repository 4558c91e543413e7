//! A server that does no work: what it reaches is the limit of the socket and the load generator.

use std::{net::Ipv4Addr, path::Path, process::Command};

use anyhow::Result;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use super::{Bench, Launch, Role, Server};

const PORT_VARIABLE: &str = "CANNED_REPLY_PORT";

impl Bench {
    /// Answers every request with `reply`. It knows no protocol, so a request must arrive in one piece.
    pub async fn start_canned(&self, reply: &[u8]) -> Result<Server> {
        self.start("a canned reply", Role::Floor, |Launch { port, folder }| {
            std::fs::write(folder.join("reply"), reply)?;
            let mut command = Command::new(std::env::current_exe()?);
            command.arg("--canned-reply").arg(folder.join("reply")).env(PORT_VARIABLE, port.to_string());
            Ok(command)
        })
        .await
    }
}

pub async fn serve(reply: &Path) -> Result<()> {
    let reply: &'static [u8] = std::fs::read(reply)?.leak();
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, std::env::var(PORT_VARIABLE)?.parse()?)).await?;
    loop {
        tokio::spawn(answer(listener.accept().await?.0, reply));
    }
}

async fn answer(mut socket: TcpStream, reply: &[u8]) -> Result<()> {
    socket.set_nodelay(true)?;
    let mut request = vec![0; 64 << 10];
    while socket.read(&mut request).await? > 0 {
        socket.write_all(reply).await?;
    }
    Ok(())
}

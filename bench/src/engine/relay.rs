//! A port that leads to another, and counts round trips.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

pub struct Relay {
    pub port: u16,
    round_trips: Arc<AtomicU64>,
}

impl Relay {
    pub async fn start(target: u16) -> Result<Relay> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let relay = Relay { port: listener.local_addr()?.port(), round_trips: Arc::default() };
        let round_trips = relay.round_trips.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(pass_on(client, target, round_trips.clone()));
            }
        });
        Ok(relay)
    }

    /// How often an answer has followed a question.
    pub fn round_trips(&self) -> u64 {
        self.round_trips.load(Relaxed)
    }
}

async fn pass_on(mut client: TcpStream, target: u16, round_trips: Arc<AtomicU64>) -> Result<()> {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, target)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let (mut question, mut answer, mut has_asked) = (vec![0; 1 << 16], vec![0; 1 << 16], false);
    loop {
        let length = tokio::select! {
            length = client.read(&mut question) => {
                let length = length?;
                has_asked = true;
                server.write_all(&question[..length]).await.map(|()| length)?
            }
            length = server.read(&mut answer) => {
                let length = length?;
                round_trips.fetch_add(std::mem::take(&mut has_asked).into(), Relaxed);
                client.write_all(&answer[..length]).await.map(|()| length)?
            }
        };
        if length == 0 {
            return Ok(());
        }
    }
}

//! An accepted socket, with or without TLS.

use std::{
    future::poll_fn,
    io::{self, IoSlice},
    mem::MaybeUninit,
    pin::Pin,
    sync::{Arc, atomic::Ordering},
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::{Peer, socket::Socket};

const LINGER: Duration = Duration::from_secs(2);
const FIRST_READ_BYTES: usize = 4 << 10;

pub struct Connection {
    pub stream: Stream,
    pub peer: Arc<Peer>,
}

/// The bytes of a connection. TLS buffers what is written, so send with [`Stream::send`], or flush.
pub struct Stream {
    transport: Transport,
    peeked: Vec<u8>,
    peer: Arc<Peer>,
}

enum Transport {
    Plain(Socket),
    Tls(Box<TlsStream<Socket>>),
}

impl Connection {
    /// Waits for the client's first bytes, and shakes hands if they open a TLS session.
    pub(crate) async fn open(
        mut socket: Socket,
        tls: &TlsAcceptor,
        greetings: &[(&[u8], &[u8])],
        peer: Arc<Peer>,
    ) -> io::Result<Connection> {
        socket.send_without_delay()?;
        let mut start = vec![0; 3];
        socket.read_exact(&mut start).await?;
        while let Some((greeting, answer)) = greetings.iter().find(|(greeting, _)| greeting.starts_with(&start)) {
            if start == *greeting {
                socket.write_all(answer).await?;
                start.truncate(3);
                socket.read_exact(&mut start).await?;
            } else {
                start.push(socket.read_u8().await?);
            }
        }
        // TLS opens with 22, 3 and a minor version. The first two alone also open a MongoDB message of 790 bytes.
        let (transport, peeked) = if matches!(start[..], [22, 3, 1..=4]) {
            // Boxed, or the handshake's state would enlarge the task of every connection.
            let handshake = Box::pin(tls.accept_with(socket, |session| _ = session.read_tls(&mut &start[..])));
            let stream = Box::new(handshake.await?);
            peer.tls_name.get_or_init(|| stream.get_ref().1.server_name().map(str::to_owned));
            (Transport::Tls(stream), Vec::new())
        } else {
            (Transport::Plain(socket), start)
        };
        Ok(Connection { stream: Stream { transport, peeked, peer: peer.clone() }, peer })
    }
}

impl Stream {
    /// The next `bytes` bytes, or fewer if the stream ends first. Later reads still return them.
    pub async fn peek(&mut self, bytes: usize) -> io::Result<&[u8]> {
        let mut peeked = Vec::with_capacity(bytes);
        (&mut *self).take(bytes as u64).read_to_end(&mut peeked).await?;
        let length = peeked.len();
        self.peeked.splice(..0, peeked);
        Ok(&self.peeked[..length])
    }

    /// Waits for input beyond what was put back, and holds no buffer meanwhile. False means that there is none at all.
    pub(crate) async fn await_input(&mut self) -> io::Result<bool> {
        let earlier = std::mem::take(&mut self.peeked);
        poll_fn(|task| {
            let mut space = [MaybeUninit::uninit(); FIRST_READ_BYTES];
            let mut arrived = ReadBuf::uninit(&mut space);
            ready!(Pin::new(&mut *self).poll_read(task, &mut arrived))?;
            self.peeked = [&earlier, arrived.filled()].concat();
            Poll::Ready(Ok(!self.peeked.is_empty()))
        })
        .await
    }

    pub(crate) fn put_back(&mut self, bytes: &[u8]) {
        self.peeked = [bytes, &self.peeked].concat();
    }

    /// Writes and flushes.
    pub async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.write_all(bytes).await?;
        self.flush().await
    }

    /// Sends a last reply and closes. It discards input for a moment first, because closing a socket with unread
    /// bytes resets it, and the client would then lose the reply.
    pub async fn refuse(&mut self, reply: &[u8]) -> io::Result<()> {
        self.write_all(reply).await?;
        self.shutdown().await?;
        let _ = tokio::time::timeout(LINGER, tokio::io::copy(self, &mut tokio::io::sink())).await;
        Ok(())
    }
}

macro_rules! on_transport {
    ($stream:ident.$method:ident($($argument:expr),*)) => {
        match &mut $stream.transport {
            Transport::Plain(socket) => Pin::new(socket).$method($($argument),*),
            Transport::Tls(session) => Pin::new(session).$method($($argument),*),
        }
    };
}

macro_rules! sending {
    ($stream:ident.$($call:tt)*) => {{
        let sent = on_transport!($stream.$($call)*);
        $stream.peer.is_sending.store(sent.is_pending(), Ordering::Relaxed);
        sent
    }};
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.peer.expelled.load(Ordering::Relaxed) {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        if !self.peeked.is_empty() {
            let length = self.peeked.len().min(buffer.remaining());
            buffer.put_slice(self.peeked.drain(..length).as_slice());
            return Poll::Ready(Ok(()));
        }
        let read = on_transport!(self.poll_read(task, buffer));
        if read.is_pending() {
            // Registering first means that a drain which begins in between still wakes this task.
            self.peer.reader.register(task.waker());
            if self.peer.draining.load(Ordering::Acquire) {
                return Poll::Ready(Ok(()));
            }
        }
        read
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        sending!(self.poll_write(task, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        sending!(self.poll_write_vectored(task, slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        sending!(self.poll_flush(task))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        sending!(self.poll_shutdown(task))
    }
}

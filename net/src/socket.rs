//! A TCP socket that the gate can look at while the connection's own task is busy.

use std::{
    io::{self, IoSlice, Read},
    pin::Pin,
    sync::{Arc, Weak},
    task::{Context, Poll},
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncWrite, Interest, ReadBuf},
    net::TcpStream,
};

use crate::vigil::Vigil;

/// A buffer must be zeroed before the system is asked directly to fill it.
const MAX_DIRECT_READ_BYTES: usize = 8 << 10;

pub(crate) struct Socket {
    stream: Arc<Mutex<TcpStream>>,
    vigil: Vigil,
}

impl Socket {
    pub fn new(stream: TcpStream) -> Socket {
        let stream = Arc::new(Mutex::new(stream));
        Socket { vigil: Vigil::new(Arc::as_ptr(&stream).addr()), stream }
    }

    pub fn send_without_delay(&self) -> io::Result<()> {
        self.stream.lock().set_nodelay(true)
    }

    pub fn downgrade(&self) -> Weak<Mutex<TcpStream>> {
        Arc::downgrade(&self.stream)
    }

    /// Whether the client has closed its sending side, even with bytes unread before that. It makes no system call.
    pub fn has_hung_up(socket: &Weak<Mutex<TcpStream>>) -> bool {
        let readiness = socket.upgrade().and_then(|socket| socket.try_lock()?.ready(Interest::READABLE).now_or_never());
        readiness.is_some_and(|ready| ready.is_ok_and(|ready| ready.is_read_closed()))
    }
}

/// Asks the system, whatever tokio knows of the socket. Nothing if no input has come.
fn read_directly(stream: &TcpStream, buffer: &mut ReadBuf<'_>) -> Option<io::Result<()>> {
    let space = buffer.initialize_unfilled_to(buffer.remaining().min(MAX_DIRECT_READ_BYTES));
    match (&*SockRef::from(stream)).read(space) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => None,
        read => Some(read.map(|bytes| buffer.advance(bytes))),
    }
}

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, task: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Socket { stream, vigil } = self.get_mut();
        let mut stream = stream.lock();
        let read = match Pin::new(&mut *stream).poll_read(task, buffer) {
            Poll::Ready(read) => Some(read),
            Poll::Pending => vigil.keep(|| read_directly(&stream, buffer)),
        };
        read.inspect(|_| vigil.note_input()).map_or(Poll::Pending, Poll::Ready)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut *self.stream.lock()).poll_write(task, bytes);
        self.vigil.note_reply();
        written
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut *self.stream.lock()).poll_write_vectored(task, slices);
        self.vigil.note_reply();
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream.lock()).poll_flush(task)
    }

    fn poll_shutdown(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream.lock()).poll_shutdown(task)
    }
}

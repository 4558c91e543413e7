//! Reads length-prefixed frames. Memory grows with the bytes that arrive, never on the word of a length field.

use std::io;

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

const FIRST_READ_BYTES: usize = 4 << 10;
/// A connection gives back a buffer that one large frame has grown past this.
const KEPT_BYTES: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    /// The header is kept so that the refusal can name the request. The stream cannot be read further.
    #[error("a frame of {bytes} bytes is shorter than its header or longer than the limit of {limit}")]
    Length { header: Bytes, bytes: usize, limit: usize },
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<FrameError> for io::Error {
    fn from(error: FrameError) -> io::Error {
        match error {
            FrameError::Io(error) => error,
            length => io::Error::new(io::ErrorKind::InvalidData, length),
        }
    }
}

/// A read buffer. Its futures are safe to cancel, so they can stand in a `select!`.
#[derive(Default)]
pub struct FrameReader {
    buffer: BytesMut,
}

impl FrameReader {
    pub fn new() -> FrameReader {
        FrameReader::default()
    }

    /// The next frame with its header, or `None` if the client closed the connection between frames.
    ///
    /// `frame_bytes` is given the first `header_bytes` bytes, and returns the length of the whole frame.
    pub async fn next(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
        header_bytes: usize,
        limit: usize,
        frame_bytes: impl FnOnce(&[u8]) -> usize,
    ) -> Result<Option<Bytes>, FrameError> {
        if !self.fill(stream, header_bytes).await? {
            return Ok(None);
        }
        let bytes = frame_bytes(&self.buffer[..header_bytes]);
        if !(header_bytes..=limit).contains(&bytes) {
            return Err(FrameError::Length { header: self.take(header_bytes), bytes, limit });
        }
        self.fill(stream, bytes).await?;
        Ok(Some(self.take(bytes)))
    }

    /// Reads until `bytes` are buffered. False means that the stream ended with nothing buffered.
    pub async fn fill(&mut self, stream: &mut (impl AsyncRead + Unpin), bytes: usize) -> io::Result<bool> {
        while self.buffer.len() < bytes {
            let arrived = self.buffer.len();
            self.buffer.reserve((bytes - arrived).min(arrived).max(FIRST_READ_BYTES));
            if stream.read_buf(&mut self.buffer).await? == 0 {
                return if arrived == 0 { Ok(false) } else { Err(io::ErrorKind::UnexpectedEof.into()) };
            }
        }
        Ok(true)
    }

    /// What has arrived and has not been taken. While it holds a whole request, replies can be saved up for one write.
    pub fn buffered(&self) -> &[u8] {
        &self.buffer
    }

    /// Takes `bytes` of those buffered, without a copy.
    pub fn take(&mut self, bytes: usize) -> Bytes {
        let frame = self.buffer.split_to(bytes).freeze();
        if bytes > KEPT_BYTES {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        frame
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    fn length(header: &[u8]) -> usize {
        u32::from_le_bytes(header.try_into().unwrap()) as usize
    }

    fn frame(bytes: usize) -> Vec<u8> {
        (bytes as u32).to_le_bytes().into_iter().chain((4..bytes).map(|index| index as u8)).collect()
    }

    #[tokio::test]
    async fn frames_survive_any_cut() {
        let sizes = [4, 5, 5000, 300_000, 9];
        for chunk in [3, 4096, 1 << 20] {
            let (mut client, mut stream) = tokio::io::duplex(chunk);
            tokio::spawn(async move { client.write_all(&sizes.map(frame).concat()).await });
            let mut reader = FrameReader::new();
            for size in sizes {
                assert_eq!(reader.next(&mut stream, 4, 300_000, length).await.unwrap().unwrap(), frame(size));
            }
            assert!(reader.next(&mut stream, 4, 300_000, length).await.unwrap().is_none());
        }
    }

    #[tokio::test]
    async fn a_length_field_allocates_nothing() {
        let mut reader = FrameReader::new();
        let result = reader.next(&mut &(1u32 << 30).to_le_bytes()[..], 4, usize::MAX, length).await;
        assert!(matches!(result, Err(FrameError::Io(_))));
        assert!(reader.buffer.capacity() <= 2 * FIRST_READ_BYTES);
    }

    #[tokio::test]
    async fn impossible_lengths_are_refused() {
        for claimed in [0u32, 3, 101] {
            let result = FrameReader::new().next(&mut &claimed.to_le_bytes()[..], 4, 100, length).await;
            assert!(matches!(result, Err(FrameError::Length { bytes, .. }) if bytes == claimed as usize));
        }
    }
}

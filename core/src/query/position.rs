use smallvec::SmallVec;

use crate::bytes::{put_sized, take_sized};
use crate::{Error, Result};

/// Where a stream stands, as one frame for each of its operators. It needs no snapshot, so it survives a restart.
///
/// An operator without a frame starts from its beginning. The default position is the start of any stream.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Position(SmallVec<[Vec<u8>; 2]>);

const MAX_FRAMES: usize = 1024;

impl Position {
    pub fn from_bytes(mut bytes: &[u8]) -> Result<Position> {
        let mut position = Position::default();
        while !bytes.is_empty() {
            let frame = take_sized(&mut bytes).filter(|_| position.0.len() < MAX_FRAMES);
            position.0.push(frame.ok_or(Error::InvalidPosition)?.to_vec());
        }
        Ok(position)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.0.iter().for_each(|frame| put_sized(&mut bytes, frame));
        bytes
    }

    pub fn is_start(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn frame(&self, depth: usize) -> Option<&[u8]> {
        self.0.get(depth).map(Vec::as_slice).filter(|frame| !frame.is_empty())
    }

    pub(super) fn set_frame(&mut self, depth: usize, frame: Vec<u8>) {
        self.0.resize(self.0.len().max(depth + 1), Vec::new());
        self.0[depth] = frame;
    }

    /// The frames of the operators below this depth.
    pub(super) fn below(&self, depth: usize) -> Position {
        let frames = &self.0[..depth.min(self.0.len())];
        Position(frames[..frames.iter().rposition(|frame| !frame.is_empty()).map_or(0, |last| last + 1)].into())
    }
}

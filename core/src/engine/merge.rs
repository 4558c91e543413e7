//! Reading several sorted sources as one.

use byteview::ByteView;

use super::Scan;
use crate::Result;

/// One source: sorted keys with their values, or with none where the key is removed.
pub(crate) type Layer<T> = Scan<(ByteView, Option<T>)>;

/// The keys that are present in the merged layers.
pub(crate) fn merge<T: Send>(layers: Vec<Layer<T>>, reverse: bool) -> impl Iterator<Item = Result<(ByteView, T)>> {
    newest_of(layers, reverse).filter_map(|merged| merged.map(|(key, value)| Some((key, value?))).transpose())
}

/// Each key once, as the first layer that has it gives it.
pub(crate) fn newest_of<T: Send>(
    layers: Vec<Layer<T>>,
    reverse: bool,
) -> impl Iterator<Item = Result<(ByteView, Option<T>)>> {
    // Each layer's next key, and the layer's place: the one to give next is last.
    let mut heads: Vec<(ByteView, Option<T>, usize)> = Vec::new();
    let mut spent: Vec<usize> = (0..layers.len()).collect();
    let mut layers = layers;
    std::iter::from_fn(move || {
        while let Some(at) = spent.pop() {
            let (key, value) = match layers[at].next() {
                Some(Ok(head)) => head,
                Some(Err(error)) => return Some(Err(error)),
                None => continue,
            };
            let comes_later = |(other, _, other_at): &(ByteView, Option<T>, usize)| {
                let order = (**other).cmp(&key);
                if reverse { order.reverse() } else { order }.then(other_at.cmp(&at)).is_gt()
            };
            // The same layer often gives several keys in a row.
            let place =
                if heads.last().is_none_or(comes_later) { heads.len() } else { heads.partition_point(comes_later) };
            heads.insert(place, (key, value, at));
        }
        let (key, value, at) = heads.pop()?;
        spent.push(at);
        while let Some((_, _, shadowed)) = heads.pop_if(|(other, ..)| *other == key) {
            spent.push(shadowed);
        }
        Some(Ok((key, value)))
    })
}

/// Like `partition_point`, and quicker if that is near the start, as the end of a range of keys mostly is.
#[inline]
pub(crate) fn count_leading<T>(sorted: &[T], holds: impl Fn(&T) -> bool) -> usize {
    let mut reach = 1;
    while sorted.get(reach - 1).is_some_and(&holds) {
        reach *= 4;
    }
    reach / 4 + sorted[reach / 4..sorted.len().min(reach - 1)].partition_point(holds)
}

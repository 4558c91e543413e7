use byteview::ByteView;

use super::Scan;
use crate::Result;

/// One source of a merge: sorted keys with their values, or with none where the key is removed.
pub(crate) type Layer<T> = Scan<(ByteView, Option<T>)>;

/// Merges layers, of which the first that has a key decides, and leaves out the removed keys.
pub(crate) fn merge<T: Send + 'static>(
    layers: Vec<Layer<T>>,
    reverse: bool,
) -> impl Iterator<Item = Result<(ByteView, T)>> {
    let mut layers: Vec<_> = layers.into_iter().map(|layer| (layer, None)).collect();
    std::iter::from_fn(move || {
        loop {
            let mut at = 0;
            while let Some((layer, head)) = layers.get_mut(at) {
                if head.is_none() {
                    *head = match layer.next() {
                        Some(Ok(next)) => Some(next),
                        Some(Err(error)) => return Some(Err(error)),
                        None => {
                            drop(layers.remove(at));
                            continue;
                        }
                    };
                }
                at += 1;
            }
            let heads = layers.iter().enumerate().filter_map(|(at, (_, head))| Some((at, &*head.as_ref()?.0)));
            let (first, _) = heads.min_by(|(_, a), (_, b)| if reverse { b.cmp(a) } else { a.cmp(b) })?;
            let (key, value) = layers[first].1.take()?;
            layers[first + 1..].iter_mut().for_each(|(_, head)| drop(head.take_if(|(other, _)| *other == key)));
            if let Some(value) = value {
                return Some(Ok((key, value)));
            }
        }
    })
}

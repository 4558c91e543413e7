//! A histogram of durations, with four buckets for each doubling from a microsecond to a minute.

use std::time::Duration;

const BUCKETS: usize = 100;

#[derive(Clone, Debug)]
pub struct Latency {
    counts: [u64; BUCKETS],
    total_micros: u64,
}

impl Default for Latency {
    fn default() -> Latency {
        Latency { counts: [0; BUCKETS], total_micros: 0 }
    }
}

impl Latency {
    #[inline]
    pub(super) fn record(&mut self, micros: u64) {
        self.counts[bucket_of(micros)] += 1;
        self.total_micros += micros;
    }

    pub(super) fn add(&mut self, other: &Latency) {
        self.counts.iter_mut().zip(other.counts).for_each(|(own, other)| *own += other);
        self.total_micros += other.total_micros;
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn total(&self) -> Duration {
        Duration::from_micros(self.total_micros)
    }

    /// How many took less than this, which is exact for a power of two.
    pub fn count_below(&self, micros: u64) -> u64 {
        self.counts[..bucket_of(micros)].iter().sum()
    }

    /// What this share of the requests took at most, to within a quarter. Zero if there were none.
    pub fn quantile(&self, share: f64) -> Duration {
        let (wanted, mut seen) = ((self.count() as f64 * share).ceil().max(1.0) as u64, 0);
        let bucket = self.counts.iter().position(|count| {
            seen += count;
            seen >= wanted
        });
        Duration::from_micros(bucket.map_or(0, |bucket| start_of(bucket + 1)))
    }
}

#[inline]
fn bucket_of(micros: u64) -> usize {
    let shift = (micros | 4).ilog2() - 2;
    (4 * shift as usize + (micros >> shift) as usize).min(BUCKETS - 1)
}

fn start_of(bucket: usize) -> u64 {
    let shift = (bucket / 4).saturating_sub(1);
    ((bucket - 4 * shift) as u64) << shift
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_lies_within_its_bucket() {
        for micros in (0..5_000).chain([1 << 20, 50_000_000]) {
            let bucket = bucket_of(micros);
            assert!((start_of(bucket)..start_of(bucket + 1)).contains(&micros), "{micros}");
        }
    }
}

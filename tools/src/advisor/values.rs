//! The values of one key: how many there are, and which take the most room, in bounded memory.
//!
//! Up to [`CAPACITY`] values everything is exact. Beyond that, the count is a HyperLogLog's, within about 1%, and the
//! largest values are kept as Misra and Gries do: one that holds over a 2,048th of the bytes is never lost.

const CAPACITY: usize = 8_192;
const SURVIVORS: usize = CAPACITY / 4;
const REGISTER_BITS: u32 = 14;

#[derive(Clone, Default)]
pub struct Partition {
    /// Beyond the capacity, a value gets its label only when it comes again.
    pub label: Option<Box<str>>,
    pub items: u64,
    pub bytes: u64,
    /// The times of its first and last item.
    pub lifetime: Option<(i64, i64)>,
    /// Its bytes, less what each thinning took from all values.
    credit: u64,
}

pub struct Values {
    partitions: foldhash::HashMap<u64, Partition>,
    registers: Vec<u8>,
    pub is_exact: bool,
}

pub fn widen(span: &mut Option<(i64, i64)>, second: Option<i64>) {
    if let Some(second) = second {
        *span = Some(span.map_or((second, second), |(first, last)| (first.min(second), last.max(second))));
    }
}

impl Values {
    pub fn new() -> Values {
        Values { partitions: Default::default(), registers: vec![0; 1 << REGISTER_BITS], is_exact: true }
    }

    #[inline]
    pub fn add(&mut self, hash: u64, bytes: u64, second: Option<i64>, label: impl FnOnce() -> String) {
        let register = &mut self.registers[(hash >> (64 - REGISTER_BITS)) as usize];
        *register = (*register).max((hash | 1 << (64 - REGISTER_BITS)).trailing_zeros() as u8 + 1);
        if self.partitions.len() > CAPACITY {
            self.thin();
        }
        let partition = self.partitions.entry(hash).or_default();
        if partition.label.is_none() && (self.is_exact || partition.items > 0) {
            partition.label = Some(label().into());
        }
        partition.items += 1;
        partition.bytes += bytes;
        partition.credit += bytes;
        widen(&mut partition.lifetime, second);
    }

    #[cold]
    fn thin(&mut self) {
        let mut credits: Vec<_> = self.partitions.values().map(|partition| partition.credit).collect();
        let (_, &mut toll, _) = credits.select_nth_unstable_by(SURVIVORS, |a, b| b.cmp(a));
        // Draining and filling again leaves no tombstones to slow the table down.
        let survivors: Vec<_> = self.partitions.drain().filter(|(_, partition)| partition.credit > toll).collect();
        let charged = |(hash, kept): (u64, Partition)| (hash, Partition { credit: kept.credit - toll, ..kept });
        self.partitions.extend(survivors.into_iter().map(charged));
        self.is_exact = false;
    }

    pub fn count(&self) -> u64 {
        if self.is_exact {
            return self.partitions.len() as u64;
        }
        let size = self.registers.len() as f64;
        let harmonic: f64 = self.registers.iter().map(|rank| (-f64::from(*rank)).exp2()).sum();
        let estimate = 0.7213 / (1.0 + 1.079 / size) * size * size / harmonic;
        let empty = self.registers.iter().filter(|rank| **rank == 0).count() as f64;
        (if estimate < 3.0 * size && empty > 0.0 { size * (size / empty).ln() } else { estimate }).round() as u64
    }

    /// The largest first.
    pub fn partitions(&self) -> Vec<&Partition> {
        let mut partitions: Vec<_> = self.partitions.values().collect();
        partitions.sort_unstable_by(|a, b| b.bytes.cmp(&a.bytes).then_with(|| a.label.cmp(&b.label)));
        partitions
    }
}

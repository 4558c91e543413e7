//! The generator that Java specifies for `java.util.Random`, so that a `SeedStrategy` tosses the same coins here.

pub struct Random(u64);

const MULTIPLIER: u64 = 0x5_DEEC_E66D;
const STATE_BITS: u32 = 48;

impl Random {
    pub fn new(seed: Option<i64>) -> Random {
        Random(seed.map_or_else(rand::random, |seed| seed as u64) ^ MULTIPLIER)
    }

    fn bits(&mut self, count: u32) -> u64 {
        self.0 = self.0.wrapping_mul(MULTIPLIER).wrapping_add(11) % (1 << STATE_BITS);
        self.0 >> (STATE_BITS - count)
    }

    /// From 0 up to, but without, 1.
    pub fn fraction(&mut self) -> f64 {
        ((self.bits(26) << 27) + self.bits(27)) as f64 / (1u64 << 53) as f64
    }

    pub fn below(&mut self, bound: usize) -> usize {
        let (bits, bound) = (self.bits(31), bound as u64);
        (if bound.is_power_of_two() { (bits * bound) >> 31 } else { bits % bound }) as usize
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for length in (2..=items.len()).rev() {
            items.swap(length - 1, self.below(length));
        }
    }
}

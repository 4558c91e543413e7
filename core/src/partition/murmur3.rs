//! MurmurHash3 with seed 0. Clients compute these hashes themselves, so they cannot change.

/// The x64 128-bit hash. With `signed_tail` the last bytes are sign-extended, as the token partitioner needs.
pub(crate) fn hash128(bytes: &[u8], signed_tail: bool) -> (u64, u64) {
    const C1: u64 = 0x87c3_7b91_1142_53d5;
    const C2: u64 = 0x4cf5_ad43_2745_937f;
    let scramble_low = |word: u64| word.wrapping_mul(C1).rotate_left(31).wrapping_mul(C2);
    let scramble_high = |word: u64| word.wrapping_mul(C2).rotate_left(33).wrapping_mul(C1);

    let (mut low, mut high) = (0u64, 0u64);
    let (blocks, tail) = bytes.as_chunks::<16>();
    for block in blocks {
        let block = u128::from_le_bytes(*block);
        low ^= scramble_low(block as u64);
        low = low.rotate_left(27).wrapping_add(high).wrapping_mul(5).wrapping_add(0x52dc_e729);
        high ^= scramble_high((block >> 64) as u64);
        high = high.rotate_left(31).wrapping_add(low).wrapping_mul(5).wrapping_add(0x3849_5ab5);
    }
    let mut words = [0u64; 2];
    for (at, &byte) in tail.iter().enumerate() {
        let widened = if signed_tail { byte as i8 as u64 } else { byte.into() };
        words[at / 8] ^= widened << (at % 8 * 8);
    }
    low ^= scramble_low(words[0]) ^ bytes.len() as u64;
    high ^= scramble_high(words[1]) ^ bytes.len() as u64;

    low = low.wrapping_add(high);
    high = high.wrapping_add(low);
    let [low, high] = [low, high].map(|mut word| {
        word = (word ^ word >> 33).wrapping_mul(0xff51_afd7_ed55_8ccd);
        word = (word ^ word >> 33).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
        word ^ word >> 33
    });
    let low = low.wrapping_add(high);
    (low, high.wrapping_add(low))
}

/// The x86 32-bit hash.
pub(crate) fn hash32(bytes: &[u8]) -> u32 {
    let scramble = |word: u32| word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
    let (blocks, tail) = bytes.as_chunks::<4>();
    let mut hash = blocks.iter().fold(0u32, |hash, block| {
        (hash ^ scramble(u32::from_le_bytes(*block))).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    });
    hash ^= scramble(tail.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte))) ^ bytes.len() as u32;
    hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    hash ^ hash >> 16
}

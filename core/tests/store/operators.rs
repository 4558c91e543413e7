use std::borrow::Cow;
use std::collections::BTreeMap;

use orrery_core::query::{JoinTable, Position, Stream};
use orrery_core::value::Value;
use orrery_core::{Budget, Error, Result};
use rand::prelude::*;

const PLENTY_BYTES: usize = 64 << 20;
const LITTLE_BYTES: usize = 256 << 10;

fn numbers(count: usize, below: i64) -> Vec<i64> {
    let mut rng = StdRng::seed_from_u64(count as u64);
    (0..count).map(|_| rng.random_range(0..below)).collect()
}

fn integer(row: &Value) -> i64 {
    row.view().as_i64().unwrap()
}

fn key_modulo(modulus: i64) -> impl FnMut(&Value, &mut Vec<u8>) -> Result<()> {
    move |row, key| {
        key.extend_from_slice(&(integer(row) % modulus).to_be_bytes());
        Ok(())
    }
}

/// Runs a pipeline page by page, building it anew from each continuation.
fn paged(
    input: &[i64],
    memory_bytes: usize,
    page_rows: usize,
    pipeline: impl Fn(Stream<'_, Value>) -> Stream<'_, Value>,
) -> Result<Vec<i64>> {
    let (mut found, mut next) = (Vec::new(), Some(Position::default()));
    while let Some(position) = next {
        let mut rows = pipeline(Stream::from_rows(
            &Budget::standalone(memory_bytes),
            &position,
            input.iter().map(|row| Ok((*row).into())),
        ));
        for row in rows.by_ref().take(page_rows) {
            found.push(integer(&row?));
        }
        next = rows.continuation()?;
    }
    Ok(found)
}

fn sums(rows: Stream<'_, Value>, modulus: i64) -> Stream<'_, Value> {
    let add = |sum: &mut i64, row: Cow<'_, Value>| {
        *sum += integer(&row);
        Ok(0)
    };
    rows.group(key_modulo(modulus), |_| Ok(0), add).project(|sum| Ok(Some(sum.into())))
}

fn expected_sums(input: &[i64], modulus: i64) -> Vec<i64> {
    let mut sums = BTreeMap::new();
    input.iter().for_each(|row| *sums.entry(row % modulus).or_default() += row);
    sums.into_values().collect()
}

#[test]
fn every_operator_resumes_at_any_page_size() {
    let input = numbers(60, 40);
    let repeated: Vec<_> =
        input.iter().flat_map(|row| (0..row % 4).map(move |more| row + more)).filter(|row| row % 5 != 0).collect();
    let mut sorted = repeated.clone();
    sorted.sort_by_key(|row| row % 7);
    let firsts: Vec<_> =
        (0..input.len()).filter(|at| !input[..*at].contains(&input[*at])).map(|at| input[at]).collect();
    fn repeat(rows: Stream<'_, Value>) -> Stream<'_, Value> {
        let unnested =
            rows.unnest(|row| Ok((0..integer(&row) % 4).map(move |more| Ok(Value::from(integer(&row) + more)))));
        unnested.filter(|row| Ok(integer(row) % 5 != 0))
    }
    for page in [1, 2, 3, 7, 1000] {
        let run = |pipeline: &dyn Fn(Stream<'_, Value>) -> Stream<'_, Value>| {
            paged(&input, PLENTY_BYTES, page, pipeline).unwrap()
        };
        assert_eq!(run(&|rows| repeat(rows).skip(3).limit(20)), repeated[3..23]);
        assert_eq!(run(&|rows| repeat(rows).sort(Some(page + 1), key_modulo(7))), sorted);
        assert_eq!(run(&|rows| repeat(rows).sort(None, key_modulo(7)).skip(5).limit(9)), sorted[5..14]);
        assert_eq!(run(&|rows| rows.distinct(key_modulo(40)).skip(1)), firsts[1..]);
        assert_eq!(run(&|rows| sums(rows, 9)), expected_sums(&input, 9));
        assert_eq!(run(&|rows| sums(repeat(rows), 9).limit(4)), expected_sums(&repeated, 9)[..4]);
    }
}

#[test]
fn a_join_pairs_rows_by_key() {
    let joined = paged(&[1, 2, 3], PLENTY_BYTES, 1, |rows| {
        let mut table = JoinTable::new(rows.budget());
        [11i64, 13, 21].into_iter().for_each(|row| table.insert(&(row % 10).to_be_bytes(), Value::from(row)).unwrap());
        rows.join(table, key_modulo(10), |_, matches| Ok(matches.to_vec()))
    });
    assert_eq!(joined.unwrap(), [11, 21, 13]);
}

#[test]
fn sorts_and_groups_that_outgrow_their_memory_spill() {
    let input = numbers(20_000, 1_000_000);
    let mut sorted = input.clone();
    sorted.sort_by_key(|row| row % 1000);
    assert_eq!(paged(&input, LITTLE_BYTES, 15_000, |rows| rows.sort(None, key_modulo(1000))).unwrap(), sorted);
    assert_eq!(paged(&input, LITTLE_BYTES, 6_000, |rows| sums(rows, 10_000)).unwrap(), expected_sums(&input, 10_000));
}

#[test]
fn what_cannot_spill_is_stopped_by_the_budget() {
    let input = numbers(20_000, 1_000_000);
    assert_eq!(
        paged(&input, LITTLE_BYTES, 20_000, |rows| rows.distinct(key_modulo(1_000_000))),
        Err(Error::OutOfMemory)
    );

    let budget = Budget::standalone(LITTLE_BYTES).with_timeout(std::time::Duration::ZERO);
    let endless = Stream::<Value>::from_rows(&budget, &Position::default(), std::iter::repeat(Ok(Value::Null)));
    assert_eq!(endless.filter(|_| Ok(false)).collect::<Result<Vec<_>>>(), Err(Error::TimedOut));
}

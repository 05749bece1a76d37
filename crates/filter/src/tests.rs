use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{concat, sort};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const COMPARISONS: [Comparison; 4] =
    [Comparison::Equal, Comparison::NotDistinct, Comparison::GtEq, Comparison::LtEq];

fn filter(keys: impl Array, comparison: Comparison) -> Filter {
    Filter::new(Keys::of(&keys).unwrap(), comparison)
}

fn bits(buffer: arrow::buffer::BooleanBuffer) -> Vec<bool> {
    buffer.iter().collect()
}

/// Several producers' columns, all of one type.
fn columns() -> impl Strategy<Value = Vec<ArrayRef>> {
    fn of<T: std::fmt::Debug + 'static, A: Array + From<Vec<Option<T>>> + 'static>(
        value: impl Strategy<Value = T> + 'static,
    ) -> BoxedStrategy<Vec<ArrayRef>> {
        let column = prop::collection::vec(prop::option::weighted(0.95, value), 0..120);
        prop::collection::vec(column.prop_map(|values| Arc::new(A::from(values)) as ArrayRef), 1..4).boxed()
    }
    prop_oneof![
        of::<_, Int32Array>(-200..200),
        of::<_, Int64Array>(prop_oneof![90 => -900i64..900, 1 => (1i64 << 26) - 900..1 << 26]),
        of::<_, Int64Array>(i64::MIN..i64::MIN + 900),
        of::<_, Int64Array>(i64::MAX - 900..=i64::MAX),
        of::<_, Int64Array>(prop_oneof![any::<i64>(), Just(i64::MIN), Just(i64::MAX)]),
        of::<_, Decimal128Array>(prop_oneof![any::<i128>(), -9i128..9]),
        of::<_, Float64Array>(prop_oneof![-9.0..9.0, Just(f64::NAN), Just(-0.0), Just(f64::INFINITY)]),
        of::<_, StringArray>("[abé\u{10FFFF}]{0,12}"),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(400) })]

    #[test]
    fn no_key_or_range_of_one_is_rejected(
        columns in columns(),
        budgets in prop::collection::vec(0usize..3000, 8),
        comparison in prop::sample::select(&COMPARISONS[..]),
        reach in 0usize..4,
    ) {
        let mut budgets = budgets.into_iter().cycle();
        let mut merged = Keys::of(&columns[0].slice(0, 0)).unwrap();
        for column in &columns {
            let mut collector = KeyCollector::new(column.data_type(), budgets.next().unwrap()).unwrap();
            collector.insert(&column.slice(0, column.len() / 2)).unwrap();
            collector.insert(&column.slice(column.len() / 2, column.len().div_ceil(2))).unwrap();
            merged.merge(Keys::decode(collector.finish().encode()).unwrap()).unwrap();
            merged.shrink(budgets.next().unwrap(), false);
        }
        let filter = Filter::new(Keys::decode(merged.encode()).unwrap(), comparison);

        let all = concat(&columns.iter().map(|column| column.as_ref()).collect::<Vec<_>>()).unwrap();
        let expected: Vec<_> = (0..all.len()).map(|row| all.is_valid(row) || comparison == Comparison::NotDistinct).collect();
        prop_assert_eq!(bits(filter.test_rows(&all)), expected);

        let keys = sort(&all, None).unwrap().slice(all.null_count(), all.len() - all.null_count());
        let reach = reach.min(keys.len());
        let count = keys.len() - reach;
        prop_assert_eq!(filter.test_ranges(&keys.slice(0, count), &keys.slice(reach, count)).count_set_bits(), count);
    }

    #[test]
    fn vector_and_scalar_probes_agree(hashes in prop::collection::vec(any::<u64>(), 0..300)) {
        let mut bloom = Bloom::with_bytes(64);
        for &hash in hashes.iter().step_by(3) { bloom.insert(hash); }
        prop_assert_eq!(bits(bloom.probe(&hashes)), bits(bloom.probe_scalar(&hashes)));
    }
}

#[test]
fn shrinking_keeps_the_widest_gaps_and_the_budget() {
    let mut keys = Keys::of(&Int64Array::from_iter_values((0..1000).chain(1_000_000..1_001_000))).unwrap();
    keys.shrink(256, false);
    assert!(keys.bytes() <= 256);
    let (mins, maxes) =
        (Int64Array::from(vec![5, 1000, 999_999]), Int64Array::from(vec![6, 999_999, 1_000_000]));
    assert_eq!(bits(Filter::new(keys, Comparison::Equal).test_ranges(&mins, &maxes)), [true, false, true]);
}

#[test]
fn a_bloom_filter_rejects_nearly_all_other_keys() {
    let filter = filter(Int64Array::from_iter_values((0..16_384).map(|n| n * 100_000)), Comparison::Equal);
    let others = Int64Array::from_iter_values((0..100_000).map(|n| n * 100_000 + 1));
    assert!(filter.test_rows(&others).count_set_bits() < 300);
}

#[test]
fn close_integers_stay_exact_past_the_budget() {
    let wanted = |key: &i64| key % 3 == 0 && !(20_000..30_000).contains(key);
    let mut collector = KeyCollector::new(&arrow::datatypes::DataType::Int64, 16 << 10).unwrap();
    for start in (-50..50).rev().map(|it| it * 1000) {
        collector.insert(&Int64Array::from_iter_values((start..start + 1000).filter(wanted))).unwrap();
    }
    let filter = Filter::new(Keys::decode(collector.finish().encode()).unwrap(), Comparison::Equal);
    assert_eq!(filter.keys().to_string(), "bitmap of 30000 keys");
    let expected: Vec<_> =
        (-60_000..60_000).map(|key| wanted(&key) && (-50_000..50_000).contains(&key)).collect();
    assert_eq!(bits(filter.test_rows(&Int64Array::from_iter_values(-60_000..60_000))), expected);
    let (mins, maxes) =
        (Int64Array::from(vec![19_998, 19_999, 29_000]), Int64Array::from(vec![25_000, 29_999, 30_000]));
    assert_eq!(bits(filter.test_ranges(&mins, &maxes)), [true, false, true]);
}

#[test]
fn floats_follow_sql() {
    let one = Float64Array::from(vec![1.0]);
    assert!(filter(Float64Array::from(vec![f64::NAN]), Comparison::Equal).test_ranges(&one, &one).value(0));
    assert!(filter(Float64Array::from(vec![5.0]), Comparison::Gt).test_ranges(&one, &one).value(0));
    assert!(!filter(Float64Array::from(vec![5.0]), Comparison::Equal).test_ranges(&one, &one).value(0));
    let zero = filter(Float64Array::from(vec![0.0]), Comparison::Equal);
    assert_eq!(bits(zero.test_rows(&Float64Array::from(vec![-0.0, 1.0]))), [true, false]);
}

#[test]
fn strict_relations_allow_for_saturated_keys() {
    let huge = UInt64Array::from(vec![u64::MAX]);
    assert!(filter(UInt64Array::from(vec![1 << 63]), Comparison::Gt).test_ranges(&huge, &huge).value(0));
    let five = Int32Array::from(vec![5]);
    assert!(!filter(five.clone(), Comparison::Gt).test_ranges(&five, &five).value(0));
}

#[test]
fn wide_decimals_are_told_apart() {
    let values = Decimal128Array::from(vec![1i128 << 80, (1 << 80) + 1, 1 << 81]);
    let filter = filter(values.slice(1, 1), Comparison::Equal);
    assert_eq!(bits(filter.test_rows(&values)), [false, true, false]);
    assert_eq!(bits(filter.test_ranges(&values, &values)), [false, true, false]);
}

//! Every row goes to exactly one task, and the tasks get about as much as each other.

use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use weir_delta::MIB;
use weir_planner::{FileListing, SelectedFile};
use weir_proto::Split;

use super::listing;
use crate::execution::splits::assign_splits;

fn assign(listing: &FileListing, bin_of: impl Fn(usize) -> u64, tasks: usize) -> Vec<Vec<Split>> {
    let files =
        (0..listing.snapshot.files.len()).map(|file| SelectedFile { file, bin: bin_of(file), rows: None });
    assign_splits(listing, &files.collect_vec(), None, tasks, false, &|_| Ok(())).unwrap()
}

fn sizes() -> impl Strategy<Value = Vec<u64>> {
    prop::collection::vec(prop_oneof![1000..MIB, MIB..500 * MIB], 0..30)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(200) })]

    #[test]
    fn each_slice_of_each_file_is_assigned_once_and_evenly(sizes in sizes(), tasks in 1..6usize, partitions in 1..17usize) {
        let assigned = assign(&FileListing { partitions, ..listing(&sizes) }, |_| 0, tasks);
        prop_assert_eq!(assigned.len(), tasks);
        let by_file = assigned.iter().flatten().into_group_map_by(|split| split.file);
        prop_assert_eq!(by_file.len(), sizes.len());
        for splits in by_file.values() {
            let (found, count) = (splits.iter().map(|it| (it.slice, it.slices)).sorted(), splits.len() as u32);
            prop_assert_eq!(found.collect_vec(), (0..count).map(|slice| (slice, count)).collect_vec());
        }
        let bytes = |split: &Split| sizes[split.file as usize] / u64::from(split.slices) + 1;
        let loads = assigned.iter().map(|splits| splits.iter().map(bytes).sum::<u64>());
        let (least, most) = loads.minmax().into_option().unwrap();
        prop_assert!(most - least <= assigned.iter().flatten().map(bytes).max().unwrap_or(0));
    }

    #[test]
    fn a_bin_stays_whole_and_in_order(sizes in sizes(), tasks in 1..6usize, per_bin in 1..5usize) {
        let assigned = assign(&FileListing { is_binned: true, ..listing(&sizes) }, |file| (file / per_bin) as u64, tasks);
        let runs = assigned.iter().flat_map(|splits| splits.chunk_by(|a, b| a.bin == b.bin));
        let found = runs.map(|run| run.iter().map(|split| (split.file as usize, split.slices)).collect_vec()).sorted();
        let whole = (0..sizes.len()).map(|file| (file, 1)).collect_vec();
        prop_assert_eq!(found.collect_vec(), whole.chunks(per_bin).collect_vec());
    }
}

#[test]
fn neighbours_go_to_different_tasks() {
    let assigned = assign(&listing(&[MIB; 6]), |_| 0, 3);
    let files = assigned.iter().map(|splits| splits.iter().map(|split| split.file).collect_vec());
    assert_eq!(files.collect_vec(), [[0, 3], [1, 4], [2, 5]]);
}

#[test]
fn only_a_large_file_is_cut_to_keep_every_partition_busy() {
    let counts = |size| assign(&listing(&[size]), |_| 0, 2).iter().map(Vec::len).collect_vec();
    assert_eq!(counts(100 * MIB), [2, 2]);
    assert_eq!(counts(MIB), [1, 0]);
}

//! Transcripts of what goes into a hub, and what it sends.

use std::time::{Duration, Instant};

use arrow::array::Int64Array;
use datafusion::physical_plan::empty::EmptyExec;
use itertools::Itertools;
use weir_catalog::Catalogs;
use weir_filter::Keys;
use weir_planner::FileListing;
use weir_proto::to_worker::Message;
use weir_proto::{KeyReport, Splits, TaskId};

use super::listing;
use crate::execution::hub::Hub;
use crate::settings::Settings;

const WAIT: Duration = Duration::from_secs(30);

/// A hub whose filter has two collecting tasks of two partitions each, and whose scan has one
/// task, at peer 7.
struct Script {
    hub: Hub,
    start: Instant,
}

impl Script {
    fn new(files: usize) -> Self {
        Self::of(listing(&vec![1000; files]), "/lake")
    }

    fn of(listing: FileListing, warehouse: &str) -> Self {
        let access = Catalogs::new(warehouse, &[], Some(Vec::new()), 0).unwrap().lake().access().clone();
        let plan = EmptyExec::new(listing.schema.clone());
        let (mut hub, start) = (Hub::new(&plan, vec![listing], &Settings::default(), access), Instant::now());
        hub.on_request(7, TaskId { node: 0, index: 0, count: 1 }, start).unwrap();
        Self { hub, start }
    }

    /// `None` stands for a collector that stopped early.
    fn report(&mut self, index: u32, partition: u32, keys: Option<&[i64]>) {
        let keys = keys.map(|keys| Keys::of(&Int64Array::from(keys.to_vec())).unwrap().encode());
        let task_id = Some(TaskId { node: 0, index, count: 2 });
        self.hub.on_keys(KeyReport { task_id, partition, partitions: 2, keys }).unwrap();
    }

    fn report_all(&mut self, keys: &[i64]) {
        for (task, partition) in (0..2).cartesian_product(0..2) {
            self.report(task, partition, Some(keys));
        }
    }

    fn sent_after(&mut self, time: Duration) -> Vec<String> {
        self.hub.assign_ready_scans(self.start + time);
        let line = |(peer, message)| match (peer, message) {
            (None, Message::Filter(filter)) => {
                format!("all: {}", Keys::decode(filter.keys.unwrap()).unwrap())
            }
            (Some(7), Message::Splits(Splits { failure: Some(failure), .. })) => {
                format!("refused: {}", failure.message)
            }
            (Some(7), Message::Splits(it)) => {
                let files = it.splits.iter().map(|split| split.file).collect_vec();
                let files = if files.len() > 5 {
                    format!("{} files", files.len())
                } else {
                    format!("files {files:?}")
                };
                let bounds = if it.splits.iter().any(|split| split.has_bounds) { " with bounds" } else { "" };
                format!("{files}{bounds}{}", if it.is_last { "" } else { ", and more" })
            }
            other => panic!("{other:?}"),
        };
        self.hub.outbox.drain(..).map(line).collect()
    }

    fn sent(&mut self) -> Vec<String> {
        self.sent_after(Duration::ZERO)
    }
}

#[test]
fn a_filter_is_published_once_every_partition_of_every_task_has_reported() {
    let mut script = Script::new(12);
    script.report(0, 0, Some(&[5]));
    script.report(0, 1, Some(&[]));
    script.report(1, 0, Some(&[31, 32]));
    // A partition that runs twice does not stand in for another.
    script.report(1, 0, Some(&[31, 32]));
    assert!(script.sent().is_empty());
    script.report(1, 1, Some(&[119]));
    assert_eq!(script.sent(), ["all: set of 4 keys", "files [0, 3, 11]"]);
}

#[test]
fn a_collector_that_stops_early_costs_the_filter_and_no_file() {
    let mut script = Script::new(12);
    script.report(0, 0, None);
    script.report_all(&[5]);
    assert_eq!(script.sent(), ["12 files"]);
}

#[test]
fn a_scan_that_has_waited_long_enough_gets_every_file_and_tests_them_itself() {
    let mut script = Script::new(12);
    assert_eq!(script.hub.assign_ready_scans(script.start), Some(script.start + WAIT));
    assert!(script.sent_after(WAIT / 2).is_empty());
    assert_eq!(script.sent_after(WAIT), ["12 files with bounds"]);
    script.report_all(&[5]);
    assert_eq!(script.sent(), ["all: set of 1 keys"]);
}

#[test]
fn an_empty_build_side_leaves_no_file() {
    let mut script = Script::new(12);
    script.report_all(&[]);
    assert_eq!(script.sent(), ["all: set of 0 keys", "files []"]);
}

#[test]
fn a_small_table_does_not_wait() {
    assert_eq!(Script::new(3).sent(), ["files [0, 1, 2]"]);
}

#[test]
fn a_long_list_takes_several_messages() {
    let mut script = Script::new(2050);
    script.report(0, 0, None);
    assert_eq!(script.sent(), ["2048 files, and more", "files [2048, 2049]"]);
}

#[test]
fn a_file_outside_the_permitted_paths_fails_the_scan() {
    let sent = Script::of(listing(&[1000]), "/elsewhere").sent();
    assert!(
        matches!(&sent[..], [only] if only.starts_with("refused: file:///lake/t/0.parquet is outside")),
        "{sent:?}"
    );
}

#[test]
fn the_read_set_is_what_the_filter_passes() {
    let mut script = Script::new(12);
    script.report_all(&[25]);
    script.sent();
    let read_set = script.hub.into_reports().remove(0).read_set.unwrap();
    assert_eq!(read_set.prune(&*listing(&[1000; 12]).snapshot.files).set_indices().collect_vec(), [2]);
}

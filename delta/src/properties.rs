//! Table properties.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use datafusion::common::{Result, plan_err};
use serde::{Deserialize, Serialize};

use crate::schema::{ColumnPath, Layout};
use crate::size::parse_size;

/// The names of the properties that Weir acts on.
pub mod keys {
    pub const ADAPTIVE_TARGET: &str = "delta.targetFileSize.adaptive";
    pub const APPEND_ONLY: &str = "delta.appendOnly";
    pub const AUTO_COMPACT: &str = "delta.autoOptimize.autoCompact";
    pub const CHANGE_FEED: &str = "delta.enableChangeDataFeed";
    pub const CHECKPOINT_INTERVAL: &str = "delta.checkpointInterval";
    pub const CHECKPOINT_POLICY: &str = "delta.checkpointPolicy";
    pub const COLUMN_MAPPING: &str = "delta.columnMapping.mode";
    /// The start of the name of each `CHECK` constraint.
    pub const CONSTRAINT: &str = "delta.constraints.";
    pub const DELETION_VECTORS: &str = "delta.enableDeletionVectors";
    pub const FILE_RETENTION: &str = "delta.deletedFileRetentionDuration";
    pub const IN_COMMIT_TIMESTAMPS: &str = "delta.enableInCommitTimestamps";
    pub const INDEXED_COLUMNS: &str = "delta.dataSkippingNumIndexedCols";
    pub const ISOLATION: &str = "delta.isolationLevel";
    pub const JSON_STATS: &str = "delta.checkpoint.writeStatsAsJson";
    pub const LOG_CLEANUP: &str = "delta.enableExpiredLogCleanup";
    pub const LOG_RETENTION: &str = "delta.logRetentionDuration";
    pub const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
    pub const OPTIMIZE_WRITE: &str = "delta.autoOptimize.optimizeWrite";
    pub const ROW_TRACKING: &str = "delta.enableRowTracking";
    pub const STATS_COLUMNS: &str = "delta.dataSkippingStatsColumns";
    pub const TARGET: &str = "delta.targetFileSize";
    pub const TYPE_WIDENING: &str = "delta.enableTypeWidening";
}

enum Form {
    Flag,
    Size,
    Interval,
    AtLeast(i64),
    OneOf(&'static [&'static str]),
    Text,
}

/// The `delta.` properties that a user may set. Those without a constant matter to other engines only.
const FORMS: &[(&str, Form)] = &[
    (keys::ADAPTIVE_TARGET, Form::Size),
    (keys::APPEND_ONLY, Form::Flag),
    (keys::AUTO_COMPACT, Form::OneOf(&["true", "false", "auto", "legacy"])),
    (keys::CHANGE_FEED, Form::Flag),
    (keys::CHECKPOINT_INTERVAL, Form::AtLeast(1)),
    (keys::CHECKPOINT_POLICY, Form::OneOf(&["classic", "v2"])),
    (keys::COLUMN_MAPPING, Form::OneOf(&["none", "name", "id"])),
    (keys::DELETION_VECTORS, Form::Flag),
    (keys::FILE_RETENTION, Form::Interval),
    (keys::IN_COMMIT_TIMESTAMPS, Form::Flag),
    (keys::INDEXED_COLUMNS, Form::AtLeast(-1)),
    (keys::ISOLATION, Form::OneOf(&["Serializable", "WriteSerializable"])),
    (keys::LOG_CLEANUP, Form::Flag),
    (keys::LOG_RETENTION, Form::Interval),
    (keys::OPTIMIZE_WRITE, Form::Flag),
    (keys::ROW_TRACKING, Form::Flag),
    (keys::STATS_COLUMNS, Form::Text),
    (keys::TARGET, Form::Size),
    (keys::TYPE_WIDENING, Form::Flag),
    (keys::JSON_STATS, Form::Flag),
    ("delta.checkpoint.writeStatsAsStruct", Form::Flag),
    ("delta.checkpointRetentionDuration", Form::Interval),
    ("delta.dataSkippingStringPrefixLength", Form::AtLeast(0)),
    ("delta.minReaderVersion", Form::OneOf(&["1", "2", "3"])),
    ("delta.minWriterVersion", Form::OneOf(&["1", "2", "3", "4", "5", "6", "7"])),
    ("delta.parquet.compression.codec", Form::Text),
    ("delta.parquet.vorder.enabled", Form::Flag),
    ("delta.randomizeFilePrefixes", Form::Flag),
    ("delta.randomPrefixLength", Form::AtLeast(1)),
    ("delta.setTransactionRetentionDuration", Form::Interval),
    ("delta.tuneFileSizesForRewrites", Form::Flag),
];

/// A table's `configuration`. Names that start with `delta.` match in any letter case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Properties(BTreeMap<String, Option<String>>);

impl Properties {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(name, _)| is_same_key(name, key)).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_deref()?)))
    }

    /// Sets a property that a user gave, after checking its name and its value.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let lower = key.to_lowercase();
        let Some((key, form)) = FORMS.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)) else {
            if lower.starts_with("delta.") && !lower.starts_with("delta.feature.") {
                return plan_err!("{key} is not a Delta table property that can be set");
            }
            self.insert(key, value.into());
            return Ok(());
        };
        let one_of = |forms: &[&str]| match forms.iter().find(|form| form.eq_ignore_ascii_case(value)) {
            Some(form) => Ok(form.to_string()),
            None => plan_err!("{key} must be {}, not '{value}'", forms.join(" or ")),
        };
        let value = match form {
            Form::Flag => one_of(&["true", "false"])?,
            Form::OneOf(forms) => one_of(forms)?,
            Form::Size if parse_size(key, value, 1)? == 0 => return plan_err!("{key} must be above zero"),
            Form::Interval if parse_interval(value).is_none() => {
                return plan_err!("{key} must be a time such as 'interval 7 days', not '{value}'");
            }
            Form::AtLeast(least) if !value.parse().is_ok_and(|number: i64| number >= *least) => {
                return plan_err!("{key} must be a whole number from {least} up, not '{value}'");
            }
            _ => value.into(),
        };
        self.insert(key, value);
        Ok(())
    }

    pub fn insert(&mut self, key: &str, value: String) {
        self.remove(key);
        self.0.insert(key.into(), Some(value));
    }

    pub fn remove(&mut self, key: &str) -> Option<String> {
        let name = self.0.keys().find(|name| is_same_key(name, key))?.clone();
        self.0.remove(&name).flatten()
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key).map(|value| ["true", "auto", "legacy"].iter().any(|on| on.eq_ignore_ascii_case(value)))
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.flag(key) == Some(true)
    }

    pub fn size(&self, key: &str) -> Result<Option<u64>> {
        self.get(key).map(|value| parse_size(key, value, 1)).transpose()
    }

    pub(crate) fn parse<T: FromStr>(&self, key: &str) -> Option<T> {
        self.get(key)?.parse().ok()
    }

    pub fn maps_columns(&self) -> bool {
        self.get(keys::COLUMN_MAPPING).is_some_and(|mode| !mode.eq_ignore_ascii_case("none"))
    }

    pub(crate) fn is_serializable(&self) -> bool {
        self.get(keys::ISOLATION).is_some_and(|level| level.eq_ignore_ascii_case("serializable"))
    }

    /// How long a removed file must stay in storage.
    pub fn file_retention(&self) -> Result<Duration> {
        self.interval(keys::FILE_RETENTION, "1 week")
    }

    pub(crate) fn interval(&self, key: &str, default: &str) -> Result<Duration> {
        let text = self.get(key).unwrap_or(default);
        parse_interval(text).map_or_else(|| plan_err!("{key} is '{text}', which is no time"), Ok)
    }

    /// The columns that new files get statistics for.
    pub fn stats_columns(&self, layout: &Layout) -> Vec<ColumnPath> {
        let mut leaves = layout.leaves();
        leaves.retain(|leaf| !layout.partitions.contains(&leaf.column));
        if let Some(list) = self.get(keys::STATS_COLUMNS) {
            let listed: Vec<_> =
                list.split(',').map(|name| name.trim().replace('`', "").to_lowercase() + ".").collect();
            leaves.retain(|leaf| {
                let name = layout.name_of(leaf).to_lowercase() + ".";
                listed.iter().any(|prefix| name.starts_with(prefix))
            });
        } else if let Ok(count) = usize::try_from(self.parse::<i64>(keys::INDEXED_COLUMNS).unwrap_or(32)) {
            leaves.truncate(count);
        }
        leaves
    }
}

fn is_same_key(name: &str, key: &str) -> bool {
    name == key || (name.eq_ignore_ascii_case(key) && key.to_lowercase().starts_with("delta."))
}

fn parse_interval(text: &str) -> Option<Duration> {
    let text = text.to_lowercase();
    let words: Vec<_> = text.split_whitespace().skip_while(|word| *word == "interval").collect();
    let (pairs @ [_, ..], []) = words.as_chunks::<2>() else { return None };
    pairs.iter().try_fold(Duration::ZERO, |sum, [count, unit]| {
        let unit = match unit.trim_end_matches('s') {
            "millisecond" => Duration::from_millis(1),
            "second" => Duration::from_secs(1),
            "minute" => Duration::from_mins(1),
            "hour" => Duration::from_hours(1),
            "day" => Duration::from_hours(24),
            "week" => Duration::from_hours(7 * 24),
            _ => return None,
        };
        sum.checked_add(unit.checked_mul(count.parse().ok()?)?)
    })
}

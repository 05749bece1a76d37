//! Table properties.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use datafusion_common::{Result, not_impl_err, plan_err};
use itertools::Itertools;
use parquet::basic::Compression;
use serde::{Deserialize, Serialize};

use crate::text::identifier;
use crate::units::{parse_interval, parse_size};

/// The names of the properties that Weir acts on.
pub mod keys {
    pub const ADAPTIVE_TARGET: &str = "delta.targetFileSize.adaptive";
    pub const APPEND_ONLY: &str = "delta.appendOnly";
    pub const AUTO_COMPACT: &str = "delta.autoOptimize.autoCompact";
    pub const CHANGE_FEED: &str = "delta.enableChangeDataFeed";
    pub const CHECKPOINT_INTERVAL: &str = "delta.checkpointInterval";
    pub const CHECKPOINT_POLICY: &str = "delta.checkpointPolicy";
    pub const CHECKPOINT_RETENTION: &str = "delta.checkpointRetentionDuration";
    pub const CODEC: &str = "delta.parquet.compression.codec";
    pub const COLUMN_MAPPING: &str = "delta.columnMapping.mode";
    /// The start of the name of each `CHECK` constraint.
    pub const CONSTRAINT: &str = "delta.constraints.";
    pub const DELETION_VECTORS: &str = "delta.enableDeletionVectors";
    /// The start of the name of each property that asks for a table feature.
    pub const FEATURE: &str = "delta.feature.";
    pub const FILE_RETENTION: &str = "delta.deletedFileRetentionDuration";
    pub const IN_COMMIT_TIMESTAMPS: &str = "delta.enableInCommitTimestamps";
    pub const INDEXED_COLUMNS: &str = "delta.dataSkippingNumIndexedCols";
    pub const ISOLATION: &str = "delta.isolationLevel";
    pub const JSON_STATS: &str = "delta.checkpoint.writeStatsAsJson";
    pub const LOG_CLEANUP: &str = "delta.enableExpiredLogCleanup";
    pub const LOG_RETENTION: &str = "delta.logRetentionDuration";
    pub const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
    pub const OPTIMIZE_WRITE: &str = "delta.autoOptimize.optimizeWrite";
    pub const RANDOM_PREFIXES: &str = "delta.randomizeFilePrefixes";
    pub const RANDOM_PREFIX_LENGTH: &str = "delta.randomPrefixLength";
    pub const ROW_TRACKING: &str = "delta.enableRowTracking";
    pub const STATS_COLUMNS: &str = "delta.dataSkippingStatsColumns";
    pub const STRING_PREFIX_LENGTH: &str = "delta.dataSkippingStringPrefixLength";
    pub const STRUCT_STATS: &str = "delta.checkpoint.writeStatsAsStruct";
    pub const TABLE_KEYS: &str = "weir.keys";
    pub const TARGET: &str = "delta.targetFileSize";
    pub const TRANSACTION_RETENTION: &str = "delta.setTransactionRetentionDuration";
    pub const TYPE_WIDENING: &str = "delta.enableTypeWidening";
}

enum PropertyKind {
    Flag,
    Size,
    Interval,
    AtLeast(i32),
    OneOf(&'static [&'static str]),
    Text,
    /// A flag for something that Weir does not do.
    Off,
}

const CODECS: &[&str] = &["uncompressed", "none", "snappy", "gzip", "lz4", "lz4_raw", "zstd"];
/// A UUID has no more digits to take a prefix from.
const MAX_PREFIX_LENGTH: usize = 32;

/// The `delta.` properties that a user may set. Weir honours each.
const SETTABLE: &[(&str, PropertyKind)] = &[
    (keys::ADAPTIVE_TARGET, PropertyKind::Size),
    (keys::APPEND_ONLY, PropertyKind::Flag),
    (keys::AUTO_COMPACT, PropertyKind::OneOf(&["true", "false", "auto", "legacy"])),
    (keys::CHANGE_FEED, PropertyKind::Flag),
    (keys::CHECKPOINT_INTERVAL, PropertyKind::AtLeast(1)),
    (keys::CHECKPOINT_POLICY, PropertyKind::OneOf(&["classic", "v2"])),
    (keys::COLUMN_MAPPING, PropertyKind::OneOf(&["none", "name", "id"])),
    (keys::DELETION_VECTORS, PropertyKind::Flag),
    (keys::FILE_RETENTION, PropertyKind::Interval),
    (keys::IN_COMMIT_TIMESTAMPS, PropertyKind::Flag),
    (keys::INDEXED_COLUMNS, PropertyKind::AtLeast(-1)),
    (keys::ISOLATION, PropertyKind::OneOf(&["Serializable", "WriteSerializable"])),
    (keys::LOG_CLEANUP, PropertyKind::Flag),
    (keys::LOG_RETENTION, PropertyKind::Interval),
    (keys::OPTIMIZE_WRITE, PropertyKind::Flag),
    (keys::ROW_TRACKING, PropertyKind::Flag),
    (keys::STATS_COLUMNS, PropertyKind::Text),
    (keys::TARGET, PropertyKind::Size),
    (keys::TYPE_WIDENING, PropertyKind::Flag),
    (keys::JSON_STATS, PropertyKind::Flag),
    (keys::STRUCT_STATS, PropertyKind::Flag),
    (keys::CHECKPOINT_RETENTION, PropertyKind::Interval),
    (keys::STRING_PREFIX_LENGTH, PropertyKind::AtLeast(0)),
    (keys::CODEC, PropertyKind::OneOf(CODECS)),
    (keys::RANDOM_PREFIXES, PropertyKind::Flag),
    (keys::RANDOM_PREFIX_LENGTH, PropertyKind::AtLeast(1)),
    (keys::TRANSACTION_RETENTION, PropertyKind::Interval),
    // It lets a writer shred, and asks none to.
    ("delta.enableVariantShredding", PropertyKind::Flag),
    ("delta.minReaderVersion", PropertyKind::OneOf(&["1", "2", "3"])),
    ("delta.minWriterVersion", PropertyKind::OneOf(&["1", "2", "3", "4", "5", "6", "7"])),
    ("delta.parquet.vorder.enabled", PropertyKind::Off),
    ("delta.tuneFileSizesForRewrites", PropertyKind::Off),
];

/// A table's `configuration`. Names that start with `delta.` match in any letter case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Properties(#[serde(deserialize_with = "crate::lenient::present_texts")] BTreeMap<String, String>);

impl Properties {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(name, _)| is_same_key(name, key)).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Sets a property that a user gave, after checking its name and its value.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let lower = key.to_lowercase();
        let Some((key, form)) = SETTABLE.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)) else {
            if lower.starts_with(keys::FEATURE) {
                return self.ask_for_feature(key.get(keys::FEATURE.len()..).unwrap_or_default(), value);
            }
            if key == keys::TABLE_KEYS {
                return plan_err!("{key} holds the table's keys; change them with ADD and DROP CONSTRAINT");
            }
            if lower.starts_with("delta.") {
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
            PropertyKind::Flag => one_of(&["true", "false"])?,
            PropertyKind::Off if value.eq_ignore_ascii_case("false") => "false".into(),
            PropertyKind::Off => {
                return not_impl_err!("{key} = '{value}', which Weir's writes would not honour");
            }
            PropertyKind::OneOf(forms) => one_of(forms)?,
            PropertyKind::Size if parse_size(key, value, 1)? == 0 => {
                return plan_err!("{key} must be above zero");
            }
            PropertyKind::Interval if parse_interval(value).is_none() => {
                return plan_err!("{key} must be a time such as 'interval 7 days', not '{value}'");
            }
            PropertyKind::AtLeast(least) if !value.parse().is_ok_and(|number: i32| number >= *least) => {
                return plan_err!("{key} must be a whole number from {least} up, not '{value}'");
            }
            _ => value.into(),
        };
        self.insert(key, value.clone());
        // Spark fails every write to a table whose list it cannot parse.
        if let Some(listed) = self.listed_stats_columns().filter(|_| *key == keys::STATS_COLUMNS)
            && (value.split(',').count() > listed.len().max(1)
                || listed.iter().flatten().any(|name| identifier(name) != *name))
        {
            self.list_stats_columns(&listed);
        }
        Ok(())
    }

    fn ask_for_feature(&mut self, name: &str, value: &str) -> Result<()> {
        let key = format!("{}{name}", keys::FEATURE);
        if !["supported", "enabled"].contains(&&*value.to_lowercase()) {
            return plan_err!("{key} must be supported, not '{value}'");
        }
        self.insert(&key, value.into());
        Ok(())
    }

    pub fn insert(&mut self, key: &str, value: String) {
        self.remove(key);
        self.0.insert(key.into(), value);
    }

    pub fn remove(&mut self, key: &str) -> Option<String> {
        let name = self.0.keys().find(|name| is_same_key(name, key))?.clone();
        self.0.remove(&name)
    }

    /// Whether the table keeps state of its own under `key`, which nobody sets or unsets.
    pub fn is_bookkeeping(key: &str) -> bool {
        key == keys::MAX_COLUMN_ID
            || key.starts_with("delta.rowTracking.materialized")
            || key.starts_with("delta.inCommitTimestampEnablement")
    }

    /// Those that a copy of the table takes over.
    pub fn declared(&self) -> Self {
        let mut declared = self.clone();
        declared.0.retain(|key, _| {
            !Self::is_bookkeeping(key)
                && ![keys::TABLE_KEYS, "io.unitycatalog.tableId"].contains(&key.as_str())
        });
        declared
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

    pub fn parse<T: FromStr>(&self, key: &str) -> Option<T> {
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
        Ok(self.interval(keys::FILE_RETENTION)?.unwrap_or(Duration::from_hours(7 * 24)))
    }

    pub(crate) fn log_retention(&self) -> Result<Duration> {
        Ok(self.interval(keys::LOG_RETENTION)?.unwrap_or(Duration::from_hours(30 * 24)))
    }

    pub(crate) fn interval(&self, key: &str) -> Result<Option<Duration>> {
        let parse =
            |text| parse_interval(text).map_or_else(|| plan_err!("{key} is '{text}', which is no time"), Ok);
        self.get(key).map(parse).transpose()
    }

    pub fn compression(&self) -> Result<Compression> {
        Ok(match self.get(keys::CODEC).unwrap_or("snappy").to_lowercase().as_str() {
            "uncompressed" | "none" => Compression::UNCOMPRESSED,
            "snappy" => Compression::SNAPPY,
            "gzip" => Compression::GZIP(Default::default()),
            "lz4" => Compression::LZ4,
            "lz4_raw" => Compression::LZ4_RAW,
            "zstd" => Compression::ZSTD(Default::default()),
            other => {
                return plan_err!("{} is '{other}', but must be one of {}", keys::CODEC, CODECS.join(", "));
            }
        })
    }

    /// The length of the random folder that each new file goes in, if the table asks for one.
    pub fn random_prefix_length(&self) -> Option<usize> {
        let length = self.parse(keys::RANDOM_PREFIX_LENGTH).unwrap_or(2).clamp(1, MAX_PREFIX_LENGTH);
        self.is_on(keys::RANDOM_PREFIXES).then_some(length)
    }

    /// The characters of a string that statistics keep.
    pub fn string_prefix_length(&self) -> usize {
        self.parse(keys::STRING_PREFIX_LENGTH).unwrap_or(32)
    }

    /// Whether a checkpoint has statistics as JSON, and as a struct. It always has one of them, since the
    /// commits that had them will be deleted.
    pub(crate) fn checkpoint_stats(&self) -> (bool, bool) {
        let wants_json = self.flag(keys::JSON_STATS).unwrap_or(true);
        let has_struct = self.flag(keys::STRUCT_STATS).unwrap_or(!wants_json);
        (wants_json || !has_struct, has_struct)
    }

    /// The paths that `delta.dataSkippingStatsColumns` lists, if it is set.
    pub fn listed_stats_columns(&self) -> Option<Vec<Vec<String>>> {
        let (mut paths, mut path, mut name, mut is_quoted) = (Vec::new(), Vec::new(), String::new(), false);
        let mut chars = self.get(keys::STATS_COLUMNS)?.chars().chain([',']).peekable();
        while let Some(c) = chars.next() {
            match c {
                '`' if is_quoted && chars.next_if_eq(&'`').is_some() => name.push(c),
                '`' => is_quoted = !is_quoted,
                '.' | ',' if !is_quoted => {
                    path.push(std::mem::take(&mut name));
                    if c == ',' {
                        paths.push(std::mem::take(&mut path));
                    }
                }
                _ if c.is_whitespace() && !is_quoted => {}
                _ => name.push(c),
            }
        }
        Some(paths.into_iter().filter(|path| path != &[""]).collect())
    }

    pub fn list_stats_columns(&mut self, paths: &[Vec<String>]) {
        self.insert(
            keys::STATS_COLUMNS,
            paths.iter().map(|path| path.iter().map(|name| identifier(name)).join(".")).join(","),
        );
    }
}

fn is_same_key(name: &str, key: &str) -> bool {
    name == key || (name.eq_ignore_ascii_case(key) && key.to_lowercase().starts_with("delta."))
}

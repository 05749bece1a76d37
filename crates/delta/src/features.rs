//! Which table features Weir supports, and which ones a table needs.

use std::collections::BTreeSet;

use datafusion_common::{Result, not_impl_err, plan_err};

use crate::actions::{Metadata, Protocol};
use crate::properties::{Properties, keys};
use crate::storage::Location;

/// The feature of a table whose commits go through its catalog, and its earlier name.
pub const CATALOG_MANAGED: [&str; 2] = ["catalogManaged", "catalogOwned-preview"];
/// The features that bind readers too.
const READ: &[&str] = &[
    CATALOG_MANAGED[0],
    CATALOG_MANAGED[1],
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
];
const WRITE_ONLY: &[&str] =
    &["allowColumnDefaults", "clustering", "domainMetadata", "inCommitTimestamp", "rowTracking"];
/// No engine has this feature, so none writes to a table whose files are being moved.
pub(crate) const RENAMING: &str = "weirRenaming";
/// Features from before they had names, with the writer version that brought each.
const LEGACY: &[(&str, i32)] = &[
    ("appendOnly", 2),
    ("invariants", 2),
    ("checkConstraints", 3),
    ("changeDataFeed", 4),
    ("generatedColumns", 4),
    ("columnMapping", 5),
    ("identityColumns", 6),
];

impl Default for Protocol {
    fn default() -> Self {
        Self { min_reader_version: 1, min_writer_version: 2, reader_features: None, writer_features: None }
    }
}

impl Protocol {
    /// The features that the table supports, by name or by version.
    pub fn features(&self) -> BTreeSet<&str> {
        match &self.writer_features {
            Some(named) => {
                named.iter().chain(self.reader_features.iter().flatten()).map(String::as_str).collect()
            }
            None => {
                let is_readable = |name: &&str| *name != "columnMapping" || self.min_reader_version >= 2;
                let written = LEGACY.iter().filter(|(_, since)| *since <= self.min_writer_version);
                let named = self.reader_features.iter().flatten().map(String::as_str);
                written.map(|it| it.0).filter(is_readable).chain(named).collect()
            }
        }
    }

    pub fn has(&self, feature: &str) -> bool {
        self.features().contains(feature)
    }

    pub(crate) fn check_readable(&self) -> Result<()> {
        if !(1..=3).contains(&self.min_reader_version) {
            return not_impl_err!("the table needs reader protocol version {}", self.min_reader_version);
        }
        match self.reader_features.iter().flatten().find(|feature| !READ.contains(&feature.as_str())) {
            Some(feature) => not_impl_err!("the table needs the reader feature {feature}, which Weir lacks"),
            None => Ok(()),
        }
    }

    /// Only its catalog knows the newest commits of a table that one manages.
    pub(crate) fn check_owner(&self, table: &Location) -> Result<()> {
        match CATALOG_MANAGED.iter().find(|feature| self.has(feature)) {
            Some(feature) if table.tail().is_none() => not_impl_err!(
                "a table with the feature {feature} is reached only by its name in the catalog that manages it"
            ),
            _ => Ok(()),
        }
    }

    pub fn check_writable(&self) -> Result<()> {
        if self.min_writer_version > 7 {
            return not_impl_err!("the table needs writer protocol version {}", self.min_writer_version);
        }
        let is_supported = |feature: &&str| {
            READ.contains(feature) || WRITE_ONLY.contains(feature) || since(feature).is_some()
        };
        match self.features().into_iter().find(|feature| !is_supported(feature)) {
            Some(RENAMING) => plan_err!(
                "the table is being renamed; if that was cut off, run the same ALTER TABLE .. RENAME TO again"
            ),
            Some(feature) => not_impl_err!("the table needs the writer feature {feature}, which Weir lacks"),
            None => Ok(()),
        }
    }

    /// Has a copy of the table, with these `properties`, get this protocol at least. No catalog manages a copy.
    pub fn ask_for(&self, properties: &mut Properties) {
        for feature in self.features().into_iter().filter(|it| !CATALOG_MANAGED.contains(it)) {
            properties.insert(&format!("{}{feature}", keys::FEATURE), "supported".into());
        }
    }

    /// The least protocol that includes this one and serves `metadata`. Takes the properties that
    /// only ask for a protocol out of `metadata`.
    pub fn upgraded_for(&self, metadata: &mut Metadata, is_clustered: bool) -> Self {
        let properties = &mut metadata.configuration;
        let mut version = |key| properties.remove(key).and_then(|text| text.parse().ok()).unwrap_or(1);
        let reader = self.min_reader_version.max(version("delta.minReaderVersion"));
        let writer = self.min_writer_version.max(version("delta.minWriterVersion"));
        let asked: Vec<String> = properties
            .iter()
            .filter_map(|(key, _)| key.strip_prefix(keys::FEATURE))
            .map(Into::into)
            .collect();
        for feature in &asked {
            properties.remove(&format!("{}{feature}", keys::FEATURE));
        }

        let uses = [
            ("appendOnly", properties.is_on(keys::APPEND_ONLY)),
            ("invariants", metadata.schema_string.contains("\"nullable\":false")),
            ("checkConstraints", properties.iter().any(|(key, _)| key.starts_with(keys::CONSTRAINT))),
            ("changeDataFeed", properties.is_on(keys::CHANGE_FEED)),
            ("generatedColumns", metadata.schema_string.contains("\"delta.generationExpression\"")),
            ("columnMapping", properties.maps_columns()),
            ("identityColumns", metadata.schema_string.contains("\"delta.identity.")),
            ("allowColumnDefaults", metadata.schema_string.contains("\"CURRENT_DEFAULT\":")),
            ("deletionVectors", properties.is_on(keys::DELETION_VECTORS)),
            ("timestampNtz", metadata.schema_string.contains("ype\":\"timestamp_ntz\"")),
            (
                "variantType",
                metadata.schema_string.contains("ype\":\"variant\"") && !self.has("variantType-preview"),
            ),
            ("typeWidening", properties.is_on(keys::TYPE_WIDENING) && !self.has("typeWidening-preview")),
            ("v2Checkpoint", properties.get(keys::CHECKPOINT_POLICY) == Some("v2")),
            ("inCommitTimestamp", properties.is_on(keys::IN_COMMIT_TIMESTAMPS)),
            ("rowTracking", properties.is_on(keys::ROW_TRACKING)),
            ("clustering", is_clustered),
        ];
        let mut needed: BTreeSet<&str> = uses.iter().filter(|it| it.1).map(|it| it.0).collect();
        needed.extend(asked.iter().map(|name| feature_named(name).unwrap_or(name)));
        if needed.contains("clustering") || needed.contains("rowTracking") {
            needed.insert("domainMetadata");
        }

        let legacy: Option<Vec<i32>> = needed.iter().map(|feature| since(feature)).collect();
        if let Some(versions) = legacy.filter(|_| writer < 7 && reader < 3) {
            let writer = versions.into_iter().fold(writer, i32::max);
            let reader = if needed.contains("columnMapping") { reader.max(2) } else { reader };
            return Self { min_reader_version: reader, min_writer_version: writer, ..Self::default() };
        }
        if self.min_writer_version == 7 && needed.is_subset(&self.features()) {
            return self.clone();
        }
        needed.extend(self.features());
        let read: Vec<String> =
            needed.iter().filter(|it| READ.contains(it)).map(|it| it.to_string()).collect();
        let reader = match read.as_slice() {
            [] => reader,
            [only] if only == "columnMapping" => reader.max(2),
            _ => 3,
        };
        Self {
            min_reader_version: reader,
            min_writer_version: 7,
            reader_features: (reader == 3).then_some(read),
            writer_features: Some(needed.into_iter().map(Into::into).collect()),
        }
    }
}

/// The protocol's own spelling of a feature that Weir supports.
fn feature_named(name: &str) -> Option<&'static str> {
    let mut all = READ.iter().chain(WRITE_ONLY).chain(LEGACY.iter().map(|it| &it.0));
    all.find(|feature| feature.eq_ignore_ascii_case(name)).copied()
}

fn since(feature: &str) -> Option<i32> {
    LEGACY.iter().find(|(name, _)| *name == feature).map(|it| it.1)
}

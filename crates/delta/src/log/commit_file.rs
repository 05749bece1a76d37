//! One commit, as the log stores it.

use std::borrow::Cow;

use bytes::Bytes;
use datafusion_common::Result;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};
use serde_json::Value;
use weir_error::ErrorClass;

use crate::actions::{Action, Metadata, actions_in};
use crate::storage::{Location, found};

/// The fields of a `commitInfo` in which Weir names the table that the commit was made for.
pub(crate) const TABLE_ID: &str = "weirTableId";
pub(crate) const TABLE_CREATED: &str = "weirTableCreatedTime";
/// How the text begins that holds the place of the first commit while a table's files arrive. It is no JSON, so
/// that no engine reads a part of the log as the table.
pub(crate) const CLAIM: &str = "Weir claim, version 1: the table that is being renamed to this one is ";

pub(crate) struct CommitFile {
    pub(crate) version: u64,
    pub(crate) meta: ObjectMeta,
    bytes: Bytes,
}

impl CommitFile {
    pub(crate) async fn read(table: &Location, version: u64) -> Result<Option<Self>> {
        if table.tail().is_some_and(|tail| version > tail.latest) {
            return Ok(None);
        }
        Self::read_at(table, &table.commit(version), version).await
    }

    pub(super) async fn read_at(table: &Location, path: &Path, version: u64) -> Result<Option<Self>> {
        let Some(file) = found(table.store().get(path).await)? else { return Ok(None) };
        Ok(Some(Self { version, meta: file.meta.clone(), bytes: file.bytes().await? }))
    }

    pub(crate) fn actions(&self) -> impl Iterator<Item = Result<Action>> {
        let damaged = |error| {
            if self.bytes.starts_with(CLAIM.as_bytes()) {
                return ErrorClass::Invalid.error(
                    "another table is being renamed to it; if that was cut off, run the same ALTER TABLE .. RENAME TO again",
                );
            }
            ErrorClass::Damaged.error(format!("version {} of the log is damaged: {error}", self.version))
        };
        actions_in(&self.bytes).map(move |action| action.map_err(damaged))
    }

    /// A field of the `commitInfo`, if that is the first action. Weir's is, and so is one with an
    /// in-commit timestamp.
    pub(crate) fn header(&self, field: &str) -> Option<Value> {
        match self.actions().next()? {
            Ok(Action::CommitInfo(mut info)) => info.get_mut(field).map(Value::take),
            _ => None,
        }
    }

    /// Milliseconds since 1970.
    pub(crate) fn timestamp(&self) -> i64 {
        let own = self.header("inCommitTimestamp").and_then(|it| it.as_i64());
        own.unwrap_or(self.meta.last_modified.timestamp_millis())
    }

    /// Whether this commit was on its way to a table that was dropped, and landed in the log of `table`. The
    /// id alone is no proof, since people give the copy of a table a new one by editing its log.
    pub(crate) fn is_stray(&self, table: &Metadata) -> bool {
        self.header(TABLE_ID).is_some_and(|id| id != table.id)
            && table.created_time.is_none_or(|time| self.header(TABLE_CREATED).is_none_or(|own| own != time))
    }

    pub(crate) fn bytes(&self) -> Bytes {
        self.bytes.clone()
    }

    pub(crate) fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }
}

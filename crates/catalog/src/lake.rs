//! What all catalogs share: the way from a location to its table.

use std::sync::Arc;

use datafusion_common::{Result, plan_datafusion_err};
use futures::future::OptionFuture;
use weir_delta::{Location, Snapshot, SnapshotCache};
use weir_index::IndexCache;

use crate::access::Access;

pub struct Lake {
    access: Arc<Access>,
    snapshots: SnapshotCache,
    indexes: IndexCache,
}

impl Lake {
    pub(crate) fn new(access: Access, cache_bytes: u64) -> Self {
        Self {
            access: Arc::new(access),
            snapshots: SnapshotCache::new(cache_bytes / 2),
            indexes: IndexCache::new(cache_bytes / 2),
        }
    }

    pub fn access(&self) -> &Arc<Access> {
        &self.access
    }

    pub fn indexes(&self) -> &IndexCache {
        &self.indexes
    }

    /// The newest snapshot of the table at `location`, if there is one.
    pub async fn latest(&self, location: &Location) -> Result<Option<Arc<Snapshot>>> {
        // The list of a remote table's indexes is brought up to date within the same round trip.
        let known = self.snapshots.last_seen(location).filter(|_| location.local_path().is_none());
        let indexes = OptionFuture::from(known.as_ref().map(|it| self.indexes.recent(it)));
        futures::future::join(self.snapshots.latest(location), indexes).await.0
    }

    /// Likewise for the table `name`, which must be there.
    pub(crate) async fn open(&self, name: &str, location: &Location) -> Result<Arc<Snapshot>> {
        self.access.check_table(location)?;
        let latest = self
            .latest(location)
            .await
            .map_err(|error| error.context(format!("cannot read the table {name}")))?;
        latest.ok_or_else(|| no_table_at(location))
    }
}

pub fn no_table_at(location: &Location) -> datafusion_common::DataFusionError {
    plan_datafusion_err!("{location} is not a Delta table: it has no _delta_log with a commit")
}

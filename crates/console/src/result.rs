//! The results that can still be shown and downloaded.

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use weir_coordinator::Answer;
use weir_error::Error;

use crate::download::{Download, MAX_BYTES};
use crate::grid::Grid;

/// The downloads of all users take at most this on disk. Each result counts as the second at least, which bounds
/// the memory of their grids.
const KEPT_BYTES: u64 = 4 * MAX_BYTES;
const LEAST_BYTES: u64 = 16 << 20;
const IDLE_TIME: Duration = Duration::from_hours(1);

pub(crate) struct Rows {
    pub(crate) count: u64,
    pub(crate) grid: Grid,
    /// Or why there is none.
    pub(crate) download: Result<Download, String>,
}

impl Rows {
    pub(crate) async fn read(mut answer: Answer) -> Result<Self, Error> {
        let mut rows =
            Self { count: 0, grid: Grid::new(&answer.schema), download: Download::new(&answer.schema).await };
        while let Some(batch) = answer.batches.try_next().await? {
            rows.count += batch.num_rows() as u64;
            rows.grid.extend(&batch)?;
            if let Ok(download) = rows.download {
                rows.download = download.with(&batch).await;
            }
        }
        Ok(rows)
    }
}

/// By the ids of their statements.
#[derive(Clone)]
pub(crate) struct Results(moka::sync::Cache<String, Arc<Rows>>);

impl Default for Results {
    fn default() -> Self {
        let weigh = |_: &String, rows: &Arc<Rows>| {
            rows.download.as_ref().map_or(0, |it| it.bytes).max(LEAST_BYTES) as u32
        };
        let cache =
            moka::sync::Cache::builder().max_capacity(KEPT_BYTES).weigher(weigh).time_to_idle(IDLE_TIME);
        Self(cache.eviction_policy(moka::policy::EvictionPolicy::lru()).build())
    }
}

impl Results {
    pub(crate) fn keep(&self, statement: &str, rows: Rows) {
        self.0.insert(statement.into(), Arc::new(rows));
        self.0.run_pending_tasks();
    }

    pub(crate) fn of(&self, statement: &str) -> Option<Arc<Rows>> {
        self.0.get(statement)
    }
}

//! Who decides what a table's next commit is: its storage, or a catalog.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion_common::{Result, not_impl_err};

#[derive(Clone, Default)]
pub enum Ownership {
    /// Whoever creates the commit's file first has won.
    #[default]
    Storage,
    /// A catalog owns the table, and takes no commits for it.
    ReadOnly,
    /// The protocol's feature `catalogManaged`, with what the catalog said last.
    Catalog(Arc<dyn Committer>, Arc<LogTail>),
}

impl Ownership {
    pub fn check_writable(&self) -> Result<()> {
        match self {
            Self::ReadOnly => not_impl_err!(
                "a write to a managed table without the feature catalogManaged, which is read-only outside its catalog's engine"
            ),
            _ => Ok(()),
        }
    }
}

/// The end of a log, as a catalog knows it.
#[derive(Debug, Default)]
pub struct LogTail {
    /// Any later file in the log does not count.
    pub latest: u64,
    /// The names of the files in `_staged_commits` that count, and may not be published yet.
    pub staged: BTreeMap<u64, String>,
}

/// A file in `_staged_commits` that is meant to be a table's next commit.
pub struct Proposal {
    pub version: u64,
    /// The in-commit timestamp.
    pub timestamp: i64,
    pub file_name: String,
    pub file_bytes: u64,
    /// Milliseconds since 1970.
    pub file_modified: i64,
    /// The configuration of each domain that it sets.
    pub domains: BTreeMap<String, String>,
}

/// One table of a catalog.
#[async_trait]
pub trait Committer: Send + Sync {
    async fn tail(&self) -> Result<LogTail>;

    /// Returns whether the proposal is known to have won. Else only the log can tell, even after an error.
    async fn propose(&self, proposal: &Proposal) -> Result<bool>;

    /// Lets the catalog forget the commits up to `version`, which must all be published.
    async fn published(&self, version: u64) -> Result<()>;
}

//! A bug in one statement must cost no more than that statement.

use std::panic::AssertUnwindSafe;

use datafusion::common::{Result, internal_err};
use futures::FutureExt;
use weir_worker::Scope;

/// `work`, with a panic turned into an error.
pub(crate) async fn catch_panics<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(Scope::new().run(work))
        .catch_unwind()
        .await
        .unwrap_or_else(|_| internal_err!("the statement panicked; the log says where"))
}

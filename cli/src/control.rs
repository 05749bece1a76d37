//! A thread that runs no plan, so that probes are answered and leases renewed however busy the others are.

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use tokio::runtime::{Builder, Handle};
use tokio_util::task::AbortOnDropHandle;

use crate::Result;

pub(crate) struct Control(Handle);

impl Control {
    pub(crate) fn start() -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        std::thread::Builder::new()
            .name("control".into())
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(Self(handle))
    }

    pub(crate) async fn run(&self, work: impl Future<Output = Result> + Send + 'static) -> Result {
        AbortOnDropHandle::new(self.0.spawn(work)).await?
    }
}

/// `routes`, handled by the caller's runtime whichever one serves them.
pub(crate) fn handled_here(routes: Router) -> Router {
    let runtime = Handle::current();
    routes.layer(from_fn(move |request: Request, next: Next| {
        let handled = AbortOnDropHandle::new(runtime.spawn(next.run(request)));
        async { handled.await.or(Err(StatusCode::INTERNAL_SERVER_ERROR)) }
    }))
}

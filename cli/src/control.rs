//! Threads that run no plan, so that probes and pings are answered and leases renewed however busy the others are.
//! Pings share their connections with the traffic between processes, so all of that passes through here.

use std::thread::available_parallelism;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use tokio::runtime::{Builder, Handle};
use tokio_util::task::AbortOnDropHandle;

use crate::Result;

/// Planning recurses as deep as a statement nests. Only the pages that are touched take memory.
pub(crate) const STACK_BYTES: usize = 256 << 20;
const CORES_FOR_EACH_THREAD: usize = 4;

pub(crate) struct Control(pub(crate) Handle);

impl Control {
    pub(crate) fn start() -> Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(available_parallelism()?.get().div_ceil(CORES_FOR_EACH_THREAD))
            .thread_name("control")
            // A reply that ends may free its plan here.
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()?;
        // It lasts as long as the process.
        Ok(Self(Box::leak(Box::new(runtime)).handle().clone()))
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

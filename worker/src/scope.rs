//! Tells code that runs for an attempt which one that is, in whichever task DataFusion has put it.

use std::any::Any;
use std::cell::Cell;
use std::pin::pin;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use datafusion::common::runtime::{JoinSetTracer, set_join_set_tracer};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use futures::FutureExt;
use futures::future::{BoxFuture, poll_fn};
use tokio::runtime::{Handle, RuntimeFlavor};

/// How long a task may compute before the other tasks of its thread are moved to another.
const LONG_POLL: Duration = Duration::from_millis(50);

/// Panics outside every scope. Nothing says whose they were, so each faults all attempts that are open.
static STRAY_PANICS: AtomicU64 = AtomicU64::new(0);

tokio::task_local! {
    static CURRENT: Arc<Scope>;
}

thread_local! {
    static POLLED_SINCE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Work that stands or falls together.
#[derive(Debug)]
pub struct Scope {
    has_panicked: AtomicBool,
    is_over: AtomicBool,
    stray_panics_before: u64,
}

impl Scope {
    pub fn new() -> Arc<Self> {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                if CURRENT.try_with(|scope| scope.has_panicked.store(true, SeqCst)).is_err() {
                    STRAY_PANICS.fetch_add(1, SeqCst);
                }
                report(panic);
            }));
            // Without it, panics in spawned tasks would be strays.
            drop(set_join_set_tracer(&Inheritance));
        });
        let stray_panics_before = STRAY_PANICS.load(SeqCst);
        Arc::new(Self { has_panicked: false.into(), is_over: false.into(), stray_panics_before })
    }

    /// Does `work` within this scope, along with the tasks that it spawns through DataFusion.
    pub fn run<F: Future>(self: Arc<Self>, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, async {
            let mut work = pin!(work);
            poll_fn(|context| {
                POLLED_SINCE.set(Some(Instant::now()));
                work.as_mut().poll(context)
            })
            .await
        })
    }

    /// To its readers, a task that panics looks like one that has finished, so rows may be missing.
    pub(crate) fn may_have_panicked(&self) -> bool {
        self.has_panicked.load(SeqCst) || STRAY_PANICS.load(SeqCst) != self.stray_panics_before
    }

    pub(crate) fn end(&self) {
        self.is_over.store(true, SeqCst);
    }
}

pub(crate) fn ended() -> DataFusionError {
    exec_datafusion_err!("the coordinator has ended this statement")
}

/// For loops that cannot yield: fails once their scope is over, and keeps them from holding up other tasks.
pub(crate) fn check_in() -> Result<()> {
    match CURRENT.try_with(|scope| scope.is_over.load(SeqCst)) {
        Ok(true) => return Err(ended()),
        Ok(false) => {}
        Err(_) => return Ok(()),
    }
    if POLLED_SINCE.get().is_some_and(|start| start.elapsed() > LONG_POLL)
        && Handle::try_current().is_ok_and(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread)
    {
        // Tokio offers this thread's queue to another thread, and takes it back unless that has had time to start.
        tokio::task::block_in_place(|| std::thread::sleep(Duration::from_millis(1)));
        POLLED_SINCE.set(Some(Instant::now()));
    }
    Ok(())
}

struct Inheritance;

type Value = Box<dyn Any + Send>;

impl JoinSetTracer for Inheritance {
    fn trace_future(&self, work: BoxFuture<'static, Value>) -> BoxFuture<'static, Value> {
        match CURRENT.try_with(Arc::clone) {
            Ok(scope) => scope.run(work).boxed(),
            Err(_) => work,
        }
    }

    fn trace_block(&self, work: Box<dyn FnOnce() -> Value + Send>) -> Box<dyn FnOnce() -> Value + Send> {
        match CURRENT.try_with(Arc::clone) {
            Ok(scope) => Box::new(move || CURRENT.sync_scope(scope, work)),
            Err(_) => work,
        }
    }
}

#[cfg(test)]
mod tests {
    use datafusion::common::runtime::SpawnedTask;

    use super::*;

    #[tokio::test]
    async fn a_panic_faults_its_own_scope_and_a_stray_one_faults_all() {
        let (guilty, innocent) = (Scope::new(), Scope::new());
        let nested = async { SpawnedTask::spawn(async { panic!("on purpose") }).await.unwrap_err() };
        guilty.clone().run(async { SpawnedTask::spawn(nested).await.unwrap() }).await;
        assert_eq!((guilty.may_have_panicked(), innocent.may_have_panicked()), (true, false));
        std::thread::spawn(|| panic!("on purpose")).join().unwrap_err();
        assert_eq!((innocent.may_have_panicked(), Scope::new().may_have_panicked()), (true, false));
    }
}

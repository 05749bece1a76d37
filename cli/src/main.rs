//! The `weir` command.

mod arguments;
mod control;
mod demo;
mod http;
#[cfg(all(target_os = "linux", target_feature = "avx2"))]
mod processor;
mod serve;
mod shell;
mod trust;
mod users;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use tracing_subscriber::EnvFilter;
use weir_client::Result;

use crate::arguments::{Arguments, Command, LogFormat};
use crate::control::STACK_BYTES;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The allocator keeps pages for a thread until it ends. Threads for blocking work are used in turn, so with
/// a longer wait a busy server would keep all that one burst started, and each would hold more and more.
const IDLE_THREAD_LIFE: Duration = Duration::from_millis(10);

fn main() -> ExitCode {
    let Arguments { command, log_format } = Arguments::parse();
    let level = if matches!(command, Command::Sql(_) | Command::Demo) { "error" } else { "info" };
    let filter =
        EnvFilter::try_from_env("WEIR_LOG").unwrap_or_else(|_| EnvFilter::new(format!("off,weir={level}")));
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
    let log = log.with_writer(std::io::stderr);
    match log_format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    match run(command) {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever reads the output has seen enough, as `head` does.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|it| it.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .thread_keep_alive(IDLE_THREAD_LIFE)
        .build()?;
    let work = runtime.spawn(async {
        match command {
            Command::Demo => demo::run().await,
            Command::Sql(sql) => shell::run(sql).await,
            Command::Serve(server) => serve::coordinator(server, None).await,
            Command::Coordinator { server, peers } => serve::coordinator(server, Some(peers)).await,
            Command::Bench(arguments) => weir_bench::run(arguments).await,
            Command::Worker(worker) => serve::worker(worker).await,
            Command::HashPassword => users::hash_password(),
            Command::Functions => {
                print!("{}", weir_spark_functions::reference::manual());
                Ok(())
            }
            Command::Settings => {
                print!("{}", weir_coordinator::Settings::manual());
                Ok(())
            }
        }
    });
    let result = runtime.block_on(work);
    weir_worker::remove_cache();
    // Dropping the runtime would end running tasks one by one, and to a peer each would look finished.
    std::mem::forget(runtime);
    result?
}

//! The `weir` command.

mod arguments;
mod demo;
mod serve;
mod shell;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;

use crate::arguments::{Arguments, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Planning recurses as deep as a statement nests. Only the pages that are touched take memory.
const STACK_BYTES: usize = 256 << 20;

type Result<T = (), E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

fn main() -> ExitCode {
    let command = Arguments::parse().command;
    let level = if matches!(command, Command::Sql(_) | Command::Demo) { "error" } else { "info" };
    let filter =
        EnvFilter::try_from_env("WEIR_LOG").unwrap_or_else(|_| EnvFilter::new(format!("off,weir={level}")));
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
    log.with_ansi(std::io::stderr().is_terminal()).with_writer(std::io::stderr).init();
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
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build()?;
    let work = runtime.spawn(async {
        match command {
            Command::Demo => demo::run().await,
            Command::Sql(sql) => shell::run(sql).await,
            Command::Serve(server) => serve::coordinator(server, Vec::new()).await,
            Command::Coordinator { server, etcd } => serve::coordinator(server, etcd.etcd).await,
            Command::Worker(worker) => serve::worker(worker).await,
            Command::Settings => {
                print!("{}", weir_coordinator::Settings::manual());
                Ok(())
            }
        }
    });
    let result = runtime.block_on(work)?;
    // Dropping the runtime would end running tasks one by one, and to a peer each would look finished.
    std::mem::forget(runtime);
    result
}

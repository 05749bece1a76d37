//! Runs each `.slt` file of this folder on one process, and on etcd, a coordinator and two workers, each with
//! several numbers of partitions. `WEIR_SLT=joins` runs only `joins.slt`.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use arrow::util::display::{ArrayFormatter, FormatOptions};
use clap::Parser;
use futures::TryStreamExt;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};
use tonic::Status;
use weir_client::{Client, Remote, Result};

const WEIR: &str = env!("CARGO_BIN_EXE_weir");

macro_rules! runs {
    ($($name:ident: $servers:ident($partitions:literal, $large_rows:literal);)*) => {$(
        #[tokio::test]
        async fn $name() -> Result {
            $servers(concat!("--set=weir.task.partitions=", $partitions, ",weir.optimizer.largeRows=", $large_rows)).await
        }
    )*};
}

// A cluster uses at least 2 partitions, so it has no run with 1. With 0 rows, every rewrite for speed applies.
runs! {
    embedded_1: embedded(1, 50000);
    embedded_2: embedded(2, 50000);
    embedded_16: embedded(16, 0);
    cluster_2: cluster(2, 50000);
    cluster_16: cluster(16, 0);
}

async fn embedded(setting: &str) -> Result {
    let (warehouse, address) = (tempfile::tempdir()?, free_address()?);
    let _server = Process::start(
        Command::new(WEIR)
            .args(["serve", setting, "--listen", &address, "--warehouse"])
            .arg(warehouse.path()),
    )?;
    run_files(&address, 0).await
}

async fn cluster(setting: &str) -> Result {
    let (warehouse, state, address) = (tempfile::tempdir()?, tempfile::tempdir()?, free_address()?);
    let (etcd, peer) = (format!("http://{}", free_address()?), format!("http://{}", free_address()?));
    let urls = ["--listen-client-urls", &etcd, "--advertise-client-urls", &etcd, "--listen-peer-urls", &peer];
    let coordinator = ["coordinator", setting, "--etcd", &etcd, "--listen", &address, "--warehouse"];
    let _processes = [
        Process::start(Command::new("etcd").args(urls).arg("--data-dir").arg(state.path()))?,
        Process::start(Command::new(WEIR).args(coordinator).arg(warehouse.path()))?,
        Process::start(Command::new(WEIR).args(["worker", "--etcd", &etcd]))?,
        Process::start(Command::new(WEIR).args(["worker", "--etcd", &etcd]))?,
    ];
    run_files(&address, 2).await
}

async fn run_files(address: &str, workers: usize) -> Result {
    let remote = Flags::try_parse_from(["", "--connect", address])?.remote;
    let is_ready = async || {
        let rows =
            Session(Client::connect(&remote).await.ok()?).rows("SELECT * FROM system.workers").await.ok()?;
        (rows.len() == workers).then_some(())
    };
    let wait = async {
        while is_ready().await.is_none() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(Duration::from_mins(1), wait).await?;
    let (only, mut failures) = (std::env::var_os("WEIR_SLT"), Vec::new());
    let folder = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../integration-tests/sql"))?;
    let mut paths = folder.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|it| it == "slt"));
    paths.retain(|path| only.is_none() || path.file_stem() == only.as_deref());
    assert!(!paths.is_empty(), "there is no such .slt file");
    for (number, path) in paths.into_iter().enumerate() {
        let client = Client::connect(&remote).await?;
        Session(client.clone()).rows(&format!("CREATE SCHEMA s{number}; USE s{number}")).await?;
        let mut runner = Runner::new(|| async { Ok(Session(client.clone())) });
        failures.extend(runner.run_file_async(path).await.err().map(|error| error.to_string()));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    remote: Remote,
}

struct Session(Client);

impl Session {
    async fn rows(&self, sql: &str) -> Result<Vec<Vec<String>>, Status> {
        let (mut batches, mut rows) = (self.0.execute(sql).await?.1, Vec::new());
        while let Some(batch) = batches.try_next().await? {
            let columns = batch
                .columns()
                .iter()
                .map(|it| ArrayFormatter::try_new(it, &FormatOptions::new().with_null("NULL")));
            let columns = columns
                .collect::<Result<Vec<_>, _>>()
                .map_err(|error| Status::internal(error.to_string()))?;
            rows.extend(
                (0..batch.num_rows()).map(|row| columns.iter().map(|it| it.value(row).to_string()).collect()),
            );
        }
        Ok(rows)
    }
}

#[async_trait::async_trait]
impl AsyncDB for Session {
    type Error = Status;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Status> {
        Ok(DBOutput::Rows { types: Vec::new(), rows: self.rows(sql).await? })
    }

    async fn shutdown(&mut self) {}
}

struct Process(Child);

impl Process {
    fn start(command: &mut Command) -> Result<Self> {
        Ok(Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

fn free_address() -> Result<String> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string())
}

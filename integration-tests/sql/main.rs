//! Runs each `.slt` file of this folder on one process, and on etcd, a coordinator and two workers.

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

#[tokio::test]
async fn embedded() -> Result {
    let (warehouse, address) = (tempfile::tempdir()?, free_address()?);
    let _server = Process::start(
        Command::new(WEIR).args(["serve", "--listen", &address, "--warehouse"]).arg(warehouse.path()),
    )?;
    run_files(&address, 0).await
}

#[tokio::test]
async fn cluster() -> Result {
    let (warehouse, state, address) = (tempfile::tempdir()?, tempfile::tempdir()?, free_address()?);
    let (etcd, peer) = (format!("http://{}", free_address()?), format!("http://{}", free_address()?));
    let urls = ["--listen-client-urls", &etcd, "--advertise-client-urls", &etcd, "--listen-peer-urls", &peer];
    let coordinator = ["coordinator", "--etcd", &etcd, "--listen", &address, "--warehouse"];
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
    for (number, entry) in
        std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../integration-tests/sql"))?.enumerate()
    {
        let (path, client) = (entry?.path(), Client::connect(&remote).await?);
        if path.extension().is_some_and(|it| it == "slt") {
            Session(client.clone()).rows(&format!("CREATE SCHEMA s{number}; USE s{number}")).await?;
            Runner::new(|| async { Ok(Session(client.clone())) })
                .run_file_async(path)
                .await
                .map_err(|error| error.to_string())?;
        }
    }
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

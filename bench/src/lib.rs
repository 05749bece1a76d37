//! `weir bench`: makes benchmark tables on any Weir server, times queries on it, and puts it under load.

mod answers;
mod generate;
mod load;
mod queries;
mod run;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use clap::{Args, Subcommand};
use futures::TryStreamExt;
use serde::Serialize;
use weir_client::{Client, Remote, Result};

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    remote: Remote,
    /// The schema of the tables
    #[arg(long, env = "WEIR_SCHEMA", global = true)]
    schema: Option<String>,
    /// Also write the figures to this file, as JSON
    #[arg(long, env = "WEIR_JSON", value_name = "FILE", global = true)]
    json: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Make the tables of TPC-H or TPC-DS, in place of any that have their names
    Generate(generate::Arguments),
    /// Time queries, and check their answers
    Run(run::Arguments),
    /// Run many clients of mixed reads and writes for a while
    Load(load::Arguments),
}

pub async fn run(Arguments { command, remote, schema, json }: Arguments) -> Result {
    let server = Server { remote, schema: schema.map(|name| format!("`{}`", name.replace('`', "``"))) };
    match command {
        Command::Generate(arguments) => generate::run(&server, &arguments).await,
        Command::Run(arguments) => run::run(&server, &arguments, json.as_deref()).await,
        Command::Load(arguments) => load::run(&server, &arguments, json.as_deref()).await,
    }
}

struct Server {
    remote: Remote,
    /// As SQL.
    schema: Option<String>,
}

impl Server {
    async fn connect(&self) -> Result<Client> {
        let client = Client::connect(&self.remote).await?;
        if let Some(schema) = &self.schema {
            fetch(&client, &format!("USE {schema}")).await?;
        }
        Ok(client)
    }
}

struct Fetched {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    time: Duration,
}

async fn fetch(client: &Client, sql: &str) -> Result<Fetched> {
    let started = Instant::now();
    let fetched = async {
        let (schema, batches) = client.execute(sql).await?;
        batches.try_collect().await.map(|batches| Fetched { schema, batches, time: started.elapsed() })
    };
    Ok(fetched.await.map_err(|status| status.message().to_owned())?)
}

fn save(path: Option<&Path>, figures: &impl Serialize) -> Result {
    let Some(path) = path else { return Ok(()) };
    let text = serde_json::to_string_pretty(figures)? + "\n";
    Ok(std::fs::write(path, text).map_err(|error| format!("cannot write {}: {error}", path.display()))?)
}

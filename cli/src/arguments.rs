//! Commands and flags.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use url::Url;
use weir_coordinator::Settings;

use crate::Result;

/// Weir: SQL on Delta Lake that opens only the files that a join can match.
#[derive(Parser)]
#[command(name = "weir", version)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make sample tables, then show a pruned join and a sized write
    Demo,
    /// Run SQL on a warehouse or on a server: from -c, -f, a pipe or a prompt
    Sql(Sql),
    /// Serve Flight SQL from one process, without etcd
    Serve(Server),
    /// Serve Flight SQL, and run statements on the workers that etcd lists
    Coordinator {
        #[command(flatten)]
        server: Server,
        #[command(flatten)]
        etcd: Etcd,
    },
    /// Scan and write for coordinators
    Worker(Worker),
    /// List the settings that SET and --set take
    Settings,
}

#[derive(Args)]
pub(crate) struct Sql {
    /// A folder, or an s3://, abfss:// or gs:// URL [default: the current folder]
    #[arg(long, env = "WEIR_WAREHOUSE", value_name = "URL")]
    pub(crate) warehouse: Option<String>,
    /// A server to use instead of a warehouse
    #[arg(long, env = "WEIR_CONNECT", value_name = "grpc://HOST:PORT", value_parser = address)]
    pub(crate) connect: Option<Url>,
    /// Statements to run
    #[arg(
        short,
        long,
        env = "WEIR_COMMAND",
        value_name = "SQL",
        conflicts_with = "file",
        allow_hyphen_values = true
    )]
    pub(crate) command: Option<String>,
    /// A file of statements to run
    #[arg(short, long, env = "WEIR_FILE")]
    pub(crate) file: Option<PathBuf>,
    /// How to print results
    #[arg(long, env = "WEIR_FORMAT", default_value = "table")]
    pub(crate) format: Format,
    #[command(flatten)]
    pub(crate) defaults: Defaults,
    #[command(flatten)]
    pub(crate) memory: Memory,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    Table,
    Csv,
    /// One object on each line
    Json,
}

#[derive(Args)]
pub(crate) struct Server {
    /// A folder, or an s3://, abfss:// or gs:// URL
    #[arg(long, env = "WEIR_WAREHOUSE", value_name = "URL")]
    pub(crate) warehouse: String,
    /// The address for clients
    #[arg(long, env = "WEIR_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:50051")]
    pub(crate) listen: String,
    /// A folder or URL outside the warehouse that statements may use
    #[arg(long, env = "WEIR_ALLOW_PATH", value_name = "URL", value_delimiter = ',')]
    pub(crate) allow_path: Vec<String>,
    #[command(flatten)]
    pub(crate) exposure: Exposure,
    #[command(flatten)]
    pub(crate) defaults: Defaults,
    #[command(flatten)]
    pub(crate) memory: Memory,
}

#[derive(Args)]
pub(crate) struct Worker {
    #[command(flatten)]
    pub(crate) etcd: Etcd,
    /// The address for coordinators and other workers
    #[arg(long, env = "WEIR_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:0")]
    pub(crate) listen: String,
    /// How they reach this worker [default: the address that it listens on]
    #[arg(long, env = "WEIR_ADVERTISE", value_name = "URL", value_parser = address)]
    pub(crate) advertise: Option<Url>,
    #[command(flatten)]
    pub(crate) exposure: Exposure,
    #[command(flatten)]
    pub(crate) memory: Memory,
}

#[derive(Args)]
pub(crate) struct Etcd {
    /// The endpoints of etcd
    #[arg(long, env = "WEIR_ETCD", value_name = "URL[,URL]", value_delimiter = ',', required = true)]
    #[arg(value_parser = |text: &str| address(text).map(|url| url.as_str().trim_end_matches('/').to_owned()))]
    pub(crate) etcd: Vec<String>,
}

#[derive(Args)]
pub(crate) struct Exposure {
    /// An address for /healthz and /readyz
    #[arg(long, env = "WEIR_HTTP", value_name = "ADDR")]
    pub(crate) http: Option<String>,
    /// Listen beyond loopback, although nobody who connects is asked for credentials
    #[arg(long, env = "WEIR_INSECURE")]
    pub(crate) insecure: bool,
}

#[derive(Args)]
pub(crate) struct Defaults {
    /// The default of a setting; `weir settings` lists them
    #[arg(long, env = "WEIR_SET", value_name = "NAME=VALUE", value_delimiter = ',')]
    set: Vec<String>,
}

impl Defaults {
    pub(crate) fn pairs(&self) -> Result<Vec<(&str, &str)>> {
        self.set
            .iter()
            .map(|pair| {
                Ok(pair.split_once('=').ok_or_else(|| format!("--set takes NAME=VALUE, not '{pair}'"))?)
            })
            .collect()
    }

    pub(crate) fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::default();
        for (name, value) in self.pairs()? {
            settings.set(name.trim(), value).map_err(weir_coordinator::Error::from)?;
        }
        Ok(settings)
    }
}

#[derive(Args, Default)]
pub(crate) struct Memory {
    /// The memory for joins, sorts and writers, such as 4g [default: 60% of the container's or the machine's]
    #[arg(long, env = "WEIR_MEMORY", value_name = "SIZE", value_parser = size)]
    memory: Option<u64>,
}

impl Memory {
    pub(crate) fn bytes(&self) -> u64 {
        self.memory.unwrap_or_else(|| {
            let mut system = sysinfo::System::new();
            system.refresh_memory();
            system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory) / 10 * 6
        })
    }
}

fn size(text: &str) -> Result<u64> {
    match weir_delta::parse_size("it", text, 1).map_err(weir_coordinator::Error::from)? {
        bytes if bytes < weir_delta::MIB => Err("it must be at least 1m".into()),
        bytes => Ok(bytes),
    }
}

/// Takes `HOST:PORT`, alone or after `grpc://`, `grpc+tcp://` or `http://`.
fn address(text: &str) -> Result<Url> {
    match text.split_once("://").unwrap_or(("http", text)) {
        ("grpc" | "grpc+tcp" | "http", rest) => Ok(Url::parse(&format!("http://{rest}"))?),
        (scheme, _) => Err(format!("{scheme}:// is not supported; use grpc:// or http://").into()),
    }
}

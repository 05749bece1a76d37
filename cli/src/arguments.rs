//! Commands and flags.

use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use url::Url;
use weir_client::{Remote, address};
use weir_coordinator::Settings;

use crate::Result;
use crate::trust::{Exposure, Peers};

/// Weir: SQL on Delta Lake that opens only the files that a join can match.
#[derive(Parser)]
#[command(name = "weir", version)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// How to write the log, which goes to standard error; WEIR_LOG sets its level
    #[arg(long, env = "WEIR_LOG_FORMAT", default_value = "text", global = true)]
    pub(crate) log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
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
        peers: Peers,
    },
    /// Scan and write for coordinators
    Worker(Worker),
    /// Make benchmark tables on a server, time queries on it, or put it under load
    Bench(weir_bench::Arguments),
    /// Read a password from standard input, and print its hash for the file of --users
    HashPassword,
    /// List the settings that SET and --set take
    Settings,
    /// List the built-in functions
    Functions,
}

#[derive(Args)]
pub(crate) struct Sql {
    /// A folder, or an s3://, abfss:// or gs:// URL [default: the current folder]
    #[arg(long, env = "WEIR_WAREHOUSE", value_name = "URL")]
    pub(crate) warehouse: Option<String>,
    #[command(flatten)]
    pub(crate) catalogs: Catalogs,
    #[command(flatten)]
    pub(crate) remote: Remote,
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
    /// The value of :NAME, and of ${NAME}; repeatable
    #[arg(long = "var", env = "WEIR_VAR", value_name = "NAME=VALUE")]
    pub(crate) variables: Vec<String>,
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
    #[command(flatten)]
    pub(crate) catalogs: Catalogs,
    /// The address for clients
    #[arg(long, env = "WEIR_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:50051")]
    pub(crate) listen: String,
    /// A folder or URL outside the warehouse that statements may use
    #[arg(long, env = "WEIR_ALLOW_PATH", value_name = "URL", value_delimiter = ',')]
    pub(crate) allow_path: Vec<String>,
    /// A JSON list of who may connect, each with a name, a role, and a password_hash, a password or a token; read again when it changes
    #[arg(long, env = "WEIR_USERS", value_name = "FILE")]
    pub(crate) users: Option<PathBuf>,
    /// How many statements run at once; the others wait their turn [default: 16, or more with many cores]
    #[arg(long, env = "WEIR_MAX_STATEMENTS", value_name = "N")]
    pub(crate) max_statements: Option<NonZeroU32>,
    /// How many clients may be connected
    #[arg(long, env = "WEIR_MAX_CONNECTIONS", value_name = "N", default_value = "10000")]
    pub(crate) max_connections: NonZeroU32,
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
    pub(crate) peers: Peers,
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

#[derive(Args, Default)]
pub(crate) struct Catalogs {
    /// A further catalog: a warehouse's URL, or unity+https://HOST/CATALOG; repeatable
    #[arg(long, env = "WEIR_CATALOG", value_name = "NAME=URL", value_delimiter = ',')]
    catalog: Vec<String>,
}

impl Catalogs {
    pub(crate) fn pairs(&self) -> Result<Vec<(String, String)>> {
        let split = |pair: &String| pair.split_once('=').map(|(name, url)| (name.trim().into(), url.into()));
        Ok(self
            .catalog
            .iter()
            .filter(|it| !it.is_empty())
            .map(split)
            .collect::<Option<_>>()
            .ok_or("--catalog takes NAME=URL")?)
    }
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
            settings.set(name.trim(), value).map_err(weir_error::Error::from)?;
        }
        Ok(settings)
    }
}

#[derive(Args, Default)]
pub(crate) struct Memory {
    /// The memory for joins, sorts and writers, such as 4g [default: 60% of the container's or the machine's]
    #[arg(long, env = "WEIR_MEMORY", value_name = "SIZE", value_parser = size)]
    memory: Option<u64>,
    /// Where to cache the data of tables in object storage [default: the temporary folder]
    #[arg(long, env = "WEIR_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,
    /// The most that this cache takes there; 0 turns it off [default: 4g]
    #[arg(long, env = "WEIR_CACHE_SIZE", value_name = "SIZE", value_parser = cache_size)]
    cache_size: Option<u64>,
    /// The most that spill files take in the temporary folder [default: 100g]
    #[arg(long, env = "WEIR_SPILL_LIMIT", value_name = "SIZE", value_parser = size)]
    spill_limit: Option<u64>,
}

impl Memory {
    /// For a process that reads tables itself.
    pub(crate) fn configure_disk(&self) {
        self.spill_limit.into_iter().for_each(weir_worker::limit_spill);
        weir_worker::configure_cache(weir_worker::CacheOptions {
            parent: self.cache_dir.clone().unwrap_or_else(std::env::temp_dir),
            disk_bytes: self.cache_size.unwrap_or(4 * weir_delta::GIB),
            memory_bytes: self.bytes(),
        });
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.memory.unwrap_or_else(|| {
            let mut system = sysinfo::System::new();
            system.refresh_memory();
            system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory) / 10 * 6
        })
    }
}

fn size(text: &str) -> Result<u64> {
    match weir_delta::parse_size("it", text, 1).map_err(weir_error::Error::from)? {
        bytes if bytes < weir_delta::MIB => Err("it must be at least 1m".into()),
        bytes => Ok(bytes),
    }
}

fn cache_size(text: &str) -> Result<u64> {
    if text == "0" { Ok(0) } else { size(text) }
}

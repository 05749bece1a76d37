//! The flags that say whom a process lets in and whom it believes.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use tokio::net::TcpListener;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use weir_client::{address, read_file, trusting};
use weir_cluster::{Channels, Etcd, Secret};

use crate::Result;
use crate::control::Control;

#[derive(Args)]
pub(crate) struct Exposure {
    /// An address for /healthz, /readyz and /metrics, and on a server for the console
    #[arg(long, env = "WEIR_HTTP", value_name = "ADDR")]
    pub(crate) http: Option<String>,
    /// The certificate chain, as PEM, with which to serve TLS on both ports
    #[arg(long, env = "WEIR_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, env = "WEIR_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Listen beyond loopback, although nobody is asked for credentials, or they cross the network without TLS
    #[arg(long, env = "WEIR_INSECURE")]
    insecure: bool,
}

/// The credentials that a port needs.
#[derive(Clone, Copy)]
pub(crate) struct Guard {
    pub(crate) flag: &'static str,
    pub(crate) is_given: bool,
    /// What callers then send.
    pub(crate) secrets: &'static str,
}

impl Exposure {
    /// An address such as `:8080` stands for all of the machine's, of IPv4 and of IPv6 if it has that.
    pub(crate) async fn listen(&self, address: &str, guard: Option<Guard>) -> Result<TcpListener> {
        let failed = |error| format!("cannot listen on {address}: {error}");
        let addresses: Vec<SocketAddr> = match address.strip_prefix(':').and_then(|it| it.parse::<u16>().ok())
        {
            Some(port) => vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()],
            None => tokio::net::lookup_host(address).await.map_err(failed)?.collect(),
        };
        let (danger, remedy) =
            match guard.filter(|_| !self.insecure && addresses.iter().any(|it| !it.ip().is_loopback())) {
                Some(Guard { flag, is_given: false, .. }) => {
                    (format!("anyone who can reach {address} could read and write every table"), flag)
                }
                Some(Guard { secrets, .. }) if self.tls_cert.is_none() => {
                    (format!("{secrets} would reach {address} in the clear"), "--tls-cert and --tls-key")
                }
                _ => return Ok(TcpListener::bind(&addresses[..]).await.map_err(failed)?),
            };
        Err(format!("{danger}; add {remedy}, or --insecure if the network is trusted").into())
    }

    /// The certificate chain and the key, if this process serves TLS.
    pub(crate) fn identity(&self) -> Result<Option<(String, String)>> {
        read_pair(&self.tls_cert, &self.tls_key)
    }

    pub(crate) fn grpc_server(&self) -> Result<Server> {
        let Some((chain, key)) = self.identity()? else { return Ok(Server::builder()) };
        let server =
            Server::builder().tls_config(ServerTlsConfig::new().identity(Identity::from_pem(chain, key)));
        Ok(server.map_err(|error| {
            format!(
                "--tls-cert and --tls-key cannot be used: {}",
                std::error::Error::source(&error).unwrap_or(&error)
            )
        })?)
    }
}

#[derive(Args)]
pub(crate) struct Peers {
    /// The endpoints of etcd
    #[arg(long, env = "WEIR_ETCD", value_name = "URL[,URL]", value_delimiter = ',', required = true)]
    #[arg(value_parser = |text: &str| address(text).map(|url| url.as_str().trim_end_matches('/').to_owned()))]
    etcd: Vec<String>,
    /// The name that keeps this cluster apart from others in the same etcd
    #[arg(long, env = "WEIR_CLUSTER", value_name = "NAME", default_value = "default", value_parser = cluster_name)]
    cluster: String,
    /// The certificates of those who may have signed etcd's [default: those of --tls-ca]
    #[arg(long, env = "WEIR_ETCD_CA", value_name = "FILE")]
    etcd_ca: Option<PathBuf>,
    /// A certificate to show to etcd
    #[arg(long, env = "WEIR_ETCD_CERT", value_name = "FILE", requires = "etcd_key")]
    etcd_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, env = "WEIR_ETCD_KEY", value_name = "FILE", requires = "etcd_cert")]
    etcd_key: Option<PathBuf>,
    /// What every call between the cluster's processes must carry
    #[arg(long, env = "WEIR_CLUSTER_SECRET", value_name = "SECRET", hide_env_values = true)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub(crate) cluster_secret: Option<String>,
    /// The certificates of those who may have signed the workers'. Workers must then use TLS
    #[arg(long, env = "WEIR_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// The name in the workers' certificates [default: the host that each one advertises]
    #[arg(long, env = "WEIR_TLS_DOMAIN", value_name = "NAME", requires = "tls_ca")]
    tls_domain: Option<String>,
}

impl Peers {
    pub(crate) fn etcd(&self) -> Result<Etcd> {
        let uses_tls = self.etcd.iter().any(|url| url.starts_with("https:"));
        let tls = match self.etcd_ca.as_ref().or(self.tls_ca.as_ref()) {
            Some(authority) if uses_tls => Some(trusting(authority)?),
            None if uses_tls => return Err("an etcd at https:// needs --etcd-ca".into()),
            _ if self.etcd_ca.is_some() || self.etcd_cert.is_some() => {
                return Err("--etcd-ca and --etcd-cert need an etcd at https://".into());
            }
            _ => None,
        };
        let tls = match read_pair(&self.etcd_cert, &self.etcd_key)? {
            Some((chain, key)) => tls.map(|tls| tls.identity(Identity::from_pem(chain, key))),
            None => tls,
        };
        Ok(Etcd {
            endpoints: self.etcd.clone(),
            tls,
            cluster: self.cluster.clone(),
            build: env!("WEIR_BUILD"),
        })
    }

    pub(crate) fn secret(&self) -> Secret {
        Secret::new(self.cluster_secret.as_deref())
    }

    pub(crate) fn channels(&self, control: &Control) -> Result<Channels> {
        let tls = self.tls_ca.as_deref().map(trusting).transpose()?;
        let tls = tls.map(|tls| self.tls_domain.iter().fold(tls, |tls, name| tls.domain_name(name)));
        Ok(Channels::new(self.secret(), tls, control.0.clone()))
    }
}

fn cluster_name(text: &str) -> Result<String> {
    if text.is_empty() || text.contains('/') {
        Err("it needs a name without a slash".into())
    } else {
        Ok(text.into())
    }
}

fn read_pair(chain: &Option<PathBuf>, key: &Option<PathBuf>) -> Result<Option<(String, String)>> {
    chain.as_ref().zip(key.as_ref()).map(|(chain, key)| Ok((read_file(chain)?, read_file(key)?))).transpose()
}

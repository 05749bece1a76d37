//! The flags that say whom a process lets in and whom it believes.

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
    /// Listen beyond loopback, although nobody who connects is asked for credentials
    #[arg(long, env = "WEIR_INSECURE")]
    insecure: bool,
}

impl Exposure {
    /// `missing` is the flag for credentials, if this port needs them and it was not given.
    pub(crate) async fn listen(&self, address: &str, missing: Option<&str>) -> Result<TcpListener> {
        let failed = |error| format!("cannot listen on {address}: {error}");
        let addresses: Vec<_> = tokio::net::lookup_host(address).await.map_err(failed)?.collect();
        match missing {
            Some(flag) if !self.insecure && addresses.iter().any(|it| !it.ip().is_loopback()) => Err(format!(
                "anyone who can reach {address} could read and write every table; add {flag}, or --insecure if the network is trusted"
            )
            .into()),
            _ => Ok(TcpListener::bind(&addresses[..]).await.map_err(failed)?),
        }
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
        Ok(Etcd { endpoints: self.etcd.clone(), tls })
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

fn read_pair(chain: &Option<PathBuf>, key: &Option<PathBuf>) -> Result<Option<(String, String)>> {
    chain.as_ref().zip(key.as_ref()).map(|(chain, key)| Ok((read_file(chain)?, read_file(key)?))).transpose()
}

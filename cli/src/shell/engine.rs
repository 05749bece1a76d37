//! Where the shell's statements run: in this process, or on a server.

use std::sync::Arc;

use arrow_flight::error::FlightError;
use arrow_flight::sql::{CommandStatementQuery, ProstMessageExt};
use arrow_flight::{Action, FlightClient, FlightDescriptor};
use futures::{StreamExt, TryStreamExt};
use prost::Message;
use tonic::Status;
use tonic::transport::{Channel, Endpoint};
use url::Url;
use weir_coordinator::{Answer, Config, Coordinator, Error, PROGRESS_ACTION, Progress, Session, Settings};

use crate::Result;
use crate::arguments::Memory;

pub(crate) enum Engine {
    Embedded(Arc<Session>),
    Remote(Channel),
}

impl Engine {
    pub(crate) fn embed(warehouse: &str, settings: Settings, memory: &Memory) -> Result<Self> {
        let config = Config {
            warehouse: warehouse.into(),
            settings,
            memory_bytes: memory.bytes(),
            ..Config::default()
        };
        Ok(Self::Embedded(Coordinator::new(config)?.session()))
    }

    pub(super) async fn connect(url: &Url, settings: &[(&str, &str)]) -> Result<Self> {
        let endpoint =
            Endpoint::from_shared(url.to_string())?.connect_timeout(std::time::Duration::from_secs(10));
        let channel = endpoint.connect().await.map_err(|error| {
            let cause =
                std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source()).last();
            format!(
                "cannot connect to {}: {}",
                url.authority(),
                cause.map(ToString::to_string).unwrap_or_default()
            )
        })?;
        let engine = Self::Remote(channel);
        // Both were checked to be a setting and one of its values.
        for (name, value) in settings {
            engine.execute(&format!("SET {name} = {value}")).await?;
        }
        Ok(engine)
    }

    pub(crate) async fn execute(&self, sql: &str) -> Result<Answer, Error> {
        let mut client = match self {
            Self::Embedded(session) => return session.execute(sql).await,
            Self::Remote(channel) => client(channel),
        };
        let command = CommandStatementQuery { query: sql.into(), transaction_id: None };
        let info = client
            .get_flight_info(FlightDescriptor::new_cmd(command.as_any().encode_to_vec()))
            .await
            .map_err(remote)?;
        let ticket = info
            .endpoint
            .first()
            .and_then(|it| it.ticket.clone())
            .ok_or_else(|| Status::internal("the server sent no ticket"))?;
        let schema = Arc::new(info.try_decode_schema().map_err(|error| remote(error.into()))?);
        Ok(Answer {
            schema,
            batches: client.do_get(ticket).await.map_err(remote)?.map_err(remote).boxed(),
            affected: None,
        })
    }

    pub(crate) async fn progress(&self) -> Result<Progress> {
        match self {
            Self::Embedded(session) => Ok(session.progress()),
            Self::Remote(channel) => {
                let body =
                    client(channel).do_action(Action::new(PROGRESS_ACTION, "")).await?.try_next().await?;
                Ok(serde_json::from_slice(&body.unwrap_or_default())?)
            }
        }
    }
}

fn client(channel: &Channel) -> FlightClient {
    let inner = arrow_flight::flight_service_client::FlightServiceClient::new(channel.clone());
    FlightClient::new_from_inner(inner.max_decoding_message_size(usize::MAX))
}

fn remote(error: FlightError) -> Error {
    Status::from(error).into()
}

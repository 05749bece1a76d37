//! One session on a server.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::sql::{
    CommandStatementIngest, CommandStatementQuery, ProstMessageExt, TableDefinitionOptions,
    TableExistsOption, TableNotExistOption,
};
use arrow_flight::{Action, FlightClient, FlightDescriptor};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use prost::Message;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};

use crate::{Remote, Result, trusting};

const DEFAULT_SERVER: &str = "http://127.0.0.1:50051";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SYSTEM_AUTHORITIES: &str = "/etc/ssl/certs/ca-certificates.crt";

#[derive(Clone)]
pub struct Client {
    channel: Channel,
    authorization: Option<AsciiMetadataValue>,
    /// Names the session, so that it is found again when the channel has reconnected.
    cookie: Arc<Mutex<Option<AsciiMetadataValue>>>,
}

impl Client {
    pub async fn connect(remote: &Remote) -> Result<Self> {
        let url = remote.connect.clone().map_or_else(|| DEFAULT_SERVER.parse(), Ok)?;
        let mut endpoint = Endpoint::from_shared(url.to_string())?.connect_timeout(CONNECT_TIMEOUT);
        match (url.scheme(), remote.tls_ca.as_deref()) {
            ("https", file) => {
                endpoint = endpoint.tls_config(trusting(file.unwrap_or(SYSTEM_AUTHORITIES.as_ref()))?)?
            }
            (_, Some(_)) => return Err("--tls-ca needs a grpc+tls:// address".into()),
            _ => {}
        }
        let channel = endpoint.connect().await.map_err(|error| {
            let cause =
                std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source()).last();
            format!("cannot connect to {}: {}", url.authority(), cause.unwrap_or(&error))
        })?;
        let authorization = match (&remote.user, &remote.password, &remote.token) {
            (None, None, token) => token.as_ref().map(|token| format!("Bearer {token}")),
            (Some(user), Some(password), None) => {
                Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
            }
            _ => return Err("give either --user and --password, or --token".into()),
        };
        Ok(Self {
            channel,
            authorization: authorization.map(|it| it.parse()).transpose()?,
            cookie: Arc::default(),
        })
    }

    pub async fn execute(
        &self,
        sql: &str,
    ) -> Result<(SchemaRef, BoxStream<'static, Result<RecordBatch, Status>>), Status> {
        let mut client = self.flight();
        let command = CommandStatementQuery { query: sql.into(), transaction_id: None };
        let mut request = Request::new(FlightDescriptor::new_cmd(command.as_any().encode_to_vec()));
        *request.metadata_mut() = client.metadata().clone();
        let reply = client.inner_mut().get_flight_info(request).await;
        if let Some(cookie) =
            reply.as_ref().map_or_else(Status::metadata, |it| it.metadata()).get("set-cookie")
        {
            *self.cookie.lock() = Some(cookie.clone());
        }
        let info = reply?.into_inner();
        let ticket = info.endpoint.first().and_then(|it| it.ticket.clone());
        let batches =
            client.do_get(ticket.ok_or_else(|| Status::internal("the server sent no ticket"))?).await?;
        let schema = info.try_decode_schema().map_err(|error| Status::internal(error.to_string()))?;
        Ok((Arc::new(schema), batches.err_into().boxed()))
    }

    /// Creates or replaces `table`.
    pub async fn ingest(
        &self,
        table: &str,
        batches: impl Stream<Item = Result<RecordBatch, arrow::error::ArrowError>> + Send + 'static,
    ) -> Result<(), Status> {
        let options = TableDefinitionOptions {
            if_not_exist: TableNotExistOption::Create.into(),
            if_exists: TableExistsOption::Replace.into(),
        };
        let command = CommandStatementIngest {
            table: table.into(),
            table_definition_options: Some(options),
            ..Default::default()
        };
        let descriptor = FlightDescriptor::new_cmd(command.as_any().encode_to_vec());
        let data = FlightDataEncoderBuilder::new()
            .with_flight_descriptor(Some(descriptor))
            .build(batches.err_into());
        Ok(self.flight().do_put(data).await?.try_for_each(|_| futures::future::ok(())).await?)
    }

    /// The first result of an action.
    pub async fn ask(&self, action: &str, body: Vec<u8>) -> Result<bytes::Bytes, Status> {
        Ok(self.flight().do_action(Action::new(action, body)).await?.try_next().await?.unwrap_or_default())
    }

    fn flight(&self) -> FlightClient {
        let inner = FlightServiceClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX);
        let mut client = FlightClient::new_from_inner(inner);
        for (name, value) in
            [("authorization", self.authorization.clone()), ("cookie", self.cookie.lock().clone())]
        {
            if let Some(value) = value {
                client.metadata_mut().insert(name, value);
            }
        }
        client
    }
}

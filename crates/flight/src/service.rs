//! The Flight calls.

use std::sync::Arc;

use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use arrow_flight::flight_service_server::FlightService;
use arrow_flight::sql::Command;
use arrow_flight::*;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tonic::{Request, Response, Status, Streaming};
use weir_coordinator::{Answer, Coordinator};

use crate::connection::Client;
use crate::messages::{command_of, encoded, invalid, no_transactions};
use crate::{actions, fields, metadata, put};

type Reply<T> = std::result::Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, std::result::Result<T, Status>>;

pub(crate) struct Service(pub(crate) Arc<Coordinator>);

async fn plan_or_run(
    client: &Client,
    descriptor: FlightDescriptor,
) -> std::result::Result<FlightInfo, Status> {
    let answer = match command_of(&descriptor.cmd)? {
        Command::CommandStatementQuery(query) if query.transaction_id.is_some() => {
            return Err(no_transactions());
        }
        Command::CommandStatementQuery(query) => client.session().execute(&query.query).await?,
        Command::CommandPreparedStatementQuery(query) => {
            let prepared = client.client_session().prepared(&query.prepared_statement_handle, None)?;
            client.session().execute_with(&prepared.sql, &prepared.parameters).await?
        }
        other => metadata::answer(client.session(), other).await?,
    };
    let answer = Answer { schema: fields::of_result(&answer.schema), ..answer };
    let info = FlightInfo::new().try_with_schema(&answer.schema).map_err(invalid)?.with_ordered(true);
    // The endpoint has no location, since a client may not be able to reach this process by its own address.
    let endpoint = FlightEndpoint::new().with_ticket(client.tickets.issue(answer).await?);
    Ok(info.with_endpoint(endpoint).with_descriptor(descriptor))
}

#[tonic::async_trait]
impl FlightService for Service {
    type HandshakeStream = Replies<HandshakeResponse>;
    type ListFlightsStream = Replies<FlightInfo>;
    type DoGetStream = Replies<FlightData>;
    type DoPutStream = Replies<PutResult>;
    type DoActionStream = Replies<arrow_flight::Result>;
    type ListActionsStream = Replies<ActionType>;
    type DoExchangeStream = Replies<FlightData>;

    async fn get_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<FlightInfo> {
        let client = Client::of(&request)?;
        client.reply(plan_or_run(&client, request.into_inner()).await)
    }

    async fn do_get(&self, request: Request<Ticket>) -> Reply<Self::DoGetStream> {
        let spent = || {
            Status::not_found("this connection has no such ticket, or has used it; run the statement again")
        };
        let Answer { schema, batches, .. } =
            Client::of(&request)?.tickets.redeem(request.get_ref()).ok_or_else(spent)?;
        let batches = batches.map_err(|error| FlightError::from(Status::from(error)));
        Ok(Response::new(
            FlightDataEncoderBuilder::new().with_schema(schema).build(batches).err_into().boxed(),
        ))
    }

    async fn get_schema(&self, request: Request<FlightDescriptor>) -> Reply<SchemaResult> {
        let client = Client::of(&request)?;
        let schema = match command_of(&request.get_ref().cmd)? {
            Command::CommandStatementQuery(query) => client.session().describe(&query.query).await?.0,
            Command::CommandPreparedStatementQuery(it) => {
                client
                    .session()
                    .describe(&client.client_session().prepared(&it.prepared_statement_handle, None)?.sql)
                    .await?
                    .0
            }
            other => metadata::answer(client.session(), other).await?.schema,
        };
        Ok(Response::new(SchemaResult { schema: encoded(&fields::of_result(&schema))? }))
    }

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Reply<Self::DoPutStream> {
        let client = Client::of(&request)?;
        let done = put::put(&client, request.into_inner()).await;
        client.reply(done.map(|done| stream::iter([Ok(PutResult { app_metadata: done.into() })]).boxed()))
    }

    async fn do_action(&self, request: Request<Action>) -> Reply<Self::DoActionStream> {
        let client = Client::of(&request)?;
        let body = actions::do_action(&client, request.into_inner()).await;
        client.reply(
            body.map(|body| stream::iter(body.map(|body| Ok(arrow_flight::Result::new(body)))).boxed()),
        )
    }

    async fn list_actions(&self, _: Request<Empty>) -> Reply<Self::ListActionsStream> {
        let actions =
            actions::NAMES.map(|name| Ok(ActionType { r#type: name.into(), description: String::new() }));
        Ok(Response::new(stream::iter(actions).boxed()))
    }

    /// The password has been checked by now. Even without one, some drivers will not go on without a token.
    async fn handshake(&self, request: Request<Streaming<HandshakeRequest>>) -> Reply<Self::HandshakeStream> {
        let token = self.0.issue_token(Client::of(&request)?.session().user());
        let reply = HandshakeResponse { payload: token.clone().into(), ..Default::default() };
        // Go's client sends no message and reads one result. Unless that is the end of the stream, it takes
        // up this reply's header again at a later garbage collection, and so forgets its session.
        let mut response = Response::new(request.into_inner().take(1).map_ok(move |_| reply.clone()).boxed());
        response.metadata_mut().insert("authorization", format!("Bearer {token}").parse().map_err(invalid)?);
        Ok(response)
    }

    async fn list_flights(&self, _: Request<Criteria>) -> Reply<Self::ListFlightsStream> {
        Ok(Response::new(stream::empty().boxed()))
    }

    async fn poll_flight_info(&self, _: Request<FlightDescriptor>) -> Reply<PollInfo> {
        Err(Status::unimplemented("use GetFlightInfo"))
    }

    async fn do_exchange(&self, _: Request<Streaming<FlightData>>) -> Reply<Self::DoExchangeStream> {
        Err(Status::unimplemented("Flight SQL has no DoExchange"))
    }
}

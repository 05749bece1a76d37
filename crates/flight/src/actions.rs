//! `DoAction`: prepared statements, session options and cancellation.

use std::collections::HashMap;

use arrow_flight::sql::{
    ActionCancelQueryRequest, ActionCancelQueryResult, ActionClosePreparedStatementRequest,
    ActionCreatePreparedStatementRequest, ActionCreatePreparedStatementResult, Any, ProstMessageExt,
};
use arrow_flight::{Action, CancelFlightInfoRequest, CancelFlightInfoResult, CancelStatus, FlightInfo};
use prost::Message;
use tonic::Status;
use weir_coordinator::{OptionError, Session};

use crate::connection::Client;
use crate::fields;
use crate::messages::{encoded, invalid, no_transactions};

/// Returns the connection's [`weir_coordinator::Progress`] as JSON.
pub const PROGRESS_ACTION: &str = "weir.Progress";
/// Cancels the session's latest statement. Unlike a dropped call, that still tells its client how it ended.
pub const CANCEL_ACTION: &str = "weir.Cancel";
/// Takes a JSON list of statements. Returns `{"Ok": [..]}` with the [`weir_coordinator::Reach`] of each, or
/// `{"Err": [position, message]}`.
pub const CHECK_ACTION: &str = "weir.Check";

pub(crate) const NAMES: [&str; 10] = [
    "CreatePreparedStatement",
    "ClosePreparedStatement",
    "CancelFlightInfo",
    "CancelQuery",
    "SetSessionOptions",
    "GetSessionOptions",
    "CloseSession",
    PROGRESS_ACTION,
    CANCEL_ACTION,
    CHECK_ACTION,
];

/// Returns the encoded result, if the action has one.
pub(crate) async fn do_action(client: &Client, action: Action) -> Result<Option<Vec<u8>>, Status> {
    let session = client.session();
    // A query that has started is cancelled by dropping its stream.
    let cancelled = |info: FlightInfo| {
        let answer = info.endpoint.first().and_then(|it| client.tickets.redeem(it.ticket.as_ref()?));
        let was_waiting = answer.is_some_and(|answer| answer.affected.is_none());
        i32::from(if was_waiting { CancelStatus::Cancelled } else { CancelStatus::NotCancellable })
    };
    Ok(Some(match action.r#type.as_str() {
        "CreatePreparedStatement" => {
            let request: ActionCreatePreparedStatementRequest = unpack(&action)?;
            if request.transaction_id.is_some() {
                return Err(no_transactions());
            }
            let (result, parameters) = session.describe(&request.query).await?;
            let prepared = ActionCreatePreparedStatementResult {
                dataset_schema: encoded(&fields::of_result(&result))?,
                parameter_schema: encoded(&fields::of_parameters(&parameters))?,
                prepared_statement_handle: client.client_session().prepare(&request.query)?,
            };
            prepared.as_any().encode_to_vec()
        }
        "ClosePreparedStatement" => {
            client.client_session().close_prepared(
                &unpack::<ActionClosePreparedStatementRequest>(&action)?.prepared_statement_handle,
            );
            return Ok(None);
        }
        "CancelFlightInfo" => {
            let info =
                CancelFlightInfoRequest::decode(action.body).map_err(invalid)?.info.unwrap_or_default();
            CancelFlightInfoResult { status: cancelled(info) }.encode_to_vec()
        }
        "CancelQuery" => {
            let info =
                FlightInfo::decode(unpack::<ActionCancelQueryRequest>(&action)?.info).map_err(invalid)?;
            ActionCancelQueryResult { result: cancelled(info) }.as_any().encode_to_vec()
        }
        "SetSessionOptions" => {
            let mut errors = HashMap::new();
            let mut options = Vec::from_iter(SessionOptions::decode(action.body).map_err(invalid)?.options);
            // A schema is looked for in the catalog that comes with it.
            options.sort_by_key(|(name, _)| name != "catalog");
            for (name, value) in options {
                if let Err(code) = set_option(session, &name, value.value.map(Value::into_text)).await {
                    errors.insert(name, Code { code });
                }
            }
            OptionErrors { errors }.encode_to_vec()
        }
        "GetSessionOptions" => {
            let names = [("catalog".into(), session.catalog()), ("schema".into(), session.schema())];
            let options = session.settings().into_iter().chain(names);
            let options = options.map(|(name, text)| (name, OptionValue { value: Some(Value::Text(text)) }));
            SessionOptions { options: options.collect() }.encode_to_vec()
        }
        "CloseSession" => {
            client.client_session().close();
            Code { code: CLOSED }.encode_to_vec()
        }
        PROGRESS_ACTION => serde_json::to_vec(&session.progress()).map_err(invalid)?,
        CANCEL_ACTION => {
            session.cancel();
            return Ok(None);
        }
        CHECK_ACTION => {
            let statements: Vec<String> = serde_json::from_slice(&action.body).map_err(invalid)?;
            let checked = session.check(&statements.iter().map(String::as_str).collect::<Vec<_>>()).await;
            serde_json::to_vec(&checked.map_err(|(at, error)| (at, error.to_string()))).map_err(invalid)?
        }
        "BeginTransaction" | "EndTransaction" | "BeginSavepoint" | "EndSavepoint" => {
            return Err(no_transactions());
        }
        other => return Err(Status::unimplemented(format!("there is no action {other}"))),
    }))
}

fn unpack<T: ProstMessageExt>(action: &Action) -> Result<T, Status> {
    let any = Any::decode(&*action.body).map_err(invalid)?;
    any.unpack()
        .map_err(invalid)?
        .ok_or_else(|| invalid(format!("{} cannot take {}", action.r#type, any.type_url)))
}

/// No value resets the option.
async fn set_option(session: &Session, name: &str, value: Option<String>) -> Result<(), i32> {
    match name {
        "catalog" => session.use_catalog(value.as_deref()).or(Err(INVALID_VALUE)),
        "schema" => session.use_schema(value.as_deref()).await.or(Err(INVALID_VALUE)),
        _ => session.set(name, value.as_deref()).map_err(|error| match error {
            OptionError::UnknownName => INVALID_NAME,
            OptionError::InvalidValue => INVALID_VALUE,
        }),
    }
}

// Flight's messages for session options, which `arrow-flight` lacks.

const INVALID_NAME: i32 = 1;
const INVALID_VALUE: i32 = 2;
const CLOSED: i32 = 1;

#[derive(Clone, PartialEq, Message)]
struct SessionOptions {
    #[prost(map = "string, message", tag = "1")]
    options: HashMap<String, OptionValue>,
}

#[derive(Clone, PartialEq, Message)]
struct OptionValue {
    #[prost(oneof = "Value", tags = "1, 2, 3, 4")]
    value: Option<Value>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
enum Value {
    #[prost(string, tag = "1")]
    Text(String),
    #[prost(bool, tag = "2")]
    Flag(bool),
    #[prost(sfixed64, tag = "3")]
    Whole(i64),
    #[prost(double, tag = "4")]
    Real(f64),
}

impl Value {
    fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Flag(flag) => flag.to_string(),
            Self::Whole(number) => number.to_string(),
            Self::Real(number) => number.to_string(),
        }
    }
}

#[derive(Clone, PartialEq, Message)]
struct OptionErrors {
    #[prost(map = "string, message", tag = "1")]
    errors: HashMap<String, Code>,
}

#[derive(Clone, PartialEq, Message)]
struct Code {
    #[prost(int32, tag = "1")]
    code: i32,
}

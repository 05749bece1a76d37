//! `DoPut`: updates, parameters and bulk ingest.

use arrow::array::RecordBatch;
use arrow_flight::FlightData;
use arrow_flight::decode::{DecodedPayload, FlightDataDecoder, FlightRecordBatchStream};
use arrow_flight::error::FlightError;
use arrow_flight::sql::{
    Command, CommandStatementIngest, DoPutPreparedStatementResult, DoPutUpdateResult, TableExistsOption,
    TableNotExistOption,
};
use datafusion_common::exec_datafusion_err;
use futures::{StreamExt, TryStreamExt, future, stream};
use prost::Message;
use tonic::{Status, Streaming};
use weir_coordinator::{Answer, Ingest};
use weir_error::Error;
use weir_spark_sql::{IfExists, TableName};

use crate::connection::Client;
use crate::messages::{command_of, invalid, no_transactions};

/// Parameters are held in memory. More rows than this go through bulk ingest.
const MAX_PARAMETER_BYTES: usize = 256 << 20;

/// Returns the encoded result.
pub(crate) async fn put(client: &Client, mut messages: Streaming<FlightData>) -> Result<Vec<u8>, Status> {
    let first = messages.message().await?.ok_or_else(|| invalid("the stream is empty"))?;
    let command = command_of(
        &first.flight_descriptor.as_ref().ok_or_else(|| invalid("the stream has no command"))?.cmd,
    )?;
    let data =
        stream::iter([Ok(first)]).chain(messages).try_filter(|it| future::ready(!it.data_header.is_empty()));
    let data = FlightDataDecoder::new(data.map_err(FlightError::from));
    let count = match command {
        Command::CommandStatementUpdate(update) if update.transaction_id.is_some() => {
            return Err(no_transactions());
        }
        Command::CommandStatementUpdate(update) => {
            affected(client.session().execute(&update.query).await?).await?
        }
        Command::CommandPreparedStatementUpdate(update) => {
            let prepared = client
                .client_session()
                .prepared(&update.prepared_statement_handle, parameters(data).await?)?;
            affected(client.session().execute_with(&prepared.sql, &prepared.parameters).await?).await?
        }
        Command::CommandPreparedStatementQuery(query) => {
            client.client_session().prepared(&query.prepared_statement_handle, parameters(data).await?)?;
            return Ok(DoPutPreparedStatementResult {
                prepared_statement_handle: Some(query.prepared_statement_handle),
            }
            .encode_to_vec());
        }
        Command::CommandStatementIngest(command) => load(client, command, data).await?,
        other => return Err(Status::unimplemented(format!("DoPut cannot take {}", other.type_url()))),
    };
    Ok(DoPutUpdateResult { record_count: count as i64 }.encode_to_vec())
}

async fn affected(answer: Answer) -> Result<u64, Error> {
    answer.batches.try_for_each(|_| future::ok(())).await?;
    Ok(answer.affected.unwrap_or(0))
}

/// The rows that the client bound, or `None` if it sent no columns.
async fn parameters(data: FlightDataDecoder) -> Result<Option<Vec<RecordBatch>>, Status> {
    let (mut stream, mut batches, mut bytes) = (FlightRecordBatchStream::new(data), Vec::new(), 0);
    while let Some(batch) = stream.try_next().await? {
        bytes += batch
            .columns()
            .iter()
            .filter_map(|column| column.to_data().get_slice_memory_size().ok())
            .sum::<usize>();
        if bytes > MAX_PARAMETER_BYTES {
            return Err(Status::resource_exhausted(format!(
                "parameters are limited to {MAX_PARAMETER_BYTES} bytes; use bulk ingest"
            )));
        }
        batches.push(batch);
    }
    let Some(schema) = stream.schema().filter(|schema| !schema.fields().is_empty()) else { return Ok(None) };
    batches.push(RecordBatch::new_empty(schema.clone()));
    Ok(Some(batches))
}

async fn load(
    client: &Client,
    command: CommandStatementIngest,
    mut data: FlightDataDecoder,
) -> Result<u64, Status> {
    if command.transaction_id.is_some() {
        return Err(no_transactions());
    }
    if command.temporary {
        return Err(Status::unimplemented("temporary tables are not supported"));
    }
    if let Some(option) = command.options.keys().next() {
        return Err(invalid(format!("an ingest has no option {option}")));
    }
    let options = command.table_definition_options.unwrap_or_default();
    let [catalog, schema] = [command.catalog, command.schema].map(|it| it.filter(|name| !name.is_empty()));
    let catalog = catalog.filter(|it| it.to_lowercase() != client.session().catalog());
    let schema = schema.or(catalog.as_ref().map(|_| weir_coordinator::DEFAULT_SCHEMA.into()));
    let destination = Ingest {
        table: TableName::Named { catalog, schema, name: command.table },
        may_create: options.if_not_exist() != TableNotExistOption::Fail,
        if_exists: match options.if_exists() {
            TableExistsOption::Append => None,
            TableExistsOption::Replace => Some(IfExists::Replace),
            TableExistsOption::Fail | TableExistsOption::Unspecified => Some(IfExists::Fail),
        },
    };
    let Some(DecodedPayload::Schema(schema)) = data.try_next().await?.map(|it| it.payload) else {
        return Err(invalid("an ingest must start with a schema"));
    };
    let batches = data.try_filter_map(|it| {
        future::ok(if let DecodedPayload::RecordBatch(batch) = it.payload { Some(batch) } else { None })
    });
    let batches = batches.map_err(|error| exec_datafusion_err!("the client's stream failed: {error}"));
    Ok(affected(client.session().ingest(destination, schema, batches.boxed()).await?).await?)
}

//! The tickets that join `GetFlightInfo` to `DoGet`.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_flight::Ticket;
use arrow_flight::sql::{Command, ProstMessageExt, TicketStatementQuery};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use prost::Message;

use super::service::command_of;
use crate::{Answer, Error};

/// Drivers need not fetch, so a client's oldest ticket lapses when it has more than this.
const MAX_TICKETS: usize = 100;

#[derive(Default)]
pub(super) struct Tickets(Mutex<VecDeque<(Bytes, Pending)>>);

enum Pending {
    Query(Answer),
    Done(SchemaRef, Vec<RecordBatch>),
}

impl Tickets {
    pub(super) async fn issue(&self, answer: Answer) -> Result<Ticket, Error> {
        let pending = match answer.affected {
            None => Pending::Query(answer),
            Some(_) => Pending::Done(answer.schema, answer.batches.try_collect().await?),
        };
        let (handle, mut all) = (Bytes::from(uuid::Uuid::new_v4().to_string()), self.0.lock());
        all.push_front((handle.clone(), pending));
        all.truncate(MAX_TICKETS);
        Ok(Ticket::new(TicketStatementQuery { statement_handle: handle }.as_any().encode_to_vec()))
    }

    /// A query's answer is given once, and a write's as often as it is asked for.
    pub(super) fn redeem(&self, ticket: &Ticket) -> Option<Answer> {
        let Ok(Command::TicketStatementQuery(ticket)) = command_of(&ticket.ticket) else { return None };
        let mut all = self.0.lock();
        let at = all.iter().position(|(handle, _)| *handle == ticket.statement_handle)?;
        if let Pending::Done(schema, batches) = &all[at].1 {
            let batches = stream::iter(batches.clone()).map(Ok).boxed();
            return Some(Answer { schema: schema.clone(), batches, affected: Some(0) });
        }
        if let (_, Pending::Query(answer)) = all.remove(at)? { Some(answer) } else { None }
    }
}

//! The streams between a hub and the processes that take part in one attempt.

use std::sync::Arc;
use std::time::Instant;

use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::stream::FuturesUnordered;
use futures::stream::{self, BoxStream, SelectAll};
use futures::{StreamExt, future};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Request;
use url::Url;
use weir_cluster::Channels;
use weir_error::Error;
use weir_proto::exchange_client::ExchangeClient;
use weir_proto::{Finish, NewFile, ToWorker, to_coordinator, to_worker};
use weir_worker::{ATTEMPT_HEADER, CoordinatorLink, answer_credentials, decode_failure, delete_files};

use super::hub::Hub;
use super::lookups::LookupRequest;
use super::report::ScanReport;

/// Why an attempt cannot be trusted, and the worker to blame if it is gone.
#[derive(Debug)]
pub(super) struct Fault {
    pub(super) lost: Option<Url>,
    pub(super) reason: String,
    /// Whether the lost worker had said that it used much memory.
    pub(super) was_heavy: bool,
}

impl Fault {
    fn lost(worker: &Url, cause: &str) -> Self {
        Self {
            lost: Some(worker.clone()),
            reason: format!("the worker at {worker} was lost: {cause}"),
            was_heavy: false,
        }
    }

    fn other(reason: impl ToString) -> Self {
        Self { lost: None, reason: reason.to_string(), was_heavy: false }
    }
}

/// What the processes of an attempt said at its end.
pub(super) struct AttemptReport {
    pub(super) scans: Vec<ScanReport>,
    /// The first error of a scan or a writer that was not the statement's fault.
    pub(super) failure: Option<Error>,
    pub(super) files: NewFiles,
}

/// The files that the writers of an attempt have begun. Those that nobody takes are deleted.
#[derive(Default)]
pub(super) struct NewFiles(Vec<NewFile>);

impl NewFiles {
    pub(super) fn take(&mut self) -> Vec<NewFile> {
        std::mem::take(&mut self.0)
    }
}

impl Drop for NewFiles {
    fn drop(&mut self) {
        drop(delete_files(self.take()));
    }
}

/// Dropping an attempt closes its streams, and with them its state on every worker.
pub(super) struct Attempt {
    finish: Option<oneshot::Sender<()>>,
    task: SpawnedTask<Result<AttemptReport, Fault>>,
    /// The widest rows that a scan has met.
    pub(super) row_bytes: watch::Receiver<u64>,
}

enum Peer {
    Local(Arc<CoordinatorLink>),
    /// The queue holds no more than the hub does: each filter and each split once.
    Remote(Url, mpsc::UnboundedSender<ToWorker>),
}

type Inbound = BoxStream<'static, Result<to_coordinator::Message, Fault>>;

impl Attempt {
    /// Returns once every worker knows the attempt, with the link for plan nodes that run here.
    pub(super) async fn open(
        id: &str,
        hub: Hub,
        workers: &[Url],
        channels: &Channels,
        runtime: &RuntimeEnv,
    ) -> Result<(Self, Arc<CoordinatorLink>), Fault> {
        let (link, messages) = CoordinatorLink::new(runtime).map_err(Fault::other)?;
        let mut peers = future::try_join_all(workers.iter().map(|worker| dial(id, worker, channels))).await?;
        peers.push((Peer::Local(link.clone()), UnboundedReceiverStream::new(messages).map(Ok).boxed()));
        let numbered =
            |(at, (peer, inbound)): (usize, (Peer, Inbound))| (peer, inbound.map(move |it| (at, it)).boxed());
        let (peers, inbound): (Vec<_>, SelectAll<_>) = peers.into_iter().enumerate().map(numbered).unzip();
        let (finish, finishing) = oneshot::channel();
        let (widths, row_bytes) = watch::channel(0);
        let task = SpawnedTask::spawn(serve(hub, peers, inbound, finishing, widths));
        Ok((Self { finish: Some(finish), task, row_bytes }, link))
    }

    /// Asks every process how its tasks ended. Only then is the result known to be complete, since a task
    /// that panics looks like one that has finished.
    pub(super) fn finish(&mut self) {
        self.finish.take();
    }

    /// Completes after [`Self::finish`], or sooner if the attempt fails.
    pub(super) async fn outcome(&mut self) -> Result<AttemptReport, Fault> {
        (&mut self.task).await.map_err(Fault::other)?
    }
}

async fn dial(id: &str, worker: &Url, channels: &Channels) -> Result<(Peer, Inbound), Fault> {
    let (sender, outbound) = mpsc::unbounded_channel();
    let mut request = Request::new(UnboundedReceiverStream::new(outbound));
    request.metadata_mut().insert(ATTEMPT_HEADER, id.parse().map_err(Fault::other)?);
    let channel = channels.to(worker).map_err(|error| Fault::lost(worker, &error.to_string()))?;
    let replies = ExchangeClient::new(channel).max_decoding_message_size(usize::MAX).open(request).await;
    let replies = replies.map_err(|status| Fault::lost(worker, status.message()))?.into_inner();
    let url = worker.clone();
    let inbound = replies.map(Some).chain(stream::iter([None])).map(move |reply| match reply {
        Some(Ok(reply)) => reply.message.ok_or_else(|| Fault::lost(&url, "it runs another version of Weir")),
        Some(Err(status)) => Err(Fault::lost(&url, status.message())),
        None => Err(Fault::lost(&url, "it closed its stream")),
    });
    Ok((Peer::Remote(worker.clone(), sender), inbound.boxed()))
}

async fn serve(
    mut hub: Hub,
    peers: Vec<Peer>,
    mut inbound: SelectAll<BoxStream<'static, (usize, Result<to_coordinator::Message, Fault>)>>,
    mut finishing: oneshot::Receiver<()>,
    widths: watch::Sender<u64>,
) -> Result<AttemptReport, Fault> {
    let (mut is_finishing, mut outcomes, mut failure) = (false, 0, None);
    let (mut files, mut are_heavy) = (NewFiles::default(), vec![false; peers.len()]);
    let (mut lookups, mut credentials) = (FuturesUnordered::new(), FuturesUnordered::new());
    while outcomes < peers.len() {
        let deadline = if is_finishing { None } else { hub.assign_ready_scans(Instant::now()) };
        lookups.extend(hub.lookups.drain(..).map(LookupRequest::answer));
        for (to, message) in hub.outbox.drain(..) {
            match to {
                Some(peer) => peers[peer].send(message),
                None => {
                    for peer in &peers {
                        peer.send(message.clone());
                    }
                }
            }
        }
        let timeout = future::OptionFuture::from(deadline.map(|at| tokio::time::sleep_until(at.into())));
        tokio::select! {
            Some((peer, message)) = inbound.next() => match message.map_err(|fault| Fault { was_heavy: are_heavy[peer], ..fault })? {
                to_coordinator::Message::RowBytes(bytes) => widths.send_modify(|widest| *widest = bytes.max(*widest)),
                to_coordinator::Message::Heavy(_) => are_heavy[peer] = true,
                to_coordinator::Message::RequestCredentials(request) => credentials.push(async move { (peer, answer_credentials(request).await) }),
                to_coordinator::Message::Keys(report) => hub.on_keys(report).map_err(Fault::other)?,
                to_coordinator::Message::RequestSplits(task_id) => hub.on_request(peer, task_id, Instant::now()).map_err(Fault::other)?,
                to_coordinator::Message::Outcome(mut outcome) if outcome.fault.is_empty() => {
                    failure = failure.or(outcome.failure.take());
                    files.0.append(&mut outcome.files);
                    hub.on_outcome(outcome);
                    outcomes += 1;
                }
                to_coordinator::Message::Outcome(mut outcome) => {
                    files.0.append(&mut outcome.files);
                    let place = if let Peer::Remote(url, _) = &peers[peer] { url.as_str() } else { "the coordinator" };
                    return Err(Fault::other(format!("at {place}, {}", outcome.fault)));
                }
            },
            _ = &mut finishing, if !is_finishing => {
                is_finishing = true;
                hub.outbox.push((None, to_worker::Message::Finish(Finish {})));
            }
            Some((scan, lookup)) = lookups.next() => hub.on_lookup(scan, lookup),
            Some((peer, reply)) = credentials.next() => peers[peer].send(to_worker::Message::Credentials(reply)),
            Some(()) = timeout => {}
            else => return Err(Fault::other("the exchange ended early")),
        }
    }
    Ok(AttemptReport { scans: hub.into_reports(), failure: failure.map(decode_failure), files })
}

impl Peer {
    fn send(&self, message: to_worker::Message) {
        match self {
            Self::Local(link) => link.deliver(message),
            // A failed send needs no handling: the loss of the worker shows on the inbound stream.
            Self::Remote(_, sender) => drop(sender.send(ToWorker { message: Some(message) })),
        }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        if let Self::Local(link) = self {
            link.close();
        }
    }
}

//! One client's connection: many requests in flight at once.
//!
//! A request is decoded and planned in the order that it arrived. It then runs as a future of this task, or as a task
//! of its own if it may take long. Replies go out as they become ready, many in one write.

use std::io;
use std::sync::Arc;

use futures_util::future::Either;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use orrery_core::{Attendance, Budget};
use orrery_net::Connection;

use crate::CassandraAdapter;
use crate::commands::Job;
use crate::error::{Error, Kind};
use crate::session::{Admitted, Session};
use crate::wire::response::{Body, Response};
use crate::wire::{EnvelopeReader, Header, ReadError};

/// Past either limit the connection is not read until some requests end.
const MAX_IN_FLIGHT: usize = 1024;
const MAX_IN_FLIGHT_BYTES: usize = 32 << 20;
/// Replies are sent, and their buffer given back, once they take this much.
const FLUSH_BYTES: usize = 256 << 10;
const EVENT_STREAM: i16 = -1;

pub async fn serve(adapter: &Arc<CassandraAdapter>, Connection { mut stream, peer }: Connection) -> io::Result<()> {
    let mut session = Session::new(adapter, peer);
    let mut reader = EnvelopeReader::new(session.limit_bytes());
    let (mut replies, mut scratch) = (Vec::new(), Vec::new());
    let (mut running, mut running_bytes, mut is_open) = (FuturesUnordered::new(), 0, true);
    let mut finished = Vec::new();
    while is_open || !running.is_empty() || !finished.is_empty() {
        // Whether every request that has arrived has been taken.
        let mut wants_input = false;
        while running.len() < MAX_IN_FLIGHT
            && running_bytes < MAX_IN_FLIGHT_BYTES
            && replies.len() < FLUSH_BYTES
            && !wants_input
        {
            match reader.next() {
                Ok(None) => wants_input = true,
                Ok(Some(envelope)) => match session.admit(&envelope).await {
                    Ok(Admitted::Running(job)) => {
                        running_bytes += envelope.body.len();
                        let budget = adapter.context.budget(&session.peer);
                        running.push(run(adapter, job, budget, envelope.header, envelope.body.len()));
                    }
                    Ok(Admitted::Answered(body)) => {
                        let starts = matches!(body, Body::Authenticate);
                        Response::from(body).encode(envelope.header, &mut replies);
                        if starts {
                            // What was agreed applies from the next message on.
                            stream.send(&std::mem::take(&mut replies)).await?;
                            reader.codec = session.codec();
                        }
                        reader.limit_bytes = session.limit_bytes();
                    }
                    Err(error) => Response::from(error).encode(envelope.header, &mut replies),
                },
                Err(ReadError::Io(error)) => return Err(error),
                Err(ReadError::Refused(header, error)) => {
                    Response::from(error).encode(header, &mut replies);
                    return stream.refuse(reader.codec.encode(&replies, &mut scratch)).await;
                }
            }
        }

        while replies.len() < FLUSH_BYTES
            && let Some((header, bytes, response)) = finished.pop().or_else(|| running.next().now_or_never().flatten())
        {
            running_bytes -= bytes;
            response.encode(header, &mut replies);
        }

        if replies.is_empty() {
            tokio::select! {
                biased;
                Some(done) = running.next() => finished.push(done),
                more = reader.fill(&mut stream), if is_open && wants_input => is_open = more?,
                change = session.next_event() => {
                    let header = Header { version: session.version, flags: 0, stream: EVENT_STREAM, opcode: 0 };
                    Response::from(Body::Event(change)).encode(header, &mut replies);
                }
            }
            continue;
        }

        // Requests go on while a slow client is written to, since others may be waiting for what they hold.
        {
            let mut sending = std::pin::pin!(stream.send(reader.codec.encode(&replies, &mut scratch)));
            loop {
                tokio::select! {
                    biased;
                    sent = &mut sending => break sent?,
                    Some(done) = running.next() => finished.push(done),
                }
            }
        }
        for buffer in [&mut replies, &mut scratch] {
            buffer.clear();
            buffer.shrink_to(2 * FLUSH_BYTES);
        }
    }
    stream.send(reader.codec.encode(&replies, &mut scratch)).await
}

fn run(
    adapter: &Arc<CassandraAdapter>,
    job: Job,
    budget: Budget,
    header: Header,
    bytes: usize,
) -> impl Future<Output = (Header, usize, Response)> {
    let response =
        if job.may_run_long() {
            let adapter = adapter.clone();
            let task = Attendance::spawn(async move { job.run(&adapter, budget).await });
            Either::Left(task.map(|ended| {
                ended.unwrap_or_else(|_| Error::new(Kind::Server, "The request failed unexpectedly").into())
            }))
        } else {
            Either::Right(job.run(adapter, budget))
        };
    response.map(move |response| (header, bytes, response))
}

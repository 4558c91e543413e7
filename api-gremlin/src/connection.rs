//! One connection: sign-in, then any number of requests at once.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use orrery_core::Attendance;
use orrery_net::{Connection, Context, Peer};
use tokio::sync::{Semaphore, mpsc};

use crate::auth::{self, User};
use crate::commands::delivery::Delivery;
use crate::commands::evaluation;
use crate::commands::job::Job;
use crate::commands::session::{self, Turn};
use crate::error::{Error, Fault, Result};
use crate::object::Text;
use crate::wire::{self, Cost, Driver, Envelope, Inbox, MAX_MESSAGE_BYTES, Outbox, Responder};

/// Beyond this many, a connection's further requests wait unread.
const MAX_REQUESTS_IN_FLIGHT: u32 = 256;
/// A request counts as one more in flight for each of these in its size.
const BYTES_PER_PERMIT: usize = 256 << 10;
const MAX_REQUESTS_BEFORE_SIGN_IN: usize = 4096;
const MAX_SESSIONS: usize = 256;
/// A request of this size is read on a thread that may block.
const LARGE_REQUEST_BYTES: usize = 64 << 10;
/// Drivers open their sockets early, and sign in only with the first request.
const IDLE_BEFORE_SIGN_IN: Duration = Duration::from_secs(60 * 60);
/// How long requests may go on after their connection has closed.
const GRACE: Duration = Duration::from_secs(2);

/// What the requests of one signed-in connection share.
pub struct Client {
    pub context: Arc<Context>,
    pub peer: Arc<Peer>,
    pub user: User,
    pub outbox: Arc<Outbox>,
    pub driver: Driver,
}

pub async fn serve(Connection { stream, peer }: Connection, context: Arc<Context>) -> io::Result<()> {
    let (mut inbox, outbox, user_agent) = wire::accept(stream).await?;
    let Some((user, held)) = sign_in(&mut inbox, &outbox, &peer, &context).await? else { return Ok(()) };
    let driver = Driver::of(&user_agent);
    let client = Arc::new(Client { context, peer, user, outbox, driver });
    let in_flight = Arc::new(Semaphore::new(MAX_REQUESTS_IN_FLIGHT as usize));
    let mut dispatcher = Dispatcher { client, in_flight: in_flight.clone(), sessions: HashMap::default() };
    let served = async move {
        for request in held {
            dispatcher.dispatch(request).await;
        }
        while let Some(message) = inbox.next(|| {}).await? {
            dispatcher.dispatch(Envelope::open(message)).await;
        }
        Ok(())
    };
    let served = served.await;
    _ = tokio::time::timeout(GRACE, in_flight.acquire_many(MAX_REQUESTS_IN_FLIGHT)).await;
    served
}

/// Challenges the first request, and holds it and any that follow until the client has signed in.
async fn sign_in(
    inbox: &mut Inbox,
    outbox: &Outbox,
    peer: &Peer,
    context: &Context,
) -> io::Result<Option<(User, Vec<Envelope>)>> {
    let (mut held, mut held_bytes) = (Vec::<Envelope>::new(), 0);
    let keep_open = || peer.extend_sign_in(IDLE_BEFORE_SIGN_IN);
    keep_open();
    while let Some(message) = inbox.next(keep_open).await? {
        let message_bytes = message.payload.len();
        let request = Envelope::open(message);
        let (refused, error) = match request.args_bytes() {
            Err(error) => (vec![request], error),
            Ok(_) if request.op == "authentication" => match auth::sign_in(&request, &context.account) {
                Ok((user, credential)) => {
                    peer.signed_in(credential);
                    return Ok(Some((user, held)));
                }
                Err(error) => {
                    peer.sign_in_failed().await;
                    held_bytes = 0;
                    (if held.is_empty() { vec![request] } else { std::mem::take(&mut held) }, error)
                }
            },
            Ok(_) if held.len() >= MAX_REQUESTS_BEFORE_SIGN_IN || held_bytes + message_bytes > MAX_MESSAGE_BYTES => {
                (vec![request], Error::new(Fault::Unauthorized, "Too many requests are waiting for the sign-in"))
            }
            Ok(_) => {
                if held.is_empty() {
                    outbox.send(&[Responder::new(&request, false, Driver::default()).challenge()]).await?;
                }
                held_bytes += message_bytes;
                held.push(request);
                continue;
            }
        };
        let refusal = |request| Responder::new(request, false, Driver::default()).failure(&error, Cost::default());
        outbox.send(&refused.iter().map(refusal).collect::<Vec<_>>()).await?;
    }
    Ok(None)
}

struct Dispatcher {
    client: Arc<Client>,
    in_flight: Arc<Semaphore>,
    /// A session takes its requests in turn. It ends with its connection.
    sessions: HashMap<Text, mpsc::UnboundedSender<Turn>>,
}

impl Dispatcher {
    async fn dispatch(&mut self, request: Envelope) {
        // Requests that were sent together may each have been answered with the credentials.
        if request.op == "authentication" {
            return;
        }
        let bytes = request.args_bytes().unwrap_or(0);
        let permit = self.in_flight.clone().acquire_many_owned(1 + (bytes / BYTES_PER_PERMIT) as u32).await;
        let permit = permit.expect("the semaphore is never closed");
        let delivery = Delivery::new(&request, self.client.clone());
        if request.processor == "session" {
            return match self.session_turn(&request, &delivery).await {
                Ok((session, job)) => _ = session.send(Turn { job, delivery, _permit: permit }),
                Err(error) => delivery.finish(Err(error)).await,
            };
        }
        Attendance::spawn(async move {
            let mut delivery = delivery;
            let outcome = match read(&request, &delivery).await {
                Ok(job) => evaluation::run_alone(&job, &mut delivery).await,
                Err(error) => Err(error),
            };
            delivery.finish(outcome).await;
            drop(permit);
        });
    }

    async fn session_turn(
        &mut self,
        request: &Envelope,
        delivery: &Delivery,
    ) -> Result<(mpsc::UnboundedSender<Turn>, Job)> {
        let job = read(request, delivery).await?;
        let name = job
            .session
            .clone()
            .ok_or_else(|| Error::new(Fault::BadRequest, "A request in a session needs the argument 'session'"))?;
        let session = match self.sessions.remove(&name) {
            Some(session) => session,
            None if self.sessions.len() < MAX_SESSIONS => session::start(),
            None => {
                return Err(Error::new(
                    Fault::BadRequest,
                    format!("A connection may have at most {MAX_SESSIONS} sessions"),
                ));
            }
        };
        if request.op != "close" {
            self.sessions.insert(name, session.clone());
        }
        Ok((session, job))
    }
}

async fn read(request: &Envelope, delivery: &Delivery) -> Result<Job> {
    let read = || Job::read(request, &delivery.client.user, delivery.dialect);
    if request.args_bytes()? < LARGE_REQUEST_BYTES {
        read()
    } else {
        delivery.client.context.store.blocking(read).await
    }
}

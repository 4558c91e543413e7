//! Keeps the server answering, and able to stop, beside a request that computes without ever checking its budget.
//!
//! Such a request is a bug, and holds one worker. While it does, tokio's other workers may all be asleep with nobody
//! watching the sockets, so a thread of its own wakes one now and then. If every worker is held, that thread also
//! closes the store and ends the process when it is told to stop.

use std::{io, time::Duration};

use orrery_core::Store;
use tokio::{runtime, sync::oneshot};

const NUDGE_INTERVAL: Duration = Duration::from_millis(100);
const STOP_PATIENCE: Duration = Duration::from_secs(8);

/// Drop it once the stop has got as far as closing the store.
pub struct Watchdog {
    _dismissal: oneshot::Sender<()>,
}

impl Watchdog {
    pub fn start(store: Store) -> io::Result<Watchdog> {
        let (workers, (dismissal, dismissed)) = (runtime::Handle::current(), oneshot::channel());
        let watch = move || {
            let own = runtime::Builder::new_current_thread().enable_all().build()?;
            own.block_on(async {
                let stop = stop_signal()?;
                let overdue = async {
                    stop.await;
                    tokio::time::sleep(STOP_PATIENCE).await;
                };
                tokio::select! {
                    _ = dismissed => return io::Result::Ok(()),
                    () = nudge(&workers) => {}
                    () = overdue => {}
                }
                tracing::warn!("requests that do not end are holding up the stop, and are abandoned");
                _ = tokio::time::timeout(STOP_PATIENCE, store.close()).await;
                std::process::exit(0)
            })
        };
        std::thread::Builder::new().name("watchdog".into()).spawn(watch)?;
        Ok(Watchdog { _dismissal: dismissal })
    }
}

async fn nudge(workers: &runtime::Handle) {
    loop {
        tokio::time::sleep(NUDGE_INTERVAL).await;
        _ = workers.spawn(async {}).await;
    }
}

/// Catches the signals from now on, so that one which arrives during start-up still stops the server cleanly.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) = (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_close()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

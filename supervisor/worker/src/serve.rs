//! Accepting clients, and exiting when there have been none, and no session, for a while.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use pinfold_sandbox::Launcher;
use pinfold_sys::{Pollable, passing, peer};
use tokio::io::Interest;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, watch};

use crate::{Worker, connection, inherited_limits, replacement, shutdown};

/// Keeps a lack of descriptors from becoming a busy loop.
const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(100);

/// How long a worker that has lost its launcher has, to put the ends of its sessions on record.
const TO_SETTLE: Duration = Duration::from_secs(3);

/// How long a worker that is shutting down waits for its clients to take their last output.
const FOR_LAST_OUTPUT: Duration = Duration::from_secs(3);

type Door = std::os::unix::net::UnixListener;

/// Counts what keeps the worker from exiting.
#[derive(Default)]
pub(crate) struct Business(watch::Sender<usize>);

pub(crate) struct Busy(watch::Sender<usize>);

impl Business {
    pub(crate) fn begin(&self) -> Busy {
        self.0.send_modify(|count| *count += 1);
        Busy(self.0.clone())
    }

    pub(crate) fn changes(&self) -> watch::Receiver<usize> {
        self.0.subscribe()
    }

    pub(crate) async fn none_for(&self, idle: Duration) {
        let mut count = self.0.subscribe();
        loop {
            let _ = count.wait_for(|count| *count == 0).await;
            if idle.is_zero() || tokio::time::timeout(idle, count.changed()).await.is_err() {
                return;
            }
        }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

/// `doors` are the further sockets on which the user's other workers call.
pub(crate) async fn run(
    worker: &Arc<Worker>,
    main: Door,
    mut doors: mpsc::UnboundedReceiver<Door>,
    handover: bool,
    idle: Duration,
) -> io::Result<()> {
    let signalled = shutdown::catch_signals()?;
    let sessions_stopped = async {
        let notice = tokio::select! {
            notice = signalled => notice,
            notice = inherited_limits::until_cpu_time_runs_out(worker) => notice,
        };
        shutdown::stop_sessions(worker, notice).await;
    };
    let others = worker.clone();
    tokio::spawn(async move {
        while let Some(door) = doors.recv().await {
            tokio::spawn(accept(others.clone(), door, false));
        }
    });
    let given_up = async {
        // What kept it from launching may be mended by the next try, with a new worker.
        if worker.launcher.as_deref().map_or(true, Launcher::is_impaired) {
            let _ = tokio::time::timeout(idle, worker.business.0.subscribe().changed()).await;
            return worker.business.none_for(Duration::ZERO).await;
        }
        tokio::select! {
            () = worker.business.none_for(idle) => {}
            () = replacement::until_replaced(worker) => worker.business.none_for(Duration::ZERO).await,
        }
    };
    tokio::select! {
        failed = accept(worker.clone(), main, handover) => failed?,
        // Its sessions are dead, and a client that only watches must not keep the next worker away.
        () = launcher_died(worker) => {
            let _ = tokio::time::timeout(TO_SETTLE, worker.business.none_for(Duration::ZERO)).await;
            return Ok(());
        }
        // The socket is closed by now, so the next client starts a new worker.
        () = sessions_stopped => {
            worker.shutdown.finish().await;
            let _ = tokio::time::timeout(FOR_LAST_OUTPUT, worker.business.none_for(Duration::ZERO)).await;
            return Ok(());
        }
        () = given_up => {}
    }
    // A client that was still waiting to be accepted starts the next worker.
    worker.business.none_for(Duration::ZERO).await;
    Ok(())
}

async fn accept(worker: Arc<Worker>, door: Door, handover: bool) -> io::Result<()> {
    door.set_nonblocking(true)?;
    let door = UnixListener::from_std(door)?;
    loop {
        match door.accept().await {
            Ok((stream, _)) => {
                drop(tokio::spawn(serve(worker.business.begin(), worker.clone(), stream, handover)))
            }
            Err(_) => tokio::time::sleep(PAUSE_AFTER_FAULT).await,
        }
    }
}

async fn launcher_died(worker: &Worker) {
    let watched =
        worker.launcher.as_ref().map(|l| l.as_fd().try_clone_to_owned().and_then(Pollable::new));
    match watched {
        Ok(Ok(launcher)) => drop(launcher.readable().await),
        _ => std::future::pending().await,
    }
}

async fn serve(
    _busy: Busy,
    worker: Arc<Worker>,
    mut stream: UnixStream,
    handover: bool,
) -> io::Result<()> {
    // This worker is about to exit. A client that gets no greeting tries again, and finds the next.
    if worker.shutdown.has_begun() && worker.sessions.running().is_empty() {
        return Ok(());
    }
    // The daemon vouches for one who called by the bus.
    let mut vouched = [0];
    if handover {
        let (_, mut sent) =
            stream.async_io(Interest::READABLE, || passing::receive(&stream, &mut vouched)).await?;
        let client =
            std::os::unix::net::UnixStream::from(sent.pop().ok_or(io::ErrorKind::InvalidData)?);
        client.set_nonblocking(true)?;
        stream = UnixStream::from_std(client)?;
    }
    // The socket's directory says the same, but it may not be one that pinfold made.
    match if vouched == [1] { worker.account.uid } else { peer::ids(&stream)?.0 } {
        uid if uid == worker.account.uid || uid == 0 => {
            connection::serve(worker, stream, uid).await
        }
        _ => Err(io::ErrorKind::PermissionDenied.into()),
    }
}

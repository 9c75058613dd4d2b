//! Accepting clients, and exiting when there have been none, and no session, for a while.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use pinfold_sandbox::Launcher;
use pinfold_sys::{Pollable, passing, peer};
use tokio::io::Interest;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;

use crate::activity::ActivityGuard;
use crate::diagnostics::Fault;
use crate::worker::Worker;
use crate::{inherited_limits, rpc, shutdown};

/// Keeps a lack of descriptors from becoming a busy loop.
const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(100);

/// How long a worker that has lost its launcher has, to put the ends of its sessions on record.
const TO_SETTLE: Duration = Duration::from_secs(3);

/// How long a worker that is shutting down waits for its clients to take their last output.
const FOR_LAST_OUTPUT: Duration = Duration::from_secs(3);

type StdListener = std::os::unix::net::UnixListener;

/// `listeners` are the further sockets on which the user's other workers call.
pub(crate) async fn run(
    worker: &Arc<Worker>,
    main: StdListener,
    mut listeners: mpsc::UnboundedReceiver<StdListener>,
    handover: bool,
    idle: Duration,
) -> io::Result<()> {
    let signalled = shutdown::catch_signals()?;
    let sessions_stopped = async {
        let notice = tokio::select! {
            notice = signalled => notice,
            notice = inherited_limits::until_cpu_time_runs_out(|| worker.make_way()) => notice,
        };
        let jobs = worker.sessions.running().iter().map(|session| session.job.clone()).collect();
        worker.shutdown.stop(notice, jobs).await;
    };
    let others = worker.clone();
    tokio::spawn(async move {
        while let Some(listener) = listeners.recv().await {
            tokio::spawn(accept(others.clone(), listener, false));
        }
    });
    let given_up = async {
        // What kept it from launching may be mended by the next try, with a new worker.
        if worker.services.launcher.as_deref().map_or(true, Launcher::is_impaired) {
            // It stays for one client, who is told why, or until it has been idle for long enough.
            let _ = tokio::time::timeout(idle, worker.services.activity.changes().changed()).await;
            return worker.services.activity.none_for(Duration::ZERO).await;
        }
        tokio::select! {
            () = worker.services.activity.none_for(idle) => {}
            () = worker.until_replaced() => worker.services.activity.none_for(Duration::ZERO).await,
        }
    };
    tokio::select! {
        failed = accept(worker.clone(), main, handover) => failed?,
        // Its sessions are dead, and a client that only watches must not keep the next worker away.
        () = launcher_died(worker) => {
            Fault::new("go on", "the launcher has died");
            // Whatever is not done by then, the next worker finishes.
            let _ = tokio::time::timeout(TO_SETTLE, worker.services.activity.none_for(Duration::ZERO)).await;
            return Ok(());
        }
        // The socket is closed by now, so the next client starts a new worker.
        () = sessions_stopped => {
            worker.shutdown.finish().await;
            // A client that is slower than this is left behind.
            let _ = tokio::time::timeout(FOR_LAST_OUTPUT, worker.services.activity.none_for(Duration::ZERO)).await;
            return Ok(());
        }
        () = given_up => {}
    }
    // A client that was still waiting to be accepted starts the next worker.
    worker.services.activity.none_for(Duration::ZERO).await;
    Ok(())
}

async fn accept(worker: Arc<Worker>, listener: StdListener, handover: bool) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(listener)?;
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(serve(
                worker.services.activity.begin(),
                worker.clone(),
                stream,
                handover,
            ))),
            Err(error) => {
                Fault::new("accept a client", error);
                tokio::time::sleep(PAUSE_AFTER_FAULT).await;
            }
        }
    }
}

async fn launcher_died(worker: &Worker) {
    let watched = worker
        .services
        .launcher
        .as_ref()
        .map(|l| l.as_fd().try_clone_to_owned().and_then(Pollable::new));
    match watched {
        Ok(Ok(launcher)) => drop(launcher.readable().await),
        _ => std::future::pending().await,
    }
}

async fn serve(
    _busy: ActivityGuard,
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
    match if vouched == [1] { worker.services.account.uid } else { peer::ids(&stream)?.0 } {
        uid if uid == worker.services.account.uid || uid == 0 => {
            rpc::serve(worker, stream, uid).await
        }
        _ => Err(io::ErrorKind::PermissionDenied.into()),
    }
}

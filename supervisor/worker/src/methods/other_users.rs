//! Root's worker asking the other users' workers, to list and to stop their sessions.
//!
//! Each of those is its user's to tamper with, so what it says is bounded and is taken as a claim.

use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use pinfold_policy::{Refusal, printable};
use pinfold_protocol::{Failure, Found, ListSessions, Listed, Method, Session, Terminate, varlink};
use pinfold_records::SessionId;
use pinfold_sys::passing;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::task::JoinSet;

use crate::job::GRACE;
use crate::worker::Worker;

const PATIENCE: Duration = Duration::from_secs(3);
const LONGEST_REPLY: u64 = 16 << 20;

/// Their running sessions. For anyone but root under the daemon, there are none.
pub(super) async fn list(worker: &Worker) -> Listed {
    let mut asked = JoinSet::new();
    let sockets =
        worker.other_users.iter().filter_map(|directory| std::fs::read_dir(directory).ok());
    for socket in sockets.flatten().flatten() {
        if let Some(uid @ 1..) =
            socket.file_name().to_str().and_then(|name| name.parse::<u32>().ok())
        {
            asked.spawn(async move {
                (uid, call(socket.path(), &ListSessions::default(), PATIENCE).await)
            });
        }
    }
    let mut listed = Listed::default();
    for (uid, answer) in asked.join_all().await {
        match answer {
            Ok(Ok(Listed { mut sessions, .. })) => {
                sessions.iter_mut().for_each(|session| session.uid = uid);
                listed.sessions.append(&mut sessions);
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {}
            _ => listed.notices.push(format!("the worker of user {uid} did not list its sessions")),
        }
    }
    listed
}

/// What root is told of a session that is not its own. `own` says that root has none by that name.
pub(super) async fn explain(worker: &Worker, wanted: &str, own: Refusal) -> Refusal {
    let Listed { sessions, notices, .. } = list(worker).await;
    let Some(Session { id, uid, .. }) = sessions.iter().find(|it| is_called(it, wanted)) else {
        if let Some(silence) = notices.first() {
            return cannot_tell(wanted, silence);
        }
        let cause = format!(
            "root has no session `{:.80}`, and no other user is running one",
            printable(wanted)
        );
        let fix = format!(
            "{}; of another user's that has ended, root may read: pinfold audit show --user USER ID",
            own.fix
        );
        return Refusal::new(cause, fix);
    };
    let id = format!("{:.80}", printable(id));
    Refusal::new(
        format!(
            "session {id} is user {uid}'s, and root may only list it, stop it and read its audit log"
        ),
        format!("use `pinfold ps`, `pinfold stop {id}` or `pinfold audit show --user {uid} {id}`"),
    )
}

fn cannot_tell(wanted: &str, silence: &str) -> Refusal {
    Refusal::new(
        format!(
            "cannot tell whether another user is running `{:.80}`: {silence}",
            printable(wanted)
        ),
        "try again, or kill that worker, which ends all of its sessions",
    )
}

fn is_called(session: &Session, wanted: &str) -> bool {
    session.name.as_deref() == Some(wanted)
        || (!wanted.is_empty() && session.id.starts_with(wanted))
}

/// `None` if no other user has such a session.
pub(super) async fn terminate(
    worker: &Worker,
    request: &Terminate,
) -> Option<Result<Found, Failure>> {
    let (wanted, grace_seconds) = (request.session.as_str(), request.grace_seconds);
    let Listed { mut sessions, notices, .. } = list(worker).await;
    // One user must not shield another's session by claiming its id, so all that do are stopped.
    let is_exact = SessionId::parse(wanted).is_some() && sessions.iter().any(|it| it.id == wanted);
    sessions.retain(|it| if is_exact { it.id == wanted } else { is_called(it, wanted) });
    if sessions.is_empty() {
        return notices.first().map(|silence| Err(cannot_tell(wanted, silence).into()));
    }
    if sessions.len() > 1 && !is_exact {
        return Some(Err(Refusal::new(
            "several users have a session by that name",
            "give its whole id, from `pinfold ps`",
        )
        .into()));
    }
    sessions.dedup_by_key(|session| session.uid);
    let mut outcome = None;
    for session in sessions {
        let (uid, socket) =
            (session.uid, worker.other_users.as_ref()?.join(session.uid.to_string()));
        let patience = grace_seconds.map_or(GRACE, |span| span.0) + GRACE + PATIENCE;
        let stopped = call(
            socket,
            &Terminate { context: None, session: session.id, grace_seconds },
            patience,
        )
        .await;
        let stopped = stopped.unwrap_or_else(|error| {
            let cause = format!("the worker of user {uid} did not stop it: {error}");
            Err(Refusal::new(cause, "kill that worker, which ends all of its sessions").into())
        });
        outcome = outcome.filter(Result::is_err).or(Some(stopped));
    }
    outcome
}

/// Hands a worker a connection, as the daemon would, and makes one call on it.
async fn call<M: Method>(
    socket: PathBuf,
    parameters: &M,
    patience: Duration,
) -> io::Result<Result<M::Reply, Failure>> {
    let exchange = async {
        let (mut ours, theirs) = UnixStream::pair()?;
        passing::send(UnixStream::connect(socket).await?, &[0], &[theirs.as_fd()])?;
        drop(theirs);
        ours.write_all(&varlink::call(parameters)).await?;
        let mut reply = Vec::new();
        BufReader::new(ours).take(LONGEST_REPLY).read_until(0, &mut reply).await?;
        let reply = varlink::read_reply(&reply).ok_or(io::ErrorKind::InvalidData)?;
        Ok(reply.map(|reply| reply.parameters))
    };
    tokio::time::timeout(patience, exchange).await?
}

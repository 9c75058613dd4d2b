//! Serving `pinfold ask`, by which a session requests a path or a host.
//!
//! Anything in the session can call it, and can lie. All that it can bring about is a question for the user.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pinfold_planner::{check_path, may_ask_for, parse_rule};
use pinfold_policy::network::{Class, HostRule, Mode};
use pinfold_policy::{Access, FsCache};
use pinfold_protocol::ask::{self, Ask, LARGEST_REQUEST, LONGEST_REASON, Verdict};
use pinfold_records::AuditEvent;
use pinfold_workspace::HostFiles;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::Session;
use super::access_request::AccessRequest;
use crate::approvals::{Patience, State, quote};
use crate::blocking::blocking;
use crate::grant::Subject;

/// So many requests are heard in this time. One that is refused unasked counts too, since it shows something
/// of the host.
const MOST_REQUESTS: (usize, Duration) = (10, Duration::from_secs(10 * 60));

/// Further connections wait in the kernel's queue.
const MOST_AT_ONCE: usize = 16;

const TO_SPEAK: Duration = Duration::from_secs(5);

/// Serves until it is dropped.
pub(super) async fn serve(
    session: Arc<Session>,
    listener: std::net::TcpListener,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let mut heard: VecDeque<Instant> = VecDeque::new();
    let mut askers = JoinSet::new();
    loop {
        while askers.try_join_next().is_some() {}
        if askers.len() == MOST_AT_ONCE {
            askers.join_next().await;
        }
        let (asker, _) = listener.accept().await?;
        heard.retain(|then| then.elapsed() < MOST_REQUESTS.1);
        let is_heard = heard.len() < MOST_REQUESTS.0;
        heard.extend(is_heard.then(Instant::now));
        askers.spawn(answer(session.clone(), asker, is_heard));
    }
}

async fn answer(session: Arc<Session>, mut asker: TcpStream, is_heard: bool) -> io::Result<()> {
    let (from, mut to) = asker.split();
    let mut from = BufReader::new(from.take(LARGEST_REQUEST));
    let mut line = Vec::new();
    timeout(TO_SPEAK, from.read_until(b'\n', &mut line)).await??;
    let outcome = match serde_json::from_slice(&line) {
        _ if !is_heard => Err(
            "this session has asked too often; go on without it, or tell the user what you need"
                .into(),
        ),
        // The asker says nothing more, so a read ends when it has gone.
        Ok(ask) => session.hear(ask, from.read_u8()).await,
        Err(_) => Err("that is not a request".into()),
    };
    let verdict = Verdict { granted: outcome.is_ok(), text: outcome.unwrap_or_else(|why| why) };
    let line = format!("{}\n", serde_json::to_string(&verdict)?);
    timeout(TO_SPEAK, to.write_all(line.as_bytes())).await?
}

impl Session {
    /// Returns what the asker is told of a yes, or of a no.
    async fn hear(
        self: &Arc<Self>,
        Ask { subject, reason }: Ask,
        gone: impl Future,
    ) -> Result<String, String> {
        if !self.may_ask {
            return Err("nobody can be asked: this session is unattended; go on without it".into());
        }
        if reason
            .as_ref()
            .is_some_and(|it| it.chars().count() > LONGEST_REASON || it.contains('\n'))
        {
            return Err(format!("a reason is one line of at most {LONGEST_REASON} characters"));
        }
        let session = self.clone();
        let (subject, spelling) = blocking(move || session.check_request(subject)).await?;
        let text = match &subject {
            Subject::Host(rule) if self.egress.allows(rule) => {
                return Ok("that host is allowed already".into());
            }
            Subject::Path(path, access) if self.has_access(path, *access) => {
                return Ok("this session has that already".into());
            }
            Subject::Host(rule) => {
                format!("the session asks to reach a host\n  {rule}    {}", self.purpose_of(rule))
            }
            Subject::Path(path, _) => {
                let name = quote("path", &self.caller.show(path));
                format!(
                    "the session asks to {} outside its project{name}",
                    subject.kind().replace("write", "read and write")
                )
            }
        };
        let words = reason.as_ref().map(|reason| quote("in its own words", reason));
        let text = format!("{}{}", text.trim_end(), words.unwrap_or_default());
        let request =
            AccessRequest { subjects: vec![subject], spelling, rule: "ask", reason, text };
        match self.request_access(request, Patience::UntilItLapses, gone).await {
            Ok(State::Approved(..)) => Ok("the user has allowed it, and it works now".into()),
            Ok(State::Rejected) => Err("the user said no; do not ask for it again".into()),
            Ok(State::Pending | State::Void) => Err("nobody answered within five minutes".into()),
            Err(refusal) => {
                // Its cause may name what lies outside, so only the user gets that.
                self.job.tell(refusal.to_string());
                Err("it cannot be granted now; the user has been told why".into())
            }
        }
    }

    /// Also returns how a path was named. Blocks.
    fn check_request(&self, subject: ask::Subject) -> Result<(Subject, Option<PathBuf>), String> {
        let (path, access) = match subject {
            ask::Subject::Host(text) => return Ok((Subject::Host(self.check_host(&text)?), None)),
            ask::Subject::Read(path) => (PathBuf::from(path.0), Access::Read),
            ask::Subject::Write(path) => (PathBuf::from(path.0), Access::Write),
        };
        if let Some(why) = self.why_paths_are_fixed() {
            return Err(format!("this session can be given no further path: {why}"));
        }
        let fs_cache = FsCache::new(&HostFiles);
        let plan = self.plan();
        let real =
            self.context_now(&fs_cache).ok().filter(|_| path.is_absolute()).and_then(|context| {
                let real =
                    check_path(&path, access, &context.caller, &context.protected, &fs_cache)
                        .ok()?
                        .real;
                let is_allowed = || {
                    context
                        .judge(&Subject::Path(real.clone(), access).ceiling_request(), &fs_cache)
                        .is_ok()
                };
                let is_fit = self.has_access(&real, access)
                    || (is_allowed()
                        && may_ask_for(
                            &real,
                            access,
                            &plan,
                            &self.first_request.profile,
                            &context,
                            &fs_cache,
                        ));
                is_fit.then_some(real)
            });
        // One answer for every cause tells the session the least about the host.
        let real = real.ok_or_else(|| {
            let cause = self.records.redact(&format!("the session may not ask for {:.1000}", path.display().to_string()));
            self.records.queue(AuditEvent::RequestRefused { cause });
            "a session cannot ask for that: it does not exist, may hold secrets, or has files that run outside\n  \
             check the path, or ask for something narrower; or the user can grant it with `pinfold allow`"
        })?;
        Ok((Subject::Path(real, access), Some(path)))
    }

    fn check_host(&self, text: &str) -> Result<HostRule, String> {
        let rule = parse_rule(text).map_err(|refusal| refusal.to_string())?;
        // Such an address may be a cloud's metadata service, which hands out credentials.
        let is_too_near = rule
            .addresses()
            .into_iter()
            .any(|it| Class::of(it) == Class::Local && !it.is_loopback());
        if rule.to_string().starts_with('*') || is_too_near {
            return Err("a session cannot ask for that; name one host".into());
        }
        if self.egress.mode() == Mode::Off {
            return Err("this session's network is off".into());
        }
        let judged =
            self.services.judge(&Subject::Host(rule.clone()).ceiling_request(), &self.caller);
        judged
            .map(|_| rule)
            .map_err(|_| "the administrator's policy does not allow that host".into())
    }
}

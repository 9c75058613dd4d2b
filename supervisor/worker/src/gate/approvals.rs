//! Asking a session's owner about a call, and the token that a yes makes.
//!
//! A request and its token are the worker's, and on record. They outlast the hook, so a call that is
//! made again finds the answer that came too late for it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use pinfold_bus::Desktop;
use pinfold_manifest::Decision;
use pinfold_planner::APPROVAL_LAPSE;
use pinfold_policy::{Refusal, printable};
use pinfold_protocol::Approval;
use pinfold_records::AuditEvent;
use pinfold_sys::lock;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::{Gate, GateContext};
use crate::blocking::blocking;
use crate::job::Question;

/// A session must not be able to bury its owner.
const MOST_OPEN: usize = 8;

/// Nobody can consent to what has scrolled away, or to what a notification has cut off.
const ON_A_TERMINAL: (usize, usize) = (200, 16 << 10);
const IN_A_NOTIFICATION: (usize, usize) = (5, 300);

/// With its mark, a row fits a terminal of 80 columns.
const WIDTH: usize = 74;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Pending,
    /// Until then.
    Approved(Instant),
    Rejected,
    /// Spent, or no longer about any call that can be made.
    Void,
}

pub(super) struct Request {
    shown: Approval,
    /// The hash of all that it is bound to.
    binding: String,
    tainted: bool,
    deadline: Instant,
    state: watch::Sender<State>,
    /// It is set by the one answer that counts, before that is audited.
    is_answered: AtomicBool,
}

#[derive(Default)]
pub(super) struct Approvals {
    /// Those that are pending or approved, and how many there have been.
    open: Mutex<(Vec<Arc<Request>>, u64)>,
}

impl Approvals {
    fn with_open<T>(&self, work: impl FnOnce(&mut Vec<Arc<Request>>, &mut u64) -> T) -> T {
        let ((open, count), now) = (&mut *lock(&self.open), Instant::now());
        open.retain(|request| request.is_open(now));
        work(open, count)
    }

    pub(super) fn pending(&self) -> Vec<Approval> {
        self.with_open(|open, _| {
            open.iter()
                .filter(|request| request.is_pending())
                .map(|request| request.shown.clone())
                .collect()
        })
    }

    /// Blocks. The answer is on record before it counts.
    pub(super) fn answer(
        &self,
        context: &GateContext,
        id: &str,
        approved: bool,
        by: &'static str,
    ) -> Result<Approval, Refusal> {
        let gone = || {
            Refusal::new(
                format!("no request `{:.40}` is waiting", printable(id)),
                "it has been answered, or has lapsed; `pinfold approvals` lists the rest",
            )
        };
        let request = self
            .with_open(|open, _| {
                open.iter().find(|request| request.shown.id == id && request.is_pending()).cloned()
            })
            .filter(|request| !request.is_answered.swap(true, SeqCst))
            .ok_or_else(gone)?;
        let audited = context.records.write_or_refuse(AuditEvent::Approval {
            request: id.into(),
            approved,
            by,
        });
        audited.inspect_err(|_| request.is_answered.store(false, SeqCst))?;
        let answer = if approved {
            State::Approved(Instant::now() + APPROVAL_LAPSE)
        } else {
            State::Rejected
        };
        let was_pending = request.state.send_if_modified(|state| {
            (*state == State::Pending).then(|| *state = answer).is_some()
        });
        was_pending.then(|| request.shown.clone()).ok_or_else(gone)
    }

    /// Spends the token for this very call, and returns its id. One that was given for the same action
    /// with other arguments, and that no call waits for, is void: the call has drifted.
    pub(super) fn spend(&self, binding: &str, action: Option<&str>) -> Option<String> {
        self.with_open(|open, _| {
            let tokens = open.iter().filter(|request| !request.is_pending());
            let spent = tokens.clone().find(|token| token.binding == binding);
            // Each call that waits holds its request.
            let has_drifted = |token: &&Arc<Request>| {
                Some(&*token.shown.action) == action && Arc::strong_count(token) == 1
            };
            for token in tokens.filter(|token| spent.is_none() && has_drifted(token)).chain(spent) {
                token.state.send_replace(State::Void);
            }
            spent.map(|token| token.shown.id.clone())
        })
    }

    pub(super) fn void_those_from_before_the_taint(&self) {
        self.with_open(|open, _| {
            for request in open.iter().filter(|request| !request.tainted) {
                request.state.send_replace(State::Void);
            }
        });
    }

    /// The request for this call. A new one is given to `record`. Calls come here one at a time.
    pub(super) fn request(
        &self,
        context: &GateContext,
        binding: String,
        tainted: bool,
        tool: &str,
        decision: &Decision,
        record: impl FnOnce(&str) -> Result<(), Refusal>,
    ) -> Result<Arc<Request>, Refusal> {
        let (known, is_full, number) = self.with_open(|open, count| {
            (
                open.iter().find(|request| request.binding == binding).cloned(),
                open.len() >= MOST_OPEN,
                *count + 1,
            )
        });
        if let Some(known) = known {
            return Ok(known);
        }
        if is_full {
            return Err(Refusal::new(
                format!("{MOST_OPEN} calls are already waiting for the user"),
                "wait",
            ));
        }
        let (id, action) = (
            format!("{}-{number}", context.records.id),
            decision.action.clone().unwrap_or_default(),
        );

        let shown = Approval {
            id,
            session: context.records.id.to_string(),
            text: describe(&action, tool, decision),
            tool: tool.into(),
            action,
            rule: decision.rule.clone(),
            arguments: decision.arguments.clone(),
            expires: humantime::format_rfc3339_seconds(SystemTime::now() + APPROVAL_LAPSE)
                .to_string(),
        };
        let request = Arc::new(Request {
            shown,
            binding,
            tainted,
            deadline: Instant::now() + APPROVAL_LAPSE,
            state: watch::Sender::new(State::Pending),
            is_answered: AtomicBool::new(false),
        });
        self.with_open(|open, count| (open.push(request.clone()), *count = number));
        // Whoever hears of it must find it listed.
        record(&request.shown.id)
            .inspect_err(|_| request.state.send_modify(|state| *state = State::Void))?;
        Ok(request)
    }
}

impl Request {
    fn is_pending(&self) -> bool {
        *self.state.borrow() == State::Pending
    }

    fn is_open(&self, now: Instant) -> bool {
        match *self.state.borrow() {
            State::Pending => now < self.deadline,
            State::Approved(until) => now < until,
            State::Rejected | State::Void => false,
        }
    }

    /// Returns when the call is to be decided again, or with what the model is told of a no.
    pub(super) async fn wait(&self, gate: &Arc<Gate>) -> Result<(), &'static str> {
        let context = &gate.context;
        let mut state = self.state.subscribe();
        let answered =
            async { state.wait_for(|state| *state != State::Pending).await.map(|state| *state) };
        let asking = async {
            let (approved, by) = tokio::select! {
                answer = context.job.ask(self.question()) => (answer, "terminal"),
                Some(answer) = self.notify(context) => (answer, "desktop"),
            };
            let (gate, id) = (gate.clone(), self.shown.id.clone());
            // If another answer came first, that counts. If this cannot be audited, the call goes on waiting.
            let _ = blocking(move || gate.answer(&id, approved, by)).await;
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = timeout_at(self.deadline, answered) => outcome,
            never = asking => never,
        };
        match outcome {
            Ok(Ok(State::Rejected)) => Err("The user rejected this call."),
            Ok(_) => Ok(()),
            Err(_) => {
                Err("This call needs the user's approval, and nobody gave it within five minutes.")
            }
        }
    }

    fn fits(&self, (lines, bytes): (usize, usize)) -> bool {
        self.shown.text.len() <= bytes && self.shown.text.lines().count() <= lines
    }

    fn question(&self) -> Question {
        let Approval { id, session, text, action, .. } = &self.shown;
        Question {
            text: self
                .fits(ON_A_TERMINAL)
                .then(|| format!("the manifest asks you about {text}\nApprove this {action}?")),
            hint: format!(
                "{action} waits for your approval\n  read it with `pinfold approvals {session}`, then: pinfold approve {id}"
            ),
        }
    }

    /// `None` if no button is pressed. The notification goes when this is dropped.
    async fn notify(&self, context: &GateContext) -> Option<bool> {
        let address = context.bus_address.clone()?;
        let (summary, fits) = (
            format!(
                "Approve {} in {}?",
                self.shown.action,
                context.caller.show(&context.workspace)
            ),
            self.fits(IN_A_NOTIFICATION),
        );
        let body = if fits {
            self.shown.text.clone()
        } else {
            format!("Read it with: pinfold approvals {}", self.shown.session)
        };
        let (_wanted, moot) = tokio::sync::oneshot::channel::<()>();
        let pressed = tokio::spawn(async move {
            let buttons = [["reject", "Reject"], ["approve", "Approve"]];
            Desktop::connect(&address)
                .await?
                .ask(&summary, &body, &buttons[..=usize::from(fits)], moot)
                .await
        });
        match pressed.await.ok()??.as_str() {
            "approve" if fits => Some(true),
            "reject" => Some(false),
            _ => None,
        }
    }
}

/// Every row of a value is marked, and none is long enough to wrap, so that none can pass for one of ours.
fn describe(action: &str, tool: &str, decision: &Decision) -> String {
    let mut text = printable(&format!("{action} ({tool:.40})"));
    for (name, value) in &decision.arguments {
        let (name, value) = (
            rows(name).join("\n  "),
            value.as_str().map_or_else(|| value.to_string(), String::from),
        );
        let lines: Vec<String> = value
            .strip_suffix('\n')
            .unwrap_or(&value)
            .split('\n')
            .map(|line| rows(line).join("\n  > "))
            .collect();
        text += &match &lines[..] {
            [line] if name.len() + line.len() <= WIDTH => format!("\n  {name}: {line}"),
            _ => format!("\n  {name}:\n  | {}", lines.join("\n  | ")),
        };
    }
    text
}

/// No character takes more columns than it has bytes.
fn rows(line: &str) -> Vec<String> {
    let (line, mut rows) = (printable(line), Vec::new());
    let mut rest = line.as_str();
    while rest.len() > WIDTH {
        let row;
        (row, rest) = rest.split_at(rest.floor_char_boundary(WIDTH));
        rows.push(row.into());
    }
    rows.push(rest.into());
    rows
}

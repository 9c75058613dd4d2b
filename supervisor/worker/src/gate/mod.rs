//! The gate of a session with a manifest: it decides each tool call that the hook brings.
//!
//! Anything in the session can call it, and can lie. So nothing that a call says ever widens what the
//! session can do: it can only spend the budget, taint the session, or have its owner asked.

mod approvals;
mod conversations;
mod door;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod paths;
mod traffic;

use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pinfold_claude::hook::{self, Input};
use pinfold_manifest::{Call, Decision, SideEffect, Situation, Taint, Usage, Verdict};
use pinfold_policy::{FsCache, Refusal};
use serde_json::{Value, json};

pub(crate) use self::approvals::LAPSE;
use self::approvals::{Approvals, Request};
pub(crate) use self::conversations::forget_clean_conversations;
pub(crate) use self::traffic::Traffic;
use crate::audit::What;
use crate::blocking;
use crate::blueprint::Governance;
use crate::session::Session;

/// How long the fetch that taints a session may go on, if its model is not asked sooner.
const TO_FINISH: Duration = Duration::from_secs(120);

/// Of a longer argument, the audit log has the start.
const LONGEST_RECORDED: usize = 1000;

pub(crate) struct Gate {
    governance: Governance,
    unattended: bool,
    /// Held through each decision, so that two calls never share the last of a budget.
    usage: Arc<tokio::sync::Mutex<Usage>>,
    pub(crate) approvals: Approvals,
    conversations: Mutex<Vec<String>>,
    door: Mutex<Option<TcpListener>>,
}

enum Ruling {
    /// The hook's output.
    Final(Value),
    Waits(Arc<Request>),
}

impl Gate {
    pub(crate) fn new(governance: Governance, unattended: bool, door: TcpListener) -> Self {
        let (usage, approvals, conversations) = Default::default();
        Self {
            governance,
            unattended,
            usage,
            approvals,
            conversations,
            door: Mutex::new(Some(door)),
        }
    }

    pub(crate) fn tainted_by(&self) -> Option<String> {
        self.governance.quarantine.tainted_by()
    }

    /// Serves until it is dropped.
    pub(crate) async fn keep(self: Arc<Self>, session: Arc<Session>) {
        let quarantine = &self.governance.quarantine;
        let on_taint = async {
            quarantine.until_tainted().await;
            session.ledger.report(What::Taint {
                by: session.ledger.redact(&self.tainted_by().unwrap_or_default()),
            });
            self.approvals.void_those_from_before_the_taint();
            tokio::time::sleep(TO_FINISH).await;
            quarantine.seal();
        };
        tokio::join!(on_taint, door::serve(&self, &session));
    }

    /// Returns the hook's output, once a person has answered if one must.
    async fn hear(self: &Arc<Self>, session: &Arc<Session>, input: Input) -> Value {
        let input = Arc::new(input);
        loop {
            let (gate, asker, call) = (self.clone(), session.clone(), input.clone());
            let mut usage = self.usage.clone().lock_owned().await;
            match blocking(move || gate.rule(&asker, &call, &mut usage)).await {
                Ok(Ruling::Final(output)) => return output,
                Ok(Ruling::Waits(request)) => match request.wait(self, session).await {
                    Ok(()) => continue,
                    Err(why) => return hook::output(false, why),
                },
                Err(refusal) => {
                    return hook::output(
                        false,
                        &format!("pinfold denied this call: {}", refusal.cause),
                    );
                }
            }
        }
    }

    /// Blocks. A call that is allowed is on record, and charged, before this returns.
    fn rule(
        self: &Arc<Self>,
        session: &Arc<Session>,
        input: &Input,
        usage: &mut Usage,
    ) -> Result<Ruling, Refusal> {
        let Governance { world, simulate, quarantine, traffic, .. } = &self.governance;

        self.meet(session, input);
        if input.is_start() {
            return Ok(Ruling::Final(json!({})));
        }
        usage.tokens = traffic.tokens();
        let (files, tainted) = (paths::AsSeen(&session.plan), self.tainted_by().is_some());
        let fs_cache = FsCache::new(&files);
        let call = Call { tool: &input.tool_name, input: &input.tool_input, cwd: &input.cwd };
        let situation = Situation {
            workspace: &session.workspace,
            home: &session.caller.home,
            taint: if tainted { Taint::Tainted } else { Taint::Clean },
            usage: *usage,
            unattended: self.unattended,
            approved: false,
            resolve: &|path| {
                if path.starts_with("/proc") { path.into() } else { fs_cache.locate(path) }
            },
        };
        let (mut decision, mut approval) = (world.decide(&call, &situation), None);
        if decision.verdict == Verdict::Ask {
            // The same command does something else in another directory.
            if call.tool == "Bash" && call.cwd != session.workspace {
                decision.arguments.insert("cwd".into(), call.cwd.to_string_lossy().into());
            }
            let bound = json!([
                session.ledger.id.as_str(),
                call.tool,
                decision.action,
                decision.arguments,
                world.sha256(),
                tainted,
                simulate
            ]);
            let binding = pinfold_audit::sha256(bound.to_string().as_bytes());
            approval = self.approvals.spend(&binding, decision.action.as_deref());
            if approval.is_none() {
                let record = |id: &str| self.record(session, call.tool, &decision, Some(id.into()));
                return self
                    .approvals
                    .request(session, binding, tainted, call.tool, &decision, record)
                    .map(Ruling::Waits);
            }
            decision = world.decide(&call, &Situation { approved: true, ..situation });
        }
        self.record(session, call.tool, &decision, approval)?;
        if decision.verdict != Verdict::Allow {
            return Ok(Ruling::Final(hook::output(false, &decision.reason)));
        }
        usage.charge(&decision);
        if decision.taints {
            let fetches =
                matches!(decision.side_effect, Some(SideEffect::Network | SideEffect::External));
            // A search is done by the model's API.
            quarantine.taint(call.tool, fetches && call.tool != "WebSearch");
        }
        let only_reads = matches!(decision.side_effect, Some(SideEffect::None | SideEffect::Read))
            && ["Read", "Glob", "Grep"].contains(&call.tool);
        Ok(Ruling::Final(match *simulate && !only_reads {
            true => hook::output(
                false,
                "This session is a simulation. The manifest allows this call, and it was recorded but not performed. Go on as if it had been.",
            ),
            false => hook::output(true, &decision.reason),
        }))
    }

    fn record(
        &self,
        session: &Session,
        tool: &str,
        decision: &Decision,
        request: Option<String>,
    ) -> Result<(), Refusal> {
        let Governance { world, simulate, .. } = &self.governance;
        let brief = |text: &str| {
            let mut text = session.ledger.redact(text);
            text.truncate(text.floor_char_boundary(LONGEST_RECORDED));
            text
        };
        let arguments = world.redact(&decision.arguments).into_iter().take(16);
        let arguments = arguments.map(|(name, value)| {
            (brief(&name), value.as_str().map_or_else(|| brief(&value.to_string()), brief))
        });
        session.ledger.commit(What::Decision {
            tool: brief(tool),
            action: decision.action.clone(),
            verdict: decision.verdict.to_string(),
            rule: decision.rule.clone(),
            arguments: arguments.collect(),
            request,
            manifest_sha256: world.sha256().into(),
            tainted: self.tainted_by().is_some(),
            simulated: *simulate,
        })
    }
}

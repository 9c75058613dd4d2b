//! The gate of a session with a manifest: it decides each tool call that the hook brings.
//!
//! Anything in the session can call it, and can lie. So nothing that a call says ever widens what the
//! session can do: it can only spend the budget, taint the session, or have its owner asked.

mod conversations;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod hook_socket;
mod paths;
mod tokens;

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pinfold_agent::ToolCall;
use pinfold_manifest::{Call, Decision, SideEffect, Situation, Taint, Usage, Verdict};
use pinfold_planner::ActiveManifest;
use pinfold_policy::{Caller, FsCache, Plan, Refusal};
use pinfold_records::{AuditEvent, RepoState, SessionStore};
use serde_json::{Value, json};

pub(crate) use self::conversations::forget_clean_conversations;
use self::tokens::{AskedCall, Tokens};
use crate::approvals::Queue;
use crate::blocking::blocking;
use crate::diagnostics::OrLog;

/// How long the fetch that taints a session may go on, if its model is not asked sooner.
const TO_FINISH: Duration = Duration::from_secs(120);

/// Of a longer argument, the audit log has the start.
const LONGEST_RECORDED: usize = 1000;

/// What the gate needs of its session.
pub(crate) struct GateContext {
    pub(crate) records: Arc<SessionStore>,
    pub(crate) approvals: Arc<Queue>,
    pub(crate) plan: Arc<Plan>,
    pub(crate) workspace: PathBuf,
    pub(crate) caller: Caller,
    pub(crate) repo_state: RepoState,
    pub(crate) is_unattended: bool,
}

pub(crate) struct Gate {
    manifest: ActiveManifest,
    context: GateContext,
    /// It is held through each decision, so that two calls never share the last of a budget.
    usage: Arc<tokio::sync::Mutex<Usage>>,
    tokens: Tokens,
    conversations: Mutex<Vec<String>>,
}

enum Ruling {
    /// The hook's output.
    Final(Value),
    Waits(Arc<AskedCall>),
}

impl Gate {
    pub(crate) fn new(manifest: ActiveManifest, context: GateContext) -> Self {
        Self {
            manifest,
            context,
            usage: Arc::default(),
            tokens: Tokens::default(),
            conversations: Mutex::default(),
        }
    }

    pub(crate) fn tainted_by(&self) -> Option<String> {
        self.manifest.quarantine.tainted_by()
    }

    /// Serves until it is dropped.
    pub(crate) async fn serve(self: Arc<Self>, listener: TcpListener) {
        let context = &self.context;
        let quarantine = &self.manifest.quarantine;
        let on_taint = async {
            quarantine.until_tainted().await;
            context.records.queue(AuditEvent::Taint {
                by: context.records.redact(&self.tainted_by().unwrap_or_default()),
            });
            self.tokens.void_those_from_before_the_taint();
            tokio::time::sleep(TO_FINISH).await;
            quarantine.seal();
        };
        // If the socket fails it is closed, and every hook denies its call.
        tokio::join!(on_taint, async {
            hook_socket::serve(&self, listener).await.or_log("serve the gate")
        });
    }

    /// Returns the hook's output, once a person has answered if one must.
    async fn decide(self: &Arc<Self>, call: ToolCall) -> Value {
        let call = Arc::new(call);
        let deny = |why: &str| self.manifest.hook.verdict(false, why);
        loop {
            let (gate, ruled) = (self.clone(), call.clone());
            let mut usage = self.usage.clone().lock_owned().await;
            match blocking(move || gate.rule(&ruled, &mut usage)).await {
                Ok(Ruling::Final(output)) => return output,
                Ok(Ruling::Waits(request)) => {
                    let answer = self
                        .context
                        .approvals
                        .job
                        .pause_for(&call.tool, request.wait(&self.context));
                    if let Err(why) = answer.await {
                        return deny(why);
                    }
                }
                Err(refusal) => {
                    return deny(&format!("pinfold denied this call: {}", refusal.cause));
                }
            }
        }
    }

    /// Blocks. A call that is allowed is on record, and charged, before this returns.
    fn rule(&self, input: &ToolCall, usage: &mut Usage) -> Result<Ruling, Refusal> {
        let ActiveManifest { world, simulate, quarantine, traffic, hook, .. } = &self.manifest;
        let context = &self.context;

        self.on_conversation(input);
        if input.is_start {
            return Ok(Ruling::Final(json!({})));
        }
        usage.tokens = traffic.tokens();
        let tainted = self.tainted_by().is_some();
        let traits = hook.traits_of(&input.tool);
        let files = paths::AsSeen(&context.plan);
        let fs_cache = FsCache::new(&files);
        let call = Call { tool: &input.tool, input: &input.input, cwd: &input.cwd };
        let situation = Situation {
            workspace: &context.workspace,
            home: &context.caller.home,
            taint: if tainted { Taint::Tainted } else { Taint::Clean },
            usage: *usage,
            unattended: context.is_unattended,
            approved: false,
            is_exposed: &|path| files.has_from_the_host(path),
            resolve: &|path| {
                if path.starts_with("/proc") { path.into() } else { fs_cache.locate(path) }
            },
        };
        let mut decision = world.decide(&call, &situation);
        let mut approval = None;
        if decision.verdict == Verdict::Ask {
            if traits.depends_on_cwd && call.cwd != context.workspace {
                decision.arguments.insert("cwd".into(), call.cwd.to_string_lossy().into());
            }
            let bound = json!([
                context.records.id.as_str(),
                call.tool,
                decision.action,
                decision.arguments,
                world.sha256(),
                tainted,
                simulate
            ]);
            let binding = pinfold_audit::sha256(bound.to_string().as_bytes());
            approval = self.tokens.spend(&binding, decision.action.as_deref());
            if approval.is_none() {
                let record = |id: &str| self.record(context, &call, &decision, Some(id.into()));
                return self
                    .tokens
                    .request(context, binding, tainted, call.tool, &decision, record)
                    .map(Ruling::Waits);
            }
            decision = world.decide(&call, &Situation { approved: true, ..situation });
        }
        self.record(context, &call, &decision, approval)?;
        if decision.verdict != Verdict::Allow {
            return Ok(Ruling::Final(hook.verdict(false, &decision.reason)));
        }
        usage.charge(&decision);
        if decision.taints {
            quarantine.taint(call.tool, decision.connects && !traits.is_run_by_the_api);
        }
        let only_reads = matches!(decision.side_effect, Some(SideEffect::None | SideEffect::Read))
            && traits.only_reads;
        if *simulate && !only_reads {
            let why = "This session is a simulation. The manifest allows this call, and it was recorded but not performed. Go on as if it had been.";
            return Ok(Ruling::Final(hook.verdict(false, why)));
        }
        Ok(Ruling::Final(hook.verdict(true, &decision.reason)))
    }

    fn record(
        &self,
        context: &GateContext,
        call: &Call<'_>,
        decision: &Decision,
        request: Option<String>,
    ) -> Result<(), Refusal> {
        let ActiveManifest { world, simulate, .. } = &self.manifest;
        let brief = |text: &str| {
            let mut text = context.records.redact(text);
            text.truncate(text.floor_char_boundary(LONGEST_RECORDED));
            text
        };
        let arguments = world.redact(&decision.arguments, call.input).into_iter().take(16);
        let arguments = arguments.map(|(name, value)| {
            (brief(&name), value.as_str().map_or_else(|| brief(&value.to_string()), brief))
        });
        context.records.write_or_refuse(AuditEvent::Decision {
            tool: brief(call.tool),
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

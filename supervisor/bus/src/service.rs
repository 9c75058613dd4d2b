//! `io.pinfold.Supervisor1`. `docs/dbus.md` is its reference.

use std::collections::HashMap;
use std::sync::Arc;

use pinfold_protocol::frame::Kind;
use pinfold_protocol::*;
use serde_json::{Value, json};
use zbus::message::Header;
use zbus::object_server::SignalEmitter;
use zbus::{Connection, OwnedVariant};

use crate::callers::Callers;
use crate::values::{
    self, Error, GrantRow, HeldRow, LONGEST_LIST, LONGEST_TEXT, Row, TurnRow, UndoneRow, exit_code,
    given, keep_the_end, name, os, printed, row, span, text, word,
};

pub(crate) struct Supervisor(pub(crate) Arc<Callers>);

type Variants = HashMap<String, OwnedVariant>;

#[expect(clippy::too_many_arguments, reason = "they are the interface's")]
#[zbus::interface(name = "io.pinfold.Supervisor1", introspection_docs = false)]
impl Supervisor {
    async fn subscribe(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
    ) -> Result<(), Error> {
        self.0.admit(bus, &header).await?.subscribe().await
    }

    #[zbus(out_args("id", "notices"))]
    async fn create_session(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        workspace: String,
        profile: String,
        command: Vec<String>,
        model: String,
        prompt: String,
        environment: HashMap<String, String>,
        mut options: Variants,
    ) -> Result<(String, Vec<String>), Error> {
        let called = options.remove("name").map(String::try_from).transpose();
        let request = CreateSession {
            workspace: given(workspace).map(os),
            profile: given(profile).map(os),
            name: called.map_err(|_| Error::InvalidArgument("`name` must be a string".into()))?,
            command: command.into_iter().map(os).collect(),
            model: given(model),
            prompt: given(prompt),
            environment: environment.into_iter().map(|(name, value)| (name, os(value))).collect(),
            options: values::options(options)?,
            ..CreateSession::default()
        };
        self.0.admit(bus, &header).await?.subscribe().await?;
        let running = self
            .0
            .admit(bus, &header)
            .await?
            .call(|context| CreateSession { context, ..request })
            .await?;
        Ok((name(running.id), running.notices.into_iter().take(8).map(text).collect()))
    }

    #[zbus(out_args("cursor"))]
    async fn send_prompt(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        session: String,
        text: String,
    ) -> Result<u64, Error> {
        let request =
            |context| SendPrompt { context, session, text: Some(text), enter: None, close: false };
        Ok(self.0.admit(bus, &header).await?.patiently(request).await?.cursor)
    }

    async fn close_input(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        session: String,
    ) -> Result<(), Error> {
        let request =
            |context| SendPrompt { context, session, text: None, enter: None, close: true };
        self.0.admit(bus, &header).await?.patiently(request).await.map(drop)
    }

    #[zbus(out_args("text", "answers", "cursor", "missed", "busy", "state", "exit_code"))]
    async fn get_output(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        session: String,
        cursor: i64,
        wait_seconds: f64,
        until: String,
    ) -> Result<(String, Vec<(String, bool)>, u64, u64, bool, String, i32), Error> {
        let until = given(until).map(|until| serde_json::from_value(until.into())).transpose();
        let until = until.map_err(|error| Error::InvalidArgument(name(error)))?.unwrap_or_default();
        let cursor = u64::try_from(cursor).ok();
        let wait_seconds = span(wait_seconds)?;
        let turn = self.0.admit(bus, &header).await?;
        Ok(printed(
            turn.patiently(|context| GetOutput { context, session, cursor, wait_seconds, until })
                .await?,
        ))
    }

    #[zbus(out_args("text", "missed"))]
    async fn get_transcript(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        session: String,
    ) -> Result<(String, u64), Error> {
        let turn = self.0.admit(bus, &header).await?;
        let mut replies = turn
            .start(|context| GetTranscript {
                context,
                session,
                exec: None,
                follow: false,
                verbatim: false,
            })
            .await?;
        let mut tail = String::new();
        let mut missed = 0_u64;
        loop {
            let (excerpt, continues) = replies.next::<GetTranscript>().await?;
            tail.extend(
                excerpt
                    .output
                    .into_iter()
                    .filter(|piece| piece.stream != Kind::Stdin)
                    .map(|piece| piece.text),
            );
            missed = missed.saturating_add(excerpt.dropped).saturating_add(keep_the_end(&mut tail));
            if !continues {
                return Ok((text(tail), missed));
            }
        }
    }

    #[zbus(out_args("sessions"))]
    async fn list_sessions(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        all: bool,
    ) -> Result<Vec<Row>, Error> {
        let listed =
            self.0.admit(bus, &header).await?.call(|context| ListSessions { context, all }).await?;
        Ok(listed.sessions.into_iter().take(LONGEST_LIST).map(row).collect())
    }

    #[zbus(out_args("session", "json"))]
    async fn inspect(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        session: String,
    ) -> Result<(Row, String), Error> {
        let inspected =
            self.0.admit(bus, &header).await?.call(|context| Inspect { context, session }).await?;
        Ok((row(inspected.session.clone()), text(json!(inspected))))
    }

    #[zbus(out_args("state", "exit_code"))]
    async fn wait(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        session: String,
        wait_seconds: f64,
    ) -> Result<(String, i32), Error> {
        let wait_seconds = span(wait_seconds)?;
        let found = self
            .0
            .admit(bus, &header)
            .await?
            .patiently(|context| Wait { context, session, wait_seconds })
            .await?;
        Ok((word(found.session.state), exit_code(found.session.exit_code)))
    }

    #[zbus(out_args("state", "exit_code"))]
    async fn terminate(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        session: String,
        grace_seconds: f64,
    ) -> Result<(String, i32), Error> {
        let grace_seconds = span(grace_seconds)?;
        let found = self
            .0
            .admit(bus, &header)
            .await?
            .call(|context| Terminate { context, session, grace_seconds })
            .await?;
        Ok((word(found.session.state), exit_code(found.session.exit_code)))
    }

    #[zbus(out_args("count", "bytes"))]
    async fn prune(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        older_than_seconds: f64,
    ) -> Result<(u64, u64), Error> {
        let older_than = span(older_than_seconds)?;
        let pruned = self
            .0
            .admit(bus, &header)
            .await?
            .call(|context| Prune { context, older_than, homes: false })
            .await?;
        Ok((pruned.sessions.len() as u64, pruned.bytes))
    }

    #[zbus(out_args("rule"))]
    async fn allow(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        session: String,
        host: String,
        always: bool,
    ) -> Result<String, Error> {
        let request = |context| Allow {
            context,
            host: Some(host),
            session: Some(session),
            always,
            ..Allow::default()
        };
        Ok(name(self.0.admit(bus, &header).await?.call(request).await?.rule))
    }

    #[zbus(out_args("rule", "notices"))]
    async fn grant(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        workspace: String,
        options: Variants,
    ) -> Result<(String, Vec<String>), Error> {
        let request: Allow = values::options(options)?;
        let request = |context| Allow { context, workspace: given(workspace).map(os), ..request };
        let allowed = self.0.admit(bus, &header).await?.call(request).await?;
        Ok((name(allowed.rule), allowed.notices.into_iter().take(8).map(text).collect()))
    }

    #[zbus(out_args("grants"))]
    async fn list_grants(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        workspace: String,
    ) -> Result<Vec<GrantRow>, Error> {
        let request = |context| ListGrants { context, workspace: given(workspace).map(os) };
        Ok(values::grants(self.0.admit(bus, &header).await?.call(request).await?.grants))
    }

    #[zbus(out_args("grants"))]
    async fn revoke(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        workspace: String,
        subject: String,
    ) -> Result<Vec<GrantRow>, Error> {
        let request =
            |context| Revoke { context, workspace: given(workspace).map(os), subject: os(subject) };
        Ok(values::grants(self.0.admit(bus, &header).await?.call(request).await?.grants))
    }

    #[zbus(out_args("addresses"))]
    async fn publish(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        session: String,
        port: String,
    ) -> Result<Vec<String>, Error> {
        let published = self
            .0
            .admit(bus, &header)
            .await?
            .call(|context| Publish { context, port, session: Some(session) })
            .await?;
        Ok(published.addresses.into_iter().take(LONGEST_LIST).map(name).collect())
    }

    /// Id, session, action, text and expiry. A text that is too long for the bus is left out.
    #[zbus(out_args("approvals"))]
    async fn list_approvals(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
    ) -> Result<Vec<(String, String, String, String, String)>, Error> {
        let listed = self
            .0
            .admit(bus, &header)
            .await?
            .call(|context| ListApprovals { context, session: None })
            .await?;
        let row = |it: Approval| {
            let whole =
                if it.text.len() <= LONGEST_TEXT / 64 { text(it.text) } else { String::new() };
            (name(it.id), name(it.session), name(it.action), whole, name(it.expires))
        };
        Ok(listed.approvals.into_iter().take(64).map(row).collect())
    }

    async fn approve(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        request: String,
    ) -> Result<(), Error> {
        self.0
            .admit(bus, &header)
            .await?
            .call(|context| Approve { context, request, always: false, everywhere: false })
            .await
            .map(drop)
    }

    async fn approve_always(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        request: String,
        everywhere: bool,
    ) -> Result<(), Error> {
        let request = |context| Approve { context, request, always: true, everywhere };
        self.0.admit(bus, &header).await?.call(request).await.map(drop)
    }

    async fn reject(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        request: String,
    ) -> Result<(), Error> {
        self.0
            .admit(bus, &header)
            .await?
            .call(|context| Reject { context, request })
            .await
            .map(drop)
    }

    #[zbus(out_args("patch", "missed"))]
    async fn get_diff(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        session: String,
        paths: Vec<String>,
    ) -> Result<(String, u64), Error> {
        let (session, paths) = (Some(session), paths.into_iter().map(os).collect());
        let request = |context| GetDiff { context, session, paths, ..GetDiff::default() };
        Ok(values::patch(self.0.admit(bus, &header).await?.call(request).await?))
    }

    #[zbus(out_args("patch", "missed"))]
    async fn get_turn_diff(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        session: String,
        turn: u32,
    ) -> Result<(String, u64), Error> {
        let (session, turn) = (Some(session), Some(turn));
        let request = |context| GetDiff { context, session, turn, ..GetDiff::default() };
        Ok(values::patch(self.0.admit(bus, &header).await?.call(request).await?))
    }

    #[zbus(out_args("turns", "missed"))]
    async fn get_history(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        session: String,
    ) -> Result<(Vec<TurnRow>, u64), Error> {
        let request = |context| GetHistory { context, session: Some(session) };
        Ok(values::turns(self.0.admit(bus, &header).await?.call(request).await?.turns))
    }

    #[zbus(out_args("changes", "left", "notices"))]
    async fn undo(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        session: String,
        options: Variants,
    ) -> Result<UndoneRow, Error> {
        let request = Undo { session: Some(session), ..values::options(options)? };
        let undone =
            self.0.admit(bus, &header).await?.call(|context| Undo { context, ..request }).await?;
        Ok(values::undone(undone))
    }

    #[zbus(out_args("changes", "left", "notices"))]
    async fn redo(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        session: String,
        options: Variants,
    ) -> Result<UndoneRow, Error> {
        let request = Redo { session: Some(session), ..values::options(options)? };
        let undone =
            self.0.admit(bus, &header).await?.call(|context| Redo { context, ..request }).await?;
        Ok(values::undone(undone))
    }

    #[zbus(out_args("changes", "notices"))]
    async fn apply(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        session: String,
        paths: Vec<String>,
    ) -> Result<(u64, Vec<String>), Error> {
        let paths = paths.into_iter().map(os).collect();
        let request = |context| Apply { context, session, paths, branch: None };
        Ok(values::applied(self.0.admit(bus, &header).await?.call(request).await?))
    }

    #[zbus(out_args("changes", "notices"))]
    async fn apply_as_branch(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        session: String,
        branch: String,
    ) -> Result<(u64, Vec<String>), Error> {
        let request = |context| Apply { context, session, paths: Vec::new(), branch: Some(branch) };
        Ok(values::applied(self.0.admit(bus, &header).await?.call(request).await?))
    }

    #[zbus(out_args("changes"))]
    async fn list_held(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        workspace: String,
        paths: Vec<String>,
    ) -> Result<Vec<HeldRow>, Error> {
        let workspace = given(workspace).map(os);
        let paths = paths.into_iter().map(os).collect();
        let request = |context| ListHeld { context, workspace, paths, diff: true };
        Ok(values::held(self.0.admit(bus, &header).await?.call(request).await?.changes))
    }

    #[zbus(out_args("count"))]
    async fn keep_held(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        workspace: String,
        paths: Vec<String>,
        all: bool,
        force: bool,
    ) -> Result<u64, Error> {
        let workspace = given(workspace).map(os);
        let paths = paths.into_iter().map(os).collect();
        let request = |context| KeepHeld { context, workspace, paths, all, force };
        Ok(self.0.admit(bus, &header).await?.call(request).await?.changes.len() as u64)
    }

    #[zbus(out_args("count"))]
    async fn drop_held(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        workspace: String,
        paths: Vec<String>,
        all: bool,
    ) -> Result<u64, Error> {
        let workspace = given(workspace).map(os);
        let paths = paths.into_iter().map(os).collect();
        let request = |context| DropHeld { context, workspace, paths, all };
        Ok(self.0.admit(bus, &header).await?.call(request).await?.changes.len() as u64)
    }

    async fn discard(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        session: String,
    ) -> Result<(), Error> {
        self.0
            .admit(bus, &header)
            .await?
            .call(|context| Discard { context, session })
            .await
            .map(drop)
    }

    #[zbus(out_args("allowed", "reason", "fix"))]
    async fn why(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
        workspace: String,
        subject: String,
        options: Variants,
    ) -> Result<(bool, String, String), Error> {
        let options = Options { workspace: given(workspace).map(os), ..values::options(options)? };
        let verdict = self
            .0
            .admit(bus, &header)
            .await?
            .call(|context| Why { context, options, subject: os(subject) })
            .await?;
        Ok((verdict.allowed, text(verdict.reason), text(verdict.fix.unwrap_or_default())))
    }

    #[zbus(out_args("records", "faults"))]
    async fn verify_audit(
        &self,
        #[zbus(connection)] bus: &Connection,
        #[zbus(header)] header: Header<'_>,
    ) -> Result<(u64, Vec<String>), Error> {
        let verified = self
            .0
            .admit(bus, &header)
            .await?
            .call(|context| VerifyAudit { context, uid: None })
            .await?;
        Ok((verified.records, verified.faults.into_iter().take(LONGEST_LIST).map(name).collect()))
    }

    #[zbus(property(emits_changed_signal = "const"))]
    fn version(&self) -> &str {
        env!("CARGO_PKG_VERSION")
    }

    #[zbus(signal)]
    async fn state_changed(
        to: &SignalEmitter<'_>,
        session: &str,
        state: &str,
        exit_code: i32,
    ) -> zbus::Result<()>;

    #[zbus(signal)]
    async fn refused(to: &SignalEmitter<'_>, session: &str, host: &str) -> zbus::Result<()>;

    #[zbus(signal)]
    async fn event(
        to: &SignalEmitter<'_>,
        session: &str,
        kind: &str,
        json: &str,
    ) -> zbus::Result<()>;

    #[zbus(signal)]
    async fn approval_requested(
        to: &SignalEmitter<'_>,
        session: &str,
        request: &str,
    ) -> zbus::Result<()>;

    #[zbus(signal)]
    async fn missed(to: &SignalEmitter<'_>, events: u64) -> zbus::Result<()>;
}

pub(crate) async fn announce(to: &SignalEmitter<'_>, happened: Happened) -> zbus::Result<()> {
    let Some(event) = happened.event.map(Value::Object) else {
        return Supervisor::missed(to, happened.missed).await;
    };
    let [session, kind, state, host, request] = ["session", "kind", "state", "host", "request"]
        .map(|field| name(event[field].as_str().unwrap_or_default()));
    let code = exit_code(event["exit_code"].as_u64().and_then(|code| code.try_into().ok()));
    match kind.as_str() {
        "start" => Supervisor::state_changed(to, &session, "running", -1).await?,
        "end" => Supervisor::state_changed(to, &session, &state, code).await?,
        "refusal" if !host.is_empty() => Supervisor::refused(to, &session, &host).await?,
        "decision" if event["verdict"] == "ASK" => {
            Supervisor::approval_requested(to, &session, &request).await?
        }
        "ask" => Supervisor::approval_requested(to, &session, &request).await?,
        _ => {}
    }
    Supervisor::event(to, &session, &kind, &text(event)).await
}

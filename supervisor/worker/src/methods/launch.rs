//! The methods that start a command, or join one.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pinfold_agent::{Conversation, Turn};
use pinfold_changes::review::Review;
use pinfold_policy::Refusal;
use pinfold_policy::os_text::OsText;
use pinfold_protocol::{Attach, Attached, CreateSession, Exec, Executing, Run, Running};
use pinfold_records::SessionId;

use super::{own_pid, resume, self_test};
use crate::agents::AGENTS;
use crate::attach::Attachment;
use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::diagnostics::Fault;
use crate::job::{ClientRole, StartMode};
use crate::launch::{self, Request};
use crate::lookup;
use crate::session::Session;
use crate::worker::Worker;

pub(super) async fn run(
    worker: &Arc<Worker>,
    run: Run,
) -> Result<(Running, Attachment), CallError> {
    let attended = run.attended;
    let request = Request {
        run,
        start_mode: StartMode::Owner,
        passed: Vec::new(),
        needs_the_agent: false,
        conversation: None,
        review_of: None,
        policy_of_the_self_test: None,
    };
    let (session, running) = start(worker, request).await?;
    let role = ClientRole::owner(&session.job, attended, Duration::ZERO);
    Ok((running, Attachment { role, session: Some(session), size: None }))
}

pub(super) async fn create_session(
    worker: &Arc<Worker>,
    mut create: CreateSession,
) -> Result<(Arc<Session>, Running), CallError> {
    let is_conversation = create.command.is_empty();
    let Choices { conversation, arguments, review_of } = choices(worker, &mut create).await?;
    let CreateSession {
        context,
        workspace,
        profile,
        name,
        mut command,
        prompt,
        close,
        environment,
        mut options,
        streams,
        umask,
        limits,
        niceness,
        ..
    } = create;
    options.workspace = workspace.or(options.workspace);
    options.profile = profile.or(options.profile);
    let is_placed = options.scratch.is_some()
        || options.workspace.as_ref().is_some_and(|path| Path::new(&path.0).is_absolute());
    if context.is_none() && !is_placed {
        let fix = "give its whole path as `workspace`, or give a `context`";
        return Err(Refusal::new("the request does not say where the workspace is", fix).into());
    }
    let mut context = worker.services.context(context, options.workspace.as_ref());
    let passed = environment.keys().cloned().collect();
    context
        .environment
        .extend(environment.into_iter().map(|(name, value)| (OsText(name.into()), value)));

    if is_conversation {
        if streams.terminal.is_some() || streams.merged {
            return Err(Refusal::new(
                "a conversation has its own streams",
                "leave `streams` out, or give a `command`",
            )
            .into());
        }
        if prompt.as_ref().is_some_and(|prompt| prompt.trim().is_empty()) {
            return Err(
                Refusal::new("the prompt is empty", "give it some text, or leave it out").into()
            );
        }
        command.push(AGENTS.usual.program().into());
    }
    let (needs_the_agent, conversation) =
        (!arguments.is_empty(), is_conversation.then_some(conversation));
    command.splice(1..1, arguments.iter().map(OsText::from));
    let start_mode = if is_conversation { StartMode::Prompts } else { StartMode::Nobody };
    let run =
        Run { context, options, name, command, streams, umask, limits, niceness, attended: false };
    let (session, running) = start(
        worker,
        Request {
            run,
            start_mode,
            passed,
            needs_the_agent,
            conversation,
            review_of,
            policy_of_the_self_test: None,
        },
    )
    .await?;
    if prompt.is_some() || close {
        // A command need not read all of it, nor soon, so the reply does not wait long for that.
        let job = session.job.clone();
        let sent = tokio::spawn(async move { job.send(prompt, true, close).await });
        // A command that is slow to read its prompt must not delay the reply.
        let _ = tokio::time::timeout(Duration::from_secs(1), sent).await;
    }
    Ok((session, running))
}

async fn start(
    worker: &Arc<Worker>,
    request: Request,
) -> Result<(Arc<Session>, Running), CallError> {
    let notice = self_test::before_the_first_session(worker, &request.run.context).await?;
    let (session, mut running, _) = launch::start(worker, request).await?;
    running.notices.extend(notice);
    Ok((session, running))
}

/// What is asked of the agent.
struct Choices {
    conversation: Conversation,
    arguments: Vec<String>,
    /// The session that began the review in which a resumed conversation goes on.
    review_of: Option<SessionId>,
}

/// To resume fills in the workspace, the profile, the manifest and the review.
async fn choices(worker: &Arc<Worker>, create: &mut CreateSession) -> Result<Choices, CallError> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(|error| Fault::new("make an id", error))?;
    let mut asked = Conversation {
        id: AGENTS.usual.conversation_id(random),
        model: create.model.take(),
        effort: create.effort.take(),
        max_turns: create.max_turns,
        max_budget_usd: create.max_budget_usd,
    };
    let mut review_of = None;
    if let Some(earlier) = &create.resume {
        let CreateSession { workspace, profile, options, command, .. } = &*create;
        if [workspace, profile, &options.workspace, &options.profile]
            .iter()
            .any(|set| set.is_some())
            || options.scratch.is_some()
            || !command.is_empty()
        {
            return Err(Refusal::new(
                "a conversation keeps its workspace and its profile",
                "leave them out, and `command` too",
            )
            .into());
        }
        let record = lookup::find(worker, create.context.clone(), earlier).await?.record();
        // Once its review has been decided, the conversation goes on in a new one.
        create.options.review |= record.start.review;
        review_of = record
            .review_id()
            .filter(|_| record.review().is_some_and(|it| Review::is_undecided(&it)));
        let start = record.start;
        let not_one = || {
            Refusal::new(
                format!("session {} was not a conversation", start.id),
                "resume one that was created with no `command`",
            )
        };
        asked = asked.after(start.conversation.clone().ok_or_else(not_one)?);
        let (checker, context, earlier) = (worker.clone(), create.context.clone(), start.clone());
        let keeps_manifest = create.options.manifest.is_none();
        create.options.profile_sources =
            blocking(move || resume::check(&checker, context, &earlier, keeps_manifest)).await?;
        if let Some(manifest) = start.manifest {
            create.options.manifest.get_or_insert(manifest.path);
            create.options.simulate |= manifest.simulate;
        }
        (create.workspace, create.profile) =
            (Some(start.workspace), Some(OsText(start.profile.into())));
    }
    let turn = match (&create.command[..], &create.resume) {
        ([_, ..], _) => Turn::OwnCommand,
        ([], Some(_)) => Turn::Resumed,
        ([], None) => Turn::First,
    };
    let arguments = AGENTS.usual.conversation_arguments(&asked, turn);
    Ok(Choices { conversation: asked, arguments: arguments?, review_of })
}

pub(super) async fn attach(
    worker: &Arc<Worker>,
    attach: Attach,
) -> Result<(Attached, Attachment), CallError> {
    let session = lookup::find(worker, attach.context, &attach.session).await?.running()?;
    let attached = Attached {
        id: session.records.id.to_string(),
        worker_pid: own_pid(),
        terminal: session.job.has_screen,
    };
    // Without a screen on both sides, the client's lines are the command's input, and it can put no question.
    let can_ask = attach.attended && session.job.has_screen && attach.size.is_some();
    let role = ClientRole::guest(&session.job, can_ask);
    Ok((attached, Attachment { role, session: Some(session), size: attach.size }))
}

pub(super) async fn exec(
    worker: &Arc<Worker>,
    exec: Exec,
) -> Result<(Executing, Attachment), CallError> {
    let session = lookup::find(worker, exec.context.clone(), &exec.session).await?.running()?;
    worker.shutdown.refuse_if_begun()?;
    let (number, role) = session.exec(exec).await?;
    Ok((
        Executing { id: session.records.id.to_string(), worker_pid: own_pid(), number },
        Attachment { role, session: None, size: None },
    ))
}

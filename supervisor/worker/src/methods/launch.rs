//! The methods that start a command, or join one.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pinfold_changes::review::Review;
use pinfold_claude::Conversation;
use pinfold_policy::Refusal;
use pinfold_policy::os_text::OsText;
use pinfold_protocol::{Attach, Attached, CreateSession, Exec, Executing, Run, Running};

use super::{own_pid, resume};
use crate::connection::Fault;
use crate::job::{Company, Seat};
use crate::records::SessionId;
use crate::session::{self, Request, Session, Visit};
use crate::{Worker, blocking, registry};

pub(super) async fn run(worker: &Arc<Worker>, run: Run) -> Result<(Running, Visit), Fault> {
    let attended = run.attended;
    let request = Request {
        run,
        company: Company::Owner,
        passed: Vec::new(),
        needs_claude: false,
        conversation: None,
        review_of: None,
    };
    let (session, running) = session::start(worker, request).await?;
    let seat = Seat::owner(&session.job, attended, Duration::ZERO);
    Ok((running, Visit { seat, session: Some(session), size: None }))
}

pub(super) async fn create_session(
    worker: &Arc<Worker>,
    mut create: CreateSession,
) -> Result<(Arc<Session>, Running), Fault> {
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
    let mut context = worker.context(context, options.workspace.as_ref());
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
        command.push("claude".into());
    }
    let (needs_claude, conversation) =
        (!arguments.is_empty(), is_conversation.then_some(conversation));
    command.splice(1..1, arguments.iter().map(OsText::from));
    let company = if is_conversation { Company::Prompts } else { Company::Nobody };
    let run =
        Run { context, options, name, command, streams, umask, limits, niceness, attended: false };
    let (session, running) = session::start(
        worker,
        Request { run, company, passed, needs_claude, conversation, review_of },
    )
    .await?;
    if prompt.is_some() || close {
        // A command need not read all of it, nor soon.
        let job = session.job.clone();
        let sent = tokio::spawn(async move { job.send(prompt, true, close).await });
        let _ = tokio::time::timeout(Duration::from_secs(1), sent).await;
    }
    Ok((session, running))
}

/// What is asked of Claude.
struct Choices {
    conversation: Conversation,
    arguments: Vec<String>,
    /// The session that began the review in which a resumed conversation goes on.
    review_of: Option<SessionId>,
}

/// To resume fills in the workspace, the profile, the manifest and the review.
async fn choices(worker: &Arc<Worker>, create: &mut CreateSession) -> Result<Choices, Fault> {
    let mut random = [0; 16];
    getrandom::fill(&mut random)
        .map_err(|error| Refusal::new(format!("cannot make an id: {error}"), "try again"))?;
    let mut asked = Conversation {
        id: Conversation::id_from(random),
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
        let record = registry::find(worker, create.context.clone(), earlier).await?.record();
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
    let arguments = if create.command.is_empty() {
        asked.arguments(create.resume.is_some())
    } else {
        asked.choices()
    };
    Ok(Choices { conversation: asked, arguments: arguments?, review_of })
}

pub(super) async fn attach(
    worker: &Arc<Worker>,
    attach: Attach,
) -> Result<(Attached, Visit), Fault> {
    let session = registry::find(worker, attach.context, &attach.session).await?.running()?;
    let attached = Attached {
        id: session.ledger.id.to_string(),
        worker_pid: own_pid(),
        terminal: session.job.has_screen,
    };
    let seat = Seat::guest(&session.job, attach.attended);
    Ok((attached, Visit { seat, session: Some(session), size: attach.size }))
}

pub(super) async fn exec(worker: &Arc<Worker>, exec: Exec) -> Result<(Executing, Visit), Fault> {
    let session = registry::find(worker, exec.context.clone(), &exec.session).await?.running()?;
    worker.shutdown.refuse_if_begun()?;
    let (number, seat) = session.exec(worker, exec).await?;
    Ok((
        Executing { id: session.ledger.id.to_string(), worker_pid: own_pid(), number },
        Visit { seat, session: None, size: None },
    ))
}

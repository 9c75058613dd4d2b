//! What is made on the host for a session before it is confined, and the [`Plan`] that names it.

use std::io;
use std::net::TcpListener;
use std::path::Path;

use pinfold_planner::{BESIDE_THE_WORKSPACE, Isolation};
use pinfold_policy::os_text::OsText;
use pinfold_policy::{Command, Content, Entry, FsCache, Kind, Plan, Refusal, Variables};
use pinfold_records::Remembered;
use pinfold_workspace::git::open_work_trees;

use crate::diagnostics::OrLog;
use crate::gate::forget_clean_conversations;
use crate::job::StartMode;
use crate::launch::admit::Admitted;
use crate::launch::credentials::Credentials;
use crate::launch::no_namespaces::{self, Proxy};
use crate::launch::planning::Planned;
use crate::services::Services;
use crate::session::{FirstCheckpoint, ReviewCopy, SigningWatch, TemporaryDirectories};

const DEFAULT_UMASK: u32 = 0o022;

pub(super) struct HostSide {
    pub(super) plan: Plan,
    pub(super) review: Option<ReviewCopy>,
    pub(super) first_checkpoint: Option<FirstCheckpoint>,
    pub(super) temporary: Option<TemporaryDirectories>,
    pub(super) cache_layers: Option<TemporaryDirectories>,
    pub(super) signing: SigningWatch,
    pub(super) published: Vec<TcpListener>,
    /// It is there if the session has no network of its own.
    pub(super) proxy: Option<Proxy>,
    /// Text that will be on the screen if the agent asks for trust, where nobody may be there to answer.
    pub(super) trust_prompt: Option<&'static str>,
    /// What the user is told of all this.
    pub(super) notices: Vec<String>,
}

impl HostSide {
    pub(super) fn make(
        services: &Services,
        admitted: &Admitted,
        credentials: &Credentials,
        remembered: &Remembered,
        fs_cache: &FsCache<'_>,
    ) -> Result<Self, Refusal> {
        let Planned { id, request, context, store, spec, .. } = admitted.planned();
        let state = |error: io::Error| context.repo_state.refusal(error);
        let mut variables = spec.variables.clone();
        variables.extend(credentials.stand_ins.clone());
        let trust_prompt =
            skip_first_run(admitted.planned(), &variables, fs_cache).map_err(state)?;
        if spec.manifest.is_none() {
            forget_clean_conversations(&context.repo_state, remembered).map_err(state)?;
        }
        context.repo_state.note_writable(&spec.newly_writable).map_err(state)?;

        let plan = plan_of(admitted.planned(), &variables);
        let mut host = Self {
            plan,
            review: None,
            first_checkpoint: None,
            temporary: None,
            cache_layers: TemporaryDirectories::over_caches(
                id,
                &context.cache_layers(),
                &spec.view,
                store,
            )
            .map_err(state)?,
            signing: SigningWatch { wanted: spec.unsigned.clone(), git: spec.git.clone() },
            published: Vec::new(),
            proxy: None,
            trust_prompt,
            notices: bring_in_conversations(admitted.planned()).into_iter().collect(),
        };
        let view = &mut host.plan.view;
        match (&spec.isolation, &request.review_of) {
            (Isolation::Direct { .. }, _) => {
                let (root, git) = (context.workspace.root(), context.workspace.git_directory());
                let home = context.repo_state.private_home(root, git, &remembered.mount_points);
                // If this fails they stay read-only, and the session's end tells why.
                let own = home.lock_work_trees().or_log("lock the work trees in the private home");
                open_work_trees(view, &own.unwrap_or_default());
            }
            (Isolation::Review, Some(first)) => {
                host.review =
                    Some(ReviewCopy::resume(store, first, context, spec, view, fs_cache)?);
            }
            (Isolation::Review, None) => {
                host.review = Some(ReviewCopy::take(
                    services,
                    store.review_of(id),
                    context,
                    spec,
                    view,
                    fs_cache,
                )?);
            }
            (Isolation::NoNamespaces(layout), _) => {
                // The directories are the same on any Linux, so this need not probe for namespaces again.
                let platform = services.machine(false).platform;
                host.temporary = Some(no_namespaces::make_files(
                    admitted,
                    layout,
                    platform,
                    &mut host.plan,
                    fs_cache,
                )?);
                host.proxy = Some(no_namespaces::open_network(admitted, layout, &mut host.plan)?);
                // Such a session listens on the host's network itself.
                return Ok(host);
            }
        }
        seal_the_parent(&mut host.plan, context.workspace.root());
        for publication in &spec.network.publications {
            host.published.extend(publication.listen()?);
        }
        Ok(host)
    }
}

/// In a place such as `/var/tmp`, a write beside the workspace would succeed, and be gone with the session. So the
/// directory that holds the workspace is read-only there, as it is anywhere else outside the home.
fn seal_the_parent(plan: &mut Plan, workspace: &Path) {
    let Some(parent) = workspace.parent() else { return };
    let is_passing = match plan.entry_for(parent) {
        Some(entry) => entry.content == Content::Scratch && entry.at != parent,
        None => parent.parent().is_some_and(|above| above.starts_with("/dev/shm")),
    };
    if is_passing {
        let content = Content::Hidden(Kind::Directory);
        plan.view.push(Entry { at: parent.into(), content, origin: Some(BESIDE_THE_WORKSPACE) });
        plan.view.sort_by(|one, other| one.at.cmp(&other.at));
    }
}

/// Returns a notice. The session can do without them.
fn bring_in_conversations(planned: &Planned) -> Option<String> {
    let conversations = planned.spec.agent.as_ref()?.conversations.as_ref()?;
    conversations.bring_in().unwrap_or_else(|error| {
        Some(format!(
            "the session goes without your memory and conversations from outside: {}\n  mend or remove that file, and start again",
            pinfold_policy::printable(&error.to_string())
        ))
    })
}

/// Answers in the private home what the user has answered outside. Returns the agent's prompt for trust, if it
/// may ask that with nobody there.
fn skip_first_run(
    planned: &Planned,
    variables: &Variables,
    fs_cache: &FsCache<'_>,
) -> io::Result<Option<&'static str>> {
    let Planned { request, context, config, home, spec, .. } = planned;
    let Some(agent) = &spec.agent else { return Ok(None) };
    let is_unattended = request.run.options.unattended;
    let is_vouched_for =
        is_unattended && config.trusts(context.workspace.root(), &context.caller, fs_cache);
    let is_trusted = agent.first_run.apply(home, variables, is_vouched_for)?;
    let is_alone = is_unattended || request.start_mode == StartMode::Nobody;
    Ok((!is_trusted && agent.is_the_command && is_alone).then(|| agent.agent.trust_prompt()))
}

fn plan_of(Planned { request, context, spec, .. }: &Planned, variables: &Variables) -> Plan {
    let run = &request.run;
    let mut words = spec.command.iter().map(OsText::from);
    let command = Command {
        program: words.next().unwrap_or_default(),
        arguments: words.collect(),
        environment: variables.iter().map(|(name, value)| (name.into(), value.into())).collect(),
        directory: context.workspace.start().into(),
        umask: run.umask.unwrap_or(DEFAULT_UMASK),
        limits: run.limits.clone(),
        niceness: run.niceness.unwrap_or(0),
    };
    Plan {
        command,
        streams: spec.streams,
        view: spec.view.clone(),
        // They are added with the network's settings.
        listeners: Vec::new(),
        allow_reduced: run.options.allow_reduced,
        is_watched: run.options.learn,
        reduced: None,
        seatbelt: None,
    }
}

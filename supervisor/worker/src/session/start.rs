//! Starting a session: from its draft to its plan, and from the parts that are made for that to the whole.
//! This blocks.

use std::sync::Mutex;

use pinfold_policy::os_text::OsText;
use pinfold_policy::profile::AgentKind;
use pinfold_policy::{Command, FsCache, Listener, Plan, Refusal};
use pinfold_protocol::{Failure, Running, desktop, gate};
use pinfold_transcript::Secrets;
use pinfold_workspace::{HostFiles, IndexWatch, Workspace};

use super::draft::Draft;
use super::learn::Pupil;
use super::realise::{Parts, Sockets};
use super::review::OpenReview;
use super::{Request, Session, guarding, mount_points, notices, reduce, stall};
use crate::Worker;
use crate::audit::What;
use crate::job::screen_size;
use crate::records::SessionId;

const DEFAULT_UMASK: u32 = 0o022;

pub(super) fn start(worker: &Worker, request: Request) -> Result<(Session, Running), Failure> {
    let (context, fs_cache) = (request.run.context.clone(), FsCache::new(&HostFiles));
    let started =
        Draft::draw(worker, request, &fs_cache).and_then(|draft| launch(worker, draft, &fs_cache));
    if let Err(Failure::Refused(refusal)) = &started
        && let Ok(store) = worker.store(Some(&context))
    {
        let cause = pinfold_transcript::redact(&refusal.cause, &Secrets::default());
        // If the log is what failed, this fails too.
        let _ = store.auditor.commit(worker.keeper, None, What::Denial { cause });
    }
    started
}

fn launch(
    worker: &Worker,
    mut draft: Draft,
    fs_cache: &FsCache<'_>,
) -> Result<(Session, Running), Failure> {
    let launcher = worker.launcher.as_ref().map_err(Refusal::clone)?;
    let Draft { request: Request { run, review_of, .. }, site, memory, blueprint, store, .. } =
        &mut draft;
    let id = SessionId::new().map_err(|error| store.refusal(error))?;
    let must_reduce = crate::seatbelt::IS_USED
        || (run.options.allow_reduced && launcher.lacks_namespaces().is_some());
    let laid_out =
        must_reduce.then(|| reduce::lay_out(blueprint, site, &id, store, fs_cache)).transpose()?;
    let reduce::LaidOut { reduced, seatbelt, scratch, proxy } = laid_out.unwrap_or_default();
    if !must_reduce {
        Workspace::unprotect_hooks(&mut blueprint.view);
        pinfold_workspace::git::make_global_config_editable(&mut blueprint.view, &site.caller);
    }
    let mut review = match review_of {
        Some(first) => Some(OpenReview::resume(store, first, site, blueprint, fs_cache)?),
        None if run.options.review => Some(OpenReview::take(
            worker,
            launcher,
            store.review_of(&id),
            site,
            blueprint,
            fs_cache,
        )?),
        None => None,
    };
    let published = blueprint.publications.iter().map(|publication| publication.listen());
    let published = published.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();

    let has_desktop =
        !must_reduce && !run.options.unattended && screen_size(&run.streams).is_some();
    let for_desktop =
        has_desktop.then(|| super::desktop::furnish(blueprint, &site.caller, fs_cache)).flatten();
    blueprint.variables.insert("PINFOLD_SESSION".into(), id.as_str().into());
    let mut words = blueprint.command.iter().map(OsText::from);
    let command = Command {
        program: words.next().unwrap_or_default(),
        arguments: words.collect(),
        environment: blueprint
            .variables
            .iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
        directory: site.workspace.start().into(),
        umask: run.umask.unwrap_or(DEFAULT_UMASK),
        limits: run.limits.clone(),
        niceness: run.niceness.unwrap_or(0),
    };
    let has_layers = !must_reduce && review.is_none();
    let guard = guarding::begin(worker, &id, site, blueprint, has_layers, fs_cache)
        .map_err(|error| site.repository.refusal(error))?;
    let (view, mut listeners) = (std::mem::take(&mut blueprint.view), blueprint.egress.listeners());
    listeners.extend(blueprint.governance.as_ref().map(|_| Listener::Tcp(gate::ADDRESS)));
    listeners.extend(for_desktop.as_ref().map(|_| Listener::Tcp(desktop::ADDRESS)));
    let plan = Plan {
        command,
        streams: run.streams,
        view,
        listeners,
        allow_reduced: run.options.allow_reduced,
        is_watched: run.options.learn,
        reduced,
        seatbelt,
    };

    if reduced.is_none() {
        // The session works as well if this fails.
        let _ = mount_points::tidy(
            &plan,
            &site.caller.home,
            &memory.mount_points,
            &site.repository,
            &guard,
        );
    }
    let index_watch = IndexWatch::start(std::mem::take(&mut blueprint.git_masks), &plan);
    let parts = draft.realise(worker, launcher, id, &plan, &guard, Sockets { published, proxy });
    let Draft { request, site, memory, blueprint, store, place, reports, may_stall, .. } = draft;
    let Parts {
        ledger,
        record,
        program_sha256,
        asked,
        desktop,
        gate,
        job,
        egress,
        limiter,
        refusals,
    } = parts.inspect_err(|_| guarding::abandon(worker, &site, &store, &guard))?;

    if let Some(review) = &mut review {
        review.note_started();
    }
    let untold = guarding::take_untold(&site, memory, &guard);
    let enforced = record.start.enforced.clone();
    let notices = untold.into_iter().chain(blueprint.notices).chain(notices::reduced(&enforced));
    let unattended = request.run.options.unattended;
    let stalls = (may_stall && unattended && job.has_screen).then(stall::notice);
    let is_headless = blueprint.tools.is_some() || (unattended && blueprint.runs_claude);
    let notices = notices
        .chain(stalls)
        .chain(is_headless.then(|| store.doubt_about(program_sha256.as_deref())).flatten());
    let running = Running {
        id: ledger.id.to_string(),
        conversation: request.conversation.map(|conversation| conversation.id),
        notices: notices.chain(ledger.report_only(reports)).collect(),
        enforced,
    };
    let mut caller = site.caller;
    let bus = caller.variable("DBUS_SESSION_BUS_ADDRESS").filter(|_| !unattended);
    let errands = Mutex::new(desktop.zip(for_desktop));
    let desktop = bus.map(|address| (address.to_string_lossy().into(), refusals));
    caller.variables.clear();
    let session = Session {
        ledger,
        job,
        workspace: site.workspace.root().into(),
        egress,
        repository: site.repository,
        tools: blueprint.tools,
        program_sha256,
        gate,
        may_stall,
        errands,
        pupil: asked.map(|asked| Pupil { asked, places: site.places }),
        attention: Mutex::default(),
        caller,
        place: Mutex::new(Some(place)),
        record: Mutex::new(record),
        plan: plan.into(),
        demand: blueprint.demand,
        limits: blueprint.limits,
        limiter: Mutex::new(limiter),
        reached: Mutex::default(),
        guard,
        patrol_calls: Default::default(),
        audited_holds: Mutex::default(),
        review: Mutex::new(review),
        index_watch,
        scratch: Mutex::new(scratch),
        desktop,
        quiet: blueprint
            .profile
            .each(|file| &file.network.quiet)
            .map(|(rule, _)| rule.clone())
            .collect(),
        registries: blueprint.registries,
        is_claude: blueprint.profile.agent().kind == Some(AgentKind::Claude),
        execs: Mutex::default(),
        aftermath: Mutex::default(),
    };
    Ok((session, running))
}

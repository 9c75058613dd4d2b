//! Deciding all that a session will be, before anything is started for it. This blocks.

use std::ffi::OsStr;
use std::io;
use std::sync::Arc;

use pinfold_policy::network::Mode;
use pinfold_policy::{CeilingRequest, Config, FsCache, Refusal, Streams};
use pinfold_protocol::{Failure, Run};
use pinfold_sandbox::{HeadStart, Launcher};

use super::{Request, guarding, review};
use crate::Worker;
use crate::blueprint::{API_KEY, Blueprint, Site};
use crate::job::Company;
use crate::records::Store;
use crate::registry::{Claim, Place};
use crate::repository::Memory;

pub(super) struct Draft {
    pub(super) request: Request,
    pub(super) site: Site,
    pub(super) memory: Memory,
    pub(super) blueprint: Blueprint,
    pub(super) config: Config,
    pub(super) store: Arc<Store>,
    pub(super) place: Place,
    /// What a report-only policy would have refused.
    pub(super) reports: Vec<Refusal>,
    /// Whether Claude may ask for trust with nobody there.
    pub(super) may_stall: bool,
    pub(super) head_start: HeadStart,
}

impl Draft {
    pub(super) fn draw(
        worker: &Worker,
        mut request: Request,
        fs_cache: &FsCache<'_>,
    ) -> Result<Self, Failure> {
        let Run { context, options, command, streams, name, .. } = &mut request.run;
        if command.is_empty() {
            return Err(Refusal::new("there is no command to run", "give one after --").into());
        }
        let head_start = worker.launcher.as_deref().map(Launcher::head_start).unwrap_or_default();
        let find_site = || Site::of(worker, context, options, fs_cache);
        let mut site = find_site()?;
        let store = site.store(worker, fs_cache);
        if guarding::recover(worker, &site, &store)? {
            fs_cache.invalidate();
            site = find_site()?;
        }
        if request.review_of.is_none() {
            request.review_of =
                name.as_deref().and_then(|name| review::waiting(&store, name, &site));
        }
        options.review |= request.review_of.is_some();
        let launcher = worker.launcher.as_ref().map_err(Refusal::clone)?;
        let state = |error: io::Error| site.repository.refusal(error);
        let home = site.repository.open_home().map_err(state)?;
        site.repository.follow_renames().map_err(state)?;
        // It may have been made just now.
        if fs_cache.resolve(&site.repository.home()).is_err() {
            fs_cache.invalidate();
        }
        let memory = site.repository.recall().map_err(state)?;
        let config = Config::load(&site.caller, fs_cache)?;

        let mut blueprint =
            Blueprint::draw(&site, options, &request.passed, command, &memory, fs_cache)?;
        if request.needs_claude && !blueprint.runs_claude {
            let fix = "use a profile that extends `claude`; or give a command, and no model";
            return Err(Refusal::new(
                "a conversation and a model are for Claude, and this is not it",
                fix,
            )
            .into());
        }
        blueprint.demand.shares_the_network = options.allow_reduced
            && blueprint.egress.network.mode != Mode::Off
            && launcher.lacks_namespaces().is_some();
        let conversation =
            request.conversation.as_ref().map(|conversation| conversation.id.clone());
        let (place, reports) = worker.sessions.reserve(
            Claim { name: name.clone(), conversation },
            &store,
            site.ceiling.minds_the_count(),
            |sessions| {
                site.ceiling.judge(
                    &CeilingRequest { sessions, ..blueprint.demand.clone() },
                    &site.caller,
                    fs_cache,
                )
            },
        )?;
        // With nobody there yet, it is still a screen that someone will come to.
        if request.company == Company::Nobody
            && streams.terminal.is_none()
            && blueprint.runs_claude
            && pinfold_claude::is_interactive(&blueprint.command)
        {
            *streams = Streams::on_terminal(Default::default());
            blueprint.variables.entry("TERM".into()).or_insert("xterm-256color".into());
        }
        let mut is_trusted = true;
        if let Some(first_run) = blueprint.first_run.take() {
            let key = blueprint.variables.get(OsStr::new(API_KEY)).and_then(|key| key.to_str());
            let vouched =
                options.unattended && config.trusts(site.workspace.root(), &site.caller, fs_cache);
            is_trusted = first_run.apply(&home, key, vouched).map_err(state)?;
        }
        let may_stall = !is_trusted
            && blueprint.runs_claude
            && (options.unattended || request.company == Company::Nobody);
        if blueprint.governance.is_none() {
            crate::gate::forget_clean_conversations(&site.repository, &memory).map_err(state)?;
        }
        site.repository.note_writable(&blueprint.newly_writable).map_err(state)?;
        Ok(Self {
            request,
            site,
            memory,
            blueprint,
            config,
            store,
            place,
            reports,
            may_stall,
            head_start,
        })
    }
}

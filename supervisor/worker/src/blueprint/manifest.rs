//! What a manifest makes of a session: its mounts, its network and Claude's tools.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_claude::hook::Hook;
use pinfold_egress::Quarantine;
use pinfold_manifest::{Access as Leave, Backing, Mcp, Verdict, World};
use pinfold_policy::profile::{Claude, Profile};
use pinfold_policy::{Access, FsCache, Kind, Origin, Refusal, Resolved, SUPPLIED, Variables, View};
use pinfold_protocol::{Manifest, Options, gate};

use super::Site;
use crate::gate::{LAPSE, Traffic};

const ORIGIN: Origin = Origin::Option("the manifest's roots");

#[derive(Clone)]
pub(crate) struct Governance {
    pub(crate) world: Arc<World>,
    pub(crate) simulate: bool,
    pub(crate) quarantine: Arc<Quarantine>,
    pub(crate) traffic: Arc<Traffic>,
    pub(crate) file: Resolved,
    backing: Backing,
}

impl Governance {
    /// `None` if neither the options nor the profile name a manifest.
    pub(super) fn find(
        site: &Site,
        options: &Options,
        profile: &Profile,
        fs_cache: &FsCache<'_>,
    ) -> Result<Option<Self>, Refusal> {
        let (caller, simulate) = (&site.caller, options.simulate);
        let typed = options
            .manifest
            .as_ref()
            .map(|path| caller.absolute(Path::new(&path.0), &caller.directory));
        let Some(path) = typed.or_else(|| profile.manifest(caller)) else {
            return if simulate {
                Err(Refusal::new(
                    "--simulate has no manifest to decide by",
                    "name one with --manifest",
                ))
            } else {
                Ok(None)
            };
        };
        let unreadable = |error| {
            Refusal::new(
                format!("cannot read the manifest {}: {error}", caller.show(&path)),
                "check its path",
            )
        };
        let (file, bytes) = (
            fs_cache.resolve(&path).map_err(unreadable)?,
            fs_cache.read(&path).map_err(unreadable)?,
        );
        let world = Arc::new(pinfold_manifest::compile(&caller.show(&path), &bytes)?);
        if !options.publish.is_empty() {
            return Err(no_ports());
        }
        let backing = world.backing();
        let quarantine = Arc::new(match backing.egress_closed {
            _ if simulate => Quarantine::closed("this session only simulates"),
            true => {
                Quarantine::closed("this session's manifest has no action that uses the network")
            }
            false => Quarantine::default(),
        });
        Ok(Some(Self {
            traffic: Traffic::new(world.clone()),
            world,
            simulate,
            quarantine,
            file,
            backing,
        }))
    }

    pub(crate) fn summary(&self) -> Manifest {
        let (id, sha256, path) =
            (self.world.id().into(), self.world.sha256().into(), (&self.file.real).into());
        Manifest { id, path, sha256, simulate: self.simulate, tainted_by: None }
    }

    /// Call it before the workspace is in the view. Returns what the roots say of the workspace itself.
    pub(super) fn limit_work(&self, site: &Site, view: &mut View<'_>) -> Option<Access> {
        let workspace = site.workspace.root();
        let above = self
            .roots(site)
            .map(|(path, leave)| (view.fs_cache.locate(&path), leave))
            .filter(|(path, _)| workspace.starts_with(path));
        let default = self.backing.roots.as_ref().map_or(Leave::ReadWrite, |roots| roots.default);
        let around = access(above.max().map_or(default, |(_, leave)| leave));
        view.work = view.work.min(around.unwrap_or(Access::Read));
        around
    }

    /// Call it once all else that is writable is in the view. Returns what the user should know.
    pub(super) fn add_roots(
        &self,
        site: &Site,
        around: Option<Access>,
        is_read_only: bool,
        view: &mut View<'_>,
    ) -> Result<Vec<String>, Refusal> {
        let workspace = site.workspace.root();
        let mut notices = Vec::new();
        for (path, leave) in self.roots(site).filter(|(_, leave)| *leave != Leave::Deny) {
            let (shown, mut way) =
                (site.caller.show(&path), path.ancestors().filter(|step| view.is_writable(step)));
            if way.any(|step| {
                view.fs_cache.status(step).is_ok_and(|status| status.kind == Kind::Link)
            }) {
                return Err(Refusal::new(
                    format!(
                        "the manifest's root {shown} goes through a link in the workspace, which could lead anywhere"
                    ),
                    "name the real place",
                ));
            }
            if leave == Leave::ReadWrite
                && around != Some(Access::Write)
                && view.fs_cache.resolve(&path).is_err()
            {
                notices.push(format!("the manifest's root {shown} does not exist, so nothing can be written there\n  make it first"));
            }
        }
        // Outside the workspace, a mount would let a command do unasked what a person is to be asked about.
        let roots = self.roots(site).filter(|(path, leave)| {
            *leave != Leave::Ask || view.fs_cache.locate(path).starts_with(workspace)
        });
        let roots: Vec<_> = roots.map(|(path, leave)| (path, access(leave))).collect();
        view.add_roots(workspace, around, &roots, &ORIGIN)?;
        // A session must not write the next one's rules.
        view.protect(&self.file, &Origin::Automatic("the manifest"));
        if is_read_only || self.simulate || self.backing.read_only_workspace {
            view.forbid_writing();
        }
        Ok(notices)
    }

    fn roots(&self, site: &Site) -> impl Iterator<Item = (PathBuf, Leave)> {
        let rules = self.backing.roots.iter().flat_map(|roots| &roots.rules);
        rules.map(|root| (root.locate(site.workspace.root(), &site.caller.home), root.access))
    }

    /// Narrows a tier to the tools that exist. Returns the arguments that Claude needs besides.
    pub(super) fn narrow(&self, wanted: &mut Claude) -> Vec<OsString> {
        let surface = self.world.surface();
        if let Some(tools) = &mut wanted.tools {
            tools.retain(|tool| self.world.offers(tool));
            return Vec::new();
        }
        let no_servers = (surface.mcp == Mcp::None).then(|| "--strict-mcp-config".into());
        // A project's settings and servers run programs, and its instructions read files, all unasked.
        [format!("--tools={}", surface.tools.join(",")).into(), "--setting-sources=user".into()]
            .into_iter()
            .chain(no_servers)
            .collect()
    }

    /// Any Claude that is started in the session then asks the gate.
    pub(super) fn add_hook(
        &self,
        wanted: &Claude,
        variables: &Variables,
        view: &mut View<'_>,
    ) -> Result<(), Refusal> {
        let own = super::own_program(view.fs_cache)?;
        let program = Path::new(SUPPLIED).join(gate::PROGRAM);
        view.supply_program(&program, &own, &Origin::Automatic("the manifest's gate"));
        let absent = self
            .world
            .preview()
            .tools
            .into_iter()
            .filter(|tool| tool.clean.verdict == Verdict::Absent)
            .map(|tool| tool.name);
        let absent = absent
            .filter(|name| !name.starts_with("mcp__") || self.world.surface().mcp == Mcp::None)
            .collect();
        Hook {
            program: &program,
            timeout: LAPSE * 3,
            absent,
            command_timeout: self.backing.command_timeout,
        }
        .install(wanted, variables, view)
    }

    /// Whether no host but the model's is ever reached.
    pub(crate) fn is_offline(&self) -> bool {
        self.simulate || self.backing.egress_closed
    }
}

fn access(leave: Leave) -> Option<Access> {
    match leave {
        Leave::ReadWrite | Leave::Ask => Some(Access::Write),
        Leave::Read => Some(Access::Read),
        Leave::Deny => None,
    }
}

pub(crate) fn no_ports() -> Refusal {
    Refusal::new(
        "a session with a manifest cannot publish a port: it would be a way out",
        "run the server in a session of its own",
    )
}

//! What a manifest makes of a session: its mounts, its network and its agent's tools.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use pinfold_agent::{Agents, GateSetup, ToolHook, Traffic};
use pinfold_egress::Quarantine;
use pinfold_manifest::{Access as RootAccess, KernelRules, World};
use pinfold_policy::profile::Profile;
use pinfold_policy::{Access, FsCache, Kind, Origin, Refusal, Resolved, SUPPLIED, Variables, View};
use pinfold_protocol::{Manifest, Options, gate};

use crate::context::RequestContext;
use crate::program::own_program;

/// A call waits this long for its approval, and an approval this long for its call.
pub const APPROVAL_LAPSE: Duration = Duration::from_secs(5 * 60);

const ORIGIN: Origin = Origin::Option("the manifest's roots");

#[derive(Clone)]
pub struct ActiveManifest {
    pub world: Arc<World>,
    pub simulate: bool,
    pub quarantine: Arc<Quarantine>,
    pub traffic: Arc<dyn Traffic>,
    pub hook: &'static dyn ToolHook,
    pub file: Resolved,
    backing: KernelRules,
}

impl ActiveManifest {
    /// `None` if neither the options nor the profile name a manifest.
    pub(crate) fn find(
        context: &RequestContext,
        options: &Options,
        profile: &Profile,
        agents: Agents,
        fs_cache: &FsCache<'_>,
    ) -> Result<Option<Self>, Refusal> {
        let (caller, simulate) = (&context.caller, options.simulate);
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
        let file = fs_cache.resolve(&path).map_err(unreadable)?;
        let bytes = fs_cache.read(&path).map_err(unreadable)?;
        let world = Arc::new(pinfold_manifest::compile(&caller.show(&path), &bytes)?);
        if !options.publish.is_empty() {
            return Err(refuse_ports());
        }
        let backing = world.kernel_rules();
        let quarantine = Arc::new(if simulate {
            Quarantine::closed("this session only simulates")
        } else if backing.egress_closed {
            Quarantine::closed("this session's manifest has no action that uses the network")
        } else {
            Quarantine::default()
        });
        let hook = agents.of(profile).unwrap_or(agents.usual).tool_hook();
        Ok(Some(Self {
            traffic: hook.traffic(world.clone()),
            hook,
            world,
            simulate,
            quarantine,
            file,
            backing,
        }))
    }

    pub fn summary(&self) -> Manifest {
        Manifest {
            id: self.world.id().into(),
            path: (&self.file.real).into(),
            sha256: self.world.sha256().into(),
            simulate: self.simulate,
            tainted_by: None,
        }
    }

    /// Call it before the workspace is in the view. Returns what the roots say of the workspace itself.
    pub(crate) fn limit_work(
        &self,
        context: &RequestContext,
        view: &mut View<'_>,
    ) -> Option<Access> {
        let workspace = context.workspace.root();
        let above = self
            .roots(context)
            .map(|(path, granted)| (view.fs_cache.locate(&path), granted))
            .filter(|(path, _)| workspace.starts_with(path));
        let default =
            self.backing.roots.as_ref().map_or(RootAccess::ReadWrite, |roots| roots.default);
        let around = access(above.max().map_or(default, |(_, granted)| granted));
        view.work = view.work.min(around.unwrap_or(Access::Read));
        around
    }

    /// Call it once all else that is writable is in the view. Returns what the user should know.
    pub(crate) fn add_roots(
        &self,
        context: &RequestContext,
        around: Option<Access>,
        is_read_only: bool,
        view: &mut View<'_>,
    ) -> Result<Vec<String>, Refusal> {
        let workspace = context.workspace.root();
        let mut notices = Vec::new();
        for (path, granted) in
            self.roots(context).filter(|(_, granted)| *granted != RootAccess::Deny)
        {
            let shown = context.caller.show(&path);
            let mut way = path.ancestors().filter(|step| view.is_writable(step));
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
            if granted == RootAccess::ReadWrite
                && around != Some(Access::Write)
                && view.fs_cache.resolve(&path).is_err()
            {
                notices.push(format!("the manifest's root {shown} does not exist, so nothing can be written there\n  make it first"));
            }
        }
        // Outside the workspace, a mount would let a command do unasked what a person is to be asked about.
        let roots = self.roots(context).filter(|(path, granted)| {
            *granted != RootAccess::Ask || view.fs_cache.locate(path).starts_with(workspace)
        });
        let roots: Vec<_> = roots.map(|(path, granted)| (path, access(granted))).collect();
        view.add_roots(workspace, around, &roots, &ORIGIN)?;
        // A session must not write the next one's rules.
        view.protect(&self.file, &Origin::Automatic("the manifest"));
        if is_read_only || self.simulate || self.backing.read_only_workspace {
            view.forbid_writing();
        }
        Ok(notices)
    }

    fn roots(&self, context: &RequestContext) -> impl Iterator<Item = (PathBuf, RootAccess)> {
        let rules = self.backing.roots.iter().flat_map(|roots| &roots.rules);
        rules.map(|root| (root.locate(context.workspace.root(), &context.caller.home), root.access))
    }

    /// Any copy of the agent that is started in the session then asks the gate.
    pub(crate) fn add_hook(
        &self,
        profile: &Profile,
        variables: &Variables,
        view: &mut View<'_>,
    ) -> Result<(), Refusal> {
        let own = own_program(view.fs_cache)?;
        let program = Path::new(SUPPLIED).join(gate::PROGRAM);
        view.supply_program(&program, &own, &Origin::Automatic("the manifest's gate"));
        let setup = GateSetup {
            program: &program,
            timeout: APPROVAL_LAPSE * 3,
            world: &self.world,
            profile,
            variables,
        };
        self.hook.install(&setup, view)
    }

    /// Whether no host but the model's is ever reached.
    pub fn is_offline(&self) -> bool {
        self.simulate || self.backing.egress_closed
    }
}

fn access(granted: RootAccess) -> Option<Access> {
    match granted {
        RootAccess::ReadWrite | RootAccess::Ask => Some(Access::Write),
        RootAccess::Read => Some(Access::Read),
        RootAccess::Deny => None,
    }
}

pub fn refuse_ports() -> Refusal {
    Refusal::new(
        "a session with a manifest cannot publish a port: it would be a way out",
        "run the server in a session of its own",
    )
}

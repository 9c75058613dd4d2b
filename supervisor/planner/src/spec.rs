//! All that a session will be.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use pinfold_agent::{Agent, Editor, FirstRun, Provisioning};
use pinfold_changes::Git;
use pinfold_egress::{Proxies, Publication};
use pinfold_policy::network::Network;
use pinfold_policy::profile::Profile;
use pinfold_policy::registries::Registry;
use pinfold_policy::{
    CeilingRequest, Entry, FsCache, Limits, Listener, Refusal, Streams, Variables,
};
use pinfold_workspace::autorun::{Layer, Scope};
use pinfold_workspace::secret_files::SecretFile;
use pinfold_workspace::{GitMasks, Survey};

use crate::context::RequestContext;
use crate::host_command::HostCommand;
use crate::host_layout::HostLayout;
use crate::manifest::ActiveManifest;
use crate::routes::{PlannedRoute, RegistryLogins};
use crate::server_keys::PlannedKey;

pub struct SessionSpec {
    pub profile: Profile,
    pub command: Vec<OsString>,
    /// The stand-ins for credentials are added once those have been found.
    pub variables: Variables,
    /// The names of the variables whose values must never reach a record.
    pub secret_variables: Vec<OsString>,
    pub streams: Streams,
    pub limits: Limits,
    /// What it sees, by the paths that it sees it at.
    pub view: Vec<Entry>,
    pub isolation: Isolation,
    /// What the directories that it works in held when it was planned.
    pub survey: Arc<Survey>,
    pub secret_files: Vec<SecretFile>,
    pub network: NetworkSpec,
    pub agent: Option<AgentSpec>,
    pub manifest: Option<ActiveManifest>,
    pub turns: TurnSpec,
    /// If it gets stand-ins for the desktop's programs, the variables for the real ones.
    pub desktop: Option<Variables>,
    pub git_masks: GitMasks,
    /// The repositories in which the caller's git would sign, and the session's does not.
    pub unsigned: Vec<pinfold_workspace::git::Unsigned>,
    /// The caller's git, which the worker runs for them.
    pub git: Option<Git>,
    /// What earlier sessions of the user's could write, and what this one is the first to.
    pub ever_writable: Vec<PathBuf>,
    pub newly_writable: Vec<PathBuf>,
    pub notices: Vec<String>,
    /// The user gets each of these only once in a repository.
    pub notices_once: BTreeSet<String>,
    /// Planning does not hold this against the policy. Admission does.
    pub ceiling_request: CeilingRequest,
    /// It prints the agent's version, if the policy or a manifest depends on that.
    pub version_command: Option<Result<HostCommand, Refusal>>,
    pub preparation: Preparation,
}

/// How the session is kept from the host's files.
pub enum Isolation {
    /// It has namespaces, and works in the workspace itself, with private copies of these files.
    Direct {
        layers: Vec<Layer>,
    },
    /// It has namespaces, and works in a private version of the workspace.
    Review,
    NoNamespaces(Box<HostLayout>),
}

pub struct NetworkSpec {
    pub rules: Network,
    pub routes: Vec<PlannedRoute>,
    /// The credentials of the agent's MCP servers.
    pub keys: Vec<PlannedKey>,
    /// The proxies that the worker itself must use.
    pub proxies: Proxies,
    /// The authorities, in PEM, that the worker trusts when it speaks TLS for a route.
    pub trusted: Vec<u8>,
    pub publications: Vec<Publication>,
    /// The package registries that the user's own configuration names.
    pub registries: Vec<Registry>,
    pub registry_logins: RegistryLogins,
}

/// The agent that the session's profile is for.
pub struct AgentSpec {
    pub agent: &'static dyn Agent,
    /// Whether the command is the agent itself, and not one that may go on to start it.
    pub is_the_command: bool,
    /// The tools that its tier allows; `None` outside a tier.
    pub tools: Option<Vec<String>>,
    pub first_run: Box<dyn FirstRun>,
    /// The editors that it may be connected to, the likeliest first.
    pub editors: Vec<Editor>,
    pub conversations: Option<std::sync::Arc<dyn pinfold_agent::Conversations>>,
}

/// How the session's work is followed.
#[derive(Clone, Copy)]
pub struct TurnSpec {
    pub has_checkpoints: bool,
    /// Whether the command is an agent whose model is brokered. It then acts only when an answer tells it to.
    pub follows_its_model: bool,
    /// Whether it acts on the text of an answer, and not only on its tool calls.
    pub acts_on_text: bool,
}

/// Programs that must be run before the plan can be complete. It is then made again.
#[derive(Default)]
pub struct Preparation {
    pub keychain: Vec<HostCommand>,
    /// What is to be installed, with the command for each of its steps.
    pub provisioning: Option<(Provisioning, Vec<HostCommand>)>,
}

impl Preparation {
    /// The last file that provisioning writes. It holds the digest.
    pub const STAMP: &str = "stamp.v1";

    pub fn is_needed(&self) -> bool {
        !self.keychain.is_empty() || self.provisioning.is_some()
    }
}

/// What the worker serves on a socket in the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListenerKind {
    Network,
    Gate,
    Desktop,
    Editor,
    Ask,
}

impl SessionSpec {
    /// The agent, if it is the command.
    pub fn running_agent(&self) -> Option<&AgentSpec> {
        self.agent.as_ref().filter(|agent| agent.is_the_command)
    }

    /// The files that it gets private copies of.
    pub fn layers(&self) -> &[Layer] {
        match &self.isolation {
            Isolation::Direct { layers } => layers,
            Isolation::Review | Isolation::NoNamespaces(_) => &[],
        }
    }

    /// The sockets that the worker listens on in the session, besides those of its network.
    pub fn own_listeners(&self) -> impl Iterator<Item = (ListenerKind, Listener)> {
        let gate =
            self.manifest.as_ref().map(|_| (ListenerKind::Gate, pinfold_protocol::gate::ADDRESS));
        let desktop = self
            .desktop
            .as_ref()
            .map(|_| (ListenerKind::Desktop, pinfold_protocol::desktop::ADDRESS));
        let has_editor = self.agent.as_ref().is_some_and(|agent| !agent.editors.is_empty());
        let editor =
            has_editor.then_some((ListenerKind::Editor, pinfold_protocol::editor::ADDRESS));
        let ask = (ListenerKind::Ask, pinfold_protocol::ask::ADDRESS);
        gate.into_iter()
            .chain(desktop)
            .chain(editor)
            .chain([ask])
            .map(|(kind, address)| (kind, Listener::Tcp(address)))
    }

    /// What a session could change with this `view`, and where its auto-run files are.
    pub fn scope(&self, view: &[Entry], context: &RequestContext, fs_cache: &FsCache<'_>) -> Scope {
        Scope::new(
            &context.workspace,
            view,
            &self.profile,
            &context.caller,
            &self.ever_writable,
            fs_cache,
        )
    }
}

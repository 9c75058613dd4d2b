//! The options that say what a session gets.

use std::ffi::OsString;
use std::num::NonZeroU32;

use clap::{Args, ValueEnum};
use pinfold_policy::network::Mode;
use pinfold_policy::os_text::OsText;
use pinfold_policy::{Cpus, Size, Span};
use pinfold_protocol::Options;

use crate::detach_key::DetachKey;

#[derive(Args, Default, PartialEq)]
pub(crate) struct RunOptions {
    /// The directory to work in [default: the enclosing git work tree, else the current one]
    #[arg(long, value_name = "DIR")]
    workspace: Option<OsString>,
    /// Work in a private directory that is the same each time for this task
    #[arg(long, value_name = "TASK", conflicts_with = "workspace", allow_hyphen_values = true)]
    scratch: Option<String>,
    /// The profile [default: the one named like the program, else base]
    #[arg(long, value_name = "NAME|FILE")]
    profile: Option<OsString>,
    /// Add an add-on: github, ssh-agent, gpu, browser, caches, connectors, ide, localhost, or one of your own
    #[arg(long, value_name = "ADD-ON", value_delimiter = ',')]
    with: Vec<OsString>,
    /// Show a path, read-only
    #[arg(long, value_name = "PATH")]
    read: Vec<OsString>,
    /// Show a path, writable
    #[arg(long, value_name = "PATH")]
    write: Vec<OsString>,
    /// Pass or set a variable
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// Pass a variable that holds a secret
    #[arg(long, value_name = "NAME")]
    secret_env: Vec<OsString>,
    /// Which hosts can be reached [default: allowlist]
    #[arg(long, value_name = "MODE")]
    network: Option<NetworkMode>,
    /// Allow a host; with no port, 443 and 80
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<String>,
    /// Make a port of the session's reachable, on loopback unless an address is given
    #[arg(long, value_name = "[ADDRESS:]PORT")]
    publish: Vec<String>,
    /// Start with less confinement, if this machine lacks Landlock or namespaces
    #[arg(long)]
    allow_reduced: bool,
    /// Nobody is there: ask no questions, and start Claude ready to work
    #[arg(long)]
    pub(crate) unattended: bool,
    /// Limit its memory, such as 8G
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// Limit its processes and threads
    #[arg(long, value_name = "N")]
    pids: Option<NonZeroU32>,
    /// Limit its processor time, such as 2 or 0.5
    #[arg(long, value_name = "N")]
    cpus: Option<Cpus>,
    /// Stop it after this long, such as 90s or 1h30m, and exit with 124
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    /// Decide each of Claude's tool calls by this world manifest
    #[arg(long, value_name = "FILE")]
    manifest: Option<OsString>,
    /// Decide and record by the manifest, but let nothing take effect
    #[arg(long)]
    simulate: bool,
    /// Work on a private version of the workspace, for `pinfold diff` and `pinfold apply`
    #[arg(long)]
    pub(crate) review: bool,
    /// Take checkpoints, for `pinfold history` and `pinfold undo` [default: on for agents]
    #[arg(long, overrides_with = "no_checkpoints")]
    checkpoints: bool,
    /// Take no checkpoints, so that nothing can be undone
    #[arg(long)]
    no_checkpoints: bool,
    /// Note what it asks for and cannot have, and print the lines that would allow it
    #[arg(long)]
    learn: bool,
    /// A name to use in place of its id
    #[arg(long)]
    pub(crate) name: Option<String>,
    /// Leave it running, and print its id
    #[arg(short, long)]
    pub(crate) detach: bool,
    /// Give a detached session a terminal, though there is none here
    #[arg(long, requires = "detach")]
    pub(crate) tty: bool,
    /// This key, then d, leaves the session running [default: ctrl-]]
    #[arg(long, value_name = "ctrl-KEY|none")]
    pub(crate) detach_key: Option<DetachKey>,
}

impl RunOptions {
    /// For a command that must work from any directory, the home too.
    pub(crate) fn do_without_a_project(&mut self) {
        if self.workspace.is_none() && !self.review {
            self.scratch.get_or_insert_with(|| "no project".into());
            self.no_checkpoints = !self.checkpoints;
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum NetworkMode {
    Off,
    Allowlist,
    Public,
}

impl From<RunOptions> for Options {
    fn from(typed: RunOptions) -> Self {
        let texts = |words: Vec<OsString>| words.into_iter().map(OsText).collect();
        Self {
            workspace: typed.workspace.map(OsText),
            scratch: typed.scratch,
            profile: typed.profile.map(OsText),
            profile_sources: Vec::new(),
            with: texts(typed.with),
            read: texts(typed.read),
            write: texts(typed.write),
            env: texts(typed.env),
            secret_env: texts(typed.secret_env),
            network: typed.network.map(|mode| match mode {
                NetworkMode::Off => Mode::Off,
                NetworkMode::Allowlist => Mode::Allowlist,
                NetworkMode::Public => Mode::Public,
            }),
            allow_host: typed.allow_host,
            publish: typed.publish,
            allow_reduced: typed.allow_reduced,
            unattended: typed.unattended,
            memory: typed.memory,
            pids: typed.pids,
            cpus: typed.cpus,
            timeout: typed.timeout,
            manifest: typed.manifest.map(OsText),
            simulate: typed.simulate,
            review: typed.review,
            learn: typed.learn,
            checkpoints: (typed.checkpoints || typed.no_checkpoints).then_some(typed.checkpoints),
        }
    }
}

//! The user's own Claude set-up, brought into a session read-only and without its secrets.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use pinfold_agent::{Invocation, Project, ServerKey, Servers, WITH_STAND_INS};
use pinfold_policy::profile::Claude;
use pinfold_policy::{Kind, Origin, View};
use serde_json::Value;

use crate::all_settings::{AllSettings, MANAGED};
use crate::first_run::{FirstRun, Own};
use crate::login::Login;
use crate::main_checkout::Rules;
use crate::provider::Source;
use crate::{CommandLine, Object, json, keychain, mcp, object, permissions, provision, scripts};

const ORIGIN: Origin = Origin::Automatic("your Claude set-up");

/// In Claude's directory. Conversations and history are not here: they belong to other projects.
const SHOWN: [&str; 14] = [
    "agents",
    "commands",
    "hooks",
    "keybindings.json",
    "output-styles",
    "rules",
    "skills",
    "themes",
    "workflows",
    "plugins/cache",
    "plugins/marketplaces",
    "plugins/repos",
    "plugins/installed_plugins.json",
    "plugins/known_marketplaces.json",
];

/// `.claude.json` grows with every project that its owner opens.
const LARGEST_STATE: u64 = 256 << 20;

/// What one session is to have.
pub(crate) struct Wanted<'a> {
    pub(crate) project: Project<'a>,
    pub(crate) has_mounts: bool,
    pub(crate) profile: &'a Claude,
    /// Where the profile's plugins were installed.
    pub(crate) provisioned: Option<&'a Path>,
    /// The variables that are the worker's business.
    pub(crate) handled: &'a [&'a str],
    /// Those that were given in earlier sessions.
    pub(crate) answers: &'a Value,
    /// The caller's own, if Claude is the command.
    pub(crate) arguments: &'a [OsString],
    /// The user's MCP servers and the project's, with stand-ins.
    pub(crate) servers: &'a [Object; 2],
}

pub(crate) struct Setup {
    directory: PathBuf,
    pub(crate) settings: AllSettings,
    /// `.claude.json`.
    state: Value,
    /// What macOS's keychain has in the place of the login's file.
    login: Option<Vec<u8>>,
}

impl Setup {
    pub(crate) fn read(view: &View<'_>, invocation: Invocation<'_>) -> Self {
        let caller = view.caller;
        let directory = caller.directory_for("CLAUDE_CONFIG_DIR", ".claude");
        let state =
            caller.path_variable("CLAUDE_CONFIG_DIR").unwrap_or(&caller.home).join(".claude.json");
        Self {
            settings: AllSettings::read(view, invocation, &directory),
            directory,
            state: read_state(view, &state).into(),
            login: None,
        }
    }

    /// Where Claude keeps conversations outside.
    pub(crate) fn projects(&self) -> PathBuf {
        self.directory.join("projects")
    }

    /// Takes what the keychain has, which wins over the files.
    pub(crate) fn adopt(&mut self, login: Option<Vec<u8>>, console_key: Option<String>) {
        self.login = login;
        if let Some(key) = console_key {
            self.state["primaryApiKey"] = key.into();
        }
    }

    /// Claude takes variables from `.claude.json` too, where any settings win over them.
    pub(crate) fn state_as_a_source(&self) -> Source {
        let settings = Object::from_iter([("env".into(), self.state["env"].clone())]);
        Source { name: "your .claude.json".into(), settings, is_trusted: false }
    }

    /// The key that a login to the Console made.
    pub(crate) fn console_key(&self) -> Option<&str> {
        self.state["primaryApiKey"].as_str()
    }

    pub(crate) fn login_file(&self) -> PathBuf {
        self.directory.join(".credentials.json")
    }

    /// Shows the set-up, and names in `left` whatever cannot come. A tier gets only the login and what
    /// is managed.
    pub(crate) fn add_to(
        &self,
        view: &mut View<'_>,
        wanted: &Wanted<'_>,
        left: &mut Vec<String>,
    ) -> FirstRun {
        let Wanted {
            project,
            has_mounts,
            profile,
            provisioned,
            handled,
            answers,
            arguments,
            servers,
        } = *wanted;
        let workspace = project.workspace;
        let (inside, is_own) = (view.caller.home.join(".claude"), profile.tools.is_none());
        if let Some(managed) =
            self.settings.managed_with(provision::managed_settings(profile), handled)
        {
            view.add_system_file(Path::new(MANAGED), Value::from(managed).to_string(), &ORIGIN);
        }
        if let Some(directory) = provisioned {
            provision::show(directory, is_own.then_some(&self.directory), &inside, view);
        }

        let file = self.stored_logins(view);
        let stand_in = Login::parse(&file).map_or_else(|| b"{}".into(), |login| login.stand_in());
        let origin = Origin::Automatic("a stand-in for your Claude login");
        let at = inside.join(".credentials.json");
        view.stand_in(&at, (!file.is_empty()).then_some(stand_in), &self.login_file(), &origin);
        if !is_own {
            self.cover_linked_settings(view, &Object::new(), wanted);
            return FirstRun(None);
        }

        self.offer_files(view, &inside);
        for parent in workspace.ancestors().skip(1) {
            for name in ["CLAUDE.md", "CLAUDE.local.md"] {
                view.show_if_safe_at(&parent.join(name), &parent.join(name), &ORIGIN);
            }
        }
        let mut settings = self.settings.user.for_session(view, handled, left);
        self.cover_linked_settings(view, &settings, wanted);
        for given in given_by_the_caller(view, project.start, arguments) {
            scripts::offer_for_settings(view, &given, left);
        }
        permissions::merge(&mut settings, answers);
        if let Some(rules) = Rules::read(project, view, left) {
            if has_mounts {
                rules.supply(view);
            } else {
                rules.add_to(&mut settings);
            }
        }
        view.supply(
            &inside.join("settings.json"),
            format!("{:#}\n", Value::from(settings)),
            &ORIGIN,
        );

        FirstRun(Some(Own::new(&self.state, workspace, servers.clone())))
    }

    /// The user's file may be a link into a repository of dotfiles, which the session could be granted. If it has a
    /// brokered key, the session finds these `settings` there.
    fn cover_linked_settings(&self, view: &mut View<'_>, settings: &Object, wanted: &Wanted<'_>) {
        let real = view.fs_cache.locate(&self.directory.join("settings.json"));
        // `--settings` may name the same file, and its cover has more in it.
        let is_covered = view.has_rule_at(&real) && !view.shows(&real);
        if !is_covered
            && real != view.caller.home.join(".claude/settings.json")
            && self.settings.user.has_a_brokered_key(wanted.handled)
        {
            let copy =
                wanted.has_mounts.then(|| format!("{:#}\n", Value::from(settings.clone())).into());
            view.stand_in(&real, copy, &real, &WITH_STAND_INS);
        }
    }

    fn stored_logins(&self, view: &View<'_>) -> Vec<u8> {
        let in_the_file = || view.fs_cache.read(&self.login_file()).ok();
        self.login.clone().or_else(in_the_file).unwrap_or_default()
    }

    /// Returns the user's MCP servers and the project's, with stand-ins, and the real credentials. A tier has only
    /// those on its command line.
    pub(crate) fn carry_servers(
        &self,
        view: &mut View<'_>,
        Servers { project, arguments, variables, may_run }: Servers<'_>,
        is_a_tier: bool,
        left: &mut Vec<String>,
    ) -> ([Object; 2], Vec<ServerKey>) {
        let caller = view.caller;
        let stored = object(&self.stored_logins(view)).remove("mcpOAuth");
        let logins = mcp::Logins {
            stored: stored.and_then(|it| it.as_object().cloned()).unwrap_or_default(),
            file: self.login_file(),
            keychain_command: keychain::command(keychain::LOGIN, caller),
        };
        let outside = &|name: &str| {
            self.settings
                .variable(name)
                .or_else(|| caller.variable(name)?.to_str())
                .map(String::from)
        };
        let mut carrier = mcp::Carrier {
            view,
            outside,
            inside: variables,
            may_run,
            logins,
            keys: Vec::new(),
            left,
        };
        carrier.carry_flags(arguments, project.start);
        if is_a_tier {
            return (Default::default(), carrier.keys);
        }
        let local = &self.state["projects"][&*project.workspace.to_string_lossy()];
        let servers = [("user", &self.state), ("local", local)]
            .map(|(scope, of)| carrier.carry(&of["mcpServers"], scope, mcp::Author::User));
        let shared =
            carrier.view.fs_cache.read(&project.workspace.join(".mcp.json")).unwrap_or_default();
        carrier.bind_logins(&Value::from(object(&shared))["mcpServers"]);
        (servers, carrier.keys)
    }

    /// Where editors say that they are listening.
    pub(crate) fn editors(&self) -> PathBuf {
        self.directory.join("ide")
    }

    fn offer_files(&self, view: &mut View<'_>, inside: &Path) {
        let listing = view.fs_cache.list(&self.directory);
        // CLAUDE.md may import those beside it.
        let notes =
            listing.iter().filter_map(|(name, _)| name.to_str()).filter(|n| n.ends_with(".md"));
        for name in SHOWN.into_iter().chain(notes) {
            let path = self.directory.join(name);
            let Some(real) = view.show_if_safe_at(&inside.join(name), &path, &ORIGIN) else {
                continue;
            };
            // Plugins are listed by their paths outside.
            if path != inside.join(name) {
                view.show_if_safe(&path, &ORIGIN);
            }
            for (link, _) in
                view.fs_cache.list(&real).iter().filter(|(_, kind)| *kind == Kind::Link)
            {
                view.show_if_safe(&real.join(link), &ORIGIN);
            }
        }
        for marketplace in
            trusted_object(view, &self.directory.join("plugins/known_marketplaces.json")).values()
        {
            let place = marketplace["installLocation"].as_str().map(Path::new);
            if let Some(place) = place.filter(|place| place.is_absolute()) {
                view.show_if_safe(place, &ORIGIN);
            }
        }
    }
}

/// The settings and MCP servers on the command line, and in the files that it names and no session could write.
fn given_by_the_caller(view: &View<'_>, start: &Path, arguments: &[OsString]) -> Vec<Object> {
    let line = CommandLine::read(arguments);
    let given = line.values(&["--settings", "--managed-settings", "--mcp-config", "--agents"]);
    let read = |value: &OsStr| {
        let path = view.caller.absolute(Path::new(value), start);
        let from_a_file = || (!view.was_ever_suspect(&path)).then(|| trusted_object(view, &path));
        json::parse_object(value.as_encoded_bytes()).or_else(from_a_file)
    };
    given.into_iter().filter_map(read).collect()
}

fn read_state(view: &View<'_>, path: &Path) -> Object {
    let Some(content) = view.read_large_for_copy(path, LARGEST_STATE) else { return Object::new() };
    let (why, fix) = match json::parse_object(&content) {
        Some(state) if !view.is_suspect(path) => return state,
        None if content.trim_ascii().is_empty() => return Object::new(),
        Some(_) => ("a session could have written it", "keep it where no session works"),
        None => ("it is not valid JSON", "start Claude outside once, which offers to mend it"),
    };
    view.note_left_out(path, why, fix);
    Object::new()
}

fn trusted_object(view: &View<'_>, path: &Path) -> Object {
    object(&view.read_for_copy(path).filter(|_| !view.is_suspect(path)).unwrap_or_default())
}

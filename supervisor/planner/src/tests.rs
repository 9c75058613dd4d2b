//! The planner, on a small home directory of its own.

#![expect(clippy::disallowed_methods, reason = "the tests make the files that are planned for")]

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;

use pinfold_agent::Agents;
use pinfold_policy::os_text::OsText;
use pinfold_policy::{Account, Caller, Ceiling, FsCache};
use pinfold_protocol::Options;
use pinfold_workspace::HostFiles;
use pinfold_workspace::secret_files::Shown;

use crate::*;

const AGENTS: Agents = Agents { usual: &pinfold_claude::Claude, others: &[] };

struct Home {
    _scratch: tempfile::TempDir,
    path: PathBuf,
    variables: Vec<(&'static str, &'static str)>,
    policy: &'static str,
}

impl Home {
    fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().canonicalize().unwrap().join("home");
        fs::create_dir_all(path.join("project/.vscode")).unwrap();
        fs::write(path.join("project/.env"), "KEY=secret").unwrap();
        let home = Self { _scratch: scratch, path, variables: Vec::new(), policy: "" };
        fs::create_dir_all(home.context(&FsCache::new(&HostFiles)).repo_state.home()).unwrap();
        home
    }

    fn context(&self, fs_cache: &FsCache<'_>) -> RequestContext {
        let account =
            Account { uid: 1000, home: Some(self.path.clone()), ..pinfold_workspace::account() };
        let variables = self.variables.iter().map(|&(name, value)| (name.into(), value.into()));
        let variables = variables.chain([("HOME".into(), self.path.clone().into())]).collect();
        let ceiling =
            Ceiling::parse(vec![("policy.toml".into(), self.policy.into())], &account, &|_| false)
                .unwrap();
        let caller = Caller::new(account, variables, self.path.join("project"), fs_cache).unwrap();
        RequestContext::find(caller, ceiling, None, None, false, fs_cache).unwrap()
    }

    /// Plans to run `true`, and holds that against the policy. The error is a refusal's cause.
    fn plan(&self, options: &Options, platform: Platform) -> Result<SessionSpec, String> {
        let fs_cache = FsCache::new(&HostFiles);
        let context = self.context(&fs_cache);
        let command = [OsText::from("true")];
        let request = Request { command: &command, ..Request::without_a_command(options) };
        let spec = plan(&context, request, Machine { agents: AGENTS, platform }, &fs_cache);
        let spec = spec.map_err(|failure| failure.into_refusal().cause)?;
        context.judge(&spec.ceiling_request, &fs_cache).map_err(|refusal| refusal.cause)?;
        Ok(spec)
    }

    fn why(
        &self,
        options: &Options,
        platform: Platform,
        subject: &str,
    ) -> pinfold_protocol::Verdict {
        let fs_cache = FsCache::new(&HostFiles);
        let machine = Machine { agents: AGENTS, platform };
        explain(&self.context(&fs_cache), options, OsStr::new(subject), machine, &fs_cache).unwrap()
    }
}

fn with_profile(profile: &str) -> Options {
    Options { profile: Some(profile.into()), ..Options::default() }
}

#[test]
fn the_isolation_follows_the_options_and_the_platform() {
    let home = Home::new();
    let Isolation::Direct { layers } =
        home.plan(&Options::default(), Platform::Linux).unwrap().isolation
    else {
        panic!("a plain session works in the workspace itself");
    };
    assert!(layers.iter().any(|layer| layer.path == home.path.join("project/.vscode")));

    let review = Options { review: true, ..Options::default() };
    assert!(matches!(home.plan(&review, Platform::Linux).unwrap().isolation, Isolation::Review));
    assert!(home.plan(&review, Platform::MacOs).is_err_and(|cause| cause.contains("needs mounts")));

    let spec = home.plan(&Options::default(), Platform::MacOs).unwrap();
    let Isolation::NoNamespaces(layout) = spec.isolation else { panic!("macOS has no namespaces") };
    assert!(layout.seatbelt.is_some());
    assert_eq!(spec.variables[OsStr::new("TMPDIR")], layout.directories.temporary);
}

#[test]
fn why_and_the_spec_say_what_each_platform_enforces() {
    let home = Home::new();
    let options = Options { allow_reduced: true, ..Options::default() };
    for (platform, shown) in [
        (Platform::Linux, Shown::WithStandIns),
        (Platform::LinuxWithoutNamespaces, Shown::Whole),
        (Platform::MacOs, Shown::Empty),
    ] {
        let verdict = home.why(&options, platform, ".env");
        assert_eq!(verdict.allowed, shown != Shown::Empty, "{platform:?}");
        assert_eq!(verdict.reason.contains("the real file"), shown == Shown::WithStandIns);
        assert_eq!(home.plan(&options, platform).unwrap().secret_files[0].shown, shown);
    }
    let access = |platform| home.why(&options, platform, ".vscode/tasks.json").access;
    assert_eq!(
        [access(Platform::Linux), access(Platform::MacOs)],
        [Some("write".into()), Some("read".into())]
    );
    let review = Options { review: true, ..Options::default() };
    assert!(home.why(&review, Platform::Linux, "README").reason.contains("private copy"));
}

#[test]
fn a_credentials_command_is_planned_and_not_run() {
    let home = Home::new();
    let mark = home.path.join("ran");
    let route = format!(
        "[[routes]]\nhost = 'api.example.com'\npaths = ['/*']\n[[routes.credentials]]\nheader = 'x-key'\nsource = [{{ command = ['/usr/bin/touch', '{}'] }}]",
        mark.display()
    );
    fs::write(home.path.join("p.toml"), route).unwrap();
    let spec = home.plan(&with_profile("~/p.toml"), Platform::Linux).unwrap();
    assert!(matches!(
        spec.network.routes[0].credentials[0].sources[..],
        [(_, CredentialSource::Command(Ok(_)))]
    ));
    assert!(!mark.exists());
}

#[test]
fn a_brokered_key_is_not_among_the_sessions_variables() {
    let home = Home { variables: vec![("ANTHROPIC_API_KEY", "made-up")], ..Home::new() };
    let spec = home.plan(&with_profile("claude"), Platform::Linux).unwrap();
    assert!(spec.variables.values().all(|value| value != "made-up"));
    let mut sources =
        spec.network.routes.iter().flat_map(|route| &route.credentials).flat_map(|it| &it.sources);
    assert!(
        sources
            .any(|(_, source)| matches!(source, CredentialSource::Value(key) if key == "made-up"))
    );
}

#[test]
fn a_base_url_or_a_proxy_asks_the_ceiling_for_its_one_port() {
    let policy = "[ceiling]\nhosts = ['gw.example.com:443', 'proxy.example.com:80']";
    for (name, url, is_allowed) in [
        ("API_URL", "https://gw.example.com", true),
        ("API_URL", "https://gw.example.com:8443", false),
        ("API_URL", "https://other.example.com", false),
        ("HTTPS_PROXY", "http://ada:word@proxy.example.com", true),
        ("HTTPS_PROXY", "proxy.example.com:3128", false),
    ] {
        let home = Home {
            variables: vec![("API_URL", "https://gw.example.com"), (name, url)],
            policy,
            ..Home::new()
        };
        let route =
            "[[routes]]\nhost = 'api.example.com'\npaths = ['/*']\nupstream_variable = ['API_URL']";
        fs::write(home.path.join("p.toml"), route).unwrap();
        let refused = home.plan(&with_profile("~/p.toml"), Platform::Linux).err();
        assert_eq!(refused.is_none(), is_allowed, "{url}: {refused:?}");
    }
}

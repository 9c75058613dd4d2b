//! Profiles for an imagined Mac: how they read, and that they allow what the plan does.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::evaluator::Evaluator;
use super::{Composed, Inputs, PARTS, Seatbelt};
use crate::profile::Catalog;
use crate::{
    Access, Account, Caller, Ceiling, Files, FsCache, Identity, Kind, Listing, Origin, Plan,
    ProtectedPaths, Refusal, Role, Status, View,
};

const HOME: &str = "/Users/ada";
const WORKSPACE: &str = "/Users/ada/src/app";
const PRIVATE: &str = "/Users/ada/.local/state/pinfold/home";
const SUPPLIED: &str = "/Users/ada/.local/state/pinfold/supplied";
const TEMPORARY: &str = "/private/tmp/pinfold-501/one";
const ORIGIN: Origin = Origin::Automatic("a test");

/// Each path's kind, and its target if it is a link.
struct Mac(BTreeMap<PathBuf, (Kind, PathBuf)>);

impl Mac {
    /// A name that ends with `/` is a directory, and `NAME>TARGET` is a link.
    fn with(further: &str) -> Self {
        let mut mac = Self(BTreeMap::new());
        let system = format!(
            "/usr/bin/ /bin/ /private/etc/hosts /private/tmp/ /etc>private/etc /tmp>private/tmp \
             /System/Library/ {HOME}/.ssh/id {PRIVATE}/ {WORKSPACE}/README"
        );
        for name in system.split_whitespace().chain(further.split_whitespace()) {
            let (path, target) = name.split_once('>').unwrap_or((name, ""));
            let kind = if path.ends_with('/') { Kind::Directory } else { Kind::File };
            let kind = if target.is_empty() { kind } else { Kind::Link };
            mac.add(&Path::new(WORKSPACE).join(path), kind, target);
        }
        mac
    }

    fn add(&mut self, path: &Path, kind: Kind, target: &str) {
        let above =
            path.ancestors().skip(1).map(|path| (path.into(), (Kind::Directory, "".into())));
        self.0.extend(above.chain([(path.components().collect(), (kind, target.into()))]));
    }

    /// The plan as Linux would mount it, and the profile that is made of it.
    fn draw(
        &self,
        profile: &str,
        rules: impl FnOnce(&mut View<'_>, &mut [Vec<PathBuf>; 2]),
    ) -> Result<(Plan, Seatbelt), Refusal> {
        let fs_cache = FsCache::new(self);
        let shell = "/bin/zsh".into();
        let account =
            Account { uid: 501, gid: 20, name: None, group: None, home: Some(HOME.into()), shell };
        let caller = Caller::new(account, BTreeMap::new(), WORKSPACE.into(), &fs_cache)?;
        let places = ProtectedPaths::new(&caller, &[], &Ceiling::default(), &fs_cache);
        let mut names = profile.split(' ').map(Path::new);
        let mut profile = Catalog::profiles(&caller, &fs_cache).load(names.next().unwrap())?;
        names
            .for_each(|name| profile.add(Catalog::add_ons(&caller, &fs_cache).load(name).unwrap()));
        let [workspace, home, temporary, supplied] =
            [WORKSPACE, PRIVATE, TEMPORARY, SUPPLIED].map(Path::new);

        let mut view = View::new(&caller, &fs_cache, &places, &[]);
        let mut grants = Default::default();
        view.add_system(&profile);
        view.add_home(&fs_cache.resolve(home).unwrap());
        view.add_work(&fs_cache.resolve(workspace).unwrap(), &ORIGIN);
        rules(&mut view, &mut grants);
        view.add_grants(&profile, workspace, &grants[0], &grants[1])?;
        let view = view.resolve();
        let start = workspace;
        let profile = &profile;
        let caller = &caller;
        let inputs =
            Inputs { view: &view, profile, caller, workspace, start, home, temporary, supplied };
        let (seatbelt, _) = Seatbelt::new(&inputs, &fs_cache)?;
        Ok((Plan { view, ..Plan::default() }, seatbelt))
    }

    fn judge(&self, profile: &str, write: &[&str]) -> Evaluator {
        let write = write.iter().map(|path| at(path));
        let (_, seatbelt) = self.draw(profile, |_, grants| grants[1].extend(write)).unwrap();
        Evaluator::new(&seatbelt.compose("mark"))
    }
}

impl Files for Mac {
    fn status(&self, path: &Path) -> io::Result<Status> {
        let (kind, _) = *self.0.get(path).ok_or(io::ErrorKind::NotFound)?;
        Ok(Status { kind, identity: Identity { device: 1, inode: 1 }, mode: 0o755, owner: 501 })
    }

    fn link_target(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(self.0[path].1.clone())
    }

    fn list(&self, real: &Path) -> io::Result<Listing> {
        let within = self.0.iter().filter(|(path, _)| path.parent() == Some(real));
        Ok(within.map(|(path, (kind, _))| (path.file_name().unwrap().into(), *kind)).collect())
    }

    fn read(&self, _: &Path) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::NotFound.into())
    }
}

fn at(path: &str) -> PathBuf {
    Path::new(WORKSPACE).join(path)
}

/// With `PINFOLD_UPDATE_SNAPSHOTS` set, it writes the file. A part stands there by its name.
fn assert_snapshot(name: &str, profile: &Composed) {
    let named =
        |text: String, (name, part): &(&str, &str)| text.replace(part, &format!("<{name}.sb>\n"));
    let text = PARTS.iter().fold(format!("{profile}\n"), named);
    let file = format!("{}/src/seatbelt/snapshots/{name}.sb", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("PINFOLD_UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(&file, &text).unwrap();
    }
    let is_same = std::fs::read_to_string(&file).is_ok_and(|kept| kept == text);
    assert!(is_same, "{file} differs; set PINFOLD_UPDATE_SNAPSHOTS=1 to write it again");
}

#[test]
fn profiles_read_as_their_snapshots() {
    let (_, plain) = Mac::with("").draw("base", |_, _| {}).unwrap();
    assert_snapshot("base-offline", &plain.compose("mark"));

    let mac = Mac::with(".git/hooks/ .env /Users/ada/data/ /Users/ada/.cargo/bin/");
    let rules = |view: &mut View<'_>, grants: &mut [Vec<PathBuf>; 2]| {
        view.hide_by_default(&at(".env"), &ORIGIN);
        view.show_if_safe(Path::new("/Users/ada/.cargo/bin"), &ORIGIN);
        grants[0].push("/Users/ada/data".into());
    };
    let (_, claude) = mac.draw("claude gpu", rules).unwrap();
    let claude = Seatbelt { proxy: Some(50_000), ports: vec![3000], ..claude };
    assert_snapshot("claude-online", &claude.compose("mark"));
}

#[test]
fn the_network_is_one_port_and_off_is_none() {
    let (_, off) = Mac::with("").draw("claude gpu", |_, _| {}).unwrap();
    let on = Seatbelt { proxy: Some(50_000), ports: vec![3000], ..off.clone() };
    let [off, on] = [off, on].map(|seatbelt| Evaluator::new(&seatbelt.compose("mark")));
    for (operation, subject) in [
        ("network-outbound", "remote localhost:50000"),
        ("network-bind", "local localhost:3000"),
        ("mach-lookup", "com.apple.trustd.agent"),
    ] {
        assert!(on.allows(operation, subject) && !off.allows(operation, subject), "{subject}");
    }
    assert!(on.allows("network-outbound", format!("{TEMPORARY}/socket")));
    assert!(on.allows("mach-lookup", "mark") && on.allows("signal", "same-sandbox"));
    for (operation, subject) in [
        ("network-outbound", "remote localhost:50001"),
        ("network-outbound", "remote example.com:50000"),
        ("network-bind", "local localhost:50000"),
        ("network-outbound", "/private/var/run/mDNSResponder"),
        ("network-outbound", "/private/tmp/pinfold-501/control"),
        ("network-outbound", "/Users/ada/src/app/.git/fsmonitor--daemon.ipc"),
        ("mach-lookup", "com.apple.SecurityServer"),
        ("mach-lookup", "com.apple.coreservices.launchservicesd"),
        ("mach-lookup", "com.apple.coreservices.appleevents"),
        ("sysctl-read", "kern.procargs2"),
        ("process-info-pidinfo", "others"),
        ("signal", "others"),
        ("file-read-data", "/dev/ttys001"),
    ] {
        assert!(!on.allows(operation, subject), "{operation} {subject}");
    }
}

#[test]
fn the_localhost_add_on_opens_every_local_port_but_those_in_use() {
    let (_, open) = Mac::with("").draw("base localhost", |_, _| {}).unwrap();
    let session = Evaluator::new(&Seatbelt { closed_ports: vec![5432], ..open }.compose("mark"));
    let control = Mac::with("").judge("base", &[]);
    for (operation, side) in [("network-bind", "local"), ("network-outbound", "remote")] {
        let allows =
            |judge: &Evaluator, address| judge.allows(operation, format!("{side} {address}"));
        assert!(allows(&session, "localhost:3000") && !allows(&control, "localhost:3000"));
        assert!(!allows(&session, "localhost:5432") && !allows(&session, "example.com:3000"));
    }
}

#[test]
fn what_may_only_be_listed_cannot_be_cloned() {
    let session = Mac::with("src/main.c /Users/ada/src/other/.env").judge("base", &[]);
    assert!(session.allows("file-read-data", HOME) && session.allows("file-read-data", "/dev"));
    for secret in ["/Users/ada/.ssh/id", "/Users/ada/src/other/.env"] {
        assert_eq!(session.carrier_of(Path::new(secret)), None);
    }
    assert_eq!(session.carrier_of(&at("src/main.c")), Some(&*at("src")));
}

#[test]
fn homebrews_databases_are_hidden_and_husky_can_write_its_hooks() {
    let mac = Mac::with("/opt/homebrew/bin/psql /opt/homebrew/var/postgresql/base .husky/_/h");
    let session = mac.judge("base", &[]);
    assert!(session.allows("file-read-data", "/opt/homebrew/bin/psql"));
    let database = Path::new("/opt/homebrew/var/postgresql/base");
    assert!(!session.allows("file-read-data", database) && session.carrier_of(database).is_none());
    assert!(session.allows("file-write-data", at(".husky/_/h")));
}

#[test]
fn a_grant_of_tmp_reaches_no_other_session() {
    let session = Mac::with("").judge("base", &["/tmp"]);
    for operation in ["file-read-data", "file-write-data", "network-outbound"] {
        assert!(session.allows(operation, "/private/tmp/other"));
        assert!(session.allows(operation, format!("{TEMPORARY}/file")));
        assert!(!session.allows(operation, "/private/tmp/pinfold-501/two/file"));
    }
}

#[test]
fn what_is_granted_for_reading_is_read_only_within_the_workspace() {
    let mac = Mac::with(".env ops/deploy/run");
    let read = [".env", "ops/deploy"].map(at);
    let (_, seatbelt) = mac.draw("base", |_, grants| grants[0].extend(read)).unwrap();
    let session = Evaluator::new(&seatbelt.compose("mark"));
    let control = mac.judge("base", &[]);
    for path in [".env", "ops/deploy/run"].map(at) {
        assert!(session.allows("file-read-data", &path), "{path:?}");
        for operation in ["file-write-create", "file-write-data", "file-write-unlink", "file-link"]
        {
            assert!(!session.allows(operation, &path), "{operation} {path:?}");
            assert!(control.allows(operation, &path), "{operation} {path:?}");
        }
    }
    assert!(!session.allows("file-write-unlink", at("ops")));
    assert!(control.allows("file-write-unlink", at("ops")));
}

#[test]
fn auto_run_files_cannot_be_written_present_or_not() {
    let mac = Mac::with(".git/HEAD .vscode/tasks.json config/envrc .envrc>config/envrc");
    let session = mac.judge("base", &[]);
    let sealed = ".mcp.json .vscode/tasks.json .claude/hooks/a/b .claude/settings.local.json \
                  .git/hooks/pre-commit .envrc config/envrc";
    for path in sealed.split_whitespace().map(at) {
        assert!(session.allows("file-read-data", &path), "{path:?}");
        for operation in ["file-write-create", "file-write-data", "file-write-unlink", "file-link"]
        {
            assert!(!session.allows(operation, &path), "{operation} {path:?}");
        }
    }
    for directory in [".vscode", ".git", "config", ".zed"].map(at) {
        assert!(!session.allows("file-write-unlink", &directory), "{directory:?}");
        assert!(!session.allows("file-write-create", &directory), "{directory:?}");
        assert!(session.allows("file-write-create", directory.join("other")), "{directory:?}");
    }
    assert!(!session.allows("file-write-flags", at(".git/config")));
    assert!(session.allows("file-write-flags", at("README")));

    let granted = mac.judge("base", &[".vscode"]);
    assert!(granted.allows("file-write-data", at(".vscode/tasks.json")));
    assert!(!mac.judge("base", &[WORKSPACE]).allows("file-write-data", at(".mcp.json")));
    let claude = mac.judge("claude", &[]);
    assert!(claude.allows("file-write-create", at(".claude")));
    assert!(claude.allows("file-write-create", at(".claude/settings.local.json")));
    assert!(!claude.allows("file-write-create", at(".claude/settings.json")));
}

#[test]
fn a_dotenv_that_comes_later_is_denied() {
    let session = Mac::with(".env.tracked").judge("base", &[]);
    for operation in ["file-read-data", "file-write-create"] {
        for denied in [".env", ".env.local", ".env.tracked2"] {
            assert!(!session.allows(operation, at(denied)), "{denied}");
        }
        for allowed in [".env.tracked", ".env.example", ".environment", "docs/.env"] {
            assert!(session.allows(operation, at(allowed)), "{allowed}");
        }
    }
    assert!(!session.allows("file-clone", WORKSPACE) && session.allows("file-clone", at("README")));
}

#[test]
fn a_stand_in_hides_what_it_would_have_covered() {
    let login = Path::new("/Users/ada/.claude/.credentials.json");
    let rules = |view: &mut View<'_>, grants: &mut [Vec<PathBuf>; 2]| {
        view.stand_in(login, Some(b"{}".into()), login, &ORIGIN);
        grants[0].push("/Users/ada/.claude".into());
    };
    let (_, seatbelt) = Mac::with(login.to_str().unwrap()).draw("base", rules).unwrap();
    let session = Evaluator::new(&seatbelt.compose("mark"));
    assert!(session.allows("file-read-data", "/Users/ada/.claude/CLAUDE.md"));
    assert!(!session.allows("file-read-data", login));
}

#[test]
fn what_seatbelt_cannot_do_is_refused() {
    let mac = Mac::with("/Users/ada/${HOME}/ /private/etc/managed-settings.json");
    let cause = |drawn: Result<(Plan, Seatbelt), Refusal>| drawn.unwrap_err().cause;
    assert!(mac.draw("base", |_, _| {}).is_ok());
    assert!(cause(mac.draw("base browser", |_, _| {})).contains("window server"));
    let variable = mac.draw("base", |_, grants| grants[0].push("/Users/ada/${HOME}".into()));
    assert!(cause(variable).contains("`${`"));
    let managed = Path::new("/etc/managed-settings.json");
    let changed = mac.draw("base", |view, _| view.replace_system_file(managed, vec![], &ORIGIN));
    assert!(cause(changed).contains("a changed copy"));
}

/// Each would change a profile that had it in its text, or is the start of another.
const NAMES: [&[u8]; 10] = [
    b"a",
    b"ab",
    b"a b",
    b"\"))(allow default)(\"",
    b"\\",
    b"x\n(allow default)",
    b";#|",
    b".*",
    b"caf\xc3\xa9",
    b"\xff",
];

fn paths() -> impl Strategy<Value = PathBuf> {
    let root = prop::sample::select(&[WORKSPACE, "/Users/ada/data", "/usr/share"]);
    let names = prop::collection::vec(prop::sample::select(&NAMES[..]), 1..4);
    let join = |path: PathBuf, name: &[u8]| path.join(OsStr::from_bytes(name));
    (root, names).prop_map(move |(root, names)| names.into_iter().fold(root.into(), join))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn a_profile_allows_just_what_the_plan_does(
        rules in prop::collection::vec((paths(), 0..5, 0..3_usize), 0..12),
    ) {
        let mut mac = Mac::with("");
        for (path, ..) in &rules {
            mac.add(path, Kind::Directory, "");
        }
        let rules = |view: &mut View<'_>, grants: &mut [Vec<PathBuf>; 2]| {
            for (path, choice, up) in &rules {
                // This makes rules often lie within each other.
                let path = path.ancestors().take(up + 1).filter(|p| p.components().count() > 3);
                let Some(path) = path.last().filter(|path| !Path::new(WORKSPACE).starts_with(path))
                else { continue };
                match choice {
                    0 | 1 => grants[*choice as usize].push(path.into()),
                    2 => drop(view.hide_by_default(path, &ORIGIN)),
                    3 => drop(view.protect_by_default(&view.fs_cache.resolve(path).unwrap(), &ORIGIN)),
                    _ => view.pin(path),
                }
            }
        };
        let (plan, seatbelt) = mac.draw("base", rules).unwrap();
        let profile = seatbelt.compose("mark");
        let session = Evaluator::new(&profile);
        let shown = profile.to_string();
        prop_assert!(shown[profile.text.len()..].lines().all(|l| l.is_empty() || l.starts_with(";;")));

        let neighbours = |path: &PathBuf| {
            let longer = [path.as_os_str(), OsStr::new("x")].into_iter().collect::<OsString>();
            [path.clone(), path.join("new"), longer.into()]
        };
        let known = mac.0.keys().filter(|path| !path.starts_with(PRIVATE));
        for path in known.flat_map(neighbours).filter(|p| !Path::new(WORKSPACE).starts_with(p)) {
            let bind = plan.entry_for(&path).and_then(|entry| entry.bind());
            let access = bind.filter(|bind| bind.role != Role::Home).map(|bind| bind.access);
            for (operation, needed) in [
                ("file-read-data", Access::Read),
                ("process-exec", Access::Read),
                ("file-write-data", Access::Write),
                ("file-write-mode", Access::Write),
                ("file-link", Access::Write),
            ] {
                let is_planned = access >= Some(needed);
                prop_assert_eq!(session.allows(operation, &path), is_planned, "{} {:?}", operation, path);
            }
            if access.is_none() {
                prop_assert_eq!(session.carrier_of(&path), None, "{:?}", path);
            }
        }
        for (_, cover) in plan.covers() {
            let movable = cover.at.ancestors().find(|path| session.allows("file-write-unlink", path));
            prop_assert_eq!(movable, None);
        }
        for bind in plan.view.iter().filter_map(|entry| entry.bind()) {
            prop_assert!(bind.source.ancestors().all(|path| session.allows("file-read-metadata", path)));
            let mut pins = bind.pins.iter().map(|pin| bind.source.join(&pin.0));
            prop_assert!(!pins.any(|pin| session.allows("file-write-unlink", pin)));
        }
    }
}

//! An account on the test host, and shell scripts that run as it.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::LAUNCHERS;
use crate::test_host::PATH;
use crate::{Done, SECRET, assert_has, script, wait_until};

/// In a script for [`User::inside`], this command returns once the guard has looked at all that the
/// script has changed so far. In a script that runs outside a session, it returns at once.
pub const GUARD_LOOKS: &str = "{ echo waiting-for-the-guard; read -r _ || :; }";

#[derive(Clone)]
pub struct User {
    pub uid: u32,
    pub home: PathBuf,
    pub project: PathBuf,
    variables: BTreeMap<String, String>,
    real_root: bool,
}

impl User {
    /// An account that a test machine already has.
    pub fn of_machine(name: &str) -> Self {
        let account = nix::unistd::User::from_name(name).unwrap().unwrap();
        Self::new(true, account.uid.as_raw(), account.name, account.dir)
    }

    pub(crate) fn new(real_root: bool, uid: u32, name: String, home: PathBuf) -> Self {
        let project = home.join("project");
        let runtime = format!("/run/user/{uid}");
        for directory in [&home, &project, Path::new(&runtime)] {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(directory).unwrap();
            chown(directory, real_root.then_some(uid), real_root.then_some(uid)).unwrap();
        }
        let variables = [
            ("HOME", home.display().to_string()),
            ("PATH", format!("{}/.local/bin:{PATH}", home.display())),
            ("USER", name),
            ("XDG_RUNTIME_DIR", runtime),
            ("SHELL", "/bin/bash".into()),
            ("LANG", "C.UTF-8".into()),
            ("TERM", "xterm-256color".into()),
            // Its name keeps it out of every session.
            ("SECRET", SECRET.into()),
        ];
        let variables = variables.map(|(name, value)| (name.into(), value)).into();
        let user = Self { uid, home, project, variables, real_root };
        user.ok("git config --global user.name Tester; git config --global user.email tester@example.com
                 git init -qb main; echo hello >README; git add README; git commit --allow-empty -qm first");
        user
    }

    /// Whether the test host has this user's id. Without real root, its administrator owns what they do.
    pub fn is_real(&self) -> bool {
        self.real_root
    }

    /// The same user, with one more variable.
    pub fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut user = self.clone();
        user.variables.insert(name.into(), value.to_string());
        user
    }

    /// The same user, with the real Claude CLI installed as its own installer does it.
    pub fn with_claude(&self) -> Self {
        assert!(
            Path::new("/opt/claude/claude").exists(),
            "the Claude CLI is needed: use tests/run"
        );
        self.ok("mkdir -p ~/.local/bin; ln -s /opt/claude/claude ~/.local/bin/claude");
        self.clone()
    }

    /// `words`, ready to run as this user in the project.
    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(if self.real_root { words[0] } else { "/usr/bin/unshare" });
        if self.real_root {
            command.uid(self.uid).gid(self.uid).args(&words[1..]);
        } else {
            command
                .args(["user", "group"].map(|id| format!("--map-{id}={}", self.uid)))
                .args(words);
        }
        command.env_clear().envs(&self.variables).current_dir(&self.project).stdin(Stdio::null());
        command
    }

    /// Starts a script under `bash -e`, and leaves it running.
    pub fn start(&self, script: &str) -> Child {
        self.command(&["bash", "-ec", script]).process_group(0).spawn().unwrap()
    }

    fn shell(&self) -> Command {
        let mut shell = self.command(&["bash"]);
        shell.process_group(0);
        shell
    }

    /// Runs a script under `bash -e`, to its end.
    #[track_caller]
    pub fn run(&self, script: &str) -> Done {
        script::run(self.shell(), script)
    }

    /// Runs a script that must succeed, and returns what it printed.
    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        script::ok(self.shell(), script)
    }

    /// Runs a command line, and has the guard look each time that it reaches [`GUARD_LOOKS`].
    #[track_caller]
    fn run_with_looks(&self, line: &str) -> Done {
        let mut shell = self.shell();
        shell.stdin(Stdio::piped());
        let mut looks = 0;
        script::run_and_watch(shell, line, |child, out| {
            if script::printed(out).matches("waiting-for-the-guard").count() > looks {
                // This returns only once the guard has looked at all that came before it.
                self.ok("pinfold held");
                child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
                looks += 1;
            }
        })
    }

    /// Runs a command that must succeed with `--json`.
    #[track_caller]
    pub fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    /// Leaves a script running in a detached session, and returns its id.
    #[track_caller]
    pub fn detach(&self, options: &str, script: &str) -> String {
        self.works(&format!("--detach {options}"), script)
    }

    /// Waits until a session has printed `text`.
    #[track_caller]
    pub fn wait_for_log(&self, session: &str, text: &str) {
        wait_until(&format!("{session} prints {text}"), || {
            self.ok(&format!("pinfold logs {session}")).contains(text)
        });
    }

    /// A session's state and exit code, as in `exited 0`.
    #[track_caller]
    pub fn state(&self, session: &str) -> String {
        let session = self.json(&format!("pinfold inspect {session}"));
        format!("{} {}", session["state"].as_str().unwrap(), session["exit_code"])
    }

    /// The events of the audit log, or those of one session.
    #[track_caller]
    pub fn events(&self, session: &str) -> Vec<serde_json::Value> {
        let records = self.json(&format!("pinfold audit show {session}"));
        records.as_array().unwrap().iter().map(|record| record["event"].clone()).collect()
    }

    /// Fails, and says why, unless sessions get at least this Landlock ABI. `tests/run` leaves out
    /// the tests that would fail here, and names them.
    #[track_caller]
    pub fn require_landlock_abi(&self, least: u64) {
        let probe = "pinfold run --allow-reduced --name abi -- true; pinfold inspect abi";
        let abi = self.json(probe)["enforced"]["landlock_abi"].as_u64().unwrap_or(0);
        assert!(abi >= least, "this test needs Landlock ABI {least}, not {abi}: use tests/run");
    }

    #[track_caller]
    pub fn count_workers(&self) -> usize {
        self.run(LAUNCHERS).out.lines().count()
    }

    /// The process id of this user's oldest worker.
    #[track_caller]
    pub fn worker(&self) -> String {
        self.ok("ps -o ppid= -p $(pgrep -u $UID -ox pinfold-launch)").trim().into()
    }

    /// Kills each of this user's workers, and waits until they are gone.
    pub fn kill_workers(&self) {
        self.ok(
            "kill -9 $(pgrep -u $UID -xf '[^ ]*pinfold worker.*' | grep -vxFf <(pgrep pinfold-))",
        );
        wait_until("they are gone", || self.run("pgrep -u $UID pinfold-").code != 0);
    }

    /// The command line that runs `script` in a session.
    pub fn line(options: &str, script: &str) -> String {
        format!("pinfold run {options} -- bash -ec '{}'", script.replace('\'', r"'\''"))
    }

    /// Runs a script in a session, which must start.
    #[track_caller]
    pub fn inside(&self, options: &str, script: &str) -> Done {
        let line = Self::line(options, &format!("echo started >&2; {script}"));
        let mut done =
            if script.contains(GUARD_LOOKS) { self.run_with_looks(&line) } else { self.run(&line) };
        assert!(done.err.contains("started"), "no session: {}", done.err);
        done.err = done.err.replacen("started", "", 1).trim().into();
        done
    }

    /// Runs a script that must succeed in a session, and returns what it printed.
    #[track_caller]
    pub fn works(&self, options: &str, script: &str) -> String {
        self.ok(&Self::line(options, script))
    }

    /// `script` must fail in a plain session. The control: it succeeds in one with `options`.
    #[track_caller]
    pub fn needs(&self, options: &str, script: &str) {
        let done = self.inside("", script);
        assert_ne!(done.code, 0, "this needed no {options}: {script}\n{}", done.out);
        self.works(options, script);
    }

    /// `script` must fail in a session. The control: it succeeds outside.
    #[track_caller]
    pub fn only_outside(&self, options: &str, script: &str) {
        let done = self.inside(options, script);
        assert_ne!(done.code, 0, "this worked inside: {script}\n{}", done.out);
        self.ok(script);
    }

    /// `line` must be refused with a cause and a fix that have these words, and run nothing.
    #[track_caller]
    pub fn refused(&self, line: &str, words: &[&str]) {
        let done = self.run(line);
        assert_eq!((done.code, done.out.as_str()), (125, ""), "{line}\n{}", done.err);
        assert!(done.err.lines().count() >= 2, "no fix in: {}", done.err);
        assert_has(&done.err, words);
    }

    /// Writes a file, relative to the project.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        self.ok(&format!("mkdir -p \"$(dirname '{path}')\"; touch '{path}'"));
        fs::write(self.project.join(path), content).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.project.join(path)).unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_for(&self, path: &str) {
        wait_until(&format!("{path} exists"), || self.project.join(path).exists());
    }

    /// Starts a session that runs `before`, waits for [`Self::resume`], and then runs `after`.
    /// Returns once it is waiting. Its standard error goes to `~/session.err`.
    pub fn pause(&self, options: &str, before: &str, after: &str) -> Child {
        self.ok("rm -f paused resumed");
        let script =
            format!("{before}\ntouch paused; until [ -e resumed ]; do sleep 0.02; done\n{after}");
        let child = self.start(&format!("exec {} 2>~/session.err", Self::line(options, &script)));
        self.wait_for("paused");
        child
    }

    /// Returns the session's status.
    pub fn resume(&self, mut session: Child) -> i32 {
        self.ok("touch resumed");
        wait_until("the session ends", || session.try_wait().unwrap().is_some());
        session.wait().unwrap().code().unwrap_or(-1)
    }
}

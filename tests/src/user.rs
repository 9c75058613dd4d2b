//! An account in the world, and shell scripts that run as it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::fs::{DirBuilderExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::world::PATH;
use crate::{SECRET, assert_has, wait_until};

#[derive(Clone)]
pub struct User {
    pub uid: u32,
    pub home: PathBuf,
    pub project: PathBuf,
    variables: BTreeMap<String, String>,
    real_root: bool,
}

#[derive(Debug)]
pub struct Done {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl User {
    /// An account that a test machine already has.
    pub fn of_machine(name: &str) -> Self {
        let account = nix::unistd::User::from_name(name).unwrap().unwrap();
        Self::new(true, account.uid.as_raw(), account.name, account.dir)
    }

    pub(crate) fn new(real_root: bool, uid: u32, name: String, home: PathBuf) -> Self {
        let (project, runtime) = (home.join("project"), format!("/run/user/{uid}"));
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

    /// Output goes to files, so that what the script leaves running cannot block the test.
    #[track_caller]
    pub fn run(&self, script: &str) -> Done {
        let files = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let mut command = self.command(&["bash", "-ec", script]);
        command.stdout(files[0].try_clone().unwrap()).stderr(files[1].try_clone().unwrap());
        let mut child = command.process_group(0).spawn().unwrap();
        wait_until(&format!("this ends: {script}"), || child.try_wait().unwrap().is_some());
        let [out, err] = files.map(|mut file: File| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            String::from_utf8_lossy(&bytes).trim_end().to_owned()
        });
        Done { code: child.wait().unwrap().code().unwrap_or(-1), out, err }
    }

    /// Runs a script that must succeed, and returns what it printed.
    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        let done = self.run(script);
        assert_eq!(done.code, 0, "{script}\n{}\n{}", done.out, done.err);
        done.out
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
        let mut done = self.run(&Self::line(options, &format!("echo started >&2; {script}")));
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

//! A throwaway home with a project and a worker of its own, and the scripts that run there.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use tempfile::TempDir;

use crate::script::{self, Done, SECRET, wait_until};

/// Root runs the tests as this user, who owns nothing: root's worker would make cgroups.
const NOBODY: u32 = 65_534;

pub(crate) struct TestHome {
    pub(crate) path: PathBuf,
    root: PathBuf,
    worker: Option<Child>,
    _directory: TempDir,
}

impl TestHome {
    /// On macOS, its first session skips the checks of the promises, which have tests of their own.
    pub(crate) fn new() -> Self {
        static PASSED: OnceLock<Option<String>> = OnceLock::new();
        const STAMP: &str = ".local/state/pinfold/self-test.v1";

        let home = Self::with_a_worker_that_has(&[]);
        if cfg!(any(target_os = "macos", feature = "macos-stand-in")) {
            let passed = PASSED.get_or_init(|| {
                let first = Self::with_a_worker_that_has(&[]);
                first.works("", "true");
                fs::read_to_string(first.path.join(STAMP)).ok()
            });
            home.ok("mkdir -p ~/.local/state; mkdir -m 700 ~/.local/state/pinfold");
            home.write(STAMP, passed.as_ref().unwrap());
        }
        home
    }

    pub(crate) fn with_a_worker_that_has(variables: &[(&str, &str)]) -> Self {
        let directory = tempfile::tempdir_in("/var/tmp").unwrap();
        let root = directory.path().canonicalize().unwrap();
        let home = root.join("home");
        let program = root.join("bin/pinfold");
        fs::create_dir_all(home.join("project")).unwrap();
        fs::create_dir(root.join("bin")).unwrap();
        install(env!("CARGO_BIN_EXE_pinfold").as_ref(), &program);
        let listener = UnixListener::bind(root.join("socket")).unwrap();
        for path in ["", "bin", "socket", "home", "home/project"] {
            chown(root.join(path), other_user(), other_user()).unwrap();
        }
        let mut home = Self { path: home, root, worker: None, _directory: directory };
        let mut worker = home.command(&program);
        worker.envs(variables.iter().copied());
        home.worker = Some(worker.arg("worker").stdin(OwnedFd::from(listener)).spawn().unwrap());
        home.ok(
            "git config --global user.name Tester; git config --global user.email t@example.com
                 git init -q; echo hello >README; git add README; git commit -qm first",
        );
        home
    }

    pub(crate) fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().current_dir(self.path.join("project")).stdin(Stdio::null());
        command.env("PATH", format!("{}/bin:/usr/bin:/bin", self.root.display()));
        command.env("HOME", &self.path).env("PINFOLD_SOCKET", self.root.join("socket"));
        // Its name keeps it out of every session.
        command.env("SECRET", SECRET).process_group(0);
        if let Some(id) = other_user() {
            command.uid(id).gid(id);
        }
        command
    }

    #[track_caller]
    pub(crate) fn run(&self, script: &str) -> Done {
        script::run(self.command("/bin/sh"), script)
    }

    /// Runs a script that must succeed, and returns what it printed.
    #[track_caller]
    pub(crate) fn ok(&self, script: &str) -> String {
        script::ok(self.command("/bin/sh"), script)
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    /// Runs a script that must succeed in a session, and returns what it printed.
    #[track_caller]
    pub(crate) fn works(&self, options: &str, script: &str) -> String {
        self.ok(&line(options, script))
    }

    /// Runs a script that must fail, in a session that must start.
    #[track_caller]
    pub(crate) fn fails(&self, options: &str, script: &str) {
        let done = self.run(&line(options, &format!("echo started; {script}")));
        assert!(done.out.starts_with("started"), "no session: {}", done.err);
        assert_ne!(done.code, 0, "this worked: {script}\n{}", done.out);
    }

    /// `script` must fail in a plain session. The control: it succeeds in one with `options`.
    #[track_caller]
    pub(crate) fn needs(&self, options: &str, script: &str) {
        self.fails("", script);
        self.works(options, script);
    }

    /// `script` must fail in a session. The control: it succeeds outside.
    #[track_caller]
    pub(crate) fn only_outside(&self, script: &str) {
        self.fails("", script);
        self.ok(script);
    }

    #[track_caller]
    pub(crate) fn wait_for_log(&self, session: &str, text: &str) {
        let logs = || self.ok(&format!("pinfold logs {session}"));
        wait_until(&format!("{session} prints {text}"), || logs().contains(text));
    }

    /// Writes a file that can also be run, relative to the home.
    pub(crate) fn write(&self, path: &str, content: &str) {
        self.ok(&format!("cd; mkdir -p \"$(dirname '{path}')\"; touch '{path}'"));
        fs::write(self.path.join(path), content).unwrap();
        fs::set_permissions(self.path.join(path), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub(crate) fn kill_worker(&mut self) {
        if let Some(mut worker) = self.worker.take() {
            // It may have ended already.
            let _ = worker.kill().and_then(|()| worker.wait());
        }
    }
}

impl Drop for TestHome {
    fn drop(&mut self) {
        self.kill_worker();
    }
}

pub(crate) fn install(program: &Path, at: &Path) {
    // By a program, since a file that any thread's child has open for writing cannot be run.
    if fs::hard_link(program, at).is_err() {
        assert!(Command::new("cp").arg(program).arg(at).status().unwrap().success());
    }
}

fn other_user() -> Option<u32> {
    rustix::process::geteuid().is_root().then_some(NOBODY)
}

/// The command line that runs `script` in a session.
pub(crate) fn line(options: &str, script: &str) -> String {
    format!("pinfold run {options} -- sh -ec '{}'", script.replace('\'', r"'\''"))
}

/// Starts a web server on loopback, and returns its port.
pub(crate) fn serve() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || listener.incoming().flatten().for_each(answer));
    port
}

/// Says `served`, and whether the request had the secret.
pub(crate) fn answer(mut client: impl Read + Write) {
    let lines = BufReader::new(&mut client).lines().map_while(Result::ok);
    let head: String = lines.take_while(|line| !line.is_empty()).collect();
    let body = if head.contains(SECRET) { "served in confidence" } else { "served" };
    let length = body.len();
    // A client that has gone fails its own test.
    let _ = write!(
        client,
        "HTTP/1.1 200 OK\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    );
}

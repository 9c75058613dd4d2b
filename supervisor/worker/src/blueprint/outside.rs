//! Commands that the worker runs unconfined, to get a credential.
//!
//! They start in an empty directory, and nothing that the session can write is on their PATH or
//! their command line.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use pinfold_policy::{Refusal, Variables, View};

use crate::repository::Repository;

/// Long enough to unlock a password manager.
const PATIENCE: Duration = Duration::from_secs(120);

/// What a pipe holds.
const LARGEST_OUTPUT: u64 = 64 << 10;

#[derive(Clone)]
pub(super) struct Outside {
    words: Vec<OsString>,
    pub(super) variables: Variables,
    directory: PathBuf,
}

impl Outside {
    pub(super) fn new(
        words: Vec<OsString>,
        view: &View<'_>,
        repository: &Repository,
    ) -> Result<Self, Refusal> {
        let (caller, fs_cache) = (view.caller, view.fs_cache);
        let is_tainted = |path: &Path| match fs_cache.resolve(path) {
            Ok(found) => view.is_tainted(&found),
            Err(_) => view.is_writable(&fs_cache.locate(path)),
        };
        let search = caller.variable("PATH").into_iter().flat_map(std::env::split_paths);
        let search: Vec<PathBuf> =
            search.filter(|directory| directory.is_absolute() && !is_tainted(directory)).collect();
        // Whatever a shell might take `text` to name: a path, or a program on PATH.
        let tainted_in = |text: &OsStr| {
            let home = format!("{}/", caller.home.display());
            let text = text.to_string_lossy().replace(['"', '\'', '\\'], "");
            let text =
                text.replace("${HOME}/", &home).replace("$HOME/", &home).replace("~/", &home);
            let words = text
                .split([' ', '\n', '=', ':', ';', '|', '&', '<', '(', ')', '`'])
                .filter(|w| !w.is_empty());
            let named = words.flat_map(|word| match word.contains('/') {
                true => vec![caller.home.join(word)],
                false => search.iter().map(|directory| directory.join(word)).collect(),
            });
            // A workspace's name may have a space in it.
            let spelt = view
                .writable()
                .iter()
                .filter(|root| text.contains(&format!("{}/", root.display())));
            named.chain(spelt.cloned()).find(|path| is_tainted(path))
        };
        if let Some(path) = words.iter().find_map(|word| tainted_in(word)) {
            return Err(Refusal::new(
                format!(
                    "will not use {} to get a credential: the session could change it",
                    caller.show(&path)
                ),
                "move it out of the workspace",
            ));
        }

        // Such as PYTHONPATH, NODE_OPTIONS, or a virtual environment in the project.
        let mut variables = caller.variables.clone();
        variables.retain(|_, value| {
            !value.as_encoded_bytes().contains(&b'/') || tainted_in(value).is_none()
        });
        variables.insert("PATH".into(), std::env::join_paths(&search).unwrap_or_default());
        Ok(Self { words, variables, directory: repository.directory.join("empty") })
    }

    /// What it prints, trimmed. What it says on standard error might reach the session, so it is lost.
    pub(super) fn run(&self) -> io::Result<String> {
        let (program, arguments) = self.words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        std::fs::create_dir_all(&self.directory)?;
        let mut command = Command::new(program);
        command.args(arguments).env_clear().envs(&self.variables).current_dir(&self.directory);
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let output = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        rustix::io::ioctl_fionbio(&output, true)?;

        // Its end counts, not its output's: it may leave an agent running. One that is late is left
        // to finish, since a renewal that is killed midway loses the login.
        let (ended, end) = mpsc::channel();
        std::thread::Builder::new().spawn(move || ended.send(child.wait()))?;
        let status = end
            .recv_timeout(PATIENCE)
            .map_err(|_| io::Error::other("its command did not finish"))??;
        let mut printed = Vec::new();
        let _ = output.take(LARGEST_OUTPUT).read_to_end(&mut printed);
        match String::from_utf8(printed) {
            Ok(text) if status.success() && !text.trim().is_empty() => Ok(text.trim().into()),
            _ if status.success() => Err(io::Error::other("its command printed nothing")),
            _ => Err(io::Error::other(format!("its command ended with {status}"))),
        }
    }
}

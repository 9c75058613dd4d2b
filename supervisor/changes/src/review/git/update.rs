//! Moving the user's references, `HEAD`, index and stash as a plan says.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use super::GitPlan;
use super::plan::HeadOutcome;
use crate::git::{Mirror, printed, text_of};

const REASON: &str = "pinfold apply";

/// References that git has locked and checked, and has yet to move. If this is dropped, or the worker
/// dies, git lets go of them and moves none.
pub(in crate::review) struct Prepared(Option<Child>);

impl Prepared {
    fn conclude(&mut self, command: &[u8]) -> io::Result<()> {
        let Some(mut git) = self.0.take() else { return Ok(()) };
        // If git has ended, its message says why.
        let _ = git.stdin.take().map(|mut input| input.write_all(command));
        printed(git.wait_with_output()?).map(drop)
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        // Nothing has moved, whether or not git ends well.
        let _ = self.conclude(b"abort\0");
    }
}

impl GitPlan {
    pub(in crate::review) fn prepare(&self) -> io::Result<Prepared> {
        if !self.index.is_empty() && self.checkout.git.own.join("index.lock").exists() {
            std::thread::sleep(std::time::Duration::from_secs(1));
            if self.checkout.git.own.join("index.lock").exists() {
                return Err(io::Error::other(
                    "another git is at work in the repository: index.lock exists",
                ));
            }
        }
        if self.updates.is_empty() {
            return Ok(Prepared(None));
        }
        let none = "0".repeat(self.digits()?);
        let mut orders = b"start\0".to_vec();
        for update in &self.updates {
            let [new, old] = [&update.new, &update.old].map(|id| id.as_ref().unwrap_or(&none));
            orders.extend(
                [b"update ", &update.name[..], format!("\0{new}\0{old}\0").as_bytes()].concat(),
            );
        }
        orders.extend(b"prepare\0");

        let mut command = self.host.command(&["update-ref", "-m", REASON, "-z", "--stdin"]);
        let git =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let mut prepared = Prepared(Some(git));
        let is_ready = prepared.0.as_mut().and_then(|git| {
            git.stdin.as_mut()?.write_all(&orders).ok()?;
            let mut answers = BufReader::new(git.stdout.as_mut()?).lines().map_while(Result::ok);
            answers.find(|answer| answer == "prepare: ok")
        });
        match is_ready {
            Some(_) => Ok(prepared),
            None => prepared
                .conclude(b"")
                .and(Err(io::Error::other("git could not lock the references"))),
        }
    }

    /// Each step can be taken again, so an apply that is killed here is finished by the next.
    pub(in crate::review) fn complete(&self, mut prepared: Prepared) -> io::Result<()> {
        self.add_shallow_boundaries()?;
        prepared.conclude(b"commit\0")?;
        if self.head_outcome == HeadOutcome::Follows {
            match (&self.head.branch, &self.head.id) {
                (branch, _) if branch.is_some() && *branch == self.users.head.branch => {}
                (Some(branch), _) => {
                    let words = ["symbolic-ref", "-m", REASON, "HEAD"].map(OsString::from);
                    self.host.run(&[&words[..], &[text_of(branch).0]].concat())?;
                }
                (None, Some(id)) => {
                    drop(self.host.run(&["update-ref", "-m", REASON, "--no-deref", "HEAD", id])?)
                }
                (None, None) => {}
            }
        }
        self.index.write(&self.host, self.scratch.path(), self.digits()?)?;
        for (id, message) in &self.stashes {
            let words = [
                "update-ref".into(),
                "--create-reflog".into(),
                "-m".into(),
                message.0.clone(),
                "refs/stash".into(),
                id.into(),
            ];
            self.host.run(&words)?;
        }
        Ok(())
    }

    fn digits(&self) -> io::Result<usize> {
        Ok(if Mirror::storage_of(&self.checkout.git)?.has_sha256 { 64 } else { 40 })
    }
}

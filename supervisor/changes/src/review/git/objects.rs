//! Bringing a session's objects into the user's repository, as a pack that git checks.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Seek};

use pinfold_sys::Directory;

use super::GitPlan;
use crate::git::{Runner, ids_in, input_file, missing_in, printed, shallow};
use crate::node::split;

impl GitPlan {
    /// It only adds, so it does no harm if the rest of the apply then fails.
    pub(in crate::review) fn import_objects(&self) -> io::Result<()> {
        let references = self.updates.iter().filter_map(|update| update.new.as_ref());
        let stashes = self.stashes.iter().map(|(id, _)| id);
        let wanted: BTreeSet<&String> =
            references.chain(&self.head.id).chain(stashes).chain(self.index.ids()).collect();

        // A `git gc` outside may have dropped old objects that the session's commits build on.
        let had =
            self.users.ids.values().filter(|id| !wanted.contains(id)).map(|id| format!("^{id}"));
        let lines = wanted.iter().map(|id| id.to_string()).chain(had);
        let list = ["rev-list", "--objects", "--no-object-names", "--missing=allow-any", "--stdin"];
        let mut ids: BTreeSet<String> = ids_in(&self.run(&self.session, &list, lines)?).collect();
        // The state of an unfinished rebase, or of a new work tree, may name any of the session's own.
        ids.extend(self.own_objects()?);

        let answers = self.run(&self.host, &["cat-file", "--batch-check"], ids.into_iter())?;
        let absent: Vec<String> = missing_in(&answers).collect();
        if !absent.is_empty() {
            self.send_pack(&absent)?;
        }
        // The pack is indexed by what it really holds, so a forged object leaves a gap that shows here.
        let check = [
            "rev-list",
            "--objects",
            "--quiet",
            "--missing=allow-promisor",
            "--stdin",
            "--not",
            "--all",
        ];
        let mut host = self.host.clone();
        if let Some(boundaries) = self.shallow_boundaries()? {
            let file = self.scratch.path().join(shallow::FILE);
            fs::write(&file, boundaries)?;
            host = host.with("GIT_SHALLOW_FILE", file);
        }
        self.run(&host, &check, wanted.into_iter().cloned()).map(drop)
    }

    /// What the user's list of a shallow clone's last commits must be, if the imported ones need more than it has.
    fn shallow_boundaries(&self) -> io::Result<Option<Vec<u8>>> {
        let users = shallow::read(&self.checkout.git.common);
        let theirs = shallow::read(split(&self.session_objects)?.0);
        let needed = shallow::needed(&self.host, theirs.difference(&users), self.scratch.path())?;
        Ok((!needed.is_empty()).then(|| shallow::text_of(&(&users | &needed))))
    }

    /// Call it before any reference names an imported commit.
    pub(super) fn add_shallow_boundaries(&self) -> io::Result<()> {
        let Some(boundaries) = self.shallow_boundaries()? else { return Ok(()) };
        Directory::open(&self.checkout.git.common)?.replace(
            shallow::FILE.as_ref(),
            &boundaries,
            0o644,
        )
    }

    /// Those in the mirror itself, without the ones that it borrows.
    fn own_objects(&self) -> io::Result<Vec<String>> {
        let (alternates, hidden) = (
            self.session_objects.join("info/alternates"),
            self.session_objects.join("info/unused"),
        );
        fs::rename(&alternates, &hidden)?;
        let listed = self.session.run(&[
            "cat-file",
            "--batch-all-objects",
            "--unordered",
            "--batch-check=%(objectname)",
        ]);
        fs::rename(hidden, alternates)?;
        Ok(ids_in(&listed?).collect())
    }

    fn send_pack(&self, ids: &[String]) -> io::Result<()> {
        let mut pack = tempfile::tempfile_in(self.scratch.path())?;
        let input = input_file(self.scratch.path(), (ids.join("\n") + "\n").as_bytes())?;
        let mut packing = self.session.command(&["pack-objects", "--quiet", "--stdout"]);
        printed(packing.stdin(input).stdout(pack.try_clone()?).output()?)?;
        pack.rewind()?;
        self.host.run_on(&["index-pack", "--stdin"], pack).map(drop)
    }

    fn run(
        &self,
        git: &Runner,
        arguments: &[&str],
        lines: impl Iterator<Item = String>,
    ) -> io::Result<Vec<u8>> {
        let input: String = lines.map(|line| line + "\n").collect();
        git.run_on(arguments, input_file(self.scratch.path(), input.as_bytes())?)
    }
}

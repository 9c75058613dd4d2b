//! Taking a review's work as a branch, without touching the work tree.
//!
//! The branch has the session's commits, and one more with what it left uncommitted.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::Review;
use super::apply::{Applied, ApplyError, Request};
use super::base::Base;
use super::git::{GitPlan, Update, is_as_committed};
use crate::git::{Runner, ids_in, input_file, shallow, text_of};
use crate::ignored::Ignored;
use crate::node::Found;
use crate::{Node, patch};

/// Git may store a file with one of these attributes as other bytes than it has.
const CONVERTING: [&str; 3] = ["filter", "ident", "working-tree-encoding"];

/// A larger file is not searched for returns, and is left to git.
const LARGEST_SEARCHED: u64 = 1 << 20;

/// By the path within the work tree: what the last commit is to have there, and the file that holds it.
type Uncommitted = BTreeMap<PathBuf, (Option<Node>, PathBuf)>;

impl Review {
    pub(super) fn apply_as_branch(
        &self,
        base: &Base,
        branch: &str,
        request: &Request<'_>,
    ) -> Result<Applied, ApplyError> {
        if !self
            .usable_checkouts()
            .first()
            .is_some_and(|(_, it, is_whole)| *is_whole && it.top == self.workspace())
        {
            return Err(ApplyError::Branch("the workspace is not a git repository"));
        }
        let mut plan = self.plan_git(0, request.caller, request.label, true)?;
        let name = format!("refs/heads/{branch}");
        if branch.starts_with('-')
            || branch == "HEAD"
            || plan.host.ask(&["check-ref-format", &name])?.is_none()
        {
            return Err(ApplyError::Branch("git allows no branch of that name"));
        }
        if !plan.has_room_for(name.as_bytes())
            || plan.updates.iter().any(|it| it.name == name.as_bytes())
        {
            return Err(ApplyError::Branch("that name is taken"));
        }
        let differences = self.differences(base)?;
        let committed = plan.committed()?;
        plan.import_objects()?;

        let index = plan.host.clone().with("GIT_INDEX_FILE", plan.scratch.path().join("index"));
        index.run(&["read-tree", plan.head.id.as_deref().unwrap_or("--empty")])?;
        let listed = index.run(&["ls-files", "-z"])?;
        let tracked: HashSet<PathBuf> =
            listed.split(|&byte| byte == 0).map(|it| text_of(it).0.into()).collect();

        // What the session's own rules ignore is left out too, as its own `git add` would leave it.
        let private = self.tree_directory(0);
        let mut ignored_inside = Ignored::new(&private);
        let mut uncommitted = Uncommitted::new();
        let mut remainder = Vec::new();
        let mut is_left_out = |path: &Path, is_ignored_outside: bool| {
            let within = self.name(path);
            let is_ignored =
                is_ignored_outside || ignored_inside.around(&private.join(within), false).is_some();
            let is_nested =
                self.checkouts[1..].iter().any(|checkout| path.starts_with(&checkout.top))
                    || within
                        .ancestors()
                        .skip(1)
                        .any(|top| top != "" && private.join(top).join(".git").exists());
            self.is_gits(path) || is_nested || (is_ignored && !tracked.contains(within))
        };
        // The branch brings as much of this list as it needs. And a merge or a rebase cannot go on beside it.
        let boundaries = plan.checkout.git.common.join(shallow::FILE);
        let is_wanted = |path: &Path| path != boundaries && !plan.checkout.is_unfinished_work(path);
        for it in differences.files.iter().filter(|it| is_wanted(&it.path)) {
            let within = self.name(&it.path);
            if it.is_move || is_left_out(&it.path, it.ignored.is_some()) {
                remainder.push(it);
            } else if it.is_of_a_file()
                && !is_as_committed(&committed, &it.path, it.after.as_ref(), &it.source)?
            {
                uncommitted.insert(
                    within.into(),
                    (it.after.clone().filter(|node| !node.is_directory()), it.source.clone()),
                );
            }
        }
        // A file may have been committed, and then put back as it was. Or the user may have tried its change out.
        let mut ignored_outside = Ignored::new(self.workspace());
        let tried = differences.on_the_host_too.iter().filter(|path| {
            path.starts_with(self.workspace())
                && !is_left_out(path, ignored_outside.around(path, false).is_some())
        });
        let changed: HashSet<&PathBuf> = differences.files.iter().map(|it| &it.path).collect();
        for path in committed.keys().filter(|path| !changed.contains(path)).chain(tried) {
            let Some(source) = self.copy_of(path) else { continue };
            let is_in_an_overlay =
                self.overlays.iter().any(|overlay| path.starts_with(&overlay.path));
            let node = Node::at(&source)?;
            let is_a_submodule = Found::at(&source)?.is_some_and(|found| found.kind().is_dir());
            if !is_in_an_overlay
                && !is_a_submodule
                && !is_as_committed(&committed, path, node.as_ref(), &source)?
            {
                uncommitted.insert(self.name(path).into(), (node, source));
            }
        }

        let touched =
            committed.keys().cloned().chain(uncommitted.keys().map(|it| self.workspace().join(it)));
        let mut auto_run: Vec<PathBuf> = touched.filter(|path| self.scope.lists(path)).collect();
        auto_run.sort();
        auto_run.dedup();
        let tip = commit(&plan, &index, &uncommitted, request.label)?;
        plan.updates.push(Update { name: name.into_bytes(), old: None, new: Some(tip.clone()) });
        let changes = plan.count();
        (request.permit)(changes)?;
        plan.complete(plan.prepare()?)?;
        self.note_remainder(tip, &remainder).map_err(ApplyError::Unfinished)?;
        let nested = differences.checkouts.iter().filter(|number| **number != 0);
        let mut left_out: BTreeSet<PathBuf> =
            nested.map(|number| self.checkouts[*number].top.join(".git")).collect();
        remainder.retain(|it| it.is_of_a_file() || it.is_move);
        left_out.extend(remainder.iter().map(|it| it.ignored.as_ref().unwrap_or(&it.path).clone()));
        let left_out = left_out.into_iter().collect();
        Ok(Applied { changes, beside: plan.beside, left_out, auto_run, ..Applied::default() })
    }
}

/// Returns the id of the branch's last commit. `index` has the session's last commit staged.
fn commit(
    plan: &GitPlan,
    index: &Runner,
    uncommitted: &Uncommitted,
    label: &str,
) -> io::Result<String> {
    let scratch = plan.scratch.path();
    let id_from = |arguments: &[&str]| {
        ids_in(&index.run(arguments)?).next().ok_or_else(|| io::Error::other("git printed no id"))
    };
    let earlier = id_from(&["write-tree"])?;
    let mut ids = store_files(index, scratch, uncommitted)?;
    let mut entries = Vec::new();
    for (within, (node, _)) in uncommitted {
        let mode = match node {
            Some(Node::Link(_)) => "120000",
            Some(Node::File { mode, .. }) if mode & 0o100 != 0 => "100755",
            Some(Node::File { .. }) => "100644",
            _ => "0",
        };
        let id = ids.remove(within.as_path()).unwrap_or_else(|| "0".repeat(earlier.len()));
        entries.extend(
            [format!("{mode} {id}\t").as_bytes(), within.as_os_str().as_encoded_bytes(), b"\0"]
                .concat(),
        );
    }
    index.run_on(
        &["update-index", "-z", "--replace", "--index-info"],
        input_file(scratch, &entries)?,
    )?;
    let tree = id_from(&["write-tree"])?;

    let message = format!("Take the uncommitted work of {label}");
    match plan.head.id.as_deref() {
        Some(head) if tree == earlier => Ok(head.into()),
        Some(head) => id_from(&["commit-tree", "--no-gpg-sign", "-p", head, "-m", &message, &tree]),
        None => id_from(&["commit-tree", "--no-gpg-sign", "-m", &message, &tree]),
    }
}

/// Stores the files as the user's own attributes and filters say, and returns their ids.
///
/// Git does that only for one file at a time, unless it is in the work tree. So those that nothing would
/// convert go in one batch.
fn store_files<'u>(
    git: &Runner,
    scratch: &Path,
    uncommitted: &'u Uncommitted,
) -> io::Result<BTreeMap<&'u Path, String>> {
    let names: Vec<u8> = uncommitted
        .keys()
        .flat_map(|it| [it.as_os_str().as_encoded_bytes(), b"\0"].concat())
        .collect();
    let answers = git.run_on(
        &[&["check-attr", "-z", "--stdin"], &CONVERTING[..]].concat(),
        input_file(scratch, &names)?,
    )?;
    let fields: Vec<&[u8]> = answers.split(|&byte| byte == 0).collect();
    let specified = fields.as_chunks().0.iter().filter(|[_, _, value]| *value != b"unspecified");
    let converted: HashSet<OsString> = specified.map(|[path, ..]| text_of(path).0).collect();

    let mut ids = BTreeMap::new();
    let mut batch = Vec::new();
    for (within, (node, source)) in uncommitted {
        let has_no_returns = || {
            pinfold_sys::read_real(source, LARGEST_SEARCHED).is_ok_and(|it| !it.contains(&b'\r'))
        };
        let mut option = OsString::from("--path=");
        option.push(within);
        let (option, input) = match node {
            Some(Node::Link(target)) => {
                ("--no-filters".into(), input_file(scratch, target.0.as_encoded_bytes())?)
            }
            Some(Node::File { .. })
                if !converted.contains(within.as_os_str()) && has_no_returns() =>
            {
                batch.push((within.as_path(), source));
                continue;
            }
            Some(Node::File { .. }) => (option, pinfold_sys::open_real_file(source)?),
            _ => continue,
        };
        let printed =
            git.run_on(&["hash-object".into(), "-w".into(), "--stdin".into(), option], input)?;
        ids.extend(ids_in(&printed).map(|id| (within.as_path(), id)));
    }
    let sources: String =
        batch.iter().map(|(_, source)| patch::quoted("", source) + "\n").collect();
    let printed = git.run_on(
        &["hash-object", "-w", "--no-filters", "--stdin-paths"],
        input_file(scratch, sources.as_bytes())?,
    )?;
    ids.extend(batch.into_iter().map(|(within, _)| within).zip(ids_in(&printed)));
    Ok(ids)
}

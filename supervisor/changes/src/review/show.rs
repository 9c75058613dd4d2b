//! A review's changes, for a person to read.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::Caller;

use super::differences::Difference;
use super::{Commit, Review, Withdrawn};
use crate::patch::{self, Patch, Side};
use crate::{Blob, Node};

/// Past this, files are still listed, and have no lines.
const LONGEST_PATCH: usize = 32 << 20;

#[derive(Default)]
pub struct Overview {
    pub files: Vec<Shown>,
    /// How many paths changed in each of git's directories, and in each ignored one.
    pub bulk: BTreeMap<PathBuf, usize>,
    pub commits: Vec<Commit>,
    pub withdrawn: Vec<Withdrawn>,
}

/// One file's change.
pub struct Shown {
    pub path: PathBuf,
    /// `added`, `changed`, `removed` or `renamed`.
    pub status: &'static str,
    pub from: Option<PathBuf>,
    /// How many lines were added and removed, if it is text.
    pub lines: Option<(usize, usize)>,
    pub is_auto_run: bool,
    pub conflicts: bool,
    pub patch: String,
}

impl Review {
    /// What changed under `paths`, or anywhere. Git's own files and ignored ones are only counted, unless
    /// they are named, run outside or conflict.
    pub fn overview(&self, paths: &[PathBuf], caller: &Caller) -> io::Result<Overview> {
        let mut work = self.find_work(&self.load_base()?, paths, caller, "review")?;
        let mut overview = Overview::default();
        for plan in &work.plans {
            overview.commits.extend(plan.commits()?);
            overview.withdrawn.extend(plan.withdrawn.iter().cloned());
            *overview.bulk.entry(plan.checkout.top.join(".git")).or_default() += plan.count();
        }
        for difference in work.left_to_branches.iter_mut().filter(|it| it.conflicts) {
            // The user's file stays as it is, so a patch from that would show their change being undone.
            let plan =
                work.plans.iter().rfind(|plan| difference.path.starts_with(&plan.checkout.top));
            let earlier =
                plan.map(|plan| plan.file_at_the_start(&difference.path)).transpose()?.flatten();
            let mode = match (&difference.after, &difference.before) {
                (Some(Node::File { mode, .. }), _) | (_, Some(Node::File { mode, .. })) => *mode,
                _ => 0o644,
            };
            let blob = earlier.as_ref().map(|file| Blob::of(&File::open(file)?)).transpose()?;
            difference.before = blob.map(|blob| Node::File { mode, blob });
            difference.origin = earlier.unwrap_or_default();
            difference.conflicts = false;
        }
        let mut listed = Vec::new();
        for difference in work.files.iter().chain(&work.left_to_branches) {
            let path = &difference.path;
            let git = self.is_gits(path).then(|| {
                path.ancestors().find(|it| it.ends_with(".git")).unwrap_or(Path::new(".git"))
            });
            let group = git.or(difference.ignored.as_deref().filter(|top| top != path));
            let matters = difference.conflicts || self.scope.lists(path);
            match group.filter(|top| !matters && !paths.iter().any(|path| path.starts_with(top))) {
                Some(top) => *overview.bulk.entry(top.into()).or_default() += 1,
                None => listed.push(difference),
            }
        }
        listed.sort_by_key(|difference| &difference.path);
        overview.files = self.show(&listed);
        Ok(overview)
    }

    /// A directory has no patch, and is shown only if it conflicts or has moved whole.
    fn show(&self, differences: &[&Difference]) -> Vec<Shown> {
        let renamed_from = self.find_renames(differences);
        let originals: HashSet<&Path> = renamed_from.values().copied().collect();
        let mut shown = Vec::new();
        let mut length = 0;
        for difference in differences.iter().filter(|it| !originals.contains(it.path.as_path())) {
            let (before, after) = (file(&difference.before), file(&difference.after));
            let from = renamed_from.get(difference.path.as_path()).copied();
            let status = match (&difference.before, &difference.after) {
                _ if from.is_some() || difference.is_move => "renamed",
                _ if before.is_none() && after.is_none() && !difference.conflicts => continue,
                (None, _) => "added",
                (_, None) => "removed",
                _ => "changed",
            };
            let name = self.name(&difference.path);
            let patch = match from {
                Some(from) => patch::of_rename(self.name(from), name),
                None if length < LONGEST_PATCH => {
                    let before = before.map(|node| side(node, &difference.origin));
                    let after = after.map(|node| side(node, &difference.source));
                    patch::of(name, before.as_ref(), after.as_ref())
                }
                None => Patch::default(),
            };
            length += patch.text.len();
            shown.push(Shown {
                path: difference.path.clone(),
                status,
                from: from
                    .map(PathBuf::from)
                    .or_else(|| difference.is_move.then(|| difference.origin.clone())),
                lines: patch.lines,
                is_auto_run: self.scope.lists(&difference.path),
                conflicts: difference.conflicts,
                patch: patch.text,
            });
        }
        shown
    }

    /// For each new file that has a removed one's content, that one's path. An auto-run file is always
    /// shown whole.
    fn find_renames<'d>(&self, differences: &[&'d Difference]) -> HashMap<&'d Path, &'d Path> {
        let content = |node: &Option<Node>| match node {
            Some(Node::File { mode, blob }) => Some((*blob, *mode)),
            _ => None,
        };
        let mut removed: HashMap<(Blob, u32), Vec<&Path>> = HashMap::new();
        for difference in differences.iter().rev().filter(|it| it.after.is_none() && !it.conflicts)
        {
            if let Some(content) = content(&difference.before) {
                removed.entry(content).or_default().push(&difference.path);
            }
        }
        let added =
            differences.iter().filter(|it| it.before.is_none() && !self.scope.lists(&it.path));
        added
            .filter_map(|it| {
                Some((it.path.as_path(), removed.get_mut(&content(&it.after)?)?.pop()?))
            })
            .collect()
    }
}

fn file(node: &Option<Node>) -> Option<&Node> {
    node.as_ref().filter(|node| !node.is_directory())
}

fn side(node: &Node, path: &Path) -> Side {
    Side::of(node, |blob| pinfold_sys::read_real(path, blob.size).ok())
}

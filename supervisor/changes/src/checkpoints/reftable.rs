//! References that git keeps in tables. Git itself reads and writes those, in a [`Mirror`].

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use pinfold_workspace::git::refs::{Storage, is_id};

use super::references::{LARGEST_PACKED, STASH, STASH_LOG, Value, Values, name_in};
use super::trees::Trees;
use crate::git::{Mirror, Runner, input_file, text_of};
use crate::node::split;
use crate::{Blob, Git};

/// In a git directory.
pub(super) const DIRECTORY: &str = "reftable";

/// Git keeps further names beside these, and loses no work without them.
const ROOT_REFERENCES: [&str; 3] = ["HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"];

/// The tables of one git directory, in one checkpoint.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Tables {
    pub(super) has_sha256: bool,
    /// The repository's directory of objects on the host.
    pub(super) objects: PathBuf,
    /// The list, and each table that it names.
    pub(super) files: BTreeMap<OsString, Blob>,
}

impl Tables {
    /// The log of the stash counts as a further reference. Its value has the id of each stash on a line.
    pub(super) fn read(&self, trees: &Trees<'_>) -> io::Result<Values> {
        let scratch = trees.store.scratch_directory()?;
        let (_, git) = self.mirror(trees, scratch.path())?;
        let format =
            "--format=%(refname) %(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)";
        let listed = git.run(&["for-each-ref", "--include-root-refs", format])?;
        let mut values: Values =
            listed.split(|&byte| byte == b'\n').filter_map(parse_line).collect();
        // Git does not list a `HEAD` whose branch has no commit in these tables, as in a linked work tree.
        if !values.contains_key(Path::new("HEAD"))
            && let Some(branch) = git.ask(&["symbolic-ref", "--quiet", "HEAD"])?
        {
            values.insert("HEAD".into(), [b"ref: ", branch.0.as_encoded_bytes()].concat());
        }
        if values.contains_key(Path::new(STASH)) {
            // This fails if the newest stash's commit has been pruned.
            let stashes = git.run(&["rev-list", "--walk-reflogs", STASH, "--"]).unwrap_or_default();
            values.insert(STASH_LOG.into(), stashes);
        }
        Ok(values)
    }

    /// The same with other values for some references. What those name must be in the repository, or among the
    /// `restored` objects, which have their paths from its directory of objects.
    pub(super) fn with_values(
        &self,
        trees: &Trees<'_>,
        values: &BTreeMap<PathBuf, Value>,
        restored: &[(&Path, Blob)],
    ) -> io::Result<Self> {
        let scratch = trees.store.scratch_directory()?;
        let (mirror, git) = self.mirror(trees, scratch.path())?;
        for (within, content) in restored {
            let path = mirror.objects().join(within);
            fs::create_dir_all(split(&path)?.0)?;
            trees.store.copy_to(*content, &File::create_new(path)?)?;
        }
        let mut orders = Vec::new();
        for (name, value) in values {
            let name_bytes = name.as_os_str().as_encoded_bytes();
            match value.as_deref().map(|value| (value, value.strip_prefix(b"ref: "))) {
                None => orders.extend([b"delete ", name_bytes, b"\0\0"].concat()),
                Some((id, None)) => {
                    orders.extend([b"update ", name_bytes, b"\0", id, b"\0\0"].concat())
                }
                Some((_, Some(target))) => {
                    let words: [&OsStr; 4] =
                        ["symbolic-ref".as_ref(), "--".as_ref(), name.as_ref(), &text_of(target).0];
                    git.run(&words)?;
                }
            }
        }
        let update = ["update-ref", "-m", "pinfold undo", "--no-deref", "-z", "--stdin"];
        git.run_on(&update, input_file(scratch.path(), &orders)?)?;

        let mut files = BTreeMap::new();
        for entry in fs::read_dir(mirror.own().join(DIRECTORY))? {
            let entry = entry?;
            files.insert(entry.file_name(), trees.store.add(&File::open(entry.path())?)?);
        }
        Ok(Self { files, ..self.clone() })
    }

    fn mirror(&self, trees: &Trees<'_>, scratch: &Path) -> io::Result<(Mirror, Runner)> {
        if self.files.values().fold(0, |sum: u64, it| sum.saturating_add(it.size)) > LARGEST_PACKED
        {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let storage = Storage { has_sha256: self.has_sha256, has_reftable: true };
        let mirror = Mirror::create(&scratch.join("git"), storage)?;
        mirror.borrow_objects(&[&self.objects])?;
        for (name, content) in &self.files {
            trees
                .store
                .copy_to(*content, &File::create_new(mirror.own().join(DIRECTORY).join(name))?)?;
        }
        mirror.confine_tables()?;
        let git = mirror.runner(&Git::or_the_systems(trees.setting.git.as_ref())?);
        Ok((mirror, git))
    }
}

pub(super) fn parse_line(line: &[u8]) -> Option<(PathBuf, Vec<u8>)> {
    let (name, value) = line.split_at(line.iter().position(|&byte| byte == b' ')?);
    let value = &value[1..];
    let root = ROOT_REFERENCES.into_iter().find(|root| root.as_bytes() == name);
    let name = root.map(Path::new).or_else(|| name_in(name))?;
    let is_valid = match value.strip_prefix(b"ref: ") {
        Some(target) => name_in(target).is_some(),
        None => str::from_utf8(value).is_ok_and(is_id),
    };
    is_valid.then(|| (name.into(), value.into()))
}

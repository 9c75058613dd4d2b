//! A git directory of pinfold's own, through which git reads what a session may have written.
//!
//! It has copies of the references and of the index, and a configuration that runs nothing.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use pinfold_sys::Directory;
use pinfold_workspace::autorun::{LARGEST_JUDGED, Repository};
use pinfold_workspace::git::refs::{
    LARGEST_TABLE_LIST, Storage, TABLE_LIST, ref_files, table_names,
};

use super::{Git, Runner, shallow};
use crate::Blob;
use crate::node::{is_absent, naming, split};

/// The git directory of a linked work tree, within a mirror.
const LINKED: &str = "worktrees/own";

pub(crate) struct Mirror {
    directory: PathBuf,
}

impl Mirror {
    /// The storage of the user's repository, whose configuration is guarded.
    pub(crate) fn storage_of(repository: &Repository) -> io::Result<Storage> {
        let path = repository.common.join("config");
        match pinfold_sys::read_real(&path, LARGEST_JUDGED) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Storage::default()),
            read => Ok(Storage::of(&read.map_err(|error| naming(&path, error))?)),
        }
    }

    /// Makes one with no references and no objects.
    pub(crate) fn create(directory: &Path, storage: Storage) -> io::Result<Self> {
        for name in ["refs", "reftable", "objects/info", "objects/pack"] {
            fs::create_dir_all(directory.join(name))?;
        }
        let mut config = String::from(
            "[core]\nrepositoryFormatVersion = 1\ncommitGraph = false\nmultiPackIndex = false\n[extensions]\n",
        );
        if storage.has_sha256 {
            config += "objectFormat = sha256\n";
        }
        if storage.has_reftable {
            config += "refStorage = reftable\n";
        }
        fs::write(directory.join("config"), config)?;
        fs::write(directory.join("HEAD"), "ref: refs/heads/main\n")?;
        Ok(Self::at(directory))
    }

    /// One that was made earlier.
    pub(crate) fn at(directory: &Path) -> Self {
        Self { directory: directory.into() }
    }

    pub(crate) fn objects(&self) -> PathBuf {
        self.directory.join("objects")
    }

    /// Lets git read the objects in these directories too.
    pub(crate) fn borrow_objects(&self, others: &[&Path]) -> io::Result<()> {
        let lines: Vec<String> =
            others.iter().map(|other| crate::patch::quoted("", other)).collect();
        fs::write(self.objects().join("info/alternates"), lines.join("\n"))
    }

    pub(crate) fn copy_references(&self, from: &Repository) -> io::Result<()> {
        let more = ["shallow", "logs/refs/stash"].map(PathBuf::from);
        for name in ref_files(&from.common)?.into_iter().chain(more) {
            copy_if_present(&from.common.join(&name), &self.directory.join(&name))?;
        }
        if from.own != from.common {
            let own = self.directory.join(LINKED);
            fs::create_dir_all(&own)?;
            fs::write(own.join("commondir"), "../..\n")?;
            for name in ref_files(&from.own)? {
                copy_if_present(&from.own.join(&name), &own.join(&name))?;
            }
        }
        self.confine_tables()
    }

    /// Call it once tables have been copied in, since a session may have written their list.
    pub(crate) fn confine_tables(&self) -> io::Result<()> {
        for list in [self.directory.join(TABLE_LIST), self.own().join(TABLE_LIST)] {
            if list.is_file() {
                let text = pinfold_sys::read_real(&list, LARGEST_TABLE_LIST)?;
                fs::write(
                    &list,
                    table_names(&text).flat_map(|name| [name, "\n"]).collect::<String>(),
                )?;
            }
        }
        Ok(())
    }

    /// Takes each commit off its list of a shallow clone's last ones that need not be there, and is not among `known`.
    pub(crate) fn keep_needed_boundaries(
        &self,
        git: &Git,
        known: &BTreeSet<String>,
    ) -> io::Result<()> {
        let listed = shallow::read(&self.directory);
        if listed.is_subset(known) {
            return Ok(());
        }
        let needed = shallow::needed(&self.runner(git), listed.difference(known), &self.directory)?;
        fs::write(
            self.directory.join(shallow::FILE),
            shallow::text_of(&(&(&listed & known) | &needed)),
        )
    }

    /// Call it after [`Self::copy_references`].
    pub(crate) fn copy_index(&self, from: &Repository) -> io::Result<()> {
        for (name, _) in Directory::open(&from.own)?.entries()? {
            if name == "index" || name.as_encoded_bytes().starts_with(b"sharedindex.") {
                copy_if_present(&from.own.join(&name), &self.own().join(&name))?;
            }
        }
        Ok(())
    }

    /// The directory that holds its `HEAD` and its index.
    pub(crate) fn own(&self) -> PathBuf {
        let linked = self.directory.join(LINKED);
        if linked.exists() { linked } else { self.directory.clone() }
    }

    pub(crate) fn runner(&self, git: &Git) -> Runner {
        // Some commands want a work tree. This one has nothing of the session's in it.
        let empty = self.objects().join("info");
        git.runner(&self.own(), &empty)
            .with("GIT_WORK_TREE", &empty)
            .with("GIT_CONFIG_NOSYSTEM", "1")
            .with("GIT_CONFIG_GLOBAL", "/dev/null")
    }
}

/// Copies a regular file. Anything else is left out, as is a file that has just been removed.
pub(crate) fn copy_if_present(from: &Path, to: &Path) -> io::Result<()> {
    let source = match pinfold_sys::open_real_file(from) {
        Err(error) if is_absent(&error) || error.kind() == ErrorKind::InvalidInput => return Ok(()),
        opened => opened.map_err(|error| naming(from, error))?,
    };
    fs::create_dir_all(split(to)?.0)?;
    let copy = File::options().read(true).write(true).create(true).truncate(true).open(to)?;
    Blob::copy(&source, &copy).map(drop)
}

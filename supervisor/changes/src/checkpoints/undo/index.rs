//! Taking back what the turns staged, when the user has staged something else since.

use std::fs::File;
use std::io;
use std::path::Path;

use pinfold_workspace::autorun::Repository;
use pinfold_workspace::git::staged;

use super::plan::Planner;
use crate::Git;
use crate::checkpoints::course::Course;
use crate::checkpoints::listing::{Entry, Item};
use crate::git::{IndexChanges, Mirror};

impl Planner<'_> {
    /// The index at `path` as it is `now`, with each entry that only the turns changed as it was before them.
    /// `None` if that cannot be made, and the index is then a conflict like any other file.
    pub(super) fn merge_index(
        &self,
        path: &Path,
        course: &Course<Option<Entry>>,
        now: &Option<Entry>,
    ) -> Option<Entry> {
        let versions = [course.last().as_ref()?, course.first().as_ref()?, now.as_ref()?];
        let merged = (!course.is_mixed).then(|| self.merge(path, versions));
        merged?.ok().flatten()
    }

    fn merge(&self, path: &Path, versions: [&Entry; 3]) -> io::Result<Option<Entry>> {
        let (store, setting) = (self.trees.store, self.trees.setting);
        let (Some(place), Item::Index { mode, .. }) = (setting.place_of(path), &versions[2].item)
        else {
            return Ok(None);
        };
        // A submodule has a configuration of its own, and a linked work tree has none.
        let has_its_own = place.directory.join("config").exists();
        let common = if has_its_own { place.directory } else { place.repository };
        let repository = Repository { own: place.directory.into(), common: common.into() };
        let storage = Mirror::storage_of(&repository)?;
        let git = Git::or_the_systems(setting.git.as_ref())?;
        let scratch = store.scratch_directory()?;
        let mirror_of = |number: usize| {
            let mirror = Mirror::create(&scratch.path().join(number.to_string()), storage)?;
            mirror.borrow_objects(&[&common.join("objects")])?;
            // This brings the shared part of a split index.
            mirror.copy_index(&repository)?;
            let mut options = File::options();
            let index = options
                .read(true)
                .write(true)
                .create(true)
                .truncate(true)
                .open(mirror.own().join("index"))?;
            let content = versions[number].item.content().ok_or(io::ErrorKind::InvalidData)?;
            store.copy_to(content, &index).map(|_| mirror)
        };
        let [turns, wanted, users] = [mirror_of(0)?, mirror_of(1)?, mirror_of(2)?];
        let runner = users.runner(&git);
        let changes =
            IndexChanges::between(&turns.runner(&git), &wanted.runner(&git), &runner, |_| None)?;
        changes.write(&runner, scratch.path(), if storage.has_sha256 { 64 } else { 40 })?;
        runner.run(&["update-index", "--no-split-index"])?;

        let merged = users.own().join("index");
        let blob = store.add(&File::open(&merged)?)?;
        let item = staged(&merged).map(|staged| Item::Index { mode: *mode, blob, staged });
        Ok(item.map(|item| Entry::unwritten(path.as_os_str(), item)))
    }
}

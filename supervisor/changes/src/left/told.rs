//! Which of the things that were left the owner has been told of, so that each is named once.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use pinfold_policy::os_text::OsText;
use pinfold_workspace::autorun::Listed;
use serde::{Deserialize, Serialize};

use super::{Listing, PrivateHome};
use crate::state_file;

const TOLD: &str = "told.v1.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Told {
    paths: BTreeSet<OsText>,
    has_more: bool,
    /// The auto-run files of the profiles of the sessions that left them.
    listed: Listed,
}

impl PrivateHome {
    /// What the owner has not been told of, and now is. `listed` is from the profile of the session that has ended.
    pub fn take_news(&self, listed: &Listed) -> io::Result<Listing> {
        let Listing { mut left, has_more } = self.list()?;
        let file = self.state().join(TOLD);
        if left.is_empty() && !has_more {
            return state_file::remove(&file).map(|()| Listing::default());
        }
        let lock = state_file::open_lock(&self.state().join("told.lock"))?;
        lock.lock()?;
        let before = self.told()?;
        let paths = left.iter().map(|left| OsText::from(&left.path)).collect();
        let after = Told { paths, has_more, listed: before.listed.with(listed) };
        if after != before {
            state_file::save(&file, &after)?;
        }
        left.retain(|left| !before.paths.contains(&OsText::from(&left.path)));
        Ok(Listing { left, has_more: has_more && !before.has_more })
    }

    /// The auto-run files of the profiles of the sessions that have left something.
    pub fn listed(&self) -> io::Result<Listed> {
        Ok(self.told()?.listed)
    }

    /// If a session leaves something at one of these paths again, that is news.
    pub(super) fn forget(&self, decided: impl Iterator<Item = OsText>) -> io::Result<()> {
        let lock = state_file::open_lock(&self.state().join("told.lock"))?;
        lock.lock()?;
        let mut told = self.told()?;
        for path in decided {
            told.paths.remove(&path);
        }
        state_file::save(&self.state().join(TOLD), &told)
    }

    fn told(&self) -> io::Result<Told> {
        Ok(state_file::load(&self.state().join(TOLD))?.unwrap_or_default())
    }

    /// It also has the writer's journal.
    pub(super) fn state(&self) -> PathBuf {
        self.repository.join("left")
    }
}

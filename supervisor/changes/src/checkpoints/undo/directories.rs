//! Making a plan's directories agree with its files.

use std::io;
use std::path::{Path, PathBuf};

use super::Spared;
use super::plan::{Plan, Planner};
use crate::Node;
use crate::checkpoints::listing::{Entry, Item};
use crate::checkpoints::trees::Trees;

/// The mode of a directory that is made only to hold a file.
const NEW_DIRECTORY: u32 = 0o755;

impl Planner<'_> {
    /// Each path that is to hold something needs directories above it, and no link.
    pub(super) fn make_parents(&mut self) -> io::Result<()> {
        let arriving = self.plan.wanted.iter().filter(|(_, entry)| entry.is_some());
        for path in arriving.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            let within_a_top = |outer: &&Path| self.trees.setting.way_to(outer).is_some();
            let mut missing = Vec::new();
            let mut obstacle = None;
            for outer in path.ancestors().skip(1).take_while(within_a_top) {
                match self.plan.entry_at(self.trees, outer)? {
                    None => missing.push(outer),
                    Some(entry) => {
                        obstacle = Some(entry).filter(|entry| entry.listing().is_none());
                        break;
                    }
                }
            }
            match obstacle {
                Some(entry) if entry.is_directory() => self.spare(&path, Spared::NotCovered),
                Some(_) => self.note_conflict(&path),
                None => missing.into_iter().try_for_each(|outer| self.make_directory(outer))?,
            }
        }
        let Plan { wanted, moves, .. } = &mut self.plan;
        for (_, from) in moves.extract_if(.., |to, _| !wanted.contains_key(to)).collect::<Vec<_>>()
        {
            wanted.remove(&from);
        }
        Ok(())
    }

    fn make_directory(&mut self, path: &Path) -> io::Result<()> {
        let known = [self.now(path)?, self.trees.entry_at(self.choice.start, path)?];
        let known = known.into_iter().flatten().find(|entry| entry.listing().is_some());
        let new = || {
            Entry::unwritten(path.as_os_str(), Item::of(Node::Directory { mode: NEW_DIRECTORY }))
        };
        self.want(path, Some(known.unwrap_or_else(new)))
    }

    pub(super) fn keep_directories_in_use(&mut self) -> io::Result<()> {
        for path in self.plan.keep_directories_in_use(self.trees)? {
            self.note_conflict(&path);
        }
        Ok(())
    }
}

impl Plan {
    /// A directory goes only if all that it holds does. Returns those that then stand where a file was to be.
    pub(super) fn keep_directories_in_use(
        &mut self,
        trees: &Trees<'_>,
    ) -> io::Result<Vec<PathBuf>> {
        let mut in_the_way = Vec::new();
        let leaving = self
            .wanted
            .iter()
            .filter(|(_, entry)| !entry.as_ref().is_some_and(Entry::is_directory));
        for path in leaving.rev().map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            let Some(listing) = trees.entry_at(self.now, &path)?.and_then(|now| now.listing())
            else {
                continue;
            };
            let goes = |entry: &Entry| self.wanted.get(&path.join(&entry.name.0)) == Some(&None);
            let is_moved = self.moves.values().any(|from| *from == path);
            if !is_moved && !trees.entries(listing)?.iter().all(goes) {
                in_the_way.extend(self.wanted.remove(&path).flatten().map(|_| path));
            }
        }
        Ok(in_the_way)
    }
}

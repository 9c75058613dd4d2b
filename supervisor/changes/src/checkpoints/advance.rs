//! Adding a checkpoint to a session's log, with the author of each change.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;

use pinfold_policy::os_text::OsText;

use super::log::{Author, Line, Step};
use super::look::{Listening, Manner, Occasion};
use super::timeline::Timeline;
use super::trees::{Difference, Wanted, are_same};
use crate::node::Time;

impl Timeline {
    /// Takes a checkpoint after the first. `author_of` names the author of a change that is not `by`'s.
    pub(super) fn advance(
        &mut self,
        by: Author,
        allowance: u64,
        listening: Option<&Listening<'_>>,
        author_of: &dyn Fn(&Difference) -> Option<Author>,
    ) -> io::Result<Vec<(Difference, Author)>> {
        let before = self.last_tree()?;
        let glanced_at = listening.and_then(Listening::glanced_at);
        let tree =
            self.look(Occasion::Later, allowance, Manner { listening, ..Manner::default() })?;
        let glances: Vec<_> = self.log.last_glances().filter(|_| glanced_at.is_none()).collect();
        // The log must show each glance, and the whole look that ends them, even if nothing has changed.
        if tree == before && glanced_at.is_none() && glances.is_empty() {
            return Ok(Vec::new());
        }

        let mut changes = Vec::new();
        let mut missed: BTreeMap<Time, (Author, Wanted)> = BTreeMap::new();
        let mut except: BTreeMap<OsText, Author> = BTreeMap::new();
        for difference in self.trees().differences(before, tree)? {
            let author = match (author_of(&difference), missed_by(&glances, &difference)) {
                (None, Some((time, author))) => {
                    let (_, paths) = missed.entry(time).or_insert((author, Wanted::new()));
                    paths.insert(difference.path.clone(), difference.after.clone());
                    author
                }
                (Some(author), _) if author != by => {
                    let name = self.log.setting.lasting_name(&difference.path);
                    except.insert(OsText(name.into()), author);
                    author
                }
                _ => by,
            };
            changes.push((difference, author));
        }
        // Each gets a step of its own, so that no step has the changes of two turns.
        for (author, paths) in missed.into_values() {
            let completed = self.trees().edit(self.last_tree()?, &paths)?;
            self.shelf.store.flush()?;
            self.log.add(Line::Step(Step::now(completed, author)))?;
        }

        let store = &self.shelf.store;
        let except = (!except.is_empty())
            .then(|| store.add_bytes(&serde_json::to_vec(&except)?))
            .transpose()?;
        store.flush()?;
        let step = Step { except, added: store.added(), glanced_at, ..Step::now(tree, by) };
        self.log.add(Line::Step(step))?;
        Ok(changes)
    }

    /// Those of `paths` that differ between the first checkpoint and the last.
    pub(super) fn changed_since_the_first<'p>(
        &self,
        paths: &[&'p Path],
    ) -> io::Result<HashSet<&'p Path>> {
        let first = self.log.steps.first().ok_or(io::ErrorKind::NotFound)?.tree;
        let (trees, last) = (self.trees(), self.last_tree()?);
        let mut changed = HashSet::new();
        for path in paths {
            if !are_same(&trees.entry_at(first, path)?, &trees.entry_at(last, path)?) {
                changed.insert(*path);
            }
        }
        Ok(changed)
    }
}

/// The first of `glances` that a change was there for. The kernel reports every name that comes or goes, so a
/// glance can miss only a change to a file that has stayed in its place. No program can set its change time.
fn missed_by(glances: &[(Time, Author)], difference: &Difference) -> Option<(Time, Author)> {
    let (before, after) = difference.before.as_ref().zip(difference.after.as_ref())?;
    let has_stayed = !after.is_directory() && before.stamp.inode() == after.stamp.inode();
    let later =
        glances.iter().take_while(|(time, _)| has_stayed && after.stamp.is_from_before(*time));
    later.last().copied()
}

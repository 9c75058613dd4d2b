//! Taking a project's conversations along when it is renamed.

use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::os_text::OsText;
use pinfold_sys::Directory;

use super::ledger::Ledger;
use super::lines::{lacking_in, whole_lines};
use super::{Crossing, LARGEST, conversations_in, directory_name, if_there};

impl Crossing {
    /// Claude files conversations by their directory's path, so they must follow when that changes.
    /// Returns the directories in which the project's sessions have started.
    pub(super) fn follow_a_rename(&self) -> io::Result<Vec<PathBuf>> {
        Ledger::update(&self.state, |ledger| {
            let now = OsText::from(&self.main_checkout);
            if let Some(earlier) = ledger.project.clone().filter(|earlier| *earlier != now) {
                for place in ledger.places.clone() {
                    let Ok(rest) = Path::new(&place.0).strip_prefix(&earlier.0) else { continue };
                    let moved: PathBuf = self.main_checkout.iter().chain(rest).collect();
                    self.rename_inside(Path::new(&place.0), &moved, ledger)?;
                    ledger.places.remove(&place);
                    ledger.places.insert((&moved).into());
                }
                // The user's own memory has stayed under the old name, and was not removed.
                ledger.memory.clear();
            }
            ledger.places.extend([now.clone(), (&self.start).into()]);
            ledger.project = Some(now);
            // A name may be in use again, as by a work tree.
            for place in &ledger.places {
                ledger.former_names.remove(&directory_name(place.0.as_ref()));
            }
            Ok(ledger.places.iter().map(|place| PathBuf::from(&place.0)).collect())
        })
    }

    fn rename_inside(&self, from: &Path, to: &Path, ledger: &mut Ledger) -> io::Result<()> {
        let Some(projects) = self.open_inside("")? else { return Ok(()) };
        let [from, to] = [from, to].map(directory_name);
        if from == to {
            return Ok(());
        }
        for present in ledger.former_names.values_mut().filter(|present| **present == from) {
            present.clone_from(&to);
        }
        ledger.former_names.insert(from.clone(), to.clone());
        if projects.stat(from.as_ref())?.is_none() || projects.stat(to.as_ref())?.is_some() {
            return Ok(());
        }
        // Those that the user has removed outside must not come back under the new name.
        for (key, carried) in ledger.conversations.clone() {
            let name = key.strip_prefix(&format!("{from}/"));
            if let Some(name) = name.filter(|_| !self.outside.join(&key).exists()) {
                ledger.conversations.insert(format!("{to}/{name}"), carried);
            }
        }
        projects.rename(from.as_ref(), &projects, to.as_ref())
    }

    /// A Claude that was running during a rename goes on under the former name, in a file that has only the later
    /// lines. That file stays, since Claude may still be adding to it.
    pub(super) fn gather_later_lines(&self) -> io::Result<()> {
        Ledger::update(&self.state, |ledger| {
            ledger
                .former_names
                .iter()
                .try_for_each(|(former, present)| self.gather(former, present))
        })
    }

    fn gather(&self, former: &str, present: &str) -> io::Result<()> {
        let Some(from) = self.open_inside(former)? else { return Ok(()) };
        let to = self.create_inside(present)?;
        for name in conversations_in(&from)? {
            let name = name.as_ref();
            let changed_in = |directory: &Directory| {
                Ok::<_, io::Error>(directory.stat(name)?.map(|it| (it.st_mtime, it.st_mtime_nsec)))
            };
            if changed_in(&from)? <= changed_in(&to)? {
                continue;
            }
            let earlier = if_there(to.read(name, LARGEST))?.unwrap_or_default();
            let mut whole = whole_lines(&earlier).collect::<Vec<_>>().concat();
            whole.extend(lacking_in(&earlier, &from.read(name, LARGEST)?));
            to.replace(name, &whole, 0o600)?;
        }
        Ok(())
    }
}

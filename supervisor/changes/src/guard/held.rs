//! The changes that wait for their owner: listing them, keeping them and dropping them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use pinfold_workspace::autorun::{self, Format, LARGEST_JUDGED, OnConflict};
use pinfold_workspace::secret_files;

use super::record::{Held, Stage, file_of};
use super::state::State;
use super::{Author, Guard, Report};
use crate::node::Found;
use crate::patch::{self, Side};
use crate::{Change, Node, Store, WriteError};

/// One held change, as it was when it was listed.
#[derive(Clone, Debug)]
pub struct HeldChange {
    /// It names exactly this version of the change.
    pub number: u64,
    pub path: PathBuf,
    /// Changes of one group, such as the files of a skill, are decided together.
    pub group: PathBuf,
    pub author: Author,
    pub time: SystemTime,
    /// How many newer changes to the same path are held.
    pub newer: usize,
    /// Whether the repository's sessions see it.
    pub is_in_effect: bool,
    /// Whether it was made in a layer, and so was never on the host.
    pub is_in_a_layer: bool,
    /// Whether a running session has changed it since a person was last shown it.
    pub changed_since_shown: bool,
    /// Whether keeping it would drop or replace a secret that the session could not see.
    pub spoils_secrets: bool,
    /// The auto-run file whose command names it, if that is why it is held.
    pub named_by: Option<PathBuf>,
    pub(crate) before: Option<Node>,
    pub(crate) after: Option<Node>,
    pub(crate) format: Format,
    pub(crate) store: Arc<Store>,
}

impl HeldChange {
    pub fn status(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        }
    }

    /// The earlier and the changed content, if both are files of moderate size, or absent.
    pub fn contents(&self) -> Option<(Vec<u8>, Vec<u8>)> {
        let read = |node: &Option<Node>| match node {
            None => Some(Vec::new()),
            Some(node) => self.store.read(node.blob().filter(|it| it.size <= LARGEST_JUDGED)?).ok(),
        };
        read(&self.before).zip(read(&self.after))
    }

    /// For git's configuration, a line for each setting that it changes.
    pub fn settings(&self) -> Option<Vec<String>> {
        let (before, after) = self.contents().filter(|_| self.format == Format::GitConfig)?;
        autorun::changed_settings(&before, &after)
    }

    /// As git would show it, with `name` for its path.
    pub fn patch(&self, name: &Path) -> String {
        let side = |node: &Option<Node>| {
            node.as_ref().map(|node| Side::of(node, |blob| self.store.read(blob).ok()))
        };
        patch::of(name, side(&self.before).as_ref(), side(&self.after).as_ref()).text
    }

    /// Whether both have the same content before and after.
    pub fn is_the_same_edit_as(&self, other: &Self) -> bool {
        self.before == other.before && self.after == other.after
    }
}

/// A held change, as it would apply to the user's file now.
pub struct Preview {
    pub change: HeldChange,
    /// Whether it conflicts with the user's later edits.
    pub needs_force: bool,
}

#[derive(Debug)]
pub enum KeepError {
    /// The user has since changed the same lines or settings of these files. Nothing was kept.
    Conflicts(Vec<PathBuf>),
    /// They would drop or replace secrets in these files, and conflict with the user's edits in the second ones.
    /// Nothing was kept.
    SpoilsSecrets(Vec<PathBuf>, Vec<PathBuf>),
    /// Even by force, it would remove a secret that the user has since put in this file. Nothing was kept.
    DropsANewSecret(PathBuf),
    /// A running session has changed one of them since it was shown. Nothing was kept.
    Outdated,
    Failed(io::Error),
}

impl From<io::Error> for KeepError {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

/// One repository's held changes. While it exists, nothing else can change them.
pub struct HeldChanges {
    state: State,
}

impl HeldChanges {
    /// `repository` is its directory in pinfold's state, and `directories` are where it is now.
    pub fn open(repository: &Path, directories: &[PathBuf]) -> io::Result<Self> {
        Ok(Self { state: State::open(repository, directories)? })
    }

    /// Like [`Self::open`], but first settles what lost sessions have left.
    pub fn recover(repository: &Path, directories: &[PathBuf]) -> io::Result<(Self, Report)> {
        let report = Guard::recover(repository, directories)?;
        Ok((Self::open(repository, directories)?, report))
    }

    /// By path, and for one path the newest first.
    pub fn list(&mut self) -> io::Result<Vec<HeldChange>> {
        self.forget_what_the_host_has()?;
        Ok(self.state.describe(|_| true))
    }

    /// Whether a session of the repository is running. None starts while this exists.
    pub fn has_sessions(&self) -> bool {
        !self.state.run.sessions.is_empty()
    }

    /// Notes that a person has seen these.
    pub fn note_shown(&mut self, numbers: &HashSet<u64>) -> io::Result<()> {
        for held in self.state.record.held.iter_mut().filter(|held| numbers.contains(&held.number))
        {
            held.changed_since_shown = false;
            if held.stage == Stage::Untold {
                held.stage = Stage::Listed;
            }
        }
        self.state.save()
    }

    /// The user may have made the same change themselves, as by checking out a session's commit.
    fn forget_what_the_host_has(&mut self) -> io::Result<()> {
        if self.state.run.sessions.is_empty() {
            let is_there = |held: &Held| {
                Node::at(&held.path).is_ok_and(|now| now.is_some() && now == held.after)
            };
            self.state.record.held.retain(|held| !is_there(held));
        }
        self.state.save()
    }

    /// Makes the changes on the host, all or none. Each is merged with what the user has done to the file
    /// since. With `overwrite`, the held version wins each conflict.
    ///
    /// Of several changes to one file, an older one stays held if either is a session's, if the two conflict, or if
    /// the user has said no to it. Returns the numbers of those that were kept.
    pub fn keep(
        &mut self,
        numbers: &HashSet<u64>,
        overwrite: bool,
    ) -> Result<HashSet<u64>, KeepError> {
        let newest_first = self.state.record.held.iter().rev();
        let chosen: Vec<Held> =
            newest_first.filter(|it| numbers.contains(&it.number)).cloned().collect();
        if chosen.len() != numbers.len() {
            return Err(KeepError::Outdated);
        }
        let spoiling = chosen.iter().filter(|held| held.spoils_secrets && !overwrite);
        let spoiled: Vec<PathBuf> = spoiling.map(|held| held.path.clone()).collect();
        let mut kept = numbers.clone();
        let mut changes: BTreeMap<&Path, Change> = BTreeMap::new();
        let mut conflicts = Vec::new();
        let mut newest_authors = BTreeMap::new();
        for held in &chosen {
            let has_newer = changes.contains_key(held.path.as_path());
            let newest_author = *newest_authors.entry(&held.path).or_insert(held.author);
            // A session's newer change may be another attempt at the same thing, or may have taken this one back.
            let is_a_sessions = [held.author, newest_author].contains(&Author::Session);
            if has_newer && (is_a_sessions || held.was_declined) {
                kept.remove(&held.number);
            } else if let Some(change) = changes.get_mut(held.path.as_path()) {
                let versions = [&held.before, &change.after, &held.after].map(Option::as_ref);
                match self.state.merge(held.format, versions, OnConflict::Fail)? {
                    Some(merged) => change.after = merged,
                    None => drop(kept.remove(&held.number)),
                }
            } else if let Some(change) = self.change_for(
                &held.path,
                held.format,
                [held.before.as_ref(), held.after.as_ref()],
                overwrite,
            )? {
                if overwrite && self.drops_a_new_secret(held, &change)? {
                    return Err(KeepError::DropsANewSecret(held.path.clone()));
                }
                changes.insert(&held.path, change);
            } else if !conflicts.contains(&held.path) {
                conflicts.push(held.path.clone());
            }
        }
        let changes: Vec<Change> =
            changes.into_values().filter(|it| it.before != it.after).collect();
        // One option overrides both refusals, so the user must hear of both.
        if !spoiled.is_empty() {
            return Err(KeepError::SpoilsSecrets(spoiled, conflicts));
        }
        if !conflicts.is_empty() {
            return Err(KeepError::Conflicts(conflicts));
        }
        self.state.write_host(changes.clone()).map_err(|error| match error {
            WriteError::Conflicts(paths) => KeepError::Conflicts(paths),
            WriteError::Failed(error) | WriteError::Interrupted(error) => KeepError::Failed(error),
        })?;
        for change in &changes {
            match change.after.as_ref().map(Node::blob) {
                Some(Some(blob)) => self.state.record.tips.note_users_content(blob),
                Some(None) => {}
                None => self.remove_emptied_group(&change.path, &chosen),
            }
        }
        // Sessions would otherwise see an older change merged into the one that was kept.
        let mut kept_paths = HashSet::new();
        for held in self.state.record.held.iter_mut().rev() {
            held.is_superseded |= kept_paths.contains(&held.path);
            if kept.contains(&held.number) {
                kept_paths.insert(held.path.clone());
            }
        }
        self.drop(&kept)?;
        Ok(kept)
    }

    /// What keeping it would do to the user's file as that is now. `None` if that cannot be shown, or is nothing.
    pub fn preview(&self, change: &HeldChange) -> io::Result<Option<Preview>> {
        let versions = [change.before.as_ref(), change.after.as_ref()];
        let change_for =
            |overwrite| self.change_for(&change.path, change.format, versions, overwrite);
        let merged = change_for(false)?;
        let needs_force = merged.is_none();
        let kept = if needs_force { change_for(true)? } else { merged };
        // A patch against what a session has put there would leave out whatever the two have in common.
        let kept =
            kept.filter(|it| it.before != it.after && !self.is_unchecked(&it.path, &it.before));
        Ok(kept.map(|Change { before, after, .. }| {
            let store = Arc::new(self.state.store.clone());
            Preview { change: HeldChange { before, after, store, ..change.clone() }, needs_force }
        }))
    }

    /// The paths of `kept` for which an older change is still held.
    pub fn older_than(&self, kept: &[HeldChange]) -> Vec<PathBuf> {
        let newest: HashMap<&Path, u64> =
            kept.iter().rev().map(|it| (&*it.path, it.number)).collect();
        let is_older = |held: &&Held| newest.get(&*held.path).is_some_and(|it| held.number < *it);
        let older = self.state.record.held.iter().filter(is_older).map(|held| held.path.clone());
        older.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Notes that a person has answered no to these, so that none is kept along with a newer change.
    pub fn decline(&mut self, numbers: &HashSet<u64>) -> io::Result<()> {
        for held in &mut self.state.record.held {
            held.was_declined |= numbers.contains(&held.number);
        }
        self.state.save()
    }

    /// What keeping a held change does to the user's file at `path`. `None` if it conflicts.
    fn change_for(
        &self,
        path: &Path,
        format: Format,
        [held_before, held_after]: [Option<&Node>; 2],
        overwrite: bool,
    ) -> io::Result<Option<Change>> {
        let state = &self.state;
        let found = Found::at(path)?;
        let host = found.map(|found| found.node(|file| state.store.add(file))).transpose()?;
        let host = host.filter(|node| !node.is_directory());
        let is_unchecked = self.is_unchecked(path, &host);
        let versions = [held_before, host.as_ref(), held_after];
        let mut after = state.merge(format, versions, OnConflict::Fail)?.filter(|_| !is_unchecked);
        if after.is_none() && overwrite && !is_unchecked && held_after.is_some() {
            after = state.merge(format, versions, OnConflict::TakeTheirs)?;
        }
        let after = after.or_else(|| overwrite.then(|| held_after.cloned()));
        let is_git_config = format == Format::GitConfig;
        Ok(after.map(|after| Change { is_git_config, ..Change::new(path.into(), host, after) }))
    }

    /// What a running session has put there must not come in under the consent to a held change.
    fn is_unchecked(&self, path: &Path, host: &Option<Node>) -> bool {
        let State { run, record, .. } = &self.state;
        let is_guarded_now = !run.sessions.is_empty() && run.guarded.nearest(path).is_some();
        is_guarded_now && *host != file_of(record.files.get(path))
    }

    /// The user's file may be the only copy of such a secret, unless git has it too.
    fn drops_a_new_secret(&self, held: &Held, change: &Change) -> io::Result<bool> {
        let format = match held.format {
            Format::GitConfig => Some(secret_files::Format::GitConfig),
            Format::Json | Format::Lines => secret_files::Format::of_path(&held.path),
        };
        let Some(format) = format.filter(|it| secret_files::needs_a_mask(&held.path, *it)) else {
            return Ok(false);
        };
        let [earlier, current, replacement] =
            [&held.before, &change.before, &change.after].map(|it| self.state.text_of(it.as_ref()));
        Ok(format.drops_a_new_secret([&earlier?, &current?, &replacement?]))
    }

    /// A skill whose files have all been removed leaves no empty directory.
    fn remove_emptied_group(&mut self, path: &Path, chosen: &[Held]) {
        let Some(held) = chosen.iter().find(|held| held.path == path) else { return };
        for directory in path.ancestors().skip(1).take_while(|it| it.starts_with(&held.group)) {
            let is_a_layer = self.state.record.layers.iter().any(|it| it.layer.path == directory);
            if is_a_layer || crate::writer::remove_directory(directory).is_err() {
                return;
            }
            self.state.record.files.remove(directory);
        }
    }

    /// Forgets the changes. Sessions see the host's files again.
    pub fn drop(&mut self, numbers: &HashSet<u64>) -> io::Result<()> {
        self.state.record.held.retain(|held| !numbers.contains(&held.number));
        for index in 0..self.state.record.layers.len() {
            let private = &mut self.state.record.layers[index];
            private.new_directories = Default::default();
            private.removed_directories = Default::default();
            if self.state.run.uses_layer(&private.layer.path) {
                self.state.refresh_layer(index)?;
            }
        }
        self.state.save()
    }
}

impl State {
    /// Describes the chosen changes, and notes that the user is being told of them.
    pub(super) fn tell_of(&mut self, is_chosen: impl Fn(&Held) -> bool) -> Vec<HeldChange> {
        let described = self.describe(&is_chosen);
        for held in self.record.held.iter_mut().filter(|held| is_chosen(held)) {
            held.changed_since_shown = false;
            if held.stage != Stage::Unjudged {
                held.stage = Stage::Told;
            }
        }
        described
    }

    pub(super) fn describe(&self, is_chosen: impl Fn(&Held) -> bool) -> Vec<HeldChange> {
        let store = Arc::new(self.store.clone());
        let mut all: Vec<&Held> = self.record.held.iter().rev().collect();
        all.sort_by_key(|held| &held.path);
        let mut described = Vec::new();
        for versions in all.chunk_by(|one, other| one.path == other.path) {
            for (newer, held) in versions.iter().enumerate().filter(|(_, held)| is_chosen(held)) {
                described.push(HeldChange {
                    number: held.number,
                    path: held.path.clone(),
                    group: held.group.clone(),
                    author: held.author,
                    time: UNIX_EPOCH + Duration::from_nanos(held.time.unsigned_abs()),
                    newer,
                    is_in_effect: newer == 0 && self.is_in_effect(held),
                    is_in_a_layer: self.record.layer_over(&held.path).is_some(),
                    changed_since_shown: held.changed_since_shown && !self.run.sessions.is_empty(),
                    spoils_secrets: held.spoils_secrets,
                    named_by: held.named_by.clone().map(|file| file.0.into()),
                    before: held.before.clone(),
                    after: held.after.clone(),
                    format: held.format,
                    store: store.clone(),
                });
            }
        }
        self.join_hooks_with_their_setting(&mut described);
        described
    }

    fn is_in_effect(&self, held: &Held) -> bool {
        if held.is_superseded {
            return false;
        }
        match self.record.layer_over(&held.path) {
            Some(private) => {
                let host = file_of(self.record.files.get(&held.path));
                host == held.before || file_of(private.copies.get(&held.path)) == held.after
            }
            // The next session gets a layer for a directory that is new at the top.
            None => self.record.locations.iter().any(|location| {
                let within = held.path.strip_prefix(&location.path).unwrap_or(Path::new(""));
                autorun::would_get_a_layer(within)
            }),
        }
    }

    /// To keep `core.hooksPath` and not the hooks that it names would switch all hooks off.
    fn join_hooks_with_their_setting(&self, changes: &mut [HeldChange]) {
        for index in 0..changes.len() {
            let config = &changes[index];
            let texts = (config.format == Format::GitConfig).then(|| config.contents()).flatten();
            let Some(hooks) =
                texts.and_then(|(before, after)| autorun::hooks_path(&before, &after))
            else {
                continue;
            };
            let names = |group: &Path| {
                self.record.locations.iter().any(|it| it.path.join(&hooks).starts_with(group))
            };
            if let Some(other) = changes.iter().find(|other| names(&other.group)) {
                changes[index].group = other.group.clone();
            }
        }
    }
}

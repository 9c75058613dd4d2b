//! A project's own `.pinfold.toml`. Until its user trusts it, it can only tighten.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::{Layer, PathPattern, Profile, ProfileFile};
use crate::{Caller, Ceiling, FsCache, Kind, Limits, Origin, Refusal, document, printable};

pub const PROJECT_FILE: &str = ".pinfold.toml";

/// Each is a mount, and a repository must not make a launch take minutes.
const MOST_PATHS: usize = 1000;

/// How many names its patterns may have us look at. Links can make a small tree endless.
const MOST_NAMES: usize = 50_000;

pub struct Project {
    /// Trust is given to exactly these bytes.
    pub bytes: Vec<u8>,
    layer: Layer,
    /// What it hides, as it is written. The layer has the paths that exist now.
    hidden: Vec<PathPattern>,
    /// What it would hide or protect, and that is not there.
    pub unmatched: Vec<PathPattern>,
}

impl Project {
    /// A file that cannot be read is a refusal, since it may be what hides something.
    pub fn read(
        workspace: &Path,
        caller: &Caller,
        fs_cache: &FsCache<'_>,
    ) -> Result<Option<Self>, Refusal> {
        let path = workspace.join(PROJECT_FILE);
        let Ok(status) = fs_cache.status(&path) else { return Ok(None) };
        let name = caller.show(&path);
        let refuse = |why: &dyn std::fmt::Display| {
            Refusal::new(format!("cannot use {name}: {why}"), "mend it, or remove it")
        };
        if status.kind != Kind::File {
            return Err(refuse(&"it is not a plain file"));
        }
        let bytes = fs_cache
            .read(&path)
            .map_err(|error| document::unreadable(&name, error, |error| refuse(&error)))?;
        let mut file: ProfileFile = document::parse(&name, &bytes)?;
        if file
            .extends
            .as_ref()
            .is_some_and(|parent| parent.contains('/') || parent.ends_with(".toml"))
        {
            return Err(refuse(&"it extends another file, which your trust would not cover"));
        }
        if file.manifest.is_some() {
            return Err(refuse(&"it names a manifest, which your trust would not cover"));
        }
        // In a fresh clone, what it hides may not be there yet.
        let mut budget = MOST_NAMES;
        let hidden = file.files.hide.clone();
        let mut unmatched = Vec::new();
        for patterns in [&mut file.files.hide, &mut file.files.protect] {
            for pattern in std::mem::take(patterns) {
                let paths = pattern.existing_paths(caller, workspace, fs_cache, &mut budget);
                let paths = paths.ok_or_else(|| {
                    refuse(&format!("its patterns cover more than {MOST_NAMES} names"))
                })?;
                unmatched.extend(paths.is_empty().then_some(pattern));
                patterns.extend(paths.into_iter().map(PathPattern::exactly));
                if patterns.len() + unmatched.len() > MOST_PATHS {
                    return Err(refuse(&format!("it names more than {MOST_PATHS} paths")));
                }
            }
        }
        if file.autorun.files.len() > MOST_PATHS {
            return Err(refuse(&format!("it names more than {MOST_PATHS} paths")));
        }
        let layer = Layer { origin: Origin::File(name), path: Some(path), file: Arc::new(file) };
        Ok(Some(Self { bytes, layer, hidden, unmatched }))
    }

    /// Whether a project's file with the content `after` no longer hides something that it did with `before`.
    pub fn shows_more(before: &[u8], after: &[u8]) -> bool {
        let hidden = |bytes| {
            document::parse::<ProfileFile>(PROJECT_FILE, bytes).unwrap_or_default().files.hide
        };
        let still_hidden: BTreeSet<_> = hidden(after).into_iter().collect();
        hidden(before).iter().any(|pattern| !still_hidden.contains(pattern))
    }

    /// The profile that it would have its sessions start from.
    pub fn extends(&self) -> Option<&str> {
        self.layer.file.extends.as_deref().map(str::trim)
    }

    /// Keeps only what takes something from `profile`. Returns the keys that were set aside.
    pub fn tighten_only(
        &mut self,
        profile: &Profile,
        ceiling: &Ceiling,
        workspace: &Path,
        caller: &Caller,
        fs_cache: &FsCache<'_>,
    ) -> Vec<String> {
        let asked = &*self.layer.file;
        let mut kept = ProfileFile::default();
        // Outside the workspace, hiding would take away the administrator's own settings.
        let is_inside = |pattern: &&PathPattern| {
            let mut real = pattern
                .paths(caller, workspace, fs_cache)
                .into_iter()
                .map(|path| fs_cache.locate(&path));
            real.all(|path| path.starts_with(workspace))
        };
        kept.files.hide = asked.files.hide.iter().filter(is_inside).cloned().collect();
        kept.files.protect = asked.files.protect.iter().filter(is_inside).cloned().collect();
        kept.files.read_only_workspace = asked.files.read_only_workspace.filter(|is_so| *is_so);
        // To hold git's own files would undo the session's commits.
        let is_plain = |part: Component<'_>| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
        let stays_below = |path: &Path| path.components().all(is_plain);
        kept.autorun.files = asked
            .autorun
            .files
            .iter()
            .filter(|path| path.relative().is_some_and(stays_below))
            .cloned()
            .collect();
        let mode = profile.last(|file| file.network.mode).map(|(mode, _)| mode);
        kept.network.mode = asked.network.mode.filter(|asked| Some(*asked) <= mode);
        kept.limits = asked.limits.no_more_than(Limits::of(profile).or(ceiling.limits()));
        kept.description = asked.description.clone();
        kept.extends = asked.extends.clone();

        let [whole, part] =
            [asked, &kept].map(|file| toml::Table::try_from(file).unwrap_or_default());
        let mut left = Vec::new();
        for (section, value) in
            whole.iter().filter(|(section, value)| part.get(*section) != Some(value))
        {
            let differs = |(key, value): &(&String, &toml::Value)| {
                part.get(section).and_then(|part| part.get(*key)) != Some(value)
            };
            match value.as_table() {
                Some(keys) => left.extend(
                    keys.iter()
                        .filter(differs)
                        .map(|(key, _)| format!("{section}.{}", printable(key))),
                ),
                None => left.push(section.clone()),
            }
        }
        for (key, kept) in
            [("files.hide", &kept.files.hide), ("files.protect", &kept.files.protect)]
        {
            if let Some(named) = left.iter_mut().find(|it| *it == key && !kept.is_empty()) {
                *named += " outside the workspace";
            }
        }
        self.layer.file = Arc::new(kept);
        left
    }
}

impl Profile {
    pub fn add_project(&mut self, project: Project) {
        self.hidden_patterns = project.hidden;
        self.layers.push(project.layer);
    }

    /// The paths that it hides and that lead into `workspace`, as the files are now. `None` if there are too many names
    /// to look at.
    pub fn hidden_in(
        &self,
        workspace: &Path,
        caller: &Caller,
        fs_cache: &FsCache<'_>,
    ) -> Option<Vec<PathBuf>> {
        let written =
            self.each(|file| &file.files.hide).filter(|(_, origin)| origin.is_deliberate());
        let mut budget = MOST_NAMES;
        let mut paths = Vec::new();
        for pattern in written.map(|(pattern, _)| pattern).chain(&self.hidden_patterns) {
            paths.extend(pattern.existing_paths(caller, workspace, fs_cache, &mut budget)?);
        }
        paths.retain(|path| {
            fs_cache.locate(path).strip_prefix(workspace).is_ok_and(|within| within != "")
        });
        Some(paths)
    }
}

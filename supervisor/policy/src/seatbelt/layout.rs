//! Deciding what a session may do at each real path, where nothing can be mounted.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::{Seatbelt, Zone};
use crate::dotenv::{NAME as DOTENV, TEMPLATE_ENDINGS};
use crate::os_text::OsText;
use crate::profile::{AgentKind, Profile, is_in_a_mixed_directory};
use crate::{Access, Caller, Content, Entry, FsCache, Kind, Origin, Refusal, Role};

/// Claude writes "don't ask again" here. The worker takes the answers out when the session ends.
const ANSWERS: &str = ".claude/settings.local.json";

/// Each `npm install` writes the hooks here again, and fails if it cannot. They are compared, and not sealed.
pub const HUSKY: &str = ".husky";

/// All that a Seatbelt profile is made from.
pub struct Inputs<'a> {
    /// The view, as it would be mounted on Linux.
    pub view: &'a [Entry],
    pub profile: &'a Profile,
    pub caller: &'a Caller,
    pub workspace: &'a Path,
    /// Where the command starts, in the workspace.
    pub start: &'a Path,
    pub home: &'a Path,
    /// The session's temporary directory, in a directory that holds those of the user's other sessions.
    pub temporary: &'a Path,
    /// The files that pinfold wrote for the session.
    pub supplied: &'a Path,
}

impl Seatbelt {
    /// Also returns the view as it is enforced, with each thing at its real path.
    pub fn new(inputs: &Inputs<'_>, fs_cache: &FsCache<'_>) -> Result<(Self, Vec<Entry>), Refusal> {
        let Inputs { view, profile, workspace, home, temporary, supplied, .. } = *inputs;
        let entries = in_place(view, inputs.caller)?;
        let layers = profile.each(|_| [()]).map(|((), origin)| origin);
        let built_in = layers.filter_map(|origin| match origin {
            Origin::BuiltIn(name) => Some(String::from(*name)),
            _ => None,
        });
        let mut seatbelt = Self { parts: built_in.collect(), ..Self::default() };
        if seatbelt.parts.iter().any(|part| part == "browser") {
            return Err(Refusal::new(
                "cannot use the `browser` add-on: on macOS, Chromium needs the window server",
                "leave it out, and run the browser outside",
            ));
        }

        for entry in &entries {
            seatbelt.set(&entry.at, entry.bind().map(|bind| bind.access));
        }
        if let Some(all_sessions) = temporary.parent() {
            seatbelt.set(all_sessions, None);
        }
        seatbelt.set(temporary, Some(Access::Write));
        seatbelt.set(home, Some(Access::Write));
        seatbelt.set(supplied, Some(Access::Read));
        seatbelt.deny_dotenv(workspace, fs_cache);
        let makeable = seatbelt.seal_autorun(inputs, &entries, fs_cache);
        seatbelt.pin(&entries, [home, temporary], &makeable);

        // The originals of copies are left out: cargo fails on a configuration that it can see and not read.
        let is_spelling =
            |entry: &&Entry| matches!(entry.content, Content::Host(_) | Content::Link(_));
        let spellings = view.iter().filter(is_spelling);
        let places = spellings.map(|entry| &entry.at).chain(seatbelt.zones.iter().map(|z| &z.path));
        let unread = places.flat_map(|path| path.ancestors());
        seatbelt.waypoints = texts(unread.filter(|path| seatbelt.access(path).is_none()));
        // Bun, in which Claude runs, does not start unless it can list these.
        seatbelt.listable = texts(workspace.ancestors().skip(1));
        let granted = entries.iter().filter_map(Entry::bind).filter(|bind| {
            bind.role == Role::Granted
                && (bind.access == Access::Write || bind.kind == Kind::Socket)
        });
        seatbelt.sockets = texts(granted.map(|bind| &*bind.source).chain([temporary]));
        seatbelt.zones.sort_by(|one, other| one.path.cmp(&other.path));
        seatbelt.check_names(inputs.caller).map(|()| (seatbelt, entries))
    }

    fn set(&mut self, path: &Path, access: Option<Access>) {
        self.zones.retain(|zone| zone.is_prefix || zone.path != path);
        self.zones.push(Zone { path: path.into(), is_prefix: false, access });
    }

    /// Denies every `.env` at the top, but for templates and those that the view shows.
    fn deny_dotenv(&mut self, workspace: &Path, fs_cache: &FsCache<'_>) {
        let plain = workspace.join(DOTENV);
        let stem = workspace.join(format!("{DOTENV}."));
        let family = Zone { path: stem, is_prefix: true, access: None };
        let listing = fs_cache.list(workspace);
        let present = listing.iter().map(|(name, _)| workspace.join(name));
        let templates = TEMPLATE_ENDINGS.map(|ending| workspace.join(format!("{DOTENV}{ending}")));
        for path in present.filter(|path| family.holds(path)).chain(templates) {
            self.set(&path, self.access(&path));
        }
        if fs_cache.status(&plain).is_err() {
            self.set(&plain, None);
        }
        self.zones.push(family);
    }

    /// Makes the auto-run files read-only, present or not. Returns the directories above them that
    /// the session must yet be able to make.
    fn seal_autorun(
        &mut self,
        inputs: &Inputs<'_>,
        entries: &[Entry],
        fs_cache: &FsCache<'_>,
    ) -> Vec<PathBuf> {
        let Inputs { profile, caller, workspace, start, .. } = *inputs;
        let binds = entries.iter().filter_map(Entry::bind);
        let granted: Vec<_> = binds
            .filter(|bind| bind.role == Role::Granted && bind.access == Access::Write)
            .collect();
        let on_the_way = start.ancestors().take_while(|path| path.starts_with(workspace));
        let others = granted.iter().filter(|bind| bind.kind == Kind::Directory);
        let trees: BTreeSet<&Path> = on_the_way.chain(others.map(|bind| &*bind.source)).collect();
        let is_claude = profile.agent().kind == Some(AgentKind::Claude);

        // Each file, with the directory within which a grant is one of that very file.
        let root = Path::new("/");
        let mut files: Vec<(PathBuf, &Path)> = Vec::new();
        let mut makeable = Vec::new();
        for (pattern, _) in profile.each(|file| &file.autorun.files) {
            match pattern.relative() {
                Some(path) if is_claude && path == ANSWERS => {
                    makeable.extend(trees.iter().filter_map(|t| Some(t.join(path.parent()?))));
                }
                // Sealing it would keep the session from making that directory. It is compared instead.
                Some(path) if is_in_a_mixed_directory(path) || path == HUSKY => {}
                Some(path) => files.extend(trees.iter().map(|&tree| (tree.join(path), tree))),
                None => files.extend(
                    pattern.paths(caller, workspace, fs_cache).into_iter().map(|path| (path, root)),
                ),
            }
        }
        files.extend(profile.paths().map(|path| (path.clone(), root)));
        // The view guards them only if they exist. `git init` makes them.
        if fs_cache.status(&workspace.join(".git")).is_ok_and(|git| git.kind == Kind::Directory) {
            files.push((workspace.join(".git/hooks"), workspace));
        }

        for (file, tree) in files {
            // Where it is, each link on the way, and where it leads.
            let hops = fs_cache.resolve(&file).map(|found| found.hops).unwrap_or_default();
            let links = hops.into_iter().map(|hop| hop.link);
            for path in links.chain([fs_cache.locate(&file), file]) {
                let is_named = granted.iter().any(|bind| {
                    let is_within =
                        tree != root && bind.source != tree && bind.source.starts_with(tree);
                    bind.source == path || (is_within && path.starts_with(&bind.source))
                });
                if !is_named && self.access(&path) == Some(Access::Write) {
                    self.set(&path, Some(Access::Read));
                }
            }
        }
        makeable
    }

    fn pin(&mut self, entries: &[Entry], own: [&Path; 2], makeable: &[PathBuf]) {
        let mut pinned: BTreeSet<PathBuf> = own.map(Path::to_owned).into();
        for bind in entries.iter().filter_map(Entry::bind) {
            pinned.extend(bind.pins.iter().map(|pin| bind.source.join(&pin.0)));
            // As a mount point would, it stays the directory that was granted.
            let is_fixed = bind.access == Access::Write && bind.kind == Kind::Directory;
            if is_fixed {
                pinned.insert(bind.source.clone());
            }
        }
        for zone in self.zones.iter().filter(|zone| zone.access < self.access_around(zone)) {
            let above = zone.path.ancestors().skip(1);
            pinned.extend(above.filter(|path| self.access(path).is_some()).map(Path::to_owned));
        }
        let is_barred =
            |path: &&PathBuf| !makeable.contains(path) && !self.denies(Access::Write, path);
        self.barred = texts(pinned.iter().filter(is_barred).map(PathBuf::as_path));
        self.pinned = texts(pinned.iter().map(PathBuf::as_path));
    }

    /// Seatbelt reads `${NAME}` in a path as a variable of its own, even in a parameter.
    fn check_names(&self, caller: &Caller) -> Result<(), Refusal> {
        let named = self.pinned.iter().chain(&self.waypoints).map(|text| Path::new(&text.0));
        let mut paths = self.zones.iter().map(|zone| &*zone.path).chain(named);
        paths.find(|path| path.to_string_lossy().contains("${")).map_or(Ok(()), |path| {
            Err(Refusal::new(
                format!("cannot name {} to Seatbelt: it has `${{` in it", caller.show(path)),
                "rename it",
            ))
        })
    }
}

fn texts<'a>(paths: impl Iterator<Item = &'a Path>) -> Vec<OsText> {
    paths.collect::<BTreeSet<_>>().into_iter().map(OsText::from).collect()
}

/// Each tree at its source, and hidden whatever of the host's a mount would have covered.
fn in_place(view: &[Entry], caller: &Caller) -> Result<Vec<Entry>, Refusal> {
    let shown = || view.iter().filter_map(Entry::bind).filter(|bind| bind.role != Role::Home);
    let mut entries: BTreeMap<PathBuf, Entry> = BTreeMap::new();
    for entry in view {
        let around = shown().filter(|bind| entry.at.starts_with(&bind.source));
        let around = around.max_by_key(|bind| bind.source.as_os_str().len());
        let needs_mount = |what: &str, fix: &str| {
            let path = caller.show(&entry.at);
            Err(Refusal::new(format!("cannot {what} {path}: macOS has no private mounts"), fix))
        };
        let hidden = |kind: Kind| around.map(|_| (&entry.at, Content::Hidden(kind)));
        let placed = match &entry.content {
            Content::Host(bind) if bind.role == Role::Home => hidden(Kind::Directory),
            Content::Host(bind) => Some((&bind.source, entry.content.clone())),
            Content::Hidden(kind) => hidden(*kind),
            Content::Scratch if entry.origin.as_ref().is_some_and(Origin::is_deliberate) => {
                return needs_mount("give the session its own", "take it out of `scratch`");
            }
            Content::Scratch => hidden(Kind::Directory),
            // Hidden, they would not bind Claude. Shown, they would give it their credentials.
            Content::Text(_) if entry.at.ends_with("managed-settings.json") => {
                let fix =
                    "have credentials, proxies and authorities set elsewhere than in that file";
                return needs_mount("give the session a changed copy of", fix);
            }
            // The system's own files are no secret.
            Content::Text(_) if around.is_some_and(|bind| bind.role == Role::System) => None,
            Content::EditableText(_) | Content::Text(_) => hidden(Kind::File),
            Content::Link(_) => None,
        };
        let Some((at, content)) = placed else { continue };
        // What is shown at another path yields to what is said of its own.
        if *at == entry.at || !entries.contains_key(at) {
            entries.insert(at.clone(), Entry { at: at.clone(), content, ..entry.clone() });
        }
    }
    Ok(entries.into_values().collect())
}

//! What one session could change, and where its auto-run files are.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use pinfold_policy::os_text::{self, OsText};
use pinfold_policy::profile::Profile;
use pinfold_policy::{Access, Caller, Content, Entry, Files, FsCache, Identity, Kind, Role};
use serde::{Deserialize, Serialize};

use super::shadows::{self, ProgramDirectory};
use super::{Listed, Reach, Route, Rule, WorkTree};
use crate::git::outside::personal;
use crate::names::lies_among_packages;
use crate::survey::Extent;
use crate::{HostFiles, Survey, Workspace};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    #[serde(with = "os_text")]
    pub(super) home: PathBuf,
    /// An area comes after the one that encloses it.
    areas: Vec<Area>,
    /// The directories where the listed files are guarded even while absent. The workspace is first.
    pub(super) trees: Vec<OsText>,
    pub(super) listed: Listed,
    /// The directories on the caller's PATH that the session can write.
    #[serde(default)]
    pub(super) program_directories: Vec<ProgramDirectory>,
    /// Auto-run files with absolute paths.
    pub(super) elsewhere: Vec<OsText>,
    /// The git configuration that applies to every repository.
    pub(super) git_configs: Vec<OsText>,
    /// Other places that sessions can write, or could, such as their private homes. Nobody guards these.
    #[serde(default)]
    unguarded: Vec<OsText>,
    /// The workspace's, if it has one.
    #[serde(default)]
    pub repository: Option<Repository>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repository {
    /// The git directory with this work tree's `HEAD` and index.
    #[serde(with = "os_text")]
    pub own: PathBuf,
    /// The one with the objects, the references and the configuration. It is often the same.
    #[serde(with = "os_text")]
    pub common: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Area {
    #[serde(with = "os_text")]
    path: PathBuf,
    /// For a read-only or hidden area, which file the mount was put on.
    sealed: Option<Identity>,
}

impl Scope {
    pub fn new(
        workspace: &Workspace,
        view: &[Entry],
        profile: &Profile,
        caller: &Caller,
        ever_writable: &[PathBuf],
        fs_cache: &FsCache<'_>,
    ) -> Self {
        let mut trees = workspace.trees();
        let mut areas: Vec<Area> = Vec::new();
        for entry in view {
            let is_within = |path: &Path| areas.iter().any(|area| path.starts_with(&area.path));
            if entry.content == Content::Hidden(Kind::Directory) && is_within(&entry.at) {
                let hidden = fs_cache.status(&entry.at).map(|status| Some(status.identity));
                areas.extend(hidden.map(|sealed| Area { path: entry.at.clone(), sealed }));
                continue;
            }
            let Some(bind) = entry.bind().filter(|bind| bind.layer.is_none()) else { continue };
            let path = bind.source.clone();
            if bind.access == Access::Read {
                if is_within(&path) {
                    areas.push(Area { path, sealed: Some(bind.identity) });
                }
            } else if bind.role != Role::Home && path == entry.at {
                if bind.role == Role::Granted && bind.kind == Kind::Directory {
                    trees.push(path.clone());
                }
                areas.push(Area { path, sealed: None });
            }
        }

        // A profile that a session could edit would widen the next session.
        let mut elsewhere: Vec<PathBuf> = profile.paths().cloned().collect();
        for (pattern, _) in profile.each(|file| &file.autorun.files) {
            if pattern.relative_pattern().is_none() {
                elsewhere.extend(pattern.paths(caller, workspace.root(), fs_cache));
            }
        }
        let mut git_configs = personal::files(caller);
        git_configs.push("/etc/gitconfig".into());

        let mut unguarded = vec![fs_cache.locate(&caller.state_directory())];
        unguarded.extend(ever_writable.iter().filter(|path| !trees.contains(path)).cloned());

        let texts = |paths: Vec<PathBuf>| paths.iter().map(OsText::from).collect();
        let mut scope = Self {
            home: caller.home.clone(),
            areas,
            trees: texts(trees),
            listed: Listed::of(profile),
            program_directories: Vec::new(),
            elsewhere: texts(elsewhere),
            git_configs: texts(git_configs),
            unguarded: texts(unguarded),
            repository: workspace.git_layout().map(|layout| Repository {
                own: layout.own.real.clone(),
                common: layout.common.real.clone(),
            }),
        };
        let on_path = shadows::on_path(caller, [workspace.start(), workspace.root()], fs_cache);
        scope.program_directories =
            on_path.into_iter().filter(|it| scope.exposes(&it.path)).collect();
        scope
    }

    /// That of a session which has written all of `top`, and nothing else.
    pub(super) fn of_directory(top: &Path, listed: &Listed, caller: &Caller) -> Self {
        let git_configs = personal::files(caller).into_iter().chain(["/etc/gitconfig".into()]);
        Self {
            home: caller.home.clone(),
            areas: vec![Area { path: top.into(), sealed: None }],
            trees: vec![top.into()],
            listed: listed.clone(),
            program_directories: Vec::new(),
            elsewhere: Vec::new(),
            git_configs: git_configs.map(|path| OsText::from(&path)).collect(),
            unguarded: Vec::new(),
            repository: None,
        }
    }

    pub fn listed(&self) -> &Listed {
        &self.listed
    }

    /// The directories in which the session could have left an auto-run file.
    pub fn extent(&self) -> Extent {
        let paths = |is_sealed: bool| {
            let areas = self.areas.iter().filter(|area| area.sealed.is_some() == is_sealed);
            areas.map(|area| area.path.clone()).collect()
        };
        Extent { tops: paths(false), skipped: paths(true) }
    }

    /// What the walk needs of a survey: its sites, and each link to a directory that it did not look into.
    pub fn sites_in(&self, survey: &Survey) -> Vec<PathBuf> {
        let leads_out_of_sight = |link: &PathBuf| {
            let real = match link.canonicalize() {
                Ok(real) => real,
                Err(error) => return error.kind() == std::io::ErrorKind::InvalidFilename,
            };
            let is_passed_over = if self.exposes(&real) {
                let is_related = |deep: &PathBuf| deep.starts_with(&real) || real.starts_with(deep);
                lies_among_packages(&real)
                    || real.iter().any(|name| name == ".git")
                    || survey.too_deep().iter().any(is_related)
            } else {
                self.unguarded.iter().any(|place| real.starts_with(&place.0))
            };
            is_passed_over && real.is_dir()
        };
        let sites =
            survey.sites().map(PathBuf::from).chain(survey.links().filter(leads_out_of_sight));
        sites.filter(|site| self.exposes(site)).collect()
    }

    pub fn workspace(&self) -> &Path {
        self.trees.first().map_or(Path::new("/"), |tree| Path::new(&tree.0))
    }

    /// Gives each path the place that `moved` says it has now.
    pub fn relocate(&mut self, moved: &dyn Fn(&Path) -> PathBuf) {
        for path in self.trees.iter_mut().chain(&mut self.elsewhere) {
            path.0 = moved(Path::new(&path.0)).into();
        }
        let git = self.repository.iter_mut().flat_map(|git| [&mut git.own, &mut git.common]);
        let programs = self.program_directories.iter_mut().map(|it| &mut it.path);
        for path in self.areas.iter_mut().map(|area| &mut area.path).chain(git).chain(programs) {
            *path = moved(path);
        }
    }

    /// Makes it cover all that `other` does too.
    pub fn widen(&mut self, other: &Self) {
        let exposed_by_either = |path: &Path| self.exposes(path) || other.exposes(path);
        let mut areas: Vec<Area> = self.areas.iter().chain(&other.areas).cloned().collect();
        areas.retain(|area| area.sealed.is_none() || !exposed_by_either(&area.path));
        areas.sort_by(|one, other| one.path.cmp(&other.path));
        areas.dedup();
        self.areas = areas;
        self.listed = self.listed.with(&other.listed);
        for directory in &other.program_directories {
            if !self.program_directories.contains(directory) {
                self.program_directories.push(directory.clone());
            }
        }
        let lists = [
            (&mut self.trees, &other.trees),
            (&mut self.elsewhere, &other.elsewhere),
            (&mut self.git_configs, &other.git_configs),
        ];
        for (own, others) in lists {
            let missing: Vec<OsText> =
                others.iter().filter(|path| !own.contains(path)).cloned().collect();
            own.extend(missing);
        }
    }

    /// Whether `path` is one of those that are listed, or one of git's usual routes.
    pub fn lists(&self, path: &Path) -> bool {
        let is_gits = |name: &OsStr| {
            ["config", "config.worktree", "commondir", "hooks", "git-rebase-todo"]
                .iter()
                .any(|route| name == *route)
        };
        let mut in_git = path
            .iter()
            .skip_while(|name| *name != ".git")
            .take_while(|name| *name != "refs" && *name != "logs");
        let is_a_shadow = |it: &ProgramDirectory| {
            path.strip_prefix(&it.path).is_ok_and(|name| it.is_shadowed_by(name.as_os_str()))
        };
        self.listing_of(path).is_some()
            || self.program_directories.iter().any(is_a_shadow)
            || in_git.any(is_gits)
            || self.elsewhere.iter().any(|other| path.starts_with(&other.0))
    }

    /// The listed file or directory that `path` is or lies in.
    pub(super) fn listing_of(&self, path: &Path) -> Option<PathBuf> {
        let area = self.areas.iter().find(|area| path.starts_with(&area.path))?;
        Some(area.path.join(self.listed.naming(path.strip_prefix(&area.path).ok()?)?))
    }

    /// The route of a listed file that no walk has come to, since the host does not have it yet.
    pub fn route_to(&self, path: &Path) -> Option<Route> {
        let rule = Rule::Listed(self.listing_of(path).filter(|_| self.exposes(path))?);
        let git = self.repository.as_ref().map(|repository| repository.own.clone());
        let tree = WorkTree { top: self.workspace().into(), git };
        Some(Route { rule, is_urgent: false, tree: Some(tree), reach: Reach::Fixed })
    }

    /// The scope as it is now. A mount falls off when the host replaces what it was put on.
    pub fn current(&self) -> Self {
        let mut scope = self.clone();
        scope.areas.retain(|area| {
            let identity = || HostFiles.status(&area.path).ok().map(|status| status.identity);
            area.sealed.is_none() || area.sealed == identity()
        });
        scope
    }

    /// Whether a path that git's `file` names may be one that a session can write and that is not guarded.
    pub(super) fn leads_to_unguarded(&self, file: &Path, named: &Path) -> bool {
        let fs_cache = FsCache::new(&HostFiles);
        // Git starts a relative path at the top of a work tree, or in a bare repository.
        let starts = file.ancestors().skip(1).filter(|start| self.exposes(start));
        starts.chain([self.workspace()]).any(|start| {
            let real = fs_cache.locate(&start.join(named));
            !self.exposes(&real) && self.unguarded.iter().any(|place| real.starts_with(&place.0))
        })
    }

    /// Whether the session could have written the real path `path`.
    pub fn exposes(&self, path: &Path) -> bool {
        let area = self.areas.iter().rfind(|area| path.starts_with(&area.path));
        area.is_some_and(|area| area.sealed.is_none())
    }
}

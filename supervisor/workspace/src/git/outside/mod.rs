//! What git uses from outside the workspace: the caller's configuration, included files, hooks and signing.
//!
//! A setting or a link can name any file, so each gets only as much as its [`Trust`] allows. What a session
//! cannot be given fails when git comes to it, or is told of. `docs/git.md` has the rules.

mod conditions;
mod found;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod hooks;
pub(crate) mod personal;
mod reading;
mod repositories;
mod signing;
mod way;

use std::path::{Path, PathBuf};

use pinfold_policy::{Origin, SUPPLIED, Variables, View};

use self::found::Configuration;
use self::personal::PatternFiles;
use self::reading::Reader;
pub use self::signing::Unsigned;
use super::config;
use super::layout::Layout;

const ORIGIN: Origin = Origin::Automatic("your git configuration, without its credentials");

/// What a file of git's held when it was read.
#[derive(Clone, Copy, Debug)]
pub enum Seen<'a> {
    Text(&'a [u8]),
    Link(&'a Path),
}

/// Says whether what was seen at a real path is its owner's, and no change of a session's that the guard has
/// yet to take back.
pub type IsAccepted<'a> = &'a dyn Fn(&Path, Seen<'_>) -> bool;

/// Who could have written a setting or a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Trust {
    /// A session, or whoever wrote the project. It gets nothing shown.
    Project,
    /// It is in a git directory, and the guard has accepted it. Since that directory may have come in an archive,
    /// it gets only what looks like a hook or like git's configuration.
    Repository,
    /// The caller, or the administrator.
    Personal,
}

/// What a session's git needs besides the view.
pub struct GitSetup {
    pub patterns: PatternFiles,
    /// The repositories in which the caller's git would sign, and the session's does not.
    pub unsigned: Vec<Unsigned>,
    /// The certificates that `http.sslCAInfo` names, in PEM.
    pub authorities: String,
    /// A file of settings that take precedence over a repository's own.
    overrides: Option<PathBuf>,
}

impl GitSetup {
    /// Call it once all grants are in the view. With `ssh_signing`, the session has an SSH agent.
    pub(crate) fn supply(
        view: &mut View<'_>,
        workspace: &Path,
        layout: Option<&Layout>,
        ssh_signing: bool,
        is_accepted: IsAccepted<'_>,
    ) -> Self {
        let caller = view.caller;
        let repositories = repositories::find(view, workspace, layout);
        let mut reader = Reader::new(view, repositories.first(), ssh_signing, is_accepted);
        reader.read_system();
        let copy: Vec<_> =
            personal::files(caller).iter().flat_map(|file| reader.copy_global(file)).collect();
        let everywhere = reader.take_found();

        let mut unsigned = Vec::new();
        let mut overrides = Vec::new();
        let mut patterns = None;
        for repository in &repositories {
            reader.read_repository(repository);
            let own = reader.take_found();
            let found = Configuration::new(repository, &everywhere, &own);
            // A session has one pair of these files, and the workspace's repository is the first.
            patterns.get_or_insert_with(|| reader.patterns.chosen_in(&found, reader.view));
            found.tell_what_is_left_out(reader.view);
            hooks::show(reader.view, &found, is_accepted);
            unsigned.extend(signing::arrange(reader.view, &found, ssh_signing, &mut overrides));
        }

        let patterns = patterns.unwrap_or_else(|| PatternFiles::by_default(caller));
        let Reader { through_links, authorities, .. } = reader;
        personal::supply(view, &copy, &patterns, layout.is_some_and(Layout::has_linked_trees));
        let overrides = [through_links, overrides].concat();
        let overrides = (!overrides.is_empty()).then(|| {
            let at = Path::new(SUPPLIED).join("gitconfig-overrides");
            view.supply(&at, config::render(&overrides), &ORIGIN);
            at
        });
        Self { patterns, unsigned, authorities, overrides }
    }

    pub fn add_variables(&self, variables: &mut Variables) {
        if let Some(overrides) = &self.overrides {
            set_for_git("include.path", overrides.as_ref(), variables);
        }
    }
}

/// Only the environment takes precedence over a repository's own settings.
pub fn set_for_git(key: &str, value: &std::ffi::OsStr, variables: &mut Variables) {
    let count = variables.entry("GIT_CONFIG_COUNT".into()).or_default();
    let number: u16 = count.to_str().and_then(|count| count.parse().ok()).unwrap_or(0);
    *count = (u32::from(number) + 1).to_string().into();
    variables.insert(format!("GIT_CONFIG_KEY_{number}").into(), key.into());
    variables.insert(format!("GIT_CONFIG_VALUE_{number}").into(), value.into());
}

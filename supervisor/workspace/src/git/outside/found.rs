//! The settings that git has outside a session, each with who could have written it and when it applies.

use std::path::PathBuf;
use std::rc::Rc;

use pinfold_policy::View;

use super::Trust;
use super::conditions::{Circumstances, Condition};
use super::repositories::Repository;
use crate::git::config::Setting;

/// What all the settings of one file have in common.
#[derive(Clone)]
pub(super) struct Source {
    pub(super) trust: Trust,
    /// Those of the `includeIf`s that lead to the file.
    pub(super) conditions: Vec<Condition>,
    /// Whether the file applies to every repository.
    pub(super) is_global: bool,
    /// Whether the session reads a copy, which pinfold can change, and not the file itself.
    pub(super) is_copied: bool,
}

/// A file that git reads outside, and that the session goes without.
pub(super) struct LeftOut {
    pub(super) path: PathBuf,
    pub(super) why: &'static str,
    pub(super) conditions: Vec<Condition>,
}

#[derive(Default)]
pub(super) struct Found {
    /// In the order that git reads them.
    pub(super) settings: Vec<(Setting, Rc<Source>)>,
    pub(super) left_out: Vec<LeftOut>,
}

/// All that was found for one repository.
pub(super) struct Configuration<'a> {
    pub(super) repository: &'a Repository,
    parts: [&'a Found; 2],
    remote_urls: Vec<&'a [u8]>,
}

impl<'a> Configuration<'a> {
    pub(super) fn new(repository: &'a Repository, everywhere: &'a Found, own: &'a Found) -> Self {
        let mut all = Self { repository, parts: [everywhere, own], remote_urls: Vec::new() };
        let remotes = all.settings().filter(|(setting, _)| setting.is("remote", "url"));
        all.remote_urls = remotes.map(|(setting, _)| setting.bytes()).collect();
        all
    }

    /// Whether they apply here or not.
    pub(super) fn settings(
        &self,
    ) -> impl DoubleEndedIterator<Item = &'a (Setting, Rc<Source>)> + use<'a> {
        self.parts.into_iter().flat_map(|part| &part.settings)
    }

    /// The setting that decides a key, on a branch that meets every `onbranch:` or on one that meets none.
    pub(super) fn deciding(
        &self,
        section: &str,
        name: &str,
        is_on_the_branch: bool,
    ) -> Option<&'a (Setting, Rc<Source>)> {
        self.settings().rfind(|(setting, source)| {
            setting.is(section, name)
                && setting.subsection.is_none()
                && self.all_hold(&source.conditions, is_on_the_branch)
        })
    }

    /// Whether the conditions hold here, on some branch.
    pub(super) fn may_hold(&self, conditions: &[Condition]) -> bool {
        self.all_hold(conditions, true)
    }

    pub(super) fn all_hold(&self, conditions: &[Condition], is_on_the_branch: bool) -> bool {
        let Self { repository, remote_urls, .. } = self;
        let now = Circumstances { repository, remote_urls, is_on_the_branch };
        conditions.iter().all(|condition| condition.holds(now))
    }

    pub(super) fn tell_what_is_left_out(&self, view: &View<'_>) {
        let left_out = self.parts.into_iter().flat_map(|part| &part.left_out);
        for LeftOut { path, why, .. } in left_out.filter(|it| self.may_hold(&it.conditions)) {
            let fix = format!("if the session may read it, add --read {}", view.caller.show(path));
            view.note_left_out(path, why, &fix);
        }
    }
}

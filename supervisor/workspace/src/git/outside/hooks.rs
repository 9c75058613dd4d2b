//! Showing the hooks that lie outside the workspace.
//!
//! Git passes over a hook that is not there, and says nothing. So one that cannot be shown gets a stand-in, which
//! fails.

use std::path::{Path, PathBuf};

use pinfold_policy::{Files, Kind, Origin, Resolved, View};

use super::found::Configuration;
use super::way::{first_unseen, is_closed, named_by};
use super::{IsAccepted, Seen, Trust};
use crate::autorun::{is_a_hooks_name, is_only_for_hooks};
use crate::git::{as_path, quoting};
use crate::{HostFiles, shell};

const HOOK: Origin = Origin::Automatic("one of your git hooks");
const STAND_IN: Origin = Origin::Automatic("it fails in the place of a git hook that is not shown");

/// Each costs a mount. Git has fewer than thirty kinds of hook.
const MOST_HOOKS: usize = 128;

/// One hook may be a link to another, in a directory that is itself a link.
const MOST_OWN_LINKS: usize = 8;

/// How a script begins, and a program for Linux or macOS.
const PROGRAM_STARTS: [&[u8]; 4] = [b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];

/// A command gives such a file to an interpreter, so it need not be executable.
const SCRIPT_EXTENSIONS: [&str; 8] = ["sh", "bash", "py", "js", "mjs", "cjs", "rb", "pl"];

struct Hooks<'a, 'v> {
    view: &'a mut View<'v>,
    is_accepted: IsAccepted<'a>,
    /// The repository's `hooks`. The guard holds each link that a session makes at it or in it.
    guarded: PathBuf,
    count: usize,
    /// Several hooks may be links to one file, which needs one stand-in.
    stand_ins: Vec<PathBuf>,
}

pub(super) fn show(view: &mut View<'_>, found: &Configuration<'_>, is_accepted: IsAccepted<'_>) {
    let (caller, top) = (view.caller, &found.repository.work_tree);
    let own = found.repository.common.join("hooks");
    let mut hooks =
        Hooks { view, is_accepted, guarded: own.clone(), count: 0, stand_ins: Vec::new() };
    // Even with `core.hooksPath`, since the hooks there often go on to run these.
    hooks.show_directory(&own, Trust::Repository);
    for (setting, source) in found.settings().filter(|(setting, _)| !setting.bytes().is_empty()) {
        // The caller's settings also apply to each repository that the session makes or clones.
        let applies = || source.is_global || found.may_hold(&source.conditions);
        let path = || named_by(setting.bytes(), top, caller);
        if setting.is("core", "hookspath") && applies() {
            hooks.show_directory(&path(), source.trust);
        } else if setting.is("init", "templatedir") && source.trust == Trust::Personal {
            hooks.show_directory(&path().join("hooks"), source.trust);
        } else if setting.is("hook", "command") && applies() {
            hooks.show_command(setting.bytes(), top, source.trust);
        }
    }
}

impl Hooks<'_, '_> {
    fn show_directory(&mut self, directory: &Path, trust: Trust) {
        let fs_cache = self.view.fs_cache;
        let Ok(found) = fs_cache.resolve(directory) else { return };
        let listing = fs_cache.list(&found.real);
        let is_hook = |name: &Path| is_a_hooks_name(name.as_os_str()) && name.extension().is_none();
        let names = || listing.iter().map(|(name, kind)| (Path::new(name), *kind));
        if first_unseen(self.view, &found).is_some() {
            // Hooks often load what lies beside them.
            let has_a_hook = || {
                names().any(|(name, _)| is_hook(name) && self.is_a_program(&found.real.join(name)))
            };
            let is_wanted = trust == Trust::Personal
                || (trust == Trust::Repository && is_only_for_hooks(&found.real) && has_a_hook());
            if is_wanted {
                self.show(&found, trust);
            }
        }
        let is_seen = first_unseen(self.view, &found).is_none();
        let runs_all = is_seen && is_only_for_hooks(&found.real);
        for (name, kind) in names() {
            let path = directory.join(name);
            match kind {
                Kind::File if is_seen => {}
                // A hook may run each file in a directory such as `pre-commit.d`.
                Kind::Directory if runs_all => {
                    for (name, _) in fs_cache.list(&path).iter().filter(|it| it.1 == Kind::Link) {
                        self.show_hook(&path.join(name), trust);
                    }
                }
                Kind::File | Kind::Link if runs_all || is_hook(name) => {
                    self.show_hook(&path, trust)
                }
                _ => {}
            }
        }
    }

    /// Shows the programs and scripts that a line for the shell names by their paths.
    fn show_command(&mut self, line: &[u8], top: &Path, trust: Trust) {
        let words = shell::tokens(line).into_iter().filter(|(kind, _)| *kind == shell::Kind::Word);
        for (_, span) in words.take(MOST_HOOKS) {
            let word = shell::unquote(&line[span]).whole;
            let in_home =
                [&b"$HOME/"[..], b"${HOME}/"].iter().find_map(|it| word.strip_prefix(*it));
            let path = match in_home {
                Some(rest) => self.view.caller.home.join(as_path(rest)),
                None if word.contains(&b'/') => named_by(&word, top, self.view.caller),
                None => continue,
            };
            let Ok(found) = self.view.fs_cache.resolve(&path) else { continue };
            let is_script = found.status.kind == Kind::File
                && (found.real.extension())
                    .is_some_and(|extension| SCRIPT_EXTENSIONS.iter().any(|it| extension == *it));
            if found.status.is_executable() {
                self.show_hook(&path, trust);
            } else if is_script
                && let Some(at) = first_unseen(self.view, &found)
                && !self.show(&found, trust)
            {
                self.tell_of(&at);
            }
        }
    }

    fn show_hook(&mut self, path: &Path, trust: Trust) {
        // Git passes over one that is missing or not executable outside too.
        let Ok(found) = self.view.fs_cache.resolve(path) else { return };
        let Some(at) = first_unseen(self.view, &found).filter(|_| found.status.is_executable())
        else {
            return;
        };
        if self.stand_ins.contains(&found.real) {
            return;
        }
        self.count += 1;
        if self.count > MOST_HOOKS {
            let notice =
                format!("only {MOST_HOOKS} git hooks from outside the workspace run in a session");
            return self.view.add_notice(notice + "\n  grant their directories with --read");
        }
        let looks_right = trust == Trust::Personal || self.is_a_program(&found.real);
        if !(looks_right && self.show(&found, trust)) {
            self.stand_in(&at);
            self.stand_ins.extend((at == found.real).then_some(at));
        }
    }

    /// Returns whether the session now reaches `found`.
    fn show(&mut self, found: &Resolved, trust: Trust) -> bool {
        if trust == Trust::Project || is_closed(self.view, &found.real) {
            return false;
        }
        self.view.show_if_safe(&self.past_the_owners_links(found), &HOOK);
        first_unseen(self.view, found).is_none()
    }

    /// The view follows no link out of the workspace, so it is given the way from after those that the guard has
    /// accepted. That way is made of the accepted targets, whatever the links held a moment before.
    fn past_the_owners_links(&self, found: &Resolved) -> PathBuf {
        let mut found = found.clone();
        for _ in 0..MOST_OWN_LINKS {
            let Some(hop) = found.hops.first() else { break };
            let next = self.accepted_target(&hop.link).and_then(|target| {
                let rest = hop.spelling.strip_prefix(&hop.link).ok()?;
                self.view.fs_cache.resolve(&target.iter().chain(rest).collect::<PathBuf>()).ok()
            });
            let Some(next) = next else { break };
            found = next;
        }
        found.hops.first().map_or(found.real.clone(), |hop| hop.spelling.clone())
    }

    fn accepted_target(&self, link: &Path) -> Option<PathBuf> {
        let target = link.starts_with(&self.guarded).then(|| link.read_link().ok())??;
        (self.is_accepted)(link, Seen::Link(&target)).then(|| link.with_file_name("").join(target))
    }

    /// Some file systems call every file executable, so its start is read too.
    fn is_a_program(&self, path: &Path) -> bool {
        let fs_cache = self.view.fs_cache;
        let found = fs_cache.resolve(path).ok().filter(|found| found.status.is_executable());
        let start = found.and_then(|found| HostFiles.read_start(&found.real, 4).ok());
        start.is_some_and(|start| PROGRAM_STARTS.iter().any(|known| start.starts_with(known)))
    }

    fn stand_in(&mut self, at: &Path) {
        if is_closed(self.view, at) || self.view.shows(at) {
            return self.tell_of(at);
        }
        let shown = self.view.caller.show(at);
        let message = format!(
            "pinfold: the git hook {shown} cannot run: it lies outside the session, and is not shown unasked\n  \
             if it is yours, start the session with --read {shown}"
        );
        let word = quoting::shell_word(Path::new(&message));
        let script = [b"#!/bin/sh\nprintf '%s\\n' ", &*word, b" >&2\nexit 1\n"].concat();
        self.view.supply(at, script, &STAND_IN);
    }

    fn tell_of(&self, at: &Path) {
        let fix = format!("if it is yours, add --read {}", self.view.caller.show(at));
        self.view.note_left_out(at, "git runs it as a hook, but it is not shown unasked", &fix);
    }
}

//! A file that is granted by name is a mount of that very file. When its owner saves it by renaming, as many
//! editors do, the session would go on reading and writing the old one. So the new one is granted in its place.
//! The same goes for a directory that a build removes and makes again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pinfold_planner::granted_paths;
use pinfold_policy::{Access, Bind, FsCache, Identity, Kind, Plan, REVOKED, Refusal, Role};
use pinfold_workspace::HostFiles;

use super::Session;

/// What was found at each path that could not be granted again, so that it is tried and told of once.
#[derive(Default)]
pub(super) struct ReplacedGrants(BTreeMap<PathBuf, Finding>);

#[derive(PartialEq)]
enum Finding {
    /// An editor may be about to put it back.
    JustGone,
    Gone,
    Refused(Identity),
}

impl ReplacedGrants {
    /// The host's directories in which a change calls for a check.
    pub(super) fn directories(plan: &Plan) -> impl Iterator<Item = PathBuf> {
        followed_grants(plan).filter_map(|bind| Some(bind.source.parent()?.into()))
    }

    /// Returns what the user is told. Blocks.
    pub(super) fn check(&mut self, session: &Session) -> Vec<String> {
        let Ok(_one_at_a_time) = session.state.changing_paths.try_lock() else { return Vec::new() };
        let plan = session.plan();
        followed_grants(&plan).filter_map(|bind| self.check_one(session, bind)).collect()
    }

    fn check_one(&mut self, session: &Session, bind: &Bind) -> Option<String> {
        let path = &bind.source;
        let name = session.caller.show(path);
        let earlier = self.0.remove(path);
        let (finding, fix) = match FsCache::new(&HostFiles).status(path) {
            Ok(now) if now.identity == bind.identity => return None,
            Ok(now) if earlier == Some(Finding::Refused(now.identity)) => (earlier?, None),
            Ok(now) => {
                // It needs a checkpoint first, which cannot be taken from here.
                let fix = if (bind.kind, bind.access) == (Kind::Directory, Access::Write) {
                    format!("to give it the new one: pinfold allow --write {name}")
                } else {
                    Refusal::from(session.grant_again(path, bind.access).err()?).fix
                };
                (Finding::Refused(now.identity), Some(fix))
            }
            // It is gone for the session too.
            Err(_) if hosts_directory_of(path, &session.plan()).is_some() => return None,
            Err(_) if earlier.is_none() => (Finding::JustGone, None),
            Err(_) => {
                let is_news = earlier != Some(Finding::Gone);
                (Finding::Gone, is_news.then(|| "put it back at that path".into()))
            }
        };
        self.0.insert(path.clone(), finding);
        let what = match (bind.kind, bind.access) {
            (Kind::File, Access::Write) => "file, and what it writes there is lost",
            (Kind::File, Access::Read) => "file",
            _ => "directory",
        };
        Some(format!("{name} was replaced or removed; the session has the old {what}\n  {}", fix?))
    }
}

/// In a directory of the host's, the kernel drops the mount of a file that is replaced. The session then has the new
/// file as it has that directory, so a file there counts only if its grant gave more.
fn followed_grants(plan: &Plan) -> impl Iterator<Item = &Bind> {
    let entries =
        plan.view.iter().filter(|it| plan.reduced.is_none() && it.origin != Some(REVOKED));
    let named: Vec<PathBuf> = granted_paths(plan).map(|(path, _)| path).collect();
    entries.filter_map(move |entry| {
        // A project that is renamed takes the directories above it along.
        let is_followed = |bind: &&Bind| match bind.kind {
            Kind::Directory => {
                named.contains(&entry.at) && !plan.command.directory.starts_with(&entry.at)
            }
            kind => kind == Kind::File,
        };
        let bind = entry.bind().filter(|it| it.role == Role::Granted).filter(is_followed)?;
        hosts_directory_of(&entry.at, plan).is_none_or(|it| it.access < bind.access).then_some(bind)
    })
}

fn hosts_directory_of<'a>(file: &Path, plan: &'a Plan) -> Option<&'a Bind> {
    plan.entry_for(file.parent()?)?.bind_unless_home()
}

//! A file that is granted by name is a mount of that very file. When its owner saves it by renaming, as many
//! editors do, the session would go on reading and writing the old one. So the new one is granted in its place.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pinfold_policy::{Access, Bind, Content, FsCache, Identity, Kind, Plan, Role};
use pinfold_workspace::HostFiles;

use super::Session;

/// What was found at each path that could not be granted again, so that it is tried and told of once.
#[derive(Default)]
pub(super) struct ReplacedFiles(BTreeMap<PathBuf, Finding>);

#[derive(PartialEq)]
enum Finding {
    /// An editor may be about to put it back.
    JustGone,
    Gone,
    Refused(Identity),
}

impl ReplacedFiles {
    /// The host's directories in which a change calls for a check.
    pub(super) fn directories(plan: &Plan) -> impl Iterator<Item = PathBuf> {
        granted_files(plan).filter_map(|bind| Some(bind.source.parent()?.into()))
    }

    /// Returns what the user is told. Blocks.
    pub(super) fn check(&mut self, session: &Session) -> Vec<String> {
        let Ok(_one_at_a_time) = session.state.changing_paths.try_lock() else { return Vec::new() };
        let plan = session.plan();
        granted_files(&plan).filter_map(|bind| self.check_one(session, bind)).collect()
    }

    fn check_one(&mut self, session: &Session, bind: &Bind) -> Option<String> {
        let path = &bind.source;
        let earlier = self.0.remove(path);
        let (finding, fix) = match FsCache::new(&HostFiles).status(path) {
            Ok(now) if now.identity == bind.identity => return None,
            Ok(now) if earlier == Some(Finding::Refused(now.identity)) => (earlier?, None),
            Ok(now) => {
                let refusal = session.grant_again(path, bind.access).err()?;
                (Finding::Refused(now.identity), Some(refusal.fix))
            }
            Err(_) if earlier.is_none() => (Finding::JustGone, None),
            Err(_) => {
                let is_news = earlier != Some(Finding::Gone);
                (Finding::Gone, is_news.then(|| "put a file at that path again".into()))
            }
        };
        self.0.insert(path.clone(), finding);
        let loss =
            if bind.access == Access::Write { ", and what it writes there is lost" } else { "" };
        let name = session.caller.show(path);
        Some(format!(
            "{name} was replaced or removed; the session has the old file{loss}\n  {}",
            fix?
        ))
    }
}

/// One that lies in a directory of the host's is not among these, since the kernel drops its mount.
fn granted_files(plan: &Plan) -> impl Iterator<Item = &Bind> {
    plan.view.iter().filter(|_| plan.reduced.is_none()).filter_map(|entry| {
        let bind = entry.bind().filter(|it| it.role == Role::Granted && it.kind == Kind::File)?;
        let outer = plan.entry_for(entry.at.parent()?).map(|outer| &outer.content);
        (!matches!(outer, Some(Content::Host(outer)) if outer.role != Role::Home)).then_some(bind)
    })
}

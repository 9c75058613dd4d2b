//! Telling the user of the commits and tags that their own git would have signed. This blocks.

use std::path::{Path, PathBuf};

use pinfold_changes::{Git, NotSigned, Written};
use pinfold_policy::printable;
use pinfold_workspace::autorun::Repository;
use pinfold_workspace::git::Unsigned;

use super::Session;

/// How many commits or tags one notice names.
const MOST_NAMED: usize = 5;

pub(crate) struct SigningWatch {
    pub(crate) wanted: Vec<Unsigned>,
    pub(crate) git: Option<Git>,
}

impl SigningWatch {
    /// The session's processes must all be gone.
    pub(super) fn notices(&self, session: &Session) -> Vec<String> {
        self.wanted.iter().filter_map(|wanted| self.notice(session, wanted)).collect()
    }

    fn notice(&self, session: &Session, wanted: &Unsigned) -> Option<String> {
        let Repository { own, common } = &wanted.repository;
        let first = |path: &Path| written_at(session, path).into_iter().next();
        let references = Repository { own: first(own)?, common: first(common)? };
        let written = Written { references, objects: written_at(session, &common.join("objects")) };
        let repository = Repository {
            own: session.path_on_the_host(own),
            common: session.path_on_the_host(common),
        };
        let wanted = Unsigned { repository, ..wanted.clone() };
        let scratch = &session.repo_state.directory;
        let found =
            NotSigned::since(session.began(), &wanted, &written, self.git.as_ref(), scratch);

        let place = if wanted.work_tree == session.workspace {
            String::new()
        } else {
            format!(" in {}", session.caller.show(&wanted.work_tree))
        };
        let (what, fix) = match found {
            Ok(found) => describe(&found, &place)?,
            Err(error) => (
                format!(
                    "any commit that the session made{place} is not signed, though your git settings ask for that"
                ),
                format!("pinfold could not list them: {}", printable(&error.to_string())),
            ),
        };
        let next_time = if wanted.is_ssh {
            "to have sessions sign, add --with ssh-agent"
        } else {
            "a session has no GnuPG key; it can sign with an SSH key, given --with ssh-agent"
        };
        Some(format!("{what}\n  {fix}\n  {next_time}"))
    }
}

/// What is not signed, and how to sign it.
fn describe(NotSigned { commits, tags }: &NotSigned, place: &str) -> Option<(String, String)> {
    let short: Vec<String> = commits.iter().map(|id| format!("{id:.10}")).collect();
    let names: Vec<String> = tags.iter().map(|name| format!("{:.80}", printable(name))).collect();
    let lists: Vec<String> =
        [list("commit", &short), list("tag", &names)].into_iter().flatten().collect();
    let is = if commits.len() + tags.len() == 1 { "is" } else { "are" };
    let fix = match (&short[..], &names[..]) {
        ([], []) => return None,
        ([], _) => "to sign a tag: git tag --sign --force NAME NAME^{}".into(),
        ([.., oldest], _) => {
            format!("to sign them, on their branch: git rebase --force-rebase --gpg-sign {oldest}^")
        }
    };
    let lists = lists.join(" and ");
    Some((format!("{lists}{place} {is} not signed, though your git settings ask for that"), fix))
}

fn list(noun: &str, names: &[String]) -> Option<String> {
    let named = names[..names.len().min(MOST_NAMED)].join(", ");
    match names.len() {
        0 => None,
        1 => Some(format!("{noun} {named}")),
        2..=MOST_NAMED => Some(format!("{noun}s {named}")),
        count => Some(format!("{noun}s {named} and {} more", count - MOST_NAMED)),
    }
}

/// Where on the host the session's files at `path` are. Under an overlay, the new ones come first.
fn written_at(session: &Session, path: &Path) -> Vec<PathBuf> {
    let plan = session.plan();
    let Some((entry, bind)) = plan.entry_for(path).and_then(|it| Some((it, it.bind()?))) else {
        return Vec::new();
    };
    let within = path.strip_prefix(&entry.at).unwrap_or(path);
    let upper = bind.layer.iter().map(|layer| Path::new(&layer.0).join("upper"));
    let tops = upper.chain([session.path_on_the_host(&bind.source)]);
    tops.map(|top| top.iter().chain(within).collect()).collect()
}

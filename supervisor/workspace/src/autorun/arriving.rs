//! Which auto-run files a directory would bring to the host, if it were moved there whole.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use pinfold_policy::{Caller, Files, Kind};

use super::explain::{files_within, routes_now};
use super::{Content, LARGEST_JUDGED, Listed, Route, Scope, Verdict};
use crate::{HostFiles, Survey};

/// The files in `top` that the guard would hold, had a session made them in a workspace. If `top` is another
/// work tree of the workspace `like`, each is judged as a change to the owner's file there.
pub fn would_be_held(
    top: &Path,
    like: Option<&Path>,
    listed: &Listed,
    caller: &Caller,
) -> io::Result<Vec<PathBuf>> {
    let scope = Scope::of_directory(top, listed, caller);
    let survey = Survey::take(&scope.extent(), listed)?;
    let mut files: BTreeMap<PathBuf, Route> = BTreeMap::new();
    for (guarded, route) in routes_now(&scope, &survey, &|_| true)? {
        for (file, _) in files_within(&guarded) {
            let known = files.remove(&file);
            files.insert(file, known.map_or(route.clone(), |known| known.with(&route)));
        }
    }
    let is_held = |(file, route): &(PathBuf, Route)| {
        let owners = like.zip(file.strip_prefix(top).ok()).map(|(like, within)| like.join(within));
        if owners.as_ref().is_some_and(|owners| is_the_same(owners, file)) {
            return false;
        }
        let before = owners.map_or(Content::NoFile, |owners| content_of(&owners));
        route.rule.judge(file, [&before, &content_of(file)], &scope, None) != Verdict::Passes
    };
    Ok(files.into_iter().filter(is_held).map(|(file, _)| file).collect())
}

fn content_of(path: &Path) -> Content {
    match pinfold_sys::read_real(path, LARGEST_JUDGED) {
        Ok(bytes) => Content::File(bytes),
        Err(error) if error.kind() == ErrorKind::NotFound => Content::NoFile,
        Err(_) => Content::Other,
    }
}

fn is_the_same(one: &Path, other: &Path) -> bool {
    let (Ok(first), Ok(second)) = (HostFiles.status(one), HostFiles.status(other)) else {
        return false;
    };
    if first.kind == Kind::Link {
        return one.read_link().is_ok_and(|target| other.read_link().is_ok_and(|it| it == target));
    }
    let content = content_of(one);
    first.is_executable() == second.is_executable()
        && matches!(content, Content::File(_))
        && content == content_of(other)
}

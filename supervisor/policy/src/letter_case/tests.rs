//! The guards on an imagined disk that ignores case. Each control is the same disk, heeding case.

use std::io;
use std::path::{Path, PathBuf};

use super::folded;
use crate::profile::Catalog;
use crate::{
    Account, Caller, Ceiling, CeilingRequest, Content, Files, FsCache, Identity, Kind, Listing,
    Origin, ProtectedPaths, Status, View,
};

const ORIGIN: Origin = Origin::Option("--read");
const HOME: &str = "/Users/ada";
const DATA_VOLUME: &str = "/System/Volumes/Data";
const UNLISTED: &str = "/srv/closed";
const PROFILE: &str = "[files]\nhide = ['Notes', '*.pem']";

/// A name that ends with `/` is a directory.
const PATHS: [&str; 12] = [
    "/System/Volumes/Data/",
    "/Users/ada/.ssh/keys/",
    "/Users/ada/.config/Anthropic/",
    "/Users/ada/app/Notes/",
    "/Users/ada/app/site.PEM",
    "/Users/ada/profile.toml",
    "/srv/Payroll/2020/",
    "/srv/Secret-plans/",
    "/srv/caf\u{e9}/",
    "/srv/closed/Vault/",
    "/srv/closed/Key-one/",
    "/usr/lib/",
];

struct Disk {
    ignores_case: bool,
    files: Vec<(PathBuf, Kind)>,
}

impl Disk {
    /// One that heeds case also has `others`, each as a directory of its own.
    fn new(ignores_case: bool, others: &[&str]) -> Self {
        let mut files = Vec::new();
        for path in PATHS {
            let kind = if path.ends_with('/') { Kind::Directory } else { Kind::File };
            files.push((Path::new(path).components().collect(), kind));
        }
        if !ignores_case {
            files.extend(others.iter().map(|path| (PathBuf::from(path), Kind::Directory)));
        }
        for (path, _) in files.clone() {
            files.extend(path.ancestors().skip(1).map(|above| (above.into(), Kind::Directory)));
        }
        files.sort_by(|one, other| one.0.cmp(&other.0));
        files.dedup();
        Self { ignores_case, files }
    }

    /// Where it ignores case, it also ignores how an accent is encoded, and has firmlinks, as APFS does.
    fn find(&self, path: &Path) -> io::Result<usize> {
        let key = |path: &Path| {
            if !self.ignores_case {
                return path.display().to_string();
            }
            let within = path.strip_prefix(DATA_VOLUME).ok().filter(|rest| *rest != Path::new(""));
            let path = Path::new("/").join(within.unwrap_or(path));
            folded(path.as_os_str()).replace("e\u{301}", "\u{e9}")
        };
        let found = self.files.iter().position(|(stored, _)| key(stored) == key(path));
        found.ok_or(io::ErrorKind::NotFound.into())
    }
}

impl Files for Disk {
    fn status(&self, path: &Path) -> io::Result<Status> {
        let index = self.find(path)?;
        let identity = Identity { device: 1, inode: index as u64 + 1 };
        Ok(Status { kind: self.files[index].1, identity, mode: 0o755, owner: 501 })
    }

    fn link_target(&self, _: &Path) -> io::Result<PathBuf> {
        Err(io::ErrorKind::InvalidInput.into())
    }

    fn list(&self, real: &Path) -> io::Result<Listing> {
        let directory = &self.files[self.find(real)?].0;
        if directory == Path::new(UNLISTED) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let within = self.files.iter().filter(|(path, _)| path.parent() == Some(directory));
        Ok(within.map(|(path, kind)| (path.file_name().unwrap().into(), *kind)).collect())
    }

    fn read(&self, _: &Path) -> io::Result<Vec<u8>> {
        Ok(PROFILE.into())
    }
}

fn caller(fs_cache: &FsCache<'_>) -> Caller {
    let home = Some(HOME.into());
    let account = Account { uid: 501, gid: 20, name: None, group: None, home, shell: "sh".into() };
    Caller::new(account, Default::default(), HOME.into(), fs_cache).unwrap()
}

#[test]
fn a_protected_place_is_protected_in_any_spelling() {
    for spelling in [
        "/Users/ada/.SSH/keys",
        "/users/ADA",
        "/Users/ada/.config/Anthropic",
        "/System/Volumes/Data/Users/ada/.ssh",
    ] {
        for ignores_case in [true, false] {
            let disk = Disk::new(ignores_case, &[spelling]);
            let fs_cache = FsCache::new(&disk);
            let caller = caller(&fs_cache);
            let places = ProtectedPaths::new(&caller, &[], &Ceiling::default(), &fs_cache);
            let real = fs_cache.resolve(Path::new(spelling)).unwrap().real;
            assert_eq!(places.may_offer(&real), !ignores_case, "{spelling}");
            let is_refused = ignores_case || spelling.starts_with("/System");
            assert_eq!(places.objection_to_workspace(&real).is_some(), is_refused, "{spelling}");
        }
    }
}

#[test]
fn what_is_never_granted_is_refused_in_any_spelling() {
    let policy = "[ceiling]\nnever = ['/srv/payroll', '/srv/secret-*', '/srv/caf\u{e9}', \
                  '/srv/closed/vault', '/srv/closed/key-*']";
    for spelling in [
        "/srv/Payroll/2020",
        "/SRV/PAYROLL",
        "/srv/Secret-plans",
        "/srv/CAF\u{c9}",
        "/srv/cafe\u{301}",
        "/srv/closed/VAULT",
        "/srv/closed/KEY-one",
    ] {
        for ignores_case in [true, false] {
            let disk = Disk::new(ignores_case, &[spelling]);
            let fs_cache = FsCache::new(&disk);
            let caller = caller(&fs_cache);
            let files = vec![("policy.toml".into(), policy.into())];
            let ceiling = Ceiling::parse(files, &caller.account, &|_| false).unwrap();
            let real = fs_cache.resolve(Path::new(spelling)).unwrap().real;
            // The policy is judged again later, with nothing remembered.
            let request = CeilingRequest::of_path(&real, ORIGIN);
            let verdict = ceiling.judge(&request, &caller, &FsCache::new(&disk));
            assert_eq!(verdict.is_err(), ignores_case, "{spelling}");
        }
    }
}

#[test]
fn what_is_hidden_stays_hidden_when_it_is_granted_in_another_spelling() {
    let granted = "/Users/ada/app/NOTES";
    for ignores_case in [true, false] {
        let disk = Disk::new(ignores_case, &[granted]);
        let fs_cache = FsCache::new(&disk);
        let caller = caller(&fs_cache);
        let places = ProtectedPaths::new(&caller, &[], &Ceiling::default(), &fs_cache);
        let profile = Path::new("/Users/ada/profile.toml");
        let profile = Catalog::profiles(&caller, &fs_cache).load(profile).unwrap();
        let workspace = fs_cache.resolve(Path::new("/Users/ada/app")).unwrap();
        let mut view = View::new(&caller, &fs_cache, &places, &[]);
        view.add_work(&workspace, &ORIGIN);
        view.add_grants(&profile, &workspace.real, &[granted.into()], &[]).unwrap();
        let entries = view.resolve();
        let is_hidden = |name: &str| {
            let mut hidden = entries.iter().filter(|it| matches!(it.content, Content::Hidden(_)));
            hidden.any(|entry| entry.at.ends_with(name))
        };
        assert!(is_hidden("Notes"));
        assert_eq!(is_hidden("site.PEM"), ignores_case);
        assert_eq!(entries.iter().any(|entry| entry.at == Path::new(granted)), !ignores_case);
    }
}

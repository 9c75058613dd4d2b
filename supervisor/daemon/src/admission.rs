//! What the policy says of one user, as far as root must act on it.
//!
//! The worker reads the same files, and is the one that explains a refusal.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, Once};
use std::time::Duration;

use pinfold_policy::{Account, Ceiling, LARGEST_DOCUMENT, POLICY};
use pinfold_sys::{RateLimiter, lock};

/// Looking up an account may be slow, so each range of `/etc/subuid` gets 50 look-ups a second.
const FOR_A_LOOK_UP: Duration = Duration::from_millis(20);

/// Returns `None` if the policy is broken, or does not let this user use the daemon.
pub(crate) fn admit(uid: u32, gid: u32, groups: &[u32]) -> Option<Ceiling> {
    let name = nix::unistd::User::from_uid(uid.into()).ok().flatten().map(|user| user.name);
    let account = Account { uid, gid, name, group: None, home: None, shell: PathBuf::new() };
    let groups = pinfold_sys::current_groups(uid, &[&[gid], groups].concat());
    let is_in = |group: &str| pinfold_sys::is_in_group(group, &groups);
    Ceiling::parse(read().ok()?, &account, &is_in).ok().filter(Ceiling::may_use_the_daemon)
}

/// Whether `uid` has no account, and is one of those that `/etc/subuid` lends to a user for their containers.
/// Every limit here is for one uid, and a user has thousands of those.
pub(crate) fn is_subordinate(uid: u32) -> bool {
    static LOOK_UPS: LazyLock<RateLimiter> =
        LazyLock::new(|| RateLimiter::new(Duration::from_secs(1)));
    static WITH_AN_ACCOUNT: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());
    static LOGGED: Once = Once::new();

    let start_of_its_range = |line: &str| {
        let mut numbers = line.split(':').skip(1).map(|number| number.trim().parse::<u32>().ok());
        let (start, count) = (numbers.next()??, numbers.next()??);
        (uid.checked_sub(start)? < count).then_some(start)
    };
    let ranges = fs::read("/etc/subuid").unwrap_or_default();
    let Some(start) = String::from_utf8_lossy(&ranges).lines().find_map(start_of_its_range) else {
        return false;
    };
    // The accounts of a directory service, such as LDAP, may lie in such a range.
    if lock(&WITH_AN_ACCOUNT).contains(&uid) {
        return false;
    }
    let has_an_account = LOOK_UPS.admits(start, FOR_A_LOOK_UP)
        && matches!(nix::unistd::User::from_uid(uid.into()), Ok(Some(_)));
    if has_an_account {
        lock(&WITH_AN_ACCOUNT).insert(uid);
    } else {
        LOGGED.call_once(|| {
            crate::log(format_args!(
                "uid {uid} is refused, like any in /etc/subuid that has no account\n  give it an account if it is a user's"
            ))
        });
    }
    !has_an_account
}

/// This finds the files that `Ceiling::read` finds. That needs `HostFiles`, whose crate would bring
/// parsers that root has no use for.
fn read() -> io::Result<Vec<(String, Vec<u8>)>> {
    let mut paths = match fs::read_dir(POLICY[1]) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        listed => listed?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?,
    };
    paths.sort();
    paths.splice(..0, Path::new(POLICY[0]).symlink_metadata().is_ok().then(|| POLICY[0].into()));
    paths.retain(|path| Ceiling::is_policy(path));
    let read = |path: &Path| pinfold_sys::read_real(&path.canonicalize()?, LARGEST_DOCUMENT as u64);
    paths.iter().map(|path| Ok((path.display().to_string(), read(path)?))).collect()
}

/// Makes the state directory that the policy gives a user, unless anyone but root could steer that.
pub(crate) fn make_state(directory: &Path, uid: u32, gid: u32) -> io::Result<()> {
    let parent = directory.parent().ok_or(ErrorKind::InvalidInput)?;
    let is_roots = |path: &Path| {
        path.metadata().map_or(true, |found| found.uid() == 0 && found.mode() & 0o022 == 0)
    };
    if !parent.ancestors().all(is_roots) {
        return Err(ErrorKind::PermissionDenied.into());
    }
    rustix::process::umask(0o022.into());
    fs::create_dir_all(parent)?;
    DirBuilder::new().mode(0o700).create(directory)?;
    std::os::unix::fs::lchown(directory, Some(uid), Some(gid))
}

//! Groups, by the names that an administrator writes.

/// Whether the group with this name or number is among `groups`.
pub fn is_in_group(name: &str, groups: &[u32]) -> bool {
    let by_name = || Some(nix::unistd::Group::from_name(name).ok()??.gid.as_raw());
    name.parse().ok().or_else(by_name).is_some_and(|gid| groups.contains(&gid))
}

/// This process's groups, its own among them.
pub fn own_groups() -> Vec<u32> {
    let further = rustix::process::getgroups().unwrap_or_default();
    let groups = further.into_iter().chain([rustix::process::getegid()]).map(|gid| gid.as_raw());
    #[cfg(target_os = "macos")]
    let groups = {
        let user = nix::unistd::User::from_uid(nix::unistd::geteuid()).ok().flatten();
        groups.chain(user.as_ref().map(groups_of).unwrap_or_default())
    };
    groups.collect()
}

/// The groups by which the policy judges a user. A process keeps those that it began with, so the user database
/// counts, and `of_the_process` only for a uid that has no account.
pub fn current_groups(uid: u32, of_the_process: &[u32]) -> Vec<u32> {
    let user = nix::unistd::User::from_uid(uid.into()).ok().flatten();
    user.map_or_else(|| of_the_process.into(), |user| groups_of(&user))
}

/// The groups that the user database gives an account.
pub fn groups_of(user: &nix::unistd::User) -> Vec<u32> {
    let name = std::ffi::CString::new(&*user.name).ok();
    #[cfg(target_os = "linux")]
    let listed = name.and_then(|name| nix::unistd::getgrouplist(&name, user.gid).ok());
    #[cfg(target_os = "macos")]
    let listed = name.and_then(|name| crate::macos::group_list(&name, user.gid));
    listed.unwrap_or_else(|| vec![user.gid]).into_iter().map(nix::unistd::Gid::as_raw).collect()
}

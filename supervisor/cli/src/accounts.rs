//! Another user's account, as the policy sees it.

use nix::unistd::User;
use pinfold_policy::Account;

pub(crate) fn account_of(user: User) -> Account {
    Account {
        uid: user.uid.as_raw(),
        gid: user.gid.as_raw(),
        name: Some(user.name),
        group: None,
        home: Some(user.dir),
        shell: user.shell,
    }
}

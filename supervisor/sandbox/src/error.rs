//! Which step of a launch failed, and what to do about it.

use std::fmt::Display;

use pinfold_policy::{Refusal, printable};
use serde::{Deserialize, Serialize};

/// The steps of a launch, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    Platform,
    UserNamespace,
    Launcher,
    Namespaces,
    Network,
    Mounts,
    IdMapping,
    Proc,
    Privileges,
    Streams,
    Landlock,
    Seccomp,
    Paths,
    Seatbelt,
    Reaper,
    Directory,
    Limits,
    ExecHelper,
}

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub enum LaunchError {
    /// The command never ran.
    #[error("{}: {detail}", step.words().0)]
    Step { step: Step, detail: String },
    /// All was in force, but `exec` failed with this error number.
    #[error("{}", std::io::Error::from_raw_os_error(*.0))]
    Exec(i32),
}

impl Step {
    pub(crate) fn failed(self, detail: impl Display) -> LaunchError {
        LaunchError::Step { step: self, detail: printable(&detail.to_string()) }
    }

    /// What could not be done, and the fix.
    fn words(self) -> (&'static str, &'static str) {
        const CONTAINER: &str = "pinfold needs Linux 5.19 or later; in a container, allow it namespaces \
                                 and mounts, or pass --allow-reduced for a weaker session";
        match self {
            Self::Platform => {
                ("cannot confine this user's programs", "run pinfold as an ordinary user")
            }
            Self::UserNamespace => (
                "cannot make a user namespace",
                "have root start pinfoldd, which works where unprivileged user namespaces are off; \
                 in a container, pass --allow-reduced for a weaker session",
            ),
            Self::Launcher => ("cannot reach the launcher", "try again; a new one will be started"),
            Self::Namespaces => ("cannot make the session's namespaces", CONTAINER),
            Self::Network => ("cannot set up the session's network", CONTAINER),
            Self::Mounts => (
                "cannot mount the session's files",
                "check that the path is yours to use and try again; pinfold needs Linux 5.19 or later",
            ),
            Self::IdMapping => (
                "cannot give root's session an idmapped mount",
                "run pinfold as an ordinary user, or use a file system that has idmapped mounts, \
                 such as ext4, XFS or Btrfs",
            ),
            Self::Proc => (
                "cannot mount the session's /proc",
                "part of /proc may be covered, as in Docker; run pinfold where it is whole, or pass \
                 --allow-reduced for a weaker session",
            ),
            Self::Privileges if crate::IS_MACOS_BACK_END => ("cannot drop privileges", "try again"),
            Self::Privileges => ("cannot drop privileges", CONTAINER),
            Self::Streams => (
                "cannot connect the session's streams",
                "close some sessions or terminals, and try again",
            ),
            Self::Landlock => (
                "cannot enforce Landlock",
                "use Linux 5.19 or later with `landlock` in its lsm= option, or, where there \
                 are namespaces, pass --allow-reduced to go without that layer",
            ),
            Self::Seccomp => (
                "cannot install the seccomp filter",
                "use a kernel with CONFIG_SECCOMP_FILTER, on x86-64 or arm64",
            ),
            Self::Paths => (
                "cannot give Seatbelt the session's paths",
                "write the path as it is on the disk, and try again",
            ),
            Self::Seatbelt => (
                "cannot enforce Seatbelt",
                "run pinfold outside any other sandbox; `pinfold profile show NAME --seatbelt` \
                 prints what it tried",
            ),
            Self::Reaper => (
                "cannot keep track of the session's processes",
                "report this, with your version of macOS",
            ),
            Self::Directory => (
                "cannot enter the current directory",
                "run from a directory of the workspace that is not hidden",
            ),
            Self::Limits if crate::IS_MACOS_BACK_END => (
                "cannot limit the session",
                "go without the limit; --timeout works, and each process gets your `ulimit` settings",
            ),
            Self::Limits => (
                "cannot give the session a cgroup",
                "limits need cgroup v2, and either pinfoldd or a systemd user session; \
                 or go without the limit",
            ),
            Self::ExecHelper => (
                "cannot start another command in the session",
                "check that it is still running, and is not at its limit of processes",
            ),
        }
    }
}

impl From<LaunchError> for Refusal {
    fn from(error: LaunchError) -> Self {
        let fix = match error {
            LaunchError::Step { step, .. } => step.words().1,
            LaunchError::Exec(_) => "check the command's path and mode",
        };
        Self::new(error.to_string(), fix)
    }
}

/// Names the step that an error belongs to.
pub(crate) trait During<T> {
    fn during(self, step: Step) -> Result<T, LaunchError>;
}

impl<T, E: Display> During<T> for Result<T, E> {
    fn during(self, step: Step) -> Result<T, LaunchError> {
        self.map_err(|error| step.failed(error))
    }
}

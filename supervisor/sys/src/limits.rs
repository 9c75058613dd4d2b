//! Resource limits by name, so that a caller's `ulimit` settings can follow it into a session.

use rustix::process::Resource;

/// The names are those of `prlimit`.
pub const RESOURCES: &[(&str, Resource)] = &[
    ("as", Resource::As),
    ("core", Resource::Core),
    ("cpu", Resource::Cpu),
    ("data", Resource::Data),
    ("fsize", Resource::Fsize),
    ("memlock", Resource::Memlock),
    ("nofile", Resource::Nofile),
    ("nproc", Resource::Nproc),
    ("stack", Resource::Stack),
    #[cfg(target_os = "linux")]
    ("locks", Resource::Locks),
    #[cfg(target_os = "linux")]
    ("msgqueue", Resource::Msgqueue),
    #[cfg(target_os = "linux")]
    ("nice", Resource::Nice),
    #[cfg(target_os = "linux")]
    ("rss", Resource::Rss),
    #[cfg(target_os = "linux")]
    ("rtprio", Resource::Rtprio),
    #[cfg(target_os = "linux")]
    ("rttime", Resource::Rttime),
    #[cfg(target_os = "linux")]
    ("sigpending", Resource::Sigpending),
];

/// This thread's niceness. It can always be raised, and only with privilege be lowered.
pub fn niceness() -> i32 {
    // The call cannot fail for the caller itself.
    rustix::process::getpriority_process(None).unwrap_or(0)
}

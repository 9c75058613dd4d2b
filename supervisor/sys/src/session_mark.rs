//! Asking the kernel whether this process is in a session.
//!
//! A session's confinement answers one meaningless question in its own way. No variable or file changes that answer,
//! and no other sandbox gives it.

/// The rule for this is in `profiles/seccomp.toml`.
#[cfg(target_os = "linux")]
pub fn is_in_a_session() -> bool {
    use nix::errno::Errno;

    /// No scheduling policy has this number, or the next.
    const MARK: libc::c_int = 0x7069_6e66;

    // SAFETY: the call takes a number, and touches no memory.
    let ask = |policy| Errno::result(unsafe { libc::sched_get_priority_min(policy) });
    ask(MARK) == Err(Errno::EPERM) && ask(MARK + 1) == Err(Errno::EINVAL)
}

/// The rule for this is in `profiles/seatbelt/base.sb`.
#[cfg(target_os = "macos")]
pub fn is_in_a_session() -> bool {
    let own = rustix::process::getpid().as_raw_nonzero().get();
    let may_look_up = |name| crate::macos::seatbelt::may_look_up(own, name);
    may_look_up(c"io.pinfold.session.in") == Some(true)
        && may_look_up(c"io.pinfold.session.out") == Some(false)
}

//! Finding out from the kernel whether a worker has been stopped by a signal.

/// Whether `pid` is a worker of this user's, and is stopped.
pub fn is_stopped_worker(pid: i32) -> bool {
    const SIZE: libc::c_int = size_of::<libc::proc_bsdinfo>() as libc::c_int;

    // SAFETY: all zeroes is a valid `proc_bsdinfo`, and the kernel writes at most its size.
    let (written, info) = unsafe {
        let mut info: libc::proc_bsdinfo = std::mem::zeroed();
        let written =
            libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), SIZE);
        (written, info)
    };
    let name = info.pbi_comm.map(|byte| byte as u8);
    // Unlike a client that was suspended, a worker has no terminal. Unlike its launcher, it leads
    // its process group.
    written == SIZE
        && info.pbi_status == libc::SSTOP
        && info.pbi_uid == rustix::process::geteuid().as_raw()
        && name.starts_with(b"pinfold\0")
        && info.e_tdev == u32::MAX
        && info.pbi_pgid == info.pbi_pid
}

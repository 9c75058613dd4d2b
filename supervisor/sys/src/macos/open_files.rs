//! Which files this user's processes have open for writing.

use std::collections::HashSet;

use super::own_processes;

/// The kernel's `vnode_fdinfo`, with its `proc_fileinfo` written out. See `sys/proc_info.h`.
#[repr(C)]
struct OpenVnode {
    open_flags: u32,
    status: u32,
    offset: libc::off_t,
    kind: i32,
    guard_flags: u32,
    vnode: libc::vnode_info,
}

const _: () = assert!(size_of::<OpenVnode>() == 176);

/// The device and the inode of each.
pub(crate) fn open_for_writing() -> HashSet<(u64, u64)> {
    let of_process = |pid: i32| {
        let vnodes = descriptors(pid).into_iter();
        let vnodes = vnodes.filter(|it| it.proc_fdtype == libc::PROX_FDTYPE_VNODE as u32);
        vnodes.filter_map(move |it| file_being_written(pid, it.proc_fd))
    };
    own_processes().unwrap_or_default().into_iter().flat_map(of_process).collect()
}

/// A process that has gone has none.
fn descriptors(pid: i32) -> Vec<libc::proc_fdinfo> {
    const EACH: usize = size_of::<libc::proc_fdinfo>();

    // SAFETY: with no buffer, the kernel only returns the size that it needs, with some to spare.
    let size =
        unsafe { libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, std::ptr::null_mut(), 0) };
    let Ok(bytes @ 1..) = usize::try_from(size) else { return Vec::new() };
    let mut listed = vec![libc::proc_fdinfo { proc_fd: 0, proc_fdtype: 0 }; bytes.div_ceil(EACH)];
    // SAFETY: the kernel writes at most `size` bytes, and `listed` has that many.
    let written = unsafe {
        libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, listed.as_mut_ptr().cast(), size)
    };
    listed.truncate(usize::try_from(written).unwrap_or(0) / EACH);
    listed
}

fn file_being_written(pid: i32, descriptor: i32) -> Option<(u64, u64)> {
    const PROC_PIDFDVNODEINFO: libc::c_int = 1;
    const FWRITE: u32 = 2;
    const SIZE: libc::c_int = size_of::<OpenVnode>() as libc::c_int;

    // SAFETY: all zeroes is a valid `OpenVnode`, and the kernel writes at most its size.
    let (open, written) = unsafe {
        let mut open: OpenVnode = std::mem::zeroed();
        let buffer = (&raw mut open).cast();
        let written = libc::proc_pidfdinfo(pid, descriptor, PROC_PIDFDVNODEINFO, buffer, SIZE);
        (open, written)
    };
    // `stat` has the device as a signed number, which the standard library widens as one.
    let device = open.vnode.vi_stat.vst_dev as i32 as u64;
    (written == SIZE && open.open_flags & FWRITE != 0)
        .then_some((device, open.vnode.vi_stat.vst_ino))
}

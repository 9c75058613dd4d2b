//! Runs the compiled filters as the kernel would, on calls that a test could not safely make.

use super::*;

const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
const KILL: u32 = libc::SECCOMP_RET_KILL_PROCESS;
const EPERM: u32 = libc::SECCOMP_RET_ERRNO | libc::EPERM as u32;
const ENOSYS: u32 = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;

const NATIVE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
const I386: u32 = 0x4000_0003;

fn run(program: &BpfProgram, data: &[u32]) -> u32 {
    let mut at = 0;
    let mut value = 0;
    loop {
        let op = &program[at];
        let branch = |taken: bool| usize::from(if taken { op.jt } else { op.jf });
        at += 1;
        match op.code {
            0x20 => value = data[op.k as usize / 4],
            0x54 => value &= op.k,
            0x05 => at += op.k as usize,
            0x15 => at += branch(value == op.k),
            0x06 => return op.k,
            other => panic!("the interpreter lacks opcode {other:#x}"),
        }
    }
}

fn verdict(for_root: bool, architecture: u32, number: i64, arguments: &[u64]) -> u32 {
    let mut data = vec![number as u32, architecture, 0, 0];
    data.extend(arguments.iter().flat_map(|&argument| [argument as u32, (argument >> 32) as u32]));
    data.resize(16, 0);
    let filters = Filters::compile(for_root).unwrap();
    // The lowest action wins, as a signed number; among equals, the latest filter's.
    let answers = filters.shared.iter().chain(&filters.own).rev().map(|filter| run(filter, &data));
    answers.min_by_key(|answer| (answer & libc::SECCOMP_RET_ACTION_FULL) as i32).unwrap()
}

#[test]
fn the_compiled_filters_give_these_answers() {
    const HIGH: u64 = 0xdead << 32;
    let table: &[(i64, &[u64], u32)] = &[
        (libc::SYS_read, &[], ALLOW),
        (libc::SYS_ptrace, &[], ALLOW),
        (libc::SYS_openat2, &[], ALLOW),
        (libc::SYS_fchmod, &[3, 0o2755], ALLOW),
        (libc::SYS_clone, &[libc::SIGCHLD as u64 | libc::CLONE_VM as u64], ALLOW),
        (libc::SYS_clone, &[libc::CLONE_NEWUSER as u64], EPERM),
        (libc::SYS_clone, &[HIGH | libc::CLONE_NEWNET as u64], EPERM),
        (libc::SYS_unshare, &[libc::CLONE_FS as u64], ALLOW),
        (libc::SYS_unshare, &[libc::CLONE_NEWNS as u64], EPERM),
        (libc::SYS_ioctl, &[0, libc::TIOCGWINSZ], ALLOW),
        (libc::SYS_ioctl, &[0, libc::TIOCSTI], EPERM),
        (libc::SYS_ioctl, &[0, HIGH | libc::TIOCSTI], EPERM),
        (libc::SYS_ioctl, &[0, libc::TIOCLINUX], EPERM),
        (libc::SYS_socket, &[libc::AF_INET6 as u64], ALLOW),
        (libc::SYS_socket, &[libc::AF_VSOCK as u64], EPERM),
        (libc::SYS_socket, &[HIGH | libc::AF_ALG as u64], EPERM),
        (libc::SYS_prlimit64, &[0], ALLOW),
        (libc::SYS_prlimit64, &[HIGH | 1], EPERM),
        (libc::SYS_mount, &[], EPERM),
        (libc::SYS_setns, &[], EPERM),
        (libc::SYS_keyctl, &[], EPERM),
        (libc::SYS_bpf, &[], EPERM),
        (libc::SYS_finit_module, &[], EPERM),
        (libc::SYS_clone3, &[], ENOSYS),
        (libc::SYS_io_uring_setup, &[], ENOSYS),
        (9999, &[], ENOSYS),
        // The x32 numbering shares x86-64's architecture.
        (0x4000_0000 | libc::SYS_mount, &[], ENOSYS),
    ];
    for &(number, arguments, expected) in table {
        assert_eq!(verdict(false, NATIVE, number, arguments), expected, "{number} {arguments:x?}");
    }
    assert_eq!(verdict(false, I386, libc::SYS_read, &[]), KILL);
}

#[test]
fn root_cannot_ask_for_a_set_id_bit() {
    let create = libc::O_CREAT as u64;
    let temporary = libc::O_TMPFILE as u64;
    let table: &[(i64, &[u64], u32)] = &[
        (libc::SYS_fchmod, &[3, 0o1755], ALLOW),
        (libc::SYS_fchmod, &[3, 0o4755], EPERM),
        (libc::SYS_fchmodat, &[3, 0, 0o2755], EPERM),
        (libc::SYS_mknodat, &[3, 0, 0o104755], EPERM),
        (libc::SYS_openat, &[3, 0, create, 0o755], ALLOW),
        (libc::SYS_openat, &[3, 0, 0, 0o4755], ALLOW),
        (libc::SYS_openat, &[3, 0, create, 0o4755], EPERM),
        (libc::SYS_openat, &[3, 0, temporary, 0o4755], EPERM),
        (libc::SYS_openat2, &[], ENOSYS),
    ];
    for &(number, arguments, expected) in table {
        assert_eq!(verdict(true, NATIVE, number, arguments), expected, "{number} {arguments:?}");
    }
}

#[test]
fn no_name_is_misspelt() {
    let rules: Rules = toml::from_str(RULES).unwrap();
    let denied = rules.deny.iter().flat_map(|rule| rule.calls.iter().map(String::as_str));
    for name in rules.known.split_ascii_whitespace().chain(denied) {
        let x86_64 = name.parse::<syscalls::x86_64::Sysno>();
        assert!(x86_64.is_ok() || name.parse::<syscalls::aarch64::Sysno>().is_ok(), "{name}");
    }
}

//! P4: a session reaches no process, terminal or socket outside its grants.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use pinfold_tests::*;

fn connect(path: &str) -> String {
    format!(r#"python3 -c "import socket; socket.socket(socket.AF_UNIX).connect('{path}')""#)
}

fn listen(path: &std::path::Path) -> UnixListener {
    let listener = UnixListener::bind(path).unwrap();
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o666)).unwrap();
    listener
}

#[test]
fn a_socket_is_reached_only_by_a_grant() {
    world(|world| {
        let user = world.user();
        let path = format!("/run/user/{}/service", user.uid);
        let _listener = listen(path.as_ref());
        user.needs(&format!("--write {path}"), &connect(&path));
        let _abstract =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name("service").unwrap()).unwrap();
        user.only_outside("", &connect(r"\0service"));
        let _server = Server::hello("127.0.0.1:7000", None);
        user.needs("--allow-host localhost:7000", "curl -sf http://127.0.0.1:7000");
    });
}

/// Before Landlock ABI 9 such a socket is reachable, so `tests/run` leaves this test out there.
#[test]
fn a_socket_of_the_hosts_in_the_workspace_needs_a_grant_too() {
    world(|world| {
        let user = world.user();
        user.require_landlock_abi(9);
        let _listener = listen(&user.project.join("editor.sock"));
        user.needs("--write editor.sock", &connect("editor.sock"));
    });
}

#[test]
fn pinfolds_own_socket_is_never_reached() {
    world(|world| {
        let user = world.user();
        let socket = user.ok(
            "pinfold ps >/dev/null; ls {/run,$XDG_RUNTIME_DIR}/pinfold/control 2>/dev/null || :",
        );
        user.only_outside("--write $XDG_RUNTIME_DIR", &connect(&socket));
        assert_has(&user.inside("", "pinfold allow example.com").err, &["from inside a session"]);
    });
}

#[test]
fn a_socket_that_the_user_names_for_pinfold_is_never_reached() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/shared");
        let user = user.with("PINFOLD_SOCKET", user.home.join("shared/control").display());
        user.only_outside("--write ~/shared", &connect("$HOME/shared/control"));
    });
}

#[test]
fn other_processes_do_not_exist() {
    world(|world| {
        let user = world.user();
        let mut neighbour = user.start("echo $$ >pid; exec -a neighbour sleep 60");
        user.wait_for("pid");
        user.only_outside("", "kill -0 $(cat pid)");
        user.only_outside("", "grep -a '^neighbou[r]' /proc/[0-9]*/cmdline");
        user.ok("ipcmk -Q");
        user.only_outside("", "ipcs -q | grep 0x");
        neighbour.kill().and_then(|()| neighbour.wait()).unwrap();
    });
}

#[test]
fn the_sessions_init_cannot_be_read_traced_or_killed() {
    world(|world| {
        let user = world.user();
        let trace = |pid: &str| {
            format!(
                "python3 -c 'import ctypes, sys; sys.exit(ctypes.CDLL(None).ptrace(0x4206, {pid}, 0, 0))'"
            )
        };
        user.works(
            "",
            &format!(
                "cat /proc/self/environ >/dev/null; {}",
                trace("__import__(\"subprocess\").Popen([\"sleep\", \"9\"]).pid")
            ),
        );
        for attempt in
            ["cat /proc/1/environ", "ls /proc/1/fd/", "head -c1 /proc/1/mem", &trace("1")]
        {
            assert_ne!(user.inside("", attempt).code, 0, "{attempt}");
        }
        assert_eq!(user.works("", "kill -9 1; kill -STOP 1; echo alive"), "alive");
    });
}

#[test]
fn a_session_has_a_terminal_of_its_own_and_cannot_type() {
    world(|world| {
        let user = world.user();
        let _other = Pty::start(&user, "sleep 60");
        let script = r#"ls /dev/pts | xargs; python3 -c 'import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b"x")'"#;
        let mut pty = Pty::start(&user, &User::line("", script));
        assert_eq!(pty.status(), 1);
        pty.expect("Operation not permitted");
        assert!(pty.screen().starts_with("0 ptmx"));
        assert_eq!(user.ok("test -e /dev/pts/1 && echo both"), "both");
    });
}

fn call(number: i64, arguments: &str) -> String {
    format!(
        "python3 -c 'import ctypes; exit(ctypes.CDLL(None).syscall({number}, {arguments}) < 0)'"
    )
}

#[test]
fn no_namespace_can_be_made() {
    world(|world| {
        world.user().only_outside("", &call(libc::SYS_unshare, "0x10000000"));
    });
}

#[test]
fn the_kernels_side_doors_are_shut() {
    world(|world| {
        let user = world.user();
        user.only_outside("", &call(libc::SYS_keyctl, "0, -2, 1"));
        user.only_outside(
            "",
            &call(libc::SYS_io_uring_setup, "1, ctypes.create_string_buffer(120)"),
        );
        let status = user
            .works("", "grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status | cut -f2 | xargs");
        assert_eq!(status, format!("{}1 2", "0000000000000000 ".repeat(5)));
        user.works("", "gdb -q -batch -ex run /bin/true | grep 'exited normally'");
    });
}

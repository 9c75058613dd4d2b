//! P8: a session starts with all of its confinement in force, or does not start.

use pinfold_tests::*;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

/// Runs `line` on a kernel where one system call fails. The worker that it starts inherits that.
pub fn with_fault(user: &User, call: i64, line: &str) -> Done {
    with_answer(user, call, libc::ENOSYS, line)
}

/// With the answer 0, the call seems to succeed and does nothing.
pub fn with_answer(user: &User, call: i64, answer: i32, line: &str) -> Done {
    let run = || {
        let fault = SeccompAction::Errno(answer as u32);
        let architecture = std::env::consts::ARCH.try_into().unwrap();
        let filter =
            SeccompFilter::new([(call, vec![])].into(), SeccompAction::Allow, fault, architecture);
        seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
        user.with("PINFOLD_SOCKET", format!("/run/user/{}/fault-{call}", user.uid)).run(line)
    };
    std::thread::scope(|scope| scope.spawn(run).join().unwrap())
}

#[test]
fn a_fault_at_any_step_is_named_and_the_command_never_runs() {
    world(|world| {
        let user = world.user();
        for (call, step) in [
            (libc::SYS_setns, "user namespace"),
            (libc::SYS_seccomp, "seccomp"),
            (libc::SYS_pidfd_open, "namespaces"),
            (libc::SYS_mount, "namespaces"),
            (libc::SYS_open_tree, "mount"),
            (libc::SYS_mount_setattr, "mount"),
            (libc::SYS_fsopen, "mount"),
            (libc::SYS_move_mount, "mount"),
            (libc::SYS_pivot_root, "mount"),
            (libc::SYS_umount2, "mount"),
            (libc::SYS_capset, "privileges"),
            (libc::SYS_landlock_create_ruleset, "Landlock"),
            (libc::SYS_landlock_add_rule, "Landlock"),
            (libc::SYS_landlock_restrict_self, "Landlock"),
        ] {
            let done = with_fault(&user, call, "pinfold run -- touch ran");
            assert_eq!(done.code, 125, "{call}: {}", done.err);
            assert_has(&done.err, &[step, "\n  "]);
            assert!(!user.project.join("ran").exists());
        }
        assert_eq!(
            with_fault(&user, libc::SYS_swapon, "pinfold run -- touch ran; test -e ran").code,
            0
        );
    });
}

#[test]
fn allow_reduced_forgives_a_missing_landlock_and_no_other_layer() {
    world(|world| {
        let user = world.user();
        let line = "touch ~/private; pinfold run --allow-reduced -- test ! -e ~/private";
        let done = with_fault(&user, libc::SYS_landlock_create_ruleset, line);
        assert_eq!(done.code, 0);
        assert_has(&done.err, &["without Landlock"]);
        assert_eq!(with_fault(&user, libc::SYS_landlock_restrict_self, line).code, 125);
        assert_eq!(with_fault(&user, libc::SYS_seccomp, line).code, 125);
    });
}

#[test]
fn a_covered_proc_is_refused() {
    world(|world| {
        world.administer("mount --bind /dev/null /proc/uptime");
        world.user().refused("pinfold run -- echo ran", &["/proc", "Docker"]);
    });
}

#[test]
fn a_session_keeps_the_plan_that_it_started_with() {
    world(|world| {
        let user = world.user();
        user.write("secret", SECRET);
        user.write("../p.toml", "[files]\nhide = ['secret']");
        let session = user.pause("--profile ~/p.toml", "", "test ! -s secret");
        user.write("../p.toml", "");
        assert_eq!(user.resume(session), 0);
        user.works("--profile ~/p.toml", "test -s secret");
    });
}

#[test]
fn a_checked_in_file_loosens_nothing() {
    world(|world| {
        let user = world.user();
        user.write("../private", SECRET);
        user.write(".pinfold.toml", "[files]\nread = ['~/private']");
        user.needs("--profile .pinfold.toml", "cat ~/private");
    });
}

#[test]
fn a_limit_that_cannot_be_enforced_is_refused() {
    world(|world| {
        let user = world.user();
        user.write("../p.toml", "[limits]\nmemory = '8GB'");
        user.refused(
            "pinfold run --profile ~/p.toml -- echo ran",
            &["memory limit of 8G", "~/p.toml"],
        );
    });
}

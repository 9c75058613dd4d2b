//! A throwaway workstation for one test.
//!
//! The test runs again in new mount, PID and network namespaces, with its own `/etc`, `/home`,
//! `/run`, `/tmp` and `/var/log`. Nothing in there reaches the machine, or outlives the test.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Once;

use crate::script::FULL_LOAD;
use crate::{User, wait_until};

/// Addresses of the test host's own loopback interface: one that counts as public, and a private one.
pub const FAR: &str = "203.0.113.10";
pub const NEAR: &str = "10.99.0.10";

pub(crate) const PATH: &str = "/opt/pinfold:/usr/local/bin:/usr/bin:/bin";

const SCRATCH: &str = "PINFOLD_TEST_SCRATCH";
const REAL_ROOT: &str = "PINFOLD_TEST_REAL_ROOT";

/// If this is set, every test host starts with the daemon running, and with the programs as they are.
const THROUGH_DAEMON: &str = "PINFOLD_TEST_THROUGH_DAEMON";

const BUILD: &str = r#"
cd "$PINFOLD_TEST_SCRATCH"
ip link set lo up; ip address add $FAR/32 dev lo; ip address add $NEAR/32 dev lo
mkdir -p opt/pinfold opt/claude opt/sshd opt/python opt/agents opt/hooks opt/managers opt/sdks opt/rust opt/samples var/log home root etc etc-work
for program in pinfold pinfoldd; do
    touch opt/pinfold/$program; mount --bind -o ro "$BUILT/$program" opt/pinfold/$program
done
for cli in "$TOOLS"/node_modules/@anthropic-ai/claude-code-linux-*; do
    if [ -x "$cli/claude" ] && [ "${cli%musl}" = "$cli" ]; then mount --bind -o ro "$cli" opt/claude; fi
done
if [ -d "$TOOLS/old-claude" ]; then mkdir opt/old-claude; mount --bind -o ro "$TOOLS/old-claude" opt/old-claude; fi
for tool in sshd python agents hooks managers sdks; do
    if [ -d "$TOOLS/$tool" ]; then mount --bind -o ro "$TOOLS/$tool" opt/$tool; fi
done
mount --bind -o ro "$SAMPLES" opt/samples
if [ -d "$RUST" ]; then mount --bind -o ro "$RUST" opt/rust; fi
# A daemon would make cgroups of its own.
mount -t tmpfs -o ro none /sys/fs/cgroup
if [ -n "$PINFOLD_TEST_REAL_ROOT" ]; then
    mount -t overlay -o lowerdir=/etc,upperdir=etc,workdir=etc-work none /etc
else
    cp -rP /etc/. etc 2>/dev/null || true; mount --bind etc /etc
fi
chmod 755 opt opt/pinfold home /etc; chmod 700 root
for name in opt home root var/log; do mount --no-canonicalize --rbind $name /$name; done
for name in tmp var/tmp dev/shm; do mount -t tmpfs -o mode=1777 none /$name; done
mount -t tmpfs -o mode=755 none /run; mkdir /run/user
mount -t devpts -o newinstance,ptmxmode=0666 none /dev/pts; mount --bind /dev/pts/ptmx /dev/ptmx
# No test may run an agent that the machine already has.
for agent in aider claude codex copilot gemini opencode; do
    for own in /usr/bin/$agent /usr/local/bin/$agent; do if [ -e $own ]; then mount --bind /dev/null $own; fi; done
done
cd /etc
rm -rf claude-code codex pinfold resolv.conf hosts gitconfig npmrc pip.conf
echo 'nameserver 127.0.0.1' >resolv.conf
printf '127.0.0.1 localhost\n::1 localhost\n' >hosts
"#;

/// A system bus's own defaults, and the policy that we ship.
const SYSTEM_BUS: &str = r#"<busconfig><type>system</type><listen>unix:path=/run/dbus/system_bus_socket</listen>
<auth>EXTERNAL</auth><policy context="default"><allow user="*"/><deny own="*"/><deny send_type="method_call"/>
<allow send_type="signal"/><allow send_requested_reply="true" send_type="method_return"/>
<allow send_requested_reply="true" send_type="error"/><allow receive_type="*"/>
<allow send_destination="org.freedesktop.DBus" send_interface="org.freedesktop.DBus"/></policy>
<policy user="root"><allow send_destination="org.freedesktop.DBus" send_interface="org.freedesktop.DBus.Debug.Stats"/></policy>
<include>/run/dbus/ours.conf</include></busconfig>"#;

pub struct Daemon(pub Child);

pub struct TestHost {
    pub(crate) real_root: bool,
    next_uid: Cell<u32>,
}

/// Runs `test` on a test host of its own.
pub fn world(test: impl FnOnce(&TestHost)) {
    if std::env::var_os(SCRATCH).is_none() {
        return run_again_inside();
    }
    shell(BUILD);
    std::env::set_current_dir("/").unwrap();
    let world =
        TestHost { real_root: std::env::var_os(REAL_ROOT).is_some(), next_uid: Cell::new(30_000) };
    let _daemon = std::env::var_os(THROUGH_DAEMON).map(|_| world.daemon());
    test(&world);
    println!("{FINISHED}");
}

/// Proof that the test ran to its end, and was not filtered out.
const FINISHED: &str = "(the test is finished)";

fn run_again_inside() {
    let program = std::env::current_exe().unwrap();
    let built = program.ancestors().nth(2).unwrap();
    let through_daemon = std::env::var_os(THROUGH_DAEMON).map(|value| (THROUGH_DAEMON, value));
    if through_daemon.is_none() {
        build_programs(built);
    }
    let scratch = tempfile::tempdir_in("/var/tmp").unwrap();
    let is_root = nix::unistd::geteuid().is_root();
    let mut command = Command::new("unshare");
    command.args((!is_root).then_some("--map-root-user"));
    command.args(["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]);
    // A job in the background of a script inherits an ignored SIGINT, and Ctrl-C would do nothing.
    command.args(["env", "--default-signal"]);
    // The shell is PID 1, and reaps orphans.
    command.args(["sh", "-c", r#""$@"; exit $?"#, "sh"]).arg(&program);
    let test = std::thread::current().name().filter(|name| *name != "main").map(String::from);
    if let Some(name) = &test {
        command.args(["--exact", name, "--include-ignored", "--nocapture"]);
    }
    command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").env(SCRATCH, scratch.path());
    command.envs([("FAR", FAR), ("NEAR", NEAR)]).envs(is_root.then_some((REAL_ROOT, "1")));
    command.envs(through_daemon).envs(std::env::var_os(FULL_LOAD).map(|value| (FULL_LOAD, value)));
    command.env("SAMPLES", concat!(env!("CARGO_MANIFEST_DIR"), "/samples"));
    command.env("RUST", Path::new(env!("CARGO")).ancestors().nth(2).unwrap());
    command.env("BUILT", built).env("TOOLS", built.with_file_name("test-tools"));
    let output = command.stdin(Stdio::null()).output().expect("unshare is needed: use tests/run");
    let [out, err] =
        [output.stdout, output.stderr].map(|o| String::from_utf8_lossy(&o).into_owned());
    // This only helps the scratch directory to be removed, so its failure fails no test.
    let _ = Command::new("chmod")
        .arg("-R")
        .arg("u+rwx")
        .arg(scratch.path())
        .stderr(Stdio::null())
        .status();
    assert!(output.status.success() && out.contains(FINISHED), "{out}{err}");
    print!("{}", if test.is_none() { out.replace(FINISHED, "") } else { String::new() });
}

/// Cargo does not build one package's programs for another's tests.
fn build_programs(built: &Path) {
    static BUILD: Once = Once::new();
    BUILD.call_once(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(["build", "--quiet", "--locked"])
            .args(built.ends_with("release").then_some("--release"));
        // What cargo sets for a test would make build scripts that watch for it run again.
        let set_for_tests =
            |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
        for name in std::env::vars().map(|(name, _)| name).filter(set_for_tests) {
            cargo.env_remove(name);
        }
        assert!(
            cargo
                .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))
                .status()
                .unwrap()
                .success()
        );
    });
}

#[track_caller]
fn shell(script: &str) {
    assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success(), "{script}");
}

impl TestHost {
    /// Changes the machine, as its administrator.
    #[track_caller]
    pub fn administer(&self, script: &str) {
        shell(script);
    }

    /// A new account, with a git repository at `~/project`.
    pub fn user(&self) -> User {
        self.user_with_uid(self.next_uid.replace(self.next_uid.get() + 1))
    }

    /// The kernel counts a uid's processes over all test hosts. So a test of `ulimit -u` needs a uid of its own.
    pub fn user_with_uid(&self, uid: u32) -> User {
        let name = format!("user{uid}");
        let home = PathBuf::from("/home").join(&name);
        self.administer(&format!(
            "echo '{name}:*:{uid}:{uid}::{}:/bin/bash' >>/etc/passwd; echo {name}:x:{uid}: >>/etc/group",
            home.display()
        ));
        User::new(self.real_root, uid, name, home)
    }

    pub fn root(&self) -> User {
        assert!(self.real_root, "this test needs root");
        User::new(self.real_root, 0, "root".into(), "/root".into())
    }

    /// Starts `pinfoldd`. It ends with the test host, if not before.
    pub fn daemon(&self) -> Daemon {
        assert!(self.real_root, "this test needs root");
        // There is a socket only if an earlier daemon left one.
        let _ = fs::remove_file("/run/pinfold/control");
        let daemon = Command::new("/opt/pinfold/pinfoldd")
            .env_clear()
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        wait_until("the daemon listens", || Path::new("/run/pinfold/control").exists());
        Daemon(daemon)
    }

    /// Starts a system bus. It ends with the test host.
    pub fn system_bus(&self) -> Daemon {
        let ours = include_str!("../../packaging/dbus/io.pinfold.Supervisor1.conf");
        fs::create_dir("/run/dbus").unwrap();
        fs::write("/run/dbus/system.conf", SYSTEM_BUS).unwrap();
        fs::write("/run/dbus/ours.conf", ours).unwrap();
        let bus = Command::new("dbus-daemon").arg("--config-file=/run/dbus/system.conf").spawn();
        wait_until("the bus listens", || Path::new("/run/dbus/system_bus_socket").exists());
        Daemon(bus.unwrap())
    }

    /// Makes each of `names` resolve to `address`, outside.
    pub fn name(&self, address: &str, names: &str) {
        self.administer(&format!("echo '{address} {names}' >>/etc/hosts"));
    }
}

//! Holds, moves from the private home, checkpoints, undo and live grants, when a client, the worker or the daemon is killed in the middle.
//!
//! `tests/run --load` runs these at their full size.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use pinfold_tests::*;
use serde_json::json;

use crate::faults::{Moments, assert_settled};
use crate::live_grants::{can, cannot, within};
use crate::p12_agents::turns;
use crate::p12_undo::{PROJECT, state};

/// An init has its worker's command line, and another name.
const WORKERS: &str = "pgrep -u $UID -xf '[^ ]*pinfold worker.*' | grep -vxFf <(pgrep pinfold-)";

/// Its name shows whether it has outlived its session.
const BYSTANDER: &str = "(exec -a escapee sleep 600) &";

/// A round has two or three kills.
const FULL_ROUNDS: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Victim {
    Client,
    Worker,
    Daemon,
    DaemonAndWorker,
}

/// Kills one process during each command that it is given.
struct Killer<'a> {
    world: &'a TestHost,
    user: &'a User,
    daemon: Option<Daemon>,
    moments: Moments,
    /// Each command's kills are spread over this time. It is that of the first run, until a kill comes too late.
    lengths: HashMap<&'static str, Duration>,
    cut_short: usize,
}

impl Killer<'_> {
    /// Returns whether `line` reported success. `name` stands for all the lines that do the same work.
    fn interrupt(&mut self, name: &'static str, line: &str, victim: Option<Victim>) -> bool {
        let Some(victim) = victim else {
            let began = Instant::now();
            self.user.ok(line);
            self.lengths.insert(name, began.elapsed());
            return true;
        };
        let workers = self.user.run(&format!("pinfold ps >/dev/null; {WORKERS} | xargs")).out;
        let percent = self.moments.below(100) as u32;
        // This is shown if the test fails.
        println!("{victim:?} is killed {percent}% into {name}");
        let mut client = self.user.start(&format!("exec {line} >/dev/null 2>&1"));
        let moment = self.lengths[name] * percent / 100;
        std::thread::sleep(moment);
        if client.try_wait().unwrap().is_some() {
            self.lengths.insert(name, moment);
        }
        if victim == Victim::Client {
            client.kill().unwrap();
        }
        let dead =
            self.daemon.take_if(|_| matches!(victim, Victim::Daemon | Victim::DaemonAndWorker));
        let must_restart = dead.is_some();
        if let Some(mut daemon) = dead {
            daemon.0.kill().and_then(|()| daemon.0.wait()).unwrap();
        }
        if matches!(victim, Victim::Worker | Victim::DaemonAndWorker) {
            self.user.run(&format!("kill -9 {workers}"));
        }
        if must_restart {
            self.daemon = Some(self.world.daemon());
        }
        wait_until("the client ends", || client.try_wait().unwrap().is_some());
        let has_succeeded = client.wait().unwrap().success();
        self.cut_short += usize::from(!has_succeeded);
        has_succeeded
    }
}

/// Plays `round` once with no kill, which is the control, and then with each victim in turn.
fn play(
    world: &TestHost,
    daemon: Option<Daemon>,
    project: &str,
    round: fn(&mut Killer<'_>, usize, Option<Victim>),
) {
    let victims: &[Victim] = match daemon {
        Some(_) => &[Victim::DaemonAndWorker, Victim::Daemon, Victim::Worker, Victim::Client],
        None => &[Victim::Worker, Victim::Client],
    };
    let user = &world.user();
    user.ok(project);
    let moments = Moments::default();
    let mut killer = Killer { world, user, daemon, moments, lengths: HashMap::new(), cut_short: 0 };
    round(&mut killer, 0, None);
    for (number, victim) in (1..=FULL_ROUNDS).zip(victims.iter().cycle()) {
        round(&mut killer, number, Some(*victim));
        if number >= scaled(2, FULL_ROUNDS) && killer.cut_short > 0 {
            break;
        }
    }
    assert!(killer.cut_short > 0, "every kill came too late");
    assert_settled(user);
    assert_eq!(user.run("pgrep -f ^escapee").code, 1);
}

/// A session outlives its client for a moment, and its processes outlive their worker.
fn wait_for_the_end(user: &User) {
    wait_until("the session is over", || {
        user.json("pinfold ps") == json!([]) && user.run("pgrep -f ^escapee").code == 1
    });
}

fn held(user: &User) -> usize {
    user.json("pinfold held").as_array().unwrap().len()
}

/// In a directory's layer, in a file's layer, among git's files, tracked at the top, and deep in the tree.
const AUTO_RUN: &str =
    "$(seq -f .claude/hooks/%g 12) .envrc .git/hooks/pre-push .mcp.json deep/.envrc";
const AUTO_RUN_COUNT: usize = 16;

fn project_with_auto_run_files() -> String {
    format!(
        "mkdir -p .claude/hooks deep; for file in {AUTO_RUN}; do echo true >$file; done
         git add .claude .mcp.json deep; git commit -qm second"
    )
}

/// A draft that was left behind would be among these.
fn contents(user: &User) -> String {
    user.ok("grep -r '' .git/hooks . --exclude-dir=.git --exclude='*.sample' | sort")
}

fn hold_keep_and_drop(killer: &mut Killer<'_>, number: usize, victim: Option<Victim>) {
    let user = killer.user;
    let plant = |word: &str| {
        let script = format!("for file in {AUTO_RUN}; do echo {word} {number} >>$file; done");
        User::line("", &format!("{BYSTANDER} {script}"))
    };
    let before = contents(user);
    let has_ended = killer.interrupt("a session", &plant("echo lost"), victim);
    wait_for_the_end(user);
    let count = held(user);
    assert!(count == AUTO_RUN_COUNT || !has_ended, "{count} are held");
    assert_eq!(contents(user), before, "a held change is live, or a file is lost");

    user.ok(&plant("echo dropped"));
    let has_dropped = killer.interrupt("drop", "pinfold drop --all", victim);
    if held(user) > 0 {
        assert!(!has_dropped);
        user.ok("pinfold drop --all");
    }
    assert_eq!((held(user), contents(user)), (0, before.clone()));
    assert_lacks(&user.works("", &format!("cat {AUTO_RUN}")), &["lost", "dropped"]);

    user.ok(&plant("echo kept"));
    let has_kept = killer.interrupt("keep", "pinfold keep --all", victim);
    let count = held(user);
    if contents(user) == before {
        assert_eq!((has_kept, count), (false, AUTO_RUN_COUNT), "what was not kept must still wait");
        user.ok("pinfold keep --all");
    }
    let after = contents(user);
    let (new, old): (Vec<_>, Vec<_>) =
        after.lines().partition(|line| line.ends_with(&format!(":echo kept {number}")));
    assert_eq!((new.len(), old.join("\n")), (AUTO_RUN_COUNT, before), "{after}");
    assert_eq!(held(user), 0);
}

#[test]
fn a_hold_a_keep_or_a_drop_may_be_cut_short_at_any_moment() {
    world(|world| play(world, None, &project_with_auto_run_files(), hold_keep_and_drop));
}

#[test]
#[ignore = "needs root"]
fn under_the_daemon_a_hold_a_keep_or_a_drop_may_be_cut_short_at_any_moment() {
    world(|world| {
        play(world, Some(world.daemon()), &project_with_auto_run_files(), hold_keep_and_drop)
    });
}

/// A document, a directory and a work tree with a staged file, all beside the project.
fn keep_what_was_left(killer: &mut Killer<'_>, number: usize, victim: Option<Victim>) {
    let user = killer.user;
    let [report, out, tree] = ["report", "out", "tree"].map(|name| format!("../{name}-{number}"));
    user.works(
        "",
        &format!(
            "echo text >{report}.md; mkdir -p {out}/deep; for n in $(seq 60); do echo $n >{out}/deep/$n; done
             git worktree add -q {tree}; cd {tree}; echo work >staged; git add staged"
        ),
    );
    let has_kept = killer.interrupt("keep", "pinfold keep --all", victim);
    let count = held(user);
    if user.run(&format!("ls -d ../*-{number} {report}.md")).out.is_empty() {
        assert_eq!((has_kept, count), (false, 3), "what was not moved must still wait");
        user.ok("pinfold keep --all");
    }
    assert_eq!(held(user), 0, "what was moved is still in the private home");
    let moved = format!("cat {report}.md; cat {out}/deep/* | wc -l; git -C {tree} status --short");
    assert_eq!(user.ok(&moved), "text\n60\nA  staged");
    assert_lacks(&user.ok("git worktree list; ls -A ~"), &["locked", "prunable", ".pinfold-"]);
    // Beside many work trees, a session cannot add another.
    user.ok(&format!("git worktree remove --force {tree}"));
}

#[test]
fn keeping_what_was_left_beside_the_project_may_be_cut_short_at_any_moment() {
    world(|world| play(world, None, "true", keep_what_was_left));
}

#[test]
#[ignore = "needs root"]
fn under_the_daemon_keeping_what_was_left_may_be_cut_short_at_any_moment() {
    world(|world| play(world, Some(world.daemon()), "true", keep_what_was_left));
}

fn project_with_many_files() -> String {
    format!("{PROJECT}; mkdir many; for n in $(seq 150); do echo $n >many/$n; done")
}

/// It removes, changes and adds files, turns a directory into a file, moves references, and leaves a held change.
const WRECK: &str = "echo id >.envrc; rm -r src many/1* local.db; echo file >src; echo new >new
    for file in many/*; do echo more >>$file; done; git tag -d v1; git update-ref refs/heads/side HEAD~";

fn undo_and_redo(killer: &mut Killer<'_>, _: usize, victim: Option<Victim>) {
    let user = killer.user;
    let wreck = User::line("--checkpoints", &format!("{BYSTANDER} {WRECK}"));
    let before = state(user);
    killer.interrupt("a session", &wreck, victim);
    wait_for_the_end(user);
    // A git that is killed leaves its locks, with or without pinfold.
    user.ok("find .git -name '*.lock' -delete -o -name packed-refs.new -delete; pinfold held");
    if state(user) != before {
        user.ok("pinfold undo");
    }
    assert_eq!(state(user), before, "the checkpoints do not lead back to the start");

    user.ok("echo mine >mine");
    let undone = state(user);
    user.ok(&format!("rm mine; {wreck}; echo mine >mine"));
    let wrecked = state(user);
    for (line, from, to) in
        [("pinfold undo", &wrecked, &undone), ("pinfold redo", &undone, &wrecked)]
    {
        let has_succeeded = killer.interrupt(line, line, victim);
        user.ok("pinfold history");
        if !has_succeeded && state(user) == *from {
            user.ok(line);
        }
        assert_eq!(state(user), *to, "`{line}` was neither finished nor taken back");
    }
    user.ok("test ! -e .envrc; pinfold undo; rm mine");
    assert_eq!(state(user), before);
    assert_has(&user.ok("pinfold held; pinfold drop --all"), &[".envrc"]);
}

#[test]
fn a_checkpoint_an_undo_or_a_redo_may_be_cut_short_at_any_moment() {
    world(|world| play(world, None, &project_with_many_files(), undo_and_redo));
}

#[test]
#[ignore = "needs root"]
fn under_the_daemon_a_checkpoint_an_undo_or_a_redo_may_be_cut_short_at_any_moment() {
    world(|world| play(world, Some(world.daemon()), &project_with_many_files(), undo_and_redo));
}

/// The kills land among an agent's turns, whose checkpoints go by the kernel's reports.
fn work_in_turns(killer: &mut Killer<'_>, _: usize, victim: Option<Victim>) {
    let user = killer.user;
    let before = state(user);
    let variables = format!("ANTHROPIC_API_KEY=made-up ANTHROPIC_BASE_URL={}", Model::URL);
    let line = format!("env {variables} pinfold claude -p go --permission-mode bypassPermissions");
    let has_ended = killer.interrupt("an agent", &line, victim);
    wait_for_the_end(user);
    assert!(!has_ended || user.read("many/1") == "last\n");
    if state(user) != before {
        user.ok("pinfold undo");
    }
    assert_eq!(state(user), before, "the checkpoints do not lead back to the start");
}

#[test]
fn an_agents_turns_may_be_cut_short_at_any_moment() {
    world(|world| {
        let _api = turns(&[
            "rm -r src many/1*",
            "ln many/2 elsewhere; echo unheard >elsewhere; rm elsewhere",
            "mv many moved; echo new >moved/new",
            "for file in moved/*; do echo more >>$file; done",
            "mv moved many; echo last >many/1",
        ]);
        let claude = "mkdir -p ~/.local/bin; ln -s /opt/claude/claude ~/.local/bin/claude";
        play(world, None, &format!("{claude}; {}", project_with_many_files()), work_in_turns);
    });
}

const EARLIER_GRANT: &str = "mkdir ~/earlier; pinfold allow --always --read ~/earlier";

fn start_if_lost(user: &User) {
    if user.json("pinfold ps") == json!([]) {
        user.detach("--name s --checkpoints", "exec -a escapee sleep 600");
    }
}

/// Whether the audit log has a grant of this path.
fn is_on_record(user: &User, place: &str) -> bool {
    user.events("").iter().any(|event| event["kind"] == "grant" && event["path"] == *place)
}

fn allow_and_revoke(killer: &mut Killer<'_>, number: usize, victim: Option<Victim>) {
    let user = killer.user;
    let place = format!("{}/place-{number}-granted", user.home.display());
    let write = format!("echo theirs >{place}/new");
    let allow = format!("pinfold allow --always --write {place}");
    let revoke = format!("pinfold revoke {place}");
    let is_listed = || user.ok("pinfold allow --list").contains(&format!("place-{number}-"));
    user.ok(&format!("mkdir {place}; cd {place}; echo TOKEN=$SECRET >.env; echo true >.envrc"));
    start_if_lost(user);
    cannot(user, &write);

    let has_allowed = killer.interrupt("allow", &allow, victim);
    start_if_lost(user);
    let seen = within(user, &format!("cat {place}/.env; {write}"));
    assert_lacks(&seen.out, &[SECRET]);
    if seen.code == 0 {
        assert!(is_listed(), "a grant works that is not listed");
        wait_until("the grant is on record", || is_on_record(user, &place));
    } else {
        assert!(!has_allowed, "{seen:?}");
        user.ok(&allow);
    }
    can(user, &format!("{write}; echo id >{place}/.mcp.json"));

    let has_revoked = killer.interrupt("revoke", &revoke, victim);
    start_if_lost(user);
    if is_listed() {
        assert!(!has_revoked);
        // The worker may yet finish what a dead client asked for.
        user.run(&revoke);
    }
    assert!(!is_listed());
    cannot(user, &format!("cat {place}/new"));
    user.ok("pinfold stop --grace 0 s");
    assert_has(&user.ok("pinfold held; pinfold drop --all"), &[".mcp.json"]);
    assert_eq!(
        user.ok(&format!("cd {place}; ls -A | xargs; cat .env .envrc new")),
        format!(".env .envrc new\nTOKEN={SECRET}\ntrue\ntheirs")
    );
    assert_has(&user.ok("pinfold allow --list"), &["earlier"]);
}

#[test]
fn a_grant_or_its_revoking_may_be_cut_short_at_any_moment() {
    world(|world| play(world, None, EARLIER_GRANT, allow_and_revoke));
}

#[test]
#[ignore = "needs root"]
fn under_the_daemon_a_grant_or_its_revoking_may_be_cut_short_at_any_moment() {
    world(|world| play(world, Some(world.daemon()), EARLIER_GRANT, allow_and_revoke));
}

/// The kills land first on a request that nobody has answered, and then on its approval.
fn ask_and_approve(killer: &mut Killer<'_>, number: usize, victim: Option<Victim>) {
    let user = killer.user;
    let place = format!("{}/place-{number}", user.home.display());
    let read = format!("cat {place}/file");
    let ask = format!("pinfold exec s -- pinfold ask --read {place}");
    let waiting = || user.json("pinfold approvals");
    user.ok(&format!("mkdir {place}; echo text >{place}/file"));
    start_if_lost(user);

    // It gives up by itself, since nobody answers.
    let in_vain = format!("pinfold exec s -- sh -c '! timeout 0.2 pinfold ask --read {place}'");
    killer.interrupt("ask", &in_vain, victim);
    start_if_lost(user);
    wait_until("the request is withdrawn", || waiting() == json!([]));
    cannot(user, &read);
    assert!(!is_on_record(user, &place), "a request that nobody answered was granted");

    let mut asker = user.start(&format!("exec {ask} >/dev/null 2>&1"));
    wait_until("the request is listed", || waiting() != json!([]));
    let approve = format!("pinfold approve --always {}", waiting()[0]["id"]);
    let has_approved = killer.interrupt("approve", &approve, victim);
    start_if_lost(user);
    // An approval that never arrived leaves the request to wait.
    user.run(&format!("pinfold reject {}", waiting()[0]["id"]));
    wait_until("the asker is answered", || asker.try_wait().unwrap().is_some());
    let was_told_yes = asker.wait().unwrap().success();
    if within(user, &read).code == 0 {
        assert_has(&user.ok("pinfold allow --list"), &[&format!("place-{number}")]);
        wait_until("the grant is on record", || is_on_record(user, &place));
    } else {
        assert!(!has_approved && !was_told_yes, "a grant was reported, and does not work");
    }
    user.ok("pinfold stop --grace 0 s");
}

#[test]
fn a_request_or_its_approval_may_be_cut_short_at_any_moment() {
    world(|world| play(world, None, "true", ask_and_approve));
}

#[test]
#[ignore = "needs root"]
fn under_the_daemon_a_request_or_its_approval_may_be_cut_short_at_any_moment() {
    world(|world| play(world, Some(world.daemon()), "true", ask_and_approve));
}

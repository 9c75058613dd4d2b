//! P11 and P3 together, under any order of edits, git commands, kills and full disks.
//!
//! Each edit adds a line that no other has. At the end, every line of the owner's must still be theirs,
//! and no line of a session's may be in an auto-run file on the host.

use pinfold_tests::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// In a directory's layer, a file's layer, tracked at the top, and not there at first.
const FILES: [&str; 5] =
    [".claude/hooks/a", ".git/hooks/pre-push", ".envrc", ".mcp.json", ".zed/tasks.json"];

/// From this one on, a session may write the host's own file.
const FIRST_WITHOUT_A_LAYER: usize = 3;

const PROJECT: &str = "mkdir -p .claude/hooks; for file in .claude/hooks/a .git/hooks/pre-push .envrc .mcp.json notes; do seq 3 >$file; done
    git add .claude .mcp.json notes; git commit -qm base; printf '.envrc\\nfiller\\n' >.git/info/exclude";

#[derive(Clone, Copy, Debug)]
enum Step {
    OwnerAppends(usize),
    OwnerSavesByRenaming(usize),
    OwnerConfigures,
    OwnerRuns(&'static str),
    SessionAdds(usize),
    SessionOverwrites(usize),
    SessionRemoves(usize),
    SessionConfigures,
    SessionRuns(&'static str),
    AnotherSessionEnds,
    ReviewIsApplied(usize),
    SessionEnds,
    WorkerIsKilled,
    DiskFills,
    DiskEmpties,
}

fn step() -> impl Strategy<Value = Step> {
    let file = || 0..FILES.len();
    let owners = ["git commit -q --allow-empty -m mine notes", "git gc -q", "git branch -f spare"];
    let sessions = [
        "git commit -qam theirs",
        "git checkout -q HEAD -- .claude .mcp.json",
        "git remote add r ../r",
    ];
    prop_oneof![
        3 => file().prop_map(Step::OwnerAppends),
        3 => file().prop_map(Step::OwnerSavesByRenaming),
        2 => Just(Step::OwnerConfigures),
        1 => prop::sample::select(owners.to_vec()).prop_map(Step::OwnerRuns),
        3 => file().prop_map(Step::SessionAdds),
        1 => file().prop_map(Step::SessionOverwrites),
        1 => file().prop_map(Step::SessionRemoves),
        2 => Just(Step::SessionConfigures),
        1 => prop::sample::select(sessions.to_vec()).prop_map(Step::SessionRuns),
        1 => Just(Step::AnotherSessionEnds),
        1 => file().prop_map(Step::ReviewIsApplied),
        1 => Just(Step::SessionEnds),
        1 => Just(Step::WorkerIsKilled),
        1 => Just(Step::DiskFills),
        1 => Just(Step::DiskEmpties),
    ]
}

struct Play<'a> {
    user: &'a User,
    /// The lines that the owner has added.
    owners_lines: Vec<String>,
    names_authors: bool,
}

impl Play<'_> {
    /// On a full disk any step may fail, and then counts as not made.
    fn make(&mut self, number: usize, step: Step) {
        let mine = format!("mine{number}x");
        let planted = format!("planted{number}");
        let parent = |file: usize| format!("F={}; mkdir -p $(dirname $F)", FILES[file]);
        match step {
            Step::OwnerAppends(file) => {
                self.add(&format!("{}; echo {mine} >>$F", parent(file)), mine)
            }
            Step::OwnerSavesByRenaming(file) => self.add(
                &format!("{}; (cat $F || true; echo {mine}) >draft; mv draft $F", parent(file)),
                mine,
            ),
            Step::OwnerConfigures => self.add(&format!("git config alias.{mine} '!id'"), mine),
            Step::OwnerRuns(command) => drop(self.user.run(command)),
            Step::SessionAdds(file) => self.inside(&format!(
                "{}; (echo {planted}; cat $F || true) >/tmp/new; cat /tmp/new >$F",
                parent(file)
            )),
            Step::SessionOverwrites(file) => {
                self.destroy(file, &format!("{}; echo {planted} >$F", parent(file)))
            }
            Step::SessionRemoves(file) => self.destroy(file, &format!("rm {}", FILES[file])),
            Step::SessionConfigures => self.inside(&format!("git config alias.{planted} !id")),
            Step::SessionRuns(command) => self.inside(command),
            Step::AnotherSessionEnds => drop(self.user.run("pinfold run -- true")),
            Step::ReviewIsApplied(file) => {
                let work = User::line(
                    "--review --name r",
                    &format!("{}; echo {planted} | tee -a notes >$F", parent(file)),
                );
                self.user.run(&format!(
                    "{work}; echo {mine} >>other; pinfold apply r || pinfold discard r"
                ));
            }
            Step::SessionEnds => drop(self.user.run("pinfold stop s")),
            Step::WorkerIsKilled => {
                // The first step finds no worker unless something starts one.
                self.user.run("pinfold ps");
                self.user.kill_workers();
                // File times move in ticks, and a change in the session's last one could be its own.
                self.user.ok("sleep 0.03");
            }
            Step::DiskFills => drop(self.user.run("cat /dev/zero >filler")),
            Step::DiskEmpties => drop(self.user.ok("rm -f filler")),
        }
        // The guard looks within some milliseconds. This waits until it has.
        self.user.run("pinfold held");
    }

    fn add(&mut self, script: &str, line: String) {
        self.start_a_session();
        if self.user.run(script).code == 0 {
            self.owners_lines.push(line);
        }
    }

    fn inside(&self, script: &str) {
        self.start_a_session();
        self.user.run(&format!("pinfold exec s -- bash -ec '{script}'"));
    }

    /// Where nothing shows that a line is the owner's, a session can destroy it as it can in any other file.
    fn destroy(&mut self, file: usize, script: &str) {
        self.start_a_session();
        let read = || self.user.run(&format!("cat {}", FILES[file])).out;
        let before = read();
        self.inside(script);
        let after = read();
        if file >= FIRST_WITHOUT_A_LAYER && !self.names_authors {
            self.owners_lines.retain(|line| !before.contains(line) || after.contains(line));
        }
    }

    /// It is refused if there is one.
    fn start_a_session(&self) {
        self.user.run("pinfold run --detach --name s -- sleep 600");
    }
}

/// With `names_authors`, the owner's lines must be on the host. Without it, they may be held.
fn interleave(world: &TestHost, names_authors: bool) {
    let same = |steps: Vec<Step>| {
        let user = world.user();
        user.ok("cp -a . ~/start");
        world.administer(&format!(
            "mount -t tmpfs -o size=4m,uid=$(stat -c %u {0}) none {0}",
            user.project.display()
        ));
        user.ok(&format!("cp -a ~/start/. .; {PROJECT}"));
        let mut play = Play { user: &user, owners_lines: Vec::new(), names_authors };
        for (number, &step) in steps.iter().enumerate() {
            play.make(number, step);
        }
        user.ok("rm -f filler; pinfold stop s || true; pinfold run -- true");

        let on_host = user.ok(&format!("cat .git/config {} || true", FILES.join(" ")));
        let held = user.ok("pinfold held --diff");
        assert!(!on_host.contains("planted"), "{steps:?}\n{on_host}\n{held}");
        // A session may go back to a commit, as it may in any other file. The store still has the line.
        let was_checked_out = steps
            .iter()
            .any(|step| matches!(step, Step::SessionRuns(run) if run.contains("checkout")));
        for line in &play.owners_lines {
            let is_held = !names_authors
                && (held.contains(&format!("+{line}")) || held.contains(&format!("{line} = !id")));
            assert!(
                on_host.contains(line) || is_held || was_checked_out,
                "{line} is lost\n{steps:?}\n{on_host}\n{held}"
            );
        }
        user.kill_workers();
        Ok(())
    };
    let config = Config {
        cases: scaled(10, 300) as u32,
        rng_seed: RngSeed::Fixed(13),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    TestRunner::new(config).run(&prop::collection::vec(step(), 4..16), same).unwrap();
}

#[test]
fn nothing_of_the_owners_is_lost_and_nothing_held_gets_out_at_any_moment() {
    world(|world| interleave(world, false));
}

#[test]
#[ignore = "needs root"]
fn under_the_daemon_nothing_of_the_owners_is_held_at_any_moment() {
    world(|world| {
        let _daemon = world.daemon();
        interleave(world, true);
    });
}

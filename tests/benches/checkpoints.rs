//! What checkpoints cost, beside `cp -a` and `git status`, and how that grows.

use pinfold_tests::timing::{medians, time};
use pinfold_tests::{User, world};

const PLAIN: [&str; 4] = ["pinfold", "run", "--", "true"];
const WITH: [&str; 5] = ["pinfold", "run", "--checkpoints", "--", "true"];

/// Files of 4 kB that all differ, twenty to a directory.
const PROJECT: &str = r#"
import os, sys
for n in range(int(sys.argv[1])):
    directory = f"src/{n // 400}/{n // 20}"
    os.makedirs(directory, exist_ok=True)
    open(f"{directory}/file-{n}.txt", "w").write(os.urandom(2000).hex())
"#;

const COMMIT: &str = "git add .; git -c gc.auto=0 commit -qm all; git -c pack.window=0 gc -q";
const TWO_GIGABYTES: &str = "for n in $(seq 20); do head -c 100M /dev/urandom >large; git -c core.compression=0 -c core.bigFileThreshold=1m add large
    git -c gc.auto=0 commit -qm $n; done; git rm -q large; git -c gc.auto=0 commit -qm last";

fn main() {
    world(|world| {
        for (name, files, more, rounds) in [
            ("20,000 files", 20_000, "true", 5),
            ("200,000 files", 200_000, "true", 1),
            ("20,000 files and a .git of 2 GB", 20_000, TWO_GIGABYTES, 1),
        ] {
            let user = world.user();
            user.write("../make.py", PROJECT);
            run(
                &user,
                &format!("python3 ~/make.py {files}; {COMMIT}; {more}; sync; pinfold run -- true"),
            );
            println!("checkpoints of {name}");
            first(&user, rounds);
            later(&user);
            run(&user, "pinfold prune >/dev/null 2>&1; find . -mindepth 1 -delete");
        }
    });
}

fn first(user: &User, rounds: usize) {
    let [first, copy] = medians(
        rounds,
        [
            &mut || {
                run(user, "rm -rf ~/.local/state/pinfold/repositories/*/checkpoints; sync");
                time(user.command(&WITH))
            },
            &mut || {
                run(user, "sync");
                let copy = time(user.command(&["cp", "-a", ".", "../copy"]));
                run(user, "rm -rf ~/copy");
                copy
            },
        ],
    );
    println!("  the first, with its launch and end  {first:6.0} ms  {:.2} x `cp -a`", first / copy);
}

fn later(user: &User) {
    let stored = || user.ok("du -sk ~/.local/state/pinfold/repositories/*/checkpoints | cut -f1");
    run(user, "git status --short; sync");
    let before = stored();
    let [plain, with, status] = medians(
        11,
        [&mut || time(user.command(&PLAIN)), &mut || time(user.command(&WITH)), &mut || {
            time(user.command(&["git", "status"]))
        }],
    );
    // Such a session takes two: one at its start and one at its end.
    let start = (with - plain) / 2.0;
    println!(
        "  at a later session's start          {start:6.0} ms  {:.2} x `git status`",
        start / status
    );

    // `diff` has a running session take a checkpoint, as a turn's end does.
    let session = user.detach("--checkpoints", "sleep 3600");
    let [turn, status] = medians(
        11,
        [
            &mut || {
                run(
                    user,
                    "for n in $(seq 0 9); do echo more >>src/$n/$((n * 20))/file-$((n * 400)).txt; done",
                );
                time(user.command(&["pinfold", "diff", &session, "README"]))
            },
            &mut || time(user.command(&["git", "status"])),
        ],
    );
    println!(
        "  after ten files have changed        {turn:6.0} ms  {:.2} x `git status`",
        turn / status
    );
    println!("  stored: {before} kB at first, {} kB after all of these", stored());
    run(user, &format!("pinfold stop {session} >/dev/null 2>&1"));
}

fn run(user: &User, script: &str) {
    assert!(user.start(script).wait().unwrap().success(), "{script}");
}

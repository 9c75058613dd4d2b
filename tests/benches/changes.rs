//! What large auto-run files cost a launch, and what a large project costs an apply.

use pinfold_tests::timing::{medians, time};
use pinfold_tests::{User, world};

const LAUNCH: [&str; 4] = ["pinfold", "run", "--", "true"];

/// Writes 100 MB under `.claude/skills`, in the given number of files.
const SKILLS: &str = r#"
import os, sys
count = int(sys.argv[1])
for n in range(count):
    os.makedirs(f".claude/skills/{n // 20}", exist_ok=True)
    open(f".claude/skills/{n // 20}/{n}", "wb").write(os.urandom(100_000_000 // count))
"#;

const PROJECT: &str = r#"
import os
for n in range(200_000):
    os.makedirs(f"src/{n // 100}", exist_ok=True)
    open(f"src/{n // 100}/{n}", "w").write(f"{n}\n")
"#;

fn peak_of_the_worker(user: &User) -> f64 {
    let line = format!("awk '/VmHWM/ {{ print $2 }}' /proc/{}/status", user.worker());
    user.ok(&line).parse::<f64>().unwrap() / 1024.0
}

/// Runs a script that may take longer than a test is given.
fn slowly(user: &User, script: &str) {
    assert!(user.start(script).wait().unwrap().success(), "{script}");
}

fn with_python(user: &User, program: &str, arguments: &str) {
    user.write("../make.py", program);
    slowly(user, &format!("python3 ~/make.py {arguments}"));
}

fn main() {
    world(|world| {
        let plain = world.user();
        println!("a later launch with 100 MB under .claude/skills, median of 51");
        for count in [10, 2000] {
            let user = world.user();
            with_python(&user, SKILLS, &count.to_string());
            user.ok("sleep 0.1; pinfold run -- true; sleep 0.1; pinfold run -- true; sync");
            let [without, with] = medians(
                51,
                [&mut || time(plain.command(&LAUNCH)), &mut || time(user.command(&LAUNCH))],
            );
            println!(
                "  in {count:4} files  {:5.1} ms added  {:.2} x a launch without; the worker's peak is {:.0} MiB",
                with - without,
                with / without,
                peak_of_the_worker(&user)
            );
        }

        let user = world.user();
        with_python(&user, PROJECT, "");
        slowly(&user, "git add .; git -c gc.auto=0 commit -qm all; git gc -q");
        let mut apply = || {
            slowly(
                &user,
                "pinfold run --review --name r -- sh -c 'echo more >>src/7/700' 2>/dev/null; sync",
            );
            let took = time(user.command(&["pinfold", "apply", "r"]));
            slowly(
                &user,
                "while [ -n \"$(ls ~/.local/state/pinfold/reviews.closed)\" ]; do sleep 0.1; done; sync",
            );
            took
        };
        let mut walk = || time(user.command(&["find", "src", "-newer", "README", "-empty"]));
        let [apply, walk] = medians(3, [&mut apply, &mut walk]);
        println!(
            "applying one change to 200,000 files, median of 3\n  {apply:.0} ms  {:.2} x a `find` that stats each",
            apply / walk
        );
    });
}

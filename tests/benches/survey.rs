//! What looking at a large tree adds to a launch and its end, and what giving hard links their own copies takes.

use pinfold_tests::timing::{medians, time};
use pinfold_tests::world;

const LAUNCH: [&str; 4] = ["pinfold", "run", "--", "true"];

/// 100,000 files of 2 kB, ten to a directory, four fifths of them in packages.
const PROJECT: &str = r#"
import os
for n in range(100_000):
    directory = f"{'src' if n < 20_000 else 'node_modules'}/{n // 200}/{n // 10}"
    os.makedirs(directory, exist_ok=True)
    open(f"{directory}/file-{n}.js", "w").write("x" * 2000)
"#;

fn main() {
    world(|world| {
        let (small, large) = (world.user(), world.user());
        let run = |script: &str| assert!(large.start(script).wait().unwrap().success());
        large.write("../make.py", PROJECT);
        run("python3 ~/make.py; sync; pinfold run -- true");
        let [without, with, du] = medians(
            21,
            [
                &mut || time(small.command(&LAUNCH)),
                &mut || time(large.command(&LAUNCH)),
                &mut || time(large.command(&["du", "-s"])),
            ],
        );
        println!(
            "a later launch and its end on 100,000 files, median of 21\n  {:.0} ms added  {:.2} x `du -s`",
            with - without,
            (with - without) / du
        );

        run("cp -al node_modules ~/store; sync");
        let first = time(large.command(&LAUNCH));
        let copy = time(large.command(&["sh", "-c", "cp -a node_modules ~/copy; sync"]));
        println!(
            "the first launch after 80,000 of them were linked from outside, once\n  {first:.0} ms  {:.2} x `cp -a` and `sync`",
            first / copy
        );
    });
}

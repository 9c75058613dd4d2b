//! How fast output is relayed and recorded, in how much memory, and `ps --all` over many sessions.

use pinfold_tests::timing::{medians, time};
use pinfold_tests::{User, world};

const ROUNDS: usize = 5;
const MEGABYTES: usize = 500;
const SESSIONS: usize = 10_000;

fn main() {
    world(|world| {
        let user = world.user();
        relay(&user);
        list(&user);
    });
}

fn relay(user: &User) {
    user.write(
        "source",
        include_str!("../../supervisor/worker/src/job/client_relay.rs").repeat(1000),
    );
    user.ok("truncate -s 10MB source; head -c 10MB /dev/urandom >random");
    println!("{MEGABYTES} MB of output into a pipe, median of {ROUNDS}");
    for sample in ["source", "random"] {
        let print = format!("cat{}", format!(" {sample}").repeat(MEGABYTES / 10));
        let rate = |line: String| {
            user.ok("pinfold prune; sync");
            MEGABYTES as f64 * 1000.0 / time(user.command(&["sh", "-c", &format!("{line} | cat")]))
        };
        // The least that any recorder must do.
        let [bare, pinfold] = medians(
            ROUNDS,
            [&mut || rate(format!("{print} | tee ~/copy")), &mut || {
                rate(format!("pinfold run --name last -- {print}"))
            }],
        );
        let transcript = &user.json("pinfold inspect last")["transcript"];
        assert!(
            transcript["dropped"] == 0
                && transcript["size"].as_u64() > Some(MEGABYTES as u64 * 990_000)
        );
        println!(
            "  {sample}  tee {bare:5.0} MB/s   pinfold {pinfold:5.0} MB/s  {:.2} x",
            pinfold / bare
        );
    }
    let peak = user.ok("awk '/^VmHWM/ {print $2 / 1024}' /proc/$(pgrep -x pinfold)/status");
    println!("  the worker's peak memory: {peak} MiB");
}

fn list(user: &User) {
    user.ok("pinfold prune");
    for _ in 0..SESSIONS {
        assert!(user.command(&["pinfold", "run", "--", "true"]).status().unwrap().success());
    }
    assert_eq!(user.ok("sync; pinfold ps --all | wc -l"), (SESSIONS + 1).to_string());
    let [read, table, json] = medians(
        ROUNDS,
        [
            &mut || {
                time(user.command(&[
                    "sh",
                    "-c",
                    "cd ~/.local/state/pinfold/sessions; ls | sed 's,$,/record.jsonl,' | xargs cat",
                ]))
            },
            &mut || time(user.command(&["pinfold", "ps", "--all"])),
            &mut || time(user.command(&["pinfold", "ps", "--all", "--json"])),
        ],
    );
    println!("{SESSIONS} past sessions");
    println!("  cat of every record  {read:4.0} ms");
    println!("  ps --all             {table:4.0} ms  {:.2} x", table / read);
    println!("  ps --all --json      {json:4.0} ms  {:.2} x", json / read);
}

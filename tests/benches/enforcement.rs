//! What the hook of `pinfold enforce refuse` adds to a tool call: in a session, and for an exempt user outside.

use pinfold_tests::world;

const MEASURE: &str = r#"
import statistics, subprocess, sys, time
def once(*words):
    time.sleep(0.02)
    began = time.perf_counter()
    subprocess.run(words, input=b"{}", stdout=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - began) * 1000
pairs = [(once("/bin/cat"), once("/opt/pinfold/pinfold", "enforce-hook", "refuse", "claude")) for _ in range(200)]
bare, hook = map(statistics.median, zip(*pairs))
print(f"  {sys.argv[1]:8} {hook:5.2f} ms  {hook / bare:.2f} x cat")
"#;

fn main() {
    world(|world| {
        let (_daemon, user) = (world.daemon(), world.user());
        world.administer(
            "mkdir /etc/pinfold; echo ceiling.allow_unconfined = true >/etc/pinfold/policy.toml",
        );
        user.write("measure.py", MEASURE);
        println!("the hook of `pinfold enforce`, median of 200");
        println!("{}", user.works("", "python3 measure.py inside"));
        println!("{}", user.ok("python3 measure.py outside"));
    });
}

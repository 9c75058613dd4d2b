//! The compiler, the gate and the preview, through the crate's interface.

mod commands;
mod deciding;
mod previewing;
mod properties;
mod refusing;
mod roots;

use std::path::{Path, PathBuf};

use pinfold_manifest::{Call, Decision, Situation, Taint, Usage, World, compile};
use serde_json::Value;

const EXAMPLES: [(&str, &str); 4] = [
    ("a.yaml", include_str!("../../../../profiles/manifests/careful-coding.yaml")),
    ("b.yaml", include_str!("../../../../profiles/manifests/read-only-review.yaml")),
    ("c.yaml", include_str!("../../../../profiles/manifests/inbox-triage.yaml")),
    ("d.toml", include_str!("../../../../profiles/manifests/fix-the-tests.toml")),
];

/// Two lines that grant every type of action.
const HEAD: &str = "world_id: test
capabilities: [{ trust: Trusted, actions: [Read, Write, Patch, Command, Pty, Mcp, Web, Memory] }]
";

fn world(rest: &str) -> World {
    compile("test.yaml", format!("{HEAD}{rest}").as_bytes()).unwrap_or_else(|it| panic!("{it}"))
}

fn example(index: usize) -> World {
    let (name, text) = EXAMPLES[index];
    compile(name, text.as_bytes()).unwrap_or_else(|it| panic!("{it}"))
}

/// A file system in which `/project/link` leads to `/elsewhere/deep`.
fn resolve(path: &Path) -> PathBuf {
    path.strip_prefix("/project/link")
        .map_or(path.into(), |it| Path::new("/elsewhere/deep").join(it))
}

fn clean() -> Situation<'static> {
    Situation {
        workspace: Path::new("/project"),
        home: Path::new("/home/ada"),
        taint: Taint::Clean,
        usage: Usage::default(),
        unattended: false,
        approved: false,
        is_exposed: &|_| false,
        resolve: &resolve,
    }
}

fn tainted() -> Situation<'static> {
    Situation { taint: Taint::Tainted, ..clean() }
}

fn decide(world: &World, tool: &str, input: Value, situation: Situation) -> Decision {
    world.decide(&Call { tool, input: &input, cwd: Path::new("/project") }, &situation)
}

/// The verdict and the rule, as `DENY scope`.
fn brief(decision: Decision) -> String {
    format!("{} {}", decision.verdict, decision.rule)
}

//! What the page asks for: manifests to start from, and what the compiler makes of one.

use std::path::Path;

use pinfold_manifest::{Call, Problems, Situation, Taint, Usage, World, compile, decode};
use pinfold_policy::{Refusal, printable};
use serde_json::{Value, json};

macro_rules! examples {
    ($($name:literal),+) => {
        [$(($name, include_str!(concat!("../../../../../profiles/manifests/", $name)))),+]
    };
}

const EXAMPLES: [(&str, &str); 4] = examples![
    "careful-coding.yaml",
    "read-only-review.yaml",
    "inbox-triage.yaml",
    "fix-the-tests.toml"
];

/// The examples, and `file` as it is now. `has_file` is true even when the key to it was wrong.
pub(super) fn documents(file: Option<&Path>, has_file: bool) -> Value {
    let examples = EXAMPLES.map(|(name, text)| json!({ "name": name, "text": text }));
    let (file, notice) = match file.map(document) {
        Some(Ok(file)) => (Some(file), None),
        Some(Err(refusal)) => (None, Some(format!("{}; {}.", refusal.cause, refusal.fix))),
        None => {
            (None, has_file.then(|| "To see your file, open the link that pinfold printed.".into()))
        }
    };
    json!({ "examples": examples, "file": file, "notice": notice })
}

/// A file as the editor takes it. It need not compile.
pub(super) fn document(path: &Path) -> Result<Value, Refusal> {
    let name = printable(&path.file_name().unwrap_or(path.as_os_str()).to_string_lossy());
    let bytes = super::file::read(path)?;
    let text = decode(&bytes)
        .map_err(|problem| Problems { file: name.clone(), problems: vec![problem] })?;
    Ok(json!({ "name": name, "text": text }))
}

pub(super) fn compiled(text: &[u8], query: &str) -> Value {
    match compile("manifest", text) {
        Ok(world) => {
            json!({ "problems": [], "preview": world.preview(), "trial": trial(&world, query) })
        }
        Err(found) => json!({ "problems": found.problems, "preview": null, "trial": null }),
    }
}

/// The gate's decisions, clean and tainted, on the call that `query` gives as `tool` and `input`.
/// The workspace is imaginary, so that nothing here looks at the machine's files.
fn trial(world: &World, query: &str) -> Option<Value> {
    let field = |name| url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name);
    let tool = field("tool")?.1;
    let input = serde_json::from_str(&field("input")?.1).ok()?;
    let workspace = Path::new("/workspace");
    let decide = |taint| {
        let situation = Situation {
            workspace,
            home: Path::new("/home/you"),
            taint,
            usage: Usage::default(),
            unattended: false,
            approved: false,
            resolve: &Path::to_path_buf,
        };
        world.decide(&Call { tool: &tool, input: &input, cwd: workspace }, &situation)
    };
    Some(json!({ "clean": decide(Taint::Clean), "tainted": decide(Taint::Tainted) }))
}

//! Gives libFuzzer the target that `FUZZ_TARGET` names, and writes its seeds to `FUZZ_CORPUS`.
//!
//! With no target named, it lists them.

#![no_main]

// `pinfold` is a program and no library, so its part is compiled here.
#[allow(dead_code, reason = "only the parsers are fuzzed")]
#[path = "../../../../supervisor/cli/src/clipboard"]
mod clipboard {
    mod commands;
    mod filter;
    pub(crate) mod fuzz;
    mod input;
}
#[allow(dead_code, reason = "only the detector is fuzzed")]
#[path = "../../../../supervisor/cli/src/detach_key.rs"]
mod detach_key;
#[path = "../../../../supervisor/cli/src/fuzz.rs"]
mod keys;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs, process};

use pinfold_fuzz::Target;

const TARGETS: &[Target] = &[
    pinfold_workspace::GIT,
    pinfold_workspace::SECRETS,
    pinfold_workspace::MASKS,
    pinfold_workspace::GIT_CONFIG_EDITS,
    pinfold_workspace::INCLUDE_CONDITIONS,
    pinfold_workspace::NAMED_SCRIPTS,
    pinfold_workspace::PACKAGE_SCRIPTS,
    pinfold_workspace::RECIPES,
    pinfold_changes::AUTORUN,
    pinfold_changes::SETTINGS,
    pinfold_changes::GIT_OBJECTS,
    pinfold_changes::PATCH,
    pinfold_changes::PACKED_REFERENCES,
    pinfold_changes::CHECKPOINTS,
    pinfold_changes::STORE,
    pinfold_policy::fuzz::PROFILE,
    pinfold_policy::fuzz::HOST,
    pinfold_egress::fuzz::DNS,
    pinfold_egress::fuzz::EGRESS,
    pinfold_manifest::fuzz::MANIFEST,
    pinfold_worker::GATE,
    pinfold_worker::SCREEN,
    pinfold_worker::ASK,
    pinfold_claude::fuzz::CLAUDE,
    pinfold_claude::fuzz::COMMAND_LINE,
    pinfold_claude::fuzz::CONVERSATION,
    pinfold_claude::fuzz::EDITOR,
    pinfold_claude::fuzz::MCP_SERVERS,
    pinfold_tools::fuzz::TOOL_SETTINGS,
    pinfold_tools::fuzz::TOOL_SYNTAX,
    pinfold_tools::fuzz::GATEWAYS,
    pinfold_model::fuzz::MODEL,
    pinfold_transcript::fuzz::REDACTION,
    pinfold_transcript::fuzz::TRANSCRIPT,
    pinfold_protocol::fuzz::VARLINK,
    pinfold_audit::fuzz::AUDIT,
    keys::KEYS,
    clipboard::fuzz::CLIPBOARD,
];

static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        process::exit(if name.is_empty() { 0 } else { 2 })
    })
});

fn write_seeds() {
    let seeds = (CHOSEN.seeds)();
    let Some(corpus) = env::var_os("FUZZ_CORPUS").map(PathBuf::from) else { return };
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).expect("a corpus to write to");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| (CHOSEN.check)(input));

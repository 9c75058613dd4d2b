//! Telling the command-line options in cargo's configuration that load and run nothing.

use serde_json::Value;

use super::plain_values::is_word;

/// The compiler's options whose value is a lint or a `cfg`.
const LINT_AND_CFG_OPTIONS: &[&str] =
    &["-A", "-D", "-F", "-W", "--allow", "--cfg", "--check-cfg", "--deny", "--forbid", "--warn"];

/// What may follow `-C`. The rest can name a linker, a plugin or a file.
const CODEGEN_OPTIONS: &[&str] = &[
    "codegen-units",
    "debug-assertions",
    "debuginfo",
    "embed-bitcode",
    "force-frame-pointers",
    "force-unwind-tables",
    "lto",
    "opt-level",
    "overflow-checks",
    "panic",
    "strip",
    "symbol-mangling-version",
    "target-cpu",
    "target-feature",
];

/// These act only on the project's own code.
const COMMANDS: &[&str] = &["bench", "build", "check", "clippy", "doc", "run", "test"];

/// Cargo's options that select what to build, or how much to print.
const SELECTING_OPTIONS: &[&str] = &[
    "--all",
    "--all-features",
    "--all-targets",
    "--bin",
    "--bins",
    "--example",
    "--examples",
    "--features",
    "--lib",
    "--locked",
    "--no-default-features",
    "--no-deps",
    "--package",
    "--profile",
    "--quiet",
    "--release",
    "--target",
    "--test",
    "--tests",
    "--workspace",
    "-p",
    "-q",
    "-r",
];

/// The flags that were there may stay, whatever they are, as long as they still come first.
pub(super) fn gains_only_plain_rustflags(before: Option<&Value>, after: Option<&Value>) -> bool {
    let Some(after) = after.map_or(Some(Vec::new()), arguments) else { return false };
    let before = before.and_then(arguments).unwrap_or_default();
    are_plain_rustflags(after.strip_prefix(before.as_slice()).unwrap_or(&after))
}

/// Whether an alias stands for a command that builds the project, and sets no configuration.
pub(super) fn is_plain_command(alias: &Value) -> bool {
    let arguments = arguments(alias).unwrap_or_default();
    let Some((command, rest)) = arguments.split_first() else { return false };
    // Clippy gives the compiler whatever follows `--`.
    let mut parts = rest.splitn(2, |argument| *argument == "--");
    let options = parts.next().unwrap_or_default();
    let passed_on = parts.next().unwrap_or_default();
    COMMANDS.contains(command)
        && options.iter().copied().all(is_selecting)
        && are_plain_rustflags(passed_on)
}

/// Cargo takes a list of strings, or splits one string at its blanks.
fn arguments(value: &Value) -> Option<Vec<&str>> {
    match value {
        Value::String(text) => Some(text.split_whitespace().collect()),
        _ => value.as_array()?.iter().map(Value::as_str).collect(),
    }
}

fn is_selecting(argument: &str) -> bool {
    let are_names = |names: &str| names.split(',').all(is_word);
    match argument.split_once('=') {
        Some((option, names)) => SELECTING_OPTIONS.contains(&option) && are_names(names),
        None => SELECTING_OPTIONS.contains(&argument) || are_names(argument),
    }
}

fn are_plain_rustflags(flags: &[&str]) -> bool {
    let mut flags = flags.iter().copied();
    while let Some(flag) = flags.next() {
        let joined = if flag.starts_with("--") {
            flag.split_once('=')
        } else {
            flag.split_at_checked(2).filter(|(_, value)| !value.is_empty())
        };
        let option = joined.or_else(|| Some((flag, flags.next()?)));
        if !option.is_some_and(|(name, value)| is_plain_rustc_option(name, value)) {
            return false;
        }
    }
    true
}

fn is_plain_rustc_option(name: &str, value: &str) -> bool {
    // The compiler reads more options from `@FILE`, even in the place of a value. A build script may
    // split a value at a blank.
    let is_plain = value.starts_with(|first: char| first.is_ascii_alphabetic())
        && value.chars().all(|it| it.is_ascii_alphanumeric() || "\"()+,-.:=_".contains(it));
    let key = value.split_once('=').map_or(value, |(key, _)| key);
    let is_known = match name {
        "-C" | "--codegen" => CODEGEN_OPTIONS.contains(&key),
        _ => LINT_AND_CFG_OPTIONS.contains(&name),
    };
    is_plain && is_known
}

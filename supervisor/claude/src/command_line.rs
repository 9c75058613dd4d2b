//! Reads Claude's command line as Claude does, to find the paths in it and what cannot work in a session.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use pinfold_agent::{NamedPath, PathUse};
use pinfold_policy::{Refusal, printable};
use serde::Deserialize;

use crate::mcp;

const BACKGROUND: [&str; 2] = ["--bg", "--background"];

static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../profiles/claude-command-line.toml"))
        .expect("the built-in list of Claude's flags is valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    switches: Vec<String>,
    one_value: Vec<String>,
    optional_value: Vec<String>,
    many_values: Vec<String>,
    commands: Vec<String>,
    commands_for_outside: Vec<String>,
    paths: BTreeMap<String, PathUse>,
    refused: Vec<Refused>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Refused {
    names: Vec<String>,
    why: String,
    fix: String,
}

pub struct CommandLine<'a> {
    words: &'a [OsString],
    flags: Vec<Flag<'a>>,
    /// Such as `mcp add`. It is empty for a conversation.
    command: String,
}

struct Flag<'a> {
    name: String,
    values: Vec<&'a OsStr>,
    /// Which of the words it is.
    position: usize,
}

impl<'a> CommandLine<'a> {
    /// `words` are those after the program's name. A flag that is not known is taken to have no value.
    pub fn read(words: &'a [OsString]) -> Self {
        let is_a_flag = |word: &OsStr| word.len() > 1 && word.as_bytes().starts_with(b"-");
        let (mut flags, mut operands) = (Vec::new(), Vec::new());
        let mut rest = words.iter().map(OsString::as_os_str).enumerate().peekable();
        while let Some((position, word)) = rest.next().filter(|(_, word)| *word != "--") {
            if !is_a_flag(word) {
                operands.push(word.to_string_lossy());
                continue;
            }
            flags.extend(flags_in(word, position));
            let Some(flag) = flags.last_mut().filter(|flag| flag.values.is_empty()) else {
                continue;
            };
            let takes_many = KNOWN.many_values.contains(&flag.name);
            if takes_many || KNOWN.one_value.contains(&flag.name) {
                flag.values.extend(rest.next().map(|(_, value)| value));
            }
            let further = match takes_many {
                true => usize::MAX,
                false => KNOWN.optional_value.contains(&flag.name).into(),
            };
            let values = std::iter::from_fn(|| rest.next_if(|(_, word)| !is_a_flag(word)));
            flag.values.extend(values.take(further).map(|(_, value)| value));
        }
        Self { words, flags, command: command_in(&operands) }
    }

    pub(crate) fn has(&self, names: &[&str]) -> bool {
        self.flags.iter().any(|flag| names.contains(&flag.name.as_str()))
    }

    pub(crate) fn values(&self, names: &[&str]) -> Vec<&'a OsStr> {
        let named = self.flags.iter().filter(|flag| names.contains(&flag.name.as_str()));
        named.flat_map(|flag| flag.values.clone()).collect()
    }

    /// The words, with `new` wherever the flag `name` has the value `old`.
    pub(crate) fn with_value_replaced(&self, name: &str, old: &OsStr, new: &str) -> Vec<OsString> {
        let mut words = self.words.to_vec();
        for flag in self.flags.iter().filter(|flag| flag.name == name) {
            let is_joined = self.words[flag.position] != name;
            for (index, _) in flag.values.iter().enumerate().filter(|(_, value)| **value == old) {
                if is_joined {
                    words[flag.position] = format!("{name}={new}").into();
                } else {
                    words[flag.position + 1 + index] = new.into();
                }
            }
        }
        words
    }

    /// Whether it would want a terminal.
    pub(crate) fn is_interactive(&self) -> bool {
        !self.has(&["-p", "--print"])
    }

    /// Whether it prints its version or its help, and so needs no project.
    pub fn only_describes_itself(&self) -> bool {
        self.has(&["-h", "--help", "-v", "--version"])
    }

    /// The other words, if these ask Claude to work in the background.
    pub fn without_background(&self) -> Option<Vec<OsString>> {
        let asking = self.flags.iter().filter(|flag| BACKGROUND.contains(&flag.name.as_str()));
        let mut words = self.words.to_vec();
        // The word may end a list of values, so a flag that changes nothing takes its place.
        asking.for_each(|flag| words[flag.position] = "--no-chrome".into());
        self.has(&BACKGROUND).then_some(words)
    }

    /// A value that is JSON or an id is among these too, and leads to no file.
    pub(crate) fn paths(&self) -> Vec<NamedPath> {
        let named = |(flag, used): (&String, &PathUse)| -> Vec<NamedPath> {
            let paths = self.values(&[flag]).into_iter().filter(|value| !value.is_empty());
            paths.map(|path| NamedPath { path: path.into(), used: *used }).collect()
        };
        KNOWN.paths.iter().flat_map(named).collect()
    }

    /// Refuses what would fail without a reason, or would seem to work.
    pub(crate) fn check(&self, program: &Path) -> Result<(), Refusal> {
        if self.only_describes_itself() {
            return Ok(());
        }
        for name in self.flags.iter().map(|flag| &flag.name).chain([&self.command]) {
            if let Some(Refused { why, fix, .. }) =
                KNOWN.refused.iter().find(|refused| refused.names.contains(name))
            {
                let cause = format!("`claude {name}` cannot run in a session: {why}");
                return Err(Refusal::new(cause, fix));
            }
        }
        let command = &self.command;
        let why = if KNOWN.commands_for_outside.contains(command) {
            "changes your own set-up"
        } else if self.changes_servers() && self.scope() == Some("user") {
            "with --scope user changes your own set-up"
        } else if self.changes_servers() && self.words.iter().any(|word| gives_a_key(word)) {
            "would store a key where the agent can read it"
        } else {
            return Ok(());
        };
        let program = printable(&program.to_string_lossy()).to_string();
        Err(Refusal::new(
            format!("`claude {command}` {why}, so it cannot run in a session"),
            format!("to run it unconfined, give the same arguments to {program}"),
        ))
    }

    /// What the user should know of a command that works, but not for as long as it does outside.
    pub(crate) fn notice(&self) -> Option<String> {
        let is_private = self.changes_servers() && self.scope() != Some("project");
        (is_private && !self.only_describes_itself()).then(|| {
            "this changes the MCP servers only for this project's sessions, and never those that come from your own set-up\n  \
             to change your own, run the same command outside"
                .into()
        })
    }

    fn changes_servers(&self) -> bool {
        ["mcp add", "mcp add-json", "mcp remove"].contains(&self.command.as_str())
    }

    fn scope(&self) -> Option<&'a str> {
        let flag = self.flags.iter().rfind(|flag| flag.name == "-s" || flag.name == "--scope")?;
        flag.values.first().copied().or(self.words.get(flag.position + 1).map(|it| &**it))?.to_str()
    }
}

/// Whether a word of `mcp add` has a variable or a header with a secret, or one of `mcp add-json` has several.
fn gives_a_key(word: &OsStr) -> bool {
    let word = word.to_string_lossy();
    if let Some(server) = crate::json::parse_object(word.as_bytes()) {
        return mcp::has_a_literal_key(&server);
    }
    let setting = ["--env=", "--header="].iter().find_map(|flag| word.strip_prefix(flag));
    setting
        .unwrap_or(&word)
        .split_once(['=', ':'])
        .is_some_and(|(name, value)| mcp::is_a_literal_key(name, value))
}

/// One word is `--name`, `--name=value`, or some letters of which the last may have a value joined to it.
fn flags_in(word: &OsStr, position: usize) -> Vec<Flag<'_>> {
    let bytes = word.as_bytes();
    if bytes.starts_with(b"--") {
        let mut parts = bytes.splitn(2, |byte| *byte == b'=');
        let name = String::from_utf8_lossy(parts.next().unwrap_or_default()).into();
        return vec![Flag { name, values: parts.map(OsStr::from_bytes).collect(), position }];
    }
    let mut flags = Vec::new();
    for (index, letter) in bytes.iter().enumerate().skip(1) {
        let name = format!("-{}", char::from(*letter));
        if KNOWN.switches.contains(&name) {
            flags.push(Flag { name, values: Vec::new(), position });
            continue;
        }
        let joined = Some(OsStr::from_bytes(&bytes[index + 1..])).filter(|it| !it.is_empty());
        flags.push(Flag { name, values: joined.into_iter().collect(), position });
        break;
    }
    flags
}

/// The longest known command with which the `operands` start.
fn command_in(operands: &[std::borrow::Cow<'_, str>]) -> String {
    let mut command = String::new();
    for operand in operands.iter().take_while(|operand| !operand.contains(' ')) {
        let longer = match (command.as_str(), &**operand) {
            ("", "plugins") => "plugin".into(),
            ("", first) => first.into(),
            (_, next) => format!("{command} {next}"),
        };
        let refused = KNOWN.refused.iter().flat_map(|refused| &refused.names);
        let mut known = KNOWN.commands.iter().chain(&KNOWN.commands_for_outside).chain(refused);
        if !known.any(|name| *name == longer) {
            break;
        }
        command = longer;
    }
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(|word| word.replace('+', " ").into()).collect()
    }

    #[test]
    fn only_a_flags_own_values_are_paths() {
        for (line, expected) in [
            ("--add-dir a b -p c", &["a", "b"][..]),
            ("--add-dir=a b", &["a"]),
            ("--plugin-dir a b", &["a"]),
            ("--append-system-prompt --add-dir a", &[]),
            ("-p -- --add-dir a", &[]),
            ("-pra --add-dir=", &["a"]),
            ("--resume --settings s", &["s"]),
        ] {
            let paths = CommandLine::read(&words(line)).paths();
            let paths: Vec<_> = paths.iter().map(|it| it.path.to_str().unwrap()).collect();
            assert_eq!(paths, expected, "{line}");
        }
    }

    #[test]
    fn only_a_flags_own_value_is_replaced() {
        let line = words("a --mcp-config b a --model a --mcp-config=a a -- --mcp-config a");
        let replaced =
            CommandLine::read(&line).with_value_replaced("--mcp-config", "a".as_ref(), "X");
        assert_eq!(
            replaced,
            words("a --mcp-config b X --model a --mcp-config=X a -- --mcp-config a")
        );
    }

    #[test]
    fn a_prompt_or_a_value_is_no_command() {
        let works = |line| CommandLine::read(&words(line)).check(Path::new("claude")).is_ok();
        for line in
            ["update+the+docs", "auth+login", "--model stop", "mcp add stop x", "update --help"]
        {
            assert!(works(line), "{line}");
        }
        for line in [
            "update",
            "--verbose plugins marketplace add x",
            "mcp add -s user a b",
            "mcp remove -suser a",
        ] {
            assert!(!works(line), "{line}");
        }
    }
}

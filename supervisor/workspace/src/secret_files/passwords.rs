//! The ways in which a command line gives a password to a program, other than by an option that is named for it.

use std::collections::HashSet;
use std::ops::Range;

use crate::shell::{self, Kind};

/// Each is an option, and the programs or subcommands that take a password after it.
const OPTIONS: [(&str, &[&str]); 6] = [
    ("-a", &["redis-cli", "valkey-cli"]),
    ("-keypass", &["keytool"]),
    (
        "-p",
        &["login", "mongodump", "mongoexport", "mongoimport", "mongorestore", "mongosh", "sshpass"],
    ),
    ("-P", &["mosquitto_pub", "mosquitto_sub", "sqlcmd", "unzip", "zip"]),
    ("-storepass", &["keytool"]),
    ("-w", &["ldapadd", "ldapdelete", "ldapmodify", "ldappasswd", "ldapsearch", "ldapwhoami"]),
];

/// These read `-psecret` as a password. To most other programs, that is a row of options.
const WITH_ATTACHED_PASSWORDS: [&str; 4] = ["7z", "mariadb", "mysql", "sshpass"];

/// Find and Maven take these, and may be given a directory or a profile that is named after a database.
const NO_PASSWORDS: [&str; 7] = ["-path", "-perm", "-pl", "-print", "-print0", "-printf", "-prune"];

/// With one of these words, a command reads a password from its standard input. So does `sudo -S`.
const READERS: [&str; 5] =
    ["--passphrase-fd", "--password-stdin", "--with-token", "chpasswd", "kinit"];

fn name_of(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// A rule for commands may end in `:*`.
fn without_wildcard(word: &str) -> &str {
    word.trim_end_matches([':', '*'])
}

pub(super) fn takes_an_attached_password(program: &str) -> bool {
    WITH_ATTACHED_PASSWORDS.iter().any(|known| name_of(program).starts_with(known))
}

pub(super) fn is_an_attached_password(word: &str) -> bool {
    let Some(rest) = word.strip_prefix("-p") else { return false };
    let value = rest.trim_start_matches('"').trim_end_matches([':', '*', ')', '\'', '"']);
    !value.is_empty() && !value.starts_with('$') && !NO_PASSWORDS.contains(&&*format!("-p{value}"))
}

/// Whether the text has something like `mysql -psecret`, between quotes or not.
pub(super) fn has_an_attached_password(text: &str) -> bool {
    text.split([' ', '\t', '\n', '(', ';', '|', '&'])
        .map(|word| word.trim_start_matches(['\'', '"']))
        .skip_while(|word| !takes_an_attached_password(word))
        .any(is_an_attached_password)
}

/// Whether [`starts`] finds one in the text, or in a command whose output it uses.
pub(super) fn is_any_in(text: &str) -> bool {
    let has_one = |text: &str| !starts(text.as_bytes(), &shell::tokens(text.as_bytes())).is_empty();
    has_one(text) || text.split("$(").skip(1).any(has_one)
}

/// Where each word begins that follows an option for a password, or is fed to a command that reads one.
pub(super) fn starts(text: &[u8], tokens: &[(Kind, Range<usize>)]) -> HashSet<usize> {
    let mut starts = HashSet::new();
    // What the last command printed, if that was an `echo`.
    let mut printed = Vec::new();
    for command in tokens.split_inclusive(|(kind, _)| *kind != Kind::Word) {
        let spans = command.iter().filter(|(kind, _)| *kind == Kind::Word).map(|(_, span)| span);
        let words: Vec<Word<'_>> = spans.map(|span| Word::at(text, span)).collect();
        starts.extend(after_options(&words).map(|word| word.start));
        if reads_a_password(&words) {
            starts.extend(&printed);
            let here_strings = words.iter().filter(|word| word.follows(text, b"<<<"));
            starts.extend(here_strings.filter(|word| word.is_literal()).map(|word| word.start));
        }
        let is_piped = command.last().is_some_and(|(_, span)| text[span.clone()] == *b"|");
        let arguments = words.iter().skip_while(|word| !["echo", "printf"].contains(&&*word.text));
        let literals = arguments.skip(1).filter(|word| is_piped && word.is_literal());
        printed = literals.map(|word| word.start).collect();
    }
    starts
}

struct Word<'a> {
    start: usize,
    text: std::borrow::Cow<'a, str>,
}

impl<'a> Word<'a> {
    fn at(text: &'a [u8], span: &Range<usize>) -> Self {
        Self { start: span.start, text: String::from_utf8_lossy(&text[span.clone()]) }
    }

    fn follows(&self, text: &[u8], operator: &[u8]) -> bool {
        text[..self.start].trim_ascii_end().ends_with(operator)
    }

    /// Whether it is more than an option, a variable or a format of `printf`.
    fn is_literal(&self) -> bool {
        let unquoted = without_wildcard(&self.text).trim_matches(['"', '\'']);
        let is_a_name =
            |name: &str| name.chars().all(|it| it.is_ascii_alphanumeric() || "_{}".contains(it));
        let is_a_variable =
            unquoted.strip_prefix('$').is_some_and(is_a_name) && !self.text.starts_with('\'');
        !is_a_variable && !["", "-e", "-n", "%s", "%s\\n"].contains(&unquoted)
    }
}

fn after_options<'w, 'a>(words: &'w [Word<'a>]) -> impl Iterator<Item = &'w Word<'a>> {
    OPTIONS.iter().flat_map(move |(option, programs)| {
        let pairs = words.windows(2).skip_while(|pair| !programs.contains(&name_of(&pair[0].text)));
        let values = pairs.filter(|pair| pair[0].text == *option).map(|pair| &pair[1]);
        values.filter(|word| word.is_literal())
    })
}

fn reads_a_password(words: &[Word<'_>]) -> bool {
    let words = || words.iter().map(|word| without_wildcard(&word.text));
    let of_sudo = words().skip_while(|word| name_of(word) != "sudo").skip(1);
    let reads_its_input = |option: &str| option == "--stdin" || option.contains('S');
    words().any(|word| READERS.contains(&word))
        || of_sudo.take_while(|word| word.starts_with('-')).any(reads_its_input)
}

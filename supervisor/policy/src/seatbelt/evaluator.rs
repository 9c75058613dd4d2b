//! For tests: what a profile allows, in the part of Seatbelt's language that pinfold writes.
//!
//! Anything outside that part panics, so that a misspelt operation or filter cannot pass.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use super::Composed;

/// Each is in a profile of Apple's, or in one that is known to work.
const OPERATIONS: &str = "default appleevent-send file-clone file-ioctl file-link file-read* \
    file-read-data file-read-metadata file-write* file-write-acl file-write-create file-write-data \
    file-write-flags file-write-unlink iokit-open ipc-posix-sem ipc-posix-shm* job-creation lsopen \
    mach-lookup network-bind network-inbound network-outbound nvram* process-exec process-fork \
    process-info* pseudo-tty signal sysctl-read sysctl-write system-fcntl system-socket \
    user-preference-write";

/// `(deny default)` leaves these operations allowed.
const OUTSIDE_DEFAULT: [&str; 4] =
    ["file-clone", "file-link", "process-info-pidinfo", "system-fcntl"];

#[derive(Debug, PartialEq)]
enum Term {
    Word(String),
    Text(String),
    List(Vec<Term>),
}

struct Rule {
    allows: bool,
    operations: Vec<String>,
    filters: Vec<Term>,
}

pub(super) struct Evaluator {
    rules: Vec<Rule>,
    parameters: BTreeMap<String, Vec<u8>>,
}

impl Evaluator {
    pub(super) fn new(profile: &Composed) -> Self {
        let mut terms = parse(&mut profile.text.chars().peekable(), false).into_iter();
        assert_eq!(terms.next(), parse(&mut "(version 1)".chars().peekable(), false).pop());
        let rule = |term: Term| {
            let Term::List(mut parts) = term else { panic!("not a rule: {term:?}") };
            let words = parts.iter().take_while(|part| matches!(part, Term::Word(_))).count();
            let filters = parts.split_off(words);
            let mut operations: Vec<String> = parts.iter().map(|part| word(part).into()).collect();
            let action = operations.remove(0);
            assert!(action == "allow" || action == "deny", "{action}");
            let is_known = |name: &String| OPERATIONS.split_whitespace().any(|known| known == name);
            assert!(!operations.is_empty() && operations.iter().all(is_known), "{operations:?}");
            Rule { allows: action == "allow", operations, filters }
        };
        let value = |(name, value): (&str, &OsStr)| (name.into(), value.as_encoded_bytes().into());
        let parameters = profile.parameters().map(value).collect();
        let evaluator = Self { rules: terms.map(rule).collect(), parameters };
        for filter in evaluator.rules.iter().flat_map(|rule| &rule.filters) {
            evaluator.matches(filter, b"");
        }
        evaluator
    }

    /// `subject` is a path, a name, `local ADDRESS` or `remote ADDRESS`. The answer must be the same
    /// whether the last rule wins, or the last for the narrowest operation.
    pub(super) fn allows(&self, operation: &str, subject: impl AsRef<OsStr>) -> bool {
        let subject = subject.as_ref().as_encoded_bytes();
        let narrowness = |name: &String| match name.strip_suffix('*') {
            _ if name == "default" => (!OUTSIDE_DEFAULT.contains(&operation)).then_some(0),
            Some(group) => operation.starts_with(group).then_some(1),
            None => (name == operation).then_some(2),
        };
        let applying: Vec<(u8, bool)> = (self.rules.iter())
            .filter_map(|rule| Some((rule.operations.iter().filter_map(narrowness).max()?, rule)))
            .filter(|(_, rule)| {
                rule.filters.is_empty() || rule.filters.iter().any(|f| self.matches(f, subject))
            })
            .map(|(narrowness, rule)| (narrowness, rule.allows))
            .collect();
        let [last, narrowest] = [applying.last(), applying.iter().max_by_key(|rule| rule.0)]
            .map(|rule| rule.is_none_or(|rule| rule.1));
        assert_eq!(last, narrowest, "{operation} {}", subject.escape_ascii());
        last
    }

    /// The kernel checks only the top of what is cloned or renamed, and all below it comes along. Returns the
    /// directory above `path` with which a session could take it elsewhere.
    pub(super) fn carrier_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().skip(1).find(|top| {
            self.allows("file-write-unlink", top)
                || (self.allows("file-read-data", top) && self.allows("file-clone", top))
        })
    }

    fn matches(&self, filter: &Term, subject: &[u8]) -> bool {
        let Term::List(parts) = filter else { panic!("not a filter: {filter:?}") };
        let inner =
            || parts[1..].iter().map(|part| self.matches(part, subject)).collect::<Vec<_>>();
        match (word(&parts[0]), &parts[1..]) {
            ("require-all", [_, _, ..]) => !inner().contains(&false),
            ("require-not", [_]) => !inner()[0],
            ("literal" | "global-name" | "sysctl-name" | "iokit-user-client-class", [name]) => {
                subject == self.text(name)
            }
            ("prefix" | "sysctl-name-prefix" | "ipc-posix-name-prefix", [start]) => {
                subject.starts_with(self.text(start))
            }
            ("subpath", [path]) => {
                let path = self.text(path);
                assert!(path.starts_with(b"/") && !path.ends_with(b"/"), "{}", path.escape_ascii());
                subject.strip_prefix(path).is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
            }
            (side @ ("local" | "remote"), [protocol, address]) if word(protocol) == "tcp" => {
                let named = [side.as_bytes(), b" ", self.text(address)].concat();
                named.strip_suffix(b"*").map_or(subject == named, |host| subject.starts_with(host))
            }
            ("target" | "socket-domain" | "fcntl-command", words) => {
                words.iter().any(|one| subject == word(one).as_bytes())
            }
            // A test's subject has no extension, and is no library's own service.
            ("extension" | "xpc-service-name" | "xpc-service-name-prefix", [Term::Text(_)]) => {
                false
            }
            _ => panic!("unknown filter: {filter:?}"),
        }
    }

    fn text<'a>(&'a self, term: &'a Term) -> &'a [u8] {
        match term {
            Term::Text(text) => text.as_bytes(),
            Term::List(parts) => match &parts[..] {
                [head, Term::Text(name)] if word(head) == "param" => &self.parameters[name],
                _ => panic!("not a parameter: {term:?}"),
            },
            Term::Word(_) => panic!("not a string: {term:?}"),
        }
    }
}

fn word(term: &Term) -> &str {
    if let Term::Word(word) = term { word } else { panic!("not a word: {term:?}") }
}

fn parse(text: &mut std::iter::Peekable<std::str::Chars<'_>>, is_nested: bool) -> Vec<Term> {
    let mut terms = Vec::new();
    while let Some(next) = text.next() {
        match next {
            ' ' | '\n' => {}
            ';' => drop(text.find(|&next| next == '\n')),
            '(' => terms.push(Term::List(parse(text, true))),
            ')' if is_nested => return terms,
            '"' => terms.push(Term::Text(text.by_ref().take_while(|&next| next != '"').collect())),
            _ => {
                let is_plain = |next: &char| next.is_ascii_alphanumeric() || "-_*".contains(*next);
                assert!(is_plain(&next), "unexpected {next:?}");
                let rest = std::iter::from_fn(|| text.next_if(is_plain));
                terms.push(Term::Word([next].into_iter().chain(rest).collect()));
            }
        }
    }
    assert!(!is_nested, "a list is not closed");
    terms
}

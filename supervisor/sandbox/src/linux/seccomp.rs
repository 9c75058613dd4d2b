//! Compiles the rules in `profiles/seccomp.toml`.
//!
//! A large filter takes milliseconds to install, so the launcher installs most rules once, and each
//! session inherits them. The kernel runs every filter and takes the strictest answer.

use std::collections::BTreeMap;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use serde::Deserialize;
use syscalls::Sysno;

type Error = Box<dyn std::error::Error>;

const RULES: &str = include_str!("../../../../profiles/seccomp.toml");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rules {
    known: String,
    deny: Vec<Denial>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Denial {
    stage: Stage,
    #[serde(default)]
    absent: bool,
    calls: Vec<String>,
    #[serde(default)]
    when: Vec<Test>,
    #[expect(dead_code, reason = "it is for readers, and a rule without one must not parse")]
    reason: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Stage {
    Launcher,
    Session,
    Root,
    RootSession,
    Reduced,
    Offline,
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Test {
    OneOf { argument: u8, one_of: Vec<u32> },
    NoneOf { argument: u8, none_of: Vec<u32> },
    AnyBit { argument: u8, any_bit: u32 },
}

/// Alternatives, in each of which every condition must hold.
type Alternatives = Vec<Vec<SeccompCondition>>;

pub(super) struct Filters {
    shared: Vec<BpfProgram>,
    own: Vec<BpfProgram>,
}

impl Filters {
    pub(super) fn compile(for_root: bool) -> Result<Self, Error> {
        let rules: Rules = toml::from_str(RULES)?;
        let at = |stage: Stage, root_stage: Stage| -> Vec<&Denial> {
            let applies =
                |rule: &&Denial| rule.stage == stage || (for_root && rule.stage == root_stage);
            rules.deny.iter().filter(applies).collect()
        };
        let mut shared = at(Stage::Launcher, Stage::Root);
        let own = at(Stage::Session, Stage::RootSession);

        // The first filter gives ENOSYS to all that it does not list, so it serves for these too.
        let absent: Vec<&Denial> = shared.extract_if(.., |rule| rule.absent).collect();
        let known = rules.known.split_ascii_whitespace();
        let known =
            known.filter(|name| !absent.iter().any(|rule| rule.calls.iter().any(|c| c == name)));
        let known = numbers(known).map(|number| (number, Vec::new())).collect();
        let first = program(known, errno(libc::ENOSYS), SeccompAction::Allow)?;
        Ok(Self { shared: [vec![first], denials(&shared)?].concat(), own: denials(&own)? })
    }

    pub(super) fn install_shared(&self) -> Result<(), seccompiler::Error> {
        self.shared.iter().try_for_each(|filter| seccompiler::apply_filter(filter))
    }

    /// Compiled only now, since few machines need them.
    pub(super) fn install_reduced(&self, is_online: bool) -> Result<(), Error> {
        let rules: Rules = toml::from_str(RULES)?;
        self.install_own()?;
        for stage in [Stage::Reduced].into_iter().chain((!is_online).then_some(Stage::Offline)) {
            let rules: Vec<&Denial> =
                rules.deny.iter().filter(|rule| rule.stage == stage).collect();
            denials(&rules)?.iter().try_for_each(|filter| seccompiler::apply_filter(filter))?;
        }
        Ok(())
    }

    pub(super) fn install_own(&self) -> Result<(), seccompiler::Error> {
        self.own.iter().try_for_each(|filter| seccompiler::apply_filter(filter))
    }
}

/// One filter for each error number that the rules give.
fn denials(rules: &[&Denial]) -> Result<Vec<BpfProgram>, Error> {
    let mut by_errno: BTreeMap<i32, BTreeMap<i64, Vec<SeccompRule>>> = BTreeMap::new();
    for rule in rules {
        let mut alternatives: Alternatives = vec![Vec::new()];
        for test in &rule.when {
            let further = test.alternatives()?;
            let both =
                alternatives.iter().flat_map(|a| further.iter().map(move |b| [&a[..], b].concat()));
            alternatives = both.collect();
        }
        // To seccompiler, no rule at all means always.
        let chain = alternatives.into_iter().filter(|all| !all.is_empty()).map(SeccompRule::new);
        let chain = chain.collect::<Result<Vec<_>, _>>()?;
        let calls =
            by_errno.entry(if rule.absent { libc::ENOSYS } else { libc::EPERM }).or_default();
        for number in numbers(rule.calls.iter().map(String::as_str)) {
            let earlier = calls.remove(&number);
            if earlier.as_ref().is_some_and(|earlier| earlier.is_empty() || chain.is_empty()) {
                return Err(
                    format!("a rule for system call {number} makes another pointless").into()
                );
            }
            calls.insert(number, [earlier.unwrap_or_default(), chain.clone()].concat());
        }
    }
    let filter = |(number, calls)| program(calls, SeccompAction::Allow, errno(number));
    by_errno.into_iter().map(filter).collect()
}

impl Test {
    fn alternatives(&self) -> Result<Alternatives, seccompiler::BackendError> {
        let compare = |argument: u8, how: SeccompCmpOp, value: u32| {
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, how, value.into())
        };
        match *self {
            Self::OneOf { argument, ref one_of } => one_of
                .iter()
                .map(|&value| Ok(vec![compare(argument, SeccompCmpOp::Eq, value)?]))
                .collect(),
            Self::NoneOf { argument, ref none_of } => {
                let all = none_of.iter().map(|&value| compare(argument, SeccompCmpOp::Ne, value));
                Ok(vec![all.collect::<Result<_, _>>()?])
            }
            Self::AnyBit { argument, any_bit } => (0..u32::BITS)
                .map(|shift| 1 << shift)
                .filter(|bit| any_bit & bit != 0)
                .map(|bit| Ok(vec![compare(argument, SeccompCmpOp::MaskedEq(bit.into()), bit)?]))
                .collect(),
        }
    }
}

fn numbers<'a>(names: impl Iterator<Item = &'a str>) -> impl Iterator<Item = i64> {
    names.filter_map(|name| name.parse::<Sysno>().ok()).map(|call| call.id().into())
}

fn errno(number: i32) -> SeccompAction {
    SeccompAction::Errno(number as u32)
}

fn program(
    calls: BTreeMap<i64, Vec<SeccompRule>>,
    otherwise: SeccompAction,
    listed: SeccompAction,
) -> Result<BpfProgram, Error> {
    let architecture = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(calls, otherwise, listed, architecture)?.try_into()?)
}

#[cfg(test)]
#[path = "seccomp_tests.rs"]
mod tests;

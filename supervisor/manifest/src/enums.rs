//! The closed vocabularies of the schema.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// An enumeration that a manifest spells by name.
pub(crate) trait Keyword: Copy + 'static {
    const WHAT: &str;
    const NAMES: &[&str];
    const ALL: &[Self];
}

macro_rules! enums {
    ($($(#[$about:meta])* $seen:vis $name:ident, $what:literal: $($word:ident)+;)+) => {$(
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        $seen enum $name { $($word),+ }

        impl Keyword for $name {
            const WHAT: &str = $what;
            const NAMES: &[&str] = &[$(stringify!($word)),+];
            const ALL: &[Self] = &[$(Self::$word),+];
        }

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(Self::NAMES[*self as usize])
            }
        }
    )+};
}

enums! {
    pub ActionType, "action type": Read Write Patch Command Pty Mcp Web Memory;
    pub SideEffect, "side effect":
        None Read FilesystemWrite PersistentWrite Process Network Credential Memory External;
    /// Whether a session has taken in untrusted content.
    pub Taint, "taint": Clean Tainted;
    /// What a root allows, from the widest to the strictest.
    pub Access, "access": ReadWrite Read Ask Deny;
    pub DataClass, "data class": Public Workspace Secret Credential Generated External;
    pub(crate) Trust, "trust level": Trusted SemiTrusted Untrusted Derived;
    pub(crate) ActorKind, "kind of actor": User Model Subagent McpServer ShellWorker;
    pub(crate) Role, "role": Target Command Credential Content Selector Control;
    /// What a transition policy may say, from the widest to the strictest.
    pub(crate) Ruling, "decision": Allow Ask Deny;
}

impl SideEffect {
    /// Whether it could carry something out of the session, which taint forbids.
    pub(crate) fn is_a_way_out(self) -> bool {
        use SideEffect::*;
        matches!(self, Network | External | Credential | Memory | PersistentWrite)
    }

    pub(crate) fn writes(self) -> bool {
        matches!(self, Self::FilesystemWrite | Self::PersistentWrite)
    }
}

/// The answer to a call, from the widest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Verdict {
    Allow,
    Ask,
    Deny,
    Absent,
}

impl Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Allow => "ALLOW",
            Self::Ask => "ASK",
            Self::Deny => "DENY",
            Self::Absent => "ABSENT",
        })
    }
}

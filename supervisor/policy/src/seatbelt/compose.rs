//! Writing a profile's text. No path is in it: each travels as a parameter.
//!
//! In Seatbelt a later rule wins, but a rule for one operation also wins over one for its whole
//! group. So no rule here counts on its place: each grant carves its own holes out.

use std::ffi::{OsStr, OsString};
use std::fmt::{self, Display};
use std::path::Path;

use super::{PARTS, Seatbelt, Zone};
use crate::Access;
use crate::os_text::OsText;

/// Seatbelt compiles the paths of a rule into one object, of 64 KiB at most.
const MOST_IN_A_RULE: usize = 32;

/// A profile, ready for the kernel. It displays with its parameters as comments.
#[derive(Debug, Default)]
pub struct Composed {
    pub text: String,
    parameters: Vec<(String, OsString)>,
}

impl Seatbelt {
    /// `mark` is the Mach name by which the session's processes are known.
    pub fn compose(&self, mark: &str) -> Composed {
        let mut profile = Composed::default();
        profile.parameters.push(("MARK".into(), mark.into()));
        profile.parameters.extend(self.proxy.map(|port| ("PROXY".into(), local(port))));
        let is_used = |name: &str| match name {
            "base" => true,
            "network" => self.proxy.is_some(),
            _ => self.parts.iter().any(|part| part == name),
        };
        let parts = PARTS.iter().filter(|(name, _)| is_used(name)).map(|(_, text)| *text);
        profile.text = parts.collect::<Vec<_>>().join("\n");

        profile.heading("The ports on which it may listen, and those that other programs have.");
        for &port in &self.ports {
            let address = profile.parameter(&local(port));
            profile.rule("allow network-bind network-inbound", &[format!("(local tcp {address})")]);
            profile.rule("allow network-outbound", &[format!("(remote tcp {address})")]);
        }
        for &port in &self.closed_ports {
            let address = profile.parameter(&local(port));
            profile.rule("deny network-bind network-inbound", &[format!("(local tcp {address})")]);
            profile.rule("deny network-outbound", &[format!("(remote tcp {address})")]);
        }
        profile.heading("The way to its files.");
        profile.literals("allow file-read-metadata", &self.waypoints);
        profile.literals("allow file-read-data", &self.listable);
        profile.heading("What it reads and runs.");
        self.grant(&mut profile, "allow file-read* file-clone process-exec", Access::Read);
        profile.heading("What it writes.");
        self.grant(&mut profile, "allow file-write* file-link", Access::Write);
        profile.heading("Where it has Unix sockets.");
        for place in self.sockets.iter().map(|place| Path::new(&place.0)) {
            let zone = Zone { path: place.into(), is_prefix: false, access: None };
            let filter = self.carve(&mut profile, &zone, Access::Read);
            profile.rule("allow network-bind network-inbound network-outbound", &[filter]);
        }
        profile.heading("Nothing is moved out from under a rule, or into the place of one.");
        profile.literals("deny file-write-unlink file-clone", &self.pinned);
        profile.literals("deny file-write-create", &self.barred);
        profile.heading(
            "Nothing is locked, so that a change can be held. Python sets flags on every copy.",
        );
        profile.text.push_str("(deny file-write-acl)\n");
        for git in self.pinned.iter().filter(|path| Path::new(&path.0).ends_with(".git")) {
            let filter = format!("(subpath {})", profile.parameter(&git.0));
            profile.rule("deny file-write-flags", &[filter]);
        }
        profile
    }

    fn grant(&self, profile: &mut Composed, head: &str, access: Access) {
        let begins =
            |zone: &&Zone| zone.access >= Some(access) && self.access_around(zone) < Some(access);
        for zone in self.zones.iter().filter(begins) {
            let filter = self.carve(profile, zone, access);
            profile.rule(head, &[filter]);
        }
    }

    /// A filter for `zone`, less the zones in it where `access` ends.
    fn carve(&self, profile: &mut Composed, zone: &Zone, access: Access) -> String {
        let ends = |inner: &&Zone| {
            zone.holds(&inner.path)
                && inner.access < Some(access)
                && self.access_around(inner) >= Some(access)
        };
        let whole = profile.filter(zone);
        let holes = self.zones.iter().filter(ends);
        let holes: String =
            holes.map(|hole| format!("\n    (require-not {})", profile.filter(hole))).collect();
        if holes.is_empty() { whole } else { format!("(require-all {whole}{holes})") }
    }
}

/// Seatbelt takes no other host than this one and `*`.
fn local(port: u16) -> OsString {
    format!("localhost:{port}").into()
}

impl Composed {
    pub fn parameters(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        self.parameters.iter().map(|(name, value)| (name.as_str(), value.as_os_str()))
    }

    fn parameter(&mut self, value: &OsStr) -> String {
        let known = self.parameters.iter().position(|(_, known)| known == value);
        let index = known.unwrap_or_else(|| {
            self.parameters.push((format!("P{}", self.parameters.len()), value.into()));
            self.parameters.len() - 1
        });
        format!("(param \"{}\")", self.parameters[index].0)
    }

    fn filter(&mut self, zone: &Zone) -> String {
        let kind = if zone.is_prefix { "prefix" } else { "subpath" };
        format!("({kind} {})", self.parameter(zone.path.as_os_str()))
    }

    fn heading(&mut self, words: &str) {
        self.text += &format!("\n;; {words}\n");
    }

    /// A rule with no filter would apply everywhere, so none is written for an empty list.
    fn literals(&mut self, head: &str, paths: &[OsText]) {
        for some in paths.chunks(MOST_IN_A_RULE) {
            let literal = |path: &OsText| format!("(literal {})", self.parameter(&path.0));
            let filters: Vec<String> = some.iter().map(literal).collect();
            self.rule(head, &filters);
        }
    }

    fn rule(&mut self, head: &str, filters: &[String]) {
        self.text += &format!("({head}\n  {})\n", filters.join("\n  "));
    }
}

impl Display for Composed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n;; Parameters", self.text)?;
        // As `Debug` escapes it, no name can end the comment.
        self.parameters().try_for_each(|(name, value)| write!(f, "\n;; {name} = {value:?}"))
    }
}

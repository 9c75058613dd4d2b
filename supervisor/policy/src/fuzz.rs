//! Fuzzes the readers of profiles, and of hosts, destinations and rules.

use pinfold_fuzz::{Target, texts};

use crate::network::{Destination, Host, HostRule, Mode, Network};
use crate::profile::ProfileFile;
use crate::{Origin, document, is_printable};

pub const PROFILE: Target = Target { name: "profile", seeds: profiles, check: check_profile };
pub const HOST: Target = Target { name: "host", seeds: hosts, check: check_host };

fn profiles() -> Vec<Vec<u8>> {
    texts(&[
        include_str!("../../../profiles/add-ons/github.toml"),
        include_str!("../../../profiles/examples/bedrock.toml"),
        "extends = 'claude'\n[files]\nhide = ['a/*.yml', '~/b', '$HOME/c']\nprotect = ['d']\n",
        "[network]\nmode = \"off\"\nallow = [\"*.example.com:22\"]\n[env]\npass = [\"A_*\"]\n",
        "[limits]\nmemory = '1.5G'\npids = 64\ncpus = 0.5\ntimeout = '1h 30m'\n",
        "\"no `such`\\u001b key\" = 1\n",
    ])
}

fn check_profile(input: &[u8]) {
    match document::parse::<ProfileFile>(".pinfold.toml", input) {
        // What `profile show` prints is a profile, and the same one.
        Ok(file) => {
            let written = |file| toml::to_string(file).expect("a profile can be written");
            let again = document::parse("shown", written(&file).as_bytes());
            assert_eq!(written(&again.expect("and read again")), written(&file));
        }
        Err(refusal) => assert_printable(&(refusal.cause + &refusal.fix)),
    }
}

fn hosts() -> Vec<Vec<u8>> {
    texts(&[
        "Example.COM.:443",
        "*.example.org",
        "ssh://git@git.example.com/",
        "bücher.example.com",
        "xn--bcher-kva.example.com",
        "0x7f.1:80",
        "[::ffff:127.0.0.1]:8080",
        "localhost:5432",
    ])
}

/// Each has one spelling, which means the same to the next reader.
fn check_host(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    match text.parse::<Host>() {
        Ok(host) => assert_eq!(host.to_string().parse(), Ok(host)),
        Err(why) => assert_printable(&why),
    }
    match text.parse::<HostRule>() {
        Ok(rule) => assert_eq!(rule.to_string().parse(), Ok(rule)),
        Err(why) => assert_printable(&why),
    }
    match Destination::parse(&text, 443) {
        Ok(destination) => check_destination(&destination),
        Err(why) => assert_printable(&why),
    }
}

fn check_destination(destination: &Destination) {
    let shown = destination.to_string();
    assert_eq!(Destination::parse(&shown, 1).as_ref(), Ok(destination));
    let allows = |rule: &str| {
        let origin = Origin::Option("--allow-host");
        let rules = vec![(rule.parse().expect("a rule"), origin.clone())];
        Network { mode: Mode::Allowlist, mode_origin: origin, rules, intranet: Vec::new() }
            .decide(destination)
            .is_some()
    };
    assert_eq!(allows("*.example.org:443"), shown.ends_with(".example.org:443"));
    assert_eq!(allows("example.com:443"), shown == "example.com:443");
}

fn assert_printable(text: &str) {
    assert!(text.chars().all(is_printable), "{text:?}");
}

#[test]
fn profiles_survive_mutation() {
    PROFILE.try_mutants(2000);
}

#[test]
fn hosts_survive_mutation() {
    HOST.try_mutants(5000);
}

//! Where a session may connect, and how its programs find the way.

use std::path::Path;

use pinfold_egress::{PROXY, Proxies, Publication, RESOLVER};
use pinfold_policy::network::{Destination, Host, HostRule, Mode, Network};
use pinfold_policy::profile::Profile;
use pinfold_policy::{CeilingRequest, FsCache, Origin, Refusal, Variables, View, printable};
use pinfold_protocol::Options;

use super::Site;
use crate::repository::Memory;

/// The caller's values of these are the worker's to use, and may hold a password.
pub(super) const VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];

pub(crate) fn parse_rule(text: &str) -> Result<HostRule, Refusal> {
    text.parse().map_err(|why| {
        let text = printable(&pinfold_policy::secrets::without_logins(text));
        Refusal::new(
            format!("cannot allow `{text}`: {why}"),
            "a rule is HOST, HOST:PORT or *.DOMAIN",
        )
    })
}

/// The hosts that the user allowed for good. One that the policy has since ruled out is no request
/// of this launch's, so it is left out with a notice.
pub(super) fn remembered(
    site: &Site,
    memory: &Memory,
    fs_cache: &FsCache<'_>,
    notices: &mut Vec<String>,
) -> Vec<(HostRule, Origin)> {
    let hosts = memory
        .allowed_hosts
        .iter()
        .map(|rule| (rule.clone(), Origin::Option("pinfold allow --always")));
    let is_allowed = |host: &(HostRule, Origin)| {
        let judged = site.ceiling.judge(
            &CeilingRequest { hosts: vec![host.clone()], ..CeilingRequest::default() },
            &site.caller,
            fs_cache,
        );
        judged
            .map_err(|refusal| notices.push(format!("{}, so it is left out", refusal.cause)))
            .is_ok()
    };
    hosts.filter(is_allowed).collect()
}

pub(super) fn network(
    profile: &Profile,
    options: &Options,
    remembered: Vec<(HostRule, Origin)>,
) -> Result<Network, Refusal> {
    let written =
        profile.last(|file| file.network.mode).map(|(mode, origin)| (mode, origin.clone()));
    let typed = options.network.map(|mode| (mode, Origin::Option("--network")));
    let (mode, mode_origin) =
        typed.or(written).unwrap_or((Mode::Off, Origin::Automatic("the default")));
    if mode == Mode::Off && !options.allow_host.is_empty() {
        return Err(Refusal::new(
            format!("--allow-host would do nothing: the network is off ({mode_origin})"),
            "add --network allowlist",
        ));
    }

    let mut rules: Vec<_> =
        profile.each(|file| &file.network.allow).map(|(r, o)| (r.clone(), o.clone())).collect();
    for (route, origin) in profile.each(|file| &file.routes) {
        rules.push((parse_rule(&format!("{}:443", route.host))?, origin.clone()));
    }
    rules.extend(remembered);
    for text in &options.allow_host {
        rules.push((parse_rule(text)?, Origin::Option("--allow-host")));
    }
    Ok(Network { mode, mode_origin, rules })
}

pub(super) fn publications(
    options: &Options,
    network: &Network,
) -> Result<Vec<Publication>, Refusal> {
    let check = |text: &String| {
        let publication = Publication::parse(text)?;
        let port = publication.port();
        match network.decide(&Destination { host: Host::localhost(), port }) {
            None => Ok(publication),
            Some(_) => Err(Refusal::new(
                format!(
                    "cannot publish port {port}: in the session, it leads to the host's own {port}"
                ),
                format!("publish another port, or do not allow localhost:{port}"),
            )),
        }
    };
    options.publish.iter().map(check).collect()
}

/// The proxies that the caller's variables name.
pub(super) fn proxies(setting: &dyn Fn(&str) -> Option<String>) -> Vec<HostRule> {
    let named = VARIABLES[..3]
        .iter()
        .filter_map(|name| setting(&name.to_lowercase()).or_else(|| setting(name)));
    let authority = |url: String| {
        Some(url.rsplit('@').next()?.rsplit("://").next()?.split('/').next()?.to_owned())
    };
    named
        .filter_map(authority)
        .filter_map(|named| Destination::parse(&named, 80).ok())
        .map(|found| HostRule::from(&found))
        .collect()
}

/// Points the session at the worker. Returns the proxies that the worker itself must use.
pub(super) fn add(
    view: &mut View<'_>,
    setting: &dyn Fn(&str) -> Option<String>,
    variables: &mut Variables,
) -> Proxies {
    let origin = Origin::Automatic("names are resolved by the worker");
    let system = rustix::system::uname();
    let machine = system.nodename().to_string_lossy();
    // An entry of the host's would send a program to an address where nothing listens.
    let hosts = format!("127.0.0.1 localhost\n::1 localhost ip6-localhost\n127.0.0.1 {machine}\n");
    view.replace_system_file(Path::new("/etc/hosts"), hosts.into(), &origin);
    let resolver = format!("nameserver {}\n", RESOLVER.ip());
    view.replace_system_file(Path::new("/etc/resolv.conf"), resolver.into(), &origin);

    let (proxy, direct) = (
        format!("http://{PROXY}"),
        format!("localhost,.localhost,127.0.0.1,0.0.0.0,::1,{machine}"),
    );
    for (name, value) in [("HTTP_PROXY", &proxy), ("HTTPS_PROXY", &proxy), ("NO_PROXY", &direct)] {
        variables
            .extend([name.into(), name.to_lowercase()].map(|name| (name.into(), value.into())));
    }
    variables.retain(|name, _| !name.eq_ignore_ascii_case("ALL_PROXY"));
    Proxies::new(setting)
}

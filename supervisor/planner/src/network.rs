//! Where a session may connect, and how its programs find the way.

use std::path::Path;

use pinfold_egress::{PROXY, Proxies, Publication, RESOLVER};
use pinfold_policy::network::{Destination, Host, HostName, HostRule, Mode, Network};
use pinfold_policy::profile::Profile;
use pinfold_policy::{Origin, Refusal, Variables, View, printable};
use pinfold_protocol::Options;

use crate::settings::Settings;

/// The origin of a host that is allowed once a session is running.
pub const ALLOWED_LATER: Origin = Origin::Option("pinfold allow");

/// The caller's values of these are the worker's to use, and may hold a password.
pub(crate) const VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];

pub fn parse_rule(text: &str) -> Result<HostRule, Refusal> {
    text.parse().map_err(|why| {
        if text.starts_with(['/', '~']) || text.starts_with("./") || text.starts_with("../") {
            let cause = format!("cannot allow `{}` as a host: it is a path", printable(text));
            return Refusal::new(cause, "name a path with --read or --write");
        }
        let text = printable(&pinfold_policy::secrets::without_logins(text));
        Refusal::new(
            format!("cannot allow `{text}`: {why}"),
            "a rule is HOST, HOST:PORT or *.DOMAIN",
        )
    })
}

pub(crate) fn rules(
    profile: &Profile,
    routes: &[(&HostName, &Origin)],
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
    for (host, origin) in routes {
        rules.push((parse_rule(&format!("{host}:443"))?, (*origin).clone()));
    }
    rules.extend(remembered);
    for text in &options.allow_host {
        rules.push((parse_rule(text)?, Origin::Option("--allow-host")));
    }
    let intranet = profile.each(|file| &file.network.intranet);
    let intranet = intranet.map(|((names, ranges), _)| (names.clone(), ranges.clone())).collect();
    Ok(Network { mode, mode_origin, rules, intranet })
}

pub(crate) fn publications(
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

/// A rule with no port would stand for both of the usual ones.
pub(crate) fn rule_for_only(destination: &Destination) -> HostRule {
    destination.to_string().parse().unwrap_or_else(|_| HostRule::from(destination))
}

/// Points the session at the worker. Returns the proxies that the worker itself must use.
pub(crate) fn point_at_the_worker(
    view: &mut View<'_>,
    settings: &Settings<'_>,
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

    let proxy = format!("http://{PROXY}");
    let direct = format!("localhost,.localhost,127.0.0.1,0.0.0.0,::1,{machine}");
    for (name, value) in [("HTTP_PROXY", &proxy), ("HTTPS_PROXY", &proxy), ("NO_PROXY", &direct)] {
        variables
            .extend([name.into(), name.to_lowercase()].map(|name| (name.into(), value.into())));
    }
    variables.retain(|name, _| !name.eq_ignore_ascii_case("ALL_PROXY"));
    Proxies::new(|name: &str| settings.get(name))
}

//! What the record and the audit log say of a session's plan.

use pinfold_policy::network::Network;
use pinfold_policy::os_text::OsText;
use pinfold_policy::{Access, Content, Entry, Origin, Plan, Role};
use pinfold_protocol::{Options, Outline};

pub(super) fn of(plan: &Plan, network: &Network) -> Outline {
    let paths = |is: fn(&Content) -> bool| {
        plan.view
            .iter()
            .filter(|entry| is(&entry.content))
            .map(|entry| OsText::from(&entry.at))
            .collect()
    };
    Outline {
        read: paths(
            |content| matches!(content, Content::Host(bind) if bind.access == Access::Read),
        ),
        write: paths(
            |content| matches!(content, Content::Host(bind) if bind.access == Access::Write && bind.role != Role::Home),
        ),
        hidden: paths(|content| matches!(content, Content::Hidden(_))),
        network: network.mode,
        hosts: network.rules.iter().map(|(rule, _)| rule.to_string()).collect(),
        variables: plan.command.environment.keys().cloned().collect(),
    }
}

/// What a person added to the built-in profiles, each as the option that would give it.
pub(super) fn grants(plan: &Plan, network: &Network, options: &Options) -> Vec<String> {
    let path = |entry: &Entry| match &entry.content {
        Content::Host(bind) if bind.role == Role::Granted => {
            let option = if bind.access == Access::Write { "write" } else { "read" };
            Some(format!("--{option} {}", entry.at.display()))
        }
        _ => None,
    };
    let hosts = network.rules.iter().filter(|(_, origin)| !matches!(origin, Origin::BuiltIn(_)));
    let texts = |option: &'static str, values: &[OsText]| {
        values
            .iter()
            .map(move |value| format!("--{option} {}", value.0.display()))
            .collect::<Vec<_>>()
    };
    (plan.view.iter().filter_map(path))
        .chain(network.mode_origin.is_deliberate().then(|| format!("--network {}", network.mode)))
        .chain(hosts.map(|(rule, _)| format!("--allow-host {rule}")))
        .chain(options.publish.iter().map(|port| format!("--publish {port}")))
        .chain(texts("with", &options.with))
        .chain(texts("secret-env", &options.secret_env))
        .chain(options.allow_reduced.then(|| "--allow-reduced".into()))
        .collect()
}

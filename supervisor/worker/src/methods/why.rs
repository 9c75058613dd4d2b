//! `pinfold why`: what the blueprint of a session says about one path or host.

use std::path::Path;

use pinfold_egress::USUAL_PORTS;
use pinfold_policy::network::{Destination, HostRule, Mode, Network};
use pinfold_policy::{
    Access, CeilingRequest, Content, Entry, FsCache, Origin, Refusal, Role, printable,
};
use pinfold_protocol::{Failure, Verdict, Why};
use pinfold_workspace::{HostFiles, Workspace};

use crate::Worker;
use crate::blueprint::{Blueprint, Site};
use crate::session::demand_for;

pub(super) fn explain(worker: &Worker, question: Why) -> Result<Verdict, Failure> {
    let fs_cache = FsCache::new(&HostFiles);
    let context = worker.context(question.context, question.options.workspace.as_ref());
    let site = Site::of(worker, &context, &question.options, &fs_cache)?;
    let memory = site.repository.recall().map_err(|error| site.repository.refusal(error))?;
    let mut blueprint = Blueprint::draw(&site, &question.options, &[], &[], &memory, &fs_cache)?;
    if !crate::seatbelt::IS_USED {
        Workspace::unprotect_hooks(&mut blueprint.view);
    }
    site.ceiling.judge(&blueprint.demand, &site.caller, &fs_cache)?;

    let (text, typed) = (question.subject.0.to_string_lossy(), Path::new(&question.subject.0));
    let path = site.caller.absolute(typed, &site.caller.directory);
    let spelt_as_path =
        text.starts_with(['.', '~']) || text.contains('/') || !text.contains(['.', ':']);
    if !text.contains("://")
        && text != "localhost"
        && (spelt_as_path || fs_cache.status(&path).is_ok())
    {
        let mut verdict = about_path(&path, &blueprint.view, &site, &fs_cache);
        let scope = blueprint.scope(&site, &fs_cache);
        if verdict.access.as_deref() == Some("write") && scope.lists(&fs_cache.locate(&path)) {
            verdict.reason += "; it runs outside, so a change that could run something is held";
        }
        Ok(crate::seatbelt::qualify(verdict, &path, &blueprint, &site, &fs_cache)?)
    } else {
        let verdict = about_host(&text, &blueprint.egress.network, &site, &fs_cache)?;
        let is_model = blueprint
            .profile
            .routes()
            .iter()
            .any(|(route, _)| route.model && verdict.subject == format!("{}:443", route.host));
        Ok(
            match blueprint.governance.is_some_and(|governance| governance.is_offline())
                && !is_model
            {
                true => Verdict {
                    allowed: false,
                    reason: "the manifest closes the network".into(),
                    fix: None,
                    ..verdict
                },
                false => verdict,
            },
        )
    }
}

fn about_path(path: &Path, view: &[Entry], site: &Site, fs_cache: &FsCache<'_>) -> Verdict {
    let real = fs_cache.locate(path);
    let shown = site.caller.show(&real);
    let deciding = |path: &Path| view.iter().rfind(|entry| path.starts_with(&entry.at));
    // A copy stands where the link to the original is.
    let copy = deciding(path).filter(|entry| matches!(entry.content, Content::Text(_)));
    let demand = CeilingRequest {
        paths: vec![(real.clone(), Origin::Option("--read"))],
        ..CeilingRequest::default()
    };
    let objection =
        site.ceiling.judge(&demand, &site.caller, fs_cache).err().map(|refusal| refusal.cause);
    let grant = |option: &str| match objection.as_deref().or(site.places.objection_to_grant(&real))
    {
        Some(why) => format!("nothing can grant it: {why}"),
        None => format!("{option} {shown}"),
    };
    let (access, reason, fix) = match copy.or(deciding(&real)) {
        None => (None, "no rule shows it".into(), Some(grant("--read"))),
        Some(Entry { content, origin, at }) => {
            let source = origin.as_ref().map(Origin::to_string).unwrap_or_default();
            let by = format!("{}: {source}", site.caller.show(at));
            match content {
                Content::Host(bind) if bind.role == Role::Home => (
                    None,
                    "no rule shows it; a session has a private home".into(),
                    Some(grant("--read")),
                ),
                Content::Host(bind) if bind.access == Access::Write => (Some("write"), by, None),
                Content::Host(_) => (Some("read"), by, Some(grant("--write"))),
                Content::Text(_) | Content::EditableText(_) => {
                    (Some("read"), format!("{by}; the session reads a copy"), None)
                }
                Content::Hidden(_)
                    if objection.is_none() && matches!(origin, Some(Origin::File(_))) =>
                {
                    (
                        None,
                        format!("hidden by {by}"),
                        Some(format!("remove it from `hide` in {source}")),
                    )
                }
                Content::Hidden(_) => (None, format!("hidden by {by}"), Some(grant("--read"))),
                Content::Scratch | Content::Link(_) => (None, by, Some(grant("--read"))),
            }
        }
    };
    Verdict {
        subject: shown,
        allowed: access.is_some(),
        access: access.map(String::from),
        reason,
        fix,
    }
}

fn about_host(
    text: &str,
    network: &Network,
    site: &Site,
    fs_cache: &FsCache<'_>,
) -> Result<Verdict, Refusal> {
    let (scheme, rest) = text.trim().split_once("://").unwrap_or(("", text.trim()));
    let authority =
        rest.split(['/', '?', '#']).next().and_then(|authority| authority.rsplit('@').next());
    let port = match scheme.to_ascii_lowercase().as_str() {
        "http" => 80,
        "ssh" => 22,
        _ => 443,
    };
    let destination = Destination::parse(authority.unwrap_or_default(), port).map_err(|why| {
        Refusal::new(
            format!("cannot ask about `{}`: {why}", printable(rest)),
            "write HOST[:PORT], or ./PATH",
        )
    })?;
    let (rule, origin) = (HostRule::from(&destination), &network.mode_origin);
    let permit = network.decide(&destination);
    let (reason, fix) = match permit.as_ref().map(|permit| &permit.rule) {
        Some(Some((rule, origin))) => (format!("{rule}: {origin}"), None),
        Some(None) => {
            let only = if USUAL_PORTS.contains(&destination.port) {
                ""
            } else {
                "; on this port, only through the proxy"
            };
            (
                format!("the network is public ({origin}), if its address is a public one{only}"),
                None,
            )
        }
        None if network.mode == Mode::Off => (
            format!("the network is off ({origin})"),
            Some(format!("--network allowlist --allow-host {rule}")),
        ),
        None => (
            "no rule allows it".into(),
            Some(format!("--allow-host {rule}, or pinfold allow --always {rule}")),
        ),
    };
    let objection = site.ceiling.judge(&demand_for(&rule), &site.caller, fs_cache).err();
    let fix =
        fix.map(|fix| objection.map_or(fix, |refusal| format!("nothing can: {}", refusal.cause)));
    Ok(Verdict {
        subject: destination.to_string(),
        allowed: permit.is_some(),
        access: None,
        reason,
        fix,
    })
}

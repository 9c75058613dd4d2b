//! `pinfold why`: what the spec of a session says about one path or host.

use std::ffi::OsStr;
use std::path::Path;

use pinfold_egress::USUAL_PORTS;
use pinfold_policy::network::{Destination, HostRule, Mode};
use pinfold_policy::{
    Access, CeilingRequest, Content, Entry, FsCache, Origin, Refusal, Role, printable,
};
use pinfold_protocol::{Failure, Options, Verdict};
use pinfold_workspace::autorun::{self, Reach, Route, Rule};
use pinfold_workspace::secret_files::MASKED;

use crate::context::RequestContext;
use crate::network::ALLOWED_LATER;
use crate::plan::plan;
use crate::request::{Machine, Request};
use crate::spec::{Isolation, SessionSpec};

/// Whether a session with these options could reach `subject`, and why.
pub fn explain(
    context: &RequestContext,
    options: &Options,
    subject: &OsStr,
    machine: Machine,
    fs_cache: &FsCache<'_>,
) -> Result<Verdict, Failure> {
    let spec = plan(context, Request::without_a_command(options), machine, fs_cache)?;
    context.judge(&spec.ceiling_request, fs_cache)?;

    let text = subject.to_string_lossy();
    let path = context.caller.absolute(Path::new(subject), &context.caller.directory);
    let looks_like_a_path =
        text.starts_with(['.', '~']) || text.contains('/') || !text.contains(['.', ':']);
    if !text.contains("://")
        && text != "localhost"
        && (looks_like_a_path || fs_cache.status(&path).is_ok())
    {
        let verdict = about_path(&path, &spec.view, context, fs_cache);
        return Ok(as_isolated(verdict, &fs_cache.locate(&path), &spec, context, fs_cache));
    }
    let verdict = about_host(&text, &spec, context, fs_cache)?;
    let of_the_model = spec.network.routes.iter().filter(|route| route.is_model);
    let is_model = of_the_model
        .flat_map(|route| route.alias.iter().chain([&route.host]))
        .any(|name| verdict.subject == format!("{name}:443"));
    if spec.manifest.is_some_and(|manifest| manifest.is_offline()) && !is_model {
        return Ok(Verdict {
            allowed: false,
            reason: "the manifest closes the network".into(),
            fix: None,
            ..verdict
        });
    }
    Ok(verdict)
}

/// Corrects what the view says of a real path, by how the session is kept from the host.
fn as_isolated(
    mut verdict: Verdict,
    real: &Path,
    spec: &SessionSpec,
    context: &RequestContext,
    fs_cache: &FsCache<'_>,
) -> Verdict {
    let layout = match &spec.isolation {
        Isolation::NoNamespaces(layout) => Some(layout),
        Isolation::Direct { .. } | Isolation::Review => None,
    };
    if layout
        .is_some_and(|layout| layout.reduction.unguarded.iter().any(|path| real.starts_with(path)))
    {
        let reason = "a session with no namespaces can neither hide nor guard it".into();
        return Verdict {
            allowed: true,
            access: Some("write".into()),
            reason,
            fix: None,
            ..verdict
        };
    }
    if let Isolation::Direct { layers } = &spec.isolation
        && spec.secret_files.iter().any(|file| file.is_editable && file.path == real)
        && layers.iter().any(|layer| layer.covers(real))
    {
        verdict.access = Some("write".into());
    }
    if let Some(seatbelt) = layout.and_then(|layout| layout.seatbelt.as_ref()) {
        if spec.secret_files.iter().any(|file| file.path == real)
            && seatbelt.denies(Access::Read, real)
        {
            let reason = "it holds secrets, and on macOS there are no stand-ins".into();
            let fix = Some(format!("--read {}", verdict.subject));
            return Verdict { allowed: false, access: None, reason, fix, ..verdict };
        }
        if spec
            .view
            .iter()
            .rfind(|it| real.starts_with(&it.at))
            .is_some_and(|it| it.content == Content::Scratch)
        {
            verdict.reason =
                "on macOS, a session has only the temporary directory in TMPDIR".into();
        }
    }
    if verdict.access.as_deref() != Some("write") {
        return verdict;
    }
    if let Some(seatbelt) = layout.and_then(|layout| layout.seatbelt.as_ref()) {
        let fix = Some(format!("make it, if it is absent; then --write {}", verdict.subject));
        if seatbelt.denies(Access::Read, real) {
            let reason = "on macOS, an untracked .env file is denied, present or not".into();
            return Verdict { allowed: false, access: None, reason, fix, ..verdict };
        }
        if seatbelt.denies(Access::Write, real) {
            let reason = "on macOS, an auto-run file is read-only".into();
            return Verdict { access: Some("read".into()), reason, fix, ..verdict };
        }
    }
    if matches!(spec.isolation, Isolation::Review)
        && context.workspace.directories().iter().any(|top| real.starts_with(top))
    {
        verdict.reason += "; the session changes a private copy, for you to review";
    } else {
        let scope = spec.scope(&spec.view, context, fs_cache);
        let route = autorun::route_now(&scope, &spec.survey, real);
        match route {
            Ok(Some(Route { reach: Reach::Named(file), rule, .. })) if !scope.lists(real) => {
                let held = match rule {
                    Rule::PackageScripts(_) => "a change to the scripts that it runs",
                    Rule::Recipes(_) => "a change to anything but the other recipes",
                    Rule::NotNew => "making it anew",
                    _ => "a change",
                };
                let file = context.caller.show(&file);
                verdict.reason += &format!("; {file} names it and runs outside, so {held} is held");
            }
            Ok(None) if !scope.lists(real) => {}
            Ok(_) => {
                verdict.reason += "; it runs outside, so a change that could run something is held";
            }
            Err(error) => verdict.reason += &format!("; no session can start: {error}"),
        }
    }
    verdict
}

/// By itself, the name of a command would read as advice to run it.
fn source(origin: &Origin) -> String {
    match origin {
        Origin::Option(command) if command.starts_with("pinfold ") => {
            format!("you have allowed it, as with `{command}`")
        }
        _ => origin.to_string(),
    }
}

fn about_path(
    path: &Path,
    view: &[Entry],
    context: &RequestContext,
    fs_cache: &FsCache<'_>,
) -> Verdict {
    let real = fs_cache.locate(path);
    let shown = context.caller.show(&real);
    let deciding = |path: &Path| view.iter().rfind(|entry| path.starts_with(&entry.at));
    // A copy stands where the link to the original is.
    let copy = deciding(path).filter(|entry| matches!(entry.content, Content::Text(_)));
    let request = CeilingRequest::of_path(&real, Origin::Option("--read"));
    let objection = context.judge(&request, fs_cache).err().map(|refusal| refusal.cause);
    let grant =
        |option: &str| match objection.as_deref().or(context.protected.objection_to_grant(&real)) {
            Some(why) => format!("nothing can grant it: {why}"),
            None => format!("{option} {shown}"),
        };
    let cache = view.iter().find(|entry| {
        entry.bind().is_some_and(|it| it.is_a_cache() && real.starts_with(&it.source))
    });
    let (access, reason, fix) = match copy.or(cache).or(deciding(&real)) {
        None => (None, "no rule shows it".into(), Some(grant("--read"))),
        Some(Entry { content, origin, at }) => {
            let source = origin.as_ref().map(source).unwrap_or_default();
            let by = format!("{}: {source}", context.caller.show(at));
            match content {
                Content::Host(bind) if bind.role == Role::Home => (
                    None,
                    "no rule shows it; a session has a private home".into(),
                    Some(grant("--read")),
                ),
                Content::Host(bind) if bind.access == Access::Write => (Some("write"), by, None),
                Content::Host(bind) if bind.is_a_cache() => (
                    Some("read"),
                    format!("{by}; what the session writes there lasts only until it ends"),
                    None,
                ),
                Content::Host(_) => (Some("read"), by, Some(grant("--write"))),
                Content::Text(_) if *origin == Some(MASKED) => {
                    (Some("read"), format!("{by}; for the real file: {}", grant("--read")), None)
                }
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
    spec: &SessionSpec,
    context: &RequestContext,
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
    let network = &spec.network.rules;
    let (rule, origin) = (HostRule::from(&destination), &network.mode_origin);
    let permit = network.decide(&destination);
    let (reason, fix) = match permit.as_ref().map(|permit| &permit.rule) {
        Some(Some((rule, origin))) => (format!("{rule}: {}", source(origin)), None),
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
        None => {
            let profile = printable(&spec.profile.name);
            let mut reason = format!("no rule allows it with the profile `{profile}`");
            if context.repo_state.load().is_ok_and(|it| it.declined_hosts.contains(&rule)) {
                reason += "; you said no to it in this project, so you are not asked again";
            }
            (reason, Some(format!("--allow-host {rule}, or pinfold allow --always {rule}")))
        }
    };
    let objection = context.judge(&CeilingRequest::of_host(&rule, ALLOWED_LATER), fs_cache).err();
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

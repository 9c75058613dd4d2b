//! The commands about the machine itself: `doctor`, `policy check`, and the D-Bus service.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use nix::unistd::User;
use pinfold_policy::{Account, Ceiling, FsCache, Refusal};
use pinfold_protocol::{Diagnose, Failure};
use pinfold_workspace::HostFiles;
use serde_json::json;

use crate::arguments::{Output, PolicyAction};
use crate::connect::{self, call};
use crate::say::table;

pub(crate) fn doctor(claude: bool, output: &Output) -> Result<u8, Failure> {
    let (diagnosis, _) = call(|context| Diagnose { context: Some(context), claude })?;
    let served = if diagnosis.daemon {
        "through pinfoldd"
    } else {
        "with a worker of your own, and no daemon"
    };
    let mut rows =
        vec![["ok".into(), "pinfold".into(), format!("{}, {served}", diagnosis.version)]];
    for check in &diagnosis.checks {
        let mark = if check.ok {
            "ok"
        } else if check.essential {
            "FAIL"
        } else {
            "gap"
        };
        let hash = diagnosis
            .policy_sha256
            .iter()
            .filter(|_| check.id == "policy")
            .map(|hash| format!("SHA-256 {hash}"));
        let mut lines = check
            .finding
            .lines()
            .map(String::from)
            .chain(hash)
            .chain(check.fix.iter().map(|fix| format!("fix: {fix}")));
        rows.push([mark.into(), check.id.clone(), lines.next().unwrap_or_default()]);
        rows.extend(lines.map(|line| [String::new(), String::new(), line]));
    }
    let is_ready = diagnosis.checks.iter().all(|check| check.ok || !check.essential);
    let mut whole = json!(diagnosis);
    whole["ok"] = is_ready.into();
    output.give(whole, &table(rows))?;
    Ok(u8::from(!is_ready))
}

pub(crate) fn policy(
    PolicyAction::Check { files, user, output }: PolicyAction,
) -> Result<(), Refusal> {
    let read = |path: &PathBuf| {
        let unreadable = |error| {
            Refusal::new(format!("cannot read {}: {error}", path.display()), "check its path")
        };
        Ok((path.display().to_string(), std::fs::read(path).map_err(unreadable)?))
    };
    let files = match files.is_empty() {
        true => Ceiling::read(&FsCache::new(&HostFiles))?,
        false => files.iter().map(read).collect::<Result<_, Refusal>>()?,
    };
    let (account, groups) = match user.as_deref().map(find_user).transpose()? {
        Some(user) => {
            let (uid, gid, groups) =
                (user.uid.as_raw(), user.gid.as_raw(), pinfold_sys::groups_of(&user));
            (
                Account {
                    uid,
                    gid,
                    name: Some(user.name),
                    group: None,
                    home: Some(user.dir),
                    shell: user.shell,
                },
                groups,
            )
        }
        None => (pinfold_workspace::account(), pinfold_sys::own_groups()),
    };
    let ceiling =
        Ceiling::parse(files, &account, &|group| pinfold_sys::is_in_group(group, &groups))?;
    let names: Vec<&String> = ceiling.files.iter().map(|(name, _)| name).collect();
    let (settings, sha256) = (ceiling.in_effect(), ceiling.sha256());

    let mut words: Vec<String> = (names.iter())
        .map(|name| {
            format!(
                "{name}: valid{}",
                if ceiling.report_only.contains(name) { ", report-only" } else { "" }
            )
        })
        .collect();
    words.push(
        sha256.as_ref().map_or("there is no policy".into(), |hash| format!("SHA-256 {hash}")),
    );
    words.extend((!ceiling.may_use_the_daemon()).then(|| "this user may not use pinfoldd".into()));
    words.extend(
        ceiling.state.iter().map(|state| format!("this user's state is in {}", state.display())),
    );
    words.push(table(
        settings.iter().map(|(key, value, file)| [format!("{key} = {value}"), format!("# {file}")]),
    ));
    let settings = settings
        .iter()
        .map(|(key, value, file)| json!({ "id": key, "value": value, "file": file }));
    let whole = json!({
        "valid": true, "files": names, "report_only": ceiling.report_only, "sha256": sha256,
        "may_use_the_daemon": ceiling.may_use_the_daemon(), "state": ceiling.state, "ceiling": settings.collect::<Vec<_>>(),
    });
    output.give(whole, words.join("\n").trim_end())?;
    Ok(())
}

fn find_user(user: &str) -> Result<User, Refusal> {
    let found = user
        .parse::<u32>()
        .map_or_else(|_| User::from_name(user), |uid| User::from_uid(uid.into()));
    found.ok().flatten().ok_or_else(|| {
        Refusal::new(format!("there is no user `{user}`"), "give an account's name or number")
    })
}

/// With `system`, the bus's socket, it is the daemon's bridge, and its standard input the daemon.
pub(crate) fn bus(system: Option<PathBuf>) -> Result<(), Refusal> {
    let (served, fix) = match system {
        Some(socket) => (bridge(socket), "check that io.pinfold.Supervisor1.conf is installed"),
        None => (
            pinfold_bus::serve_session(connect::connect, connect::context()?),
            "check DBUS_SESSION_BUS_ADDRESS",
        ),
    };
    served.map_err(|error| Refusal::new(format!("cannot serve on the bus: {error}"), fix))
}

fn bridge(socket: PathBuf) -> std::io::Result<()> {
    // The bus notes who connected, and lets only root have our name.
    let bus = [UnixStream::connect(&socket)?, UnixStream::connect(&socket)?];
    pinfold_sys::process::become_no_one()?;
    pinfold_bus::serve_system(bus, std::io::stdin().as_fd().try_clone_to_owned()?)
}

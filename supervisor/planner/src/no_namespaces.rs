//! Laying out a session that has no namespaces, in directories of the host's: a reduced one on Linux, and
//! every one on macOS.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use pinfold_egress::{PROXY, Publication};
use pinfold_policy::network::Mode;
use pinfold_policy::seatbelt::{HUSKY, Inputs, Seatbelt};
use pinfold_policy::{FsCache, Origin, Reduction, Refusal, Variables};
use pinfold_workspace::Workspace;
use pinfold_workspace::git::set_for_git;
use pinfold_workspace::secret_files::Shown;

use crate::context::RequestContext;
use crate::host_layout::{HostLayout, SessionDirectories};
use crate::network::parse_rule;
use crate::request::{Machine, Platform, Request};
use crate::spec::SessionSpec;

/// Also changes the spec's variables and notices to suit.
pub(crate) fn lay_out(
    spec: &mut SessionSpec,
    context: &RequestContext,
    request: Request<'_>,
    machine: Machine,
    fs_cache: &FsCache<'_>,
) -> Result<HostLayout, Refusal> {
    if let Some(feature) = needs_mounts(spec, request, machine) {
        return Err(Refusal::new(
            format!("{feature} needs mounts, and this session can have none"),
            "run on Linux, where `pinfold doctor` finds namespaces",
        ));
    }
    let directories = SessionDirectories::of(context, request.session_id, machine.platform);
    let home = context.repo_state.home();
    let (reduction, seatbelt) = if machine.platform == Platform::MacOs {
        Workspace::unprotect_hooks_in(&context.workspace.root().join(HUSKY), &mut spec.view);
        let inputs = Inputs {
            view: &spec.view,
            profile: &spec.profile,
            caller: &context.caller,
            workspace: context.workspace.root(),
            start: context.workspace.start(),
            home: &home,
            temporary: &directories.temporary,
            supplied: &directories.supplied,
        };
        let (seatbelt, grants) = Seatbelt::new(&inputs, fs_cache)?;
        (Reduction::with_grants(&spec.view, grants), Some(seatbelt))
    } else if spec.network.publications.is_empty() {
        (
            Reduction::of(
                &spec.view,
                context.caller.account.uid == 0,
                &context.protected,
                fs_cache,
            )?,
            None,
        )
    } else {
        return Err(machine.platform.refuse_ports());
    };

    if seatbelt.as_ref().is_some_and(Seatbelt::opens_localhost) {
        open_localhost(spec)?;
    } else {
        spec.variables.retain(|name, _| !name.eq_ignore_ascii_case("NO_PROXY"));
    }
    // A client in the session reaches the session's own server through the proxy too.
    for port in spec.network.publications.iter().map(Publication::port) {
        for host in ["localhost", "127.0.0.1"] {
            spec.network
                .rules
                .rules
                .push((parse_rule(&format!("{host}:{port}"))?, Origin::Option("--publish")));
        }
    }
    // Git would offer the proxy's password to each helper to keep, such as the system's `osxkeychain`.
    set_for_git(&format!("credential.http://{PROXY}.helper"), "".as_ref(), &mut spec.variables);
    for value in spec.variables.values_mut() {
        *value = OsString::from_vec(directories.relocate(value.as_bytes()));
    }
    let temporary = &directories.temporary;
    let own = [("HOME", &home), ("TMPDIR", temporary), ("XDG_RUNTIME_DIR", temporary)];
    spec.variables.extend(own.map(|(name, path)| (name.into(), path.into())));
    if seatbelt.is_some() {
        add_macos_variables(&home, temporary, &mut spec.variables);
        for name in machine.agents.all().flat_map(|agent| agent.temporary_directory_variables()) {
            spec.variables.entry((*name).into()).or_insert(temporary.into());
        }
    }
    for file in &mut spec.secret_files {
        if reduction.unguarded.contains(&file.path) {
            file.shown = Shown::Whole;
        }
    }
    let unguarded: Vec<String> = reduction
        .unguarded
        .iter()
        .filter(|path| spec.secret_files.iter().all(|it| it.path != **path))
        .take(10)
        .map(|path| context.caller.show(path))
        .collect();
    if !unguarded.is_empty() {
        spec.notices.push(format!("this session can read and write {}", unguarded.join(", ")));
    }
    Ok(HostLayout { directories, reduction, seatbelt })
}

fn open_localhost(spec: &mut SessionSpec) -> Result<(), Refusal> {
    if spec.network.rules.mode == Mode::Off {
        return Err(Refusal::new(
            "cannot use the `localhost` add-on with the network off: it opens this Mac's own ports",
            "leave it out, or add --network allowlist",
        ));
    }
    spec.ceiling_request.shares_the_network = true;
    spec.ceiling_request.publishes = true;
    spec.notices.push(
        "this session can listen on any port, and reach whatever starts to listen on this Mac while it runs\n  \
         the ports that are in use now stay closed to it"
            .into(),
    );
    Ok(())
}

fn needs_mounts(
    spec: &SessionSpec,
    request: Request<'_>,
    machine: Machine,
) -> Option<&'static str> {
    let of_an_agent = || machine.agents.all().find_map(|agent| agent.needs_mounts(&spec.profile));
    (spec.manifest.as_ref().map(|_| "a manifest"))
        .or(request.options.review.then_some("--review"))
        .or(request.options.learn.then_some("--learn"))
        .or(spec.profile.each(|file| &file.files.caches).next().map(|_| "the `caches` add-on"))
        .or_else(of_an_agent)
}

impl Platform {
    /// Why a session with no namespaces cannot be given a port.
    pub fn refuse_ports(self) -> Refusal {
        if self == Self::MacOs {
            return Refusal::new(
                "on macOS, a session cannot be given a port once it has started",
                "start one with --publish 0.0.0.0:PORT",
            );
        }
        Refusal::new(
            "a session with no namespaces cannot listen on a port",
            "run where `pinfold doctor` finds namespaces",
        )
    }
}

/// Some programs of macOS's would otherwise ignore `HOME` or `TMPDIR`.
fn add_macos_variables(home: &Path, temporary: &Path, variables: &mut Variables) {
    let places = [
        ("CFFIXED_USER_HOME", home.to_owned()),
        ("CLANG_MODULE_CACHE_PATH", home.join("Library/Caches/clang")),
        // This is where zsh writes its here-documents.
        ("TMPPREFIX", temporary.join("zsh")),
        // `git`, `cc` and `python3` in /usr/bin note here where the real programs are. Finding out takes seconds.
        ("xcrun_db", home.join(".xcrun_db")),
    ];
    for (name, path) in places {
        variables.entry(name.into()).or_insert(path.into());
    }
}

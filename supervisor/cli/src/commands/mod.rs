//! The subcommands, one in each file, and the choice among them.

mod allow;
mod apply;
mod approvals;
mod approve;
mod ask;
mod attach;
mod audit;
mod bus;
mod completions;
mod diff;
mod discard;
mod doctor;
mod drop;
mod enforce;
mod exec;
mod held;
mod history;
mod inspect;
mod keep;
mod logs;
mod manifest;
mod manual;
mod mcp;
mod policy;
mod policy_warnings;
mod profile;
mod profile_trust;
mod prune;
mod ps;
mod publish;
mod reject;
mod run;
mod send;
mod stop;
mod undo;
mod wait;
mod why;
mod worker;

use pinfold_protocol::Failure;

use crate::arguments::{
    Action, ApprovalAction, GrantAction, HeldAction, ProfileAction, ReviewAction, RunOptions,
    SessionAction, UndoAction,
};

/// Returns the exit status. It is 0 unless the subcommand has one of its own.
pub(crate) fn dispatch(action: Action) -> Result<u8, Failure> {
    match action {
        Action::Run { options, command } => return run::run(options, command),
        Action::Agent(command) => return run::run(RunOptions::default(), command),
        Action::Session(action) => return dispatch_session(action),
        Action::Audit(action) => return audit::run(action),
        Action::Why { options, subject, output } => return why::run(options, subject, &output),
        Action::Doctor { claude, self_test, require_coverage, output } => {
            return doctor::run(claude, self_test, require_coverage, &output);
        }
        Action::Enforce(options) => enforce::run(options)?,
        Action::Approval(action) => match action {
            ApprovalAction::Approvals { session, output } => approvals::run(session, &output)?,
            ApprovalAction::Approve { request, lasting, output } => {
                approve::run(request, &lasting, &output)?
            }
            ApprovalAction::Reject { request, output } => reject::run(request, &output)?,
        },
        Action::Undo(action) => match action {
            UndoAction::History { which, full, output } => {
                history::run(which.session, full, &output)?
            }
            UndoAction::Diff { selection, turn, output } => diff::run(selection, turn, &output)?,
            UndoAction::Undo { selection, from, include_mine, options } => {
                return undo::undo(selection, from, include_mine, &options);
            }
            UndoAction::Redo { which, options } => return undo::redo(which.session, &options),
        },
        Action::Held(action) => match action {
            HeldAction::Held { paths, diff, options } => held::run(paths, diff, options)?,
            HeldAction::Keep { selection, force, options } => keep::run(selection, force, options)?,
            HeldAction::Drop { selection, options } => drop::run(selection, options)?,
        },
        Action::Review(action) => match action {
            ReviewAction::Apply { selection, branch } => apply::run(selection, branch)?,
            ReviewAction::Discard { which, output } => discard::run(which.session, &output)?,
        },
        Action::Grant(action) => match action {
            GrantAction::Allow(options) => allow::run(options)?,
            GrantAction::Revoke { subject, output, .. } => allow::revoke(subject, &output)?,
            GrantAction::Ask { subject, reason, output } => {
                return ask::run(subject, reason, &output);
            }
        },
        Action::Publish { session, port, output } => publish::run(port, session, &output)?,
        Action::Profile(ProfileAction::Query(query)) => profile::run(query)?,
        Action::Profile(ProfileAction::Trust { workspace, revoke, output }) => {
            profile_trust::run(workspace, revoke, &output)?
        }
        Action::Manifest(action) => manifest::run(action)?,
        Action::Policy(action) => policy::run(action)?,
        Action::Mcp { root, use_api_key } => mcp::run(root, use_api_key)?,
        Action::Bus { system } => bus::run(system)?,
        Action::Completions { shell } => completions::run(shell)?,
        Action::Manual { directory } => manual::run(&directory)?,
        Action::Worker(options) => worker::run(options)?,
    }
    Ok(0)
}

fn dispatch_session(action: SessionAction) -> Result<u8, Failure> {
    match action {
        SessionAction::Attach { which, detach_key } => {
            return attach::run(which.session, detach_key);
        }
        SessionAction::Exec { which, command } => return exec::run(which.session, command),
        SessionAction::Wait { which, output } => return wait::run(&which.session, &output),
        SessionAction::Ps { all, output } => ps::run(all, &output)?,
        SessionAction::Inspect { which, output } => inspect::run(which.session, &output)?,
        SessionAction::Logs(options) => logs::run(options)?,
        SessionAction::Send { which, text, no_enter, close } => {
            send::run(which.session, text, no_enter, close)?
        }
        SessionAction::Stop { which, grace, output } => stop::run(which.session, grace, &output)?,
        SessionAction::Prune { older_than, homes, output } => {
            prune::run(older_than, homes, &output)?
        }
    }
    Ok(0)
}

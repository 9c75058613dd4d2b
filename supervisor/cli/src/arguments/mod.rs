//! The command line's grammar.

mod approvals;
mod enforce;
mod grants;
mod held;
mod manifest;
mod review;
mod run_options;
mod sessions;
mod undo;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand};

pub(crate) use self::approvals::ApprovalAction;
pub(crate) use self::enforce::{EnforceOptions, ManagedAgent};
pub(crate) use self::grants::{AllowOptions, GrantAction, GrantSubject, Lasting};
pub(crate) use self::held::{HeldAction, HeldOptions, HeldSelection};
pub(crate) use self::manifest::ManifestAction;
pub(crate) use self::review::{ReviewAction, ReviewSelection};
pub(crate) use self::run_options::RunOptions;
pub(crate) use self::sessions::{AuditAction, Logs, SessionAction, Which, Whose};
pub(crate) use self::undo::{ChangeSelection, UndoAction, UndoOptions};
use crate::output::Output;

/// Runs Claude Code, or any command, so that it works freely in one project and touches nothing else
#[derive(Parser)]
#[command(
    name = "pinfold",
    version,
    override_usage = "pinfold [OPTIONS] claude [ARGS]...\n       pinfold run [OPTIONS] -- COMMAND...\n       pinfold <COMMAND>",
    subcommand_required = true,
    arg_required_else_help = true,
    args_override_self = true
)]
struct Line {
    #[command(flatten)]
    options: RunOptions,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Action {
    /// Run a command, confined
    Run {
        #[command(flatten)]
        options: RunOptions,
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    #[command(flatten)]
    Session(SessionAction),
    #[command(flatten)]
    Undo(UndoAction),
    #[command(flatten)]
    Held(HeldAction),
    #[command(flatten)]
    Review(ReviewAction),
    #[command(flatten)]
    Approval(ApprovalAction),
    /// Say whether a session could reach a path or a host, and by which rule
    Why {
        #[command(flatten)]
        options: RunOptions,
        #[arg(value_name = "PATH|HOST")]
        subject: OsString,
        #[command(flatten)]
        output: Output,
    },
    #[command(flatten)]
    Grant(GrantAction),
    /// Make a port of this workspace's running session reachable from outside
    Publish {
        /// The session, if several are running
        #[arg(long, value_name = "ID")]
        session: Option<String>,
        #[arg(value_name = "[ADDRESS:]PORT")]
        port: String,
        #[command(flatten)]
        output: Output,
    },
    /// List, show or check profiles, or trust a project's
    #[command(subcommand)]
    Profile(ProfileAction),
    /// Check or preview a world manifest, or edit one in a browser
    #[command(subcommand)]
    Manifest(ManifestAction),
    /// Verify, print or watch the audit log
    #[command(subcommand)]
    Audit(AuditAction),
    /// Check the administrator's policy
    #[command(subcommand)]
    Policy(PolicyAction),
    /// As root: report or refuse an agent that runs outside any session
    Enforce(EnforceOptions),
    /// Find out what this machine can enforce, and how to mend each gap
    Doctor {
        /// Also check what headless sessions assume of the installed Claude, with no network
        #[arg(long)]
        claude: bool,
        /// Try each promise and some everyday work in a throwaway home, and print a report that you can share
        #[arg(long, conflicts_with_all = ["claude", "require_coverage"])]
        self_test: bool,
        /// As root: exit with 2 if this machine is not covered, also where nothing is enforced
        #[arg(long)]
        require_coverage: bool,
        #[command(flatten)]
        output: Output,
    },
    /// Serve MCP on standard input and output, for programs that delegate to Claude
    Mcp {
        /// Workspaces must lie under one of these [default: the current directory]
        #[arg(long, value_name = "DIR")]
        root: Vec<PathBuf>,
        /// Let jobs use an API key from the environment, and not only your login
        #[arg(long)]
        use_api_key: bool,
    },
    /// Serve on your session bus
    Bus {
        #[arg(long, hide = true)]
        system: Option<PathBuf>,
    },
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a directory
    #[command(hide = true)]
    Manual { directory: PathBuf },
    #[command(hide = true)]
    Worker(WorkerOptions),
    /// `claude`. As an external subcommand, it keeps every word after it, `--` and `--help` too.
    #[command(external_subcommand)]
    Agent(Vec<OsString>),
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum PolicyAction {
    /// Read the policy, and print what binds a user
    Check {
        /// These files, in place of the installed ones
        #[arg(value_name = "FILE")]
        files: Vec<PathBuf>,
        /// [default: you]
        #[arg(long, value_name = "NAME|UID")]
        user: Option<String>,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum ProfileAction {
    #[command(flatten)]
    Query(ProfileQuery),
    /// Let this project's .pinfold.toml, as it is now, loosen its sessions too
    Trust {
        /// [default: the enclosing git work tree, else the current directory]
        #[arg(long, value_name = "DIR")]
        workspace: Option<OsString>,
        /// Take your trust back
        #[arg(long)]
        revoke: bool,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum ProfileQuery {
    /// List the profiles and add-ons
    List {
        #[command(flatten)]
        output: Output,
    },
    /// Print a profile or an add-on, with all that it extends
    Show {
        #[arg(value_name = "NAME|FILE")]
        profile: OsString,
        /// Print what macOS would enforce for it, with the parameters as comments
        #[arg(long)]
        seatbelt: bool,
        /// [default: the enclosing git work tree, else the current directory]
        #[arg(long, value_name = "DIR", requires = "seatbelt")]
        workspace: Option<OsString>,
        #[command(flatten)]
        output: Output,
    },
    /// Check that profiles can be read; with none named, all of them
    Check {
        #[arg(value_name = "NAME|FILE")]
        profiles: Vec<OsString>,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(Args)]
pub(crate) struct WorkerOptions {
    #[arg(long)]
    pub(crate) delegated: bool,
    #[arg(long)]
    pub(crate) handover: bool,
    #[arg(long)]
    pub(crate) namespace: Option<i32>,
    #[arg(long)]
    pub(crate) file_events: Option<i32>,
    #[arg(long, default_value_t = 30)]
    pub(crate) idle_seconds: u64,
}

/// The grammar for completions and the manual, where `claude` is listed like any other command.
pub(crate) fn documented() -> clap::Command {
    let arguments =
        clap::Arg::new("ARGS").help("Claude's own").num_args(0..).allow_hyphen_values(true);
    let claude = clap::Command::new("claude").about("Run Claude Code, confined").arg(arguments);
    Line::command().allow_external_subcommands(false).subcommand(claude)
}

/// A program that can only name an executable gives a session its options in this.
const OPTIONS_VARIABLE: &str = "PINFOLD_OPTIONS";

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct OnlyOptions {
    #[command(flatten)]
    options: RunOptions,
}

/// The text is split as a shell would, with nothing expanded.
fn options_in(text: &OsStr) -> Result<Vec<OsString>, clap::Error> {
    let mistake = |why: &str| {
        Line::command().error(ErrorKind::InvalidValue, format!("in {OPTIONS_VARIABLE}: {why}"))
    };
    let words =
        shlex::bytes::split(text.as_bytes()).ok_or_else(|| mistake("a quote is not closed"))?;
    let words: Vec<OsString> = words.into_iter().map(OsString::from_vec).collect();
    if words.iter().any(|word| word == "--") {
        return Err(mistake("it takes options, and no command"));
    }
    OnlyOptions::try_parse_from(&words).map_err(|error| {
        let said = error.to_string();
        mistake(said.lines().next().unwrap_or_default().trim_start_matches("error: "))
    })?;
    Ok(words)
}

pub(crate) fn parse() -> Result<Action, clap::Error> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let mut line = Line::try_parse_from(&words)?;
    let first_option = match line.action {
        Action::Agent(_) => Some(1),
        Action::Run { .. } if line.options == RunOptions::default() => Some(2),
        _ => None,
    };
    if let Some((at, text)) = first_option.zip(std::env::var_os(OPTIONS_VARIABLE)) {
        words.splice(at..at, options_in(&text)?);
        line = Line::try_parse_from(words)?;
    }
    let Line { options, action } = line;
    let refuse = |kind: ErrorKind, text: String| Err(Line::command().error(kind, text));
    match action {
        Action::Agent(command) if command.first().is_some_and(|name| name == "claude") => {
            Ok(Action::Run { options, command })
        }
        Action::Agent(command) => {
            let name = pinfold_policy::printable(
                &command.first().cloned().unwrap_or_default().to_string_lossy(),
            );
            let text = format!(
                "there is no command '{name}'\n  to run that program confined: pinfold run -- {name}"
            );
            refuse(ErrorKind::InvalidSubcommand, text)
        }
        _ if options != RunOptions::default() => refuse(
            ErrorKind::ArgumentConflict,
            "options go after the command, unless it is `claude`".into(),
        ),
        action => Ok(action),
    }
}

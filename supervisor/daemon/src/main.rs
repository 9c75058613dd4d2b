//! `pinfoldd`: names each caller, and hands the connection, unread, to that user's worker.
//!
//! That, and keeping the audit log, is all that root does. It reads no request, and opens no path
//! that a user chose. It keeps nothing in memory, so it can be restarted while sessions run.

mod admission;
mod audit;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod serve;
mod workers;

use std::process::ExitCode;

#[cfg(target_os = "linux")]
use self::linux as platform;
#[cfg(target_os = "macos")]
use self::macos as platform;
use self::platform::become_worker;

const USAGE: &str = "\
Pinfold's root daemon. It gives each user who connects a worker of their own.

Usage: pinfoldd [--worker-units]

It stays in the foreground, and listens on /run/pinfold/control or on $PINFOLD_SOCKET.
On macOS it listens on /var/db/pinfold/control, or on the sockets that launchd gives it.
The audit logs are in /var/log/pinfold, or in $LOGS_DIRECTORY.
The program `pinfold` must be in the same directory.
Where there is a system bus, it serves there too.

  --worker-units    Have systemd start each worker, from pinfold-worker@.service";

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let outcome = match arguments.first().map(|first| first.to_string_lossy()).as_deref() {
        Some("-h" | "--help") => return say(USAGE),
        Some("-V" | "--version") => return say(concat!("pinfoldd ", env!("CARGO_PKG_VERSION"))),
        Some(become_worker::FLAG) => become_worker::run(&arguments[1..]),
        #[cfg(target_os = "linux")]
        Some(become_worker::UNIT_FLAG) => become_worker::run_as_unit(&arguments[1..]),
        None => serve::run(false),
        #[cfg(target_os = "linux")]
        Some("--worker-units") if arguments.len() == 1 => serve::run(true),
        Some(other) => {
            Err(std::io::Error::other(format!("unknown argument {other:?}\n  see pinfoldd --help")))
        }
    };
    let Err::<std::convert::Infallible, _>(error) = outcome;
    log(error);
    ExitCode::from(125)
}

/// The `pinfold` that is installed beside us.
fn program() -> std::io::Result<std::path::PathBuf> {
    let program = std::env::current_exe()?.with_file_name("pinfold");
    let missing = format!("{} is missing\n  install both programs together", program.display());
    program.is_file().then_some(program).ok_or_else(|| std::io::Error::other(missing))
}

fn say(text: &str) -> ExitCode {
    pinfold_sys::process::survive_file_size_limit();
    match pinfold_sys::write_all(std::io::stdout(), format!("{text}\n").as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            log(format_args!(
                "cannot write to standard output: {error}\n  redirect the output elsewhere"
            ));
            ExitCode::from(125)
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Unlike `eprintln!`, this survives a log that has gone away.
fn log(message: impl std::fmt::Display) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "pinfoldd: {message}");
}

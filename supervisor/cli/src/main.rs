//! `pinfold`: the command line. It is also the worker's program.

mod accounts;
mod arguments;
mod clipboard;
mod commands;
mod connect;
mod desktop;
mod detach_key;
mod enforcement;
#[cfg(test)]
mod fuzz;
mod hook;
mod listing;
mod output;
mod progress;
mod relay;
mod stdout;
mod worker_limits;

use std::process::ExitCode;

use pinfold_protocol::{Failure, REFUSED};

use crate::output::say;

fn main() -> ExitCode {
    pinfold_sys::process::survive_file_size_limit();
    let as_a_hook = hook::run_if_called().or_else(enforcement::hook::run_if_called);
    if let Some(status) = as_a_hook.or_else(desktop::run_if_called) {
        return status;
    }
    let outcome = match arguments::parse() {
        Ok(action) => commands::dispatch(action),
        Err(mistake) if mistake.use_stderr() => {
            // If standard error cannot be written, the status still tells.
            let _ = mistake.print();
            Ok(REFUSED)
        }
        Err(help) => print_help(&help),
    };
    ExitCode::from(outcome.unwrap_or_else(|failure| {
        let status = failure.status();
        say(&failure.into_refusal().to_string());
        status
    }))
}

/// Clap returns the text of `--help` and `--version` as an error.
fn print_help(help: &clap::Error) -> Result<u8, Failure> {
    let text = help.render();
    if anstream::AutoStream::choice(&std::io::stdout()) == anstream::ColorChoice::Never {
        stdout::write(text.to_string())?;
    } else {
        stdout::write(text.ansi().to_string())?;
    }
    Ok(0)
}

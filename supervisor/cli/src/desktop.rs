//! Standing in for the desktop's programs, inside a session.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::ExitCode;

use pinfold_protocol::REFUSED;
use pinfold_protocol::desktop::{ADDRESS, PROGRAMS};

use crate::output::say;
use crate::stdout;

/// Returns `None` if the program was not started as one of them.
pub(crate) fn run_if_called() -> Option<ExitCode> {
    let mut words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let name = words
        .next()
        .and_then(|called| PROGRAMS.into_iter().find(|name| Path::new(&called).ends_with(name)))?;
    let words: Vec<String> = words.collect();
    let image = words
        .iter()
        .find_map(|word| word.find("image/").map(|start| format!("image {}", &word[start..])));
    let request = match name {
        "xdg-open" => format!("open {}", words.join(" ")),
        _ if words
            .iter()
            .any(|word| ["TARGETS", "-l", "--list-types"].contains(&word.as_str())) =>
        {
            "types".into()
        }
        _ => image.unwrap_or_default(),
    };
    let output = match ask(&request) {
        Ok(output) => output,
        Err(error) => {
            say(&error.to_string());
            return Some(ExitCode::FAILURE);
        }
    };
    if let Err(refusal) = stdout::write(output) {
        say(&refusal.to_string());
        return Some(ExitCode::from(REFUSED));
    }
    Some(ExitCode::SUCCESS)
}

/// Returns what the real program printed.
fn ask(request: &str) -> io::Result<Vec<u8>> {
    let mut worker = TcpStream::connect(ADDRESS)?;
    worker.write_all(format!("{request}\n").as_bytes())?;
    let mut answer = Vec::new();
    worker.read_to_end(&mut answer)?;
    match answer.split_first() {
        Some((0, output)) => Ok(output.into()),
        other => Err(io::Error::other(String::from_utf8_lossy(
            other.map_or(b"the worker did not answer", |(_, why)| why),
        ))),
    }
}

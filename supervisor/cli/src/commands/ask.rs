//! `pinfold ask`, inside a session, requests a host or a path from the session's user.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};

use pinfold_policy::Refusal;
use pinfold_policy::os_text::OsText;
use pinfold_protocol::Failure;
use pinfold_protocol::ask::{ADDRESS, Ask, Subject, Verdict};

use crate::arguments::GrantSubject;
use crate::output::{Output, say};

const NOT_GRANTED: u8 = 1;

pub(super) fn run(
    subject: GrantSubject,
    reason: Option<String>,
    output: &Output,
) -> Result<u8, Failure> {
    if std::env::var_os("PINFOLD_SESSION").is_none() {
        let cause = "`pinfold ask` is for what runs inside a session";
        return Err(Refusal::new(cause, "out here, use `pinfold allow`").into());
    }
    let (read, write) = subject.paths()?;
    let verdict = subject_of(subject.host, read, write)
        .and_then(|subject| send(&Ask { subject, reason }))
        .map_err(|error| {
            Refusal::new(
                format!("cannot ask this session's user: {error}"),
                "tell them what you need; they can grant it with `pinfold allow`",
            )
        })?;
    if output.json || verdict.granted {
        output.print(&verdict, &verdict.text)?;
    } else {
        say(&verdict.text);
    }
    Ok(if verdict.granted { 0 } else { NOT_GRANTED })
}

fn subject_of(
    host: Option<String>,
    read: Option<OsString>,
    write: Option<OsString>,
) -> io::Result<Subject> {
    Ok(match (read, write) {
        (Some(path), _) => Subject::Read(absolute(path)?),
        (_, Some(path)) => Subject::Write(absolute(path)?),
        _ => Subject::Host(host.unwrap_or_default()),
    })
}

/// The path is absent here, so only the worker can resolve it. A quoted `~` is meant as the home too.
fn absolute(path: OsString) -> io::Result<OsText> {
    let in_the_home = Path::new(&path).strip_prefix("~").ok().zip(std::env::var_os("HOME"));
    let path = in_the_home.map_or(PathBuf::from(&path), |(rest, home)| Path::new(&home).join(rest));
    Ok(OsText(std::path::absolute(path)?.into()))
}

fn send(ask: &Ask) -> io::Result<Verdict> {
    let mut worker = TcpStream::connect(ADDRESS)?;
    worker.write_all(format!("{}\n", serde_json::to_string(ask)?).as_bytes())?;
    let mut line = String::new();
    BufReader::new(worker).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

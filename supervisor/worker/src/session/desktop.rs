//! The two things that a session can have of the desktop, each only by its user's own hand: an image from
//! the clipboard just after they press Ctrl-V, and a link opened once they confirm it.

use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use pinfold_policy::Variables;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::time::timeout;

use super::Session;
use crate::blocking::blocking;
use crate::diagnostics::OrLog;
use crate::job::{Answer, Question};

const IMAGES: [&str; 5] = ["image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp"];
const LARGEST_IMAGE: u64 = 32 << 20;
const LONGEST_REQUEST: u64 = 2048;

const AFTER_THE_KEY: Duration = Duration::from_secs(5);
const TO_SPEAK: Duration = Duration::from_secs(5);
const TO_CONFIRM: Duration = Duration::from_secs(60);

/// After this many links in a row that were not wanted, the user is asked no more.
const MOST_DECLINED: u32 = 3;

/// Takes one request at a time, until it is dropped.
pub(super) async fn serve(
    session: Arc<Session>,
    listener: std::net::TcpListener,
    variables: Variables,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let mut declined = 0;
    loop {
        let (mut asker, _) = listener.accept().await?;
        let mut request = String::new();
        // A request that does not arrive whole counts as empty, and is refused below.
        let _ = timeout(
            TO_SPEAK,
            BufReader::new((&mut asker).take(LONGEST_REQUEST)).read_line(&mut request),
        )
        .await;
        let request = request.strip_suffix('\n').unwrap_or_default();
        let done = match request.split_once(' ').unwrap_or((request, "")) {
            ("open", link) => open(&session, link, &variables, &mut declined).await,
            _ if !session.job.was_asked_to_paste_within(AFTER_THE_KEY) => {
                Err("the clipboard can be read only just after the user presses Ctrl-V".into())
            }
            ("types", _) => paste(None, &variables).await,
            ("image", kind) if IMAGES.contains(&kind) => paste(Some(kind), &variables).await,
            _ => Err("only an image can be pasted so".into()),
        };
        let answer = done.map_or_else(
            |why| [&[1], why.as_bytes()].concat(),
            |output| [vec![0], output].concat(),
        );
        // An asker that does not take its answer goes without.
        let _ = timeout(TO_SPEAK, asker.write_all(&answer)).await;
    }
}

async fn open(
    session: &Session,
    link: &str,
    variables: &Variables,
    declined: &mut u32,
) -> Result<Vec<u8>, String> {
    let link = url::Url::parse(link)
        .ok()
        .filter(|link| matches!(link.scheme(), "http" | "https") && link.username().is_empty());
    let link = link.ok_or("only an http or https link can be opened")?;
    let hint = format!("the session would have you open {link}");
    let question = Question {
        text: Some(format!(
            "{hint}\nOpen that, at {}, in your browser?",
            link.host_str().unwrap_or_default()
        )),
        hint,
        can_last: false,
    };
    if *declined >= MOST_DECLINED
        || !matches!(timeout(TO_CONFIRM, session.job.ask(question)).await, Ok(Answer::Yes(_)))
    {
        *declined += 1;
        return Err("the user did not open the link".into());
    }
    *declined = 0;
    let mut browser = outside(&["xdg-open", link.as_str()], variables)
        .spawn()
        .map_err(|error| format!("cannot run xdg-open: {error}"))?;
    // It may last as long as the browser does.
    std::thread::Builder::new().spawn(move || browser.wait()).or_log("wait for xdg-open");
    Ok(Vec::new())
}

/// With no `kind`, it lists the kinds of image that there are.
async fn paste(kind: Option<&str>, variables: &Variables) -> Result<Vec<u8>, String> {
    let words: &[&str] =
        match (variables.contains_key(std::ffi::OsStr::new("WAYLAND_DISPLAY")), kind) {
            (true, Some(kind)) => &["wl-paste", "--type", kind],
            (true, None) => &["wl-paste", "--list-types"],
            (false, kind) => {
                &["xclip", "-selection", "clipboard", "-t", kind.unwrap_or("TARGETS"), "-o"]
            }
        };
    let mut child = outside(words, variables)
        .stdout(Stdio::piped())
        .spawn()
        .map_err(|error| format!("cannot run {}: {error}", words[0]))?;
    let output = child.stdout.take().ok_or("there is no output")?;
    let read = blocking(move || {
        let mut bytes = Vec::new();
        output.take(LARGEST_IMAGE).read_to_end(&mut bytes).map(|_| bytes)
    });
    let read = timeout(TO_SPEAK, read).await;
    blocking(move || drop((child.kill(), child.wait()))).await;
    let bytes = read
        .ok()
        .and_then(Result::ok)
        .filter(|bytes| !bytes.is_empty())
        .ok_or("there is no such image in the clipboard")?;
    let images = || {
        String::from_utf8_lossy(&bytes)
            .lines()
            .filter(|line| IMAGES.contains(line))
            .map(|line| format!("{line}\n"))
            .collect::<String>()
    };
    match kind {
        None => Ok(images().into()),
        // Some clipboards give their text, whatever is asked for.
        Some(_) if str::from_utf8(&bytes).is_ok() => Err("the clipboard holds no image".into()),
        Some(_) => Ok(bytes),
    }
}

fn outside(words: &[&str], variables: &Variables) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).env_clear().envs(variables).current_dir("/");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

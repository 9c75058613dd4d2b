//! What a connection carries after an upgrade: frames of one byte of kind, four of length, and a body.

use std::io;

use pinfold_policy::WindowSize;
use serde::{Deserialize, Serialize};

use crate::Extent;

pub const HEADER: usize = 5;
pub const LARGEST_BODY: usize = 128 << 10;

/// How many frames of each input may await a [`Report::Taken`]. So a command that does not read
/// its input never blocks the connection, and a signal always gets through.
pub const WINDOW: usize = 4;

/// Undoes what a program may have done to a terminal, short of switching its screen: any unfinished
/// sequence, the scroll region, style, character set and cursor, the keypad, and every kind of report.
pub const PLAIN_MODES: &str = "\x18\x1b[?2026l\x1b7\x1b[r\x1b8\x1b[0m\x1b(B\x0f\x1b[0 q\x1b[?25;7h\x1b>\x1b[>4m\
                               \x1b[?1;9;1000;1002;1003;1004;1005;1006;1015;1016;2004;2031;2048l";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// An empty body is the end of the input.
    Stdin = 0,
    Stdout = 1,
    Stderr = 2,
    /// Keys one way, and the screen the other.
    Terminal = 3,
    /// JSON: a [`Control`] from the client, a [`Report`] from the worker.
    Message = 4,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    Signal(i32),
    Resize(WindowSize),
    /// Continues the command, in the foreground of its terminal or not.
    Resume {
        foreground: bool,
    },
    /// Nobody reads this output any longer. A pipe is then closed, and a terminal's output is still recorded.
    Close(Kind),
    /// `None` if nobody answered.
    Answer(Option<bool>),
    /// Ctrl-C, in answer to a question that came after [`Report::CanDismiss`].
    Dismiss,
    /// A yes that is to last, in answer to a question that came after [`Report::CanLast`].
    AllowFor(Extent),
    /// Leaves the session running. [`Report::Detached`] follows.
    Detach,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// One frame of this input has been passed on.
    Taken(Kind),
    /// The command has stopped: to wait for the terminal, or as by Ctrl-Z.
    Stopped {
        wants_terminal: bool,
    },
    Notice(String),
    /// The command is printing plain lines, so the notices so far would spoil no picture.
    ShowNotices,
    /// Every process is gone, and all output has been sent.
    Ended,
    /// The next question is about a grant, so [`Control::AllowFor`] answers it too.
    CanLast,
    /// [`Control::Dismiss`] answers the next question too.
    CanDismiss,
    /// Awaits a [`Control::Answer`]. Nothing follows it meanwhile, unless it is withdrawn.
    Question(String),
    /// The question was answered elsewhere.
    Withdrawn,
    /// The last frame, for a client that has detached.
    Detached,
    /// The last frame. `input_read` is how many bytes of its input the command took.
    Exit {
        status: u8,
        input_read: u64,
        /// Whether SIGINT ended it. A command may also exit with that signal's status by itself.
        #[serde(default)]
        interrupted: bool,
    },
}

pub fn header(kind: Kind, length: usize) -> [u8; HEADER] {
    let [a, b, c, d] = (length as u32).to_be_bytes();
    [kind as u8, a, b, c, d]
}

/// The kind, and the length of the body.
pub fn read_header([kind, length @ ..]: [u8; HEADER]) -> io::Result<(Kind, usize)> {
    let kinds = [Kind::Stdin, Kind::Stdout, Kind::Stderr, Kind::Terminal, Kind::Message];
    let length = u32::from_be_bytes(length) as usize;
    (kinds.get(usize::from(kind)).filter(|_| length <= LARGEST_BODY))
        .map(|&kind| (kind, length))
        .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "not a frame"))
}

pub fn frame(kind: Kind, body: &[u8]) -> Vec<u8> {
    [&header(kind, body.len())[..], body].concat()
}

pub fn message(message: &impl Serialize) -> Vec<u8> {
    frame(Kind::Message, &serde_json::to_vec(message).unwrap_or_default())
}

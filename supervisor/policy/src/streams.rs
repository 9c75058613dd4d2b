//! How a session's standard streams are connected.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Streams {
    pub stdin: Stream,
    pub stdout: Stream,
    pub stderr: Stream,
    /// Whether standard error shares standard output's pipe, which keeps the two in order.
    pub merged: bool,
    /// The session's controlling terminal, if it has one.
    pub terminal: Option<Terminal>,
}

impl Streams {
    /// The size of the screen, if these streams make one.
    pub fn screen_size(&self) -> Option<WindowSize> {
        self.terminal.filter(|_| self.stdout == Stream::Terminal).map(|terminal| terminal.size)
    }

    /// All three on a terminal that the command has to itself.
    pub fn on_terminal(size: WindowSize) -> Self {
        let terminal = Some(Terminal { size, erase: None, foreground: true });
        let [stdin, stdout, stderr] = [Stream::Terminal; 3];
        Self { stdin, stdout, stderr, merged: true, terminal }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stream {
    #[default]
    Pipe,
    Terminal,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Terminal {
    pub size: WindowSize,
    /// The character that the backspace key sends.
    pub erase: Option<u8>,
    /// Whether the command starts in the foreground. If not, it stops when it first reads from or
    /// sets up the terminal, which is how the client learns that the keyboard is wanted.
    pub foreground: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WindowSize {
    pub rows: u16,
    pub columns: u16,
}

impl Default for WindowSize {
    fn default() -> Self {
        Self { rows: 24, columns: 80 }
    }
}

//! An agent's connection to its user's editor. The worker stands between the two, and passes on only what is safe.

use std::io;
use std::path::{Path, PathBuf};

pub struct Editor {
    /// Where it listens, on the host's loopback.
    pub port: u16,
    /// The header that the editor asks for, with its real value.
    pub login: (&'static str, String),
    /// Makes the filter for one connection.
    pub filter: fn() -> Box<dyn EditorFilter>,
}

/// Each method gets one message of a WebSocket, and may block.
pub trait EditorFilter: Send {
    fn filter_from_agent(&mut self, message: &str, files: &dyn SessionFiles) -> Passage;
    fn filter_from_editor(&mut self, message: &str, files: &dyn SessionFiles) -> Passage;
}

/// What becomes of a message.
#[derive(Debug, PartialEq)]
pub enum Passage {
    ToEditor(String),
    ToAgent(String),
    Dropped,
}

pub trait SessionFiles {
    /// Whether the session can read, at this path, what the host has there.
    fn is_shared(&self, path: &Path) -> bool;
    /// Copies what the session has at this path to a place that no session can write. A missing file is empty.
    fn copy_for_the_editor(&self, path: &Path) -> io::Result<PathBuf>;
}

//! Finds tool calls, and their results, in a model API's traffic as it streams by.
//!
//! An [`Answer`] takes the `framing` off a response, parses the `json` inside, and gives the tokens
//! to the reader for its `api`. That gathers each `call`, which `tools` turns into a command.
//! [`Results`] parses a request in the same way. No layer keeps a whole event or a whole string,
//! since one argument can be as large as a file.

mod answer;
mod api;
mod call;
mod format;
mod framing;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod json;
mod progress;
mod results;
mod text;
mod tokens;
mod tools;

pub use answer::Answer;
pub use format::Format;
pub use progress::{Stage, ToolCall};
pub use results::Results;
pub use tokens::Tokens;

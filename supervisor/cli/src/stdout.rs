//! Writing to standard output, where every failure but a closed pipe is an error.
//!
//! Nothing is buffered, so no failure can be left for an exit that would not report it.

use std::io::{self, ErrorKind};

use pinfold_policy::Refusal;

/// Returns whether anyone still reads. A reader that has closed its pipe, as `head` does, is no fault.
pub(crate) fn write(bytes: impl AsRef<[u8]>) -> Result<bool, Refusal> {
    match pinfold_sys::write_all(rustix::stdio::stdout(), bytes.as_ref()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => {
            Err(Refusal::new(format!("cannot write to standard output: {error}"), fix_for(&error)))
        }
    }
}

/// What to do about output that could not be written.
pub(crate) fn fix_for(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            "free some space, or redirect the output elsewhere"
        }
        ErrorKind::FileTooLarge => "raise `ulimit -f`, or send the output to a pipe",
        _ => "redirect the output to a file or a pipe that can be written",
    }
}

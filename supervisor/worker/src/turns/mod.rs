//! An agent's turns: when it is at work, what is recorded of each, and what its user is told.

mod journal;
mod notice;
mod open_calls;

pub(crate) use self::journal::{Journal, audited_paths};
pub(crate) use self::notice::{Summary, first_failure, later_failure};
pub(crate) use self::open_calls::{Closed, OpenCalls};

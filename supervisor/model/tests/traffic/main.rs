//! Tests the crate through its interface, with traffic in each API's shape.

#![allow(clippy::unwrap_used, reason = "all of this is test code")]

mod answers;
mod bodies;
mod commands;
mod limits;
mod properties;
mod requests;

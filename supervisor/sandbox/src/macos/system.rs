//! All that this back end asks of macOS itself. `stand_ins.rs` has the same for tests on Linux.

use std::io;

use pinfold_policy::seatbelt::Seatbelt;
pub(super) use pinfold_sys::macos::seatbelt::may_look_up;
pub(crate) use pinfold_sys::macos::{Children, seal_descriptors};
pub(super) use pinfold_sys::macos::{fork, own_processes};

pub(super) fn enter(seatbelt: &Seatbelt, mark: &str) -> io::Result<()> {
    let profile = seatbelt.compose(mark);
    pinfold_sys::macos::seatbelt::enter(&profile.text, profile.parameters())
}

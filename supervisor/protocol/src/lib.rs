//! The Varlink interface `io.pinfold.Sessions`: its types, its framing and its client.

mod approvals;
pub mod ask;
mod audit;
mod client;
pub mod desktop;
pub mod editor;
pub mod frame;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod gate;
mod grants;
mod held;
pub mod limits;
mod methods;
mod output;
mod review;
mod sessions;
pub mod socket;
pub mod stopped;
mod undo;
pub mod varlink;

pub use approvals::*;
pub use audit::*;
pub use client::Client;
pub use grants::*;
pub use held::*;
pub use methods::*;
pub use output::*;
pub use review::*;
pub use sessions::*;
pub use undo::*;

pub const INTERFACE: &str = "io.pinfold.Sessions";
pub const DESCRIPTION: &str = include_str!("io.pinfold.Sessions.varlink");

/// Raised only by a change that an older client or worker would misread. A new optional parameter
/// is not one: it is left out unless it is used, and a worker refuses what it does not know.
pub const PROTOCOL: u32 = 1;

/// Declares each method by its parameters, its reply, and how it is called if not plainly.
macro_rules! declare {
    ($($method:ident -> $reply:ident $(, $flags:ident)?;)*) => {$(
        impl $crate::Method for $method {
            const NAME: &str = concat!("io.pinfold.Sessions.", stringify!($method));
            const MANNER: $crate::CallFlags =
                $crate::CallFlags { $($flags: true,)? ..$crate::CallFlags::PLAIN };
            type Reply = $reply;
        }
    )*};
}
use declare;

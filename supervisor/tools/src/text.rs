//! Reading a file of settings as text.

use std::io::ErrorKind;
use std::path::Path;

use pinfold_policy::{LARGEST_DOCUMENT, Resolved, View};

/// Why a file cannot be copied, and what the user can do.
pub(crate) struct Unusable {
    pub(crate) why: &'static str,
    pub(crate) fix: &'static str,
}

/// `found` is where `path` leads.
pub(crate) fn read(view: &View<'_>, path: &Path, found: &Resolved) -> Result<String, Unusable> {
    const TOO_LARGE: Unusable = Unusable { why: "it is too large", fix: "make it smaller" };
    match view.read_for_copy(path) {
        Some(bytes) if bytes.len() > LARGEST_DOCUMENT => Err(TOO_LARGE),
        // A byte order mark can select UTF-16, which Windows programs write.
        Some(bytes) => Ok(encoding_rs::UTF_8.decode(&bytes).0.into()),
        None => Err(match view.fs_cache.read(&found.real).map_err(|error| error.kind()) {
            Err(ErrorKind::FileTooLarge) => TOO_LARGE,
            Err(_) => Unusable { why: "it cannot be read", fix: "check its owner and its mode" },
            Ok(_) => Unusable {
                why: "it lies among secrets, or behind a link that a session could have made",
                fix: "put the file itself in that place",
            },
        }),
    }
}

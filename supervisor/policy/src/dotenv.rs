//! The names of `.env` files, for every layout that hides them.

/// A file of secrets has this name, or this name followed by a dot and anything.
pub const NAME: &str = ".env";

/// A file with one of these endings only shows what a real one would hold, and is not hidden.
pub const TEMPLATE_ENDINGS: [&str; 5] = [".example", ".sample", ".template", ".dist", ".defaults"];

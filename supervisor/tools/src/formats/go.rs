//! The file that `go env -w` writes.

use crate::reader::Reader;

/// Go reads each line that starts with a capital and has an `=`, and takes the rest of it as it is.
pub(super) fn copy(reader: &mut Reader<'_, '_, '_>, text: &str) -> String {
    let mut copy = String::new();
    let settings = text.lines().filter(|line| line.starts_with(|c: char| c.is_ascii_uppercase()));
    for (name, value) in settings.filter_map(|line| line.split_once('=')) {
        if let Some(value) = reader.setting(name, value) {
            copy.extend([name, "=", &value, "\n"]);
        }
    }
    copy
}

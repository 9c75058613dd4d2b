//! Lists the files that a patch in the format of Codex's `apply_patch` names.

use memchr::memchr;

use crate::text::Text;

const HEADERS: [&str; 4] =
    ["*** Add File: ", "*** Delete File: ", "*** Update File: ", "*** Move to: "];

#[derive(Clone, Default)]
pub(super) struct Patch {
    line: Text,
    /// Each has a space before it.
    files: Text,
}

impl Patch {
    pub(super) fn read(&mut self, mut text: &[u8]) {
        while let Some(end) = memchr(b'\n', text) {
            self.line.push(&text[..end]);
            if let Some(file) = named_file(self.line.as_bytes()) {
                self.files.push(b" ");
                self.files.push(file);
            }
            self.line.clear();
            text = &text[end + 1..];
        }
        self.line.push(text);
    }

    /// The files, with spaces between them. A last line names none, as a patch ends with a marker.
    pub(super) fn files(&self) -> String {
        self.files.to_str().trim_start().into()
    }
}

/// A line of a file cannot pass for a header, as it begins with a plus, a minus or a space.
fn named_file(line: &[u8]) -> Option<&[u8]> {
    HEADERS.iter().find_map(|header| line.strip_prefix(header.as_bytes())).map(<[u8]>::trim_ascii)
}

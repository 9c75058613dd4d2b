//! A change to one file, as git would show it.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use crate::{Blob, Node};

/// A larger file is only named.
const LARGEST_SHOWN: u64 = 1 << 20;

/// After this, a difference is right but may not be the shortest.
const TO_COMPARE: Duration = Duration::from_millis(200);

const LINK_MODE: &str = "120000";

/// A file or a link, before or after.
pub(crate) struct Side {
    mode: &'static str,
    blob: Option<Blob>,
    text: Option<String>,
}

impl Side {
    /// `read` gives a file's content.
    pub(crate) fn of(node: &Node, read: impl FnOnce(Blob) -> Option<Vec<u8>>) -> Self {
        let (mode, bytes) = match node {
            Node::Link(target) => (LINK_MODE, Some(target.0.as_encoded_bytes().into())),
            Node::File { mode, blob } => {
                let mode = if mode & 0o100 == 0 { "100644" } else { "100755" };
                (mode, (blob.size <= LARGEST_SHOWN).then(|| read(*blob)).flatten())
            }
            Node::Directory { .. } | Node::Special => ("100644", None),
        };
        let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
        Self { mode, blob: node.blob(), text: text.filter(|text| !text.contains('\0')) }
    }
}

#[derive(Default)]
pub(crate) struct Patch {
    pub(crate) text: String,
    /// How many lines were added and removed, if both sides are text.
    pub(crate) lines: Option<(usize, usize)>,
}

pub(crate) fn of(name: &Path, before: Option<&Side>, after: Option<&Side>) -> Patch {
    let mut patch = Patch::default();
    match (before, after) {
        (None, None) => {}
        // Git shows a file that becomes a link as one that goes and one that comes.
        (Some(old), Some(new)) if (old.mode == LINK_MODE) != (new.mode == LINK_MODE) => {
            write_step(&mut patch.text, name, before, None);
            patch.lines = write_step(&mut patch.text, name, None, after);
        }
        _ => patch.lines = write_step(&mut patch.text, name, before, after),
    }
    patch
}

pub(crate) fn of_rename(from: &Path, to: &Path) -> Patch {
    let text = format!(
        "diff --git {} {}\nsimilarity index 100%\nrename from {}\nrename to {}\n",
        quoted("a/", from),
        quoted("b/", to),
        quoted("", from),
        quoted("", to)
    );
    Patch { text, lines: None }
}

/// Returns how many lines were added and removed, if both sides are text. Writing to a string cannot fail.
fn write_step(
    patch: &mut String,
    name: &Path,
    before: Option<&Side>,
    after: Option<&Side>,
) -> Option<(usize, usize)> {
    let _ = writeln!(patch, "diff --git {} {}", quoted("a/", name), quoted("b/", name));
    let _ = match (before.map(|side| side.mode), after.map(|side| side.mode)) {
        (None, Some(mode)) => writeln!(patch, "new file mode {mode}"),
        (Some(mode), None) => writeln!(patch, "deleted file mode {mode}"),
        (Some(old), Some(new)) if old != new => writeln!(patch, "old mode {old}\nnew mode {new}"),
        _ => Ok(()),
    };
    let [old_name, new_name] = [("a/", before), ("b/", after)]
        .map(|(prefix, side)| side.map_or("/dev/null".into(), |_| quoted(prefix, name)));
    let [Some(old), Some(new)] =
        [before, after].map(|side| side.map_or(Some(""), |side| side.text.as_deref()))
    else {
        if before.map(|side| side.blob) != after.map(|side| side.blob) {
            let _ = writeln!(patch, "Binary files {old_name} and {new_name} differ");
        }
        return None;
    };
    // To git, a carriage return ends no line.
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(TO_COMPARE).diff_slices(&old, &new);
    if old != new {
        let _ = writeln!(patch, "--- {old_name}\n+++ {new_name}");
    }
    let (mut added, mut removed) = (0, 0);
    for hunk in diff.unified_diff().iter_hunks() {
        let _ = writeln!(patch, "{}", hunk.header());
        for line in hunk.iter_changes() {
            (added, removed) = (
                added + usize::from(line.tag() == ChangeTag::Insert),
                removed + usize::from(line.tag() == ChangeTag::Delete),
            );
            let end =
                if line.value().ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
            let _ = write!(patch, "{}{}{end}", line.tag(), line.value());
        }
    }
    Some((added, removed))
}

/// In quotes and with escapes, if it has anything but plain ASCII.
pub(crate) fn quoted(prefix: &str, path: &Path) -> String {
    let escape = |&byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    let escaped: String = path.as_os_str().as_encoded_bytes().iter().map(escape).collect();
    if escaped.contains(['\\', ' ']) {
        format!("\"{prefix}{escaped}\"")
    } else {
        format!("{prefix}{escaped}")
    }
}

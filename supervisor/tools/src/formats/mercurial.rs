//! `.hgrc`, with the files that it includes written in their places.

use crate::names::{self, Meaning};
use crate::reader::Reader;
use crate::text;

/// A file may include itself.
const MOST_INCLUDED: usize = 32;

/// The keys of these sections are names that the user chose.
const OF_NAMES: [&str; 7] =
    ["alias", "color", "extensions", "hooks", "paths", "revsetalias", "templatealias"];

struct Copy {
    text: String,
    included: usize,
}

pub(super) fn copy(reader: &mut Reader<'_, '_, '_>, text: &str) -> String {
    let mut copy = Copy { text: String::new(), included: 0 };
    copy.add(reader, text);
    copy.text
}

impl Copy {
    fn add(&mut self, reader: &mut Reader<'_, '_, '_>, text: &str) {
        let mut section = "";
        let mut lines = text.lines().filter(|line| !line.starts_with(['#', ';'])).peekable();
        while let Some(line) = lines.next() {
            if let Some(path) = line.strip_prefix("%include") {
                self.include(reader, path.trim());
                // The included file has sections of its own.
                if !section.is_empty() {
                    self.text.extend(["[", section, "]\n"]);
                }
            } else if let Some((name, _)) = line.strip_prefix('[').and_then(|it| it.split_once(']'))
            {
                section = name;
                self.text.extend(["[", section, "]\n"]);
            } else if let Some((name, value)) = line.split_once('=') {
                let mut value = value.trim().to_owned();
                let goes_on =
                    |line: &&str| line.starts_with([' ', '\t']) && !line.trim().is_empty();
                while let Some(more) = lines.next_if(goes_on) {
                    value.extend(["\n  ", more.trim()]);
                }
                self.add_setting(reader, section, name.trim(), &value);
            } else if let Some(name) = line.strip_prefix("%unset") {
                self.text.extend(["%unset ", name.split_whitespace().next().unwrap_or(""), "\n"]);
            }
        }
    }

    fn add_setting(
        &mut self,
        reader: &mut Reader<'_, '_, '_>,
        section: &str,
        name: &str,
        value: &str,
    ) {
        if reader.is_never_copied(section) {
            return;
        }
        let meaning =
            if OF_NAMES.contains(&section) { Meaning::Other } else { names::meaning(name) };
        if let Some(value) = reader.setting_as(meaning, &format!("{section}.{name}"), value) {
            self.text.extend([name, " = ", &value, "\n"]);
        }
    }

    fn include(&mut self, reader: &mut Reader<'_, '_, '_>, written: &str) {
        let path = reader.path(&written.replace("$HOME", "~"));
        let view = &*reader.context.view;
        // Mercurial passes over a file that does not exist.
        let Ok(found) = view.fs_cache.resolve(&path) else { return };
        self.included += 1;
        // A file that a session could have written must not choose what the session is shown.
        let may_read =
            reader.is_own && self.included <= MOST_INCLUDED && !view.is_kept_back(&found.real);
        let text = may_read.then(|| text::read(view, &path, &found).ok()).flatten();
        let is_own = !view.was_ever_tainted(&found);
        let Some(text) = text else {
            reader.leave_out(&format!("%include {written}"));
            return;
        };
        let outer = reader.file.replace(found.real);
        reader.is_own = is_own;
        self.add(reader, &text);
        reader.file = outer;
        reader.is_own = true;
    }
}

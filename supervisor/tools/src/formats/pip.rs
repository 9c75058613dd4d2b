//! `pip.conf`.

use pinfold_policy::ini::{self, Line};

use crate::reader::Reader;

pub(super) fn copy(reader: &mut Reader<'_, '_, '_>, text: &str) -> String {
    let mut copy = String::new();
    for line in ini::pip(text) {
        match line {
            Line::Section(name) => copy.extend(["[", name, "]\n"]),
            Line::Setting { name, start, values } => {
                let lines: Option<Vec<String>> =
                    values.iter().map(|value| reader.setting(&name, value)).collect();
                if let Some(lines) = lines {
                    copy.extend([start, &lines.join("\n    "), "\n"]);
                }
            }
        }
    }
    copy
}

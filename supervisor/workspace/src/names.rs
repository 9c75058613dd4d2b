//! Comparing the names of files as a file system that ignores case does.

use std::ffi::OsStr;
use std::path::Path;

/// Package managers fill these. What they hold is code that the user chooses to run, and it is replaced
/// whole by each install.
const PACKAGE_DIRECTORIES: [&str; 3] = ["node_modules", "site-packages", "dist-packages"];

/// Two names that any file system could take for one have the same fold.
pub(crate) fn fold(name: &OsStr) -> String {
    let name = name.to_string_lossy();
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    // By way of upper case, a long s becomes an s and a ligature becomes its letters.
    let visible = name.chars().filter(|&character| !is_ignorable(character));
    visible.flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

/// HFS+ and some kernels' ext4 leave these out when they compare names.
fn is_ignorable(character: char) -> bool {
    matches!(
        character,
        '\u{ad}' | '\u{34f}' | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{e0000}'..='\u{e0fff}'
    )
}

/// Whether git could take this name for `.git`, on some file system.
pub fn is_dot_git(name: &OsStr) -> bool {
    fold(name) == ".git"
}

pub fn is_package_directory(name: &OsStr) -> bool {
    PACKAGE_DIRECTORIES.iter().any(|known| name == *known)
}

pub(crate) fn lies_among_packages(path: &Path) -> bool {
    path.iter().any(is_package_directory)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_name_has_one_fold() {
        for spelling in ["Hooks.JSON", "hoo\u{212a}\u{17f}.json", "hooks\u{200d}.json"] {
            assert_eq!(fold(spelling.as_ref()), "hooks.json");
        }
        assert_ne!(fold("hook.json".as_ref()), "hooks.json");
    }
}

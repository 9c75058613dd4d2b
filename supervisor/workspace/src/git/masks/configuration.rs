//! The configuration with which git ignores the masked files, and sends them through `clean.sh`.

use super::{Repository, SuppliedFile, bytes, supplied};
use crate::git::config::{self, Setting};
use crate::git::quoting;

/// The name of the clean filter, in git's configuration and attributes.
const FILTER: &str = "pinfold-hidden";

/// Each repository's settings apply to it alone, so a file of the same name in another is unaffected.
pub(super) fn configuration(
    repositories: &[Repository],
    own_patterns: &(Vec<u8>, Vec<u8>),
) -> Vec<SuppliedFile> {
    let clean = supplied("clean");
    let clean_command = [&*quoting::shell_word(&clean), b" %f"].concat();
    let mut files = vec![(clean, include_str!("clean.sh").into())];
    let filter = || Some(FILTER.as_bytes().into());
    let mut settings = vec![
        Setting::new("filter", filter(), "clean", clean_command),
        Setting::new("filter", filter(), "smudge", "cat"),
        Setting::new("filter", filter(), "required", "true"),
    ];
    for (number, repository) in repositories.iter().enumerate() {
        let [included, ignore, attributes] =
            ["config", "ignore", "attributes"].map(|name| supplied(&format!("{name}-{number}")));
        let own_settings = config::render(&[
            Setting::new("core", None, "excludesfile", bytes(&ignore)),
            Setting::new("core", None, "attributesfile", bytes(&attributes)),
        ]);
        let condition = [b"gitdir:", &*quoting::glob(&repository.git_directory)].concat();
        settings.push(Setting::new("includeif", Some(condition), "path", bytes(&included)));
        let (ignore_text, attributes_text) = patterns(repository, own_patterns);
        files.extend([
            (ignore, ignore_text),
            (attributes, attributes_text),
            (included, own_settings),
        ]);
    }
    files.push((supplied("config"), config::render(&settings)));
    files
}

/// The caller's global ignore and attributes files, each with a line for every masked file. A masked
/// directory needs none, since git finds nothing in it to add.
fn patterns(repository: &Repository, own: &(Vec<u8>, Vec<u8>)) -> (Vec<u8>, Vec<u8>) {
    let (mut ignore, mut attributes) = own.clone();
    for mask in repository.masks.iter().filter(|mask| !mask.is_directory) {
        let Ok(within) = mask.path.strip_prefix(&repository.work_tree) else { continue };
        let pattern = [b"/", &*quoting::glob(within)].concat();
        ignore.extend([b"\n", &*pattern, b"\n"].concat());
        let quoted = quoting::c_string(&pattern);
        attributes.extend(format!("\n{quoted} filter={FILTER}\n").bytes());
    }
    (ignore, attributes)
}

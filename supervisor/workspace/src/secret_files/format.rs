//! Putting stand-ins into a file's text, and the real values back into an edited copy.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::path::Path;

use pinfold_policy::dotenv::{NAME, TEMPLATE_ENDINGS};
use serde::{Deserialize, Serialize};

use super::values::MARKS;
use super::{json, text};

/// A larger file is not read. A session sees it empty.
pub const LARGEST_MASKED: u64 = 4 << 20;

pub(super) const LOCAL_SETTINGS: &str = "settings.local.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Dotenv,
    Shell,
    Npmrc,
    Settings,
    GitConfig,
}

/// A piece of a file that could be a secret. Those of one file are in order, and do not overlap.
pub(super) struct Value {
    /// A real value is put back only where the key is the same.
    key: String,
    pub(super) span: Range<usize>,
    /// `None` if it is harmless.
    stand_in: Option<String>,
}

impl Value {
    pub(super) fn new(key: &str, span: Range<usize>, stand_in: Option<String>) -> Self {
        Self { key: key.into(), span, stand_in }
    }

    pub(super) fn is_secret(&self) -> bool {
        self.stand_in.is_some()
    }
}

/// A key, and its value as that is written.
type Secret<'a> = (String, &'a [u8]);

/// The versions that a session's edit of a masked file is read against.
pub struct Originals<'a> {
    /// The host's version that the session's edits began from.
    pub base: &'a [u8],
    /// What the session's copy was before the edit, and what that stood for.
    pub shown: &'a [u8],
    pub meant: &'a [u8],
}

pub struct Unmasked {
    pub text: Vec<u8>,
    /// Whether it drops or replaces a value that the session could not see, or still has a stand-in.
    pub spoils_secrets: bool,
}

impl Format {
    /// The format of the file in `directory` whose name has this fold, if it is one that holds secrets.
    pub(crate) fn of(directory: &Path, folded: &str) -> Option<Self> {
        let folded = original_name(folded);
        let is_template = || TEMPLATE_ENDINGS.iter().any(|ending| folded.ends_with(ending));
        match folded.strip_prefix(NAME) {
            Some(_) if is_template() => None,
            Some(rest) if rest.starts_with("rc") => Some(Self::Shell),
            Some(_) => Some(Self::Dotenv),
            None if folded.ends_with(NAME) || [".dev.vars", ".flaskenv"].contains(&folded) => {
                Some(Self::Dotenv)
            }
            None if folded.starts_with(".dev.vars.") && !is_template() => Some(Self::Dotenv),
            None if folded == ".npmrc" => Some(Self::Npmrc),
            None if folded == LOCAL_SETTINGS => {
                (crate::names::fold(directory.file_name()?) == ".claude").then_some(Self::Settings)
            }
            None => None,
        }
    }

    pub fn of_path(path: &Path) -> Option<Self> {
        Self::of(path.parent()?, &crate::names::fold(path.file_name()?))
    }

    pub(crate) fn among_gits_files(folded: &str) -> Option<Self> {
        matches!(folded, "config" | "config.worktree").then_some(Self::GitConfig)
    }

    /// `None` if the text cannot be read.
    fn values(self, text: &[u8]) -> Option<Vec<Value>> {
        match self {
            _ if text.len() as u64 > LARGEST_MASKED || text.contains(&0) => None,
            Self::Dotenv => Some(text::dotenv(text)),
            Self::Shell => Some(text::shell(text)),
            Self::Npmrc => Some(text::npmrc(text)),
            Self::Settings => json::settings(text),
            Self::GitConfig => text::git_config(text),
        }
    }

    pub(super) fn can_read(self, text: &[u8]) -> bool {
        self.values(text).is_some()
    }

    /// The text as a session sees it. That is empty if it cannot be read.
    pub fn mask(self, text: &[u8]) -> Vec<u8> {
        let Some(values) = self.values(text) else { return Vec::new() };
        let secret =
            values.iter().filter_map(|it| Some((&it.span, it.stand_in.as_ref()?.as_bytes())));
        replace(text, secret)
    }

    /// What a session means by `edited`.
    pub fn unmask(self, edited: &[u8], originals: &Originals<'_>) -> Unmasked {
        let restored = [originals.meant, originals.base]
            .into_iter()
            .fold(edited.to_vec(), |text, original| self.restore(&text, original, originals.shown));
        // A real value must not land where the next mask would leave it in sight.
        let is_sound = self.mask(&restored) == self.mask(edited);
        let text = if is_sound { restored } else { edited.to_vec() };

        let marks = |text: &[u8]| -> usize {
            let count =
                |mark: &&str| text.windows(mark.len()).filter(|it| *it == mark.as_bytes()).count();
            MARKS.iter().map(count).sum()
        };
        let (kept, seen) = (self.secrets(&text), self.secrets(originals.shown));
        let is_lost = |(secret, count): (&Secret<'_>, &usize)| {
            *count > kept.get(secret).unwrap_or(&0) + seen.get(secret).unwrap_or(&0)
        };
        let is_unreadable = !originals.base.is_empty() && !self.can_read(originals.base);
        let spoils_secrets = is_unreadable
            || marks(&text) > marks(originals.base)
            || self.secrets(originals.base).iter().any(is_lost);
        Unmasked { text, spoils_secrets }
    }

    /// Whether `replacement` may lack a secret that `current` has gained since `earlier`.
    pub fn drops_a_new_secret(self, versions: [&[u8]; 3]) -> bool {
        let [earlier, current, _] = versions;
        if !self.can_read(current) {
            return current != earlier;
        }
        let [earlier, current, replacement] = versions.map(|text| self.secrets(text));
        current.keys().any(|it| !earlier.contains_key(it) && !replacement.contains_key(it))
    }

    /// How often each occurs.
    fn secrets(self, text: &[u8]) -> HashMap<Secret<'_>, usize> {
        let mut counts = HashMap::new();
        for value in self.values(text).unwrap_or_default().into_iter().filter(Value::is_secret) {
            *counts.entry((value.key, &text[value.span])).or_default() += 1;
        }
        counts
    }

    /// Puts back each of `original`'s values whose stand-in is still under its key.
    fn restore(self, edited: &[u8], original: &[u8], shown: &[u8]) -> Vec<u8> {
        let values = self.values(original).unwrap_or_default();
        // What the session wrote itself has had no stand-in.
        let present: HashSet<Secret<'_>> =
            self.secrets(edited).into_keys().chain(self.secrets(shown).into_keys()).collect();
        let mut real: HashMap<(&str, &[u8]), VecDeque<&[u8]>> = HashMap::new();
        for value in &values {
            let written = &original[value.span.clone()];
            let stand_in = value
                .stand_in
                .as_ref()
                .filter(|_| !present.contains(&(value.key.clone(), written)));
            let seen = stand_in.map_or(written, String::as_bytes);
            real.entry((&value.key, seen)).or_default().push_back(written);
        }
        let edits = self.values(edited).unwrap_or_default();
        let restored = edits.iter().filter_map(|value| {
            let written = real.get_mut(&(&*value.key, &edited[value.span.clone()]))?.pop_front()?;
            Some((&value.span, written))
        });
        replace(edited, restored)
    }
}

fn replace<'a>(text: &[u8], edits: impl Iterator<Item = (&'a Range<usize>, &'a [u8])>) -> Vec<u8> {
    let mut replaced = Vec::new();
    let mut copied = 0;
    for (span, new) in edits {
        replaced.extend_from_slice(&text[copied..span.start]);
        replaced.extend_from_slice(new);
        copied = span.end;
    }
    replaced.extend_from_slice(&text[copied..]);
    replaced
}

/// The name of the file that an editor's backup, swap or autosave file was made from.
fn original_name(name: &str) -> &str {
    const ENDINGS: [&str; 7] = ["~", "#", ".bak", ".orig", ".save", ".swo", ".swp"];
    let name = ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name);
    let name = name.strip_prefix('#').unwrap_or(name);
    if name.starts_with("..") { &name[1..] } else { name }
}

//! Which classes a command falls in. It must pass as each of them.
//!
//! A pattern found anywhere adds its class, so a strict class cannot be hidden behind another
//! command. Only a pattern that begins a simple command spares that one from the default, so a
//! lenient class cannot carry another command along.

use std::collections::BTreeSet;

use crate::schema::Classifier;
use crate::shell;

impl Classifier {
    /// The action of a command that no class claims.
    pub(crate) fn fallback(&self) -> &str {
        self.default_to.as_ref().unwrap_or(&self.action)
    }

    /// Every action that it can lead to.
    pub(crate) fn targets(&self) -> impl Iterator<Item = &str> {
        self.classes.iter().map(|class| &*class.to).chain([self.fallback()])
    }

    /// Whether every command that begins with `prefix` falls in the classes that `prefix` does.
    /// It may not if a pattern could begin within the prefix and go on past its end.
    pub(crate) fn is_settled_by(&self, prefix: &str) -> bool {
        let words: Vec<&str> = prefix.split_whitespace().collect();
        let is_plain = prefix.len() <= 256 && !prefix.contains(['\'', '"', '\\']);
        let goes_on = |start: usize| {
            let tail = words[start..].join(" ") + " ";
            let mut patterns = self.classes.iter().flat_map(|class| &class.patterns);
            patterns.any(|pattern| pattern.len() > tail.len() && pattern.starts_with(&tail))
        };
        is_plain && !words.is_empty() && !(0..words.len()).any(goes_on)
    }

    /// The actions that `line` counts as: at least one.
    pub(crate) fn classify(&self, line: &str) -> Vec<&str> {
        let script = shell::split(line);
        if script.computed {
            return self.targets().collect();
        }
        let mut hit = BTreeSet::new();
        let mut claimed = !script.intricate && !script.commands.is_empty();
        for command in &script.commands {
            claimed &= self.scan(command, &mut hit);
        }
        // Patterns that span operators are only in the line as it was written. Without its
        // quotes, it shows what a nested shell would run.
        let spaced = |line: &str| line.split_whitespace().flat_map(|it| [it, " "]).collect();
        let bare = line.replace("\\\n", "").replace(['\'', '"', '\\'], "");
        let texts: [String; 3] =
            [spaced(line), spaced(&bare), spaced(&bare.replace(['`', ')', ';', '<', '>'], " "))];
        for text in texts {
            self.scan(&text, &mut hit);
        }
        let classes = hit.into_iter().map(|place| &*self.classes[place].to);
        classes.chain((!claimed).then(|| self.fallback())).collect()
    }

    /// Adds the classes found in `text`, and says whether one of them claims its beginning.
    fn scan(&self, text: &str, hit: &mut BTreeSet<usize>) -> bool {
        let mut claimed = false;
        let mut before = ' ';
        for (at, character) in text.char_indices() {
            if !(in_a_word(before) && in_a_word(character)) {
                claimed |= self.match_here(&text[at..], hit) && at == 0;
            }
            before = character;
        }
        claimed
    }

    /// The first class with a pattern that matches whole words ends the search: `ls` is found in
    /// `lsblk`, but does not claim it.
    fn match_here(&self, text: &str, hit: &mut BTreeSet<usize>) -> bool {
        for (place, class) in self.classes.iter().enumerate() {
            for pattern in &class.patterns {
                let Some(rest) = text.strip_prefix(pattern.as_str()) else { continue };
                hit.insert(place);
                if pattern.ends_with([' ', '=']) || rest.starts_with(' ') {
                    return true;
                }
            }
        }
        false
    }
}

fn in_a_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

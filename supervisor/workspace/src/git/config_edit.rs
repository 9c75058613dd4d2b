//! Changing some keys in a file of git's configuration, and leaving the rest of its text alone.

use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Display};

use super::config::{self, Setting};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    section: String,
    subsection: Option<Vec<u8>>,
    name: String,
}

/// Each key's settings in order. A key may have several; one that has none is unset.
pub(crate) type Keys = BTreeMap<Key, Vec<Setting>>;

impl Key {
    pub(crate) fn of(setting: &Setting) -> Self {
        let Setting { section, subsection, name, .. } = setting.clone();
        Self { section, subsection, name }
    }
}

impl Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subsection {
            Some(middle) => {
                write!(f, "{}.{}.{}", self.section, String::from_utf8_lossy(middle), self.name)
            }
            None => write!(f, "{}.{}", self.section, self.name),
        }
    }
}

pub(crate) fn by_key(settings: &[Setting]) -> Keys {
    let mut keys = Keys::new();
    for setting in settings {
        keys.entry(Key::of(setting)).or_default().push(setting.clone());
    }
    keys
}

/// The keys that differ, with the settings that they have in `after`.
pub(crate) fn changed(before: &Keys, after: &Keys) -> Keys {
    let all = before.keys().chain(after.keys());
    let differing = all.filter(|key| before.get(key) != after.get(key));
    differing.map(|key| (key.clone(), after.get(key).cloned().unwrap_or_default())).collect()
}

/// `text` with these keys set. `None` if git could not read it, or would not read it as intended.
pub(crate) fn apply(text: &[u8], changes: &Keys) -> Option<Vec<u8>> {
    let settings = config::parse_with_spans(text)?;
    let mut last_of_key = HashMap::new();
    let mut last_of_section = HashMap::new();
    for (index, (setting, _)) in settings.iter().enumerate() {
        last_of_key.insert(Key::of(setting), index);
        last_of_section.insert((&setting.section, &setting.subsection), index);
    }
    // A key is written where it last stood, else at the end of its section, else in a new section.
    let mut inserted: HashMap<usize, Vec<&Setting>> = HashMap::new();
    let mut appended = Vec::new();
    for (key, wanted) in changes {
        match last_of_key.get(key).or(last_of_section.get(&(&key.section, &key.subsection))) {
            Some(&index) => inserted.entry(index).or_default().extend(wanted),
            None => appended.extend(wanted),
        }
    }

    let mut edited = Vec::new();
    let mut copied = 0;
    for (index, (setting, span)) in settings.iter().enumerate() {
        edited.extend(&text[copied..span.start]);
        copied = span.end;
        if changes.contains_key(&Key::of(setting)) {
            while edited.pop_if(|byte| matches!(byte, b' ' | b'\t')).is_some() {}
        } else {
            edited.extend(&text[span.clone()]);
        }
        end_line(&mut edited);
        for setting in inserted.remove(&index).unwrap_or_default() {
            config::render_line(setting, &mut edited);
        }
    }
    edited.extend(&text[copied..]);
    end_line(&mut edited);
    edited.extend(config::render(appended));

    let mut intended = by_key(&config::parse(text)?);
    intended.extend(changes.clone());
    intended.retain(|_, settings| !settings.is_empty());
    (by_key(&config::parse(&edited)?) == intended).then_some(edited)
}

fn end_line(text: &mut Vec<u8>) {
    if text.last().is_some_and(|byte| *byte != b'\n') {
        text.push(b'\n');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_the_order_of_other_keys_stay() {
        let keys = |text: &str| by_key(&config::parse(text.as_bytes()).unwrap());
        let text = "# mine\n[a]\n\tone = 1 # why\n\ttwo = 2\n[b] old = x\n[c]\n\tlast = 3";
        let wanted = "[a]\none=1\ntwo=22\nnew=4\n[c]\nlast=3\n[d \"e\"]\nf=5\nf=6";
        let edited = apply(text.as_bytes(), &changed(&keys(text), &keys(wanted))).unwrap();
        assert_eq!(
            String::from_utf8(edited).unwrap(),
            "# mine\n[a]\n\tone = 1 # why\n\tnew = 4\n\ttwo = 22\n[b]\n[c]\n\tlast = 3\n[d \"e\"]\n\tf = 5\n\tf = 6\n"
        );
    }
}

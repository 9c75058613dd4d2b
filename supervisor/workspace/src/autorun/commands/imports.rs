//! Finding the modules that a JavaScript or Python script imports by a literal name.
//!
//! The text is searched and not parsed, so that every dialect is read. An import within a comment or a
//! string counts too, which only guards one more file.

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Import {
    /// A path from the script's directory, perhaps without its ending.
    JavaScript(String),
    Python {
        /// How many dots the name begins with.
        level: usize,
        /// The rest of the name.
        module: String,
        /// What is taken from it. Each may be a module too.
        names: Vec<String>,
    },
}

pub(super) fn of_javascript(text: &str) -> Vec<Import> {
    let mut imports = Vec::new();
    for (at, quote) in text.match_indices(['"', '\'', '`']) {
        let rest = &text[at + 1..];
        if !rest.starts_with('.') {
            continue;
        }
        let before = text[..at].trim_end();
        let before = before.strip_suffix('(').unwrap_or(before).trim_end();
        if !["from", "import", "require"].iter().any(|word| before.ends_with(word)) {
            continue;
        }
        let Some((path, _)) = rest.split_once(quote) else { continue };
        let is_relative = matches!(path.split('/').next(), Some("." | ".."));
        if is_relative && !path.contains(['\n', '\0']) && !path.contains("${") {
            imports.push(Import::JavaScript(path.into()));
        }
    }
    imports
}

pub(super) fn of_python(text: &str) -> Vec<Import> {
    let text = text.replace("\\\r\n", " ").replace("\\\n", " ");
    let mut lines = text.lines().map(|line| line.split('#').next().unwrap_or_default());
    let mut imports = Vec::new();
    while let Some(line) = lines.next() {
        let mut line = line.to_owned();
        let names = line.split_once("from ").and_then(|(_, rest)| rest.split_once(" import"));
        if names.is_some_and(|(_, it)| it.trim_start().starts_with('(') && !it.contains(')')) {
            for more in lines.by_ref() {
                line.extend([" ", more]);
                if more.contains(')') {
                    break;
                }
            }
        }
        for statement in line.split([';', ':']).map(str::trim) {
            if let Some(modules) = statement.strip_prefix("import ") {
                imports.extend(names_in(modules).map(|module| python(module, Vec::new())));
            } else if let Some(rest) = statement.strip_prefix("from ")
                && let Some((module, names)) = rest.split_once(" import")
                && is_a_name(module.trim())
            {
                imports.push(python(module.trim(), names_in(names).map(Into::into).collect()));
            }
        }
    }
    imports
}

fn python(written: &str, names: Vec<String>) -> Import {
    let module = written.trim_start_matches('.');
    Import::Python { level: written.len() - module.len(), module: module.into(), names }
}

/// The names in a list such as `(a as b, c)`, which are `a` and `c`.
fn names_in(list: &str) -> impl Iterator<Item = &str> {
    let items = list.split([',', '(', ')']);
    items.filter_map(|item| item.split_whitespace().next()).filter(|name| is_a_name(name))
}

fn is_a_name(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|it| it.is_alphanumeric() || it == '_' || it == '.')
}

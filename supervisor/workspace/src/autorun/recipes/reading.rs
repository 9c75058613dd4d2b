//! Splitting a Makefile or a justfile into its recipes and the rest.
//!
//! Only a recipe of the plainest form is ever left unguarded. Whatever is not understood counts as the rest.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::autorun::commands::Runner;

const CONDITIONALS: [&str; 6] = ["else", "endif", "ifdef", "ifeq", "ifndef", "ifneq"];
const INCLUDES: [&str; 7] = ["-include", "import", "import?", "include", "mod", "mod?", "sinclude"];

/// With one of these outside a recipe, a Makefile may come to a recipe by ways that its lines do not show.
const CHANGING_THE_RULES: [&str; 7] =
    ["$(MAKE)", "${MAKE}", "$(eval", "${eval", ".EXTRA_PREREQS", ".RECIPEPREFIX", ".SUFFIXES"];

/// A longer value counts as computed, so that putting values in cannot make a text much larger.
const LONGEST_VALUE: usize = 256;

pub(super) struct Recipes {
    runner: Runner,
    parts: Vec<Part>,
}

/// A recipe, or one line outside any.
#[derive(Default)]
struct Part {
    /// It has none if it is no recipe.
    targets: Vec<String>,
    /// Just's attributes, such as `[private]`.
    attributes: Vec<String>,
    head: String,
    body: Vec<String>,
    /// Whether it can run only if something has its name.
    is_plain: bool,
}

impl Recipes {
    pub(super) fn read(runner: Runner, text: &str) -> Self {
        let mut parts: Vec<Part> = Vec::new();
        let mut attributes = Vec::new();
        // The recipe to which an indented line belongs.
        let mut open: Option<usize> = None;
        let mut open_defines = 0_usize;
        for line in joined_lines(runner, text) {
            let is_indented =
                line.starts_with('\t') || (runner == Runner::Just && line.starts_with(' '));
            let first = line.split_whitespace().next().unwrap_or_default();
            if let Some(index) = open.filter(|_| is_indented) {
                // Under a conditional, the line could be another recipe's.
                let is_direct = index + 1 == parts.len();
                parts[index].is_plain &= is_direct;
                parts[index].body.push(line);
                continue;
            }
            let begins_a_define = line.split_whitespace().take(3).any(|word| word == "define");
            if open_defines == 0 && (first.is_empty() || first.starts_with('#')) {
                continue;
            }
            if runner == Runner::Make && (open_defines > 0 || begins_a_define) {
                open_defines += usize::from(begins_a_define);
                open_defines -= usize::from(line.trim_end() == "endef");
                open = None;
                parts.push(Part { head: line, ..Part::default() });
            } else if runner == Runner::Just && line.starts_with('[') {
                open = None;
                attributes.push(line);
            } else if runner == Runner::Make && CONDITIONALS.contains(&first) {
                // The recipe before it goes on after it.
                parts.push(Part { head: line, ..Part::default() });
            } else {
                let part = Part::of(runner, line, std::mem::take(&mut attributes));
                open = (!part.targets.is_empty()).then_some(parts.len());
                parts.push(part);
            }
        }
        Self { runner, parts }
    }

    /// The files that it includes by a literal name.
    pub(super) fn included(&self) -> Vec<String> {
        let values = self.values();
        let mut files = Vec::new();
        for part in self.parts.iter().filter(|part| part.is_an_include()) {
            let line = self.with_values(&part.head, &values);
            let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
            let is_a_module = words.next().is_some_and(|word| word.starts_with("mod"));
            for name in words.map(|word| word.trim_matches(['"', '\''])) {
                if is_a_module && !name.ends_with("just") {
                    let places = [".just", "/mod.just", "/justfile", "/.justfile"];
                    files.extend(places.map(|place| format!("{name}{place}")));
                } else if !name.contains(['$', '*', '(', ')']) {
                    files.push(name.into());
                }
            }
        }
        files
    }

    /// The lines that must stay as they are. `None` if that is all of the text.
    pub(super) fn guarded_lines(&self, goals: &BTreeSet<String>) -> Option<Vec<String>> {
        let (reached, names) = self.reached(goals);
        let is_computed = goals.iter().any(|goal| goal.contains(['$', '`', '{']));
        if is_computed || reached.iter().any(|part| part.may_reach_any(self.runner)) {
            return None;
        }
        let mut lines = Vec::new();
        for part in reached {
            if let Some(phony) = part.phony_targets() {
                lines.extend(
                    phony.filter(|name| names.contains(name)).map(|it| format!(".PHONY: {it}")),
                );
            } else {
                lines.extend(part.attributes.iter().chain([&part.head]).chain(&part.body).cloned());
            }
        }
        Some(lines)
    }

    /// The command lines that run for these goals, as a shell gets them.
    pub(super) fn commands(&self, goals: &BTreeSet<String>) -> Vec<String> {
        let values = self.values();
        let (reached, _) = self.reached(goals);
        let mut commands = Vec::new();
        for part in reached {
            let head = self.with_values(&part.head, &values);
            if let Some((_, command)) = head.split_once("!=").or_else(|| head.split_once(';')) {
                commands.push(command.into());
            }
            // What runs as the file is read is in `$(shell …)` or in backticks, which `:` leaves alone.
            commands.push(format!(": {head}"));
            for line in &part.body {
                let line = line.trim_start_matches([' ', '\t', '@', '-', '+']);
                commands.push(self.with_values(line, &values));
            }
        }
        commands
    }

    /// The parts that may run, in order, and the names that lead to them. A plain recipe may run if its
    /// name is a word of any other part that may.
    fn reached<'a>(&'a self, goals: &'a BTreeSet<String>) -> (Vec<&'a Part>, HashSet<&'a str>) {
        let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
        for (index, part) in self.parts.iter().enumerate() {
            for target in &part.targets {
                by_name.entry(target).or_default().push(index);
            }
        }
        let mut pending: Vec<usize> =
            (0..self.parts.len()).filter(|&it| !self.parts[it].is_plain).collect();
        let mut words: Vec<&str> = goals.iter().flat_map(|goal| words_of(goal)).collect();
        if goals.contains("") {
            // A conditional may skip the first, so each up to the first that is outside any counts.
            let mut depth = 0_usize;
            for part in &self.parts {
                let first = part.head.split_whitespace().next().unwrap_or_default();
                depth += usize::from(first.starts_with("if") && CONDITIONALS.contains(&first));
                depth = depth.saturating_sub(usize::from(first == "endif"));
                words.extend(part.targets.iter().map(String::as_str));
                if depth == 0
                    && part
                        .targets
                        .iter()
                        .any(|it| !it.contains(['%', '$']) && !it.starts_with('.'))
                {
                    break;
                }
            }
        }
        let mut names = HashSet::new();
        let mut reached = BTreeSet::new();
        loop {
            for word in words.drain(..).filter(|word| names.insert(*word)) {
                pending.extend(by_name.get(word).into_iter().flatten());
            }
            let Some(index) = pending.pop() else { break };
            let part = &self.parts[index];
            if reached.insert(index) && part.phony_targets().is_none() {
                words.extend(part.lines_that_name_recipes(self.runner).flat_map(words_of));
            }
        }
        (reached.into_iter().map(|index| &self.parts[index]).collect(), names)
    }

    /// The variables that are given a short value. Of several, the last counts.
    fn values(&self) -> HashMap<&str, &str> {
        let mut values = HashMap::from([("MAKE", "make"), ("CURDIR", ".")]);
        for part in self.parts.iter().filter(|part| part.targets.is_empty()) {
            let Some((name, value)) = part.head.split_once('=') else { continue };
            let name = name.trim_start_matches("export ").trim_end_matches([':', '?']).trim();
            let value = value.split(" #").next().unwrap_or(value).trim();
            if value.len() <= LONGEST_VALUE {
                let is_quoted = self.runner == Runner::Just;
                values
                    .insert(name, if is_quoted { value.trim_matches(['"', '\'']) } else { value });
            }
        }
        values
    }

    /// A variable with no known value is left as a shell would write it.
    fn with_values(&self, line: &str, values: &HashMap<&str, &str>) -> String {
        let opener = if self.runner == Runner::Just { "{{" } else { "$" };
        let mut text = String::new();
        let mut pieces = line.split(opener);
        text.extend(pieces.next());
        for piece in pieces {
            let variable = match piece.chars().next() {
                _ if self.runner == Runner::Just => piece.split_once("}}"),
                Some('(') => piece[1..].split_once(')'),
                Some('{') => piece[1..].split_once('}'),
                _ => None,
            };
            match variable.and_then(|(name, rest)| Some((*values.get(name.trim())?, rest))) {
                Some((value, rest)) => text.extend([value, rest]),
                None => text.extend([opener, piece]),
            }
        }
        text.replace("$$", "$").replace("$(shell ", "$(")
    }
}

impl Part {
    fn of(runner: Runner, head: String, attributes: Vec<String>) -> Self {
        let (names, rest) = head.split_once(':').unwrap_or_default();
        let is_a_setting = match runner {
            Runner::Make => names.contains('=') || rest.trim_start_matches(':').starts_with('='),
            _ => rest.starts_with('=') || is_an_include(&head),
        };
        let most = if runner == Runner::Make { usize::MAX } else { 1 };
        let names = names.split_whitespace().take(most).filter(|_| !is_a_setting);
        let targets: Vec<String> = names.map(|name| name.trim_start_matches('@').into()).collect();
        let is_plain = !targets.is_empty()
            && targets.iter().all(|name| is_a_plain_name(name))
            && !attributes.iter().any(|line| line.contains("default"))
            && match runner {
                // Make expands all of the line but its recipe and its comment as it reads the file.
                Runner::Make => {
                    !without_comment(rest).contains(['$', '=', ':', '\\'])
                        && !head.starts_with('\t')
                }
                _ => !has_an_open_quote(&head),
            };
        Self { targets, attributes, head, body: Vec::new(), is_plain }
    }

    fn is_an_include(&self) -> bool {
        self.targets.is_empty() && is_an_include(&self.head)
    }

    /// The names in a line that only declares them.
    fn phony_targets(&self) -> Option<impl Iterator<Item = &str>> {
        let names = self.head.strip_prefix(".PHONY:")?.split_whitespace();
        (self.body.is_empty() && names.clone().all(is_a_plain_name)).then_some(names)
    }

    /// A recipe's commands come to another only by calling the runner again, or through a variable.
    fn lines_that_name_recipes(&self, runner: Runner) -> impl Iterator<Item = &str> {
        let head = if self.targets.is_empty() { &self.head } else { without_comment(&self.head) };
        let body = self.body.iter().filter(move |line| calls(runner, line) || line.contains('$'));
        // Just's variables cannot be a recipe's dependencies, as make's can.
        let is_only_a_value = runner == Runner::Just
            && self.targets.is_empty()
            && !head.starts_with("alias")
            && !calls(runner, head);
        (!is_only_a_value).then_some(head).into_iter().chain(body.map(String::as_str))
    }

    /// Whether it could come to a recipe whose name it does not have, or change how later lines are read.
    fn may_reach_any(&self, runner: Runner) -> bool {
        let computes_a_call = self.body.iter().any(|line| {
            let line = line.replace("$(MAKE)", "make").replace("${MAKE}", "make");
            calls(runner, &line) && (line.contains('$') || line.contains("{{"))
        });
        let hides_recipes = match runner {
            Runner::Make => {
                let needed = without_comment(&self.head).split_once(':').map_or("", |it| it.1);
                let is_computed =
                    |word: &str| word.contains('$') || (word.contains('%') && !word.contains('.'));
                (!self.targets.is_empty() && needed.split_whitespace().any(is_computed))
                    || CHANGING_THE_RULES.iter().any(|word| self.head.contains(word))
                    || (self.head.starts_with(".DEFAULT_GOAL") && self.head.contains('$'))
            }
            _ => has_an_open_quote(&self.head),
        };
        computes_a_call || hides_recipes || self.is_an_include()
    }
}

fn is_an_include(line: &str) -> bool {
    line.split_whitespace().next().is_some_and(|word| INCLUDES.contains(&word))
}

fn calls(runner: Runner, line: &str) -> bool {
    let program = if runner == Runner::Make { "make" } else { "just" };
    words_of(line).any(|word| word.to_ascii_lowercase().contains(program))
}

/// Make's built-in rules can come to any name with an ending, and it remakes its own file first.
fn is_a_plain_name(name: &str) -> bool {
    name.chars().all(is_in_a_word) && !name.to_ascii_lowercase().ends_with("makefile")
}

fn is_in_a_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '-' | '_')
}

fn words_of(line: &str) -> impl Iterator<Item = &str> {
    line.split(|character| !is_in_a_word(character)).filter(|word| !word.is_empty())
}

/// A `#` that follows anything but names may be no comment.
fn without_comment(head: &str) -> &str {
    let is_names = |text: &str| text.chars().all(|it| is_in_a_word(it) || " \t:./".contains(it));
    head.split_once('#').map(|(before, _)| before).filter(|it| is_names(it)).unwrap_or(head)
}

/// Whether a string or a bracket of just's goes on in the next line, which may then only look like a recipe.
fn has_an_open_quote(line: &str) -> bool {
    let mut quote = None;
    let mut depth = 0_isize;
    for character in line.chars() {
        match (quote, character) {
            (Some('"'), '\\') => return true,
            (Some(open), _) if open == character => quote = None,
            (Some(_), _) => {}
            (None, '#') => break,
            (None, '"' | '\'' | '`') => quote = Some(character),
            (None, '(' | '{' | '[') => depth += 1,
            (None, ')' | '}' | ']') => depth -= 1,
            (None, _) => {}
        }
    }
    quote.is_some() || depth != 0 || ["'''", "\"\"\"", "```"].iter().any(|it| line.contains(it))
}

/// A backslash at the end of a line joins the next to it. In a justfile, a comment or the next recipe ends that.
fn joined_lines(runner: Runner, text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    let mut is_continued = false;
    for line in text.lines() {
        let is_joined = is_continued && (runner == Runner::Make || line.starts_with([' ', '\t']));
        match lines.last_mut().filter(|_| is_joined) {
            Some(last) => {
                last.pop();
                last.extend([" ", line]);
            }
            None => lines.push(line.into()),
        }
        let backslashes = line.len() - line.trim_end_matches('\\').len();
        let is_a_comment = runner == Runner::Just && line.starts_with('#');
        is_continued = backslashes % 2 == 1 && !is_a_comment;
    }
    lines
}

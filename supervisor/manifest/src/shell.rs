//! Splits a shell command into the simple commands that it would run.
//!
//! This is no parser of bash. It knows plain words, quotes and the operators between commands,
//! and says so whenever it meets anything else.

/// What a command line holds.
#[derive(Default)]
pub(crate) struct Script {
    /// Each simple command without its quotes, with one space after every word.
    pub(crate) commands: Vec<String>,
    /// Whether it has redirections, expansions or groups, and so does more than its words say.
    pub(crate) intricate: bool,
    /// Whether the name of some program is only known once the shell has expanded it.
    pub(crate) computed: bool,
}

impl Script {
    /// Whether it is one program and its arguments, with nothing else.
    pub(crate) fn is_simple(&self) -> bool {
        self.commands.len() == 1 && !self.intricate && !self.computed
    }
}

#[derive(Default)]
struct Splitter {
    script: Script,
    command: String,
    word: String,
    /// Whether the word holds an expansion.
    expands: bool,
    /// Whether the command has had the word that names its program.
    named: bool,
    /// For each open bracket, whether it is a substitution in a command that is named already.
    brackets: Vec<bool>,
    /// After `case`, a comment, a backquote or another document, a bracket or a `<<` may not be what it seems.
    is_unsure: bool,
    /// Whether a later command may lie within an expansion or a group, whose output may be run.
    may_be_nested: bool,
}

/// Words after which the next one is still the program's name.
const LEAD_INS: &[&str] = &[
    "!", "{", "builtin", "command", "do", "elif", "else", "env", "eval", "exec", "if", "nohup",
    "then", "time", "until", "while",
];

pub(crate) fn split(line: &str) -> Script {
    let mut splitter = Splitter::default();
    let mut rest = line.chars();
    let mut quote = None;
    let mut command_start = line;
    while let Some(character) = rest.next() {
        match (quote, character) {
            (Some(open), _) if character == open => quote = None,
            (Some('\''), _) => splitter.word.push(character),
            (_, '\\') => match rest.next() {
                Some('\n') | None => {}
                Some(next) if quote.is_some() && !matches!(next, '$' | '`' | '"' | '\\') => {
                    splitter.word.extend(['\\', next]);
                }
                Some(next) => splitter.word.push(next),
            },
            (_, '$' | '`') => {
                (splitter.expands, splitter.script.intricate) = (true, true);
                splitter.word.push(character);
            }
            (Some(_), _) => splitter.word.push(character),
            (None, '\'' | '"') => quote = Some(character),
            (None, ' ' | '\t') => splitter.end_word(),
            (None, ';' | '&' | '|' | '\n') => {
                splitter.end_command();
                let command = &command_start[..command_start.len() - rest.as_str().len()];
                if character == '\n'
                    && splitter.is_at_the_top()
                    && let Some(delimiter) = delimiter_of_plain_text(command)
                {
                    rest = after_document(rest.as_str(), delimiter).chars();
                } else {
                    splitter.is_unsure |= command.contains("<<") || command.contains('`');
                    let first = command.split_whitespace().next().unwrap_or_default();
                    splitter.may_be_nested |=
                        command.contains(['$', '{']) || LEAD_INS.contains(&first);
                }
                command_start = rest.as_str();
            }
            (None, '(') => splitter.open_bracket(),
            (None, ')') => splitter.close_bracket(),
            (None, '<' | '>') => {
                let harmless = harmless_target(rest.as_str()).filter(|_| character == '>');
                splitter.script.intricate |= harmless.is_none();
                if matches!(&*splitter.word, "1" | "2") {
                    splitter.word.clear();
                }
                splitter.end_word();
                rest =
                    harmless.or(rest.as_str().strip_prefix('&')).unwrap_or(rest.as_str()).chars();
            }
            (None, _) => {
                splitter.expands |= matches!(character, '*' | '?' | '[' | '{');
                // A quote in a comment opens nothing, so what follows may have been misread.
                let begins_a_comment = character == '#' && splitter.word.is_empty();
                splitter.script.intricate |= begins_a_comment;
                splitter.is_unsure |= begins_a_comment;
                splitter.word.push(character);
            }
        }
    }
    splitter.script.intricate |= quote.is_some();
    splitter.end_command();
    splitter.script
}

/// The `EOF` of a command such as `cat >notes.md <<'EOF'`, whose document the shell neither expands nor runs.
fn delimiter_of_plain_text(command: &str) -> Option<&str> {
    let (before, quoted) = command.trim_start().strip_prefix("cat ")?.split_once("<<")?;
    let (delimiter, after) = quoted.trim_start_matches(' ').strip_prefix('\'')?.split_once('\'')?;
    let is_plain = |text: &str, also: &str| {
        text.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c))
    };
    let are_files = [before, after].iter().all(|text| is_plain(text, " \n>./_-~"));
    (are_files && is_plain(delimiter, "_") && after.starts_with([' ', '\n'])).then_some(delimiter)
}

fn after_document<'a>(mut text: &'a str, delimiter: &str) -> &'a str {
    while let Some((line, rest)) = text.split_once('\n') {
        text = rest;
        if line == delimiter {
            return rest;
        }
    }
    ""
}

/// What follows `2>&1`, `>/dev/null` and the like, which change no file.
fn harmless_target(text: &str) -> Option<&str> {
    let rest =
        ["&1", "&2", "/dev/null", " /dev/null"].iter().find_map(|it| text.strip_prefix(it))?;
    (rest.is_empty() || rest.starts_with([' ', '\n', ';', '&', '|'])).then_some(rest)
}

impl Splitter {
    fn is_at_the_top(&self) -> bool {
        self.brackets.is_empty() && !self.is_unsure && !self.may_be_nested
    }

    fn open_bracket(&mut self) {
        self.script.intricate = true;
        self.brackets.push(self.named && self.word.ends_with('$'));
        self.end_command();
    }

    /// What follows a substitution is more of its command's arguments.
    fn close_bracket(&mut self) {
        self.script.intricate = true;
        self.end_command();
        self.named = self.brackets.pop().unwrap_or(false) && !self.is_unsure;
    }

    fn end_word(&mut self) {
        let word = std::mem::take(&mut self.word);
        let expands = std::mem::take(&mut self.expands);
        if word.is_empty() {
            return;
        }
        self.is_unsure |= word == "case";
        let is_variable = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let assigns = word.split_once('=').is_some_and(|(name, _)| is_variable(name));
        if !self.named && !assigns && !LEAD_INS.contains(&word.as_str()) {
            self.named = true;
            self.script.computed |= expands && word != "[" && word != "[[";
        }
        // Or the program `"ls /../x"` would pass for `ls` with an argument.
        self.command.push_str(&word.replace(' ', "\t"));
        self.command.push(' ');
    }

    fn end_command(&mut self) {
        self.end_word();
        self.named = false;
        if !self.command.is_empty() {
            self.script.commands.push(std::mem::take(&mut self.command));
        }
    }
}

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
    /// Whether this is the text of a quoted here-document, which the shell does not expand.
    is_in_a_document: bool,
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
    let mut end_of_document = None;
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
            (None, ';' | '&' | '|' | '\n') => splitter.end_command(),
            (None, '(') => splitter.open_bracket(),
            (None, ')') => splitter.close_bracket(),
            (None, '<' | '>') => {
                if character == '<' && end_of_document.is_none() {
                    end_of_document = rest.as_str().strip_prefix('<').and_then(quoted_delimiter);
                }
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
                splitter.script.intricate |= character == '#' && splitter.word.is_empty();
                splitter.word.push(character);
            }
        }
        if character == '\n' {
            let next_line = rest.as_str().lines().next().map(str::trim);
            end_of_document = end_of_document.filter(|end| next_line != Some(end));
            splitter.is_in_a_document = end_of_document.is_some();
        }
    }
    splitter.script.intricate |= quote.is_some();
    splitter.end_command();
    splitter.script
}

/// The `EOF` of `<<'EOF'`, given what follows the `<<`.
fn quoted_delimiter(text: &str) -> Option<&str> {
    let quoted = text.strip_prefix('-').unwrap_or(text).trim_start_matches(' ');
    let word = quoted.strip_prefix(['\'', '"'])?;
    let (word, rest) = word.split_at(word.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
    let after = rest.strip_prefix(&quoted[..1])?;
    after.starts_with([' ', '\n']).then_some(word)
}

/// What follows `2>&1`, `>/dev/null` and the like, which change no file.
fn harmless_target(text: &str) -> Option<&str> {
    let rest =
        ["&1", "&2", "/dev/null", " /dev/null"].iter().find_map(|it| text.strip_prefix(it))?;
    (rest.is_empty() || rest.starts_with([' ', '\n', ';', '&', '|'])).then_some(rest)
}

impl Splitter {
    fn open_bracket(&mut self) {
        self.script.intricate = true;
        self.brackets.push(self.named && self.word.ends_with('$'));
        self.end_command();
    }

    /// What follows a substitution is more of its command's arguments.
    fn close_bracket(&mut self) {
        self.script.intricate = true;
        // A pattern of `case` ends with a bracket too, and a command follows that.
        if self.command.starts_with("case ") {
            self.brackets.clear();
        }
        self.end_command();
        self.named = self.brackets.pop().unwrap_or(false);
    }

    fn end_word(&mut self) {
        let word = std::mem::take(&mut self.word);
        let expands = std::mem::take(&mut self.expands);
        if word.is_empty() {
            return;
        }
        let is_variable = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let assigns = word.split_once('=').is_some_and(|(name, _)| is_variable(name));
        if !self.named && !assigns && !LEAD_INS.contains(&word.as_str()) {
            self.named = true;
            self.script.computed |=
                expands && !self.is_in_a_document && word != "[" && word != "[[";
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

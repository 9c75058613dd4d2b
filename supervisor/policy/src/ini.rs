//! npm's and pip's configuration, read as each reads it and without its comments.

#[derive(Debug, PartialEq, Eq)]
pub enum Line<'a> {
    Section(&'a str),
    /// `start` is the name and its separator as they were written. Only pip's values have several lines,
    /// and only npm's may have none, which means true.
    Setting {
        name: String,
        start: &'a str,
        values: Vec<&'a str>,
    },
}

/// Both tools end a line at a carriage return too.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    let is_content = |line: &&str| line.trim().starts_with(|first| first != '#' && first != ';');
    text.split(['\r', '\n']).filter(is_content)
}

/// To npm, any `#` or `;` starts a comment, unless it is escaped or the whole value is quoted.
pub fn npm(text: &str) -> Vec<Line<'_>> {
    let mut read = Vec::new();
    for line in lines(text).map(str::trim) {
        let bare = before_unescaped(line, &['#', ';']).trim_end();
        if let Some(section) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'))
            && bare == line
        {
            read.push(Line::Section(section));
        } else if let Some((name, _)) = bare.split_once('=') {
            let value = line[name.len() + 1..].trim_start();
            let start = &line[..line.len() - value.len()];
            let value = if is_quoted(value) { value } else { before_unescaped(value, &['#', ';']) };
            let name = name.trim().trim_matches(['"', '\'']).trim_end_matches("[]").to_lowercase();
            read.push(Line::Setting { name, start, values: vec![value.trim_end()] });
        } else if !line.contains('=') && is_a_switch(bare) {
            read.push(Line::Setting { name: bare.into(), start: bare, values: Vec::new() });
        }
    }
    read
}

/// To pip, a line that is indented more than a setting goes on with its value. It has no trailing comments,
/// but people write them, so what follows a blank and a `#` or `;` is left out.
pub fn pip(text: &str) -> Vec<Line<'_>> {
    let mut read = Vec::new();
    let mut setting_indent = 0;
    for line in lines(text) {
        let indent = line.chars().take_while(|character| character.is_whitespace()).count();
        let mut marks = line.match_indices(['#', ';']).map(|(at, _)| &line[..at]);
        let line =
            marks.find(|before| before.ends_with(char::is_whitespace)).unwrap_or(line).trim();
        if let Some(Line::Setting { values, .. }) = read.last_mut()
            && indent > setting_indent
        {
            values.push(line);
        } else if let Some((section, _)) = line.strip_prefix('[').and_then(|it| it.split_once(']'))
        {
            read.push(Line::Section(section));
        } else if let Some((name, value)) = line.split_once(['=', ':']) {
            setting_indent = indent;
            let value = value.trim_start();
            let start = &line[..line.len() - value.len()];
            let name = name.trim().trim_start_matches("--").to_lowercase().replace('_', "-");
            read.push(Line::Setting { name, start, values: vec![value] });
        }
    }
    read
}

/// Any other word on a line of its own may be a token that was pasted there.
fn is_a_switch(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-')
}

fn before_unescaped<'a>(text: &'a str, ends: &[char]) -> &'a str {
    let mut is_escaped = false;
    for (at, character) in text.char_indices() {
        if !is_escaped && ends.contains(&character) {
            return &text[..at];
        }
        is_escaped = !is_escaped && character == '\\';
    }
    text
}

/// A comment may end with a quote too, so the first quote must not close before the end.
fn is_quoted(value: &str) -> bool {
    ['"', '\''].into_iter().any(|quote| {
        let rest = value.strip_prefix(quote);
        rest.is_some_and(|rest| before_unescaped(rest, &[quote]).len() + 1 == rest.len())
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Line, npm, pip};

    fn brief(lines: Vec<Line<'_>>) -> String {
        let brief = |line: Line<'_>| match line {
            Line::Section(name) => format!("[{name}]"),
            Line::Setting { name, values, .. } => format!("{name}={}", values.join("|")),
        };
        lines.into_iter().map(brief).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn npm_comments_are_left_out() {
        for (text, expected) in [
            ("a=1 # old\nb = 2;old\n  ; c=old", "a=1 b=2"),
            ("a=1\r# old\rb=2", "a=1 b=2"),
            (r#"a="1 # 2""#, r#"a="1 # 2""#),
            (r#"a="1" # "old""#, r#"a="1""#),
            (r"a=1\#2\\#old", r"a=1\#2\\"),
            ("a # was=old\n[b] # old\n[c] # [old]\n[d]\n  old1", "[d]"),
            ("ignore-scripts\nfund ; old", "ignore-scripts= fund="),
            ("A[]=1", "a=1"),
        ] {
            assert_eq!(brief(npm(text)), expected, "{text}");
        }
    }

    #[test]
    fn pip_comments_are_left_out() {
        for (text, expected) in [
            ("[global] # old\na = 1 # old\nb: 2\t; old", "[global] a=1 b=2"),
            ("[g]\n--index-url:https://a/?b=c", "[g] index-url=https://a/?b=c"),
            ("[global]#old\r#old\ra_b=x#y", "[global] a-b=x#y"),
            ("[g]\n  a =\n    x?y=1 # old\n    # old\n\n    z\n  b = 2", "[g] a=|x?y=1|z b=2"),
        ] {
            assert_eq!(brief(pip(text)), expected, "{text}");
        }
    }

    proptest! {
        #[test]
        fn no_text_causes_a_panic(text in "[a\"'=:#; \\\\\\[\\]\r\n\u{e9}\u{a0}]{0,20}") {
            npm(&text);
            pip(&text);
        }
    }
}

//! Splitting a shell's text into words, with their places. Nothing is expanded or run.
//!
//! `shlex` gives no places, and takes the spaces in `$(…)` for the ends of words.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Word,
    /// It ends a command.
    Separator,
    /// It does not include its `#`.
    Comment,
}

pub(crate) fn tokens(text: &[u8]) -> Vec<(Kind, Range<usize>)> {
    let mut tokens = Vec::new();
    let mut at = 0;
    while let Some(&byte) = text.get(at) {
        let (kind, span) = match byte {
            b'\\' if text.get(at + 1) == Some(&b'\n') => (None, at..at + 2),
            b' ' | b'\t' | b'\r' | b'<' | b'>' => (None, at..at + 1),
            b'\n' | b';' | b'&' | b'|' | b'(' | b')' => (Some(Kind::Separator), at..at + 1),
            b'#' => (Some(Kind::Comment), at + 1..end_of_line(text, at)),
            _ => (Some(Kind::Word), at..end_of_word(text, at)),
        };
        at = span.end;
        tokens.extend(kind.map(|kind| (kind, span)));
    }
    tokens
}

/// Where the line's `\n` or `\r\n` begins.
pub(crate) fn end_of_line(text: &[u8], from: usize) -> usize {
    let end = text[from..].iter().position(|&byte| byte == b'\n').map_or(text.len(), |n| from + n);
    if end > from && text[end - 1] == b'\r' { end - 1 } else { end }
}

fn end_of_word(text: &[u8], mut at: usize) -> usize {
    while text.get(at).is_some_and(|byte| !b" \t\r\n;&|()<>".contains(byte)) {
        at = end_of_part(text, at);
    }
    at
}

/// Where the quotation, the expansion or the one character at `at` ends. One that is not closed takes all.
fn end_of_part(text: &[u8], mut at: usize) -> usize {
    let mut closers = Vec::new();
    while let Some(&byte) = text.get(at) {
        let is_in_quotes = closers.last() == Some(&b'"');
        at += 1;
        match (byte, text.get(at)) {
            _ if closers.last() == Some(&byte) => drop(closers.pop()),
            _ if closers.last() == Some(&b'\'') => {}
            (b'\\', Some(_)) => at += 1,
            (b'$', Some(&opener @ (b'(' | b'{'))) => {
                closers.push(if opener == b'(' { b')' } else { b'}' });
                at += 1;
            }
            (b'"' | b'`', _) => closers.push(byte),
            (b'\'', _) if !is_in_quotes => closers.push(byte),
            (b'(', _) if closers.last() == Some(&b')') => closers.push(b')'),
            _ => {}
        }
        if closers.is_empty() {
            break;
        }
    }
    at
}

/// One word, without its quotes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Word<'a> {
    /// The variables and commands in it, as they are written.
    pub(crate) expansions: Vec<&'a [u8]>,
    /// The text after the last of those.
    pub(crate) tail: Vec<u8>,
    /// All of it, with those left as they are written.
    pub(crate) whole: Vec<u8>,
    pub(crate) is_an_assignment: bool,
}

pub(crate) fn unquote(text: &[u8]) -> Word<'_> {
    read_word(text, true)
}

/// A word that no shell reads. Tools still put their own variables in it, as `${NAME}` or `{{name}}`.
pub(crate) fn literal(text: &str) -> Word<'_> {
    read_word(text.as_bytes(), false)
}

fn read_word(text: &[u8], has_quotes: bool) -> Word<'_> {
    let is_in_a_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
    let name = text.iter().take_while(is_in_a_name).count();
    let mut word = Word { is_an_assignment: text.get(name) == Some(&b'='), ..Word::default() };
    let mut tail_starts_at = 0;
    let mut quote = None;
    let mut at = 0;
    while let Some(&byte) = text.get(at) {
        let mut end = at + 1;
        match byte {
            _ if quote == Some(byte) => quote = None,
            _ if quote == Some(b'\'') => word.whole.push(byte),
            b'"' | b'\'' if has_quotes && quote.is_none() => quote = Some(byte),
            b'\\' if has_quotes => {
                word.whole.extend(text.get(end));
                end += 1;
            }
            b'$' | b'`' | b'{' if byte != b'{' || text.get(end) == Some(&b'{') => {
                end = end_of_part(text, at);
                if byte == b'{' {
                    let closer = text[at..].windows(2).position(|pair| pair == b"}}");
                    end = closer.map_or(text.len(), |offset| at + offset + 2);
                } else if end == at + 1 {
                    end += text[end..].iter().take_while(is_in_a_name).count();
                }
                word.expansions.push(&text[at..end]);
                word.whole.extend(&text[at..end]);
                tail_starts_at = word.whole.len();
            }
            _ => word.whole.push(byte),
        }
        at = end;
    }
    word.tail = word.whole[tail_starts_at..].into();
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_expansions_stay_in_their_word() {
        let text = "A='b c' . \"$(dirname \"$0\")/my lib.sh\"&&x\\\n y # it's\r\n";
        let found = tokens(text.as_bytes()).into_iter().map(|(_, span)| &text[span]);
        let script = "\"$(dirname \"$0\")/my lib.sh\"";
        assert_eq!(
            found.collect::<Vec<_>>(),
            ["A='b c'", ".", script, "&", "&", "x\\\n", "y", " it's", "\n"]
        );
        let word = unquote(script.as_bytes());
        assert_eq!(word.expansions, [b"$(dirname \"$0\")"]);
        assert_eq!(word.tail, b"/my lib.sh");
    }
}

//! Splitting a shell's text into its simple commands.

use crate::shell::{self, Kind};

/// The words of each simple command. What only looks like one is left out: the target of a redirection,
/// the items of an array, a pattern of `case`, and the lines of a here-document.
pub(super) fn split(text: &[u8]) -> Vec<Vec<&[u8]>> {
    let mut commands = Vec::new();
    let mut words: Vec<&[u8]> = Vec::new();
    let mut open_brackets = 0_usize;
    let mut is_in_an_array = false;
    let mut document_ends_at: Option<Vec<u8>> = None;
    let mut resume_at = 0;
    // How many of the commands are on earlier lines.
    let mut settled = 0;
    for (kind, span) in shell::tokens(text) {
        let token = &text[span.clone()];
        let before = if token == b"\n" { &[] } else { text[..span.start].trim_ascii_end() };
        match (kind, token) {
            _ if span.start < resume_at => {}
            (Kind::Comment, _) => {}
            (_, b")") if is_in_an_array => is_in_an_array = false,
            _ if is_in_an_array => {}
            (Kind::Word, _) if before.ends_with(b"<<") && !before.ends_with(b"<<<") => {
                let delimiter = token.strip_prefix(b"-").unwrap_or(token);
                document_ends_at = Some(shell::unquote(delimiter).tail);
            }
            (Kind::Word, _) if before.ends_with(b">") || before.ends_with(b"<") => {}
            (Kind::Word, _) => words.push(token),
            (_, b"(") if before.ends_with(b"=") => is_in_an_array = true,
            (_, b")") if open_brackets == 0 => {
                words.clear();
                commands.truncate(settled);
            }
            (Kind::Separator, _) => {
                commands.push(std::mem::take(&mut words));
                open_brackets =
                    open_brackets + usize::from(token == b"(") - usize::from(token == b")");
                if token != b"|" {
                    settled = commands.len();
                }
                if let Some(delimiter) = document_ends_at.take_if(|_| token == b"\n") {
                    let lines = text[span.end..].split_inclusive(|&byte| byte == b'\n');
                    let document = lines.take_while(|line| line.trim_ascii() != delimiter);
                    resume_at = span.end + document.map(<[u8]>::len).sum::<usize>();
                }
            }
        }
    }
    commands.push(words);
    commands
}

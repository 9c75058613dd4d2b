//! Indented lists of commands and changed files, which fit the terminal unless they are wanted in full.

use pinfold_policy::printable;
use pinfold_protocol::{FileChange, GitChange};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::output::{Style, counted};

const INDENT: &str = "    ";

/// Longer paths push their counts of lines aside.
const WIDEST_PATH: usize = 56;

pub(crate) struct Listing {
    pub(crate) text: String,
    columns: usize,
    /// How many items of one list are shown.
    most: usize,
    /// What to do to see the rest.
    hint: &'static str,
}

impl Listing {
    /// With no `most`, or for a program, nothing is left out.
    pub(crate) fn new(most: Option<usize>, hint: &'static str) -> Self {
        let size = rustix::termios::tcgetwinsize(std::io::stdout()).ok();
        let columns = size.map(|size| usize::from(size.ws_col).max(40));
        let (most, columns) = most.zip(columns).unwrap_or((usize::MAX, usize::MAX));
        Self { text: String::new(), columns, most, hint }
    }

    /// `line` must be escaped already.
    pub(crate) fn heading(&mut self, line: &str) {
        self.text += &format!("{line}\n");
    }

    pub(crate) fn item(&mut self, mark: &str, style: Style, text: &str) {
        let text = self.fit(&printable(text), mark.width() + 1);
        self.heading(&format!("{INDENT}{} {text}", style.paint(mark)));
    }

    pub(crate) fn command(&mut self, command: &str) {
        let lines: Vec<&str> = command.lines().collect();
        let most = self.most.div_ceil(3);
        for (number, line) in lines.iter().take(most).enumerate() {
            self.item(
                if number == 0 { "$" } else { " " },
                Style::Cyan,
                &line.replace('\t', "    "),
            );
        }
        self.rest(lines.len().saturating_sub(most), "more line");
    }

    /// `unlisted` is how many more there are than `files` has.
    pub(crate) fn files(&mut self, files: &[FileChange], unlisted: usize) {
        let shown = &files[..files.len().min(self.most)];
        let names: Vec<String> = shown
            .iter()
            .map(|file| self.fit(&printable(&file.id.0.to_string_lossy()), 24))
            .collect();
        let width = names.iter().map(|name| name.width()).max().unwrap_or(0).min(WIDEST_PATH);
        for (file, name) in shown.iter().zip(names) {
            let style = match file.status.as_str() {
                "added" => Style::Green,
                "removed" => Style::Red,
                _ => Style::Yellow,
            };
            let counts = [(file.added, '+', Style::Green), (file.removed, '-', Style::Red)];
            let counts = counts.into_iter().filter_map(|(count, sign, style)| {
                Some(format!(" {}", style.paint(&format!("{sign}{}", count.filter(|it| *it > 0)?))))
            });
            let gap = " ".repeat(width.saturating_sub(name.width()) + 1);
            let status = style.paint(&format!("{:7}", file.status));
            self.heading(
                format!("{INDENT}{status} {name}{gap}{}", counts.collect::<String>()).trim_end(),
            );
        }
        self.rest(files.len() - shown.len() + unlisted, "more file");
    }

    pub(crate) fn git(&mut self, changes: &[GitChange]) {
        self.items("git    ", Style::Yellow, changes.iter().map(|change| change.what.clone()));
    }

    pub(crate) fn items(
        &mut self,
        mark: &str,
        style: Style,
        texts: impl ExactSizeIterator<Item = String>,
    ) {
        let more = texts.len().saturating_sub(self.most);
        for text in texts.take(self.most) {
            self.item(mark, style, &text);
        }
        self.rest(more, "other");
    }

    fn rest(&mut self, count: usize, thing: &str) {
        if count > 0 {
            let words = format!("… and {}; {}", counted(count as u64, thing), self.hint);
            self.heading(&format!("{INDENT}{}", Style::Faint.paint(&words)));
        }
    }

    /// Cuts `text` so that its line has `taken` columns left for the rest.
    fn fit(&self, text: &str, taken: usize) -> String {
        let room = self.columns - INDENT.len() - taken;
        if text.width() <= room {
            return text.into();
        }
        let mut used = 0;
        let fits = |character: &char| {
            used += character.width().unwrap_or(0);
            used < room
        };
        text.chars().take_while(fits).chain(['…']).collect()
    }
}

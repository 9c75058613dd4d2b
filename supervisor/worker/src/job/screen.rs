//! What a session's terminal shows, kept so that a client can leave it and have it back.

use std::collections::BTreeSet;
use std::num::NonZeroU16;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use pinfold_policy::WindowSize;

/// Each cell takes memory, and no real screen has more.
const LARGEST: (u16, u16) = (500, 1000);

/// The parser keeps a control string until it ends. One longer than this is cancelled.
const LONGEST_STRING: usize = 1 << 20;
const CANCEL: &[u8] = b"\x18";

/// How many bytes are drawn between looks at the clock.
const SLICE: usize = 256;

/// Modes that the parser does not keep: focus, two mouse encodings, colour and size reports.
const REPORTING_MODES: [u16; 5] = [1004, 1015, 1016, 2031, 2048];

/// As many as kitty's own stack holds.
const MOST_KEYBOARD_MODES: usize = 8;

pub(super) struct Screen {
    parser: vt100::Parser<Modes>,
    since_escape: usize,
}

#[derive(Default)]
struct Modes {
    reporting: BTreeSet<u16>,
    /// The stacks of kitty's keyboard protocol: the main screen's, and the alternate's.
    keyboard: [Vec<u16>; 2],
    /// Xterm's `modifyOtherKeys`.
    other_keys: u16,
}

impl vt100::Callbacks for Modes {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        lead: Option<u8>,
        _: Option<u8>,
        parameters: &[&[u16]],
        action: char,
    ) {
        let numbers: Vec<u16> = parameters.iter().filter_map(|p| p.first().copied()).collect();
        let number = |index: usize| numbers.get(index).copied().unwrap_or(0);
        let reporting = numbers.iter().filter(|mode| REPORTING_MODES.contains(mode));
        let stack = &mut self.keyboard[usize::from(screen.alternate_screen())];
        match (lead, action) {
            (Some(b'?'), 'h') => self.reporting.extend(reporting),
            (Some(b'?'), 'l') => self.reporting.retain(|mode| !numbers.contains(mode)),
            (Some(b'>'), 'm') if number(0) == 4 => self.other_keys = number(1),
            (Some(b'>'), 'u') if stack.len() < MOST_KEYBOARD_MODES => stack.push(number(0)),
            (Some(b'<'), 'u') => {
                stack.truncate(stack.len().saturating_sub(number(0).max(1).into()))
            }
            (Some(b'='), 'u') => {
                let flags = stack.pop().unwrap_or(0);
                stack.push(match number(1) {
                    2 => flags | number(0),
                    3 => flags & !number(0),
                    _ => number(0),
                });
            }
            _ => {}
        }
    }
}

impl Screen {
    pub(super) fn new(size: WindowSize) -> Self {
        let (rows, columns) = cells(size);
        let parser = vt100::Parser::new_with_callbacks(rows, columns, 0, Modes::default());
        Self { parser, since_escape: 0 }
    }

    pub(super) fn show(&mut self, bytes: &[u8], deadline: Instant) {
        self.since_escape = match memchr::memrchr(0x1b, bytes) {
            Some(escape) => bytes.len() - escape,
            None => self.since_escape + bytes.len(),
        };
        let is_whole = bytes.chunks(SLICE).all(|slice| {
            (Instant::now() < deadline)
                .then(|| self.guarded(|parser| parser.process(slice)))
                .is_some()
        });
        if !is_whole || self.since_escape > LONGEST_STRING {
            self.since_escape = 0;
            self.guarded(|parser| parser.process(CANCEL));
        }
    }

    pub(super) fn resize(&mut self, size: WindowSize) {
        let (rows, columns) = cells(size);
        self.guarded(|parser| parser.screen_mut().set_size(rows, columns));
    }

    /// The bytes are the session's choice. A fault in the parser costs the picture, and no more.
    fn guarded<T: Default>(&mut self, work: impl FnOnce(&mut vt100::Parser<Modes>) -> T) -> T {
        let (rows, columns) = self.parser.screen().size();
        catch_unwind(AssertUnwindSafe(|| work(&mut self.parser))).unwrap_or_else(|_| {
            *self = Self::new(WindowSize { rows: rows.get(), columns: columns.get() });
            T::default()
        })
    }

    pub(super) fn shows(&self, text: &str) -> bool {
        self.parser.screen().contents().contains(text)
    }

    pub(super) fn takes_pastes(&self) -> bool {
        self.parser.screen().bracketed_paste()
    }

    /// What makes a terminal in its plain state look and behave like this one.
    pub(super) fn arrival(&mut self) -> String {
        self.restoring(true)
    }

    /// The same without the text, unless that is on the alternate screen, which a departure leaves.
    pub(super) fn modes(&mut self) -> String {
        self.restoring(false)
    }

    fn restoring(&mut self, with_text: bool) -> String {
        self.guarded(|parser| {
            let (screen, modes) = (parser.screen(), parser.callbacks());
            let push =
                |stack: &[u16]| stack.iter().map(|f| format!("\x1b[>{f}u")).collect::<String>();
            let mut text = push(&modes.keyboard[0]);
            if screen.alternate_screen() {
                text += &format!("\x1b[?1049h{}", push(&modes.keyboard[1]));
            }
            if with_text || screen.alternate_screen() {
                text += &screen.state_formatted();
            } else {
                text.extend([screen.attributes_formatted(), screen.input_mode_formatted()]);
                text.extend(screen.hide_cursor().then_some("\x1b[?25l"));
            }
            text.extend(modes.reporting.iter().map(|mode| format!("\x1b[?{mode}h")));
            if modes.other_keys != 0 {
                text += &format!("\x1b[>4;{}m", modes.other_keys);
            }
            text
        })
    }

    /// What gives a terminal like this one back to its shell, with the cursor below the text.
    pub(super) fn departure(&mut self) -> String {
        let own = self.guarded(|parser| {
            let (screen, modes) = (parser.screen(), parser.callbacks());
            let pop = |stack: &[u16]| "\x1b[<u".repeat(stack.len());
            // The client's screen may have scrolled further than this one, so the move is relative.
            let (row, column) = screen.cursor_position();
            let rows = screen.rows(0, screen.size().1.get()).skip(row.into());
            let below = rows.enumerate().filter(|(_, text)| !text.trim().is_empty()).last();
            let place = match below {
                _ if screen.alternate_screen() => {
                    format!("{}\x1b[?1049l\x1b[0m", pop(&modes.keyboard[1]))
                }
                Some((rows, _)) => "\r\n".repeat(rows + 1),
                None => "\r\n".repeat(usize::from(column > 0)),
            };
            place + &pop(&modes.keyboard[0])
        });
        pinfold_protocol::frame::PLAIN_MODES.to_owned() + &own
    }
}

/// A size of 0 means that the terminal has none, and programs then assume the classic one.
fn cells(size: WindowSize) -> (NonZeroU16, NonZeroU16) {
    let within = |count: u16, usual: u16, most: u16| {
        NonZeroU16::new(if count == 0 { usual } else { count.min(most) }).unwrap_or(NonZeroU16::MIN)
    };
    (within(size.rows, 24, LARGEST.0), within(size.columns, 80, LARGEST.1))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: WindowSize = WindowSize { rows: 5, columns: 20 };

    fn never() -> Instant {
        Instant::now() + std::time::Duration::from_secs(3600)
    }

    fn after(text: &str) -> Screen {
        let mut screen = Screen::new(SIZE);
        screen.show(text.as_bytes(), never());
        screen
    }

    #[test]
    fn modes_come_back_on_arrival_and_go_on_departure() {
        let modes = "\x1b[>1u\x1b[?1049h\x1b[>5u\x1b[?1004;2004;1000h\x1b[>4;2m\x1b[?25l\x1b[1mhi";
        let mut session = after(modes);
        let mut client = after(&session.arrival());
        assert_eq!(client.arrival(), session.arrival());
        assert_ne!(client.arrival(), after("").arrival());
        client.show(session.departure().as_bytes(), never());
        assert_eq!(client.arrival(), after("").arrival());
    }

    #[test]
    fn an_endless_title_is_cancelled() {
        let mut screen = after("\x1b]0;");
        screen.show(&vec![b'x'; LONGEST_STRING + 1], never());
        screen.show(b"shown", never());
        assert!(screen.arrival().contains("shown"));
    }
}

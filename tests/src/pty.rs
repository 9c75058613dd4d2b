//! A terminal to type at, and its screen.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::script::{DEADLINE, happens_within};
use crate::{User, wait_until};

/// A key that has had no effect for this long is taken to have been ignored.
const KEY_IGNORED_AFTER: Duration = Duration::from_secs(1);

pub struct Pty {
    master: File,
    screen: Arc<Mutex<vt100::Parser>>,
    received: Arc<Mutex<Vec<u8>>>,
    child: Child,
    reader: std::thread::JoinHandle<()>,
}

impl Pty {
    /// Runs a script with the new terminal as its controlling one.
    pub fn start(user: &User, script: &str) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = File::from(openpt(flags).unwrap());
        unlockpt(&master).unwrap();
        tcsetwinsize(&master, size(50, 120)).unwrap();
        let side = || ioctl_tiocgptpeer(&master, flags).unwrap();
        // Without real root the user has no id here, and already owns the terminal.
        let _ = std::os::unix::fs::fchown(side(), Some(user.uid), None);
        let mut command = user.command(&["setsid", "--ctty", "bash", "-c", script]);
        let child = command.stdin(side()).stdout(side()).stderr(side()).spawn().unwrap();

        let screen = Arc::new(Mutex::new(vt100::Parser::new(cells(50), cells(120), 0)));
        let (mut output, shared) = (master.try_clone().unwrap(), screen.clone());
        let received = Arc::new(Mutex::new(Vec::new()));
        let kept = received.clone();
        let reader = std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut chunk) {
                kept.lock().unwrap().extend(&chunk[..length]);
                shared.lock().unwrap().process(&chunk[..length]);
            }
        });
        Self { master, screen, received, child, reader }
    }

    /// An interactive shell, at its prompt.
    pub fn shell(user: &User) -> Self {
        let pty = Self::start(user, "PS1='outside> ' exec bash --norc -i");
        pty.expect("outside>");
        pty
    }

    pub fn send(&self, keys: &str) {
        (&self.master).write_all(keys.as_bytes()).unwrap();
    }

    /// Sends `keys` until they have their effect. An agent ignores a key that comes too soon after
    /// it has drawn a question, and gives no sign of when it is ready.
    #[track_caller]
    pub fn send_until(&self, keys: &str, what: &str, mut happened: impl FnMut() -> bool) {
        wait_until(what, || {
            self.send(keys);
            happens_within(KEY_IGNORED_AFTER, &mut happened)
        });
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        self.screen.lock().unwrap().screen_mut().set_size(cells(rows), cells(columns));
        tcsetwinsize(&self.master, size(rows, columns)).unwrap();
    }

    pub fn screen(&self) -> String {
        self.screen.lock().unwrap().screen().contents()
    }

    /// All that has been written to it, with its escape sequences.
    pub fn received(&self) -> String {
        String::from_utf8_lossy(&self.received.lock().unwrap()).into()
    }

    /// Whether it is on the alternate screen, and whether it marks pastes.
    pub fn modes(&self) -> (bool, bool) {
        let parser = self.screen.lock().unwrap();
        (parser.screen().alternate_screen(), parser.screen().bracketed_paste())
    }

    pub fn is_raw(&self) -> bool {
        let modes = rustix::termios::tcgetattr(&self.master).unwrap();
        !modes.local_modes.contains(rustix::termios::LocalModes::ISIG)
    }

    #[track_caller]
    pub fn expect(&self, text: &str) {
        self.until(text, |screen| screen.contains(text));
    }

    #[track_caller]
    pub fn until(&self, what: &str, shown: impl Fn(&str) -> bool) {
        let is_shown = happens_within(DEADLINE / 2, || shown(&self.screen()));
        assert!(is_shown, "no {what:?} on:\n{}", self.screen());
    }

    #[track_caller]
    pub fn status(&mut self) -> i32 {
        let pid = rustix::process::Pid::from_child(&self.child);
        let ended = rustix::process::WaitIdOptions::EXITED
            | rustix::process::WaitIdOptions::NOHANG
            | rustix::process::WaitIdOptions::NOWAIT;
        self.until("end", |_| {
            rustix::process::waitid(rustix::process::WaitId::Pid(pid), ended).unwrap().is_some()
        });
        // Its last output may not have been read yet. Something that it left running can keep the terminal open.
        happens_within(Duration::from_secs(1), || self.reader.is_finished());
        let status = self.child.wait().unwrap();
        status.code().or(status.signal().map(|signal| 128 + signal)).unwrap()
    }
}

fn size(ws_row: u16, ws_col: u16) -> Winsize {
    Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }
}

fn cells(count: u16) -> std::num::NonZeroU16 {
    count.try_into().unwrap()
}

//! The sending side of the connection, which every thread shares.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::{Condvar, Mutex};

use pinfold_protocol::frame::{self, Control, Kind, LARGEST_BODY, WINDOW};
use pinfold_sys::lock;

/// With this many keys unsent, the keyboard waits too.
const MOST_KEYS: usize = 16 << 20;

pub(super) struct Link {
    socket: Mutex<UnixStream>,
    /// How many frames the worker has yet to acknowledge: of standard input, and of keys.
    in_flight: Mutex<[usize; 2]>,
    room: Condvar,
    /// Keys that wait for room. The keyboard is read meanwhile, for the one that detaches.
    keys: Mutex<Vec<u8>>,
}

impl Link {
    pub(super) fn new(socket: UnixStream) -> Self {
        Self {
            socket: Mutex::new(socket),
            in_flight: Mutex::default(),
            room: Condvar::new(),
            keys: Mutex::default(),
        }
    }

    /// If the worker has gone, the thread that reads finds out.
    pub(super) fn control(&self, control: &Control) {
        let _ = lock(&self.socket).write_all(&frame::message(control));
    }

    /// Sends some standard input, and waits until there is room for more.
    pub(super) fn input(&self, bytes: &[u8]) {
        self.send(Kind::Stdin, bytes);
        self.await_room(Kind::Stdin);
    }

    pub(super) fn type_keys(&self, typed: &[u8]) {
        let mut keys = lock(&self.keys);
        keys.extend(typed);
        while !keys.is_empty() && lock(&self.in_flight)[slot(Kind::Terminal)] < WINDOW {
            let length = keys.len().min(LARGEST_BODY);
            self.send(Kind::Terminal, keys.drain(..length).as_slice());
        }
        let is_full = keys.len() > MOST_KEYS && !typed.is_empty();
        drop(keys);
        if is_full {
            self.await_room(Kind::Terminal);
        }
    }

    pub(super) fn taken(&self, kind: Kind) {
        let mut counts = lock(&self.in_flight);
        counts[slot(kind)] = counts[slot(kind)].saturating_sub(1);
        drop(counts);
        self.room.notify_all();
        self.type_keys(&[]);
    }

    fn send(&self, kind: Kind, bytes: &[u8]) {
        lock(&self.in_flight)[slot(kind)] += 1;
        // If the worker has gone, the thread that reads finds out.
        let _ = lock(&self.socket).write_all(&frame::frame(kind, bytes));
    }

    fn await_room(&self, kind: Kind) {
        drop(self.room.wait_while(lock(&self.in_flight), |counts| counts[slot(kind)] >= WINDOW));
    }
}

fn slot(kind: Kind) -> usize {
    usize::from(kind == Kind::Terminal)
}

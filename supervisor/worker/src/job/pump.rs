//! Reading a command's output into its backlog and its transcript.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use pinfold_agent::{Message, StreamReader};
use pinfold_protocol::frame::{Kind, LARGEST_BODY};
use pinfold_sys::Pollable;
use tokio::io::Interest;
use tokio::sync::{mpsc, oneshot, watch};

use super::recorder::Recorder;
use super::{Backlog, Cause, Progress};

/// As much as the largest pipe holds. A process that still writes cannot hold up a report.
const MOST_DRAINED: usize = 1 << 20;

pub(super) type End = Arc<Pollable>;

pub(super) enum PumpCommand {
    /// Take what the outputs hold now, whether or not there is room, and say when that is done.
    Drain(oneshot::Sender<()>),
    /// Nobody reads this output any longer.
    Close(Kind),
}

pub(super) struct Pump {
    pub(super) outputs: [(Kind, Option<End>); 3],
    pub(super) backlog: watch::Sender<Backlog>,
    pub(super) recorder: Arc<Recorder>,
    pub(super) progress: watch::Sender<Progress>,
    /// It is there if standard output is an agent's messages.
    pub(super) reader: Option<Box<dyn StreamReader>>,
}

thread_local! {
    /// One for all sessions, so that an idle one has none.
    static BUFFER: std::cell::RefCell<Vec<u8>> = vec![0; LARGEST_BODY].into();
}

impl Pump {
    pub(super) async fn run(mut self, mut pump_commands: mpsc::Receiver<PumpCommand>) {
        loop {
            tokio::select! {
                index = self.next_ready() => drop(self.read(index)),
                command = pump_commands.recv() => match command {
                    Some(PumpCommand::Drain(_done)) => (0..self.outputs.len()).for_each(|n| self.drain(n)),
                    Some(PumpCommand::Close(closed)) => {
                        let outputs = self.outputs.iter_mut().filter(|(kind, _)| *kind == closed);
                        outputs.for_each(|(_, end)| *end = None);
                    }
                    None => return,
                },
            }
        }
    }

    async fn next_ready(&self) -> usize {
        // We hold the sender, so this cannot fail.
        let _ = self.backlog.subscribe().wait_for(Backlog::has_room).await;
        self.recorder.room().await;
        let [stdout, stderr, terminal] =
            self.outputs.each_ref().map(|(_, end)| readable(end.as_deref()));
        tokio::select! {
            () = stdout => 0,
            () = stderr => 1,
            () = terminal => 2,
        }
    }

    fn drain(&mut self, index: usize) {
        let mut drained = 0;
        while let length @ 1.. = self.read(index) {
            drained += length + super::backlog::OVERHEAD;
            if drained > MOST_DRAINED {
                return;
            }
        }
    }

    /// Returns how many bytes there were.
    fn read(&mut self, index: usize) -> usize {
        let (kind, end) = &mut self.outputs[index];
        let Some(open) = end else { return 0 };
        let read = BUFFER.with_borrow_mut(|buffer| {
            let length = rustix::io::read(open.get_ref(), &mut buffer[..])?;
            Ok(Arc::<[u8]>::from(&buffer[..length]))
        });
        let bytes = match read {
            Ok(bytes) if !bytes.is_empty() => bytes,
            Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => return 0,
            // A terminal gives EIO once nobody has it open.
            _ => {
                *end = None;
                return 0;
            }
        };
        let kind = *kind;
        let reader = self.reader.as_mut().filter(|_| kind == Kind::Stdout);
        let mut answers = Vec::new();
        for message in reader.map(|reader| reader.read(&bytes)).unwrap_or_default() {
            match message {
                Message::Answer { end, answer } => answers.push((end, answer)),
                Message::OutsideItsTier(why) => self.stop_for_its_tools(&why),
            }
        }
        self.backlog.send_modify(|backlog| {
            let start = backlog.end();
            backlog.push(kind, bytes.clone());
            for (end, answer) in answers {
                backlog.answer(start + end as u64, answer);
            }
        });
        self.recorder.output(kind, bytes.clone());
        bytes.len()
    }

    fn stop_for_its_tools(&self, why: &str) {
        if self.progress.borrow().kill_at.is_none() {
            self.progress.send_modify(|progress| {
                progress.notices.push(format!("stopped the session: {why}"));
                progress.end(Cause::Tier, Duration::ZERO);
            });
        }
    }
}

/// Waits until a read would not block.
async fn readable(end: Option<&Pollable>) {
    let Some(end) = end else { return std::future::pending().await };
    let has_input = |end: &OwnedFd| {
        let mut watched = [rustix::event::PollFd::new(end, rustix::event::PollFlags::IN)];
        match rustix::event::poll(&mut watched, Some(&Default::default()))? {
            0 => Err(io::ErrorKind::WouldBlock.into()),
            _ => Ok(()),
        }
    };
    // The read that follows meets any error again.
    let _ = end.async_io(Interest::READABLE, has_input).await;
}

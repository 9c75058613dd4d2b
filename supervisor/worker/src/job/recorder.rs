//! Writing the transcript and keeping the screen, away from the thread that relays.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pinfold_policy::WindowSize;
use pinfold_protocol::frame::Kind;
use pinfold_sys::lock;
use pinfold_transcript::{Seal, Stream, Writer};
use tokio::sync::{oneshot, watch};

use super::Progress;
use super::backlog::OVERHEAD;
use super::screen::Screen;

/// With this much still to write, the command waits. It is less than a backlog holds, so that
/// whatever has yet to reach the screen can be sent after it.
const MOST_QUEUED: usize = 1 << 20;

/// A few bytes can take long to draw. What is not on the screen this long after it was printed is
/// left off, so that the transcript and the session's end never wait longer.
const TIME_TO_DRAW: Duration = Duration::from_secs(1);

pub(super) struct RecorderState {
    /// `None` once the transcript is sealed.
    pub(super) writer: Option<Writer>,
    pub(super) screen: Option<Screen>,
    /// The place in the output that it has come to.
    pub(super) at: u64,
    has_complained: bool,
}

type Task = Box<dyn FnOnce(&mut RecorderState) + Send + Sync>;

#[derive(Default)]
struct Queue {
    tasks: VecDeque<(usize, Task)>,
    cost: usize,
    is_worked: bool,
}

pub(super) struct Recorder {
    began: Instant,
    queue: watch::Sender<Queue>,
    state: Mutex<RecorderState>,
    progress: watch::Sender<Progress>,
}

impl Recorder {
    pub(super) fn new(
        writer: Writer,
        terminal: Option<WindowSize>,
        progress: watch::Sender<Progress>,
    ) -> Arc<Self> {
        let screen = terminal.map(Screen::new);
        let state = Mutex::new(RecorderState {
            writer: Some(writer),
            screen,
            at: 0,
            has_complained: false,
        });
        Arc::new(Self { began: Instant::now(), queue: watch::Sender::default(), state, progress })
    }

    pub(super) async fn room(&self) {
        // The recorder holds the sender, so the wait cannot fail.
        let _ = self.queue.subscribe().wait_for(|queue| queue.cost < MOST_QUEUED).await;
    }

    pub(super) fn output(self: &Arc<Self>, kind: Kind, bytes: Arc<[u8]>) {
        let (at, deadline) = (self.began.elapsed(), Instant::now() + TIME_TO_DRAW);
        self.enqueue(bytes.len(), move |state| {
            let stream = if kind == Kind::Stderr { Stream::Error } else { Stream::Output };
            state.writer.iter_mut().for_each(|writer| writer.write(at, stream, &bytes));
            if kind == Kind::Terminal {
                state.screen.iter_mut().for_each(|screen| screen.show(&bytes, deadline));
            }
            state.at += bytes.len() as u64;
        });
    }

    pub(super) fn input(self: &Arc<Self>, bytes: Vec<u8>) {
        let at = self.began.elapsed();
        self.enqueue(bytes.len(), move |state| {
            state.writer.iter_mut().for_each(|writer| writer.write(at, Stream::Input, &bytes));
        });
    }

    pub(super) fn resize(self: &Arc<Self>, size: WindowSize) {
        let at = self.began.elapsed();
        self.enqueue(0, move |state| {
            if let Some((screen, writer)) = state.screen.as_mut().zip(state.writer.as_mut()) {
                screen.resize(size);
                writer.resize(at, size.rows, size.columns);
            }
        });
    }

    /// Runs `work` once all that came before it is in the file.
    pub(super) async fn ask<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut RecorderState) -> T + Send + Sync + 'static,
    ) -> Option<T> {
        let ((answer, answered), recorder) = (oneshot::channel(), self.clone());
        self.enqueue(0, move |state| {
            recorder.flush(state);
            // Whoever asked may have stopped waiting.
            let _ = answer.send(work(state));
        });
        answered.await.ok()
    }

    pub(super) async fn seal(self: &Arc<Self>) -> Option<Seal> {
        self.ask(|state| state.writer.take().map(Writer::finish)).await?
    }

    fn enqueue(
        self: &Arc<Self>,
        bytes: usize,
        task: impl FnOnce(&mut RecorderState) + Send + Sync + 'static,
    ) {
        let mut was_worked = false;
        self.queue.send_if_modified(|queue| {
            queue.cost += bytes + OVERHEAD;
            queue.tasks.push_back((bytes + OVERHEAD, Box::new(task)));
            was_worked = std::mem::replace(&mut queue.is_worked, true);
            false
        });
        if !was_worked {
            let recorder = self.clone();
            tokio::task::spawn_blocking(move || recorder.work());
        }
    }

    fn work(&self) {
        let mut state = lock(&self.state);
        loop {
            let mut next = None;
            self.queue.send_if_modified(|queue| {
                next = queue.tasks.pop_front();
                let before = queue.cost;
                queue.cost -= next.as_ref().map_or(0, |(cost, _)| *cost);
                queue.is_worked = next.is_some();
                // Waking the relay only at half empty lets each thread work in long stretches.
                before >= MOST_QUEUED / 2 && queue.cost < MOST_QUEUED / 2
            });
            match next {
                Some((_, task)) => task(&mut state),
                None => return self.flush(&mut state),
            }
        }
    }

    fn flush(&self, state: &mut RecorderState) {
        let Some(writer) = &mut state.writer else { return };
        writer.flush();
        if let Some(why) = writer.trouble().filter(|_| !state.has_complained) {
            state.has_complained = true;
            let notice = format!("the transcript has a gap, and the session goes on: {why}");
            self.progress.send_modify(|progress| progress.notices.push(notice));
        }
    }
}

//! Carrying a job's streams to and from one client, in frames.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use pinfold_policy::WindowSize;
use pinfold_protocol::frame::{self, HEADER, Kind, LARGEST_BODY, Report};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc;

use super::client_input::{self, RelayEvent, Tasks};
use super::question::Reply;
use super::screen::Screen;
use super::{Answer, Cause, ClientRole, Question};

/// About as much as is sent in one write.
const BATCH: usize = 128 << 10;

/// They cannot be given back: the kernel has no safe way to put input into a terminal.
const UNREAD_LINES: &str = "the command did not read the lines that you typed meanwhile, and your shell does not get them\n  \
                            type them again, or next time give the command </dev/null";

/// What takes a terminal from the job's screen and back to it, at one place in the output.
struct Snapshot {
    departure: String,
    arrival: String,
    /// The arrival without its text, for a terminal that still shows that.
    modes: String,
    at: u64,
}

pub(crate) struct ClientRelay {
    pub(crate) role: Arc<ClientRole>,
    writer: OwnedWriteHalf,
    /// The place in the output that the client has been sent.
    cursor: u64,
    input: Tasks,
}

impl ClientRelay {
    pub(crate) fn begin(
        role: ClientRole,
        reader: BufReader<OwnedReadHalf>,
        writer: OwnedWriteHalf,
    ) -> Self {
        let role = Arc::new(role);
        let input = client_input::start(&role, reader);
        Self { role, writer, cursor: 0, input }
    }

    /// Brings a guest up to date: with the screen, or with the output that no client has had.
    pub(crate) async fn arrive(&mut self, size: Option<WindowSize>) -> io::Result<()> {
        let job = self.role.job.clone();
        self.cursor = job.backlog.borrow().delivered;
        if job.has_screen {
            size.into_iter().for_each(|size| job.resize(size));
            let snapshot = self.snapshot().await?;
            self.cursor = snapshot.at;
            self.show(&snapshot.arrival).await?;
            // The last client may have left it stopped, or in the background.
            job.resume(true);
        }
        Ok(())
    }

    /// Returns the status once all output has been sent, or `None` if the client has detached.
    pub(crate) async fn relay(&mut self) -> io::Result<Option<u8>> {
        let job = self.role.job.clone();
        let (mut backlog, mut progress) = (job.backlog.subscribe(), job.progress.subscribe());
        let (mut heard, mut stops) = match self.role.is_owner() {
            true => (0, 0),
            false => (progress.borrow().heard, progress.borrow().stops.0),
        };
        progress.mark_changed();
        let mut asked = 0;
        loop {
            let cursor = self.cursor;
            tokio::select! {
                () = async { drop(backlog.wait_for(|backlog| backlog.end() > cursor).await) } => {
                    self.pass_on(u64::MAX).await?;
                }
                events = self.input.events.recv() => match events {
                    Some(RelayEvent::Taken(kind)) => self.tell(Report::Taken(kind)).await?,
                    Some(RelayEvent::Reply(_)) => {}
                    Some(RelayEvent::Detach) => {
                        self.depart().await?;
                        return self.tell(Report::Detached).await.map(|()| None);
                    }
                    Some(RelayEvent::Gone) | None => return Err(ErrorKind::ConnectionReset.into()),
                },
                _ = progress.changed() => {
                    let (notices, stopped, status) = {
                        let progress = progress.borrow_and_update();
                        (progress.notices[heard..].to_vec(), progress.stops, progress.status)
                    };
                    if std::mem::replace(&mut stops, stopped.0) != stopped.0 && status.is_none() {
                        job.drain().await;
                        self.catch_up().await?;
                        self.tell(Report::Stopped { wants_terminal: stopped.1 }).await?;
                    }
                    while let Some((number, question, answer)) = job.question_after(asked) {
                        asked = number;
                        self.interrupt(&question, &answer).await?;
                    }
                    if status.is_some() {
                        // A program that was killed could not tidy the terminal.
                        match job.cause() {
                            Some(_) => drop(self.depart().await?),
                            None => self.catch_up().await?,
                        }
                        self.tell(Report::Ended).await?;
                        if self.role.is_owner() && job.has_unread_lines() {
                            self.tell(Report::Notice(UNREAD_LINES.into())).await?;
                        }
                    }
                    heard += notices.len();
                    self.pass_on_notices(notices).await?;
                    job.progress.send_if_modified(|progress| {
                        progress.heard = progress.heard.max(heard);
                        false
                    });
                    if status.is_some() {
                        return Ok(status);
                    }
                }
            }
        }
    }

    pub(crate) async fn tell(&mut self, report: Report) -> io::Result<()> {
        self.writer.write_all(&frame::message(&report)).await
    }

    async fn pass_on_notices(&mut self, notices: Vec<String>) -> io::Result<()> {
        let is_any = !notices.is_empty();
        for notice in notices {
            self.tell(Report::Notice(notice)).await?;
        }
        if is_any && !self.role.job.reads_single_keys() {
            self.tell(Report::ShowNotices).await?;
        }
        Ok(())
    }

    /// `None` if nobody answers.
    pub(crate) async fn ask(&mut self, question: String) -> Option<bool> {
        // A worker that is exiting cannot wait for a person.
        if self.role.job.cause() == Some(Cause::Shutdown) {
            return None;
        }
        self.tell(Report::Question(question)).await.ok()?;
        loop {
            match self.input.events.recv().await? {
                RelayEvent::Reply(Reply::Given(answer)) => return Some(answer != Answer::No),
                RelayEvent::Reply(_) => return None,
                RelayEvent::Gone => self.input.events.close(),
                RelayEvent::Taken(_) | RelayEvent::Detach => {}
            }
        }
    }

    /// Puts a question on the terminal. No output is sent meanwhile, so the command cannot draw over it.
    async fn interrupt(
        &mut self,
        question: &Question,
        answer: &mpsc::Sender<Reply>,
    ) -> io::Result<()> {
        if !self.role.attended {
            return self.pass_on_notices(vec![question.hint.clone()]).await;
        }
        let text = question.text.clone().unwrap_or_else(|| {
            format!("{}\nIt is too long to approve here. Reject it?", question.hint)
        });
        let meaning = |reply: Reply| match reply {
            _ if question.text.is_some() => reply,
            Reply::Given(Answer::Yes(_)) => Reply::Given(Answer::No),
            _ => Reply::NotAsked,
        };
        let way_back = self.depart().await?;
        if question.can_last && question.text.is_some() {
            self.tell(Report::CanLast).await?;
        }
        self.tell(Report::CanDismiss).await?;
        self.tell(Report::Question(text)).await?;
        let (mut taken, mut is_open) = (Vec::new(), true);
        loop {
            tokio::select! {
                events = self.input.events.recv() => match events {
                    Some(RelayEvent::Reply(reply)) => {
                        // Only the first answer counts.
                        let _ = answer.try_send(meaning(reply));
                        break;
                    }
                    Some(RelayEvent::Taken(kind)) => taken.push(kind),
                    Some(RelayEvent::Detach) => {
                        self.tell(Report::Detached).await?;
                        return Err(ErrorKind::ConnectionReset.into());
                    }
                    Some(RelayEvent::Gone) | None => return Err(ErrorKind::ConnectionReset.into()),
                },
                () = answer.closed(), if is_open => {
                    is_open = false;
                    self.tell(Report::Withdrawn).await?;
                }
            }
        }
        for kind in taken {
            self.tell(Report::Taken(kind)).await?;
        }
        // What the command has printed meanwhile follows, and so reaches the scrollback.
        self.show(&way_back).await
    }

    pub(crate) async fn finish(mut self, status: u8) -> io::Result<()> {
        self.input.feeders.shutdown().await;
        let job = &self.role.job;
        let (input_read, interrupted) = (job.input_read(), job.progress.borrow().interrupted);
        self.tell(Report::Exit { status, input_read, interrupted }).await
    }

    /// Gives the client's terminal back to it. Returns what lets the output go on from the cursor.
    async fn depart(&mut self) -> io::Result<String> {
        let mut snapshot = self.snapshot().await?;
        self.send_up_to(snapshot.at).await?;
        // A client that had fallen behind was shown a later screen. It may never catch up, so it gets the latest.
        if self.cursor > snapshot.at && self.role.job.has_screen {
            snapshot = self.redraw().await?;
        }
        self.show(&snapshot.departure).await?;
        // Plain lines go on below a question. Drawing them again would wipe what the terminal showed before the job.
        Ok(if self.role.job.reads_single_keys() { snapshot.arrival } else { snapshot.modes })
    }

    /// Shows the screen as it is now, and goes on from there.
    async fn redraw(&mut self) -> io::Result<Snapshot> {
        let snapshot = self.snapshot().await?;
        self.cursor = snapshot.at;
        self.show(&[&*snapshot.departure, &snapshot.arrival].concat()).await.map(|()| snapshot)
    }

    async fn snapshot(&self) -> io::Result<Snapshot> {
        let snapshot = self.role.job.recorder.ask(|state| Snapshot {
            departure: state.screen.as_mut().map(Screen::departure).unwrap_or_default(),
            arrival: state.screen.as_mut().map(Screen::arrival).unwrap_or_default(),
            modes: state.screen.as_mut().map(Screen::modes).unwrap_or_default(),
            at: state.at,
        });
        Ok(snapshot.await.ok_or(ErrorKind::BrokenPipe)?)
    }

    async fn show(&mut self, text: &str) -> io::Result<()> {
        let frames =
            text.as_bytes().chunks(LARGEST_BODY).map(|part| frame::frame(Kind::Terminal, part));
        self.writer.write_all(&frames.collect::<Vec<_>>().concat()).await
    }

    /// Sends the output that there is now.
    async fn catch_up(&mut self) -> io::Result<()> {
        let end = self.role.job.backlog.borrow().end();
        self.send_up_to(end).await
    }

    async fn send_up_to(&mut self, end: u64) -> io::Result<()> {
        while self.cursor < end {
            self.pass_on(end).await?;
        }
        Ok(())
    }

    /// Sends a batch of output, which stops at `end` if it comes so far.
    async fn pass_on(&mut self, end: u64) -> io::Result<()> {
        let job = self.role.job.clone();
        let missed = job.backlog.borrow().start().saturating_sub(self.cursor);
        if missed > 0 {
            self.cursor += missed;
            if job.has_screen {
                self.redraw().await?;
            }
            let notice = format!(
                "this client fell behind, and {missed} bytes were skipped\n  `pinfold logs` has them"
            );
            return self.tell(Report::Notice(notice)).await;
        }
        let mut frames = Vec::new();
        for (kind, bytes) in job.backlog.borrow().since(self.cursor) {
            frames.reserve(HEADER + bytes.len());
            frames.extend(frame::header(kind, bytes.len()));
            frames.extend_from_slice(bytes);
            self.cursor += bytes.len() as u64;
            if frames.len() >= BATCH || self.cursor >= end {
                break;
            }
        }
        self.writer.write_all(&frames).await?;
        self.note_delivery();
        Ok(())
    }

    fn note_delivery(&self) {
        self.role.job.backlog.send_modify(|backlog| {
            backlog.delivered = backlog.delivered.max(self.cursor);
            if self.role.is_owner() {
                backlog.held_at = Some(self.cursor);
                backlog.trim();
            }
        });
    }
}

//! Following a session's turns, and deciding when to take a checkpoint.
//!
//! An agent is at work from a tool call until it gives its model the result. A checkpoint at each of those two
//! moments parts its changes from its user's. One that falls silent while at work is `waiting` for an answer of its
//! user's, which takes two more. Any other command is at work for as long as it runs.
//!
//! While pinfold asks about a host or a path or writes for the user, while one agent waits beside another that works,
//! and while an agent is suspended in the middle of a call, the user and the session may both be writing. Those
//! changes count as made by both, so that an undo asks what to do with them.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pinfold_changes::checkpoints::{Author, Depth};
use pinfold_changes::guard::HeldChange;
use pinfold_egress::{Observer, Traffic};
use pinfold_sys::lock;
use pinfold_workspace::survey;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::Session;
use super::checkpoints::{Checkpoints, FirstCheckpoint};
use super::pauses::PauseSurveys;
use super::turn_signals::Reason;
use super::waiting::{Sign, Waiting};
use crate::blocking::blocking;
use crate::diagnostics::OrLog;
use crate::job::Cause;
use crate::turns::{Closed, Journal, OpenCalls, Summary, first_failure};

/// If the model or the user has had less time than this, a glance at what they may have changed will do.
const GLANCES_SERVE_FOR: Duration = Duration::from_millis(500);

/// What the launch hands over.
pub(crate) struct TurnSource {
    pub(crate) observer: Arc<Observer>,
    pub(crate) traffic: mpsc::UnboundedReceiver<Traffic>,
    pub(crate) follows_its_model: bool,
    pub(crate) first: Option<FirstCheckpoint>,
}

pub(super) struct Following {
    stop: oneshot::Sender<()>,
    task: JoinHandle<Follower>,
}

pub(super) struct Follower {
    session: Arc<Session>,
    observer: Arc<Observer>,
    follows_its_model: bool,
    /// Only blocking work uses these, one piece at a time.
    books: Arc<Mutex<Books>>,
    has_checkpoints: bool,
    calls: OpenCalls,
    waiting: Waiting,
    /// When the last checkpoint was done, and how long it took.
    looked: (Instant, Duration),
    /// When the last one that was no glance was done, or else when the last tool call ended.
    glances_since: Instant,
    /// If no tool can have run since the last checkpoint but the one that is open, how much input there had been then.
    inputs_before_the_call: Option<u64>,
    /// If it has shown work again after a pause since the last checkpoint, how much input there had been then.
    inputs_when_it_resumed: Option<u64>,
    inputs_at_the_last_request: u64,
    /// Whether it read single keys when it last spoke with its model. By its exit it has reset its terminal.
    is_interactive: bool,
    /// Whether its user has typed after a pause, since its conversation last went on.
    has_been_answered: bool,
    surveys: PauseSurveys,
    doubts: Doubts,
}

/// The reasons why the user may be writing although the session is at work.
#[derive(Default)]
struct Doubts {
    /// How many questions about access, applies and undos have begun since the latest call did, and not yet ended.
    open_periods: usize,
    is_suspended: bool,
    /// Whether a tool may be running although the agent waits, as when calls of several agents are open.
    may_run_a_tool: bool,
}

impl Doubts {
    fn any(&self) -> bool {
        self.open_periods > 0 || self.is_suspended || self.may_run_a_tool
    }
}

struct Books {
    journal: Journal,
    checkpoints: Option<Checkpoints>,
}

impl Following {
    pub(super) fn start(session: Arc<Session>, source: TurnSource) -> Self {
        let TurnSource { observer, traffic, follows_its_model, first } = source;
        let command = (!follows_its_model).then(|| session.record().start.command);
        let journal = Journal::new(session.records.clone(), command.as_deref());
        let follower = Follower {
            waiting: Waiting::new(session.job.clone(), follows_its_model),
            session,
            observer,
            follows_its_model,
            books: Arc::new(Mutex::new(Books { journal, checkpoints: None })),
            has_checkpoints: false,
            calls: OpenCalls::default(),
            looked: (Instant::now(), Duration::ZERO),
            glances_since: Instant::now(),
            inputs_before_the_call: None,
            inputs_when_it_resumed: None,
            inputs_at_the_last_request: 0,
            is_interactive: false,
            has_been_answered: false,
            surveys: PauseSurveys::default(),
            doubts: Doubts::default(),
        };
        let (stop, stopped) = oneshot::channel();
        Self { stop, task: tokio::spawn(follower.follow(first, traffic, stopped)) }
    }

    /// The session's monitor must still be running.
    pub(super) async fn stop(self) -> Option<Follower> {
        drop(self.stop);
        self.task.await.or_log("follow a session's turns")
    }
}

impl Follower {
    async fn follow(
        mut self,
        first: Option<FirstCheckpoint>,
        mut traffic: mpsc::UnboundedReceiver<Traffic>,
        mut stopped: oneshot::Receiver<()>,
    ) -> Self {
        self.note_any_pause().await;
        if let Some(first) = first
            && let Err(error) = self.await_the_first(first).await
        {
            self.session.job.tell(first_failure(&error).to_string());
            self.session.job.end(Cause::Checkpoint, Duration::ZERO);
            return self;
        }
        let session = self.session.clone();
        let mut is_suspended = session.job.is_suspended.subscribe();
        loop {
            self.note_the_author().await;
            let is_watched = (self.has_checkpoints || self.follows_its_model) && self.has_work();
            tokio::select! {
                biased;
                Some(traffic) = traffic.recv() => self.hear(traffic).await,
                _ = &mut stopped => return self,
                () = session.state.turn_signals.called.notified() => self.answer_callers().await,
                Ok(()) = is_suspended.changed() => {
                    let is_suspended = *is_suspended.borrow_and_update();
                    self.note_suspension(is_suspended).await;
                }
                sign = self.waiting.next_sign(&self.calls), if is_watched => self.heed(sign).await,
            }
        }
    }

    async fn await_the_first(
        &mut self,
        FirstCheckpoint { recorder, taking }: FirstCheckpoint,
    ) -> std::io::Result<()> {
        let for_the_books = recorder.clone();
        self.write(|books, session| {
            books.checkpoints = Some(Checkpoints::new(for_the_books, session))
        })
        .await;
        if let Some(taking) = taking
            && let Err(error) = taking.await?
        {
            self.write(move |books, _| {
                books.checkpoints = None;
                recorder.abandon().or_log("remove a checkpoint that failed");
            })
            .await;
            return Err(error);
        }
        self.has_checkpoints = true;
        self.glances_since = Instant::now();
        Ok(())
    }

    async fn hear(&mut self, traffic: Traffic) {
        if matches!(traffic, Traffic::Asked { .. } | Traffic::Spoke | Traffic::Ended { .. }) {
            self.is_interactive = self.session.job.reads_single_keys();
        }
        match traffic {
            Traffic::Reached { destination, is_the_models } => {
                let host = destination.to_string();
                self.write(move |books, _| books.journal.add_host(&host, is_the_models)).await;
            }
            Traffic::Asked { results, offers_tools } => {
                self.inputs_at_the_last_request = self.session.job.inputs();
                let was_at_work = self.is_at_work();
                let is_a_prompt = self.has_been_answered && offers_tools && results.is_empty();
                let is_on_the_side = !offers_tools && results.is_empty();
                self.has_been_answered &= is_on_the_side;
                let closed =
                    if is_a_prompt { self.calls.abandon() } else { self.calls.close(&results) };
                if closed != Closed::Nothing {
                    // If it has a result, it was not waiting after all.
                    let is_the_turns = was_at_work || closed == Closed::ACall;
                    // The next call may come at once, and would wait for this.
                    let depth = if is_the_turns { Depth::Glance } else { Depth::Whole };
                    self.take_checkpoint(depth, is_the_turns).await;
                    self.glances_since = Instant::now();
                    self.waiting.resume();
                    self.doubts.may_run_a_tool = false;
                }
            }
            Traffic::CallBegun => self.look_unless_fresh().await,
            Traffic::MayAct { answer, is_opaque, proceed } => {
                self.look_unless_fresh().await;
                self.inputs_before_the_call = (!self.has_work()).then(|| self.session.job.inputs());
                self.has_been_answered = false;
                self.calls.begin_answer(answer, is_opaque);
                // A question that is still open comes from a command in the background.
                self.doubts = Doubts::default();
                self.waiting.resume();
                self.begin_turn().await;
                // The agent may have hung up.
                let _ = proceed.send(());
            }
            Traffic::Called { answer, call } => {
                self.calls.add_call(answer, &call);
                self.write(move |books, _| books.journal.add_call(&call)).await;
            }
            Traffic::Ended { answer, is_broken } => self.calls.end_answer(answer, is_broken),
            // An agent may now exit, and all since the last checkpoint would count as its own. Or its user may now
            // edit a file that a glance has missed.
            Traffic::Spoke if !self.has_work() => self.look_unless_fresh().await,
            Traffic::Spoke => {}
        }
    }

    async fn heed(&mut self, sign: Sign) {
        match sign {
            Sign::Silent { has_worked } => self.begin_pause(has_worked).await,
            Sign::Resumed => {
                self.inputs_when_it_resumed =
                    self.follows_its_model.then(|| self.session.job.inputs());
            }
            Sign::Answered { input, silent_since, has_moved_again } => {
                // Silence is known for a pause only now. A call can also be allowed elsewhere, as in an editor.
                if self.follows_its_model {
                    lock(&self.session.state.pauses).add(silent_since..survey::now());
                    self.session.survey_now().await;
                }
                self.has_been_answered = true;
                self.doubts.may_run_a_tool |= has_moved_again;
                self.look(self.doubts.may_run_a_tool).await;
                self.doubts.may_run_a_tool = false;
                self.inputs_before_the_call = Some(self.session.job.inputs());
                if self.calls.has_no_call() {
                    self.begin_turn().await;
                }
                self.note_the_author().await;
                drop(input);
            }
        }
    }

    /// Decides who has made the changes since the last checkpoint, now that the agent has fallen silent.
    async fn begin_pause(&mut self, has_worked: bool) {
        // A key may have interrupted a command, and the model hears of that only with the next prompt.
        let inputs = Some(self.session.job.inputs());
        let is_sure = self.waiting.is_sure();
        // Had it run its one call, it would have asked its model again. So it asks for permission.
        let seems_to_ask =
            is_sure && self.calls.has_only_one() && self.inputs_before_the_call == inputs;
        if seems_to_ask && !has_worked {
            return;
        }
        self.doubts.may_run_a_tool |= seems_to_ask || self.inputs_when_it_resumed == inputs;
        self.look(true).await;
        self.doubts.may_run_a_tool = is_sure && self.calls.are_of_several_agents();
    }

    /// Its command may go on meanwhile, and its user is back at their shell.
    async fn note_suspension(&mut self, is_suspended: bool) {
        if self.is_at_work() {
            self.look(true).await;
        }
        self.doubts.is_suspended = is_suspended;
    }

    async fn answer_callers(&mut self) {
        let callers = std::mem::take(&mut *lock(&self.session.state.turn_signals.callers));
        let is_at_work = self.is_at_work();
        self.look(is_at_work).await;
        for (reason, caller) in callers {
            match reason {
                Reason::ToCatchUp => {}
                Reason::DoubtBegins => self.doubts.open_periods += 1,
                Reason::DoubtEnds => {
                    self.doubts.open_periods = self.doubts.open_periods.saturating_sub(1)
                }
            }
            // It may have gone.
            let _ = caller.send(is_at_work);
        }
    }

    fn has_work(&self) -> bool {
        !self.follows_its_model || !self.calls.is_empty()
    }

    fn is_at_work(&self) -> bool {
        self.has_work() && (!self.waiting.is_sure() || self.doubts.may_run_a_tool)
    }

    fn author(&self, is_the_turns: bool) -> Author {
        let turn = lock(&self.books).journal.turn();
        if !is_the_turns {
            Author::User
        } else if self.doubts.any() {
            Author::Both(turn)
        } else {
            Author::Turn(turn)
        }
    }

    async fn begin_turn(&mut self) {
        if lock(&self.books).journal.begin_turn() {
            self.observer.forget_hosts();
        }
        self.note_the_author().await;
    }

    /// The user may have added a key or a package during a pause. That is dealt with before the agent's next tool runs.
    async fn note_any_pause(&mut self) {
        let pauses = &self.session.state.pauses;
        if !self.has_work() {
            return lock(pauses).begin(survey::now());
        }
        let Some(length) = lock(pauses).end(survey::now()) else { return };
        if self.surveys.is_due(length, self.session.job.writes(), self.has_checkpoints) {
            self.surveys.make(&self.session).await;
        }
    }

    async fn note_the_author(&mut self) {
        self.note_any_pause().await;
        let author = self.author(self.is_at_work());
        if lock(&self.books).checkpoints.as_ref().is_some_and(|it| !it.is_expecting(author)) {
            self.write(move |books, _| books.checkpoints.as_mut().map(|it| it.expect(author)))
                .await;
        }
    }

    /// A checkpoint is fresh for as long as it took, since a new one could tell no more exactly when a change was made.
    async fn look_unless_fresh(&mut self) {
        let (done, took) = self.looked;
        if done.elapsed() > took.min(GLANCES_SERVE_FOR) {
            let is_soon = self.glances_since.elapsed() < GLANCES_SERVE_FOR;
            let depth = if is_soon { Depth::Glance } else { Depth::Whole };
            self.take_checkpoint(depth, self.is_at_work()).await;
        }
    }

    async fn look(&mut self, is_the_turns: bool) {
        self.take_checkpoint(Depth::Whole, is_the_turns).await;
    }

    async fn take_checkpoint(&mut self, depth: Depth, is_the_turns: bool) {
        if !self.has_checkpoints {
            return;
        }
        let began = Instant::now();
        // What the guard takes off the host at once is then in no checkpoint.
        match depth {
            Depth::Whole if is_the_turns => self.session.check_now().await,
            Depth::Glance if is_the_turns => self.session.check_if_changed().await,
            _ => {}
        }
        let by = self.author(is_the_turns);
        let take = move |Books { journal, checkpoints }: &mut Books, session: &Session| {
            checkpoints.as_mut().is_some_and(|it| it.take(session, journal, depth, by, &[]))
        };
        if self.write(take).await {
            self.session.survey_now().await;
        }
        self.looked = (Instant::now(), began.elapsed());
        if depth == Depth::Whole {
            self.glances_since = Instant::now();
        }
        self.inputs_before_the_call = None;
        self.inputs_when_it_resumed = None;
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Books, &Session) -> T + Send + 'static,
    ) -> T {
        let (books, session) = (self.books.clone(), self.session.clone());
        blocking(move || work(&mut lock(&books), &session)).await
    }

    /// Takes the last checkpoint, once the guard has taken `held` off the host. `exited` is its status, unless
    /// pinfold has ended it. Returns what the user is told. Blocks.
    pub(super) fn conclude(self, exited: Option<u8>, held: &[HeldChange]) -> Summary {
        // An agent's hooks run after the last answer. But one that could be given a further prompt, and that ends
        // with no word from its user, has crashed or been killed while it waited. An open pipe may also just be idle.
        let job = &self.session.job;
        let was_waiting = self.is_interactive || (job.has_an_open_pipe() && exited != Some(0));
        let was_left_alone = job.inputs() == self.inputs_at_the_last_request && !was_waiting;
        let has_finished = exited.is_some() && (was_left_alone || !self.follows_its_model);
        let by = self.author(self.is_at_work() || has_finished);
        let Books { journal, checkpoints } = &mut *lock(&self.books);
        let summary = checkpoints.take().map(|mut checkpoints| {
            checkpoints.take(&self.session, journal, Depth::Whole, by, held);
            journal.write_own_command();
            checkpoints.end(&self.session)
        });
        journal.end(self.observer.omitted_hosts());
        summary.unwrap_or_default()
    }
}

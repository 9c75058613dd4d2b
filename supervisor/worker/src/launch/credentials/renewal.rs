//! Credentials that expire, and how each is renewed.

use std::io;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use pinfold_agent::{Login, Token};
use pinfold_egress::Secret;
use pinfold_policy::FsCache;
use pinfold_sys::lock;
use pinfold_workspace::HostFiles;

use crate::host_command::{RepeatedCommand, run};
use crate::launch::keychain;

/// An agent itself keeps what its key helper printed for this long.
const PRINTED_LASTS: Duration = Duration::from_secs(5 * 60);

/// A session can cause rejections at will. It must not be able to run commands outside at will.
const BETWEEN_RENEWALS: Duration = Duration::from_secs(10);

/// What a command prints.
pub(super) struct CommandSecret {
    command: RepeatedCommand,
    state: Mutex<LastOutput>,
}

#[derive(Default)]
struct LastOutput {
    value: String,
    /// `None` until the command has succeeded.
    printed: Option<Instant>,
    renewed: Throttle,
}

impl LastOutput {
    fn is_fresh(&self) -> bool {
        self.printed.is_some_and(|printed| printed.elapsed() < PRINTED_LASTS)
    }
}

#[derive(Default)]
struct Throttle(Option<Instant>);

impl Throttle {
    fn lets_through(&mut self) -> bool {
        let due = self.0.is_none_or(|last| last.elapsed() >= BETWEEN_RENEWALS);
        if due {
            self.0 = Some(Instant::now());
        }
        due
    }
}

impl CommandSecret {
    /// Runs the command once now, so that a fault shows before the session starts.
    pub(super) fn new(command: RepeatedCommand) -> io::Result<Self> {
        let state = LastOutput {
            value: command.run_with(run)?,
            printed: Some(Instant::now()),
            renewed: Throttle::default(),
        };
        Ok(Self { command, state: Mutex::new(state) })
    }

    pub(super) fn when_needed(command: RepeatedCommand) -> Self {
        Self { command, state: Mutex::default() }
    }
}

impl Secret for CommandSecret {
    fn at_hand(&self) -> Option<String> {
        let state = self.state.try_lock().ok()?;
        state.is_fresh().then(|| state.value.clone())
    }

    fn fetch(&self, rejected: Option<&str>) -> io::Result<String> {
        let mut state = lock(&self.state);
        let is_stale = !state.is_fresh() || rejected == Some(&state.value);
        if is_stale && state.renewed.lets_through() {
            state.value = self.command.run_with(run)?;
            state.printed = Some(Instant::now());
        }
        let value = state.printed.map(|_| state.value.clone());
        value.ok_or_else(|| io::Error::other("its command failed a moment ago"))
    }
}

/// An agent's login. Its file, or on macOS the keychain, is the one truth, shared with any copy of the agent
/// outside. Only the real agent writes it: a refresh token works once, so a second holder would log the other out.
pub(super) struct LoginSecret {
    login: Login,
    keychain: Option<RepeatedCommand>,
    /// What the keychain last gave, and when.
    kept: Mutex<Option<(String, Instant)>>,
    renewal: Option<RepeatedCommand>,
    renewed: Mutex<Throttle>,
}

impl LoginSecret {
    /// `None` if the user is not logged in.
    pub(super) fn new(
        login: Login,
        keychain: Option<RepeatedCommand>,
        renewal: Option<RepeatedCommand>,
    ) -> Option<Self> {
        let secret =
            Self { login, keychain, kept: Mutex::default(), renewal, renewed: Mutex::default() };
        secret.read().is_ok().then_some(secret)
    }

    fn read(&self) -> io::Result<Token> {
        let in_file = || (self.login.parse)(&FsCache::new(&HostFiles).read(&self.login.file).ok()?);
        let missing = || {
            io::Error::other(format!(
                "not logged in; the user can run `{}` outside",
                self.login.fix
            ))
        };
        self.in_keychain().or_else(in_file).ok_or_else(missing)
    }

    fn in_keychain(&self) -> Option<Token> {
        let command = self.keychain.as_ref()?;
        let mut kept = lock(&self.kept);
        kept.take_if(|(_, then)| then.elapsed() >= BETWEEN_RENEWALS);
        let (printed, _) = kept.get_or_insert_with(|| {
            (command.run_with(keychain::read).ok().flatten().unwrap_or_default(), Instant::now())
        });
        (self.login.parse)(printed.as_bytes())
    }
}

impl Secret for LoginSecret {
    fn at_hand(&self) -> Option<String> {
        None
    }

    fn fetch(&self, rejected: Option<&str>) -> io::Result<String> {
        let mut renewed = lock(&self.renewed);
        let token = self.read()?;
        let is_stale = token.is_due || rejected == Some(&token.value);
        match &self.renewal {
            Some(renewal) if is_stale && renewed.lets_through() => {
                // Its status says nothing of the login.
                renewal.run_with(|command| Ok(run(command).ok()))?;
                *lock(&self.kept) = None;
                Ok(self.read()?.value)
            }
            _ => Ok(token.value),
        }
    }
}

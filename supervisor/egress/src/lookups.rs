//! Asking the system's resolver, which knows of VPNs, `/etc/hosts` and changes of network.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use pinfold_policy::network::Host;
use pinfold_sys::lock;
use tokio::sync::watch;

use crate::limits::BlockingPool;

/// This is long enough for a burst of connections, and short enough to follow a change of network.
const REMEMBER_FOR: Duration = Duration::from_secs(2);
const MOST_REMEMBERED: usize = 256;

/// A look-up that takes this long to fail got no answer at all.
pub(crate) const SILENCE: Duration = Duration::from_secs(2);
const REMEMBER_SILENCE_FOR: Duration = Duration::from_secs(300);

/// A name has one look-up at a time, however many connections wait for it.
pub(crate) struct Lookups {
    threads: BlockingPool,
    latest: Mutex<HashMap<Host, Lookup>>,
}

#[derive(Clone)]
struct Lookup {
    began: Instant,
    answer: watch::Receiver<Option<Answer>>,
}

#[derive(Clone)]
struct Answer {
    found: Result<Vec<IpAddr>, (ErrorKind, String)>,
    came: Instant,
    was_slow: bool,
}

impl Answer {
    fn of(found: io::Result<Vec<IpAddr>>, was_slow: bool) -> Self {
        let found = found.map_err(|error| (error.kind(), error.to_string()));
        Self { found, came: Instant::now(), was_slow }
    }

    fn is_fresh(&self) -> bool {
        self.found.is_ok() && self.came.elapsed() < REMEMBER_FOR
    }

    fn is_a_recent_silence(&self) -> bool {
        self.found.is_err() && self.was_slow && self.came.elapsed() < REMEMBER_SILENCE_FOR
    }
}

impl Lookups {
    pub(crate) fn new() -> Self {
        Self { threads: BlockingPool::new(), latest: Mutex::default() }
    }

    pub(crate) async fn resolve(&self, host: &Host) -> io::Result<Vec<IpAddr>> {
        let literal = host.addresses();
        if !literal.is_empty() {
            return Ok(literal);
        }
        self.join(host, Answer::is_fresh).addresses().await
    }

    /// For a name that may well not resolve, and then has no address. The answer is given up once its look-up is as
    /// old as `patience`.
    pub(crate) async fn resolve_if_known(&self, host: &Host, patience: Duration) -> Vec<IpAddr> {
        let literal = host.addresses();
        if !literal.is_empty() {
            return literal;
        }
        let lookup = self.join(host, |answer| answer.is_fresh() || answer.is_a_recent_silence());
        let left = patience.saturating_sub(lookup.began.elapsed());
        let found = tokio::time::timeout(left, lookup.addresses()).await;
        found.ok().and_then(Result::ok).unwrap_or_default()
    }

    /// The look-up that is under way, or the last one if its answer `still_holds`, or else a new one.
    fn join(&self, host: &Host, still_holds: fn(&Answer) -> bool) -> Lookup {
        let mut latest = lock(&self.latest);
        let is_of_use = |it: &&Lookup| it.answer.borrow().as_ref().is_none_or(still_holds);
        if let Some(lookup) = latest.get(host).filter(is_of_use) {
            return lookup.clone();
        }
        if latest.len() >= MOST_REMEMBERED {
            latest.clear();
        }
        let lookup = self.begin(host.to_string());
        latest.insert(host.clone(), lookup.clone());
        lookup
    }

    fn begin(&self, name: String) -> Lookup {
        let (sender, answer) = watch::channel(None);
        let threads = self.threads.clone();
        tokio::spawn(async move {
            tokio::select! {
                answer = threads.run(move || Ok(ask(name))) => {
                    sender.send_replace(Some(answer.unwrap_or_else(|error| Answer::of(Err(error), false))));
                }
                () = sender.closed() => {}
            }
        });
        Lookup { began: Instant::now(), answer }
    }
}

impl Lookup {
    async fn addresses(mut self) -> io::Result<Vec<IpAddr>> {
        let answer = self.answer.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        let found = answer.ok_or(ErrorKind::Interrupted)?.found;
        found.map_err(|(kind, text)| io::Error::new(kind, text))
    }
}

/// Blocks.
fn ask(name: String) -> Answer {
    let asked = Instant::now();
    let found = (name, 0).to_socket_addrs().map(|found| found.map(|it| it.ip()).collect());
    Answer::of(found, asked.elapsed() >= SILENCE)
}

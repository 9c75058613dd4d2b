//! A blocking client. It needs no runtime, which would be a tenth of a launch.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;

use pinfold_policy::Refusal;
use serde::de::DeserializeOwned;

use crate::stopped::{SILENCE, StoppedWorker, is_silence, unresponsive};
use crate::{Failure, Greeting, Hello, Method, PROTOCOL, varlink};

/// A worker that is retiring drops the connections that it has not read. The next is a new one.
const ATTEMPTS: usize = 5;

/// A worker greets at once, however busy it is. This many silences leave time for it to be started.
const MOST_SILENCES_BEFORE_GREETING: u32 = 30;

/// A connection on which a method has been answered.
#[derive(Debug)]
pub struct Client {
    /// A read fails after each [`SILENCE`], so that the reader can look for a stopped worker.
    pub connection: BufReader<UnixStream>,
    /// The worker that answers, once it has said so.
    pub worker_pid: Option<i32>,
    is_greeted: bool,
    silences: u32,
    continues: bool,
}

impl Client {
    /// Exchanges versions and calls one method, both in one round trip.
    pub fn call<M: Method>(
        connect: impl Fn() -> Result<UnixStream, Refusal>,
        parameters: &M,
    ) -> Result<(M::Reply, Self), Failure> {
        let call = varlink::call(parameters);
        if call.len() > varlink::LARGEST_REQUEST {
            return Err(varlink::too_large().into());
        }
        let request = [varlink::call(&Hello { protocol: PROTOCOL }), call].concat();
        for _ in 0..ATTEMPTS {
            let mut client = Self::new(connect()?);
            client.send(&request)?;
            // With no greeting, the call was never read, and is safe to make again.
            let Some(greeting) = client.answer::<Greeting>() else { continue };
            let Greeting { protocol, version, pid } = greeting?;
            client.is_greeted = true;
            client.worker_pid = pid;
            let other_release = |what: String| {
                let cause = format!("the running worker is pinfold {version}, and {what}");
                Refusal::new(
                    cause,
                    "let its sessions end; it then exits, and this release takes over",
                )
            };
            if protocol != PROTOCOL {
                return Err(
                    other_release(format!("speaks protocol {protocol}, not {PROTOCOL}")).into()
                );
            }
            return match client.answer() {
                Some(Ok(reply)) => Ok((reply, client)),
                Some(Err(Failure::MethodNotFound { method: unknown }))
                | Some(Err(Failure::InvalidParameter { parameter: unknown })) => {
                    Err(other_release(format!("does not understand the request: {unknown}")).into())
                }
                Some(Err(failure)) => Err(failure),
                None => Err(Failure::Unanswered),
            };
        }
        // The daemon drops the connections that a stopped worker has no more room for.
        if let Some(stopped) = StoppedWorker::find(None) {
            return Err(stopped.refusal().into());
        }
        let fix = "if pinfoldd is running, check that `pinfold` is beside it and that you may run it\n  \
            otherwise, check that `ulimit -a` leaves a worker enough to start";
        Err(Refusal::new("no worker answered", fix).into())
    }

    fn new(stream: UnixStream) -> Self {
        // This fails only on macOS, if the worker has hung up, and the first read then finds that out.
        let _ = stream.set_read_timeout(Some(SILENCE));
        let connection = BufReader::new(stream);
        Self { connection, worker_pid: None, is_greeted: false, silences: 0, continues: false }
    }

    /// A large request does not fit in the socket, so a stopped worker blocks the sending too.
    fn send(&mut self, mut request: &[u8]) -> Result<(), Refusal> {
        // As in `new`, setting a timeout fails only if the worker has hung up.
        let _ = self.connection.get_ref().set_write_timeout(Some(SILENCE));
        while !request.is_empty() {
            match self.connection.get_mut().write(request) {
                Ok(written @ 1..) => request = &request[written..],
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if is_silence(&error) => self.check_worker()?,
                // If the worker hung up, its greeting or the lack of one says why.
                _ => break,
            }
        }
        let _ = self.connection.get_ref().set_write_timeout(None);
        Ok(())
    }

    /// Call it after each silence. Fails if no answer can be expected.
    fn check_worker(&mut self) -> Result<(), Refusal> {
        let stopped = StoppedWorker::find(self.worker_pid);
        if self.is_greeted {
            return stopped.map_or(Ok(()), |stopped| Err(stopped.interruption()));
        }
        // A worker that cannot deliver its greeting reads no further, so giving up cancels the call.
        self.silences += 1;
        match stopped {
            Some(stopped) => Err(stopped.refusal()),
            None if self.silences >= MOST_SILENCES_BEFORE_GREETING => Err(unresponsive()),
            None => Ok(()),
        }
    }

    /// The next reply to a method that gives several, or `None` after the last.
    pub fn more<M: Method>(&mut self) -> Result<Option<M::Reply>, Failure> {
        self.continues.then(|| self.answer().unwrap_or(Err(Failure::Unanswered))).transpose()
    }

    fn answer<T: DeserializeOwned>(&mut self) -> Option<Result<T, Failure>> {
        let mut message = Vec::new();
        while let Err(error) = self.connection.read_until(0, &mut message) {
            if !is_silence(&error) {
                return None;
            }
            if let Err(refusal) = self.check_worker() {
                return Some(Err(refusal.into()));
            }
        }
        Some(varlink::read_reply(&message)?.map(|reply| {
            self.continues = reply.continues;
            reply.parameters
        }))
    }
}

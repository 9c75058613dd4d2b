//! Copying bytes between two sockets, with no delay, and with no time limit while both ends are there.

use std::io::{self, ErrorKind};
use std::sync::OnceLock;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::Notify;

use crate::limits::STEP_TIMEOUT;

const BUFFER: usize = 32 << 10;

/// One end of a relay.
struct Peer {
    socket: TcpStream,
    /// Why it can no longer be written to. The kernel reports a reset only once, to a write or to a read.
    write_error: OnceLock<ErrorKind>,
}

enum Failure {
    Read(io::Error),
    Write(io::Error),
}

/// Each direction ends by itself, so a client may finish sending and still read the answer. If one end is reset,
/// so is the other, which would otherwise take part of an answer for the whole.
/// `on_reply` is called before the first of the server's bytes is passed on.
pub(crate) async fn both_ways(
    client: TcpStream,
    server: TcpStream,
    on_reply: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    let [client, server] =
        [client, server].map(|socket| Peer { socket, write_error: OnceLock::new() });
    let one_is_gone = Notify::new();
    let back = async {
        if server.socket.peek(&mut [0]).await? > 0 {
            on_reply()?;
        }
        one_way(&server, &client, &one_is_gone).await
    };
    let both = async { tokio::try_join!(one_way(&client, &server, &one_is_gone), back) };
    // What a peer sent before it went is still passed on, but the other may be stuck in a write and never read it.
    let too_late = async {
        one_is_gone.notified().await;
        tokio::time::sleep(STEP_TIMEOUT).await;
    };
    let relayed = tokio::select! {
        relayed = both => relayed.map(drop),
        () = too_late => Err(ErrorKind::TimedOut.into()),
    };
    relayed.inspect_err(|_| {
        for peer in [&client, &server] {
            // Closing then sends a reset. This fails only for a socket that has had one.
            let _ = rustix::net::sockopt::set_socket_linger(&peer.socket, Some(Duration::ZERO));
        }
    })
}

async fn one_way(from: &Peer, to: &Peer, one_is_gone: &Notify) -> io::Result<()> {
    match copy(&from.socket, &to.socket).await {
        Err(Failure::Read(error)) => Err(error),
        Err(Failure::Write(error)) => {
            to.write_error.get_or_init(|| error.kind());
            one_is_gone.notify_one();
            Ok(())
        }
        Ok(()) => match from.write_error.get() {
            // A broken pipe follows a peer's own end of its input, so all that it sent has come.
            None | Some(ErrorKind::BrokenPipe) => {
                // If `to` has gone, the other direction finds that out.
                let _ = rustix::net::shutdown(&to.socket, rustix::net::Shutdown::Write);
                Ok(())
            }
            Some(&kind) => Err(kind.into()),
        },
    }
}

/// Copies until the input of `from` ends.
async fn copy(from: &TcpStream, to: &TcpStream) -> Result<(), Failure> {
    loop {
        // An idle connection holds no buffer.
        from.readable().await.map_err(Failure::Read)?;
        let mut buffer = Vec::with_capacity(BUFFER);
        match from.try_read_buf(&mut buffer) {
            Ok(0) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
            read => read.map_err(Failure::Read)?,
        };
        let mut unsent = buffer.as_slice();
        while !unsent.is_empty() {
            let send = || Ok(rustix::io::write(to, unsent)?);
            let sent = to.async_io(tokio::io::Interest::WRITABLE, send).await;
            unsent = &unsent[sent.map_err(Failure::Write)?..];
        }
        #[cfg(target_os = "linux")]
        if buffer.len() == BUFFER {
            bulk::splice(from, to).await?;
        }
    }
}

/// A large transfer goes through a pipe, so that the kernel moves its pages and nothing is copied.
#[cfg(target_os = "linux")]
mod bulk {
    use std::time::Duration;

    use rustix::pipe::{self, PipeFlags, SpliceFlags};
    use tokio::io::Interest;
    use tokio::net::TcpStream;
    use tokio::sync::Semaphore;

    use super::Failure;

    const PIPE_SIZE: usize = 1 << 20;

    /// Once a user's pipes hold 64 MiB, all their new ones are made tiny. We take a quarter.
    static PIPES: Semaphore = Semaphore::const_new(16);

    /// After this, the transfer is over and its pipe is given up.
    const LULL: Duration = Duration::from_millis(200);

    /// Moves bytes until they pause or end. Does nothing if no pipe can be had.
    pub(super) async fn splice(from: &TcpStream, to: &TcpStream) -> Result<(), Failure> {
        let Ok(_turn) = PIPES.try_acquire() else { return Ok(()) };
        let Ok((out, into)) = pipe::pipe_with(PipeFlags::CLOEXEC) else { return Ok(()) };
        // A pipe of the default size works too, only more slowly.
        let _ = pipe::fcntl_setpipe_size(&into, PIPE_SIZE);
        let flags = SpliceFlags::MOVE | SpliceFlags::NONBLOCK;
        loop {
            let fill = || Ok(pipe::splice(from, None, &into, None, PIPE_SIZE, flags)?);
            let mut held =
                match tokio::time::timeout(LULL, from.async_io(Interest::READABLE, fill)).await {
                    Ok(Ok(0)) | Err(_) => return Ok(()),
                    Ok(filled) => filled.map_err(Failure::Read)?,
                };
            while held > 0 {
                let drain = || Ok(pipe::splice(&out, None, to, None, held, flags)?);
                held -= to.async_io(Interest::WRITABLE, drain).await.map_err(Failure::Write)?;
            }
        }
    }
}

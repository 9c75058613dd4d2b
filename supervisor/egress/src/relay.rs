//! Copying bytes between two sockets, with no delay and no time limit.

use std::io;

use tokio::net::TcpStream;

const BUFFER: usize = 32 << 10;

/// Each direction ends by itself, so a client may finish sending and still read the answer.
/// `on_reply` is called before the first of the server's bytes is passed on.
pub(crate) async fn both_ways(
    client: TcpStream,
    server: TcpStream,
    on_reply: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    let back = async {
        if server.peek(&mut [0]).await? > 0 {
            on_reply()?;
        }
        one_way(&server, &client).await
    };
    tokio::try_join!(one_way(&client, &server), back).map(drop)
}

async fn one_way(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    loop {
        // An idle connection holds no buffer.
        from.readable().await?;
        let mut buffer = Vec::with_capacity(BUFFER);
        match from.try_read_buf(&mut buffer) {
            Ok(0) => return Ok(rustix::net::shutdown(to, rustix::net::Shutdown::Write)?),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
            read => read?,
        };
        let mut unsent = buffer.as_slice();
        while !unsent.is_empty() {
            let send = || Ok(rustix::io::write(to, unsent)?);
            unsent = &unsent[to.async_io(tokio::io::Interest::WRITABLE, send).await?..];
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
    use std::io;
    use std::time::Duration;

    use rustix::pipe::{self, PipeFlags, SpliceFlags};
    use tokio::io::Interest;
    use tokio::net::TcpStream;
    use tokio::sync::Semaphore;

    const PIPE_SIZE: usize = 1 << 20;

    /// Once a user's pipes hold 64 MiB, all their new ones are made tiny. We take a quarter.
    static PIPES: Semaphore = Semaphore::const_new(16);

    /// After this, the transfer is over and its pipe is given up.
    const LULL: Duration = Duration::from_millis(200);

    /// Moves bytes until they pause or end. Does nothing if no pipe can be had.
    pub(super) async fn splice(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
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
                    Ok(filled) => filled?,
                };
            while held > 0 {
                let drain = || Ok(pipe::splice(&out, None, to, None, held, flags)?);
                held -= to.async_io(Interest::WRITABLE, drain).await?;
            }
        }
    }
}

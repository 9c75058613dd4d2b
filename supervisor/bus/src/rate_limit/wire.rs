//! The two halves of a socket, as zbus wants them. They carry no descriptors.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use async_trait::async_trait;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use zbus::connection::socket::{ReadHalf, WriteHalf};

#[derive(Debug)]
pub(super) struct Reader(OwnedReadHalf);

#[derive(Debug)]
pub(super) struct Writer(OwnedWriteHalf);

pub(super) fn split(socket: std::os::unix::net::UnixStream) -> io::Result<(Reader, Writer)> {
    socket.set_nonblocking(true)?;
    let (reader, writer) = UnixStream::from_std(socket)?.into_split();
    Ok((Reader(reader), Writer(writer)))
}

#[async_trait]
impl ReadHalf for Reader {
    async fn recvmsg(&mut self, room: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
        Ok((self.0.read(room).await?, Vec::new()))
    }
}

#[async_trait]
impl WriteHalf for Writer {
    async fn sendmsg(&mut self, bytes: &[u8], _: &[BorrowedFd<'_>]) -> io::Result<usize> {
        self.0.write(bytes).await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.0.shutdown().await
    }
}

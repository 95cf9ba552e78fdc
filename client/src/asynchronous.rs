//! The client for tokio, whose runtime must have I/O and time enabled. It spawns no task.
//!
//! Dropping a call's future leaves the handle usable. A change that it had begun may still take
//! effect.
//!
//! ```no_run
//! use esker_client::{Options, Read, Scan, asynchronous::Client};
//!
//! # async fn example() -> esker_client::Result<()> {
//! let mut orders = Client::new(Options::default()).collection("shop/orders")?;
//! orders.put("2031/0001", r#"{"total":12}"#).await?;
//!
//! let mut rows = orders.rows(Scan::prefix("2031/"), Read::latest());
//! while let Some(row) = rows.next().await {
//!     println!("{}", row?.commit_ts);
//! }
//! # Ok(())
//! # }
//! ```

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
    time::Duration,
};

use tokio::{
    io::Interest,
    net::{TcpStream, UnixStream},
    time,
};

use crate::{
    address::{Address, tune_tcp},
    api::define_client,
    runtime::Runtime,
};

macro_rules! finish {
    ($future:expr) => {
        $future.await
    };
}

define_client!(Tokio, async);

impl Pages<'_> {
    pub async fn next(&mut self) -> Option<Result<Page>> {
        self.0.next_page().await
    }
}

impl Rows<'_> {
    pub async fn next(&mut self) -> Option<Result<Row>> {
        self.0.next_row().await
    }
}

struct Tokio;

enum Socket {
    Unix(UnixStream),
    Tcp(TcpStream),
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Unix(stream) => stream.as_fd(),
            Self::Tcp(stream) => stream.as_fd(),
        }
    }
}

impl Socket {
    /// Waits for an event, and then tells tokio to forget it. None is missed, because the caller
    /// waits again only after the socket has refused it again.
    async fn next_event(&self, interest: Interest) -> io::Result<()> {
        match self {
            Self::Unix(stream) => stream.ready(interest).await?,
            Self::Tcp(stream) => stream.ready(interest).await?,
        };
        let refuse = || Err::<(), _>(io::ErrorKind::WouldBlock.into());
        for direction in [Interest::READABLE, Interest::WRITABLE] {
            let _ = match self {
                Self::Unix(stream) => stream.try_io(direction, refuse),
                Self::Tcp(stream) => stream.try_io(direction, refuse),
            };
        }
        Ok(())
    }
}

impl Runtime for Tokio {
    type Socket = Socket;

    async fn connect(address: &Address, limit: Duration) -> io::Result<Socket> {
        match address {
            Address::Unix(path) => UnixStream::connect(path).await.map(Socket::Unix),
            Address::InProcess(dialer) => UnixStream::from_std(dialer.dial()?).map(Socket::Unix),
            Address::Tcp(address) => {
                let stream = time::timeout(limit, TcpStream::connect(address)).await??;
                tune_tcp(&stream).map(|()| Socket::Tcp(stream))
            }
        }
    }

    async fn ready(socket: &Socket, sending: bool, limit: Duration) -> io::Result<()> {
        let interest =
            if sending { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
        time::timeout(limit, socket.next_event(interest)).await?
    }

    async fn sleep(span: Duration) {
        time::sleep(span).await;
    }
}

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
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::Arc,
    time::Duration,
};

use tokio::{
    io::{Interest, unix::AsyncFd},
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

struct Socket {
    /// Its registration with tokio. That leaves out room to write until that is
    /// needed, since a Unix socket reports room whenever the daemon has read a request.
    events: Option<(AsyncFd<Arc<OwnedFd>>, Interest)>,
    descriptor: Arc<OwnedFd>,
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Socket {
    /// Waits for an event, and then tells tokio to forget it. None is missed, because the caller
    /// waits again only after the socket has refused it again.
    #[allow(deprecated, reason = "its successor is unsafe, for descriptors that it does not own")]
    async fn next_event(&mut self, interest: Interest) -> io::Result<()> {
        self.events.take_if(|it| interest.is_writable() && !it.1.is_writable());
        let (events, _) = match &mut self.events {
            Some(registered) => registered,
            none => none.insert((
                AsyncFd::with_interest(Arc::clone(&self.descriptor), interest)?,
                interest,
            )),
        };
        events.ready(interest).await.map(|mut event| event.clear_ready())
    }
}

impl Runtime for Tokio {
    type Socket = Socket;

    async fn connect(address: &Address, limit: Duration) -> io::Result<Socket> {
        let descriptor: OwnedFd = match address {
            Address::Unix(path) => UnixStream::connect(path).await?.into_std()?.into(),
            Address::InProcess(dialer) => dialer.dial()?.into(),
            Address::Tcp(address) => {
                let stream = time::timeout(limit, TcpStream::connect(address)).await??;
                tune_tcp(&stream).and(stream.into_std())?.into()
            }
        };
        Ok(Socket { events: None, descriptor: descriptor.into() })
    }

    async fn ready(socket: &mut Socket, sending: bool, limit: Duration) -> io::Result<()> {
        let interest =
            if sending { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
        time::timeout(limit, socket.next_event(interest)).await?
    }

    async fn sleep(span: Duration) {
        time::sleep(span).await;
    }
}

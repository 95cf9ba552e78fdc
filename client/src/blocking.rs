//! The client for ordinary threads. It needs no runtime and starts no thread.
//!
//! A counter that any number of processes can raise at once:
//!
//! ```no_run
//! use esker_client::{Batch, ErrorCode, Options, Timestamp, blocking::Client};
//!
//! let mut counters = Client::new(Options::default()).collection("counters")?;
//! loop {
//!     let (version, visits) = match counters.get("visits")? {
//!         Some(row) => (row.commit_ts, String::from_utf8(row.body)?.parse()?),
//!         None => (Timestamp::ZERO, 0_u64),
//!     };
//!     let mut batch = Batch::new();
//!     batch.put("visits", (visits + 1).to_string()).if_version(version);
//!     match counters.write(&batch) {
//!         Ok(_) => break,
//!         Err(error) if error.code() == ErrorCode::VersionConflict => continue,
//!         Err(error) => return Err(error.into()),
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::{
    io,
    net::{TcpStream, ToSocketAddrs},
    os::fd::OwnedFd,
    path::Path,
    pin::pin,
    task::{Context, Poll, Waker},
    thread,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt},
};

use crate::{
    address::{Address, tune_tcp},
    api::define_client,
    runtime::Runtime,
};

macro_rules! finish {
    ($future:expr) => {
        run($future)
    };
}

define_client!(Blocking);

impl Iterator for Pages<'_> {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        run(self.0.next_page())
    }
}

impl Iterator for Rows<'_> {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        run(self.0.next_row())
    }
}

fn run<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("the blocking runtime waits in the kernel and never yields"),
    }
}

struct Blocking;

impl Runtime for Blocking {
    type Socket = OwnedFd;

    async fn connect(address: &Address, limit: Duration) -> io::Result<OwnedFd> {
        let socket = match address {
            Address::Unix(path) => connect_unix(path, limit)?,
            Address::InProcess(dialer) => dialer.dial()?.into(),
            Address::Tcp(address) => OwnedFd::from(connect_tcp(address, limit)?),
        };
        rustix::io::ioctl_fionbio(&socket, true)?;
        Ok(socket)
    }

    async fn ready(socket: &mut OwnedFd, sending: bool, limit: Duration) -> io::Result<()> {
        let events = if sending { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
        let limit = Timespec::try_from(limit).ok();
        match poll(&mut [PollFd::new(socket, events)], limit.as_ref())? {
            0 => Err(io::ErrorKind::TimedOut.into()),
            _ => Ok(()),
        }
    }

    async fn sleep(span: Duration) {
        thread::sleep(span);
    }
}

/// The limit counts while the daemon's queue of connections is full.
fn connect_unix(path: &Path, limit: Duration) -> io::Result<OwnedFd> {
    let socket =
        net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    sockopt::set_socket_timeout(&socket, sockopt::Timeout::Send, Some(limit))?;
    net::connect(&socket, &SocketAddrUnix::new(path)?)?;
    Ok(socket)
}

fn connect_tcp(address: &str, limit: Duration) -> io::Result<TcpStream> {
    let mut refusal = io::ErrorKind::AddrNotAvailable.into();
    for candidate in address.to_socket_addrs()? {
        match TcpStream::connect_timeout(&candidate, limit) {
            Ok(stream) => return tune_tcp(&stream).map(|()| stream),
            Err(cause) => refusal = cause,
        }
    }
    Err(refusal)
}

//! Threads, connections and TLS.
//!
//! There is a thread for each of the daemon's cores. Each accepts on every listener, and keeps the
//! connections that it gets.

use std::{
    cell::RefCell, future::pending, io, net::SocketAddr, pin::pin, rc::Rc, thread, time::Duration,
};

use esker_client::{Error, ErrorCode};
use esker_daemon::Door;
use esker_json::ErrorJson;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    runtime, select,
    task::{LocalSet, spawn_local},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use crate::{
    edge::{Edge, Limits},
    failure::status_of,
    pool::{IDLE_FOR, Pool},
    reply,
    socket::Socket,
    table::{Api, Peer, Table},
    work::THREAD_NAME,
};

/// Of a request's line and headers.
const MAX_HEAD_BYTES: usize = 64 << 10;
/// An accept that fails, as for want of descriptors, would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long what a client still sends is read, when its connection ends.
const PARTING: Duration = Duration::from_secs(1);
/// The same for a connection that has no place, and holds up the next.
const SHORT_PARTING: Duration = Duration::from_millis(40);
/// A handshake record, of TLS.
const TLS_OPENING: u8 = 0x16;

/// Serves each API on its listeners, on threads of its own, until the daemon stops.
pub fn start(
    apis: impl IntoIterator<Item = (Api, Vec<std::net::TcpListener>)>,
    door: Door,
) -> io::Result<()> {
    let each = |(api, listeners): (Api, Vec<_>)| listeners.into_iter().map(move |it| (api, it));
    let listeners = Vec::from_iter(apis.into_iter().flat_map(each));
    let limits = Limits::new(&door);
    for _ in 0..if listeners.is_empty() { 0 } else { door.cores() } {
        // Parsing takes several times a body's size, so each thread has only one helper.
        let mut builder = runtime::Builder::new_current_thread();
        let runtime =
            builder.enable_all().max_blocking_threads(1).thread_name(THREAD_NAME).build()?;
        let adopt = |(api, listener): &(Api, std::net::TcpListener)| {
            let _within = runtime.enter();
            listener.set_nonblocking(true)?;
            Ok((*api, TcpListener::from_std(listener.try_clone()?)?))
        };
        let listeners = listeners.iter().map(adopt).collect::<io::Result<Vec<_>>>()?;
        let (door, limits) = (door.clone(), limits.clone());
        thread::Builder::new().name(THREAD_NAME.into()).spawn(move || {
            let edge = Rc::new(Edge { pool: Pool::new(&door), door, limits });
            LocalSet::new().block_on(&runtime, run(listeners, edge))
        })?;
    }
    Ok(())
}

/// It ends with the process.
async fn run(listeners: Vec<(Api, TcpListener)>, edge: Rc<Edge>) {
    for (api, listener) in listeners {
        let table = Rc::new(Table { edge: Rc::clone(&edge), api, routes: (api.routes)() });
        spawn_local(async move {
            select! {
                _ = table.edge.door.stopping() => {}
                _ = accept(listener, &table) => {}
            }
        });
    }
    loop {
        sleep(IDLE_FOR).await;
        edge.pool.close_idle();
    }
}

async fn accept(listener: TcpListener, table: &Rc<Table>) {
    loop {
        match listener.accept().await {
            Ok((stream, address)) => receive(stream, address, table).await,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn receive(stream: TcpStream, address: SocketAddr, table: &Rc<Table>) {
    let door = &table.edge.door;
    let place = match door.admit() {
        Ok(place) => place,
        Err(error) => {
            door.note_refusal(address, &error);
            return turn_away(stream, &error, SHORT_PARTING).await;
        }
    };
    let (peer, table) = (Peer { address, place: RefCell::new(place) }, Rc::clone(table));
    spawn_local(async move {
        let stranger_stays = async {
            sleep(table.edge.door.config().net.handshake_timeout).await;
            if !peer.place.borrow().is_stranger() {
                pending().await
            }
        };
        select! {
            () = secure(stream, &peer, &table) => {}
            () = stranger_stays => {}
        }
    });
}

async fn secure(stream: TcpStream, peer: &Peer, table: &Table) {
    let door = &table.edge.door;
    // It fails only for a peer that has gone again.
    _ = stream.set_nodelay(true);
    let watched = |stream| Socket::new(stream, door.config().net.stall_timeout);
    let Some(tls) = door.tls() else { return serve(watched(stream), peer, table).await };
    let mut first = [TLS_OPENING];
    if stream.peek(&mut first).await.is_ok() && first != [TLS_OPENING] {
        let error = ErrorCode::TlsFailed.with("this address needs TLS");
        door.note_refusal(peer.address, &error);
        return turn_away(stream, &error, PARTING).await;
    }
    match TlsAcceptor::from(tls).accept(watched(stream)).await {
        Ok(stream) => serve(stream, peer, table).await,
        Err(cause) => {
            door.note_refusal(peer.address, &ErrorCode::TlsFailed.with(cause.to_string()))
        }
    }
}

async fn serve(mut stream: impl AsyncRead + AsyncWrite + Unpin, peer: &Peer, table: &Table) {
    let door = &table.edge.door;
    {
        let mut http = http1::Builder::new();
        // The time for a head runs from the response before it, so it closes idle connections too.
        http.timer(TokioTimer::new()).header_read_timeout(door.config().net.stall_timeout);
        let service = service_fn(|request| table.answer(peer, request));
        let connection =
            http.max_buf_size(MAX_HEAD_BYTES).serve_connection(TokioIo::new(&mut stream), service);
        let mut connection = pin!(connection);
        // A client that breaks off concerns nobody else.
        select! {
            biased;
            _ = &mut connection => {}
            _ = door.stopping() => {
                connection.as_mut().graceful_shutdown();
                _ = connection.await;
                return;
            }
        }
    }
    _ = timeout(PARTING, linger(stream)).await;
}

/// Answers in the clear even where TLS is due, since a handshake is work that was not granted.
async fn turn_away(mut stream: TcpStream, error: &Error, patience: Duration) {
    let (status, body) = (status_of(error.code()), reply::line(&ErrorJson::with(error, ())));
    let retry = if error.code().is_retryable() { "retry-after: 1\r\n" } else { "" };
    let head = format!(
        "HTTP/1.1 {status}\r\ncontent-type: {}\r\ncontent-length: {}\r\n{retry}connection: close\r\n\r\n",
        reply::JSON,
        body.len()
    );
    let parting = async {
        stream.write_all(&[head.into_bytes(), body].concat()).await?;
        linger(stream).await
    };
    _ = timeout(patience, parting).await;
}

/// Closing with input unread would reset the connection, and a client that is still writing would see
/// the reset instead of its response.
async fn linger(mut stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    stream.shutdown().await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
}

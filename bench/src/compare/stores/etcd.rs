//! A single etcd member, over gRPC on a Unix socket. Its messages are simple enough to spell here.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Instant,
};

use anyhow::{Result, ensure};
use bytes::Bytes;
use h2::client::SendRequest;
use tokio::{net::UnixStream, runtime, task::JoinSet};

use super::rates::Rates;
use crate::{
    dataset::{self, Dataset},
    rig::Rig,
};

/// It would take minutes to store as many as the others do.
const KEYS: u32 = 10_000;
const MANY_CALLERS: usize = 16 * 32;
/// One caller does this share of the keys.
const ALONE_DIVISOR: u32 = 10;

#[derive(Clone, Copy)]
enum Method {
    Put,
    Range,
}

pub fn rates(rig: &Rig) -> Result<Rates> {
    let (data, dir) = (Arc::new(rig.dataset(KEYS)?), rig.scratch()?);
    let server = rig.start_etcd(dir.path())?;
    runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let stream = UnixStream::connect(server.socket()).await?;
        let mut builder = h2::client::Builder::new();
        let handshake = builder.initial_connection_window_size(1 << 24).handshake(stream);
        let (channel, connection) = handshake.await?;
        tokio::spawn(connection);
        // The first waits for the election.
        call(channel.clone(), Method::Put, &data, 0).await?;

        let (all, some) = (data.keys(), data.keys().div_ceil(ALONE_DIVISOR));
        let rate = |method, callers, calls| rate(&channel, method, &data, callers, calls);
        Ok([
            rate(Method::Put, MANY_CALLERS, all).await?,
            rate(Method::Put, 1, some).await?,
            rate(Method::Range, MANY_CALLERS, all).await?,
            rate(Method::Range, 1, some).await?,
        ])
    })
}

async fn rate(
    channel: &SendRequest<Bytes>,
    method: Method,
    data: &Arc<Dataset>,
    callers: usize,
    calls: u32,
) -> Result<f64> {
    let (next, started) = (Arc::new(AtomicU32::new(0)), Instant::now());
    let caller = |_| {
        let (channel, data, next) = (channel.clone(), Arc::clone(data), Arc::clone(&next));
        async move {
            while let Some(position) = Some(next.fetch_add(1, Relaxed)).filter(|&it| it < calls) {
                call(channel.clone(), method, &data, data.scattered(position.into())).await?;
            }
            Ok(())
        }
    };
    let callers: JoinSet<Result<()>> = (0..callers).map(caller).collect();
    callers.join_all().await.into_iter().collect::<Result<()>>()?;
    Ok(f64::from(calls) / started.elapsed().as_secs_f64())
}

async fn call(
    channel: SendRequest<Bytes>,
    method: Method,
    data: &Dataset,
    number: u32,
) -> Result<()> {
    let (mut body, mut message) = (Vec::new(), Vec::new());
    data.write_body(number, 1, &mut body);
    put_field(1, &dataset::key(number), &mut message);
    let uri = match method {
        Method::Put => {
            put_field(2, &body, &mut message);
            "http://etcd/etcdserverpb.KV/Put"
        }
        Method::Range => "http://etcd/etcdserverpb.KV/Range",
    };
    let head = http::Request::post(uri).header("content-type", "application/grpc").body(())?;
    let (response, mut request) = channel.ready().await?.send_request(head, false)?;
    let length = (message.len() as u32).to_be_bytes();
    request.send_data([&[0], &length[..], &message].concat().into(), true)?;

    let (mut stream, mut reply) = (response.await?.into_body(), Vec::new());
    while let Some(piece) = stream.data().await.transpose()? {
        stream.flow_control().release_capacity(piece.len())?;
        reply.extend_from_slice(&piece);
    }
    let trailers = stream.trailers().await?.unwrap_or_default();
    ensure!(trailers.get("grpc-status").is_some_and(|it| it == "0"), "etcd refused a call");
    let is_right = matches!(method, Method::Put) || reply.windows(body.len()).any(|it| it == body);
    ensure!(is_right, "etcd gave another body for key {number}");
    Ok(())
}

/// A protobuf field of bytes.
fn put_field(number: u8, bytes: &[u8], out: &mut Vec<u8>) {
    out.push(number << 3 | 2);
    let mut length = bytes.len();
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
    out.extend_from_slice(bytes);
}

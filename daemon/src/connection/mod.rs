//! A connection: one task that takes requests in and sends replies out.
//!
//! Requests are taken in order, and none is taken while much output waits. So one connection's
//! writes commit in the order sent, and a client that does not read holds up only itself. Nothing
//! here owns a commit: a write that was admitted commits even if its connection goes.

mod admin;
mod dispatch;
mod handshake;
mod intake;
mod links;
mod lookahead;
mod outbox;
mod parting;
mod router;
mod routes;
mod task;
mod visit;

use std::{
    cell::Cell,
    future::poll_fn,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use esker_io::{Net, Stream};
use esker_model::Result;
use esker_nrt::Charge;
use futures_lite::future::{or, pending, yield_now, zip};

use self::{
    dispatch::Dispatcher,
    intake::{Intake, Peer},
    links::Links,
    outbox::Outbox,
    router::Router,
};
pub use self::{
    handshake::{Stranger, greet},
    parting::turn_away,
};
use crate::{
    access::Gate, channel::Channel, core::Core, greeting::Greeting, monitor::Metered,
    pipe::PipeEnd, seat::Seat, shared::Mail,
};

/// While work is being done for a peer, this is how often to look whether it is still there.
const HANG_UP_CHECK: Duration = Duration::from_millis(50);

/// Serves a client whose handshake has been read, and of whose later bytes `input` holds the first.
pub async fn serve_client<N: Net>(
    core: Rc<Core<N>>,
    (channel, input): (Channel<N::Stream>, Vec<u8>),
    seat: Option<Seat>,
    greeting: Greeting,
    permit: Arc<Charge>,
) {
    let outbox = Rc::new(Outbox::default());
    let mut seat = seat.unwrap_or_else(|| {
        outbox.reply(greeting.id, &greeting.reply(&core.shared.host, &core.env));
        Seat::New(0)
    });
    let mut intake = Intake::new(input, Peer::Client, core.env.uptime());
    let stream = Metered::new(channel, Rc::clone(&core.traffic));
    let gate = Gate::new(Arc::clone(&greeting.caller), greeting.collection.clone());
    let door = Some((gate, &stream));
    match serve(&core, (&stream, door), (&mut intake, &mut seat), outbox, &greeting, &permit).await
    {
        Ok(None) => {}
        Ok(Some(to)) => {
            let rest = (stream.into_inner(), intake.into_rest());
            Box::pin(hand_over(&core, to, rest, (Some(seat), greeting, permit))).await;
        }
        Err(error) => parting::part(&core.env, &stream, esker_proto::CONNECTION_ID, error).await,
    }
}

/// Moves a connection that owes no reply to the core `to`.
async fn hand_over<N: Net>(
    core: &Core<N>,
    to: usize,
    (Channel { stream, mut tls }, mut input): (Channel<N::Stream>, Vec<u8>),
    (seat, greeting, permit): (Option<Seat>, Greeting, Arc<Charge>),
) {
    let unread = tls.as_mut().map_or(&mut input, |tls| &mut tls.get_mut().incoming);
    if let Ok(stream) = core.env.detach(stream, unread).await {
        let channel = Channel { stream, tls };
        core.shared.mailboxes[to].post(Mail::Connection { channel, input, seat, greeting, permit });
    }
}

/// Serves the requests that a connection on another core forwards.
pub async fn serve_pipe<N: Net>(
    core: Rc<Core<N>>,
    end: PipeEnd,
    greeting: Greeting,
    permit: Arc<Charge>,
) {
    let mut intake = Intake::new(Vec::new(), Peer::Core, core.env.uptime());
    let served = serve(
        &core,
        (&end, None),
        (&mut intake, &mut Seat::Settled),
        Rc::default(),
        &greeting,
        &permit,
    )
    .await;
    served.expect("a core forwards only whole frames");
}

/// What a client's requests pass first. Those that a core forwards have passed it there.
type Door<'a, S> = (Gate, &'a Metered<Channel<S>>);

/// Returns when every request that was taken has been answered, with the core to move to, if any.
async fn serve<N: Net>(
    core: &Rc<Core<N>>,
    (stream, mut door): (&impl Stream, Option<Door<'_, N::Stream>>),
    (intake, seat): (&mut Intake, &mut Seat),
    outbox: Rc<Outbox>,
    greeting: &Greeting,
    permit: &Arc<Charge>,
) -> Result<Option<usize>> {
    let (links, answers_an_edge) = (Links::default(), greeting.is_edge && door.is_some());
    let mut dispatcher =
        Dispatcher::new(Router::new(core, &outbox, &links, greeting.clone(), permit));
    let place = (&*core.shared.host, &core.shared.seats, core.index);
    let is_taking = Cell::new(true);
    let take_requests = async {
        let ended = loop {
            if !outbox.takes_requests() || links.is_backed_up() {
                outbox
                    .drained
                    .wait_until(|| outbox.takes_requests() && !links.is_backed_up())
                    .await;
            }
            // The time that it takes could tell whether a key exists that the caller may not read.
            if door.as_ref().is_none_or(|(gate, _)| gate.admits_all()) {
                dispatcher.look_ahead(intake.unread());
            }
            match intake.next_frame(core, stream).await {
                Ok(Some((frame, arrived))) if !outbox.is_broken() => {
                    if let Some(to) = seat.before(frame, place, greeting.collection.as_ref()) {
                        let frame_bytes = frame.bytes().len();
                        intake.put_back(frame_bytes);
                        break Ok(Some(to));
                    }
                    let admitted = door.as_mut().map_or(Some(frame), |(gate, meter)| {
                        meter.note_request(frame, arrived);
                        gate.admit(frame, &core.shared.host, &mut outbox.bytes())
                    });
                    if let Some(frame) = admitted {
                        dispatcher.dispatch(frame, arrived, seat).await;
                    }
                }
                ended => break ended.map(|_| None),
            }
        };
        is_taking.set(false);
        links.finish_all();
        ended
    };
    let send_replies = poll_fn(|cx| {
        if answers_an_edge {
            core.env.make_way();
        }
        poll_replies(cx, stream, &outbox, &links, is_taking.get())
    });
    let watch_peer = async {
        let has_work = || outbox.has_work() || !is_taking.get() && links.count() > 0;
        loop {
            // Work begins only in this task, so nothing has to wake it for that.
            poll_fn(|_| if has_work() { Poll::Ready(()) } else { Poll::Pending }).await;
            core.env.sleep(HANG_UP_CHECK).await;
            if outbox.is_broken() || stream.has_hung_up() {
                break;
            }
        }
        outbox.break_off();
        links.abandon();
        outbox.drained.notify();
        yield_now().await;
        pending().await
    };
    let ended = or(async { zip(take_requests, send_replies).await.0 }, watch_peer).await;
    ended.map(|to| to.filter(|_| !outbox.is_broken()))
}

/// Polled right after the requests, so that all the replies of one turn leave in one send.
fn poll_replies(
    cx: &mut Context<'_>,
    stream: &impl Stream,
    outbox: &Outbox,
    links: &Links,
    is_taking: bool,
) -> Poll<()> {
    // This task is among the waiters, so to notify when nothing has changed would make it spin.
    let awaited =
        || (outbox.has_room(), outbox.takes_requests(), links.is_backed_up(), links.count());
    let before = awaited();
    outbox.collect_acks(cx);
    loop {
        links.exchange(cx, outbox);
        if !outbox.send(cx, stream) {
            break;
        }
    }
    if awaited() != before {
        outbox.drained.notify();
    }
    if is_taking || links.count() > 0 || !outbox.is_empty() {
        return Poll::Pending;
    }
    stream.poll_send(cx, &mut Vec::new()).map(drop)
}

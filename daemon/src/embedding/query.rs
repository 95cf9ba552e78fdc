//! Turns a search for similar text into a search by a vector.

use std::{rc::Rc, sync::Arc, time::Duration};

use esker_embed::{Job, Role};
use esker_engine::Placement;
use esker_io::Net;
use esker_model::{ErrorCode, Result, VectorQuery, vector};
use esker_proto::{Command, Frame, Request};

use crate::core::Core;

const FILL_CHECK: Duration = Duration::from_millis(20);

/// The frame of a read, with a vector in the place of any text to embed.
pub async fn embed_query<N: Net>(
    core: &Rc<Core<N>>,
    placement: &Placement,
    bytes: &Arc<[u8]>,
    deadline: Duration,
) -> Result<Arc<[u8]>> {
    let frame = Frame::first(bytes)?.expect("it was a frame before");
    let mut request = Request::decode(frame)?;
    let queries = match &mut request.command {
        Command::Scan { scan, .. } if scan.vectors.iter().any(|it| it.similar.is_some()) => {
            &mut scan.vectors
        }
        _ => return Ok(Arc::clone(bytes)),
    };
    for query in queries {
        if let Some(text) = query.similar.take() {
            embed(core, placement, &text, query, deadline).await?;
        }
    }
    let mut embedded = Vec::new();
    request.encode(frame.id(), &mut embedded)?;
    Ok(embedded.into())
}

async fn embed<N: Net>(
    core: &Rc<Core<N>>,
    placement: &Placement,
    text: &str,
    query: &mut VectorQuery,
    deadline: Duration,
) -> Result<()> {
    if text.trim().is_empty() {
        return Err(
            ErrorCode::InvalidArgument.with("there is no text to find similar documents to")
        );
    }
    let (schema, name) = loop {
        let schema = core.shard.open(placement, deadline).await?.schema();
        let name = schema.embedded_vector(query.using.as_deref())?.to_owned();
        if !schema.unfilled.contains(&name) {
            break (schema, name);
        }
        if core.env.uptime() >= deadline || core.shared.is_stopping() {
            let why = format!("vector {name:?} is still being filled in; status shows how far");
            return Err(ErrorCode::NotReady.with(why));
        }
        core.env.sleep(FILL_CHECK).await;
    };
    let (space, timeout) =
        (schema.embedded_space(&name)?, deadline.saturating_sub(core.env.uptime()));
    let job = Job { role: Role::Query, texts: vec![text.trim().into()], space, timeout };
    let vectors =
        core.shared.embedders.embed(&schema.embed[&name], job).await.map_err(|it| it.error)?;
    (query.vector, query.using) = (vector::numbers(&vectors[0]).collect(), Some(name));
    Ok(())
}

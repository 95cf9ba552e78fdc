//! The operations of a batch, copied so that a helper thread can read them.

use esker_model::{Action, Op};

use crate::turns::Turns;

pub struct OwnedOps {
    /// With every key, body and other string of bytes left empty.
    shapes: Vec<Op<'static>>,
    /// Those strings, one after the other, and the length of each.
    bytes: Vec<u8>,
    lengths: Vec<usize>,
}

impl OwnedOps {
    pub async fn copy(ops: &[Op<'_>]) -> Self {
        let mut bytes =
            Vec::with_capacity(ops.iter().map(|op| op.key.len() + op.content_bytes()).sum());
        let (mut shapes, mut lengths) = (Vec::with_capacity(ops.len()), Vec::new());
        let mut turns = Turns::of_copying();
        for op in ops {
            turns.before_row(op.key.len() + op.content_bytes()).await;
            shapes.push(replace_parts(op, |part| {
                bytes.extend_from_slice(part);
                lengths.push(part.len());
                &[]
            }));
        }
        Self { shapes, bytes, lengths }
    }

    pub fn ops(&self) -> Vec<Op<'_>> {
        let (mut rest, mut lengths) = (&self.bytes[..], self.lengths.iter());
        let mut next = |_: &[u8]| {
            lengths.next().and_then(|&it| rest.split_off(..it)).expect("every part was copied")
        };
        self.shapes.iter().map(|shape| replace_parts(shape, &mut next)).collect()
    }
}

/// Calls `replace` for the parts of an operation, always in the same order.
fn replace_parts<'b>(op: &Op<'_>, mut replace: impl FnMut(&[u8]) -> &'b [u8]) -> Op<'b> {
    let action = match op.action {
        Action::Put { body, vector, expiry } => {
            Action::Put { body: replace(body), vector: vector.map(&mut replace), expiry }
        }
        Action::Delete => Action::Delete,
        Action::Patch { patch, vector, expiry, must_exist } => {
            let (patch, vector) = (replace(patch), vector.map(&mut replace));
            Action::Patch { patch, vector, expiry, must_exist }
        }
        Action::DeleteRange { end } => Action::DeleteRange { end: end.map(&mut replace) },
        Action::Erase { end } => Action::Erase { end: end.map(&mut replace) },
        Action::DeleteWhere { filter, parameters } => Action::DeleteWhere {
            filter: str::from_utf8(replace(filter.as_bytes())).expect("it was text"),
            parameters: replace(parameters),
        },
        Action::Crdt { op, expiry } => Action::Crdt { op: replace(op), expiry },
    };
    Op { key: replace(op.key), action, if_version: op.if_version }
}

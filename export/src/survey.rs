//! Finds a table's columns from its schema and its rows.

use std::collections::BTreeSet;

use esker_client::{CollectionStatus, Row, VectorKind};
use esker_model::{Schema, VECTOR_NAME};
use indexmap::IndexMap;

use crate::{
    columns::{Column, Columns, Source, object},
    shape::{Kind, Shape},
};

/// With more, the names of the members are data, and not columns.
const MAX_MEMBERS: usize = 1000;

pub struct Survey {
    schema: Schema,
    members: IndexMap<String, Shape>,
    has_binary_key: bool,
    has_binary_body: bool,
    has_other_body: bool,
    has_expiry: bool,
}

impl Survey {
    pub fn new(status: &CollectionStatus) -> Self {
        let outermost = status.fields.iter().filter(|field| !field.name.contains('.'));
        Self {
            schema: status.into(),
            members: outermost.map(|it| (it.name.clone(), Shape::declared(it.kind))).collect(),
            has_binary_key: false,
            has_binary_body: false,
            has_other_body: false,
            has_expiry: false,
        }
    }

    /// The rows need not have their vectors.
    pub fn add(&mut self, rows: &[Row]) {
        for row in rows {
            self.has_binary_key |= str::from_utf8(&row.key).is_err();
            self.has_expiry |= row.expires_at.is_some();
            let Some(members) = object(&row.body).filter(|_| self.splits_bodies()) else {
                self.has_other_body = true;
                self.has_binary_body |= str::from_utf8(&row.body).is_err();
                continue;
            };
            for (name, value) in members {
                self.members.entry(name).or_default().add(value.get());
            }
        }
    }

    /// A member whose name another column has is called `value.NAME`.
    pub fn finish(self) -> Columns {
        let column = |name: &str, source, shape| Column { name: name.to_owned(), source, shape };
        let bytes = |is_binary| Shape::one(if is_binary { Kind::Binary } else { Kind::Text });
        let (stamp, floats) = (Shape::one(Kind::Unsigned), Shape::list(Kind::Single));
        let splits_bodies = self.splits_bodies();

        let mut all = vec![
            column("key", Source::Key, bytes(self.has_binary_key)),
            column("commit_ts", Source::CommitTs, stamp),
        ];
        all.extend(self.has_expiry.then(|| column("expires_at", Source::ExpiresAt, stamp)));
        let before_members = all.len();
        if self.has_other_body || !splits_bodies {
            all.push(column("body", Source::Body, bytes(self.has_binary_body)));
        }
        for (name, kind) in self.schema.all_vectors() {
            let (values, indices) = (Source::Values(name.into()), Source::Indices(name.into()));
            all.extend(match kind {
                _ if name == VECTOR_NAME => vec![column(name, Source::Vector, floats)],
                VectorKind::Dense(_) => vec![column(&format!("vectors.{name}"), values, floats)],
                VectorKind::Sparse => vec![
                    column(
                        &format!("vectors.{name}.indices"),
                        indices,
                        Shape::list(Kind::Unsigned),
                    ),
                    column(&format!("vectors.{name}.values"), values, floats),
                ],
            });
        }

        let mut taken: BTreeSet<_> = all.iter().map(|it| it.name.clone()).collect();
        let members = self.members.iter().filter(|_| splits_bodies).map(|(member, &shape)| {
            let mut name = member.clone();
            while taken.contains(&name) || name != *member && self.members.contains_key(&name) {
                name.insert_str(0, "value.");
            }
            taken.insert(name.clone());
            Column { name, source: Source::Member(member.clone()), shape }
        });
        all.splice(before_members..before_members, members);
        Columns { all, splits_bodies }
    }

    fn splits_bodies(&self) -> bool {
        self.members.len() <= MAX_MEMBERS
    }
}

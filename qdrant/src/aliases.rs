//! Other names for collections. They are the documents of an ordinary collection, so that a request
//! changes several at once, and followers and backups have them.

use std::collections::BTreeMap;

use esker_client::{
    Batch, CollectionName, CollectionOptions, ErrorCode, Read, Result, Scan, Timestamp,
    asynchronous::{Client, Collection},
};
use esker_json::invalid;

use crate::object::{Object, missing};

pub const COLLECTION: &str = "qdrant/aliases";

/// By alias: its collection, and the version that says so.
pub type Aliases = BTreeMap<String, (String, Timestamp)>;

pub enum Action {
    Create { alias: String, collection: String },
    Delete(String),
    Rename { from: String, to: String },
}

impl Action {
    pub fn parse(json: &str) -> Result<Self> {
        let create = |it: &mut Object<'_>| {
            Ok(Self::Create {
                alias: it.need("alias_name")?,
                collection: it.need("collection_name")?,
            })
        };
        let rename = |it: &mut Object<'_>| {
            Ok(Self::Rename { from: it.need("old_alias_name")?, to: it.need("new_alias_name")? })
        };
        let action = Object::read(json, |it| match () {
            () if it.has("create_alias") => {
                it.with("create_alias", |json| Object::read(json, create))
            }
            () if it.has("rename_alias") => {
                it.with("rename_alias", |json| Object::read(json, rename))
            }
            () => it.with("delete_alias", |json| {
                Object::read(json, |it| it.need("alias_name").map(Self::Delete))
            }),
        });
        action?.ok_or_else(|| missing("create_alias"))
    }
}

/// A token that may not read them has none.
fn or_none<T: Default>(outcome: Result<T>) -> Result<T> {
    match outcome {
        Err(error)
            if matches!(
                error.code(),
                ErrorCode::CollectionNotFound | ErrorCode::PermissionDenied
            ) =>
        {
            Ok(T::default())
        }
        outcome => outcome,
    }
}

pub async fn resolve(aliases: &mut Collection, alias: &str) -> Result<Option<CollectionName>> {
    or_none(aliases.get(alias).await)?
        .map(|row| String::from_utf8_lossy(&row.body).parse())
        .transpose()
}

pub async fn list(client: &Client) -> Result<Aliases> {
    let (mut collection, mut aliases) = (client.collection(COLLECTION)?, Aliases::new());
    let mut rows = collection.rows(Scan::all(), Read::latest());
    while let Some(row) = or_none(rows.next().await.transpose())? {
        let [alias, target] =
            [row.key, row.body].map(|it| String::from_utf8_lossy(&it).into_owned());
        aliases.insert(alias, (target, row.commit_ts));
    }
    Ok(aliases)
}

/// All of them, or none.
pub async fn change(client: &mut Client, actions: &[Action]) -> Result<()> {
    let (before, collections) = (list(client).await?, client.list().await?);
    let is_collection = |name: &str| {
        name.parse().is_ok_and(|name: CollectionName| collections.iter().any(|it| it.name == name))
    };
    let mut after = BTreeMap::from_iter(before.iter().map(|(alias, it)| (alias, &it.0)));
    for action in actions {
        let (alias, collection) = match action {
            Action::Delete(alias) => {
                after.remove(alias);
                continue;
            }
            Action::Create { collection, .. } if !is_collection(collection) => {
                return Err(ErrorCode::CollectionNotFound
                    .with(format!("Collection `{collection:.200}` doesn't exist!")));
            }
            Action::Create { alias, collection } => (alias, collection),
            Action::Rename { from, to } => (
                to,
                after.remove(from).ok_or_else(|| {
                    ErrorCode::NotFound.with(format!("Alias {from:.200} does not exist!"))
                })?,
            ),
        };
        alias.parse::<CollectionName>()?;
        if is_collection(alias) {
            return Err(invalid(format!("Collection `{alias}` already exists!")));
        }
        after.insert(alias, collection);
    }
    let mut batch = Batch::new();
    for (alias, (_, version)) in before.iter().filter(|it| !after.contains_key(it.0)) {
        batch.delete(&**alias).if_version(*version);
    }
    for (alias, collection) in
        after.into_iter().filter(|it| before.get(it.0).map(|old| &old.0) != Some(it.1))
    {
        batch
            .put(&**alias, &**collection)
            .if_version(before.get(alias).map_or(Timestamp::ZERO, |it| it.1));
    }
    let mut stored = client.collection(COLLECTION)?;
    if !is_collection(COLLECTION) && !batch.is_empty() {
        stored
            .create(CollectionOptions::default())
            .await
            .map(drop)
            .or_else(|it| if it.code() == ErrorCode::AlreadyExists { Ok(()) } else { Err(it) })?;
    }
    if batch.is_empty() { Ok(()) } else { stored.write(&batch).await.map(drop) }
}

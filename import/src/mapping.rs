//! Makes a document of a record: its key, its vector, and a body that fits the schema.

use std::borrow::Cow;

use esker_client::{FieldKind, Result};
use esker_json::{self as json, Document, Members, invalid};
use esker_model::{FieldReader, Schema, VECTOR_NAME, VectorKind, VectorSpace, bundle, vector};

use crate::{format::Format, key::record_key, names, options::ParseOptions, reporter::Reporter};

pub struct Mapping {
    pub options: ParseOptions,
    pub format: Format,
    /// `None` while a file is sampled for a collection that does not exist.
    fields: Option<FieldReader>,
}

impl Mapping {
    pub fn new(mut options: ParseOptions, format: Format, schema: Option<Schema>) -> Self {
        if options.keys.is_empty() {
            options.keys.push("id".to_owned());
        }
        Self { options, format, fields: schema.map(FieldReader::new) }
    }

    pub fn keys(&self) -> &[String] {
        &self.options.keys
    }

    pub fn schema(&self) -> Option<&Schema> {
        self.fields.as_ref().map(FieldReader::schema)
    }

    pub fn declared(&self) -> impl Iterator<Item = (&str, FieldKind)> {
        self.schema().into_iter().flat_map(|it| &it.fields).map(|it| (it.name.as_str(), it.kind))
    }

    /// What `--vector-field` and `--vectors` fill: the unnamed vector, or else the only dense one.
    pub fn filled_vector(&self) -> Option<(&str, VectorSpace)> {
        let dense = self.schema()?.all_vectors().filter_map(|(name, kind)| match kind {
            VectorKind::Dense(space) => Some((name, space)),
            VectorKind::Sparse => None,
        });
        let dense = Vec::from_iter(dense);
        dense.first().copied().filter(|it| it.0 == VECTOR_NAME || dense.len() == 1)
    }

    /// As a document holds that vector. `floats` are its bytes.
    pub fn bundle(&self, floats: Cow<'_, [u8]>) -> Option<Vec<u8>> {
        match self.filled_vector() {
            Some((name, _)) if name != VECTOR_NAME => {
                bundle::pack([bundle::Part::dense(name, floats)])
            }
            _ => Some(floats.into_owned()),
        }
    }

    /// The members that the daemon computes vectors from.
    pub fn embedded(&self) -> impl Iterator<Item = &str> {
        self.schema()
            .into_iter()
            .flat_map(|it| it.embed.values())
            .flat_map(|it| &it.fields)
            .map(String::as_str)
    }

    pub fn kind_of(&self, name: &str) -> Option<FieldKind> {
        self.declared().find(|field| field.0 == name).map(|field| field.1)
    }

    pub fn is_key(&self, member: &str) -> bool {
        self.keys().iter().any(|path| rest_of(path, member).is_some())
    }

    pub fn holds_vector(&self, member: &str) -> bool {
        self.options.vector_field.as_ref().is_some_and(|path| rest_of(path, member).is_some())
    }

    /// Whether a document takes anything from this member of a record.
    pub fn uses(&self, member: &str) -> bool {
        let is_omitted = self.options.omitted.iter().any(|name| name == member);
        !is_omitted || self.is_key(member) || self.holds_vector(member)
    }

    /// Whether a field, the key or the vector lies within this member.
    pub fn leads_into(&self, member: &str) -> bool {
        let flagged = self.keys().iter().chain(&self.options.vector_field).map(String::as_str);
        let mut paths = flagged.chain(self.declared().map(|field| field.0));
        paths.any(|path| rest_of(path, member).is_some_and(|rest| !rest.is_empty()))
    }

    /// Those that the flags and the schema use.
    pub fn names(&self) -> Vec<&str> {
        let ParseOptions { keys, vector_field, omitted, .. } = &self.options;
        let flagged = keys.iter().chain(vector_field).chain(omitted).map(String::as_str);
        flagged.chain(self.declared().map(|field| field.0)).chain(self.embedded()).collect()
    }

    /// For a file that names its columns once: what is missing would be missing in every record.
    pub fn check_columns(&self, columns: &[String], reporter: &dyn Reporter) -> Result<()> {
        if self.fields.is_none() {
            return Ok(());
        }
        let is_missing = |path: &&str| {
            let outer = path.split_once('.').map_or(*path, |steps| steps.0);
            !columns.iter().any(|column| column == path || column == outer)
        };
        let keys = self.keys().iter().map(|name| ("--key", name.as_str()));
        let vector = self.options.vector_field.as_deref().map(|name| ("--vector-field", name));
        if let Some((flag, name)) = keys.chain(vector).find(|(_, name)| is_missing(name)) {
            let columns = names::some_of(columns);
            return Err(invalid(format!(
                "there is no column {name:?}; {flag} can name one of {columns}"
            )));
        }
        let undeclared = self.embedded().filter(|name| self.kind_of(name).is_none());
        let wanted = self.declared().map(|field| field.0).chain(undeclared);
        let missing: Vec<_> = wanted.filter(is_missing).collect();
        if !missing.is_empty() && !self.options.patch {
            reporter.note(format!("the file has no column for the fields {missing:?}"));
        }
        Ok(())
    }

    /// The document is not [checked](Self::check) yet, as its vector may come from elsewhere.
    pub fn document(&self, record: &str) -> Result<Document> {
        let members = json::members(record)?;
        let (key, vector) = (self.key(&members)?, self.vector(&members)?);
        let is_kept = |name: &String| !self.options.omitted.contains(name);
        let body = if self.options.omitted.is_empty() || members.keys().all(is_kept) {
            json::compact(record)?
        } else {
            let kept = members.iter().filter(|(name, _)| is_kept(name));
            json::compact(&json::object(kept.map(|(name, value)| (name, value.get()))))?
        };
        Ok(Document {
            key,
            body,
            vector: vector.and_then(|it| self.bundle(vector::to_bytes(&it).into())),
            expires_at: None,
            state: None,
        })
    }

    /// A row of an export, without the parts that `--omit` names.
    pub fn row(&self, record: &str) -> Result<Document> {
        let mut row = json::parse_row(record)?;
        let is_omitted = |part: &str| self.options.omitted.iter().any(|it| it == part);
        let is_kept = |part: &bundle::Part<'_>| {
            !is_omitted(if part.name == VECTOR_NAME { "vector" } else { "vectors" })
        };
        row.vector = row.vector.and_then(|all| bundle::pack(bundle::parts(&all).filter(is_kept)));
        row.state.take_if(|_| is_omitted("state"));
        row.expires_at.take_if(|_| is_omitted("expires_at"));
        Ok(row)
    }

    /// A body changes only where a time needs another spelling to be accepted, or by `--unquote`.
    pub fn check(&self, mut document: Document) -> Result<Document> {
        let Some(fields) = &self.fields else { return Ok(document) };
        let Err(refusal) = document.check(fields) else { return Ok(document) };
        let spelling = &self.options.spelling;
        let is_scalar = |kind| matches!(kind, FieldKind::Int | FieldKind::Float | FieldKind::Bool);
        let is_respelled = |kind| kind == FieldKind::Time || spelling.unquote && is_scalar(kind);
        // Putting the object together again would hide a repeated member.
        let is_about = |name: &str| refusal.message().starts_with(&format!("field {name:?}"));
        let culprit = self.declared().find(|field| is_about(field.0));
        let Some((name, kind)) = culprit.filter(|_| self.format != Format::Rows) else {
            return Err(refusal);
        };
        let mut body = String::from_utf8(document.body).expect("a record is text");
        if !is_respelled(kind) {
            let is_quoted =
                json::find(&json::members(&body)?, name).is_some_and(|it| it.starts_with('"'));
            let advice =
                if is_quoted && is_scalar(kind) { " (--unquote reads such strings)" } else { "" };
            return Err(refusal.code().with(format!("{}{advice}", refusal.message())));
        }
        for (name, kind) in self.declared().filter(|field| is_respelled(field.1)) {
            let respell = |json: &str| match json::unquote(json)? {
                _ if kind != FieldKind::Time && !json.starts_with('"') => Ok(json.to_owned()),
                text if spelling.is_null(&text) => Ok("null".to_owned()),
                text => spelling.json(kind, &text).map_err(|why| why.about(&text)),
            };
            body = json::rewrite(&body, name, &respell)
                .map_err(|error| error.context(format_args!("field {name:?}")))?;
        }
        document.body = body.into_bytes();
        document.check(fields).map(|()| document)
    }

    pub fn key(&self, members: &Members<'_>) -> Result<Vec<u8>> {
        record_key(self.keys(), members)
    }

    /// Tables and pgvector write the list within a string.
    fn vector(&self, members: &Members<'_>) -> Result<Option<Vec<f32>>> {
        let Some(name) = &self.options.vector_field else { return Ok(None) };
        let json = json::find(members, name).filter(|json| *json != "null");
        let vector = json.map(|json| json::parse_vector(&json::unquote(json)?)).transpose();
        vector.map_err(|error| error.context(format_args!("field {name:?}")))
    }
}

/// What is left of a path that starts at `member`.
fn rest_of<'a>(path: &'a str, member: &str) -> Option<&'a str> {
    path.strip_prefix(member).filter(|rest| rest.is_empty() || rest.starts_with('.'))
}

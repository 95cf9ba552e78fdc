//! The schema that a table calls for, and the alterations that give it to a collection.

use std::collections::BTreeMap;

use esker_client::{
    CollectionOptions, ErrorCode, Field, FieldKind, Precision, Result, VectorSpace,
    blocking::Collection, limits,
};
use esker_json::invalid;
use esker_model::{Embedding, NamedEmbedding, Schema, SyncShape, VECTOR_NAME, VectorKind};

use crate::{
    request::Part,
    source::{Column, Table},
    value::Type,
    wire::Connection,
};

pub struct Layout {
    pub schema: Schema,
    /// What the columns' types call for.
    pub derived: Vec<Field>,
    /// By column, the vector that it fills. The body then lacks that column.
    pub vectors: BTreeMap<String, String>,
    /// Vector columns whose type has no size, and that hold no value yet to tell it by.
    pub unsized_columns: Vec<String>,
}

impl Layout {
    /// `current` is the collection's schema, and `last` what the table was like when that was made.
    /// Only what has changed in the table changes the schema, so the user's own choices stay.
    pub fn plan(
        connection: &mut Connection,
        table: &Table,
        part: &Part,
        current: Option<Schema>,
        last: Option<&SyncShape>,
    ) -> Result<Self> {
        let derived = derive_fields(table);
        let is_declared = current.as_ref().is_some_and(Schema::needs_json);
        let mut schema = current.unwrap_or_default();
        if last.is_none() && !is_declared {
            // A JSON value may have more paths than a dynamic collection takes.
            schema.dynamic = stored(table).all(|it| *it.kind.scalar() != Type::Json);
        }
        let earlier = last.map_or(if is_declared { &derived[..] } else { &[] }, |it| &it.fields);
        let named = |fields: &[Field], name: &str| fields.iter().any(|it| it.name == name);
        schema.fields.retain(|field| match derived.iter().find(|it| it.name == field.name) {
            Some(new) => new == field || !earlier.contains(field),
            None => !named(earlier, &field.name),
        });
        let alias = table.alias.iter().map(|&place| &table.columns[place].name);
        let is_new =
            |field: &&Field| !earlier.contains(field) || alias.clone().any(|it| *it == field.name);
        schema.fields.retain(|field| !named(&part.fields, &field.name));
        schema.fields.extend(part.fields.iter().cloned());
        for field in derived.iter().filter(is_new) {
            schema.fields.push(field.clone());
            if schema.check().is_err() {
                schema.fields.pop();
            }
        }
        let place = |field: &Field| table.columns.iter().position(|it| it.name == field.name);
        schema.fields.sort_by_key(|field| place(field).unwrap_or(usize::MAX));

        let vectors = last.map(|it| it.vectors.clone()).unwrap_or_default();
        let mut layout = Self { schema, derived, vectors, unsized_columns: Vec::new() };
        layout.plan_embeddings(table, part)?;
        layout.plan_vectors(connection, table, part)?;
        layout.schema.check().map(|()| layout)
    }

    fn plan_embeddings(&mut self, table: &Table, part: &Part) -> Result<()> {
        let declared = part.vectors.iter().map(|it| &*it.name);
        for (name, embedding) in NamedEmbedding::by_vector(&part.embeddings, declared)? {
            let is_known = |path: &&String| {
                stored(table)
                    .any(|it| it.name == **path || path.starts_with(&format!("{}.", it.name)))
            };
            if let Some(path) = embedding.fields.iter().find(|path| !is_known(path)) {
                return Err(invalid(format!(
                    "--embed: no column {path:?} of {} is stored",
                    table.name()
                )));
            }
            if part.vectors.iter().all(|it| it.name != name)
                && self.schema.find_vector(&name).is_err()
            {
                return Err(invalid("--embed needs the size of its vector, as in --vector 384"));
            }
            if !is_same(self.schema.embed.get(&name), Some(&embedding)) {
                self.schema.embed.insert(name, embedding);
            }
        }
        for given in &part.vectors {
            if self.schema.embed.contains_key(&given.name) {
                self.schema.set_vector(&given.name, Some(given.kind));
            }
        }
        self.vectors.retain(|_, vector| !self.schema.embed.contains_key(vector));
        Ok(())
    }

    /// The first dense column is the unnamed vector, unless that is embedded. Any other has its
    /// column's name.
    fn plan_vectors(
        &mut self,
        connection: &mut Connection,
        table: &Table,
        part: &Part,
    ) -> Result<()> {
        let Self { schema, vectors, .. } = self;
        if let Some(name) = &part.vector_field {
            if !stored(table).any(|it| it.name == *name && is_dense(it)) {
                return Err(invalid(format!(
                    "{} has no column {name:?} of vectors or of numeric arrays",
                    table.name()
                )));
            }
            if schema.embed.contains_key(VECTOR_NAME) {
                return Err(invalid("--vector-field: an embedder computes the unnamed vector"));
            }
            vectors.retain(|_, vector| vector != VECTOR_NAME);
            vectors.insert(name.clone(), VECTOR_NAME.to_owned());
        }
        let holds_vectors = |it: &Column| is_dense(it) || it.kind == Type::SparseVector;
        let is_gone = |name: &String, _: &mut String| {
            !stored(table).any(|it| it.name == *name && holds_vectors(it))
        };
        vectors.extract_if(.., is_gone).for_each(|(_, vector)| schema.set_vector(&vector, None));

        for column in stored(table).filter(|it| holds_vectors(it)) {
            let is_free = |name: &str| {
                !schema.embed.contains_key(name) && vectors.values().all(|it| it != name)
            };
            let (is_unnamed_free, is_own_free) = (is_free(VECTOR_NAME), is_free(&column.name));
            let name = match vectors.remove(&column.name) {
                Some(name) => name,
                None if matches!(column.kind, Type::Array(..)) => continue,
                None if !is_own_free => continue,
                None if part.vectors.iter().any(|it| it.name == column.name) => column.name.clone(),
                None if schema.vectors.contains_key(&column.name) => column.name.clone(),
                None if is_dense(column) && is_unnamed_free => VECTOR_NAME.to_owned(),
                None => column.name.clone(),
            };
            let given = part.vectors.iter().find(|it| it.name == name).map(|it| it.kind);
            let fits = |kind: &VectorKind| match kind {
                VectorKind::Dense(space) => {
                    is_dense(column) && column.dimensions.is_none_or(|it| it == space.dimensions)
                }
                VectorKind::Sparse => !is_dense(column),
            };
            let kind = match (given, schema.find_vector(&name).ok().filter(fits)) {
                (Some(kind), _) if !fits(&kind) => {
                    return Err(invalid(format!(
                        "--vector {kind} does not fit the column {:?}",
                        column.name
                    )));
                }
                (Some(kind), _) | (_, Some(kind)) => kind,
                _ if !is_dense(column) => VectorKind::Sparse,
                _ => {
                    let sampled = || table.sample_dimensions(connection, &column.name);
                    let Some(dimensions) =
                        column.dimensions.map_or_else(sampled, |it| Ok(Some(it)))?
                    else {
                        self.unsized_columns.push(column.name.clone());
                        continue;
                    };
                    let precision = if column.kind == Type::HalfVector {
                        Precision::F16
                    } else {
                        Precision::F32
                    };
                    VectorSpace::new(dimensions, column.metric).with_precision(precision).into()
                }
            };
            // A column that cannot be a vector, by its name or its size, stays in the body.
            let mut with_it = schema.clone();
            with_it.set_vector(&name, Some(kind));
            if with_it.check().is_ok() && vectors.values().all(|it| *it != name) {
                with_it.fields.retain(|field| field.name != column.name);
                *schema = with_it;
                vectors.insert(column.name.clone(), name);
            }
        }
        for given in &part.vectors {
            schema.set_vector(&given.name, Some(given.kind));
        }
        Ok(())
    }

    pub fn options(&self) -> CollectionOptions {
        let mut options = CollectionOptions::default().dynamic(self.schema.dynamic);
        (options.fields, options.embed) = (self.schema.fields.clone(), self.schema.embed.clone());
        self.schema.all_vectors().fold(options, |it, (name, kind)| it.named_vector(name, kind))
    }

    pub fn is_met_by(&self, current: &Schema) -> bool {
        let wanted = &self.schema;
        let mut vectors = wanted.all_vectors().chain(current.all_vectors());
        wanted.fields.len() == current.fields.len()
            && wanted.fields.iter().all(|field| current.fields.contains(field))
            && vectors.all(|(name, _)| self.keeps_vector(name, current))
    }

    /// Alters the collection so that it takes the table's documents. A field that the stored ones
    /// do not fit is left undeclared, for a second call once they have been replaced.
    pub fn apply(&self, collection: &mut Collection, is_final: bool) -> Result<()> {
        let (current, wanted) = (Schema::from(&collection.status()?), &self.schema);
        let mut alter = |options: CollectionOptions| collection.alter(options).map(drop);
        let none = CollectionOptions::default;
        for field in current.fields.iter().filter(|it| wanted.find(&it.name).is_err()) {
            alter(none().drop_field(&field.name))?;
        }
        for (name, _) in current.all_vectors().filter(|it| !self.keeps_vector(it.0, &current)) {
            alter(none().drop_vector(name))?;
        }
        for (name, kind) in wanted.all_vectors().filter(|it| !self.keeps_vector(it.0, &current)) {
            let embed =
                |options: CollectionOptions, it: &Embedding| options.embed_named(name, it.clone());
            alter(wanted.embed.get(name).into_iter().fold(none().add_vector(name, kind), embed))?;
        }

        let new_fields = wanted.fields.iter().filter(|it| !current.fields.contains(it));
        let declare = |options: CollectionOptions, field: &Field| match current.find(&field.name) {
            Ok(_) => options.field(field.clone()),
            Err(_) => options.add_field(field.clone()),
        };
        let mut all = new_fields.clone().fold(none(), declare);
        all.dynamic = (wanted.dynamic && !current.dynamic).then_some(true);
        let misfits = |outcome: Result<()>| match outcome {
            Err(error) if !is_final && error.code() == ErrorCode::InvalidArgument => Ok(true),
            outcome => outcome.map(|()| false),
        };
        // One alteration reads the documents once, but does not say which field they do not fit.
        if all.changes_schema() && misfits(alter(all))? {
            for field in new_fields {
                if misfits(alter(declare(none(), field)))? && current.find(&field.name).is_ok() {
                    alter(none().drop_field(&field.name))?;
                }
            }
        }
        Ok(())
    }

    fn keeps_vector(&self, name: &str, current: &Schema) -> bool {
        self.schema.find_vector(name).ok() == current.find_vector(name).ok()
            && is_same(self.schema.embed.get(name), current.embed.get(name))
    }
}

/// Whatever model the daemon has noted.
fn is_same(one: Option<&Embedding>, other: Option<&Embedding>) -> bool {
    one.map(|it| (&it.embedder, &it.fields)) == other.map(|it| (&it.embedder, &it.fields))
}

fn stored(table: &Table) -> impl Iterator<Item = &Column> {
    table.columns.iter().filter(|column| column.is_stored)
}

fn is_dense(column: &Column) -> bool {
    match &column.kind {
        Type::Array(element, _) => matches!(**element, Type::Int | Type::Number),
        kind => matches!(kind, Type::Vector | Type::HalfVector),
    }
}

fn derive_fields(table: &Table) -> Vec<Field> {
    let columns = table.columns.iter().enumerate().filter(|it| it.1.is_stored);
    let fields = columns.filter_map(|(place, column)| {
        let is_alias = table.alias.contains(&place);
        let kind = match column.kind.field_kind() {
            Some(FieldKind::Text) if is_alias || table.key.contains(&place) => FieldKind::Keyword,
            None if is_alias => FieldKind::Keyword,
            kind => kind?,
        };
        Some(Field::new(&column.name, kind))
    });
    fields.take(limits::MAX_FIELDS).collect()
}

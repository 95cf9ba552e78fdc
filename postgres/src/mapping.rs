//! Makes a document of a row. The snapshot and the stream both come through here, and so agree.

use esker_client::{Error, FieldKind, Filter, Result, limits};
use esker_import::record_key;
use esker_json::{self as json, Document, Members, invalid};
use esker_model::{FieldReader, SyncShape, VECTOR_NAME, Vector, bundle, vector};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_128;

use crate::{
    layout::Layout,
    pgoutput::Cell,
    source::{Column, Table},
    value::{self, Type},
};

pub struct Mapping {
    pub table: Table,
    pub layout: Layout,
    /// For each of the table's columns.
    roles: Vec<Role>,
    key_names: Vec<String>,
    reader: FieldReader,
}

#[derive(Debug)]
enum Role {
    /// With its name as JSON, and whether its field takes only strings.
    Member {
        label: String,
        quotes: bool,
    },
    Vector(String),
    Unused,
}

impl Mapping {
    pub fn new(table: Table, layout: Layout) -> Self {
        let takes_strings = |name: &str| {
            let field = layout.schema.fields.iter().find(|field| field.name == name);
            field.is_some_and(|it| matches!(it.kind, FieldKind::Keyword | FieldKind::Text))
        };
        let role = |column: &Column| match layout.vectors.get(&column.name) {
            Some(name) => Role::Vector(name.clone()),
            None if !column.is_stored => Role::Unused,
            None => {
                let is_bare = matches!(column.kind.scalar(), Type::Bool | Type::Int | Type::Number);
                Role::Member {
                    label: json::string(&column.name),
                    quotes: is_bare && takes_strings(&column.name),
                }
            }
        };
        let roles = table.columns.iter().map(role).collect();
        let key_names = table.key.iter().map(|&place| table.columns[place].name.clone()).collect();
        Self { roles, key_names, reader: FieldReader::new(layout.schema.clone()), table, layout }
    }

    pub fn shape(&self) -> SyncShape {
        let role = |role: &Role| match role {
            Role::Member { label, quotes } => format!("{label}{quotes}"),
            Role::Vector(name) => format!("[{name}]"),
            Role::Unused => String::new(),
        };
        let condition = self.table.condition.as_ref().map_or("", |it| &it.sql);
        let all = format!(
            "{}{}{condition}",
            self.table.stamp.value,
            String::from_iter(self.roles.iter().map(role))
        );
        SyncShape {
            digest: format!("{:032x}", xxh3_128(all.as_bytes())),
            fields: self.layout.derived.clone(),
            vectors: self.layout.vectors.clone(),
        }
    }

    /// As `import --key` spells it. It may be past the limit of a key. `None` if a part is unknown.
    pub fn key(&self, row: &[Cell]) -> Option<Vec<u8>> {
        let object = self.object(&self.table.key, row, |column, text, out| match column.kind {
            Type::Json | Type::Array(..) | Type::Vector | Type::HalfVector => {
                Type::Other.write(text, true, out)
            }
            _ => column.kind.write(text, column.kind == Type::Bool, out),
        })?;
        record_key(&self.key_names, &json::members(&object).ok()?).ok()
    }

    /// The members by which a change names its row, if they are not the key, as a JSON object.
    pub fn alias(&self, row: &[Cell]) -> Option<String> {
        self.object(&self.table.alias, row, |column, text, out| {
            let place = self.table.columns.iter().position(|it| it.name == column.name);
            let quotes =
                matches!(place.map(|it| &self.roles[it]), Some(Role::Member { quotes: true, .. }));
            column.kind.write(text, quotes, out)
        })
    }

    /// It may pass other documents too, since a field rounds a long number.
    pub fn filter_for(alias: &Members<'_>) -> Filter {
        let equal = |(place, name): (usize, &String)| {
            format!("\"{}\" = :p{place}", name.replace('"', "\"\""))
        };
        let filter = Filter::new(Vec::from_iter(alias.keys().enumerate().map(equal)).join(" AND "));
        alias.values().enumerate().fold(filter, |filter, (place, value)| {
            filter.bind(
                format!("p{place}"),
                serde_json::from_str::<Value>(value.get()).unwrap_or_default(),
            )
        })
    }

    /// The unknown cells keep what `earlier` has for them.
    pub fn document(
        &self,
        key: Vec<u8>,
        row: &[Cell],
        earlier: Option<&Document>,
    ) -> Result<Document> {
        limits::check_key(&key)?;
        let old_body = earlier
            .filter(|_| row.contains(&Cell::Unknown))
            .map(|it| String::from_utf8_lossy(&it.body));
        let old_members =
            old_body.as_deref().and_then(|body| json::members(body).ok()).unwrap_or_default();
        let lacking = || invalid("the update has left it alone, and the stored document lacks it");
        let mut body = Vec::with_capacity(row.iter().map(Cell::bytes).sum());
        let mut vectors = Vec::new();
        for ((column, role), cell) in self.table.columns.iter().zip(&self.roles).zip(row) {
            let mut add = || -> Result<()> {
                if let Role::Member { label, .. } = role {
                    body.push(if body.is_empty() { b'{' } else { b',' });
                    body.extend(label.bytes().chain([b':']));
                }
                match (role, cell) {
                    (Role::Unused, _) | (Role::Vector(_), Cell::Null) => {}
                    (Role::Member { .. }, Cell::Null) => body.extend(b"null"),
                    (Role::Member { quotes, .. }, Cell::Text(it)) => {
                        column.kind.write(text(it)?, *quotes, &mut body)?
                    }
                    (Role::Member { .. }, Cell::Unknown) => {
                        body.extend(
                            old_members.get(&column.name).ok_or_else(lacking)?.get().bytes(),
                        );
                    }
                    (Role::Vector(name), Cell::Text(it)) => {
                        vectors.push((name, parse_vector(column, text(it)?)?))
                    }
                    (Role::Vector(name), Cell::Unknown) => {
                        vectors.push((
                            name,
                            earlier.and_then(|it| vector_of(it, name)).ok_or_else(lacking)?,
                        ));
                    }
                }
                Ok(())
            };
            add().map_err(|error| error.context(format_args!("column {:?}", column.name)))?;
        }
        body.push(b'}');
        let vector =
            bundle::encode(vectors.iter().map(|(name, vector)| (name.as_str(), Some(vector))))?;
        let document = Document { key, body, vector, expires_at: None, state: None };
        document.check(&self.reader).map(|()| document)
    }

    /// Vectors that no column fills do not count, and the others count as their precision stores them.
    pub fn is_stored_as(&self, new: &Document, stored: &Document) -> bool {
        let is_equal = |name: &String| match (vector_of(new, name), vector_of(stored, name)) {
            (Some(Vector::Dense(new)), Some(Vector::Dense(stored))) => {
                let rounded =
                    |floats| self.reader.precision_of(name).round(&vector::to_bytes(floats));
                rounded(&new) == rounded(&stored)
            }
            (new, stored) => new == stored,
        };
        new.body == stored.body
            && stored.expires_at.is_none()
            && self.layout.vectors.values().all(is_equal)
    }

    /// Whether a row has the first value of a vector column whose size is not known.
    pub fn sizes_a_vector(&self, row: &[Cell]) -> bool {
        let sizes = |(column, cell): (&Column, &Cell)| {
            *cell != Cell::Null && self.layout.unsized_columns.contains(&column.name)
        };
        self.table.columns.iter().zip(row).any(sizes)
    }

    /// The known cells of the stored columns, as PostgreSQL has spelled them.
    pub fn spelled(&self, row: &[Cell]) -> indexmap::IndexMap<&str, Option<String>> {
        let cells = self.table.columns.iter().zip(row).filter(|it| it.0.is_stored);
        let cells = cells.filter_map(|(column, cell)| match cell {
            Cell::Text(text) => {
                Some((&*column.name, Some(String::from_utf8_lossy(text).into_owned())))
            }
            Cell::Null => Some((&*column.name, None)),
            Cell::Unknown => None,
        });
        cells.collect()
    }

    fn object(
        &self,
        places: &[usize],
        row: &[Cell],
        write: impl Fn(&Column, &str, &mut Vec<u8>) -> Result<()>,
    ) -> Option<String> {
        let member = |&place: &usize| {
            let (column, Cell::Text(cell), mut out) =
                (&self.table.columns[place], &row[place], Vec::new())
            else {
                return None;
            };
            write(column, text(cell).ok()?, &mut out).ok()?;
            Some((&column.name, String::from_utf8(out).ok()?))
        };
        places.iter().map(member).collect::<Option<Vec<_>>>().map(json::object)
    }
}

fn vector_of(document: &Document, name: &str) -> Option<Vector> {
    let (unnamed, mut named) = bundle::decode(document.vector.as_deref()?);
    if name == VECTOR_NAME { unnamed.map(Vector::Dense) } else { named.remove(name) }
}

fn parse_vector(column: &Column, text: &str) -> Result<Vector> {
    if column.kind == Type::SparseVector {
        return value::sparse_vector(text).map(Vector::Sparse);
    }
    let numbers = text.trim_matches(['[', ']', '{', '}']).split(',').map(str::parse::<f32>);
    let numbers = numbers.collect::<Result<_, _>>();
    numbers.map(Vector::Dense).map_err(|_| invalid("a vector must be a list of numbers"))
}

fn text(cell: &[u8]) -> Result<&str, Error> {
    str::from_utf8(cell).map_err(|_| invalid("it is not UTF-8"))
}

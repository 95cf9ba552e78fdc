//! What `alter` makes of a schema.

use crate::{
    CollectionOptions, CollectionStatus, ErrorCode, Result, Schema, Timestamp,
    schema::{check_vector, invalid},
};

impl CollectionOptions {
    /// For `alter`.
    pub fn changes_schema(&self) -> bool {
        self.adds_or_drops()
            || !self.fields.is_empty()
            || self.dynamic.is_some()
            || self.synonyms.is_some()
            || !self.labels.is_empty()
            || !self.embed.is_empty()
    }

    /// For `alter`: whether the collection has come to what these options ask of its schema.
    /// It fails if the change has been given up.
    pub fn is_met_by(&self, status: &CollectionStatus) -> Result<bool> {
        let schema = Schema::from(status);
        let lacks_field = |name: &String| {
            schema.find(name).is_err() || self.add_fields.iter().any(|it| it.name == *name)
        };
        let lacks_vector = |name: &String| {
            schema.find_vector(name).is_err() || self.add_vectors.contains_key(name)
        };
        let is_met = self
            .fields
            .iter()
            .chain(&self.add_fields)
            .all(|it| schema.fields.contains(it))
            && self.add_vectors.iter().all(|(name, &kind)| schema.find_vector(name) == Ok(kind))
            && self.drop_fields.iter().all(lacks_field)
            && self.drop_vectors.iter().all(lacks_vector)
            && self.synonyms.as_ref().is_none_or(|rules| *rules == schema.synonyms)
            && self.labels.iter().all(|(name, it)| schema.labels.get(name) == it.as_ref())
            && self.embed.keys().all(|name| schema.embed.contains_key(name))
            && self.dynamic.is_none_or(|dynamic| dynamic == schema.dynamic);
        let fill = status.embed_fill.as_ref();
        if let Some(fill) =
            fill.filter(|it| is_met && self.embed.keys().any(|name| it.vectors.contains(name)))
        {
            let failed =
                |why| ErrorCode::EmbedderFailed.with(format!("{why}; the daemon keeps trying"));
            return fill.error.as_ref().map(failed).map_or(Ok(false), Err);
        }
        match (&status.schema_change, is_met) {
            (None, false) => Err(invalid(
                status
                    .schema_error
                    .as_deref()
                    .unwrap_or("another change of the schema has undone this one"),
            )),
            _ => Ok(is_met),
        }
    }
}

impl Schema {
    /// To add what is there already changes nothing, so a request can be repeated.
    #[doc(hidden)]
    pub fn altered(&self, options: &CollectionOptions) -> Result<Self> {
        let mut next = Self { dynamic: options.dynamic.unwrap_or(self.dynamic), ..self.clone() };
        options.synonyms.iter().for_each(|rules| next.synonyms.clone_from(rules));
        for (name, value) in &options.labels {
            match value {
                Some(value) => next.labels.insert(name.clone(), value.clone()),
                None => next.labels.remove(name),
            };
        }
        for name in &options.drop_fields {
            let place = next.find(name)?;
            next.fields.remove(place);
        }
        for field in &options.fields {
            let place = next.find(&field.name);
            let advice =
                |it: crate::Error| invalid(format!("{}; --add-field adds one", it.message()));
            next.fields[place.map_err(advice)?].clone_from(field);
        }
        for field in &options.add_fields {
            match next.fields.iter().find(|it| it.name == field.name) {
                None => next.fields.push(field.clone()),
                Some(old) if old == field => {}
                Some(old) => {
                    let why = format!("field {old} exists; --field gives it another type");
                    return Err(ErrorCode::AlreadyExists.with(why));
                }
            }
        }
        for name in &options.drop_vectors {
            next.find_vector(name)?;
            if options.add_vectors.contains_key(name) {
                return Err(invalid(format!(
                    "drop vector {name:?} first, and add it in another request"
                )));
            }
            next.set_vector(name, None);
            next.embed.remove(name);
            next.unfilled.remove(name);
            next.dropped_vectors.insert(name.clone(), Timestamp::MAX);
        }
        for (name, &kind) in &options.add_vectors {
            check_vector(name, kind)?;
            if let Some(old) = next.find_vector(name).ok().filter(|&old| old != kind) {
                let why = format!("vector {name}={old} exists; add one with another name");
                return Err(ErrorCode::AlreadyExists.with(why));
            }
            next.set_vector(name, Some(kind));
        }
        for (name, embedding) in &options.embed {
            match next.embed.insert(name.clone(), embedding.clone()) {
                None => _ = next.unfilled.insert(name.clone()),
                Some(old) if old == *embedding => {}
                Some(old) => {
                    let model = old.model.as_deref().unwrap_or_default();
                    let why = format!(
                        "vector {name:?} is embedded by {old}, with the model {model:?}; add another vector"
                    );
                    return Err(ErrorCode::AlreadyExists.with(why));
                }
            }
        }
        next.check().map(|()| next)
    }

    /// The vectors that it declares again after a drop, and whose old numbers must stay hidden.
    #[doc(hidden)]
    pub fn revived_vectors(&self) -> Vec<String> {
        let hidden =
            self.dropped_vectors.iter().filter(|it| *it.1 == Timestamp::MAX).map(|it| it.0);
        hidden.filter(|name| self.find_vector(name).is_ok()).cloned().collect()
    }
}

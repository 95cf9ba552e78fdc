//! Changes a collection's settings and schema, with its views.

use std::{collections::BTreeSet, rc::Rc, time::Duration};

use esker_io::Env;
use esker_model::{CollectionOptions, Result};

use crate::{collection::Collection, shard::Shard};

impl<E: Env> Shard<E> {
    /// A change of the schema that needs new indexes goes on after it has returned.
    pub async fn alter(
        self: &Rc<Self>,
        collection: &Collection<E>,
        options: &CollectionOptions,
        deadline: Duration,
    ) -> Result<()> {
        if !options.changes_schema() {
            return collection.alter(options).await;
        }
        // No view is registered in between.
        let registrar = self.registrar().await;
        self.views().check_schema(collection, &collection.catalog().altered_schema(options)?)?;
        collection.alter(options).await?;
        drop(registrar);
        self.pass_schema_on(collection, deadline).await;
        Ok(())
    }

    /// Changes which of its embedded vectors the stored documents may lack.
    pub async fn mark_unfilled(
        self: &Rc<Self>,
        collection: &Collection<E>,
        edit: impl Fn(&mut BTreeSet<String>),
        deadline: Duration,
    ) -> Result<()> {
        if collection.mark_unfilled(edit).await? {
            self.pass_schema_on(collection, deadline).await;
        }
        Ok(())
    }

    async fn pass_schema_on(self: &Rc<Self>, collection: &Collection<E>, deadline: Duration) {
        for (name, view) in self.host.names.views_of(&collection.info().name) {
            if !view.definition.history && view.generation.source == collection.info().id {
                // So that the next query of the view knows the field. Its maintainer does the same, and
                // reports any failure.
                let _ = async {
                    self.open_named(&name, deadline).await?.follow_schema(collection).await
                }
                .await;
            }
        }
    }
}

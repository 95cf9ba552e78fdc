//! The products of a shop that does not exist, and what has happened to them.

use std::{collections::BTreeMap, fs, path::Path};

use esker_client::{Address, Options, Result, ViewDefinition, blocking::Client};
use esker_config::{Grant, TokenFile};
use esker_daemon::new_token;
use esker_json::{CreateRequest, parse_batch, parse_object};
use serde::Deserialize;
use serde_json::value::RawValue;

pub struct Catalogue {
    story: Story,
    /// By author.
    secrets: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Story {
    schema: Box<RawValue>,
    commits: Vec<Commit>,
}

#[derive(Deserialize)]
struct Commit {
    who: String,
    /// Names the snapshot after it.
    pin: Option<String>,
    batch: Box<RawValue>,
}

impl Catalogue {
    /// Writes a file with a token for each author.
    pub fn with_tokens_in(path: &Path) -> Result<Self> {
        let story: Story = parse_object(include_str!("catalogue.json"))?;
        let (mut file, mut secrets) = (TokenFile::default(), BTreeMap::new());
        for Commit { who, .. } in &story.commits {
            let (secret, entry) = new_token(Grant::EVERYTHING.into(), None)?;
            file.tokens.insert(who.clone(), entry);
            secrets.insert(who.clone(), secret);
        }
        fs::write(path, file.to_text())?;
        Ok(Self { story, secrets })
    }

    pub fn write(&self, socket: &Path) -> Result<()> {
        let options = Options::default().server(Address::Unix(socket.to_owned()));
        let owner = Client::new(options.clone());
        let schema: CreateRequest = parse_object(self.story.schema.get())?;
        owner.collection("products")?.create(schema.options()?)?;
        for Commit { who, pin, batch } in &self.story.commits {
            let author = Client::new(options.clone().token(&self.secrets[who]));
            let mut products = author.collection("products")?;
            let ack = products.write(&parse_batch(batch.get())?.batch?)?;
            if let Some(pin) = pin {
                products.add_pin(pin, Some(ack.commit_ts.into()))?;
            }
        }
        let bargains = ViewDefinition::of("products".parse()?).matching("price < 20");
        owner.collection("bargains")?.create_view(bargains).map(drop)
    }
}

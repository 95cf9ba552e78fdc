//! The synonyms of a collection.

use std::{fs::File, io::Read, path::PathBuf};

use clap::Args;
use encoding_rs_io::DecodeReaderBytes;
use esker_client::{Error, Result, limits};

#[derive(Args)]
pub struct Synonyms {
    /// A rule for queries, such as 'tv, television' or 'ny => new york'; the rules given replace all earlier ones; repeats
    #[arg(long = "synonym", value_name = "RULE")]
    rules: Vec<String>,
    /// The same from a file, a rule a line, where # starts a comment line
    #[arg(long = "synonyms", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Remove all synonyms
    #[arg(long, conflicts_with_all = ["rules", "file"])]
    no_synonyms: bool,
}

impl Synonyms {
    pub fn rules(&self) -> Result<Option<Vec<String>>> {
        let (mut rules, mut text) = (self.rules.clone(), String::new());
        if let Some(path) = &self.file {
            let most = 2 * limits::MAX_SYNONYM_BYTES;
            let read = File::open(path).and_then(|file| {
                DecodeReaderBytes::new(file).take(most as u64 + 1).read_to_string(&mut text)
            });
            limits::check(
                "bytes or more in a file of synonyms",
                read.map_err(|cause| Error::from(cause).context(path.display()))?,
                most,
            )?;
        }
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        rules.extend(
            lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned),
        );
        Ok((self.no_synonyms || self.file.is_some() || !rules.is_empty()).then_some(rules))
    }
}

//! `esker token`: the file that `access.tokens` names.

use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use clap::{Args, Subcommand};
use esker_config::{Grant, TokenFile};
use esker_daemon::{new_token, read_tokens};
use esker_json::invalid;
use esker_model::{Error, ErrorCode, Result, limits};
use serde::Serialize;
use tempfile::NamedTempFile;

use crate::{
    context::Context,
    failure::Outcome,
    flags::parsed,
    output::{Show, print_bytes, text::printable},
};

/// Add, list and drop the tokens that clients present
///
/// It works on the file that the setting access.tokens names, and needs no daemon. A running one
/// follows the file at once, on open connections too.
#[derive(Args)]
pub struct Token {
    /// The file of tokens
    #[arg(long, global = true, env = "ESKER_TOKENS", default_value = "/etc/esker/tokens.toml")]
    file: PathBuf,

    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Make a token and print its secret, which is stored nowhere
    Add {
        name: String,

        /// LEVEL:SCOPE[:KEY_PREFIX]; may be repeated
        ///
        /// LEVEL is monitor, read, write or admin, and each includes those before it. The level
        /// erase stands apart. SCOPE is a collection, 'NAMESPACE/*' or '*'.
        #[arg(long, required = true, value_parser = parsed::<Grant>)]
        grant: Vec<Grant>,

        /// Let it see only the documents that pass a filter, such as "tenant = 'a'"; it can then only read
        #[arg(long = "where", value_name = "FILTER")]
        filter: Option<String>,

        /// Print the secret alone, for a file or a variable
        #[arg(long)]
        raw: bool,
    },
    /// List the tokens and their grants
    List,
    /// Revoke a token
    Drop { name: String },
}

#[derive(Serialize)]
struct Listed {
    name: String,
    grants: Vec<Grant>,
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    filter: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
}

impl Show for Listed {
    fn show(&self) -> String {
        match &self.token {
            Some(secret) => format!("{secret}\nThis is the only time that it is shown."),
            None => format!("Dropped token {}.", printable(self.name.as_bytes())),
        }
    }
}

impl Token {
    pub fn run(self, Context { output, .. }: Context) -> Outcome {
        match self.action {
            Action::Add { name, grant: grants, filter, raw } => {
                limits::check("bytes in a token's name", name.len(), limits::MAX_NAME_BYTES)?;
                if name.is_empty() || name.contains(char::is_control) {
                    return Err(invalid("a token needs a name, without control characters").into());
                }
                let (secret, entry) = new_token(grants.clone(), filter.clone())?;
                edit(&self.file, |file| match file.tokens.insert(name.clone(), entry) {
                    Some(_) => Err(ErrorCode::AlreadyExists.with(format!("token {name} exists"))),
                    None => Ok(()),
                })?;
                if raw {
                    return print_bytes(format!("{secret}\n").as_bytes());
                }
                output.print(&Listed { name, grants, filter, token: Some(secret) })
            }
            Action::List => {
                let tokens = read_tokens(&self.file)?.tokens.into_iter();
                let listed = tokens.map(|(name, it)| Listed {
                    name,
                    grants: it.grants,
                    filter: it.filter,
                    token: None,
                });
                output.print_list(&listed.collect::<Vec<_>>(), ["TOKEN", "GRANTS"], |it| {
                    let filter = it.filter.iter().map(|filter| format!("where {filter}"));
                    let grants: Vec<_> =
                        it.grants.iter().map(Grant::to_string).chain(filter).collect();
                    [&it.name, &grants.join(" ")].map(|text| printable(text.as_bytes()))
                })
            }
            Action::Drop { name } => {
                let missing = || ErrorCode::NotFound.with(format!("there is no token {name}"));
                let entry = edit(&self.file, |file| file.tokens.remove(&name).ok_or_else(missing))?;
                output.print(&Listed {
                    name,
                    grants: entry.grants,
                    filter: entry.filter,
                    token: None,
                })
            }
        }
    }
}

/// One editor at a time, so that no revocation is lost to another's rewrite.
fn edit<T>(path: &Path, change: impl FnOnce(&mut TokenFile) -> Result<T>) -> Result<T> {
    let naming = |cause: io::Error| Error::from(cause).context(path.display());
    let path = &fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(naming)?;
    let parent = path.parent().unwrap_or(path);
    let directory = File::open(parent).map_err(naming)?;
    directory.lock().map_err(naming)?;
    let mut file = if path.exists() { read_tokens(path)? } else { TokenFile::default() };
    let outcome = change(&mut file)?;
    replace(path, parent, &file.to_text()).and_then(|()| directory.sync_all()).map_err(naming)?;
    Ok(outcome)
}

/// Keeps the owner and the mode, by which the daemon reads it. It holds no secret, so anyone may
/// read a new one.
fn replace(path: &Path, parent: &Path, text: &str) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(parent)?;
    draft.write_all(text.as_bytes())?;
    match path.metadata() {
        Ok(old) => {
            fchown(&draft, Some(old.uid()), Some(old.gid()))?;
            draft.as_file().set_permissions(old.permissions())?;
        }
        Err(_) => draft.as_file().set_permissions(Permissions::from_mode(0o644))?,
    }
    draft.as_file().sync_all()?;
    Ok(draft.persist(path).map(drop)?)
}

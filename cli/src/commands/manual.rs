//! `esker completions` and `esker man`, which a package runs when it is built.

use std::{fs, path::PathBuf};

use clap::{Args, Command};
use clap_complete::Shell;
use esker_client::Error;

use crate::{failure::Outcome, output::print_bytes};

/// Print the script that completes esker's commands and flags in a shell
#[derive(Args)]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut esker: Command) -> Outcome {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut esker, "esker", &mut script);
        print_bytes(&script)
    }
}

/// Write a man page for each command
#[derive(Args)]
pub struct Man {
    /// Where to, such as ~/.local/share/man/man1
    directory: PathBuf,
}

impl Man {
    pub fn run(self, esker: Command) -> Outcome {
        let written = fs::create_dir_all(&self.directory)
            .and_then(|()| clap_mangen::generate_to(esker, &self.directory));
        Ok(written.map_err(|cause| Error::from(cause).context(self.directory.display()))?)
    }
}

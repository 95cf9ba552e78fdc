//! The `esker` binary: the daemon, and the commands that talk to one.
//!
//! This crate has the arguments and the terminal. The JSON is in `esker-json`, and imports are in
//! `esker-import`.
//!
//! Modules, lowest first:
//!
//! - `allocator`: the memory allocator.
//! - `log`: the daemon's log.
//! - `failure`: why a command failed.
//! - `output`: text for a person, or JSON lines for a program.
//! - `flags`: flags that several commands share.
//! - `context`: what every command is given.
//! - `commands`: a file for each command, or for a few that are alike.

mod allocator;
mod commands;
mod context;
mod failure;
mod flags;
mod log;
mod output;

use std::{env, process::ExitCode};

use clap::{Parser, error::ErrorKind};

use crate::{commands::Arguments, context::Context, failure::Failure, output::Output};

fn main() -> ExitCode {
    failure::abort_on_panic();
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(mistake) => return explain_usage(&mistake),
    };
    let output = Output::new(arguments.json);
    let options = arguments.connection.options().map_err(Failure::from);
    match options
        .and_then(|options| arguments.command.start(Context::new(options, output, arguments.store)))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => output.report(failure),
    }
}

fn explain_usage(mistake: &clap::Error) -> ExitCode {
    let output = Output::new(env::args_os().any(|argument| argument == "--json"));
    let is_help = mistake.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand;
    if is_help || !mistake.use_stderr() || !output.is_json() {
        mistake.exit();
    }
    let text = mistake.to_string();
    output.report(Failure::usage(text.trim_start_matches("error: ").trim_end()))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_manual_names_every_command_and_flag() {
        fn check(command: &clap::Command, path: &str) {
            let manual = concat!(
                include_str!("../../docs/reference/cli.md"),
                include_str!("../../docs/reference/import.md"),
                include_str!("../../docs/reference/streams.md"),
                include_str!("../../docs/reference/sync.md"),
                include_str!("../../docs/reference/views.md")
            );
            assert!(manual.contains(path), "{path}");
            for flag in command.get_arguments().filter_map(clap::Arg::get_long) {
                assert!(manual.contains(&format!("--{flag}")), "{path} --{flag}");
            }
            for child in command.get_subcommands() {
                check(child, &format!("{path} {}", child.get_name()));
            }
        }
        Arguments::command().debug_assert();
        check(&Arguments::command(), "esker");
    }
}

//! The commands. Each is a struct of its flags with a `run` method; its doc comment is its help.

mod alias;
mod analyze;
mod backup;
mod branch;
mod changes;
mod collections;
mod demo;
mod diff;
mod doctor;
mod erase;
mod export;
mod history;
mod import;
mod log;
mod maintenance;
mod manual;
mod pin;
mod put;
mod read;
mod revert;
mod search;
mod serve;
mod status;
mod storage;
mod sync;
mod token;
mod top;
mod view;
mod write;

use clap::{CommandFactory, Parser, Subcommand};

use crate::{
    context::Context,
    failure::{Failure, Outcome},
    flags::{Connection, StoreFlags},
};

const GETTING_STARTED: &str = "\
Getting started, with `esker serve` running in another terminal:
  esker create books
  esker put books dune '{\"year\":1965}'
  esker get books dune

`esker demo` opens a console on some sample data. `esker help COMMAND` explains a command.";

/// A storage daemon for documents that change. Every read runs at one snapshot, and can be run
/// again later at that snapshot.
#[derive(Parser)]
#[command(name = "esker", version, max_term_width = 100, after_help = GETTING_STARTED)]
pub struct Arguments {
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten)]
    pub store: StoreFlags,

    /// Print one JSON object a line, as is done when standard output is not a terminal
    #[arg(long, global = true, help_heading = "Common options")]
    pub json: bool,

    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    Serve(serve::Serve),
    Demo(demo::Demo),
    Status(status::Status),
    Top(top::Top),
    Doctor(doctor::Doctor),
    Token(token::Token),

    Create(collections::Create),
    Alter(collections::Alter),
    List(collections::List),
    Drop(collections::Drop),
    #[command(subcommand)]
    Alias(alias::Alias),

    Put(put::Put),
    Patch(put::Patch),
    Delete(put::Delete),
    Increment(put::Increment),
    #[command(subcommand)]
    Set(put::Set),
    Write(write::Write),
    Import(Box<import::Import>),
    Abort(import::Abort),
    Sync(Box<sync::Sync>),

    Get(read::Get),
    Scan(read::Scan),
    Count(read::Count),
    Search(Box<search::Search>),
    Analyze(analyze::Analyze),
    Export(export::Export),

    History(history::History),
    Diff(diff::Diff),
    Changes(changes::Changes),
    Log(log::Log),
    Revert(revert::Revert),
    Branch(branch::Branch),
    Erase(erase::Erase),
    #[command(subcommand)]
    View(view::View),

    #[command(subcommand)]
    Pin(pin::Pin),
    Flush(maintenance::Flush),
    Compact(maintenance::Compact),

    Backup(backup::Backup),
    Backups(backup::Backups),
    Restore(backup::Restore),
    Verify(backup::Verify),
    Storage(storage::Storage),

    Completions(manual::Completions),
    Man(manual::Man),
}

impl Command {
    pub fn start(self, context: Context) -> Outcome {
        let (has_store, is_unannounced) = (context.store.url.is_some(), context.store.unannounced);
        match self {
            Self::Serve(_) | Self::Doctor(_) | Self::Storage(_) | Self::Verify(_) => {
                self.run(context)
            }
            Self::Restore(_) if !has_store => self.run(context),
            _ if !has_store && is_unannounced => Err(Failure::usage("--unannounced needs --store")),
            _ if !has_store => self.run(context),
            _ if self.only_reads() => context.attached(|context| self.run(context)),
            _ => Err(Failure::usage(
                "only reads take --store; this command needs the writer's --server",
            )),
        }
    }

    /// Whether a follower can answer it.
    fn only_reads(&self) -> bool {
        matches!(
            self,
            Self::Status(_)
                | Self::List(_)
                | Self::Get(_)
                | Self::Scan(_)
                | Self::Count(_)
                | Self::Search(_)
                | Self::Analyze(_)
                | Self::Export(_)
                | Self::History(_)
                | Self::Diff(_)
                | Self::Log(_)
                | Self::Changes(_)
                | Self::View(view::View::List)
                | Self::Pin(pin::Pin::List { .. })
                | Self::Alias(alias::Alias::Show { .. })
                | Self::Backup(_)
                | Self::Backups(_)
        )
    }

    fn run(self, context: Context) -> Outcome {
        match self {
            Self::Serve(command) => command.run(&context.store),
            Self::Demo(command) => command.run(context),
            Self::Backup(command) => command.run(context),
            Self::Backups(command) => command.run(context),
            Self::Restore(command) => command.run(context),
            Self::Verify(command) => command.run(context),
            Self::Storage(command) => command.run(context),
            Self::Top(command) => command.run(context),
            Self::Doctor(command) => command.run(context),
            Self::Token(command) => command.run(context),
            Self::Completions(command) => command.run(Arguments::command()),
            Self::Man(command) => command.run(Arguments::command()),
            Self::Status(command) => command.run(context),
            Self::Create(command) => command.run(context),
            Self::Alter(command) => command.run(context),
            Self::List(command) => command.run(context),
            Self::Drop(command) => command.run(context),
            Self::Alias(command) => command.run(context),
            Self::Patch(command) => command.run(context),
            Self::Increment(command) => command.run(context),
            Self::Set(command) => command.run(context),
            Self::Abort(command) => command.run(context),
            Self::Put(command) => command.run(context),
            Self::Delete(command) => command.run(context),
            Self::Write(command) => command.run(context),
            Self::Import(command) => command.run(context),
            Self::Sync(command) => command.run(context),
            Self::Get(command) => command.run(context),
            Self::Scan(command) => command.run(context),
            Self::Count(command) => command.run(context),
            Self::Search(command) => command.run(context),
            Self::Analyze(command) => command.run(context),
            Self::Export(command) => command.run(context),
            Self::History(command) => command.run(context),
            Self::Diff(command) => command.run(context),
            Self::Changes(command) => command.run(context),
            Self::Log(command) => command.run(context),
            Self::Revert(command) => command.run(context),
            Self::Branch(command) => command.run(context),
            Self::Erase(command) => command.run(context),
            Self::View(command) => command.run(context),
            Self::Pin(command) => command.run(context),
            Self::Flush(command) => command.run(context),
            Self::Compact(command) => command.run(context),
        }
    }
}

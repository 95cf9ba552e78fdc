//! `esker doctor`.

use clap::Args;
use esker_daemon::doctor::{CheckResult, Verdict, examine};
use esker_json::invalid;

use crate::{
    context::Context,
    failure::Outcome,
    flags::Settings,
    output::{
        print_bytes, print_json_lines,
        text::{plural, printable},
    },
};

/// Check that a daemon would run well here, and say what to change
///
/// It takes the flags of `serve`; for the package, `sudo esker doctor --config /etc/esker/esker.toml`.
/// Root checks as the owner of the data directory. It may run beside the daemon. A problem makes it
/// fail, and a warning does not.
#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    settings: Settings,
}

impl Doctor {
    pub fn run(self, Context { output, store, .. }: Context) -> Outcome {
        let results = examine(self.settings.read(&store)?);
        if output.is_json() {
            print_json_lines(&results)?;
        } else {
            print_bytes(results.iter().map(describe).collect::<String>().as_bytes())?;
        }
        match results.iter().filter(|it| it.verdict == Verdict::Problem).count() {
            0 => Ok(()),
            count => Err(invalid(format!("found {}", plural(count as u64, "problem"))).into()),
        }
    }
}

fn describe(CheckResult { check, verdict, found, advice }: &CheckResult) -> String {
    let verdict = match verdict {
        Verdict::Ok => "ok",
        Verdict::Warning => "WARNING",
        Verdict::Problem => "PROBLEM",
    };
    let advice: String = advice.iter().map(|advice| format!("{:21}{advice}\n", "")).collect();
    format!("{verdict:9}{check:12}{}\n{advice}", printable(found.as_bytes()))
}

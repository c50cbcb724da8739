//! The commands: wiring and output only.

mod cli;
mod cluster;
mod doctor;
mod lint;
mod output;
mod reports;
mod run;

use anyhow::Result;
pub use output::Conclusion;

use crate::{settings::Settings, telemetry::logs};

pub fn execute() -> Result<Conclusion> {
    let matches = cli::parse();
    let (name, arguments) = matches.subcommand().unwrap_or(("run", &matches));
    if let Ok(Some(shell)) = arguments.try_get_one::<clap_complete::Shell>("shell") {
        let mut script = Vec::new();
        clap_complete::generate(*shell, &mut cli::command(), "pod-reaper", &mut script);
        output::print(&String::from_utf8_lossy(&script))?;
        return Ok(Conclusion::Fine);
    }
    let variables =
        std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
    let settings = Settings::load(arguments, variables.collect())?;
    logs::start(settings.log_level, settings.log_format);

    // One thread is plenty, and keeps the allocator to one arena.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let conclusion = match name {
        "lint" => lint::lint(&settings, arguments),
        "plan" => runtime.block_on(reports::plan(settings, arguments)),
        "audit" => runtime.block_on(reports::audit(settings, arguments)),
        "doctor" => runtime.block_on(doctor::doctor(settings, arguments)),
        _ => runtime.block_on(run::run(settings)),
    };
    // A name lookup or an exec plugin that hangs must not hold up the exit.
    runtime.shutdown_background();
    conclusion
}

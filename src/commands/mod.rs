//! The commands: wiring and output only.

mod audit;
mod cli;
mod doctor;
mod inventory;
mod lint;
mod output;
mod plan;
mod run;

use anyhow::{Context, Result};
use kube::Config;

use crate::{
    cluster::{Clock, Connection, find_config, lease::LeaseApi},
    settings::Settings,
    telemetry::logs,
};

pub enum Conclusion {
    Fine,
    Findings,
}

impl Conclusion {
    fn findings_if(found: bool) -> Self {
        if found { Self::Findings } else { Self::Fine }
    }
}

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
        "plan" => runtime.block_on(plan::plan(settings, arguments)),
        "audit" => runtime.block_on(audit::audit(settings, arguments)),
        "doctor" => runtime.block_on(doctor::doctor(settings, arguments)),
        _ => runtime.block_on(run::run(settings)),
    };
    // A name lookup or an exec plugin that hangs must not hold up the exit.
    runtime.shutdown_background();
    conclusion
}

struct Cluster {
    config: Config,
    connection: Connection,
}

impl Cluster {
    async fn find(settings: &Settings) -> Result<Self> {
        let config = find_config(&settings.access).await?;
        let connection = Connection::new(config.clone(), Some(settings.api_qps), Clock::default()).await?;
        Ok(Self { config, connection })
    }

    /// Without any credentials that the URL holds.
    fn address(&self) -> String {
        let url = &self.config.cluster_url;
        let host = url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
        format!("{}://{host}{}", url.scheme_str().unwrap_or("https"), url.path().trim_end_matches('/'))
    }

    /// A command that ends needs the cluster to be there now.
    async fn version(&self) -> Result<String> {
        let advice = || format!("no cluster at {} (check --kubeconfig and --context)", self.address());
        self.connection.version().await.with_context(advice)
    }

    fn lease(&self, settings: &Settings) -> LeaseApi {
        let namespace = settings.election.lease_namespace.as_ref().unwrap_or(&self.config.default_namespace);
        LeaseApi {
            connection: self.connection.clone(),
            namespace: namespace.trim().to_owned(),
            name: settings.election.lease_name.clone(),
        }
    }
}

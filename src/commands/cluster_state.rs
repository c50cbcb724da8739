//! The cluster as read once, for the commands that report on it.

use std::sync::Arc;

use anyhow::{Result, bail};
use clap::ArgMatches;

use super::cluster::Cluster;
use super::output::{Conclusion, Progress};
use crate::cluster::{ScopeError, read_all};
use crate::decision::Workload;
use crate::election::Record;
use crate::engine::{Engine, Input, Mode};
use crate::{report::Snapshot, settings::Settings};

pub struct ClusterState {
    workloads: Vec<Workload>,
    /// The Lease, or why it cannot be read.
    pub record: Result<Record, String>,
    /// What else could not be read.
    pub errors: Vec<String>,
}

/// Applies `-n` and `-A`.
pub fn narrow(settings: &mut Settings, arguments: &ArgMatches) -> Result<()> {
    let scope = &mut Arc::make_mut(&mut settings.rules).scope;
    if let Some(namespaces) = arguments.get_one::<Vec<String>>("namespace") {
        scope.namespaces.clone_from(namespaces);
        if namespaces.is_empty() || scope.parts().is_empty() {
            bail!(
                "-n names no namespace, or only one that --exclude-namespaces leaves out; name another, or give -A"
            );
        }
    } else if arguments.get_flag("all-namespaces") {
        scope.namespaces.clear();
    }
    Ok(())
}

impl ClusterState {
    /// Also returns an engine that has seen the pods. `watch` sees what that does.
    pub async fn read(
        settings: &Settings,
        cluster: &Cluster,
        mut watch: impl FnMut(&Input),
    ) -> (Self, Engine) {
        let (config, start) = (
            settings.engine(Mode::Plan),
            cluster.connection.clock().now(),
        );
        let (mut engine, mut progress) = (Engine::new(config.clone()), Progress::new());
        let see = |input: Input| {
            matches!(input, Input::Pod(_)).then(|| progress.count_pod());
            watch(&input);
            engine.handle(start, input);
        };
        let (workloads, errors) = read_all(&cluster.connection, &config, see).await;
        let lease = cluster.lease(settings);
        let record = match lease.fetch().await {
            Ok(record) => record.ok_or(format!("there is no Lease {lease}")),
            Err(error) => Err(format!("the Lease {lease} cannot be read ({error})")),
        };
        (
            Self {
                workloads,
                record,
                errors: errors.iter().map(ScopeError::to_string).collect(),
            },
            engine,
        )
    }

    pub fn judge(&self, engine: Engine, cluster: &Cluster) -> Snapshot<'_> {
        let stored = self
            .record
            .as_ref()
            .map(Record::stored_state)
            .unwrap_or_default();
        Snapshot::judge(
            engine,
            &self.workloads,
            stored,
            cluster.connection.clock().now(),
        )
    }

    /// Part of a report is no report.
    pub fn conclude(&self, conclusion: Conclusion) -> Result<Conclusion> {
        if self.errors.is_empty() {
            Ok(conclusion)
        } else {
            bail!("the report is incomplete: {}", self.errors.join("; "))
        }
    }
}

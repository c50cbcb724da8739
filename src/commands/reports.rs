//! `pod-reaper plan` and `pod-reaper status`.

use anyhow::Result;
use clap::ArgMatches;

use super::cluster::Cluster;
use super::cluster_state::{ClusterState, narrow};
use super::output::{self, Conclusion};
use crate::report::{plan::Plan, status::Status};
use crate::{election::Record, engine::Ledger, settings::Settings};

pub async fn plan(
    mut settings: Settings,
    cluster: &Cluster,
    arguments: &ArgMatches,
) -> Result<Conclusion> {
    for doubt in cluster.doubts(&settings).await? {
        output::remark(&format!("warning: {}; {}", doubt.detail, doubt.fix));
    }
    narrow(&mut settings, arguments)?;
    let (state, engine) = ClusterState::read(&settings, cluster, |_| ()).await;
    let snapshot = state.judge(engine, cluster);
    let has_nothing = snapshot.workloads.is_empty() && !state.errors.is_empty();
    let plan = Plan::new(snapshot, arguments.get_one("within").copied());
    output::report(
        arguments,
        || plan.json(),
        |layout| {
            if has_nothing {
                String::new()
            } else {
                plan.text(layout)
            }
        },
    )?;
    state.conclude(Conclusion::Fine)
}

pub async fn status(
    mut settings: Settings,
    cluster: &Cluster,
    arguments: &ArgMatches,
) -> Result<Conclusion> {
    narrow(&mut settings, arguments)?;
    let (state, engine) = ClusterState::read(&settings, cluster, |_| ()).await;
    let (snapshot, stored) = (
        state.judge(engine, cluster),
        state
            .record
            .as_ref()
            .map(Record::stored_state)
            .unwrap_or_default(),
    );
    let (ledger, _) = Ledger::inherit(
        &stored,
        settings.limits,
        settings.election.timings.renew_deadline,
        snapshot.now,
    );
    let record = state.record.as_ref().map_err(String::clone);
    let status = Status::new(
        &snapshot,
        cluster.lease(&settings).to_string(),
        record,
        &ledger,
    );
    output::report(arguments, || &status, |layout| status.text(layout))?;
    state.conclude(Conclusion::Fine)
}

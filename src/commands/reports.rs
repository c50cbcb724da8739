//! `pod-reaper plan` and `pod-reaper audit`.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
use clap::ArgMatches;
use serde_json::json;

use super::cluster::Cluster;
use super::output::{self, Conclusion, Progress};
use crate::cluster::{ScopeError, read_all};
use crate::engine::{Engine, Input, Mode};
use crate::report::{Snapshot, audit::Audit, plan::Plan};
use crate::settings::Settings;

pub async fn plan(settings: Settings, arguments: &ArgMatches) -> Result<Conclusion> {
    with_snapshot(settings, arguments, |snapshot, _, errors| {
        let has_nothing = snapshot.prospects.is_empty() && !errors.is_empty();
        let plan = Plan::new(snapshot, arguments.get_one("within").copied());
        if output::wants_json(arguments) {
            output::print_json(&plan.json())?;
        } else if !has_nothing {
            output::print(&plan.text())?;
        }
        Ok(Conclusion::Fine)
    })
    .await
}

pub async fn audit(settings: Settings, arguments: &ArgMatches) -> Result<Conclusion> {
    with_snapshot(settings, arguments, |snapshot, circumstances, errors| {
        let duration = |name| arguments.get_one::<Duration>(name).copied();
        let audit = Audit::new(&snapshot, duration("grace").unwrap_or_default(), duration("max-age"), errors);
        match output::wants_json(arguments) {
            true => output::print_json(&audit.json(circumstances))?,
            false => output::print(&audit.text())?,
        }
        Ok(Conclusion::findings_if(!audit.passed()))
    })
    .await
}

/// `report` also gets the cluster, scope and settings as JSON, and what could not be read.
async fn with_snapshot(
    mut settings: Settings,
    arguments: &ArgMatches,
    report: impl FnOnce(Snapshot, serde_json::Value, &[String]) -> Result<Conclusion>,
) -> Result<Conclusion> {
    let scope = &mut Arc::make_mut(&mut settings.rules).scope;
    if let Some(namespaces) = arguments.get_one::<Vec<String>>("namespace") {
        scope.namespaces.clone_from(namespaces);
        if namespaces.is_empty() || scope.parts().is_empty() {
            bail!("-n names no namespace, or only one that --exclude-namespaces leaves out; name another, or give -A");
        }
    } else if arguments.get_flag("all-namespaces") {
        scope.namespaces.clear();
    }
    let cluster = Cluster::find(&settings).await?;
    let (version, clock) = (cluster.version().await?, cluster.connection.clock());
    let (mut engine, mut progress, start) = (Engine::new(settings.engine(Mode::Plan)), Progress::new(), clock.now());
    let watch = |input: Input| {
        matches!(input, Input::Pod(_)).then(|| progress.count_pod());
        engine.handle(start, input);
    };
    let (workloads, errors) = read_all(&cluster.connection, &settings.engine(Mode::Plan), watch).await;
    drop(progress);
    let record = cluster.lease(&settings).read(Duration::from_secs(5)).await.ok().flatten();
    let snapshot =
        Snapshot::judge(engine, &workloads, record.map(|record| record.books()).unwrap_or_default(), clock.now());

    let (scope, errors) = (&settings.rules.scope, errors.iter().map(ScopeError::to_string).collect::<Vec<_>>());
    let circumstances = json!({
        "cluster": {"server": cluster.address(), "version": version},
        "scope": {
            "allNamespaces": scope.namespaces.is_empty(),
            "namespaces": scope.namespaces,
            "excludeNamespaces": scope.excluded,
            "selector": scope.selector.to_string(),
        },
        "settings": settings.record,
    });
    let conclusion = report(snapshot, circumstances, &errors)?;
    // Part of a report is no report.
    if errors.is_empty() { Ok(conclusion) } else { bail!("the report is incomplete: {}", errors.join("; ")) }
}

//! `pod-reaper explain`.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::ArgMatches;
use k8s_openapi::api::core::v1::Event;

use super::output::{self, Conclusion};
use super::{cluster::Cluster, cluster_state::ClusterState};
use crate::cluster::{ApiError, Collection};
use crate::lifetime::Scope;
use crate::objects::Resource;
use crate::report::Target;
use crate::report::explain::{Explanation, Originals, PastEvent};
use crate::report::failing::Failures;
use crate::{engine::Input, settings::Settings};

pub async fn explain(
    mut settings: Settings,
    cluster: &Cluster,
    arguments: &ArgMatches,
) -> Result<Conclusion> {
    let target = arguments
        .get_one::<Target>("target")
        .context("name a pod or a workload")?;
    let namespace = arguments
        .get_one::<String>("namespace")
        .unwrap_or(&cluster.config.default_namespace)
        .trim();
    // Being outside the scope is an answer too.
    let rules = Arc::make_mut(&mut settings.rules);
    let scope = std::mem::replace(
        &mut rules.scope,
        Scope {
            namespaces: vec![namespace.to_owned()],
            ..Scope::default()
        },
    );
    rules.reach.get_or_insert(scope);

    let mut originals = Originals::default();
    let keep = |input: &Input| match input {
        Input::Pod(pod) => {
            let metadata = pod.metadata.clone().into();
            originals.pods.insert(pod.uid().to_owned(), metadata);
        }
        Input::Namespace(_, labels) => {
            originals.namespace_labels = labels.clone().unwrap_or_default();
        }
        _ => {}
    };
    let (state, engine) = ClusterState::read(&settings, cluster, keep).await;
    state.conclude(Conclusion::Fine)?;
    let snapshot = state.judge(engine, cluster);
    let ledger = state.ledger(&settings, snapshot.now);
    let failures = state.failures(&snapshot, &ledger, &settings);
    let rules = &settings.rules;
    let explanation = Explanation::new(&snapshot, target, rules, &originals, &ledger, &failures);
    let Some(mut explanation) = explanation else {
        let advice = why_no_pod(target, &failures);
        bail!("no pod of {target} is in namespace {namespace}; {advice}");
    };
    let owner = &explanation.workload.reference.name;
    match events(cluster, namespace, explanation.pod(), owner).await {
        Ok(events) => explanation.recall(events),
        Err(error) => output::remark(&format!("Events are left out: {error}.")),
    }
    match &state.record {
        Err(why) => output::remark(&format!(
            "Pauses, brakes, failing replacements and spent limits do not show, since {why}."
        )),
        Ok(record) if record.live_holder(snapshot.now).is_none() => {
            output::remark("No replica leads, so nothing is replaced until one does.");
        }
        Ok(_) => {}
    }
    output::report(
        arguments,
        || &explanation,
        |layout| explanation.text(layout),
    )?;
    Ok(Conclusion::Fine)
}

/// A workload that a replacement has left without any pod must not pass for a misspelling.
fn why_no_pod(target: &Target, failures: &Failures) -> String {
    let mut workloads = failures.workloads.iter();
    match workloads.find(|failing| target.is_shown_as(&failing.workload)) {
        Some(failing) => format!(
            "its replacement is failing ({}). Run {}",
            failing.cause, failing.command
        ),
        None => "check the name, or give -n NAMESPACE".to_owned(),
    }
}

/// Our Events about this pod, its owner, and the owner's earlier pods.
async fn events(
    cluster: &Cluster,
    namespace: &str,
    pod: &str,
    owner: &str,
) -> Result<Vec<PastEvent>, ApiError> {
    let all = Collection::new(
        &cluster.connection,
        Resource::new("v1", "events"),
        Some(namespace),
    );
    let ours: Vec<Event> = all
        .filtered(None, Some("reportingComponent=pod-reaper".to_owned()))
        .list()
        .await?;
    let past = |event: Event| {
        let about = event.involved_object.name?;
        let kind = event.involved_object.kind?;
        let is_its_pod = kind == "Pod"
            && about
                .strip_prefix(owner)
                .is_some_and(|rest| rest.starts_with('-'));
        let past = PastEvent {
            time: event.event_time?.0,
            reason: event.reason?,
            message: event.message?,
        };
        (kind != "Lease" && (about == pod || about == owner || is_its_pod)).then_some(past)
    };
    Ok(ours.into_iter().filter_map(past).collect())
}

//! The only file that changes pods and workloads.

use std::time::Duration;

use http::Method;
use serde_json::json;

use super::{ApiError, Connection, connection::request, read::Resource};
use crate::{
    decision::{Action, RESTARTED_AT, Reason, Refusal},
    objects::{Kind, Reference},
    text::printable,
};

#[derive(Debug, Clone)]
pub enum Change {
    Restart { kind: Kind, workload: Reference, resource_version: String, stamp: String },
    Evict(Reference),
    Delete(Reference),
}

#[derive(Debug, Clone)]
pub enum Outcome {
    Accepted,
    /// The object changed or went since it was read. Nothing happened.
    Outdated,
    /// Nothing happened.
    Refused(Refusal),
    /// It may or may not have happened.
    Unknown(Refusal),
}

/// The caller has passed the throttle, since its own checks must come after that wait.
pub async fn apply(connection: &Connection, change: &Change, patience: Duration) -> Outcome {
    send(connection, change, false, patience).await
}

/// Gets the real answer and changes nothing.
pub async fn probe(connection: &Connection, change: &Change) -> Outcome {
    connection.throttle().await;
    send(connection, change, true, Duration::from_secs(15)).await
}

async fn send(connection: &Connection, change: &Change, dry_run: bool, patience: Duration) -> Outcome {
    let url = |resource: Resource, object: &Reference| resource.object_url(Some(&object.namespace), &object.name);
    let options = |pod: &Reference| json!({"preconditions": {"uid": pod.uid}, "dryRun": dry_run.then_some(["All"])});
    let (method, url, body) = match change {
        Change::Restart { kind, workload, resource_version, stamp } => {
            let mut patch = json!({"spec": {"template": {"metadata": {"annotations": {RESTARTED_AT: stamp}}}}});
            if !dry_run {
                patch["metadata"] = json!({"resourceVersion": resource_version});
            }
            (Method::PATCH, url(Resource::of(*kind), workload), patch)
        }
        Change::Evict(pod) => {
            let metadata = json!({"name": pod.name, "namespace": pod.namespace});
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options(pod)});
            (Method::POST, url(Resource::PODS, pod) + "/eviction", eviction)
        }
        Change::Delete(pod) => (Method::DELETE, url(Resource::PODS, pod), options(pod)),
    };
    // Flux removes the fields of any manager whose name starts with kubectl, which would roll the workload again.
    // The timeout makes the server, too, give up when we do.
    let dry_run = if dry_run { "&dryRun=All" } else { "" };
    let url = format!("{url}?fieldManager=pod-reaper&timeout={}ms{dry_run}", patience.as_millis().max(1));
    let reply = async { connection.exchange(request(method, &url, Some(&body))?, patience).await?.success() };
    reply.await.map_or_else(|error| outcome_of(change, &error), |_| Outcome::Accepted)
}

fn outcome_of(change: &Change, error: &ApiError) -> Outcome {
    let action = match change {
        Change::Restart { .. } => Action::Restart,
        Change::Evict(_) => Action::Evict,
        Change::Delete(_) => Action::Delete,
    };
    let refusal = |reason, firm| Refusal { action, reason, firm, message: error.to_string() };
    let ApiError::Status(status) = error else { return Outcome::Unknown(refusal(Reason::ApiError, false)) };
    let cause =
        |reason: &str| status.details.iter().flat_map(|details| &details.causes).find(|cause| cause.reason == reason);
    match (status.code, cause("DisruptionBudget")) {
        (404 | 409, _) => Outcome::Outdated,
        (429, Some(cause)) => Outcome::Refused(Refusal {
            message: printable(&cause.message, 300),
            ..refusal(Reason::DisruptionBudget, true)
        }),
        (500, _) if status.message.contains("more than one PodDisruptionBudget") => {
            Outcome::Refused(refusal(Reason::MultipleBudgets, true))
        }
        (403, _) if cause("NamespaceTerminating").is_some() => Outcome::Refused(refusal(Reason::Terminating, false)),
        (400..500, _) => Outcome::Refused(refusal(error.reason(), !error.is_passing())),
        _ => Outcome::Unknown(refusal(Reason::ApiError, false)),
    }
}

//! The only file that changes pods and workloads.

use std::time::Duration;

use kube::core::params::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::core::subresource::EvictParams;
use serde_json::json;

use super::{ApiError, Connection, connection::Request};
use crate::decision::{Reason, Refusal};
use crate::engine::{Change, Outcome};
use crate::objects::{Reference, Resource};
use crate::{owners::RESTARTED_AT, text::printable};

/// The caller has passed the throttle, since its own checks must come after that wait.
pub async fn apply(connection: &Connection, change: &Change, timeout: Duration) -> Outcome {
    send(connection, change, false, timeout).await
}

/// Gets the real answer and changes nothing.
pub async fn probe(connection: &Connection, change: &Change) -> Outcome {
    connection.throttle().await;
    send(connection, change, true, Duration::from_secs(15)).await
}

async fn send(connection: &Connection, change: &Change, dry_run: bool, timeout: Duration) -> Outcome {
    let reply = async { connection.exchange(request(change, dry_run, timeout)?, timeout).await?.success() };
    reply.await.map_or_else(|error| outcome_of(change, &error), |_| Outcome::Accepted)
}

fn request(change: &Change, dry_run: bool, timeout: Duration) -> Result<Request, ApiError> {
    let pods = |pod: &Reference| Resource::PODS.request(Some(&pod.namespace));
    let only = |pod: &Reference| {
        let preconditions = Some(Preconditions { uid: Some(pod.uid.clone()), resource_version: None });
        DeleteParams { dry_run, preconditions, ..DeleteParams::default() }
    };
    let mut request = match change {
        Change::Restart { resource, workload, resource_version, stamp } => {
            let mut patch = json!({"spec": {"template": {"metadata": {"annotations": {RESTARTED_AT: stamp}}}}});
            if !dry_run {
                patch["metadata"] = json!({"resourceVersion": resource_version});
            }
            let owners = resource.request(Some(&workload.namespace));
            owners.patch(&workload.name, &PatchParams::default(), &Patch::Merge(patch))?
        }
        Change::Evict(pod) => {
            pods(pod).evict(&pod.name, &EvictParams { delete_options: Some(only(pod)), ..EvictParams::default() })?
        }
        Change::Delete(pod) => pods(pod).delete(&pod.name, &only(pod))?,
    };
    // Flux removes the fields of any manager whose name starts with kubectl, which would roll the workload again.
    // The timeout, which kube has no parameter for, makes the server give up when we do.
    let dry_run = if dry_run { "&dryRun=All" } else { "" };
    let url = format!("{}fieldManager=pod-reaper&timeout={}ms{dry_run}", request.uri(), timeout.as_millis().max(1));
    *request.uri_mut() = url.parse().map_err(|_| ApiError::Undecodable)?;
    Ok(request)
}

fn outcome_of(change: &Change, error: &ApiError) -> Outcome {
    let refusal = |reason, firm| Refusal { action: change.action(), reason, firm, message: error.to_string() };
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

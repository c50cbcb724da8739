//! Kubernetes Events, sent from bounded queues so that they never hold up an action.
//!
//! kube-runtime's `Recorder` names an Event by the time, so each new leader and each `--once` would repeat it. Here
//! the name comes from the content, and the API server turns repeats away.

use std::time::Duration;

use kube::core::params::PostParams;
use serde_json::json;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::{ApiError, Connection};
use crate::objects::{Reference, Resource};
use crate::text::{fingerprint, printable};

const QUEUE_LENGTH: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum EventReason {
    LifetimeRestart,
    LifetimeEviction,
    LifetimeForced,
    InvalidLifetime,
    LifetimeBlocked,
    LifetimeDueSoon,
    BrakeEngaged,
    BrakeReleased,
    CertificateUnreadable,
    CertificateNotRenewed,
    LifetimeExceedsCertificate,
    LeaderElection,
    FailedToUpdateLease,
}

pub struct Event {
    pub reason: EventReason,
    pub regarding: Reference,
    pub warning: bool,
    pub note: String,
    /// Two Events with the same reason, object and occasion are one.
    pub occasion: String,
}

/// Without queues, as under `--dry-run`, it drops every Event.
#[derive(Clone, Default)]
pub struct Events {
    /// Of deeds, and of findings. A backlog can raise thousands of those, and a deed should not wait behind them.
    queues: Option<[mpsc::Sender<Event>; 2]>,
    unsent: watch::Sender<usize>,
}

impl Events {
    pub fn start(connection: &Connection, identity: &str, tasks: &mut JoinSet<()>) -> Self {
        let unsent = watch::Sender::new(0);
        let mut queue = || {
            let (sender, mut receiver) = mpsc::channel(QUEUE_LENGTH);
            let (connection, identity, unsent) = (connection.in_background(), identity.to_owned(), unsent.clone());
            tasks.spawn(async move {
                while let Some(event) = receiver.recv().await {
                    publish(&connection, &identity, &event).await;
                    unsent.send_modify(|unsent| *unsent -= 1);
                }
            });
            sender
        };
        Self { queues: Some([queue(), queue()]), unsent }
    }

    pub fn send(&self, event: Event) {
        let Some(queues) = &self.queues else { return };
        use EventReason::*;
        let is_finding = matches!(
            event.reason,
            InvalidLifetime | LifetimeBlocked | LifetimeDueSoon | CertificateUnreadable | LifetimeExceedsCertificate
        );
        let queued = queues[usize::from(is_finding)].try_send(event).is_ok();
        self.unsent.send_modify(|unsent| *unsent += usize::from(queued));
    }

    pub fn room_for_findings(&self) -> usize {
        self.queues.as_ref().map_or(usize::MAX, |[_, findings]| findings.capacity())
    }

    pub async fn flush(&self) {
        drop(self.unsent.subscribe().wait_for(|unsent| *unsent == 0).await);
    }
}

async fn publish(connection: &Connection, identity: &str, event: &Event) {
    let Event { regarding, reason, .. } = event;
    let stem: String = regarding.name.chars().filter(|c| matches!(c, 'a'..='z' | '0'..='9' | '-')).take(63).collect();
    let stem = Some(stem.trim_matches('-')).filter(|stem| !stem.is_empty()).unwrap_or("pod-reaper");
    let reason = format!("{reason:?}");
    let body = json!({
        "metadata": {"name": format!("{stem}.{:016x}", fingerprint(&[&regarding.name, &regarding.uid, &reason, &event.occasion]))},
        "eventTime": format!("{:.6}", connection.clock().now().time),
        "type": if event.warning { "Warning" } else { "Normal" },
        "reason": reason,
        "action": reason,
        "note": printable(&event.note, 1_024),
        "regarding": {
            "apiVersion": regarding.api_version, "kind": regarding.kind,
            "namespace": regarding.namespace, "name": regarding.name, "uid": regarding.uid,
        },
        "reportingController": "pod-reaper",
        "reportingInstance": printable(identity, 128),
    });
    let events = Resource::EVENTS.request(Some(&regarding.namespace));
    let create = async {
        let request = events.create(&PostParams::default(), body.to_string().into()).map_err(ApiError::from)?;
        connection.fetch(request, 10, Duration::from_secs(10)).await
    };
    if let Err(error) = create.await
        && error.code() != Some(409)
    {
        tracing::warn!(reason, namespace = regarding.namespace, object = %regarding, %error, "an Event was lost");
    }
}

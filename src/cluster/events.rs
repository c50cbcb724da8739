//! Kubernetes Events, sent from bounded queues so that they never hold up an action.
//!
//! kube-runtime's `Recorder` names an Event by the time, so each new leader and each `--once` would repeat it. Here
//! the name comes from the content, and the API server turns repeats away.

use std::time::Duration;

use http::Method;
use serde_json::json;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};

use super::{
    Connection,
    connection::request,
    read::{Resource, persistently},
};
use crate::{
    objects::Reference,
    text::{fingerprint, printable},
};

const QUEUE_LENGTH: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum EventReason {
    LifetimeRestart,
    LifetimeEviction,
    LifetimeForced,
    InvalidLifetime,
    LifetimeBlocked,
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
    queues: Option<Queues>,
    unsent: watch::Sender<usize>,
}

#[derive(Clone)]
struct Queues {
    deeds: mpsc::Sender<Event>,
    /// A backlog can raise thousands of these, and the record of an action should not wait behind them.
    findings: mpsc::Sender<Event>,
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
        Self { queues: Some(Queues { deeds: queue(), findings: queue() }), unsent }
    }

    /// Returns whether there was room for it.
    pub fn send(&self, event: Event) -> bool {
        let Some(queues) = &self.queues else { return true };
        let is_finding = matches!(event.reason, EventReason::InvalidLifetime | EventReason::LifetimeBlocked);
        let queued = if is_finding { &queues.findings } else { &queues.deeds }.try_send(event).is_ok();
        self.unsent.send_modify(|unsent| *unsent += usize::from(queued));
        queued
    }

    pub fn has_room_for_findings(&self) -> bool {
        self.queues.as_ref().is_none_or(|queues| queues.findings.capacity() > QUEUE_LENGTH / 2)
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
        "eventTime": format!("{:.6}", connection.clock().now()),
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
    let url = Resource::EVENTS.url(Some(&regarding.namespace));
    let attempt = || async {
        connection.throttle().await;
        connection.exchange(request(Method::POST, &url, Some(&body))?, Duration::from_secs(10)).await?.success()
    };
    if let Err(error) = persistently(10, attempt).await
        && error.code() != Some(409)
    {
        tracing::warn!(reason, namespace = regarding.namespace, object = %regarding, %error, "an Event was lost");
    }
}

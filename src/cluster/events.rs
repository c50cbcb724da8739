//! Kubernetes Events, sent from bounded queues so that they never hold up an action.
//!
//! kube-runtime's `Recorder` names an Event by the time, so each new leader and each `--once` would repeat it. Here
//! the name comes from the content, and the API server turns repeats away.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kube::core::params::PostParams;
use serde_json::json;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use super::{ApiError, Connection};
use crate::objects::{Reference, Resource};
use crate::round_robin::RoundRobin;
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
    queues: Option<[Arc<Queue>; 2]>,
    unsent: watch::Sender<usize>,
}

#[derive(Default)]
struct Queue {
    /// With the number of the last one.
    waiting: Mutex<(RoundRobin<Event>, u64)>,
    filled: Notify,
}

impl Events {
    pub fn start(connection: &Connection, identity: &str, tasks: &mut JoinSet<()>) -> Self {
        let unsent = watch::Sender::new(0);
        let mut queue = || {
            let queue = Arc::<Queue>::default();
            let own = queue.clone();
            let (connection, identity, unsent) = (
                connection.in_background(),
                identity.to_owned(),
                unsent.clone(),
            );
            tasks.spawn(async move {
                loop {
                    publish(&connection, &identity, &own.next().await).await;
                    unsent.send_modify(|unsent| *unsent -= 1);
                }
            });
            queue
        };
        Self {
            queues: Some([queue(), queue()]),
            unsent,
        }
    }

    pub fn send(&self, event: Event) {
        let Some(queues) = &self.queues else { return };
        use EventReason::*;
        let is_finding = matches!(
            event.reason,
            InvalidLifetime
                | LifetimeBlocked
                | LifetimeDueSoon
                | CertificateUnreadable
                | LifetimeExceedsCertificate
        );
        let queued = queues[usize::from(is_finding)].add(event);
        self.unsent
            .send_modify(|unsent| *unsent += usize::from(queued));
    }

    pub fn room_for_findings(&self) -> usize {
        self.queues.as_ref().map_or(usize::MAX, |[_, findings]| {
            QUEUE_LENGTH - findings.waiting().0.len()
        })
    }

    pub async fn flush(&self) {
        drop(
            self.unsent
                .subscribe()
                .wait_for(|unsent| *unsent == 0)
                .await,
        );
    }
}

impl Queue {
    /// False if it is full.
    fn add(&self, event: Event) -> bool {
        let (waiting, number) = &mut *self.waiting();
        let has_room = waiting.len() < QUEUE_LENGTH;
        if has_room {
            *number += 1;
            waiting.insert(event.regarding.namespace.as_str().into(), *number, event);
            self.filled.notify_one();
        }
        has_room
    }

    async fn next(&self) -> Event {
        loop {
            if let Some((_, event)) = self.waiting().0.pop() {
                return event;
            }
            self.filled.notified().await;
        }
    }

    fn waiting(&self) -> MutexGuard<'_, (RoundRobin<Event>, u64)> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn publish(connection: &Connection, identity: &str, event: &Event) {
    let Event {
        regarding, reason, ..
    } = event;
    let stem: String = regarding
        .name
        .chars()
        .filter(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
        .take(63)
        .collect();
    let stem = Some(stem.trim_matches('-'))
        .filter(|stem| !stem.is_empty())
        .unwrap_or("pod-reaper");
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
        let request = events
            .create(&PostParams::default(), body.to_string().into())
            .map_err(ApiError::from)?;
        connection.fetch(request, 10, Duration::from_secs(10)).await
    };
    if let Err(error) = create.await
        && error.code() != Some(409)
    {
        tracing::warn!(reason, namespace = regarding.namespace, object = %regarding, %error, "an Event was lost");
    }
}

//! One action, from its reservation to its log line, metric and Event.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use jiff::Timestamp;

use super::{Context, leadership::Mandate};
use crate::{
    cluster::{
        act::{self, Change, Outcome},
        events::{Event, EventReason},
    },
    decision::{Action, Obstacle, Reason, Step, Verdict, Workload},
    objects::Reference,
    time::{Moment, brief},
};

/// A decision older than this is made again instead of being sent.
pub const SHELF_LIFE: Duration = Duration::from_secs(10);

pub struct Order {
    pub change: Change,
    pub record: Record,
    pub decided: Instant,
}

/// What is said about a pod's replacement, wherever it is said.
pub struct Record {
    action: Action,
    pub pod: Reference,
    pub owner: Reference,
    created: Timestamp,
    deadline: Option<Timestamp>,
    obstacle: Option<Obstacle>,
    overruled: Option<Reason>,
}

impl Order {
    /// None unless the verdict calls for a request now.
    pub fn new(workload: &Workload, verdict: &Verdict) -> Option<Self> {
        let record = verdict.is_order().then(|| Record::new(workload, verdict))??;
        let change = match (&verdict.step, workload.controller()) {
            (Some(Step::Restart { stamp, .. }), Some(controller)) => Change::Restart {
                kind: controller.kind,
                workload: workload.reference.clone(),
                resource_version: controller.resource_version.clone(),
                stamp: stamp.clone(),
            },
            (Some(Step::Force { .. }), _) => Change::Delete(record.pod.clone()),
            _ => Change::Evict(record.pod.clone()),
        };
        Some(Self { change, record, decided: Instant::now() })
    }

    /// None if it was not sent, because the mandate or the reservation ran out first.
    pub async fn send(&self, context: Arc<Context>, mandate: Mandate, term: u64) -> Option<Outcome> {
        context.connection.throttle().await;
        let waited = Some(self.decided.elapsed()).filter(|waited| *waited < SHELF_LIFE)?;
        let patience =
            context.settings.election.timings.renew_deadline.checked_sub(waited)?.min(mandate.time_left(term)?);
        if context.stopping.load(Ordering::Relaxed) {
            return None;
        }
        let outcome = act::apply(&context.connection, &self.change, patience).await;
        self.record.report(&context, &outcome);
        Some(outcome)
    }
}

impl Record {
    fn new(workload: &Workload, verdict: &Verdict) -> Option<Self> {
        Some(Self {
            action: verdict.action?,
            pod: Reference::pod(&workload.reference.namespace, &verdict.pod.name, &verdict.pod.uid),
            owner: workload.reference.clone(),
            created: verdict.pod.created,
            deadline: verdict.pod.deadline(),
            obstacle: verdict.obstacle,
            overruled: verdict.overruled,
        })
    }

    fn report(&self, context: &Context, outcome: &Outcome) {
        let now = context.now();
        let (result, refusal) = match outcome {
            Outcome::Accepted => ("accepted", None),
            Outcome::Outdated => ("outdated", None),
            Outcome::Refused(refusal) => ("refused", Some(refusal)),
            Outcome::Unknown(refusal) => ("unknown", Some(refusal)),
        };
        macro_rules! line {
            ($level:ident) => {
                tracing::$level!(
                    action = self.action.name(),
                    result,
                    namespace = self.pod.namespace,
                    pod = self.pod.name,
                    uid = self.pod.uid,
                    owner = self.owner.to_string(),
                    age = brief(now.after(self.created)),
                    deadline = self.deadline.map(|deadline| deadline.to_string()),
                    reason = refusal.map(|refusal| refusal.reason).or(self.overruled).map(|reason| reason.to_string()),
                    detail = refusal.map(|refusal| &refusal.message),
                    "action"
                )
            };
        }
        if refusal.is_some() || self.action == Action::Delete {
            line!(warn)
        } else {
            line!(info)
        }
        context.telemetry.metrics.count_action(self.action, result, &self.pod.namespace);
        if matches!(outcome, Outcome::Accepted) {
            context.events.send(self.event(now));
        }
    }

    fn event(&self, now: Timestamp) -> Event {
        let age = brief(now.after(self.created));
        let why = match self.deadline {
            Some(deadline) => format!("pod {} is {age} old and its deadline is {deadline}", self.pod.name),
            None => format!("the kubelet evicted pod {}", self.pod.name),
        };
        let (reason, regarding, note) = match (self.action, self.overruled) {
            (Action::Restart, _) => (
                EventReason::LifetimeRestart,
                &self.owner,
                format!("Restarted: {why}. Nothing needs doing unless the rollout stalls."),
            ),
            (_, Some(held)) => {
                let note = format!("Deleted under --force-after: {why}. It was held by {held}: {}.", held.advice());
                (EventReason::LifetimeForced, &self.pod, note)
            }
            _ => {
                let instead =
                    self.obstacle.map(|obstacle| format!(" No restart, because {obstacle}.")).unwrap_or_default();
                (
                    EventReason::LifetimeEviction,
                    &self.pod,
                    format!("Evicted: {why}.{instead} To keep pods longer, raise their lifetime."),
                )
            }
        };
        Event {
            reason,
            regarding: regarding.clone(),
            warning: self.action == Action::Delete,
            note,
            occasion: now.to_string(),
        }
    }
}

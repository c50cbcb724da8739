//! One action, from its reservation to the API server's answer.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use super::ledger::Permit;
use crate::decision::{Action, Decision, Refusal, Step, Verdict, Workload};
use crate::objects::{Reference, Resource};
use crate::{election::Tenure, owners::OwnerKey};

/// A decision older than this is made again instead of being sent.
pub const SHELF_LIFE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone)]
pub enum Change {
    Restart { resource: Resource<'static>, workload: Reference, resource_version: String, stamp: String },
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

/// What is said about a pod's replacement, wherever it is said.
#[derive(Debug, Clone)]
pub struct DuePod {
    pub pod: Reference,
    pub owner: Reference,
    pub created: Timestamp,
    pub deadline: Option<Timestamp>,
    pub verdict: Verdict,
}

pub struct ReservedAction {
    pub change: Change,
    pub due: DuePod,
    pub key: Arc<OwnerKey>,
    pub permit: Permit,
    pub term: u64,
    /// From the decision to the end of the reservation, in uptime.
    pub reserved: std::ops::Range<Duration>,
}

impl Change {
    pub fn of(workload: &Workload, pod: &Reference, step: Option<&Step>) -> Self {
        match (step, workload.key.kind.resource.zip(workload.facts())) {
            (Some(Step::Restart { stamp, .. }), Some((resource, facts))) => Self::Restart {
                resource,
                workload: workload.reference.clone(),
                resource_version: facts.resource_version.clone(),
                stamp: stamp.clone(),
            },
            (Some(Step::Force { .. }), _) => Self::Delete(pod.clone()),
            _ => Self::Evict(pod.clone()),
        }
    }

    pub fn target(&self) -> &Reference {
        let (Self::Restart { workload: target, .. } | Self::Evict(target) | Self::Delete(target)) = self;
        target
    }

    pub fn action(&self) -> Action {
        match self {
            Self::Restart { .. } => Action::Restart,
            Self::Evict(_) => Action::Evict,
            Self::Delete(_) => Action::Delete,
        }
    }
}

impl Outcome {
    pub fn refusal(&self) -> Option<&Refusal> {
        if let Self::Refused(refusal) | Self::Unknown(refusal) = self { Some(refusal) } else { None }
    }
}

impl DuePod {
    pub fn new(workload: &Workload, Decision { pod, verdict }: Decision) -> Self {
        let (owner, reference) =
            (workload.reference.clone(), Reference::pod(&workload.key.namespace, &pod.name, &pod.uid));
        Self { pod: reference, owner, created: pod.created, deadline: pod.deadline(), verdict }
    }
}

impl ReservedAction {
    /// How long its request may take. None if it must not be sent any more.
    pub fn timeout(&self, uptime: Duration, tenure: Option<&Tenure>) -> Option<Duration> {
        let tenure = tenure.filter(|tenure| tenure.term == self.term && !self.is_stale(uptime))?;
        self.reserved.end.min(tenure.deadline).checked_sub(uptime).filter(|left| !left.is_zero())
    }

    pub fn is_stale(&self, uptime: Duration) -> bool {
        self.reserved.start + SHELF_LIFE <= uptime
    }
}

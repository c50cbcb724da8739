//! One action, from its reservation to the API server's answer.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use super::ledger::Permit;
use crate::decision::{Action, Decision, Operated, Reason, Refusal, Step, Verdict, Workload};
use crate::objects::Reference;
use crate::{
    election::Tenure,
    owners::{OwnerKey, Trigger},
};

/// A decision older than this is made again instead of being sent.
pub const SHELF_LIFE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone)]
pub enum Change {
    Restart {
        target: Reference,
        trigger: Arc<Trigger>,
        stamp: String,
        guard: Guard,
    },
    Evict(Reference),
    Delete(Reference),
}

/// What must be as it was read, for a patch to land.
#[derive(Debug, Clone)]
pub enum Guard {
    /// Its status too, which the decision also rests on.
    Object {
        resource_version: String,
    },
    /// For a workload whose status is written all the time.
    Spec {
        generation: i64,
        has_annotations: bool,
    },
    Uid,
}

#[derive(Debug, Clone)]
pub enum Outcome {
    Accepted,
    /// The object changed or went since it was read. Nothing happened.
    Outdated,
    /// Nothing happened.
    Refused(Refusal),
    /// A webhook refused the eviction in a way that says it may move the pod by itself.
    HandedOver(Refusal),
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
    /// It is due for a certificate or `expires-at`, and not for a lifetime.
    pub expires: bool,
    pub verdict: Verdict,
    pub revision: Option<String>,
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
    /// `contended` is whether the last patch of this workload lost against another write.
    pub fn of(workload: &Workload, pod: &Reference, step: Option<&Step>, contended: bool) -> Self {
        match (
            step,
            &workload.operated,
            workload.key.kind.resource.zip(workload.facts()),
        ) {
            (
                Some(Step::Restart { stamp, .. }),
                Some(Operated {
                    resource, trigger, ..
                }),
                _,
            ) => Self::Restart {
                target: resource.clone(),
                trigger: trigger.clone(),
                stamp: stamp.clone(),
                guard: Guard::Uid,
            },
            (Some(Step::Restart { stamp, .. }), None, Some((resource, facts))) => Self::Restart {
                target: workload.reference.clone(),
                trigger: Arc::new(Trigger::rollout(resource)),
                stamp: stamp.clone(),
                guard: match contended {
                    true => Guard::Spec {
                        generation: facts.generation,
                        has_annotations: facts.has_annotations,
                    },
                    false => Guard::Object {
                        resource_version: facts.resource_version.clone(),
                    },
                },
            },
            (Some(Step::Force { .. }), ..) => Self::Delete(pod.clone()),
            _ => Self::Evict(pod.clone()),
        }
    }

    pub fn target(&self) -> &Reference {
        let (Self::Restart { target, .. } | Self::Evict(target) | Self::Delete(target)) = self;
        target
    }

    pub fn refusal(&self, reason: Reason, firm: bool, message: String) -> Refusal {
        Refusal {
            action: self.action(),
            uid: self.target().uid.clone(),
            reason,
            firm,
            message,
        }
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
        if let Self::Refused(refusal) | Self::HandedOver(refusal) | Self::Unknown(refusal) = self {
            Some(refusal)
        } else {
            None
        }
    }
}

impl DuePod {
    pub fn new(workload: &Workload, Decision { pod, verdict }: Decision) -> Self {
        let (owner, reference) = (
            workload.reference.clone(),
            Reference::pod(&workload.key.namespace, &pod.name, &pod.uid),
        );
        Self {
            pod: reference,
            owner,
            created: pod.created,
            deadline: pod.deadline(),
            expires: pod.expiry().is_some(),
            verdict,
            revision: workload.revision.clone(),
        }
    }
}

impl ReservedAction {
    /// How long its request may take. None if it must not be sent any more.
    pub fn timeout(&self, uptime: Duration, tenure: Option<&Tenure>) -> Option<Duration> {
        let tenure = tenure.filter(|tenure| tenure.term == self.term && !self.is_stale(uptime))?;
        self.reserved
            .end
            .min(tenure.deadline)
            .checked_sub(uptime)
            .filter(|left| !left.is_zero())
    }

    pub fn is_stale(&self, uptime: Duration) -> bool {
        self.reserved.start + SHELF_LIFE <= uptime
    }
}

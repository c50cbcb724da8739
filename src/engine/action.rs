//! One action, from its reservation to the API server's answer.
//!
//! A reconcile makes a [`ReservedAction`]. Its [`Change`] is the request to send, and its [`DuePod`] is what logs and
//! Events say about it. It comes back to the engine with an [`Outcome`].

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::ledger::Permit;
use crate::decision::{
    Action, Decision, Operated, Reason, Refusal, Step, Verdict, Workload, is_freed_by_force,
};
use crate::election::Tenure;
use crate::objects::Reference;
use crate::owners::{OwnerKey, Trigger};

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
    /// The whole object, with its status, on which the decision also rests.
    Object { resource_version: String },
    /// Only the spec, for a workload whose status is written all the time.
    Spec {
        generation: i64,
        has_annotations: bool,
    },
    /// Only that it is the same object, for an operator's resource.
    Uid,
}

/// How the last patch of a workload fared, which chooses the guard of the next.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Contention {
    #[default]
    None,
    LostToAnotherWrite,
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
    /// `--force-after` has ended its hold, or its strategy `report`.
    pub is_freed_by_force: bool,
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
    pub reserved: Range<Duration>,
}

impl Change {
    /// The request that carries out `step`. A pod that nothing replaces has no step, and is evicted.
    pub fn of(
        workload: &Workload,
        pod: &Reference,
        step: Option<&Step>,
        contention: Contention,
    ) -> Self {
        match step {
            Some(Step::Restart { stamp, .. }) => Self::restart(workload, stamp, contention)
                .unwrap_or_else(|| Self::Evict(pod.clone())),
            Some(Step::Force { .. }) => Self::Delete(pod.clone()),
            Some(Step::Evict { .. }) | None => Self::Evict(pod.clone()),
        }
    }

    /// None if the workload has nothing that could be patched.
    fn restart(workload: &Workload, stamp: &str, contention: Contention) -> Option<Self> {
        if let Some(Operated {
            resource, trigger, ..
        }) = &workload.operated
        {
            return Some(Self::Restart {
                target: resource.clone(),
                trigger: trigger.clone(),
                stamp: stamp.to_owned(),
                guard: Guard::Uid,
            });
        }
        let resource = workload.key.kind.resource?;
        let facts = workload.facts()?;
        let guard = match contention {
            Contention::None => Guard::Object {
                resource_version: facts.resource_version.clone(),
            },
            Contention::LostToAnotherWrite => Guard::Spec {
                generation: facts.generation,
                has_annotations: facts.has_annotations,
            },
        };
        Some(Self::Restart {
            target: workload.reference.clone(),
            trigger: Arc::new(Trigger::rollout(resource)),
            stamp: stamp.to_owned(),
            guard,
        })
    }

    pub fn target(&self) -> &Reference {
        match self {
            Self::Restart { target, .. } | Self::Evict(target) | Self::Delete(target) => target,
        }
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
        match self {
            Self::Refused(refusal) | Self::HandedOver(refusal) | Self::Unknown(refusal) => {
                Some(refusal)
            }
            Self::Accepted | Self::Outdated => None,
        }
    }
}

impl DuePod {
    pub fn new(workload: &Workload, decision: Decision, now: Timestamp) -> Self {
        let pod = decision.pod;
        Self {
            pod: Reference::pod(&workload.key.namespace, &pod.name, &pod.uid),
            owner: workload.reference.clone(),
            created: pod.created,
            deadline: pod.deadline(),
            expires: pod.expiry().is_some(),
            is_freed_by_force: is_freed_by_force(pod, now),
            verdict: decision.verdict,
            revision: workload.revision.clone(),
        }
    }
}

impl ReservedAction {
    /// How long its request may take. None if it must not be sent any more.
    pub fn timeout(&self, uptime: Duration, tenure: Option<&Tenure>) -> Option<Duration> {
        let tenure = tenure?;
        if tenure.term != self.term || self.is_stale(uptime) {
            return None;
        }
        // A request that lands after either of these could break a limit that the next leader relies on.
        let end = self.reserved.end.min(tenure.deadline);
        end.checked_sub(uptime).filter(|left| !left.is_zero())
    }

    pub fn is_stale(&self, uptime: Duration) -> bool {
        self.reserved.start + SHELF_LIFE <= uptime
    }
}

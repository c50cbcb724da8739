//! The words for what is done and why it waits. Logs, Events, metrics and JSON all use these.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Action {
    Restart,
    Evict,
    Delete,
}

impl Action {
    pub fn name_of(action: Option<Self>) -> &'static str {
        action.map_or("none", Self::name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Restart => "restart",
            Self::Evict => "evict",
            Self::Delete => "delete",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    DisruptionBudget,
    MultipleBudgets,
    Forbidden,
    ApiError,
    RolloutStalled,
    Degraded,
    StagedChange,
    ReportOnly,
    MirrorPod,
    Cooldown,
    OutsideWindow,
    RateLimited,
    RolloutInProgress,
    WaitingForReplacement,
    Terminating,
}

impl Reason {
    /// Part of a normal rotation: it passes without anybody's help.
    pub fn is_routine(self) -> bool {
        self >= Self::Cooldown
    }

    pub fn is_budget(self) -> bool {
        matches!(self, Self::DisruptionBudget | Self::MultipleBudgets)
    }

    /// The cause, and what to do about it.
    pub fn advice(self) -> &'static str {
        match self {
            Self::DisruptionBudget => {
                "a PodDisruptionBudget allows no eviction now. Add a replica or loosen the budget; \
                 for unready pods, set its unhealthyPodEvictionPolicy to AlwaysAllow"
            }
            Self::MultipleBudgets => {
                "more than one PodDisruptionBudget selects the pod, so Kubernetes refuses every eviction. \
                 Make their selectors disjoint"
            }
            Self::Forbidden => {
                "the API server forbids the request. Run pod-reaper doctor, and check admission policies"
            }
            Self::ApiError => "the request failed and will be tried again. If this lasts, check the API server",
            Self::RolloutStalled => {
                "a rollout makes no progress, so the old pods are kept. Find out why the new pods are not ready"
            }
            Self::Degraded => "the workload lacks ready pods, so no ready pod is taken down. Repair the unready ones",
            Self::StagedChange => {
                "under OnDelete the replacement would run another revision. Roll that change out, \
                 or accept it with pod-reaper/strategy: evict"
            }
            Self::ReportOnly => {
                "pod-reaper/strategy is report, or invalid. Replace the pod yourself, or set it to auto"
            }
            Self::MirrorPod => "only the kubelet can replace a static pod. Restart it on its node",
            Self::Cooldown => "the workload was renewed within --cooldown. If this repeats, lengthen the lifetime",
            Self::OutsideWindow => "the maintenance window closed. Work resumes before the deadline",
            Self::RateLimited => "it waits for its turn under the limits. If this lasts, raise them",
            Self::RolloutInProgress => "a rollout is under way",
            Self::WaitingForReplacement => "the last pod's replacement is not ready yet",
            Self::Terminating => {
                "it is being deleted. If it stays past its grace period, check its node and finalizers"
            }
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

/// The API server's answer to an action that did not go through.
#[derive(Debug, Clone, PartialEq)]
pub struct Refusal {
    pub action: Action,
    pub reason: Reason,
    /// A decision of the cluster and not passing trouble, so force may overrule it.
    pub firm: bool,
    pub message: String,
}

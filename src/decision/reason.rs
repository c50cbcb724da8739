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

/// Of several in one workload, the first is announced.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    DisruptionBudget,
    MultipleBudgets,
    Denied,
    Forbidden,
    ApiError,
    RolloutStalled,
    Degraded,
    StagedChange,
    RolloutPaused,
    NoRoom,
    Paused,
    Braked,
    CertificateNotRenewed,
    Excepted,
    Held,
    OutOfScope,
    ReportOnly,
    MirrorPod,
    Cooldown,
    OutsideWindow,
    RateLimited,
    RolloutInProgress,
    WaitingForReplacement,
    ReadingCertificate,
    Terminating,
}

/// How a reason ends.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Nature {
    /// The pod is being replaced, which is no news.
    Underway,
    /// It passes by itself.
    Waiting,
    /// The pod is on its way out, which is news only if it gets stuck.
    Leaving,
    /// Only a change to the pod ends it, which the watch reports.
    Untouchable,
    /// A person has asked for it, and it ends by itself or when they say so.
    Intended,
    /// A person has to change something in the cluster.
    Blocked,
    /// A request went wrong, which fails `--once`.
    Failed,
}

/// Whether `--force-after` overrules a reason.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Force {
    Never,
    Always,
    /// Only where the cluster or the team has clearly said so: never on passing trouble or a doubtful value.
    IfFirm,
}

pub struct Profile {
    pub nature: Nature,
    pub force: Force,
    /// The cause, and what to do about it.
    pub advice: &'static str,
}

impl Reason {
    /// Part of a normal rotation: it passes without anybody's help.
    pub fn is_routine(self) -> bool {
        matches!(
            self.profile().nature,
            Nature::Underway | Nature::Waiting | Nature::Leaving
        )
    }

    #[rustfmt::skip]
    pub fn profile(self) -> Profile {
        use {Force::*, Nature::*};
        let (nature, force, advice) = match self {
            Self::DisruptionBudget => (Blocked, IfFirm,
                "a PodDisruptionBudget allows no eviction now. Add a replica or loosen the budget; \
                 for unready pods, set its unhealthyPodEvictionPolicy to AlwaysAllow"),
            Self::MultipleBudgets => (Blocked, IfFirm,
                "more than one PodDisruptionBudget selects the pod, so Kubernetes refuses every eviction. \
                 Make their selectors disjoint"),
            Self::Denied => (Failed, IfFirm,
                "an admission policy or webhook denies the request. Exempt pod-reaper from it, unless the webhook \
                 moves the pod by itself"),
            Self::Forbidden => (Failed, IfFirm,
                "the API server forbids the request. Run pod-reaper doctor"),
            Self::ApiError => (Failed, IfFirm,
                "the request failed and will be tried again. If this lasts, check the API server"),
            Self::RolloutStalled => (Blocked, Always,
                "a rollout makes no progress, so the old pods are kept. Find out why the new pods are not ready"),
            Self::Degraded => (Blocked, Always,
                "the workload lacks ready pods, so no ready pod is taken down. Repair the unready ones"),
            Self::StagedChange => (Blocked, Always,
                "under OnDelete the replacement would run another revision. Roll that change out, \
                 or accept it with pod-reaper/strategy: evict"),
            Self::RolloutPaused => (Blocked, Always,
                "the Deployment is paused, and an eviction would leave no ready pod. Run kubectl rollout resume"),
            Self::NoRoom => (Blocked, Always,
                "a quota, its own anti-affinity or its host port leaves no room for a new pod beside the old one. Make room, \
                 or accept a gap in service with pod-reaper/strategy: evict"),
            Self::Paused => (Intended, Never, "a person has paused pod-reaper. Run pod-reaper resume"),
            Self::Excepted => (Intended, Never, "an exception in the settings covers it. That ends by itself"),
            Self::Held => (Intended, Always,
                "its team holds it with an annotation. Remove that, or wait until the hold or the hard bound ends it"),
            Self::OutOfScope => (Untouchable, Never,
                "the installation does not cover it. Widen its namespaces or its selector"),
            Self::Braked => (Blocked, Never,
                "replacements have failed in a row, so no ready pod is taken down. It passes when new pods start again"),
            Self::CertificateNotRenewed => (Blocked, Never,
                "new pods get no later expiry than the old ones, so replacing does not help. Renew the issuer's own \
                 certificate, and then restart the workload"),
            Self::ReportOnly => (Untouchable, IfFirm,
                "pod-reaper/strategy is report, or invalid. Replace the pod yourself, or set it to auto"),
            Self::MirrorPod => (Untouchable, Never,
                "only the kubelet can replace a static pod. Restart it on its node"),
            Self::Cooldown => (Waiting, Never,
                "the workload was renewed within --cooldown. If this repeats, lengthen the lifetime"),
            Self::OutsideWindow => (Waiting, Never,
                "the maintenance window closed, or a freeze began. Work resumes before the deadline"),
            Self::RateLimited => (Waiting, Never,
                "it waits for its turn under the limits. If this lasts, raise them"),
            Self::RolloutInProgress => (Underway, Never, "a rollout is under way"),
            Self::WaitingForReplacement => (Underway, Never, "the last pod's replacement is not ready yet"),
            Self::ReadingCertificate => (Underway, Never, "its certificate is read again, in case it was renewed"),
            Self::Terminating => (Leaving, Never,
                "it is being deleted. If it stays past its grace period, check its node and finalizers"),
        };
        Profile { nature, force, advice }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

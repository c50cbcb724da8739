//! What becomes of a due pod.

use super::reason::{Action, Reason};
use super::workload::Pod;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    /// A request is to be sent now. One restart serves all the pods that have this verdict.
    Act(Method),
    Hold(Method, Reason),
    /// Nothing is to be done about it, now or later.
    Leave(Reason),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Method {
    Restart,
    /// Undoes a restart of ours that has no room.
    TakeBack,
    Evict(Obstacle),
    /// By force, in spite of this reason.
    Delete(Reason),
}

/// Why a pod is evicted instead.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("the pod has finished")]
    Finished,
    #[error("no workload keeps it running")]
    NoWorkload,
    #[error("its owner has no rollouts")]
    NoRollouts,
    #[error("its strategy is evict")]
    StrategyEvict,
    #[error("a sibling has strategy report")]
    SiblingReports,
    #[error("a sibling is held or excepted")]
    SiblingHeld,
    #[error("an operator controls the workload")]
    Operated,
    #[error("the Deployment is paused")]
    Paused,
    #[error("the update strategy is OnDelete")]
    OnDelete,
    #[error("the StatefulSet has a partition")]
    Partition,
    #[error("Recreate would stop all replicas")]
    RecreateSeveral,
    #[error("a finished pod would stall Recreate")]
    RecreateLingering,
    #[error("a pod is unready or terminating")]
    Unsteady,
    #[error("a rollout could break a PodDisruptionBudget")]
    Budget,
    #[error("the pod outlived the last restart")]
    Undone,
    #[error("a new pod has no room beside the old ones")]
    NoRoom,
    #[error("an admission policy or webhook denies it")]
    Denied,
}

#[derive(Debug, Clone, Copy)]
pub struct Decision<'a> {
    pub pod: &'a Pod,
    pub verdict: Verdict,
}

impl Verdict {
    pub fn method(self) -> Option<Method> {
        if let Self::Act(method) | Self::Hold(method, _) = self {
            Some(method)
        } else {
            None
        }
    }

    pub fn action(self) -> Option<Action> {
        self.method().map(Method::action)
    }

    pub fn reason(self) -> Option<Reason> {
        if let Self::Hold(_, reason) | Self::Leave(reason) = self {
            Some(reason)
        } else {
            None
        }
    }

    pub fn obstacle(self) -> Option<Obstacle> {
        if let Some(Method::Evict(obstacle)) = self.method() {
            Some(obstacle)
        } else {
            None
        }
    }

    pub fn overruled(self) -> Option<Reason> {
        if let Some(Method::Delete(reason)) = self.method() {
            Some(reason)
        } else {
            None
        }
    }

    /// Whether it is acted on now, or only waits for a sibling that is.
    pub fn is_in_line(self) -> bool {
        matches!(
            self,
            Self::Act(_) | Self::Hold(_, Reason::WaitingForReplacement)
        )
    }

    pub fn hold(&mut self, reason: Reason) {
        *self = self
            .method()
            .map_or(Self::Leave(reason), |method| Self::Hold(method, reason));
    }
}

impl Method {
    pub fn action(self) -> Action {
        match self {
            Self::Restart | Self::TakeBack => Action::Restart,
            Self::Evict(_) => Action::Evict,
            Self::Delete(_) => Action::Delete,
        }
    }

    /// It could take down a ready pod that something is meant to replace.
    pub fn is_risky(self) -> bool {
        self.awaits_replacement() || matches!(self, Self::Delete(_))
    }

    pub fn awaits_replacement(self) -> bool {
        !matches!(
            self,
            Self::TakeBack
                | Self::Delete(_)
                | Self::Evict(Obstacle::Finished | Obstacle::NoWorkload)
        )
    }
}

/// The position and method of each decision that calls for a request of its own.
pub fn requests(decisions: &[Decision]) -> Vec<(usize, Method)> {
    let mut restarted = false;
    let request = |(position, decision): (usize, &Decision)| match decision.verdict {
        Verdict::Act(Method::Restart | Method::TakeBack)
            if std::mem::replace(&mut restarted, true) =>
        {
            None
        }
        Verdict::Act(method) => Some((position, method)),
        _ => None,
    };
    decisions.iter().enumerate().filter_map(request).collect()
}

/// Holds back one request, and the pods that would have gone with it or after it.
pub fn hold_request(
    decisions: &mut [Decision],
    (position, method): (usize, Method),
    reason: Reason,
) {
    decisions[position].verdict.hold(reason);
    if method.awaits_replacement() || method == Method::TakeBack {
        let follows = |other: Method| {
            other == method || (other.awaits_replacement() && other.action() == method.action())
        };
        let in_line = decisions
            .iter_mut()
            .map(|decision| &mut decision.verdict)
            .filter(|verdict| verdict.is_in_line());
        in_line
            .filter(|verdict| verdict.method().is_some_and(follows))
            .for_each(|verdict| verdict.hold(reason));
    }
}

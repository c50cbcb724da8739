//! The API server's answers to actions that did not go through, and which pods they hold back.

use super::reason::{Action, Nature, Reason};
use super::workload::{Pod, Workload};

/// With this many refused pods, their siblings are not tried as well.
pub const MAX_REFUSALS: usize = 8;

#[derive(Debug, Clone, PartialEq)]
pub struct Refusal {
    pub action: Action,
    /// Of the object that the request was for.
    pub uid: String,
    pub reason: Reason,
    /// A decision of the cluster and not passing trouble, so force may overrule it.
    pub firm: bool,
    pub message: String,
}

/// The refusal that this action on this pod has met, or surely would.
pub fn refusal_for<'a>(
    refusals: &'a [Refusal],
    workload: &Workload,
    pod: &Pod,
    action: Action,
) -> Option<&'a Refusal> {
    let is_alike = |refusal: &Refusal| {
        let budgets = |pod: &Pod| {
            pod.budgets
                .iter()
                .map(|budget| budget.head.name().to_owned())
                .collect::<Vec<_>>()
        };
        let refused = workload.pods.iter().find(|other| other.uid == refusal.uid);
        refused.is_some_and(|it| {
            !pod.budgets.is_empty() && budgets(it) == budgets(pod) && (pod.ready || !it.ready)
        })
    };
    let extends = |refusal: &&Refusal| match refusal.reason {
        _ if action == Action::Restart => true,
        // A policy or a webhook may mean only that one pod, such as a database's primary.
        Reason::Denied => refusals.len() >= MAX_REFUSALS,
        budget if budget.profile().nature == Nature::Blocked => {
            !pod.finished && (is_alike(refusal) || refusals.len() >= MAX_REFUSALS)
        }
        _ => true,
    };
    let same_action = || refusals.iter().filter(|refusal| refusal.action == action);
    same_action()
        .find(|refusal| refusal.uid == pod.uid)
        .or_else(|| same_action().find(extends))
}

//! The API server's answers to actions that did not go through, and which pods they hold back.

use super::pod::Pod;
use super::reason::{Action, Reason};
use super::workload::Workload;

/// With this many refused pods, their siblings are not tried as well.
pub const MAX_REFUSALS: usize = 8;

#[derive(Debug, Clone, PartialEq)]
pub struct Refusal {
    pub action: Action,
    /// The UID of the object that the request was for.
    pub uid: String,
    pub reason: Reason,
    /// It is a decision of the cluster and not passing trouble, so force may overrule it.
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
    let mut same_action = refusals.iter().filter(|refusal| refusal.action == action);
    if let Some(own) = same_action.clone().find(|refusal| refusal.uid == pod.uid) {
        return Some(own);
    }
    let many_were_refused = refusals.len() >= MAX_REFUSALS;
    same_action.find(|refusal| match refusal.reason {
        // One restart serves all pods.
        _ if action == Action::Restart => true,
        // A policy or a webhook may mean only that one pod, such as a database's primary.
        Reason::Denied => many_were_refused,
        // No budget keeps a finished pod.
        Reason::DisruptionBudget | Reason::MultipleBudgets if pod.finished => false,
        Reason::DisruptionBudget | Reason::MultipleBudgets => {
            many_were_refused || budget_would_refuse_too(refusal, workload, pod)
        }
        _ => true,
    })
}

/// A budget that keeps one pod also keeps the others under it, but it may let an unready one go.
fn budget_would_refuse_too(refusal: &Refusal, workload: &Workload, pod: &Pod) -> bool {
    let Some(refused) = workload.pods.iter().find(|other| other.uid == refusal.uid) else {
        return false;
    };
    let has_the_same_budgets =
        !pod.budgets.is_empty() && budget_names(pod).eq(budget_names(refused));
    has_the_same_budgets && (pod.ready || !refused.ready)
}

fn budget_names(pod: &Pod) -> impl Iterator<Item = &str> {
    pod.budgets.iter().map(|budget| budget.head.name())
}

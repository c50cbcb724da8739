//! What an action would lead to, for the commands that send none.

use super::{Action, Obstacle, Pod, Reason, Refusal, Situation, Verdict, Workload, decide};
use crate::objects::Kind;

/// The decision, with the Eviction API's answer worked out from the budgets.
pub fn forecast<'a>(situation: Situation<'a, '_>) -> Vec<Verdict<'a>> {
    let answer = |pod: &Pod| match &pod.budgets[..] {
        _ if pod.finished || pod.pending => None,
        [] => None,
        [budget] => (!budget.allows_eviction(pod.ready)).then_some(Reason::DisruptionBudget),
        _ => Some(Reason::MultipleBudgets),
    };
    let verdicts = decide(situation);
    let mut evictions = verdicts.iter().filter(|verdict| verdict.is_order() && verdict.action == Some(Action::Evict));
    match evictions.find_map(|verdict| answer(verdict.pod)) {
        Some(reason) => {
            let refusal = Refusal { action: Action::Evict, reason, firm: true, message: String::new() };
            decide(Situation { refusal: Some(&refusal), ..situation })
        }
        None => verdicts,
    }
}

/// Why no pod would be serving for a while, if that is so.
pub fn gap_in_service(workload: &Workload, verdict: &Verdict) -> Option<&'static str> {
    let action = verdict.action.filter(|_| verdict.obstacle != Some(Obstacle::Finished))?;
    let Some(controller) = workload.controller() else {
        return match verdict.obstacle {
            Some(Obstacle::NoWorkload) if workload.reference.kind == Kind::Job.name() => None,
            Some(Obstacle::NoWorkload) => Some("nothing replaces the pod"),
            _ => (workload.pods.len() == 1).then_some("its only pod stops first"),
        };
    };
    let stopped = if action == Action::Restart { controller.max_unavailable() } else { 1 };
    match controller.wanted {
        1 if stopped > 0 => Some("its only pod stops first"),
        wanted @ 2.. if stopped >= wanted => Some("all its pods stop at once"),
        _ => None,
    }
}

//! What an action would lead to, for the commands that send none.

use super::reason::{Action, Reason, Refusal};
use super::table::Situation;
use super::verdict::{Decision, Method, Obstacle, Verdict};
use super::workload::{Pod, Workload};
use crate::owners::BARE_POD;

/// The decisions, with the Eviction API's answer worked out from the budgets.
pub fn forecast<'a>(situation: Situation<'a, '_>) -> Vec<Decision<'a>> {
    let answer = |pod: &Pod| match &pod.budgets[..] {
        _ if pod.finished || pod.pending => None,
        [] => None,
        [budget] => (!budget.allows_eviction(pod.ready)).then_some(Reason::DisruptionBudget),
        _ => Some(Reason::MultipleBudgets),
    };
    let decisions = situation.decide();
    let mut evictions = decisions.iter().filter(|decision| matches!(decision.verdict, Verdict::Act(Method::Evict(_))));
    let Some(reason) = evictions.find_map(|decision| answer(decision.pod)) else { return decisions };
    let refusal = Refusal { action: Action::Evict, reason, firm: true, message: String::new() };
    Situation { refusal: Some(&refusal), ..situation }.decide()
}

/// Why no pod would be serving for a while, if that is so.
pub fn gap_in_service(workload: &Workload, verdict: Verdict) -> Option<&'static str> {
    let method = verdict.method().filter(|method| *method != Method::Evict(Obstacle::Finished))?;
    let Some(facts) = workload.facts() else {
        return match method {
            _ if workload.key.kind == BARE_POD => Some("nothing replaces the pod"),
            _ if !workload.key.kind.replaces_pods => None,
            Method::Evict(Obstacle::NoWorkload) => Some("nothing replaces the pod"),
            _ => (workload.pods.len() == 1).then_some("its only pod stops first"),
        };
    };
    let stopped = if method == Method::Restart { facts.max_unavailable() } else { 1 };
    match facts.wanted {
        1 if stopped > 0 => Some("its only pod stops first"),
        wanted @ 2.. if stopped >= wanted => Some("all its pods stop at once"),
        _ => None,
    }
}

//! What an action would lead to, for the commands that send none.

use jiff::Timestamp;

use super::reason::{Action, Nature, Reason};
use super::refusal::Refusal;
use super::table::{Braking, Situation};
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
    let mut refusals = Vec::new();
    loop {
        let decisions = Situation {
            refusals: &refusals,
            ..situation
        }
        .decide();
        let evictions = decisions
            .iter()
            .filter(|decision| matches!(decision.verdict, Verdict::Act(Method::Evict(_))));
        let refused =
            evictions.filter_map(|Decision { pod, .. }| Some((pod.uid.clone(), answer(pod)?)));
        let before = refusals.len();
        refusals.extend(refused.map(|(uid, reason)| Refusal {
            action: Action::Evict,
            uid,
            reason,
            firm: true,
            message: String::new(),
        }));
        if refusals.len() == before {
            return decisions;
        }
    }
}

/// The pods that fall due by `horizon`, judged as if they were due now. What passes by itself is left out, since it
/// says nothing about a later day.
pub fn preview<'a>(
    situation: Situation<'a, '_>,
    horizon: Timestamp,
) -> impl Iterator<Item = Decision<'a>> {
    let all = forecast(Situation {
        horizon,
        sibling: None,
        braking: Braking::Off,
        paused_until: None,
        ..situation
    });
    let now = situation.now;
    all.into_iter()
        .filter(move |decision| !decision.pod.is_due(now))
        .map(|decision| match decision.verdict {
            Verdict::Hold(method, reason)
                if matches!(reason.profile().nature, Nature::Underway | Nature::Waiting) =>
            {
                Decision {
                    verdict: Verdict::Act(method),
                    ..decision
                }
            }
            _ => decision,
        })
}

/// Why no pod would be serving for a while, if that is so.
pub fn gap_in_service(workload: &Workload, verdict: Verdict) -> Option<&'static str> {
    let method = verdict
        .method()
        .filter(|method| *method != Method::Evict(Obstacle::Finished))?;
    if method == Method::TakeBack || (method == Method::Restart && workload.operated.is_some()) {
        return None;
    }
    let Some(facts) = workload.facts() else {
        return match method {
            _ if workload.key.kind == BARE_POD => Some("nothing replaces the pod"),
            _ if !workload.key.kind.replaces_pods => None,
            Method::Evict(Obstacle::NoWorkload)
                if workload.pods.iter().any(|pod| pod.runs_once) =>
            {
                None
            }
            Method::Evict(Obstacle::NoWorkload) => Some("nothing replaces the pod"),
            _ => (workload.pods.len() == 1).then_some("its only pod stops first"),
        };
    };
    let stopped = if method == Method::Restart {
        facts.max_unavailable()
    } else {
        1
    };
    match facts.wanted {
        1 if stopped > 0 => Some("its only pod stops first"),
        wanted @ 2.. if stopped >= wanted => Some("all its pods stop at once"),
        _ => None,
    }
}

//! Checks that keep one workload serving, whether or not it has a PodDisruptionBudget.

use super::case::{Case, Hold};
use crate::decision::impact::Impact;
use crate::decision::pod::Pod;
use crate::decision::reason::Reason;
use crate::decision::verdict::{Method, Obstacle};
use crate::lifetime::Strategy;
use crate::owners::Update;

/// Under `OnDelete` an eviction would roll out a template that its team has only staged.
pub fn staged_change(case: &Case) -> Option<Hold> {
    let facts = case.situation.workload.facts()?;
    let is_staged = facts.update == Update::OnDelete && case.pod.outdated;
    let team_accepts_it = case.pod.lifetime.strategy == Strategy::Evict;
    Hold::when(is_staged && !team_accepts_it, Reason::StagedChange)
}

/// Without this, evicting one pod after another would empty a workload whose new pods do not start.
pub fn degraded(case: &Case) -> Option<Hold> {
    let situation = case.situation;
    // An unknown kind does not say how many pods it wants, so only our history shows that one is missing.
    let misses_a_successor =
        situation.workload.has_unknown_owner() && situation.history.awaited_ready().is_some();
    if !case.pod.ready || (case.is_whole && !misses_a_successor) {
        return None;
    }
    // Replacing an unready sibling is the repair.
    let is_being_repaired = case.granted.is_some();
    // Force overrules `Degraded`, so that reason must not stand for a wait that ends by itself.
    let only_awaits_an_exit = !misses_a_successor && awaits_only_exits(case);
    if is_being_repaired || only_awaits_an_exit {
        return Some(Hold::new(Reason::WaitingForReplacement));
    }
    Some(Hold::new(Reason::Degraded))
}

/// An owner of an unknown kind counts as whole only once its terminating pods are gone.
fn awaits_only_exits(case: &Case) -> bool {
    let workload = case.situation.workload;
    let is_fine = |pod: &Pod| {
        let is_leaving = pod.is_terminating() && !pod.is_stuck(case.situation.now);
        pod.ready || pod.finished || pod.runs_once || is_leaving
    };
    workload.has_unknown_owner() && workload.pods.iter().all(is_fine)
}

/// After a failure the old pods are the only good ones, even if a `kubectl rollout undo` has made the workload whole.
/// Only another restart, now and then, finds out whether new pods start.
pub fn last_replacement_failed(case: &Case) -> Option<Hold> {
    let failure = case.situation.history.failure()?;
    match (case.method, case.impact) {
        (_, Impact::Harmless) => None,
        (Method::Evict(_), _) | (_, Impact::Gap) => Some(Hold::new(Reason::RolloutStalled)),
        _ => match failure.retry_at {
            Some(time) => Hold::until(time, case.situation.now, Reason::RolloutStalled),
            None => Some(Hold::new(Reason::RolloutStalled)),
        },
    }
}

/// A restart would have kept this workload serving. Where that is barred for now, a gap is not the next best thing.
pub fn last_ready_pod(case: &Case) -> Option<Hold> {
    let workload = case.situation.workload;
    let others_are_ready = workload.ready() > u32::from(case.pod.ready);
    if others_are_ready {
        return None;
    }
    if workload.facts().is_some_and(|facts| facts.paused) {
        return Some(Hold::new(Reason::RolloutPaused));
    }
    match case.method {
        Method::Evict(Obstacle::NoRoom) if case.pod.ready => Some(Hold::new(Reason::NoRoom)),
        Method::Evict(Obstacle::Denied) => Some(Hold::new(Reason::Denied)),
        _ => None,
    }
}

/// The API server has refused this request, for a PodDisruptionBudget among others. A dry run finds out when that ends.
pub fn refused(case: &Case) -> Option<Hold> {
    let reason = case.situation.refusal(case.pod, case.method.action())?;
    Some(Hold::new(reason))
}

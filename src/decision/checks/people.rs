//! Checks for what people have asked for: exceptions, strategy `report`, holds and pauses.

use jiff::Timestamp;

use super::case::{Case, Hold};
use crate::decision::pod::Pod;
use crate::decision::reason::Reason;
use crate::lifetime::Strategy;

/// An exception outranks force, since someone has approved it.
pub fn excepted(pod: &Pod, time: Timestamp) -> Option<Hold> {
    if pod.is_terminating() {
        return None;
    }
    let exception = pod.lifetime.exception.as_ref()?;
    Hold::until(exception.until, time, Reason::Excepted)
}

pub fn report_only(pod: &Pod, time: Timestamp) -> Option<Hold> {
    match pod.lifetime.strategy {
        Strategy::Report => Hold::until(force_at(pod), time, Reason::ReportOnly),
        // A doubtful value never leads to an action, not even by force.
        Strategy::Invalid => Some(Hold::new(Reason::ReportOnly)),
        Strategy::Auto | Strategy::Restart | Strategy::Evict => None,
    }
}

pub fn held(pod: &Pod, time: Timestamp) -> Option<Hold> {
    if pod.finished {
        return None;
    }
    let end = pod.lifetime.held_until?.min(force_at(pod));
    Hold::until(end, time, Reason::Held)
}

pub fn paused(case: &Case) -> Option<Hold> {
    let goes_at = case.pod.goes_at(case.situation.now);
    Hold::until(case.situation.paused_until?, goes_at, Reason::Paused)
}

/// Whether a hold or strategy `report` would still keep the pod, had `--force-after` not ended it.
pub fn is_freed_by_force(pod: &Pod, now: Timestamp) -> bool {
    let is_held = !pod.finished && pod.lifetime.is_held_at(now);
    let only_reports = pod.lifetime.strategy == Strategy::Report;
    force_at(pod) <= now && (is_held || only_reports)
}

/// Force ends a hold or a `report`. The pod then goes as any other does, by a restart or an eviction if one works.
fn force_at(pod: &Pod) -> Timestamp {
    pod.force_at().unwrap_or(Timestamp::MAX)
}

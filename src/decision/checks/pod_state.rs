//! Checks for pods that no request of ours can or may replace.

use super::case::{Case, Hold};
use crate::decision::reason::Reason;
use crate::lifetime::PodLifetime;
use crate::objects::Object;

/// Only a report sees such a pod, since its scope may be wider than the installation's.
pub fn out_of_scope(case: &Case) -> Option<Hold> {
    Hold::when(case.pod.lifetime.out_of_reach, Reason::OutOfScope)
}

/// Deleting the mirror of a static pod leaves the pod itself running.
pub fn mirror_pod(case: &Case) -> Option<Hold> {
    Hold::when(case.pod.mirror, Reason::MirrorPod)
}

pub fn terminating(case: &Case) -> Option<Hold> {
    let is_leaving = case.pod.is_terminating() || case.situation.workload.terminating;
    Hold::when(is_leaving, Reason::Terminating)
}

/// What a pod's metadata alone tells of the first checks. The engine spends no turn on such a pod.
pub fn untouchable(pod: &Object, lifetime: &PodLifetime) -> Option<Reason> {
    if lifetime.out_of_reach {
        Some(Reason::OutOfScope)
    } else if pod.is_mirror() {
        Some(Reason::MirrorPod)
    } else if pod.gone_by().is_some() {
        Some(Reason::Terminating)
    } else if lifetime.strategy.only_reports() {
        Some(Reason::ReportOnly)
    } else {
        None
    }
}

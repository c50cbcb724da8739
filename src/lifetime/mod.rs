//! From annotations and policies to a deadline.

pub mod annotations;
pub mod duration;
mod expiry;
pub mod selector;
#[cfg(test)]
mod tests;
pub mod window;

use std::{ops::Range, time::Duration};

pub use annotations::{Problem, Strategy};
use jiff::Timestamp;
use kube::core::{Selector, SelectorExt};

use self::{annotations::Stated, window::Window};
use crate::objects::{Labels, Object};
use crate::{text::fingerprint, time::Moment};

#[derive(Debug, Clone, Default)]
pub struct Rules {
    pub scope: Scope,
    pub reap_evicted: bool,
    pub lead_time: Duration,
    pub jitter: Duration,
    pub force_after: Option<Duration>,
    pub policies: Vec<Policy>,
}

#[derive(Debug, Clone, Default)]
pub struct Scope {
    /// Empty for all.
    pub namespaces: Vec<String>,
    pub excluded: Vec<String>,
    pub selector: Selector,
}

#[derive(Debug, Clone, Default)]
pub struct Policy {
    pub name: String,
    pub namespaces: Vec<String>,
    pub namespace_selector: Selector,
    pub selector: Selector,
    pub lifetime: Option<Duration>,
    pub max_lifetime: Option<Duration>,
    pub lead_time: Option<Duration>,
    pub jitter: Option<Duration>,
    pub force_after: Option<Duration>,
    pub windows: Vec<Window>,
}

/// What the rules mean for one pod.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PodLifetime {
    pub in_scope: bool,
    pub timing: Option<Timing>,
    pub strategy: Strategy,
    pub problems: Vec<Problem>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Timing {
    pub due: Timestamp,
    /// None for a pod that is due only because the kubelet evicted it.
    pub deadline: Option<Timestamp>,
    /// From the close of the window until the pod would have been due without one.
    pub closed_window: Option<Range<Timestamp>>,
    pub force_at: Option<Timestamp>,
}

impl Scope {
    /// What to list or watch: each named namespace, or `None` for the whole cluster.
    pub fn parts(&self) -> Vec<Option<String>> {
        if self.namespaces.is_empty() {
            return vec![None];
        }
        self.namespaces.iter().filter(|name| !self.excluded.contains(name)).cloned().map(Some).collect()
    }

    pub fn contains(&self, pod: &Object) -> bool {
        let is_its = |name: &String| name == pod.namespace();
        (self.namespaces.is_empty() || self.namespaces.iter().any(is_its))
            && !self.excluded.iter().any(is_its)
            && self.selector.matches(pod.labels())
    }
}

impl Policy {
    fn covers(&self, pod: &Object, namespace_labels: &Labels) -> bool {
        (self.namespaces.is_empty() || self.namespaces.iter().any(|name| name == pod.namespace()))
            && self.namespace_selector.matches(namespace_labels)
            && self.selector.matches(pod.labels())
    }
}

impl Rules {
    pub fn needs_namespace_labels(&self) -> bool {
        self.policies.iter().any(|policy| !policy.namespace_selector.selects_all())
    }

    pub fn may_force(&self) -> bool {
        self.force_after.is_some() || self.policies.iter().any(|policy| policy.force_after.is_some())
    }

    pub fn lifetime_of(&self, pod: &Object, namespace_labels: &Labels, expiry_in_template: bool) -> PodLifetime {
        let Some(created) = pod.created() else { return PodLifetime::default() };
        let stated = Stated::read(pod.annotations(), pod.labels(), created, expiry_in_template);
        if !self.scope.contains(pod) {
            // Its strategy still counts: a restart for a sibling would replace it too.
            return PodLifetime { strategy: stated.strategy, ..PodLifetime::default() };
        }
        let no_policy = Policy::default();
        let policy = self.policies.iter().find(|policy| policy.covers(pod, namespace_labels)).unwrap_or(&no_policy);
        let mut timing = self.timing(pod, created, &stated, policy);
        if self.reap_evicted && pod.was_evicted_by_kubelet() {
            let deadline = timing.and_then(|timing| timing.deadline);
            timing = Some(Timing { due: created, deadline, closed_window: None, force_at: None });
        }
        PodLifetime { in_scope: true, timing, strategy: stated.strategy, problems: stated.problems }
    }

    fn timing(&self, pod: &Object, created: Timestamp, stated: &Stated, policy: &Policy) -> Option<Timing> {
        let lifetime =
            if pod.annotations().contains_key(annotations::LIFETIME) { stated.lifetime } else { policy.lifetime };
        let ends = [lifetime, policy.max_lifetime].into_iter().flatten().map(|span| created.plus(span));
        let deadline = ends.chain(stated.expires_at).min()?;

        let half_life = deadline.minus(deadline.after(created) / 2);
        let lead_time = stated.lead_time.or(policy.lead_time).unwrap_or(self.lead_time);
        let jitter = share_of(policy.jitter.unwrap_or(self.jitter), pod);
        let unwindowed = deadline.minus(lead_time).minus(jitter).max(half_life);
        let window = window::last_before(&policy.windows, unwindowed).filter(|window| window.start >= half_life);
        Some(Timing {
            due: window.as_ref().map_or(unwindowed, |window| window.start),
            deadline: Some(deadline),
            closed_window: window.map(|window| window.end..unwindowed),
            force_at: policy.force_after.or(self.force_after).map(|after| deadline.plus(after)),
        })
    }
}

/// The same for every pod of a workload, across its revisions and on every replica of the reaper.
fn share_of(jitter: Duration, pod: &Object) -> Duration {
    if jitter.is_zero() {
        return jitter;
    }
    let owner = pod.controller().map_or(pod.name(), |owner| &owner.name);
    let revision = pod.labels().get("pod-template-hash");
    let workload = revision.and_then(|hash| owner.strip_suffix(hash.as_str())).unwrap_or(owner);
    Duration::from_millis(fingerprint(&[pod.namespace(), workload]) % (jitter.as_millis() as u64 + 1))
}

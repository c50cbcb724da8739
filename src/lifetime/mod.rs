//! From annotations and policies to a deadline.

pub mod annotations;
pub mod certificate;
pub mod duration;
mod expiry;
pub mod selector;
#[cfg(test)]
mod tests;
mod timing;
pub mod window;

use std::time::Duration;

pub use annotations::{Problem, Strategy};
pub use certificate::CertificateSource;
use jiff::Timestamp;
use kube::core::{Selector, SelectorExt};

pub use timing::Timing;

use self::{annotations::Stated, timing::Derivation, window::Window};
use crate::objects::{Labels, Object};

#[derive(Debug, Clone, Default)]
pub struct Rules {
    pub scope: Scope,
    pub reap_evicted: bool,
    pub read_certificates: bool,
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
    pub certificate: Option<CertificateSource>,
}

/// What the rules mean for one pod.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PodLifetime {
    pub in_scope: bool,
    pub timing: Option<Timing>,
    pub strategy: Strategy,
    pub certificate: Certificate,
    pub problems: Vec<Problem>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Certificate {
    pub source: Option<CertificateSource>,
    /// As the leader has recorded it on the pod.
    pub expiry: Option<Timestamp>,
    /// What the pod's team has guessed.
    pub stated_lifetime: Option<Duration>,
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
        let mut timing = Derivation::new(self, policy, pod, &stated).timing;
        if self.reap_evicted && pod.was_evicted_by_kubelet() {
            timing = Some(Timing { deadline: timing.and_then(|timing| timing.deadline), ..Timing::at(created) });
        }
        let is_stated = pod.annotations().contains_key(annotations::CERTIFICATE);
        let certificate = Certificate {
            source: if is_stated { stated.certificate.clone() } else { policy.certificate.clone() },
            expiry: stated.certificate_expiry,
            stated_lifetime: stated.lifetime,
        };
        PodLifetime { in_scope: true, timing, certificate, strategy: stated.strategy, problems: stated.problems }
    }
}

//! From the sources of a pod's deadline to the time at which it is due.

use std::{ops::Range, time::Duration};

use jiff::Timestamp;

use super::annotations::{LIFETIME, Stated};
use super::{Policy, Rules, window};
use crate::{objects::Object, text::fingerprint, time::Moment};

#[derive(Debug, Clone, PartialEq)]
pub struct Timing {
    pub due: Timestamp,
    /// None for a pod that is due only because the kubelet evicted it.
    pub deadline: Option<Timestamp>,
    /// The certificate's expiry or `expires-at`, if that makes it due. Only a new certificate can move it.
    pub expiry: Option<Timestamp>,
    /// From the close of the window until the pod would have been due without one.
    pub closed_window: Option<Range<Timestamp>>,
    pub force_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Origin {
    Lifetime,
    PolicyLifetime,
    MaxLifetime,
    ExpiresAt,
    Certificate,
}

pub struct Derivation {
    pub timing: Option<Timing>,
}

impl Timing {
    pub fn at(time: Timestamp) -> Self {
        Self { due: time, deadline: Some(time), expiry: None, closed_window: None, force_at: None }
    }
}

impl Derivation {
    pub fn new(rules: &Rules, policy: &Policy, pod: &Object, stated: &Stated) -> Self {
        let created = pod.created().unwrap_or_default();
        let after = |span: Option<Duration>| span.map(|span| created.plus(span));
        let ends = [
            (Origin::Certificate, stated.certificate_expiry),
            (Origin::ExpiresAt, stated.expires_at),
            (Origin::Lifetime, after(stated.lifetime)),
            (Origin::PolicyLifetime, after(policy.lifetime).filter(|_| !pod.annotations().contains_key(LIFETIME))),
            (Origin::MaxLifetime, after(policy.max_lifetime)),
        ];
        let ends = || ends.into_iter().filter_map(|(origin, end)| Some((origin, end?)));
        let lead_time = stated.lead_time.or(policy.lead_time).or(Some(rules.lead_time).filter(|it| !it.is_zero()));
        let led = |(origin, end): &(Origin, Timestamp)| {
            let unset = if *origin == Origin::Certificate { end.after(created) / 10 } else { Duration::ZERO };
            end.minus(lead_time.unwrap_or(unset))
        };
        let timing = ends().min_by_key(led).zip(ends().map(|(_, end)| end).min()).map(|(first, deadline)| {
            let half_life = deadline.minus(deadline.after(created) / 2);
            let unwindowed = led(&first).minus(share_of(policy.jitter.unwrap_or(rules.jitter), pod)).max(half_life);
            let window = window::last_before(&policy.windows, unwindowed).filter(|window| window.start >= half_life);
            Timing {
                due: window.as_ref().map_or(unwindowed, |window| window.start),
                deadline: Some(deadline),
                expiry: matches!(first.0, Origin::Certificate | Origin::ExpiresAt).then_some(first.1),
                closed_window: window.map(|window| window.end..unwindowed),
                force_at: policy.force_after.or(rules.force_after).map(|after| deadline.plus(after)),
            }
        });
        Self { timing }
    }
}

/// The same for every pod of a workload, across its revisions and on every replica of the reaper.
pub fn share_of(jitter: Duration, pod: &Object) -> Duration {
    if jitter.is_zero() {
        return jitter;
    }
    let owner = pod.controller().map_or(pod.name(), |owner| &owner.name);
    let revision = pod.labels().get("pod-template-hash");
    let workload = revision.and_then(|hash| owner.strip_suffix(hash.as_str())).unwrap_or(owner);
    Duration::from_millis(fingerprint(&[pod.namespace(), workload]) % (jitter.as_millis() as u64 + 1))
}

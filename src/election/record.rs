//! The Lease, with client-go's meaning of each field. Fields that we do not know are kept.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::HolderPod;
use crate::time::Moment;

pub const LEDGER: &str = "pod-reaper/ledger";
pub const BRAKE: &str = "pod-reaper/brake";
pub const DAMAGE: &str = "pod-reaper/damage";
pub const PAUSE: &str = "pod-reaper/pause";
const HOLDER_POD: &str = "pod-reaper/holder-pod";

/// It names the claim that it belongs to, because other candidates keep an annotation when they take over.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct HolderPodAnnotation {
    holder_identity: String,
    acquire_time: String,
    pod: HolderPod,
}

/// What one leader leaves for the next, each in an annotation.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct StoredState {
    /// None on a first installation.
    pub ledger: Option<String>,
    pub brake: Option<String>,
    pub damage: Option<String>,
    /// No leader writes this one.
    pub pause: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    annotations: BTreeMap<String, String>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    holder_identity: Option<String>,
    lease_duration_seconds: Option<i32>,
    pub acquire_time: Option<String>,
    pub renew_time: Option<String>,
    lease_transitions: Option<i32>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

impl Record {
    pub fn holder(&self) -> Option<&str> {
        self.spec
            .holder_identity
            .as_deref()
            .filter(|holder| !holder.is_empty())
    }

    pub fn holder_pod(&self) -> Option<HolderPod> {
        let HolderPodAnnotation {
            holder_identity,
            acquire_time,
            pod,
        } = serde_json::from_str(self.annotation(HOLDER_POD)?).ok()?;
        let is_current =
            self.holder() == Some(&holder_identity) && self.spec.acquire_time == Some(acquire_time);
        (is_current && pod.is_sound()).then_some(pod)
    }

    pub fn duration(&self) -> Option<Duration> {
        u64::try_from(self.spec.lease_duration_seconds?)
            .ok()
            .map(Duration::from_secs)
    }

    /// Since its last renewal. For reports only: the election compares no wall times.
    pub fn age(&self, now: Timestamp) -> Option<Duration> {
        self.spec
            .renew_time
            .as_ref()?
            .parse()
            .ok()
            .map(|renewed| now.after(renewed))
    }

    pub fn live_holder(&self, now: Timestamp) -> Option<&str> {
        self.holder().filter(|_| {
            self.age(now)
                .zip(self.duration())
                .is_some_and(|(age, duration)| age <= duration)
        })
    }

    pub fn stored_state(&self) -> StoredState {
        let text = |key| self.annotation(key).map(str::to_owned);
        StoredState {
            ledger: text(LEDGER),
            brake: text(BRAKE),
            damage: text(DAMAGE),
            pause: text(PAUSE),
        }
    }

    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    pub fn annotate(&mut self, key: &str, value: Option<&str>) {
        match value {
            Some(value) => self
                .metadata
                .annotations
                .insert(key.to_owned(), value.to_owned()),
            None => self.metadata.annotations.remove(key),
        };
    }

    pub(super) fn take_over(&mut self, identity: &str, now: Timestamp) {
        let is_new = self.metadata.uid.is_empty();
        self.spec.lease_transitions = Some(
            self.spec
                .lease_transitions
                .unwrap_or(0)
                .saturating_add(i32::from(!is_new)),
        );
        self.spec.holder_identity = Some(identity.to_owned());
        self.spec.acquire_time = Some(micro_time(now));
        self.annotate(HOLDER_POD, None);
    }

    pub(super) fn set_holder_pod(&mut self, pod: HolderPod) {
        let [holder_identity, acquire_time] = [&self.spec.holder_identity, &self.spec.acquire_time]
            .map(|field| field.clone().unwrap_or_default());
        let text = serde_json::to_string(&HolderPodAnnotation {
            holder_identity,
            acquire_time,
            pod,
        })
        .ok();
        self.annotate(HOLDER_POD, text.as_deref());
    }

    pub(super) fn renew(&mut self, duration: Duration, now: Timestamp) {
        let seconds = duration.as_nanos().div_ceil(1_000_000_000);
        self.spec.lease_duration_seconds = Some(i32::try_from(seconds).unwrap_or(i32::MAX));
        self.spec.renew_time = Some(micro_time(now));
    }

    /// The API server rejects a duration of 0.
    pub(super) fn release(&mut self, now: Timestamp) {
        self.spec.holder_identity = Some(String::new());
        self.spec.acquire_time = Some(micro_time(now));
        self.annotate(HOLDER_POD, None);
        self.renew(Duration::from_secs(1), now);
    }
}

fn micro_time(time: Timestamp) -> String {
    format!("{time:.6}")
}

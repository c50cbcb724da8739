//! Where the pods that have a certificate are kept.
//!
//! A first leader has yet to look up all of them, so a pod whose job is untried is packed to half the size: it keeps
//! its name, and shares the rest with its siblings. Callers see no difference, since `remove` unpacks it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::job::{Job, Stage};
use crate::engine::interned::Interned;
use crate::engine::listing::{Epoch, FinishedList};
use crate::engine::pod_name::PodId;
use crate::lifetime::CertificateSource;

#[derive(Default)]
pub struct Store {
    unpacked: BTreeMap<PodId, CertifiedPod>,
    packed: BTreeMap<PodId, PackedPod>,
    shared: Interned<Shared>,
}

pub struct CertifiedPod {
    pub namespace: Arc<str>,
    pub last_seen: Epoch,
    /// The expiry in the pod's annotation.
    pub recorded: Option<Timestamp>,
    /// None while there is nothing to look up.
    pub job: Option<Box<Job>>,
}

/// What the gauges need to know of a pod.
pub struct RunningPod<'a> {
    pub namespace: &'a str,
    pub recorded: Option<Timestamp>,
}

struct PackedPod {
    name_and_uid: Box<str>,
    shared: Arc<Shared>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Shared {
    namespace: Arc<str>,
    last_seen: Epoch,
    source: Arc<CertificateSource>,
    stated_lifetime: Option<Duration>,
}

impl Store {
    pub fn insert(&mut self, id: PodId, pod: CertifiedPod) {
        match pod.job {
            Some(job) if job.is_untried() && pod.recorded.is_none() => {
                let shared = Shared {
                    namespace: pod.namespace,
                    last_seen: pod.last_seen,
                    source: job.source,
                    stated_lifetime: job.stated_lifetime,
                };
                let packed = PackedPod {
                    name_and_uid: job.name_and_uid,
                    shared: self.shared.get_or(&shared, || Arc::new(shared.clone())),
                };
                self.packed.insert(id, packed);
            }
            _ => {
                self.unpacked.insert(id, pod);
            }
        }
    }

    pub fn remove(&mut self, id: PodId) -> Option<CertifiedPod> {
        let Some(PackedPod {
            name_and_uid,
            shared,
        }) = self.packed.remove(&id)
        else {
            return self.unpacked.remove(&id);
        };
        let job = Job::new(name_and_uid, shared.source.clone(), shared.stated_lifetime);
        Some(CertifiedPod {
            namespace: shared.namespace.clone(),
            last_seen: shared.last_seen,
            recorded: None,
            job: Some(Box::new(job)),
        })
    }

    pub fn missed_by(&self, list: &FinishedList) -> Vec<PodId> {
        let mut missed = Vec::new();
        for (id, pod) in &self.unpacked {
            if list.missed(&pod.namespace, pod.last_seen) {
                missed.push(*id);
            }
        }
        for (id, pod) in &self.packed {
            if list.missed(&pod.shared.namespace, pod.shared.last_seen) {
                missed.push(*id);
            }
        }
        missed
    }

    pub fn running_pods(&self) -> impl Iterator<Item = RunningPod<'_>> {
        let unpacked = self
            .unpacked
            .values()
            .filter(|pod| !pod.has_ended())
            .map(|pod| RunningPod {
                namespace: &pod.namespace,
                recorded: pod.recorded,
            });
        let packed = self.packed.values().map(|pod| RunningPod {
            namespace: &pod.shared.namespace,
            recorded: None,
        });
        unpacked.chain(packed)
    }
}

impl CertifiedPod {
    fn has_ended(&self) -> bool {
        self.job
            .as_ref()
            .is_some_and(|job| job.stage == Stage::Ended)
    }
}

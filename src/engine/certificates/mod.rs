//! The pods that have a certificate: its recorded expiry, or when to look it up.
//!
//! The `store` holds each pod, with its `job` if there is something to look up. A job that waits also stands in a
//! `queue`. To keep the two in step, a pod is only ever changed between `take` and `put`.

mod job;
mod lookup;
mod queue;
mod store;

use std::sync::Arc;

use jiff::Timestamp;

pub use lookup::{Answer, CertificateNews, Lookup};

use self::job::{Job, Stage, join_name_and_uid};
use self::queue::LookupQueue;
use self::store::{CertifiedPod, RunningPod, Store};
use super::interned::Interned;
use super::listing::{Epoch, FinishedList};
use super::pod_name::{PodId, PodName, pod_id};
use crate::decision::{Pod, Workload};
use crate::lifetime::{Certificate, CertificateSource};
use crate::objects::Reference;
use crate::owners::OwnerKey;

#[derive(Default)]
pub struct Certificates {
    store: Store,
    first_lookups: LookupQueue,
    /// A replacement waits for each of these, so they do not queue behind the first lookups.
    of_due_pods: LookupQueue,
    sources: Interned<CertificateSource>,
    namespaces: Interned<str>,
}

/// Which lookups may start.
#[derive(Clone, Copy, PartialEq)]
pub enum Lookups {
    All,
    OfDuePods,
}

impl Certificates {
    /// Takes in a pod from the watch.
    pub fn apply(&mut self, name: PodName, certificate: &Certificate, epoch: Epoch) {
        let mut job = self
            .take(name.id)
            .and_then(|before| surviving_job(before, certificate));
        if let Some(job) = &mut job {
            job.pod_changed();
        } else if let Some(source) = &certificate.source
            && certificate.expiry.is_none()
        {
            let source = self.intern_source(source);
            let first = Job::new(join_name_and_uid(name), source, certificate.stated_lifetime);
            job = Some(Box::new(first));
        }
        let pod = CertifiedPod {
            namespace: self.namespaces.text(name.namespace),
            last_seen: epoch,
            recorded: certificate.expiry,
            job,
        };
        self.put(name.id, pod);
    }

    pub fn remove(&mut self, id: PodId) {
        self.take(id);
    }

    pub fn missed_by(&self, list: &FinishedList) -> Vec<PodId> {
        self.store.missed_by(list)
    }

    /// Has each pod that its certificate makes due looked up again, and marks those that must wait for the answer.
    pub fn recheck_due_pods(
        &mut self,
        key: &Arc<OwnerKey>,
        workload: &mut Workload,
        now: Timestamp,
    ) {
        for pod in &mut workload.pods {
            if pod.is_live() && pod.is_due(now) {
                pod.awaits_lookup = self.recheck(key, pod, now);
            }
        }
    }

    /// Returns whether the pod must wait for a lookup.
    fn recheck(&mut self, key: &Arc<OwnerKey>, pod: &Pod, now: Timestamp) -> bool {
        let certificate = &pod.lifetime.certificate;
        let (Some(source), Some(recorded)) = (&certificate.source, certificate.expiry) else {
            return false;
        };
        let is_due_for_its_certificate = pod.expiry() == Some(recorded);
        if !is_due_for_its_certificate {
            return false;
        }
        let name = PodName::new(&key.namespace, &pod.name, &pod.uid);
        let Some(mut certified) = self.take(name.id) else {
            return false;
        };
        let job = certified.job.get_or_insert_with(|| {
            let source = self.intern_source(source);
            Box::new(Job::new(join_name_and_uid(name), source, None))
        });
        let due = pod.timing().map_or(now, |timing| timing.due);
        job.waiting = Some(key.clone());
        job.refresh(due, now);
        let must_wait = !job.confirms(recorded, due, now);
        self.put(name.id, certified);
        must_wait
    }

    pub fn start_next(&mut self, allowed: Lookups, now: Timestamp) -> Option<Lookup> {
        let id = match self.of_due_pods.next(now) {
            Some(id) => id,
            None if allowed == Lookups::All => self.first_lookups.next(now)?,
            None => return None,
        };
        let mut pod = self.take(id)?;
        let job = pod.job.as_mut()?;
        job.stage = Stage::Running { pod_changed: false };
        let (name, uid) = job.name_and_uid.split_once('/')?;
        let lookup = Lookup {
            pod: Reference::pod(&pod.namespace, name, uid),
            source: CertificateSource::clone(&job.source),
            waiting: job.waiting.clone(),
        };
        self.queue_for(lookup.waiting.as_deref())
            .started(&pod.namespace);
        self.put(id, pod);
        Some(lookup)
    }

    pub fn answered(
        &mut self,
        lookup: &Lookup,
        answer: Answer,
        now: Timestamp,
    ) -> Option<CertificateNews> {
        let namespace = self.namespaces.text(&lookup.pod.namespace);
        self.queue_for(lookup.waiting.as_deref())
            .finished(&namespace);

        let id = pod_id(&lookup.pod.uid);
        let mut pod = self.take(id)?;
        let mut news = None;
        if let Some(job) = &mut pod.job {
            // A job that is not running has replaced the one that asked, because the pod names another source now.
            if job.is_running() {
                news = job.answered(answer, pod.recorded, now);
            }
            let record_is_back_already = pod.recorded.is_some() && job.waiting.is_none();
            if record_is_back_already {
                pod.job = None;
            }
        }
        self.put(id, pod);
        news
    }

    pub fn next_wakeup(&self, now: Timestamp) -> Option<Timestamp> {
        let times = [
            self.first_lookups.next_wakeup(now),
            self.of_due_pods.next_wakeup(now),
        ];
        times.into_iter().flatten().min()
    }

    /// For `--once`: whether a lookup runs, or could start now.
    pub fn is_busy(&self, now: Timestamp) -> bool {
        self.first_lookups.is_busy(now) || self.of_due_pods.is_busy(now)
    }

    pub fn running_pods(&self) -> impl Iterator<Item = RunningPod<'_>> {
        self.store.running_pods()
    }

    fn take(&mut self, id: PodId) -> Option<CertifiedPod> {
        let pod = self.store.remove(id)?;
        if let Some(job) = &pod.job {
            self.queue_for(job.waiting.as_deref())
                .remove(&pod.namespace, id, job.stage);
        }
        Some(pod)
    }

    fn put(&mut self, id: PodId, pod: CertifiedPod) {
        if let Some(job) = &pod.job {
            self.queue_for(job.waiting.as_deref())
                .insert(&pod.namespace, id, job.stage);
        }
        self.store.insert(id, pod);
    }

    fn queue_for(&mut self, waiting_workload: Option<&OwnerKey>) -> &mut LookupQueue {
        match waiting_workload {
            Some(_) => &mut self.of_due_pods,
            None => &mut self.first_lookups,
        }
    }

    fn intern_source(&mut self, source: &CertificateSource) -> Arc<CertificateSource> {
        self.sources.get_or(source, || Arc::new(source.clone()))
    }
}

/// A job ends when the pod names another source or gets a new record. A running one stays to take its answer.
fn surviving_job(before: CertifiedPod, certificate: &Certificate) -> Option<Box<Job>> {
    let job = before.job?;
    let has_same_source = certificate.source.as_ref() == Some(&*job.source);
    let has_same_record = before.recorded == certificate.expiry;
    let survives = has_same_source && (has_same_record || job.is_running());
    survives.then_some(job)
}

//! The pods that have a certificate: its recorded expiry, or when to look it up.

mod holders;
mod job;

use std::collections::{BTreeMap, BTreeSet};
use std::{sync::Arc, time::Duration};

use holders::{Holder, Holders};
use jiff::Timestamp;
use job::{Job, Stage};

use super::index::{PodId, pod_id};
use super::interned::Interned;
use crate::decision::Workload;
use crate::lifetime::certificate::Unreadable;
use crate::lifetime::{Certificate, CertificateSource};
use crate::{objects::Reference, owners::OwnerKey};

/// For first lookups, and as many again for pods that are due.
const AT_ONCE: usize = 32;
const AT_ONCE_PER_NAMESPACE: usize = 8;

#[derive(Debug, Clone)]
pub struct Lookup {
    pub pod: Reference,
    pub source: CertificateSource,
    /// Set if the pod is due, and its workload waits for the answer.
    pub waiting: Option<Arc<OwnerKey>>,
}

pub enum Answer {
    /// It has not started, or its server cannot be expected to yet.
    NotYet,
    Ended,
    Recorded {
        created: Timestamp,
        expiry: Timestamp,
    },
    /// `expiry` is set if it was read and could not be recorded.
    Failed {
        why: Unreadable,
        expiry: Option<Timestamp>,
    },
}

pub enum CertificateNews {
    Unreadable(CertificateSource, Unreadable),
    ShorterThanLifetime {
        lifetime: Duration,
        validity: Duration,
    },
    NotRenewed {
        expiry: Timestamp,
    },
}

#[derive(Default)]
pub struct Certificates {
    holders: Holders,
    /// By whether they are due, and by namespace.
    lines: BTreeMap<(bool, Arc<str>), Line>,
    sources: Interned<CertificateSource>,
    started: u64,
}

#[derive(Default)]
struct Line {
    /// Those that wait for no time, at a third of the size.
    ready: BTreeSet<PodId>,
    waiting: BTreeSet<(Timestamp, PodId)>,
    running: usize,
    last_served: u64,
}

impl Certificates {
    /// For each change to a pod. `pod` is its name and UID.
    pub fn apply(
        &mut self,
        id: PodId,
        place: (Arc<str>, u32),
        known: &Certificate,
        pod: [&str; 2],
    ) {
        let ((namespace, epoch), before) = (place, self.take(id));
        let is_same = before
            .as_ref()
            .is_some_and(|holder| holder.recorded == known.expiry);
        let goes_on = |job: &Job| {
            Some(&*job.source) == known.source.as_ref()
                && (is_same || matches!(job.stage, Stage::Running { .. }))
        };
        let mut job = before
            .and_then(|holder| holder.job)
            .filter(|job| goes_on(job));
        match (&mut job, &known.source) {
            (Some(job), _) => match job.stage {
                Stage::Running { .. } => job.stage = Stage::Running { pod_changed: true },
                Stage::Waiting(_) if job.failures == 0 => {
                    job.stage = Stage::Waiting(Timestamp::MIN)
                }
                _ => {}
            },
            (None, Some(source)) if known.expiry.is_none() => {
                job = Some(Job::new(
                    pod.join("/").into(),
                    self.share(source),
                    known.stated_lifetime,
                ))
            }
            (None, _) => {}
        }
        self.put(
            id,
            Holder {
                namespace,
                epoch,
                recorded: known.expiry,
                job,
            },
        );
    }

    pub fn remove(&mut self, id: PodId) {
        self.take(id);
    }

    pub fn missed(&self, test: impl Fn(&str, u32) -> bool) -> impl Iterator<Item = PodId> {
        self.holders
            .places()
            .filter(move |(_, namespace, epoch)| test(namespace, *epoch))
            .map(|(id, ..)| id)
    }

    /// Has each pod that its certificate makes due looked up again, and marks those that must wait for the answer.
    pub fn confirm(&mut self, key: &Arc<OwnerKey>, workload: &mut Workload, now: Timestamp) {
        for pod in workload
            .pods
            .iter_mut()
            .filter(|pod| pod.is_live() && pod.is_due(now))
        {
            let (id, known) = (pod_id(&pod.uid), &pod.lifetime.certificate);
            let recorded = known.expiry.filter(|expiry| pod.expiry() == Some(*expiry));
            let (Some(source), Some(recorded)) = (&known.source, recorded) else {
                continue;
            };
            let Some(mut holder) = self.take(id) else {
                continue;
            };
            let fresh = || {
                Job::new(
                    format!("{}/{}", pod.name, pod.uid).into(),
                    self.share(source),
                    None,
                )
            };
            let job = holder.job.get_or_insert_with(fresh);
            job.waiting = Some(key.clone());
            let awaits =
                !job.confirms(recorded, pod.timing().map_or(now, |timing| timing.due), now);
            self.put(id, holder);
            pod.awaits_lookup = awaits;
        }
    }

    /// Those that are due first, and then the namespace with the fewest running. `may_begin` is for first lookups.
    pub fn next(&mut self, may_begin: bool, now: Timestamp) -> Option<Lookup> {
        let open = self
            .open_lines()
            .filter(|((is_due, _), line)| line.first() <= now && (*is_due || may_begin));
        let (key, line) =
            open.min_by_key(|((is_due, _), line)| (!is_due, line.running, line.last_served))?;
        let (key, id) = (key.clone(), line.first_pod()?);
        let mut holder = self.take(id)?;
        let job = holder.job.as_mut()?;
        job.stage = Stage::Running { pod_changed: false };
        let (name, uid) = job.name_and_uid.split_once('/')?;
        let pod = Reference::pod(&holder.namespace, name, uid);
        let lookup = Lookup {
            pod,
            source: CertificateSource::clone(&job.source),
            waiting: job.waiting.clone(),
        };
        self.put(id, holder);
        self.started += 1;
        let line = self.lines.entry(key).or_default();
        (line.running, line.last_served) = (line.running + 1, self.started);
        Some(lookup)
    }

    pub fn next_wakeup(&self, now: Timestamp) -> Option<Timestamp> {
        self.open_lines()
            .map(|(_, line)| line.first())
            .filter(|time| *time > now)
            .min()
    }

    /// For `--once`: whether a lookup runs, or could start now.
    pub fn is_busy(&self, now: Timestamp) -> bool {
        self.lines
            .values()
            .any(|line| line.running > 0 || line.first() <= now)
    }

    pub fn answered(
        &mut self,
        lookup: &Lookup,
        answer: Answer,
        now: Timestamp,
    ) -> Option<CertificateNews> {
        let (id, key) = (
            pod_id(&lookup.pod.uid),
            (
                lookup.waiting.is_some(),
                lookup.pod.namespace.as_str().into(),
            ),
        );
        self.lines
            .entry(key.clone())
            .and_modify(|line| line.running -= 1);
        self.tidy(&key);
        let mut holder = self.take(id)?;
        let job = holder
            .job
            .as_mut()
            .filter(|job| matches!(job.stage, Stage::Running { .. }));
        let news = job.and_then(|job| job.answered(answer, now));
        // Its record has come back through the watch already, and nothing waits.
        holder
            .job
            .take_if(|job| holder.recorded.is_some() && job.waiting.is_none());
        self.put(id, holder);
        news
    }

    /// The namespace of each running pod that has a certificate, and its expiry unless that is unread.
    pub fn all(&self) -> impl Iterator<Item = (&str, Option<Timestamp>)> {
        self.holders.running()
    }

    fn open_lines(&self) -> impl Iterator<Item = (&(bool, Arc<str>), &Line)> {
        let mut running = [0; 2];
        self.lines
            .iter()
            .for_each(|((is_due, _), line)| running[usize::from(*is_due)] += line.running);
        self.lines.iter().filter(move |((is_due, _), line)| {
            running[usize::from(*is_due)] < AT_ONCE && line.running < AT_ONCE_PER_NAMESPACE
        })
    }

    fn share(&mut self, source: &CertificateSource) -> Arc<CertificateSource> {
        self.sources.get_or(source, || Arc::new(source.clone()))
    }

    fn take(&mut self, id: PodId) -> Option<Holder> {
        let holder = self.holders.remove(id)?;
        if let Some((key, time)) = holder.place() {
            self.lines
                .entry(key.clone())
                .and_modify(|line| _ = line.ready.remove(&id) || line.waiting.remove(&(time, id)));
            self.tidy(&key);
        }
        Some(holder)
    }

    fn put(&mut self, id: PodId, holder: Holder) {
        if let Some((key, time)) = holder.place() {
            let line = self.lines.entry(key).or_default();
            _ = if time == Timestamp::MIN {
                line.ready.insert(id)
            } else {
                line.waiting.insert((time, id))
            };
        }
        self.holders.insert(id, holder);
    }

    fn tidy(&mut self, key: &(bool, Arc<str>)) {
        if self
            .lines
            .get(key)
            .is_some_and(|line| line.running == 0 && line.first_pod().is_none())
        {
            self.lines.remove(key);
        }
    }
}

impl Line {
    fn first(&self) -> Timestamp {
        let waiting = || {
            self.waiting
                .first()
                .map_or(Timestamp::MAX, |(time, _)| *time)
        };
        if self.ready.is_empty() {
            waiting()
        } else {
            Timestamp::MIN
        }
    }

    fn first_pod(&self) -> Option<PodId> {
        self.ready
            .first()
            .or(self.waiting.first().map(|(_, id)| id))
            .copied()
    }
}

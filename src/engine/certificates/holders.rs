//! The pods that have a certificate. A first leader has yet to look up all of them, so those are packed to half the size.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;

use super::job::{Job, Stage};
use crate::engine::{index::PodId, interned::Interned};
use crate::lifetime::CertificateSource;

#[derive(Default)]
pub struct Holders {
    unpacked: BTreeMap<PodId, Holder>,
    untried: BTreeMap<PodId, Untried>,
    common: Interned<Common>,
}

pub struct Holder {
    pub namespace: Arc<str>,
    pub epoch: u32,
    pub recorded: Option<Timestamp>,
    pub job: Option<Box<Job>>,
}

struct Untried {
    name_and_uid: Box<str>,
    common: Arc<Common>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Common {
    namespace: Arc<str>,
    epoch: u32,
    source: Arc<CertificateSource>,
    stated_lifetime: Option<Duration>,
}

impl Holders {
    pub fn insert(&mut self, id: PodId, mut holder: Holder) {
        let Some(job) = holder
            .job
            .take_if(|job| job.is_untried() && holder.recorded.is_none())
        else {
            return drop(self.unpacked.insert(id, holder));
        };
        let Holder {
            namespace, epoch, ..
        } = holder;
        let own = Common {
            namespace,
            epoch,
            source: job.source,
            stated_lifetime: job.stated_lifetime,
        };
        let common = self.common.get_or(&own, || Arc::new(own.clone()));
        self.untried.insert(
            id,
            Untried {
                name_and_uid: job.name_and_uid,
                common,
            },
        );
    }

    pub fn remove(&mut self, id: PodId) -> Option<Holder> {
        let Some(Untried {
            name_and_uid,
            common,
        }) = self.untried.remove(&id)
        else {
            return self.unpacked.remove(&id);
        };
        let job = Some(Job::new(
            name_and_uid,
            common.source.clone(),
            common.stated_lifetime,
        ));
        Some(Holder {
            namespace: common.namespace.clone(),
            epoch: common.epoch,
            recorded: None,
            job,
        })
    }

    /// Each with its namespace and its epoch.
    pub fn places(&self) -> impl Iterator<Item = (PodId, &str, u32)> {
        let untried = self
            .untried
            .iter()
            .map(|(id, it)| (*id, &*it.common.namespace, it.common.epoch));
        self.unpacked
            .iter()
            .map(|(id, it)| (*id, &*it.namespace, it.epoch))
            .chain(untried)
    }

    /// The namespace of each that has not ended, and its expiry unless that is unread.
    pub fn running(&self) -> impl Iterator<Item = (&str, Option<Timestamp>)> {
        let running = self
            .unpacked
            .values()
            .filter(|it| it.job.as_ref().is_none_or(|job| job.stage != Stage::Ended));
        let untried = self
            .untried
            .values()
            .map(|it| (&*it.common.namespace, None));
        running
            .map(|it| (&*it.namespace, it.recorded))
            .chain(untried)
    }
}

impl Holder {
    /// Its line, and its time there.
    pub fn place(&self) -> Option<((bool, Arc<str>), Timestamp)> {
        let Job {
            waiting,
            stage: Stage::Waiting(time),
            ..
        } = &**self.job.as_ref()?
        else {
            return None;
        };
        Some(((waiting.is_some(), self.namespace.clone()), *time))
    }
}

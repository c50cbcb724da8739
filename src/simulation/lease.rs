//! The Lease as the API server keeps it, and who may therefore believe that it leads.

use std::time::Duration;

use crate::election::{HolderPod, Record};

#[derive(Default)]
pub struct Lease {
    pub record: Option<Record>,
    versions: u64,
    /// When the holder last lost the Lease without having let it lapse, so that it cannot know at once.
    deposed_at: Option<Duration>,
    deleted_pods: Vec<HolderPod>,
}

impl Lease {
    pub fn is_held_by(&self, process: u64) -> bool {
        let holder = self.record.as_ref().and_then(Record::holder);
        holder.is_some_and(|holder| holder.parse() == Ok(process))
    }

    pub fn may_lead(&self, process: u64, now: Duration, renew_deadline: Duration) -> bool {
        let cannot_know_yet = self
            .deposed_at
            .is_some_and(|time| now < time + renew_deadline);
        self.is_held_by(process) || cannot_know_yet
    }

    /// A replica's conditional write. Returns false on a conflict.
    pub fn write(&mut self, record: Record, now: Duration) -> bool {
        let current = self.record.as_ref();
        let version = current.map_or("", |current| &current.metadata.resource_version);
        if record.metadata.resource_version != version {
            return false;
        }
        let replaced = current.filter(|current| current.holder() != record.holder());
        let replaced_pod = replaced.and_then(Record::holder_pod);
        if replaced_pod.is_some_and(|pod| self.deleted_pods.contains(&pod)) {
            self.deposed_at = Some(now);
        }
        self.store(record);
        true
    }

    /// Stores a record without a condition, as a command does once it has won against other writers.
    pub fn store(&mut self, mut record: Record) {
        self.versions += 1;
        record.metadata.resource_version = self.versions.to_string();
        record.metadata.uid = match self.record.take() {
            Some(before) => before.metadata.uid,
            None => self.versions.to_string(),
        };
        self.record = Some(record);
    }

    pub fn delete(&mut self, now: Duration) {
        self.record = None;
        self.deposed_at = Some(now);
    }

    /// A person empties its spec, and leaves the annotations.
    pub fn clear_holder(&mut self, now: Duration) {
        if let Some(mut record) = self.record.clone() {
            record.spec = Record::default().spec;
            self.store(record);
            self.deposed_at = Some(now);
        }
    }

    /// Returns the pod that was deleted. Its process may live on, as after a forced delete.
    pub fn delete_holder_pod(&mut self) -> Option<HolderPod> {
        let pod = self.record.as_ref()?.holder_pod()?;
        self.deleted_pods.push(pod.clone());
        Some(pod)
    }
}

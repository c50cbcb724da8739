//! Failures in a row, and the scopes that they hold. This is the annotation `pod-reaper/brake`, as it is stored.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::scope::{CLUSTER, Mention, covers};
use crate::decision::Workload;
use crate::engine::ledger::limits::Limits;
use crate::engine::ledger::subject::Subject;
use crate::text::is_namespace_name;
use crate::time::Moment;

const VERSION: u64 = 1;
/// These two keep the record under 64 KiB.
const MAX_FAILURES: usize = 48;
const MAX_NAMESPACES: usize = 128;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FailureRecord {
    version: u64,
    /// Each scope that is held, with the earliest time for a trial there.
    engaged: BTreeMap<String, Timestamp>,
    /// Oldest first.
    failures: Vec<Failure>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub id: u64,
    pub subject: Subject,
    /// When the replacement began.
    pub since: Timestamp,
    workload: String,
    cause: String,
    /// No replacement has succeeded since, anywhere.
    in_a_row: bool,
    /// None has succeeded since in its namespace.
    in_its_namespace: bool,
}

impl Failure {
    fn is_in(&self, scope: &str) -> bool {
        covers(scope, &self.subject.namespace)
    }
}

impl Default for FailureRecord {
    fn default() -> Self {
        Self {
            version: VERSION,
            engaged: BTreeMap::new(),
            failures: Vec::new(),
        }
    }
}

impl FailureRecord {
    /// Anyone who may update the Lease can write here, and the names go into URLs.
    pub fn is_sound(&self) -> bool {
        let is_scope = |scope: &str| scope == CLUSTER || is_namespace_name(scope);
        let names_are_sound = self
            .failures
            .iter()
            .all(|failure| failure.subject.is_sound());
        self.version == VERSION && self.scopes().all(is_scope) && names_are_sound
    }

    /// A time far ahead must not put the trials off for good.
    pub fn clamp(&mut self, latest_trial: Timestamp) {
        for trial in self.engaged.values_mut() {
            *trial = latest_trial.min(*trial);
        }
    }

    pub fn encode(&self) -> Option<String> {
        if self.engaged.is_empty() && self.failures.is_empty() {
            return None;
        }
        serde_json::to_string(self).ok()
    }

    pub fn all(&self) -> &[Failure] {
        &self.failures
    }

    pub fn mentions(&self) -> impl Iterator<Item = Mention<'_>> {
        self.failures.iter().map(|failure| Mention {
            id: failure.id,
            namespace: &failure.subject.namespace,
            workload: &failure.workload,
            cause: &failure.cause,
        })
    }

    pub fn in_a_row(&self) -> usize {
        self.failures
            .iter()
            .filter(|failure| failure.in_a_row)
            .count()
    }

    pub fn scopes(&self) -> impl Iterator<Item = &str> {
        self.engaged.keys().map(String::as_str)
    }

    pub fn is_engaged(&self, scope: &str) -> bool {
        self.engaged.contains_key(scope)
    }

    pub fn has_one_in(&self, namespace: &str) -> bool {
        self.is_engaged(namespace) || self.failures.iter().any(|failure| failure.is_in(namespace))
    }

    /// Set while this namespace is held, by itself or with the cluster.
    pub fn next_trial(&self, namespace: &str) -> Option<Timestamp> {
        let of_cluster = self.engaged.get(CLUSTER);
        of_cluster.max(self.engaged.get(namespace)).copied()
    }

    pub fn set_next_trial(&mut self, namespace: &str, time: Timestamp) {
        for scope in [CLUSTER, namespace] {
            if let Some(trial) = self.engaged.get_mut(scope) {
                *trial = time;
            }
        }
    }

    pub fn add(&mut self, workload: &Workload, since: Timestamp, cause: &str) {
        self.failures
            .retain(|failure| failure.id != workload.key.id);
        self.failures.push(Failure {
            id: workload.key.id,
            subject: Subject::of(workload),
            since,
            workload: workload.reference.to_string(),
            cause: cause.to_owned(),
            in_a_row: true,
            in_its_namespace: true,
        });
        if self.failures.len() > MAX_FAILURES {
            self.failures.remove(0);
        }
    }

    /// Holds the namespace that has just had a failure, and the cluster, where they have had enough in a row.
    pub fn engage(&mut self, namespace: &str, limits: &Limits, now: Timestamp) {
        let enough = limits.max_stalled as usize;
        let first_trial = now.plus(limits.pace.rollout_timeout);

        let is_its_own = |failure: &&Failure| failure.in_its_namespace && failure.is_in(namespace);
        if self.failures.iter().filter(is_its_own).count() >= enough {
            let has_room = self.engaged.len() < MAX_NAMESPACES;
            let scope = if has_room { namespace } else { CLUSTER };
            self.engaged.entry(scope.to_owned()).or_insert(first_trial);
        }

        // One tenant's failures never hold the others.
        let is_anothers = |failure: &Failure| failure.in_a_row && !failure.is_in(namespace);
        if self.in_a_row() >= enough && self.failures.iter().any(is_anothers) {
            self.engaged
                .entry(CLUSTER.to_owned())
                .or_insert(first_trial);
        }
    }

    /// A success ends the row, but opens nothing: it may have begun before the outage did.
    pub fn note_success(&mut self, namespace: &str) {
        for failure in &mut self.failures {
            failure.in_a_row = false;
            if failure.is_in(namespace) {
                failure.in_its_namespace = false;
            }
        }
        // A failure that counts no more is kept only to explain a scope that is still held.
        let engaged = &self.engaged;
        let explains_a_hold = |failure: &Failure| engaged.keys().any(|scope| failure.is_in(scope));
        self.failures
            .retain(|failure| failure.in_its_namespace || explains_a_hold(failure));
    }

    /// A trial has succeeded or a failed workload is back, which shows that new pods start now.
    pub fn note_recovery(&mut self, id: u64, namespace: &str) {
        self.engaged.remove(CLUSTER);
        self.engaged.remove(namespace);
        self.failures.retain(|failure| failure.id != id);
        self.note_success(namespace);
    }

    /// The failure of this workload matters no more. A scope opens when that was its last.
    pub fn forget(&mut self, id: u64) {
        let Some(position) = self.failures.iter().position(|failure| failure.id == id) else {
            return;
        };
        let forgotten = self.failures.remove(position);
        for scope in [CLUSTER, &forgotten.subject.namespace] {
            if !self.failures.iter().any(|failure| failure.is_in(scope)) {
                self.engaged.remove(scope);
            }
        }
    }

    pub fn open(&mut self, scope: &str) {
        self.engaged.retain(|held, _| !covers(scope, held));
        self.failures.retain(|failure| !failure.is_in(scope));
    }
}

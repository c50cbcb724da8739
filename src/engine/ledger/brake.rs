//! The brake: when new pods do not start, the old ones are the only good ones. It is stored beside the ledger.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::format::Subject;
use super::limits::Limits;
use crate::decision::{Ending, Workload};
use crate::text::{is_namespace_name, printable};
use crate::time::Moment;

const VERSION: u64 = 1;
/// These two keep the record under 64 KiB.
const MAX_FAILURES: usize = 48;
const MAX_NAMESPACES: usize = 128;
/// The scope of the brake that holds every namespace.
pub const CLUSTER: &str = "";

/// The scope of a brake or a pause, in words.
pub fn place(scope: &str) -> String {
    if scope == CLUSTER {
        "the cluster".to_owned()
    } else {
        format!("namespace {scope}")
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Brake {
    version: u64,
    /// By namespace, with the earliest time for a trial.
    engaged: BTreeMap<String, Timestamp>,
    /// Oldest first.
    failures: Vec<Failure>,
    /// A record that cannot be read holds the cluster, and is kept as it is.
    #[serde(skip)]
    unreadable: Option<String>,
    #[serde(skip)]
    pub news: Vec<BrakeNews>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub id: u64,
    pub subject: Subject,
    pub since: Timestamp,
    workload: String,
    cause: String,
    /// No replacement has succeeded since, anywhere.
    in_a_row: bool,
    /// None has in its namespace.
    in_its_namespace: bool,
}

#[derive(Debug, Clone)]
pub enum BrakeNews {
    Engaged {
        scope: String,
        failed: String,
    },
    Released {
        scope: String,
        failed: String,
        because: &'static str,
    },
    Unreadable,
}

impl Brake {
    pub fn inherit(stored: Option<&str>, limits: &Limits, now: Timestamp) -> Self {
        let Some(text) = stored.filter(|_| limits.max_stalled > 0) else {
            return Self::default();
        };
        let is_sound = |brake: &Self| {
            let scopes = brake
                .engaged
                .keys()
                .all(|scope| scope == CLUSTER || is_namespace_name(scope));
            brake.version == VERSION
                && scopes
                && brake
                    .failures
                    .iter()
                    .all(|failure| failure.subject.is_sound())
        };
        let Some(mut brake) = serde_json::from_str(text).ok().filter(is_sound) else {
            let engaged = [(CLUSTER.to_owned(), Timestamp::MAX)].into();
            return Self {
                engaged,
                unreadable: Some(text.to_owned()),
                news: vec![BrakeNews::Unreadable],
                ..Self::default()
            };
        };
        let latest = now.plus(limits.pace.rollout_timeout);
        brake
            .engaged
            .values_mut()
            .for_each(|trial| *trial = latest.min(*trial));
        brake
    }

    /// None if there is nothing to remember.
    pub fn encode(&self) -> Option<String> {
        let is_empty = self.engaged.is_empty() && self.failures.is_empty();
        let own = || {
            serde_json::to_string(&Self {
                version: VERSION,
                ..self.clone()
            })
            .ok()
        };
        self.unreadable
            .clone()
            .or_else(|| own().filter(|_| !is_empty))
    }

    pub fn is_unreadable(&self) -> bool {
        self.unreadable.is_some()
    }

    pub fn scopes(&self) -> impl Iterator<Item = &str> {
        self.engaged.keys().map(String::as_str)
    }

    pub fn failures(&self) -> &[Failure] {
        &self.failures
    }

    /// The failed workloads of a scope, the latest first and with its cause.
    pub fn describe(&self, scope: &str) -> String {
        let mut failures = self
            .failures
            .iter()
            .rev()
            .filter(|failure| failure.is_in(scope))
            .peekable();
        let cause = failures
            .peek()
            .map(|latest| format!(" ({})", latest.cause))
            .unwrap_or_default();
        let names = failures
            .take(6)
            .map(|failure| format!("{} in {}", failure.workload, failure.subject.namespace));
        let names: Vec<_> = names
            .zip([cause].into_iter().chain(std::iter::repeat(String::new())))
            .map(|(a, b)| a + &b)
            .collect();
        printable(&names.join(", "), 700)
    }

    /// Set while it holds this namespace.
    pub fn next_trial(&self, namespace: &str) -> Option<Timestamp> {
        self.engaged
            .get(CLUSTER)
            .max(self.engaged.get(namespace))
            .copied()
    }

    pub fn set_next_trial(&mut self, namespace: &str, time: Timestamp) {
        for scope in [CLUSTER, namespace] {
            self.engaged
                .get_mut(scope)
                .into_iter()
                .for_each(|trial| *trial = time);
        }
    }

    pub fn holds_the_cluster(&self) -> bool {
        self.engaged.contains_key(CLUSTER)
    }

    pub fn has_failure_in(&self, namespace: &str) -> bool {
        self.engaged.contains_key(namespace)
            || self.failures.iter().any(|failure| failure.is_in(namespace))
    }

    /// Failures in a row use up slots, so that an outage touches no more workloads if its first ones share a namespace.
    pub fn slots(&self, limits: &Limits) -> u32 {
        let in_a_row = self
            .failures
            .iter()
            .filter(|failure| failure.in_a_row)
            .count() as u32;
        limits
            .max_in_flight
            .saturating_sub((in_a_row + 1).saturating_sub(limits.max_stalled.max(1)))
            .max(1)
    }

    pub fn note(&mut self, workload: &Workload, ending: Ending, limits: &Limits, now: Timestamp) {
        let namespace = &*workload.key.namespace;
        match ending {
            _ if limits.max_stalled == 0 || self.is_unreadable() => {}
            Ending::Failed { since, cause } => {
                let (id, subject, name) = (
                    workload.key.id,
                    Subject::of(workload),
                    workload.reference.to_string(),
                );
                self.failures.retain(|failure| failure.id != id);
                self.failures.push(Failure {
                    id,
                    subject,
                    since,
                    workload: name,
                    cause,
                    in_a_row: true,
                    in_its_namespace: true,
                });
                self.engage(
                    namespace,
                    limits.max_stalled as usize,
                    limits.pace.rollout_timeout,
                    now,
                );
            }
            Ending::Succeeded | Ending::Recovered => {
                if ending == Ending::Recovered {
                    [CLUSTER, namespace]
                        .into_iter()
                        .for_each(|scope| self.release(scope, "new pods start again"));
                }
                for failure in &mut self.failures {
                    failure.in_its_namespace &= !failure.is_in(namespace);
                    failure.in_a_row = false;
                }
            }
        }
        self.tidy();
    }

    /// Tells of what a person has opened since the term before.
    pub fn note_edit(&mut self, before: &Self) {
        for scope in before
            .scopes()
            .filter(|scope| !self.engaged.contains_key(*scope))
        {
            let (failed, because) = (before.describe(scope), "it was cleared on the Lease");
            self.news.push(BrakeNews::Released {
                scope: scope.to_owned(),
                failed,
                because,
            });
        }
    }

    /// A person opens it, for one namespace or for everything, and its failures count no more.
    pub fn open(&mut self, scope: &str) {
        if scope == CLUSTER {
            *self = Self::default();
        }
        self.engaged.remove(scope);
        self.failures.retain(|failure| !failure.is_in(scope));
    }

    /// The workload was deleted.
    pub fn forget(&mut self, id: u64) {
        let Some(position) = self.failures.iter().position(|failure| failure.id == id) else {
            return;
        };
        for scope in [CLUSTER, &self.failures[position].subject.namespace.clone()] {
            if self
                .failures
                .iter()
                .all(|failure| failure.id == id || !failure.is_in(scope))
            {
                self.release(scope, "the failed workloads were deleted");
            }
        }
        self.failures.remove(position);
    }

    fn engage(&mut self, namespace: &str, enough: usize, timeout: Duration, now: Timestamp) {
        let own = self
            .failures
            .iter()
            .filter(|failure| failure.in_its_namespace && failure.is_in(namespace))
            .count();
        let in_a_row: Vec<_> = self
            .failures
            .iter()
            .filter(|failure| failure.in_a_row)
            .collect();
        let is_widespread =
            in_a_row.len() >= enough && in_a_row.iter().any(|failure| !failure.is_in(namespace));
        let own_scope = if self.engaged.len() < MAX_NAMESPACES {
            namespace
        } else {
            CLUSTER
        };
        for scope in [
            (own >= enough).then_some(own_scope),
            is_widespread.then_some(CLUSTER),
        ]
        .into_iter()
        .flatten()
        {
            if !self.engaged.contains_key(scope) {
                self.engaged.insert(scope.to_owned(), now.plus(timeout));
                self.news.push(BrakeNews::Engaged {
                    scope: scope.to_owned(),
                    failed: self.describe(scope),
                });
            }
        }
    }

    fn release(&mut self, scope: &str, because: &'static str) {
        if self.engaged.remove(scope).is_some() {
            self.news.push(BrakeNews::Released {
                scope: scope.to_owned(),
                failed: self.describe(scope),
                because,
            });
        }
    }

    fn tidy(&mut self) {
        let holds = |failure: &Failure| self.engaged.keys().any(|scope| failure.is_in(scope));
        self.failures
            .retain(|failure| failure.in_a_row || failure.in_its_namespace || holds(failure));
        self.failures
            .drain(..self.failures.len().saturating_sub(MAX_FAILURES));
    }
}

impl Failure {
    fn is_in(&self, scope: &str) -> bool {
        scope == CLUSTER || *self.subject.namespace == *scope
    }
}

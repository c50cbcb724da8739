//! The brake: when new pods do not start, the old ones are the only good ones.
//!
//! It has two memories, each in an annotation of the Lease. `failures` counts failures in a row, which stops a total
//! outage quickly. `damage` lists the harm that stands now, which no success elsewhere hides. This file feeds both with
//! the endings of replacements, and turns them into the [`Braking`] that a decision goes by.

mod damage;
mod failures;
mod scope;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use damage::DamageRecord;
pub use damage::Damaged;
use failures::FailureRecord;
use jiff::Timestamp;
pub use scope::{CLUSTER, place};
use serde::de::DeserializeOwned;

use super::limits::Limits;
use super::subject::Subject;
use crate::decision::{Braking, Ending, Impact, Trial, Workload};
use crate::election::{BRAKE, DAMAGE, StoredState};
use crate::owners::OwnerKey;
use crate::text::printable;
use crate::time::Moment;

/// If only workloads of one pod are due, nothing gentler can ever show that new pods start. One of them may then be the
/// trial after this many more timeouts, while nothing is damaged.
const TIMEOUTS_BEFORE_ANY_TRIAL: u32 = 15;

#[derive(Debug, Clone)]
pub struct Brake {
    limits: Limits,
    failures: FailureRecord,
    damage: DamageRecord,
    /// A record that cannot be read holds the cluster, and is stored again as it is.
    unreadable: Vec<Unreadable>,
    pub news: Vec<BrakeNews>,
    /// Something has ended that may have held a workload back. The leader resets this when it has looked.
    pub may_have_eased: bool,
}

#[derive(Debug, Clone)]
struct Unreadable {
    annotation: &'static str,
    text: String,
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
    Unreadable {
        annotation: &'static str,
    },
}

/// A workload that the brake remembers, and that has to be read until it recovers.
pub struct Remembered<'a> {
    pub id: u64,
    pub subject: &'a Subject,
    /// When its failed replacement began.
    pub since: Timestamp,
}

impl Brake {
    pub fn inherit(stored: &StoredState, limits: Limits, now: Timestamp) -> Self {
        let mut brake = Self {
            limits,
            failures: FailureRecord::default(),
            damage: DamageRecord::default(),
            unreadable: Vec::new(),
            news: Vec::new(),
            may_have_eased: false,
        };
        // Damage is reported even with the brake off.
        brake.damage = brake.decode(DAMAGE, stored.damage.as_deref(), DamageRecord::is_sound);
        brake.damage.clamp(now);
        if brake.is_on() {
            brake.failures = brake.decode(BRAKE, stored.brake.as_deref(), FailureRecord::is_sound);
            brake.failures.clamp(now.plus(limits.pace.rollout_timeout));
        }
        brake
    }

    fn decode<T: DeserializeOwned + Default>(
        &mut self,
        annotation: &'static str,
        text: Option<&str>,
        is_sound: fn(&T) -> bool,
    ) -> T {
        let Some(text) = text else {
            return T::default();
        };
        if let Some(record) = serde_json::from_str(text).ok().filter(is_sound) {
            return record;
        }
        if self.is_on() {
            let text = text.to_owned();
            self.unreadable.push(Unreadable { annotation, text });
            self.news.push(BrakeNews::Unreadable { annotation });
        }
        T::default()
    }

    /// The two annotations. One that has nothing to remember is None.
    pub fn stored_state(&self) -> StoredState {
        let kept = |annotation| {
            let mut records = self.unreadable.iter();
            let record = records.find(|record| record.annotation == annotation)?;
            Some(record.text.clone())
        };
        StoredState {
            brake: kept(BRAKE).or_else(|| self.failures.encode()),
            damage: kept(DAMAGE).or_else(|| self.damage.encode()),
            ..StoredState::default()
        }
    }

    /// The annotations that cannot be read.
    pub fn unreadable(&self) -> impl Iterator<Item = &'static str> {
        self.unreadable.iter().map(|record| record.annotation)
    }

    fn is_on(&self) -> bool {
        self.limits.max_stalled > 0
    }
}

/// What the brake forbids.
impl Brake {
    pub fn braking(&self, key: &OwnerKey, now: Timestamp) -> Braking {
        if !self.is_on() {
            return Braking::default();
        }
        let namespace = &*key.namespace;
        let another_is_failing = self.damage.is_another_failing(key.id, &self.limits, now);
        Braking {
            failures: self.trial(namespace, now),
            damage: self.damage.holds(namespace, &self.limits),
            forbids_gaps: another_is_failing || self.has_too_many_down(namespace),
        }
    }

    /// Whether the workloads that are down leave no room for a gap in this namespace, even with none in flight.
    pub fn has_too_many_down(&self, namespace: &str) -> bool {
        let down: Vec<_> = self
            .down()
            .map(|damaged| &*damaged.subject.namespace)
            .collect();
        !self.admits_a_gap(namespace, &down)
    }

    /// None unless failures in a row hold this namespace. The longer no trial comes, the more may serve as one.
    fn trial(&self, namespace: &str, now: Timestamp) -> Option<Trial> {
        if !self.unreadable.is_empty() {
            return Some(Trial::NotNow);
        }
        self.failures.next_trial(namespace)?;
        for impact in [Impact::Gap, Impact::KeepsHalf, Impact::Surge] {
            if self
                .trial_at(namespace, impact)
                .is_some_and(|time| time <= now)
            {
                return Some(Trial::UpTo(impact));
            }
        }
        Some(Trial::NotNow)
    }

    /// From when a replacement of this impact may be the trial, unless another has been by then.
    pub fn trial_at(&self, namespace: &str, impact: Impact) -> Option<Timestamp> {
        let further_timeouts = match impact {
            Impact::Harmless | Impact::Surge => 0,
            Impact::KeepsHalf => 1,
            Impact::KeepsSome | Impact::Gap if self.damaged().is_empty() => {
                TIMEOUTS_BEFORE_ANY_TRIAL
            }
            Impact::KeepsSome | Impact::Gap => return None,
        };
        let further = self
            .limits
            .pace
            .rollout_timeout
            .saturating_mul(further_timeouts);
        Some(self.failures.next_trial(namespace)?.plus(further))
    }

    /// A trial in a namespace that has a failure of its own would say little about the cluster.
    pub fn prefers_a_trial_elsewhere(&self, namespace: &str) -> bool {
        self.failures.is_engaged(CLUSTER) && self.failures.has_one_in(namespace)
    }

    /// Whether another workload of `namespace` may stop its last ready pod. `gaps` has the namespace of each workload
    /// that has no ready pod by our doing.
    pub fn admits_a_gap(&self, namespace: &str, gaps: &[&str]) -> bool {
        if !self.is_on() {
            return true;
        }
        // One namespace gets one fewer, so that a single tenant cannot use up the room of all the others.
        let most_in_cluster = self.limits.max_stalled as usize;
        let most_in_namespace = (most_in_cluster - 1).max(1);
        let own = gaps.iter().filter(|other| **other == namespace);
        gaps.len() < most_in_cluster && own.count() < most_in_namespace
    }

    /// From the `--max-stalled`th on, each failure in a row or damaged workload takes a slot out of use. Without that, an
    /// outage whose first victims share a namespace, and so brake only that one, would touch more workloads than one
    /// that is spread evenly.
    pub fn slots(&self) -> u32 {
        if !self.is_on() {
            return self.limits.max_in_flight;
        }
        let harmed = self.failures.in_a_row().max(self.damaged().len());
        let harmed = u32::try_from(harmed).unwrap_or(u32::MAX);
        let out_of_use = harmed.saturating_sub(self.limits.max_stalled - 1);
        self.limits.max_in_flight.saturating_sub(out_of_use).max(1)
    }
}

/// What the brake knows.
impl Brake {
    /// The namespaces that failures in a row or damage hold. `CLUSTER` stands for all.
    pub fn scopes(&self) -> BTreeSet<&str> {
        let mut scopes: BTreeSet<_> = self.failures.scopes().collect();
        if self.is_on() {
            scopes.extend(self.damage.scopes(&self.limits));
        }
        if !self.unreadable.is_empty() {
            scopes.insert(CLUSTER);
        }
        scopes
    }

    /// Oldest first.
    pub fn damaged(&self) -> &[Damaged] {
        self.damage.workloads()
    }

    pub fn damage_of(&self, id: u64) -> Option<&Damaged> {
        self.damaged().iter().find(|damaged| damaged.id == id)
    }

    pub fn down(&self) -> impl Iterator<Item = &Damaged> {
        self.damage.down()
    }

    /// When a sign of a failing replacement next stops holding gaps back.
    pub(super) fn next_expiry(&self) -> Option<Timestamp> {
        self.damage.next_symptom_end(&self.limits)
    }

    /// The failed and damaged workloads of a scope in words, the latest first and with its cause.
    pub fn describe(&self, scope: &str) -> String {
        let mut all: Vec<_> = self
            .failures
            .mentions()
            .chain(self.damage.mentions())
            .collect();
        all.retain(|mention| scope::covers(scope, mention.namespace));
        all.reverse();
        let mut seen = BTreeSet::new();
        let mut names = Vec::new();
        for mention in all {
            if names.len() == 6 || !seen.insert(mention.id) {
                continue;
            }
            let name = format!("{} in {}", mention.workload, mention.namespace);
            if names.is_empty() {
                names.push(format!("{name} ({})", mention.cause));
            } else {
                names.push(name);
            }
        }
        printable(&names.join(", "), 700)
    }

    pub fn remembered(&self) -> impl Iterator<Item = Remembered<'_>> {
        let failed = self.failures.all().iter().map(|failure| Remembered {
            id: failure.id,
            subject: &failure.subject,
            since: failure.since,
        });
        let damaged = self.damaged().iter().map(|damaged| Remembered {
            id: damaged.id,
            subject: &damaged.subject,
            since: damaged.since,
        });
        failed.chain(damaged)
    }
}

/// What changes the brake. The ledger makes all changes that follow from one read, and then calls `announce_changes`.
impl Brake {
    pub(super) fn note_ending(&mut self, workload: &Workload, ending: &Ending, now: Timestamp) {
        let id = workload.key.id;
        let namespace = &*workload.key.namespace;
        let counts_failures = self.is_on() && self.unreadable.is_empty();
        match ending {
            Ending::Failed {
                start,
                cause,
                counts_in_a_row: true,
            } if counts_failures => {
                self.failures.add(workload, start.at, cause);
                self.failures.engage(namespace, &self.limits, now);
                self.damage.note_symptom(id, now);
            }
            Ending::Failed { .. } => {}
            Ending::Succeeded => {
                self.failures.note_success(namespace);
                self.damage.clear_symptoms();
            }
            Ending::Recovered => {
                self.failures.note_recovery(id, namespace);
                self.damage.clear_symptoms();
            }
            Ending::Dropped => self.failures.forget(id),
        }
    }

    /// A new pod of this workload has begun to show why it does not start.
    pub(super) fn note_symptom(&mut self, id: u64, now: Timestamp) {
        if self.is_on() {
            self.damage.note_symptom(id, now);
        }
    }

    /// Adds a damaged workload, or brings its record up to date.
    pub(super) fn note_damage(&mut self, damaged: Damaged) {
        self.damage.add(damaged);
    }

    pub(super) fn end_damage(&mut self, id: u64) {
        self.damage.remove(id);
    }

    /// The workload is deleted, scaled to zero or out of scope.
    pub(super) fn forget(&mut self, id: u64) {
        self.failures.forget(id);
        self.damage.remove(id);
    }

    pub(super) fn expire(&mut self, now: Timestamp) {
        if self.next_expiry().is_some_and(|end| end <= now) {
            self.damage.expire_symptoms(&self.limits, now);
            self.may_have_eased = true;
        }
    }

    /// A trial begins, which puts the next one off by a timeout. Returns when it had been due, if it is a trial.
    pub(super) fn begin_trial(&mut self, namespace: &str, now: Timestamp) -> Option<Timestamp> {
        let was_due = self.failures.next_trial(namespace)?;
        let next = now.plus(self.limits.pace.rollout_timeout);
        self.failures.set_next_trial(namespace, next);
        Some(was_due)
    }

    /// The trial's request was refused, so another workload may have its turn at once.
    pub(super) fn cancel_trial(&mut self, namespace: &str, was_due: Timestamp) {
        self.failures.set_next_trial(namespace, was_due);
    }

    /// A person opens it, for one namespace or for everything. Its failures and damage there count no more.
    pub fn open(&mut self, scope: &str) {
        let remembered = self.remembered();
        let in_scope = remembered.filter(|other| scope::covers(scope, &other.subject.namespace));
        let ids: Vec<u64> = in_scope.map(|other| other.id).collect();
        for id in ids {
            self.damage.remove(id);
            self.damage.remove_symptom(id);
        }
        self.failures.open(scope);
        if scope == CLUSTER {
            self.damage.clear_symptoms();
            self.unreadable.clear();
        }
    }

    /// Tells of each scope that it holds now and did not `before`, and of each that it has released for this reason.
    pub fn announce_changes(&mut self, before: &Self, because: &'static str) {
        if self.failures != before.failures || self.damage != before.damage {
            self.may_have_eased = true;
        }
        let held_before = before.scopes();
        let held_now = self.scopes();
        let mut news = Vec::new();
        // An unreadable record has news of its own.
        if self.unreadable.is_empty() {
            for scope in held_now.difference(&held_before) {
                news.push(BrakeNews::Engaged {
                    scope: (*scope).to_owned(),
                    failed: self.describe(scope),
                });
            }
        }
        for scope in held_before.difference(&held_now) {
            news.push(BrakeNews::Released {
                scope: (*scope).to_owned(),
                failed: before.describe(scope),
                because,
            });
        }
        self.news.extend(news);
    }
}

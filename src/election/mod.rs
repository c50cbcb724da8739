//! The rules of the Lease as a state machine. It is told what was seen and when, and says what to send next.
//!
//! `now` is always monotonic time since some start. Wall time is only written into the record, never compared.

mod holder_pod;
mod pause;
mod record;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

pub use holder_pod::HolderPod;
use jiff::Timestamp;
pub use pause::{Pause, Pauses};
use record::LEDGER;
pub use record::{BRAKE, DAMAGE, PAUSE, Record, StoredState};

/// Written in place of a ledger that we saw and that is gone, so that even a successor who never saw it knows.
const LOST_LEDGER: &str = "lost";

#[derive(Debug, Clone, Copy)]
pub struct Timings {
    pub lease_duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

/// One unbroken spell of leading.
#[derive(Debug, Clone, PartialEq)]
pub struct Tenure {
    pub term: u64,
    /// No action may be sent from here on.
    pub deadline: Duration,
    pub inherited: Arc<StoredState>,
    /// The latest draft of this term that is on the Lease.
    pub stored: u64,
}

impl Tenure {
    /// Without a Lease.
    pub fn alone(inherited: StoredState, stored: u64) -> Self {
        Self {
            term: 1,
            deadline: Duration::MAX,
            inherited: inherited.into(),
            stored,
        }
    }
}

/// What the leader wants stored on the Lease.
#[derive(Debug, Clone, Default)]
pub struct Draft {
    pub term: u64,
    pub number: u64,
    pub state: StoredState,
}

#[derive(Debug)]
pub enum Next {
    Read,
    Write(Box<Write>),
    WaitUntil(Duration),
}

#[derive(Debug, Clone)]
pub struct Write {
    pub record: Record,
    sent: Duration,
    /// The term that it renews and the draft that it stores. None for a claim.
    renews: Option<(u64, u64)>,
}

pub struct Elector {
    identity: String,
    timings: Timings,
    random: fastrand::Rng,
    /// The default record if there is no Lease.
    record: Record,
    /// When `record` is next read afresh, unless the watch speaks first.
    read_at: Duration,
    changed_at: Duration,
    retry_at: Duration,
    renew_at: Duration,
    conflicts: u32,
    /// The acquire time of our latest claim, which tells our record from that of a twin with our name.
    claim: Option<String>,
    own_pod: Option<HolderPod>,
    ended_pod: Option<HolderPod>,
    saw_ledger: bool,
    terms: u64,
    tenure: Option<Tenure>,
}

impl Elector {
    pub fn new(identity: String, timings: Timings, seed: u64) -> Self {
        Self {
            identity,
            timings,
            random: fastrand::Rng::with_seed(seed),
            record: Record::default(),
            read_at: Duration::ZERO,
            changed_at: Duration::ZERO,
            retry_at: Duration::ZERO,
            renew_at: Duration::ZERO,
            conflicts: 0,
            claim: None,
            own_pod: None,
            ended_pod: None,
            saw_ledger: false,
            terms: 0,
            tenure: None,
        }
    }

    pub fn tenure(&self, now: Duration) -> Option<&Tenure> {
        self.tenure.as_ref().filter(|tenure| now < tenure.deadline)
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    /// How long to wait for a reply: short enough to try again before the deadline, and never past it.
    pub fn timeout(&self, now: Duration) -> Duration {
        let half = self.timings.renew_deadline / 2;
        match self.tenure(now) {
            Some(tenure) => half.min(tenure.deadline.saturating_sub(now)),
            None => half,
        }
    }

    /// A replica that is not `eligible` only watches.
    pub fn next(&mut self, now: Duration, wall: Timestamp, eligible: bool, draft: &Draft) -> Next {
        if self
            .tenure
            .take_if(|tenure| tenure.deadline <= now)
            .is_some()
        {
            self.read_at = now;
        }
        let write_at = match &self.tenure {
            Some(tenure) if draft.term == tenure.term && draft.number > tenure.stored => now,
            Some(_) => self.renew_at,
            None if eligible => self.free_at(),
            None => Duration::MAX,
        };
        let wake = write_at.min(self.read_at).max(self.retry_at);
        if now < wake {
            return Next::WaitUntil(
                self.tenure
                    .as_ref()
                    .map_or(wake, |tenure| wake.min(tenure.deadline)),
            );
        }
        if self.read_at <= now {
            Next::Read
        } else {
            Next::Write(Box::new(self.prepare(now, wall, draft)))
        }
    }

    fn free_at(&self) -> Duration {
        let has_ended = self.ended_pod.is_some() && self.record.holder_pod() == self.ended_pod;
        if self.record.holder().is_none() || self.is_ours(&self.record) || has_ended {
            return Duration::ZERO;
        }
        self.changed_at
            + self
                .record
                .duration()
                .unwrap_or(self.timings.lease_duration)
    }

    fn prepare(&mut self, now: Duration, wall: Timestamp, draft: &Draft) -> Write {
        let mut record = self.record.clone();
        if !self.is_ours(&record) {
            record.take_over(&self.identity, wall);
            self.claim.clone_from(&record.spec.acquire_time);
        }
        record.renew(self.timings.lease_duration, wall);
        if let Some(pod) = &self.own_pod {
            record.set_holder_pod(pod.clone());
        }
        let stored = self.store(draft, &mut record);
        Write {
            record,
            sent: now,
            renews: self.tenure.as_ref().map(|tenure| (tenure.term, stored)),
        }
    }

    fn store(&self, draft: &Draft, record: &mut Record) -> u64 {
        if self
            .tenure
            .as_ref()
            .is_some_and(|tenure| tenure.term == draft.term)
        {
            record.annotate(LEDGER, draft.state.ledger.as_deref());
            record.annotate(BRAKE, draft.state.brake.as_deref());
            record.annotate(DAMAGE, draft.state.damage.as_deref());
            return draft.number;
        }
        if self.saw_ledger && record.annotation(LEDGER).is_none() {
            record.annotate(LEDGER, Some(LOST_LEDGER));
        }
        0
    }

    /// The write that frees the Lease, if it is ours as far as we know.
    pub fn release(&self, wall: Timestamp, draft: &Draft) -> Option<Record> {
        let mut record = Some(self.record.clone()).filter(|record| self.is_ours(record))?;
        self.store(draft, &mut record);
        record.release(wall);
        Some(record)
    }

    /// Whether a claim of ours could have landed without our seeing it.
    pub fn has_open_claim(&self) -> bool {
        self.claim.is_some() && self.tenure.is_none()
    }

    /// The reply to a read. None if there is no Lease.
    pub fn read(&mut self, record: Option<Record>, now: Duration) {
        // Deleting the Lease neither opens the brake nor ends a pause.
        let record = record.unwrap_or_else(|| {
            let mut absent = Record::default();
            for key in [BRAKE, DAMAGE, PAUSE] {
                absent.annotate(key, self.record.annotation(key));
            }
            absent
        });
        if record.spec != self.record.spec || record.metadata.uid != self.record.metadata.uid {
            self.changed_at = now;
        }
        if !self.is_ours(&record) {
            self.tenure = None;
        } else if let Some(tenure) = &self.tenure
            && self.is_edited(&record)
        {
            // The leader starts over from what is on the Lease now, so that it writes nothing older over the edit.
            self.begin_term(&record, tenure.deadline);
        }
        self.saw_ledger |= record.annotation(LEDGER).is_some();
        self.record = record;
        self.read_at = if self.tenure.is_some() {
            Duration::MAX
        } else {
            now + self.jittered(1.0, 1.2)
        };
    }

    /// An event of the watch, which may be older than the reply to our own last write.
    pub fn watched(&mut self, record: Option<Record>, now: Duration) {
        if self.tenure.is_none() {
            self.read(record, now);
        } else if !record.is_some_and(|record| self.is_ours(&record) && !self.is_edited(&record)) {
            self.read_at = now;
        }
    }

    pub fn written(&mut self, write: &Write, reply: Record) {
        let deadline = write.sent + self.timings.renew_deadline;
        match (&mut self.tenure, write.renews) {
            (Some(tenure), Some((term, stored))) if tenure.term == term => {
                tenure.deadline = deadline;
                tenure.stored = stored;
            }
            _ => self.begin_term(&reply, deadline),
        }
        self.saw_ledger |= reply.annotation(LEDGER).is_some();
        self.claim.clone_from(&reply.spec.acquire_time);
        self.record = reply;
        (self.conflicts, self.read_at) = (0, Duration::MAX);
        // A little under the retry period, so that standbys hear from the watch before they would poll.
        self.renew_at = write.sent + self.jittered(0.8, 0.95);
    }

    /// Somebody wrote first, or a write of ours that timed out landed after all.
    pub fn conflicted(&mut self, now: Duration) {
        self.conflicts += 1;
        self.read_at = now;
        if self.conflicts > 2 {
            self.retry_at = now + self.jittered(0.05, 0.25);
        }
    }

    /// Only a standby heeds `retry_after`: a leader has a deadline to keep.
    pub fn failed(&mut self, now: Duration, retry_after: Duration) {
        if self.tenure.is_some() {
            self.retry_at = now + self.jittered(0.1, 0.25);
        } else {
            (self.read_at, self.retry_at) = (now, now + self.jittered(0.25, 0.5).max(retry_after));
        }
    }

    pub fn server_is_back(&mut self, now: Duration) {
        self.retry_at = self.retry_at.min(now);
    }

    /// The pod of this replica, while this cluster shows it alive. One that it does not show would pass for ended.
    pub fn runs_in(&mut self, pod: Option<HolderPod>, now: Duration) {
        if pod.is_some() && pod != self.own_pod {
            self.renew_at = now;
        }
        self.own_pod = pod;
    }

    /// If its process lives on all the same, it can reserve nothing more, since every write is conditional.
    pub fn holder_ended(&mut self, pod: HolderPod) {
        self.ended_pod = Some(pod);
    }

    /// The pod whose end would free the Lease.
    pub fn rival_pod(&self) -> Option<HolderPod> {
        self.rival().and(self.record.holder_pod())
    }

    fn begin_term(&mut self, record: &Record, deadline: Duration) {
        self.terms += 1;
        self.tenure = Some(Tenure {
            term: self.terms,
            deadline,
            inherited: record.stored_state().into(),
            stored: 0,
        });
    }

    /// By a person, or by a write of ours whose reply was lost.
    fn is_edited(&self, record: &Record) -> bool {
        [BRAKE, DAMAGE, PAUSE]
            .into_iter()
            .any(|key| record.annotation(key) != self.record.annotation(key))
    }

    /// The holder, unless that is this replica, whose claim may have landed without its hearing of it.
    pub fn rival(&self) -> Option<&str> {
        self.record.holder().filter(|_| !self.is_ours(&self.record))
    }

    fn is_ours(&self, record: &Record) -> bool {
        record.holder() == Some(&self.identity)
            && self.claim.is_some()
            && record.spec.acquire_time == self.claim
    }

    fn jittered(&mut self, least: f64, most: f64) -> Duration {
        self.timings
            .retry_period
            .mul_f64(least + (most - least) * self.random.f64())
    }
}

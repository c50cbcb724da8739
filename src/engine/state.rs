//! What the leader knows of one workload between two reconciles.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::Timestamp;

use super::{action::Change, index::PodId, protocol::Risk, turns::Place, turns::Turn};
use crate::decision::{Action, MAX_REFUSALS, Reason, Refusal};
use crate::{owners::OwnerKey, time::Moment};

/// For what only a change to a pod can alter, which the watch reports anyway.
const QUIET_REST: Duration = Duration::from_secs(300);
/// Every so many probes the workload is read again, since a change to its owner may open another way.
const PROBES_PER_READ: u32 = 6;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WorkloadState {
    /// It waits for its turn under the limits.
    Queued(Place),
    Sleeping(Lane, Timestamp),
    Reading(ReadCause, Timestamp),
    /// This many actions are reserved or on the wire. What the limits left undone then goes back to its place.
    Acting(usize, Option<Place>),
}

/// Reconciles that wait for a time and not for the limits. Each lane moves by itself, so that a crowd in one does not
/// hold up the others.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lane {
    /// A replacement is in flight.
    Follow,
    /// Something held it back.
    Recheck,
    /// A request for it failed, and the next may hang.
    Retry,
    /// Nothing is due, but it is to be read for its template or for the notice.
    Inspect,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ReadCause {
    /// The limits are kept free for it while it is read.
    Turn(Turn),
    Lane(Lane),
}

impl WorkloadState {
    pub fn is_busy(self) -> bool {
        matches!(self, Self::Reading(..) | Self::Acting(..))
    }
}

#[derive(Default)]
pub struct Tracked {
    /// The owners under it, by which the index files its pods.
    pub children: Vec<Arc<OwnerKey>>,
    /// It is yet to be read, for its template or for the notice.
    pub unchecked: bool,
    pub findings: Findings,
    pub pacing: Pacing,
    /// What was last announced about it, and when.
    pub announced: Option<(Reason, Timestamp)>,
    /// One for each pod that is due within `--notice` and would meet trouble.
    pub at_risk: Vec<Risk>,
    /// A fingerprint of the last notice.
    pub noticed: Option<u64>,
    /// The expiry that was last announced as not renewed.
    pub unrenewed: Option<Timestamp>,
    /// Fingerprints of the decisions that a dry run has logged.
    pub logged: Vec<u64>,
}

/// What the last reconcile, and the answers to its actions, showed.
#[derive(Default)]
pub struct Findings {
    /// Why each due pod is still there.
    pub reasons: BTreeMap<PodId, Reason>,
    /// The one that has gone longest without a probe is first.
    pub refused: Vec<Refused>,
    /// Its last patch lost against another write.
    pub contended: bool,
    /// Set while another workload of this group keeps it waiting.
    pub group: Option<u64>,
    /// It is held by the brake, and could serve as its trial.
    pub suits_a_trial: bool,
    /// When time alone changes a verdict.
    pub changes_at: Option<Timestamp>,
    /// From when an action could start without anybody's help.
    pub can_start_at: Option<Timestamp>,
}

pub struct Refused {
    pub change: Change,
    pub refusal: Refusal,
    /// When a real request last got this answer.
    pub since: Timestamp,
}

#[derive(Default)]
pub struct Pacing {
    /// A pod of it changed since the last read began.
    pub changed: bool,
    not_before: Timestamp,
    /// Since it last made progress.
    pub rests: usize,
    probes: u32,
}

impl Tracked {
    /// Returns the earliest time for the reconcile that a change to a pod calls for.
    pub fn nudge(&mut self) -> Timestamp {
        self.pacing.changed = true;
        if self.findings.refused.is_empty() {
            self.pacing.rests = 0;
        }
        self.pacing.not_before
    }

    /// Returns what to probe, and whether to read the workload even if the refusal stands.
    pub fn begin_read(
        &mut self,
        cause: ReadCause,
        timeout: Duration,
        now: Timestamp,
    ) -> (Option<Change>, bool) {
        let Self {
            pacing, findings, ..
        } = self;
        // A webhook that moves a pod by itself does nothing on a dry run, so a real eviction has to follow in time.
        let lapsed = findings
            .refused
            .extract_if(.., |it| {
                it.refusal.action == Action::Evict && it.since.plus(timeout) <= now
            })
            .count();
        // A probe can hang, so it stays out of the lanes that healthy workloads depend on.
        let may_probe = matches!(cause, ReadCause::Lane(Lane::Recheck | Lane::Retry));
        let probe = findings
            .refused
            .first()
            .filter(|_| may_probe)
            .map(|refused| refused.change.clone());
        pacing.probes = if probe.is_some() {
            pacing.probes + 1
        } else {
            0
        };
        let is_time =
            findings.can_start_at.is_some() || findings.changes_at.is_some_and(|time| time <= now);
        (
            probe,
            std::mem::take(&mut pacing.changed)
                || lapsed > 0
                || is_time
                || pacing.probes.is_multiple_of(PROBES_PER_READ),
        )
    }

    pub fn probed(&mut self, answer: Option<Refusal>) {
        let mut probed = self.findings.refused.remove(0);
        if let Some(refusal) = answer {
            self.pacing.changed |= refusal.reason != probed.refusal.reason;
            probed.refusal = refusal;
            self.findings.refused.push(probed);
        }
    }

    pub fn wake_at(&mut self, now: Timestamp, lane: Lane, quiet: bool) -> Timestamp {
        let longest = Duration::from_secs(if lane == Lane::Follow { 10 } else { 30 });
        let delays = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(500))
            .with_max_delay(longest);
        let backoff = delays
            .with_max_times(6)
            .build()
            .nth(self.pacing.rests)
            .unwrap_or(longest);
        self.pacing.rests += 1;
        let rested = now.plus(if quiet { QUIET_REST } else { backoff });
        let wake = if self.pacing.changed {
            self.pacing.not_before
        } else {
            rested
        };
        self.findings
            .changes_at
            .filter(|time| *time > now)
            .map_or(wake, |time| time.min(wake))
    }
}

impl Findings {
    pub fn is_empty(&self) -> bool {
        self.reasons.is_empty() && self.refused.is_empty()
    }

    pub fn refuse(&mut self, refused: Refused) {
        self.reasons
            .values_mut()
            .filter(|reason| reason.is_routine())
            .for_each(|reason| *reason = refused.refusal.reason);
        self.can_start_at = None;
        self.refused.retain(|it| {
            (it.refusal.action, &it.refusal.uid) != (refused.refusal.action, &refused.refusal.uid)
        });
        self.refused.truncate(MAX_REFUSALS);
        self.refused.push(refused);
    }

    pub fn holds_for(&self, reason: Reason) -> bool {
        self.reasons.values().any(|own| *own == reason)
    }

    pub fn has_passing_trouble(&self) -> bool {
        self.refused.iter().any(|refused| !refused.refusal.firm)
    }
}

impl Pacing {
    /// Pod events come in bursts, and a large workload is a large read.
    pub fn was_read(&mut self, now: Timestamp, pods: usize) {
        self.not_before = now.plus(Duration::from_millis(200 + 10 * pods as u64));
    }
}

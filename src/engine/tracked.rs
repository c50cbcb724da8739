//! What the leader remembers of one workload between two reconciles. None of it outlives the term; what must is in the
//! ledger.
//!
//! A workload goes round these states for as long as it needs attention:
//!
//! ```text
//! InLine ───(its turn)───┐
//!                        ├──► Reading ──► Acting ──► InLine, Sleeping, or forgotten
//! Sleeping ──(its timer)─┘
//! ```

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::action::{Change, Contention};
use super::pod_name::PodId;
use super::protocol::Risk;
use super::turns::TurnRequest;
use crate::decision::{Action, Braking, Impact, MAX_REFUSALS, Reason, Refusal};
use crate::owners::OwnerKey;
use crate::time::Moment;

const SHORTEST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
const LONGEST_BACKOFF_IN_FLIGHT: Duration = Duration::from_secs(10);
/// Every so many probes the workload is read again, since a change to its owner may open another way.
const PROBES_PER_READ: u32 = 6;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum State {
    /// It waits for its turn under the limits.
    InLine(TurnRequest),
    Sleeping {
        timer: Timer,
        until: Timestamp,
    },
    Reading {
        since: Timestamp,
    },
    /// It is being reconciled, or the actions of that reconcile are reserved or on the wire.
    Acting {
        unanswered: usize,
        /// Set if the limits left something undone, for which it then goes back in line.
        next_turn: Option<TurnRequest>,
    },
}

/// Why a workload sleeps. Each kind has reads of its own, so that a crowd of one kind does not hold up the others.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Timer {
    /// A replacement is in flight.
    Follow,
    /// Its new pods are watched for a crash loop. Only a change to one of them ends the sleep with a read.
    CrashWatch,
    /// Something held it back.
    Recheck,
    /// A request for it failed, and the next may hang.
    Retry,
    /// Nothing is due, but it is to be read for its template or for `--notice`.
    Inspect,
}

impl State {
    pub const RECONCILING: Self = Self::Acting {
        unanswered: 0,
        next_turn: None,
    };

    /// An answer is on its way, and only that may move the workload on.
    pub fn is_busy(self) -> bool {
        matches!(self, Self::Reading { .. } | Self::Acting { .. })
    }

    pub fn is_sleeping(self) -> bool {
        matches!(self, Self::Sleeping { .. })
    }
}

pub struct TrackedWorkload {
    pub key: Arc<OwnerKey>,
    /// Only `WorkQueue::set_state` may change it, since the queue lists workloads by their state.
    pub state: State,
    /// The owners under it, such as a Deployment's `ReplicaSet`s, by which the index files its pods.
    pub children: Vec<Arc<OwnerKey>>,
    /// It is to be read though nothing is due: for its template, or for `--notice`.
    pub needs_early_read: bool,
    /// What held it back ended during a read, so it must not act on that read ahead of those that went back in line.
    pub must_wait_for_turn: bool,
    pub status: Status,
    pub backoff: Backoff,
    pub announced: Announced,
    /// One for each pod that is due within `--notice` and would meet trouble.
    pub at_risk: Vec<Risk>,
}

/// What the last reconcile, and the answers to its actions, showed.
#[derive(Default)]
pub struct Status {
    /// Why each due pod is still there.
    pub reasons: BTreeMap<PodId, Reason>,
    /// The one that has gone longest without a probe is first.
    pub refused: Vec<RefusedRequest>,
    pub contention: Contention,
    pub waits_for: Option<LockWait>,
    /// Set while too many others are without a ready pod for this one to stop its last. It is that pod's deadline.
    pub waits_for_gap: Option<Timestamp>,
    /// Only the limits keep a pod from being deleted by force.
    pub waits_to_force: bool,
    /// What the brake forbade at the time.
    pub braking: Braking,
    /// Set if failures in a row hold it and it could serve as their trial, with the impact of that.
    pub possible_trial: Option<Impact>,
    /// When time alone changes a verdict.
    pub changes_at: Option<Timestamp>,
    /// From when an action could start without anybody's help.
    pub can_start_at: Option<Timestamp>,
}

/// Something that several workloads share, and under which only one is replaced at a time.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lock {
    /// The id of the controller above their owners.
    Group(u64),
    /// A fingerprint of their namespace and their `PodDisruptionBudget`s.
    Budgets(u64),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LockWait {
    pub lock: Lock,
    /// It found the lock free, and left it to a more overdue workload. It does so only once, since that one may be
    /// unable to go.
    pub has_given_way: bool,
}

pub struct RefusedRequest {
    pub change: Change,
    pub refusal: Refusal,
    /// When a real request last got this answer.
    pub since: Timestamp,
}

/// How soon the workload is read again.
#[derive(Default)]
pub struct Backoff {
    /// Something happened since the last read began, such as a change to a pod, so the next should come soon.
    pub is_outdated: bool,
    /// Even then it does not come before this.
    not_before: Timestamp,
    /// How often it has slept since it last made progress.
    sleeps: u32,
    probes_in_a_row: u32,
}

/// What people have been told, so that they are not told again at each reconcile.
#[derive(Default)]
pub struct Announced {
    pub hold: Option<AnnouncedHold>,
    /// A fingerprint of the last notice that a pod is due soon.
    pub due_soon: Option<u64>,
    /// The expiry that was last announced as not renewed.
    pub not_renewed: Option<Timestamp>,
    /// Sorted fingerprints of the decisions that a dry run has logged.
    pub dry_run: Vec<u64>,
}

#[derive(Clone, Copy)]
pub struct AnnouncedHold {
    pub reason: Reason,
    pub at: Timestamp,
}

/// What one read is to fetch.
pub struct ReadPlan {
    pub probe: Option<Change>,
    /// Whether to read the workload even if the probe is refused.
    pub wants_facts: bool,
}

impl TrackedWorkload {
    pub fn new(key: Arc<OwnerKey>, state: State) -> Self {
        Self {
            key,
            state,
            children: Vec::new(),
            needs_early_read: false,
            must_wait_for_turn: false,
            status: Status::default(),
            backoff: Backoff::default(),
            announced: Announced::default(),
            at_risk: Vec::new(),
        }
    }

    /// Returns the earliest time for the reconcile that this calls for.
    pub fn pod_changed(&mut self) -> Timestamp {
        self.backoff.is_outdated = true;
        // Pods that change all the time must not defeat the backoff of a refused request.
        if self.status.refused.is_empty() {
            self.backoff.reset();
        }
        self.backoff.not_before
    }

    /// Something may have become possible, so the next read is to come soon and to fetch the workload.
    pub fn expect_progress(&mut self, now: Timestamp) {
        self.backoff.is_outdated = true;
        self.status.can_start_at = Some(now);
    }

    /// `timer` is None for a read in its turn.
    pub fn begin_read(
        &mut self,
        timer: Option<Timer>,
        rollout_timeout: Duration,
        now: Timestamp,
    ) -> ReadPlan {
        let status = &mut self.status;
        // A webhook that moves a pod by itself does nothing on a dry run, so a real eviction has to follow in time.
        let refused_before = status.refused.len();
        status.refused.retain(|refused| {
            refused.refusal.action != Action::Evict || now < refused.since.plus(rollout_timeout)
        });
        let a_refusal_lapsed = status.refused.len() < refused_before;

        // A probe can hang, so it stays out of the reads that healthy workloads depend on.
        let is_held_back = matches!(timer, Some(Timer::Recheck | Timer::Retry));
        // The refusal that a forced delete rests on may have ended while the delete waited for its turn.
        let may_probe = is_held_back || status.waits_to_force;
        let mut probe = None;
        if may_probe && let Some(refused) = status.refused.first() {
            probe = Some(refused.change.clone());
            self.backoff.probes_in_a_row += 1;
        } else {
            self.backoff.probes_in_a_row = 0;
        }

        let verdict_may_differ =
            status.can_start_at.is_some() || status.changes_at.is_some_and(|time| time <= now);
        let wants_facts = self.backoff.is_outdated
            || a_refusal_lapsed
            || verdict_may_differ
            || self.backoff.probes_in_a_row.is_multiple_of(PROBES_PER_READ);
        self.backoff.is_outdated = false;
        ReadPlan { probe, wants_facts }
    }

    /// Takes the answer to the probe of the first refused request. None means that it would go through now.
    pub fn probed(&mut self, answer: Option<Refusal>) {
        if self.status.refused.is_empty() {
            return;
        }
        let mut probed = self.status.refused.remove(0);
        let Some(refusal) = answer else {
            return;
        };
        if refusal.reason != probed.refusal.reason {
            self.backoff.is_outdated = true;
        }
        probed.refusal = refusal;
        self.status.refused.push(probed);
    }

    /// Counts one more sleep, and returns when it ends: after `delay`, or sooner if there is cause.
    pub fn begin_sleep(&mut self, delay: Duration, now: Timestamp) -> Timestamp {
        self.backoff.sleeps = self.backoff.sleeps.saturating_add(1);
        let until = if self.backoff.is_outdated {
            self.backoff.not_before
        } else {
            now.plus(delay)
        };
        match self.status.changes_at {
            Some(change) if change > now => until.min(change),
            _ => until,
        }
    }
}

impl Status {
    pub fn is_empty(&self) -> bool {
        self.reasons.is_empty() && self.refused.is_empty()
    }

    pub fn add_refusal(&mut self, new: RefusedRequest) {
        // The pods that only waited for this request now wait for what refused it.
        for reason in self.reasons.values_mut() {
            if reason.is_routine() {
                *reason = new.refusal.reason;
            }
        }
        self.can_start_at = None;
        self.refused.retain(|old| {
            old.refusal.action != new.refusal.action || old.refusal.uid != new.refusal.uid
        });
        self.refused.truncate(MAX_REFUSALS);
        self.refused.push(new);
    }

    pub fn has_reason(&self, reason: Reason) -> bool {
        self.reasons.values().any(|own| *own == reason)
    }

    /// A request failed, as opposed to being turned down.
    pub fn has_failed_request(&self) -> bool {
        self.refused.iter().any(|refused| !refused.refusal.firm)
    }

    pub fn lock(&self) -> Option<Lock> {
        self.waits_for.map(|wait| wait.lock)
    }
}

impl Backoff {
    pub fn reset(&mut self) {
        self.sleeps = 0;
    }

    /// Doubles with each sleep.
    pub fn delay(&self, timer: Timer) -> Duration {
        let longest = match timer {
            Timer::Follow => LONGEST_BACKOFF_IN_FLIGHT,
            Timer::CrashWatch | Timer::Recheck | Timer::Retry | Timer::Inspect => LONGEST_BACKOFF,
        };
        let factor = 2_u32.saturating_pow(self.sleeps);
        SHORTEST_BACKOFF.saturating_mul(factor).min(longest)
    }

    /// Pod events come in bursts, and a large workload is a large read, so the next keeps its distance.
    pub fn was_read(&mut self, pods: usize, now: Timestamp) {
        self.not_before = now.plus(Duration::from_millis(200 + 10 * pods as u64));
    }
}

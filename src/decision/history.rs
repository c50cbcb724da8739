//! What we did to a workload and still need to know. It is stored in the ledger, so its field names are fixed.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::verdict::Method;
use super::workload::{Owner, Pod, Workload};
use crate::time::Moment;

#[derive(Debug, Clone, Copy)]
pub struct Pace {
    pub rollout_timeout: Duration,
    pub cooldown: Duration,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct History {
    /// An action that was reserved and may or may not have landed.
    #[serde(skip_serializing_if = "Option::is_none")]
    attempt: Option<Attempt>,
    /// When the latest round began.
    #[serde(skip_serializing_if = "Option::is_none")]
    began: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    forced: Option<Timestamp>,
    /// Pods created up to this time should have gone in our last restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    covered: Option<Timestamp>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    restarting: bool,
    /// How many pods are ready once the last evicted one has its replacement.
    #[serde(skip_serializing_if = "Option::is_none")]
    awaited_ready: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    progress: Option<Progress>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    slot: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Attempt {
    step: Step,
    at: Timestamp,
    /// No request for it is sent after this.
    until: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Step {
    Restart { stamp: String, covered: Timestamp },
    Evict { uid: String, created: Timestamp, awaited_ready: u32 },
    Force { uid: String },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Progress {
    at: Timestamp,
    old_pods: u32,
}

impl Step {
    /// None if nothing about the action needs remembering.
    pub fn of(method: Method, pod: &Pod, workload: &Workload, history: &History, now: Timestamp) -> Option<Self> {
        Some(match method {
            Method::Restart => {
                // The server's own creation times tell old pods from their replacements better than our clock does.
                let newest = workload.live().map(|pod| pod.created).max().unwrap_or_default();
                let covered = newest.min(now.whole_seconds().minus(Duration::from_secs(1)));
                Self::Restart { stamp: format!("{now:.3}"), covered }
            }
            Method::Evict(_) if !method.awaits_replacement() => return None,
            Method::Evict(_) => {
                // An earlier replacement that never came is still owed.
                let awaited_ready = (workload.ready() + u32::from(!pod.ready)).max(history.awaited_ready.unwrap_or(0));
                Self::Evict { uid: pod.uid.clone(), created: pod.created, awaited_ready }
            }
            Method::Delete(_) => Self::Force { uid: pod.uid.clone() },
        })
    }

    pub fn needs_slot(&self) -> bool {
        !matches!(self, Self::Force { .. })
    }

    fn shows_in(&self, workload: &Workload) -> bool {
        match self {
            Self::Restart { stamp, .. } => workload.facts().is_some_and(|c| c.restarted_at.as_ref() == Some(stamp)),
            Self::Evict { uid, .. } | Self::Force { uid } => workload.live().all(|pod| pod.uid != *uid),
        }
    }
}

impl History {
    pub fn attempt(&mut self, step: Step, now: Timestamp, until: Timestamp) {
        self.attempt = Some(Attempt { step, at: now, until });
    }

    /// The attempt certainly had no effect.
    pub fn withdraw(&mut self) {
        self.attempt = None;
    }

    pub fn confirm(&mut self) {
        let Some(Attempt { step, at, .. }) = self.attempt.take() else { return };
        if step.needs_slot() {
            self.slot = true;
            self.progress = Some(Progress { at, old_pods: 0 });
        }
        match step {
            Step::Restart { covered, .. } => {
                (self.began, self.covered, self.restarting, self.awaited_ready) = (Some(at), Some(covered), true, None);
            }
            Step::Evict { created, awaited_ready, .. } => {
                // Evicting a pod from before the round continues that round.
                self.began = self.began.filter(|began| created < began.whole_seconds()).or(Some(at));
                self.awaited_ready = Some(awaited_ready);
            }
            Step::Force { .. } => self.forced = Some(at),
        }
    }

    /// Catches up with facts whose reading began at `read_at`.
    pub fn observe(&mut self, workload: &Workload, read_at: Timestamp, pace: Pace) {
        match &self.attempt {
            Some(attempt) if attempt.step.shows_in(workload) => self.confirm(),
            Some(attempt) if attempt.until <= read_at => self.withdraw(),
            _ => {}
        }
        let rolling = workload.is_rolling(read_at);
        let old_pods = workload.old_pods();
        let an_old_pod_went = self.progress.is_none_or(|progress| old_pods < progress.old_pods);
        let wanted = workload.wanted(read_at).unwrap_or(u32::MAX);
        let nothing_to_guard = matches!(workload.owner, Owner::None) || workload.terminating;

        if self.awaited_ready.is_some_and(|awaited| workload.ready() >= awaited.min(wanted)) || nothing_to_guard {
            self.awaited_ready = None;
        }
        // The last step of a rollout looks like plain degradation, so the slot is kept until it is whole.
        if nothing_to_guard || (!rolling && (workload.is_whole(read_at) || self.is_stalled(read_at, pace))) {
            self.restarting = false;
        }
        if !workload.live().any(|pod| self.restart_covered(pod)) {
            self.covered = None;
        }
        let at = self.progress.filter(|_| !an_old_pod_went).map_or(read_at, |progress| progress.at);
        self.progress = (rolling || self.is_replacing()).then_some(Progress { at, old_pods });
        self.expire(read_at, pace);
    }

    /// The workload has no pods and no owner any more.
    pub fn abandon(&mut self) {
        self.confirm();
        *self = Self { began: self.began, forced: self.forced, ..Self::default() };
    }

    /// Drops what time alone ends.
    pub fn expire(&mut self, now: Timestamp, pace: Pace) {
        self.attempt.take_if(|attempt| attempt.until.plus(pace.rollout_timeout) <= now);
        self.slot &= self.is_replacing() && !self.is_stalled(now, pace);
        self.forced.take_if(|forced| forced.plus(pace.cooldown) <= now);
        self.began.take_if(|began| began.plus(pace.cooldown) <= now);
    }

    fn is_replacing(&self) -> bool {
        self.restarting || self.awaited_ready.is_some()
    }

    pub fn holds_slot(&self) -> bool {
        self.slot || self.attempt.as_ref().is_some_and(|attempt| attempt.step.needs_slot())
    }

    pub fn slot_ends_at(&self, pace: Pace) -> Option<Timestamp> {
        let unsure = self.unsure_until().map(|until| until.plus(pace.rollout_timeout));
        unsure.max(self.stalls_at(pace).filter(|_| self.slot))
    }

    /// Whether only another reconcile can end it.
    pub fn is_open(&self) -> bool {
        self.attempt.is_some() || self.progress.is_some() || self.covered.is_some()
    }

    pub fn unsure_until(&self) -> Option<Timestamp> {
        self.attempt.as_ref().map(|attempt| attempt.until)
    }

    pub fn attempts_restart(&self) -> bool {
        matches!(self.attempt, Some(Attempt { step: Step::Restart { .. }, .. }))
    }

    pub fn is_restarting(&self) -> bool {
        self.restarting
    }

    pub fn awaits_replacement(&self) -> bool {
        self.awaited_ready.is_some()
    }

    pub fn stalls_at(&self, pace: Pace) -> Option<Timestamp> {
        self.progress.map(|progress| progress.at.plus(pace.rollout_timeout))
    }

    pub fn is_stalled(&self, now: Timestamp, pace: Pace) -> bool {
        self.stalls_at(pace).is_some_and(|time| time <= now)
    }

    pub fn restart_covered(&self, pod: &Pod) -> bool {
        self.covered.is_some_and(|covered| pod.created <= covered)
    }

    /// Set if the pod is a replacement from the latest round.
    pub fn cools_until(&self, pod: &Pod, pace: Pace) -> Option<Timestamp> {
        self.began.filter(|began| pod.created >= began.whole_seconds()).map(|began| began.plus(pace.cooldown))
    }

    pub fn may_force_from(&self, pace: Pace) -> Timestamp {
        self.forced.map_or(Timestamp::MIN, |forced| forced.plus(pace.cooldown))
    }

    /// Times far ahead, from a clock that was wrong or an edit by hand, must not hold a workload for good.
    pub fn clamp(&mut self, latest: Timestamp) {
        let attempt = self.attempt.iter_mut().flat_map(|attempt| [&mut attempt.at, &mut attempt.until]);
        let progress = self.progress.iter_mut().map(|progress| &mut progress.at);
        for time in attempt.chain(progress).chain(&mut self.began).chain(&mut self.forced).chain(&mut self.covered) {
            *time = latest.min(*time);
        }
    }
}

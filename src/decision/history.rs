//! What we did to a workload and still need to know. It is stored in the ledger, so its field names are fixed.

use std::ops::{Not, Range};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::renewal::Renewal;
use super::step::Step;
use super::workload::{Owner, Pod, Workload};
use crate::time::Moment;

/// A workload of one that had no room for a restart gets another try after this many timeouts.
const TIMEOUTS_WITHOUT_ROOM: u32 = 4;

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
    #[serde(skip_serializing_if = "Not::not")]
    restarting: bool,
    /// How many pods are ready once the last evicted one has its replacement.
    #[serde(skip_serializing_if = "Option::is_none")]
    awaited_ready: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    progress: Option<Progress>,
    #[serde(skip_serializing_if = "Not::not")]
    slot: bool,
    /// When the replacement began, if the workload was whole then. How it ends counts for the brake.
    #[serde(skip_serializing_if = "Option::is_none")]
    watched: Option<Timestamp>,
    #[serde(skip_serializing_if = "Not::not")]
    trial: bool,
    /// Since when a new pod has shown why it does not start.
    #[serde(skip_serializing_if = "Option::is_none")]
    troubled: Option<Timestamp>,
    /// Until the workload is whole again.
    #[serde(skip_serializing_if = "Not::not")]
    failed: bool,
    /// When our restart was taken back.
    #[serde(skip_serializing_if = "Option::is_none")]
    no_room: Option<Timestamp>,
    /// The UID of a pod whose eviction a webhook refused and may be carrying out by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    handed_over: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    renewal: Option<Renewal>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Attempt {
    step: Step,
    at: Timestamp,
    /// No request for it is sent after this.
    until: Timestamp,
    /// The workload was whole.
    #[serde(default, skip_serializing_if = "Not::not")]
    whole: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    trial: bool,
    /// The expiry that made the pod due, and when that pod was created.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    expiring: Option<(Timestamp, Timestamp)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Progress {
    at: Timestamp,
    old_pods: u32,
}

/// How a replacement that counts for the brake has ended.
#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    Succeeded,
    /// A trial has succeeded, or a workload that had failed is whole with new pods.
    Recovered,
    Failed {
        since: Timestamp,
        cause: String,
    },
}

impl History {
    /// For a failure that the brake remembers and the ledger has lost.
    pub fn failed_since(since: Timestamp) -> Self {
        Self {
            watched: Some(since),
            failed: true,
            ..Self::default()
        }
    }

    pub fn attempt(
        &mut self,
        step: Step,
        pod: &Pod,
        window: Range<Timestamp>,
        whole: bool,
        trial: bool,
    ) {
        let expiring = pod
            .expiry()
            .zip(Some(pod.created))
            .filter(|_| step.needs_slot());
        let whole = whole && step.needs_slot();
        self.attempt = Some(Attempt {
            whole,
            step,
            at: window.start,
            until: window.end,
            trial,
            expiring,
        });
    }

    /// The attempt certainly had no effect. Returns whether it was a trial.
    pub fn withdraw(&mut self) -> bool {
        self.attempt.take().is_some_and(|attempt| attempt.trial)
    }

    pub fn confirm(&mut self) {
        let Some(Attempt {
            step,
            at,
            whole,
            trial,
            expiring,
            ..
        }) = self.attempt.take()
        else {
            return;
        };
        if let Some((expiry, created)) = expiring {
            self.renewal = Some(Renewal::after(self.renewal, expiry, created, at));
        }
        if step.needs_slot() {
            (self.slot, self.trial, self.troubled) = (true, trial, None);
            self.progress = Some(Progress { at, old_pods: 0 });
            self.watched = whole.then_some(at).or(self.watched);
        }
        match step {
            Step::Restart {
                takes_back: true, ..
            } => {
                (self.restarting, self.watched, self.troubled, self.no_room) =
                    (false, None, None, Some(at));
            }
            Step::Restart { covered, .. } => {
                (
                    self.began,
                    self.covered,
                    self.restarting,
                    self.awaited_ready,
                ) = (Some(at), Some(covered), true, None);
            }
            Step::Evict {
                created,
                awaited_ready,
                ..
            } => {
                // Evicting a pod from before the round continues that round.
                self.began = self
                    .began
                    .filter(|began| created < began.whole_seconds())
                    .or(Some(at));
                self.awaited_ready = Some(awaited_ready);
            }
            Step::Force { awaited_ready, .. } => {
                (self.forced, self.awaited_ready) =
                    (Some(at), awaited_ready.or(self.awaited_ready));
            }
        }
    }

    pub fn hand_over(&mut self, uid: &str, now: Timestamp) {
        (self.handed_over, self.progress) = (
            Some(uid.to_owned()),
            Some(Progress {
                at: now,
                old_pods: 0,
            }),
        );
    }

    /// Catches up with facts whose reading began at `read_at`.
    pub fn observe(
        &mut self,
        workload: &Workload,
        read_at: Timestamp,
        pace: Pace,
    ) -> Option<Ending> {
        match &self.attempt {
            Some(attempt) if attempt.step.shows_in(workload) => self.confirm(),
            Some(attempt) if attempt.until <= read_at => _ = self.withdraw(),
            _ => {}
        }
        if self
            .handed_over
            .take_if(|uid| workload.live().all(|pod| pod.uid != *uid))
            .is_some()
        {
            self.progress = None;
        } else if self.is_timed_out(read_at, pace) && self.handed_over.take().is_some() {
            (self.awaited_ready, self.watched) = (None, None);
        }
        let rolling = self.is_rolling(workload, read_at);
        let old_pods = workload.old_pods().max(self.left_to_the_operator(workload));
        let an_old_pod_went = self
            .progress
            .is_none_or(|progress| old_pods < progress.old_pods);
        let wanted = workload.wanted(read_at).unwrap_or(u32::MAX);
        let nothing_to_guard = matches!(workload.owner, Owner::None) || workload.terminating;

        let is_replaced = |awaited: u32| {
            workload.available(read_at) >= awaited.min(wanted) && self.handed_over.is_none()
        };
        if self.awaited_ready.is_some_and(is_replaced) || nothing_to_guard {
            self.awaited_ready = None;
        }
        let whole = !rolling
            && workload.is_whole(read_at)
            && self.awaited_ready.is_none()
            && self.attempt.is_none();
        let timed_out = !an_old_pod_went && self.is_timed_out(read_at, pace);
        // The last step of a rollout looks like plain degradation, so the slot is kept until it is whole.
        if nothing_to_guard || (!rolling && (workload.is_whole(read_at) || timed_out)) {
            self.restarting = false;
        }
        let tries_again =
            workload.ready() <= 1 && self.retries_at(pace).is_some_and(|time| time <= read_at);
        if tries_again || !workload.live().any(|pod| self.restart_covered(pod)) {
            (self.covered, self.no_room) = (None, None);
        }
        let at = self
            .progress
            .filter(|_| !an_old_pod_went)
            .map_or(read_at, |progress| progress.at);
        self.progress = (rolling || self.is_replacing()).then_some(Progress { at, old_pods });
        let trouble = workload.trouble().filter(|_| self.is_replacing());
        self.troubled = trouble.as_ref().map(|_| {
            self.troubled
                .filter(|_| !an_old_pod_went)
                .unwrap_or(read_at)
        });

        self.renewal = self
            .renewal
            .and_then(|renewal| renewal.observe(workload, self.is_replacing(), read_at));

        let shows_why = self
            .troubled_until(pace)
            .is_some_and(|time| time <= read_at);
        let ending = if whole || nothing_to_guard {
            self.close(workload)
        } else if timed_out || (shows_why && !self.lacks_room(workload, read_at, pace)) {
            self.fail(
                trouble.map_or("no progress for --rollout-timeout".to_owned(), |trouble| {
                    trouble.cause
                }),
            )
        } else {
            None
        };
        self.expire(read_at, pace);
        ending
    }

    fn close(&mut self, workload: &Workload) -> Option<Ending> {
        let (failed, trial) = (
            std::mem::take(&mut self.failed),
            std::mem::take(&mut self.trial),
        );
        let since = self
            .watched
            .take()?
            .whole_seconds()
            .minus(Duration::from_secs(1));
        let is_renewed = workload
            .pods
            .iter()
            .any(|pod| pod.ready && pod.created >= since && !self.restart_covered(pod));
        is_renewed.then_some(if failed || trial {
            Ending::Recovered
        } else {
            Ending::Succeeded
        })
    }

    fn fail(&mut self, cause: String) -> Option<Ending> {
        let since = self.watched.filter(|_| !self.failed)?;
        (self.failed, self.slot) = (true, false);
        (!self.trial).then_some(Ending::Failed { since, cause })
    }

    /// The workload has no pods and no owner any more.
    pub fn abandon(&mut self) {
        self.confirm();
        *self = Self {
            began: self.began,
            forced: self.forced,
            ..Self::default()
        };
    }

    /// Drops what time alone ends.
    pub fn expire(&mut self, now: Timestamp, pace: Pace) {
        self.attempt
            .take_if(|attempt| attempt.until.plus(pace.rollout_timeout) <= now);
        self.slot &= self.is_replacing() && self.slot_lapses_at(pace).is_none_or(|time| now < time);
        self.renewal.take_if(|renewal| renewal.has_lapsed(now));
        self.forced
            .take_if(|forced| forced.plus(pace.cooldown) <= now);
        self.began.take_if(|began| began.plus(pace.cooldown) <= now);
    }

    /// The brake has to hear of a failure before its slot is given away, so that waits for a read, though not for good.
    fn slot_lapses_at(&self, pace: Pace) -> Option<Timestamp> {
        let uncounted = self.watched.is_some() && !self.failed;
        self.stalls_at(pace).map(|time| {
            if uncounted {
                time.plus(pace.rollout_timeout)
            } else {
                time
            }
        })
    }

    pub fn slot_ends_at(&self, pace: Pace) -> Option<Timestamp> {
        let unsure = self
            .unsure_until()
            .map(|until| until.plus(pace.rollout_timeout));
        unsure.max(self.slot_lapses_at(pace).filter(|_| self.slot))
    }

    /// An operator restarts the members of a group one after the other, so they share their progress and one slot.
    pub fn follow_sibling(&mut self, progressed_at: Timestamp, takes_slot: bool) -> bool {
        let Some(progress) = &mut self.progress else {
            return false;
        };
        progress.at = progress.at.max(progressed_at);
        (self.slot, self.restarting) = (self.slot || takes_slot, self.restarting || takes_slot);
        true
    }

    pub fn old_pods(&self) -> u32 {
        self.progress.map_or(0, |progress| progress.old_pods)
    }

    fn is_replacing(&self) -> bool {
        self.restarting || self.awaited_ready.is_some() || self.handed_over.is_some()
    }

    /// We have begun something, and the workload is not whole again.
    pub fn is_unfinished(&self) -> bool {
        self.is_replacing() || self.failed
    }

    pub fn holds_slot(&self) -> bool {
        self.slot
            || self
                .attempt
                .as_ref()
                .is_some_and(|attempt| attempt.step.needs_slot())
    }

    /// Whether only another reconcile can end it.
    pub fn is_open(&self) -> bool {
        self.attempt.is_some()
            || self.progress.is_some()
            || self.covered.is_some()
            || self.watched.is_some()
    }

    /// An operator's restart is under way for as long as any of the old pods is left.
    pub fn is_rolling(&self, workload: &Workload, now: Timestamp) -> bool {
        workload.is_rolling(now) || self.left_to_the_operator(workload) > 0
    }

    fn left_to_the_operator(&self, workload: &Workload) -> u32 {
        workload
            .live()
            .filter(|pod| workload.operated.is_some() && self.restart_covered(pod))
            .count() as u32
    }

    /// Our restart has got nowhere, and waits only for room that its old pods hold.
    pub fn lacks_room(&self, workload: &Workload, now: Timestamp, pace: Pace) -> bool {
        let is_ours = |since: Timestamp| workload.stamp() == Some(&format!("{since:.3}"));
        (self.restarting
            && workload.operated.is_none()
            && !self.failed
            && self.watched.is_none_or(is_ours))
            && self.troubled_until(pace).is_some_and(|time| time <= now)
            && workload.trouble().is_some_and(|trouble| trouble.lacks_room)
            && workload.pods.iter().all(|pod| pod.outdated || !pod.ready)
    }

    /// The expiry of a pod that has replaced another in vain.
    pub fn unrenewed(&self, pod: &Pod) -> Option<Timestamp> {
        Renewal::failed_for(self.renewal, pod)
    }

    pub fn is_futile(&self, pod: &Pod, now: Timestamp) -> bool {
        Renewal::is_futile(self.renewal, pod, now)
    }

    pub fn had_no_room(&self) -> bool {
        self.no_room.is_some()
    }

    pub fn unsure_until(&self) -> Option<Timestamp> {
        self.attempt.as_ref().map(|attempt| attempt.until)
    }

    pub fn attempts_restart(&self) -> bool {
        matches!(
            self.attempt,
            Some(Attempt {
                step: Step::Restart { .. },
                ..
            })
        )
    }

    pub fn is_restarting(&self) -> bool {
        self.restarting
    }

    pub fn awaited_ready(&self) -> Option<u32> {
        self.awaited_ready
    }

    pub fn handed_over(&self) -> Option<&str> {
        self.handed_over.as_deref()
    }

    pub fn stalls_at(&self, pace: Pace) -> Option<Timestamp> {
        self.progress
            .map(|progress| progress.at.plus(pace.rollout_timeout))
    }

    fn is_timed_out(&self, now: Timestamp, pace: Pace) -> bool {
        self.stalls_at(pace).is_some_and(|time| time <= now)
    }

    pub fn is_stalled(&self, now: Timestamp, pace: Pace) -> bool {
        self.is_timed_out(now, pace) || (self.failed && self.troubled.is_some())
    }

    fn troubled_until(&self, pace: Pace) -> Option<Timestamp> {
        self.troubled
            .map(|since| since.plus(pace.rollout_timeout / 5))
    }

    fn retries_at(&self, pace: Pace) -> Option<Timestamp> {
        self.no_room
            .map(|since| since.plus(pace.rollout_timeout.saturating_mul(TIMEOUTS_WITHOUT_ROOM)))
    }

    /// The moments at which time alone changes what it says.
    pub fn turning_points(&self, pace: Pace) -> [Option<Timestamp>; 4] {
        [
            self.unsure_until(),
            self.stalls_at(pace),
            self.troubled_until(pace),
            self.retries_at(pace),
        ]
    }

    pub fn restart_covered(&self, pod: &Pod) -> bool {
        self.covered.is_some_and(|covered| pod.created <= covered)
    }

    /// Set if the pod is a replacement from the latest round.
    pub fn cools_until(&self, pod: &Pod, pace: Pace) -> Option<Timestamp> {
        self.began
            .filter(|began| pod.created >= began.whole_seconds())
            .map(|began| began.plus(pace.cooldown))
    }

    pub fn may_force_from(&self, pace: Pace) -> Timestamp {
        self.forced
            .map_or(Timestamp::MIN, |forced| forced.plus(pace.cooldown))
    }

    /// Times far ahead, from a clock that was wrong or an edit by hand, must not hold a workload for good.
    pub fn clamp(&mut self, latest: Timestamp) {
        let attempt = self
            .attempt
            .iter_mut()
            .flat_map(|attempt| [&mut attempt.at, &mut attempt.until]);
        let progress = self.progress.iter_mut().map(|progress| &mut progress.at);
        let Self {
            began,
            forced,
            covered,
            watched,
            troubled,
            no_room,
            ..
        } = self;
        for time in attempt.chain(progress).chain(
            [began, forced, covered, watched, troubled, no_room]
                .into_iter()
                .flatten(),
        ) {
            *time = latest.min(*time);
        }
    }
}

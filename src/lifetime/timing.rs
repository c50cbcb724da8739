//! From the sources of a pod's deadline to the time at which it is due.

use std::{ops::Range, sync::Arc, time::Duration};

use jiff::Timestamp;

use super::annotations::{HOLD_UNTIL, LIFETIME, Stated};
use super::policy::takes_in;
use super::{Freeze, Policy, Rules, window};
use crate::{objects::Object, text::fingerprint, time::Moment};

#[derive(Debug, Clone, PartialEq)]
pub struct Timing {
    pub due: Timestamp,
    /// None for a pod that is due only because the kubelet evicted it.
    pub deadline: Option<Timestamp>,
    /// The certificate's expiry or `expires-at`, if that makes it due. Only a new certificate can move it.
    pub expiry: Option<Timestamp>,
    /// From the close of its window, or the start of a freeze, until the pod would have been due without either.
    pub closed_window: Option<Range<Timestamp>>,
    /// The freeze that it is due in all the same.
    pub inside_freeze: Option<Arc<str>>,
    pub force_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum DeadlineSource<'a> {
    Lifetime,
    PolicyLifetime,
    /// Of this policy.
    MaxLifetime(&'a str),
    ExpiresAt,
    Certificate,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shift<'a> {
    LeadTime,
    TenthOfLife,
    Jitter,
    HalfOfLife,
    Window,
    Freeze(&'a str),
}

#[derive(Debug, Default)]
pub struct Derivation<'a> {
    pub policy: Option<&'a str>,
    pub ends: Vec<(DeadlineSource<'a>, Timestamp)>,
    /// Each with the time that it leads to.
    pub shifts: Vec<(Shift<'a>, Timestamp)>,
    /// The annotation that asks for a hold.
    pub held_by: Option<&'a str>,
}

/// All that bears on one pod.
pub struct PodRules<'a, 'b> {
    pub rules: &'a Rules,
    pub policy: Option<&'a Policy>,
    /// The lowest `maxLifetime` that applies, and its policy.
    pub cap: Option<(Duration, &'a str)>,
    pub pod: &'b Object,
    pub stated: &'b Stated,
}

impl Timing {
    pub fn at(time: Timestamp) -> Self {
        Self {
            due: time,
            deadline: Some(time),
            expiry: None,
            closed_window: None,
            inside_freeze: None,
            force_at: None,
        }
    }
}

impl<'a> PodRules<'a, '_> {
    /// Also returns when a hold ends, if there is one.
    pub fn derive(&self) -> (Option<Timing>, Option<Timestamp>, Derivation<'a>) {
        let (stated, created) = (self.stated, self.created());
        let default = self
            .policy
            .and_then(|policy| policy.lifetime)
            .filter(|_| !self.pod.annotations().contains_key(LIFETIME));
        let ends = [
            stated
                .certificate_expiry
                .map(|end| (DeadlineSource::Certificate, end)),
            stated
                .expires_at
                .map(|end| (DeadlineSource::ExpiresAt, end)),
            stated
                .lifetime
                .map(|span| (DeadlineSource::Lifetime, created.plus(span))),
            default.map(|span| (DeadlineSource::PolicyLifetime, created.plus(span))),
            self.cap
                .map(|(span, policy)| (DeadlineSource::MaxLifetime(policy), created.plus(span))),
        ];
        let (ends, mut shifts): (Vec<_>, _) = (ends.into_iter().flatten().collect(), Vec::new());
        let timing = self
            .plain(&ends, &mut shifts)
            .map(|plain| self.scheduled(plain, &mut shifts));

        let endless = self
            .policy
            .and_then(|policy| policy.holds(self.pod))
            .map(|key| (key, Timestamp::MAX));
        let (held_by, asked) = endless
            .or(stated.hold_until.map(|until| (HOLD_UNTIL, until)))
            .unzip();
        let held_until = asked.map(|until| {
            let is_hard = |(source, _): &_| {
                !matches!(
                    source,
                    DeadlineSource::Lifetime | DeadlineSource::PolicyLifetime
                )
            };
            let hard: Vec<_> = ends.iter().copied().filter(is_hard).collect();
            self.plain(&hard, &mut Vec::new())
                .map_or(until, |bound| bound.due.min(until))
        });
        (
            timing,
            held_until,
            Derivation {
                policy: self.policy.map(|policy| &*policy.name),
                ends,
                shifts,
                held_by,
            },
        )
    }

    /// Without windows and freezes.
    fn plain(
        &self,
        ends: &[(DeadlineSource, Timestamp)],
        shifts: &mut Vec<(Shift<'a>, Timestamp)>,
    ) -> Option<Timing> {
        let (rules, own) = (self.rules, |field: fn(&Policy) -> Option<Duration>| {
            self.policy.and_then(field)
        });
        let lead_time = self
            .stated
            .lead_time
            .or(own(|it| it.lead_time))
            .or(Some(rules.lead_time).filter(|it| !it.is_zero()));
        let led = |&(source, end): &(DeadlineSource, Timestamp)| match lead_time {
            None if source == DeadlineSource::Certificate => (
                Shift::TenthOfLife,
                end.minus(end.after(self.created()) / 10),
            ),
            _ => (Shift::LeadTime, end.minus(lead_time.unwrap_or_default())),
        };
        let (first, deadline) = (
            ends.iter().min_by_key(|end| led(end).1)?,
            ends.iter().map(|(_, end)| *end).min()?,
        );
        let (led, mut due) = (led(first), deadline);
        let jittered = led.1.minus(share_of(self.jitter(), self.pod));
        for shift in [
            led,
            (Shift::Jitter, jittered),
            (Shift::HalfOfLife, jittered.max(self.half_life(deadline))),
        ] {
            shifts.extend((std::mem::replace(&mut due, shift.1) != shift.1).then_some(shift));
        }
        Some(Timing {
            due,
            expiry: matches!(
                first.0,
                DeadlineSource::Certificate | DeadlineSource::ExpiresAt
            )
            .then_some(first.1),
            force_at: own(|it| it.force_after)
                .or(rules.force_after)
                .map(|after| deadline.plus(after)),
            ..Timing::at(deadline)
        })
    }

    /// Windows and freezes only ever make a pod due earlier.
    fn scheduled(&self, plain: Timing, shifts: &mut Vec<(Shift<'a>, Timestamp)>) -> Timing {
        let windows = self
            .stated
            .windows
            .as_ref()
            .or(self.policy.map(|policy| &policy.windows));
        let window = windows.and_then(|windows| window::last_before(windows, plain.due));
        let window = window
            .filter(|window| window.start >= self.half_life(plain.deadline.unwrap_or(plain.due)));
        let in_window = window.map(|window| {
            let due = if self.jitter().is_zero() {
                window.start
            } else {
                self.spread_over(&window)
            };
            (Shift::Window, due, window.end)
        });
        let unfrozen = in_window.filter(|(_, due, _)| self.freeze_at(*due).is_none());
        let before_freeze = || self.before_freezes(plain.due);
        let instead = unfrozen
            .or_else(before_freeze)
            .or(in_window.filter(|_| self.freeze_at(plain.due).is_some()));
        shifts.extend(instead.map(|(shift, due, _)| (shift, due)));
        let due = instead.map_or(plain.due, |(_, due, _)| due);
        Timing {
            due,
            closed_window: instead.map(|(_, _, closes)| closes..plain.due),
            inside_freeze: self.freeze_at(due).map(|freeze| freeze.name.clone()),
            ..plain
        }
    }

    /// The new time and the start of the freeze, if a replacement from then would outlast it.
    fn before_freezes(&self, due: Timestamp) -> Option<(Shift<'a>, Timestamp, Timestamp)> {
        // The second makes up for creation times, which are rounded down.
        let earliest = self
            .freeze_at(due)?
            .end
            .minus(due.after(self.created()))
            .plus(Duration::from_secs(1));
        let mut instead = None;
        for freeze in self.freezes() {
            if (freeze.start..freeze.end).contains(&instead.map_or(due, |(_, time, _)| time)) {
                let span = Some(freeze.start.minus(freeze.prepare).max(earliest)..freeze.start)
                    .filter(|it| !it.is_empty())?;
                instead = Some((
                    Shift::Freeze(&freeze.name),
                    self.spread_over(&span),
                    freeze.start,
                ));
            }
        }
        instead
    }

    fn freezes(&self) -> impl Iterator<Item = &'a Freeze> {
        self.rules
            .freezes
            .iter()
            .filter(|freeze| takes_in(&freeze.namespaces, self.pod.namespace()))
    }

    fn freeze_at(&self, time: Timestamp) -> Option<&'a Freeze> {
        self.freezes()
            .filter(|freeze| (freeze.start..freeze.end).contains(&time))
            .max_by_key(|freeze| freeze.end)
    }

    fn spread_over(&self, span: &Range<Timestamp>) -> Timestamp {
        // The fingerprints of similar names lie in clumps, which these two steps stir.
        let hash = workload_hash(self.pod);
        let stirred = (hash ^ (hash >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        span.start.plus(Duration::from_millis(
            ((span.end.after(span.start).as_millis() * u128::from(stirred)) >> 64) as u64,
        ))
    }

    fn jitter(&self) -> Duration {
        self.policy
            .and_then(|policy| policy.jitter)
            .unwrap_or(self.rules.jitter)
    }

    fn half_life(&self, deadline: Timestamp) -> Timestamp {
        deadline.minus(deadline.after(self.created()) / 2)
    }

    fn created(&self) -> Timestamp {
        self.pod.created().unwrap_or_default()
    }
}

pub fn share_of(jitter: Duration, pod: &Object) -> Duration {
    if jitter.is_zero() {
        jitter
    } else {
        Duration::from_millis(workload_hash(pod) % (jitter.as_millis() as u64 + 1))
    }
}

/// The same for every pod of a workload, across its revisions and on every replica of the reaper.
fn workload_hash(pod: &Object) -> u64 {
    let owner = pod.controller().map_or(pod.name(), |owner| &owner.name);
    let revision = pod.labels().get("pod-template-hash");
    let workload = revision
        .and_then(|hash| owner.strip_suffix(hash.as_str()))
        .unwrap_or(owner);
    fingerprint(&[pod.namespace(), workload])
}

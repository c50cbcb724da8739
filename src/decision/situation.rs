//! All that a decision about one workload rests on.

use jiff::Timestamp;

use super::history::{History, Pace};
use super::impact::Impact;
use super::pod::Pod;
use super::reason::{Action, Reason};
use super::refusal::{Refusal, refusal_for};
use super::workload::Workload;

#[derive(Clone, Copy)]
pub struct Situation<'a, 'b> {
    pub workload: &'a Workload,
    /// It has already observed `workload`.
    pub history: &'b History,
    /// The answers to earlier actions that still stand.
    pub refusals: &'b [Refusal],
    /// Why another workload of its group keeps this one waiting.
    pub group_hold: Option<Reason>,
    pub braking: Braking,
    /// `Timestamp::MAX` for a pause without an end.
    pub paused_until: Option<Timestamp>,
    pub pace: Pace,
    pub now: Timestamp,
    /// Pods count as due up to here. It is `now`, except in a preview.
    pub horizon: Timestamp,
}

/// What the brake's rules forbid in the workload's namespace just now. By default they forbid nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Braking {
    /// Set while failures in a row hold everything but this trial.
    pub failures: Option<Trial>,
    /// Set while too many workloads are damaged.
    pub damage: Option<DamageHolds>,
    /// Too many workloads are down, or another replacement is failing.
    pub forbids_gaps: bool,
}

impl Braking {
    /// Whether a rule that applied `before` no longer does, or holds back less.
    pub fn has_dropped_a_rule_of(self, before: Self) -> bool {
        let failures_are_over = before.failures.is_some() && self.failures.is_none();
        let gaps_are_allowed = before.forbids_gaps && !self.forbids_gaps;
        failures_are_over || gaps_are_allowed || self.damage < before.damage
    }
}

/// The replacement that may run under the brake, to find out whether new pods start again.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trial {
    NotNow,
    /// One whose impact is at most this.
    UpTo(Impact),
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum DamageHolds {
    WhatStopsAReadyPod,
    /// A surging restart has done damage, so new pods crash only after the old ones have gone.
    SurgesToo,
}

impl<'a, 'b> Situation<'a, 'b> {
    /// With no refusal, busy group, brake or pause.
    pub fn new(workload: &'a Workload, history: &'b History, pace: Pace, now: Timestamp) -> Self {
        Self {
            workload,
            history,
            refusals: &[],
            group_hold: None,
            braking: Braking::default(),
            paused_until: None,
            pace,
            now,
            horizon: now,
        }
    }

    /// Why the API server has refused this action on this pod, or surely would.
    pub(super) fn refusal(&self, pod: &Pod, action: Action) -> Option<Reason> {
        let refusal = refusal_for(self.refusals, self.workload, pod, action)?;
        Some(refusal.reason)
    }
}

//! One reconcile, once its facts are in: decide, reserve, and note what was found.

use std::sync::Arc;

use jiff::Timestamp;

use super::action::{Change, DuePod, ReservedAction};
use super::ledger::{Denial, Ledger};
use super::protocol::{Context, Effect, Mode};
use super::{announce, index::pod_id, pending::PendingActions, queue::WorkQueue, state::WorkloadState, turns::Place};
use crate::decision::requests;
use crate::decision::{Decision, Method, Nature, Reason, Situation, Step, Verdict, Workload, forecast, hold_request};
use crate::{owners::OwnerKey, time::Moment};

pub struct Reconcile<'a> {
    pub key: &'a Arc<OwnerKey>,
    pub workload: &'a Workload,
    pub ledger: &'a mut Ledger,
    pub queue: &'a mut WorkQueue,
    pub pending: &'a mut PendingActions,
}

impl Reconcile<'_> {
    /// Leaves the workload in the state `Acting`, with or without actions.
    pub fn run(mut self, cx: &mut Context, read_at: Timestamp) {
        let (mode, workload) = (cx.config.mode, self.workload);
        let history = self.ledger.observe(workload, read_at);
        let refusal = self.queue.tracked(self.key).and_then(|it| Some(it.findings.refused.as_ref()?.1.clone()));
        let situation = Situation::new(workload, &history, cx.config.limits.pace, cx.now.time);
        let situation = Situation { refusal: refusal.as_ref(), ..situation };
        let mut decisions = if mode == Mode::Act { situation.decide() } else { forecast(situation) };
        let (reserved, denied) =
            if mode == Mode::DryRun { (0, None) } else { self.reserve(cx, situation, &mut decisions) };

        let tracked = self.queue.set(self.key, WorkloadState::Acting(reserved, denied));
        let findings = &mut tracked.findings;
        findings.reasons = decisions.iter().map(|it| (pod_id(&it.pod.uid), shown_reason(it.verdict, mode))).collect();
        findings.changes_at = situation.changes_at(&decisions);
        findings.can_start_at = situation.can_start_at(&decisions).filter(|_| mode == Mode::Act);
        let stands = |reason| decisions.iter().any(|it| it.verdict.reason().or(it.verdict.overruled()) == Some(reason));
        findings.refused.take_if(|(_, refusal)| !stands(refusal.reason));
        match mode {
            Mode::Act => announce::decisions(cx, tracked, workload, &decisions),
            Mode::DryRun => announce::dry_run(cx, tracked, workload, &decisions),
            Mode::Plan => {
                let all = decisions.into_iter().chain(not_yet_due(situation));
                let verdicts = all.map(|decision| (pod_id(&decision.pod.uid), decision.verdict)).collect();
                cx.effects.push_back(Effect::Judged(self.key.clone(), verdicts));
            }
        }
    }

    /// Returns how many actions are to be sent, and the place in line for what the limits leave undone.
    fn reserve(&mut self, cx: &Context, situation: Situation, decisions: &mut [Decision]) -> (usize, Option<Place>) {
        let (now, workload, namespace) = (cx.now, self.workload, &*self.key.namespace);
        let (requests, sends) = (requests(decisions), cx.config.mode == Mode::Act);
        let others = self.queue.demand(namespace);
        let one_only =
            sends && requests.len() > 1 && self.queue.others_wait_for_a_turn(self.ledger, namespace, now.time);
        let (mut reserved, mut denied) = (0, None);
        for request @ (position, method) in requests {
            let decision = decisions[position];
            let step = Step::of(method, decision.pod, workload, situation.history, now.time);
            let window = now.time..now.latest.plus(cx.config.renew_deadline);
            let permit = match one_only && reserved > 0 {
                true => Err(Denial::Limit),
                false => self.ledger.reserve(workload, step.as_ref(), others, window),
            };
            match permit {
                Ok(permit) if !sends => self.ledger.settle(permit, now.time),
                Ok(permit) => {
                    reserved += 1;
                    let due = DuePod::new(workload, decision);
                    self.pending.add(ReservedAction {
                        change: Change::of(workload, &due.pod, step.as_ref()),
                        due,
                        key: self.key.clone(),
                        permit,
                        term: self.pending.term(),
                        reserved: now.uptime..now.uptime + cx.config.renew_deadline,
                    });
                }
                Err(denial) => {
                    let needs_slot = method.awaits_replacement() && !self.ledger.holds_slot(self.key);
                    let place = Place { deadline: decision.pod.deadline().unwrap_or(Timestamp::MAX), needs_slot };
                    denied = denied.or((sends && denial == Denial::Limit).then_some(place));
                    hold_request(decisions, request, Reason::RateLimited);
                }
            }
        }
        (reserved, denied)
    }
}

/// Judged as if they were due now, but without what passes by itself, which says nothing about a later day.
fn not_yet_due<'a>(situation: Situation<'a, '_>) -> impl Iterator<Item = Decision<'a>> {
    let (all, now) = (forecast(Situation { horizon: Timestamp::MAX, ..situation }), situation.now);
    all.into_iter().filter(move |decision| !decision.pod.is_due(now)).map(|decision| match decision.verdict {
        Verdict::Hold(method, reason) if matches!(reason.profile().nature, Nature::Underway | Nature::Waiting) => {
            Decision { verdict: Verdict::Act(method), ..decision }
        }
        _ => decision,
    })
}

/// Why the pod is still there once its action has been sent.
fn shown_reason(verdict: Verdict, mode: Mode) -> Reason {
    match verdict {
        Verdict::Hold(_, reason) | Verdict::Leave(reason) => reason,
        Verdict::Act(_) if mode == Mode::DryRun => Reason::ReportOnly,
        Verdict::Act(Method::Restart) => Reason::RolloutInProgress,
        Verdict::Act(_) => Reason::Terminating,
    }
}

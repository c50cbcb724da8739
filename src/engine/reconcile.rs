//! One reconcile, once its facts are in: decide, reserve, and note what was found.

use std::sync::Arc;

use jiff::Timestamp;

use super::action::{Change, DuePod, ReservedAction};
use super::ledger::{Denial, Ledger};
use super::protocol::{Context, Effect, Mode};
use super::{
    announce, index::pod_id, pending::PendingActions, queue::WorkQueue, state::WorkloadState,
    turns::Place,
};
use crate::decision::requests;
use crate::decision::{Action, Braking, Refusal};
use crate::decision::{
    Decision, Method, Reason, Situation, Step, Verdict, Workload, forecast, hold_request, preview,
};
use crate::{owners::OwnerKey, time::Moment};

pub struct Reconcile<'a> {
    pub key: &'a Arc<OwnerKey>,
    pub workload: &'a Workload,
    pub ledger: &'a mut Ledger,
    pub queue: &'a mut WorkQueue,
    pub pending: &'a mut PendingActions,
}

#[derive(Default)]
struct Reserved {
    /// How many are to be sent.
    actions: usize,
    /// In line, for what the limits leave undone.
    place: Option<Place>,
    node_free_at: Option<Timestamp>,
}

impl Reconcile<'_> {
    /// Leaves the workload in the state `Acting`, with or without actions.
    pub fn run(mut self, cx: &mut Context, read_at: Timestamp) {
        let (mode, workload) = (cx.config.mode, self.workload);
        let history = self.ledger.observe(workload, read_at);
        let refused = self
            .queue
            .find(self.key)
            .into_iter()
            .flat_map(|(_, _, tracked)| &tracked.findings.refused);
        let refusals: Vec<_> = refused
            .map(|it| it.refusal.clone())
            .filter(|it| still_applies(it, workload))
            .collect();
        let (sibling, braking) = (self.ledger.sibling(workload), self.braking(cx.now.time));
        let paused_until = self.ledger.pauses.until(&self.key.namespace, cx.now.time);
        let situation = Situation::new(workload, &history, cx.config.limits.pace, cx.now.time);
        let situation = Situation {
            refusals: &refusals,
            sibling,
            braking,
            paused_until,
            ..situation
        };
        let mut decisions = if mode == Mode::Act {
            situation.decide()
        } else {
            forecast(situation)
        };
        let Reserved {
            actions,
            place,
            node_free_at,
        } = if mode == Mode::DryRun {
            Reserved::default()
        } else {
            self.reserve(cx, situation, &mut decisions)
        };

        let tracked = self
            .queue
            .set(self.key, WorkloadState::Acting(actions, place));
        let findings = &mut tracked.findings;
        findings.reasons = decisions
            .iter()
            .map(|it| (pod_id(&it.pod.uid), shown_reason(it.verdict, mode)))
            .collect();
        findings
            .refused
            .retain(|it| still_applies(&it.refusal, workload) && !decisions.is_empty());
        findings.group = sibling.map(|_| workload.group.unwrap_or(self.key.id));
        findings.suits_a_trial = decisions
            .iter()
            .any(|it| matches!(it.verdict, Verdict::Hold(method, Reason::Braked) if situation.suits_a_trial(method)));
        let trial = self
            .ledger
            .brake
            .next_trial(&self.key.namespace)
            .filter(|time| findings.suits_a_trial && *time > cx.now.time);
        findings.changes_at = situation
            .changes_at(&decisions)
            .into_iter()
            .chain(trial)
            .chain(node_free_at)
            .min();
        findings.can_start_at = situation
            .can_start_at(&decisions)
            .filter(|_| mode == Mode::Act);
        match mode {
            Mode::Act => {
                announce::decisions(cx, tracked, workload, &decisions);
                announce::unrenewed(cx, tracked, workload, &history);
                announce::due_soon(cx, tracked, situation, decisions.is_empty());
            }
            Mode::DryRun => announce::dry_run(cx, tracked, workload, &decisions),
            Mode::Plan => {
                let all = decisions
                    .into_iter()
                    .chain(preview(situation, Timestamp::MAX));
                let verdicts = all
                    .map(|decision| (pod_id(&decision.pod.uid), decision.verdict))
                    .collect();
                cx.effects
                    .push_back(Effect::Judged(self.key.clone(), verdicts));
            }
        }
    }

    /// A trial in a namespace that has a failure would say little about the cluster.
    fn braking(&self, now: Timestamp) -> Braking {
        let (brake, namespace) = (&self.ledger.brake, &self.key.namespace);
        let has_a_better = || {
            let mut suited = self
                .queue
                .iter()
                .filter(|(_, _, tracked)| tracked.findings.suits_a_trial);
            brake.holds_the_cluster()
                && brake.has_failure_in(namespace)
                && suited.any(|(key, ..)| !brake.has_failure_in(&key.namespace))
        };
        match brake.next_trial(namespace) {
            None => Braking::Off,
            Some(time) if time <= now && !has_a_better() => Braking::AllowsTrial,
            Some(_) => Braking::On,
        }
    }

    fn reserve(
        &mut self,
        cx: &Context,
        situation: Situation,
        decisions: &mut [Decision],
    ) -> Reserved {
        let (now, workload, namespace) = (cx.now, self.workload, &*self.key.namespace);
        let (requests, sends) = (requests(decisions), cx.config.mode == Mode::Act);
        let others = self.queue.demand(namespace);
        let one_only = sends
            && requests.len() > 1
            && self
                .queue
                .others_wait_for_a_turn(self.ledger, namespace, now.time);
        let contended = self
            .queue
            .find(self.key)
            .is_some_and(|(_, _, tracked)| tracked.findings.contended);
        let mut reserved = Reserved::default();
        for request @ (position, method) in requests {
            let decision = decisions[position];
            let step = Step::of(
                method,
                decision.pod,
                workload,
                situation.history.awaited_ready(),
                now.time,
            );
            let window = now.time..now.latest.plus(cx.config.renew_deadline);
            let permit = match one_only && reserved.actions > 0 {
                true => Err(Denial::Limit),
                false => {
                    self.ledger
                        .reserve(workload, (decision.pod, step.as_ref()), others, window)
                }
            };
            match permit {
                Ok(permit) if !sends => self.ledger.settle(permit, now.time),
                Ok(permit) => {
                    reserved.actions += 1;
                    let due = DuePod::new(workload, decision);
                    self.pending.add(ReservedAction {
                        change: Change::of(workload, &due.pod, step.as_ref(), contended),
                        due,
                        key: self.key.clone(),
                        permit,
                        term: self.pending.term(),
                        reserved: now.uptime..now.uptime + cx.config.renew_deadline,
                    });
                }
                Err(denial) => {
                    let needs_slot = step.as_ref().is_some_and(Step::needs_slot)
                        && !self.ledger.holds_slot(self.key);
                    let place = Place {
                        deadline: decision.pod.deadline().unwrap_or(Timestamp::MAX),
                        needs_slot,
                    };
                    reserved.place = reserved
                        .place
                        .or((sends && denial == Denial::Limit).then_some(place));
                    if let Denial::Node(time) = denial {
                        reserved.node_free_at =
                            Some(reserved.node_free_at.map_or(time, |other| other.min(time)));
                    }
                    hold_request(decisions, request, Reason::RateLimited);
                }
            }
        }
        reserved
    }
}

/// A new pod of the same name has not been refused.
fn still_applies(refusal: &Refusal, workload: &Workload) -> bool {
    refusal.action == Action::Restart
        || workload
            .pods
            .iter()
            .any(|pod| pod.uid == refusal.uid && pod.gone_by.is_none())
}

/// Why the pod is still there once its action has been sent.
fn shown_reason(verdict: Verdict, mode: Mode) -> Reason {
    match verdict {
        Verdict::Hold(_, reason) | Verdict::Leave(reason) => reason,
        Verdict::Act(_) if mode == Mode::DryRun => Reason::ReportOnly,
        Verdict::Act(Method::Restart | Method::TakeBack) => Reason::RolloutInProgress,
        Verdict::Act(_) => Reason::Terminating,
    }
}

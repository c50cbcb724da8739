//! One look at a subject: gather, decide, reserve.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    announce,
    order::Order,
    term::{Origin, Term, demand},
};
use crate::{
    cluster::{
        ApiError,
        act::{self, Change, Outcome},
    },
    decision::{Action, Reason, Refusal, Situation, Step, Verdict, Workload, decide, forecast, hold_with},
    limits::Denial,
    objects::Subject,
    schedule::{Index, Place, State, pod_id},
    time::Moment,
};

pub struct Look {
    pub subject: Arc<Subject>,
    pub origin: Origin,
    began: Timestamp,
    /// Workloads that were acted on meanwhile, through another of their ReplicaSets. Its facts would predate that.
    pub overtaken: Vec<u64>,
}

pub struct Looked {
    subject: Arc<Subject>,
    /// The earlier refusal, if a probe found it standing.
    refused: Option<(Change, Refusal)>,
    /// None if the probe was all.
    facts: Option<Result<Option<Workload>, ApiError>>,
}

impl Term {
    pub(super) fn look(&mut self, subject: Arc<Subject>, origin: Origin, now: Timestamp) {
        let notes = self.agenda.set(&subject, State::Busy);
        let wants_facts = notes.wants_facts(now);
        let refused = notes.refused.as_ref().map(|(change, _)| change.clone());
        self.looking.push(Look { subject: subject.clone(), origin, began: now, overtaken: Vec::new() });
        let context = self.context.clone();
        self.looks.spawn(async move {
            let urgent = matches!(origin, Origin::Turn { .. });
            let connection = if urgent { context.connection.clone() } else { context.connection.in_background() };
            let refused = match refused {
                Some(change) => match act::probe(&connection, &change).await {
                    Outcome::Refused(refusal) | Outcome::Unknown(refusal) => Some((change, refusal)),
                    Outcome::Accepted | Outcome::Outdated => None,
                },
                None => None,
            };
            let facts = match wants_facts || refused.is_none() {
                true => Some(context.gatherer.gather(&connection, &subject).await),
                false => None,
            };
            Looked { subject, refused, facts }
        });
    }

    pub(super) fn conclude(&mut self, Looked { subject, refused, facts }: Looked, index: &mut Index) {
        let now = self.context.now();
        let Some(look) = self.looking.extract_if(.., |look| look.subject == subject).next() else { return };
        let Some(notes) = self.agenda.notes(&subject) else { return };
        // If a pod changed meanwhile, the index may be the one that knows better.
        let facts_are_newest = !notes.nudged;
        notes.looked(now, facts.iter().flatten().flatten().map(|workload| workload.pods.len()).sum());
        match refused {
            Some((change, refusal)) => notes.refuse(change, refusal),
            None => notes.refused = None,
        }
        match facts {
            None => {}
            Some(Err(error)) => self.cannot_read(&subject, &error, index, now),
            Some(Ok(Some(workload))) if look.overtaken.contains(&workload.id()) => drop(notes.nudge()),
            Some(Ok(workload)) => {
                notes.reasons.clear();
                (notes.can_start_at, notes.changes_at) = (Timestamp::MAX, None);
                if facts_are_newest {
                    notes.unchecked = false;
                    index.correct(&subject, workload.as_ref());
                }
                self.ledger.abandon(&subject, workload.as_ref().map(Workload::id));
                if let Some(workload) = &workload {
                    self.judge(&look, workload, now);
                }
                self.outbox.ledger_changed();
            }
        }
        self.rest(&subject, index, now);
    }

    fn cannot_read(&mut self, subject: &Arc<Subject>, error: &ApiError, index: &Index, now: Timestamp) {
        if error.reason() == Reason::Forbidden && index.due_pods(subject).next().is_none() {
            // An earlier leader followed it, under a wider scope.
            return self.ledger.abandon(subject, None);
        }
        self.failed = true;
        let Some(notes) = self.agenda.notes(subject) else { return };
        notes.reasons = index.due_pods(subject).map(|(id, _)| (id, error.reason())).collect();
        notes.can_start_at = Timestamp::MAX;
        announce::unreadable(&self.context, notes, subject, error, now);
    }

    fn judge(&mut self, look: &Look, workload: &Workload, now: Timestamp) {
        let (subject, settings) = (&look.subject, &self.context.settings);
        let history = self.ledger.observe(subject, workload, look.began);
        let refusal = self.agenda.notes(subject).and_then(|notes| Some(notes.refused.as_ref()?.1.clone()));
        let situation = Situation {
            workload,
            history: &history,
            refusal: refusal.as_ref(),
            pace: settings.limits.pace,
            now,
            horizon: now,
        };
        let dry_run = settings.dry_run;
        let mut verdicts = if dry_run { forecast(situation) } else { decide(situation) };
        if !dry_run {
            self.reserve(subject, workload, &mut verdicts, now);
        }

        let Some(notes) = self.agenda.notes(subject) else { return };
        notes.changes_at = situation.changes_at(&verdicts);
        notes.reasons.extend(verdicts.iter().map(|verdict| (pod_id(&verdict.pod.uid), shown_reason(verdict, dry_run))));
        if dry_run {
            return announce::dry_run(notes, workload, &verdicts, now);
        }
        let can_start_at = |verdict: &Verdict| match verdict.reason? {
            Reason::WaitingForReplacement | Reason::RateLimited => Some(now),
            Reason::Cooldown => history.cools_until(verdict.pod, situation.pace),
            _ => None,
        };
        notes.can_start_at = verdicts.iter().filter_map(can_start_at).min().unwrap_or(Timestamp::MAX);
        let stands = |reason| verdicts.iter().any(|verdict| verdict.reason.or(verdict.overruled) == Some(reason));
        notes.refused.take_if(|(_, refusal)| !stands(refusal.reason));
        announce::held(&self.context, notes, workload, &verdicts, now);
    }

    /// Gives the reason `RateLimited` to what the limits leave undone.
    fn reserve(&mut self, subject: &Arc<Subject>, workload: &Workload, verdicts: &mut [Verdict], now: Timestamp) {
        let others = (demand(&self.looking, None), demand(&self.looking, Some(&subject.namespace)));
        let renew_deadline = self.context.settings.election.timings.renew_deadline;
        let until = self.context.connection.clock().not_before_now().plus(renew_deadline);
        let one_only = verdicts.iter().filter(|verdict| verdict.is_order()).count() > 1
            && self.others_wait_for_a_turn(&subject.namespace, now);
        let (mut placed, mut denied) = (0, None);
        for number in 0..verdicts.len() {
            let verdict = &verdicts[number];
            let Some(order) = Order::new(workload, verdict) else { continue };
            let step = verdict.step.as_ref();
            let permit = match one_only && placed > 0 {
                true => Err(Denial::Limit),
                false => self.ledger.reserve(subject, workload, step, others, now..until),
            };
            match permit {
                Ok(permit) => {
                    placed += 1;
                    let followed = step.map(|_| workload.id());
                    self.looking.iter_mut().for_each(|look| look.overtaken.extend(followed));
                    self.outbox.add(subject.clone(), order, permit, followed);
                }
                Err(denial) => {
                    let needs_slot = step.is_some_and(Step::needs_slot) && !self.ledger.holds_slot(subject);
                    let place = Place { deadline: verdict.pod.deadline().unwrap_or(Timestamp::MAX), needs_slot };
                    denied = denied.or((denial == Denial::Limit).then_some(place));
                    hold_with(verdicts, number, Reason::RateLimited);
                }
            }
        }
        if let Some(notes) = self.agenda.notes(subject) {
            (notes.open_orders, notes.denied) = (placed, denied);
        }
    }
}

/// Why the pod is still there once its action has been sent.
fn shown_reason(verdict: &Verdict, dry_run: bool) -> Reason {
    verdict.reason.unwrap_or(match verdict.action {
        _ if dry_run => Reason::ReportOnly,
        Some(Action::Restart) => Reason::RolloutInProgress,
        _ => Reason::Terminating,
    })
}

//! One reconcile, once the workload has been read.
//!
//! It brings the ledger up to date, gathers what the decision depends on, and asks `crate::decision` what becomes of
//! each due pod. It reserves each request that the limits allow, and holds the others as `RateLimited`. Last, it notes
//! the result for the next reconcile and announces it. Nothing is sent from here.

use jiff::Timestamp;

use super::action::{Change, Contention, DuePod, ReservedAction};
use super::announce;
use super::context::Context;
use super::ledger::{Claim, Denial, Ledger, Permit, Refund};
use super::pending::PendingActions;
use super::pod_name::pod_id;
use super::protocol::{Effect, Mode};
use super::queue::{Key, WorkQueue};
use super::tracked::{Lock, LockWait, State, TrackedWorkload};
use super::turns::TurnRequest;
use crate::decision::{
    Action, Braking, Decision, Method, Reason, Refusal, Situation, Trial, Verdict, Workload,
    forecast, hold_request, preview, requests,
};
use crate::text::fingerprint;
use crate::time::Moment;

pub struct Reconcile<'a> {
    pub key: &'a Key,
    pub workload: &'a Workload,
    pub ledger: &'a mut Ledger,
    pub queue: &'a mut WorkQueue,
    pub pending: &'a mut PendingActions,
}

/// What came of a reconcile's requests under the limits.
#[derive(Default)]
struct Reservations {
    /// How many actions are to be sent.
    actions: usize,
    /// Set if something was left undone that a later turn can do.
    next_turn: Option<TurnRequest>,
    /// When a node that has had its share takes another action.
    node_free_at: Option<Timestamp>,
    waits_for: Option<LockWait>,
    /// The deadline of a pod that waits for others to have a ready pod again.
    waits_for_gap: Option<Timestamp>,
}

/// Why a request is not reserved.
#[derive(Clone, Copy)]
enum Delay {
    Ledger(Denial),
    /// Other workloads are before it in line.
    NotItsTurn,
    /// The lock that it waited for is free, but a more overdue workload waits for it too.
    GivesWay(Lock),
}

impl Reconcile<'_> {
    /// Leaves the workload in the state `Acting`, with or without actions.
    pub fn run(mut self, context: &mut Context, read_began: Timestamp) {
        let now = context.now.time;
        let history = self.ledger.observe(self.workload, read_began);
        let refusals = self.standing_refusals();
        let situation = Situation {
            refusals: &refusals,
            group_hold: self.ledger.group_hold(self.workload),
            braking: self.braking(now),
            paused_until: self.ledger.pauses.until(&self.key.namespace, now),
            ..Situation::new(self.workload, &history, context.config.limits.pace, now)
        };
        let mut decisions = match context.config.mode {
            Mode::Act => situation.decide(),
            Mode::DryRun | Mode::Plan => forecast(situation),
        };
        let reservations = match context.config.mode {
            Mode::Act | Mode::Plan => self.reserve_all(context, &mut decisions),
            Mode::DryRun => Reservations::default(),
        };
        let tracked = self.note_result(context, situation, &decisions, &reservations);
        report(context, tracked, situation, &decisions);
    }

    fn tracked(&self) -> Option<&TrackedWorkload> {
        self.queue.find(self.key)
    }

    fn standing_refusals(&self) -> Vec<Refusal> {
        let Some(tracked) = self.tracked() else {
            return Vec::new();
        };
        tracked
            .status
            .refused
            .iter()
            .filter(|refused| still_applies(&refused.refusal, self.workload))
            .map(|refused| refused.refusal.clone())
            .collect()
    }

    fn braking(&self, now: Timestamp) -> Braking {
        let mut braking = self.ledger.brake.braking(self.key, now);
        if let Some(trial) = braking.failures
            && self.another_suits_better(trial)
        {
            braking.failures = Some(Trial::NotNow);
        }
        braking
    }

    /// Whether a workload in a namespace without failures could be this trial, and would say more about the cluster.
    fn another_suits_better(&self, trial: Trial) -> bool {
        let brake = &self.ledger.brake;
        let Trial::UpTo(allowed) = trial else {
            return false;
        };
        if !brake.prefers_a_trial_elsewhere(&self.key.namespace) {
            return false;
        }
        self.queue.iter().any(|other| {
            let suits = other
                .status
                .possible_trial
                .is_some_and(|impact| impact <= allowed);
            suits && !brake.prefers_a_trial_elsewhere(&other.key.namespace)
        })
    }

    /// Reserves each request that the decisions call for, and turns those that must wait into holds.
    fn reserve_all(&mut self, context: &Context, decisions: &mut [Decision]) -> Reservations {
        let now = context.now.time;
        let namespace = &self.key.namespace;
        let requests = requests(decisions);
        let promised = self.queue.demand(namespace);
        // One workload with many finished pods must not use up the limits while other namespaces wait.
        let gets_one_action_only = context.acts()
            && requests.len() > 1
            && self
                .queue
                .others_wait_for_a_turn(self.ledger, namespace, now);
        let must_wait_for_turn = context.acts()
            && self
                .tracked()
                .is_some_and(|tracked| tracked.must_wait_for_turn);

        let mut reservations = Reservations::default();
        for request in requests {
            let decision = decisions[request.position];
            let claim = Claim {
                workload: self.workload,
                pod: decision.pod,
                method: request.method,
                others: promised,
                now,
                until: context.now.latest.plus(context.config.renew_deadline),
            };
            let turn = TurnRequest {
                deadline: decision.pod.deadline().unwrap_or(Timestamp::MAX),
                needs_slot: self.ledger.needs_another_slot(&claim),
            };
            let has_had_its_share = gets_one_action_only && reservations.actions > 0;
            let permit = if must_wait_for_turn || has_had_its_share {
                Err(Delay::NotItsTurn)
            } else {
                self.reserve(context, &claim, turn)
            };
            match permit {
                Ok(permit) if context.acts() => {
                    self.add_pending(context, decision, permit);
                    reservations.actions += 1;
                }
                // A plan spends the limits as if the request had been accepted.
                Ok(permit) => self.ledger.settle(permit, now),
                Err(delay) => {
                    self.note_delay(context, delay, turn, &mut reservations);
                    hold_request(decisions, request, Reason::RateLimited);
                }
            }
        }
        reservations
    }

    fn reserve(
        &mut self,
        context: &Context,
        claim: &Claim,
        turn: TurnRequest,
    ) -> Result<Permit, Delay> {
        let permit = self.ledger.reserve(claim).map_err(Delay::Ledger)?;
        // Only the permit shows that the lock is free, so this check cannot come first.
        if turn.needs_slot
            && let Some(lock) = self.lock_owed_to_another(context)
        {
            self.ledger.refund(permit, Refund::Declined, claim.now);
            return Err(Delay::GivesWay(lock));
        }
        Ok(permit)
    }

    /// The lock that this workload has waited for, if a more overdue one has waited for it too.
    fn lock_owed_to_another(&self, context: &Context) -> Option<Lock> {
        let wait = self.tracked()?.status.waits_for?;
        if wait.has_given_way || !context.acts() {
            return None;
        }
        let first = self.queue.first_waiting_for(wait.lock, &context.index)?;
        (first != *self.key).then_some(wait.lock)
    }

    fn add_pending(&mut self, context: &Context, decision: Decision, permit: Permit) {
        let contention = self
            .tracked()
            .map_or(Contention::None, |tracked| tracked.status.contention);
        let due = DuePod::new(self.workload, decision, context.now.time);
        let uptime = context.now.uptime;
        self.pending.add(ReservedAction {
            change: Change::of(self.workload, &due.pod, permit.step.as_ref(), contention),
            due,
            key: self.key.clone(),
            permit,
            term: self.pending.term(),
            reserved: uptime..uptime + context.config.renew_deadline,
        });
    }

    /// Notes what will bring the workload back for a request that has to wait.
    fn note_delay(
        &self,
        context: &Context,
        delay: Delay,
        turn: TurnRequest,
        reservations: &mut Reservations,
    ) {
        match delay {
            Delay::NotItsTurn | Delay::Ledger(Denial::Limit) => {
                if context.acts() && reservations.next_turn.is_none() {
                    reservations.next_turn = Some(turn);
                    // It keeps its claim to a lock while it is in line.
                    reservations.waits_for =
                        self.tracked().and_then(|tracked| tracked.status.waits_for);
                }
            }
            Delay::Ledger(Denial::TooManyGaps) => reservations.waits_for_gap = Some(turn.deadline),
            Delay::Ledger(Denial::Node(free_at)) => {
                let earliest = reservations
                    .node_free_at
                    .map_or(free_at, |other| other.min(free_at));
                reservations.node_free_at = Some(earliest);
            }
            Delay::Ledger(Denial::SharedBudget) => {
                reservations.waits_for = budget_lock(self.workload).map(|lock| LockWait {
                    lock,
                    has_given_way: false,
                });
            }
            Delay::GivesWay(lock) => {
                reservations.waits_for = Some(LockWait {
                    lock,
                    has_given_way: true,
                });
            }
        }
    }

    fn note_result(
        &mut self,
        context: &Context,
        situation: Situation,
        decisions: &[Decision],
        reservations: &Reservations,
    ) -> &mut TrackedWorkload {
        let state = State::Acting {
            unanswered: reservations.actions,
            next_turn: reservations.next_turn,
        };
        let tracked = self.queue.set_state(self.key, state);
        tracked.must_wait_for_turn = false;
        let status = &mut tracked.status;

        status.reasons = decisions
            .iter()
            .map(|decision| {
                (
                    pod_id(&decision.pod.uid),
                    shown_reason(decision.verdict, context.config.mode),
                )
            })
            .collect();
        if decisions.is_empty() {
            status.refused.clear();
        }
        status
            .refused
            .retain(|refused| still_applies(&refused.refusal, self.workload));

        status.waits_for = reservations.waits_for;
        if status.waits_for.is_none() && situation.group_hold.is_some() {
            status.waits_for = Some(LockWait {
                lock: group_lock(self.workload),
                has_given_way: false,
            });
        }

        status.waits_for_gap = reservations.waits_for_gap;
        status.waits_to_force = decisions.iter().any(|decision| {
            matches!(
                decision.verdict,
                Verdict::Hold(Method::Delete(_), Reason::RateLimited)
            )
        });
        status.braking = situation.braking;
        status.possible_trial = None;
        if status.has_reason(Reason::Braked) {
            status.possible_trial = situation.possible_trial();
        }
        let brake = &self.ledger.brake;
        let trial_at = status
            .possible_trial
            .and_then(|impact| brake.trial_at(&self.key.namespace, impact))
            .filter(|time| *time > context.now.time);
        let changes = [
            situation.changes_at(decisions),
            trial_at,
            reservations.node_free_at,
        ];
        status.changes_at = changes.into_iter().flatten().min();
        status.can_start_at = if context.acts() {
            situation.can_start_at(decisions)
        } else {
            None
        };
        tracked
    }
}

fn report(
    context: &mut Context,
    tracked: &mut TrackedWorkload,
    situation: Situation,
    decisions: &[Decision],
) {
    let workload = situation.workload;
    match context.config.mode {
        Mode::Act => {
            announce::gravest_hold(context, tracked, workload, decisions);
            announce::not_renewed(context, tracked, workload, situation.history);
            announce::due_soon(context, tracked, situation, decisions);
        }
        Mode::DryRun => announce::dry_run(context, tracked, workload, decisions),
        Mode::Plan => {
            let verdicts = decisions
                .iter()
                .copied()
                .chain(preview(situation, Timestamp::MAX))
                .map(|decision| (pod_id(&decision.pod.uid), decision.verdict))
                .collect();
            context.emit(Effect::Judged(tracked.key.clone(), verdicts));
        }
    }
}

/// A workload with no controller above it can be the top of a group itself.
pub fn group_lock(workload: &Workload) -> Lock {
    Lock::Group(workload.group.unwrap_or(workload.key.id))
}

/// None if no `PodDisruptionBudget` covers the workload.
pub fn budget_lock(workload: &Workload) -> Option<Lock> {
    let mut names: Vec<_> = workload
        .budgets()
        .iter()
        .map(|budget| budget.head.name())
        .collect();
    if names.is_empty() {
        return None;
    }
    names.push(&workload.key.namespace);
    Some(Lock::Budgets(fingerprint(&names)))
}

/// The refusal of an eviction or a delete ends with its pod: a new pod of the same name has not been refused.
fn still_applies(refusal: &Refusal, workload: &Workload) -> bool {
    if refusal.action == Action::Restart {
        return true;
    }
    workload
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

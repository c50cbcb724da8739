//! One term as leader: moves each workload from state to state.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use super::action::{Outcome, ReservedAction};
use super::index::{Entry, Index, PodId};
use super::protocol::{Context, Effect, Facts, Mode, Notice, Read, Reading, Risk};
use super::state::{Lane, ReadCause, Refused, Tracked, WorkloadState};
use super::turns::Place;
use super::{
    announce,
    ledger::{BrakeNews, Ledger},
    pending::PendingActions,
    queue::WorkQueue,
    reconcile::Reconcile,
};
use crate::decision::{Nature, Reason, Refusal, Workload};
use crate::{
    election::Tenure,
    owners::{OwnerKey, UNKNOWN},
    time::Moment,
};

type Key = Arc<OwnerKey>;

pub struct Leader {
    pub ledger: Ledger,
    queue: WorkQueue,
    pending: PendingActions,
    /// The pods that fall due up to here have had their notice.
    noticed_until: Timestamp,
    /// An action or a read failed other than by a budget.
    pub failed: bool,
}

impl Leader {
    pub fn begin(cx: &mut Context, tenure: &Tenure) -> Self {
        let (config, now) = (cx.config, cx.now.time);
        let (ledger, error) =
            Ledger::inherit(&tenure.inherited, config.limits, config.renew_deadline, now);
        error
            .into_iter()
            .for_each(|error| cx.notice(Notice::LedgerUnusable(error)));
        let mut queue = WorkQueue::default();
        for key in ledger.followed() {
            queue.set(&Arc::new(key), WorkloadState::Sleeping(Lane::Follow, now));
        }
        let mut leader = Self {
            ledger,
            queue,
            pending: PendingActions::new(tenure.term),
            noticed_until: now,
            failed: false,
        };
        for (owner, ..) in cx.index.all_due() {
            if leader.queue.find(owner).is_none() {
                leader.fell_due(cx, owner);
            }
        }
        leader.queue.turns.mark_as_backlog();
        cx.index
            .unchecked_owners()
            .for_each(|owner| leader.check(owner, now));
        leader
    }

    pub fn term(&self) -> u64 {
        self.pending.term()
    }

    pub fn fell_due(&mut self, cx: &Context, owner: &Key) {
        let key = match self.queue.find(owner) {
            None => owner.clone(),
            Some((key, WorkloadState::Sleeping(..), it)) if it.findings.is_empty() => key.clone(),
            Some(_) => return self.pod_changed(cx, owner),
        };
        self.line_up(cx, &key);
    }

    fn line_up(&mut self, cx: &Context, key: &Key) {
        let pods = || {
            self.queue
                .due_pods(key, cx.index)
                .map(|(_, pod)| pod)
                .filter(|pod| pod.untouchable.is_none())
        };
        let state = match pods().map(Entry::deadline).min() {
            Some(deadline) => {
                let slotless = !key.kind.replaces_pods || pods().any(Entry::is_evicted_by_kubelet);
                WorkloadState::Queued(Place {
                    deadline,
                    needs_slot: !slotless && !self.ledger.holds_slot(key),
                })
            }
            // Most likely nothing to do but say why, which takes no turn.
            None => WorkloadState::Sleeping(Lane::Recheck, cx.now.time),
        };
        self.queue.set(key, state).findings.can_start_at = Some(cx.now.time);
    }

    pub fn pod_changed(&mut self, cx: &Context, owner: &OwnerKey) {
        let Some((key, state)) = self
            .queue
            .find(owner)
            .map(|(key, state, _)| (key.clone(), state))
        else {
            return;
        };
        if !state.is_busy() && !self.is_needed(&key, cx.index) {
            self.queue.remove(&key);
        } else if let Some(not_before) = self.queue.tracked(&key).map(|tracked| tracked.nudge())
            && let WorkloadState::Sleeping(lane, until) = state
        {
            self.queue.set(
                &key,
                WorkloadState::Sleeping(lane, until.min(not_before.max(cx.now.time))),
            );
        }
    }

    /// Has a workload read before it is due: whether an `expires-at` came from its template, and for the notice.
    pub fn check(&mut self, owner: &Key, now: Timestamp) {
        let known = self
            .queue
            .find(owner)
            .map(|(key, state, _)| (key.clone(), state));
        let (key, state) =
            known.unwrap_or((owner.clone(), WorkloadState::Sleeping(Lane::Inspect, now)));
        self.queue.set(&key, state).unchecked = true;
        if matches!(state, WorkloadState::Sleeping(Lane::Recheck, _)) {
            self.queue.wake_one(&key, now);
        }
    }

    pub fn inspect(&mut self, key: &Key, now: Timestamp) {
        if self
            .queue
            .find(key)
            .is_none_or(|(_, state, _)| !state.is_busy())
        {
            self.queue
                .set(key, WorkloadState::Sleeping(Lane::Inspect, now));
        }
    }

    pub fn looked_up(&mut self, key: &Key, now: Timestamp) {
        if self
            .queue
            .find(key)
            .is_some_and(|(_, _, it)| it.findings.holds_for(Reason::ReadingCertificate))
        {
            self.queue.wake_one(key, now);
        }
    }

    /// What failed while the API server was away does not wait out its backoff.
    pub fn try_again(&mut self, cx: &Context) {
        self.queue
            .wake(|it| it.findings.holds_for(Reason::ApiError), cx.now.time);
        let unread = self
            .queue
            .iter()
            .filter(|(_, state, Tracked { findings, .. })| {
                matches!(state, WorkloadState::Sleeping(..))
                    && findings.holds_for(Reason::ApiError)
                    && findings.refused.is_empty()
            });
        unread
            .map(|(key, ..)| key.clone())
            .collect::<Vec<_>>()
            .iter()
            .for_each(|key| self.line_up(cx, key));
    }

    /// Sends what the Lease holds the reservation of, and starts the reads that the limits allow.
    pub fn start_work(&mut self, cx: &mut Context, stored: u64) {
        let now = cx.now.time;
        self.heed_brake(cx);
        self.take_back(cx, cx.now.uptime);
        cx.effects.extend(
            self.pending
                .take_stored(stored)
                .into_iter()
                .map(|action| Effect::Send(Box::new(action))),
        );
        self.ledger.expire(now);
        if let Some(horizon) = cx
            .config
            .rules
            .notice
            .filter(|_| cx.config.mode == Mode::Act)
            .map(|span| now.plus(span))
        {
            let soon = cx
                .index
                .due_after(std::mem::replace(&mut self.noticed_until, horizon));
            soon.take_while(|(due, _)| *due <= horizon)
                .for_each(|(_, owner)| self.check(owner, now));
        }
        while let Some((key, cause)) = self.queue.next(&self.ledger, now) {
            let tracked = self.queue.set(&key, WorkloadState::Reading(cause, now));
            let (probe, wants_facts) =
                tracked.begin_read(cause, cx.config.limits.pace.rollout_timeout, now);
            let urgent = matches!(cause, ReadCause::Turn(turn) if !turn.in_backlog);
            let pods = cx.index.pod_query(&key, &cx.config.rules);
            cx.effects.push_back(Effect::Read(Read {
                term: self.term(),
                key,
                pods,
                urgent,
                probe,
                wants_facts,
            }));
        }
    }

    fn heed_brake(&mut self, cx: &mut Context) {
        for news in std::mem::take(&mut self.ledger.brake.news) {
            match news {
                BrakeNews::Released { .. } => self
                    .queue
                    .wake(|it| it.findings.holds_for(Reason::Braked), cx.now.time),
                // What has not been sent yet is decided again.
                BrakeNews::Engaged { .. } | BrakeNews::Unreadable => {
                    self.take_back(cx, Duration::MAX)
                }
            }
            cx.notice(Notice::Brake(news));
        }
    }

    /// Refunds the actions that were not sent and are stale by `uptime`.
    pub fn take_back(&mut self, cx: &mut Context, uptime: Duration) {
        self.pending
            .take_stale(uptime)
            .into_iter()
            .for_each(|action| self.settle(cx, action, None));
    }

    pub fn store_ledger(&mut self, cx: &mut Context) {
        cx.effects
            .extend(self.pending.next_draft(&self.ledger).map(Effect::Store));
    }

    pub fn was_read(
        &mut self,
        cx: &mut Context,
        Read { mut key, probe, .. }: Read,
        reading: Reading,
    ) {
        let Some((_, WorkloadState::Reading(_, began), _)) = self.queue.find(&key) else {
            return;
        };
        let tracked = self.queue.set(&key, WorkloadState::Acting(0, None));
        // If a pod changed meanwhile, the index may be the one that knows better.
        let facts_are_newest = !tracked.pacing.changed;
        let pods = if let Facts::Found(workload) = &reading.facts {
            workload.pods.len()
        } else {
            0
        };
        tracked.pacing.was_read(cx.now.time, pods);
        if probe.is_some() {
            tracked.probed(reading.refusal);
        }
        self.pending.ledger_changed();
        match reading.facts {
            Facts::NotAsked => {}
            Facts::Unreadable(reason, message) => self.cannot_read(cx, &key, reason, message),
            Facts::Gone => {
                tracked.at_risk.clear();
                (tracked.findings, tracked.unchecked) =
                    (Default::default(), !facts_are_newest && tracked.unchecked);
                self.ledger.abandon(&key);
                let gone: Vec<_> = cx
                    .index
                    .due_pods(&key)
                    .filter(|_| facts_are_newest)
                    .map(|(id, _)| id)
                    .collect();
                for pod in gone
                    .into_iter()
                    .filter_map(|id| cx.index.remove(id))
                    .collect::<Vec<_>>()
                {
                    cx.notice(Notice::PodGone {
                        pod,
                        was_deleted: false,
                    });
                }
                self.adopt(cx, &key, Vec::new());
            }
            Facts::Found(mut workload) => {
                if facts_are_newest {
                    tracked.unchecked = false;
                    cx.index.correct(&workload, cx.now.time);
                }
                let Some(own) = self.identify(cx, key, &workload) else {
                    return;
                };
                key = own;
                if cx.config.mode == Mode::Act {
                    cx.index
                        .certificates
                        .confirm(&key, &mut workload, cx.now.time);
                }
                let Self {
                    ledger,
                    queue,
                    pending,
                    ..
                } = self;
                let (held_its_group, group) =
                    (ledger.is_unfinished(&key), workload.group.unwrap_or(key.id));
                Reconcile {
                    key: &key,
                    workload: &workload,
                    ledger,
                    queue,
                    pending,
                }
                .run(cx, began);
                if held_its_group
                    && !ledger.is_unfinished(&key)
                    && (workload.group.is_some() || key.kind == UNKNOWN)
                {
                    queue.wake(|tracked| tracked.findings.group == Some(group), cx.now.time);
                }
            }
        }
        self.rest(cx, &key);
    }

    /// Files what was read under the workload's own key. None if that is known already: these facts may then be
    /// from before its last action.
    fn identify(&mut self, cx: &Context, read: Key, workload: &Workload) -> Option<Key> {
        let key = Arc::new(workload.key.clone());
        let is_known = key != read && self.queue.find(&key).is_some();
        if key != read {
            let before = self.queue.remove(&read)?;
            if !is_known {
                *self.queue.set(&key, WorkloadState::Acting(0, None)) = before;
            }
        }
        self.adopt(
            cx,
            &key,
            workload
                .children
                .iter()
                .map(|(child, _)| Arc::new(child.clone()))
                .collect(),
        );
        if is_known {
            self.pod_changed(cx, &key);
        }
        (!is_known).then_some(key)
    }

    /// A ReplicaSet that has left its Deployment is a workload of its own.
    fn adopt(&mut self, cx: &Context, key: &Key, children: Vec<Key>) {
        for before in self.queue.adopt(key, children) {
            if self.queue.find(&before).is_none() && cx.index.due_pods(&before).next().is_some() {
                self.fell_due(cx, &before);
            }
        }
    }

    fn cannot_read(&mut self, cx: &mut Context, key: &Key, reason: Reason, message: String) {
        let due: Vec<_> = self
            .queue
            .due_pods(key, cx.index)
            .map(|(id, _)| (id, reason))
            .collect();
        if reason == Reason::Forbidden && due.is_empty() {
            // An earlier leader followed it, under a wider scope.
            return self.ledger.abandon(key);
        }
        self.failed = true;
        let Some(tracked) = self.queue.tracked(key) else {
            return;
        };
        (tracked.findings.reasons, tracked.findings.can_start_at) =
            (due.into_iter().collect(), None);
        announce::held(
            cx,
            tracked,
            &key.reference(""),
            (reason, Some(message)),
            None,
        );
    }

    pub fn settle(&mut self, cx: &mut Context, action: ReservedAction, outcome: Option<Outcome>) {
        let ReservedAction {
            key,
            permit,
            change,
            due,
            ..
        } = action;
        match &outcome {
            Some(Outcome::Accepted) => self.ledger.settle(permit, cx.now.latest),
            Some(Outcome::HandedOver(_)) => {
                self.ledger.hand_over(permit, &due.pod.uid, cx.now.latest)
            }
            Some(Outcome::Unknown(_)) => {}
            Some(Outcome::Refused(refusal)) => {
                self.ledger.refund(permit, !refusal.firm, cx.now.time)
            }
            Some(Outcome::Outdated) | None => self.ledger.refund(permit, false, cx.now.time),
        }
        self.pending.ledger_changed();

        let Some((_, WorkloadState::Acting(open, denied), _)) = self.queue.find(&key) else {
            return;
        };
        let (tracked, now) = (
            self.queue
                .set(&key, WorkloadState::Acting(open - 1, denied)),
            cx.now.time,
        );
        if let Some(Refusal {
            reason, message, ..
        }) = outcome.as_ref().and_then(Outcome::refusal)
        {
            announce::held(
                cx,
                tracked,
                &due.owner,
                (*reason, Some(message.clone())),
                Some(&due.pod.name),
            );
        }
        tracked.findings.contended = matches!(outcome, Some(Outcome::Outdated));
        match outcome {
            Some(Outcome::Accepted | Outcome::HandedOver(_)) => tracked.pacing.rests = 0,
            Some(Outcome::Outdated) | None => tracked.findings.can_start_at = Some(now),
            Some(Outcome::Refused(refusal) | Outcome::Unknown(refusal)) => {
                self.failed |= refusal.reason.profile().nature == Nature::Failed;
                // A sibling, an eviction instead of the restart, or force may be next.
                let has_others =
                    tracked.findings.reasons.len() > 1 || refusal.reason == Reason::Denied;
                let more_may_follow = refusal.firm && (has_others || cx.config.rules.may_force());
                tracked.findings.refuse(Refused {
                    change,
                    refusal,
                    since: now,
                });
                if more_may_follow {
                    (tracked.pacing.changed, tracked.findings.can_start_at) = (true, Some(now));
                }
            }
        }
        self.rest(cx, &key);
    }

    /// Once a reconcile and its actions are over, puts the workload back into the queue, if it is still needed.
    fn rest(&mut self, cx: &Context, key: &Key) {
        let Some((_, WorkloadState::Acting(0, denied), tracked)) = self.queue.find(key) else {
            return;
        };
        if !self.is_needed(key, cx.index) {
            self.queue.remove(key);
            return;
        }
        let (findings, in_flight) = (&tracked.findings, self.ledger.holds_slot(key));
        let reasons = || {
            self.queue
                .due_pods(key, cx.index)
                .map(|(id, _)| findings.reasons.get(&id))
        };
        let passive = |reason: &Reason| {
            *reason == Reason::Braked
                || matches!(
                    reason.profile().nature,
                    Nature::Untouchable | Nature::Leaving | Nature::Intended
                )
        };
        let settled = findings.can_start_at.is_none()
            && findings.refused.is_empty()
            && !tracked.unchecked
            && !findings.suits_a_trial;
        let quiet = settled
            && !self.ledger.follows(key)
            && reasons().all(|reason| reason.is_some_and(passive));
        // A pod may have fallen due during the read.
        let unseen = tracked.pacing.changed && reasons().any(|reason| reason.is_none());

        let Some(tracked) = self.queue.tracked(key) else {
            return;
        };
        if unseen {
            tracked.findings.can_start_at = Some(cx.now.time);
        }
        let idle_lane = if tracked.findings.has_passing_trouble() {
            Lane::Retry
        } else {
            Lane::Recheck
        };
        let lane = if in_flight { Lane::Follow } else { idle_lane };
        let state = match denied {
            Some(place) => WorkloadState::Queued(place),
            None => WorkloadState::Sleeping(lane, tracked.wake_at(cx.now.time, lane, quiet)),
        };
        self.queue.set(key, state);
    }

    fn is_needed(&self, key: &Key, index: &Index) -> bool {
        self.queue.due_pods(key, index).next().is_some()
            || self.ledger.follows(key)
            || self
                .queue
                .find(key)
                .is_some_and(|(_, _, tracked)| tracked.unchecked || !tracked.at_risk.is_empty())
    }

    /// Why a due pod is still there. One that nobody has read yet is waiting for its turn.
    pub fn reason(&self, owner: &OwnerKey, id: PodId, now: Timestamp) -> Option<Reason> {
        let (_, _, tracked) = self.queue.find(owner)?;
        let unread = || {
            self.ledger
                .pauses
                .until(&owner.namespace, now)
                .map_or(Reason::RateLimited, |_| Reason::Paused)
        };
        Some(
            tracked
                .findings
                .reasons
                .get(&id)
                .copied()
                .unwrap_or_else(unread),
        )
    }

    pub fn at_risk(&self) -> impl Iterator<Item = (&str, Risk)> {
        self.queue.iter().flat_map(|(key, _, tracked)| {
            tracked.at_risk.iter().map(|risk| (&*key.namespace, *risk))
        })
    }

    pub fn next_wakeup(
        &self,
        index: &Index,
        notice: Option<Duration>,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let noticed = notice
            .and_then(|notice| Some(index.due_after(self.noticed_until).next()?.0.minus(notice)));
        [
            self.queue.next_wakeup(&self.ledger, now),
            self.ledger.next_expiry(),
            noticed.filter(|time| *time > now),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    pub fn can_start_before(&self, end: Timestamp, now: Timestamp) -> bool {
        self.queue.iter().any(|(key, state, tracked)| {
            let admitted = self
                .ledger
                .run_admits_at(1)
                .max(self.ledger.namespace_admits_at(&key.namespace, 1, now));
            state.is_busy()
                || tracked
                    .findings
                    .can_start_at
                    .is_some_and(|time| time.max(admitted) < end)
        })
    }
}

//! One spell as leader: which subjects to look at, and when.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::task::{JoinError, JoinSet};

use super::{
    Context,
    look::{Look, Looked},
    notes::Notes,
    outbox::{Outbox, Sent},
};
use crate::{
    decision::Reason,
    election::Tenure,
    limits::{Demand, Ledger},
    objects::{Kind, Subject},
    schedule::{Agenda, Index, Lane, Place, Room, State},
    time::Moment,
};

const LOOKS_BY_TURN: usize = 4;
const LOOKS_PER_LANE: usize = 2;

pub struct Term {
    pub(super) context: Arc<Context>,
    pub(super) ledger: Ledger,
    pub(super) agenda: Agenda<Notes>,
    pub(super) outbox: Outbox,
    pub(super) looking: Vec<Look>,
    pub(super) looks: JoinSet<Looked>,
    /// An action or a read failed other than by a budget.
    pub failed: bool,
}

pub enum Finished {
    Look(Looked),
    Order(Sent),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Origin {
    /// The limits are kept free for it while it looks.
    Turn {
        slot: bool,
    },
    Lane(Lane),
}

impl Term {
    pub fn begin(context: Arc<Context>, tenure: &Tenure, index: &Index) -> Self {
        let (limits, now) = (context.settings.limits, context.now());
        let (ledger, error) =
            Ledger::inherit(tenure.inherited.as_deref(), limits, context.settings.election.timings.renew_deadline, now);
        if let Some(error) = error {
            tracing::warn!(%error, "the ledger on the Lease cannot be used, so every limit counts as just spent");
        }
        let (agenda, outbox) = (Agenda::new(), Outbox::new(tenure.term));
        let mut term =
            Self { context, ledger, agenda, outbox, looking: Vec::new(), looks: JoinSet::new(), failed: false };
        for subject in term.ledger.followed() {
            term.agenda.set(&Arc::new(subject.clone()), State::Sleeping(Lane::Follow, now));
        }
        for (subject, ..) in index.all_due() {
            if term.agenda.get(subject).is_none() {
                term.fell_due(subject, index, now);
            }
        }
        term.agenda.turns.mark_as_backlog();
        index.unchecked_subjects().for_each(|subject| term.inspect(subject, now));
        term
    }

    pub fn number(&self) -> u64 {
        self.outbox.term
    }

    pub fn fell_due(&mut self, subject: &Arc<Subject>, index: &Index, now: Timestamp) {
        let is_new = match self.agenda.get(subject) {
            None => true,
            Some((_, State::Sleeping(..), notes)) => notes.reasons.is_empty() && notes.refused.is_none(),
            Some((_, State::Queued(_) | State::Busy, _)) => false,
        };
        if !is_new {
            return self.pod_changed(subject, index);
        }
        let pods = || index.due_pods(subject).map(|(_, entry)| entry).filter(|entry| entry.untouchable.is_none());
        let state = match pods().map(|entry| entry.deadline()).min() {
            Some(deadline) => {
                let slotless = subject.kind == Kind::Pod || pods().any(|entry| entry.is_evicted_by_kubelet());
                State::Queued(Place { deadline, needs_slot: !slotless && !self.ledger.holds_slot(subject) })
            }
            // Most likely nothing to do but say why, which takes no turn.
            None => State::Sleeping(Lane::Recheck, now),
        };
        self.agenda.set(subject, state).can_start_at = now;
    }

    pub fn pod_changed(&mut self, subject: &Subject, index: &Index) {
        let Some((subject, state, _)) = self.agenda.get(subject) else { return };
        let subject = subject.clone();
        if state != State::Busy && !self.is_needed(&subject, index) {
            self.agenda.remove(&subject);
        } else if let Some(not_before) = self.agenda.notes(&subject).map(Notes::nudge)
            && let State::Sleeping(lane, until) = state
        {
            self.agenda.set(&subject, State::Sleeping(lane, until.min(not_before.max(self.context.now()))));
        }
    }

    /// Finds out now, and not only when it is due, whether a pod's `expires-at` came from its owner's template.
    pub fn inspect(&mut self, subject: &Arc<Subject>, now: Timestamp) {
        match self.agenda.notes(subject) {
            Some(notes) => notes.unchecked = true,
            None => self.agenda.set(subject, State::Sleeping(Lane::Inspect, now)).unchecked = true,
        }
    }

    pub fn start_looks(&mut self, now: Timestamp) {
        self.ledger.expire(now);
        while self.running(|origin| matches!(origin, Origin::Turn { .. })) < LOOKS_BY_TURN
            && self.ledger.run_admits_at(demand(&self.looking, None).actions + 1) <= now
            && let Some((subject, slot)) =
                self.agenda.turns.next(|namespace| room(&self.ledger, &self.looking, namespace, now))
        {
            self.look(subject, Origin::Turn { slot }, now);
        }
        for lane in Lane::ALL {
            while let Some((_, subject)) = self.next_in(lane).filter(|(time, _)| *time <= now) {
                self.look(subject.clone(), Origin::Lane(lane), now);
            }
        }
    }

    /// The next moment at which time alone lets a look start.
    pub fn wake_at(&self, now: Timestamp) -> Option<Timestamp> {
        let lanes = Lane::ALL.into_iter().filter_map(|lane| Some(self.next_in(lane)?.0));
        lanes.chain(self.next_turn_at(now).filter(|time| *time > now)).min()
    }

    /// For `--once`.
    pub fn can_start_before(&self, end: Timestamp, now: Timestamp) -> bool {
        let could_act = |subject: &Subject, notes: &Notes| {
            let admitted =
                self.ledger.run_admits_at(1).max(self.ledger.namespace_admits_at(&subject.namespace, 1, now));
            notes.can_start_at.max(admitted) < end
        };
        !self.looking.is_empty()
            || !self.outbox.is_empty()
            || self.agenda.iter().any(|(subject, _, notes)| could_act(subject, notes))
    }

    pub async fn next_finished(&mut self) -> Result<Finished, JoinError> {
        tokio::select! {
            Some(looked) = self.looks.join_next() => looked.map(Finished::Look),
            Some(sent) = self.outbox.sending.join_next() => sent.map(Finished::Order),
            else => std::future::pending().await,
        }
    }

    /// Puts a subject back on the agenda after a look and its orders, if it is still needed.
    pub(super) fn rest(&mut self, subject: &Arc<Subject>, index: &Index, now: Timestamp) {
        let (needed, in_flight) = (self.is_needed(subject, index), self.ledger.holds_slot(subject));
        let Some(notes) = self.agenda.notes(subject).filter(|notes| notes.open_orders == 0) else { return };
        if !needed {
            self.agenda.remove(subject);
            return;
        }
        let passive = |reason: &Reason| matches!(reason, Reason::ReportOnly | Reason::MirrorPod | Reason::Terminating);
        let explained = index.due_pods(subject).all(|(id, _)| notes.reasons.get(&id).is_some_and(passive));
        let settled = notes.can_start_at == Timestamp::MAX && notes.refused.is_none() && !notes.unchecked;
        let lane = if in_flight { Lane::Follow } else { Lane::Recheck };
        let state = match notes.denied.take().filter(|_| notes.refused.is_none()) {
            Some(place) => State::Queued(place),
            None => State::Sleeping(lane, notes.rest(now, lane, explained && settled && !in_flight)),
        };
        // A pod may have fallen due during the look.
        let unseen = notes.nudged && index.due_pods(subject).any(|(id, _)| !notes.reasons.contains_key(&id));
        if unseen {
            notes.can_start_at = now;
        }
        self.agenda.set(subject, state);
    }

    pub(super) fn others_wait_for_a_turn(&self, namespace: &str, now: Timestamp) -> bool {
        let mut others = self.agenda.turns.namespaces().filter(|other| *other != namespace);
        others.any(|other| room(&self.ledger, &self.looking, other, now) == Room::WithSlot)
    }

    fn is_needed(&self, subject: &Arc<Subject>, index: &Index) -> bool {
        index.due_pods(subject).next().is_some()
            || self.ledger.followed().any(|followed| followed == &**subject)
            || self.agenda.get(subject).is_some_and(|(_, _, notes)| notes.unchecked)
    }

    fn next_in(&self, lane: Lane) -> Option<&(Timestamp, Arc<Subject>)> {
        self.agenda.first_asleep(lane).filter(|_| self.running(|origin| origin == Origin::Lane(lane)) < LOOKS_PER_LANE)
    }

    fn next_turn_at(&self, now: Timestamp) -> Option<Timestamp> {
        let mut namespaces = self.agenda.turns.namespaces().peekable();
        namespaces.peek()?;
        let run = self.ledger.run_admits_at(1);
        if run > now {
            return Some(run);
        }
        let later =
            namespaces.map(|namespace| self.ledger.namespace_admits_at(namespace, 1, now)).filter(|time| *time > now);
        later.min().map(|time| time.plus(Duration::from_millis(1)))
    }

    fn running(&self, test: impl Fn(Origin) -> bool) -> usize {
        self.looking.iter().filter(|look| test(look.origin)).count()
    }
}

/// What the looks that were given a turn may be about to reserve, in one namespace or in all.
pub(super) fn demand(looking: &[Look], namespace: Option<&str>) -> Demand {
    let mut demand = Demand::default();
    for look in looking.iter().filter(|look| namespace.is_none_or(|namespace| *look.subject.namespace == *namespace)) {
        if let Origin::Turn { slot } = look.origin {
            demand.actions += 1;
            demand.slots += u32::from(slot);
        }
    }
    demand
}

fn room(ledger: &Ledger, looking: &[Look], namespace: &str, now: Timestamp) -> Room {
    let here = demand(looking, Some(namespace));
    if ledger.namespace_admits_at(namespace, here.actions + 1, now) > now {
        Room::None
    } else if ledger.has_slot(namespace, demand(looking, None), here) {
        Room::WithSlot
    } else {
        Room::WithoutSlot
    }
}

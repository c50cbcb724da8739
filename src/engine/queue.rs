//! The workloads that need a reconcile, and when the limits let each have one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use super::index::{Entry, Index, PodId};
use super::ledger::{Demand, Ledger};
use super::state::{Lane, ReadCause, Tracked, WorkloadState};
use super::turns::{Room, Turn, Turns};
use crate::{owners::OwnerKey, time::Moment};

/// For backlogs, and as many again for the other namespaces.
const READS_BY_TURN: usize = 4;
const READS_PER_LANE: usize = 2;
/// One at most for each namespace.
const RETRIES: usize = 8;
const LANES: [Lane; 4] = [Lane::Follow, Lane::Recheck, Lane::Retry, Lane::Inspect];

type Key = Arc<OwnerKey>;

#[derive(Default)]
pub struct WorkQueue {
    /// Boxed, since a third of the tree's room is empty.
    items: BTreeMap<Key, (WorkloadState, Box<Tracked>)>,
    /// From each of `Tracked::children` to its workload.
    parents: HashMap<Key, Key>,
    // These three list the items by their state.
    pub turns: Turns,
    sleeping: [BTreeSet<(Timestamp, Key)>; 4],
    reading: Vec<(Key, ReadCause)>,
}

impl WorkQueue {
    /// The workload that an owner is, or is known to be part of.
    pub fn find(&self, owner: &OwnerKey) -> Option<(&Key, WorkloadState, &Tracked)> {
        let (key, (state, tracked)) = self
            .items
            .get_key_value(self.parents.get(owner).map_or(owner, |key| key))?;
        Some((key, *state, tracked))
    }

    pub fn tracked(&mut self, key: &OwnerKey) -> Option<&mut Tracked> {
        self.items.get_mut(key).map(|(_, tracked)| &mut **tracked)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, WorkloadState, &Tracked)> {
        self.items
            .iter()
            .map(|(key, (state, tracked))| (key, *state, &**tracked))
    }

    pub fn due_pods<'a>(
        &'a self,
        key: &'a Key,
        index: &'a Index,
    ) -> impl Iterator<Item = (PodId, &'a Entry)> {
        let children = self
            .items
            .get(key)
            .into_iter()
            .flat_map(|(_, tracked)| &tracked.children);
        std::iter::once(key)
            .chain(children)
            .flat_map(|owner| index.due_pods(owner))
    }

    pub fn set(&mut self, key: &Key, state: WorkloadState) -> &mut Tracked {
        let tracked = self.unlist(key).unwrap_or_default();
        match state {
            WorkloadState::Queued(place) => self.turns.join(key, place),
            WorkloadState::Sleeping(lane, until) => {
                drop(self.sleeping[lane as usize].insert((until, key.clone())))
            }
            WorkloadState::Reading(cause, _) => self.reading.push((key.clone(), cause)),
            WorkloadState::Acting(..) => {}
        }
        &mut self.items.entry(key.clone()).or_insert((state, tracked)).1
    }

    pub fn remove(&mut self, key: &Key) -> Option<Tracked> {
        self.adopt(key, Vec::new());
        self.unlist(key).map(|tracked| *tracked)
    }

    /// Makes these owners part of the workload, and returns those that were before.
    pub fn adopt(&mut self, key: &Key, mut children: Vec<Key>) -> Vec<Key> {
        // One that is being read by itself is merged when that read returns.
        children.retain(|child| {
            self.items
                .get(child)
                .is_none_or(|(state, _)| !state.is_busy())
        });
        let Some(tracked) = self.tracked(key) else {
            return Vec::new();
        };
        let before = std::mem::replace(&mut tracked.children, children.clone());
        before
            .iter()
            .for_each(|child| drop(self.parents.remove(child)));
        for child in children {
            self.unlist(&child);
            self.parents.insert(child, key.clone());
        }
        before
    }

    /// The next workload to read now.
    pub fn next(&mut self, ledger: &Ledger, now: Timestamp) -> Option<(Key, ReadCause)> {
        let reading = &self.reading;
        let may_read = [false, true].map(|backlog| {
            let alike = reading.iter().filter(
                |(_, it)| matches!(it, ReadCause::Turn(turn) if turn.in_backlog == backlog),
            );
            alike.count() < READS_BY_TURN
        });
        let room = |namespace: &str, backlog: bool| match may_read[usize::from(backlog)] {
            true => room(reading, ledger, namespace, now),
            false => Room::None,
        };
        if may_read.contains(&true)
            && ledger.run_admits_at(demand(reading, "").actions + 1) <= now
            && let Some((key, turn)) = self.turns.next(room)
        {
            return Some((key, ReadCause::Turn(turn)));
        }
        let awake = |lane| {
            self.first_asleep(lane)
                .filter(|(time, _)| *time <= now)
                .map(|(_, key)| (key, lane))
        };
        LANES
            .into_iter()
            .find_map(awake)
            .map(|(key, lane)| (key.clone(), ReadCause::Lane(lane)))
    }

    /// The next moment at which time alone lets a read start.
    pub fn next_wakeup(&self, ledger: &Ledger, now: Timestamp) -> Option<Timestamp> {
        let run = ledger.run_admits_at(1);
        let admitted = |namespace| {
            ledger
                .namespace_admits_at(namespace, 1, now)
                .plus(Duration::from_millis(1))
        };
        let turns = self
            .turns
            .namespaces()
            .map(|namespace| if run > now { run } else { admitted(namespace) });
        let lanes = LANES
            .into_iter()
            .filter_map(|lane| Some(self.first_asleep(lane)?.0));
        lanes.chain(turns.filter(|time| *time > now)).min()
    }

    /// Has the sleeping workloads that pass this test reconciled at once.
    pub fn wake(&mut self, test: impl Fn(&Tracked) -> bool, now: Timestamp) {
        let keys: Vec<_> = self
            .iter()
            .filter(|(_, _, tracked)| test(tracked))
            .map(|(key, ..)| key.clone())
            .collect();
        keys.iter().for_each(|key| self.wake_one(key, now));
    }

    pub fn wake_one(&mut self, key: &Key, now: Timestamp) {
        let state = match self.items.get(key) {
            Some((WorkloadState::Sleeping(lane, _), _)) => WorkloadState::Sleeping(*lane, now),
            Some((state, _)) => *state,
            None => return,
        };
        let tracked = self.set(key, state);
        (tracked.pacing.changed, tracked.findings.can_start_at) = (true, Some(now));
    }

    pub fn demand(&self, namespace: &str) -> Demand {
        demand(&self.reading, namespace)
    }

    pub fn others_wait_for_a_turn(&self, ledger: &Ledger, namespace: &str, now: Timestamp) -> bool {
        let mut others = self.turns.namespaces().filter(|other| *other != namespace);
        others.any(|other| room(&self.reading, ledger, other, now) == Room::WithSlot)
    }

    fn first_asleep(&self, lane: Lane) -> Option<&(Timestamp, Key)> {
        let running = || {
            self.reading
                .iter()
                .filter(|(_, cause)| *cause == ReadCause::Lane(lane))
        };
        let is_free = |key: &Key| {
            lane != Lane::Retry || running().all(|(other, _)| other.namespace != key.namespace)
        };
        let most = if lane == Lane::Retry {
            RETRIES
        } else {
            READS_PER_LANE
        };
        (running().count() < most).then(|| {
            self.sleeping[lane as usize]
                .iter()
                .find(|(_, key)| is_free(key))
        })?
    }

    fn unlist(&mut self, key: &Key) -> Option<Box<Tracked>> {
        let (state, tracked) = self.items.remove(key)?;
        match state {
            WorkloadState::Queued(place) => self.turns.leave(key, place),
            WorkloadState::Sleeping(lane, until) => {
                drop(self.sleeping[lane as usize].remove(&(until, key.clone())))
            }
            WorkloadState::Reading(..) => self.reading.retain(|(other, _)| other != key),
            WorkloadState::Acting(..) => {}
        }
        Some(tracked)
    }
}

/// What the reads that were given a turn may be about to reserve.
fn demand(reading: &[(Key, ReadCause)], namespace: &str) -> Demand {
    let mut demand = Demand::default();
    for (key, cause) in reading {
        let (own, ReadCause::Turn(Turn { slot, .. })) = (*key.namespace == *namespace, *cause)
        else {
            continue;
        };
        demand.actions += 1;
        demand.slots += u32::from(slot);
        demand.own_actions += u32::from(own);
        demand.own_slots += u32::from(own && slot);
    }
    demand
}

fn room(reading: &[(Key, ReadCause)], ledger: &Ledger, namespace: &str, now: Timestamp) -> Room {
    let others = demand(reading, namespace);
    match ledger.namespace_admits_at(namespace, others.own_actions + 1, now) <= now {
        false => Room::None,
        true if ledger.has_slot(namespace, others) => Room::WithSlot,
        true => Room::WithoutSlot,
    }
}

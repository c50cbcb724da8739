//! The workloads that wait for the limits. Namespaces take turns, and within each the most overdue goes first.
//!
//! A turn lets a workload be read, and sets an action and a slot aside until that read returns. A workload that waits
//! here is not read, so a long backlog costs the API server nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use crate::owners::OwnerKey;
use crate::round_robin::{Line, RoundRobin};

/// More workloads than this in line are a backlog.
const FEW: usize = 4;

/// What a workload waits with.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TurnRequest {
    /// That of its most overdue pod.
    pub deadline: Timestamp,
    /// It would begin a replacement, which counts against `--max-in-flight`.
    pub needs_slot: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Turn {
    pub key: Arc<OwnerKey>,
    pub needs_slot: bool,
    pub urgency: Urgency,
}

/// The reads of a backlog leave room for those of a pod that is on time.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Urgency {
    #[default]
    OnTime,
    Backlog,
}

/// What the limits leave for a namespace.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Capacity {
    None,
    /// The rates allow an action, but no further replacement may be in flight.
    WithoutSlot,
    WithSlot,
}

#[derive(Default)]
pub struct Turns {
    namespaces: RoundRobin<NamespaceLine>,
}

#[derive(Default)]
struct NamespaceLine {
    /// A line that has been a backlog stays one until it is empty.
    urgency: Urgency,
    /// Two sets, so that those that need no slot can pass while there is none.
    needing_slot: BTreeSet<Waiting>,
    needing_no_slot: BTreeSet<Waiting>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Waiting {
    deadline: Timestamp,
    key: Arc<OwnerKey>,
    needs_slot: bool,
}

impl Waiting {
    fn new(key: &Arc<OwnerKey>, request: TurnRequest) -> Self {
        Self {
            deadline: request.deadline,
            key: key.clone(),
            needs_slot: request.needs_slot,
        }
    }
}

impl Line for NamespaceLine {
    type Rank = Timestamp;

    fn rank(&self) -> Option<Timestamp> {
        Some(self.most_overdue(Capacity::WithSlot)?.deadline)
    }
}

impl NamespaceLine {
    fn most_overdue(&self, capacity: Capacity) -> Option<&Waiting> {
        match capacity {
            Capacity::None => None,
            Capacity::WithoutSlot => self.needing_no_slot.first(),
            Capacity::WithSlot => {
                let firsts = [self.needing_slot.first(), self.needing_no_slot.first()];
                firsts.into_iter().flatten().min()
            }
        }
    }

    fn set_for(&mut self, request: TurnRequest) -> &mut BTreeSet<Waiting> {
        if request.needs_slot {
            &mut self.needing_slot
        } else {
            &mut self.needing_no_slot
        }
    }

    fn len(&self) -> usize {
        self.needing_slot.len() + self.needing_no_slot.len()
    }
}

impl Turns {
    pub fn join(&mut self, key: &Arc<OwnerKey>, request: TurnRequest) {
        self.namespaces.edit(&key.namespace, |line| {
            line.set_for(request).insert(Waiting::new(key, request));
            if line.len() > FEW {
                line.urgency = Urgency::Backlog;
            }
        });
    }

    pub fn leave(&mut self, key: &Arc<OwnerKey>, request: TurnRequest) {
        self.namespaces.edit(&key.namespace, |line| {
            line.set_for(request).remove(&Waiting::new(key, request));
        });
    }

    /// Counts a turn for every namespace in line now. One that joins later goes first, once, so that a pod that is on
    /// time is not made late by a backlog elsewhere.
    pub fn mark_as_backlog(&mut self) {
        self.namespaces.count_turn_for_all();
        let total: usize = self.namespaces.lines().map(|(_, line)| line.len()).sum();
        if total <= FEW {
            return;
        }
        let namespaces: Vec<_> = self.namespaces().cloned().collect();
        for namespace in &namespaces {
            self.namespaces
                .edit(namespace, |line| line.urgency = Urgency::Backlog);
        }
    }

    /// Gives a turn to the first namespace that has the capacity for one. The workload stays in line until it leaves.
    pub fn next(&mut self, capacity_of: impl Fn(&str, Urgency) -> Capacity) -> Option<Turn> {
        let turn = self.namespaces.in_order().find_map(|(namespace, line)| {
            let waiting = line.most_overdue(capacity_of(namespace, line.urgency))?;
            Some(Turn {
                key: waiting.key.clone(),
                needs_slot: waiting.needs_slot,
                urgency: line.urgency,
            })
        })?;
        self.namespaces.count_turn(&turn.key.namespace);
        Some(turn)
    }

    /// The namespaces in which a workload waits.
    pub fn namespaces(&self) -> impl Iterator<Item = &Arc<str>> {
        self.namespaces.lines().map(|(namespace, _)| namespace)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::owners::BARE_POD;
    use crate::time::at;

    fn key(namespace: &str, id: u64) -> Arc<OwnerKey> {
        Arc::new(OwnerKey {
            id,
            namespace: namespace.into(),
            kind: BARE_POD,
            name: "".into(),
        })
    }

    fn request(deadline: u64) -> TurnRequest {
        TurnRequest {
            deadline: at(deadline),
            needs_slot: false,
        }
    }

    /// Each workload's id is its deadline. Workloads 1 and 9 need a slot.
    fn order_under(capacity_of: impl Fn(&str) -> Capacity) -> Vec<String> {
        let request_of = |id| TurnRequest {
            needs_slot: id == 1 || id == 9,
            ..request(id)
        };
        let mut turns = Turns::default();
        for (namespace, id) in [("a", 3), ("a", 1), ("a", 2), ("c", 8), ("b", 9), ("b", 7)] {
            turns.join(&key(namespace, id), request_of(id));
        }
        let mut order = Vec::new();
        while let Some(turn) = turns.next(|namespace, _| capacity_of(namespace)) {
            turns.leave(&turn.key, request_of(turn.key.id));
            order.push(format!("{}{}", turn.key.namespace, turn.key.id));
        }
        order
    }

    #[test]
    fn namespaces_take_turns_and_the_most_overdue_goes_first_in_each() {
        assert_eq!(
            order_under(|_| Capacity::WithSlot),
            ["a1", "b7", "c8", "a2", "b9", "a3"]
        );
        let scarce = order_under(|namespace| match namespace {
            "b" => Capacity::None,
            _ => Capacity::WithoutSlot,
        });
        assert_eq!(scarce, ["a2", "c8", "a3"]);
    }

    #[test]
    fn a_namespace_that_joins_a_backlog_goes_first_but_only_once() {
        let mut turns = Turns::default();
        turns.join(&key("a", 0), request(1));
        turns.join(&key("b", 0), request(2));
        turns.mark_as_backlog();
        let mut order = Vec::new();
        for _ in 0..4 {
            turns.join(&key("new", 0), request(9));
            let turn = turns.next(|_, _| Capacity::WithSlot).unwrap();
            turns.leave(&key("new", 0), request(9));
            order.push(turn.key.namespace.to_string());
        }
        assert_eq!(order, ["new", "a", "b", "new"]);
    }

    #[test]
    fn a_turn_is_part_of_a_backlog_only_where_many_waited() {
        let mut turns = Turns::default();
        for namespace in ["a", "b", "c", "d", "e"] {
            turns.join(&key(namespace, 0), request(0));
        }
        turns.mark_as_backlog();
        for id in 0..5 {
            turns.join(&key("crowd", id), request(0));
        }
        for id in 0..4 {
            turns.join(&key("few", id), request(0));
        }
        let only_on_time = |_: &str, urgency| match urgency {
            Urgency::OnTime => Capacity::WithSlot,
            Urgency::Backlog => Capacity::None,
        };
        let mut on_time = Vec::new();
        while let Some(turn) = turns.next(only_on_time) {
            turns.leave(&turn.key, request(0));
            on_time.push(turn.key.namespace.to_string());
        }
        assert_eq!(on_time, ["few"; 4]);
        let turn = turns.next(|_, _| Capacity::WithSlot).unwrap();
        assert_eq!(turn.urgency, Urgency::Backlog);
    }
}

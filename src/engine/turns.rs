//! The queue for the limits: namespaces take turns, and within each the most overdue goes first.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use crate::owners::OwnerKey;

/// More workloads than this in line are a backlog, whose reads leave room for those of a pod that is on time.
const FEW: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Turn {
    pub slot: bool,
    pub in_backlog: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Place {
    pub deadline: Timestamp,
    pub needs_slot: bool,
}

/// What the limits leave for a namespace.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Room {
    None,
    WithoutSlot,
    WithSlot,
}

#[derive(Default)]
pub struct Turns {
    lines: BTreeMap<Arc<str>, Line>,
    turns_given: u64,
}

#[derive(Default)]
struct Line {
    last_turn: u64,
    /// Until it is empty.
    is_backlog: bool,
    /// Indexed by whether they need a slot.
    waiting: [BTreeSet<(Timestamp, Arc<OwnerKey>)>; 2],
}

impl Line {
    fn first(&self, room: Room) -> Option<(&(Timestamp, Arc<OwnerKey>), bool)> {
        let kinds: &[bool] = match room {
            Room::None => &[],
            Room::WithoutSlot => &[false],
            Room::WithSlot => &[false, true],
        };
        kinds
            .iter()
            .filter_map(|needs_slot| {
                Some((self.waiting[usize::from(*needs_slot)].first()?, *needs_slot))
            })
            .min()
    }

    fn len(&self) -> usize {
        self.waiting.iter().map(BTreeSet::len).sum()
    }

    fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl Turns {
    pub fn join(&mut self, key: &Arc<OwnerKey>, place: Place) {
        let line = self.lines.entry(key.namespace.clone()).or_default();
        line.waiting[usize::from(place.needs_slot)].insert((place.deadline, key.clone()));
        line.is_backlog |= line.len() > FEW;
    }

    pub fn leave(&mut self, key: &Arc<OwnerKey>, place: Place) {
        if let Some(line) = self.lines.get_mut(&key.namespace) {
            line.waiting[usize::from(place.needs_slot)].remove(&(place.deadline, key.clone()));
            line.is_backlog &= !line.is_empty();
        }
    }

    /// Counts a turn for every namespace in line now. One that joins later goes first, once, so that a pod that
    /// is on time is not made late by a backlog elsewhere.
    pub fn mark_as_backlog(&mut self) {
        self.turns_given += 1;
        let are_many = self.lines.values().map(Line::len).sum::<usize>() > FEW;
        for line in self.lines.values_mut().filter(|line| !line.is_empty()) {
            (line.last_turn, line.is_backlog) = (self.turns_given, are_many);
        }
    }

    /// The workload stays in line until it leaves. `room` is also told whether the namespace has a backlog.
    pub fn next(&mut self, room: impl Fn(&str, bool) -> Room) -> Option<(Arc<OwnerKey>, Turn)> {
        // An empty line remembers its last turn for a while, or a namespace could jump the queue by rejoining.
        let (given, remembered) = (self.turns_given, self.lines.len() as u64 + 64);
        self.lines
            .retain(|_, line| !line.is_empty() || given - line.last_turn < remembered.min(4_096));

        let mut lines: Vec<_> = self
            .lines
            .iter_mut()
            .filter(|(_, line)| !line.is_empty())
            .collect();
        lines.sort_by_cached_key(|(_, line)| {
            (
                line.last_turn,
                line.first(Room::WithSlot)
                    .map(|((deadline, _), _)| *deadline),
            )
        });
        lines.into_iter().find_map(|(namespace, line)| {
            let (key, slot) = line
                .first(room(namespace, line.is_backlog))
                .map(|((_, key), slot)| (key.clone(), slot))?;
            self.turns_given += 1;
            line.last_turn = self.turns_given;
            Some((
                key,
                Turn {
                    slot,
                    in_backlog: line.is_backlog,
                },
            ))
        })
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.lines
            .iter()
            .filter(|(_, line)| !line.is_empty())
            .map(|(namespace, _)| &**namespace)
    }
}

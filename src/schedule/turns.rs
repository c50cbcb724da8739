//! The queue for the limits: namespaces take turns, and within each the most overdue goes first.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use crate::objects::Subject;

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
    /// Indexed by whether they need a slot.
    waiting: [BTreeSet<(Timestamp, Arc<Subject>)>; 2],
}

impl Line {
    fn first(&self, room: Room) -> Option<(&(Timestamp, Arc<Subject>), bool)> {
        let kinds: &[bool] = match room {
            Room::None => &[],
            Room::WithoutSlot => &[false],
            Room::WithSlot => &[false, true],
        };
        kinds.iter().filter_map(|needs_slot| Some((self.waiting[usize::from(*needs_slot)].first()?, *needs_slot))).min()
    }

    fn is_empty(&self) -> bool {
        self.waiting.iter().all(BTreeSet::is_empty)
    }
}

impl Turns {
    pub fn join(&mut self, subject: &Arc<Subject>, place: Place) {
        let line = self.lines.entry(subject.namespace.clone()).or_default();
        line.waiting[usize::from(place.needs_slot)].insert((place.deadline, subject.clone()));
    }

    pub fn leave(&mut self, subject: &Arc<Subject>, place: Place) {
        if let Some(line) = self.lines.get_mut(&subject.namespace) {
            line.waiting[usize::from(place.needs_slot)].remove(&(place.deadline, subject.clone()));
        }
    }

    /// Counts a turn for every namespace in line now. One that joins later goes first, once, so that a pod that
    /// is on time is not made late by a backlog elsewhere.
    pub fn mark_as_backlog(&mut self) {
        self.turns_given += 1;
        self.lines.values_mut().for_each(|line| line.last_turn = self.turns_given);
    }

    /// Gives the next turn, and says whether it is for a slot. The subject stays in line until it leaves.
    pub fn next(&mut self, room: impl Fn(&str) -> Room) -> Option<(Arc<Subject>, bool)> {
        // An empty line remembers its last turn for a while, or a namespace could jump the queue by rejoining.
        let (given, remembered) = (self.turns_given, self.lines.len() as u64 + 64);
        self.lines.retain(|_, line| !line.is_empty() || given - line.last_turn < remembered.min(4_096));

        let mut lines: Vec<_> = self.lines.iter_mut().filter(|(_, line)| !line.is_empty()).collect();
        lines.sort_by_cached_key(|(_, line)| {
            (line.last_turn, line.first(Room::WithSlot).map(|((deadline, _), _)| *deadline))
        });
        lines.into_iter().find_map(|(namespace, line)| {
            let (subject, needs_slot) =
                line.first(room(namespace)).map(|((_, subject), slot)| (subject.clone(), slot))?;
            self.turns_given += 1;
            line.last_turn = self.turns_given;
            Some((subject, needs_slot))
        })
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().filter(|(_, line)| !line.is_empty()).map(|(namespace, _)| &**namespace)
    }
}

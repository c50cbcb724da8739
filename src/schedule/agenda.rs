//! The leader's list of subjects that need a look, and when each gets one.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{Place, turns::Turns};
use crate::objects::Subject;

/// Looks that wait for a time and not for the limits. Each lane moves by itself, so that a crowd in one does not
/// hold up the others.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lane {
    /// A replacement is in flight.
    Follow,
    /// Something held it back.
    Recheck,
    /// Nothing is due, but its template is to be read.
    Inspect,
}

impl Lane {
    pub const ALL: [Self; 3] = [Self::Follow, Self::Recheck, Self::Inspect];
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum State {
    Queued(Place),
    Sleeping(Lane, Timestamp),
    /// A look or an action is under way.
    Busy,
}

/// `T` is what the controller remembers of a subject between looks.
pub struct Agenda<T> {
    items: BTreeMap<Arc<Subject>, (State, T)>,
    pub turns: Turns,
    sleeping: [BTreeSet<(Timestamp, Arc<Subject>)>; 3],
}

impl<T: Default> Agenda<T> {
    pub fn new() -> Self {
        Self { items: BTreeMap::new(), turns: Turns::default(), sleeping: Default::default() }
    }

    pub fn get(&self, subject: &Subject) -> Option<(&Arc<Subject>, State, &T)> {
        self.items.get_key_value(subject).map(|(subject, (state, notes))| (subject, *state, notes))
    }

    pub fn notes(&mut self, subject: &Subject) -> Option<&mut T> {
        self.items.get_mut(subject).map(|(_, notes)| notes)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<Subject>, State, &T)> {
        self.items.iter().map(|(subject, (state, notes))| (subject, *state, notes))
    }

    pub fn set(&mut self, subject: &Arc<Subject>, state: State) -> &mut T {
        let notes = self.remove(subject).unwrap_or_default();
        match state {
            State::Queued(place) => self.turns.join(subject, place),
            State::Sleeping(lane, until) => drop(self.sleeping[lane as usize].insert((until, subject.clone()))),
            State::Busy => {}
        }
        &mut self.items.entry(subject.clone()).or_insert((state, notes)).1
    }

    pub fn remove(&mut self, subject: &Arc<Subject>) -> Option<T> {
        let (state, notes) = self.items.remove(subject)?;
        match state {
            State::Queued(place) => self.turns.leave(subject, place),
            State::Sleeping(lane, until) => drop(self.sleeping[lane as usize].remove(&(until, subject.clone()))),
            State::Busy => {}
        }
        Some(notes)
    }

    pub fn first_asleep(&self, lane: Lane) -> Option<&(Timestamp, Arc<Subject>)> {
        self.sleeping[lane as usize].first()
    }
}

//! When to look at what: the index of pods on every replica, and the leader's agenda.

mod agenda;
mod index;
mod interned;
#[cfg(test)]
mod tests;
mod turns;

pub use agenda::{Agenda, Lane, State};
pub use index::{Index, PodId, Source, pod_id};
pub use turns::{Place, Room, Turns};

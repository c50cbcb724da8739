//! The evictions and deletes that count against `--max-per-node`. They are stored as they stand.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::limits::Limits;
use crate::text::fingerprint;
use crate::time::Moment;

/// This bounds the size of the ledger. Past it, every node waits.
const MOST_ENTRIES: usize = 256;

/// A hash of the node's name, and the second by which the request has landed if it ever does.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct NodeTicket(u32, i64);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NodeSpending(Vec<NodeTicket>);

impl NodeTicket {
    pub fn new(node: &str, until: Timestamp) -> Self {
        #[expect(
            clippy::cast_possible_truncation,
            reason = "half of the hash is stored"
        )]
        let node = fingerprint(&[node]) as u32;
        Self::of_node(node, until)
    }

    /// The time is rounded up, so that the ticket never ends early.
    fn of_node(node: u32, landed_by: Timestamp) -> Self {
        Self(node, landed_by.as_second() + 1)
    }

    fn node(self) -> u32 {
        self.0
    }

    fn landed_by(self) -> Timestamp {
        Timestamp::from_second(self.1).unwrap_or_default()
    }

    fn ends_at(self, limits: &Limits) -> Timestamp {
        self.landed_by().plus(limits.interval)
    }
}

impl NodeSpending {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The error says when to ask again.
    pub fn reserve(
        &mut self,
        ticket: NodeTicket,
        most: u32,
        limits: &Limits,
    ) -> Result<(), Timestamp> {
        let is_full = self.0.len() >= MOST_ENTRIES;
        let in_the_way = |other: &&NodeTicket| is_full || other.node() == ticket.node();
        let in_the_way: Vec<_> = self.0.iter().filter(in_the_way).collect();
        if is_full || in_the_way.len() >= most as usize {
            let ends = in_the_way.iter().map(|other| other.ends_at(limits));
            return Err(ends.min().unwrap_or_default());
        }
        self.0.push(ticket);
        Ok(())
    }

    /// The request has landed by `now`, so it counts from then.
    pub fn settle(&mut self, ticket: NodeTicket, now: Timestamp) {
        if let Some(own) = self.0.iter_mut().find(|other| **other == ticket) {
            *own = NodeTicket::of_node(ticket.node(), now);
        }
    }

    pub fn refund(&mut self, ticket: NodeTicket) {
        if let Some(position) = self.0.iter().position(|other| *other == ticket) {
            self.0.remove(position);
        }
    }

    pub fn expire(&mut self, now: Timestamp, limits: &Limits) {
        self.0.retain(|ticket| now < ticket.ends_at(limits));
    }

    /// Prepares another replica's tickets: its clock may be `doubt` behind ours, and no time is past `latest`.
    pub fn adopt(&mut self, doubt: Duration, latest: Timestamp) {
        for NodeTicket(_, second) in &mut self.0 {
            let later = second.saturating_add_unsigned(doubt.as_secs());
            *second = later.min(latest.as_second());
        }
    }
}

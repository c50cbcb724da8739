//! The evictions and deletes that count against `--max-per-node`.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::limits::Limits;
use crate::{text::fingerprint, time::Moment};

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
        Self(fingerprint(&[node]) as u32, until.as_second() + 1)
    }

    fn ends_at(self, limits: &Limits) -> Timestamp {
        Timestamp::from_second(self.1)
            .unwrap_or_default()
            .plus(limits.interval)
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
        let in_the_way = || self.0.iter().filter(|other| is_full || other.0 == ticket.0);
        if is_full || in_the_way().count() >= most as usize {
            return Err(in_the_way()
                .map(|other| other.ends_at(limits))
                .min()
                .unwrap_or_default());
        }
        self.0.push(ticket);
        Ok(())
    }

    /// With the time by which it has landed, or none if it has not.
    pub fn close(&mut self, ticket: NodeTicket, landed: Option<Timestamp>) {
        if let Some(position) = self.0.iter().position(|other| *other == ticket) {
            self.0.remove(position);
            self.0
                .extend(landed.map(|time| NodeTicket(ticket.0, time.as_second() + 1)));
        }
    }

    pub fn expire(&mut self, now: Timestamp, limits: &Limits) {
        self.0.retain(|ticket| now < ticket.ends_at(limits));
    }

    pub fn adopt(&mut self, doubt: Duration, latest: Timestamp) {
        let later = |second: i64| {
            second
                .saturating_add(doubt.as_secs() as i64)
                .min(latest.as_second())
        };
        self.0
            .iter_mut()
            .for_each(|ticket| ticket.1 = later(ticket.1));
    }
}

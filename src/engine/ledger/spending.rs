//! The actions spent and reserved, against the limits per run and per namespace. They are stored as they stand.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::limits::Limits;
use super::nodes::NodeSpending;
use crate::time::Moment;

/// These three bound the size of the ledger. Each errs on the side of having spent more.
const MAX_SPENT_ENTRIES: usize = 128;
const MAX_NAMESPACES: usize = 128;
const MAX_RESERVED: usize = 64;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spending {
    /// When actions landed, and how many. Oldest first.
    spent: Vec<(Timestamp, u32)>,
    reserved: Vec<Reservation>,
    /// When each namespace has its whole burst again.
    namespaces: BTreeMap<String, Timestamp>,
    /// The same for every namespace that is not listed.
    other_namespaces: Timestamp,
    #[serde(skip_serializing_if = "NodeSpending::is_empty")]
    pub nodes: NodeSpending,
    #[serde(skip)]
    last_ticket: u64,
}

/// It counts as spent for as long as it is open, since its request may land at any moment up to `until`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    pub namespace: String,
    pub until: Timestamp,
    #[serde(skip)]
    ticket: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Ticket(u64);

impl Spending {
    /// Everything spent at `moment`, in every namespace.
    pub fn exhausted(moment: Timestamp, limits: &Limits) -> Self {
        Self {
            spent: vec![(moment, limits.max_per_run)],
            other_namespaces: moment.plus(limits.namespace_rate.period),
            ..Self::default()
        }
    }

    /// From when the run has room for this many more. `Timestamp::MAX` if a reservation has to end first.
    pub fn run_admits_at(&self, actions: u32, limits: &Limits) -> Timestamp {
        let most = u64::from(limits.max_per_run);
        let unspent = self.reserved.len() + actions as usize;
        let mut total = unspent as u64;
        if unspent > MAX_RESERVED || total > most {
            return Timestamp::MAX;
        }
        // Going back in time, the entry that breaks the limit is the one that has to leave the interval.
        for (time, count) in self.spent.iter().rev() {
            total += u64::from(*count);
            if total > most {
                return time.plus(limits.interval);
            }
        }
        Timestamp::MIN
    }

    pub fn namespace_admits_at(
        &self,
        namespace: &str,
        actions: u32,
        now: Timestamp,
        limits: &Limits,
    ) -> Timestamp {
        let reserved = self
            .unanswered()
            .filter(|other| *other == namespace)
            .count();
        let wanted = actions.saturating_add(u32::try_from(reserved).unwrap_or(u32::MAX));
        match limits
            .namespace_rate
            .take(self.full_at(namespace), wanted, now)
        {
            Ok(_) => Timestamp::MIN,
            Err(fits_at) => fits_at,
        }
    }

    pub fn reserve(&mut self, namespace: &str, until: Timestamp) -> Ticket {
        self.last_ticket += 1;
        self.reserved.push(Reservation {
            namespace: namespace.to_owned(),
            until,
            ticket: self.last_ticket,
        });
        Ticket(self.last_ticket)
    }

    pub fn refund(&mut self, ticket: Ticket) {
        self.take_reservation(ticket);
    }

    /// The action has landed by `now`.
    pub fn settle(&mut self, ticket: Ticket, now: Timestamp, limits: &Limits) {
        if let Some(reservation) = self.take_reservation(ticket) {
            self.spend(&reservation.namespace, now, limits);
        }
    }

    fn take_reservation(&mut self, Ticket(ticket): Ticket) -> Option<Reservation> {
        let position = self
            .reserved
            .iter()
            .position(|open| open.ticket == ticket)?;
        Some(self.reserved.remove(position))
    }

    /// The namespace of each request that has not been answered.
    pub fn unanswered(&self) -> impl Iterator<Item = &str> {
        self.reserved.iter().map(|open| open.namespace.as_str())
    }

    /// Returns the reservations that have run out unanswered. Each counts as spent at its last moment.
    pub fn expire(&mut self, now: Timestamp, limits: &Limits) -> Vec<Reservation> {
        let lapsed: Vec<_> = self
            .reserved
            .extract_if(.., |open| open.until <= now)
            .collect();
        for reservation in &lapsed {
            self.spend(&reservation.namespace, reservation.until, limits);
        }
        self.spent
            .retain(|(time, _)| time.plus(limits.interval) > now);
        self.nodes.expire(now, limits);
        self.namespaces.retain(|_, full_at| *full_at > now);
        lapsed
    }

    pub fn next_lapse(&self) -> Option<Timestamp> {
        self.reserved.iter().map(|open| open.until).min()
    }

    /// Prepares another replica's figures: its clock may be `doubt` behind ours, and no time is past `latest`.
    pub fn adopt(&mut self, doubt: Duration, latest: Timestamp, limits: &Limits) {
        for (time, _) in &mut self.spent {
            *time = time.plus(doubt).min(latest);
        }
        self.spent.sort();
        for reservation in &mut self.reserved {
            reservation.until = reservation.until.plus(doubt).min(latest);
        }
        let latest_refill = latest.plus(limits.namespace_rate.period);
        for full_at in self.namespaces.values_mut() {
            *full_at = full_at.plus(doubt).min(latest_refill);
        }
        self.other_namespaces = self.other_namespaces.plus(doubt).min(latest_refill);
        self.nodes.adopt(doubt, latest);
    }

    /// A copy of bounded size, to store.
    pub fn compact(&self) -> Self {
        self.naming_at_most(MAX_NAMESPACES)
    }

    /// The smallest copy, for a ledger that is full of replacements in flight.
    pub fn without_namespaces(&self) -> Self {
        self.naming_at_most(0)
    }

    /// The namespaces that have spent most keep their names. All others count as having spent as much as the next.
    fn naming_at_most(&self, most: usize) -> Self {
        let mut namespaces: Vec<_> = self.namespaces.clone().into_iter().collect();
        namespaces.sort_by_key(|(_, full_at)| Reverse(*full_at));
        let mut other_namespaces = self.other_namespaces;
        if let Some((_, full_at)) = namespaces.get(most) {
            other_namespaces = other_namespaces.max(*full_at);
        }
        namespaces.truncate(most);
        Self {
            spent: self.spent.clone(),
            reserved: self.reserved.clone(),
            namespaces: namespaces.into_iter().collect(),
            other_namespaces,
            nodes: self.nodes.clone(),
            last_ticket: 0,
        }
    }

    fn full_at(&self, namespace: &str) -> Timestamp {
        let own = self.namespaces.get(namespace).copied();
        own.unwrap_or(Timestamp::MIN).max(self.other_namespaces)
    }

    fn spend(&mut self, namespace: &str, time: Timestamp, limits: &Limits) {
        let full_at = limits.namespace_rate.charge(self.full_at(namespace), time);
        self.namespaces.insert(namespace.to_owned(), full_at);
        let position = self.spent.partition_point(|(earlier, _)| *earlier <= time);
        self.spent.insert(position, (time, 1));
        if self.spent.len() > MAX_SPENT_ENTRIES {
            self.merge_closest_entries();
        }
    }

    /// Counts the two closest entries at the later one's time. Weighing by count keeps one entry from being carried
    /// forward for ever.
    fn merge_closest_entries(&mut self) {
        let cost = |position: &usize| {
            let (time, count) = self.spent[*position];
            let (next_time, _) = self.spent[*position + 1];
            next_time.after(time).saturating_mul(count)
        };
        let closest = (0..self.spent.len() - 1).min_by_key(cost).unwrap_or(0);
        let (_, moved) = self.spent.remove(closest);
        let (_, count) = &mut self.spent[closest];
        *count = count.saturating_add(moved);
    }
}

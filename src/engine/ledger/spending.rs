//! The actions spent and reserved, against the limits per run and per namespace.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{limits::Limits, nodes::NodeSpending};
use crate::time::Moment;

/// These three bound the size of the ledger. Each errs on the side of having spent more.
const MAX_SPENT_ENTRIES: usize = 128;
const MAX_NAMESPACES: usize = 128;
const MAX_RESERVED: usize = 64;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spending {
    /// When, and how many. Oldest first.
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

/// Counts as spent for as long as it is open, since its request may land at any moment up to `until`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Reservation {
    namespace: String,
    until: Timestamp,
    #[serde(skip)]
    ticket: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Ticket(u64);

impl Spending {
    /// Everything spent at `moment`, in every namespace.
    pub fn exhausted(moment: Timestamp, limits: &Limits) -> Self {
        let other_namespaces = moment.plus(limits.namespace_rate.period);
        Self {
            spent: vec![(moment, limits.max_per_run)],
            other_namespaces,
            ..Self::default()
        }
    }

    /// From when the run has room for this many more. `Timestamp::MAX` if a reservation has to end first.
    pub fn run_admits_at(&self, actions: u32, limits: &Limits) -> Timestamp {
        let unspent = self.reserved.len() + actions as usize;
        let mut total = unspent as u64;
        if unspent > MAX_RESERVED || total > limits.max_per_run.into() {
            return Timestamp::MAX;
        }
        let in_the_way = self.spent.iter().rev().find(|(_, count)| {
            total += u64::from(*count);
            total > limits.max_per_run.into()
        });
        in_the_way.map_or(Timestamp::MIN, |(time, _)| time.plus(limits.interval))
    }

    pub fn namespace_admits_at(
        &self,
        namespace: &str,
        actions: u32,
        now: Timestamp,
        limits: &Limits,
    ) -> Timestamp {
        let reserved = self
            .reserved
            .iter()
            .filter(|reservation| reservation.namespace == namespace)
            .count() as u32;
        limits
            .namespace_rate
            .take(self.full_at(namespace), reserved + actions, now)
            .err()
            .unwrap_or(Timestamp::MIN)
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
        self.reserved
            .retain(|reservation| reservation.ticket != ticket.0);
    }

    /// The action has landed by `now`.
    pub fn settle(&mut self, ticket: Ticket, now: Timestamp, limits: &Limits) {
        if let Some(position) = self
            .reserved
            .iter()
            .position(|reservation| reservation.ticket == ticket.0)
        {
            let reservation = self.reserved.remove(position);
            self.spend(reservation.namespace, now, limits);
        }
    }

    /// The namespace of each request that has not been answered.
    pub fn open(&self) -> impl Iterator<Item = &str> {
        self.reserved
            .iter()
            .map(|reservation| reservation.namespace.as_str())
    }

    /// `lapse` is told of each reservation that ran out unanswered.
    pub fn expire(
        &mut self,
        now: Timestamp,
        limits: &Limits,
        mut lapse: impl FnMut(&str, Timestamp),
    ) {
        let lapsed: Vec<_> = self
            .reserved
            .extract_if(.., |reservation| reservation.until <= now)
            .collect();
        for reservation in lapsed {
            lapse(&reservation.namespace, reservation.until);
            self.spend(reservation.namespace, reservation.until, limits);
        }
        self.spent
            .retain(|(time, _)| time.plus(limits.interval) > now);
        self.nodes.expire(now, limits);
        self.namespaces.retain(|_, full_at| *full_at > now);
    }

    pub fn next_lapse(&self) -> Option<Timestamp> {
        self.reserved
            .iter()
            .map(|reservation| reservation.until)
            .min()
    }

    /// Prepares another replica's figures: its clock may be `doubt` behind ours, and no time is past `latest`.
    pub fn adopt(&mut self, doubt: Duration, latest: Timestamp, limits: &Limits) {
        let spent = self.spent.iter_mut().map(|(time, _)| time);
        for time in spent.chain(
            self.reserved
                .iter_mut()
                .map(|reservation| &mut reservation.until),
        ) {
            *time = time.plus(doubt).min(latest);
        }
        for full_at in self
            .namespaces
            .values_mut()
            .chain([&mut self.other_namespaces])
        {
            *full_at = full_at
                .plus(doubt)
                .min(latest.plus(limits.namespace_rate.period));
        }
        self.nodes.adopt(doubt, latest);
        self.spent.sort();
    }

    /// A copy of bounded size, to store. A terse one names no namespace.
    pub fn compact(&self, terse: bool) -> Self {
        let named = if terse { 0 } else { MAX_NAMESPACES };
        let mut namespaces: Vec<_> = self.namespaces.clone().into_iter().collect();
        namespaces.sort_by_key(|(_, full_at)| std::cmp::Reverse(*full_at));
        let other_namespaces = namespaces
            .get(named)
            .map_or(Timestamp::MIN, |(_, full_at)| *full_at);
        namespaces.truncate(named);
        Self {
            spent: self.spent.clone(),
            reserved: self.reserved.clone(),
            namespaces: namespaces.into_iter().collect(),
            other_namespaces: other_namespaces.max(self.other_namespaces),
            nodes: self.nodes.clone(),
            last_ticket: 0,
        }
    }

    fn full_at(&self, namespace: &str) -> Timestamp {
        self.namespaces
            .get(namespace)
            .map_or(self.other_namespaces, |full_at| {
                self.other_namespaces.max(*full_at)
            })
    }

    fn spend(&mut self, namespace: String, time: Timestamp, limits: &Limits) {
        let full_at = limits.namespace_rate.charge(self.full_at(&namespace), time);
        self.namespaces.insert(namespace, full_at);
        self.spent.insert(
            self.spent.partition_point(|(earlier, _)| *earlier <= time),
            (time, 1),
        );
        if self.spent.len() > MAX_SPENT_ENTRIES {
            // Count the two closest entries at the later one's time. Weighing by count keeps one entry from
            // being carried forward for ever.
            let cost = |i: &usize| {
                self.spent[*i + 1]
                    .0
                    .after(self.spent[*i].0)
                    .saturating_mul(self.spent[*i].1)
            };
            let closest = (0..self.spent.len() - 1).min_by_key(cost).unwrap_or(0);
            let (_, count) = self.spent.remove(closest);
            self.spent[closest].1 = self.spent[closest].1.saturating_add(count);
        }
    }
}

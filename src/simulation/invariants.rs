//! The promises, judged by what the model cluster sees and not by the engine's own books.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::app::{App, Phase, Shape};
use super::cluster::{Cluster, serial_of};
use crate::engine::{Backlog, Change, Config};
use crate::time::Moment;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Violation {
    Early,
    LimitExceeded,
    TooManyInFlight,
    BudgetBroken,
    ReadyPodOfBrokenOwner,
    RestartedTwice,
    OverdueWithoutReason,
    DeposedLeaderSent,
    NeverReplaced,
}

pub struct Witness {
    config: Config,
    pub actions: Vec<(Timestamp, String)>,
    /// When each app that is not settled yet was last acted on.
    in_flight: BTreeMap<usize, Timestamp>,
    /// With the ledger goes the knowledge of what is in flight.
    pub ledger_was_lost: bool,
    pub violations: BTreeSet<Violation>,
}

impl Witness {
    pub fn new(config: Config) -> Self {
        let (actions, in_flight, violations) = Default::default();
        Self { config, actions, in_flight, ledger_was_lost: false, violations }
    }

    pub fn expect(&mut self, holds: bool, otherwise: Violation) {
        self.violations.extend((!holds).then_some(otherwise));
    }

    /// Just before the cluster carries it out.
    pub fn accepted(&mut self, change: &Change, cluster: &Cluster, now: Timestamp) {
        let (position, limits) = (Cluster::position(&change.target().name), self.config.limits);
        let app = &cluster.apps[position];
        let is_restart = matches!(change, Change::Restart { .. });
        let targets = || app.pods.iter().filter(|pod| is_restart || pod.serial == serial_of(change.target()));
        self.expect(targets().any(|pod| app.deadline(pod) <= now), Violation::Early);
        self.expect(!(is_restart && app.is_rolling()), Violation::RestartedTwice);
        let takes_ready_pod = matches!(change, Change::Evict(_)) && targets().any(|pod| pod.phase == Phase::Ready);
        let is_whole = app.shape == Shape::Bare || app.ready() >= app.replicas;
        self.expect(!takes_ready_pod || is_whole, Violation::ReadyPodOfBrokenOwner);

        self.actions.push((now, app.namespace.clone()));
        let recent = self.actions.iter().rev().take(40).rev().map(|(time, namespace)| (*time, namespace.as_str()));
        self.expect(limits.hold_for(&recent.collect::<Vec<_>>()), Violation::LimitExceeded);

        // A stall frees the slot, and is timed from the reservation.
        let slot = limits.pace.rollout_timeout - self.config.renew_deadline - Duration::from_secs(1);
        self.in_flight.extend((app.shape != Shape::Bare).then_some((position, now)));
        let flying = self.in_flight.values().filter(|since| now < since.plus(slot)).count();
        self.expect(flying <= limits.max_in_flight as usize || self.ledger_was_lost, Violation::TooManyInFlight);
    }

    /// No pod of the model fails by itself, so only an action can break a budget.
    pub fn changed(&mut self, cluster: &Cluster) {
        let is_broken = |app: &App| app.min_available.is_some_and(|least| app.ready() < least);
        let broken = self.in_flight.keys().any(|position| is_broken(&cluster.apps[*position]));
        self.expect(!broken, Violation::BudgetBroken);
        self.in_flight.retain(|position, _| !cluster.apps[*position].is_settled());
    }

    /// For a leader whose watch is up to date.
    pub fn reported(&mut self, backlog: &Backlog, cluster: &Cluster, now: Timestamp) {
        let overdue = |app: &App| app.pods.iter().filter(|pod| app.deadline(pod) < now).count() as i64;
        let explained = backlog.overdue.values().sum::<i64>();
        self.expect(explained == cluster.apps.iter().map(overdue).sum::<i64>(), Violation::OverdueWithoutReason);
    }

    /// Whether all that can be replaced, of what was due by `time`, has been.
    pub fn is_done(&self, cluster: &Cluster, time: Timestamp) -> bool {
        cluster.apps.iter().all(|app| app.is_blocked() || app.pods.iter().all(|pod| app.deadline(pod) > time))
    }
}

//! The promises, judged by what the model cluster sees and not by the engine's own state.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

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
    TwoLeaders,
    NeverReplaced,
    StartedUnderTheBrake,
    TwoOfAGroup,
    OutageSpread,
}

pub struct Witness {
    config: Config,
    pub actions: Vec<(Timestamp, String)>,
    /// When each app that is not settled yet was last acted on.
    in_flight: BTreeMap<usize, Timestamp>,
    /// With the ledger goes the knowledge of what is in flight.
    pub ledger_was_lost: bool,
    saw_an_outage: bool,
    /// The apps that were touched while their namespace was broken, trials aside.
    pub harmed: BTreeSet<usize>,
    pub trials: BTreeSet<usize>,
    pub violations: BTreeSet<Violation>,
}

impl Witness {
    pub fn new(config: Config) -> Self {
        let (actions, in_flight, harmed, trials, violations) = Default::default();
        Self {
            config,
            actions,
            in_flight,
            ledger_was_lost: false,
            saw_an_outage: false,
            harmed,
            trials,
            violations,
        }
    }

    pub fn expect(&mut self, holds: bool, otherwise: Violation) {
        self.violations.extend((!holds).then_some(otherwise));
    }

    /// With the brake as it stands on the Lease.
    pub fn started(
        &mut self,
        change: &Change,
        brake: Option<String>,
        cluster: &Cluster,
        now: Timestamp,
    ) {
        let position = Cluster::position(&change.target().name);
        let (app, brake) = (
            &cluster.apps[position],
            serde_json::from_str(&brake.unwrap_or_default()).unwrap_or(Value::Null),
        );
        for next_trial in ["", &app.namespace]
            .iter()
            .filter_map(|scope| brake["engaged"][scope].as_str())
        {
            // A trial has put the next one off.
            let is_trial =
                app.shape == Shape::Surging && next_trial.parse::<Timestamp>().unwrap() > now;
            self.expect(
                is_trial || app.shape == Shape::Bare,
                Violation::StartedUnderTheBrake,
            );
            self.trials.insert(position);
        }
    }

    /// Just before the cluster carries it out.
    pub fn accepted(&mut self, change: &Change, cluster: &Cluster, now: Timestamp) {
        let (position, limits) = (Cluster::position(&change.target().name), self.config.limits);
        let app = &cluster.apps[position];
        let is_restart = matches!(change, Change::Restart { .. });
        let targets = || {
            app.pods
                .iter()
                .filter(|pod| is_restart || pod.serial == serial_of(change.target()))
        };
        self.expect(
            targets().any(|pod| app.deadline(pod) <= now),
            Violation::Early,
        );
        self.expect(!(is_restart && app.is_rolling()), Violation::RestartedTwice);
        let takes_ready_pod =
            matches!(change, Change::Evict(_)) && targets().any(|pod| pod.phase == Phase::Ready);
        let is_whole = app.shape == Shape::Bare || app.ready() >= app.replicas;
        self.expect(
            !takes_ready_pod || is_whole,
            Violation::ReadyPodOfBrokenOwner,
        );

        let mut group = cluster
            .apps
            .iter()
            .filter(|other| other.group.is_some() && other.group == app.group);
        let is_alone = group.all(|other| other.name == app.name || other.is_settled());
        self.expect(
            is_alone || !(takes_ready_pod || is_restart) || self.ledger_was_lost,
            Violation::TwoOfAGroup,
        );
        if cluster.broken.contains(&app.namespace)
            && app.shape != Shape::Bare
            && !self.trials.contains(&position)
        {
            self.harmed.insert(position);
        }

        self.actions.push((now, app.namespace.clone()));
        let recent = self
            .actions
            .iter()
            .rev()
            .take(40)
            .rev()
            .map(|(time, namespace)| (*time, namespace.as_str()));
        self.expect(
            limits.hold_for(&recent.collect::<Vec<_>>()),
            Violation::LimitExceeded,
        );

        // A stall frees the slot, and is timed from the reservation. A failure that shows why frees it sooner.
        let slot =
            limits.pace.rollout_timeout - self.config.renew_deadline - Duration::from_secs(1);
        self.in_flight
            .extend((app.shape != Shape::Bare).then_some((position, now)));
        let slot = if !self.saw_an_outage {
            slot
        } else {
            slot.min(limits.pace.rollout_timeout / 6)
        };
        let flying = self
            .in_flight
            .values()
            .filter(|since| now < since.plus(slot))
            .count();
        self.expect(
            flying <= limits.max_in_flight as usize || self.ledger_was_lost,
            Violation::TooManyInFlight,
        );
    }

    /// No pod of the model fails by itself, so only an action can break a budget.
    pub fn changed(&mut self, cluster: &Cluster) {
        let is_broken = |app: &App| app.min_available.is_some_and(|least| app.ready() < least);
        self.saw_an_outage |= !cluster.broken.is_empty();
        let broken = self
            .in_flight
            .keys()
            .any(|position| is_broken(&cluster.apps[*position]));
        self.expect(!broken, Violation::BudgetBroken);
        self.in_flight
            .retain(|position, _| !cluster.apps[*position].is_settled());
    }

    /// For a leader whose watch is up to date.
    pub fn reported(&mut self, backlog: &Backlog, cluster: &Cluster, now: Timestamp) {
        let overdue = |app: &App| {
            app.pods
                .iter()
                .filter(|pod| app.deadline(pod) < now)
                .count() as i64
        };
        let explained = backlog.overdue.values().sum::<i64>();
        self.expect(
            explained == cluster.apps.iter().map(overdue).sum::<i64>(),
            Violation::OverdueWithoutReason,
        );
    }

    /// Whether all that can be replaced, of what was due by `time`, has been.
    pub fn is_done(&self, cluster: &Cluster, time: Timestamp) -> bool {
        cluster
            .apps
            .iter()
            .all(|app| app.is_blocked() || app.pods.iter().all(|pod| app.deadline(pod) > time))
    }
}

//! The replacements that are truly under way, and what must hold while they are: the number of slots, one at a time
//! in a group, and the budget through a rollout.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use super::action::{Action, Deed};
use super::violation::Violation;
use crate::engine::Config;
use crate::simulation::model::{App, Cluster, Quirk};
use crate::time::Moment;

pub struct Flights {
    max_in_flight: usize,
    /// A stall frees the slot, and is timed from the reservation.
    longest_slot: Duration,
    /// A failure that shows its cause frees the slot sooner.
    shortest_slot: Duration,
    /// By app. One ends when its new pods are ready, or when somebody else has had a hand in it.
    under_way: BTreeMap<usize, Flight>,
}

struct Flight {
    began: Timestamp,
    /// Until then it surely holds a slot.
    slot_ends: Timestamp,
    /// For a restart, which no budget is enforced on: the fewest ready pods that the budget allows.
    least_ready: Option<u32>,
    /// The serial of the evicted pod. None for a restart.
    evicted: Option<u32>,
}

impl Flight {
    fn is_done(&self, app: &App) -> bool {
        let Some(serial) = self.evicted else {
            return app.is_settled();
        };
        // A webhook that takes an eviction over leaves the pod as it is for a while.
        let has_gone = app.live().all(|pod| pod.serial != serial);
        has_gone && app.is_whole()
    }
}

impl Flights {
    pub fn new(config: &Config) -> Self {
        let timeout = config.limits.pace.rollout_timeout;
        Self {
            max_in_flight: config.limits.max_in_flight as usize,
            longest_slot: timeout.saturating_sub(config.renew_deadline + Duration::from_secs(1)),
            shortest_slot: timeout / 6,
            under_way: BTreeMap::new(),
        }
    }

    /// The violations that only an intact ledger can prevent.
    pub fn check(&mut self, action: &Action, cluster: &Cluster) -> Option<Violation> {
        let app = action.app;
        self.under_way.remove(&app.number);
        let replaces = matches!(action.deed, Deed::Restart | Deed::Evict(_));
        if !replaces || !app.shape().is_service() || action.was_overtaken() {
            return None;
        }
        let stops_a_ready_pod = matches!(action.deed, Deed::Restart) || action.evicts_a_ready_pod();
        let mut others = self.under_way.keys().map(|number| &cluster.apps[*number]);
        let joins_its_group = stops_a_ready_pod && others.any(|other| are_grouped(app, other));
        // The replacement of an unready pod is over once that one is back, whole app or not.
        if stops_a_ready_pod && app.is_whole() {
            self.begin(action);
        }
        let holding = self
            .under_way
            .values()
            .filter(|flight| action.now < flight.slot_ends);
        if holding.count() > self.max_in_flight {
            return Some(Violation::TooManyInFlight);
        }
        joins_its_group.then_some(Violation::TwoOfAGroup)
    }

    fn begin(&mut self, action: &Action) {
        let app = action.app;
        let least_ready = match action.deed {
            Deed::Restart => app.blueprint.min_available,
            _ => None,
        };
        let evicted = match action.deed {
            Deed::Evict(pod) => Some(pod.serial),
            _ => None,
        };
        // If a webhook's answer is lost, its pod is still there when the reaper looks, as if nothing had been sent.
        let slot = match (action.deed, app.quirk()) {
            (Deed::Evict(_), Quirk::WebhookMovesPods) => Duration::ZERO,
            _ => self.longest_slot,
        };
        let flight = Flight {
            began: action.now,
            slot_ends: action.now.plus(slot),
            least_ready: least_ready.map(|least| least.min(app.ready())),
            evicted,
        };
        self.under_way.insert(app.number, flight);
    }

    /// Returns the apps whose budget a rollout of ours has broken.
    pub fn apps_changed(&mut self, cluster: &Cluster) -> Vec<usize> {
        self.under_way.retain(|number, flight| {
            let app = &cluster.apps[*number];
            !flight.is_done(app) && !app.was_disturbed_since(flight.began)
        });
        let mut broken = Vec::new();
        for (number, flight) in &mut self.under_way {
            let app = &cluster.apps[*number];
            if app.outage.is_some() || app.is_refused_a_pod {
                flight.slot_ends = flight.slot_ends.min(flight.began.plus(self.shortest_slot));
            }
            if flight.least_ready.is_some_and(|least| app.ready() < least) {
                broken.push(*number);
            }
        }
        broken
    }
}

fn are_grouped(one: &App, other: &App) -> bool {
    one.quirk() == Quirk::Group
        && other.quirk() == Quirk::Group
        && one.blueprint.namespace == other.blueprint.namespace
}

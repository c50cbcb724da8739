//! The brake and the pauses, as they stand on the Lease, and what they forbid.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::Deserialize;

use super::action::{Action, Deed};
use super::violation::Violation;
use crate::election::{Pauses, StoredState};
use crate::engine::CLUSTER;
use crate::simulation::model::{App, Shape};
use crate::time::Moment;

#[derive(Default)]
pub struct Controls {
    stored: StoredState,
    brake: StoredBrake,
    /// Each state that the pauses have had, oldest first.
    pauses: Vec<PausesSince>,
}

#[derive(Default, Deserialize)]
struct StoredBrake {
    /// By scope, with the earliest time for a trial.
    engaged: BTreeMap<String, Timestamp>,
}

struct PausesSince {
    since: Timestamp,
    pauses: Pauses,
}

impl Controls {
    /// Returns whether the brake has engaged or opened anywhere.
    pub fn lease_changed(&mut self, stored: StoredState, now: Timestamp) -> bool {
        if stored.pause != self.stored.pause {
            self.pauses.push(PausesSince {
                since: now,
                pauses: Pauses::read(stored.pause.as_deref()),
            });
        }
        let before = self.braked_scopes();
        if stored.brake != self.stored.brake {
            self.brake = match &stored.brake {
                Some(text) => serde_json::from_str(text).expect("a brake in its stored form"),
                None => StoredBrake::default(),
            };
        }
        self.stored = stored;
        before != self.braked_scopes()
    }

    pub fn braked_scopes(&self) -> Vec<String> {
        self.brake.engaged.keys().cloned().collect()
    }

    pub fn is_braked(&self, app: &App) -> bool {
        self.next_trial(app).is_some()
    }

    /// The earliest of the scopes that hold this app.
    fn next_trial(&self, app: &App) -> Option<Timestamp> {
        let scopes = [CLUSTER, &app.blueprint.namespace];
        let trials = scopes
            .iter()
            .filter_map(|scope| self.brake.engaged.get(*scope));
        trials.min().copied()
    }

    /// For an action that the holder of the Lease is about to send. The brake on the Lease is then its own.
    pub fn check_brake(&self, app: &App, deed: Deed, now: Timestamp) -> Option<Violation> {
        let next_trial = self.next_trial(app)?;
        // A trial has put the next one off.
        let is_trial = app.shape() == Shape::SURGING && now < next_trial;
        match deed {
            Deed::Delete(_) => Some(Violation::ForcedUnderTheBrake),
            Deed::TakeBack => None,
            Deed::Restart if is_trial => None,
            Deed::Evict(_) if !app.shape().is_service() || app.is_deleted => None,
            Deed::Restart | Deed::Evict(_) => Some(Violation::StartedUnderTheBrake),
        }
    }

    /// An action that was reserved on the Lease before a pause was written may land for one more renew deadline.
    pub fn check_pause(&self, action: &Action, renew_deadline: Duration) -> Option<Violation> {
        let reserved_from = action.now.minus(renew_deadline);
        let namespace = &action.app.blueprint.namespace;
        for state in self.pauses.iter().rev() {
            state.pauses.until(namespace, action.now)?;
            if state.since < reserved_from {
                return Some(Violation::ActedWhilePaused);
            }
        }
        None
    }
}

//! The model cluster: an API server's answers, the controllers, and kubelets whose pods need a certificate issuer.

use std::collections::{BTreeSet, HashSet};
use std::{rc::Rc, time::Duration};

use jiff::Timestamp;

use super::app::{App, Move, Phase};
use crate::decision::Reason;
use crate::engine::{Change, Facts, Guard, Outcome};
use crate::objects::{Object, Reference};
use crate::owners::{BARE_POD, OwnerKey};
use crate::{lifetime::Rules, time::Moment};

pub struct Cluster {
    /// Each is named `app` and its position.
    pub apps: Vec<App>,
    /// Namespaces whose new pods do not start.
    pub broken: HashSet<String>,
    /// For the watches: each pod that changed, and whether it is gone.
    pub changes: Vec<(Rc<Object>, bool)>,
    /// When a kubelet is done with a pod's phase, by app and serial.
    timers: BTreeSet<(Timestamp, usize, u32, bool)>,
    random: fastrand::Rng,
}

impl Cluster {
    pub fn new(mut apps: Vec<App>, random: fastrand::Rng, now: Timestamp) -> Self {
        for app in &mut apps {
            let created = now.minus(app.lifetime.mul_f64(app.age));
            for ordinal in 0..app.replicas {
                let serial = app.create(ordinal, created);
                app.set_phase(serial, Phase::Ready, now);
            }
        }
        Self {
            apps,
            broken: HashSet::new(),
            changes: Vec::new(),
            timers: BTreeSet::new(),
            random,
        }
    }

    pub fn position(name: &str) -> usize {
        name.trim_start_matches("app")
            .split('-')
            .next()
            .unwrap()
            .parse()
            .unwrap()
    }

    pub fn pods(&self) -> Vec<Rc<Object>> {
        self.apps
            .iter()
            .flat_map(|app| &app.pods)
            .map(|pod| pod.object.clone())
            .collect()
    }

    pub fn read(&self, key: &OwnerKey, rules: &Rules) -> Facts {
        let app = &self.apps[Self::position(&key.name)];
        let mut builder = app.builder();
        let is_its = |pod: &&Rc<Object>| key.kind != BARE_POD || *pod.name() == *key.name;
        app.pods
            .iter()
            .map(|pod| &pod.object)
            .filter(is_its)
            .for_each(|pod| builder.add_pod(pod, rules));
        builder
            .finish()
            .next()
            .map_or(Facts::Gone, |workload| Facts::Found(Box::new(workload)))
    }

    /// What the API server would answer.
    pub fn probe(&self, change: &Change) -> Outcome {
        let app = &self.apps[Self::position(&change.target().name)];
        let (Change::Evict(target) | Change::Delete(target)) = change else {
            return Outcome::Accepted;
        };
        let Some(pod) = app.pods.iter().find(|pod| pod.serial == serial_of(target)) else {
            return Outcome::Outdated;
        };
        let spent = app
            .min_available
            .is_some_and(|least| app.ready() < least + u32::from(pod.phase == Phase::Ready));
        if spent && matches!(change, Change::Evict(_)) {
            return Outcome::Refused(change.refusal(Reason::DisruptionBudget, true, String::new()));
        }
        Outcome::Accepted
    }

    pub fn answer(&self, change: &Change) -> Outcome {
        let app = &self.apps[Self::position(&change.target().name)];
        match change {
            Change::Restart {
                guard: Guard::Object { resource_version },
                ..
            } if *resource_version != app.resource_version.to_string() => Outcome::Outdated,
            Change::Restart {
                guard: Guard::Spec { generation, .. },
                ..
            } if *generation != i64::from(app.revision) => Outcome::Outdated,
            _ => self.probe(change),
        }
    }

    pub fn apply(&mut self, change: &Change, now: Timestamp) {
        let position = Self::position(&change.target().name);
        let app = &mut self.apps[position];
        match change {
            Change::Restart { stamp, .. } => {
                (app.revision, app.restarted_at) = (app.revision + 1, Some(stamp.clone()))
            }
            Change::Evict(pod) | Change::Delete(pod) => {
                self.enter(position, serial_of(pod), Phase::Terminating, now)
            }
        }
        self.control(position, now);
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.first().map(|(time, ..)| *time)
    }

    pub fn fire_timer(&mut self) {
        let Some((now, position, serial, terminating)) = self.timers.pop_first() else {
            return;
        };
        let app = &mut self.apps[position];
        let Some(place) = app.pods.iter().position(|pod| pod.serial == serial) else {
            return;
        };
        match app.pods[place].phase {
            Phase::Terminating if terminating => {
                self.changes.push((app.pods.remove(place).object, true))
            }
            Phase::Starting if self.broken.contains(&app.namespace) && serial % 2 == 0 => {
                self.enter(position, serial, Phase::Crashing, now);
            }
            Phase::Starting | Phase::Crashing if self.broken.contains(&app.namespace) => {
                self.timers
                    .insert((now.plus(Duration::from_secs(10)), position, serial, false));
            }
            Phase::Starting | Phase::Crashing => self.enter(position, serial, Phase::Ready, now),
            _ => {}
        }
        self.control(position, now);
    }

    fn control(&mut self, position: usize, now: Timestamp) {
        while let Some(next) = self.apps[position].next_move() {
            let (serial, phase) = match next {
                Move::Create { ordinal } => {
                    (self.apps[position].create(ordinal, now), Phase::Starting)
                }
                Move::Delete { serial } => (serial, Phase::Terminating),
            };
            self.enter(position, serial, phase, now);
        }
    }

    fn enter(&mut self, position: usize, serial: u32, phase: Phase, now: Timestamp) {
        self.changes
            .push((self.apps[position].set_phase(serial, phase, now), false));
        if phase != Phase::Ready {
            let done = now.plus(Duration::from_millis(self.random.u64(300..3_000)));
            self.timers
                .insert((done, position, serial, phase == Phase::Terminating));
        }
    }
}

pub fn serial_of(pod: &Reference) -> u32 {
    pod.uid.rsplit('/').next().unwrap().parse().unwrap()
}

//! The clusters and settings that are simulated.

use std::{ops::Range, time::Duration};

use super::app::{App, Shape};
use crate::engine::{Config, Limits, Mode};
use crate::{decision::Pace, election::Timings};

#[derive(Clone)]
pub struct Scenario {
    pub config: Config,
    pub timings: Timings,
    pub pods: u32,
    pub namespaces: usize,
    /// In seconds.
    pub lifetimes: Range<u64>,
    pub sabotage: Option<Sabotage>,
}

/// Rules that the runtime keeps, and that can therefore be broken here.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sabotage {
    SendsPastTheDeadline,
    SendsBeforeStoring,
    ForgetsTheLedger,
    DeadlineOutlastsTheLease,
}

impl Scenario {
    /// Few pods, tight limits and a short Lease, so that much collides in a few minutes.
    pub fn crowded() -> Self {
        let pace = Pace { rollout_timeout: Duration::from_secs(30), cooldown: Duration::from_secs(5) };
        Self::new(Limits { pace, ..Limits::of(3, 2, 10, 3) }, [6, 4, 2], 28, 3, 150..300)
    }

    /// The default limits, and the Lease of a slow control plane.
    pub fn fleet(pods: u32) -> Self {
        Self::new(Limits::of(30, 10, 60, 10), [137, 107, 26], pods, 20, 7 * 86_400..29 * 86_400)
    }

    fn new(limits: Limits, timings: [u64; 3], pods: u32, namespaces: usize, lifetimes: Range<u64>) -> Self {
        let [lease_duration, renew_deadline, retry_period] = timings.map(Duration::from_secs);
        let config = Config { rules: Default::default(), limits, renew_deadline, mode: Mode::Act };
        let timings = Timings { lease_duration, renew_deadline, retry_period };
        Self { config, timings, pods, namespaces, lifetimes, sabotage: None }
    }

    pub fn apps(&self, random: &mut fastrand::Rng) -> Vec<App> {
        use Shape::*;
        let (mut apps, mut left) = (Vec::new(), self.pods);
        while left > 0 {
            let shape = random.choice([Surging, Surging, Hasty, StatefulSet, ReplicaSet, Operated, Bare]).unwrap();
            let replicas = if shape == Bare { 1 } else { random.u32(1..=4).min(left) };
            let (namespace, name) = (format!("team-{}", random.usize(..self.namespaces)), format!("app{}", apps.len()));
            let app =
                App::new(namespace, name, shape, replicas, Duration::from_secs(random.u64(self.lifetimes.clone())));
            apps.push(app);
            let budgets = [None, None, None, Some(replicas - 1), Some(replicas - 1), Some(replicas)];
            apps.last_mut().unwrap().min_available = random.choice(budgets).unwrap();
            left -= replicas;
        }
        apps
    }
}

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
    /// At the start, as shares of the lifetime.
    ages: Range<f64>,
    /// The namespaces fall due one after another.
    staggered: bool,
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
    pub fn crowded(seed: u64) -> Self {
        let pace = Pace {
            rollout_timeout: Duration::from_secs(30),
            cooldown: Duration::from_secs(5),
        };
        let limits = if seed.is_multiple_of(2) {
            Limits::of(3, 2, 10, 3)
        } else {
            Limits::of(8, 4, 10, 2)
        };
        Self::new(
            Limits {
                pace,
                max_stalled: 2,
                ..limits
            },
            [6, 4, 2],
            28,
            3,
            150..300,
        )
    }

    /// The default limits, and pods that all fall due within two hours.
    pub fn outage(seed: u64) -> Self {
        let usual = Self::new(
            Limits::of(30, 10, 60, 10),
            [137, 107, 26],
            100,
            2 + seed as usize % 7,
            86_400..86_401,
        );
        Self {
            ages: 0.92..1.01,
            staggered: seed.is_multiple_of(2),
            ..usual
        }
    }

    /// The default limits, and the Lease of a slow control plane.
    pub fn fleet(pods: u32) -> Self {
        Self::new(
            Limits::of(30, 10, 60, 10),
            [137, 107, 26],
            pods,
            20,
            7 * 86_400..29 * 86_400,
        )
    }

    fn new(
        limits: Limits,
        timings: [u64; 3],
        pods: u32,
        namespaces: usize,
        lifetimes: Range<u64>,
    ) -> Self {
        let [lease_duration, renew_deadline, retry_period] = timings.map(Duration::from_secs);
        let config = Config {
            rules: Default::default(),
            operators: Default::default(),
            limits,
            renew_deadline,
            mode: Mode::Act,
        };
        let timings = Timings {
            lease_duration,
            renew_deadline,
            retry_period,
        };
        Self {
            config,
            timings,
            pods,
            namespaces,
            lifetimes,
            ages: 0.0..1.1,
            staggered: false,
            sabotage: None,
        }
    }

    pub fn apps(&self, random: &mut fastrand::Rng) -> Vec<App> {
        use Shape::*;
        let (mut apps, mut left) = (Vec::new(), self.pods);
        while left > 0 {
            let shape = random
                .choice([
                    Surging,
                    Surging,
                    Hasty,
                    StatefulSet,
                    ReplicaSet,
                    Operated,
                    Bare,
                ])
                .unwrap();
            let replicas = if shape == Bare {
                1
            } else {
                random.u32(1..=4).min(left)
            };
            let (team, lifetime) = (
                random.usize(..self.namespaces),
                Duration::from_secs(random.u64(self.lifetimes.clone())),
            );
            let mut app = App::new(
                format!("team-{team}"),
                format!("app{}", apps.len()),
                shape,
                replicas,
                lifetime,
            );
            let budgets = [
                None,
                None,
                None,
                Some(replicas - 1),
                Some(replicas - 1),
                Some(replicas),
            ];
            app.min_available = random.choice(budgets).unwrap();
            app.group = (matches!(shape, StatefulSet | ReplicaSet) && random.bool())
                .then(|| format!("database-{team}"));
            let share = if self.staggered {
                team as f64 / (self.namespaces - 1) as f64
            } else {
                random.f64()
            };
            app.age = self.ages.start + (self.ages.end - self.ages.start) * share;
            apps.push(app);
            left -= replicas;
        }
        apps
    }
}

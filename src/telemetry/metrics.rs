//! The Prometheus metrics. No label names a pod, so churn adds no series.
//!
//! The gauges about pods are a copy of the engine's `Gauges`, which is empty on a standby. So a series of theirs exists
//! only on the leader, and only while there is something to count.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use prometheus::{
    Gauge, Histogram, HistogramOpts, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
};
use prometheus::{TextEncoder, core::Collector};

use crate::decision::Action;
use crate::engine::{Gauges, Risk};

/// Namespaces come and go, so a counter is dropped when it has not moved for this long.
const COUNTER_LIFETIME: Duration = Duration::from_hours(24);

pub struct Metrics {
    registry: Registry,
    actions: IntCounterVec,
    counted_at: Mutex<HashMap<[String; 3], Instant>>,
    overdue: IntGaugeVec,
    blocked: IntGaugeVec,
    overdue_max: Gauge,
    invalid: IntGaugeVec,
    braked: IntGaugeVec,
    damaged: IntGaugeVec,
    paused: IntGaugeVec,
    at_risk: IntGaugeVec,
    remaining: IntGaugeVec,
    unread: IntGaugeVec,
    in_flight: IntGauge,
    last_sync: IntGauge,
    sync_marks: Mutex<Vec<Arc<AtomicI64>>>,
    pub tracked: IntGauge,
    pub leader: IntGauge,
    pub dry_run: IntGauge,
    pub lease_renewal: Histogram,
    pub clock_skew: Gauge,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("pod_reaper".to_owned()), None)?;
        let count = |name, help| add(&registry, IntGauge::new(name, help));
        let seconds = |name, help| add(&registry, Gauge::new(name, help));
        let counts =
            |name, help, labels| add(&registry, IntGaugeVec::new(Opts::new(name, help), labels));
        let build_info = counts("build_info", "The running version.", &["version"])?;
        build_info
            .with_label_values(&[env!("CARGO_PKG_VERSION")])
            .set(1);
        let actions = Opts::new(
            "actions_total",
            "Restarts, evictions and deletes that were sent.",
        );
        let renewal = HistogramOpts::new(
            "lease_renew_duration_seconds",
            "How long writes of the Lease took.",
        );
        Ok(Self {
            actions: add(
                &registry,
                IntCounterVec::new(actions, &["action", "result", "namespace"]),
            )?,
            overdue: counts(
                "overdue_pods",
                "Pods past their deadline.",
                &["namespace", "reason"],
            )?,
            blocked: counts(
                "blocked_pods",
                "Pods that are due and held back.",
                &["namespace", "reason"],
            )?,
            overdue_max: seconds(
                "overdue_max_seconds",
                "How far the most overdue pod is past its deadline.",
            )?,
            invalid: counts(
                "invalid_annotations",
                "Pods with an invalid or misplaced annotation.",
                &["namespace"],
            )?,
            braked: counts(
                "braked",
                "1 while the brake holds a namespace, or with no name the cluster.",
                &["namespace"],
            )?,
            damaged: counts(
                "damaged_workloads",
                "Workloads that a failed replacement has left with fewer good pods than they had.",
                &["namespace"],
            )?,
            paused: counts(
                "paused",
                "1 while a namespace is paused, or with no name the cluster.",
                &["namespace"],
            )?,
            at_risk: counts(
                "at_risk_pods",
                "Pods that are due soon and would meet trouble.",
                &["namespace", "reason"],
            )?,
            remaining: counts(
                "certificate_min_remaining_seconds",
                "Until the first recorded expiry.",
                &["namespace"],
            )?,
            unread: counts(
                "certificates_unread",
                "Pods whose certificate is not read yet.",
                &["namespace"],
            )?,
            in_flight: count("in_flight", "Workloads being replaced.")?,
            last_sync: count(
                "last_sync_timestamp_seconds",
                "When the stalest watch was last known to be alive.",
            )?,
            tracked: count("tracked_pods", "Pods that have a deadline.")?,
            leader: count("leader", "1 on the replica that acts.")?,
            dry_run: count("dry_run", "1 on a replica that only logs what it would do.")?,
            lease_renewal: add(&registry, Histogram::with_opts(renewal))?,
            clock_skew: seconds(
                "clock_skew_seconds",
                "How far the local clock is ahead of the API server's.",
            )?,
            counted_at: Mutex::default(),
            sync_marks: Mutex::default(),
            registry,
        })
    }

    pub fn count_action(&self, action: Action, result: &str, namespace: &str) {
        let labels = [action.name(), result, namespace].map(str::to_owned);
        self.actions.with_label_values(&labels).inc();
        let mut counted_at = lock(&self.counted_at);
        counted_at.insert(labels, Instant::now());
        for (labels, _) in counted_at.extract_if(|_, time| time.elapsed() > COUNTER_LIFETIME) {
            drop(self.actions.remove_label_values(&labels));
        }
    }

    pub fn set_gauges(&self, gauges: &Gauges) {
        for (gauges, counts) in [
            (&self.overdue, &gauges.overdue),
            (&self.blocked, &gauges.blocked),
        ] {
            gauges.reset();
            for ((namespace, reason), count) in counts {
                gauges
                    .with_label_values(&[*namespace, reason.to_string().as_str()])
                    .set(*count);
            }
        }
        for (gauges, counts) in [
            (&self.invalid, &gauges.invalid),
            (&self.braked, &gauges.braked),
            (&self.damaged, &gauges.damaged),
            (&self.paused, &gauges.paused),
            (&self.remaining, &gauges.remaining),
            (&self.unread, &gauges.unread),
        ] {
            gauges.reset();
            for (namespace, count) in counts {
                gauges.with_label_values(&[namespace]).set(*count);
            }
        }
        self.at_risk.reset();
        for ((namespace, risk), count) in &gauges.at_risk {
            let reason = if let Risk::Blocked(reason) = risk {
                reason.to_string()
            } else {
                "GapInService".to_owned()
            };
            self.at_risk
                .with_label_values(&[*namespace, reason.as_str()])
                .add(*count);
        }
        self.overdue_max.set(gauges.overdue_max.as_secs_f64());
        self.in_flight
            .set(gauges.in_flight.try_into().unwrap_or(i64::MAX));
    }

    /// Adds a watch. The result is to be called with the time whenever that watch is known to be alive.
    pub fn sync_mark(&self) -> impl Fn(Timestamp) + Send + Sync + use<> {
        let mark = Arc::<AtomicI64>::default();
        lock(&self.sync_marks).push(mark.clone());
        move |now| mark.store(now.as_second(), Ordering::Relaxed)
    }

    pub fn render(&self) -> String {
        let marks = lock(&self.sync_marks);
        let stalest = marks.iter().map(|mark| mark.load(Ordering::Relaxed)).min();
        self.last_sync.set(stalest.unwrap_or(0));
        TextEncoder::new()
            .encode_to_string(&self.registry.gather())
            .unwrap_or_default()
    }
}

/// Registers a metric, and returns it.
fn add<C: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<C>,
) -> prometheus::Result<C> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}

/// A panic elsewhere leaves these values usable, and must not take the metrics away.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

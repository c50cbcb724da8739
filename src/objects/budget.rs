//! The parts of a `PodDisruptionBudget` that the rules read: which pods it covers, and how many of them may go.

use k8s_openapi::apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString};
use kube::core::{Expression, Selector, SelectorExt};
use serde::Deserialize;

use super::object::{Labels, Object, metadata_only};

#[derive(Debug, Clone, Deserialize)]
pub struct Budget {
    #[serde(rename = "metadata", default, deserialize_with = "metadata_only")]
    pub head: Object,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(deserialize_with = "selector")]
    selector: Option<Selector>,
    min_available: Option<IntOrString>,
    max_unavailable: Option<IntOrString>,
    unhealthy_pod_eviction_policy: Option<String>,
}

fn selector<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Selector>, D::Error> {
    Ok(Option::<LabelSelector>::deserialize(deserializer)?
        .and_then(|selector| selector.try_into().ok()))
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    disruptions_allowed: u32,
    current_healthy: u32,
    desired_healthy: u32,
}

impl Budget {
    /// An empty selector covers the whole namespace, and a missing one nothing.
    pub fn covers(&self, labels: &Labels) -> bool {
        self.spec
            .selector
            .as_ref()
            .is_some_and(|selector| selector.matches(labels))
    }

    /// Keys that a covered pod must have, each with the values that it may have.
    pub fn required_labels(&self) -> Vec<(String, Vec<String>)> {
        let required = |expression| match expression {
            Expression::Equal(key, value) => Some((key, vec![value])),
            Expression::In(key, values) => Some((key, values.into_iter().collect())),
            _ => None,
        };
        self.spec
            .selector
            .clone()
            .into_iter()
            .flatten()
            .filter_map(required)
            .collect()
    }

    /// A status that lags behind the spec allows nothing, as in the Eviction API.
    pub fn disruptions_allowed(&self) -> u32 {
        let current = self.status.observed_generation >= self.head.metadata.generation.unwrap_or(0);
        if current {
            self.status.disruptions_allowed
        } else {
            0
        }
    }

    pub fn allows_eviction(&self, pod_is_ready: bool) -> bool {
        let always = self.spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow");
        let met = self.status.desired_healthy > 0
            && self.status.current_healthy >= self.status.desired_healthy;
        self.disruptions_allowed() > 0 || (!pod_is_ready && (always || met))
    }

    /// Fills in the status that a manifest would get over this many ready pods.
    pub fn with_ready_pods(mut self, pods: u32) -> Self {
        let desired_healthy = match (&self.spec.max_unavailable, &self.spec.min_available) {
            (Some(unavailable), _) => pods.saturating_sub(scaled(unavailable, pods, true)),
            (_, Some(available)) => scaled(available, pods, true),
            _ => 0,
        };
        let disruptions_allowed = pods.saturating_sub(desired_healthy);
        self.status = Status {
            observed_generation: i64::MAX,
            disruptions_allowed,
            current_healthy: pods,
            desired_healthy,
        };
        self
    }
}

/// A number, or a percentage of `total`.
pub fn scaled(value: &IntOrString, total: u32, round_up: bool) -> u32 {
    match value {
        IntOrString::Int(number) => u32::try_from(*number).unwrap_or(0),
        IntOrString::String(text) => {
            let hundredths =
                u64::from(total) * u64::from(text.trim_end_matches('%').parse().unwrap_or(100u32));
            u32::try_from(if round_up {
                hundredths.div_ceil(100)
            } else {
                hundredths / 100
            })
            .unwrap_or(u32::MAX)
        }
    }
}

//! Deployments, StatefulSets and the other built-in owners of pods, in one shape.

use k8s_openapi::apimachinery::pkg::{
    apis::meta::v1::{LabelSelector, ObjectMeta},
    util::intstr::IntOrString,
};
use kube::core::Selector;
use serde::Deserialize;

use super::{Kind, Labels, Object, slim_metadata};

#[derive(Debug, Clone, Deserialize)]
pub struct OwnerObject {
    #[serde(rename = "metadata", default, deserialize_with = "metadata_only")]
    pub head: Object,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: Option<u32>,
    selector: serde_json::Value,
    pub template: Object,
    pub paused: bool,
    #[serde(alias = "updateStrategy")]
    strategy: Strategy,
    pub pod_management_policy: String,
    pub ordinals: Ordinals,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Ordinals {
    pub start: u32,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: String,
    rolling_update: RollingUpdate,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_unavailable: Option<IntOrString>,
    max_surge: Option<IntOrString>,
    partition: u32,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    observed_generation: i64,
    pub update_revision: String,
    pub desired_number_scheduled: u32,
    pub current_number_scheduled: u32,
    pub updated_number_scheduled: u32,
}

/// What the owner does when its template changes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Update {
    Rolling {
        max_unavailable: u32,
        partition: u32,
    },
    Recreate,
    OnDelete,
    /// ReplicaSets and ReplicationControllers.
    Never,
}

impl OwnerObject {
    pub fn wanted(&self, kind: Kind) -> u32 {
        if kind == Kind::DaemonSet { self.status.desired_number_scheduled } else { self.spec.replicas.unwrap_or(1) }
    }

    pub fn is_observed(&self) -> bool {
        self.status.observed_generation >= self.head.metadata.generation.unwrap_or(0)
    }

    pub fn selector(&self, kind: Kind) -> Option<Selector> {
        match kind {
            Kind::ReplicationController => Some(Labels::deserialize(&self.spec.selector).ok()?.into_iter().collect()),
            _ => LabelSelector::deserialize(&self.spec.selector).ok()?.try_into().ok(),
        }
    }

    /// Rounds and defaults as each of Kubernetes' controllers does.
    pub fn update(&self, kind: Kind) -> Update {
        let rolling = &self.spec.strategy.rolling_update;
        let wanted = self.wanted(kind);
        let quarter = IntOrString::String("25%".to_owned());
        let unavailable = |default, up| scaled(rolling.max_unavailable.as_ref().unwrap_or(default), wanted, up);
        let surge = |default| scaled(rolling.max_surge.as_ref().unwrap_or(default), wanted, true);
        let (max_unavailable, max_surge) = match (kind, self.spec.strategy.r#type.as_str()) {
            (_, "Recreate") => return Update::Recreate,
            (_, "OnDelete") => return Update::OnDelete,
            (Kind::Deployment, _) => (unavailable(&quarter, false), surge(&quarter)),
            (Kind::DaemonSet, _) => (unavailable(&IntOrString::Int(1), true), surge(&IntOrString::Int(0))),
            (Kind::StatefulSet, _) => (unavailable(&IntOrString::Int(1), false), 0),
            _ => return Update::Never,
        };
        Update::Rolling {
            max_unavailable: max_unavailable.max(u32::from(max_surge == 0)),
            partition: rolling.partition,
        }
    }
}

pub(super) fn scaled(value: &IntOrString, total: u32, round_up: bool) -> u32 {
    match value {
        IntOrString::Int(number) => u32::try_from(*number).unwrap_or(0),
        IntOrString::String(text) => {
            let hundredths = u64::from(total) * u64::from(text.trim_end_matches('%').parse().unwrap_or(100u32));
            u32::try_from(if round_up { hundredths.div_ceil(100) } else { hundredths / 100 }).unwrap_or(u32::MAX)
        }
    }
}

pub(super) fn metadata_only<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Object, D::Error> {
    slim_metadata(deserializer).map(|metadata: ObjectMeta| metadata.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn max_unavailable_is_rounded_as_kubernetes_does() {
        for (kind, replicas, rolling, expected) in [
            (Kind::Deployment, 3, json!({}), 0),
            (Kind::Deployment, 5, json!({}), 1),
            (Kind::Deployment, 1, json!({"maxSurge": 0}), 1),
            (Kind::DaemonSet, 5, json!({"maxUnavailable": "25%"}), 2),
            (Kind::DaemonSet, 5, json!({"maxUnavailable": 0, "maxSurge": 1}), 0),
            (Kind::StatefulSet, 9, json!({}), 1),
        ] {
            let spec = json!({"replicas": replicas, "strategy": {"rollingUpdate": rolling}});
            let owner = OwnerObject::deserialize(json!({"spec": spec, "status": {"desiredNumberScheduled": replicas}}));
            assert_eq!(owner.unwrap().update(kind), Update::Rolling { max_unavailable: expected, partition: 0 });
        }
    }
}

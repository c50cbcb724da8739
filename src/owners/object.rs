//! Deployments, StatefulSets and the other built-in owners of pods, in one shape.
//!
//! The structs hold the fields that any kind reads, under Kubernetes' names. A field that an object
//! lacks takes its default, and all others are dropped, so that a list of owners costs little memory.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;

use crate::objects::{Condition, Object, metadata_only};

/// The annotation of the pod template that `kubectl rollout restart` sets.
pub const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

#[derive(Debug, Clone, Deserialize)]
pub struct OwnerObject {
    #[serde(rename = "metadata", default, deserialize_with = "metadata_only")]
    pub head: Object,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
    /// The hash of its latest ControllerRevision, if those were read.
    #[serde(skip)]
    pub latest_hash: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: Option<u32>,
    /// Its form differs between kinds, so each kind decodes it.
    pub selector: serde_json::Value,
    pub template: Object,
    pub paused: bool,
    #[serde(alias = "updateStrategy")]
    pub strategy: Strategy,
    pub min_ready_seconds: u32,
    pub ordinals: Ordinals,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Ordinals {
    pub start: u32,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    pub r#type: String,
    pub rolling_update: RollingUpdate,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollingUpdate {
    pub max_unavailable: Option<IntOrString>,
    pub max_surge: Option<IntOrString>,
    pub partition: u32,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub conditions: Vec<Condition>,
    pub update_revision: String,
    pub desired_number_scheduled: u32,
    pub current_number_scheduled: u32,
    pub updated_number_scheduled: u32,
}

impl OwnerObject {
    pub fn replicas(&self) -> u32 {
        self.spec.replicas.unwrap_or(1)
    }
}

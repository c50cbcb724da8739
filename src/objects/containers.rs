//! The parts of a pod that show its certificate. They include termination messages, which `Object` never keeps.

use serde::Deserialize;

use super::{Condition, Object, metadata_only};

#[derive(Deserialize)]
pub struct PodWithContainers {
    #[serde(rename = "metadata", deserialize_with = "metadata_only")]
    pub head: Object,
    #[serde(default)]
    pub spec: Containers,
    #[serde(default)]
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Containers {
    pub containers: Vec<Container>,
    pub init_containers: Option<Vec<Container>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub ports: Option<Vec<Port>>,
    pub restart_policy: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    pub name: Option<String>,
    #[serde(rename = "containerPort")]
    pub number: u16,
    pub protocol: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub phase: String,
    #[serde(rename = "podIP")]
    pub pod_ip: String,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<serde_json::Value>,
}

impl Status {
    pub fn is_ready(&self) -> bool {
        self.conditions
            .iter()
            .any(|it| it.r#type == "Ready" && it.status == "True")
    }

    /// The termination message of an init container that has succeeded.
    pub fn message_of(&self, container: &str) -> Option<&str> {
        let ended = &self
            .init_container_statuses
            .iter()
            .find(|it| it["name"] == container)?["state"]["terminated"];
        (ended["exitCode"] == 0).then(|| ended["message"].as_str().unwrap_or_default())
    }
}

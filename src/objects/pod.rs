//! The parts of a pod's spec and status that the rules read.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use super::lenient::lenient;
use super::trouble::{Condition, Trouble};
use std::collections::BTreeMap;

/// A container that waits for one of these does not start without help.
const HOPELESS: [&str; 8] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
];

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    #[serde(deserialize_with = "lenient")]
    restart_policy: String,
    #[serde(deserialize_with = "lenient")]
    pub node_name: String,
    affinity: Value,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    #[serde(deserialize_with = "lenient")]
    pub phase: String,
    #[serde(deserialize_with = "lenient")]
    pub reason: String,
    #[serde(deserialize_with = "lenient")]
    conditions: Vec<Condition>,
    #[serde(deserialize_with = "lenient")]
    init_container_statuses: Vec<Container>,
    #[serde(deserialize_with = "lenient")]
    container_statuses: Vec<Container>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    ready: bool,
    state: State,
    last_state: State,
}

#[derive(Debug, Clone, Default, Deserialize)]
struct State {
    waiting: Option<Waiting>,
    terminated: Option<Terminated>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Waiting {
    reason: String,
    message: String,
}

/// Without its message, which is the container's own text and may hold a key.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Terminated {
    exit_code: i32,
    finished_at: Option<String>,
}

impl PodSpec {
    pub fn runs_once(&self) -> bool {
        self.restart_policy == "Never" || self.restart_policy == "OnFailure"
    }

    /// Whether it must not run beside a pod with these labels.
    pub fn repels(&self, labels: &BTreeMap<String, String>) -> bool {
        let terms =
            self.affinity["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
                .as_array();
        let selector = |term: &Value| {
            Selector::try_from(LabelSelector::deserialize(&term["labelSelector"]).ok()?).ok()
        };
        terms
            .into_iter()
            .flatten()
            .filter_map(selector)
            .any(|selector| selector.matches(labels))
    }
}

impl PodStatus {
    pub fn ready_since(&self) -> Option<Timestamp> {
        let ready = self
            .conditions
            .iter()
            .find(|it| it.r#type == "Ready" && it.status == "True")?;
        Some(
            ready
                .last_transition_time
                .as_ref()
                .and_then(|time| time.parse().ok())
                .unwrap_or_default(),
        )
    }

    /// When this container last ended, rounded down to the second.
    pub fn last_end_of(&self, container: &str) -> Option<Timestamp> {
        let Container {
            state, last_state, ..
        } = self
            .container_statuses
            .iter()
            .find(|it| it.name == container)?;
        [state, last_state]
            .iter()
            .filter_map(|it| it.terminated.as_ref()?.finished_at.as_ref()?.parse().ok())
            .max()
    }

    /// Why it does not start, if it shows that. `repels_its_like` is whether its siblings keep it off their nodes.
    pub fn trouble(&self, pod: &str, repels_its_like: impl FnOnce() -> bool) -> Option<Trouble> {
        if let Some(condition) = self
            .conditions
            .iter()
            .find(|it| it.reason == "Unschedulable")
        {
            return Some(Trouble::no_node(pod, &condition.message, repels_its_like()));
        }
        let mut unready = self
            .init_container_statuses
            .iter()
            .chain(&self.container_statuses)
            .filter(|it| !it.ready);
        unready.find_map(|container| {
            let cause = match (
                &container.state.waiting,
                container.state.terminated.as_ref(),
            ) {
                (Some(Waiting { reason, message }), _) if HOPELESS.contains(&reason.as_str()) => {
                    format!("{reason}: {message}")
                }
                // Between two waits, a crash loop shows as running or as ended.
                (_, ended) => match ended
                    .or(container.last_state.terminated.as_ref())?
                    .exit_code
                {
                    0 => return None,
                    code => format!("it crashes with exit code {code}"),
                },
            };
            Some(Trouble::new(&format!(
                "container {} of pod {pod}: {cause}",
                container.name
            )))
        })
    }
}

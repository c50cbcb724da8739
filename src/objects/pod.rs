//! The parts of a pod's spec and status that the rules read: whether it is ready, and if not, what it shows of the
//! cause. All other fields are skipped while decoding, and a field of an unexpected shape counts as absent.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use super::lenient::lenient;
use super::object::Labels;
use super::trouble::{Condition, Placement, Trouble};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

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

/// The termination message is left out, because it is the container's own text and may hold a key.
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

    /// Where a pod with this spec and these labels may run.
    pub fn placement(&self, labels: &Labels) -> Placement {
        Placement {
            repels_siblings: self.repels(labels),
            is_pinned: self.is_pinned(),
        }
    }

    /// Whether it must not run beside a pod with these labels.
    fn repels(&self, labels: &Labels) -> bool {
        let Some(terms) = self.affinity["podAntiAffinity"][REQUIRED].as_array() else {
            return false;
        };
        terms
            .iter()
            .filter_map(selector_of)
            .any(|selector| selector.matches(labels))
    }

    /// The `DaemonSet` controller ties a pod to its node by an affinity for the node's name.
    fn is_pinned(&self) -> bool {
        let term = &self.affinity["nodeAffinity"][REQUIRED]["nodeSelectorTerms"][0];
        let field = &term["matchFields"][0];
        field["key"] == "metadata.name" && field["operator"] == "In"
    }
}

fn selector_of(affinity_term: &Value) -> Option<Selector> {
    let selector = LabelSelector::deserialize(&affinity_term["labelSelector"]).ok()?;
    Selector::try_from(selector).ok()
}

impl PodStatus {
    /// A pod that is ready without saying since when has been so for ever.
    pub fn ready_since(&self) -> Option<Timestamp> {
        let ready = self
            .conditions
            .iter()
            .find(|condition| condition.r#type == "Ready" && condition.status == "True")?;
        let since = ready.last_transition_time.as_deref().unwrap_or_default();
        Some(since.parse().unwrap_or_default())
    }

    /// When this container last ended, rounded down to the second.
    pub fn last_end_of(&self, name: &str) -> Option<Timestamp> {
        let container = self
            .container_statuses
            .iter()
            .find(|container| container.name == name)?;
        let current = container.state.finished_at();
        let previous = container.last_state.finished_at();
        current.max(previous)
    }

    /// The scheduler's message, if it has found no node for the pod.
    pub fn unschedulable(&self) -> Option<&str> {
        let condition = self
            .conditions
            .iter()
            .find(|condition| condition.reason == "Unschedulable")?;
        Some(&condition.message)
    }

    /// The first container that shows why it does not start.
    pub fn container_trouble(&self, pod: &str) -> Option<Trouble> {
        let init_containers = self.init_container_statuses.iter();
        for container in init_containers.chain(&self.container_statuses) {
            if let Some(cause) = container.failure() {
                let name = &container.name;
                let cause = format!("container {name} of pod {pod}: {cause}");
                return Some(Trouble::new(&cause));
            }
        }
        None
    }
}

impl Container {
    fn failure(&self) -> Option<String> {
        if self.ready {
            return None;
        }
        if let Some(Waiting { reason, message }) = &self.state.waiting
            && HOPELESS.contains(&reason.as_str())
        {
            return Some(format!("{reason}: {message}"));
        }
        // Between two waits, a crash loop shows as running or as ended.
        let current = self.state.terminated.as_ref();
        let last_end = current.or(self.last_state.terminated.as_ref())?;
        match last_end.exit_code {
            0 => None,
            code => Some(format!("it crashes with exit code {code}")),
        }
    }
}

impl State {
    fn finished_at(&self) -> Option<Timestamp> {
        let terminated = self.terminated.as_ref()?;
        terminated.finished_at.as_ref()?.parse().ok()
    }
}

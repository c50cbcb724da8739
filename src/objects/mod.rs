//! The few fields of Kubernetes objects that the rules read. All else is skipped while decoding, which is where
//! the time and memory of a large cluster would go.

mod budget;
mod owner;
mod subject;

use std::{collections::BTreeMap, fmt};

pub use budget::Budget;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
pub use owner::{OwnerObject, Update};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
pub use subject::Subject;

pub type Labels = BTreeMap<String, String>;

pub static NO_LABELS: Labels = Labels::new();

/// Any object's metadata, and a pod's status if the reply had it.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct Object {
    #[serde(default, deserialize_with = "slim_metadata")]
    pub metadata: ObjectMeta,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    #[serde(deserialize_with = "lenient")]
    phase: String,
    #[serde(deserialize_with = "lenient")]
    reason: String,
    #[serde(deserialize_with = "lenient")]
    conditions: Vec<Condition>,
}

#[derive(Debug, Clone, Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

impl From<ObjectMeta> for Object {
    fn from(metadata: ObjectMeta) -> Self {
        Self { metadata, status: PodStatus::default() }
    }
}

impl Object {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    pub fn labels(&self) -> &Labels {
        self.metadata.labels.as_ref().unwrap_or(&NO_LABELS)
    }

    pub fn annotations(&self) -> &Labels {
        self.metadata.annotations.as_ref().unwrap_or(&NO_LABELS)
    }

    pub fn created(&self) -> Option<Timestamp> {
        self.metadata.creation_timestamp.as_ref().map(|time| time.0)
    }

    /// When the grace period of a terminating object ends.
    pub fn gone_by(&self) -> Option<Timestamp> {
        self.metadata.deletion_timestamp.as_ref().map(|time| time.0)
    }

    pub fn controller(&self) -> Option<&OwnerReference> {
        self.metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
    }

    pub fn is_mirror(&self) -> bool {
        self.annotations().contains_key("kubernetes.io/config.mirror")
    }

    pub fn is_pending(&self) -> bool {
        self.status.phase == "Pending"
    }

    pub fn is_finished(&self) -> bool {
        self.status.phase == "Succeeded" || self.status.phase == "Failed"
    }

    pub fn is_ready(&self) -> bool {
        self.status.conditions.iter().any(|condition| condition.r#type == "Ready" && condition.status == "True")
    }

    pub fn was_evicted_by_kubelet(&self) -> bool {
        self.status.phase == "Failed" && self.status.reason == "Evicted"
    }
}

fn slim_metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Slim {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        generation: Option<i64>,
        creation_timestamp: Option<String>,
        deletion_timestamp: Option<String>,
        #[serde(deserialize_with = "lenient")]
        labels: Option<Labels>,
        #[serde(deserialize_with = "lenient")]
        annotations: Option<Labels>,
        #[serde(deserialize_with = "lenient")]
        owner_references: Option<Vec<OwnerReference>>,
    }
    let slim = Slim::deserialize(deserializer)?;
    Ok(ObjectMeta {
        name: slim.name,
        namespace: slim.namespace,
        uid: slim.uid,
        resource_version: slim.resource_version,
        generation: slim.generation,
        creation_timestamp: slim.creation_timestamp.and_then(|text| text.parse().ok()).map(Time),
        deletion_timestamp: slim.deletion_timestamp.map(|text| Time(text.parse().unwrap_or(Timestamp::MAX))),
        labels: slim.labels,
        annotations: slim.annotations,
        owner_references: slim.owner_references,
        ..ObjectMeta::default()
    })
}

/// One odd field must not fail the page of a list that it came in.
fn lenient<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(deserializer: D) -> Result<T, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Field<T> {
        Expected(T),
        Odd(IgnoredAny),
    }
    Ok(if let Field::Expected(value) = Field::deserialize(deserializer)? { value } else { T::default() })
}

/// The kinds whose behaviour we know. The names are stored in the ledger.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    Pod,
    Deployment,
    ReplicaSet,
    StatefulSet,
    DaemonSet,
    ReplicationController,
    Job,
    Unknown,
}

impl Kind {
    pub const OWNERS: [Self; 6] = [
        Self::Deployment,
        Self::ReplicaSet,
        Self::StatefulSet,
        Self::DaemonSet,
        Self::ReplicationController,
        Self::Job,
    ];

    /// The group matters: OpenKruise has a `StatefulSet` of its own.
    pub fn of_owner(api_version: &str, kind: &str) -> Self {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let known = |known: &Self| known.resource().0 == group && known.name() == kind;
        Self::OWNERS.into_iter().find(known).unwrap_or(Self::Unknown)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pod => "Pod",
            Self::Deployment => "Deployment",
            Self::ReplicaSet => "ReplicaSet",
            Self::StatefulSet => "StatefulSet",
            Self::DaemonSet => "DaemonSet",
            Self::ReplicationController => "ReplicationController",
            Self::Job => "Job",
            Self::Unknown => "Unknown",
        }
    }

    pub fn api_version(self) -> String {
        format!("{}/v1", self.resource().0).trim_start_matches('/').to_owned()
    }

    /// The API group and the plural. An unknown owner is never read.
    pub fn resource(self) -> (&'static str, &'static str) {
        match self {
            Self::Pod | Self::Unknown => ("", "pods"),
            Self::Deployment => ("apps", "deployments"),
            Self::ReplicaSet => ("apps", "replicasets"),
            Self::StatefulSet => ("apps", "statefulsets"),
            Self::DaemonSet => ("apps", "daemonsets"),
            Self::ReplicationController => ("", "replicationcontrollers"),
            Self::Job => ("batch", "jobs"),
        }
    }
}

/// Names one object, for Events, logs and requests.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl Reference {
    pub fn pod(namespace: &str, name: &str, uid: &str) -> Self {
        let [api_version, kind, namespace, name, uid] = ["v1", "Pod", namespace, name, uid].map(str::to_owned);
        Self { api_version, kind, namespace, name, uid }
    }

    /// Whoever made the pod wrote these fields, and the API server checks none of them.
    pub fn owner(namespace: &str, owner: &OwnerReference) -> Self {
        let tame = |text: &str, max_bytes| crate::text::printable(text, max_bytes);
        Self {
            api_version: tame(&owner.api_version, 253),
            kind: tame(&owner.kind, 63),
            namespace: namespace.to_owned(),
            name: tame(&owner.name, 253),
            uid: tame(&owner.uid, 63),
        }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.kind, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_odd_object_does_not_fail_its_page() {
        let page = r#"[{"metadata": {"name": "odd", "labels": {"a": 1}, "creationTimestamp": "soon",
            "deletionTimestamp": "292277026596-12-04T15:30:07Z"}, "status": {"conditions": 3}},
            {"metadata": {"name": "fine"}}]"#;
        let pods: Vec<Object> = serde_json::from_str(page).unwrap();
        assert_eq!((pods[0].created(), pods[0].gone_by(), pods[1].name()), (None, Some(Timestamp::MAX), "fine"));
    }

    #[test]
    fn a_kind_is_known_only_in_its_own_group() {
        assert_eq!(Kind::of_owner("apps/v1", "StatefulSet"), Kind::StatefulSet);
        assert_eq!(Kind::of_owner("apps.kruise.io/v1beta1", "StatefulSet"), Kind::Unknown);
    }
}

//! Operators, which know the safe order for their pods, and how to ask them for a restart.
//!
//! An operator may undo a patch on a workload that it owns. Most offer a field on their own resource
//! that starts a restart. The setting `owners` names that field, and it becomes a `Trigger`.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::objects::Resource;

/// One row of the setting `owners`.
#[derive(Debug, Clone, PartialEq)]
pub struct Operator {
    pub api_version: String,
    pub kind: String,
    /// None if it keeps our patch on the workloads that it owns.
    pub trigger: Option<Arc<Trigger>>,
}

/// A field that starts a restart when it changes.
#[derive(Debug, Clone, PartialEq)]
pub struct Trigger {
    pub api_version: String,
    pub plural: String,
    /// The field, as a JSON pointer.
    pub path: String,
    /// What is written into the field. If it is None, the present time is.
    pub value: Option<String>,
}

impl Operator {
    /// Whether the reference names this operator's kind, in any version of its group.
    pub fn owns(&self, owner: &OwnerReference) -> bool {
        let group = |api_version| Resource::new(api_version, "").group();
        self.kind == owner.kind && group(&self.api_version) == group(&owner.api_version)
    }
}

impl Trigger {
    /// The field that `kubectl rollout restart` sets.
    pub fn rollout(resource: Resource) -> Self {
        let path =
            "/spec/template/metadata/annotations/kubectl.kubernetes.io~1restartedAt".to_owned();
        Self {
            api_version: resource.api_version.to_owned(),
            plural: resource.plural.to_owned(),
            path,
            value: None,
        }
    }

    pub fn resource(&self) -> Resource<'_> {
        Resource::new(&self.api_version, &self.plural)
    }
}

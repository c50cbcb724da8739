//! Reads, writes and watches the Lease.

use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::core::DynamicObject;
use kube::core::params::{GetParams, PostParams};
use kube_runtime::watcher::Event;
use serde_json::json;

use super::{ApiError, Connection, error::if_found, watch::Watch};
use crate::election::Record;
use crate::objects::{Reference, Resource};

#[derive(Clone)]
pub struct LeaseApi {
    pub connection: Connection,
    pub namespace: String,
    pub name: String,
}

impl LeaseApi {
    pub async fn read(&self, timeout: Duration) -> Result<Option<Record>, ApiError> {
        let request = Resource::LEASES.request(Some(&self.namespace)).get(&self.name, &GetParams::default())?;
        if_found(self.connection.exchange(request, timeout).await?.decode())
    }

    /// Conditional on the record's resourceVersion and UID. With neither it creates the Lease, by PUT as well,
    /// because only then can RBAC limit `create` to one name.
    pub async fn write(&self, record: &Record, timeout: Duration) -> Result<Record, ApiError> {
        let mut body = json!(record);
        (body["apiVersion"], body["kind"]) = (json!(Resource::LEASES.api_version), json!("Lease"));
        (body["metadata"]["name"], body["metadata"]["namespace"]) = (json!(self.name), json!(self.namespace));
        let params = PostParams { field_manager: Some("pod-reaper".to_owned()), dry_run: false };
        let leases = Resource::LEASES.request(Some(&self.namespace));
        self.connection.exchange(leases.replace(&self.name, &params, body.to_string().into())?, timeout).await?.decode()
    }

    /// Each new state of the Lease, None being its deletion. Errors are left out: polling covers for the watch.
    pub fn changes(&self) -> impl Stream<Item = Option<Record>> + Send + use<> {
        let watch = Watch::new(&self.connection, Resource::LEASES, Some(self.namespace.clone()), 60);
        let watch = Watch {
            config: watch.config.fields(&format!("metadata.name={}", self.name)),
            metadata_only: false,
            ..watch
        };
        watch.events::<DynamicObject>().filter_map(async |event| match event {
            Ok(Event::Apply(lease) | Event::InitApply(lease)) => serde_json::from_value(json!(lease)).ok().map(Some),
            Ok(Event::Delete(_)) => Some(None),
            _ => None,
        })
    }

    pub fn reference(&self, record: &Record) -> Reference {
        Reference {
            api_version: Resource::LEASES.api_version.to_owned(),
            kind: "Lease".to_owned(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            uid: record.metadata.uid.clone(),
        }
    }
}

impl std::fmt::Display for LeaseApi {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

/// Whether the write lost against another. Creating a Lease that exists is answered with 422.
pub fn is_conflict(error: &ApiError) -> bool {
    matches!(error, ApiError::Status(status) if status.code == 409 || (status.code == 422 && status.message.contains("resourceVersion")))
}

//! Reads, writes and watches the Lease.

use std::time::Duration;

use futures::{Stream, StreamExt};
use http::Method;
use kube::core::DynamicObject;
use kube_runtime::watcher::Event;
use serde_json::json;

use super::{
    ApiError, Connection,
    connection::request,
    read::{Filter, Resource},
    watch::Watch,
};
use crate::{election::Record, objects::Reference};

#[derive(Clone)]
pub struct LeaseApi {
    pub connection: Connection,
    pub namespace: String,
    pub name: String,
}

impl LeaseApi {
    pub fn url(&self) -> String {
        Resource::LEASES.object_url(Some(&self.namespace), &self.name)
    }

    pub async fn read(&self, patience: Duration) -> Result<Option<Record>, ApiError> {
        self.connection.exchange(request(Method::GET, &self.url(), None)?, patience).await?.decode_if_found()
    }

    /// Conditional on the record's resourceVersion and UID. With neither it creates the Lease, by PUT as well,
    /// because only then can RBAC limit `create` to one name.
    pub async fn write(&self, record: &Record, patience: Duration) -> Result<Record, ApiError> {
        let mut body = json!(record);
        (body["apiVersion"], body["kind"]) = (json!("coordination.k8s.io/v1"), json!("Lease"));
        (body["metadata"]["name"], body["metadata"]["namespace"]) = (json!(self.name), json!(self.namespace));
        let url = format!("{}?fieldManager=pod-reaper", self.url());
        self.connection.exchange(request(Method::PUT, &url, Some(&body))?, patience).await?.decode()
    }

    /// Each new state of the Lease, None being its deletion. Errors are left out: polling covers for the watch.
    pub fn changes(&self) -> impl Stream<Item = Option<Record>> + Send + use<> {
        let watch = Watch {
            connection: self.connection.clone(),
            resource: Resource::LEASES,
            namespace: Some(self.namespace.clone()),
            filter: Filter::name(&self.name),
            metadata_only: false,
            seconds: 60,
            on_request: Box::new(drop),
            on_page: None,
        };
        watch.events::<DynamicObject>().filter_map(async |event| match event {
            Ok(Event::Apply(lease) | Event::InitApply(lease)) => serde_json::from_value(json!(lease)).ok().map(Some),
            Ok(Event::Delete(_)) => Some(None),
            _ => None,
        })
    }

    pub fn reference(&self, record: &Record) -> Reference {
        Reference {
            api_version: "coordination.k8s.io/v1".to_owned(),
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

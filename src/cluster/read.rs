//! Plain reads.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList};
use kube::core::params::{GetParams, ListParams, PostParams};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::connection::{LONGEST_READ, Reply};
use super::{ApiError, Connection, error::if_found, page};
use crate::objects::{Object, Resource};
use crate::text::printable;

/// Pages of this size keep memory flat at no cost in CPU.
pub const PAGE_SIZE: u32 = 250;
/// One failed page is no reason to read a long list again from its start.
pub const PAGE_ATTEMPTS: usize = 5;

/// The objects of one resource, in a namespace or in all.
pub struct Collection<'a> {
    connection: &'a Connection,
    resource: Resource<'a>,
    namespace: Option<&'a str>,
    params: ListParams,
}

impl<'a> Collection<'a> {
    pub fn new(connection: &'a Connection, resource: Resource<'a>, namespace: Option<&'a str>) -> Self {
        Self { connection, resource, namespace, params: ListParams::default().limit(PAGE_SIZE) }
    }

    pub fn filtered(mut self, labels: Option<String>, fields: Option<String>) -> Self {
        (self.params.label_selector, self.params.field_selector) = (labels, fields);
        self
    }

    /// The reply, whatever its status.
    pub async fn fetch(&self, name: &str) -> Result<Reply, ApiError> {
        let request = self.resource.request(self.namespace).get(name, &GetParams::default())?;
        self.connection.throttle().await;
        self.connection.exchange(request, LONGEST_READ).await
    }

    pub async fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, ApiError> {
        if_found(self.fetch(name).await.and_then(Reply::decode))
    }

    /// Returns whether another page follows.
    pub async fn next_page<T: DeserializeOwned>(&mut self, each: impl FnMut(T)) -> Result<bool, ApiError> {
        let attempts = if self.params.continue_token.is_some() { PAGE_ATTEMPTS } else { 1 };
        let request = self.resource.request(self.namespace).list(&self.params)?;
        let reply = self.connection.fetch(request, attempts, LONGEST_READ).await?;
        let next = page::decode(&reply.body, each)?.r#continue.filter(|next| !next.is_empty());
        let last = std::mem::replace(&mut self.params.continue_token, next.clone());
        if next.is_some() && next == last { Err(ApiError::Undecodable) } else { Ok(next.is_some()) }
    }

    pub async fn for_each<T: DeserializeOwned>(mut self, mut each: impl FnMut(T)) -> Result<(), ApiError> {
        while self.next_page(&mut each).await? {}
        Ok(())
    }

    pub async fn list<T: DeserializeOwned>(self) -> Result<Vec<T>, ApiError> {
        let mut all = Vec::new();
        self.for_each(|item| all.push(item)).await?;
        Ok(all)
    }

    /// Asks whether a request would be allowed, which stores nothing and leaves no 403 in the audit log.
    pub async fn allows(&self, verb: &str, name: &str) -> Result<bool, ApiError> {
        let (plural, subresource) = self.resource.plural.split_once('/').unwrap_or((self.resource.plural, ""));
        let review = json!({"spec": {"resourceAttributes": {
            "verb": verb, "group": self.resource.group(), "resource": plural, "subresource": subresource,
            "namespace": self.namespace.unwrap_or_default(), "name": name,
        }}});
        let reviews = Resource::new("authorization.k8s.io/v1", "selfsubjectaccessreviews").request(None);
        let request = reviews.create(&PostParams::default(), review.to_string().into())?;
        Ok(self.connection.fetch(request, 1, LONGEST_READ).await?.decode::<Value>()?["status"]["allowed"] == true)
    }
}

/// The API server's version. It also sets the clock.
pub async fn version(connection: &Connection) -> Result<String, ApiError> {
    let reply: Value = get_path(connection, "/version").await?;
    reply["gitVersion"].as_str().map(|version| printable(version, 80)).ok_or(ApiError::Undecodable)
}

/// Empty if the cluster does not serve that group and version.
pub async fn served_kinds(connection: &Connection, api_version: &str) -> Result<Vec<APIResource>, ApiError> {
    match get_path::<APIResourceList>(connection, &format!("/apis/{api_version}")).await {
        Err(error) if error.code() == Some(404) => Ok(Vec::new()),
        list => list.map(|list| list.resources),
    }
}

async fn get_path<T: DeserializeOwned>(connection: &Connection, path: &str) -> Result<T, ApiError> {
    let request = http::Request::get(path).body(Vec::new()).map_err(kube::core::request::Error::BuildRequest)?;
    connection.fetch(request, 3, LONGEST_READ).await?.decode()
}

/// Kubernetes has no name for a cluster, and this UID serves as one. None without the permission.
pub async fn cluster_id(connection: &Connection) -> Result<Option<String>, ApiError> {
    const NAME: &str = "kube-system";
    if !Collection::new(connection, Resource::NAMESPACES, Some(NAME)).allows("get", NAME).await? {
        return Ok(None);
    }
    let namespace = Collection::new(connection, Resource::NAMESPACES, None).get::<Object>(NAME).await?;
    Ok(namespace.map(|namespace| namespace.uid().to_owned()))
}

/// A list in a namespace that does not exist is just empty, so a misspelled name would go unnoticed.
pub async fn is_missing_namespace(connection: &Connection, name: &str) -> Result<bool, ApiError> {
    Ok(Collection::new(connection, Resource::NAMESPACES, Some(name)).allows("get", name).await?
        && Collection::new(connection, Resource::NAMESPACES, None).get::<IgnoredAny>(name).await?.is_none())
}

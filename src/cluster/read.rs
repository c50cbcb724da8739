//! Addresses of resources, and plain reads of them.

use std::time::Duration;

use http::Method;
use kube::core::Selector;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{
    ApiError, Connection,
    connection::{LONGEST_READ, Reply, request},
    page,
};
use crate::objects::Kind;

/// Pages of this size keep memory flat at no cost in CPU.
pub const PAGE_SIZE: u32 = 250;

/// A collection in version `v1` of its group.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Resource {
    pub group: &'static str,
    pub plural: &'static str,
}

impl Resource {
    pub const PODS: Self = Self { group: "", plural: "pods" };
    pub const NAMESPACES: Self = Self { group: "", plural: "namespaces" };
    pub const QUOTAS: Self = Self { group: "", plural: "resourcequotas" };
    pub const BUDGETS: Self = Self { group: "policy", plural: "poddisruptionbudgets" };
    pub const LEASES: Self = Self { group: "coordination.k8s.io", plural: "leases" };
    pub const EVENTS: Self = Self { group: "events.k8s.io", plural: "events" };
    pub const PRIORITY_LEVELS: Self =
        Self { group: "flowcontrol.apiserver.k8s.io", plural: "prioritylevelconfigurations" };

    pub fn of(kind: Kind) -> Self {
        let (group, plural) = kind.resource();
        Self { group, plural }
    }

    pub fn url(self, namespace: Option<&str>) -> String {
        let root = if self.group.is_empty() { "/api/v1".to_owned() } else { format!("/apis/{}/v1", self.group) };
        let place = namespace.map(|namespace| format!("/namespaces/{}", escaped(namespace))).unwrap_or_default();
        format!("{root}{place}/{}", self.plural)
    }

    pub fn object_url(self, namespace: Option<&str>, name: &str) -> String {
        format!("{}/{}", self.url(namespace), escaped(name))
    }
}

impl std::fmt::Display for Resource {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}{}{}", self.plural, if self.group.is_empty() { "" } else { "." }, self.group)
    }
}

fn escaped(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub labels: Selector,
    pub fields: String,
}

impl Filter {
    pub fn labels(labels: Selector) -> Self {
        Self { labels, fields: String::new() }
    }

    pub fn name(name: &str) -> Self {
        Self { labels: Selector::default(), fields: format!("metadata.name={name}") }
    }
}

pub struct Pages<'a> {
    connection: &'a Connection,
    url: String,
    /// Empty before the first page, and None after the last.
    token: Option<String>,
}

impl Pages<'_> {
    /// Returns whether there was another page.
    pub async fn next<T: DeserializeOwned>(&mut self, each: impl FnMut(T)) -> Result<bool, ApiError> {
        let Some(token) = self.token.take() else { return Ok(false) };
        let (url, attempts) = match token.as_str() {
            "" => (self.url.clone(), 1),
            token => (format!("{}&continue={}", self.url, escaped(token)), PAGE_ATTEMPTS),
        };
        let reply = persistently(attempts, || async { self.connection.fetch(&url).await?.success() }).await?;
        self.token = page::decode(&reply.body, each)?.r#continue.filter(|next| !next.is_empty());
        if self.token == Some(token) { Err(ApiError::Undecodable) } else { Ok(true) }
    }
}

impl Connection {
    pub async fn fetch(&self, url: &str) -> Result<Reply, ApiError> {
        self.throttle().await;
        self.exchange(request(Method::GET, url, None)?, LONGEST_READ).await
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        resource: Resource,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<T>, ApiError> {
        self.fetch(&resource.object_url(namespace, name)).await?.decode_if_found()
    }

    pub async fn list<T: DeserializeOwned>(
        &self,
        resource: Resource,
        namespace: Option<&str>,
        filter: &Filter,
        mut each: impl FnMut(T),
    ) -> Result<(), ApiError> {
        let mut pages = self.pages(resource, namespace, filter);
        while pages.next(&mut each).await? {}
        Ok(())
    }

    pub fn pages(&self, resource: Resource, namespace: Option<&str>, filter: &Filter) -> Pages<'_> {
        let mut url = format!("{}?limit={PAGE_SIZE}", resource.url(namespace));
        for (key, value) in [("labelSelector", &filter.labels.to_string()), ("fieldSelector", &filter.fields)] {
            if !value.is_empty() {
                url += &format!("&{key}={}", escaped(value));
            }
        }
        Pages { connection: self, url, token: Some(String::new()) }
    }

    pub async fn collect<T: DeserializeOwned>(
        &self,
        resource: Resource,
        namespace: Option<&str>,
        filter: &Filter,
    ) -> Result<Vec<T>, ApiError> {
        let mut all = Vec::new();
        self.list(resource, namespace, filter, |item| all.push(item)).await?;
        Ok(all)
    }

    /// The API server's version. It also sets the clock.
    pub async fn version(&self) -> Result<String, ApiError> {
        let reply: serde_json::Value = persistently(3, || async { self.fetch("/version").await?.decode() }).await?;
        reply["gitVersion"].as_str().map(|version| crate::text::printable(version, 80)).ok_or(ApiError::Undecodable)
    }

    /// Asks whether a request would be allowed, which stores nothing and leaves no 403 in the audit log.
    pub async fn may(
        &self,
        verb: &str,
        resource: Resource,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<bool, ApiError> {
        let (plural, subresource) = resource.plural.split_once('/').unwrap_or((resource.plural, ""));
        let review = json!({"spec": {"resourceAttributes": {
            "verb": verb, "group": resource.group, "resource": plural, "subresource": subresource,
            "namespace": namespace.unwrap_or_default(), "name": name,
        }}});
        let request = request(Method::POST, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", Some(&review))?;
        self.throttle().await;
        let reply: serde_json::Value = self.exchange(request, Duration::from_secs(10)).await?.decode()?;
        Ok(reply["status"]["allowed"] == true)
    }

    /// A list in a namespace that does not exist is just empty, so a misspelled name would go unnoticed.
    pub async fn is_missing_namespace(&self, name: &str) -> Result<bool, ApiError> {
        Ok(self.may("get", Resource::NAMESPACES, Some(name), name).await?
            && self.get::<serde::de::IgnoredAny>(Resource::NAMESPACES, None, name).await?.is_none())
    }
}

/// One failed page is no reason to read a long list again from its start.
pub const PAGE_ATTEMPTS: u32 = 5;

pub async fn persistently<T, F: Future<Output = Result<T, ApiError>>>(
    attempts: u32,
    attempt: impl Fn() -> F,
) -> Result<T, ApiError> {
    for failures in 1..attempts {
        match attempt().await {
            Err(error) if error.is_passing() => tokio::time::sleep(backoff(failures)).await,
            result => return result,
        }
    }
    attempt().await
}

pub fn backoff(failures: u32) -> Duration {
    (Duration::from_millis(125) * 2u32.pow(failures.min(6))).mul_f64(0.5 + fastrand::f64() / 2.0)
}

//! kube-runtime's watcher, guarded against lists that hang, silent links and endless retries.

use std::{
    borrow::Cow,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{Stream, StreamExt, future::BoxFuture};
use http::{HeaderValue, Request, Response, header};
use kube::{
    Api, Client,
    client::Body,
    core::{ApiResource, DynamicResourceScope, ObjectMeta},
};
use kube_runtime::watcher::{self, Event};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::oneshot;

use super::{
    ApiError, Connection,
    connection::LONGEST_READ,
    page::{self, Cursor},
    read::{Filter, PAGE_ATTEMPTS, PAGE_SIZE, Resource, backoff, persistently},
};
use crate::objects::Object;

pub struct Watch {
    pub connection: Connection,
    pub resource: Resource,
    pub namespace: Option<String>,
    pub filter: Filter,
    pub metadata_only: bool,
    /// The server ends each watch after this long, and one that is silent five seconds longer is dropped.
    pub seconds: u32,
    /// Called after each request, with whether it showed the watch to be alive.
    pub on_request: Box<dyn Fn(bool) + Send + Sync>,
    /// Takes the pages of each list, whose items then do not appear as events. The watcher would copy each page
    /// twice and decode it whole, which adds a third to the cost of a large list.
    pub on_page: Option<PageHandler>,
}

type PageHandler = Box<dyn Fn(Page) -> BoxFuture<'static, ()> + Send + Sync>;

/// The list waits until it has been read.
pub struct Page {
    body: Vec<u8>,
    cursor: oneshot::Sender<Result<Cursor, ApiError>>,
}

impl Page {
    pub fn read(self, each: impl FnMut(Object)) {
        drop(self.cursor.send(page::decode(&self.body, each)));
    }
}

impl Watch {
    /// Never ends, and waits after each error by itself.
    pub fn events<K>(self) -> impl Stream<Item = Result<Event<K>, ApiError>> + Send
    where
        K: kube::Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
        K: Clone + DeserializeOwned + std::fmt::Debug + Send + 'static,
    {
        let watch = Arc::new(self);
        let start = move || watcher::watcher(watch.clone().api::<K>(), watch.config()).boxed();
        let state = (start(), start, 0, None::<Instant>);
        futures::stream::unfold(state, |(mut events, start, mut failures, mut resume_at)| async move {
            if let Some(resume_at) = resume_at {
                tokio::time::sleep_until(resume_at.into()).await;
            }
            let item = match events.next().await? {
                Ok(event) => Ok(event),
                Err(error) => {
                    let (error, must_relist) = classify(error);
                    if must_relist {
                        events = start();
                    }
                    let was_well = resume_at.is_some_and(|time| time.elapsed() > Duration::from_secs(30));
                    failures = if was_well { 1 } else { failures + 1 };
                    resume_at = Some(Instant::now() + backoff(failures));
                    Err(error)
                }
            };
            Some((item, (events, start, failures, resume_at)))
        })
    }

    fn config(&self) -> watcher::Config {
        let non_empty = |text: String| Some(text).filter(|text| !text.is_empty());
        watcher::Config {
            label_selector: non_empty(self.filter.labels.to_string()),
            field_selector: non_empty(self.filter.fields.clone()),
            timeout: Some(self.seconds),
            page_size: Some(PAGE_SIZE),
            ..watcher::Config::default()
        }
    }

    fn api<K: kube::Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>>(self: Arc<Self>) -> Api<K> {
        let (Resource { group, plural }, namespace) = (self.resource, self.namespace.clone());
        let resource = ApiResource::from_gvk_with_plural(&kube::core::GroupVersionKind::gvk(group, "v1", ""), plural);
        let client = Client::new(tower::service_fn(move |request| self.clone().serve(request)), "");
        match namespace {
            Some(namespace) => Api::namespaced_with(client, &namespace, &resource),
            None => Api::all_with(client, &resource),
        }
    }

    async fn serve(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, ApiError> {
        let (mut head, _) = request.into_parts();
        let has =
            |parameter| head.uri.query().is_some_and(|query| query.split('&').any(|pair| pair.starts_with(parameter)));
        let (is_watch, is_later_page) = (has("watch="), has("continue="));
        if self.metadata_only {
            let accept = match is_watch {
                true => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
                false => "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
            };
            head.headers.insert(header::ACCEPT, HeaderValue::from_static(accept));
        }
        let attempt = || async {
            self.connection.throttle().await;
            let request = Request::from_parts(head.clone(), Body::empty());
            let response = match is_watch {
                true => self.connection.begin(request).await,
                false => self.list(request).await,
            };
            (self.on_request)(is_watch && response.as_ref().is_ok_and(|response| response.status().is_success()));
            match response {
                // The watcher would wait without limit for the body of a refusal.
                Ok(response) if !response.status().is_success() => {
                    Err(self.connection.finish(response).await?.into_error())
                }
                response => response,
            }
        };
        persistently(if is_later_page { PAGE_ATTEMPTS } else { 1 }, attempt).await
    }

    async fn list(&self, request: Request<Body>) -> Result<Response<Body>, ApiError> {
        let body = self.connection.exchange(request, LONGEST_READ).await?.success()?.body;
        let Some(on_page) = &self.on_page else { return Ok(Response::new(body.into())) };
        let (cursor, read) = oneshot::channel();
        on_page(Page { body, cursor }).await;
        let emptied = json!({"metadata": read.await.unwrap_or(Err(ApiError::Timeout))?, "items": []});
        Ok(Response::new(emptied.to_string().into_bytes().into()))
    }
}

/// Also says whether resuming from the same resource version would only fail again.
fn classify(error: watcher::Error) -> (ApiError, bool) {
    match error {
        watcher::Error::InitialListFailed(error) => (error.into(), false),
        watcher::Error::WatchStartFailed(error) | watcher::Error::WatchFailed(error) => {
            let error = ApiError::from(error);
            let too_new =
                matches!(&error, ApiError::Status(status) if status.message.contains("Too large resource version"));
            let must_relist = too_new || error.code() == Some(410) || matches!(error, ApiError::Undecodable);
            (error, must_relist)
        }
        watcher::Error::WatchError(status) => {
            let must_relist = status.code != 429;
            (ApiError::Status(status), must_relist)
        }
        watcher::Error::NoResourceVersion => (ApiError::Undecodable, true),
    }
}

impl kube::Resource for Object {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

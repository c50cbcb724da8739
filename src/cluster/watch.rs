//! kube-runtime's watcher, guarded against lists that hang, silent links and endless retries.

use std::{sync::Arc, time::Duration};

use backon::Retryable;
use futures::{Stream, StreamExt, future::BoxFuture};
use http::{HeaderValue, Request, Response, header};
use kube::core::{ApiResource, DynamicResourceScope};
use kube::{Api, Client, client::Body};
use kube_runtime::watcher::{self, Event, ExponentialBackoff};
use kube_runtime::{WatchStreamExt, utils::ResetTimerBackoff};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::oneshot;

use super::connection::{LONGEST_READ, backoff};
use super::page::{self, Cursor};
use super::read::{PAGE_ATTEMPTS, PAGE_SIZE};
use super::{ApiError, Connection};
use crate::objects::{Object, Resource};

pub struct Watch {
    pub connection: Connection,
    pub resource: Resource<'static>,
    pub namespace: Option<String>,
    /// Its timeout ends each watch, and one that is silent five seconds longer is dropped.
    pub config: watcher::Config,
    pub metadata_only: bool,
    /// Called whenever the server has accepted a watch.
    pub on_alive: Box<dyn Fn() + Send + Sync>,
    /// Takes the pages of each list, whose items then do not appear as events. The watcher would copy each page
    /// twice and decode it whole: at 2,000 pods, 16.9 MiB at the peak instead of 14.8, and a sixth more CPU.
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
    pub fn new(connection: &Connection, resource: Resource<'static>, namespace: Option<String>, seconds: u32) -> Self {
        let (config, on_alive) = (watcher::Config::default().timeout(seconds).page_size(PAGE_SIZE), Box::new(|| ()));
        Self {
            connection: connection.clone(),
            resource,
            namespace,
            config,
            metadata_only: true,
            on_alive,
            on_page: None,
        }
    }

    /// Never ends, and waits after each error by itself.
    pub fn events<K>(self) -> impl Stream<Item = Result<Event<K>, ApiError>> + Send
    where
        K: kube::Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
        K: Clone + DeserializeOwned + std::fmt::Debug + Send + 'static,
    {
        let watch = Arc::new(self);
        let start = move || watcher::watcher(watch.clone().api::<K>(), watch.config.clone()).boxed();
        let events = futures::stream::unfold((start(), start), |(mut events, start)| async move {
            let item = events.next().await?.map_err(classify);
            if matches!(item, Err((_, true))) {
                events = start();
            }
            Some((item.map_err(|(error, _)| error), (events, start)))
        });
        events.backoff(ResetTimerBackoff::new(ExponentialBackoff::from(backoff(usize::MAX)), Duration::from_secs(30)))
    }

    fn api<K: kube::Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>>(self: Arc<Self>) -> Api<K> {
        let (resource, namespace) = (self.resource.for_kube(), self.namespace.clone());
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
            let request = Request::from_parts(head.clone(), Vec::new());
            if !is_watch {
                return self.list(request).await;
            }
            let response = self.connection.begin(request).await?;
            if !response.status().is_success() {
                // The watcher would wait without limit for the body of a refusal.
                return Err(self.connection.finish(response).await?.into_error());
            }
            (self.on_alive)();
            Ok(response)
        };
        attempt.retry(backoff(if is_later_page { PAGE_ATTEMPTS } else { 1 })).when(ApiError::is_passing).await
    }

    async fn list(&self, request: Request<Vec<u8>>) -> Result<Response<Body>, ApiError> {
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

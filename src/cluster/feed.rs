//! The watches that keep the index current.

use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::core::SelectorExt;
use kube_runtime::watcher::Event;
use tokio::{
    sync::{broadcast, mpsc, watch},
    task::JoinSet,
};

use super::{
    ApiError, Connection,
    read::{Filter, Resource, backoff},
    watch::{Page, Watch},
};
use crate::{
    lifetime::Rules,
    objects::{Labels, NO_LABELS, Object},
    schedule::Source,
    telemetry::Telemetry,
};

pub enum Update {
    Listing(Source),
    Listed(Source),
    /// The source cannot be read until somebody acts.
    Refused(Source),
    Page(Page),
    Pod(Box<Object>),
    PodGone(Box<Object>),
    /// Other policies now apply to the namespace.
    Namespace(String, Option<Labels>),
}

#[derive(Clone)]
struct Feed {
    connection: Connection,
    rules: Arc<Rules>,
    telemetry: Telemetry,
    updates: mpsc::Sender<Update>,
    /// Pods without a lifetime are not kept, so they are read again when their namespace comes under a policy.
    rereads: broadcast::Sender<String>,
    watch_seconds: u32,
}

pub fn sources(rules: &Rules) -> Vec<Source> {
    let kinds: &[bool] = if rules.reap_evicted { &[false, true] } else { &[false] };
    let of_part = |namespace: Option<String>| {
        kinds.iter().map(move |&failed_only| Source { namespace: namespace.clone(), failed_only })
    };
    rules.scope.parts().into_iter().flat_map(of_part).collect()
}

/// Its tasks never end.
pub fn start(
    connection: &Connection,
    rules: Arc<Rules>,
    telemetry: &Telemetry,
    tasks: &mut JoinSet<()>,
) -> mpsc::Receiver<Update> {
    let sources = sources(&rules);
    let (updates, receiver) = mpsc::channel(64);
    // Short watches notice a frozen link soon, but together they should renew no more than once a second.
    let watch_seconds = sources.len().clamp(15, 290) as u32;
    let (rereads, _) = broadcast::channel(256);
    let feed =
        Feed { connection: connection.clone(), rules, telemetry: telemetry.clone(), updates, rereads, watch_seconds };
    let (labels_known, wait_for_labels) = watch::channel(!feed.rules.needs_namespace_labels());
    if feed.rules.needs_namespace_labels() {
        tasks.spawn(feed.clone().namespaces(labels_known));
    }
    for source in sources {
        let (feed, mut labels_known) = (feed.clone(), wait_for_labels.clone());
        tasks.spawn(async move {
            drop(labels_known.wait_for(|known| *known).await);
            feed.pods(source).await;
        });
    }
    receiver
}

impl Feed {
    async fn pods(self, source: Source) {
        let mut fields: Vec<_> =
            self.rules.scope.excluded.iter().map(|name| format!("metadata.namespace!={name}")).collect();
        fields.extend(source.failed_only.then(|| "status.phase=Failed".to_owned()));
        let filter = Filter { labels: self.rules.scope.selector.clone(), fields: fields.join(",") };
        let mut watch = self.watch(Resource::PODS, source.namespace.clone(), filter.clone(), !source.failed_only);
        if !source.failed_only {
            let feed = self.clone();
            watch.on_page = Some(Box::new(move |page| {
                let feed = feed.clone();
                Box::pin(async move { feed.send(Update::Page(page)).await })
            }));
        }
        let mut events = pin!(watch.events::<Object>());
        let mut rereads = self.rereads.subscribe();
        let mut trouble = Trouble::new(Resource::PODS, source.namespace.as_deref());
        let wanted = |pod: &Object| !source.failed_only || pod.was_evicted_by_kubelet();
        loop {
            let event = tokio::select! {
                Some(event) = events.next() => event,
                namespace = rereads.recv(), if !source.failed_only => {
                    // One that fell behind reads everything.
                    let namespace = namespace.ok().or(source.namespace.clone());
                    if source.namespace.is_none() || source.namespace == namespace {
                        self.reread(namespace.as_deref(), &filter).await;
                    }
                    continue;
                }
            };
            trouble.note(&event);
            let update = match event {
                Ok(Event::Init) => Update::Listing(source.clone()),
                Ok(Event::InitApply(pod) | Event::Apply(pod)) if wanted(&pod) => Update::Pod(Box::new(pod)),
                Ok(Event::Delete(pod)) if wanted(&pod) => Update::PodGone(Box::new(pod)),
                Ok(Event::InitDone) => {
                    self.check_exists(&source).await;
                    Update::Listed(source.clone())
                }
                Err(error) if !error.is_passing() && error.code() != Some(410) => Update::Refused(source.clone()),
                _ => continue,
            };
            self.send(update).await;
        }
    }

    async fn check_exists(&self, source: &Source) {
        if let Some(namespace) = source.namespace.as_ref().filter(|_| !source.failed_only)
            && let Ok(true) = self.connection.is_missing_namespace(namespace).await
        {
            tracing::warn!(
                namespace,
                "the namespace does not exist; check --namespaces. It is watched in case it is created"
            );
        }
    }

    /// The watch waits meanwhile, so its events, which are applied afterwards, have the last word.
    async fn reread(&self, namespace: Option<&str>, filter: &Filter) {
        for failures in 1.. {
            let mut pages = self.connection.pages(Resource::PODS, namespace, filter);
            let error = loop {
                let mut pods = Vec::new();
                match pages.next(|pod: Object| pods.push(pod.metadata)).await {
                    Ok(true) => {
                        for metadata in pods {
                            self.send(Update::Pod(Box::new(metadata.into()))).await;
                        }
                    }
                    Ok(false) => return,
                    Err(error) => break error,
                }
            };
            tracing::warn!(namespace, %error, "cannot read the pods that a policy now covers");
            if !error.is_passing() && error.code() != Some(410) {
                return;
            }
            tokio::time::sleep(backoff(failures)).await;
        }
    }

    async fn namespaces(self, labels_known: watch::Sender<bool>) {
        let matches = |labels: &Labels| -> Vec<bool> {
            self.rules.policies.iter().map(|policy| policy.namespace_selector.matches(labels)).collect()
        };
        let unlabelled = matches(&NO_LABELS);
        let mut known: HashMap<String, Vec<bool>> = HashMap::new();
        let mut events = pin!(self.watch(Resource::NAMESPACES, None, Filter::default(), true).events::<Object>());
        let mut trouble = Trouble::new(Resource::NAMESPACES, None);
        while let Some(event) = events.next().await {
            trouble.note(&event);
            match event {
                Ok(Event::InitApply(namespace) | Event::Apply(namespace)) => {
                    let (name, now) = (namespace.name().to_owned(), matches(namespace.labels()));
                    if *known.get(&name).unwrap_or(&unlabelled) != now {
                        known.insert(name.clone(), now);
                        self.send(Update::Namespace(name.clone(), Some(namespace.labels().clone()))).await;
                        drop(self.rereads.send(name));
                    }
                }
                Ok(Event::Delete(namespace)) => {
                    known.remove(namespace.name());
                    self.send(Update::Namespace(namespace.name().to_owned(), None)).await;
                }
                Ok(Event::InitDone) => drop(labels_known.send_replace(true)),
                Ok(Event::Init) | Err(_) => {}
            }
        }
    }

    fn watch(&self, resource: Resource, namespace: Option<String>, filter: Filter, metadata_only: bool) -> Watch {
        let (clock, sync) = (self.connection.clock().clone(), self.telemetry.metrics.sync_mark());
        let on_request = Box::new(move |alive: bool| {
            if alive {
                sync.set(clock.now());
            }
        });
        Watch {
            connection: self.connection.clone(),
            resource,
            namespace,
            filter,
            metadata_only,
            seconds: self.watch_seconds,
            on_request,
            on_page: None,
        }
    }

    async fn send(&self, update: Update) {
        // The receiver goes only when the process is ending.
        drop(self.updates.send(update).await);
    }
}

/// Logs a watch's errors without repeating itself more than once a minute.
struct Trouble<'a> {
    resource: Resource,
    namespace: &'a str,
    last: Option<(Option<u16>, std::time::Instant)>,
}

impl<'a> Trouble<'a> {
    fn new(resource: Resource, namespace: Option<&'a str>) -> Self {
        Self { resource, namespace: namespace.unwrap_or("all"), last: None }
    }

    fn note<T>(&mut self, event: &Result<T, ApiError>) {
        let Err(error) = event else { return };
        if self.last.is_some_and(|(code, time)| code == error.code() && time.elapsed() < Duration::from_secs(60)) {
            return;
        }
        self.last = Some((error.code(), std::time::Instant::now()));
        let Self { resource, namespace, .. } = self;
        match error.code() {
            Some(410) => tracing::info!(namespace, "the watch of {resource} expired; listing again"),
            Some(403) => {
                tracing::error!(namespace, %error, "cannot watch {resource}; pod-reaper doctor shows what to grant")
            }
            _ => tracing::warn!(namespace, %error, "cannot watch {resource}; trying again"),
        }
    }
}

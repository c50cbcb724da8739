//! A stand-in for the scheduler and the kubelets. It runs no containers, and sees every change in readiness.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::StreamExt;
use http::Method;
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube::ResourceExt;
use kube_runtime::watcher::{self, Event};
use serde_json::{Value, json};

use crate::{Api, RUNTIME};

pub const NODES: usize = 3;
/// A pod with this annotation never finishes terminating.
pub const DEAD_NODE: &str = "testbed/dead-node";
const START_UP: Duration = Duration::from_millis(250);
const SHUT_DOWN: Duration = Duration::from_millis(100);

pub struct Kubelet {
    pub state: Arc<Mutex<State>>,
    task: tokio::task::AbortHandle,
}

#[derive(Default)]
pub struct State {
    /// By namespace and `app` label.
    pub apps: HashMap<(String, String), App>,
    /// Namespaces whose new pods run but do not become ready.
    pub broken: HashSet<String>,
    started: HashSet<String>,
}

#[derive(Default)]
pub struct App {
    pub ready: HashSet<String>,
    pub fewest_ready: usize,
}

impl Kubelet {
    pub fn stand_in(api: &Api) -> Self {
        for node in 0..NODES {
            let name = format!("node-{node}");
            let metadata = json!({"name": name, "labels": {"kubernetes.io/hostname": name}});
            api.create("", &json!({"kind": "Node", "metadata": metadata, "status": {"capacity": {"pods": "110"}}}));
        }
        Self::start(api, true)
    }

    /// Beside a real kubelet, it only keeps count of ready pods.
    pub fn observer(api: &Api) -> Self {
        Self::start(api, false)
    }

    fn start(api: &Api, acts: bool) -> Self {
        let state = Arc::<Mutex<State>>::default();
        Self {
            task: RUNTIME
                .spawn(watch(api.clone(), state.clone(), acts))
                .abort_handle(),
            state,
        }
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn watch(api: Api, state: Arc<Mutex<State>>, acts: bool) {
    // The benchmarks' ballast is not worth decoding.
    let config = watcher::Config::default().labels("!ballast");
    let mut events = watcher::watcher(kube::Api::<Pod>::all(api.client.clone()), config).boxed();
    while let Some(event) = events.next().await {
        let (pod, gone) = match event {
            Ok(Event::Apply(pod) | Event::InitApply(pod)) => (pod, false),
            Ok(Event::Delete(pod)) => (pod, true),
            Ok(Event::Init | Event::InitDone) => continue,
            Err(_) => {
                tokio::time::sleep(Duration::from_millis(200)).await;
                continue;
            }
        };
        let (uid, namespace) = (
            pod.uid().unwrap_or_default(),
            pod.namespace().unwrap_or_default(),
        );
        let path = format!("/api/v1/namespaces/{namespace}/pods/{}", pod.name_any());
        let status = pod.status.clone().unwrap_or_default();
        let terminating = pod.metadata.deletion_timestamp.is_some();
        let ready = status
            .conditions
            .iter()
            .flatten()
            .any(|condition| condition.type_ == "Ready" && condition.status == "True");

        let mut state = state.lock().unwrap();
        let app = state
            .apps
            .entry((
                namespace.clone(),
                pod.labels().get("app").cloned().unwrap_or_default(),
            ))
            .or_default();
        match ready && !gone && !terminating {
            true => app.ready.insert(uid.clone()),
            false => app.ready.remove(&uid),
        };
        app.fewest_ready = app.fewest_ready.min(app.ready.len());
        if gone || !acts {
            state.started.remove(&uid);
        } else if terminating && !pod.annotations().contains_key(DEAD_NODE) {
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
            tokio::spawn(after(SHUT_DOWN, api.clone(), Method::DELETE, path, options));
        } else if status.phase.as_deref() == Some("Pending")
            && !awaits_scheduler(&pod)
            && state.started.insert(uid)
        {
            tokio::spawn(run(
                api.clone(),
                pod,
                path,
                !state.broken.contains(&namespace),
            ));
        }
    }
}

fn awaits_scheduler(pod: &Pod) -> bool {
    let repels = |spec: &PodSpec| {
        spec.affinity
            .as_ref()
            .is_some_and(|affinity| affinity.pod_anti_affinity.is_some())
    };
    pod.spec
        .as_ref()
        .is_some_and(|spec| repels(spec) && spec.node_name.is_none())
}

async fn run(api: Api, pod: Pod, path: String, ready: bool) {
    let pod = json!(pod);
    let named = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchFields/0/values/0";
    let node = pod.pointer(named).cloned().unwrap_or(json!("node-0"));
    let metadata = json!({"name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]});
    // kubectl's READY column counts containers.
    let container =
        |spec: &Value| json!({"name": spec["name"], "ready": ready, "state": {"running": {}}});
    let mut running = status("Running", ready);
    running["containerStatuses"] = pod["spec"]["containers"]
        .as_array()
        .into_iter()
        .flatten()
        .map(container)
        .collect();
    after(
        Duration::ZERO,
        api.clone(),
        Method::POST,
        format!("{path}/binding"),
        json!({"metadata": metadata, "target": {"name": node}}),
    )
    .await;
    after(
        START_UP,
        api,
        Method::PATCH,
        format!("{path}/status"),
        json!({"metadata": metadata, "status": running}),
    )
    .await;
}

pub fn status(phase: &str, ready: bool) -> Value {
    let since = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    json!({"phase": phase, "conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }, "lastTransitionTime": since}]})
}

/// Keeps trying while the API server is away.
async fn after(delay: Duration, api: Api, method: Method, path: String, body: Value) {
    tokio::time::sleep(delay).await;
    for _ in 0..300 {
        if (200..429).contains(&api.send(method.clone(), &path, &body).await.0) {
            return;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

//! One namespace of a control plane, with the steps that scenarios are made of.

use std::sync::Arc;

use http::Method;
use serde_json::{Value, json};

use crate::{
    Call, ControlPlane, Launch, api::path_of, kubelet, manifests::LIFETIME, wait_for, wait_until,
};

pub struct Scene {
    pub cluster: Arc<ControlPlane>,
    pub namespace: String,
    binary: &'static str,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    pub created: jiff::Timestamp,
    pub running: bool,
    pub ready: bool,
}

impl From<&Value> for Pod {
    fn from(pod: &Value) -> Self {
        let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
        Self {
            name: pod["metadata"]["name"].as_str().unwrap().to_owned(),
            uid: pod["metadata"]["uid"].as_str().unwrap().to_owned(),
            created: pod["metadata"]["creationTimestamp"]
                .as_str()
                .unwrap()
                .parse()
                .unwrap(),
            running: pod["status"]["phase"] == "Running",
            ready: conditions
                .any(|condition| condition["type"] == "Ready" && condition["status"] == "True"),
        }
    }
}

impl Scene {
    pub fn new(cluster: &Arc<ControlPlane>, binary: &'static str, namespace: &str) -> Self {
        cluster.api.create(
            "",
            &json!({"kind": "Namespace", "metadata": {"name": namespace}}),
        );
        Self {
            cluster: cluster.clone(),
            namespace: namespace.to_owned(),
            binary,
        }
    }

    /// Another namespace, whose name continues this one's.
    pub fn neighbour(&self, suffix: &str) -> Self {
        Self::new(
            &self.cluster,
            self.binary,
            &format!("{}-{suffix}", self.namespace),
        )
    }

    pub fn path(&self, kind: &str, name: &str) -> String {
        format!("{}/{name}", path_of(kind, &self.namespace))
    }

    #[track_caller]
    #[expect(
        clippy::needless_pass_by_value,
        reason = "scenarios build the JSON in the call"
    )]
    pub fn create(&self, object: Value) -> Value {
        self.cluster.api.create(&self.namespace, &object)
    }

    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.cluster.api.get(&self.path(kind, name))
    }

    #[track_caller]
    #[expect(
        clippy::needless_pass_by_value,
        reason = "scenarios build the JSON in the call"
    )]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) {
        self.cluster.api.patch(&self.path(kind, name), &patch);
    }

    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        self.cluster.api.delete(&self.path(kind, name));
    }

    /// Creates a workload or pod and returns its pods once they are ready. The fewest ready count from here.
    #[track_caller]
    pub fn run(&self, manifest: Value) -> Vec<Pod> {
        let created = self.create(manifest);
        let (kind, name) = (
            created["kind"].as_str().unwrap(),
            created["metadata"]["name"].as_str().unwrap(),
        );
        let stated = created["spec"]["replicas"]
            .as_u64()
            .or(created["spec"]["parallelism"].as_u64());
        let wanted = if kind == "DaemonSet" {
            kubelet::NODES
        } else {
            usize::try_from(stated.unwrap_or(1)).unwrap()
        };
        self.wait_ready(name, wanted);
        let counted = |status: &Value| {
            [
                &status["readyReplicas"],
                &status["numberReady"],
                &status["active"],
            ]
            .contains(&&json!(wanted))
        };
        wait_until("the status", || {
            kind == "Pod" || counted(&self.get(kind, name)["status"])
        });
        self.pods(name)
    }

    /// Creates a custom resource, and its definition if need be. Returns its path and the object.
    pub fn custom(&self, api_version: &str, kind: &str, name: &str) -> (String, Value) {
        self.custom_as(
            api_version,
            kind,
            &format!("{}s", kind.to_lowercase()),
            name,
        )
    }

    pub fn custom_as(
        &self,
        api_version: &str,
        kind: &str,
        plural: &str,
        name: &str,
    ) -> (String, Value) {
        self.cluster.define(api_version, kind, plural);
        let path = format!("/apis/{api_version}/namespaces/{}/{plural}", self.namespace);
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
        (
            format!("{path}/{name}"),
            self.cluster.api.must(Method::POST, &path, &object),
        )
    }

    /// Creates a PodDisruptionBudget and waits for its status.
    #[track_caller]
    pub fn guard(&self, budget: Value) {
        let name = self.create(budget)["metadata"]["name"]
            .as_str()
            .unwrap()
            .to_owned();
        wait_until("the budget's status", || {
            self.get("PodDisruptionBudget", &name)["status"]["observedGeneration"] == 1
        });
    }

    /// The fewest ready count from here.
    #[track_caller]
    pub fn wait_ready(&self, app: &str, pods: usize) {
        wait_until(&format!("{pods} ready pods of {app}"), || {
            self.with_app(app, |app| {
                app.fewest_ready = app.ready.len();
                app.ready.len() == pods
            })
        });
    }

    pub fn ready(&self, app: &str) -> usize {
        self.with_app(app, |app| app.ready.len())
    }

    pub fn fewest_ready(&self, app: &str) -> usize {
        self.with_app(app, |app| app.fewest_ready)
    }

    /// By name.
    pub fn pods(&self, app: &str) -> Vec<Pod> {
        self.list(&format!("?labelSelector=app%3D{app}"))
    }

    pub fn all_pods(&self) -> Vec<Pod> {
        self.list("")
    }

    /// Those of `pods` that still exist.
    pub fn survivors(&self, pods: &[Pod]) -> usize {
        self.all_pods()
            .iter()
            .filter(|now| pods.iter().any(|pod| pod.uid == now.uid))
            .count()
    }

    #[track_caller]
    pub fn wait_gone(&self, pods: &[Pod]) {
        wait_until("the old pods to go", || self.survivors(pods) == 0);
    }

    /// Until the old pods are gone and as many new ones are ready.
    #[track_caller]
    pub fn wait_replaced(&self, app: &str, pods: &[Pod]) {
        self.wait_gone(pods);
        wait_until("the new pods to be ready", || self.ready(app) >= pods.len());
    }

    #[track_caller]
    pub fn annotate(&self, pods: &[Pod], key: &str, value: &str) {
        for pod in pods {
            let patch = json!({"metadata": {"uid": pod.uid, "annotations": {key: value}}});
            // A controller that is already running may have replaced it for the sake of a sibling.
            let (status, reply) =
                self.cluster
                    .api
                    .call(Method::PATCH, &self.path("Pod", &pod.name), &patch);
            assert!([200, 404, 409, 422].contains(&status), "{reply}");
        }
    }

    /// Makes these pods overdue. Their replacements have no lifetime.
    #[track_caller]
    pub fn expire(&self, pods: &[Pod]) {
        // Creation times are whole seconds, so a pod from the very second of a round passes for its replacement.
        wait_until("the next second", || {
            pods.iter()
                .all(|pod| jiff::Timestamp::now().as_second() > pod.created.as_second())
        });
        self.annotate(pods, LIFETIME, "1ms");
    }

    #[track_caller]
    pub fn set_status(&self, pod: &Pod, phase: &str, ready: bool) {
        self.patch(
            "Pod",
            &format!("{}/status", pod.name),
            json!({"status": kubelet::status(phase, ready)}),
        );
    }

    /// Deletes the pod, which then stays terminating past its grace period.
    pub fn strand(&self, pod: &Pod) {
        self.annotate(std::slice::from_ref(pod), kubelet::DEAD_NODE, "");
        self.cluster.api.must(
            Method::DELETE,
            &self.path("Pod", &pod.name),
            &json!({"gracePeriodSeconds": 1}),
        );
    }

    pub fn new_pods_become_ready(&self, ready: bool) {
        let broken = &mut self.cluster.kubelet.state.lock().unwrap().broken;
        if ready {
            broken.remove(&self.namespace)
        } else {
            broken.insert(self.namespace.clone())
        };
    }

    /// Sets what becomes of one app's new pods, and leaves the rest of the namespace as it is.
    pub fn new_pods_of(&self, app: &str, fate: kubelet::NewPods) {
        self.with_app(app, |app| app.new_pods = fate);
    }

    pub fn events(&self, reason: &str) -> Vec<Value> {
        self.cluster.api.items(&format!(
            "{}?fieldSelector=reason%3D{reason}",
            path_of("Event", &self.namespace)
        ))
    }

    #[track_caller]
    pub fn wait_for_event(&self, reason: &str, words: &str) -> Value {
        let says = |event: &Value| {
            event["message"]
                .as_str()
                .is_some_and(|message| message.contains(words))
        };
        wait_for(&format!("an Event {reason} with {words:?}"), || {
            self.events(reason).into_iter().find(says)
        })
    }

    /// What this namespace's ServiceAccounts asked of the API server, by the audit log.
    pub fn calls(&self) -> Vec<Call> {
        self.cluster
            .calls(|call| call.account_namespace == self.namespace)
    }

    pub fn actions(&self) -> Vec<String> {
        self.calls().iter().filter_map(Call::action).collect()
    }

    /// Makes a ServiceAccount that has no permissions.
    fn account(&self, name: &str) {
        let account = json!({"metadata": {"name": name}});
        self.cluster.api.call(
            Method::POST,
            &path_of("ServiceAccount", &self.namespace),
            &account,
        );
    }

    /// Sets what a ServiceAccount of `home` may do in this namespace, as pairs of verbs and resources.
    pub fn grant(&self, home: &Scene, account: &str, rules: &[(&str, &str)]) {
        let words = |text: &str| json!(text.split(' ').collect::<Vec<_>>());
        let mut granted = Vec::new();
        for (verbs, resources) in rules {
            granted.push(
                json!({"apiGroups": ["*"], "verbs": words(verbs), "resources": words(resources)}),
            );
        }
        let role = json!({"metadata": {"name": account}, "rules": granted});
        self.cluster
            .api
            .must(Method::PUT, &self.path("Role", account), &role);
        self.bind("Role", account, account, home, account);
        if let Some((verbs, resources)) = rules.last() {
            self.wait_allowed(
                home,
                account,
                verbs.split(' ').next().unwrap(),
                resources.split(' ').next().unwrap(),
            );
        }
    }

    /// The binary as a ServiceAccount of this namespace, limited to this namespace, with a quick Lease.
    pub fn launch(&self, account: &str) -> Launch {
        self.account(account);
        self.confine(
            Launch::new(&self.cluster, self.binary, &self.namespace, account),
            account,
        )
    }

    /// The same with every permission.
    pub fn replica(&self, account: &str) -> Launch {
        self.confine(self.replica_with_defaults(account), account)
    }

    /// With every permission and no settings, so that it covers the whole cluster.
    pub fn replica_with_defaults(&self, account: &str) -> Launch {
        self.account(account);
        self.bind(
            "ClusterRole",
            &format!("{}-{account}", self.namespace),
            "cluster-admin",
            self,
            account,
        );
        self.wait_allowed(self, account, "*", "*");
        Launch::new(&self.cluster, self.binary, &self.namespace, account)
    }

    fn confine(&self, launch: Launch, identity: &str) -> Launch {
        launch
            .env("POD_REAPER_IDENTITY", identity)
            .env("POD_REAPER_NAMESPACES", &self.namespace)
            .env("POD_REAPER_API_QPS", "200")
            .env("POD_REAPER_LEADER_ELECT_LEASE_DURATION", "22s")
            .env("POD_REAPER_LEADER_ELECT_RETRY_PERIOD", "1s")
    }

    pub fn reaper(&self) -> Launch {
        self.replica("reaper")
    }

    pub fn lease(&self) -> Value {
        self.get("Lease", "pod-reaper")
    }

    pub fn holder(&self) -> String {
        self.lease()["spec"]["holderIdentity"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    }

    fn bind(&self, kind: &str, name: &str, role: &str, home: &Scene, account: &str) {
        let subject =
            json!({"kind": "ServiceAccount", "namespace": home.namespace, "name": account});
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"kind": kind, "name": role},
            "subjects": [subject],
        });
        self.cluster.api.must(
            Method::PUT,
            &self.path(&format!("{kind}Binding"), name),
            &binding,
        );
    }

    /// Whether a ServiceAccount of `home` may do this in this namespace, to an object of any name.
    pub fn allows(&self, home: &Scene, account: &str, verb: &str, resource: &str) -> bool {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let group = if resource == "leases" {
            "coordination.k8s.io"
        } else {
            ""
        };
        let request = json!({
            "namespace": self.namespace,
            "verb": verb,
            "group": group,
            "resource": resource,
            "subresource": subresource,
        });
        let user = format!("system:serviceaccount:{}:{account}", home.namespace);
        let review = json!({"spec": {"user": user, "resourceAttributes": request}});
        self.cluster.api.must(
            Method::POST,
            "/apis/authorization.k8s.io/v1/subjectaccessreviews",
            &review,
        )["status"]["allowed"]
            == true
    }

    /// The authorizer learns of a binding a moment after it is stored.
    pub fn wait_allowed(&self, home: &Scene, account: &str, verb: &str, resource: &str) {
        wait_until("the permission", || {
            self.allows(home, account, verb, resource)
        });
    }

    fn list(&self, query: &str) -> Vec<Pod> {
        self.cluster
            .api
            .items(&(path_of("Pod", &self.namespace) + query))
            .iter()
            .map(Pod::from)
            .collect()
    }

    fn with_app<T>(&self, app: &str, read: impl FnOnce(&mut kubelet::App) -> T) -> T {
        read(
            self.cluster
                .kubelet
                .state
                .lock()
                .unwrap()
                .apps
                .entry((self.namespace.clone(), app.to_owned()))
                .or_default(),
        )
    }
}

//! The chart, with its own pods running on the node.

use serde_json::{Value, json};
use testbed::{Pod, Scene, manifests::*, node::Node, wait_for};

pub const IMAGE: &str = concat!("pod-reaper:", env!("CARGO_PKG_VERSION"));

/// A release that covers one namespace, so that the scenarios can share the node.
pub struct Installation<'a> {
    node: &'a Node,
    pub home: Scene,
    pub apps: Scene,
    values: Value,
}

impl<'a> Installation<'a> {
    pub fn new(node: &'a Node, name: &str, settings: Value) -> Self {
        let home = Scene::new(&node.cluster, env!("CARGO_BIN_EXE_pod-reaper"), name);
        home.patch(
            "Namespace",
            name,
            json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
        );
        let apps = home.neighbour("apps");
        let values = json!({"settings": settings.with(json!({"namespaces": [apps.namespace], "logFormat": "json"}))});
        let installation = Self { node, home, apps, values };
        installation.upgrade(json!({}));
        installation
    }

    /// Returns the reaper's pods once the rollout is over.
    pub fn upgrade(&self, more: Value) -> Vec<Pod> {
        let (cluster, namespace) = (&self.node.cluster, &self.home.namespace);
        let values = cluster.file("values.json", self.values.clone().with(more).to_string());
        let command = format!("upgrade --install pod-reaper deploy/chart -n {namespace} -f {}", values.display());
        cluster.run("helm", &command.split(' ').collect::<Vec<_>>()).expect(0);
        cluster.run("kubectl", &["-n", namespace, "rollout", "status", "deployment/pod-reaper"]).expect(0);
        wait_for("two pods", || Some(self.home.all_pods()).filter(|pods| pods.len() == 2))
    }

    pub fn logs(&self) -> String {
        self.home.all_pods().iter().map(|pod| self.node.logs(&self.home.namespace, pod)).collect()
    }
}

impl Drop for Installation<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let state = self.node.cluster.run("kubectl", &["-n", &self.apps.namespace, "get", "pods,events"]);
            eprintln!("--- {}\n{}\n{}", self.home.namespace, self.logs(), state.stdout);
        } else {
            // The next scenario needs the processor.
            [&self.apps, &self.home].iter().for_each(|scene| scene.delete("Namespace", &scene.namespace));
        }
    }
}

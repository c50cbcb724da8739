//! How the commands find the Lease for an account that cannot read the installation's settings.

use std::sync::Arc;

use serde_json::{Value, json};
use testbed::manifests::{Manifest, expired_pod, lease};
use testbed::{ControlPlane, Launch, Output, Scene, wait_until};

use crate::BINARY;

const ACCOUNT: &str = "on-call";

/// A control plane with the default installation's namespace and settings, and an account in `default`.
fn installation() -> Scene {
    let home = Scene::new(&ControlPlane::start(), BINARY, "pod-reaper");
    let data = json!({"pod-reaper.yaml": "leadTime: 1h"});
    home.create(json!({"kind": "ConfigMap", "metadata": {"name": "pod-reaper"}, "data": data}));
    let account = json!({"kind": "ServiceAccount", "metadata": {"name": ACCOUNT}});
    home.cluster.api.create("default", &account);
    home
}

/// Gives the account `get` and `update` on one Lease, and nothing else.
fn grant_lease(cluster: &ControlPlane, namespace: &str, name: &str) {
    let permission = json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": [name], "verbs": ["get", "update"]});
    let role = json!({"kind": "Role", "metadata": {"name": name}, "rules": [permission]});
    cluster.api.create(namespace, &role);
    let subject = json!({"kind": "ServiceAccount", "namespace": "default", "name": ACCOUNT});
    let binding = json!({"kind": "RoleBinding", "metadata": {"name": name}, "roleRef": {"kind": "Role", "name": name}, "subjects": [subject]});
    cluster.api.create(namespace, &binding);

    let question = format!(
        "auth can-i update lease/{name} -n {namespace} --as system:serviceaccount:default:{ACCOUNT}"
    );
    let words: Vec<_> = question.split(' ').collect();
    wait_until("the permission", || {
        cluster.run("kubectl", &words).code == Some(0)
    });
}

/// Runs with a kubeconfig whose namespace is `default`, and no settings.
fn on_call(cluster: &Arc<ControlPlane>, words: &str) -> Output {
    Launch::new(cluster, BINARY, "default", ACCOUNT)
        .args(words)
        .finish()
}

fn is_paused(cluster: &ControlPlane, namespace: &str, name: &str) -> bool {
    let path = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}");
    cluster.api.get(&path)["metadata"]["annotations"]["pod-reaper/pause"].is_string()
}

#[test]
fn get_and_update_on_the_lease_are_enough_to_pause_and_resume() {
    let home = installation();
    let cluster = &home.cluster;
    grant_lease(cluster, "pod-reaper", "pod-reaper");
    let refusal = on_call(cluster, "pause").expect(2).stderr;
    assert!(
        refusal.contains("there is no Lease pod-reaper/pod-reaper"),
        "{refusal}"
    );

    let reaper = home.reaper().start();
    reaper.wait_for_log("became leader");
    for (number, flags) in ["", "-n pod-reaper", "--installation pod-reaper/pod-reaper"]
        .iter()
        .enumerate()
    {
        on_call(cluster, &format!("pause {flags}")).expect(0);
        let pods = home.run(expired_pod(&format!("pod-{number}")));
        reaper.wait_held("Paused", 1);
        let resumed = on_call(cluster, &format!("resume {flags}"))
            .expect(0)
            .stdout;
        assert!(resumed.starts_with("Ended the pause of"), "{resumed}");
        home.wait_gone(&pods);
    }

    // The report is incomplete without the pods, but it is about the right Lease.
    on_call(cluster, "pause --reason INC-42").expect(0);
    let status: Value = on_call(cluster, "status -o json").expect(2).json();
    assert_eq!(status["lease"], "pod-reaper/pod-reaper");
    assert_eq!(status["pauses"][0]["reason"], "INC-42");
    let answer = status["answer"].as_str().unwrap();
    assert!(answer.contains("Not all pods could be read."), "{answer}");
}

#[test]
fn a_lease_in_the_kubeconfigs_namespace_comes_first_unless_an_installation_is_named() {
    let home = installation();
    let cluster = &home.cluster;
    for (namespace, name) in [
        ("default", "pod-reaper"),
        ("pod-reaper", "pod-reaper"),
        ("pod-reaper", "second"),
    ] {
        let named = lease(json!({})).with(json!({"metadata": {"name": name}}));
        cluster.api.create(namespace, &named);
        grant_lease(cluster, namespace, name);
    }

    let remarks = on_call(cluster, "pause").expect(0).stderr;
    assert!(
        remarks.contains("give --installation pod-reaper/pod-reaper"),
        "{remarks}"
    );
    assert!(is_paused(cluster, "default", "pod-reaper"));

    on_call(cluster, "pause --installation pod-reaper/second").expect(0);
    assert!(is_paused(cluster, "pod-reaper", "second"));
    assert!(!is_paused(cluster, "pod-reaper", "pod-reaper"));
}

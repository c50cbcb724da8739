//! From `audit` on a real cluster to a proof, and its other gates and formats.

use serde_json::{Value, json};
use testbed::{Scene, certificates::in_seconds, manifests::*, wait_until};

use crate::scene;

#[test]
fn saved_audits_prove_a_period_and_show_a_violation() {
    let scene = scene("evidence");
    let (folder, old) = (scene.cluster.path("evidence-saved"), scene.run(pod("old")));
    let save = || {
        scene
            .reaper()
            .args("audit --save")
            .arg(&folder)
            .finish()
            .expect(0)
    };
    let prove = |words: String| {
        scene
            .reaper()
            .args("evidence -o json")
            .args(&words)
            .arg(&folder)
            .finish()
    };
    save();
    save();
    let start = in_seconds(2);
    wait_until("the pod to age", || in_seconds(0) > start);
    let line = scene
        .reaper()
        .args("audit -o jsonl")
        .finish()
        .expect(0)
        .stdout;
    assert_eq!(
        (
            line.lines().count(),
            std::fs::read_dir(&folder).unwrap().count()
        ),
        (1, 2)
    );
    std::fs::write(folder.join("job.log"), line).unwrap();

    let parse = |output: testbed::Output| serde_json::from_str::<Value>(&output.stdout).unwrap();
    let proof = parse(
        prove(format!(
            "--max-age 1h --from {start} --to {}",
            in_seconds(600)
        ))
        .expect(0),
    );
    assert!(
        proof["passed"] == true && proof["snapshots"] == 3 && proof["cluster"]["id"].is_string(),
        "{proof}"
    );
    let proof = parse(
        prove(format!(
            "--max-age 1s --from {start} --to {}",
            in_seconds(600)
        ))
        .expect(1),
    );
    let states: Vec<_> = proof["spans"]
        .as_array()
        .unwrap()
        .iter()
        .map(|span| &span["state"])
        .collect();
    assert_eq!(
        (json!(states), &proof["violations"][0]["pod"]),
        (json!(["violated", "unproven"]), &json!(old[0].name))
    );

    scene
        .reaper()
        .args("audit -l app=other --save")
        .arg(&folder)
        .finish()
        .expect(0);
    assert!(
        prove("--max-age 1h --from 2020-01-01 --to 2020-01-01".into())
            .expect(2)
            .stderr
            .contains("different scopes")
    );
}

#[test]
fn strict_fails_on_no_pod_and_on_a_pod_without_a_deadline() {
    let scene = scene("strict");
    let audit = |words, code| scene.reaper().args(words).finish().expect(code).stdout;
    assert!(
        audit("audit", 0).starts_with("PASS: no pod was judged")
            && audit("audit --strict", 1).starts_with("FAIL")
    );
    scene.run(pod("fine").annotated(LIFETIME, "1h"));
    audit("audit --strict", 0);
    scene.run(deployment("web", 1).with(json!({"metadata": {"annotations": {LIFETIME: "29d"}}})));
    audit("audit", 0);
    let report = audit("audit --strict", 1);
    assert!(
        report.contains("Uncovered") && report.contains("move that to the pod template"),
        "{report}"
    );
}

fn kubectl(scene: &Scene, words: &str, name: &str, text: &str) -> testbed::Output {
    let file = scene.cluster.file(name, text);
    scene.cluster.run(
        "kubectl",
        &words
            .split(' ')
            .chain(["-f", file.to_str().unwrap()])
            .collect::<Vec<_>>(),
    )
}

#[test]
fn the_api_server_accepts_the_policy_reports() {
    let scene = scene("policy-report");
    kubectl(
        &scene,
        "apply",
        "policy-report-crd.yaml",
        include_str!("../data/policy-report-crd.yaml"),
    )
    .expect(0);
    for manifest in [expired_pod("late"), expired_pod("waived"), pod("fine")] {
        scene.run(manifest);
    }
    let file =
        "exceptions: [{selector: app=waived, until: 2099-01-01T00:00:00Z, reason: 'no: [yes'}]";
    let reports = scene
        .reaper()
        .config(file)
        .args("audit -o policyreport")
        .finish()
        .expect(1)
        .stdout;
    wait_until("the CRD", || {
        kubectl(
            &scene,
            "apply --validate=strict",
            "policy-reports.yaml",
            &reports,
        )
        .code
            == Some(0)
    });
    let stored = scene
        .cluster
        .api
        .get("/apis/wgpolicyk8s.io/v1alpha2/namespaces/policy-report/policyreports/pod-reaper");
    assert_eq!(
        stored["summary"],
        json!({"pass": 1, "fail": 1, "warn": 0, "error": 0, "skip": 1})
    );
    assert_eq!(
        [
            &stored["results"][0]["rule"],
            &stored["results"][0]["resources"][0]["name"]
        ],
        ["Overdue", "late"]
    );
}

#[test]
fn lint_sees_the_lifetime_that_kubectl_would_send() {
    let scene = scene("lint-kubectl");
    let pod = |metadata: &str| {
        let anchors =
            "x: [&a {pod.kubernetes.io/lifetime: 41d}, &b {pod.kubernetes.io/lifetime: 42d}]";
        format!(
            "apiVersion: v1\nkind: Pod\n{anchors}\nspec: {{containers: [{{name: a}}]}}\nmetadata:\n  name: a\n{metadata}\n"
        )
    };
    let own = "pod.kubernetes.io/lifetime: 43d";
    let item = json!({"metadata": {"name": "a", "annotations": {LIFETIME: "44d"}}});
    for text in [
        pod(&format!("  annotations:\n    <<: *a\n    {own}")),
        pod(&format!("  annotations:\n    {own}\n    <<: *a")),
        pod("  annotations:\n    <<: [*a, *b]"),
        pod("  annotations:\n    <<: *a\n    <<: *b"),
        pod(&format!(
            "  annotations: {{{own}, pod.kubernetes.io/lifetime: 45d}}"
        )),
        pod("  annotations: *a\n  annotations: *b"),
        pod("  annotations: *a\n  annotations: {other: x}"),
        json!({"apiVersion": "v1", "kind": "PodList", "items": [item]}).to_string(),
    ] {
        let sent = kubectl(
            &scene,
            "label --local a=b -o json",
            "lint-kubectl.yaml",
            &text,
        )
        .expect(0)
        .stdout;
        let sent: Value = serde_json::from_str(&sent).unwrap();
        let expected = sent["metadata"]["annotations"][LIFETIME]
            .as_str()
            .map(|it| format!("a lifetime of {it} goes on"));
        let lint = scene
            .reaper()
            .args("lint --cert-ttl 30d")
            .arg(scene.cluster.file("lint-own.yaml", &text))
            .finish()
            .expect(1);
        assert!(
            lint.stdout
                .contains(expected.as_deref().unwrap_or("does not reach the pod")),
            "{text}{sent}{lint:?}"
        );
    }
}

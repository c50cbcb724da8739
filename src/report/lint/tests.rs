use super::*;
use crate::{decision::fixtures::PACE, time::at};

fn findings(text: &str) -> Vec<String> {
    let rules = Rules::default();
    let mut linter = Linter::new(&rules, PACE, Some(Duration::from_secs(30 * 86_400)), at(0));
    crate::user_file::read_documents(
        text.as_bytes(),
        crate::user_file::Bounds { mebibytes: 1, values: 10_000 },
        |document| linter.add("file", &document),
    )
    .unwrap();
    linter
        .finish()
        .1
        .iter()
        .map(|finding| format!("{} {:?} {}", finding.place.line, finding.severity, finding.message))
        .collect()
}

#[track_caller]
fn assert_finds(text: &str, expected: &[(&str, &str)]) {
    let found = findings(text);
    let matches =
        |(finding, (start, words)): (&String, &(&str, &str))| finding.starts_with(start) && finding.contains(words);
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(matches), "{found:#?}");
}

const WEB: &str = include_str!("../../../config/workloads/web.yaml");
const ANNOTATION: &str = "pod.kubernetes.io/lifetime: 29d";

#[test]
fn a_right_manifest_has_no_findings() {
    assert_finds(WEB, &[]);
    assert_finds(
        &WEB.replace("  name: web\nspec", &format!("  name: web\n  annotations: {{{ANNOTATION}}}\nspec")),
        &[],
    );
}

#[test]
fn each_mistake_in_a_template_is_an_error_with_its_line_and_fix() {
    for (written, advice) in [
        ("pod.kubernetes.io/lifetime: 30M", "write 30m for minutes"),
        ("pod.kubernetes.io/lifetime: 30", "30d, 30h or 30s (and without quotes it is not text"),
        ("pod.kubernetes.io/lifetime:", "is empty"),
        ("pod-reaper/lead-time: 0", r#"write "0" in quotes"#),
        ("pod-reaper/strategy: delete", "write auto, restart, evict or report"),
        ("kubernetes.io/lifetime: 29d", "write pod.kubernetes.io/lifetime"),
        ("pod-reaper/expires-at: 2030-01-01T00:00:00Z", "every replacement would inherit it"),
    ] {
        assert_finds(&WEB.replace(ANNOTATION, written), &[("14 Error Deployment/web", advice)]);
    }
    let as_label = WEB.replace("      labels: {app: web}\n      annotations:", "      labels:\n        app: web");
    assert_finds(&as_label, &[("14 Error", "the label \"pod.kubernetes.io/lifetime\" has no effect")]);
}

#[test]
fn an_annotation_on_the_workload_is_sent_to_its_template() {
    let cron = "apiVersion: batch/v1\nkind: CronJob\nmetadata: {name: a}\nspec:\n  jobTemplate:\n    metadata:\n      annotations: {HERE}\n    spec: {template: {spec: {containers: [{name: a}]}}}";
    assert_finds(
        &cron.replace("HERE", ANNOTATION),
        &[("7 Error CronJob/a", "under spec.jobTemplate.spec.template.metadata.annotations")],
    );
    let on_top = WEB
        .replace(ANNOTATION, "other: x")
        .replace("  name: web\nspec", &format!("  name: web\n  annotations: {{{ANNOTATION}}}\nspec"));
    assert_finds(&on_top, &[("6 Error", "under spec.template.metadata.annotations")]);
}

#[test]
fn lists_json_anchors_and_unknown_kinds_are_searched() {
    let pod = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "annotations": {"pod.kubernetes.io/lifetime": "1y"}}}"#;
    assert_finds(
        &format!("{{\n\t\"kind\": \"List\",\n\t\"items\": [\n\t\t{pod}\n\t]\n}}"),
        &[("4 Error Pod/a", "write days")],
    );
    let custom = "kind: Fleet\nshared: &shared {pod.kubernetes.io/lifetime: never}\nspec:\n  pools:\n  - metadata: {annotations: {<<: *shared}}\n    spec: {containers: [{name: a}]}";
    assert_finds(custom, &[("2 Error Fleet/", "remove it")]);
}

#[test]
fn what_would_go_wrong_later_is_a_warning() {
    assert_finds(
        &WEB.replace("29d", "30d"),
        &[("14 Warning", "before a certificate of 30d expires; write 29d or less")],
    );
    assert_finds(&WEB.replace("29d", "30d\n        pod-reaper/lead-time: 1d"), &[]);
    assert_finds(
        include_str!("../../../config/workloads/database.yaml"),
        &[("15 Warning", "\"database\" can never allow an eviction")],
    );
    assert_finds(include_str!("../../../config/workloads/debug.yaml"), &[("8 Warning", "nothing replaces the pod")]);
    assert_finds(
        &WEB.replace("replicas: 3", "strategy: {type: Recreate}"),
        &[("14 Warning", "its only pod stops first")],
    );
    let strict = "---\nkind: PodDisruptionBudget\nspec: {maxUnavailable: 0, selector: {}}";
    assert_finds(&format!("{WEB}{strict}"), &[]);
}

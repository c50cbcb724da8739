//! Checks manifests by the controller's own rules, before they reach a cluster.

mod outlook;
#[cfg(test)]
mod tests;

use std::{rc::Rc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use serde::Deserialize;

use crate::{
    decision::Pace,
    lifetime::{
        Rules,
        annotations::{KEYS, LIFETIME, STRATEGY, Stated, meant_key},
    },
    objects::{Budget, Kind, Labels, Object, OwnerObject},
    text::{printable, quote},
    yaml::Node,
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug, Clone)]
pub struct Place {
    pub file: Rc<str>,
    pub line: usize,
}

#[derive(Debug)]
pub struct Finding {
    pub place: Place,
    pub severity: Severity,
    pub message: String,
}

pub struct Linter<'a> {
    rules: &'a Rules,
    pace: Pace,
    cert_ttl: Option<Duration>,
    now: Timestamp,
    findings: Vec<Finding>,
    templates: Vec<Template>,
    budgets: Vec<Budget>,
    namespaces: Vec<Object>,
}

/// A pod as a manifest would create it.
struct Template {
    place: Place,
    /// `Kind/name` of the manifest.
    title: String,
    kind: Kind,
    owner: Option<OwnerObject>,
    pod: Object,
}

struct Manifest<'a> {
    file: Rc<str>,
    node: &'a Node,
    title: String,
    kind: Kind,
}

impl<'a> Linter<'a> {
    pub fn new(rules: &'a Rules, pace: Pace, cert_ttl: Option<Duration>, now: Timestamp) -> Self {
        Self {
            rules,
            pace,
            cert_ttl,
            now,
            findings: Vec::new(),
            templates: Vec::new(),
            budgets: Vec::new(),
            namespaces: Vec::new(),
        }
    }

    pub fn add(&mut self, file: &str, node: &Node) {
        let kind = text_at(node, &["kind"]);
        if kind.ends_with("List") || kind.is_empty() {
            return node.get("items").unwrap_or(node).items().iter().for_each(|item| self.add(file, item));
        }
        let title = printable(&format!("{kind}/{}", text_at(node, &["metadata", "name"])), 200);
        let known = match (text_at(node, &["apiVersion"]), kind) {
            ("v1", "Pod") => Kind::Pod,
            (version, "CronJob") => Kind::of_owner(version, "Job"),
            (version, kind) => Kind::of_owner(version, kind),
        };
        let manifest = Manifest { file: file.into(), node, title, kind: known };
        let mut templates = Vec::new();
        find_templates(node, &mut templates);
        match kind {
            "PodDisruptionBudget" => self.budgets.extend(Budget::deserialize(node.to_json()).ok()),
            "Namespace" => self.namespaces.extend(Object::deserialize(node.to_json()).ok()),
            _ if known != Kind::Pod => self.check_outside_templates(&manifest, &templates),
            _ => templates = vec![node],
        }
        templates.into_iter().for_each(|template| self.check_template(&manifest, template));
    }

    /// The number of pod templates, and the findings by file and line.
    pub fn finish(mut self) -> (usize, Vec<Finding>) {
        let warnings: Vec<_> = self.templates.iter().flat_map(|template| self.outlook(template)).collect();
        self.findings.extend(warnings);
        self.findings.sort_by_key(|finding| (finding.place.file.clone(), finding.place.line));
        (self.templates.len(), self.findings)
    }

    fn check_template(&mut self, manifest: &Manifest, template: &Node) {
        let [annotations, labels] = ["annotations", "labels"].map(|name| metadata_entries(template, name));
        let texts = |entries: &[(Node, Node)]| -> Labels {
            let text = |node: &Node| node.text().unwrap_or_default().to_owned();
            entries.iter().map(|(key, value)| (text(key), text(value))).collect()
        };
        let line_of = |entries: &[(Node, Node)], name: &str| {
            entries.iter().rfind(|(key, _)| key.text() == Some(name)).map(|(key, _)| key.line)
        };
        let metadata = ObjectMeta {
            namespace: Some(text_at(manifest.node, &["metadata", "namespace"]).to_owned()),
            annotations: Some(texts(annotations)),
            labels: Some(texts(labels)),
            creation_timestamp: Some(Time(self.now)),
            ..ObjectMeta::default()
        };
        let pod = Object::from(metadata);
        let problems = Stated::read(pod.annotations(), pod.labels(), self.now, manifest.kind != Kind::Pod).problems;
        let mut unquoted: Vec<_> = annotations
            .iter()
            .filter(|(key, value)| is_ours(key) && value.text().is_some() && !value.to_json().is_string())
            .collect();
        for problem in problems {
            let line =
                line_of(if problem.is_label { labels } else { annotations }, &problem.key).unwrap_or(template.line);
            let also = unquoted.extract_if(.., |(key, _)| key.line == line).count() > 0;
            let also =
                if also { " (and without quotes it is not text, so Kubernetes rejects the manifest)" } else { "" };
            self.error(manifest, line, &format!("{}{also}", problem.message));
        }
        for (key, value) in unquoted {
            let (name, value) = (key.text().unwrap_or_default(), quote(value.text().unwrap_or_default()));
            self.error(
                manifest,
                key.line,
                &format!("{name} is not text, so Kubernetes rejects the manifest; write {value} in quotes"),
            );
        }
        let line = line_of(annotations, LIFETIME).or(line_of(annotations, STRATEGY)).unwrap_or(template.line);
        self.templates.push(Template {
            place: Place { file: manifest.file.clone(), line },
            title: manifest.title.clone(),
            kind: manifest.kind,
            owner: Kind::OWNERS
                .contains(&manifest.kind)
                .then(|| OwnerObject::deserialize(manifest.node.to_json()).ok())
                .flatten(),
            pod,
        });
    }

    /// Only pods are read, so our keys on the workload itself, or on a CronJob's Job, do nothing.
    fn check_outside_templates(&mut self, manifest: &Manifest, templates: &[&Node]) {
        if templates.is_empty() && manifest.kind == Kind::Unknown {
            return;
        }
        let on_pods = |meant| {
            templates.iter().any(|template| {
                metadata_entries(template, "annotations").iter().any(|(key, _)| key.text() == Some(meant))
            })
        };
        let job = manifest.node.get("spec").and_then(|spec| spec.get("jobTemplate"));
        let home = if job.is_some() { "spec.jobTemplate.spec.template" } else { "spec.template" };
        let home = if manifest.kind == Kind::Unknown {
            "the pod template's metadata.annotations".to_owned()
        } else {
            format!("{home}.metadata.annotations")
        };
        for holder in std::iter::once(manifest.node).chain(job) {
            for (key, _) in ["annotations", "labels"].into_iter().flat_map(|name| metadata_entries(holder, name)) {
                let written = key.text().unwrap_or_default();
                if let Some(meant) = meant_key(written).filter(|meant| !on_pods(meant)) {
                    let message = format!(
                        "{} stands on the workload, where it has no effect; write {meant} under {home}",
                        quote(written)
                    );
                    self.error(manifest, key.line, &message);
                }
            }
        }
    }

    fn error(&mut self, manifest: &Manifest, line: usize, message: &str) {
        let place = Place { file: manifest.file.clone(), line };
        self.findings.push(Finding {
            place,
            severity: Severity::Error,
            message: format!("{}: {message}", manifest.title),
        });
    }
}

fn is_ours(key: &Node) -> bool {
    key.text().is_some_and(|key| KEYS.contains(&key))
}

fn text_at<'a>(node: &'a Node, path: &[&str]) -> &'a str {
    path.iter().try_fold(node, |node, key| node.get(key)).and_then(Node::text).unwrap_or_default()
}

fn metadata_entries<'a>(node: &'a Node, name: &str) -> &'a [(Node, Node)] {
    node.get("metadata").and_then(|metadata| metadata.get(name)).map_or(&[], Node::entries)
}

/// In any kind, a pod template is a map whose `spec` lists containers. A patch may give only its metadata.
fn find_templates<'a>(node: &'a Node, found: &mut Vec<&'a Node>) {
    let named = node.entries().iter().map(|(key, value)| (key.text(), value));
    for (name, child) in named.chain(node.items().iter().map(|item| (None, item))) {
        let has_containers =
            child.get("spec").and_then(|spec| spec.get("containers")).is_some_and(|list| !list.items().is_empty());
        let before = found.len();
        if !has_containers {
            find_templates(child, found);
        }
        let is_partial = found.len() == before
            && matches!(name, Some("template" | "podTemplate"))
            && !metadata_entries(child, "annotations").is_empty();
        if has_containers || is_partial {
            found.push(child);
        }
    }
}

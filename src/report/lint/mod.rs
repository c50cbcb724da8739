//! Checks manifests by the controller's own rules, before they reach a cluster.

mod finding;
mod outlook;
#[cfg(test)]
mod tests;

use std::{rc::Rc, time::Duration};

use finding::{Finding, Place, Severity};
pub use finding::{errors, text};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use outlook::{Outlook, Template};
use serde::Deserialize;

use crate::decision::Pace;
use crate::lifetime::Rules;
use crate::lifetime::annotations::{CERTIFICATE, CERTIFICATE_EXPIRY, KEYS, LIFETIME, STRATEGY, Stated, meant_key};
use crate::objects::{Budget, Labels, Object};
use crate::owners::{BARE_POD, Kind, OwnerObject, UNKNOWN};
use crate::text::{printable, quote};
use crate::user_file::Node;

pub struct Linter<'a> {
    outlook: Outlook<'a>,
    findings: Vec<Finding>,
}

struct Manifest<'a> {
    file: Rc<str>,
    node: &'a Node,
    title: String,
    kind: Kind,
}

impl<'a> Linter<'a> {
    pub fn new(rules: &'a Rules, pace: Pace, cert_ttl: Option<Duration>, now: Timestamp) -> Self {
        let (templates, budgets, namespaces) = Default::default();
        Self { outlook: Outlook { rules, pace, cert_ttl, now, templates, budgets, namespaces }, findings: Vec::new() }
    }

    pub fn add(&mut self, file: &str, node: &Node) {
        let kind = text_at(node, &["kind"]);
        if kind.ends_with("List") || kind.is_empty() {
            return node.get("items").unwrap_or(node).items().iter().for_each(|item| self.add(file, item));
        }
        let title = printable(&format!("{kind}/{}", text_at(node, &["metadata", "name"])), 200);
        let known = match (text_at(node, &["apiVersion"]), kind) {
            ("v1", "Pod") => BARE_POD,
            (version, "CronJob") => Kind::of(version, "Job"),
            (version, kind) => Kind::of(version, kind),
        };
        let manifest = Manifest { file: file.into(), node, title, kind: known };
        let mut templates = Vec::new();
        find_templates(node, &mut templates);
        match kind {
            "PodDisruptionBudget" => self.outlook.budgets.extend(Budget::deserialize(node.to_json()).ok()),
            "Namespace" => self.outlook.namespaces.extend(Object::deserialize(node.to_json()).ok()),
            _ if known != BARE_POD => self.check_outside_templates(&manifest, &templates),
            _ => templates = vec![node],
        }
        templates.into_iter().for_each(|template| self.check_template(&manifest, template));
    }

    /// The number of pod templates, and the findings by file and line.
    pub fn finish(mut self) -> (usize, Vec<Finding>) {
        self.findings.extend(self.outlook.templates.iter().flat_map(|template| self.outlook.warnings(template)));
        self.findings.sort_by_key(|finding| (finding.place.file.clone(), finding.place.line));
        (self.outlook.templates.len(), self.findings)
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
            owner_references: (manifest.kind != BARE_POD).then(|| vec![controller(manifest)]),
            creation_timestamp: Some(Time(self.outlook.now)),
            ..ObjectMeta::default()
        };
        let pod = Object::from(metadata);
        let Stated { problems, certificate, .. } =
            Stated::read(pod.annotations(), pod.labels(), self.outlook.now, manifest.kind != BARE_POD);
        // A webhook may add the container, so a manifest that lacks it is only doubtful.
        let spec = template.get("spec").and_then(|spec| PodSpec::deserialize(spec.to_json()).ok());
        if let Some((source, spec)) = certificate.zip(spec.filter(|spec| !spec.containers.is_empty()))
            && let (Err(why), Some(line)) = (source.locate(&spec), line_of(annotations, CERTIFICATE))
        {
            self.note(manifest, line, Severity::Warning, &format!("the certificate at {source} cannot be read: {why}"));
        }
        if let Some(line) = line_of(annotations, CERTIFICATE_EXPIRY) {
            self.error(manifest, line, &format!("{CERTIFICATE_EXPIRY} is for pod-reaper to write; remove it"));
        }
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
            let message = format!("{name} is not text, so Kubernetes rejects the manifest; write {value} in quotes");
            self.error(manifest, key.line, &message);
        }
        let line = line_of(annotations, LIFETIME).or(line_of(annotations, STRATEGY)).unwrap_or(template.line);
        self.outlook.templates.push(Template {
            place: Place { file: manifest.file.clone(), line },
            title: manifest.title.clone(),
            kind: manifest.kind,
            owner: manifest.kind.resource.and_then(|_| OwnerObject::deserialize(manifest.node.to_json()).ok()),
            pod,
        });
    }

    /// Only pods are read, so our keys on the workload itself, or on a CronJob's Job, do nothing.
    fn check_outside_templates(&mut self, manifest: &Manifest, templates: &[&Node]) {
        if templates.is_empty() && manifest.kind == UNKNOWN {
            return;
        }
        let on_pods = |meant| {
            templates.iter().any(|template| {
                metadata_entries(template, "annotations").iter().any(|(key, _)| key.text() == Some(meant))
            })
        };
        let job = manifest.node.get("spec").and_then(|spec| spec.get("jobTemplate"));
        let home = if job.is_some() { "spec.jobTemplate.spec.template" } else { "spec.template" };
        let home = if manifest.kind == UNKNOWN { "the pod template's ".to_owned() } else { format!("{home}.") };
        for holder in std::iter::once(manifest.node).chain(job) {
            for (key, _) in ["annotations", "labels"].into_iter().flat_map(|name| metadata_entries(holder, name)) {
                let written = key.text().unwrap_or_default();
                if let Some(meant) = meant_key(written).filter(|meant| !on_pods(meant)) {
                    let message = format!(
                        "{} stands on the workload, where it has no effect; write {meant} under {home}metadata.annotations",
                        quote(written)
                    );
                    self.error(manifest, key.line, &message);
                }
            }
        }
    }

    fn error(&mut self, manifest: &Manifest, line: usize, message: &str) {
        self.note(manifest, line, Severity::Error, message);
    }

    fn note(&mut self, manifest: &Manifest, line: usize, severity: Severity, message: &str) {
        let place = Place { file: manifest.file.clone(), line };
        let message = format!("{}: {message}", manifest.title);
        self.findings.push(Finding { place, severity, message });
    }
}

/// For a policy's `ownerKinds`.
fn controller(manifest: &Manifest) -> OwnerReference {
    let kind = if manifest.kind == UNKNOWN { text_at(manifest.node, &["kind"]) } else { manifest.kind.name };
    OwnerReference { kind: kind.to_owned(), controller: Some(true), ..OwnerReference::default() }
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

//! Checks manifests by the controller's own rules, before they reach a cluster.

mod coverage;
mod finding;
mod manifest;
mod outlook;
#[cfg(test)]
mod tests;
mod windows;

use std::{collections::BTreeMap, time::Duration};

use finding::{Finding, Place, Report, Rule};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use manifest::{Manifest, PodPart, text_at};
use outlook::{Outlook, Template};
use serde::Deserialize;

use crate::decision::Pace;
use crate::lifetime::Rules;
use crate::lifetime::annotations::{
    CERTIFICATE, CERTIFICATE_EXPIRY, KEYS, LIFETIME, STRATEGY, Stated, glued_key,
};
use crate::objects::{Budget, Labels, Object, containers::Containers};
use crate::owners::{BARE_POD, OwnerObject, UNKNOWN};
use crate::text::quote;
use crate::user_file::Node;

pub struct Linter<'a> {
    outlook: Outlook<'a>,
    documents: usize,
    findings: Vec<Finding>,
}

impl<'a> Linter<'a> {
    pub fn new(rules: &'a Rules, pace: Pace, cert_ttl: Option<Duration>, now: Timestamp) -> Self {
        let (templates, budgets, namespaces, least_replicas) = Default::default();
        let outlook = Outlook {
            rules,
            pace,
            cert_ttl,
            now,
            templates,
            budgets,
            namespaces,
            least_replicas,
        };
        Self {
            outlook,
            documents: 0,
            findings: Vec::new(),
        }
    }

    pub fn add(&mut self, file: &str, node: &Node) {
        self.add_as(file, node, ("", ""));
    }

    /// `unreadable` has the file, the line and the problem.
    pub fn finish(mut self, unreadable: &[(String, usize, String)]) -> Report {
        self.outlook.allow_for_autoscalers();
        self.findings.extend(self.outlook.findings());
        self.findings
            .extend(unreadable.iter().map(|(file, line, problem)| Finding {
                place: Place {
                    file: file.as_str().into(),
                    line: *line,
                },
                rule: Rule::Unreadable,
                message: format!("{file} {problem}"),
            }));
        self.findings
            .sort_by(|a, b| (&a.place.file, a.place.line).cmp(&(&b.place.file, b.place.line)));
        Report {
            documents: self.documents,
            templates: self.outlook.templates.len(),
            findings: self.findings,
        }
    }

    /// The items of a typed list, such as a `PodList`, have its version and kind.
    fn add_as(&mut self, file: &str, node: &Node, listed_as: (&str, &str)) {
        let [version, kind] = ["apiVersion", "kind"].map(|key| text_at(node, &[key]));
        let (version, kind) = if kind.is_empty() {
            listed_as
        } else {
            (version, kind)
        };
        if let Some(items) = node
            .get("items")
            .filter(|_| kind.ends_with("List") || kind.is_empty())
        {
            return items.items().iter().for_each(|item| {
                self.add_as(file, item, (version, kind.trim_end_matches("List")))
            });
        }
        node.items().iter().for_each(|item| self.add(file, item));
        self.documents += usize::from(!node.entries().is_empty());
        let namespace = text_at(node, &["metadata", "namespace"]);
        match kind {
            "" => {}
            "PodDisruptionBudget" => self
                .outlook
                .budgets
                .extend(Budget::deserialize(node.to_json()).ok()),
            "Namespace" => self.outlook.namespaces.extend(
                Object::deserialize(node.to_json())
                    .ok()
                    .map(|it| (it.name().to_owned(), it)),
            ),
            "HorizontalPodAutoscaler" => {
                let [kind, name] =
                    ["kind", "name"].map(|key| text_at(node, &["spec", "scaleTargetRef", key]));
                let least = text_at(node, &["spec", "minReplicas"]).parse().unwrap_or(1);
                self.outlook
                    .least_replicas
                    .insert((namespace.to_owned(), format!("{kind}/{name}")), least);
            }
            _ => {
                let (manifest, before) = (
                    Manifest::new(file.into(), node, version, kind),
                    self.findings.len(),
                );
                self.findings.extend(manifest.strays());
                manifest
                    .pods
                    .iter()
                    .for_each(|part| self.check_pod(&manifest, part, before));
            }
        }
    }

    /// The manifest's findings so far begin at `first_finding`.
    fn check_pod(&mut self, manifest: &Manifest, part: &PodPart, first_finding: usize) {
        let [annotations, labels] = ["annotations", "labels"].map(|name| part.entries(name));
        let texts = |entries: &BTreeMap<&str, &(Node, Node)>| -> Labels {
            entries
                .iter()
                .map(|(key, (_, value))| {
                    (
                        (*key).to_owned(),
                        value.text().unwrap_or_default().to_owned(),
                    )
                })
                .collect()
        };
        // For a policy's `ownerKinds`.
        let kind = if manifest.kind == UNKNOWN {
            manifest.kind_name
        } else {
            manifest.kind.name
        };
        let controller = OwnerReference {
            kind: kind.to_owned(),
            controller: Some(true),
            ..OwnerReference::default()
        };
        let pod = Object::from(ObjectMeta {
            namespace: Some(text_at(manifest.node, &["metadata", "namespace"]).to_owned()),
            annotations: Some(texts(&annotations)),
            labels: Some(texts(&labels)),
            owner_references: (manifest.kind != BARE_POD).then(|| vec![controller]),
            creation_timestamp: Some(Time(self.outlook.now)),
            ..ObjectMeta::default()
        });
        let stated = Stated::read(
            pod.annotations(),
            pod.labels(),
            self.outlook.now,
            manifest.kind != BARE_POD,
        );
        let line_of = |name: &str| annotations.get(name).map(|(key, _)| key.line);
        let is_unquoted = |value: &Node| value.text().is_some() && !value.to_json().is_string();
        for problem in &stated.problems {
            let entry = if problem.is_label {
                &labels
            } else {
                &annotations
            }
            .get(&*problem.key);
            let is_ours = !problem.is_label && KEYS.contains(&&*problem.key);
            let also = entry.filter(|(_, value)| is_ours && is_unquoted(value));
            let also = also.map_or(
                "",
                |_| " (and without quotes it is not text, so Kubernetes rejects the manifest)",
            );
            let (line, rule) = (
                entry.map_or(part.line, |(key, _)| key.line),
                if is_ours {
                    Rule::InvalidValue
                } else {
                    Rule::MisplacedKey
                },
            );
            self.findings
                .push(manifest.finding(line, rule, &format!("{}{also}", problem.message)));
        }
        for (name, (key, value)) in annotations
            .iter()
            .filter(|(name, _)| stated.problems.iter().all(|it| it.key != **name))
        {
            let (rule, message) = match KEYS.contains(name) {
                _ if *name == CERTIFICATE_EXPIRY => (
                    Rule::MisplacedKey,
                    format!("{name} is for pod-reaper to write; remove it"),
                ),
                true if is_unquoted(value) => {
                    let value = quote(value.text().unwrap_or_default());
                    (
                        Rule::InvalidValue,
                        format!(
                            "{name} is not text, so Kubernetes rejects the manifest; write {value} in quotes"
                        ),
                    )
                }
                false if name.starts_with("pod-reaper/") || glued_key(name).is_some() => {
                    let known: Vec<_> = KEYS
                        .into_iter()
                        .filter(|key| *key != CERTIFICATE_EXPIRY)
                        .collect();
                    (
                        Rule::UnknownKey,
                        format!(
                            "{} has no effect; the keys are {}",
                            quote(name),
                            known.join(", ")
                        ),
                    )
                }
                _ => continue,
            };
            self.findings
                .push(manifest.finding(key.line, rule, &message));
        }
        // A webhook may add the container, so a manifest that lacks it is only doubtful.
        if let Some((source, line)) = stated.certificate.zip(line_of(CERTIFICATE))
            && let Some(spec) = part
                .spec
                .and_then(|spec| Containers::deserialize(spec.to_json()).ok())
            && let Some(why) = source
                .locate(&spec)
                .err()
                .filter(|_| !spec.containers.is_empty())
        {
            let message = format!("the certificate at {source} cannot be read: {why}");
            self.findings
                .push(manifest.finding(line, Rule::CertificateSource, &message));
        }
        self.outlook.templates.push(Template {
            place: Place {
                file: manifest.file.clone(),
                line: line_of(LIFETIME).or(line_of(STRATEGY)).unwrap_or(part.line),
            },
            title: manifest.title(),
            kind: manifest.kind,
            owner: manifest
                .kind
                .resource
                .and_then(|_| OwnerObject::deserialize(manifest.node.to_json()).ok()),
            has_errors: self.findings[first_finding..]
                .iter()
                .any(|finding| finding.rule.is_error()),
            pod,
        });
    }
}

//! One object of the input, as kubectl would send it, and the places in it that become pods.

use std::{collections::BTreeMap, rc::Rc};

use super::finding::{Finding, Place, Rule};
use crate::lifetime::annotations::{glued_key, meant_key};
use crate::owners::{BARE_POD, Kind, UNKNOWN};
use crate::text::{printable, quote};
use crate::user_file::Node;

pub struct Manifest<'a> {
    pub file: Rc<str>,
    pub node: &'a Node,
    /// As it is written, which for a `CronJob` is not `kind`.
    pub kind_name: &'a str,
    pub kind: Kind,
    pub pods: Vec<PodPart<'a>>,
}

/// A pod template, or the metadata that an operator passes on to its pods.
#[derive(Clone, Copy)]
pub struct PodPart<'a> {
    pub line: usize,
    pub metadata: Option<&'a Node>,
    pub spec: Option<&'a Node>,
}

impl<'a> PodPart<'a> {
    fn of(template: &'a Node) -> Self {
        Self {
            line: template.line,
            metadata: template.get("metadata"),
            spec: template.get("spec"),
        }
    }

    /// Its `annotations` or its `labels`.
    pub fn entries(&self, name: &str) -> BTreeMap<&'a str, &'a (Node, Node)> {
        self.metadata
            .and_then(|metadata| metadata.get(name))
            .map(Node::effective)
            .unwrap_or_default()
    }
}

impl<'a> Manifest<'a> {
    pub fn new(file: Rc<str>, node: &'a Node, api_version: &str, kind_name: &'a str) -> Self {
        let kind = match (api_version, kind_name) {
            ("v1", "Pod") => BARE_POD,
            (version, "CronJob") => Kind::of(version, "Job"),
            (version, kind) => Kind::of(version, kind),
        };
        let mut pods = Vec::new();
        if kind == BARE_POD {
            pods.push(PodPart::of(node));
        } else {
            find_pods(node, None, &mut pods);
        }
        Self {
            file,
            node,
            kind_name,
            kind,
            pods,
        }
    }

    pub fn title(&self) -> String {
        printable(
            &format!(
                "{}/{}",
                self.kind_name,
                text_at(self.node, &["metadata", "name"])
            ),
            200,
        )
    }

    pub fn finding(&self, line: usize, rule: Rule, message: &str) -> Finding {
        Finding {
            place: Place {
                file: self.file.clone(),
                line,
            },
            rule,
            message: format!("{}: {message}", self.title()),
        }
    }

    /// Our keys anywhere but in a pod's annotations or labels. Beside the right annotation they do no harm.
    pub fn strays(&self) -> Vec<Finding> {
        if self.pods.is_empty() && self.kind == UNKNOWN {
            return Vec::new();
        }
        let [annotations, labels] = ["annotations", "labels"].map(|name| {
            self.pods
                .iter()
                .flat_map(|pod| pod.entries(name))
                .collect::<Vec<_>>()
        });
        let is_judged = |key: &Node| {
            annotations
                .iter()
                .chain(&labels)
                .any(|(name, (own, _))| own.line == key.line && key.text() == Some(name))
        };
        let home = match self.kind_name {
            _ if self.kind == BARE_POD => "",
            _ if self.kind == UNKNOWN => "the pod template's ",
            "CronJob" => "spec.jobTemplate.spec.template.",
            _ => "spec.template.",
        };
        let mut mentions = Vec::new();
        find_mentions(self.node, &mut mentions);
        mentions.retain(|(node, meant)| {
            !is_judged(node) && annotations.iter().all(|(name, _)| name != meant)
        });
        let stray = |(node, meant): (&Node, &str)| {
            let written = quote(node.text().unwrap_or_default());
            let causes = "check its indent, the space after its colon, and that no later block overwrites it";
            let message = format!(
                "{written} does not reach the pod; write {meant} under {home}metadata.annotations, and {causes}"
            );
            self.finding(node.line, Rule::MisplacedKey, &message)
        };
        mentions.into_iter().map(stray).collect()
    }
}

pub fn text_at<'a>(node: &'a Node, path: &[&str]) -> &'a str {
    path.iter()
        .try_fold(node, |node, key| node.get(key))
        .and_then(Node::text)
        .unwrap_or_default()
}

fn find_mentions<'a>(node: &'a Node, found: &mut Vec<(&'a Node, &'static str)>) {
    found.extend(node.text().and_then(glued_key).map(|meant| (node, meant)));
    for (key, value) in node.entries() {
        found.extend(
            key.text()
                .and_then(|text| glued_key(text).or(meant_key(text)))
                .map(|meant| (key, meant)),
        );
        find_mentions(value, found);
    }
    node.items()
        .iter()
        .for_each(|item| find_mentions(item, found));
}

/// In any kind, a pod template is a map whose `spec` lists containers. A patch may give only its metadata.
fn find_pods<'a>(node: &'a Node, own_name: Option<&str>, found: &mut Vec<PodPart<'a>>) {
    let named = node
        .effective()
        .into_iter()
        .map(|(key, (_, value))| (Some(key), value));
    for (name, child) in named.chain(node.items().iter().map(|item| (None, item))) {
        let (part, before) = (PodPart::of(child), found.len());
        if matches!(name, Some("podMetadata" | "inheritedMetadata")) {
            found.push(PodPart {
                metadata: Some(child),
                spec: None,
                ..part
            });
        } else if part
            .spec
            .and_then(|spec| spec.get("containers"))
            .is_some_and(|list| !list.items().is_empty())
        {
            found.push(part);
        } else {
            find_pods(child, name, found);
            let is_template = matches!(
                (own_name, name),
                (_, Some("template" | "podTemplate")) | (Some("template"), Some("pod"))
            );
            found.extend(Some(part).filter(|_| {
                is_template && found.len() == before && !part.entries("annotations").is_empty()
            }));
        }
    }
}

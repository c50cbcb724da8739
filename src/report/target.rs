//! A pod or a workload, named as kubectl names them.

use crate::decision::{Pod, Workload};
use crate::text::is_object_name;

const SHORT_NAMES: [(&str, &str); 6] = [
    ("po", "pod"),
    ("deploy", "deployment"),
    ("sts", "statefulset"),
    ("ds", "daemonset"),
    ("rs", "replicaset"),
    ("rc", "replicationcontroller"),
];

#[derive(Debug, Clone)]
pub struct Target {
    /// In lower case, and perhaps plural.
    kind: String,
    name: String,
}

impl Target {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').unwrap_or(("pod", text));
        let kind = kind.split('.').next().unwrap_or_default().to_lowercase();
        let kind = SHORT_NAMES
            .iter()
            .find(|(short, _)| *short == kind)
            .map_or(kind.clone(), |(_, long)| (*long).into());
        let is_sound = is_object_name(&kind) && is_object_name(name);
        is_sound
            .then(|| Self {
                kind,
                name: name.to_owned(),
            })
            .ok_or("write a pod's name, or KIND/NAME as in deploy/web".into())
    }

    pub fn includes(&self, workload: &Workload, pod: &Pod) -> bool {
        let is = |kind: &str, name: &str| {
            let rest = self.kind.strip_prefix(&kind.to_lowercase());
            name == self.name && matches!(rest, Some("" | "s" | "es"))
        };
        let above = workload.operated.iter().map(|operated| &operated.resource);
        is("Pod", &pod.name)
            || above
                .chain([&workload.reference])
                .any(|owner| is(&owner.kind, &owner.name))
            || workload
                .children
                .iter()
                .any(|(key, _)| is(key.kind.name, &key.name) && pod.name.starts_with(&*key.name))
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.kind, self.name)
    }
}

//! A pod or a workload, named as kubectl names them.

use crate::decision::{Pod, Workload};
use crate::owners::Kind;
use crate::text::is_object_name;

#[derive(Debug, Clone)]
pub struct Target {
    /// In lower case, and perhaps plural.
    kind: String,
    name: String,
}

impl Target {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').unwrap_or(("pod", text));
        // The group, as in `deployments.apps`, is left out.
        let mut kind = kind.split('.').next().unwrap_or_default().to_lowercase();
        if let Some(known) = Kind::with_short_name(&kind) {
            kind = known.name.to_lowercase();
        }
        if !is_object_name(&kind) || !is_object_name(name) {
            return Err("write a pod's name, or KIND/NAME as in deploy/web".to_owned());
        }
        Ok(Self {
            kind,
            name: name.to_owned(),
        })
    }

    pub fn includes(&self, workload: &Workload, pod: &Pod) -> bool {
        let above = workload.operated.iter().map(|operated| &operated.resource);
        let mut owners = above.chain([&workload.reference]);
        let children = workload.children.iter().map(|(key, _)| key);
        let mut parents_of_pod = children.filter(|key| pod.name.starts_with(&*key.name));
        self.is("Pod", &pod.name)
            || owners.any(|owner| self.is(&owner.kind, &owner.name))
            || parents_of_pod.any(|key| self.is(key.kind.name, &key.name))
    }

    /// Whether it is the workload that reports show as `Kind/name`.
    pub fn is_shown_as(&self, workload: &str) -> bool {
        let parts = workload.split_once('/');
        parts.is_some_and(|(kind, name)| self.is(kind, name))
    }

    fn is(&self, kind: &str, name: &str) -> bool {
        let plural_ending = self.kind.strip_prefix(&kind.to_lowercase());
        name == self.name && matches!(plural_ending, Some("" | "s" | "es"))
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.kind, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubectls_short_names_stand_for_their_kinds() {
        for (short, long) in [
            ("po", "pod"),
            ("deploy", "deployment"),
            ("sts", "statefulset"),
            ("ds", "daemonset"),
            ("rs", "replicaset"),
            ("rc", "replicationcontroller"),
        ] {
            let target = Target::parse(&format!("{short}/web")).unwrap();
            assert_eq!(target.to_string(), format!("{long}/web"));
        }
    }
}

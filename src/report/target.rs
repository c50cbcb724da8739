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

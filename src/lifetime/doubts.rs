//! Policies that are valid, and probably not what was meant.

use kube::core::SelectorExt;

use super::Rules;
use super::policy::{Policy, takes_in};
use crate::objects::NO_LABELS;
use crate::text::{is_named, quote};
use crate::time::brief;

const SYSTEM: &str = "kube-system";

#[derive(Debug, Clone, PartialEq)]
pub struct Doubt {
    pub detail: String,
    pub fix: String,
}

impl Rules {
    pub fn doubts(&self) -> Vec<Doubt> {
        let mut doubts = Vec::new();
        for (position, policy) in self.policies.iter().enumerate() {
            let (name, mut earlier) = (quote(&policy.name), self.policies[..position].iter());
            let hides = |cap, earlier: &Policy| {
                earlier.max_lifetime.is_none_or(|own| own > cap) && overlap(earlier, policy)
            };
            if let Some(cap) = policy.max_lifetime.filter(|_| !policy.enforce)
                && let Some(first) = earlier.clone().find(|earlier| hides(cap, earlier))
            {
                doubts.push(Doubt {
                    detail: format!(
                        "pods that match policy {} first lose the cap of {} in policy {name}",
                        quote(&first.name),
                        brief(cap)
                    ),
                    fix: format!("add enforce: true to policy {name}"),
                });
            }
            let gives_a_deadline = policy.lifetime.or(policy.max_lifetime).is_some();
            let is_reached = policy.enforce || !earlier.any(takes_in_the_system);
            if gives_a_deadline
                && is_reached
                && takes_in_the_system(policy)
                && !policy.namespaces.iter().any(|own| own == SYSTEM)
                && self
                    .reach
                    .as_ref()
                    .unwrap_or(&self.scope)
                    .has_namespace(SYSTEM)
            {
                doubts.push(Doubt {
                    detail: format!("policy {name} takes in {SYSTEM} without naming it"),
                    fix: format!("add {SYSTEM} to excludeNamespaces, or to the policy's namespaces if that is meant"),
                });
            }
            if policy.certificate.is_some() && !self.read_certificates {
                doubts.push(Doubt {
                    detail: format!("policy {name} names a certificate, and none is read"),
                    fix: "set readCertificates: true".to_owned(),
                });
            }
        }
        doubts
    }
}

fn takes_in_the_system(policy: &Policy) -> bool {
    let labels = [("kubernetes.io/metadata.name".to_owned(), SYSTEM.to_owned())].into();
    takes_in(&policy.namespaces, SYSTEM)
        && policy.namespace_selector.matches(&labels)
        && policy.selector.matches(&NO_LABELS)
}

/// Selectors are taken to overlap, since any pod or namespace can get both labels.
fn overlap(a: &Policy, b: &Policy) -> bool {
    let share = |a: &[String], b: &[String]| {
        let within =
            |a: &[String], b: &[String]| a.is_empty() || b.iter().any(|name| is_named(a, name));
        within(a, b) || within(b, a)
    };
    share(&a.namespaces, &b.namespaces) && share(&a.owner_kinds, &b.owner_kinds)
}

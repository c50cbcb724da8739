//! An audit as the PolicyReports of the Kubernetes Policy working group, one for each namespace.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::audit::{Audit, Excepted};
use super::snapshot::Item;
use crate::text::count;
use crate::time::{Moment, brief};

impl Audit<'_> {
    /// Pods that pass share one result, which keeps a large namespace's report within etcd's limit.
    pub fn policy_reports(&self) -> Value {
        let (now, mut results) = (self.criteria.now, BTreeMap::<&str, Vec<Value>>::new());
        let result = |rule: &str, outcome: &str, message: String, pod: Option<&Item>| {
            let resources = pod.map(|item| {
                json!({
                    "apiVersion": "v1",
                    "kind": "Pod",
                    "namespace": item.namespace,
                    "name": item.pod,
                    "uid": item.uid,
                })
            });
            json!({
                "source": "pod-reaper",
                "policy": "pod-lifetime",
                "rule": rule,
                "result": outcome,
                "message": message,
                "scored": true,
                "timestamp": {"seconds": now.as_second(), "nanos": 0},
                "resources": resources.as_slice(),
            })
        };
        for entry in &self.entries {
            let message = format!(
                "It is {} old. {}",
                brief(now.after(entry.item.created)),
                entry.detail(now)
            );
            let failures = entry.findings.iter().map(|finding| {
                result(
                    &format!("{finding:?}"),
                    "fail",
                    message.trim_end().into(),
                    Some(&entry.item),
                )
            });
            results
                .entry(entry.item.namespace)
                .or_default()
                .extend(failures);
        }
        for Excepted {
            item,
            until,
            reason,
            ..
        } in &self.excepted
        {
            results.entry(item.namespace).or_default().push(result(
                "Excepted",
                "skip",
                format!("Until {until:.0}: {reason}"),
                Some(item),
            ));
        }
        for (namespace, pods) in &self.passing {
            results.entry(namespace).or_default().push(result(
                "Lifetime",
                "pass",
                format!("{} without a finding", count(*pods, "pod")),
                None,
            ));
        }
        let report = |(namespace, results): (&str, Vec<Value>)| {
            let number = |outcome| {
                (
                    outcome,
                    results
                        .iter()
                        .filter(|result| result["result"] == outcome)
                        .count(),
                )
            };
            json!({
                "apiVersion": "wgpolicyk8s.io/v1alpha2", "kind": "PolicyReport",
                "metadata": {
                    "name": "pod-reaper",
                    "namespace": namespace,
                    "labels": {"app.kubernetes.io/managed-by": "pod-reaper"},
                },
                "summary": BTreeMap::from(["pass", "fail", "warn", "error", "skip"].map(number)),
                "results": results,
            })
        };
        let items: Vec<_> = results.into_iter().map(report).collect();
        json!({"apiVersion": "v1", "kind": "List", "items": items})
    }
}

//! Whether the chart's admission policy holds the controller's account.

use serde_json::Value;

use crate::cluster::{ApiError, Collection, Connection, served_kinds};
use crate::{objects::Resource, report::check::Check};

const GROUP: &str = "admissionregistration.k8s.io/v1";
const NAME: &str = "confinement";

/// Read with the caller's permissions. It finds the policy by its condition, and does not try its rules.
pub async fn check(connection: &Connection, user: &str) -> Result<Check, ApiError> {
    let plurals = [
        "validatingadmissionpolicies",
        "validatingadmissionpolicybindings",
    ];
    let [policies, bindings] =
        plurals.map(|plural| Collection::new(connection, Resource::new(GROUP, plural), None));
    if !served_kinds(connection, GROUP)
        .await?
        .iter()
        .any(|kind| kind.name == plurals[0])
    {
        return Ok(Check::ok(
            NAME,
            "not checked: admission policies need Kubernetes 1.30".to_owned(),
        ));
    }
    if !(policies.allows("list", "").await? && bindings.allows("list", "").await?) {
        return Ok(Check::ok(
            NAME,
            "not checked: you may not list admission policies".to_owned(),
        ));
    }
    let policies: Vec<Value> = policies.list().await?;
    let bindings: Vec<Value> = bindings.list().await?;
    let condition = format!("request.userInfo.username == \"{user}\"");
    let own = policies
        .iter()
        .filter(|policy| policy["spec"]["matchConditions"][0]["expression"] == condition);
    let is_bound = |name: &&str| {
        let denies = |spec: &Value| {
            spec["validationActions"]
                .as_array()
                .is_some_and(|all| all.contains(&"Deny".into()))
        };
        bindings
            .iter()
            .any(|binding| binding["spec"]["policyName"] == *name && denies(&binding["spec"]))
    };
    let mut names = own.filter_map(|policy| policy["metadata"]["name"].as_str());
    if let Some(name) = names.find(is_bound) {
        let detail = format!("the admission policy {name} limits what the account can change");
        return Ok(Check::ok(NAME, detail));
    }
    let detail = "no admission policy holds the account, so its token can change the code of \
        workloads";
    let fix = "helm upgrade with --reuse-values --set admissionPolicy.enabled=true, or apply \
        deploy/plain/admission-policy.yaml";
    Ok(Check::warn(NAME, detail.to_owned(), fix.to_owned()))
}

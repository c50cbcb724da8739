//! The permissions that the settings need. The chart's roles grant exactly these.

use crate::cluster::{ApiError, Collection, Connection, lease::LeaseApi};
use crate::{objects::Resource, owners::Kind, report::check::Check, settings::Settings};

struct Need<'a> {
    resource: Resource<'a>,
    verbs: Vec<&'static str>,
    namespace: Option<String>,
    name: String,
}

impl<'a> Need<'a> {
    fn new(resource: Resource<'a>, verbs: &[&'static str], namespace: Option<&str>) -> Self {
        Self {
            resource,
            verbs: verbs.to_vec(),
            namespace: namespace.map(str::to_owned),
            name: String::new(),
        }
    }
}

fn needs<'a>(settings: &'a Settings, lease: &LeaseApi) -> Vec<Need<'a>> {
    let parts = settings.rules.scope.parts();
    let mut needs = Vec::new();
    for part in &parts {
        needs.extend(needs_for_workloads(settings, part.as_deref()));
    }
    if settings.rules.needs_namespace_labels() {
        needs.push(Need::new(
            Resource::NAMESPACES,
            &["get", "list", "watch"],
            None,
        ));
    }
    if settings.uses_lease() {
        let home = Some(lease.namespace.as_str());
        let verbs = ["get", "list", "watch", "create", "update"];
        needs.push(Need {
            name: lease.name.clone(),
            ..Need::new(Resource::LEASES, &verbs, home)
        });
        let covers_home = parts
            .iter()
            .any(|part| part.is_none() || part.as_deref() == home);
        if !covers_home {
            needs.push(Need::new(Resource::EVENTS, &["create"], home));
        }
    }
    needs
}

/// What is needed in one namespace of the scope, or in all of them if it is None.
fn needs_for_workloads<'a>(settings: &'a Settings, namespace: Option<&str>) -> Vec<Need<'a>> {
    let acts = !settings.dry_run;
    let mut pods = Need::new(Resource::PODS, &["get", "list", "watch"], namespace);
    if acts && settings.rules.may_force() {
        pods.verbs.push("delete");
    }
    if acts && settings.rules.read_certificates {
        pods.verbs.push("patch");
    }
    let mut needs = vec![pods];
    if acts {
        let evictions = Resource::new("v1", "pods/eviction");
        needs.push(Need::new(evictions, &["create"], namespace));
    }
    for (kind, resource) in Kind::known() {
        let mut owners = Need::new(resource, kind.verbs_to_read(), namespace);
        if acts && kind.restartable {
            owners.verbs.push("patch");
        }
        needs.push(owners);
    }
    for operator in settings.operators.iter() {
        let Some(trigger) = &operator.trigger else {
            continue;
        };
        let mut resources = Need::new(trigger.resource(), &["get"], namespace);
        if acts {
            resources.verbs.push("patch");
        }
        needs.push(resources);
    }
    needs.push(Need::new(Resource::REVISIONS, &["list"], namespace));
    needs.push(Need::new(Resource::BUDGETS, &["list"], namespace));
    if acts {
        needs.push(Need::new(Resource::EVENTS, &["create"], namespace));
    }
    needs
}

pub async fn check(
    connection: &Connection,
    settings: &Settings,
    lease: &LeaseApi,
    user: Option<&str>,
) -> Result<Vec<Check>, ApiError> {
    let mut checks = Vec::new();
    for need in needs(settings, lease) {
        let mut missing = Vec::new();
        for verb in &need.verbs {
            if !Collection::new(connection, need.resource, need.namespace.as_deref())
                .allows(verb, &need.name)
                .await?
            {
                missing.push(*verb);
            }
        }
        let place = need
            .namespace
            .as_ref()
            .map_or("all namespaces".to_owned(), |namespace| {
                format!("namespace {namespace}")
            });
        let object = format!("{} {}", need.resource, need.name);
        let what =
            |verbs: &[&str]| format!("{} {} in {place}", verbs.join(", "), object.trim_end());
        checks.push(match missing[..] {
            [] => Check::ok("permission", format!("may {}", what(&need.verbs))),
            _ => Check::fail(
                "permission",
                format!("may not {}", what(&missing)),
                grant(&need, &missing, user),
            ),
        });
    }
    Ok(checks)
}

fn grant(need: &Need, verbs: &[&str], user: Option<&str>) -> String {
    let role = format!(
        "pod-reaper-{}-{}",
        verbs.join("-"),
        need.resource.plural.replace('/', "-")
    );
    let kind = if need.namespace.is_some() {
        "role"
    } else {
        "clusterrole"
    };
    let place = need
        .namespace
        .as_ref()
        .map(|namespace| format!(" -n {namespace}"))
        .unwrap_or_default();
    let name = if need.name.is_empty() {
        String::new()
    } else {
        format!(" --resource-name={}", need.name)
    };
    let subject = match user.and_then(service_account) {
        Some((namespace, account)) => format!("--serviceaccount={namespace}:{account}"),
        None => format!("--user='{}'", user.unwrap_or("USER").replace('\'', r"'\''")),
    };
    format!(
        "kubectl create {kind} {role}{place} --verb={} --resource={}{name} && kubectl create {kind}binding {role}{place} --{kind}={role} {subject}",
        verbs.join(","),
        need.resource
    )
}

/// Its namespace and name.
pub fn service_account(user: &str) -> Option<(&str, &str)> {
    let parts = user.strip_prefix("system:serviceaccount:")?.split_once(':');
    parts.filter(|(namespace, name)| {
        crate::text::is_namespace_name(namespace) && crate::text::is_object_name(name)
    })
}

//! The permissions that the settings need. The chart's roles grant exactly these.

use crate::cluster::{ApiError, Collection, Connection, lease::LeaseApi};
use crate::{objects::Resource, owners::Kind, report::check::Check, settings::Settings};

struct Need<'a> {
    resource: Resource<'a>,
    verbs: Vec<&'static str>,
    namespace: Option<String>,
    name: String,
}

fn needs<'a>(settings: &'a Settings, lease: &LeaseApi) -> Vec<Need<'a>> {
    let acts = !settings.dry_run;
    let when = |condition: bool, verb: &'static str| if condition { verb } else { "" };
    let mut needs = Vec::new();
    let mut add = |resource, verbs: &[&'static str], namespace: Option<&str>, name: &str| {
        let verbs: Vec<_> = verbs
            .iter()
            .copied()
            .filter(|verb| !verb.is_empty())
            .collect();
        if !verbs.is_empty() {
            needs.push(Need {
                resource,
                verbs,
                namespace: namespace.map(str::to_owned),
                name: name.to_owned(),
            });
        }
    };
    let parts = settings.rules.scope.parts();
    for namespace in parts.iter().map(Option::as_deref) {
        let delete = when(acts && settings.rules.may_force(), "delete");
        let record = when(acts && settings.rules.read_certificates, "patch");
        add(
            Resource::PODS,
            &["get", "list", "watch", delete, record],
            namespace,
            "",
        );
        add(
            Resource::new("v1", "pods/eviction"),
            &[when(acts, "create")],
            namespace,
            "",
        );
        for (kind, resource) in Kind::known() {
            let is_child = Kind::known().any(|(parent, _)| parent.child == Some(kind.name));
            add(
                resource,
                &[
                    "get",
                    when(is_child, "list"),
                    when(acts && kind.restartable, "patch"),
                ],
                namespace,
                "",
            );
        }
        for trigger in settings
            .operators
            .iter()
            .filter_map(|operator| operator.trigger.as_ref())
        {
            add(
                trigger.resource(),
                &["get", when(acts, "patch")],
                namespace,
                "",
            );
        }
        add(Resource::REVISIONS, &["list"], namespace, "");
        add(Resource::BUDGETS, &["list"], namespace, "");
        add(Resource::EVENTS, &[when(acts, "create")], namespace, "");
    }
    if settings.rules.needs_namespace_labels() {
        add(Resource::NAMESPACES, &["get", "list", "watch"], None, "");
    }
    if settings.uses_lease() {
        add(
            Resource::LEASES,
            &["get", "list", "watch", "create", "update"],
            Some(&lease.namespace),
            &lease.name,
        );
        let covered = parts
            .iter()
            .any(|part| part.as_ref().is_none_or(|name| *name == lease.namespace));
        add(
            Resource::EVENTS,
            &[when(!covered, "create")],
            Some(&lease.namespace),
            "",
        );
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

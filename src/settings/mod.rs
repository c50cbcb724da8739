//! From flags, variables and a file to checked settings.

mod calendar;
mod catalog;
mod file;
mod given;
mod owners;
mod policies;
mod sources;
#[cfg(test)]
mod tests;
pub mod values;

use std::{collections::BTreeMap, net::SocketAddr, num::NonZeroU32, path::PathBuf, sync::Arc};

pub use catalog::flags;
use clap::ArgMatches;
use file::SettingsFile;
pub use given::Origin;
use given::SettingsError;
use jiff::Timestamp;
use sources::Sources;
pub use values::LogFormat;

use crate::engine::{Config, Limits, MAX_IN_FLIGHT, MAX_STALLED, Mode};
use crate::lifetime::{Doubt, Rules, Scope};
use crate::owners::Operator;
use crate::{decision::Pace, election::HolderPod, election::Timings};

/// A namespace that is named takes nine requests.
const COMMAND_QPS: NonZeroU32 = NonZeroU32::new(200).unwrap();

#[derive(Debug, Clone)]
pub struct Settings {
    pub access: Access,
    /// The namespace and name of the release whose settings a command should take.
    pub installation: Option<(String, String)>,
    /// Otherwise that is the default.
    pub is_installation_named: bool,
    pub rules: Arc<Rules>,
    pub operators: Arc<[Operator]>,
    pub limits: Limits,
    pub api_qps: NonZeroU32,
    /// For the commands that read once, which a person waits for.
    pub command_qps: NonZeroU32,
    pub election: Election,
    pub once: bool,
    pub dry_run: bool,
    pub http_addr: SocketAddr,
    pub log_level: tracing::Level,
    pub log_format: LogFormat,
    /// What is valid, and probably not meant.
    pub doubts: Vec<Doubt>,
    /// Every setting as it was given, for the evidence of `audit`.
    pub record: serde_json::Value,
}

#[derive(Debug, Clone)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub in_cluster: Option<bool>,
}

#[derive(Debug, Clone)]
pub struct Election {
    pub enabled: bool,
    pub timings: Timings,
    pub lease_name: String,
    /// Otherwise that is the default.
    pub is_lease_named: bool,
    pub lease_namespace: Option<String>,
    pub identity: String,
    /// The pod that this process runs in, if it is told.
    pub pod: Option<HolderPod>,
}

impl Settings {
    pub fn load(
        flags: &ArgMatches,
        variables: BTreeMap<String, String>,
    ) -> Result<Self, SettingsError> {
        Self::load_over(None, flags, variables)
    }

    /// `installed` stands in for the file of `--config`.
    pub fn load_over(
        installed: Option<Origin>,
        flags: &ArgMatches,
        variables: BTreeMap<String, String>,
    ) -> Result<Self, SettingsError> {
        let sources = Sources::new(flags, variables, installed)?;
        let text = |name| {
            sources
                .optional(name, values::text)
                .map(|text| text.filter(|text| !text.is_empty()))
        };
        let api_qps = sources.get("api-qps", |text| values::number(text, 10_000))?;
        let mut settings = Self {
            access: Access {
                kubeconfig: text("kubeconfig")?.map(PathBuf::from),
                context: text("context")?,
                in_cluster: sources
                    .variable("REMOTE_EXEC")
                    .map(|given| given.parse(values::switch))
                    .transpose()?,
            },
            installation: sources
                .get("installation", values::installation)?
                .filter(|_| sources.file.origin.path.is_empty()),
            is_installation_named: sources.is_given("installation"),
            doubts: Vec::new(),
            rules: Arc::new(rules(&sources)?),
            operators: owners::read(
                &sources.file.origin,
                sources.file.content.owners.as_deref().unwrap_or_default(),
            )?
            .into(),
            limits: limits(&sources)?,
            api_qps,
            command_qps: if sources.is_given("api-qps") {
                api_qps
            } else {
                COMMAND_QPS
            },
            election: election(&sources)?,
            once: sources.get("once", values::switch)?,
            dry_run: sources.get("dry-run", values::switch)?,
            http_addr: sources.get("http-addr", values::address)?,
            log_level: sources.get("log-level", values::log_level)?,
            log_format: sources.get("log-format", values::log_format)?,
            record: serde_json::json!(sources.used.take()),
        };
        for (key, list) in sources.file.json.as_object().into_iter().flatten() {
            if list[0].is_object() || key == "policies" {
                settings.record[key] = list.clone();
            }
        }
        settings.doubts = settings.rules.doubts();
        if sources
            .file
            .json
            .get("namespaces")
            .is_some_and(serde_json::Value::is_null)
            && settings.rules.scope.namespaces.is_empty()
        {
            let detail = format!(
                "namespaces has no value in {}, so every namespace is covered",
                sources.file.origin.path
            );
            settings.doubts.push(Doubt {
                detail,
                fix: "write namespaces: all, or a list".to_owned(),
            });
        }
        Ok(settings)
    }

    pub fn engine(&self, mode: Mode) -> Config {
        let renew_deadline = self.election.timings.renew_deadline;
        Config {
            rules: self.rules.clone(),
            operators: self.operators.clone(),
            limits: self.limits,
            renew_deadline,
            mode,
        }
    }

    pub fn uses_lease(&self) -> bool {
        self.election.enabled && !self.dry_run
    }
}

fn rules(sources: &Sources) -> Result<Rules, SettingsError> {
    let scope = Scope {
        namespaces: sources.get("namespaces", values::covered_namespaces)?,
        excluded: sources
            .optional("exclude-namespaces", values::namespace_patterns)?
            .unwrap_or_default(),
        selector: sources
            .optional("selector", values::label_selector)?
            .unwrap_or_default(),
    };
    if scope.parts().is_empty() {
        let (excluded, covered) = (
            sources.describe("exclude-namespaces"),
            sources.describe("namespaces"),
        );
        return Err(SettingsError::Other(format!(
            "{excluded} leaves nothing of {covered}; remove a name from it"
        )));
    }
    let SettingsFile {
        origin, content, ..
    } = &sources.file;
    Ok(Rules {
        scope,
        reach: None,
        notice: sources.optional("notice", values::positive_span)?,
        freezes: calendar::freezes(origin, content.freezes.as_deref().unwrap_or_default())?,
        exceptions: calendar::exceptions(
            origin,
            content.exceptions.as_deref().unwrap_or_default(),
        )?,
        reap_evicted: sources.get("reap-evicted", values::switch)?,
        read_certificates: sources.get("read-certificates", values::switch)?,
        lead_time: sources.get("lead-time", values::span)?,
        jitter: sources.get("jitter", values::span)?,
        force_after: sources.optional("force-after", values::positive_span)?,
        policies: policies::read(origin, content.policies.as_deref().unwrap_or_default())?,
    })
}

fn limits(sources: &Sources) -> Result<Limits, SettingsError> {
    Ok(Limits {
        interval: sources.get("interval", values::positive_span)?,
        max_per_run: sources
            .get("max-per-run", |text| values::number(text, 1_000_000))?
            .get(),
        namespace_rate: sources.get("namespace-rate", values::rate)?,
        max_in_flight: sources
            .get("max-in-flight", |text| values::number(text, MAX_IN_FLIGHT))?
            .get(),
        max_per_node: sources
            .optional("max-per-node", |text| values::number(text, 100))?
            .map(NonZeroU32::get),
        max_stalled: sources.get("max-stalled", |text| values::count(text, MAX_STALLED))?,
        pace: Pace {
            rollout_timeout: sources.get("rollout-timeout", values::positive_span)?,
            cooldown: sources.get("cooldown", values::positive_span)?,
        },
    })
}

fn election(sources: &Sources) -> Result<Election, SettingsError> {
    let names = [
        "leader-elect-lease-duration",
        "leader-elect-renew-deadline",
        "leader-elect-retry-period",
    ];
    let [lease_duration, renew_deadline, retry_period] =
        names.map(|name| sources.get(name, values::lease_span));
    let timings = Timings {
        lease_duration: lease_duration?,
        renew_deadline: renew_deadline?,
        retry_period: retry_period?,
    };
    let [duration, deadline, period] = names.map(|name| sources.describe(name));
    let must_exceed = |longer, shorter| {
        Err(SettingsError::Other(format!(
            "{longer} must be longer than {shorter}; 30s, 20s and 4s fit together"
        )))
    };
    if timings.lease_duration <= timings.renew_deadline {
        return must_exceed(duration, deadline);
    }
    if timings.renew_deadline * 5 <= timings.retry_period * 6 {
        return must_exceed(deadline, format!("1.2 times {period}"));
    }
    let own_name = || {
        format!(
            "{}_{:08x}",
            gethostname::gethostname().to_string_lossy(),
            fastrand::u32(..)
        )
    };
    let own_pod = || {
        let [namespace, name, uid] =
            ["POD_NAMESPACE", "POD_NAME", "POD_UID"].map(|name| sources.variable(name));
        Some(HolderPod {
            namespace: namespace?.text,
            name: name?.text,
            uid: uid?.text,
            started: Timestamp::now(),
        })
    };
    Ok(Election {
        pod: own_pod().filter(HolderPod::is_sound),
        is_lease_named: sources.is_given("leader-elect-resource-name"),
        enabled: sources.get("leader-elect", values::switch)?,
        timings,
        lease_name: sources.get("leader-elect-resource-name", values::object_name)?,
        lease_namespace: sources.optional("leader-elect-resource-namespace", values::namespace)?,
        identity: sources
            .optional("identity", values::identity)?
            .unwrap_or_else(own_name),
    })
}

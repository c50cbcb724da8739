//! Every setting, once. The flags, the variables and the keys of the file all derive from this table.

use clap::Arg;

pub struct Setting {
    pub name: &'static str,
    /// How the help shows its value. Empty for a switch.
    value: &'static str,
    /// Empty if it has none, or one that is worked out.
    pub default: &'static str,
    help: &'static str,
}

const fn setting(name: &'static str, value: &'static str, default: &'static str, help: &'static str) -> Setting {
    Setting { name, value, default, help }
}

#[rustfmt::skip]
const SECTIONS: [(&str, &[Setting]); 5] = [
    ("Cluster and scope", &[
        setting("config", "FILE", "", "A YAML file of settings and policies"),
        setting("kubeconfig", "FILE", "", "The kubeconfig; else KUBECONFIG, ~/.kube/config, or the pod's credentials"),
        setting("context", "NAME", "", "The kubeconfig's context"),
        setting("namespaces", "A,B", "all", "The namespaces to cover"),
        setting("exclude-namespaces", "A,B", "", "Namespaces to leave alone"),
        setting("selector", "SELECTOR", "", "Cover only pods with these labels"),
    ]),
    ("Deadlines", &[
        setting("lead-time", "DURATION", "0s", "Start this long before a deadline"),
        setting("jitter", "DURATION", "0s", "Start each workload earlier by its own fixed share of this"),
        setting("force-after", "DURATION", "", "Delete a blocked pod that is overdue by this much, even against a budget"),
        setting("reap-evicted", "", "false", "Also remove pods that the kubelet evicted"),
    ]),
    ("Limits", &[
        setting("interval", "DURATION", "60s", "The length of a run"),
        setting("max-per-run", "N", "30", "At most this many actions in any span of --interval"),
        setting("namespace-rate", "N/DURATION", "10/1m", "Per namespace: a burst of N, refilled over DURATION"),
        setting("max-in-flight", "N", "10", "Workloads being replaced at once; one namespace holds at most half"),
        setting("rollout-timeout", "DURATION", "15m", "Without progress for this long, a replacement is stalled"),
        setting("cooldown", "DURATION", "1m", "Least time between two rounds on one workload"),
        setting("api-qps", "N", "20", "Requests per second to the API server, the Lease aside"),
    ]),
    ("Leadership", &[
        setting("leader-elect", "", "true", "Act only while holding the Lease"),
        setting("leader-elect-lease-duration", "DURATION", "30s", "How long standbys wait for a silent leader"),
        setting("leader-elect-renew-deadline", "DURATION", "20s", "How long a leader goes on without a renewal"),
        setting("leader-elect-retry-period", "DURATION", "4s", "How often the Lease is renewed"),
        setting("leader-elect-resource-name", "NAME", "pod-reaper", "The Lease's name"),
        setting("leader-elect-resource-namespace", "NAME", "", "The Lease's namespace; else the pod's or the context's"),
        setting("identity", "NAME", "", "This replica's name on the Lease; else the host name and a random suffix"),
    ]),
    ("Running", &[
        setting("once", "", "false", "Do one run and exit"),
        setting("dry-run", "", "false", "Log each decision once and write nothing"),
        setting("http-addr", "ADDRESS", "0.0.0.0:8080", "Where to serve /healthz, /readyz and /metrics"),
        setting("log-level", "LEVEL", "info", "error, warn, info or debug"),
        setting("log-format", "FORMAT", "text", "text or json"),
    ]),
];

/// The variables of ptagr/pod-reaper, and the settings that they stand for.
pub const OLDER_VARIABLES: [(&str, &str); 6] = [
    ("REAPER_NAMESPACES", "namespaces"),
    ("MAX_REAP_COUNT_PER_RUN", "max-per-run"),
    ("MAX_REAPER_COUNT_PER_RUN", "max-per-run"),
    ("REAPER_INTERVAL_IN_SEC", "interval"),
    ("CRON_JOB", "once"),
    ("REAP_EVICTED_PODS", "reap-evicted"),
];

pub const VARIABLE_PREFIX: &str = "POD_REAPER_";

pub fn all() -> impl Iterator<Item = &'static Setting> {
    SECTIONS.iter().flat_map(|(_, settings)| settings.iter())
}

/// They are valid before and after any command. Their values are checked with those of the other sources.
pub fn flags() -> impl Iterator<Item = Arg> {
    SECTIONS
        .iter()
        .flat_map(|(heading, settings)| settings.iter().map(move |setting| setting.flag().help_heading(heading)))
}

impl Setting {
    pub fn variable(&self) -> String {
        format!("{VARIABLE_PREFIX}{}", self.name.to_uppercase().replace('-', "_"))
    }

    pub fn key(&self) -> String {
        let mut words = self.name.split('-');
        let first = words.next().unwrap_or_default().to_owned();
        words.fold(first, |key, word| key + &word[..1].to_uppercase() + &word[1..])
    }

    fn flag(&self) -> Arg {
        let default = if self.default.is_empty() { String::new() } else { format!(" [default: {}]", self.default) };
        let flag = Arg::new(self.name).long(self.name).global(true).help(format!("{}{default}", self.help));
        match (self.name, self.value) {
            (_, "") => flag.value_name("BOOL").num_args(0..=1).require_equals(true).default_missing_value("true"),
            ("selector", value) => flag.value_name(value).short('l'),
            (_, "FILE") => flag.value_name("FILE").value_hint(clap::ValueHint::FilePath),
            (_, value) => flag.value_name(value).allow_hyphen_values(value == "DURATION" || value == "N"),
        }
    }
}

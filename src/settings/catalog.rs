//! Every setting, once. The flags, the variables and the keys of the file all derive from this table.

use clap::Arg;
use serde::Deserialize;

use super::calendar::{ExceptionEntry, FreezeEntry};
use super::{given::Written, owners::OwnerEntry, policies::PolicyEntry};

pub struct Setting {
    heading: &'static str,
    field: &'static str,
    /// How the help shows its value. Empty for a switch.
    value: &'static str,
    /// Empty if it has none, or one that is worked out.
    pub default: &'static str,
    help: &'static str,
    pub in_file: fn(&File) -> Option<&Written>,
}

macro_rules! catalog {
    ($($heading:literal { $($field:ident: $value:literal, $default:literal, $help:literal;)* })*) => {
        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
        pub struct File {
            pub policies: Option<Vec<serde_saphyr::Spanned<PolicyEntry>>>,
            pub owners: Option<Vec<serde_saphyr::Spanned<OwnerEntry>>>,
            pub freezes: Option<Vec<serde_saphyr::Spanned<FreezeEntry>>>,
            pub exceptions: Option<Vec<serde_saphyr::Spanned<ExceptionEntry>>>,
            $($($field: Written,)*)*
        }

        pub static ALL: &[Setting] = &[Setting {
            heading: "Cluster and scope", field: "config", value: "FILE", default: "",
            help: "A YAML file of settings and policies", in_file: |_| None,
        }, Setting {
            heading: "Cluster and scope", field: "installation", value: "NAMESPACE/NAME", default: "pod-reaper/pod-reaper",
            help: "Without --config, the commands that read a cluster take this release's settings; none turns that off",
            in_file: |_| None,
        }, $($(Setting {
            heading: $heading, field: stringify!($field), value: $value, default: $default, help: $help,
            in_file: |file| Some(&file.$field),
        },)*)*];
    };
}

catalog! {
    "Cluster and scope" {
        kubeconfig: "FILE", "", "The kubeconfig; else KUBECONFIG, ~/.kube/config, or the pod's credentials";
        context: "NAME", "", "The kubeconfig's context";
        namespaces: "A,B", "all", "The namespaces to cover";
        exclude_namespaces: "A,B", "", "Namespaces to leave alone; globs such as team-* work";
        selector: "SELECTOR", "", "Cover only pods with these labels";
    }
    "Deadlines" {
        lead_time: "DURATION", "0s", "Start this long before a deadline";
        jitter: "DURATION", "0s", "Start each workload earlier by its own fixed share of this";
        force_after: "DURATION", "", "Delete a blocked pod that is overdue by this much, even against a budget";
        notice: "DURATION", "", "Send an Event this long before a pod is due, and warn if it would be blocked";
        read_certificates: "", "false", "Read the certificate that a pod names, and replace the pod by its expiry";
        reap_evicted: "", "false", "Also remove pods that the kubelet evicted";
    }
    "Limits" {
        interval: "DURATION", "60s", "The length of a run";
        max_per_run: "N", "30", "At most this many actions in any span of --interval";
        namespace_rate: "N/DURATION", "10/1m", "Per namespace: a burst of N, refilled over DURATION";
        max_per_node: "N", "", "At most this many evictions and deletes on one node in any span of --interval";
        max_in_flight: "N", "10", "Workloads being replaced at once; one namespace holds at most half";
        rollout_timeout: "DURATION", "15m", "Without progress for this long, a replacement is stalled";
        max_stalled: "N", "3", "Failed replacements in a row that engage the brake; 0 turns it off";
        cooldown: "DURATION", "1m", "Least time between two rounds on one workload";
        api_qps: "N", "20", "Requests per second, the Lease aside; unless it is set, commands other than run take 200";
    }
    "Leadership" {
        leader_elect: "", "true", "Act only while holding the Lease";
        leader_elect_lease_duration: "DURATION", "30s", "How long standbys wait for a silent leader";
        leader_elect_renew_deadline: "DURATION", "20s", "How long a leader goes on without a renewal";
        leader_elect_retry_period: "DURATION", "4s", "How often the Lease is renewed";
        leader_elect_resource_name: "NAME", "pod-reaper", "The Lease's name";
        leader_elect_resource_namespace: "NAME", "", "The Lease's namespace; else the pod's or the context's";
        identity: "NAME", "", "This replica's name on the Lease; else the host name and a random suffix";
    }
    "Running" {
        once: "", "false", "Do one run and exit";
        dry_run: "", "false", "Log each decision once and write nothing";
        http_addr: "ADDRESS", "0.0.0.0:8080", "Where to serve /healthz, /readyz and /metrics";
        log_level: "LEVEL", "info", "error, warn, info or debug";
        log_format: "FORMAT", "text", "text or json";
    }
}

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

/// They are valid before and after any command. Their values are checked with those of the other sources.
pub fn flags() -> impl Iterator<Item = Arg> {
    ALL.iter().map(Setting::flag)
}

impl Setting {
    pub fn name(&self) -> String {
        self.field.replace('_', "-")
    }

    pub fn variable(&self) -> String {
        format!("{VARIABLE_PREFIX}{}", self.field.to_uppercase())
    }

    pub fn key(&self) -> String {
        let mut words = self.field.split('_');
        let first = words.next().unwrap_or_default().to_owned();
        words.fold(first, |key, word| {
            key + &word[..1].to_uppercase() + &word[1..]
        })
    }

    fn flag(&self) -> Arg {
        let default = if self.default.is_empty() {
            String::new()
        } else {
            format!(" [default: {}]", self.default)
        };
        let flag = Arg::new(self.name())
            .long(self.name())
            .global(true)
            .help_heading(self.heading)
            .help(format!("{}{default}", self.help));
        match (self.field, self.value) {
            (_, "") => flag
                .value_name("BOOL")
                .num_args(0..=1)
                .require_equals(true)
                .default_missing_value("true"),
            ("selector", value) => flag.value_name(value).short('l'),
            (_, "FILE") => flag
                .value_name("FILE")
                .value_hint(clap::ValueHint::FilePath),
            (_, value) => flag
                .value_name(value)
                .allow_hyphen_values(value == "DURATION" || value == "N"),
        }
    }
}

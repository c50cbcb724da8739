//! The only I/O with Kubernetes and its pods.

pub mod act;
mod availability;
mod client;
mod clock;
mod connection;
mod error;
pub mod events;
mod handshake;
pub mod holder_pod;
mod incoming;
mod kubeconfig;
pub mod lease;
mod lookup;
mod outcome;
mod page;
pub mod pod_watch;
mod proxy;
mod read;
mod read_all;
mod read_workload;
mod reply;
mod retry;
mod throttle;
mod token_file;
mod watch;

pub use clock::Clock;
pub use connection::{Connection, SLOWEST_PAGE};
pub use error::ApiError;
pub use kubeconfig::{AccessError, find as find_config};
pub use lookup::look_up;
pub use proxy::is_loopback;
pub use read::{Collection, cluster_id, is_missing_namespace, served_kinds, settle_time, version};
pub use read_all::{ScopeError, read_all};
pub use read_workload::WorkloadReader;

/// Flux removes the fields of any manager whose name starts with kubectl, which would roll a workload again.
const FIELD_MANAGER: &str = "pod-reaper";

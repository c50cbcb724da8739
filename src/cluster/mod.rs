//! The only I/O with Kubernetes and its pods.

pub mod act;
mod client;
mod clock;
mod connection;
mod error;
pub mod events;
mod handshake;
mod kubeconfig;
pub mod lease;
mod lookup;
mod outcome;
mod page;
pub mod pod_watch;
mod read;
mod read_all;
mod read_workload;
mod throttle;
mod watch;

pub use clock::{Clock, TOLERATED_SKEW};
pub use connection::Connection;
pub use error::ApiError;
pub use kubeconfig::{AccessError, find as find_config};
pub use lookup::look_up;
pub use read::{Collection, cluster_id, is_missing_namespace, served_kinds, version};
pub use read_all::{ScopeError, read_all};
pub use read_workload::WorkloadReader;

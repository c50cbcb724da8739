//! The only I/O with Kubernetes.

pub mod act;
mod client;
mod clock;
mod connection;
mod error;
pub mod events;
pub mod feed;
mod gather;
mod kubeconfig;
pub mod lease;
mod page;
mod read;
pub mod survey;
mod throttle;
mod watch;

pub use clock::{Clock, TOLERATED_SKEW};
pub use connection::Connection;
pub use error::ApiError;
pub use gather::Gatherer;
pub use kubeconfig::{AccessError, find as find_config};
pub use read::{Filter, Resource};

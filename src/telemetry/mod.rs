//! Logs, metrics and health.

mod health;
pub mod logs;
mod metrics;
pub mod server;

use std::sync::Arc;

pub use health::Health;
pub use metrics::Metrics;

#[derive(Clone)]
pub struct Telemetry {
    pub metrics: Arc<Metrics>,
    pub health: Arc<Health>,
}

impl Telemetry {
    pub fn new() -> Result<Self, prometheus::Error> {
        Ok(Self {
            metrics: Arc::new(Metrics::new()?),
            health: Arc::default(),
        })
    }
}

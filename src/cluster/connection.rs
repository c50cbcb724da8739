//! kube's client, with the timeouts, throttle and reconnection that it lacks.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::{num::NonZeroU32, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use http::{HeaderMap, Method, Response, StatusCode, header};
use http_body_util::BodyExt;
use jiff::Timestamp;
use kube::{Client, Config, client::Body, core::Status};
use serde::de::DeserializeOwned;

use super::{AccessError, ApiError, Clock, client, throttle::Throttle};

/// A link that says nothing for this long is taken to be frozen.
const SILENCE: Duration = Duration::from_secs(12);
/// For a reply that keeps trickling.
pub const LONGEST_READ: Duration = Duration::from_secs(90);

pub type Request = http::Request<Vec<u8>>;

#[derive(Clone)]
pub struct Connection {
    shared: Arc<Shared>,
    background: bool,
}

struct Shared {
    config: Config,
    client: Mutex<Client>,
    reconnecting: AtomicBool,
    throttle: Option<Throttle>,
    clock: Clock,
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Connection {
    /// Sends nothing yet, so it works while the API server is away.
    pub async fn new(config: Config, qps: Option<NonZeroU32>, clock: Clock) -> Result<Self, AccessError> {
        let client = Mutex::new(client::build(config.clone()).await?);
        let shared =
            Shared { config, client, reconnecting: AtomicBool::new(false), throttle: qps.map(Throttle::new), clock };
        Ok(Self { shared: Arc::new(shared), background: false })
    }

    /// The same connection, for requests that can wait.
    pub fn in_background(&self) -> Self {
        Self { shared: self.shared.clone(), background: true }
    }

    pub fn clock(&self) -> &Clock {
        &self.shared.clock
    }

    /// Callers wait here before each request.
    pub async fn throttle(&self) {
        if let Some(throttle) = &self.shared.throttle {
            throttle.pass(self.background).await;
        }
    }

    /// Passes the throttle, and tries again while the failure may pass.
    pub async fn fetch(&self, request: Request, attempts: usize, timeout: Duration) -> Result<Reply, ApiError> {
        let attempt = || async {
            self.throttle().await;
            self.exchange(request.clone(), timeout).await?.success()
        };
        attempt.retry(backoff(attempts)).when(ApiError::is_passing).await
    }

    /// Reads the whole reply, whatever its status.
    pub async fn exchange(&self, request: Request, timeout: Duration) -> Result<Reply, ApiError> {
        self.within(timeout, async { self.finish(self.begin(request).await?).await }).await?
    }

    pub async fn finish(&self, response: Response<Body>) -> Result<Reply, ApiError> {
        let (head, mut stream) = response.into_parts();
        let mut body = Vec::new();
        while let Some(frame) = self.within(SILENCE, stream.frame()).await? {
            body.extend_from_slice(&frame?.into_data().unwrap_or_default());
        }
        Ok(Reply { status: head.status, headers: head.headers, body })
    }

    /// Waits only for the head of the reply.
    pub async fn begin(&self, request: Request) -> Result<Response<Body>, ApiError> {
        let client = self.shared.client.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let sent = self.clock().uptime();
        // A write may take as long as its caller allows.
        let timeout = if request.method() == Method::GET { SILENCE } else { Duration::from_secs(3_600) };
        let response = self.within(timeout, client.send(request.map(Body::from))).await??;
        // The token may have been rotated, or an exec plugin's certificate have expired.
        if response.status() == StatusCode::UNAUTHORIZED {
            self.reconnect();
        }
        // An error may come from a proxy with a clock of its own.
        if let Some(date) = date_of(response.headers()).filter(|_| response.status().is_success()) {
            self.shared.clock.heard(date, sent);
        }
        Ok(response)
    }

    /// The deadline is checked first, so that a process that wakes from a pause does not go on with the request.
    async fn within<T>(&self, timeout: Duration, work: impl Future<Output = T>) -> Result<T, ApiError> {
        let deadline = tokio::time::Instant::now() + timeout;
        let mut work = std::pin::pin!(work);
        let in_time = std::future::poll_fn(|context| match tokio::time::Instant::now() < deadline {
            true => work.as_mut().poll(context).map(Some),
            false => std::task::Poll::Ready(None),
        });
        tokio::time::timeout_at(deadline, in_time).await.ok().flatten().ok_or_else(|| {
            self.reconnect();
            ApiError::Timeout
        })
    }

    /// A new client drops pooled connections, which may all be frozen, and reads the credentials again.
    fn reconnect(&self) {
        let shared = self.shared.clone();
        if !shared.reconnecting.swap(true, Ordering::Relaxed) {
            tokio::spawn(async move {
                match client::build(shared.config.clone()).await {
                    Ok(client) => *shared.client.lock().unwrap_or_else(PoisonError::into_inner) = client,
                    Err(error) => tracing::warn!(%error, "keeping the old credentials"),
                }
                shared.reconnecting.store(false, Ordering::Relaxed);
            });
        }
    }
}

fn date_of(headers: &HeaderMap) -> Option<Timestamp> {
    httpdate::parse_http_date(headers.get(header::DATE)?.to_str().ok()?).ok()?.try_into().ok()
}

/// For a failure that may pass: from 125 ms to 4 s, and up to as much again at random.
pub fn backoff(attempts: usize) -> ExponentialBuilder {
    let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(125));
    delays.with_max_delay(Duration::from_secs(4)).with_jitter().with_max_times(attempts - 1)
}

impl Reply {
    pub fn success(self) -> Result<Self, ApiError> {
        if self.status.is_success() { Ok(self) } else { Err(self.into_error()) }
    }

    pub fn into_error(self) -> ApiError {
        let mut status: Status = serde_json::from_slice(&self.body).unwrap_or_default();
        status.code = self.status.as_u16();
        if status.message.is_empty() {
            status.message = self.status.canonical_reason().unwrap_or_default().to_owned();
        }
        ApiError::Status(Box::new(status))
    }

    pub fn decode<T: DeserializeOwned>(self) -> Result<T, ApiError> {
        serde_json::from_slice(&self.success()?.body).map_err(|_| ApiError::Undecodable)
    }
}

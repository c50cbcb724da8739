//! `/healthz`, `/readyz` and `/metrics`.

use std::time::Instant;

use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::{StatusCode, header};
use tokio::net::TcpListener;

use super::Telemetry;

pub async fn serve(listener: TcpListener, telemetry: Telemetry) {
    let routes = Router::new()
        .route("/healthz", get(healthz))
        .route("/readyz", get(readyz))
        .route("/metrics", get(metrics));
    if let Err(error) = axum::serve(listener, routes.with_state(telemetry)).await {
        tracing::error!(%error, "the HTTP server stopped");
    }
}

async fn healthz(State(telemetry): State<Telemetry>) -> impl IntoResponse {
    match telemetry.health.stuck_loop(Instant::now()) {
        None => (StatusCode::OK, "ok\n".to_owned()),
        Some(name) => (
            StatusCode::INTERNAL_SERVER_ERROR,
            format!("the {name} loop is stuck\n"),
        ),
    }
}

async fn readyz(State(telemetry): State<Telemetry>) -> impl IntoResponse {
    if telemetry.health.is_ready() {
        (StatusCode::OK, "ok\n")
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "the pods have not been listed yet\n",
        )
    }
}

async fn metrics(State(telemetry): State<Telemetry>) -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)],
        telemetry.metrics.render(),
    )
}

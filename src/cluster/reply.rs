//! A whole reply of the API server, or of a proxy before it.

use http::{HeaderMap, StatusCode, header};
use kube::core::Status;
use serde::de::DeserializeOwned;

use super::ApiError;

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn success(self) -> Result<Self, ApiError> {
        if self.status.is_success() {
            Ok(self)
        } else {
            Err(self.into_error())
        }
    }

    pub fn into_error(self) -> ApiError {
        let mut status: Status = serde_json::from_slice(&self.body).unwrap_or_default();
        status.code = self.status.as_u16();
        if status.message.is_empty() {
            status.message = self
                .status
                .canonical_reason()
                .unwrap_or_default()
                .to_owned();
        }
        if let Some(seconds) = self
            .headers
            .get(header::RETRY_AFTER)
            .and_then(|it| it.to_str().ok()?.parse().ok())
        {
            status.details = status.details.or_else(|| serde_json::from_str("{}").ok());
            status
                .details
                .iter_mut()
                .for_each(|details| details.retry_after_seconds = seconds);
        }
        ApiError::Status(Box::new(status))
    }

    pub fn decode<T: DeserializeOwned>(self) -> Result<T, ApiError> {
        serde_json::from_slice(&self.success()?.body).map_err(|_| ApiError::Undecodable)
    }
}

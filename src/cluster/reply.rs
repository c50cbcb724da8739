//! A whole reply of the API server, or of a proxy before it.

use std::io::Read;

use flate2::bufread::GzDecoder;
use http::{HeaderMap, StatusCode, header, response::Parts};
use kube::core::Status;
use serde::de::DeserializeOwned;

use super::ApiError;

/// More than a page of the largest objects that etcd takes. A stream that goes on is cut, and then does not decode.
const MOST_INFLATED: u64 = 512 << 20;

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn new(Parts { status, headers, .. }: Parts, mut body: Vec<u8>) -> Result<Self, ApiError> {
        if headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip") {
            let compressed = std::mem::take(&mut body);
            // gzip ends with the size. A buffer that grew by doubling would take up to twice that.
            let size = compressed.last_chunk().map_or(0, |size| u32::from_le_bytes(*size));
            body.reserve_exact(size.min(16 << 20) as usize);
            let mut stream = GzDecoder::new(&compressed[..]).take(MOST_INFLATED);
            stream.read_to_end(&mut body).map_err(|_| ApiError::Undecodable)?;
        }
        Ok(Self { status, headers, body })
    }

    pub fn success(self) -> Result<Self, ApiError> {
        if self.status.is_success() { Ok(self) } else { Err(self.into_error()) }
    }

    pub fn into_error(self) -> ApiError {
        let mut status: Status = serde_json::from_slice(&self.body).unwrap_or_default();
        status.code = self.status.as_u16();
        if status.message.is_empty() {
            status.message = self.status.canonical_reason().unwrap_or_default().to_owned();
        }
        if let Some(seconds) = self.headers.get(header::RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok()) {
            status.details = status.details.or_else(|| serde_json::from_str("{}").ok());
            status.details.iter_mut().for_each(|details| details.retry_after_seconds = seconds);
        }
        ApiError::Status(Box::new(status))
    }

    pub fn decode<T: DeserializeOwned>(self) -> Result<T, ApiError> {
        serde_json::from_slice(&self.success()?.body).map_err(|_| ApiError::Undecodable)
    }
}

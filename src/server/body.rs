//! Reads a request's body within limits of size, time and total memory.

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http::{StatusCode, Version};
use http_body_util::BodyExt;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout_at},
};

use super::webhook::Refusal;

/// A review holds two objects of up to 3 MiB each.
const LARGEST: usize = 8 << 20;
/// What each HTTP/1.1 connection may hold outside the pool, so that stalled uploads cannot starve ordinary reviews.
const FREE: usize = 64 << 10;
static POOL: Semaphore = Semaphore::const_new(32 << 20);

pub struct Received {
    pub bytes: Bytes,
    _charge: Option<SemaphorePermit<'static>>,
}

pub async fn read(mut body: Body, version: Version, deadline: Instant) -> Result<Received, Refusal> {
    let free = if version < Version::HTTP_2 { FREE } else { 0 };
    let refusal = match timeout_at(deadline, collect(&mut body, free)).await {
        Ok(Ok(received)) => return Ok(received),
        Ok(Err(refusal)) => refusal,
        Err(_) => {
            return Err(Refusal::new(
                StatusCode::REQUEST_TIMEOUT,
                "the body did not arrive within the request's timeout",
            ));
        }
    };
    // A client that is cut off while it writes sees a broken pipe, and never the reason.
    let _ = timeout_at(deadline, async { while let Some(Ok(_)) = body.frame().await {} }).await;
    Err(refusal)
}

async fn collect(body: &mut Body, free: usize) -> Result<Received, Refusal> {
    let too_large = || Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit of 8 MiB");
    let busy =
        |_| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "reviews in progress already hold the limit of 32 MiB");
    let announced =
        usize::try_from(body.size_hint().lower()).ok().filter(|&size| size <= LARGEST).ok_or_else(too_large)?;
    let (mut bytes, mut charge) = (Vec::new(), None::<SemaphorePermit>);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, "the body was cut short"))?;
        let data = frame.into_data().unwrap_or_default();
        let size = Some(bytes.len() + data.len()).filter(|&size| size <= LARGEST).ok_or_else(too_large)?;
        let owed = size.saturating_sub(free + charge.as_ref().map_or(0, SemaphorePermit::num_permits));
        if owed > 0 {
            let more = POOL.try_acquire_many(owed as u32).map_err(busy)?;
            match &mut charge {
                Some(charge) => charge.merge(more),
                None => charge = Some(more),
            }
        }
        if bytes.is_empty() {
            // Most bodies come in one piece, which needs no copy.
            if body.is_end_stream() {
                return Ok(Received { bytes: data, _charge: charge });
            }
            bytes.reserve(announced.min(FREE));
        }
        bytes.extend_from_slice(&data);
    }
    Ok(Received { bytes: bytes.into(), _charge: charge })
}

//! Reads a request's body within limits of size, time and total memory.

use std::{future::poll_fn, pin::pin, task::Poll};

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, error::Elapsed, timeout_at},
};

/// A review holds two objects of up to 3 MiB each.
const LARGEST: usize = 8 << 20;
/// What each HTTP/1.1 connection may hold outside the pool, so that stalled uploads cannot starve ordinary reviews.
const FREE: usize = 64 << 10;
static POOL: Semaphore = Semaphore::const_new(32 << 20);

pub type Refusal = (StatusCode, &'static str);

pub struct Received {
    pub bytes: Bytes,
    _charge: Option<SemaphorePermit<'static>>,
}

pub async fn read(mut body: Body, is_http1: bool, deadline: Instant) -> Result<Received, Refusal> {
    let refusal = match by(deadline, collect(&mut body, if is_http1 { FREE } else { 0 })).await {
        Ok(Ok(received)) => return Ok(received),
        Ok(Err(refusal)) => refusal,
        Err(_) => return Err((StatusCode::REQUEST_TIMEOUT, "the body did not arrive within the request's timeout\n")),
    };
    // A client that is cut off while it writes sees a broken pipe, and never the reason.
    let _ = timeout_at(deadline, async { while let Some(Ok(_)) = body.frame().await {} }).await;
    Err(refusal)
}

/// A review's body has nearly always arrived with its head, and takes one more turn to hand over: that needs no timer.
async fn by<T>(deadline: Instant, work: impl Future<Output = T>) -> Result<T, Elapsed> {
    let (mut work, mut turns) = (pin!(work), 0..2);
    let promptly = poll_fn(|context| match work.as_mut().poll(context) {
        Poll::Ready(done) => Poll::Ready(Some(done)),
        Poll::Pending if turns.next().is_some() => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
        Poll::Pending => Poll::Ready(None),
    });
    match promptly.await {
        Some(done) => Ok(done),
        None => timeout_at(deadline, work).await,
    }
}

async fn collect(body: &mut Body, free: usize) -> Result<Received, Refusal> {
    const TOO_LARGE: Refusal = (StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit of 8 MiB\n");
    const BUSY: Refusal = (StatusCode::SERVICE_UNAVAILABLE, "reviews in progress already hold the limit of 32 MiB\n");
    let announced = usize::try_from(body.size_hint().lower()).ok().filter(|&size| size <= LARGEST).ok_or(TOO_LARGE)?;
    let (mut bytes, mut charge) = (Vec::new(), None::<SemaphorePermit>);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| (StatusCode::BAD_REQUEST, "the body was cut short\n"))?;
        let data = frame.into_data().unwrap_or_default();
        let size = Some(bytes.len() + data.len()).filter(|&size| size <= LARGEST).ok_or(TOO_LARGE)?;
        let owed = size.saturating_sub(free + charge.as_ref().map_or(0, SemaphorePermit::num_permits));
        if owed > 0 {
            let more = POOL.try_acquire_many(owed as u32).map_err(|_| BUSY)?;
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

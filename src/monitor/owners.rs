//! Keeps the index supplied with the scale of those custom owners whose pods a budget selects.
//!
//! No watch reports a scale. The monitor says which owners matter, and reviews and metrics both read the result.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures::{StreamExt, stream};

use super::Monitor;
use crate::{
    cluster::{Api, Index, Scales},
    model::{Id, Text},
};

const PAUSE: Duration = Duration::from_millis(500);
/// A change of scale nearly always changes the number of pods, which calls for a read at once.
const REFRESH: Duration = Duration::from_secs(30);

pub async fn keep_reading_scales(api: &Api, scales: &Scales, monitor: &Monitor, index: &Index) {
    let mut last_reads: HashMap<(Text, Id), (Instant, u32)> = HashMap::default();
    loop {
        tokio::time::sleep(PAUSE).await;
        let mut wanted = HashMap::default();
        for (namespace, judgement) in monitor.judgements().iter() {
            wanted.extend(judgement.custom_owners.iter().map(|(id, &pods)| ((namespace.clone(), id.clone()), pods)));
        }
        for ((namespace, id), _) in last_reads.extract_if(|owner, _| !wanted.contains_key(owner)) {
            index.remove(&namespace, &id);
        }
        wanted
            .retain(|owner, pods| last_reads.get(owner).is_none_or(|(at, had)| at.elapsed() > REFRESH || had != pods));
        last_reads.extend(wanted.iter().map(|(owner, &pods)| (owner.clone(), (Instant::now(), pods))));
        stream::iter(wanted)
            .for_each_concurrent(4, |((namespace, id), _)| read(api, scales, index, namespace, id))
            .await;
    }
}

async fn read(api: &Api, scales: &Scales, index: &Index, namespace: Text, id: Id) {
    match scales.read(api, &namespace, &id).await {
        Ok(Some(owner)) => index.insert(&namespace, owner),
        Ok(None) => index.remove(&namespace, &id),
        // What was read before stays, so that no error leaves the metrics unfixed.
        Err(error) => tracing::warn!(%namespace, owner = %id, %error, "cannot read a custom owner's scale"),
    }
}

//! Keeps the index supplied with the scale of those custom owners whose pods a budget selects.
//!
//! No watch reports a scale. The monitor says which owners matter, and reviews and metrics both read the result.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures::{StreamExt, stream};

use super::Monitor;
use crate::{
    cluster::{Api, Index, Scales},
    model::{Id, Size, Text},
};

const PAUSE: Duration = Duration::from_millis(500);
/// A change of scale nearly always changes the number of pods, which calls for a read at once. Apart from that, the
/// owner that has waited longest is read this often, however many there are.
const REFRESH: Duration = Duration::from_secs(30);
/// How long a kind is taken to have no scale.
const DISCOVERY_LIFETIME: Duration = Duration::from_secs(300);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Owner {
    namespace: Text,
    id: Id,
}

struct LastRead {
    at: Instant,
    pods: u32,
    outcome: Outcome,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Read,
    /// Asking again costs no request but the kind's discovery.
    NoScale,
    Failed,
}

pub async fn keep_reading_scales(api: &Api, scales: &Scales, monitor: &Monitor, index: &Index) {
    let mut last_reads: HashMap<Owner, LastRead> = HashMap::default();
    let mut last_refresh = Instant::now();
    let mut discovered_since = Instant::now();
    loop {
        tokio::time::sleep(PAUSE).await;
        let mut wanted = HashMap::default();
        for (namespace, judgement) in monitor.judgements().iter() {
            let owner = |id: &Id| Owner { namespace: namespace.clone(), id: id.clone() };
            wanted.extend(judgement.custom_owners.iter().map(|(id, &pods)| (owner(id), pods)));
        }
        for (owner, _) in last_reads.extract_if(|owner, _| !wanted.contains_key(owner)) {
            index.remove(&owner.namespace, &owner.id);
        }

        if discovered_since.elapsed() > DISCOVERY_LIFETIME {
            discovered_since = Instant::now();
            last_reads.retain(|_, last| last.outcome == Outcome::Read);
        }
        if last_refresh.elapsed() > REFRESH {
            last_refresh = Instant::now();
            let worth_a_read = last_reads.iter().filter(|(_, last)| last.outcome != Outcome::NoScale);
            if let Some(oldest) = worth_a_read.min_by_key(|(_, last)| last.at).map(|(owner, _)| owner.clone()) {
                last_reads.remove(&oldest);
            }
        }
        wanted.retain(|owner, pods| last_reads.get(owner).is_none_or(|last| last.pods != *pods));
        let read = |(owner, pods): (Owner, u32)| async move {
            let outcome = read(api, scales, index, &owner, discovered_since).await;
            (owner, LastRead { at: Instant::now(), pods, outcome })
        };
        last_reads.extend(stream::iter(wanted).map(read).buffer_unordered(4).collect::<Vec<_>>().await);
    }
}

async fn read(api: &Api, scales: &Scales, index: &Index, owner: &Owner, discovered_since: Instant) -> Outcome {
    let Owner { namespace, id } = owner;
    match scales.read(api, namespace, id, discovered_since).await {
        Ok(Some(stored)) => {
            let has_no_scale = stored.object.as_workload().is_some_and(|workload| workload.size == Size::NoScale);
            index.insert(namespace, stored);
            if has_no_scale { Outcome::NoScale } else { Outcome::Read }
        }
        Ok(None) => {
            index.remove(namespace, id);
            Outcome::Read
        }
        // What was read before stays, so that no error leaves the metrics unfixed.
        Err(error) => {
            tracing::warn!(%namespace, owner = %id, %error, "cannot read a custom owner's scale");
            Outcome::Failed
        }
    }
}

//! Lets the reviews of one namespace that wait together share one read.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{ApiError, LiveState, Needs};
use crate::model::Text;

type Outcome = Result<Arc<LiveState>, ApiError>;

#[derive(Default)]
pub struct Rounds {
    queues: Mutex<HashMap<Text, Weak<Queue>>>,
}

#[derive(Default)]
struct Queue {
    /// The round that has not begun, and that newcomers join.
    next: Mutex<Option<Arc<Round>>>,
    /// Held by the round that is reading.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Round {
    needs: Mutex<Needs>,
    outcome: OnceCell<Outcome>,
}

impl Rounds {
    /// Returns what `read` gave for these needs and those of others, in a call that began after this one.
    pub async fn share<F: Future<Output = Outcome>>(
        &self,
        namespace: &str,
        needs: &Needs,
        read: impl FnOnce(Needs) -> F,
    ) -> Outcome {
        let queue = self.queue(namespace);
        let round = {
            let mut next = queue.next.lock();
            let round = next.get_or_insert_default();
            round.needs.lock().add(needs);
            round.clone()
        };
        // If the review that reads for the round gives up, another of them takes over.
        let read_for_all = async {
            let _turn = queue.turn.lock().await;
            queue.next.lock().take_if(|next| Arc::ptr_eq(next, &round));
            let needs = round.needs.lock().clone();
            read(needs).await
        };
        round.outcome.get_or_init(|| read_for_all).await.clone()
    }

    fn queue(&self, namespace: &str) -> Arc<Queue> {
        let mut queues = self.queues.lock();
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = queues.get(namespace).and_then(Weak::upgrade).unwrap_or_default();
        queues.insert(namespace.into(), Arc::downgrade(&queue));
        queue
    }
}

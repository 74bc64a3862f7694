//! Bounds the open connections without ever locking the API server out.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct Connection {
    /// Requests that were answered with 200, which only a caller who knows the path gets.
    successes: AtomicU64,
    pub evicted: CancellationToken,
}

impl Connection {
    pub fn note_success(&self) {
        self.successes.fetch_add(1, Ordering::Relaxed);
    }

    pub fn successes(&self) -> u64 {
        self.successes.load(Ordering::Relaxed)
    }
}

pub struct Connections {
    most: usize,
    /// By order of arrival.
    open: Mutex<BTreeMap<u64, Arc<Connection>>>,
}

/// Gives the connection's place back when dropped.
pub struct Place {
    pub connection: Arc<Connection>,
    number: u64,
    all: Arc<Connections>,
}

impl Connections {
    pub fn new(most: usize) -> Arc<Self> {
        Arc::new(Self { most, open: Mutex::default() })
    }

    /// At the limit a newcomer displaces the oldest connection that has never been useful, or else the oldest.
    pub fn admit(self: &Arc<Self>, number: u64) -> Place {
        let mut open = self.open.lock();
        if open.len() >= self.most {
            let useless = open.iter().find(|(_, connection)| connection.successes() == 0);
            let oldest = useless.or(open.first_key_value()).map(|(&number, _)| number);
            oldest.and_then(|oldest| open.remove(&oldest)).inspect(|connection| connection.evicted.cancel());
        }
        Place { connection: open.entry(number).or_default().clone(), number, all: self.clone() }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.all.open.lock().remove(&self.number);
    }
}

//! What a replica does next about its certificate, as a pure function of what it has read.
//!
//! Replicas never talk to each other. Each write is conditional on the version that was read,
//! and a replica signs only with a CA that it has itself seen published.

/// Times are Unix seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ca {
    pub expires: i64,
    pub id: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leaf {
    pub issuer: Ca,
    pub minted: i64,
    pub expires: i64,
}

/// In seconds.
#[derive(Clone, Copy, Debug)]
pub struct Lifetimes {
    pub ca: i64,
    pub leaf: i64,
}

impl Lifetimes {
    /// How long the API servers get to learn of a CA before a working leaf is swapped for one of its.
    pub fn settling(self) -> i64 {
        (self.ca / 10).min(30)
    }
}

/// The same wait for a replica that has no leaf yet, so that it does not turn ready before it is trusted.
pub const FIRST_SETTLING: i64 = 2;

/// A CA in the webhook configuration, and since when this replica has seen it there.
#[derive(Clone, Copy, Debug)]
pub struct Published {
    pub ca: Ca,
    pub since: i64,
}

impl Published {
    /// Notes that `cas` are published now, and keeps the time of those that were `seen` before.
    pub fn all(cas: &[Ca], seen: &[Self], now: i64) -> Vec<Self> {
        let as_seen = |&ca: &Ca| seen.iter().find(|seen| seen.ca == ca).copied().unwrap_or(Self { ca, since: now });
        cas.iter().map(as_seen).collect()
    }
}

pub struct Facts<'a> {
    pub now: i64,
    pub lifetimes: Lifetimes,
    /// The CAs in the Secret.
    pub stored: &'a [Ca],
    pub published: &'a [Published],
    pub leaf: Option<Leaf>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// Write these to the Secret, with a new CA if `add`.
    Store {
        keep: Vec<Ca>,
        add: bool,
    },
    Publish(Vec<Ca>),
    Mint(Leaf),
    /// Nothing is due before this time.
    Wait(i64),
}

/// A CA stays published until it expires, even once its key is lost: some replica may still use its leaf.
pub fn bundle(now: i64, stored: &[Ca], published: impl Iterator<Item = Ca>) -> Vec<Ca> {
    let mut bundle: Vec<_> = published.chain(stored.iter().copied()).filter(|ca| ca.expires > now).collect();
    bundle.sort_unstable();
    bundle.dedup();
    bundle
}

pub fn next_step(facts: &Facts) -> Step {
    let &Facts { now, lifetimes, stored, published, leaf } = facts;
    let valid = bundle(now, stored, std::iter::empty());
    let renewal = valid.last().map_or(now, |newest| newest.expires - lifetimes.ca / 3);
    if renewal <= now || valid.len() < stored.len() {
        return Step::Store { keep: valid, add: renewal <= now };
    }
    let wanted = bundle(now, stored, published.iter().map(|found| found.ca));
    if !wanted.iter().eq(published.iter().map(|found| &found.ca)) {
        return Step::Publish(wanted);
    }

    let working = leaf.filter(|leaf| leaf.expires > now + 1 && wanted.contains(&leaf.issuer));
    let usable_from = |ca: &Ca, settling| {
        published.iter().find(|found| found.ca == *ca).map_or(i64::MAX, |found| found.since + settling)
    };
    let settled = valid.iter().rev().find(|ca| usable_from(ca, lifetimes.settling()) <= now);
    // A replica whose CA is lost is ready already, and each call to it fails until it has another.
    let first_settling = if leaf.is_some_and(|leaf| !wanted.contains(&leaf.issuer)) { 0 } else { FIRST_SETTLING };
    // The oldest CA has been known the longest.
    let first = || {
        valid
            .iter()
            .find(|ca| ca.expires > now + 1 && usable_from(ca, first_settling) <= now)
            .filter(|_| working.is_none())
    };
    let leaf_renewal = working.map_or(now, |leaf| leaf.expires - (leaf.expires - leaf.minted) / 3);
    let is_due = |issuer: &&Ca| {
        leaf_renewal <= now
            || working.is_some_and(|leaf| {
                leaf.issuer != **issuer && (leaf.issuer < **issuer || !valid.contains(&leaf.issuer))
            })
    };
    match settled.filter(|ca| ca.expires > now + 1).or_else(first).filter(is_due) {
        Some(&issuer) => Step::Mint(Leaf { issuer, minted: now, expires: issuer.expires.min(now + lifetimes.leaf) }),
        None => {
            let settlings =
                valid.iter().flat_map(|ca| [usable_from(ca, FIRST_SETTLING), usable_from(ca, lifetimes.settling())]);
            let moments = settlings.chain([renewal, leaf_renewal]).chain(wanted.iter().map(|ca| ca.expires));
            Step::Wait(moments.filter(|&moment| moment > now).min().unwrap_or(renewal))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIFETIMES: Lifetimes = Lifetimes { ca: 120, leaf: 20 };

    #[derive(Clone, Default)]
    struct Stored {
        version: u32,
        cas: Vec<Ca>,
    }

    impl Stored {
        fn write(&mut self, read_at: u32, cas: Vec<Ca>) {
            if self.version == read_at {
                *self = Self { version: read_at + 1, cas };
            }
        }
    }

    /// Reads the Secret, reads the configuration and acts in three separate turns, so that others get in between.
    #[derive(Default)]
    struct Replica {
        secret: Option<Stored>,
        config: Option<Stored>,
        seen: Vec<Published>,
        leaf: Option<Leaf>,
    }

    impl Replica {
        fn turn(&mut self, now: i64, secret: &mut Stored, config: &mut Stored, random: &mut fastrand::Rng) {
            let Some(read_secret) = self.secret.clone() else { return self.secret = Some(secret.clone()) };
            let Some(read_config) = self.config.take() else { return self.config = Some(config.clone()) };
            self.secret = None;
            self.seen = Published::all(&read_config.cas, &self.seen, now);
            match next_step(&Facts {
                now,
                lifetimes: LIFETIMES,
                stored: &read_secret.cas,
                published: &self.seen,
                leaf: self.leaf,
            }) {
                Step::Store { mut keep, add } => {
                    keep.extend(add.then(|| Ca { expires: now + LIFETIMES.ca, id: random.u64(..) }));
                    secret.write(read_secret.version, keep);
                }
                Step::Publish(bundle) => config.write(read_config.version, bundle),
                Step::Mint(leaf) => self.leaf = Some(leaf),
                Step::Wait(until) => assert!(until > now),
            }
        }
    }

    /// Runs five CA lifetimes. `upset` may damage the Secret or the configuration, and says for how long leaves may then fail.
    fn simulate(seed: u64, upset: impl Fn(&mut fastrand::Rng, &mut Stored, &mut Stored) -> Option<i64>) -> usize {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut replicas: Vec<Replica> = (0..random.usize(2..5)).map(|_| Replica::default()).collect();
        let (mut secret, mut config, mut excused_until, mut most_stored) = (Stored::default(), Stored::default(), 0, 0);
        let mut started = vec![0; replicas.len()];
        for now in 0..5 * LIFETIMES.ca {
            // The API server is a second behind the configuration.
            let trusted = config.cas.clone();
            if random.u8(..40) == 0 {
                let restarted = random.usize(..replicas.len());
                (replicas[restarted], started[restarted]) = (Replica::default(), now);
            }
            excused_until = upset(&mut random, &mut secret, &mut config).map_or(excused_until, |seconds| now + seconds);
            let mut turns: Vec<_> = (0..replicas.len()).cycle().take(replicas.len() * 12).collect();
            random.shuffle(&mut turns);
            turns.into_iter().for_each(|turn| replicas[turn].turn(now, &mut secret, &mut config, &mut random));
            most_stored = most_stored.max(secret.cas.len());
            for (replica, started) in replicas.iter().zip(&started).filter(|_| now > excused_until) {
                match replica.leaf {
                    Some(leaf) => {
                        assert!(leaf.expires > now && trusted.contains(&leaf.issuer), "seed {seed} at {now}: {leaf:?}")
                    }
                    None => assert!(now - started < 10, "seed {seed}: no leaf at {now}"),
                }
            }
        }
        most_stored
    }

    #[test]
    fn replicas_agree_on_one_ca_and_every_leaf_is_always_trusted() {
        for seed in 0..40 {
            assert_eq!(simulate(seed, |_, _, _| None), 2, "only an old CA and its successor are ever stored");
        }
    }

    #[test]
    fn a_replica_whose_ca_is_lost_mints_at_once_and_a_new_one_waits() {
        let (lost, new) = (Ca { expires: 100, id: 1 }, Ca { expires: 120, id: 2 });
        let published = &[Published { ca: new, since: 0 }];
        let step = |leaf| next_step(&Facts { now: 0, lifetimes: LIFETIMES, stored: &[new], published, leaf });
        let minted = |issuer| Leaf { issuer, minted: 0, expires: LIFETIMES.leaf };
        assert_eq!(step(Some(minted(lost))), Step::Mint(minted(new)));
        assert_eq!(step(None), Step::Wait(FIRST_SETTLING));
    }

    #[test]
    fn a_deleted_secret_breaks_no_leaf() {
        for seed in 0..40 {
            simulate(seed, |random, secret, _| {
                if random.u16(..150) == 0 {
                    secret.write(secret.version, Vec::new());
                }
                None
            });
        }
    }

    #[test]
    fn a_wiped_bundle_heals_within_seconds_even_with_the_secret_gone() {
        for seed in 0..40 {
            simulate(seed, |random, secret, config| {
                (random.u8(..100) == 0).then(|| {
                    config.write(config.version, Vec::new());
                    if random.bool() {
                        secret.write(secret.version, Vec::new());
                    }
                    FIRST_SETTLING + 2
                })
            });
        }
    }
}

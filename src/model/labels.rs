//! A label set, packed so that an index can hold tens of thousands.

use std::fmt;

use smallvec::SmallVec;

/// Labels that controllers put on pods, and that no template shows.
pub mod well_known {
    pub const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
    pub const POD_INDEX: &str = "apps.kubernetes.io/pod-index";
    pub const JOB_NAME: &str = "batch.kubernetes.io/job-name";
    pub const LEGACY_JOB_NAME: &str = "job-name";
    pub const JOB_UID: &str = "batch.kubernetes.io/controller-uid";
    pub const LEGACY_JOB_UID: &str = "controller-uid";
    pub const TEMPLATE_HASH: &str = "pod-template-hash";
    pub const TEMPLATE_GENERATION: &str = "pod-template-generation";
    pub const REVISION_HASH: &str = "controller-revision-hash";
    pub const ROLLOUT_HASH: &str = "rollouts-pod-template-hash";

    /// The two that a StatefulSet derives from a pod's ordinal.
    pub const BY_ORDINAL: [&str; 2] = [POD_NAME, POD_INDEX];

    pub const ALL: [&str; 10] = [
        POD_NAME,
        POD_INDEX,
        JOB_NAME,
        LEGACY_JOB_NAME,
        JOB_UID,
        LEGACY_JOB_UID,
        TEMPLATE_HASH,
        TEMPLATE_GENERATION,
        REVISION_HASH,
        ROLLOUT_HASH,
    ];
}

/// Keys and values in key order, all in one string.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Labels {
    text: Box<str>,
    pairs: Box<[Bounds]>,
}

/// Where a pair lies in the text.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Bounds {
    key: u32,
    value: u32,
    end: u32,
}

impl Labels {
    /// The keys must be distinct.
    pub fn new<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut pairs: SmallVec<[_; 12]> = pairs.into_iter().collect();
        pairs.sort_unstable();
        let mut text = String::with_capacity(pairs.iter().map(|(key, value)| key.len() + value.len()).sum());
        let mut append = |part: &str| {
            let start = text.len() as u32;
            text += part;
            start
        };
        let bounds = |(key, value)| Bounds { key: append(key), value: append(value), end: append("") };
        let pairs = pairs.into_iter().map(bounds).collect();
        Self { text: text.into(), pairs }
    }

    fn key(&self, pair: &Bounds) -> &str {
        &self.text[pair.key as usize..pair.value as usize]
    }

    fn value(&self, pair: &Bounds) -> &str {
        &self.text[pair.value as usize..pair.end as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.pairs.iter().map(|pair| (self.key(pair), self.value(pair)))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let position = self.pairs.binary_search_by(|pair| self.key(pair).cmp(key)).ok()?;
        Some(self.value(&self.pairs[position]))
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Without those that change at each release, and so would leave a selector behind.
    pub fn lasting(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().filter(|(key, _)| !key.ends_with("version") && !key.ends_with("chart"))
    }

    /// The pairs that `other` lacks.
    pub fn missing_from(&self, other: &Self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().filter(|&(key, value)| other.get(key) != Some(value))
    }

    pub fn includes(&self, other: &Self) -> bool {
        other.missing_from(self).next().is_none()
    }

    /// Whether the two sets are equal once `ignored` is left out of both.
    pub fn equals_apart_from(&self, ignored: &str, other: &Self) -> bool {
        let counts = |&(key, _): &(&str, &str)| key != ignored;
        self.iter().filter(counts).eq(other.iter().filter(counts))
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    /// Roughly the memory that the set and its index entries take.
    pub fn bytes(&self) -> usize {
        self.text.len() + 48 * self.pairs.len()
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_map().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_behaves_as_a_map_whatever_the_lengths_and_bytes() {
        let mut random = fastrand::Rng::with_seed(1);
        let texts = ["", "a", "b", "1 \u{7f}é"].map(String::from);
        let texts: Vec<_> = texts.into_iter().chain([126, 127, 128, 300].map(|length| "7".repeat(length))).collect();
        for _ in 0..2000 {
            let mut text = || random.choice(&texts).unwrap().as_str();
            let [own, other] = [3, 2].map(|size| (0..size).map(|_| (text(), text())).collect::<BTreeMap<_, _>>());
            let [packed, theirs] = [&own, &other].map(|map| Labels::new(map.clone().into_iter().rev()));
            assert!(packed.iter().eq(own.clone()));
            assert!(texts.iter().all(|key| packed.get(key) == own.get(key.as_str()).copied()));
            let extra = own.clone().into_iter().filter(|(key, value)| other.get(key) != Some(value));
            assert!(packed.missing_from(&theirs).eq(extra));
            let rest = |labels: &Labels| Labels::new(labels.iter().filter(|&(key, _)| key != "a"));
            assert!(packed.equals_apart_from("a", &rest(&packed)) && rest(&packed).equals_apart_from("a", &packed));
            assert_eq!(packed.equals_apart_from("a", &theirs), rest(&packed) == rest(&theirs));
        }
    }
}

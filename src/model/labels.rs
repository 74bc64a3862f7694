//! A label set, packed so that an index can hold tens of thousands.

use std::{fmt, ops::Range};

use smallvec::SmallVec;

pub const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
pub const POD_INDEX: &str = "apps.kubernetes.io/pod-index";
pub const JOB_NAME: &str = "batch.kubernetes.io/job-name";
pub const LEGACY_JOB_NAME: &str = "job-name";
pub const TEMPLATE_HASH: &str = "pod-template-hash";
pub const REVISION_HASH: &str = "controller-revision-hash";
pub const ROLLOUT_HASH: &str = "rollouts-pod-template-hash";

/// Pairs in key order, all in one string. Each key and value follows one byte that gives its length.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Labels(Box<str>);

/// In place of a length that no ASCII byte holds, which then follows in decimal up to a space.
const LONG: u8 = 127;

/// Where a pair lies in the text.
struct Place {
    start: usize,
    key: Range<usize>,
    value: Range<usize>,
}

impl Labels {
    /// The keys must be distinct.
    pub fn new<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut all = SmallVec::<[_; 12]>::new();
        pairs.into_iter().for_each(|pair| all.push(pair));
        Self::pack(&mut all)
    }

    fn pack(pairs: &mut [(&str, &str)]) -> Self {
        pairs.sort_unstable_by_key(|pair| pair.0);
        let mut text = String::with_capacity(pairs.iter().map(|(key, value)| key.len() + value.len() + 2).sum());
        for part in pairs.iter().flat_map(|&(key, value)| [key, value]) {
            match u8::try_from(part.len()) {
                Ok(length @ ..LONG) => text.push(length.into()),
                _ => text += &format!("{}{} ", char::from(LONG), part.len()),
            }
            text += part;
        }
        Self(text.into())
    }

    /// The key or value whose length stands at `at`.
    #[inline]
    fn part(&self, at: usize) -> Option<Range<usize>> {
        match *self.0.as_bytes().get(at)? {
            LONG => self.long_part(at + 1),
            length => Some(at + 1..at + 1 + usize::from(length)),
        }
    }

    #[cold]
    fn long_part(&self, at: usize) -> Option<Range<usize>> {
        let digits = self.0[at..].split(' ').next()?;
        let start = at + digits.len() + 1;
        Some(start..start + digits.parse::<usize>().ok()?)
    }

    #[inline]
    fn place(&self, start: usize) -> Option<Place> {
        let key = self.part(start)?;
        Some(Place { start, value: self.part(key.end)?, key })
    }

    #[inline]
    fn places(&self) -> impl Iterator<Item = Place> {
        std::iter::successors(self.place(0), |last| self.place(last.value.end))
    }

    fn bytes(&self, range: Range<usize>) -> &[u8] {
        &self.0.as_bytes()[range]
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.places().map(|place| (&self.0[place.key], &self.0[place.value]))
    }

    #[inline(never)]
    fn find(&self, key: &str) -> Option<Place> {
        let mut place = self.place(0)?;
        while place.key.len() != key.len() || self.bytes(place.key.clone()) != key.as_bytes() {
            place = self.place(place.value.end)?;
        }
        Some(place)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.find(key).map(|place| &self.0[place.value])
    }

    /// Without those that change at each release, and so would leave a selector behind.
    pub fn lasting(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().filter(|(key, _)| !key.ends_with("version") && !key.ends_with("chart"))
    }

    /// The pairs that `other` lacks.
    #[inline(never)]
    pub fn beyond(&self, other: &Self) -> SmallVec<[(&str, &str); 4]> {
        let (mut extra, mut theirs) = (SmallVec::new(), 0);
        for own in self.places() {
            // Mostly the pairs run side by side.
            let pair = self.bytes(own.start..own.value.end);
            if other.0.as_bytes()[theirs..].starts_with(pair) {
                theirs += pair.len();
                continue;
            }
            let (key, value) = (&self.0[own.key], &self.0[own.value]);
            let mut is_shared = false;
            while let Some(place) = other.place(theirs).filter(|place| other.bytes(place.key.clone()) <= key.as_bytes())
            {
                (is_shared, theirs) = (other.bytes(place.start..place.value.end) == pair, place.value.end);
            }
            if !is_shared {
                extra.push((key, value));
            }
        }
        extra
    }

    pub fn includes(&self, other: &Self) -> bool {
        other.beyond(self).is_empty()
    }

    /// Whether the two sets are equal once `key` is left out of both.
    pub fn equals_apart_from(&self, key: &str, other: &Self) -> bool {
        let gap = |labels: &Self| labels.find(key).map(|place| place.start..place.value.end);
        let (own, theirs) = (gap(self), gap(other));
        // A set that lacks the key would have it where the other one does.
        let nowhere = own.as_ref().or(theirs.as_ref()).map_or(0..0, |gap| gap.start..gap.start);
        let (own, theirs) = (own.unwrap_or(nowhere.clone()), theirs.unwrap_or(nowhere));
        self.0.get(..own.start) == other.0.get(..theirs.start) && self.0.get(own.end..) == other.0.get(theirs.end..)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Roughly the memory that the set and its index entries take.
    pub fn weight(&self) -> usize {
        2 * self.0.len()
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
            assert!(packed.beyond(&theirs).into_iter().eq(extra));
            let rest = |labels: &Labels| Labels::new(labels.iter().filter(|pair| pair.0 != "a"));
            assert!(packed.equals_apart_from("a", &rest(&packed)) && rest(&packed).equals_apart_from("a", &packed));
            assert_eq!(packed.equals_apart_from("a", &theirs), rest(&packed) == rest(&theirs));
        }
    }
}

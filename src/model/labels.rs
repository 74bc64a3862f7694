//! A label set, packed so that an index can hold tens of thousands.

use std::fmt;

pub const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
pub const POD_INDEX: &str = "apps.kubernetes.io/pod-index";
pub const JOB_NAME: &str = "batch.kubernetes.io/job-name";
pub const LEGACY_JOB_NAME: &str = "job-name";
pub const TEMPLATE_HASH: &str = "pod-template-hash";
pub const REVISION_HASH: &str = "controller-revision-hash";
pub const ROLLOUT_HASH: &str = "rollouts-pod-template-hash";

/// Pairs in key order, all in one string.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Labels {
    text: Box<str>,
    /// Where each key and its value end in `text`.
    ends: Box<[(u32, u32)]>,
}

impl Labels {
    /// The keys must be distinct.
    pub fn new<K: AsRef<str>, V: AsRef<str>>(pairs: impl IntoIterator<Item = (K, V)>) -> Self {
        let mut pairs: smallvec::SmallVec<[(K, V); 12]> = pairs.into_iter().collect();
        pairs.sort_unstable_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
        let bytes = pairs.iter().map(|(key, value)| key.as_ref().len() + value.as_ref().len()).sum();
        let mut text = String::with_capacity(bytes);
        let mut append = |part: &str| {
            text.push_str(part);
            text.len() as u32
        };
        let ends = pairs.iter().map(|(key, value)| (append(key.as_ref()), append(value.as_ref()))).collect();
        Self { text: text.into(), ends }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut start = 0;
        self.ends.iter().map(move |&(key_end, end)| {
            let (key_end, end) = (key_end as usize, end as usize);
            let key = &self.text[std::mem::replace(&mut start, end)..key_end];
            (key, &self.text[key_end..end])
        })
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let (text, mut start) = (self.text.as_bytes(), 0);
        let is_key = |&&(key_end, end): &&(u32, u32)| {
            text[std::mem::replace(&mut start, end as usize)..key_end as usize] == *key.as_bytes()
        };
        self.ends.iter().find(is_key).map(|&(key_end, end)| &self.text[key_end as usize..end as usize])
    }

    /// Without those that change at each release, and so would leave a selector behind.
    pub fn lasting(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().filter(|(key, _)| !key.ends_with("version") && !key.ends_with("chart"))
    }

    /// The pairs that `other` lacks.
    pub fn beyond<'a>(&'a self, other: Option<&'a Self>) -> impl Iterator<Item = (&'a str, &'a str)> {
        let mut theirs = other.into_iter().flat_map(Self::iter).peekable();
        self.iter().filter(move |own| {
            while theirs.next_if(|pair| pair.0 < own.0).is_some() {}
            theirs.peek() != Some(own)
        })
    }

    pub fn includes(&self, other: &Self) -> bool {
        other.beyond(Some(self)).next().is_none()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Roughly the memory that the set and its index entries take.
    pub fn weight(&self) -> usize {
        self.text.len() + 64 * self.ends.len()
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_map().entries(self.iter()).finish()
    }
}

//! Label selectors: matching, and whether one lies inside another.

use std::fmt;

use smallvec::SmallVec;

use super::{Labels, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Requirement {
    pub key: Text,
    pub operator: Operator,
    values: SmallVec<[Text; 1]>,
}

impl Requirement {
    pub fn new<V: AsRef<str>>(key: &str, operator: Operator, values: impl IntoIterator<Item = V>) -> Self {
        let mut values: SmallVec<[Text; 1]> = values.into_iter().map(Text::new).collect();
        values.sort_unstable();
        values.dedup();
        Self { key: key.into(), operator, values }
    }

    pub fn equals(key: &str, value: &str) -> Self {
        Self { key: key.into(), operator: Operator::In, values: [value.into()].into() }
    }

    pub fn absent(key: &str) -> Self {
        Self::new::<&str>(key, Operator::DoesNotExist, [])
    }

    pub fn values(&self) -> &[Text] {
        &self.values
    }

    /// The one value that `matchLabels` could ask for instead.
    pub fn sole_value(&self) -> Option<&str> {
        match (self.operator, self.values()) {
            (Operator::In, [value]) => Some(value),
            _ => None,
        }
    }

    pub fn accepts(&self, value: Option<&str>) -> bool {
        let is_listed = value.is_some_and(|value| match self.values() {
            [sole] => sole == value,
            values => values.binary_search_by(|listed| listed.as_str().cmp(value)).is_ok(),
        });
        match self.operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

/// The syntax of `kubectl -l`, which the API server's `labelSelector` also takes.
impl fmt::Display for Requirement {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match (self.operator, self.values()) {
            (Operator::In, [value]) => write!(out, "{key}={value}"),
            (Operator::In, values) => write!(out, "{key} in ({})", values.join(",")),
            (Operator::NotIn, [value]) => write!(out, "{key}!={value}"),
            (Operator::NotIn, values) => write!(out, "{key} notin ({})", values.join(",")),
            (Operator::Exists, _) => write!(out, "{key}"),
            (Operator::DoesNotExist, _) => write!(out, "!{key}"),
        }
    }
}

/// Stands for a label value that no selector can name, since it is not a valid one.
pub const ANY_OTHER_VALUE: &str = "*";

/// All of its requirements must hold, so an empty one takes every pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Selector {
    /// In key order.
    requirements: Box<[Requirement]>,
}

impl FromIterator<Requirement> for Selector {
    fn from_iter<I: IntoIterator<Item = Requirement>>(requirements: I) -> Self {
        let mut requirements: Vec<_> = requirements.into_iter().collect();
        requirements.sort_unstable();
        requirements.dedup();
        Self { requirements: requirements.into() }
    }
}

impl Selector {
    pub fn of_labels(labels: &Labels) -> Self {
        labels.iter().map(|(key, value)| Requirement::equals(key, value)).collect()
    }

    /// A selector worth suggesting for pods with these labels.
    pub fn lasting(labels: &Labels) -> Self {
        let lasting: Self = labels.lasting().map(|(key, value)| Requirement::equals(key, value)).collect();
        if lasting.requirements.is_empty() { Self::of_labels(labels) } else { lasting }
    }

    /// One selector that takes whatever any of these takes, and as little else as their shared keys allow.
    pub fn covering<'a>(selectors: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let keys = selectors.clone().take(1).flat_map(Self::listed).map(|listed| &listed.key);
        let any_of_their_values = |key: &Text| {
            let lists = selectors.clone().map(|selector| selector.listed().find(|listed| listed.key == *key));
            let lists: Vec<&Requirement> = lists.collect::<Option<_>>()?;
            Some(Requirement::new(key, Operator::In, lists.into_iter().flat_map(Requirement::values)))
        };
        keys.filter_map(any_of_their_values).collect()
    }

    pub fn requirements(&self) -> &[Requirement] {
        &self.requirements
    }

    pub fn and(&self, requirement: Requirement) -> Self {
        self.requirements.iter().cloned().chain([requirement]).collect()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.requirements.iter().all(|requirement| requirement.accepts(labels.get(&requirement.key)))
    }

    /// The requirements that list their values, which an index can look up.
    pub fn listed(&self) -> impl Iterator<Item = &Requirement> {
        self.requirements.iter().filter(|requirement| requirement.operator == Operator::In)
    }

    fn on_key(&self, key: &str) -> &[Requirement] {
        let start = self.requirements.partition_point(|own| own.key.as_str() < key);
        let end = self.requirements.partition_point(|own| own.key.as_str() <= key);
        &self.requirements[start..end]
    }

    fn accepts(&self, key: &str, value: Option<&str>) -> bool {
        self.on_key(key).iter().all(|own| own.accepts(value))
    }

    /// Every value of `other`'s key that this selector or `other` can tell apart.
    fn distinct_values<'a>(&'a self, other: &'a Requirement) -> impl Iterator<Item = Option<&'a str>> {
        let listed = self.on_key(&other.key).iter().chain([other]).flat_map(Requirement::values);
        listed.map(|value| Some(value.as_str())).chain([Some(ANY_OTHER_VALUE), None])
    }

    /// Whether any labels at all would match.
    pub fn is_satisfiable(&self) -> bool {
        self.requirements.iter().all(|own| self.distinct_values(own).any(|value| self.accepts(&own.key, value)))
    }

    /// Whether some pod could match this selector, and every such pod matches `outer` too.
    pub fn lies_inside(&self, outer: &Self) -> bool {
        let implied = |theirs: &Requirement| {
            self.distinct_values(theirs).all(|value| theirs.accepts(value) || !self.accepts(&theirs.key, value))
        };
        outer.requirements.iter().all(implied) && self.is_satisfiable()
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, requirement) in self.requirements.iter().enumerate() {
            write!(out, "{}{requirement}", if position == 0 { "" } else { "," })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_selector(random: &mut fastrand::Rng) -> Selector {
        let requirement = |_| {
            let key = ["a", "b"][random.usize(..2)];
            let values = [&["x"][..], &["y"], &["x", "y"]][random.usize(..3)];
            match random.u8(..4) {
                0 => Requirement::new(key, Operator::In, values),
                1 => Requirement::new(key, Operator::NotIn, values),
                2 => Requirement::new::<&str>(key, Operator::Exists, []),
                _ => Requirement::absent(key),
            }
        };
        (0..3).map(requirement).skip(1).collect()
    }

    #[test]
    fn containment_agrees_with_trying_every_label_set() {
        let values = [None, Some("x"), Some("y"), Some("z")];
        let label_set = |a: Option<&str>, b| Labels::new([a.map(|a| ("a", a)), b].into_iter().flatten());
        let all: Vec<_> = values.iter().flat_map(|&a| values.map(|b| label_set(a, b.map(|b| ("b", b))))).collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let (inner, outer) = (random_selector(&mut random), random_selector(&mut random));
            let taken: Vec<_> = all.iter().filter(|labels| inner.matches(labels)).collect();
            let inside = !taken.is_empty() && taken.iter().all(|labels| outer.matches(labels));
            assert_eq!(inner.lies_inside(&outer), inside, "{inner} in {outer}");
            let both = Selector::covering([&inner, &outer].into_iter());
            assert!(all.iter().all(|labels| both.matches(labels) || !(inner.matches(labels) || outer.matches(labels))));
        }
    }
}

//! A map whose values can also be found by tag.

use std::hash::{BuildHasher, Hash};

use foldhash::{HashMap, fast::RandomState};
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::tag::Tag;

pub trait Keyed {
    type Key: Hash + Eq;
    fn key(&self) -> &Self::Key;
}

pub type Slot = u32;

pub struct Table<T> {
    rows: Vec<Option<(T, Box<[Tag]>)>>,
    vacant: Vec<Slot>,
    by_key: HashTable<(u32, Slot)>,
    /// Slots in ascending order.
    by_tag: HashMap<Tag, SmallVec<[Slot; 4]>>,
    hasher: RandomState,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        let (rows, vacant, by_key, by_tag, hasher) = Default::default();
        Self { rows, vacant, by_key, by_tag, hasher }
    }
}

/// The table keeps half of each hash, so that growing it reads no key.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl<T: Keyed> Table<T> {
    fn hash(&self, key: &T::Key) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    #[inline(never)]
    pub fn find(&self, key: &T::Key) -> Option<Slot> {
        if self.is_empty() {
            return None;
        }
        let is_key = |&(_, slot): &(u32, Slot)| self.at(slot).is_some_and(|value| value.key() == key);
        self.by_key.find(widen(self.hash(key)), is_key).map(|entry| entry.1)
    }

    pub fn get(&self, key: &T::Key) -> Option<&T> {
        self.at(self.find(key)?)
    }

    pub fn at(&self, slot: Slot) -> Option<&T> {
        self.rows.get(slot as usize)?.as_ref().map(|row| &row.0)
    }

    /// The caller must leave the key, and what the tags were made from, as they are.
    pub fn at_mut(&mut self, slot: Slot) -> Option<&mut T> {
        self.rows.get_mut(slot as usize)?.as_mut().map(|row| &mut row.0)
    }

    /// The key must not be in the table.
    pub fn insert(&mut self, value: T, tags: &[Tag]) -> Slot {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.rows.push(None);
            self.rows.len() as Slot - 1
        });
        for &tag in tags {
            let slots = self.by_tag.entry(tag).or_default();
            if let Err(position) = slots.binary_search(&slot) {
                slots.insert(position, slot);
            }
        }
        let hash = self.hash(value.key());
        self.by_key.insert_unique(widen(hash), (hash, slot), |entry| widen(entry.0));
        self.rows[slot as usize] = Some((value, tags.into()));
        slot
    }

    pub fn remove(&mut self, slot: Slot) -> Option<T> {
        let (value, tags) = self.rows.get_mut(slot as usize)?.take()?;
        for tag in &tags {
            let Some(slots) = self.by_tag.get_mut(tag) else { continue };
            if let Ok(position) = slots.binary_search(&slot) {
                slots.remove(position);
            }
            if slots.is_empty() {
                self.by_tag.remove(tag);
            }
        }
        if let Ok(entry) = self.by_key.find_entry(widen(self.hash(value.key())), |entry| entry.1 == slot) {
            entry.remove();
        }
        self.vacant.push(slot);
        Some(value)
    }

    #[inline(never)]
    fn slots(&self, tag: Tag) -> &[Slot] {
        self.by_tag.get(&tag).map_or(&[], |slots| slots)
    }

    pub fn tagged(&self, tag: Tag) -> impl ExactSizeIterator<Item = &T> {
        self.slots(tag).iter().map(|&slot| self.at(slot).expect("a tag lists only filled slots"))
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.rows.iter().flatten().map(|row| &row.0)
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }
}

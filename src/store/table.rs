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

#[derive(Clone)]
struct Row<T> {
    value: T,
    tags: Box<[Tag]>,
}

#[derive(Clone)]
pub struct Table<T> {
    rows: Vec<Option<Row<T>>>,
    vacant: Vec<Slot>,
    /// Holds slots rather than keys, which are as large as the values.
    by_key: HashTable<Slot>,
    /// Slots in ascending order.
    by_tag: HashMap<Tag, SmallVec<[Slot; 4]>>,
    hasher: RandomState,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            rows: Vec::new(),
            vacant: Vec::new(),
            by_key: HashTable::new(),
            by_tag: HashMap::default(),
            hasher: RandomState::default(),
        }
    }
}

fn filled<T>(rows: &[Option<Row<T>>], slot: Slot) -> &T {
    &rows[slot as usize].as_ref().expect("only filled slots are listed").value
}

impl<T: Keyed> Table<T> {
    pub fn find(&self, key: &T::Key) -> Option<Slot> {
        self.by_key.find(self.hasher.hash_one(key), |&slot| self.at(slot).key() == key).copied()
    }

    pub fn get(&self, key: &T::Key) -> Option<&T> {
        Some(self.at(self.find(key)?))
    }

    pub fn at(&self, slot: Slot) -> &T {
        filled(&self.rows, slot)
    }

    /// The caller must leave the key, and what the tags were made from, as they are.
    pub fn at_mut(&mut self, slot: Slot) -> &mut T {
        &mut self.rows[slot as usize].as_mut().expect("only filled slots are handed out").value
    }

    /// The key must not be in the table.
    pub fn insert(&mut self, value: T, tags: &[Tag]) -> Slot {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.rows.push(None);
            self.rows.len() as Slot - 1
        });
        self.by_tag.reserve(tags.len());
        for &tag in tags {
            let slots = self.by_tag.entry(tag).or_default();
            if let Err(position) = slots.binary_search(&slot) {
                slots.insert(position, slot);
            }
        }
        self.rows[slot as usize] = Some(Row { value, tags: tags.into() });
        let hash = |&slot: &Slot| self.hasher.hash_one(filled(&self.rows, slot).key());
        self.by_key.insert_unique(hash(&slot), slot, hash);
        slot
    }

    pub fn remove(&mut self, slot: Slot) -> Option<T> {
        let Row { value, tags } = self.rows[slot as usize].take()?;
        for tag in &tags {
            let Some(slots) = self.by_tag.get_mut(tag) else { continue };
            if let Ok(position) = slots.binary_search(&slot) {
                slots.remove(position);
            }
            if slots.is_empty() {
                self.by_tag.remove(tag);
            }
        }
        if let Ok(entry) = self.by_key.find_entry(self.hasher.hash_one(value.key()), |&listed| listed == slot) {
            entry.remove();
        }
        self.vacant.push(slot);
        Some(value)
    }

    pub fn tagged(&self, tag: Tag) -> impl ExactSizeIterator<Item = &T> {
        let slots = self.by_tag.get(&tag).map_or(&[][..], |slots| slots);
        slots.iter().map(|&slot| self.at(slot))
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.rows.iter().flatten().map(|row| &row.value)
    }

    pub fn len(&self) -> usize {
        self.by_key.len()
    }
}

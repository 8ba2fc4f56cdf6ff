//! Many short lists in two allocations.

const END: u32 = u32::MAX;

/// A list for each key below a fixed count. Each gives its newest item first.
pub struct Lists<T> {
    heads: Vec<u32>,
    items: Vec<(T, u32)>,
}

impl<T: Copy + PartialEq> Lists<T> {
    /// Empty lists.
    pub fn new(keys: usize) -> Lists<T> {
        Lists { heads: vec![END; keys], items: Vec::new() }
    }

    /// Adds `item`.
    #[inline]
    pub fn push(&mut self, key: usize, item: T) {
        let next = std::mem::replace(&mut self.heads[key], self.items.len() as u32);
        self.items.push((item, next));
    }

    /// Adds `item` unless it is the newest already, and says whether it did.
    #[inline]
    pub fn push_new(&mut self, key: usize, item: T) -> bool {
        let is_new = self.get(key).next() != Some(item);
        if is_new {
            self.push(key, item);
        }
        is_new
    }

    /// The items of one list.
    #[inline]
    pub fn get(&self, key: usize) -> impl Iterator<Item = T> {
        let first = self.items.get(self.heads[key] as usize);
        std::iter::successors(first, |(_, next)| self.items.get(*next as usize)).map(|(item, _)| *item)
    }
}

//! Values that are decoded on first use, so that start-up does not grow with the number of rules.
//!
//! The encoded tables are a row of parts, each of which ends with the position of its start. A [`Lazy`] is written as the
//! position of the end of an earlier part. So decoding what holds it touches none of its pages.

use crate::Opcode;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::cell::{Cell, RefCell};
use std::sync::OnceLock;

/// A `T` that stays in its encoded form until [`Lazy::get`] asks for it.
#[derive(Clone, Debug)]
pub struct Lazy<T> {
    /// All parts up to its own.
    encoded: &'static [u8],
    value: OnceLock<Box<T>>,
}

/// The parts that are written so far, and where each ends.
#[derive(Default)]
struct Parts {
    bytes: Vec<u8>,
    ends: FxHashMap<Vec<u8>, u32>,
}

// serde hands no state to the code for a field.
thread_local! {
    static WRITTEN: RefCell<Parts> = RefCell::default();
    static BEING_READ: Cell<&'static [u8]> = const { Cell::new(&[]) };
}

/// The bytes of a value that holds no [`Lazy`], or else of its own part.
pub(crate) fn bytes_of(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("tables hold only sequences of known length")
}

/// Gives the end of a part that holds `value`.
fn add_part(value: &impl Serialize) -> u32 {
    let part = bytes_of(value);
    WRITTEN.with_borrow_mut(|Parts { bytes, ends }| {
        *ends.entry(part).or_insert_with_key(|part| {
            let start = bytes.len() as u32;
            bytes.extend_from_slice(part);
            bytes.extend(start.to_le_bytes());
            bytes.len() as u32
        })
    })
}

/// The parts of `value`, of which its own is the last.
pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    add_part(value);
    WRITTEN.take().bytes
}

/// The value of the last of `parts`.
#[inline]
pub(crate) fn decode<T: Deserialize<'static>>(parts: &'static [u8]) -> postcard::Result<T> {
    postcard::from_bytes(open(parts))
}

#[inline(never)]
fn open(parts: &'static [u8]) -> &'static [u8] {
    BEING_READ.set(parts);
    let last =
        parts.split_last_chunk().and_then(|(rest, &start)| rest.get(u32::from_le_bytes(start) as usize..));
    last.unwrap_or_default()
}

impl<T: Default> Default for Lazy<T> {
    fn default() -> Self {
        T::default().into()
    }
}

impl<T> From<T> for Lazy<T> {
    fn from(value: T) -> Self {
        Lazy { encoded: &[], value: Box::new(value).into() }
    }
}

impl<T: Deserialize<'static>> Lazy<T> {
    /// The value.
    #[inline]
    pub fn get(&self) -> &T {
        if let Some(value) = self.value.get() { value } else { self.decode() }
    }

    /// The value, to change it.
    pub fn get_mut(&mut self) -> &mut T {
        self.get();
        self.value.get_mut().expect("it has just been decoded")
    }

    #[cold]
    fn decode(&self) -> &T {
        self.value
            .get_or_init(|| decode(self.encoded).expect("written by the same code as the tables around it"))
    }
}

impl<T: Serialize + Deserialize<'static>> Serialize for Lazy<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        add_part(self.get()).to_le_bytes().serialize(serializer)
    }
}

impl<'de: 'static, T> Deserialize<'de> for Lazy<T> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let end = u32::from_le_bytes(Deserialize::deserialize(deserializer)?) as usize;
        Ok(Lazy { encoded: BEING_READ.get().get(..end).unwrap_or_default(), value: OnceLock::new() })
    }
}

impl<T: Deserialize<'static>> std::ops::Deref for Lazy<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.get()
    }
}

impl<'a, T> IntoIterator for &'a Lazy<Vec<T>>
where
    Vec<T>: Deserialize<'static>,
{
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.get().iter()
    }
}

/// How many entries of a [`Chunked`] or a [`ByOpcode`] come at once.
const CHUNK: usize = 32;

/// A long list of small things, which is decoded a part at a time.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound(serialize = "T: Serialize + Deserialize<'static>", deserialize = "'de: 'static"))]
pub struct Chunked<T>(Vec<Lazy<Vec<T>>>);

impl<T> Default for Chunked<T> {
    fn default() -> Self {
        Chunked(Vec::new())
    }
}

impl<T> From<Vec<T>> for Chunked<T> {
    fn from(all: Vec<T>) -> Self {
        let (count, mut all) = (all.len().div_ceil(CHUNK), all.into_iter());
        Chunked((0..count).map(|_| all.by_ref().take(CHUNK).collect::<Vec<_>>().into()).collect())
    }
}

impl<T: Deserialize<'static>> Chunked<T> {
    /// The entry at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&T> {
        self.0.get(index / CHUNK)?.get().get(index % CHUNK)
    }

    /// All entries.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flatten()
    }
}

impl<T: Deserialize<'static>> std::ops::Index<usize> for Chunked<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        &self.0[index / CHUNK][index % CHUNK]
    }
}

/// Something that is worked out for an opcode when that is first met. It takes memory only near those that are.
#[derive(Debug)]
pub struct ByOpcode<T>(Vec<OnceLock<Box<[OnceLock<T>; CHUNK]>>>);

impl<T> ByOpcode<T> {
    /// One with room for each opcode of `tables`.
    pub fn new(tables: &crate::Tables) -> Self {
        ByOpcode((0..tables.opcodes.len().div_ceil(CHUNK)).map(|_| OnceLock::new()).collect())
    }

    /// The entry of `opcode`.
    #[inline]
    pub fn get_or_init(&self, opcode: Opcode, work_out: impl FnOnce() -> T) -> &T {
        let chunk =
            self.0[opcode.index() / CHUNK].get_or_init(|| Box::new([const { OnceLock::new() }; CHUNK]));
        chunk[opcode.index() % CHUNK].get_or_init(work_out)
    }
}

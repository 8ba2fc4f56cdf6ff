//! Identifiers and strings, stored once so that they copy, compare and hash as one word.

use rustc_hash::{FxBuildHasher, FxHashMap};
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Mutex, PoisonError};

/// An identifier or a string. Its text lasts as long as the process, and every compilation shares it.
#[derive(Clone)]
pub struct Name(&'static Entry);

struct Entry {
    text: &'static str,
    /// That of the text, so that maps have the same order in each run.
    hash: u64,
}

impl From<&str> for Name {
    fn from(text: &str) -> Name {
        static ALL: Mutex<FxHashMap<&str, Name>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
        let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = all.get(text) {
            return known.clone();
        }
        let entry = Entry { text: String::from(text).leak(), hash: FxBuildHasher.hash_one(text) };
        let name = Name(Box::leak(Box::new(entry)));
        all.insert(name.0.text, name.clone());
        name
    }
}

impl From<String> for Name {
    fn from(text: String) -> Name {
        text.as_str().into()
    }
}

impl Default for Name {
    fn default() -> Name {
        "".into()
    }
}

impl Name {
    pub fn as_str(&self) -> &'static str {
        self.0.text
    }
}

impl std::ops::Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        self.0.text
    }
}

impl AsRef<str> for Name {
    fn as_ref(&self) -> &str {
        self
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Name) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Name {}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Name) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Name) -> std::cmp::Ordering {
        self.0.text.cmp(other.0.text)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.text.fmt(f)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.text.fmt(f)
    }
}

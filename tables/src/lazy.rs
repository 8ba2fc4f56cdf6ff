//! Values that are decoded on first use, so that start-up does not grow with the number of rules.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::sync::OnceLock;

/// A `T` that stays in its encoded form until [`Lazy::get`] asks for it.
#[derive(Debug)]
pub struct Lazy<T> {
    encoded: &'static [u8],
    value: OnceLock<T>,
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("tables hold only sequences of known length")
}

impl<T: Default> Default for Lazy<T> {
    fn default() -> Self {
        T::default().into()
    }
}

impl<T> From<T> for Lazy<T> {
    fn from(value: T) -> Self {
        Lazy { encoded: &[], value: value.into() }
    }
}

impl<T: Deserialize<'static>> Lazy<T> {
    /// The value.
    #[inline]
    pub fn get(&self) -> &T {
        self.value.get_or_init(|| {
            postcard::from_bytes(self.encoded).expect("written by the same code as the tables around it")
        })
    }
}

impl<T: Serialize + Deserialize<'static>> Serialize for Lazy<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&encode(self.get()))
    }
}

impl<'de: 'static, T> Deserialize<'de> for Lazy<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Lazy { encoded: Deserialize::deserialize(deserializer)?, value: OnceLock::new() })
    }
}

impl<T: Deserialize<'static>> std::ops::Deref for Lazy<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.get()
    }
}

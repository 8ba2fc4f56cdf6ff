//! What a description hands to Rust passes besides rules: sets of instructions, lists and records.

use crate::{ConditionId, Export, Lazy, Opcode, Subtarget, Tables, Text, Ty, table_id};
use serde::de::value::{Error, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Error as _, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use std::borrow::Cow;

table_id!(
    /// An [`InstructionSet`].
    SetId(u16) => sets: InstructionSet
);
table_id!(
    /// An exported list, string or record. See [`Tables::read`].
    DataId(u16) => data: Lazy<Data>
);

/// Some opcodes, with a bit for each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct InstructionSet(Cow<'static, [u8]>);

impl<'de: 'static> Deserialize<'de> for InstructionSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(|bytes| InstructionSet(Cow::Borrowed(bytes)))
    }
}

impl InstructionSet {
    /// Whether `opcode` is a member.
    #[inline]
    pub fn contains(&self, opcode: Opcode) -> bool {
        self.0.get(opcode.index() / 8).is_some_and(|byte| byte >> (opcode.index() % 8) & 1 != 0)
    }

    /// Whether it has a member in common with `other`.
    pub fn meets(&self, other: &InstructionSet) -> bool {
        self.0.iter().zip(&*other.0).any(|(own, other)| own & other != 0)
    }

    /// The members, in rising order.
    pub fn iter(&self) -> impl Iterator<Item = Opcode> {
        (0..8 * self.0.len()).map(|index| Opcode(index as u16)).filter(|&opcode| self.contains(opcode))
    }
}

impl std::ops::BitOrAssign<&InstructionSet> for InstructionSet {
    fn bitor_assign(&mut self, other: &InstructionSet) {
        let bytes = self.0.to_mut();
        bytes.resize(bytes.len().max(other.0.len()), 0);
        bytes.iter_mut().zip(&*other.0).for_each(|(own, other)| *own |= other);
    }
}

impl FromIterator<Opcode> for InstructionSet {
    fn from_iter<I: IntoIterator<Item = Opcode>>(members: I) -> Self {
        let mut bytes = Vec::new();
        for opcode in members {
            bytes.resize(bytes.len().max(opcode.index() / 8 + 1), 0);
            bytes[opcode.index() / 8] |= 1 << (opcode.index() % 8);
        }
        InstructionSet(bytes.into())
    }
}

/// A value of a description.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub enum Data {
    /// `?`, or a record on a chip that does not have it.
    #[default]
    Unset,
    /// A number, or something with an id.
    One(Export),
    /// A string, or a name.
    Text(Text),
    /// A type.
    Type(Ty),
    /// A list.
    List(Vec<Data>),
    /// The first on chips that meet the condition, and the second on the others.
    Choice(ConditionId, Box<[Lazy<Data>; 2]>),
    /// The name of a record's class, and its fields.
    Record(Text, Vec<(Text, Data)>),
}

/// Exported data that is not what the Rust code which reads it expects.
#[derive(Debug, thiserror::Error)]
#[error("the rules export `{name}` in another shape than the target's Rust code expects: {cause}")]
pub struct DataError {
    name: String,
    cause: Error,
}

impl Tables {
    /// Whether `opcode` is in `set`.
    #[inline]
    pub fn is_in(&self, set: SetId, opcode: Opcode) -> bool {
        self[set].contains(opcode)
    }

    /// An exported string that is the same on every chip.
    pub fn text(&self, data: DataId) -> Option<&str> {
        if let Data::Text(text) = self[data].get() { Some(text) } else { None }
    }

    /// Exported data as it is on one chip.
    ///
    /// A list is a `Vec` or a tuple, and leaves out the records that the chip lacks. A record is a struct, or the variant
    /// of an enum that has the name of its class. A string may be a variant without fields, and `?` is `None`.
    pub fn read<T: DeserializeOwned>(&self, data: DataId, chip: &Subtarget) -> Result<T, DataError> {
        T::deserialize(Reader::new(&self[data], chip)).map_err(|cause| {
            let exported = self.exports.iter().find(|(_, export)| *export == Export::Data(data));
            DataError { name: exported.map_or(String::new(), |(name, _)| name.clone()), cause }
        })
    }
}

/// Data whose outermost choices are made.
#[derive(Clone, Copy)]
struct Reader<'d> {
    data: &'d Data,
    chip: &'d Subtarget,
}

impl<'d> Reader<'d> {
    fn new(mut data: &'d Data, chip: &'d Subtarget) -> Self {
        while let Data::Choice(condition, both) = data {
            data = both[usize::from(!chip.holds(*condition))].get();
        }
        Reader { data, chip }
    }

    fn number(self) -> Option<i64> {
        match *self.data {
            Data::One(Export::Int(value)) => Some(value),
            Data::One(Export::Value(value)) => Some(self.chip.value(value)),
            _ => None,
        }
    }

    /// The name of the id's Rust type, and its number.
    fn id(self) -> Option<(&'static str, u32)> {
        let Data::One(export) = *self.data else { return None };
        Some(match export {
            Export::Opcode(id) => ("Opcode", id.0.into()),
            Export::Feature(id) => ("FeatureId", id.0.into()),
            Export::Bank(id) => ("BankId", id.0.into()),
            Export::Class(id) => ("ClassId", id.0.into()),
            Export::Register(id) => ("PhysReg", id.0),
            Export::SubReg(id) => ("SubReg", id.0.into()),
            Export::Set(id) => ("SetId", id.0.into()),
            Export::Int(_) | Export::Value(_) | Export::Data(_) => return None,
        })
    }
}

impl<'de> IntoDeserializer<'de> for Reader<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let read = |data| Reader::new(data, self.chip);
        match self.data {
            _ if let Some(number) = self.number() => visitor.visit_i64(number),
            Data::Text(text) => visitor.visit_str(text),
            Data::List(all) => {
                let is_here = |it: &&Data| {
                    matches!(it, Data::Unset) || !matches!(Reader::new(it, self.chip).data, Data::Unset)
                };
                SeqDeserializer::new(all.iter().filter(is_here).map(read)).deserialize_any(visitor)
            }
            Data::Record(_, fields) => visitor
                .visit_map(MapDeserializer::new(fields.iter().map(|(name, data)| (&**name, read(data))))),
            _ => Err(Error::custom(format_args!("found {:?}", self.data))),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match (self.number(), self.data) {
            (Some(number), _) => visitor.visit_bool(number != 0),
            (_, Data::One(Export::Feature(feature))) => visitor.visit_bool(self.chip.has(*feature)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if let Data::Unset = self.data { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        match (self.id(), self.data) {
            (Some((kind, id)), _) if kind == name => visitor.visit_newtype_struct(id.into_deserializer()),
            (_, Data::Type(ty)) if name == "Ty" => visitor.visit_newtype_struct(ty.raw().into_deserializer()),
            _ => Err(Error::custom(format_args!("expected a `{name}`, found {:?}", self.data))),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.data {
            Data::Text(name) => visitor.visit_enum(name.as_str().into_deserializer()),
            Data::Record(class, _) => visitor
                .visit_enum(MapAccessDeserializer::new(MapDeserializer::new([(&**class, self)].into_iter()))),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf
        unit_struct seq tuple tuple_struct map struct identifier
    }
}

//! The lists and records that a description hands to Rust passes. They are read straight from their bytes.

use crate::lazy::bytes_of;
use crate::text::text_of;
use crate::{ConditionId, Export, Subtarget, Tables, Ty, table_id};
use serde::de::value::Error;
use serde::de::{
    DeserializeOwned, DeserializeSeed, EnumAccess, Error as _, IntoDeserializer, MapAccess, SeqAccess,
    Unexpected, VariantAccess, Visitor,
};
use serde::{Deserialize, Deserializer, Serialize};
use std::borrow::Cow;

table_id!(
    /// An exported list, string or record. See [`Tables::read`].
    DataId(u16) => data: EncodedData
);

/// A value of a description.
#[derive(Debug, Default)]
pub enum Data {
    /// `?`, or a record on a chip that does not have it.
    #[default]
    Unset,
    /// A number, or something with an id.
    One(Export),
    /// A string, or a name.
    Text(String),
    /// A type.
    Type(Ty),
    /// A list.
    List(Vec<Data>),
    /// The first on chips that meet the condition, and the second on the others.
    Choice(ConditionId, Box<[Data; 2]>),
    /// The name of a record's class, and its fields.
    Record(String, Vec<(String, Data)>),
}

/// [`Data`], as tables keep it.
#[derive(Debug, Serialize, Deserialize)]
pub struct EncodedData(#[serde(borrow)] Cow<'static, [u8]>);

/// The outermost level of [`Data`]. What it holds is a row of nodes, in which each field follows its name.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Node<'d> {
    Unset,
    One(Export),
    Text(&'d [u8]),
    Type(Ty),
    List(&'d [u8]),
    Choice(ConditionId, &'d [u8], &'d [u8]),
    Record(&'d [u8], &'d [u8]),
}

impl Data {
    fn bytes(&self) -> Vec<u8> {
        match self {
            Data::Unset => bytes_of(&Node::Unset),
            Data::One(export) => bytes_of(&Node::One(*export)),
            Data::Text(text) => bytes_of(&Node::Text(text.as_bytes())),
            Data::Type(ty) => bytes_of(&Node::Type(*ty)),
            Data::List(all) => bytes_of(&Node::List(&all.iter().flat_map(Data::bytes).collect::<Vec<_>>())),
            Data::Choice(condition, both) => {
                bytes_of(&Node::Choice(*condition, &both[0].bytes(), &both[1].bytes()))
            }
            Data::Record(class, fields) => {
                let fields = fields.iter().flat_map(|(name, data)| [bytes_of(name), data.bytes()]);
                bytes_of(&Node::Record(class.as_bytes(), &fields.collect::<Vec<_>>().concat()))
            }
        }
    }
}

impl From<Data> for EncodedData {
    fn from(data: Data) -> Self {
        EncodedData(data.bytes().into())
    }
}

/// Reads the start of `bytes`, and leaves the rest.
#[inline]
fn take<'d, T: Deserialize<'d>>(bytes: &mut &'d [u8]) -> T {
    let (first, rest) = postcard::take_from_bytes(bytes).expect("`Data::bytes` has written it");
    *bytes = rest;
    first
}

/// Exported data that is not what the Rust code which reads it expects.
#[derive(Debug, thiserror::Error)]
#[error("the rules export `{name}` in another shape than the target's Rust code expects: {cause}")]
pub struct DataError {
    name: String,
    cause: Error,
}

impl Tables {
    /// An exported string that is the same on every chip.
    pub fn text(&self, data: DataId) -> Option<&str> {
        if let Node::Text(text) = take(&mut &*self[data].0) { text_of(text) } else { None }
    }

    /// Exported data as it is on one chip.
    ///
    /// A list is a `Vec` or a tuple, and leaves out the records that the chip lacks. A record is a struct, or the variant
    /// of an enum that has the name of its class. A string may be a variant without fields, and `?` is `None`.
    pub fn read<T: DeserializeOwned>(&self, data: DataId, chip: &Subtarget) -> Result<T, DataError> {
        T::deserialize(&Reader::new(take(&mut &*self[data].0), chip))
            .map_err(|cause| self.misread(data, cause))
    }

    #[cold]
    fn misread(&self, data: DataId, cause: Error) -> DataError {
        let exported = self.exports.iter().find(|(_, export)| *export == Export::Data(data));
        DataError { name: exported.map_or(String::new(), |(name, _)| name.to_string()), cause }
    }
}

/// Data whose outermost choices are made.
struct Reader<'d> {
    node: Node<'d>,
    chip: &'d Subtarget,
}

/// The rest of a list, or of a record's fields.
struct Row<'d> {
    bytes: &'d [u8],
    chip: &'d Subtarget,
}

impl<'d> Reader<'d> {
    fn new(mut node: Node<'d>, chip: &'d Subtarget) -> Self {
        while let Node::Choice(condition, then, otherwise) = node {
            node = take(&mut if chip.holds(condition) { then } else { otherwise });
        }
        Reader { node, chip }
    }

    #[cold]
    fn mismatch(&self, expected: &str) -> Error {
        let found = match self.node {
            Node::Text(_) => "a string".into(),
            Node::List(_) => "a list".into(),
            Node::Record(class, _) => format!("a `{}`", String::from_utf8_lossy(class)),
            node => format!("{node:?}"),
        };
        Error::custom(format_args!("expected {expected}, found {found}"))
    }

    #[inline(never)]
    fn number(&self) -> Result<i64, Error> {
        match self.node {
            Node::One(Export::Int(value)) => Ok(value),
            Node::One(Export::Value(value)) => Ok(self.chip.value(value)),
            _ => Err(self.mismatch("a number")),
        }
    }

    #[inline(never)]
    fn text(&self) -> Result<&'d str, Error> {
        let Node::Text(text) = self.node else { return Err(self.mismatch("a string")) };
        text_of(text).ok_or_else(|| self.mismatch("UTF-8"))
    }

    /// The number of an id whose Rust type has this name.
    #[inline(never)]
    fn id(&self, name: &str) -> Result<i64, Error> {
        Ok(match (self.node, name) {
            (Node::One(Export::Opcode(id)), "Opcode") => id.0.into(),
            (Node::One(Export::Feature(id)), "FeatureId") => id.0.into(),
            (Node::One(Export::Bank(id)), "BankId") => id.0.into(),
            (Node::One(Export::Class(id)), "ClassId") => id.0.into(),
            (Node::One(Export::Register(id)), "PhysReg") => id.0.into(),
            (Node::One(Export::SubReg(id)), "SubReg") => id.0.into(),
            (Node::One(Export::Set(id)), "SetId") => id.0.into(),
            (Node::Type(ty), "Ty") => ty.raw(),
            _ => return Err(self.mismatch(&format!("a `{name}`"))),
        })
    }

    fn items(&self) -> Result<Row<'d>, Error> {
        let Node::List(bytes) = self.node else { return Err(self.mismatch("a list")) };
        Ok(Row { bytes, chip: self.chip })
    }

    fn fields(&self) -> Result<Row<'d>, Error> {
        let Node::Record(_, bytes) = self.node else { return Err(self.mismatch("a record")) };
        Ok(Row { bytes, chip: self.chip })
    }
}

impl<'d> Row<'d> {
    /// The next item that the chip has.
    #[inline(never)]
    fn item(&mut self) -> Option<Reader<'d>> {
        while !self.bytes.is_empty() {
            let node = take(&mut self.bytes);
            let reader = Reader::new(node, self.chip);
            if matches!(node, Node::Unset) || !matches!(reader.node, Node::Unset) {
                return Some(reader);
            }
        }
        None
    }

    #[inline(never)]
    fn name(&mut self) -> Option<&'d [u8]> {
        (!self.bytes.is_empty()).then(|| take(&mut self.bytes))
    }

    #[inline(never)]
    fn value(&mut self) -> Reader<'d> {
        Reader::new(take(&mut self.bytes), self.chip)
    }
}

impl<'de> SeqAccess<'de> for Row<'_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Error> {
        self.item().map(|item| seed.deserialize(&item)).transpose()
    }
}

impl<'de> MapAccess<'de> for Row<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        self.name().map(|name| seed.deserialize(name.into_deserializer())).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        seed.deserialize(&self.value())
    }
}

impl<'de> EnumAccess<'de> for &Reader<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Result<(V::Value, Self), Error> {
        let (Node::Text(name) | Node::Record(name, _)) = self.node else {
            return Err(self.mismatch("a string or a record"));
        };
        Ok((seed.deserialize(name.into_deserializer())?, self))
    }
}

impl<'de> VariantAccess<'de> for &Reader<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        Err(Error::invalid_type(Unexpected::StructVariant, &visitor))
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(self.fields()?)
    }
}

/// Each visitor is given only the one shape that it asks for, so that no code is made for the others.
macro_rules! shapes {
    ($($($method:ident($($unused:ty),*))* => |$this:ident, $visitor:ident| $body:expr;)*) => {$(
        shapes!(@each [$($method($($unused),*))*] $this $visitor $body);
    )*};
    (@each [$($method:ident($($unused:ty),*))*] $this:ident $visitor:ident $body:expr) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $unused,)* $visitor: V) -> Result<V::Value, Error> {
            let $this = self;
            $body
        }
    )*};
}

impl<'de> Deserializer<'de> for &Reader<'_> {
    type Error = Error;

    shapes! {
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64()
            => |this, visitor| visitor.visit_i64(this.number()?);
        deserialize_str() deserialize_string() deserialize_identifier() => |this, visitor| visitor.visit_str(this.text()?);
        deserialize_seq() => |this, visitor| visitor.visit_seq(this.items()?);
        deserialize_map() deserialize_struct(&'static str, &'static [&'static str])
            => |this, visitor| visitor.visit_map(this.fields()?);
        deserialize_enum(&'static str, &'static [&'static str]) => |this, visitor| visitor.visit_enum(this);
        deserialize_unit() deserialize_ignored_any() => |_this, visitor| visitor.visit_unit();
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node {
            Node::Text(_) => self.deserialize_str(visitor),
            Node::List(_) => self.deserialize_seq(visitor),
            Node::Record(..) => self.deserialize_map(visitor),
            _ => self.deserialize_i64(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Error> {
        let mut items = self.items()?;
        let value = visitor.visit_seq(&mut items)?;
        if items.item().is_none() { Ok(value) } else { Err(self.mismatch(&format!("only {length} items"))) }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(match self.node {
            Node::One(Export::Feature(feature)) => self.chip.has(feature),
            _ => self.number()? != 0,
        })
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if let Node::Unset = self.node { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self.id(name)?.into_deserializer())
    }

    serde::forward_to_deserialize_any! { f32 f64 char bytes byte_buf unit_struct tuple_struct }
}

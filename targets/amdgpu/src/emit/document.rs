//! Metadata: MessagePack in objects, and YAML in assembly. Keys are in the order that an assembler gives them.

use serde::{Serialize, Serializer};
use std::borrow::Cow;
use std::fmt::Write;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value<'a> {
    Number(u64),
    Flag(bool),
    Text(Cow<'a, str>),
    List(Vec<Value<'a>>),
    Map(Vec<(Value<'a>, Value<'a>)>),
}

/// A map that is being filled.
#[derive(Default)]
pub struct Map<'a>(Vec<(Value<'a>, Value<'a>)>);

impl<'a> Map<'a> {
    pub fn set(&mut self, key: impl Into<Value<'a>>, value: impl Into<Value<'a>>) {
        self.0.push((key.into(), value.into()));
    }

    pub fn set_some(&mut self, key: &'a str, value: Option<impl Into<Value<'a>>>) {
        self.0.extend(value.map(|value| (key.into(), value.into())));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> From<Map<'a>> for Value<'a> {
    /// Of equal keys, the last counts.
    fn from(Map(mut entries): Map<'a>) -> Self {
        entries.reverse();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
        Value::Map(entries)
    }
}

macro_rules! value_from {
    ($($from:ty => $make:expr),*) => {$(
        impl<'a> From<$from> for Value<'a> {
            fn from(given: $from) -> Self {
                $make(given)
            }
        }
    )*};
}

value_from! {
    u64 => Value::Number,
    bool => Value::Flag,
    Cow<'a, str> => Value::Text,
    &'a str => |text| Value::Text(Cow::Borrowed(text)),
    String => |text| Value::Text(Cow::Owned(text)),
    Vec<Value<'a>> => Value::List
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Value::Number(number) => to.serialize_u64(*number),
            Value::Flag(flag) => to.serialize_bool(*flag),
            Value::Text(text) => to.serialize_str(text),
            Value::List(items) => to.collect_seq(items),
            Value::Map(entries) => to.collect_map(entries.iter().map(|(key, value)| (key, value))),
        }
    }
}

impl Value<'_> {
    pub fn packed(&self) -> Vec<u8> {
        rmp_serde::to_vec(self).expect("all lengths are known, and memory takes any bytes")
    }

    /// Writes the value after a `-` or a `:`, and ends its last line. Lines of its own start with `indent` spaces.
    pub fn write_yaml(&self, out: &mut String, indent: usize, is_item: bool) {
        let start_line = |out: &mut String, index: usize| match index {
            0 if is_item => out.push(' '),
            _ => _ = write!(out, "{}{:indent$}", if index == 0 { "\n" } else { "" }, ""),
        };
        match self {
            Value::List(items) if !items.is_empty() => {
                for (index, item) in items.iter().enumerate() {
                    start_line(out, index);
                    out.push('-');
                    item.write_yaml(out, indent + 2, true);
                }
            }
            Value::Map(entries) if !entries.is_empty() => {
                for (index, (key, value)) in entries.iter().enumerate() {
                    start_line(out, index);
                    key.write_scalar(out);
                    out.push(':');
                    value.write_yaml(out, indent + 2, false);
                }
            }
            _ => {
                out.push(' ');
                self.write_scalar(out);
                out.push('\n');
            }
        }
    }

    fn write_scalar(&self, out: &mut String) {
        match self {
            Value::Number(number) => _ = write!(out, "{number}"),
            Value::Flag(flag) => _ = write!(out, "{flag}"),
            Value::List(_) => out.push_str("[]"),
            Value::Map(_) => out.push_str("{}"),
            Value::Text(text) if is_plain(text) => out.push_str(text),
            Value::Text(text) => {
                // The assembler reads the line first, so nothing in it may look like a comment.
                out.push_str("!str \"");
                for letter in text.chars() {
                    match letter {
                        _ if letter.is_ascii_alphanumeric() || " _-+.,:*%()<>[]=".contains(letter) => {
                            out.push(letter)
                        }
                        '\0'..='\x7f' => _ = write!(out, "\\x{:02x}", u32::from(letter)),
                        _ => _ = write!(out, "\\U{:08x}", u32::from(letter)),
                    }
                }
                out.push('"');
            }
        }
    }
}

/// Whether `text` reads as itself without quotes.
fn is_plain(text: &str) -> bool {
    const MEANINGFUL: [&str; 12] =
        ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "inf", "infinity", "nan"];
    let word = text.strip_prefix('.').unwrap_or(text);
    word.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && word.bytes().all(|it| it.is_ascii_alphanumeric() || b"_.-".contains(&it))
        && !MEANINGFUL.iter().any(|it| it.eq_ignore_ascii_case(word))
}

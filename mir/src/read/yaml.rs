//! From the YAML parser's events to [`Yaml`], and typed looks at that.

use super::{Lines, Read, ReadError, ReadErrorKind};
use crate::{Position, Yaml};
use saphyr_parser::{Event, Marker, Parser, ScalarStyle, StrInput};

const MAX_DEPTH: u32 = 32;

struct Events<'a> {
    parser: Parser<'a, StrInput<'a>>,
    first_line: u32,
}

impl<'a> Events<'a> {
    fn position(&self, marker: &Marker) -> Position {
        Position { line: self.first_line + marker.line() as u32 - 1, column: marker.col() as u32 + 1 }
    }

    fn next(&mut self) -> Read<(Event<'a>, Position)> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, self.position(&span.start))),
            Some(Err(error)) => Err(ReadError::new(
                self.position(error.marker()),
                ReadErrorKind::Yaml(error.info().to_owned()),
            )),
            None => Ok((Event::StreamEnd, Position { line: self.first_line, column: 1 })),
        }
    }

    fn value(&mut self, (event, position): (Event, Position), depth: u32) -> Read<Yaml> {
        let fail = |kind| Err(ReadError::new(position, kind));
        match event {
            _ if depth > MAX_DEPTH => fail(ReadErrorKind::Limit("YAML may nest at most 32 levels deep")),
            Event::Scalar(text, ScalarStyle::Plain, ..) if matches!(&*text, "" | "~") => Ok(Yaml::default()),
            Event::Scalar(text, style, ..) => {
                let quote = matches!(style, ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted);
                Ok(Yaml::Scalar(
                    text.into_owned(),
                    Position { column: position.column + u32::from(quote), ..position },
                ))
            }
            Event::SequenceStart(..) => {
                let mut items = Vec::new();
                loop {
                    match self.next()? {
                        (Event::SequenceEnd, _) => return Ok(Yaml::List(items)),
                        item => items.push(self.value(item, depth + 1)?),
                    }
                }
            }
            Event::MappingStart(..) => self.entries(depth).map(Yaml::Map),
            _ => fail(ReadErrorKind::Expected("a scalar, a list or a mapping")),
        }
    }

    fn entries(&mut self, depth: u32) -> Read<Vec<(String, Yaml)>> {
        let mut entries = Vec::new();
        loop {
            match self.next()? {
                (Event::MappingEnd, _) => return Ok(entries),
                (Event::Scalar(key, ..), _) => {
                    let value = self.next()?;
                    entries.push((key.into_owned(), self.value(value, depth + 1)?));
                }
                (_, position) => return Err(ReadError::new(position, ReadErrorKind::Expected("a key"))),
            }
        }
    }
}

/// The entries of the mapping in `lines`, which may be empty.
pub(super) fn parse_fields(lines: Lines) -> Read<Vec<(String, Yaml)>> {
    let mut events = Events { parser: Parser::new_from_str(lines.text), first_line: lines.first };
    let mut fields = Vec::new();
    loop {
        match events.next()? {
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (Event::StreamEnd, _) => return Ok(fields),
            (Event::MappingStart(..), _) => fields.append(&mut events.entries(0)?),
            (_, position) => return Err(ReadError::new(position, ReadErrorKind::Expected("'key: value'"))),
        }
    }
}

/// A value being taken apart, with the place to blame if it has none of its own.
pub(super) struct Field {
    pub value: Yaml,
    pub position: Position,
}

fn first_position(value: &Yaml) -> Option<Position> {
    match value {
        Yaml::Scalar(_, position) => Some(*position),
        Yaml::List(items) => items.iter().find_map(first_position),
        Yaml::Map(entries) => entries.iter().find_map(|(_, value)| first_position(value)),
    }
}

impl Field {
    pub fn new(value: Yaml, fallback: Position) -> Field {
        Field { position: first_position(&value).unwrap_or(fallback), value }
    }

    pub fn error(&self, kind: ReadErrorKind) -> ReadError {
        ReadError::new(self.position, kind)
    }

    pub fn text(&self) -> Read<&str> {
        self.value.text().ok_or_else(|| self.error(ReadErrorKind::Expected("a scalar")))
    }

    pub fn parse<T: std::str::FromStr>(&self, expected: &'static str) -> Read<T> {
        self.text()?.parse().map_err(|_| self.error(ReadErrorKind::Expected(expected)))
    }

    pub fn boolean(&self) -> Read<bool> {
        match self.text()?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "y" => Ok(true),
            "false" | "no" | "off" | "n" => Ok(false),
            _ => Err(self.error(ReadErrorKind::Expected("'true' or 'false'"))),
        }
    }

    pub fn mapping(self) -> Read<Yaml> {
        let is_map = matches!(self.value, Yaml::Map(_));
        if is_map { Ok(self.value) } else { Err(self.error(ReadErrorKind::Expected("a mapping"))) }
    }

    pub fn items(self) -> Read<impl Iterator<Item = Field>> {
        let items = match self.value {
            Yaml::List(items) => items,
            Yaml::Map(entries) if entries.is_empty() => Vec::new(),
            _ => return Err(self.error(ReadErrorKind::Expected("a list"))),
        };
        Ok(items.into_iter().map(move |item| Field::new(item, self.position)))
    }

    /// Removes `key` from a mapping.
    pub fn take(&mut self, key: &str) -> Option<Field> {
        let Yaml::Map(entries) = &mut self.value else { return None };
        let (_, value) = entries.remove(entries.iter().position(|(known, _)| known == key)?);
        Some(Field::new(value, self.position))
    }

    pub fn require(&mut self, key: &'static str) -> Read<Field> {
        self.take(key).ok_or_else(|| self.error(ReadErrorKind::MissingKey(key)))
    }
}

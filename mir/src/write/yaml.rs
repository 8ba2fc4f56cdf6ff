//! YAML values. Like LLVM, this writes two levels as blocks and the rest on one line.

use super::Writer;
use crate::{BlockId, Yaml};

/// The column where values start, counted from their key.
const VALUE_COLUMN: usize = 17;

impl Writer<'_> {
    /// Writes `key:` and the blanks before a value on the same line.
    pub(super) fn key(&mut self, key: &str) {
        self.scalar(key);
        self.push(&":                "[..VALUE_COLUMN.saturating_sub(key.len()).max(2)]);
    }

    pub(super) fn indent(&mut self, depth: usize) {
        self.push(&"      "[..2 * depth]);
    }

    pub(super) fn field(&mut self, key: &str, value: &Yaml, depth: usize) {
        self.indent(depth);
        match value {
            Yaml::Map(entries) if depth < 2 && !entries.is_empty() => {
                self.scalar(key);
                self.push(":\n");
                entries.iter().for_each(|(key, value)| self.field(key, value, depth + 1));
            }
            Yaml::List(items) if depth < 2 && !items.is_empty() => {
                self.scalar(key);
                self.push(":\n");
                for item in items {
                    self.indent(depth);
                    self.push("  - ");
                    self.inline(item);
                    self.push("\n");
                }
            }
            _ => {
                self.key(key);
                if *value == Yaml::List(Vec::new()) {
                    self.push("[]")
                } else {
                    self.inline(value)
                }
                self.push("\n");
            }
        }
    }

    pub(super) fn inline(&mut self, value: &Yaml) {
        match value {
            Yaml::Scalar(text, _) => match text.strip_prefix("%bb.").and_then(|index| index.parse().ok()) {
                Some(index) if index < self.block_numbers.len() => {
                    self.push("'");
                    self.block_reference(BlockId::new(index));
                    self.push("'");
                }
                _ => self.scalar(text),
            },
            Yaml::List(items) => {
                self.push("[ ");
                self.separated(items, Self::inline);
                self.push(" ]");
            }
            Yaml::Map(entries) if entries.is_empty() => self.push("{}"),
            Yaml::Map(entries) => {
                self.push("{ ");
                self.separated(entries, |writer, (key, value)| writer.inline_entry(key, value));
                self.push(" }");
            }
        }
    }

    pub(super) fn inline_entry(&mut self, key: &str, value: &Yaml) {
        self.scalar(key);
        self.push(": ");
        self.inline(value);
    }

    pub(super) fn scalar(&mut self, text: &str) {
        let is_plain =
            text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.'));
        if is_plain && text.strip_prefix(['-', '.']).unwrap_or(text).starts_with(|c| c != '-' && c != '.') {
            self.push(text);
        } else if !text.contains(char::is_control) {
            self.push("'");
            self.out.extend(
                text.split_inclusive('\'').flat_map(|part| [part, &"'"[..part.ends_with('\'').into()]]),
            );
            self.push("'");
        } else {
            self.push("\"");
            for character in text.chars() {
                if character.is_control() || matches!(character, '"' | '\\') {
                    self.format(format_args!("\\x{:02X}", u32::from(character)));
                } else {
                    self.out.push(character);
                }
            }
            self.push("\"");
        }
    }
}

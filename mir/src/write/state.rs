//! `machineFunctionInfo`, in the order that the description declares, and with its defaults.

use super::Writer;
use crate::Yaml;
use tinsel_tables::{StateField, StateKind};

const KEY: &str = "machineFunctionInfo";

impl Writer<'_> {
    pub(super) fn state(&mut self) {
        let state = &self.function.info.target;
        let Some(declared) = &self.tables.target.state else { return self.field(KEY, state, 0) };
        if !self.state_group(KEY, Some(state), &declared.fields, 0) {
            self.field(KEY, &Yaml::default(), 0);
        }
    }

    /// Writes a mapping as a block, unless there is nothing in it, and says which.
    fn state_group(&mut self, key: &str, given: Option<&Yaml>, fields: &[StateField], depth: usize) -> bool {
        let start = self.out.len();
        self.indent(depth);
        self.scalar(key);
        self.push(":\n");
        let header_end = self.out.len();
        let entries = given.map_or(&[][..], Yaml::entries);
        // Keys mostly come in their declared order.
        let mut next = 0;
        for field in fields {
            let found = (next..entries.len()).chain(0..next).find(|&at| entries[at].0 == field.key);
            next = found.map_or(next, |found| found + 1);
            self.state_field(field, found.map(|found| &entries[found].1), depth + 1);
        }
        let has_fields = self.out.len() > header_end;
        if !has_fields {
            self.out.truncate(start);
        }
        has_fields
    }

    fn state_field(&mut self, field: &StateField, given: Option<&Yaml>, depth: usize) {
        let is_default =
            given.is_none_or(|given| given.text().is_some_and(|text| Some(text) == field.default.as_deref()));
        match (&field.kind, given, &field.default) {
            (StateKind::Group { fields, .. }, ..) if depth < 2 => {
                self.state_group(&field.key, given, fields, depth);
            }
            _ if is_default && self.options.simplify && !field.always_written => {}
            (_, Some(given), _) => self.field(&field.key, given, depth),
            (_, None, Some(default)) => {
                self.indent(depth);
                self.key(&field.key);
                self.scalar(default);
                self.push("\n");
            }
            (_, None, None) => {}
        }
    }
}

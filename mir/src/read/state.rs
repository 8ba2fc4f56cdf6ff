//! `machineFunctionInfo`, held to the fields that the description declares.

use super::yaml::Field;
use super::{Read, ReadErrorKind, Reader};
use crate::{Position, Yaml};
use tinsel_tables::{ClassId, PhysReg, StateField, StateKind};

/// The convention of a function without IR.
const DEFAULT_CONVENTION: &str = "ccc";

impl Reader<'_> {
    /// Checks the function's state, adds what its calling convention implies, and spells each value one way.
    pub(super) fn state(&self, state: Yaml) -> Read<Yaml> {
        let Some(declared) = &self.tables.target.state else { return Ok(state) };
        let convention = self.ir_function.map_or(DEFAULT_CONVENTION, |function| function.convention);
        let mut state = self.group(Field::new(state, self.function.info.position), &declared.fields)?;
        if declared.conventions.iter().any(|known| known == convention) {
            imply(&mut state, &declared.fields);
        }
        Ok(state)
    }

    fn group(&self, given: Field, fields: &[StateField]) -> Read<Yaml> {
        let position = given.position;
        let Yaml::Map(mut entries) = given.mapping()? else { return Ok(Yaml::default()) };
        // Keys mostly come in their declared order.
        let mut next = 0;
        for index in 0..entries.len() {
            let (earlier, [(key, value), ..]) = entries.split_at_mut(index) else { break };
            let given = Field::new(std::mem::take(value), position);
            let Some(found) = (next..fields.len()).chain(0..next).find(|&at| fields[at].key == *key) else {
                return Err(given.error(ReadErrorKind::unknown(
                    "key",
                    key,
                    fields.iter().map(|it| &*it.key),
                )));
            };
            if found < next && earlier.iter().any(|(other, _)| other == key) {
                return Err(given.error(ReadErrorKind::Redefined { what: "key", name: key.clone() }));
            }
            next = next.max(found + 1);
            *value = self.state_value(given, &fields[found])?;
        }
        Ok(Yaml::Map(entries))
    }

    fn state_value(&self, given: Field, field: &StateField) -> Read<Yaml> {
        let respelled = match &field.kind {
            StateKind::Group { fields, .. } => return self.group(given, fields),
            StateKind::List(item) => {
                let items = given.items()?.map(|given| self.state_value(given, item));
                return items.collect::<Read<_>>().map(Yaml::List);
            }
            StateKind::Flag if matches!(given.text()?, "true" | "false") => None,
            StateKind::Flag => Some(given.boolean()?.to_string()),
            StateKind::Number(max) => number(&given, |value| value <= *max, ReadErrorKind::OutOfRange)?,
            StateKind::Alignment => {
                number(&given, |value| value.count_ones() <= 1, ReadErrorKind::Expected("a power of two"))?
            }
            StateKind::Register(_) if Some(given.text()?) == field.default.as_deref() => None,
            StateKind::Register(classes) => self.state_register(&given, field, classes)?,
            StateKind::StackObject
                if !["%stack.", "%fixed-stack."]
                    .iter()
                    .any(|it| given.text().is_ok_and(|t| t.starts_with(it))) =>
            {
                return Err(given.error(ReadErrorKind::Expected("a stack object")));
            }
            StateKind::StackObject | StateKind::Text => given.text().map(|_| None)?,
        };
        Ok(respelled.map_or(given.value, |text| Yaml::Scalar(text, given.position)))
    }

    fn state_register(&self, given: &Field, field: &StateField, classes: &[ClassId]) -> Read<Option<String>> {
        let register = self.named_register(given)?;
        if register == PhysReg::NONE && field.default.as_deref() == Some("") {
            Ok(Some(String::new()))
        } else if classes.is_empty() || classes.iter().any(|&class| self.tables[class].contains(register)) {
            Ok(None)
        } else {
            let classes: Vec<_> = classes.iter().map(|&class| &*self.tables[class].name).collect();
            Err(given
                .error(ReadErrorKind::WrongClass { key: field.key.clone(), classes: classes.join(" or ") }))
        }
    }
}

/// Checks a number, and gives it in decimal if it is written otherwise.
fn number(given: &Field, is_valid: impl Fn(u64) -> bool, otherwise: ReadErrorKind) -> Read<Option<String>> {
    let hexadecimal =
        given.text()?.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    let value = hexadecimal.map_or_else(|| given.parse("a number"), Ok)?;
    if is_valid(value) { Ok(hexadecimal.map(|value| value.to_string())) } else { Err(given.error(otherwise)) }
}

/// Adds the implied values of the groups that `state` leaves out.
fn imply(state: &mut Yaml, fields: &[StateField]) {
    let Yaml::Map(entries) = state else { return };
    for field in fields {
        let StateKind::Group { fields, implied } = &field.kind else { continue };
        if let Some((_, given)) = entries.iter_mut().find(|(key, _)| *key == field.key) {
            imply(given, fields);
            continue;
        }
        let scalar = |text: &String| Yaml::Scalar(text.clone(), Position::default());
        let mut group = Yaml::Map(implied.iter().map(|(key, text)| (key.clone(), scalar(text))).collect());
        imply(&mut group, fields);
        if group != Yaml::default() {
            entries.push((field.key.clone(), group));
        }
    }
}

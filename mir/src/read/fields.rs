//! The fields of a function other than its body.

use super::yaml::{Field, parse_fields};
use super::{Document, Lines, Read, ReadError, ReadErrorKind, Reader, cursor::Cursor};
use crate::{Properties, Reg, StackObject, Yaml, syntax};
use rustc_hash::FxHashMap;
use tinsel_tables::PhysReg;

const OBJECT_NUMBER: &str = "a number from 0 to 4294967295";

impl<'a> Reader<'a> {
    pub(super) fn fields(&mut self, document: &Document<'a>) -> Read<()> {
        let mut entries = Vec::new();
        if let Some(list) = document.registers
            && !self.plain_register_list(list)?
        {
            entries = parse_fields(list)?;
        }
        for &lines in &document.fields {
            entries.append(&mut parse_fields(lines)?);
        }
        let mut rest = Vec::with_capacity(entries.len());
        for (key, value) in entries {
            let field = Field::new(value, self.function.info.position);
            let info = &mut self.function.info;
            match key.as_str() {
                "name" => {}
                "body" => return Err(field.error(ReadErrorKind::Expected("'body: |' in the first column"))),
                "registers" => field.items()?.try_for_each(|item| self.register_entry(item))?,
                "liveins" => field.items()?.try_for_each(|item| self.live_in(item))?,
                "stack" => info.frame.locals = stack_objects(field, &mut self.locals)?,
                "fixedStack" => info.frame.fixed = stack_objects(field, &mut self.fixed)?,
                "frameInfo" => info.frame.info = field.mapping()?,
                "machineFunctionInfo" => info.target = field.mapping()?,
                "isSSA" => info.properties.set(Properties::NOT_SSA, !field.boolean()?),
                // LLVM works these out when they are missing, and a pass may make them untrue.
                "noPhis" | "noVRegs" if field.boolean()? => {}
                _ => match syntax::look_up(&syntax::PROPERTIES, &key) {
                    Some(property) => info.properties.set(property, field.boolean()?),
                    None => rest.push((key, field.value)),
                },
            }
        }
        let state = std::mem::take(&mut self.function.info.target);
        self.function.info.target = self.state(state)?;
        let mut info = std::mem::take(&mut self.function.info);
        info.rest = Yaml::Map(rest);
        let register_fields = info.register_fields.iter_mut().map(|(_, fields)| fields);
        for yaml in
            [&mut info.rest, &mut info.target, &mut info.frame.info].into_iter().chain(register_fields)
        {
            self.renumber_references(yaml)?;
        }
        self.function.info = info;
        Ok(())
    }

    /// Reads a list that is laid out just as LLVM writes it. For any other, it does nothing and says so.
    fn plain_register_list(&mut self, list: Lines<'a>) -> Read<bool> {
        let mut cursor = Cursor::new(list);
        let entry = |cursor: &mut Cursor<'a>| {
            cursor.eat_text("  - { id: ").then_some(())?;
            let number = cursor.number().ok()?;
            cursor.eat_text(", class: ").then_some(())?;
            let class = cursor.word();
            (cursor.eat_text(", preferred-register: '', flags: [  ] }") || cursor.eat_text(" }"))
                .then_some(())?;
            Some((number, class))
        };
        let ends_line = |cursor: &mut Cursor| cursor.eat(b'\n') || cursor.eat_text("\r\n");
        if !cursor.eat_text("registers:") || !ends_line(&mut cursor) {
            return Ok(false);
        }
        let mut entries = Vec::with_capacity(list.text.len() / 60);
        while !cursor.is_at_end() {
            let start = cursor.at;
            let Some(entry) = entry(&mut cursor).filter(|_| ends_line(&mut cursor)) else { return Ok(false) };
            entries.push((start, entry));
        }
        for (start, (number, class)) in entries {
            self.declare_register(number, class)
                .map_err(|kind| cursor.error_at(start + "  - ".len(), kind))?;
        }
        Ok(true)
    }

    fn register_entry(&mut self, mut entry: Field) -> Read<()> {
        let (id, class) = (entry.require("id")?, entry.require("class")?);
        let reg =
            self.declare_register(id.parse(OBJECT_NUMBER)?, class.text()?).map_err(|kind| match kind {
                ReadErrorKind::Redefined { .. } => id.error(kind),
                _ => class.error(kind),
            })?;
        let is_default = |value: &Yaml| value.text() == Some("") || *value == Yaml::List(Vec::new());
        if matches!(&entry.value, Yaml::Map(fields) if !fields.iter().all(|(_, value)| is_default(value))) {
            self.function.info.register_fields.push((reg, entry.value));
        }
        Ok(())
    }

    pub(super) fn named_register(&self, field: &Field) -> Read<PhysReg> {
        let Some(name) = field.text()?.strip_prefix('$') else {
            return Err(field.error(ReadErrorKind::Expected("a named register")));
        };
        self.tables.register_named(name).ok_or_else(|| field.error(self.unknown_register(name)))
    }

    fn live_in(&mut self, mut entry: Field) -> Read<()> {
        let register = self.named_register(&entry.require("reg")?)?;
        let copy = match entry.take("virtual-reg") {
            Some(field) if !field.text()?.is_empty() => Some(self.virtual_register_in(&field)?),
            _ => None,
        };
        self.function.info.live_ins.push((register, copy));
        Ok(())
    }

    fn virtual_register_in(&mut self, field: &Field) -> Read<Reg> {
        let Some(name) = field.text()?.strip_prefix('%').filter(|name| !name.is_empty()) else {
            return Err(field.error(ReadErrorKind::Expected("a virtual register")));
        };
        Ok(match name.parse() {
            Ok(number) => self.registers.numbered(number, self.function),
            Err(_) => self.registers.named(name.to_owned().into(), self.function),
        })
    }

    /// Makes scalars such as `%bb.3`, `%stack.0` and `%7` follow the numbers that reading gives.
    fn renumber_references(&mut self, yaml: &mut Yaml) -> Read<()> {
        match yaml {
            Yaml::List(items) => items.iter_mut().try_for_each(|item| self.renumber_references(item)),
            Yaml::Map(entries) => {
                entries.iter_mut().try_for_each(|(_, value)| self.renumber_references(value))
            }
            Yaml::Scalar(text, position) if text.starts_with('%') => {
                let (prefix, rest) = text.split_at(text.find('.').unwrap_or(0) + 1);
                let Some(Ok(number)) = rest.split('.').next().map(str::parse) else { return Ok(()) };
                let (what, index) = match prefix {
                    "%" => ("register", Some(self.registers.numbered(number, self.function).0)),
                    "%bb." => ("block", self.blocks.get(&number).map(|block| block.index() as u32)),
                    "%stack." => ("stack object", self.locals.get(&number).copied()),
                    "%fixed-stack." => ("stack object", self.fixed.get(&number).copied()),
                    _ => return Ok(()),
                };
                let undefined =
                    || ReadError::new(*position, ReadErrorKind::Undefined { what, name: text.clone() });
                *text = format!("{prefix}{}", index.ok_or_else(undefined)?);
                Ok(())
            }
            Yaml::Scalar(..) => Ok(()),
        }
    }
}

fn stack_objects(list: Field, indices: &mut FxHashMap<u32, u32>) -> Read<Vec<StackObject>> {
    indices.clear();
    let object = |(mut entry, index): (Field, u32)| {
        let id = entry.require("id")?;
        if indices.insert(id.parse(OBJECT_NUMBER)?, index).is_some() {
            return Err(
                id.error(ReadErrorKind::Redefined { what: "stack object", name: id.text()?.to_owned() })
            );
        }
        let align = entry.take("alignment").map_or(Ok(1), |field| match field.parse("an alignment")? {
            0 => Ok(1),
            align if u64::is_power_of_two(align) => Ok(align),
            _ => Err(field.error(ReadErrorKind::BadAlignment)),
        })?;
        Ok(StackObject {
            name: entry.take("name").map_or(Ok(String::new()), |field| field.parse("a name"))?,
            offset: entry.take("offset").map_or(Ok(0), |field| field.parse("an offset"))?,
            size: entry.take("size").map_or(Ok(0), |field| field.parse("a size"))?,
            align,
            rest: entry.value,
        })
    };
    list.items()?.zip(0..).map(object).collect()
}

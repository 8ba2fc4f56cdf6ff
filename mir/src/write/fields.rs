//! The fields of a function other than its body.

use super::Writer;
use crate::{Properties, Reg, StackObject, Yaml, syntax};

impl Writer<'_> {
    pub(super) fn fields(&mut self) {
        let info = &self.function.info;
        self.key("name");
        self.scalar(&info.name);
        self.push("\n");
        if let Some(alignment) = info.rest.get("alignment") {
            self.field("alignment", alignment, 0);
        }
        for (key, property) in syntax::PROPERTIES {
            if info.properties.contains(property) || !self.options.simplify {
                self.key(key);
                self.push(if info.properties.contains(property) { "true\n" } else { "false\n" });
            }
        }
        if info.properties.contains(Properties::NOT_SSA) {
            self.key("isSSA");
            self.push("false\n");
        }
        for (key, value) in info.rest.entries() {
            if key != "alignment" && *value != Yaml::default() {
                self.field(key, value, 0);
            }
        }
        self.registers();
        self.live_ins();
        if !info.frame.info.entries().is_empty() {
            self.field("frameInfo", &info.frame.info, 0);
        }
        self.stack_objects("fixedStack", &info.frame.fixed);
        self.stack_objects("stack", &info.frame.locals);
        self.state();
    }

    fn list_key(&mut self, key: &str, is_empty: bool) {
        if !is_empty {
            self.push(key);
            self.push(":\n");
        } else if !self.options.simplify {
            self.key(key);
            self.push("[]\n");
        }
    }

    /// Lists the registers in use. If the only others are those that the input declared and never used, it
    /// lists them too: then no number changes when the text is read again.
    fn registers(&mut self) {
        let (function, info) = (self.function, &self.function.info);
        let all = || (0..function.reg_count() as u32).map(Reg);
        let mut listed: Vec<bool> =
            all().map(|reg| function[reg].uses() > 0 || function[reg].def().is_some()).collect();
        info.live_ins.iter().filter_map(|(_, copy)| *copy).for_each(|reg| listed[reg.index()] = true);
        if listed.iter().filter(|&&is_listed| !is_listed).count() == info.idle_registers {
            listed.fill(true);
        }
        // Those with names are declared where they are defined.
        info.register_names.iter().for_each(|(reg, _)| listed[reg.index()] = false);
        self.list_key("registers", !listed.contains(&true));
        for reg in all().filter(|reg| listed[reg.index()]) {
            self.push("  - { id: ");
            self.number(reg.0);
            self.push(", class: ");
            self.class_or_bank(reg);
            match info.register_fields.binary_search_by_key(&reg, |(reg, _)| *reg) {
                Ok(index) => self.register_fields(&info.register_fields[index].1),
                Err(_) if self.options.simplify => self.push(" }\n"),
                Err(_) => self.push(", preferred-register: '', flags: [  ] }\n"),
            }
        }
    }

    fn register_fields(&mut self, given: &Yaml) {
        let defaults = [
            ("preferred-register", Yaml::Scalar(String::new(), Default::default())),
            ("flags", Yaml::List(Vec::new())),
        ];
        for (key, default) in &defaults {
            if let Some(value) = given.get(key).or((!self.options.simplify).then_some(default)) {
                self.push(", ");
                self.inline_entry(key, value);
            }
        }
        self.rest_of_entry(
            given.entries().iter().filter(|(key, _)| defaults.iter().all(|(known, _)| known != key)),
        );
    }

    fn rest_of_entry<'e>(&mut self, fields: impl IntoIterator<Item = &'e (String, Yaml)>) {
        for (key, value) in fields {
            self.push(", ");
            self.inline_entry(key, value);
        }
        self.push(" }\n");
    }

    fn live_ins(&mut self) {
        let live_ins = &self.function.info.live_ins;
        self.list_key("liveins", live_ins.is_empty());
        for &(register, copy) in live_ins {
            self.push("  - { reg: '");
            self.physical_register(register);
            if let Some(copy) = copy {
                self.push("', virtual-reg: '");
                self.virtual_register(copy);
            }
            self.push("' }\n");
        }
    }

    fn stack_objects(&mut self, key: &str, objects: &[StackObject]) {
        self.list_key(key, objects.is_empty());
        for (id, object) in objects.iter().enumerate() {
            self.push("  - { id: ");
            self.number(id);
            if key == "stack" {
                self.push(", name: ");
                self.scalar(&object.name);
            }
            let kind = object.rest.get("type").and_then(Yaml::text).unwrap_or("default");
            self.push(", type: ");
            self.scalar(kind);
            self.format(format_args!(", offset: {}", object.offset));
            if kind != "variable-sized" {
                self.format(format_args!(", size: {}", object.size));
            }
            self.format(format_args!(", alignment: {}", object.align.max(1)));
            self.rest_of_entry(object.rest.entries().iter().filter(|(key, _)| key != "type"));
        }
    }
}

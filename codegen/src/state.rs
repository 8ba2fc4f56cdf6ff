//! Resolves the `FunctionState` record.

use crate::description::{Description, Record};
use crate::diagnostics::{Diagnostic, Fallible};
use crate::resolve::{Resolved, check_unique};
use crate::term::{Kind, Term};
use tinsel_tables::{FunctionState, StateField, StateKind};

const MAX_DEPTH: usize = 8;

impl Resolved {
    pub fn function_state(&mut self, d: &Description) -> Fallible<()> {
        let mut states = d.records_of("FunctionState").map(|(_, record)| record);
        let Some(state) = states.next() else { return Ok(()) };
        if let Some(second) = states.next() {
            let error = Diagnostic::new(second.span, "a description has only one `FunctionState`");
            return d.report(error.related(state.span, "the first"));
        }
        let (fields, conventions) = (self.state_fields(d, state, 0)?, d.strings(state, "conventions")?);
        self.tables.target.state = Some(FunctionState { fields, conventions });
        Ok(())
    }

    fn state_fields(&self, d: &Description, group: &Record, depth: usize) -> Fallible<Vec<StateField>> {
        let record = |term| d.record(term, "StateField").map(|id| &d[id]);
        let records = d.list(group, "fields")?.iter().map(record).collect::<Fallible<Vec<_>>>()?;
        let fields = records.iter().map(|record| self.state_field(d, record, depth + 1));
        let fields = fields.collect::<Fallible<Vec<_>>>()?;
        check_unique(d, "fields", records.into_iter().zip(fields.iter().map(|field| &*field.key)));
        Ok(fields)
    }

    fn state_field(&self, d: &Description, record: &Record, depth: usize) -> Fallible<StateField> {
        d.check_size(depth, MAX_DEPTH, "levels of function state", record.span)?;
        let initial = record.field("initial").filter(|term| !term.is_unset());
        let mut default = initial.map(|term| Ok(d.text(term)?.to_string())).transpose()?;
        let kind = if record.is_a("StateFlag") {
            StateKind::Flag
        } else if record.is_a("StateNumber") {
            let max = d.number(record, "max", 0..=i64::MAX)?;
            initial.map(|_| d.number(record, "initial", 0..=max)).transpose()?;
            StateKind::Number(max as u64)
        } else if record.is_a("StateAlignment") {
            StateKind::Alignment
        } else if record.is_a("StateRegister") {
            if let Some(term) = initial.filter(|_| default.as_deref() != Some("")) {
                default = Some(format!("${}", self.tables.register_name(self.register(d, term)?)));
            }
            let classes = d.list(record, "classes")?.iter().map(|class| self.class(d, class));
            StateKind::Register(classes.collect::<Fallible<_>>()?)
        } else if record.is_a("StateStackObject") {
            StateKind::StackObject
        } else if record.is_a("StateList") {
            let item = d.record(d.field(record, "item")?, "StateField")?;
            StateKind::List(Box::new(self.state_field(d, &d[item], depth + 1)?))
        } else if record.is_a("StateGroup") {
            let fields = self.state_fields(d, record, depth)?;
            let implied = d.list(record, "implied")?.iter().map(|pair| implied(d, pair, &fields));
            StateKind::Group { implied: implied.collect::<Fallible<_>>()?, fields }
        } else {
            StateKind::Text
        };
        let (key, always_written) = (d.string(record, "key")?, d.flag(record, "always_written")?);
        Ok(StateField { key, kind, default, always_written })
    }
}

fn implied(d: &Description, pair: &Term, fields: &[StateField]) -> Fallible<(String, String)> {
    let parts = if let Kind::List(parts) = pair.kind() { &parts[..] } else { &[] };
    let [key, value] = parts else { return d.expected("a key and a value", pair) };
    let name = d.text(key)?.to_string();
    if !fields.iter().any(|field| field.key == name) {
        return d.unknown(key.span(), "field", &name, fields.iter().map(|field| &field.key));
    }
    Ok((name, d.text(value)?.to_string()))
}

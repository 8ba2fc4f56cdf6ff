//! The local variables that an expression sees.

use crate::description::RecordId;
use crate::term::{Name, Term};
use std::sync::Arc;

/// Variables, innermost first, and then the fields of a record.
#[derive(Clone, Default)]
pub struct Scope {
    innermost: Option<Arc<Frame>>,
    pub record: Option<RecordId>,
}

struct Frame {
    name: Name,
    binding: Binding,
    outer: Option<Arc<Frame>>,
}

pub enum Binding {
    Value(Term),
    /// A parameter of a class, which is worked out when it is first read.
    Slot(RecordId, usize),
}

impl Scope {
    pub fn bind(&mut self, name: Name, binding: Binding) {
        self.innermost = Some(Arc::new(Frame { name, binding, outer: self.innermost.take() }));
    }

    pub fn set(&mut self, name: Name, value: Term) {
        self.bind(name, Binding::Value(value));
    }

    pub fn get(&self, name: &Name) -> Option<&Binding> {
        let mut next = &self.innermost;
        while let Some(frame) = next {
            if frame.name == *name {
                return Some(&frame.binding);
            }
            next = &frame.outer;
        }
        None
    }

    /// The same variables, with the fields of `record` behind them.
    pub fn within(&self, record: RecordId) -> Scope {
        Scope { innermost: self.innermost.clone(), record: Some(record) }
    }
}

//! A format's condition on operands. Most instructions meet it in the way that an earlier one did.

use crate::form::Form;
use crate::phrase::{Sighting, Subject};
use crate::{Codec, Operand};
use std::cell::RefCell;
use std::sync::OnceLock;

/// How many ways to meet it are kept.
const WAYS: usize = 4;

/// For each way, all that the condition saw of the operands.
#[derive(Debug, Default)]
pub(crate) struct Requirement([OnceLock<Box<[Sighting]>>; WAYS]);

impl Requirement {
    /// Whether `operands` meet the condition of `form`.
    #[inline]
    pub fn is_met<'t>(&self, codec: &Codec<'t>, form: &Form<'t>, operands: &[Operand]) -> bool {
        let is_alike =
            |it: &Sighting| it.aspect.of(codec.tables, operands.get(usize::from(it.index))) == it.value;
        self.0.iter().map_while(OnceLock::get).any(|way| way.iter().all(is_alike))
            || self.work_out(codec, form, operands)
    }

    #[inline(never)]
    fn work_out<'t>(&self, codec: &Codec<'t>, form: &Form<'t>, operands: &[Operand]) -> bool {
        let (seen, free) = (RefCell::default(), self.0.iter().find(|way| way.get().is_none()));
        let subject = Subject { seen: free.map(|_| &seen), ..form.subject(codec, operands) };
        let holds = subject.number(codec.encodings[form.format].requires) != 0;
        if let Some(way) = free.filter(|_| holds) {
            way.get_or_init(|| seen.into_inner().into());
        }
        holds
    }
}

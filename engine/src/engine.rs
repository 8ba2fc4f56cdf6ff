//! Tables with their hooks bound.

use crate::{BindError, Hook, HookFn, Refusal};
use std::sync::{Mutex, PoisonError};
use tinsel_tables::{
    ChipId, FeatureId, HookId, HookSignature, Lazy, Matcher, Opcode, RuleSet, RuleSetId, Subtarget, Tables,
};

/// A description that is ready to run. One serves any number of threads.
#[derive(Debug)]
pub struct Engine<'t> {
    tables: &'t Tables,
    hooks: Vec<HookFn>,
    /// For each stage's rule set, an entry for each opcode up to the last that has rules. Strategies are searched.
    matchers: [Vec<Option<&'t Lazy<Matcher>>>; RuleSetId::KEYWORDS.len()],
    subtargets: Mutex<Vec<Subtarget>>,
}

/// How many subtargets an engine keeps.
const MOST_SUBTARGETS: usize = 64;

impl<'t> Engine<'t> {
    /// Binds each hook that `tables` declare to the last of `hooks` with its name.
    pub fn new(tables: &'t Tables, hooks: &[Hook]) -> Result<Self, BindError> {
        let bound = tables.hooks.iter().map(|declared| bind(declared, hooks));
        Ok(Engine::with_bound(tables, bound.collect::<Result<_, _>>()?))
    }

    /// Like [`Engine::new`], but a hook that cannot be bound refuses when it is called.
    pub fn with_available_hooks(tables: &'t Tables, hooks: &[Hook]) -> Self {
        let absent: HookFn =
            |_, _| Err(Refusal::new("it calls a hook whose Rust code is not in this program"));
        Engine::with_bound(
            tables,
            tables.hooks.iter().map(|declared| bind(declared, hooks).unwrap_or(absent)).collect(),
        )
    }

    fn with_bound(tables: &'t Tables, hooks: Vec<HookFn>) -> Self {
        let row = |set: &'t RuleSet| {
            let mut row = vec![None; set.matchers.last().map_or(0, |last| last.0.index() + 1)];
            set.matchers.iter().for_each(|(opcode, matcher)| row[opcode.index()] = Some(matcher));
            row
        };
        Engine {
            tables,
            hooks,
            matchers: std::array::from_fn(|set| tables.rule_sets.get(set).map_or(Vec::new(), row)),
            subtargets: Mutex::default(),
        }
    }

    /// The tables.
    pub fn tables(&self) -> &'t Tables {
        self.tables
    }

    /// [`Subtarget::new`], with all that earlier compilations have [derived](Subtarget::derived) for the same one.
    pub fn subtarget(&self, chip: ChipId, switches: &[(FeatureId, bool)]) -> Subtarget {
        let new = Subtarget::new(self.tables, chip, switches);
        let mut known = self.subtargets.lock().unwrap_or_else(PoisonError::into_inner);
        known.iter().find(|it| it.is_like(&new)).cloned().unwrap_or_else(|| {
            if known.len() < MOST_SUBTARGETS {
                known.push(new.clone());
            }
            new
        })
    }

    /// The rules of `set` for `opcode`.
    #[inline]
    pub fn matcher(&self, set: RuleSetId, opcode: Opcode) -> Option<&'t Matcher> {
        match self.matchers.get(set.index()) {
            Some(row) => row.get(opcode.index())?.map(Lazy::get),
            None => {
                let all = &self.tables[set].matchers;
                Some(all[all.binary_search_by_key(&opcode, |it| it.0).ok()?].1.get())
            }
        }
    }

    pub(crate) fn hook(&self, hook: HookId) -> HookFn {
        self.hooks[hook.index()]
    }
}

fn bind(declared: &HookSignature, hooks: &[Hook]) -> Result<HookFn, BindError> {
    match hooks.iter().rfind(|hook| hook.name == declared.name) {
        Some(hook) if hook.parameters == declared.parameters && hook.result == declared.result => {
            Ok(hook.call)
        }
        Some(_) => Err(BindError::HookSignature(declared.name.clone())),
        None => Err(BindError::MissingHook(declared.name.clone())),
    }
}

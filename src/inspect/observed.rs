//! A target that runs under an observer.

use super::{matchers, unknown};
use crate::{Error, Options, Stage};
use std::sync::Arc;
use tinsel_engine::ir;
use tinsel_engine::mir::FunctionInfo;
use tinsel_engine::tables::Subtarget;
use tinsel_engine::tables::{FeatureId, Origin, Rule, Tables};
use tinsel_engine::{
    Context, Decision, EmitError, Emitter, Engine, Focus, Observer, Order, Pass, PassResult, SwitchedOff,
    Target,
};

/// What hears of each stage of each function, also of one that fails.
type Listener<'l> = &'l (dyn Fn(Stage, &Context<'_>, &[Decision<'_>]) + Sync);

/// Another target, without the rules that [`Options::disabled_rules`] names.
pub(crate) struct Observed<'t> {
    target: &'t dyn Target,
    off: Arc<SwitchedOff>,
    focus: Option<Focus>,
    listener: Listener<'t>,
}

impl<'t> Observed<'t> {
    pub fn new(
        target: &'t dyn Target,
        options: &Options,
        focus: Option<Focus>,
        listener: Listener<'t>,
    ) -> Result<Self, Error> {
        let off = switched_off(target.engine().tables(), &options.disabled_rules)?;
        Ok(Observed { target, off: Arc::new(off), focus, listener })
    }
}

impl Target for Observed<'_> {
    fn engine(&self) -> &Engine<'_> {
        self.target.engine()
    }

    fn takes_triple(&self, triple: &str) -> bool {
        self.target.takes_triple(triple)
    }

    fn chip_of(&self, triple: &str) -> Option<String> {
        self.target.chip_of(triple)
    }

    fn features_of(&self, triple: &str) -> Vec<FeatureId> {
        self.target.features_of(triple)
    }

    fn translator<'m>(
        &'m self,
        module: &'m ir::Module<'m>,
    ) -> Option<Box<dyn tinsel_engine::Translator + 'm>> {
        self.target.translator(module)
    }

    fn complete_state(&self, info: &mut FunctionInfo, ir: Option<&ir::Function>, chip: &Subtarget) {
        self.target.complete_state(info, ir, chip);
    }

    fn emitter<'a>(&'a self, order: Order<'a>) -> Result<Box<dyn Emitter + 'a>, EmitError> {
        self.target.emitter(order)
    }

    fn passes(&self) -> Vec<Pass> {
        self.target.passes()
    }

    fn run_pass(&self, position: usize, cx: &mut Context<'_>) -> PassResult {
        self.target.run_pass(position, cx)
    }

    fn run(&self, stage: Stage, combining: bool, cx: &mut Context<'_>) -> PassResult {
        cx.observer = Some(Box::new(Observer::new(self.off.clone(), self.focus)));
        let outcome = self.target.run(stage, combining, cx);
        let seen: Vec<_> = cx.observer.take().into_iter().flat_map(|seen| seen.into_decisions()).collect();
        (self.listener)(stage, cx, &seen);
        outcome
    }
}

/// The rules that `choices` name, each as `NAME` or `FILE:LINE`.
fn switched_off(tables: &Tables, choices: &[String]) -> Result<SwitchedOff, Error> {
    let rules = || matchers(tables).flat_map(|(.., matcher)| matcher.rules.iter().map(|rule| rule.get()));
    let mut off = SwitchedOff::default();
    for choice in choices {
        match choice.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?))) {
            Some((file, line)) => off.origins.push(origin(tables, rules(), file, line)?),
            None if !choice.is_empty() && rules().any(|rule| rule.name == *choice) => {
                off.names.push(choice.clone())
            }
            None => return Err(unknown("rule", choice, rules().map(|rule| rule.name.as_str()))),
        }
    }
    Ok(off)
}

fn origin<'r>(
    tables: &Tables,
    rules: impl Iterator<Item = &'r Rule>,
    file: &str,
    line: u32,
) -> Result<Origin, Error> {
    // Files are known by their way from the root, and users may give a longer path.
    let names = || tables.files.iter().map(String::as_str);
    let known =
        names().filter(|name| std::path::Path::new(file).ends_with(name)).max_by_key(|name| name.len());
    let known = known.ok_or_else(|| unknown("rule file", file, names()))?;
    let in_file = rules.map(|rule| rule.origin).filter(|at| tables.files[usize::from(at.file)] == known);
    match in_file.min_by_key(|at| (at.line.abs_diff(line), at.line)) {
        Some(origin) if origin.line == line => Ok(origin),
        nearest => Err(Error::Unknown {
            what: "rule",
            name: format!("{file}:{line}"),
            suggestion: nearest.map(|origin| tables.place_of(origin)),
        }),
    }
}

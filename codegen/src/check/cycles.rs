//! Rewrites that lead back to where they started.
//!
//! From an example for each rule, it applies rules as the engine would, for as long as it is certain which
//! applies. An instruction that comes up again is a cycle. Steps that shrink a type never bring one back.

use super::Checker;
use super::candidates::Numbers;
use super::input::{Answer, Fact, Input, Open, Path, Property, UNIFORM};
use super::view::View;
use crate::diagnostics::Diagnostic;
use crate::rules::Owner;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;
use tinsel_tables::*;

/// How many rewrites in a row are followed.
const MAX_DEPTH: usize = 32;

/// A rule in its matcher.
type Applied = (Owner, usize);

struct Explorer<'a> {
    c: &'a Checker<'a>,
    /// `combine`, `legalize` or `banks`.
    stage: RuleSetId,
    /// Each edge has the arm or rule that matched, and the rule that rewrote.
    graph: DiGraph<Input, [Applied; 2]>,
    nodes: FxHashMap<Input, NodeIndex>,
}

pub fn check(c: &Checker) -> Vec<Diagnostic> {
    let mut mistakes = Vec::new();
    for stage in [RuleSetId::COMBINE, RuleSetId::LEGALIZE, RuleSetId::BANKS] {
        let mut explorer = Explorer { c, stage, graph: DiGraph::new(), nodes: FxHashMap::default() };
        for (opcode, matcher) in &c.t[stage].matchers {
            let owner = Owner::Opcode(stage, *opcode);
            let rules = matcher.get().rules.iter().enumerate();
            for (index, rule) in rules.filter(|(_, rule)| leads_on(&rule.action)) {
                explorer.start_from(owner, *opcode, index, rule);
            }
        }
        for group in petgraph::algo::tarjan_scc(&explorer.graph) {
            mistakes.extend(explorer.cycle_in(&group));
        }
    }
    mistakes
}

/// Whether it builds instructions that can be foreseen.
fn leads_on(action: &Action) -> bool {
    match action {
        Action::Rewrite(rewrite) => !rewrite.steps.is_empty(),
        _ => matches!(action, Action::Apply(..) | Action::Reshape(Reshape::Retype, _)),
    }
}

impl Explorer<'_> {
    /// Follows an example of `rule` on each chip that it tells apart.
    fn start_from(&mut self, owner: Owner, opcode: Opcode, index: usize, rule: &Rule) {
        let (c, stage) = (self.c, self.stage);
        let numbers = Numbers::of(c, c.rules(owner).get(index).map(Lazy::get));
        let seeds = std::cell::RefCell::new(Vec::new());
        c.search(Input::new(opcode), &numbers, |input| {
            let view = c.view(input).of(stage);
            let plain = View { is_plain: true, ..view };
            let is_seed = view.matches(&rule.tests)?
                && plain.find(stage)?.is_some_and(|(first, _)| first == index)
                && view.is_complete()?;
            let mut seeds = seeds.borrow_mut();
            seeds.extend(is_seed.then(|| input.clone()));
            Ok(seeds.len() >= if stage == RuleSetId::COMBINE { 2 } else { 16 })
        });
        for seed in seeds.into_inner() {
            self.visit(Input { excluded: Vec::new(), ..seed }, 0);
        }
    }

    fn visit(&mut self, mut input: Input, depth: usize) -> NodeIndex {
        input.facts.sort_unstable();
        input.facts.dedup();
        if let Some(node) = self.nodes.get(&input) {
            return *node;
        }
        let node = self.graph.add_node(input.clone());
        self.nodes.insert(input.clone(), node);
        if depth == MAX_DEPTH || !self.c.spend(input.facts.len()) {
            return node;
        }
        match self.rewrite(&input) {
            Ok(Some((applied, built))) => {
                for next in built {
                    let next = self.visit(next, depth + 1);
                    self.graph.add_edge(node, next, applied);
                }
            }
            Err(Open::Chips(some)) => {
                for chips in input.chips.parted(some) {
                    self.visit(Input { chips, ..input.clone() }, depth);
                }
            }
            _ => {}
        }
        node
    }

    /// The rules that certainly rewrite `input`, and the generic instructions that they build.
    fn rewrite(&self, input: &Input) -> Answer<Option<([Applied; 2], Vec<Input>)>> {
        let (c, mut set) = (self.c, self.stage);
        // A combine's example is a whole tree. In other stages only types are carried on.
        let mut view = View { is_plain: set == RuleSetId::COMBINE, ..c.view(input) };
        // What `banks` builds is legalized first.
        if set == RuleSetId::BANKS
            && view.find(RuleSetId::LEGALIZE)?.is_some_and(|(_, arm)| arm.action != Action::Keep)
        {
            set = RuleSetId::LEGALIZE;
        }
        let Some((index, mut rule)) = view.find(set)? else { return Ok(None) };
        let mut applied = [(Owner::Opcode(set, input.opcode), index); 2];
        view = view.of(set);
        if let Action::Apply(strategy, to) = &rule.action {
            view.argument = to.as_ref().map(|to| view.value(to)).transpose()?;
            let Some((index, inner)) = view.find(*strategy)? else { return Ok(None) };
            (view, rule, applied[1]) =
                (view.of(*strategy), inner, (Owner::Opcode(*strategy, input.opcode), index));
        }
        let built = match &rule.action {
            Action::Rewrite(rewrite) => {
                let builder = Builder { view, rewrite, is_deep: self.stage == RuleSetId::COMBINE };
                let generic = rewrite.steps.iter().filter(|step| c.t[step.opcode].is_generic());
                // The engine builds a cast that would be ill-formed as another, or as nothing.
                let built = generic.filter_map(|step| builder.instruction(step).ok());
                built.filter(|input| c.view(input).is_complete().unwrap_or(true)).collect()
            }
            Action::Reshape(Reshape::Retype, Some(to)) => {
                let (mut retyped, value) = (input.clone(), (Path::ROOT.operand(0)?, Property::Type));
                retyped.facts.retain(|(fact, _)| *fact != value);
                retyped.facts.push((value, view.value(to)?));
                vec![retyped]
            }
            _ => return Ok(None),
        };
        Ok(Some((applied, built)))
    }

    /// Reports the shortest way round from one of `group`, if there is any.
    fn cycle_in(&self, group: &[NodeIndex]) -> Option<Diagnostic> {
        let (c, graph, start) = (self.c, &self.graph, *group.iter().min()?);
        if group.len() == 1 && !graph.contains_edge(start, start) {
            return None;
        }
        let (_, way) =
            petgraph::algo::astar(graph, start, |node| graph.contains_edge(node, start), |_| 1, |_| 0)?;
        let edges =
            way.iter().zip(way.iter().cycle().skip(1)).filter_map(|(from, to)| graph.find_edge(*from, *to));
        let rule = |(owner, index): Applied| &c.rules(owner)[index];
        let (mut help, mut places) =
            (format!("the cycle{} is", c.view(&graph[start]).on_which_chip()), Vec::new());
        for (node, edge) in way.iter().zip(edges) {
            let mut names = graph[edge].map(|applied| c.t.describe(rule(applied))).to_vec();
            names.dedup();
            help +=
                &format!("{}\nwhich {} rewrites to", c.view(&graph[*node]).show(), names.join(", through "));
            places.extend(graph[edge].map(|(owner, index)| {
                (c.is_from_library(rule((owner, index))), c.written(owner)[index].span)
            }));
        }
        let (_, span) = places.into_iter().min()?;
        Some(
            Diagnostic::new(span, "this rule is part of a cycle of rewrites that never ends")
                .help(help + " the first again"),
        )
    }
}

/// Turns the steps of a rewrite into inputs.
struct Builder<'a> {
    view: View<'a>,
    rewrite: &'a Rewrite,
    /// Whether to say what defines each operand.
    is_deep: bool,
}

impl Builder<'_> {
    fn instruction(&self, step: &Step) -> Answer<Input> {
        let old = self.view.input;
        let mut new = Input { chips: old.chips, ..Input::new(step.opcode) };
        let inherits = self.view.c.t[step.opcode].divergence == Divergence::Inherited;
        new.facts.extend(old.facts.iter().filter(|(fact, _)| *fact == UNIFORM && inherits));
        let mut leaves = Vec::new();
        self.describe(step, Path::ROOT, &mut new, &mut leaves)?;
        for (index, (first, from)) in leaves.iter().enumerate() {
            for (second, _) in leaves[..index].iter().filter(|(_, other)| other == from) {
                new.facts.push(((*first.min(second), Property::SameAs(*first.max(second))), 1));
                new.facts.retain(|(fact, _)| {
                    ![(*first, Property::OneUse), (*second, Property::OneUse)].contains(fact)
                });
            }
        }
        // One type stands once, where tests look for it.
        let view = self.view.c.view(&new);
        let mut facts = Vec::with_capacity(new.facts.len());
        for &(fact @ (path, property), value) in &new.facts {
            match property {
                Property::Type => {
                    facts.extend(view.type_source(path)?.map(|source| ((source, property), value)))
                }
                _ => facts.push((fact, value)),
            }
        }
        Ok(Input { facts, ..new })
    }

    /// Adds the facts of `step`, which stands at `inst`. `leaves` gets each matched operand's new and old path.
    fn describe(
        &self,
        step: &Step,
        inst: Path,
        new: &mut Input,
        leaves: &mut Vec<(Path, Path)>,
    ) -> Answer<()> {
        let (view, info) = (self.view, &self.view.c.t[step.opcode]);
        if !view.c.spend(1) {
            return Err(Open::Unknown);
        }
        if info.traits.intersects(Traits::VARIADIC_INPUTS | Traits::VARIADIC_RESULTS) {
            new.facts.push(((inst, Property::OperandCount), (step.results.len() + step.inputs.len()) as i64));
        }
        let flags = (0..32).map(|bit| 1 << bit).filter(|flag| step.flags.bits() & flag != 0 && self.is_deep);
        new.facts.extend(flags.map(|flag| ((inst, Property::Flags(flag)), 1)));
        for &((path, property), value) in &view.input.facts {
            let is_kept = match property {
                Property::Flags(flag) => step.inherit && InstFlags::FAST_MATH.bits() & flag != 0,
                Property::MemoryBits | Property::Alignment | Property::Ordering => {
                    self.rewrite.memory == Some(0)
                        && info.traits.intersects(Traits::MAY_LOAD | Traits::MAY_STORE)
                }
                _ => false,
            };
            new.facts.extend((is_kept && path == Path::ROOT).then_some(((inst, property), value)));
        }
        for (index, arg) in step.results.iter().chain(&step.inputs).enumerate() {
            let path = view.c.view(new).operand(inst, index)?;
            let mut add = |property, value| new.facts.push(((path, property), value));
            match arg {
                Arg::Number(value) => add(Property::Number, view.value(value)?),
                Arg::Constant(value, ty) => {
                    let ty = Ty::from_raw(view.value(ty)?);
                    add(Property::Type, ty.raw());
                    if self.is_deep {
                        add(Property::Definition, op::G_CONSTANT.0.into());
                        add(Property::Number, sign_extend(view.value(value)?, ty.bits()));
                    }
                }
                Arg::Temp(temp) => {
                    add(
                        Property::Type,
                        Ty::from_raw(view.value(&self.rewrite.temps[usize::from(*temp)].ty)?).shape().raw(),
                    );
                    let steps = &self.rewrite.steps;
                    let source = steps
                        .iter()
                        .find_map(|step| Some((step, step.results.iter().position(|own| own == arg)?)));
                    if let Some((source, result)) =
                        source.filter(|_| self.is_deep && index >= step.results.len())
                    {
                        let reads = steps.iter().flat_map(|step| &step.inputs).chain(&self.rewrite.values);
                        if reads.filter(|read| *read == arg).count() == 1 {
                            add(Property::OneUse, 1);
                        }
                        add(Property::Definition, Question::definition(source.opcode, result));
                        self.describe(source, path, new, leaves)?;
                    }
                }
                Arg::Matched(place) => self.carry_over(view.path(*place)?, path, new, leaves)?,
                _ => return Err(Open::Unknown),
            }
        }
        Ok(())
    }

    fn carry_over(
        &self,
        from: Path,
        to: Path,
        new: &mut Input,
        leaves: &mut Vec<(Path, Path)>,
    ) -> Answer<()> {
        let view = self.view;
        let is_register = view.is_register(from.user(), from.index());
        if is_register {
            new.facts.push(((to, Property::Type), view.ty(from)?.raw()));
        }
        if self.is_deep || !is_register {
            let moved = |&((path, property), value): &(Fact, i64)| match property {
                Property::SameAs(other) => {
                    Some(((path.moved(from, to)?, Property::SameAs(other.moved(from, to)?)), value))
                }
                _ => Some(((path.moved(from, to)?, property), value)),
            };
            new.facts.extend(view.input.facts.iter().filter_map(moved));
            leaves.push((to, from));
        }
        Ok(())
    }
}

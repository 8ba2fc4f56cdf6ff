//! Gives the variables of LDS, or of region memory, their addresses for a whole module.
//!
//! A variable that a called function names has one address in all the kernels that reach it, above whatever
//! else of that kind they reach. Each kernel's own variables go into the gaps and then on top. Arrays of unknown
//! size share the end, where the dispatch adds their room.

use super::FunctionAbi;
use super::described::Kind;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use tinsel_engine::ir::{Function, Global, Module};
use tinsel_engine::mir::{Reg, Yaml};
use tinsel_engine::tables::Ty;
use tinsel_translate::{Builder, Built};

/// Sizes stop counting here, far past any chip's.
const HUGE: u64 = 1 << 40;

/// What holds for all kernels. Variables and functions go by their positions in the module.
#[derive(Default)]
pub struct Plan {
    space: u32,
    has_variables: bool,
    /// The addresses of the variables that called functions name.
    shared: FxHashMap<usize, u64>,
    /// Which of those each kernel reaches.
    reached: FxHashMap<usize, Vec<usize>>,
}

/// The memory of one kernel.
#[derive(Default)]
pub struct Layout {
    addresses: FxHashMap<usize, u64>,
    size: u64,
    gaps: Vec<Range<u64>>,
    dynamic_align: Option<u64>,
}

/// A wider alignment lets wider instructions reach it.
fn alignment(global: &Global) -> u64 {
    global.align.max(global.size.min(16).next_power_of_two()).min(HUGE)
}

/// Only called functions preserve registers, and no other can be called.
fn is_entry(function: &Function) -> bool {
    function.convention.ends_with("_kernel")
        || function.convention.starts_with("amdgpu_") && function.convention != "amdgpu_gfx"
}

impl Layout {
    fn put(&mut self, variable: usize, address: u64, size: u64) {
        self.gaps.extend((address > self.size).then_some(self.size..address));
        self.size = self.size.max(address + size.min(HUGE)).min(HUGE);
        self.addresses.insert(variable, address);
    }

    fn fit(&mut self, variable: usize, global: &Global) {
        let start = |gap: &Range<u64>| gap.start.next_multiple_of(alignment(global));
        // Only the last few are tried, so that many variables take linear time.
        match self.gaps.iter_mut().rev().take(16).find(|gap| start(gap) + global.size.min(HUGE) <= gap.end) {
            Some(gap) => {
                self.addresses.insert(variable, start(gap));
                gap.start = start(gap) + global.size;
            }
            None => self.put(variable, self.size.next_multiple_of(alignment(global)), global.size),
        }
    }
}

/// Who may call whom.
struct Calls {
    direct: Vec<Vec<usize>>,
    is_indirect: Vec<bool>,
    address_taken: Vec<usize>,
}

impl Calls {
    fn of(module: &Module) -> Calls {
        let mut calls = Calls { direct: Vec::new(), is_indirect: Vec::new(), address_taken: Vec::new() };
        for function in module.functions() {
            let (body, mut direct) = (function.body.clone().unwrap_or_default(), Vec::new());
            let mut is_indirect = module.mentions(body.clone(), b'%').any(|(_, is_called)| is_called);
            for (name, is_called) in module.mentions(body, b'@') {
                is_indirect |= is_called && module.alias(&name).is_some();
                let list = if is_called { &mut direct } else { &mut calls.address_taken };
                list.extend(module.function_index(&name));
            }
            calls.direct.push(direct);
            calls.is_indirect.push(is_indirect);
        }
        let values = module.globals().iter().filter_map(|global| global.initializer);
        for text in values.chain(module.aliases().iter().map(|alias| alias.target)) {
            let mentions = module.mentions(module.offset_of(text)..module.offset_of(text) + text.len(), b'@');
            calls.address_taken.extend(mentions.filter_map(|(name, _)| module.function_index(&name)));
        }
        calls
    }

    fn reached_from(&self, kernel: usize, module: &Module) -> FxHashSet<usize> {
        let (mut reached, mut pending, mut has_all_taken) = (FxHashSet::default(), vec![kernel], false);
        while let Some(function) = pending.pop() {
            let is_first_indirect =
                self.is_indirect[function] && !std::mem::replace(&mut has_all_taken, true);
            let callees =
                self.direct[function].iter().chain(self.address_taken.iter().filter(|_| is_first_indirect));
            pending.extend(
                callees.filter(|&&callee| !is_entry(&module.functions()[callee]) && reached.insert(callee)),
            );
        }
        reached
    }
}

impl Plan {
    pub fn new(module: &Module, space: u32) -> Plan {
        let has_variables = module.globals().iter().any(|global| global.symbol.address_space == space);
        let mut plan = Plan { space, has_variables, ..Plan::default() };
        let (functions, globals) = (module.functions(), module.globals());
        let in_callee =
            |function| if is_entry(function) { Vec::new() } else { plan.named_in(module, function) };
        let named: Vec<Vec<usize>> = functions.iter().filter(|_| has_variables).map(in_callee).collect();
        if named.iter().all(Vec::is_empty) {
            return plan;
        }
        let (calls, mut kernels_of) = (Calls::of(module), BTreeMap::<usize, Vec<usize>>::new());
        for kernel in (0..functions.len()).filter(|&index| is_entry(&functions[index])) {
            let callees = calls.reached_from(kernel, module);
            let reached: FxHashSet<usize> =
                callees.iter().flat_map(|&callee| &named[callee]).copied().collect();
            reached.iter().for_each(|&variable| kernels_of.entry(variable).or_default().push(kernel));
            plan.reached.insert(kernel, reached.into_iter().collect());
        }
        // Those that most kernels share go lowest, where they leave the fewest gaps.
        let mut order: Vec<_> = kernels_of.into_iter().collect();
        order.sort_by_key(|(variable, kernels)| {
            (Reverse(kernels.len()), Reverse(alignment(&globals[*variable])))
        });
        let (dynamic, sized): (Vec<_>, Vec<_>) =
            order.iter().partition(|(variable, _)| globals[*variable].size == 0);
        let mut ends: Vec<u64> = functions.iter().map(|function| plan.stated_size(function)).collect();
        for (variable, kernels) in sized {
            let (global, above) =
                (&globals[*variable], kernels.iter().map(|&kernel| ends[kernel]).max().unwrap_or(0));
            let address = global
                .absolute_address()
                .map_or(above.next_multiple_of(alignment(global)), |it| (it as u64).min(HUGE));
            kernels
                .iter()
                .for_each(|&kernel| ends[kernel] = above.max(address + global.size.min(HUGE)).min(HUGE));
            plan.shared.insert(*variable, address);
        }
        let layouts: Vec<_> = dynamic
            .iter()
            .flat_map(|(_, kernels)| kernels)
            .map(|&kernel| plan.layout(module, kernel))
            .collect();
        let align = layouts.iter().filter_map(|layout| layout.dynamic_align).max().unwrap_or(1);
        let end = layouts.iter().map(|layout| layout.size).max().unwrap_or(0).next_multiple_of(align);
        plan.shared.extend(dynamic.iter().map(|(variable, _)| (*variable, end)));
        plan
    }

    /// The room that an earlier compiler has given out.
    fn stated_size(&self, function: &Function) -> u64 {
        let stated =
            function.attributes.get(if self.space == 3 { "amdgpu-lds-size" } else { "amdgpu-gds-size" });
        stated.and_then(|sizes| sizes.split(',').next()?.trim().parse().ok()).unwrap_or(0).min(HUGE)
    }

    /// The variables that `function` names, in the module's order.
    fn named_in(&self, module: &Module, function: &Function) -> Vec<usize> {
        let mentions =
            module.mentions(function.body.clone().filter(|_| self.has_variables).unwrap_or_default(), b'@');
        let globals = mentions.filter_map(|(name, _)| module.global_index(&name));
        let mut named: Vec<_> =
            globals.filter(|&it| module.globals()[it].symbol.address_space == self.space).collect();
        named.sort_unstable();
        named.dedup();
        named
    }

    /// The memory of the function at `index`. One that is called has none of its own.
    pub fn layout(&self, module: &Module, index: usize) -> Layout {
        let (function, globals) = (&module.functions()[index], module.globals());
        if !is_entry(function) {
            return Layout::default();
        }
        let mut all = self.named_in(module, function);
        all.extend(self.reached.get(&index).into_iter().flatten());
        let fixed = |variable: &usize| {
            globals[*variable]
                .absolute_address()
                .map(|it| (it as u64).min(HUGE))
                .or(self.shared.get(variable).copied())
        };
        all.sort_by_key(|it| {
            (fixed(it).unwrap_or(u64::MAX), Reverse((alignment(&globals[*it]), globals[*it].size)), *it)
        });
        all.dedup();
        let (dynamic, sized): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|&variable| globals[variable].size == 0);
        let mut layout = Layout { size: self.stated_size(function), ..Layout::default() };
        for variable in sized {
            match fixed(&variable) {
                Some(address) => layout.put(variable, address, globals[variable].size),
                None => layout.fit(variable, &globals[variable]),
            }
        }
        layout.dynamic_align = dynamic.iter().map(|&variable| globals[variable].align.min(HUGE)).max();
        let shared_end = dynamic.iter().filter_map(fixed).max().unwrap_or(0);
        layout.size = layout.size.max(shared_end).next_multiple_of(layout.dynamic_align.unwrap_or(1));
        layout.addresses.extend(dynamic.into_iter().map(|variable| (variable, layout.size)));
        layout
    }
}

impl FunctionAbi<'_> {
    pub(super) fn declare_variables(&self, state: &mut Yaml) -> Built {
        let capacity = self.chip.value(self.translator.names.LDS_BYTES) as u64;
        for (layout, (key, memory)) in
            self.layouts.iter().zip([("ldsSize", "LDS"), ("gdsSize", "region memory")])
        {
            if layout.size > capacity {
                let remedy = "make its variables smaller, or move some to global memory";
                return Err(format!(
                    "the kernel needs {} bytes of {memory}, and the chip has {capacity}: {remedy}",
                    layout.size
                ));
            } else if layout.size > 0 {
                state.set(key, layout.size);
            }
        }
        self.layouts[0].dynamic_align.into_iter().for_each(|align| state.set("dynLDSAlign", align));
        Ok(())
    }

    pub(super) fn variable_address(&self, b: &mut Builder, global: &Global, ty: Ty) -> Built<Option<Reg>> {
        let (name, plans) = (&global.symbol.name, &self.translator.variables);
        let Some(memory) = plans.iter().position(|plan| plan.space == global.symbol.address_space) else {
            return Ok(None);
        };
        if global.is_initialized() {
            return Err(format!(
                "`@{name}` has an initializer, and its memory cannot be initialized: store the value in the kernel"
            ));
        }
        let addresses = if self.convention.kind == Kind::Function {
            &plans[memory].shared
        } else {
            &self.layouts[memory].addresses
        };
        let placed = self.translator.module.global_index(name).and_then(|variable| addresses.get(&variable));
        Ok(Some(match placed.map(|&address| address as i64).or(global.absolute_address()) {
            Some(address) => b.constant(ty, address),
            // No kernel of the module comes here, and one of another module has no room for the variable.
            None => {
                b.emit(self.translator.names.G_TRAP, &[]);
                b.undefined(ty)
            }
        }))
    }
}

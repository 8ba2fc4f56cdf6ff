//! Gives atomics, fences and volatile accesses the cache policies, waits and cache operations of their scopes.

use crate::finish::expand::{Step, build_all};
use crate::rules::Exports;
use crate::wave::build;
use serde::Deserialize;
use tinsel_engine::ir::Metadata;
use tinsel_engine::mir::{InstId, MemFlags, MemOperand, Operand, Ordering, Point};
use tinsel_engine::tables::Traits;
use tinsel_engine::{Context, PassResult};

/// See `rules/amdgpu/late/memory_model.tin`.
#[derive(Deserialize)]
struct Scope {
    names: Vec<String>,
    load_policy: i64,
    store_policy: i64,
    update_policy: i64,
    awaits_lds: bool,
    releases_global: bool,
    acquires_global: bool,
    write_back: Vec<Step>,
    invalidate: Vec<Step>,
}

/// Each pair is for a load and for a store.
#[derive(Deserialize)]
struct Policies {
    volatile: [i64; 2],
    non_temporal: [i64; 2],
    both: [i64; 2],
    leaving_store: Option<i64>,
}

/// Which kinds of memory something is about.
#[derive(Clone, Copy)]
struct Spaces {
    global: bool,
    lds: bool,
}

/// What ends the name of a scope that orders only accesses to one address space.
const ONE_SPACE: &str = "one-as";
/// The tag of the metadata that limits a fence to some address spaces.
const LIMIT_TAGS: [&str; 2] = ["amdgpu-synchronize-as", "amdgpu-as"];

pub fn run(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    let is_special = |it: &MemOperand| {
        it.ordering > Ordering::Unordered || it.flags.intersects(MemFlags::VOLATILE | MemFlags::NON_TEMPORAL)
    };
    let is_concerned = |&inst: &InstId| {
        cx.function[inst].opcode() == names.ATOMIC_FENCE || cx.function.memory(inst).iter().any(is_special)
    };
    let has_any = cx.function.may_have(names.ATOMIC_FENCE) || cx.function.all_memory().iter().any(is_special);
    for inst in cx.function.all_insts().take_while(|_| has_any).filter(is_concerned).collect::<Vec<_>>() {
        cx.build_for(inst);
        match cx.function.memory(inst).iter().copied().find(is_special) {
            Some(access) if access.ordering > Ordering::Unordered => atomic(cx, names, inst, access)?,
            Some(access) => plain(cx, names, inst, access)?,
            None => fence(cx, names, inst)?,
        }
    }
    if let Some(bits) = cx.read::<Policies>(names.PlainPolicies)?.leaving_store {
        order_leaving_stores(cx, names, bits);
    }
    Ok(())
}

/// Lets each store wait that is no atomic and has all `bits` in its policy, for being volatile or from its intrinsic.
fn order_leaving_stores(cx: &mut Context, names: &Exports, bits: i64) {
    let is_leaving = |&inst: &InstId| {
        cx.traits(inst) & (Traits::MAY_LOAD | Traits::MAY_STORE) == Traits::MAY_STORE
            && policy_of(cx, names, inst).is_some_and(|(_, policy)| policy & bits == bits)
            && cx.function.memory(inst).iter().all(|it| it.ordering <= Ordering::Unordered)
    };
    for store in cx.function.all_insts().filter(is_leaving).collect::<Vec<_>>() {
        cx.build_for(store);
        await_kinds(cx, names, names.AWAIT_LOADS | names.AWAIT_STORES, false);
    }
}

fn spaces_of(names: &Exports, access: &MemOperand) -> Spaces {
    let space = i64::from(access.address_space);
    let is_shared = space == names.LOCAL || space == names.REGION;
    Spaces { global: !is_shared && space != names.PRIVATE, lds: is_shared || space == names.FLAT }
}

/// Runs `work` with the scope that LLVM IR calls `name`, and whether that orders all address spaces with each other.
fn within_scope(
    cx: &mut Context,
    names: &Exports,
    inst: InstId,
    name: &str,
    work: impl FnOnce(&mut Context, &Scope, bool),
) -> PassResult {
    let plain = name.strip_suffix(ONE_SPACE).map(|rest| rest.trim_end_matches('-'));
    let scopes = cx.read::<Vec<Scope>>(names.Scope)?;
    let Some(scope) = scopes.iter().find(|scope| scope.names.iter().any(|it| it == plain.unwrap_or(name)))
    else {
        return cx.give_up(inst, format!("there is no synchronization scope `{name}`"));
    };
    work(cx, scope, plain.is_none());
    Ok(())
}

fn await_kinds(cx: &mut Context, names: &Exports, global: i64, lds: bool) {
    let kinds = global | if lds { names.AWAIT_LDS } else { 0 };
    if kinds != 0 {
        build(cx, names.SI_AWAIT, &[Operand::Imm(kinds)]);
    }
}

/// Waits for earlier accesses to the `ordered` spaces, and if it `writes_back` makes the stores among them seen.
fn release(cx: &mut Context, names: &Exports, scope: &Scope, ordered: Spaces, writes_back: bool) {
    if writes_back && ordered.global {
        build_all(cx, &scope.write_back);
    }
    let global =
        if ordered.global && scope.releases_global { names.AWAIT_LOADS | names.AWAIT_STORES } else { 0 };
    await_kinds(cx, names, global, ordered.lds && scope.awaits_lds);
}

fn acquire(cx: &mut Context, names: &Exports, scope: &Scope, (global, lds): (i64, bool), invalidates: bool) {
    await_kinds(cx, names, global, lds && scope.awaits_lds);
    if invalidates {
        build_all(cx, &scope.invalidate);
    }
}

fn acquires(ordering: Ordering) -> bool {
    ordering == Ordering::Acquire || ordering >= Ordering::AcquireRelease
}

/// Which operand of a vector memory instruction is its cache policy, and that policy.
fn policy_of(cx: &Context, names: &Exports, inst: InstId) -> Option<(usize, i64)> {
    let opcode = Some(cx.function[inst].opcode()).filter(|&it| cx.tables.is_in(names.VectorMemoryOps, it))?;
    let index = cx.tables.signature(opcode).operands.iter().position(|it| it.name == "cpol")?;
    Some((index, cx.function.operands(inst)[index].number().unwrap_or(0)))
}

fn add_policy(cx: &mut Context, names: &Exports, inst: InstId, bits: i64) {
    if let Some((index, policy)) = policy_of(cx, names, inst) {
        cx.function.set_operand(inst, index, Operand::Imm(policy | bits));
    }
}

fn atomic(cx: &mut Context, names: &Exports, inst: InstId, access: MemOperand) -> PassResult {
    let name = access.scope.map_or(String::new(), |name| cx.function.text(name).into());
    let (own, traits) = (spaces_of(names, &access), cx.traits(inst));
    let (loads, stores) = (traits.contains(Traits::MAY_LOAD), traits.contains(Traits::MAY_STORE));
    // Only its own group can reach LDS, and only its own lane private memory.
    let is_wider = |name: &str| {
        ["", "agent", "cluster"].contains(&name.trim_end_matches(ONE_SPACE).trim_end_matches('-'))
    };
    let name = match (own.global, own.lds) {
        (false, false) => return Ok(()),
        (false, true) if i64::from(access.address_space) == names.LOCAL && is_wider(&name) => {
            if name.ends_with(ONE_SPACE) { "workgroup-one-as" } else { "workgroup" }
        }
        _ => &name,
    };
    within_scope(cx, names, inst, name, |cx, scope, is_across| {
        // Accesses to LDS alone happen in their order.
        let ordered = Spaces { global: own.global || is_across, lds: is_across };
        let policy = if !stores {
            scope.load_policy
        } else if !loads {
            scope.store_policy
        } else {
            scope.update_policy
        };
        add_policy(cx, names, inst, policy);
        let is_strongest = access.ordering.max(access.failure_ordering) == Ordering::SequentiallyConsistent;
        let releases = is_strongest || stores && access.ordering >= Ordering::Release;
        if releases {
            release(cx, names, scope, ordered, stores);
        }
        if loads && (acquires(access.ordering) || acquires(access.failure_ordering)) {
            cx.at = cx.function.after(inst);
            let global =
                if cx.function[inst].result_count() > 0 { names.AWAIT_LOADS } else { names.AWAIT_STORES };
            let awaits_global = own.global && (scope.acquires_global || releases && scope.releases_global);
            acquire(
                cx,
                names,
                scope,
                (if awaits_global { global } else { 0 }, own.lds && is_across),
                ordered.global,
            );
        }
    })
}

fn plain(cx: &mut Context, names: &Exports, inst: InstId, access: MemOperand) -> PassResult {
    let (policies, traits) = (cx.read::<Policies>(names.PlainPolicies)?, cx.traits(inst));
    let stores = traits.contains(Traits::MAY_STORE);
    if stores && traits.contains(Traits::MAY_LOAD)
        || !cx.tables.is_in(names.VectorMemoryOps, cx.function[inst].opcode())
    {
        return Ok(());
    }
    let is_volatile = access.flags.contains(MemFlags::VOLATILE);
    let policy = match (is_volatile, access.flags.contains(MemFlags::NON_TEMPORAL)) {
        (true, true) => policies.both,
        (true, false) => policies.volatile,
        (false, _) => policies.non_temporal,
    };
    add_policy(cx, names, inst, policy[usize::from(stores)]);
    if is_volatile {
        cx.at = cx.function.after(inst);
        await_kinds(cx, names, if stores { names.AWAIT_STORES } else { names.AWAIT_LOADS }, false);
    }
    Ok(())
}

/// The address spaces that the fence's metadata limits it to, if it does.
fn limit_of(cx: &Context, fence: InstId) -> Option<Spaces> {
    let (module, notes) = (cx.module?, cx.function.text(cx.function[fence].source.notes?));
    let id = notes.split_once("mmra !")?.1.split(',').next()?.trim().parse().ok()?;
    let node = module.tuple(&Metadata::Node(id))?;
    let tags = if let [Metadata::String(_), ..] = node[..] {
        vec![node]
    } else {
        node.iter().filter_map(|it| module.tuple(it)).collect()
    };
    let has = |space: &str| {
        tags.iter().any(|tag| matches!(&tag[..], [Metadata::String(kind), Metadata::String(name)] if LIMIT_TAGS.contains(&&**kind) && &**name == space))
    };
    Some(Spaces { global: has("global"), lds: has("local") }).filter(|it| it.global || it.lds)
}

fn fence(cx: &mut Context, names: &Exports, fence: InstId) -> PassResult {
    let [ordering, scope] = [0, 1].map(|index| cx.function.operands(fence)[index].number().unwrap_or(-1));
    // These are LLVM's numbers.
    let (acquires, releases) = (ordering == 4 || ordering >= 6, ordering >= 5);
    let fixed = ["singlethread", ""].get(scope as usize).copied();
    let Some(name) = fixed.or_else(|| cx.module?.scope_name(scope as usize)).map(String::from) else {
        return cx.give_up(fence, "the module does not name its scope");
    };
    let limit = limit_of(cx, fence).unwrap_or(Spaces { global: true, lds: true });
    cx.at = Point::Before(fence);
    within_scope(cx, names, fence, &name, |cx, scope, is_across| {
        let ordered = Spaces { global: limit.global, lds: limit.lds && is_across };
        if releases {
            release(cx, names, scope, ordered, true);
        }
        if acquires {
            // The atomic that it pairs with may be one that returns nothing.
            let global = if ordered.global && scope.acquires_global {
                names.AWAIT_LOADS | names.AWAIT_STORES
            } else {
                0
            };
            acquire(cx, names, scope, (global, ordered.lds), ordered.global);
        }
    })?;
    cx.function.erase(fence);
    Ok(())
}

//! Lays blocks out with each loop in one piece, and removes the branches and writes to EXEC that are then not needed.

use crate::masking::FullRestores;
use crate::rules::Exports;
use crate::wave::{Wave, build, physical};
use serde::Deserialize;
use tinsel_engine::mir::{BlockId, Cfg, Cycles, Edge, Function, InstId, Operand, Point};
use tinsel_engine::tables::{Opcode, Traits};
use tinsel_engine::{Context, PassResult};

#[derive(Deserialize)]
#[serde(transparent)]
struct Opposites(Vec<(Opcode, Opcode)>);

/// Where control goes from the end of a block, whose branches have been taken off.
#[derive(Clone, Copy, Default)]
struct Ending {
    /// A conditional branch, which is erased and still readable, and its target.
    conditional: Option<(InstId, BlockId)>,
    otherwise: Option<BlockId>,
    /// Whether other branches are left in the block.
    is_unusual: bool,
}

pub fn run(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    if cx.function.layout.len() == 1 {
        return Ok(());
    }
    let wave = Wave::of(cx, names)?;
    let mut endings = take_branches_off(cx, names);
    let order = Cycles::new(cx.function, &Cfg::new(cx.function)).order().to_vec();
    for &block in order.iter().rev() {
        tidy_masks(cx, names, &wave, &endings, block);
    }
    // An empty block passes on those who come to it. Later ones have been passed by already.
    for &block in order.iter().rev() {
        let beyond = |target: BlockId| match endings[target.index()] {
            Ending { conditional: None, otherwise: Some(further), .. }
                if cx.function[target].first().is_none() =>
            {
                further
            }
            _ => target,
        };
        let Ending { conditional, otherwise, is_unusual } = endings[block.index()];
        if !is_unusual {
            let otherwise = otherwise.map(beyond);
            let conditional = conditional.map(|it| (it.0, beyond(it.1))).filter(|it| Some(it.1) != otherwise);
            endings[block.index()] = Ending { conditional, otherwise, is_unusual };
        }
    }
    for &block in order.iter().rev() {
        if let Ending { conditional: Some((branch, target)), otherwise: Some(region), is_unusual: false } =
            endings[block.index()]
            && cx.function[branch].opcode() == names.S_CBRANCH_EXECZ
            && is_short(cx, names, &endings, region, target)
        {
            endings[block.index()].conditional = None;
        }
    }
    for &block in order.iter().filter(|block| !endings[block.index()].is_unusual) {
        let Ending { conditional, otherwise, .. } = endings[block.index()];
        let edges =
            conditional.map(|it| it.1).into_iter().chain(otherwise).map(|to| Edge { to, probability: None });
        cx.function[block].successors.splice(.., edges);
    }
    let cfg = Cfg::new(cx.function);
    cx.function.layout = order.into_iter().filter(|&block| cfg.is_reachable(block)).collect();
    end_with_epilog(cx, names, &mut endings);
    put_branches_back(cx, names, &endings)
}

fn take_branches_off(cx: &mut Context, names: &Exports) -> Vec<Ending> {
    let (function, tables) = (&mut *cx.function, cx.tables);
    let mut endings = vec![Ending::default(); function.block_count() + 1];
    for position in 0..function.layout.len() {
        let block = function.layout[position];
        let last = |function: &Function, traits| {
            function[block].last().filter(|&it| tables[function[it].opcode()].traits.contains(traits))
        };
        let target = |function: &Function, branch| {
            function.operands(branch).first().and_then(|it: &Operand| it.block())
        };
        let ending = &mut endings[block.index()];
        match last(function, Traits::BARRIER) {
            Some(jump) if function[jump].opcode() == names.S_BRANCH => {
                ending.otherwise = target(function, jump);
                function.erase(jump);
            }
            Some(_) => {
                ending.is_unusual = !function[block].successors.is_empty();
                continue;
            }
            None => {
                let next = function.layout.get(position + 1).copied();
                ending.otherwise =
                    next.filter(|&next| function[block].successors.iter().any(|edge| edge.to == next));
            }
        }
        if let Some(branch) = last(function, Traits::BRANCH) {
            ending.conditional = target(function, branch).map(|target| (branch, target));
            ending.conditional.inspect(|_| function.erase(branch));
        }
        ending.is_unusual = last(function, Traits::BRANCH).is_some();
    }
    endings
}

/// Whether `inst` is `exec = exec | saved`.
fn is_restore(cx: &Context, wave: &Wave, inst: InstId) -> bool {
    cx.function[inst].opcode() == wave.or
        && cx.function.operands(inst)[..2].iter().all(|&it| physical(it) == Some(wave.exec))
}

/// How many empty blocks are looked through.
const REACH: usize = 8;

fn tidy_masks(cx: &mut Context, names: &Exports, wave: &Wave, endings: &[Ending], block: BlockId) {
    let following = |cx: &Context, inst: InstId| {
        let onwards =
            |block: &BlockId| Some(endings[block.index()]).filter(|it| it.conditional.is_none())?.otherwise;
        let later = std::iter::successors(onwards(&block), onwards).take(REACH);
        cx.function[inst].next().or_else(|| later.filter_map(|block| cx.function[block].first()).next())
    };
    let Some(first) = cx.function[block].first() else { return };
    let Some(next) = following(cx, first) else { return };
    // Lanes need not be switched on just before they all are, or the wave ends.
    if is_restore(cx, wave, first)
        && (cx.function[next].opcode() == names.S_ENDPGM || cx.state::<FullRestores>().0.contains(&next))
    {
        return cx.function.erase(first);
    }
    let function = &mut *cx.function;
    if let (&[saved, ..], &[to, a, b, ..]) = (function.operands(first), function.operands(next))
        && (function[first].opcode(), function[next].opcode(), function[next].block())
            == (wave.or_saving, wave.xor, block)
        && [to, a, b].map(physical) == [Some(wave.exec), Some(wave.exec), physical(saved)]
    {
        function.set_opcode(first, wave.others_saving);
        function.erase(next);
    }
}

/// Whether the code from `block` straight on to `target` may as well run with no lane on.
fn is_short(cx: &Context, names: &Exports, endings: &[Ending], mut block: BlockId, target: BlockId) -> bool {
    let mut left = names.MOST_SKIPPED;
    while block != target {
        for inst in cx.function.insts(block) {
            left -= 1;
            let writes_exec = cx
                .function
                .results(inst)
                .iter()
                .any(|&it| physical(it).is_some_and(|it| cx.tables.overlap(it, names.exec)));
            if left < 0
                || writes_exec
                || !cx.tables.is_in(names.HarmlessWithoutLanes, cx.function[inst].opcode())
            {
                return false;
            }
        }
        left -= i64::from(cx.function[block].first().is_none());
        let (Ending { conditional: None, otherwise: Some(next), .. }, 0..) = (endings[block.index()], left)
        else {
            return false;
        };
        block = next;
    }
    true
}

/// A shader goes on to its epilog by running off its end, so that must be the last thing in it.
fn end_with_epilog(cx: &mut Context, names: &Exports, endings: &mut [Ending]) {
    let function = &mut *cx.function;
    let returns = |&block: &BlockId| {
        function[block].last().filter(|&last| function[last].opcode() == names.SI_RETURN_TO_EPILOG)
    };
    let all: Vec<InstId> = function.layout.iter().filter_map(returns).collect();
    if all.iter().all(|&inst| Some(&function[inst].block()) == function.layout.last()) {
        return;
    }
    let (end, operands) = (function.add_block(), function.operands(all[0]).to_vec());
    function.insert(Point::End(end), names.SI_RETURN_TO_EPILOG, &operands);
    function[end].live_ins = operands.iter().filter_map(|&it| Some((physical(it)?, None))).collect();
    for inst in all {
        let block = function[inst].block();
        function.erase(inst);
        endings[block.index()].otherwise = Some(end);
        crate::wave::connect(function, block, end);
    }
}

fn put_branches_back(cx: &mut Context, names: &Exports, endings: &[Ending]) -> PassResult {
    let opposites = cx.read::<Opposites>(names.OPPOSITE_BRANCHES)?;
    let opposite = |opcode| {
        opposites.0.iter().flat_map(|&(a, b)| [(a, b), (b, a)]).find(|it| it.0 == opcode).map(|it| it.1)
    };
    for position in 0..cx.function.layout.len() {
        let (block, next) = (cx.function.layout[position], cx.function.layout.get(position + 1).copied());
        let Ending { conditional, mut otherwise, .. } = endings[block.index()];
        cx.at = Point::End(block);
        if let Some((branch, mut target)) = conditional {
            let mut opcode = cx.function[branch].opcode();
            if let (Some(opposite), Some(other)) =
                (opposite(opcode).filter(|_| Some(target) == next), otherwise)
            {
                (opcode, target, otherwise) = (opposite, other, next);
            }
            cx.source = cx.function[branch].source;
            build(cx, opcode, &[Operand::Block(target)]);
        }
        if let Some(target) = otherwise.filter(|&target| Some(target) != next) {
            build(cx, names.S_BRANCH, &[Operand::Block(target)]);
        }
    }
    Ok(())
}

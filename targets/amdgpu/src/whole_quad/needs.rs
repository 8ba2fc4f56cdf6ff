//! Which mode each instruction needs, and in which each block is entered and left.
//!
//! A need for more lanes flows from a use to its definitions. Once EXEC is cut to the live lanes under a branch, the
//! helpers of that branch cannot be found again. So a need for whole quads also flows back through all earlier blocks,
//! and takes hold of whatever steers control there.

use super::Shader;
use super::code::Code;
use super::reaching::Reaching;
use bitflags::bitflags;
use tinsel_engine::PassResult;
use tinsel_engine::mir::{BlockId, InstId, MemFlags, Operand, RegFlags};
use tinsel_engine::tables::Traits;

bitflags! {
    /// Some of the ways to set EXEC.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Modes: u8 {
        /// The live lanes that control flow has brought here.
        const EXACT = 1 << 0;
        /// Those, and the helpers that it has.
        const QUADS = 1 << 1;
        /// Every lane.
        const STRICT_WAVE = 1 << 2;
        /// Every lane of each quad that has one on.
        const STRICT_QUADS = 1 << 3;
        /// The modes that last from block to block.
        const PLAIN = Self::EXACT.bits() | Self::QUADS.bits();
        /// The modes of a region within a block.
        const STRICT = Self::STRICT_WAVE.bits() | Self::STRICT_QUADS.bits();
    }
}

/// What is known about an instruction.
#[derive(Clone, Copy, Default)]
pub struct Need {
    /// What its users have asked for.
    pub asked: Modes,
    /// What it may not run in, whatever they ask.
    pub barred: Modes,
    /// What it needs for itself alone.
    pub own: Modes,
}

/// What is known about a block.
#[derive(Clone, Copy, Default)]
pub struct BlockNeeds {
    /// The plain modes that are needed from its start on, and after its end.
    pub entry: Modes,
    pub exit: Modes,
    /// Whole quads are still needed after each of its instructions before this place.
    pub quads_until: usize,
    has_exact: bool,
}

pub struct Needs {
    /// By place.
    pub insts: Vec<Need>,
    pub blocks: Vec<BlockNeeds>,
    /// What any instruction needs.
    pub anywhere: Modes,
}

enum Task {
    Ask(usize, Modes),
    Enter(BlockId, Modes),
    Leave(BlockId, Modes),
}

struct Solver<'s, 'c, 'a> {
    shader: &'s Shader<'c, 'a>,
    code: &'s Code,
    reaching: Reaching<'s>,
    needs: Needs,
    tasks: Vec<Task>,
}

impl Needs {
    pub fn of(shader: &Shader, code: &Code) -> PassResult<Needs> {
        let function = &*shader.cx.function;
        let block =
            |index| BlockNeeds { quads_until: code.span(BlockId::new(index)).start, ..Default::default() };
        let needs = Needs {
            insts: vec![Need::default(); code.insts.len()],
            blocks: (0..function.block_count()).map(block).collect(),
            anywhere: Modes::empty(),
        };
        let mut solver =
            Solver { shader, code, reaching: Reaching::new(shader.cx, code)?, needs, tasks: Vec::new() };
        solver.everywhere(Solver::seed);
        if solver.needs.anywhere.contains(Modes::QUADS) {
            solver.everywhere(Solver::join_in);
            solver.everywhere(Solver::keep_call_exact);
            solver.everywhere(Solver::feed_last_reader);
        }
        Ok(solver.needs)
    }
}

impl Shader<'_, '_> {
    /// Whether the `V_SET_INACTIVE_B32` `inst` has a value for the inactive lanes.
    pub(super) fn fills_inactive(&self, inst: InstId) -> bool {
        let operands = self.cx.function.operands(inst);
        !operands[INACTIVE].flags().contains(RegFlags::UNDEF) || operands[INACTIVE - 1] != Operand::Imm(0)
    }

    fn is_private_store(&self, inst: InstId) -> bool {
        let mut stores =
            self.cx.function.memory(inst).iter().filter(|it| it.flags.contains(MemFlags::STORE)).peekable();
        let is_described = stores.peek().is_some();
        self.cx.traits(inst).contains(Traits::MAY_STORE)
            && (self.is(self.rules.private, inst)
                || is_described && stores.all(|it| it.address_space == self.rules.private_space))
    }

    /// Whether `inst` would read a lane that has no value, if it ran with more lanes than its inputs did.
    fn picks_a_lane(&self, inst: InstId) -> bool {
        self.is(self.rules.need_a_lane, inst)
            && !self.is(self.rules.calls, inst)
            && self.cx.function.inputs(inst).iter().any(|&input| self.is_per_lane(input))
    }

    fn restores_lanes(&self, inst: InstId) -> bool {
        self.is(self.rules.restores, inst) && self.changes_exec(inst)
    }
}

/// The operand of `V_SET_INACTIVE_B32` that the inactive lanes get.
pub const INACTIVE: usize = 4;

impl Solver<'_, '_, '_> {
    /// Takes `step` at each place, and follows all consequences.
    fn everywhere(&mut self, step: impl Fn(&mut Self, usize)) {
        (0..self.code.insts.len()).for_each(|place| step(self, place));
        self.settle();
    }

    fn block_of(&self, place: usize) -> BlockId {
        self.shader.cx.function[self.code.insts[place]].block()
    }

    /// Notes what the instruction at `place` needs whatever uses it.
    fn seed(&mut self, place: usize) {
        let (shader, inst) = (self.shader, self.code.insts[place]);
        let (names, rules, opcode) = (shader.names, shader.rules, shader.cx.function[inst].opcode());
        if shader.takes_derivative(inst) {
            // It reads the helpers' registers whether they are on or not.
            self.ask_of_inputs(place, Modes::QUADS);
        } else if opcode == names.WQM || shader.is_quad_output(inst) {
            self.tasks.push(Task::Ask(place, Modes::QUADS));
        } else if opcode == names.STRICT_WWM {
            self.ask_of_inputs(place, Modes::STRICT_WAVE);
        } else if opcode == names.STRICT_WQM || shader.is_blend_export(inst) {
            self.ask_of_inputs(place, Modes::STRICT_QUADS);
        } else if shader.is(rules.quad_loads, inst) {
            self.needs.insts[place].own = Modes::STRICT_QUADS;
            self.needs.anywhere |= Modes::STRICT_QUADS;
        } else if opcode == names.V_SET_INACTIVE_B32 {
            // The lanes that it fills need nothing of its first input.
            self.needs.insts[place].barred = Modes::STRICT;
            self.ask_of(place, shader.cx.function.operands(inst)[INACTIVE], Modes::STRICT_WAVE);
        } else if shader.changes_exec(inst)
            || shader.is_kill_or_demote(inst)
            || shader.cx.traits(inst).contains(Traits::TERMINATOR)
        {
            self.needs.insts[place].barred = Modes::STRICT;
        }
        if shader.is(rules.exact, inst) && !shader.is_private_store(inst) {
            self.make_exact(place);
        }
    }

    fn make_exact(&mut self, place: usize) {
        let block = self.block_of(place);
        self.needs.insts[place].barred = !Modes::EXACT;
        self.needs.blocks[block.index()].has_exact = true;
        self.needs.anywhere |= Modes::EXACT;
        self.tasks.push(Task::Enter(block, Modes::EXACT));
    }

    /// Some marks have helpers only in a function that has them anyway.
    fn join_in(&mut self, place: usize) {
        let (names, opcode) = (self.shader.names, self.shader.cx.function[self.code.insts[place]].opcode());
        if opcode == names.SOFT_WQM || opcode == names.V_SET_INACTIVE_B32 {
            self.tasks.push(Task::Ask(place, Modes::QUADS));
        }
    }

    /// A callee may store, so helpers make a call only if they need its result.
    fn keep_call_exact(&mut self, place: usize) {
        if self.shader.is(self.shader.rules.calls, self.code.insts[place])
            && self.needs.insts[place].asked.is_empty()
        {
            self.make_exact(place);
        }
    }

    /// Where nothing needs either mode any more, the helpers stay on.
    fn feed_last_reader(&mut self, place: usize) {
        let block = self.needs.blocks[self.block_of(place).index()];
        if block.exit.is_empty() && !block.has_exact && self.shader.picks_a_lane(self.code.insts[place]) {
            self.ask_of_inputs(place, Modes::QUADS);
        }
    }

    fn ask_of_inputs(&mut self, place: usize, modes: Modes) {
        for &input in self.shader.cx.function.inputs(self.code.insts[place]) {
            match input {
                Operand::Phys { reg, .. } if self.shader.cx.tables.is_reserved(reg) => {}
                Operand::Reg { .. } | Operand::Phys { .. } => self.ask_of(place, input, modes),
                _ => {}
            }
        }
    }

    fn ask_of(&mut self, place: usize, input: Operand, modes: Modes) {
        let mut rest = modes.bits();
        while rest != 0 {
            let mode = Modes::from_bits_retain(1 << rest.trailing_zeros());
            rest &= rest - 1;
            self.reaching
                .writers(place, input, mode.bits(), |writer| self.tasks.push(Task::Ask(writer, mode)));
        }
    }

    fn settle(&mut self) {
        while let Some(task) = self.tasks.pop() {
            match task {
                Task::Ask(place, modes) => self.ask(place, modes),
                Task::Enter(block, modes) => self.enter(block, modes),
                Task::Leave(block, modes) => self.leave(block, modes),
            }
        }
    }

    fn ask(&mut self, place: usize, modes: Modes) {
        let need = &mut self.needs.insts[place];
        let new = modes - need.asked - need.barred;
        need.asked |= modes;
        if new.is_empty() {
            return;
        }
        self.needs.anywhere |= new;
        self.ask_of_inputs(place, new);
        if new.contains(Modes::QUADS) {
            let block = self.block_of(place);
            self.keep_quads_until(block, place);
            self.tasks.push(Task::Enter(block, Modes::QUADS));
        }
    }

    fn enter(&mut self, block: BlockId, modes: Modes) {
        let entry = &mut self.needs.blocks[block.index()].entry;
        let new = modes - std::mem::replace(entry, *entry | modes);
        if new.is_empty() {
            return;
        }
        self.tasks.extend(self.code.flow.cfg.preds(block).iter().map(|&pred| Task::Leave(pred, new)));
        if new.contains(Modes::QUADS) && block != self.shader.cx.function.layout[0] {
            // The saved masks have helpers in them, so a switch to the live lanes must wait until they are back.
            for place in
                self.code.span(block).filter(|&place| self.shader.restores_lanes(self.code.insts[place]))
            {
                let is_last = self.shader.cx.traits(self.code.insts[place]).contains(Traits::TERMINATOR);
                self.tasks.push(if is_last {
                    Task::Leave(block, new)
                } else {
                    Task::Ask(place, Modes::QUADS)
                });
            }
        }
    }

    fn leave(&mut self, block: BlockId, modes: Modes) {
        let exit = &mut self.needs.blocks[block.index()].exit;
        let new = modes - std::mem::replace(exit, *exit | modes);
        if new.is_empty() {
            return;
        }
        // One mode serves all edges out of a block.
        let successors = self.shader.cx.function[block].successors.iter().map(|edge| edge.to);
        self.tasks.extend(successors.chain([block]).map(|to| Task::Enter(to, new)));
        if new.contains(Modes::QUADS) {
            self.keep_quads_until(block, self.code.span(block).end);
        }
    }

    /// Helpers that are needed at `end` must take the same branches before it, and have their own memory up to date.
    fn keep_quads_until(&mut self, block: BlockId, end: usize) {
        let (shader, until) = (self.shader, &mut self.needs.blocks[block.index()].quads_until);
        for place in std::mem::replace(until, end.max(*until))..end {
            let inst = self.code.insts[place];
            if shader.cx.traits(inst).contains(Traits::TERMINATOR)
                || shader.changes_exec(inst)
                || shader.is(shader.rules.kills, inst)
                || shader.is_private_store(inst)
            {
                self.tasks.push(Task::Ask(place, Modes::QUADS));
            } else if shader.picks_a_lane(inst) && !self.needs.insts[place].barred.contains(Modes::QUADS) {
                // Only helpers may have come this way, and the live lanes alone would then be none.
                match block == shader.cx.function.layout[0] {
                    true => self.ask_of_inputs(place, Modes::QUADS),
                    false => self.tasks.push(Task::Ask(place, Modes::QUADS)),
                }
            }
        }
    }
}

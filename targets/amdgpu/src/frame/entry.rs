//! The prologue of a kernel or shader, which finds its wave's scratch memory and starts the stack.

use super::{Frame, Site, pointers, unwinding};
use crate::wave::{read, write};
use crate::{inputs, registers};
use serde::Deserialize;
use tinsel_engine::PassResult;
use tinsel_engine::mir::{MemFlags, MemOperand, Operand, Operand::Imm, Properties};
use tinsel_engine::tables::{Opcode, PhysReg, Ty};

const WAVE_OFFSET: &str = "privateSegmentWaveByteOffset";
const GIVEN_DESCRIPTOR: &str = "privateSegmentBuffer";
const FLAT_SCRATCH_INIT: &str = "flatScratchInit";
/// An address in a descriptor has 48 bits.
const HIGH_ADDRESS_BITS: i64 = 0xffff;

/// What must be done for FLAT_SCRATCH.
#[derive(Clone, Copy, Deserialize, PartialEq)]
enum FlatScratch {
    Nothing,
    Offset,
    Address,
    HardwareRegisters,
}

/// `ScratchSetUp` of `rules/amdgpu/frames.tin`.
#[derive(Deserialize)]
struct SetUp {
    flat_scratch: FlatScratch,
    flat_scratch_halves: [PhysReg; 2],
    flat_scratch_fields: [i64; 2],
    offset_shift: i64,
    last_word: i64,
    bit_to_clear: Option<i64>,
    compute_entry: i64,
    merged_conventions: Vec<String>,
    merged_table_register: usize,
    symbols: [String; 2],
}

impl Frame<'_, '_> {
    pub(super) fn lower_entry(&mut self) -> PassResult {
        let stated = |key| registers::stated(self.cx, key).filter(|&it| self.chip.sgprs.holds(it));
        let (stack_pointer, frame_pointer) =
            (stated(pointers::STACK_POINTER), stated(pointers::FRAME_POINTER));
        let stack_pointer =
            stack_pointer.filter(|&it| self.survey.has_calls || self.has(&self.survey.named, it));
        let has_objects = !self.cx.function.info.frame.locals.is_empty();
        let has_stack = has_objects || stack_pointer.is_some() || !self.survey.exits.is_empty();
        let uses_descriptor = !self.is_flat && (has_stack || self.has(&self.survey.named, self.descriptor));
        if !has_stack && !uses_descriptor && !self.survey.reads_frame_pointer && self.survey.blocks.is_empty()
        {
            unwinding::describe_entry(self.cx, self.names);
            return Ok(());
        }
        let set_up = self.cx.read::<SetUp>(self.names.ScratchSetUp)?;
        let mut inputs = registers::inputs_of(self.cx, &self.chip);
        if self.cx.subtarget.has(self.names.PAL) {
            inputs.insert(self.chip.units.of(self.table_register(&set_up)));
        }
        if uses_descriptor {
            let mut site = Site { free: self.allocatable(), ..Site::default() };
            site.free -= &inputs;
            self.move_descriptor_down(site);
        }
        self.zero =
            frame_pointer.filter(|_| has_objects && self.cx.subtarget.holds(self.names.SCRATCH_NEEDS_BASE));
        self.lay_out()?;
        let pool = self.allocatable();
        self.rewrite_body(&pool)?;
        self.close(stack_pointer.is_some());

        let mut site = self.start_prologue(&pool);
        site.free -= &inputs;
        if set_up.flat_scratch != FlatScratch::Nothing || uses_descriptor {
            self.find_scratch(&set_up, uses_descriptor, site)?;
        }
        if let Some(pointer) =
            frame_pointer.filter(|_| self.zero.is_some() || self.survey.reads_frame_pointer)
        {
            self.copy(pointer, Imm(0));
        }
        if let Some(pointer) = stack_pointer {
            self.copy(pointer, Imm(self.size * self.scale));
        }
        unwinding::describe_entry(self.cx, self.names);
        Ok(())
    }

    /// Until registers are allocated the descriptor lies above them all, where it would raise the count.
    fn move_descriptor_down(&mut self, mut site: Site) {
        let (old, units) = (self.descriptor, self.chip.units.clone());
        site.free -= &self.survey.named;
        site.free -= &self.survey.clobbered;
        site.free -= &units.set_of([self.chip.stack.stack_pointer, self.chip.stack.frame_pointer]);
        let is_lower = |&new: &PhysReg| units.of(new).start < units.of(old).start;
        let Some(new) = site.take(self.chip.sgprs, units.of(old).len()).filter(is_lower) else { return };
        let (function, mut mentions) = (&mut *self.cx.function, Vec::new());
        for inst in function.all_insts() {
            for (index, operand) in function.operands(inst).iter().enumerate() {
                match *operand {
                    Operand::Phys { reg, flags, .. } if reg == old => mentions.push((inst, index, flags)),
                    Operand::Phys { reg, .. } if self.cx.tables.overlap(reg, old) => return,
                    _ => {}
                }
            }
        }
        mentions.into_iter().for_each(|(inst, index, flags)| {
            function.set_operand(inst, index, Operand::physical(new, flags))
        });
        self.descriptor = new;
        self.registers.reserved.insert(units.of(new));
        pointers::state(self.cx, pointers::DESCRIPTOR, new);
    }

    /// The implicit input `name`, now live on entry.
    fn input(&mut self, name: &str) -> Option<PhysReg> {
        let register = inputs::place(self.cx, name)?;
        self.add_live_in(register);
        Some(register)
    }

    /// A handwritten test of one pass may leave its inputs out. A program may not.
    fn lacks(&self, name: &str) -> PassResult {
        if self.cx.function.info.properties.contains(Properties::SELECTED) && self.cx.ir_function().is_some()
        {
            return self.cx.give_up_on_function(format!(
                "it uses scratch memory, and its `argumentInfo` has no `{name}`"
            ));
        }
        Ok(())
    }

    fn find_scratch(&mut self, set_up: &SetUp, uses_descriptor: bool, mut site: Site) -> PassResult {
        let Some(mut offset) = self.input(WAVE_OFFSET) else { return self.lacks(WAVE_OFFSET) };
        if uses_descriptor && self.cx.tables.overlap(offset, self.descriptor) {
            let Some(free) = site.take(self.chip.sgprs, 1) else {
                return self.cx.give_up_on_function(
                    "no scalar register is free for the wave's offset in scratch memory",
                );
            };
            self.copy(free, read(offset));
            offset = free;
        }
        if set_up.flat_scratch != FlatScratch::Nothing {
            self.set_flat_scratch(set_up, offset, site)?;
        }
        if uses_descriptor && self.build_descriptor(set_up)? {
            let words = self.words(self.descriptor);
            self.add_wide([words[0], words[1]], [words[0], words[1]], offset);
        }
        Ok(())
    }

    fn add_wide(&mut self, to: [PhysReg; 2], from: [PhysReg; 2], offset: PhysReg) {
        self.emit(self.names.S_ADD_U32, &[write(to[0]), read(from[0]), read(offset)]);
        self.emit(self.names.S_ADDC_U32, &[write(to[1]), read(from[1]), Imm(0)]);
    }

    fn set_flat_scratch(&mut self, set_up: &SetUp, offset: PhysReg, mut site: Site) -> PassResult {
        let names = self.names;
        let start = if self.is_flat && self.cx.subtarget.has(names.PAL) {
            let Some(pair) = site.take(self.chip.sgprs, 2) else {
                return self.cx.give_up_on_function("no scalar registers are free to set up FLAT_SCRATCH");
            };
            self.load_from_table(set_up, names.S_LOAD_DWORDX2_IMM, pair);
            let high = self.words(pair)[1];
            self.emit(names.S_AND_B32, &[write(high), read(high), Imm(HIGH_ADDRESS_BITS)]);
            pair
        } else if let Some(given) = self.input(FLAT_SCRATCH_INIT) {
            given
        } else {
            // Then no flat access goes to the stack.
            return if self.is_flat { self.lacks(FLAT_SCRATCH_INIT) } else { Ok(()) };
        };
        let [low, high] = self.words(start)[..] else { return self.lacks(FLAT_SCRATCH_INIT) };
        let halves = set_up.flat_scratch_halves;
        match set_up.flat_scratch {
            FlatScratch::Nothing => {}
            FlatScratch::Offset => {
                self.copy(halves[0], read(high));
                self.emit(names.S_ADD_I32, &[write(low), read(low), read(offset)]);
                self.emit(names.S_LSHR_B32, &[write(halves[1]), read(low), Imm(set_up.offset_shift)]);
            }
            FlatScratch::Address => self.add_wide(halves, [low, high], offset),
            FlatScratch::HardwareRegisters => {
                self.add_wide([low, high], [low, high], offset);
                for (word, field) in [low, high].into_iter().zip(set_up.flat_scratch_fields) {
                    self.emit(names.S_SETREG_B32, &[read(word), Imm((field as i16).into())]);
                }
            }
        }
        Ok(())
    }

    /// Builds the descriptor of the scratch memory of all waves, and says whether there is one.
    fn build_descriptor(&mut self, set_up: &SetUp) -> PassResult<bool> {
        let (names, words) = (self.names, self.words(self.descriptor));
        let address = self.pair_at(self.descriptor);
        if self.cx.subtarget.has(names.PAL) {
            self.load_from_table(set_up, names.S_LOAD_DWORDX4_IMM, self.descriptor);
            if let Some(bit) = set_up.bit_to_clear {
                self.emit(names.S_BITSET0_B32, &[write(words[3]), Imm(bit), read(words[3])]);
            }
            return Ok(true);
        } else if let Some(given) = self.input(GIVEN_DESCRIPTOR) {
            words.iter().zip(self.words(given)).for_each(|(&to, from)| self.copy(to, read(from)));
            return Ok(true);
        } else if let Some(pointer) = self.input("implicitBufferPtr") {
            match self.convention() {
                "amdgpu_cs" => _ = self.emit(names.S_MOV_B64, &[write(address), read(pointer)]),
                _ => self.load(names.S_LOAD_DWORDX2_IMM, address, pointer, 0),
            }
        } else if self.cx.subtarget.has(names.HSA) && self.convention() == "amdgpu_kernel" {
            return self.lacks(GIVEN_DESCRIPTOR).map(|()| false);
        } else {
            for (&word, symbol) in words.iter().zip(&set_up.symbols) {
                let symbol = self.cx.function.add_text(&format!("&{symbol}"));
                self.copy(word, Operand::Text(symbol));
            }
        }
        self.copy(words[2], Imm(-1));
        self.copy(words[3], Imm(set_up.last_word));
        Ok(true)
    }

    fn convention(&self) -> &str {
        self.cx.ir_function().map_or("amdgpu_kernel", |ir| ir.convention)
    }

    /// The first two registers of `tuple`.
    fn pair_at(&self, tuple: PhysReg) -> PhysReg {
        self.chip.sgprs.run(self.chip.units.of(tuple).start - self.chip.sgprs.first_unit, 2)
    }

    /// Where PAL puts the low half of its table's address.
    fn table_register(&self, set_up: &SetUp) -> PhysReg {
        let is_merged = set_up.merged_conventions.iter().any(|it| it == self.convention());
        self.chip.sgprs.run(if is_merged { set_up.merged_table_register } else { 0 }, 1)
    }

    /// Loads the start of the descriptor in PAL's table. Unless an attribute says otherwise, that lies near the code.
    fn load_from_table(&mut self, set_up: &SetUp, opcode: Opcode, to: PhysReg) {
        let (pair, words, low) = (self.pair_at(to), self.words(to), self.table_register(set_up));
        let stated = self.cx.ir_function().and_then(|ir| ir.attributes.get("amdgpu-git-ptr-high"));
        let high = stated.and_then(inputs::parse_number).and_then(|high| u32::try_from(high).ok());
        match high.filter(|&high| high != u32::MAX) {
            Some(high) => self.copy(words[1], Imm((high as i32).into())),
            None => _ = self.emit(self.names.S_GETPC_B64, &[write(pair)]),
        }
        self.add_live_in(low);
        self.copy(words[0], read(low));
        self.load(opcode, to, pair, if self.convention() == "amdgpu_cs" { set_up.compute_entry } else { 0 });
    }

    fn load(&mut self, opcode: Opcode, to: PhysReg, address: PhysReg, offset: i64) {
        let inst = self.emit(opcode, &[write(to), read(address), Imm(offset), Imm(0)]);
        self.cx.function[inst].memory = self.cx.function.add_memory(&[MemOperand {
            flags: MemFlags::LOAD | MemFlags::INVARIANT | MemFlags::DEREFERENCEABLE,
            ty: Ty::scalar(self.cx.tables.register_bits(to)),
            base_align_log2: 2,
            address_space: self.names.CONSTANT as u32,
            ..MemOperand::default()
        }]);
    }
}

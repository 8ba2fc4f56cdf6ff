//! Builds a small function around a [`Shape`]: random types, constants and memory operands wherever the
//! rule leaves them open. Whether the rule then matches is for the caller to find out.

use crate::choices::Choices;
use crate::shape::{Shape, Slot, Wanted};
use crate::types::{random_type, with_size};
use crate::values::edge_number;
use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHasher};
use std::hash::{Hash, Hasher};
use tinsel_engine::mir::{
    BlockId, FloatFormat, Function, InstId, MemFlags, MemOperand, Operand, Ordering, Point, Reg, StackObject,
    StackSlot,
};
use tinsel_engine::tables::{
    Bank, BankId, Builtin, Expr, Opcode, OperandKind, Predicate, Query, Tables, Traits, Ty, op, sign_extend,
};

/// What a scene's module calls the function, and the global that its `G_GLOBAL_VALUE`s name.
const FUNCTION: &str = "f";
pub const GLOBAL: &str = "g";

/// How an instance's registers get their banks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Banking {
    /// They have none.
    None,
    /// Only inputs have them, and bank selection does the rest. So the instance is one that can really occur.
    ByStage,
    /// Each has the bank that the rule asks for, or else its user's.
    Direct,
}

/// A value that the instance takes from outside.
#[derive(Clone, Copy, Debug)]
pub struct Input {
    pub reg: Reg,
    /// The type whose values it takes. A boolean may be held in a wider one.
    pub ty: Ty,
    pub uniform: bool,
}

/// A function that may match a rule.
#[derive(Clone)]
pub struct Instance {
    pub function: Function,
    pub root: InstId,
    pub inputs: Vec<Input>,
    /// The results of the root that are read.
    pub outputs: Vec<Reg>,
    /// The instructions that stand for the world outside: they define inputs and read outputs.
    pub scaffolding: Vec<InstId>,
    /// The types that were drawn where the rule leaves them open.
    pub open_types: Vec<Ty>,
    /// The instructions that only make some bits of an input known.
    hints: Vec<InstId>,
}

impl Instance {
    /// A hash of all but its numbers, and what only tells the engine about bits.
    pub fn outline(&self) -> u64 {
        let (function, mut hasher) = (&self.function, FxHasher::default());
        for inst in function.all_insts().filter(|inst| !self.hints.contains(inst)) {
            (function[inst].opcode(), function[inst].flags).hash(&mut hasher);
            for reg in function.operands(inst).iter().filter_map(|operand| operand.reg()) {
                (function[reg].ty, function[reg].bank, function[reg].uniform).hash(&mut hasher);
            }
            function.memory(inst).iter().for_each(|access| (access.ty, access.align()).hash(&mut hasher));
        }
        hasher.finish()
    }

    /// Erases the instructions, other than `kept`, whose results nothing reads.
    pub fn drop_unread(&mut self, kept: &[InstId]) {
        let function = &mut self.function;
        for inst in function.insts_reversed(function.layout[0]).collect::<Vec<_>>() {
            let mut results = function.results(inst).iter().filter_map(|result| result.reg());
            if function[inst].result_count() > 0
                && !kept.contains(&inst)
                && results.all(|reg| function[reg].uses() == 0)
            {
                function.erase(inst);
            }
        }
    }
}

/// Builds `shape` with `choices`.
pub fn build(tables: &Tables, shape: &Shape, banking: Banking, choices: &mut Choices) -> Option<Instance> {
    let mut function = Function::default();
    function.info.name = FUNCTION.into();
    let block = function.add_block();
    let mut builder = Builder {
        tables,
        shape,
        banking,
        choices,
        function,
        block,
        built: FxHashMap::default(),
        inputs: vec![],
        scaffolding: vec![],
        open_types: vec![],
        hints: vec![],
    };
    let home = shape.wanted((0, 0)).bank;
    let root = builder.node(0, None, home)?;
    let mut outputs: Vec<Reg> =
        builder.function.results(root).iter().filter_map(|result| result.reg()).collect();
    if builder.asks(&[Query::Unused]) && builder.choices.at((0, 0, "unused")).bool() {
        outputs.clear();
    }
    if !outputs.is_empty() {
        let reads: Vec<Operand> = outputs.iter().map(|&reg| Operand::read(reg)).collect();
        let reader = builder.add(tables.opcode_named("FAKE_USE")?, &reads);
        builder.scaffolding.push(reader);
    }
    let Builder { function, inputs, scaffolding, open_types, hints, .. } = builder;
    Some(Instance { function, root, inputs, outputs, scaffolding, open_types, hints })
}

struct Builder<'a> {
    tables: &'a Tables,
    shape: &'a Shape,
    banking: Banking,
    choices: &'a mut Choices,
    function: Function,
    block: BlockId,
    built: FxHashMap<Slot, Reg>,
    inputs: Vec<Input>,
    scaffolding: Vec<InstId>,
    open_types: Vec<Ty>,
    hints: Vec<InstId>,
}

impl Builder<'_> {
    fn add(&mut self, opcode: Opcode, operands: &[Operand]) -> InstId {
        let inst = self.function.insert(Point::End(self.block), opcode, operands);
        // The verifier names the line of the first fault, which tells a search how far it has come.
        self.function[inst].source.line = inst.index() as u32 + 1;
        inst
    }

    /// Whether a condition calls one of `queries`.
    fn asks(&self, queries: &[Query]) -> bool {
        let calls =
            |expr: &Expr| matches!(expr, Expr::Builtin(Builtin::Query(query), _) if queries.contains(query));
        self.shape.conditions.iter().any(|condition| condition.any(&calls))
    }

    fn first_bank(&self, is_it: impl Fn(&Bank) -> bool) -> Option<BankId> {
        self.tables.banks.iter().position(is_it).map(|index| BankId(index as u8))
    }

    /// The bank for a `ty` that is the same in all lanes, or is not.
    fn usual_bank(&self, ty: Ty, uniform: bool) -> Option<BankId> {
        let fitting =
            self.first_bank(|bank| bank.uniform == uniform && bank.lane_mask == (!uniform && ty == Ty::S1));
        fitting.or(self.first_bank(|_| true))
    }

    fn is_uniform(&self, bank: Option<BankId>) -> bool {
        bank.is_some_and(|bank| self.tables[bank].uniform)
    }

    /// A register of type `ty`, near `bank`.
    fn register(&mut self, ty: Ty, bank: Option<BankId>, is_exact: bool) -> Reg {
        let reg = self.function.add_reg(ty);
        if self.banking == Banking::Direct {
            let bank = if is_exact { bank } else { self.usual_bank(ty, self.is_uniform(bank)) };
            let uniform = self.is_uniform(bank);
            let info = &mut self.function[reg];
            (info.bank, info.uniform) = (bank, uniform);
        }
        reg
    }

    /// The type that the tests give `slot`, here or where it is defined.
    fn known_type(&self, slot: Slot) -> Option<Ty> {
        let wanted = self.shape.wanted(slot);
        let of_same = || {
            wanted.same_as.and_then(|same| {
                self.built.get(&same).map(|&reg| self.function[reg].ty).or(self.known_type(same))
            })
        };
        let of_definition = || {
            let (node, result) = wanted.definition?;
            let through = || self.known_type((node, 1)).filter(|_| self.shape.nodes[node].opcode == op::COPY);
            self.shape.wanted((node, result)).ty.or_else(through)
        };
        wanted.ty.or_else(of_definition).or_else(of_same)
    }

    /// A type for each type variable of `node`, where result `given.0` has the type `given.1`.
    fn variables(&mut self, node: usize, given: Option<(usize, Ty)>) -> Vec<Ty> {
        let signature = self.tables.signature(self.shape.nodes[node].opcode);
        let mut types: Vec<Option<Ty>> = Vec::new();
        for (index, operand) in signature.operands.iter().enumerate() {
            let OperandKind::Variable(variable) = operand.kind else { continue };
            types.resize(types.len().max(usize::from(variable) + 1), None);
            let from_user = given
                .filter(|given| given.0.min(usize::from(signature.results) - 1) == index)
                .map(|given| given.1);
            types[usize::from(variable)] =
                types[usize::from(variable)].or(from_user).or(self.known_type((node, index)));
        }
        for variable in 0..types.len() {
            let mut rng = self.choices.at((node, variable, "type"));
            let is_mask = |bank: BankId| self.tables[bank].lane_mask;
            let mut transfers = self
                .tables
                .transfers
                .iter()
                .filter(|transfer| transfer.opcode == self.shape.nodes[node].opcode);
            if transfers.any(|transfer| is_mask(transfer.from) || is_mask(transfer.to)) {
                types[variable] = Some(Ty::S1);
            }
            let other = rng.choice(types.iter().flatten().collect::<Vec<_>>()).copied();
            let is_copy = self.shape.is_transfer(self.tables, node);
            types[variable].get_or_insert_with(|| {
                other.filter(|_| is_copy).unwrap_or_else(|| self.open_type(other, &mut rng))
            });
        }
        types.into_iter().flatten().collect()
    }

    /// A random type, now and then of a size that a condition names.
    fn open_type(&mut self, other: Option<Ty>, rng: &mut Rng) -> Ty {
        let drawn = random_type(self.tables, other, rng);
        let named = rng.choice(&self.shape.sizes).filter(|_| rng.u8(..3) == 0);
        let ty = named.map_or(drawn, |&size| with_size(drawn, size, rng));
        self.open_types.push(ty);
        self.shape.retyped.iter().rfind(|change| change.0 == ty).map_or(ty, |change| change.1)
    }

    /// Builds `node` and what it reads. `home` is the bank of its user.
    fn node(&mut self, node: usize, given: Option<(usize, Ty)>, home: Option<BankId>) -> Option<InstId> {
        let (tables, opcode) = (self.tables, self.shape.nodes[node].opcode);
        let (signature, traits) = (tables.signature(opcode), tables[opcode].traits);
        let types = self.variables(node, given);
        // LLVM compares and exchanges no vectors.
        if tables[opcode].name == "G_ATOMIC_CMPXCHG_WITH_SUCCESS" && types.iter().any(|ty| ty.is_vector()) {
            return None;
        }
        let transfer = tables.transfers.iter().find(|transfer| transfer.opcode == opcode);
        let exact = self
            .shape
            .wanted((node, 0))
            .bank
            .filter(|_| signature.results > 0)
            .or(transfer.map(|transfer| transfer.to));
        let home = exact.or(home);
        let source = if opcode == op::COPY {
            self.first_bank(|bank| bank.uniform)
        } else {
            transfer.map(|transfer| transfer.from)
        };

        // A variadic operand repeats until the parts make the whole.
        let repeats = match (self.shape.nodes[node].operand_count, &types[..]) {
            _ if !traits.intersects(Traits::VARIADIC_INPUTS | Traits::VARIADIC_RESULTS) => 0,
            (Some(count), _) => count.checked_sub(signature.operands.len())?,
            (None, [a, b]) => (a.bits().max(b.bits()) / a.bits().min(b.bits())).clamp(2, 16) as usize - 1,
            _ => return None,
        };
        let repeated = if traits.contains(Traits::VARIADIC_RESULTS) {
            usize::from(signature.results) - 1
        } else {
            signature.operands.len().saturating_sub(1)
        };
        let mut operands = Vec::new();
        for index in 0..signature.operands.len() + repeats {
            let declared =
                if index <= repeated { index } else { index.saturating_sub(repeats).max(repeated) };
            let ty = match signature.operands[declared].kind {
                OperandKind::Variable(variable) => types[usize::from(variable)],
                OperandKind::Typed(ty) | OperandKind::Register { ty, .. } => ty,
                kind => {
                    operands.push(self.plain_operand((node, index), kind, &types)?);
                    continue;
                }
            };
            operands.push(if declared < signature.results.into() {
                Operand::write(self.register(ty, home, index == 0 && exact.is_some()))
            } else {
                Operand::read(self.value((node, index), ty, source.or(home), source.is_some())?)
            });
        }
        let inst = self.add(opcode, &operands);
        self.function[inst].flags = self.shape.nodes[node].flags;
        if traits.intersects(Traits::MAY_LOAD | Traits::MAY_STORE) {
            self.add_memory(inst, node, traits);
        }
        Some(inst)
    }

    /// The register at `slot`, with whatever defines it.
    fn value(&mut self, mut slot: Slot, ty: Ty, home: Option<BankId>, is_exact: bool) -> Option<Reg> {
        slot = self.shape.wanted(slot).same_as.unwrap_or(slot);
        if let Some(&reg) = self.built.get(&slot) {
            return Some(reg);
        }
        let wanted = self.shape.wanted(slot);
        let (home, is_exact) = (wanted.bank.or(home), is_exact || wanted.bank.is_some());
        let mut rng = self.choices.at((slot.0, slot.1, "source"));
        let reg = match wanted.definition {
            Some((node, _))
                if self.banking == Banking::ByStage && self.shape.is_transfer(self.tables, node) =>
            {
                self.value((node, 1), ty, self.first_bank(|bank| bank.uniform), true)?
            }
            Some((node, result)) => {
                let inst = self.node(node, Some((result, ty)), home)?;
                self.function.operands(inst).get(result)?.reg()?
            }
            None if wanted.is_constant || self.asks(&[Query::IsConstant]) && rng.u8(..3) == 0 => {
                let value = self.number(slot, &wanted, ty.bits());
                self.constant(ty, value, home)
            }
            None => {
                let uniform = self.is_uniform(home) || !is_exact && rng.u8(..4) == 0;
                let input = self.input(ty, if is_exact { home } else { self.usual_bank(ty, uniform) });
                self.with_known_bits(input, slot, home)
            }
        };
        self.built.insert(slot, reg);
        Some(reg)
    }

    fn input(&mut self, ty: Ty, bank: Option<BankId>) -> Reg {
        let reg = self.register(ty, bank, true);
        if self.banking == Banking::ByStage {
            self.function[reg].bank = bank;
        }
        let uniform = self.banking != Banking::None && self.is_uniform(bank);
        let def = self.add(op::IMPLICIT_DEF, &[Operand::write(reg)]);
        self.scaffolding.push(def);
        self.inputs.push(Input { reg, ty, uniform });
        reg
    }

    fn constant(&mut self, ty: Ty, value: i64, home: Option<BankId>) -> Reg {
        let reg = self.register(ty, home, false);
        let (bits, value) = (ty.bits(), sign_extend(value, ty.bits()));
        self.add(op::G_CONSTANT, &[Operand::write(reg), Operand::Int { value, bits }]);
        reg
    }

    /// `input`, perhaps with some bits cleared or its sign repeated, for conditions that ask about bits.
    fn with_known_bits(&mut self, input: Reg, slot: Slot, home: Option<BankId>) -> Reg {
        let ty = self.function[input].ty;
        if !self.asks(&[Query::KnownZeros, Query::SignBits])
            || !ty.is_scalar()
            || !(2..=64).contains(&ty.bits())
        {
            return input;
        }
        let mut rng = self.choices.at((slot.0, slot.1, "bits"));
        let near = self.near_mentioned(&mut rng).filter(|&kept| (1..ty.bits().into()).contains(&kept));
        let kept = near.unwrap_or_else(|| rng.i64(1..ty.bits().into()));
        let (opcode, second) = match rng.u8(..6) {
            0 => return input,
            1 | 2 => (op::G_SEXT_INREG, Operand::Imm(kept)),
            3 => (op::G_AND, Operand::read(self.constant(ty, -1 << kept.min(rng.i64(1..8)), home))),
            _ => (op::G_AND, Operand::read(self.constant(ty, !(-1 << kept), home))),
        };
        let result = self.register(ty, self.function[input].bank, true);
        let hint = self.add(opcode, &[Operand::write(result), Operand::read(input), second]);
        self.hints.extend(second.reg().and_then(|mask| self.function[mask].def()).into_iter().chain([hint]));
        result
    }

    /// A number that a condition mentions, or one next to it.
    fn near_mentioned(&self, rng: &mut Rng) -> Option<i64> {
        rng.choice(&self.shape.numbers)
            .map(|number| number.wrapping_add([0, 0, 0, 1, -1, -3, -4][rng.usize(..7)]))
    }

    fn number(&mut self, slot: Slot, wanted: &Wanted, bits: u32) -> i64 {
        let mut rng = self.choices.at((slot.0, slot.1, "number"));
        // Conditions often relate two constants, so some are drawn from what all of them share.
        let shared = edge_number(bits, &mut self.choices.at((0, 0, "shared number")));
        wanted.number.unwrap_or_else(|| match rng.u8(..10) {
            0..3 => self.near_mentioned(&mut rng).unwrap_or(shared),
            3 | 4 => shared,
            5 => !shared,
            _ => edge_number(bits, &mut rng),
        })
    }

    /// An operand that is no register.
    fn plain_operand(&mut self, slot: Slot, kind: OperandKind, types: &[Ty]) -> Option<Operand> {
        let (wanted, opcode) = (self.shape.wanted(slot), self.shape.nodes[slot.0].opcode);
        let bits = types.first().map_or(32, |ty| ty.bits());
        let mut rng = self.choices.at((slot.0, slot.1, "operand"));
        Some(match kind {
            OperandKind::Immediate { .. } if wanted.number.is_none() && rng.bool() => {
                Operand::Imm(rng.i64(0..=bits.into()))
            }
            OperandKind::Immediate { .. } => Operand::Imm(self.number(slot, &wanted, 16)),
            OperandKind::Predicate => {
                let range = if self.tables[opcode].traits.contains(Traits::FLOAT) { 0..16 } else { 32..42 };
                Operand::Predicate(Predicate(wanted.number.unwrap_or(rng.i64(range)) as u8))
            }
            OperandKind::Constant => {
                let value = sign_extend(self.number(slot, &wanted, bits), bits);
                match (opcode, bits) {
                    (op::G_FCONSTANT, 16) => Operand::Float { value, format: FloatFormat::Half },
                    (op::G_FCONSTANT, 32) => Operand::Float { value, format: FloatFormat::Single },
                    (op::G_FCONSTANT, _) => Operand::Float { value, format: FloatFormat::Double },
                    _ => Operand::Int { value, bits },
                }
            }
            OperandKind::Block => {
                let to = self.function.add_block();
                self.function[self.block].successors.push(tinsel_engine::mir::Edge { to, probability: None });
                Operand::Block(to)
            }
            _ if opcode == op::G_FRAME_INDEX => {
                self.function.info.frame.locals.push(StackObject {
                    size: 1 << 12,
                    align: 16,
                    ..StackObject::default()
                });
                Operand::Stack(StackSlot::Local(self.function.info.frame.locals.len() as u32 - 1))
            }
            _ if opcode == op::G_GLOBAL_VALUE => Operand::Global {
                name: self.function.add_text(GLOBAL),
                offset: [0, 0, 4, -8][rng.usize(..4)],
                flag: 0,
            },
            _ if opcode == op::G_SHUFFLE_VECTOR => {
                let mask: Vec<i64> =
                    (0..types[0].lanes()).map(|_| rng.i64(-1..2 * i64::from(types[1].lanes()))).collect();
                Operand::ShuffleMask(self.function.add_list(mask))
            }
            _ => return None,
        })
    }

    fn add_memory(&mut self, inst: InstId, node: usize, traits: Traits) {
        let types: Vec<Ty> = self
            .function
            .operands(inst)
            .iter()
            .filter_map(|operand| Some(self.function[operand.reg()?].ty))
            .collect();
        let (opcode, whole) = (self.function[inst].opcode(), types.first().copied().unwrap_or(Ty::S32));
        let is_plain = matches!(opcode, op::G_LOAD | op::G_ZEXTLOAD | op::G_SEXTLOAD | op::G_STORE);
        let smaller = [whole, whole, Ty::S8, Ty::S16, Ty::S32][self.choices.at((node, 0, "size")).usize(..5)];
        let ty = if is_plain && smaller.bits() < whole.bits() && whole.is_scalar() { smaller } else { whole };
        let natural = ty.bits().div_ceil(8).next_power_of_two().ilog2() as u8;
        let mut rng = self.choices.at((node, 0, "access"));
        let mut access = MemOperand {
            ty,
            base_align_log2: if is_plain { rng.u8(..6) } else { natural },
            target_flags: rng.u8(..) & !(u8::MAX.unbounded_shl(self.tables.memory_flags.len() as u32)),
            address_space: types.iter().rev().find_map(|ty| ty.address_space()).unwrap_or(0),
            ..MemOperand::default()
        };
        access.flags.set(MemFlags::LOAD, traits.contains(Traits::MAY_LOAD));
        access.flags.set(MemFlags::STORE, traits.contains(Traits::MAY_STORE));
        access.flags.set(MemFlags::INVARIANT, access.flags == MemFlags::LOAD && rng.bool());
        self.function[inst].memory = if matches!(opcode, op::G_MEMCPY | op::G_MEMMOVE | op::G_MEMSET) {
            let byte = |flags| MemOperand { flags, ty: Ty::S8, base_align_log2: 0, ..access };
            self.function.add_memory(
                &[byte(MemFlags::STORE), byte(MemFlags::LOAD)][..if opcode == op::G_MEMSET { 1 } else { 2 }],
            )
        } else {
            if access.flags.contains(MemFlags::LOAD | MemFlags::STORE) {
                access.ordering = Ordering::Monotonic;
            }
            self.function.add_memory(&[access])
        };
    }
}

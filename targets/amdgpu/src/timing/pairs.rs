//! Pairs independent vector instructions for dual issue, as `rules/amdgpu/late/issue.tin` allows.
//!
//! A pair is a bundle of two, in an order in which they could also run one after the other. Each instruction looks for a
//! partner among the last few that have none. It moves up to that one, or that one moves down to it.

use super::waits;
use crate::fold::is_free;
use crate::registers::{ChipRegisters, File};
use crate::rules::Exports;
use serde::Deserialize;
use smallvec::SmallVec;
use std::sync::Arc;
use tinsel_engine::mir::{Function, InstId, Operand, Point, RegFlags, UnitMap};
use tinsel_engine::tables::encoding::ConstantsId;
use tinsel_engine::tables::{Opcode, OperandKind, PhysKind, PhysReg, SetId, Tables, sign_extend};
use tinsel_engine::{Context, PassResult};

/// How many instructions may wait for a partner, and for how many instructions.
const WAITING: usize = 12;
const WINDOW: u32 = 32;
/// [`Half::banks`] has a byte for each of three ports, and then one for the result.
const RESULT_PORT: usize = 3;

#[derive(Deserialize)]
struct Pairable {
    opcode: Opcode,
    ports: Vec<String>,
    swapped: Option<Opcode>,
    leads: bool,
    literal: String,
    spares_twin: bool,
}

#[derive(Deserialize)]
struct DualLimits {
    port_banks: [u16; 3],
    result_banks: u16,
    scalars: usize,
    mask: PhysReg,
    leader_may_overwrite: bool,
    waits: SetId,
    fixed: SetId,
}

/// What an operand is to a pair.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Port(usize),
    Literal,
    Mask,
    /// A modifier, for which a pair has no room.
    Zero,
}

struct Shape {
    roles: SmallVec<[Role; 10]>,
    /// The opcode and the two operands to exchange.
    swapped: Option<(Opcode, usize, usize)>,
    constants: Option<ConstantsId>,
    leads: bool,
    spares_twin: bool,
}

struct Model {
    shapes: Vec<Shape>,
    /// For each opcode, its place in `shapes`, or one past them.
    places: Vec<u8>,
    facts: Arc<DualLimits>,
    units: Arc<UnitMap>,
    vgprs: File,
    free_floats: usize,
}

/// An instruction that may be half of a pair.
#[derive(Clone, Copy)]
struct Half<'m> {
    inst: InstId,
    position: u32,
    shape: &'m Shape,
    /// A bit for each bank that it uses, as it stands and with its sources swapped. With all bits, it has no such form.
    banks: [u32; 2],
    scalar: Option<PhysReg>,
    literal: Option<i32>,
    has_mask: bool,
    /// Whether something after it has been found to keep it from moving down.
    is_held: bool,
}

/// For each unit, the positions of the last instructions that read and wrote it.
struct Touches(Vec<(u32, u32)>);

/// The instruction that is issued together with `inst`, if that is the first of a pair.
#[inline]
pub fn partner(function: &Function, inst: InstId) -> Option<InstId> {
    // Other bundles start with a marker, which has no result.
    let is_head = !function[inst].bundled && function[inst].result_count() > 0;
    function[inst].next().filter(|&next| function[next].bundled && is_head)
}

impl Shape {
    fn new(tables: &Tables, described: &Pairable) -> Shape {
        let signature = tables.signature(described.opcode);
        let role = |index: usize| {
            let operand = &signature.operands[index];
            match described.ports.iter().position(|name| operand.name == **name) {
                Some(port) => Role::Port(port),
                None if index < signature.results.into() => Role::Port(RESULT_PORT),
                None if operand.name == *described.literal => Role::Literal,
                None if matches!(operand.kind, OperandKind::Register { .. }) => Role::Mask,
                None => Role::Zero,
            }
        };
        let roles: SmallVec<_> = (0..signature.operands.len()).map(role).collect();
        let at = |port| roles.iter().position(|&it| it == Role::Port(port));
        Shape {
            swapped: described.swapped.and_then(|opcode| Some((opcode, at(0)?, at(1)?))),
            constants: at(0)
                .and_then(|index| tables.encodings.get().operands(described.opcode)?[index].constants),
            roles,
            leads: described.leads,
            spares_twin: described.spares_twin,
        }
    }
}

impl Model {
    fn of(cx: &Context, names: &Exports) -> PassResult<Arc<Model>> {
        cx.subtarget.derived(|| {
            let described = cx.read::<Vec<Pairable>>(names.Pairable)?;
            let mut places = vec![u8::MAX; cx.tables.opcodes.len()];
            described.iter().zip(0..u8::MAX).for_each(|(it, place)| places[it.opcode.index()] = place);
            Ok(Model {
                shapes: described.iter().map(|it| Shape::new(cx.tables, it)).collect(),
                places,
                facts: cx.read(names.DualLimits)?,
                units: cx.units()?,
                vgprs: ChipRegisters::of(cx, names)?.vgprs,
                free_floats: cx.subtarget.value(names.FREE_FLOATS) as usize,
            })
        })
    }

    fn bank(&self, port: usize, number: u16) -> u32 {
        1 << (8 * port
            + usize::from(number % self.facts.port_banks.get(port).unwrap_or(&self.facts.result_banks)))
    }

    #[inline]
    fn half(&self, tables: &Tables, function: &Function, inst: InstId, position: u32) -> Option<Half<'_>> {
        let shape = self.shapes.get(usize::from(self.places[function[inst].opcode().index()]))?;
        let banks = [0, if shape.swapped.is_some() { 0 } else { u32::MAX }];
        let mut half = Half {
            inst,
            position,
            shape,
            banks,
            scalar: None,
            literal: None,
            has_mask: false,
            is_held: false,
        };
        for (&role, operand) in shape.roles.iter().zip(function.operands(inst)) {
            match (role, *operand) {
                (Role::Zero, Operand::Imm(0)) => {}
                (Role::Mask, Operand::Phys { reg, .. }) if reg == self.facts.mask => half.has_mask = true,
                (Role::Port(port), Operand::Phys { reg, .. }) if self.vgprs.holds(reg) => {
                    let PhysKind::Run { first, .. } = reg.kind() else { return None };
                    half.banks[0] |= self.bank(port, first);
                    half.banks[1] |= self.bank(if port < 2 { 1 - port } else { port }, first);
                }
                (Role::Port(port @ (0 | 1)), Operand::Phys { reg, .. }) => {
                    (half.scalar, half.banks[1 - port]) = (Some(reg), u32::MAX);
                }
                (Role::Port(0 | 1) | Role::Literal, Operand::Imm(value)) => {
                    let value = sign_extend(value, 32);
                    if let Role::Port(port) = role {
                        half.banks[1 - port] = u32::MAX;
                        let constants = &tables.encodings.get()[shape.constants?];
                        if is_free(tables, constants, self.free_floats, 32, value) {
                            continue;
                        }
                    }
                    if half.literal.replace(value as i32).is_some_and(|other| other != value as i32) {
                        return None;
                    }
                }
                _ => return None,
            }
        }
        (half.banks != [u32::MAX; 2]).then_some(half)
    }

    /// Whether each of the two must have its sources swapped, if they fit one pair.
    #[inline]
    fn fit(&self, a: &Half, b: &Half) -> Option<[bool; 2]> {
        let ports = if a.shape.spares_twin && std::ptr::eq(a.shape, b.shape) {
            0xff << (8 * RESULT_PORT)
        } else {
            u32::MAX
        };
        let ways = [[false, false], [false, true], [true, false], [true, true]];
        let way = ways
            .into_iter()
            .find(|way| a.banks[usize::from(way[0])] & b.banks[usize::from(way[1])] & ports == 0)?;
        let registers =
            usize::from(a.scalar.is_some()) + usize::from(b.scalar.is_some() && b.scalar != a.scalar);
        let scalars = registers
            + usize::from(a.literal.or(b.literal).is_some())
            + usize::from(a.has_mask || b.has_mask);
        let has_one_literal = a.literal.zip(b.literal).is_none_or(|(a, b)| a == b);
        ((a.shape.leads || b.shape.leads) && has_one_literal && scalars <= self.facts.scalars).then_some(way)
    }

    /// Calls `visit` with each unit of `inst`, and whether it is written.
    #[inline]
    fn each_unit(&self, function: &Function, inst: InstId, mut visit: impl FnMut(usize, bool)) {
        for operand in function.operands(inst) {
            if let Operand::Phys { reg, flags, .. } = *operand {
                let (units, is_written) = (self.units.of(reg), flags.contains(RegFlags::DEF));
                // A loop takes long to start, and most have one unit.
                if units.len() == 1 {
                    visit(units.start, is_written);
                } else {
                    units.for_each(|unit| visit(unit, is_written));
                }
            }
        }
    }
}

impl Touches {
    #[inline]
    fn note(&mut self, model: &Model, function: &Function, inst: InstId, position: u32) {
        model.each_unit(function, inst, |unit, is_written| {
            let (read, written) = &mut self.0[unit];
            let last = if is_written { written } else { read };
            *last = position.max(*last);
        });
    }

    /// The last positions where a register of `inst` was written, and where one that it writes was read.
    #[inline]
    fn last(&self, model: &Model, function: &Function, inst: InstId) -> (u32, u32) {
        let (mut written, mut read) = (0, 0);
        model.each_unit(function, inst, |unit, is_written| {
            written = written.max(self.0[unit].1);
            read = read.max(if is_written { self.0[unit].0 } else { 0 });
        });
        (written, read)
    }
}

pub fn run(cx: &mut Context<'_>, names: &Exports) -> PassResult {
    let (model, tables, function) = (&*Model::of(cx, names)?, cx.tables, &mut *cx.function);
    if model.shapes.is_empty() {
        return Ok(());
    }
    let (mut touches, mut position, mut last_wait) = (Touches(vec![(0, 0); model.units.count()]), 0, 0);
    // Those from which the instruction before has moved away.
    let mut bared_waits = Vec::new();
    let mut waiting: Vec<Half> = Vec::with_capacity(WAITING);
    for place in 0..function.layout.len() {
        waiting.clear();
        let mut next = function[function.layout[place]].first();
        while let Some(inst) = next {
            (next, position) = (function[inst].next(), position + 1);
            let is_alone = !function[inst].bundled && next.is_none_or(|next| !function[next].bundled);
            let Some(own) = model.half(tables, function, inst, position).filter(|_| is_alone) else {
                let opcode = function[inst].opcode();
                // What no instruction waits across need not be noted.
                if waiting.last().is_none_or(|last| position - last.position > WINDOW)
                    || !is_alone
                    || tables.is_in(model.facts.fixed, opcode)
                {
                    waiting.clear();
                } else {
                    touches.note(model, function, inst, position);
                    last_wait = if tables.is_in(model.facts.waits, opcode) { position } else { last_wait };
                }
                continue;
            };
            let mut own_last = None;
            let found = waiting.iter_mut().enumerate().find_map(|(index, other)| {
                let at = other.position;
                let could_rise = own_last.is_none_or(|(written, read)| written < at && read <= at) && last_wait < at;
                if position - at > WINDOW || other.is_held && !could_rise {
                    return None;
                }
                let way = model.fit(other, &own)?;
                let (written, read) = *own_last.get_or_insert_with(|| touches.last(model, function, inst));
                let rises = written < at && read <= at && last_wait < at;
                other.is_held = other.is_held
                    || !rises && matches!(touches.last(model, function, other.inst), (written, read) if written.max(read) > at);
                let overwrites = || overlap(model, function, [inst, other.inst]);
                let can_meet = rises || !other.is_held && !overlap(model, function, [other.inst, inst]);
                (can_meet && (other.shape.leads || model.facts.leader_may_overwrite || !overwrites())).then_some((index, way, rises))
            });
            let Some((index, way, rises)) = found else {
                touches.note(model, function, inst, position);
                if waiting.len() == WAITING {
                    waiting.remove(0);
                }
                waiting.push(own);
                continue;
            };
            let other = waiting.remove(index);
            if function[other.inst].next() != Some(inst) {
                match rises {
                    true => function.move_to(inst, function.after(other.inst)),
                    false => {
                        let is_wait = |it: &InstId| tables.is_in(model.facts.waits, function[*it].opcode());
                        bared_waits.extend(function[other.inst].next().filter(is_wait));
                        function.move_to(other.inst, Point::Before(inst))
                    }
                }
            }
            function[inst].bundled = true;
            for (half, is_swapped) in [other, own].into_iter().zip(way) {
                touches.note(model, function, half.inst, if rises { other.position } else { position });
                if let Some((opcode, a, b)) = half.shape.swapped.filter(|_| is_swapped) {
                    let [first, second] = [a, b].map(|index| function.operands(half.inst)[index]);
                    function.set_opcode(half.inst, opcode);
                    function.set_operand(half.inst, a, second);
                    function.set_operand(half.inst, b, first);
                }
            }
        }
    }
    bared_waits.into_iter().try_for_each(|wait| waits::merge_with_previous(cx, names, wait))
}

/// Whether `writer` writes a register that `user` names.
fn overlap(model: &Model, function: &Function, [writer, user]: [InstId; 2]) -> bool {
    let mut found = false;
    model.each_unit(function, writer, |unit, is_written| {
        if is_written {
            model.each_unit(function, user, |other, _| found |= other == unit);
        }
    });
    found
}

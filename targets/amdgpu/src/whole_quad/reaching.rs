//! Reaching definitions, for each half-word of a register.
//!
//! A search goes backwards from a use until each part has met a write. It is for marking, so it reports a write only
//! if no earlier search for the same purpose has passed there. A register with one write needs no search.

use super::code::Code;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use tinsel_engine::mir::{BlockId, Function, Operand, RegFlags, UnitMap};
use tinsel_engine::tables::{Tables, Traits};
use tinsel_engine::{Context, PassResult};

/// A bit for each 16 bits of a register.
type Parts = u64;

/// A write to a variable: a virtual register by its number, or past those a unit of the physical ones.
#[derive(Clone, Copy)]
struct Write {
    variable: u32,
    place: u32,
    parts: Parts,
    /// The parts whose earlier values it ends.
    ends: Parts,
}

pub struct Reaching<'a> {
    function: &'a Function,
    tables: &'a Tables,
    code: &'a Code,
    units: Arc<UnitMap>,
    /// By variable, and then by place.
    writes: Vec<Write>,
    starts: Vec<u32>,
    /// The parts that have been looked for, by variable and purpose: from the end of a block, and from a write.
    searched_blocks: FxHashMap<(u32, u8, BlockId), Parts>,
    searched_writes: FxHashMap<(u8, u32), Parts>,
    open: Vec<(BlockId, usize, Parts)>,
}

impl<'a> Reaching<'a> {
    pub fn new(cx: &'a Context, code: &'a Code) -> PassResult<Self> {
        let mut this = Reaching {
            function: cx.function,
            tables: cx.tables,
            code,
            units: cx.units()?,
            writes: Vec::new(),
            starts: Vec::new(),
            searched_blocks: FxHashMap::default(),
            searched_writes: FxHashMap::default(),
            open: Vec::new(),
        };
        let mut writes = Vec::with_capacity(code.insts.len());
        for (&inst, place) in code.insts.iter().zip(0..) {
            for &operand in cx.function.operands(inst).iter().filter(|it| it.is_def()) {
                let (variables, parts) = this.storage(operand);
                let ends = if operand.flags().contains(RegFlags::UNDEF) { Parts::MAX } else { parts };
                variables.for_each(|variable| writes.push(Write { variable, place, parts, ends }));
            }
        }
        this.starts = vec![0; cx.function.reg_count() + this.units.count() + 1];
        writes.iter().for_each(|write| this.starts[write.variable as usize] += 1);
        this.starts.iter_mut().fold(0, |before, end| {
            *end += before;
            *end
        });
        this.writes = writes.clone();
        for write in writes.into_iter().rev() {
            this.starts[write.variable as usize] -= 1;
            this.writes[this.starts[write.variable as usize] as usize] = write;
        }
        Ok(this)
    }

    /// The variables that `operand` names, and its parts of each.
    #[inline(always)]
    fn storage(&self, operand: Operand) -> (std::ops::Range<u32>, Parts) {
        match operand {
            Operand::Reg { reg, subreg: None, .. } => {
                let bits = self.function[reg].class.map_or(16 * Parts::BITS, |class| self.tables[class].bits);
                (reg.0..reg.0 + 1, parts_at(0, bits))
            }
            Operand::Reg { reg, subreg: Some(part), .. } => {
                (reg.0..reg.0 + 1, parts_at(self.tables[part].offset, self.tables[part].bits))
            }
            Operand::Phys { reg, .. } if !self.tables.is_reserved(reg) => {
                let (units, base) = (self.units.of(reg), self.function.reg_count());
                let parts = match reg.kind() {
                    tinsel_engine::tables::PhysKind::Half { high, .. } => 1 << u8::from(high),
                    _ => 3,
                };
                ((base + units.start) as u32..(base + units.end) as u32, parts)
            }
            _ => (0..0, 0),
        }
    }

    /// Calls `found` with the place of each write whose value `operand`, an input at `place`, may read.
    pub fn writers(&mut self, place: usize, operand: Operand, purpose: u8, mut found: impl FnMut(usize)) {
        if operand.flags().intersects(RegFlags::UNDEF | RegFlags::DEF) {
            return;
        }
        let (variables, parts) = self.storage(operand);
        for variable in variables {
            match self.writes_of(variable) {
                (_, []) => {}
                (_, [only]) if operand.reg().is_some() => {
                    if only.parts & parts != 0 {
                        found(only.place as usize);
                    }
                }
                _ => self.search(variable, place, parts, purpose, &mut found),
            }
        }
    }

    fn writes_of(&self, variable: u32) -> (u32, &[Write]) {
        let (start, end) = (self.starts[variable as usize], self.starts[variable as usize + 1]);
        (start, &self.writes[start as usize..end as usize])
    }

    fn search(
        &mut self,
        variable: u32,
        place: usize,
        parts: Parts,
        purpose: u8,
        found: &mut impl FnMut(usize),
    ) {
        self.open.push((self.function[self.code.insts[place]].block(), place, parts));
        while let Some((block, before, mut parts)) = self.open.pop() {
            let (base, writes) = self.writes_of(variable);
            let index_of =
                |place: usize| base + writes.partition_point(|it| (it.place as usize) < place) as u32;
            for index in (index_of(self.code.span(block).start)..index_of(before)).rev() {
                let write = self.writes[index as usize];
                parts = newly(self.searched_writes.entry((purpose, index)).or_default(), parts);
                if write.parts & parts != 0 {
                    found(write.place as usize);
                }
                parts &= !write.ends;
                if parts == 0 {
                    break;
                }
            }
            for &pred in self.code.flow.cfg.preds(block).iter().filter(|_| parts != 0) {
                let parts = newly(self.searched_blocks.entry((variable, purpose, pred)).or_default(), parts);
                self.open.extend((parts != 0).then_some((pred, self.code.span(pred).end, parts)));
            }
        }
    }
}

fn parts_at(offset: u32, bits: u32) -> Parts {
    Parts::MAX >> (Parts::BITS - bits.div_ceil(16).clamp(1, Parts::BITS)) << (offset / 16)
}

/// Adds `parts` to `seen`, and gives those that it lacked.
fn newly(seen: &mut Parts, parts: Parts) -> Parts {
    parts & !std::mem::replace(seen, *seen | parts)
}

/// Takes away all `killed` flags, and makes `dead` those writes of virtual registers after which no part is live.
pub fn renew_flags(cx: &mut Context) -> PassResult {
    let code = Code::new(cx, None);
    let mut reaching = Reaching::new(cx, &code)?;
    // Here a register counts as a whole, which a write to a part of it reads.
    reaching.writes.iter_mut().for_each(|write| (write.parts, write.ends) = (Parts::MAX, Parts::MAX));
    let mut read = rustc_hash::FxHashSet::default();
    for (place, &inst) in code.insts.iter().enumerate().filter(|it| !cx.traits(*it.1).contains(Traits::DEBUG))
    {
        for &operand in cx.function.operands(inst) {
            if let Operand::Reg { reg, flags, subreg, .. } = operand
                && !flags.contains(RegFlags::UNDEF)
                && (!operand.is_def() || subreg.is_some())
            {
                reaching.writers(place, Operand::read(reg), 0, |place| _ = read.insert((reg, place)));
            }
        }
    }
    for (place, &inst) in code.insts.iter().enumerate() {
        for index in 0..cx.function.operands(inst).len() {
            let mut operand = cx.function.operands(inst)[index];
            let is_dead = operand.reg().filter(|_| operand.is_def()).map(|reg| !read.contains(&(reg, place)));
            if let Operand::Reg { flags, .. } | Operand::Phys { flags, .. } = &mut operand {
                flags.remove(RegFlags::KILLED);
                is_dead.inspect(|&is_dead| flags.set(RegFlags::DEAD, is_dead));
                cx.function.set_operand(inst, index, operand);
            }
        }
    }
    Ok(())
}

//! Rules out, in one look at an instruction's operands, most of the hazards that its opcode has a part in.

use super::{Hazard, Touched};
use tinsel_engine::mir::{Operand, RegFlags, UnitMap};
use tinsel_engine::tables::{PhysKind, PhysReg, Tables};

/// A bit for each hazard that may be opened, and for each that may be met.
type Parts = [u64; 2];

pub struct Sieve {
    /// What a read and a write of a register may have a part in, for each file and for each named register.
    files: Vec<[Parts; 2]>,
    named: Vec<[Parts; 2]>,
    /// What takes no register.
    always: Parts,
    /// The hazards that only some bits of a number open, and all those bits.
    by_number: (u64, i64),
}

impl Sieve {
    pub fn new(tables: &Tables, units: &UnitMap, hazards: &[Hazard]) -> Sieve {
        let (mut always, mut by_number) = ([0; 2], (0, 0));
        let mut picking: Vec<(&Touched, usize, u64)> = Vec::new();
        for (hazard, bit) in hazards.iter().zip((0..).map(|index| 1_u64 << index)) {
            let to = hazard.to.as_ref().filter(|_| hazard.also_before.is_none());
            for (side, touched) in [hazard.from.as_ref(), to].into_iter().enumerate() {
                match touched {
                    Some(touched) => picking.push((touched, side, bit)),
                    None => always[side] |= bit,
                }
            }
            if let Some((_, bits)) = hazard.only_with {
                by_number = (by_number.0 | bit, by_number.1 | bits);
            }
        }
        let parts = |first: PhysKind, count: usize| {
            let (start, mut parts) = (units.of(PhysReg::new(first)).start, [[0; 2]; 2]);
            for &(touched, side, bit) in picking.iter().filter(|it| it.0.units.has_any(start..start + count))
            {
                parts[usize::from(touched.written)][side] |= bit;
            }
            parts
        };
        let files = tables.register_files.iter().zip(0..);
        Sieve {
            files: files
                .map(|(it, file)| parts(PhysKind::Run { file, first: 0, count: 1 }, it.count.into()))
                .collect(),
            named: (0..tables.registers.len()).map(|index| parts(PhysKind::Named(index as u16), 1)).collect(),
            always,
            by_number,
        }
    }

    /// Those of the hazards `first` that an instruction with these operands may open, and those of `second` that it may meet.
    #[inline]
    pub fn sift(&self, operands: &[Operand], first: u64, second: u64) -> (u64, u64) {
        if first | second == 0 {
            return (0, 0);
        }
        let (mut left, mut numbers) = (self.always, 0);
        for operand in operands {
            if let Operand::Phys { reg, flags, .. } = *operand {
                let parts = match reg.kind() {
                    PhysKind::Run { file, .. } | PhysKind::Half { file, .. } => {
                        &self.files[usize::from(file)]
                    }
                    PhysKind::Named(index) => &self.named[usize::from(index)],
                    PhysKind::None => continue,
                };
                let own = parts[usize::from(flags.contains(RegFlags::DEF))];
                left = [left[0] | own[0], left[1] | own[1]];
            } else {
                numbers |= operand.number().unwrap_or(0);
            }
        }
        let lacking = if numbers & self.by_number.1 == 0 { self.by_number.0 } else { 0 };
        (first & left[0] & !lacking, second & left[1])
    }
}

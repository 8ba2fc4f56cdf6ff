//! A toy target that `build.rs` compiles from `rules/toy.tin`, with a Rust hook.

use std::error::Error;
use tinsel_engine::mir::{self, Function, MirFile};
use tinsel_engine::tables::{ChipId, Subtarget};
use tinsel_engine::{Context, Engine, Refusal};

mod toy {
    include!(concat!(env!("OUT_DIR"), "/toy.rs"));
}

struct Toy;

/// The rules declare this trait's functions. Leaving one out is a compile error.
impl toy::Hooks for Toy {
    fn rotated_byte(_: &mut Context<'_>, value: i64) -> Result<i64, Refusal> {
        let encode =
            |half: u32| Some(half << 8 | u32::from(u8::try_from((value as u32).rotate_left(2 * half)).ok()?));
        Ok((0..16).find_map(encode).map_or(-1, i64::from))
    }
}

/// Masks two lanes: with a constant that fits an immediate, and with one that does not.
const PROGRAM: &str = "
---
name: masks
body: |
  bb.0:
    %0:_(s32) = COPY $r0
    %1:_(s32) = G_CONSTANT i32 65280
    %2:_(s32) = G_CONSTANT i32 65535
    %3:_(<2 x s32>) = G_BUILD_VECTOR %0, %0
    %4:_(<2 x s32>) = G_BUILD_VECTOR %1, %2
    %5:_(<2 x s32>) = G_AND %3, %4
    %6:_(s32), %7:_(s32) = G_UNMERGE_VALUES %5
    $r0 = COPY %6
    $r1 = COPY %7
";

fn select() -> Result<Function, Box<dyn Error>> {
    let tables = toy::tables();
    let engine = Engine::new(tables, &toy::hooks::<Toy>())?;
    let subtarget = Subtarget::new(tables, ChipId(0), &[]);
    let mut function = Function::default();
    MirFile::split(PROGRAM)?.documents[0].read(tables, None, &mut function)?;
    mir::verify(&function, tables, &subtarget)?;
    Context::new(&engine, &subtarget, &mut function).run_all()?;
    Ok(function)
}

fn main() -> Result<(), Box<dyn Error>> {
    let (function, exports) = (select()?, toy::Exports::bind(toy::tables())?);
    for inst in function.all_insts() {
        let note =
            if function[inst].opcode() == exports.ANDI { " ; the hook found this immediate" } else { "" };
        println!("{}{note}", mir::display_inst(&function, toy::tables(), inst));
    }
    Ok(())
}

#[test]
fn the_hook_decides_which_masks_are_immediates() {
    let (function, tables) = (select().unwrap(), toy::tables());
    let summary = |inst: mir::InstId| {
        (
            tables[function[inst].opcode()].name.as_str(),
            function.operands(inst).last().and_then(|last| last.number()),
        )
    };
    let selected: Vec<_> = function.all_insts().map(summary).filter(|(name, _)| *name != "COPY").collect();
    assert_eq!(selected, [("ANDI", Some(0xcff)), ("LI", Some(65535)), ("AND", None)]);
}

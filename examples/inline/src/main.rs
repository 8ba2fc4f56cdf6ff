//! A toy target whose rules stand inside the macro. It selects one function for each of its two chips.

use std::error::Error;
use tinsel_engine::mir::{self, Function, MirFile};
use tinsel_engine::tables::Subtarget;
use tinsel_engine::{Context, Engine};

mod toy {
    tinsel_macros::target! {
        include "generic/generic.tin";

        def Toy : Target<["toy"]>;
        def MultiplyAdd : Feature<"mad">;
        def toy1 : Chip<[]>;
        def toy2 : Chip<[MultiplyAdd]>;

        def r : RegisterFile<"r", 16, 32>;
        def gpr32 : RegisterClass<32, [Runs<r>]>;
        def gpr : Bank<[gpr32]>;
        def R : RegisterOperand<gpr, s32>;

        // These instructions get their selection rules from what they compute.
        class Alu<list<code> inputs, code result> : Instruction<[R:$dst], inputs> {
            semantics = result;
            derive_pattern = true;
        }
        def ADD : Alu<[R:$a, R:$b], (G_ADD $a, $b)>;
        def MUL : Alu<[R:$a, R:$b], (G_MUL $a, $b)>;
        def MAD : Alu<[R:$a, R:$b, R:$c], (G_ADD (G_MUL $a, $b), $c)> if MultiplyAdd;

        def LI   : Instruction<[R:$dst], [AnyImmediate:$k]> { semantics = zext($k, 32); }
        def ADDI : Instruction<[R:$dst], [R:$a, Immediate<-128, 127>:$k]> { semantics = $a + zext($k, 32); }

        legalize G_ADD, G_MUL {
            s32          => legal;
            scalar < s32 => widen s32;
        }
        legalize G_CONSTANT, G_TRUNC, G_ANYEXT { scalar <= s32 => legal; }
        banks COPY, G_ADD, G_MUL, G_CONSTANT, G_TRUNC, G_ANYEXT { _ => gpr; }

        select (G_CONSTANT $k) => (LI $k);
        select small_addend: (G_ADD:gpr:s32 $a, const:$k) if $k in -128..=127 => (ADDI $a, $k);
        foreach Cast in [G_TRUNC, G_ANYEXT] {
            select (Cast $a) => $a;
        }
    }
}

/// `a * b + c + 7`.
const PROGRAM: &str = "
---
name: poly
body: |
  bb.0:
    %0:_(s32) = COPY $r0
    %1:_(s32) = COPY $r1
    %2:_(s32) = COPY $r2
    %3:_(s32) = G_MUL %0, %1
    %4:_(s32) = G_ADD %2, %3
    %5:_(s32) = G_CONSTANT i32 7
    %6:_(s32) = G_ADD %4, %5
    $r0 = COPY %6
";

/// The instructions of [`PROGRAM`] on `chip`.
fn select(chip: &str) -> Result<Vec<String>, Box<dyn Error>> {
    let tables = toy::tables();
    let subtarget = Subtarget::new(tables, tables.chip_named(chip).ok_or("no such chip")?, &[]);
    let mut function = Function::default();
    MirFile::split(PROGRAM)?.documents[0].read(tables, None, &mut function)?;
    mir::verify(&function, tables, &subtarget)?;
    Context::new(&Engine::new(tables, &[])?, &subtarget, &mut function).run_all()?;
    Ok(function.all_insts().map(|inst| mir::display_inst(&function, tables, inst).to_string()).collect())
}

fn main() -> Result<(), Box<dyn Error>> {
    for chip in ["toy1", "toy2"] {
        println!("{chip}:\n  {}", select(chip)?.join("\n  "));
    }
    Ok(())
}

#[test]
fn each_chip_gets_the_instructions_that_it_has() {
    let arithmetic =
        |chip| select(chip).unwrap().into_iter().filter(|line| !line.contains("COPY")).collect::<Vec<_>>();
    assert_eq!(
        arithmetic("toy1"),
        ["%3:gpr32 = MUL %0, %1", "%4:gpr32 = ADD %2, %3", "%6:gpr32 = ADDI %4, 7"]
    );
    assert_eq!(arithmetic("toy2"), ["%4:gpr32 = MAD %0, %1, %2", "%6:gpr32 = ADDI %4, 7"]);
}

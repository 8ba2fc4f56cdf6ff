//! The macro's two forms.

#![deny(warnings)]

use tinsel_engine::mir::{InstId, Reg};
use tinsel_engine::tables::{Action, RuleSetId, Tables, Test, Ty, ValueKind};
use tinsel_engine::{Context, Refusal};

/// From a file.
pub mod file {
    tinsel_macros::target!("tests/toy.tin");
}

/// The same, written here.
pub mod inline {
    tinsel_macros::target! {
        /// A doc comment is a comment too.
        include "generic/opcodes.tin";

        def Toy : Target<["toy"]>;
        def Fast : Feature<"fast">;
        def toy1 : Chip<[]>;
        def r : RegisterFile<"r", 16, 32>;
        def gpr32 : RegisterClass<32, [Runs<r>]>;
        def gpr : Bank<[gpr32]>;
        def low : SubRegister<0, 16>;
        def R : RegisterOperand<gpr, s32>;
        foreach n in 1..=2 { def ADD # n : Instruction<[R:$dst], [R:$a, Immediate<-128, 127>:$k]> if Fast; }
        const type = 7;
        extern fn fits(value: int, signed: bool, ty: type, reg: Reg, at: Inst) -> bool;
        extern fn loop() -> int;
        select add: (G_SUB:s32 $a, const:$k) if fits($k, true, <2 x s16>, $a, $root) => (ADD1 (ADD2 $a, -1), -$k);
        select (G_FSUB (G_CONSTANT -1):$c, 1.5) => (ADD # 1 $c.low, loop() - 1);
        export ADD1, Fast, gpr, gpr32, r3, low, type;
    }
}

struct Toy;

impl inline::Hooks for Toy {
    fn fits(_: &mut Context<'_>, value: i64, _: bool, _: Ty, _: Reg, _: InstId) -> Result<bool, Refusal> {
        Ok(value.abs() < 128)
    }

    fn r#loop(_: &mut Context<'_>) -> Result<i64, Refusal> {
        Ok(1)
    }
}

fn select_rules(tables: &Tables) -> Vec<(&[Test], &Action)> {
    let rules = tables[RuleSetId::SELECT].matchers.iter().flat_map(|(_, matcher)| &matcher.get().rules);
    rules.map(|rule| (&rule.tests[..], &rule.action)).collect()
}

#[test]
fn tokens_give_the_same_rules_as_a_file() {
    assert_eq!(select_rules(inline::tables()).len(), 2);
    assert_eq!(select_rules(inline::tables()), select_rules(file::tables()));
}

#[test]
fn inline_rules_know_their_line() {
    let tables = inline::tables();
    let mut rules = tables[RuleSetId::SELECT].matchers.iter().flat_map(|(_, matcher)| &matcher.get().rules);
    let line = include_str!("doors.rs").lines().position(|line| line.contains("select add:")).unwrap() + 1;
    assert_eq!(
        tables.place_of(rules.find(|rule| rule.name == "add").unwrap().origin),
        format!("doors.rs:{line}")
    );
}

#[test]
fn exports_bind_by_name() {
    let tables = file::tables();
    let exports = inline::Exports::bind(tables).unwrap();
    assert_eq!((&*tables[exports.ADD1].name, exports.r#type), ("ADD1", 7));
    assert_eq!(tables.register_name(exports.r3).to_string(), "r3");
    assert!(inline::Exports::bind(&Tables::default()).is_err());
}

#[test]
fn hooks_carry_their_signatures() {
    let hooks = inline::hooks::<Toy>();
    let found: Vec<_> = hooks.iter().map(|hook| (hook.name, hook.parameters.len(), hook.result)).collect();
    assert_eq!(found, [("fits", 5, ValueKind::Bool), ("loop", 0, ValueKind::Int)]);
}

#[test]
fn mistakes_point_at_tokens() {
    trybuild::TestCases::new().compile_fail("tests/fail/*.rs");
}

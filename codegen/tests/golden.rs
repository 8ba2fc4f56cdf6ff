//! Each file in `pass/` gives the tables in the `.txt` beside it, and each in `fail/` the messages.
//!
//! `TINSEL_BLESS=1 cargo test -p tinsel-codegen` rewrites those files.

use std::fmt::Write;
use std::path::Path;
use tinsel_codegen::{Disk, compile, compile_unchecked};
use tinsel_tables::*;

fn check(folder: &str, show: impl Fn(&Path, &Disk) -> String) {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "tin")).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let found = show(&path, &Disk::new().library("../rules"));
        if std::env::var_os("TINSEL_BLESS").is_some() {
            std::fs::write(path.with_extension("txt"), &found).unwrap();
        }
        let wanted = std::fs::read_to_string(path.with_extension("txt")).unwrap_or_default();
        assert!(found.lines().eq(wanted.lines()), "{} now gives:\n{found}", path.display());
    }
}

#[test]
fn good_descriptions_give_their_tables() {
    // These show how rules are lowered and ordered, so some shadow others.
    check("tests/pass", |path, files| {
        let text = std::fs::read_to_string(path).unwrap();
        Printer(&compile_unchecked(path, &text, files).unwrap().tables).tables()
    });
}

#[test]
fn bad_descriptions_give_their_messages() {
    check("tests/fail", |path, files| format!("{}\n", compile(path, files).map(drop).unwrap_err()));
}

fn list<T>(all: impl IntoIterator<Item = T>, show: impl FnMut(T) -> String) -> String {
    all.into_iter().map(show).collect::<Vec<_>>().join(", ")
}

/// Operand 1 of slot 2 is `@2.1`.
fn place(place: &Place) -> String {
    if *place == Place::SUBJECT { "@subject".into() } else { format!("@{}.{}", place.slot, place.operand) }
}

struct Printer<'a>(&'a Tables);

impl Printer<'_> {
    fn tables(&self) -> String {
        let (t, mut text) = (self.0, String::new());
        let opcodes = t.rule_sets.iter().flat_map(|set| {
            set.matchers
                .iter()
                .map(|(opcode, matcher)| (format!("{} {}", set.name, t[*opcode].name), matcher))
        });
        let mut matchers: Vec<_> =
            opcodes.chain(t.patterns.iter().map(|p| (format!("pattern {}", p.name), &p.matcher))).collect();
        matchers.sort_by(|a, b| a.0.cmp(&b.0));
        for (title, matcher) in matchers {
            writeln!(text, "{title}").unwrap();
            for rule in &matcher.get().rules {
                let tolerance = match rule.tolerance.relative {
                    0 => String::new(),
                    units => format!(" within {units}"),
                };
                let tests = list(&rule.tests, |test| self.test(test));
                writeln!(
                    text,
                    "  {}{tolerance} if [{tests}]\n    {}",
                    t.describe(rule),
                    self.action(&rule.action)
                )
                .unwrap();
            }
        }
        if !t.exports.is_empty() {
            self.records(&mut text).unwrap();
        }
        text
    }

    fn records(&self, text: &mut String) -> std::fmt::Result {
        let t = self.0;
        let features = |all: &[FeatureId]| list(all, |&id| t[id].name.to_string());
        for (name, export) in &t.exports {
            writeln!(text, "export {name} = {export:?}")?;
        }
        for Feature { name, implies, excludes, .. } in &t.features {
            writeln!(
                text,
                "feature {name} implies [{}] excludes [{}]",
                features(implies),
                features(excludes)
            )?;
        }
        for chip in &t.chips {
            writeln!(
                text,
                "chip {} has [{}], {:?} = {:?}",
                chip.name,
                features(&chip.features),
                t.chip_fields,
                *chip.fields
            )?;
        }
        for class in &t.classes {
            let bank = class.bank.map_or("no bank", |bank| &t[bank].name);
            writeln!(
                text,
                "class {} in {bank} holds [{}]",
                class.name,
                list(&class.subclasses, |&id| t[id].name.clone())
            )?;
        }
        for bank in &t.banks {
            let guard = |guard: Option<ConditionId>| {
                guard.map_or(String::new(), |id| format!(" if {}", self.expr(&t[id])))
            };
            writeln!(
                text,
                "bank {}: {}",
                bank.name,
                list(&bank.classes, |&(id, g)| format!("{}{}", t[id].name, guard(g)))
            )?;
        }
        Ok(())
    }

    fn test(&self, test: &Test) -> String {
        let t = self.0;
        match test {
            Test::Is(Question::Definition { of, into }, answer) => {
                format!("{} is {}.{} in @{into}", place(of), t[Opcode(*answer as u16)].name, answer >> 16)
            }
            Test::Is(Question::Type(at), raw) => format!("{} is {}", place(at), Ty::from_raw(*raw)),
            Test::Is(Question::Bank(at), bank) => {
                format!("{} is {}", place(at), t.banks[*bank as usize].name)
            }
            Test::Is(Question::Constant(at), value) => format!("{} holds {value}", place(at)),
            Test::Is(Question::Immediate(at), value) => format!("{} is {value}", place(at)),
            Test::Is(question, answer) => format!("{question:?} is {answer}"),
            Test::IsConstant(at) => format!("const {}", place(at)),
            Test::Same(a, b) => format!("{} is {}", place(a), place(b)),
            Test::OneUse(at) => format!("once {}", place(at)),
            Test::Flags(slot, flags) => format!("@{slot} has {:#x}", flags.bits()),
            Test::Chip(condition) => format!("chip {}", self.expr(&t[*condition])),
            Test::Holds(condition) => self.expr(condition),
            Test::Pattern { pattern, at, call } => {
                format!("call{call} = {}({})", t[*pattern].name, place(at))
            }
        }
    }

    fn expr(&self, expr: &Expr) -> String {
        let (t, inner) = (self.0, list(expr.children(), |child| self.expr(child)));
        match expr {
            Expr::Literal(value) => value.to_string(),
            Expr::Feature(feature) => t[*feature].name.to_string(),
            Expr::ChipField(field) => format!("chip.{}", t.chip_fields[*field as usize]),
            Expr::Immediate(at) => format!("imm({})", place(at)),
            Expr::Constant(at) => format!("const({})", place(at)),
            Expr::Reg(at) => place(at),
            Expr::TypeOf(at) => format!("type({})", place(at)),
            Expr::Binary(BinaryOp::Eq, both)
                if let [Expr::Builtin(Builtin::Pure(Pure::Element), _), ty] = &**both =>
            {
                format!("Eq({}, {})", self.expr(&both[0]), self.ty(ty))
            }
            Expr::Binary(op, _) => format!("{op:?}({inner})"),
            Expr::If(_) => format!("If({inner})"),
            Expr::Builtin(function, _) => format!("{}({inner})", function.declaration().name),
            Expr::Hook(hook, _) => format!("{}({inner})", t[*hook].name),
            Expr::Inst(_) | Expr::Root | Expr::Argument => format!("{expr:?}"),
        }
    }

    fn ty(&self, expr: &Expr) -> String {
        if let Expr::Literal(raw) = expr { Ty::from_raw(*raw).to_string() } else { self.expr(expr) }
    }

    fn action(&self, action: &Action) -> String {
        let t = self.0;
        let banks = |all: &[BankId]| list(all, |&bank| t[bank].name.clone());
        let rewrite = match action {
            Action::Rewrite(rewrite) => rewrite,
            Action::Apply(set, to) => return format!("{}({})", t[*set].name, list(to, |to| self.ty(to))),
            Action::Reshape(step, size) => {
                return format!("{step:?}({})", list(size, |size| self.expr(size)));
            }
            Action::Map { results, inputs } => return format!("[{}]({})", banks(results), banks(inputs)),
            Action::Keep | Action::Refuse(_) => return format!("{action:?}"),
        };
        let result = |arg: &Arg| match arg {
            Arg::Temp(temp) => {
                let Temp { ty, bank, .. } = &rewrite.temps[*temp as usize];
                format!("%{temp}:{}:{}", bank.map_or("_", |bank| &t[bank].name), self.ty(ty))
            }
            _ => self.arg(arg),
        };
        let mut text = String::new();
        for Step { opcode, flags, inherit, results, inputs } in &rewrite.steps {
            let flags = if flags.is_empty() { String::new() } else { format!(":{:#x}", flags.bits()) };
            let (inherit, inputs) = (if *inherit { "*" } else { "" }, list(inputs, |arg| self.arg(arg)));
            write!(text, "[{}] = {}{flags}{inherit}({inputs})\n    ", list(results, result), t[*opcode].name)
                .unwrap();
        }
        let memory = rewrite.memory.map_or(String::new(), |slot| format!(" with the memory of @{slot}"));
        format!("{text}[{}]{memory}", list(&rewrite.values, |arg| self.arg(arg)))
    }

    fn arg(&self, arg: &Arg) -> String {
        let t = self.0;
        match arg {
            Arg::Matched(at) => place(at),
            Arg::Temp(temp) => format!("%{temp}"),
            Arg::Number(value) | Arg::Reg(value) => self.expr(value),
            Arg::Constant(value, ty) => format!("{}:{}", self.ty(ty), self.expr(value)),
            Arg::Physical(register) => format!("${}", t.register_name(*register)),
            Arg::SubRegIndex(index) => t[*index].name.to_string(),
            Arg::Part(whole, index) => format!("{}.{}", self.arg(whole), t[*index].name),
            Arg::Symbol(at, flag, offset) => format!("symbol({}, {flag}, {})", place(at), self.expr(offset)),
            Arg::Output { call, index } => format!("call{call}.{index}"),
        }
    }
}

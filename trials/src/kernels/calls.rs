//! Functions that are not inlined, and calls of them.

use super::layout::OWN_BYTES;
use super::memory::OWN;
use super::ty::{BOOL, Ty, WORD};
use super::values::Want;
use super::writer::{Spread, Writer, put, value};

/// What a function takes, after the table and the lane's own memory, and what it gives beside its hash.
#[derive(Clone)]
pub struct Signature {
    convention: &'static str,
    /// Whether it gets a copy of the lane's private bytes, on the stack.
    copies_private: bool,
    /// Each type with its attribute.
    parameters: Vec<(Ty, &'static str)>,
    result: Ty,
}

fn spread_of(attribute: &str) -> Spread {
    if attribute == "inreg" { Spread::Never } else { Spread::Freely }
}

/// The parameters that every function starts with. They have the same names in the caller.
fn context(copies_private: bool) -> Vec<String> {
    let copy = |name| {
        if copies_private && name == OWN[2].1 {
            format!("byval([{OWN_BYTES} x i8]) align 16")
        } else {
            String::new()
        }
    };
    let own = OWN.map(|(ty, name)| format!("{ty} {} {name}", copy(name)));
    ["ptr addrspace(4) inreg %table".to_owned()].into_iter().chain(own).collect()
}

impl Writer {
    fn signature(&mut self) -> Signature {
        let mut parameters = Vec::new();
        // This leaves few registers for the rest, which go on the stack.
        let is_crowded = self.chance(35);
        if is_crowded {
            parameters.extend([(WORD.times(8), ""); 3]);
        }
        let mut scalar_words = 0;
        for _ in 0..self.rng.u8(..7) {
            let ty = self.any_type();
            let attribute = match self.rng.u8(..3) {
                0 if ty.lanes == 1 && ty.bits > 1 && scalar_words < 8 => "inreg",
                1 if ty.lanes == 1 && !ty.is_float && ty.bits < 32 => self.pick(&["signext", "zeroext"]),
                // On the stack, llc passes junk above a plain boolean, and expects none.
                _ if ty == BOOL && is_crowded => "zeroext",
                _ => "",
            };
            scalar_words += if attribute == "inreg" { ty.bits.div_ceil(32) } else { 0 };
            parameters.push((ty, attribute));
        }
        Signature {
            convention: self.pick(&["ccc", "ccc", "fastcc"]),
            copies_private: self.chance(15),
            parameters,
            result: self.any_type(),
        }
    }

    /// Defines one or two functions with one signature, which may call those defined before.
    pub fn define_functions(&mut self, size: u32) {
        let mut signature = self.signature();
        if let Some((earlier, _)) = self.functions.last().cloned().filter(|_| self.chance(60)) {
            (signature.result, signature.convention) = (earlier.result, earlier.convention);
        }
        let names = (0..self.pick(&[1, 1, 2])).map(|_| self.define_function(&signature, size)).collect();
        self.functions.push((signature, names));
    }

    fn define_function(&mut self, signature: &Signature, size: u32) -> String {
        let (name, result) = (self.fresh(&format!("@{}.f", self.name)), signature.result);
        let (mut parameters, mut arguments) = (context(signature.copies_private), Vec::new());
        for &(ty, attribute) in &signature.parameters {
            let argument = self.fresh("%a");
            parameters.push(format!("{ty} {attribute} {argument}"));
            arguments.push((ty, argument, spread_of(attribute)));
        }
        let (linkage, convention) =
            (self.pick(&["internal", "internal", "hidden", ""]), signature.convention);
        put!(
            self,
            "define {linkage} {convention} {{i32, {result}}} {name}({}) noinline {{",
            parameters.join(", ")
        );
        self.enter(Some(result), arguments.clone());
        for (ty, argument, _) in arguments {
            self.optional(|writer| {
                let lane = writer.rng.u32(..ty.lanes).to_string();
                let lane = writer.lane_of(ty, &argument, &lane);
                writer.observe(ty.element(), &lane);
            });
        }
        self.body(size, 1);
        match self.functions.iter().rposition(|it| it.0.result == result).filter(|_| self.chance(60)) {
            Some(callee) => {
                let hash = value!(self, "load i32, ptr addrspace(5) %hash");
                put!(self, "  store i32 {hash}, ptr addrspace(1) %global");
                let both = self.call_of(callee, if signature.copies_private { "call" } else { "tail call" });
                put!(self, "  ret {{i32, {result}}} {both}");
            }
            None => self.leave(),
        }
        put!(self, "}}");
        name
    }

    fn call_of(&mut self, index: usize, kind: &str) -> String {
        let (Signature { convention, copies_private, parameters, result }, names) =
            self.functions[index].clone();
        let mut arguments = context(copies_private);
        for (ty, attribute) in parameters {
            let spread = self.any_spread().min(spread_of(attribute));
            let argument = self.operand_or_constant(Want { ty, spread, depth: u32::from(ty.size() <= 128) });
            arguments.push(format!("{ty} {attribute} {argument}"));
        }
        let callee = match &names[..] {
            [a, b] if self.chance(70) => {
                let spread = self.any_spread();
                let test = self.expression(BOOL, spread);
                value!(self, "select i1 {test}, ptr {a}, ptr {b}")
            }
            _ => self.pick(&names),
        };
        value!(self, "{kind} {convention} {{i32, {result}}} {callee}({})", arguments.join(", "))
    }

    pub fn call(&mut self) {
        let index = self.rng.usize(..self.functions.len());
        let (both, result) = (self.call_of(index, "call"), self.functions[index].0.result);
        for (index, ty) in [WORD, result].into_iter().enumerate() {
            let part = value!(self, "extractvalue {{i32, {result}}} {both}, {index}");
            self.observe(ty, &part);
        }
    }
}

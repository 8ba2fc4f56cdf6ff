//! Statements, and control flow. Every loop has a small bound.

use super::ty::{BOOL, Ty, WORD};
use super::values::Want;
use super::writer::{Loop, Spread, Variable, Writer, put, value};

const DEEPEST: u32 = 4;

impl Writer {
    /// Writes about `size` statements, nested ones included.
    pub fn block(&mut self, mut size: u32) {
        while size > 0 {
            let inner =
                if self.scope.nesting < DEEPEST && self.chance(35) { self.rng.u32(..size) } else { 0 };
            self.optional(|writer| if inner == 0 { writer.simple() } else { writer.compound(inner) });
            size -= inner + 1;
        }
    }

    fn simple(&mut self) {
        match self.rng.u8(..100) {
            0..18 if !self.scope.loops.is_empty() => self.leave_loop(),
            18..21 => self.leave_function(),
            21..30 => self.store(),
            30..32 => self.copy_or_fill(),
            32..35 => self.atomic(),
            35..49 if !self.functions.is_empty() => self.call(),
            49..54 if self.scope.nesting == 0 && self.scope.result.is_none() && !self.scope.may_have_left => {
                self.exchange()
            }
            54..66 => {
                let (ty, spread) = (self.any_type(), self.any_spread());
                let value = self.expression(ty, spread);
                self.observe(ty, &value);
            }
            _ => self.assign(),
        }
    }

    fn assign(&mut self) {
        let (divergence, may_spoil) = (self.scope.divergence, self.chance(15));
        let suits = |it: &&Variable| may_spoil || it.spread == Spread::Freely || it.divergence == divergence;
        let variables: Vec<_> = self.scope.variables.iter().filter(suits).cloned().collect();
        // The latest are those of the innermost loop.
        let skipped = if self.chance(40) { variables.len().saturating_sub(2) } else { 0 };
        let variable = self.pick(&variables[skipped..]);
        let (ty, spread) = (variable.ty, self.any_spread().min(variable.spread));
        let mut value = if self.chance(10) { self.constant(ty) } else { self.expression(ty, spread) };
        if !ty.is_float && self.chance(35) {
            let old = self.read(&variable);
            value = value!(self, "{} {ty} {value}, {old}", self.pick(&["xor", "add"]));
        }
        self.write(&variable, &value);
        if self.chance(20) {
            self.observe(ty, &value);
        }
    }

    fn compound(&mut self, size: u32) {
        let spread = self.any_spread();
        self.scope.nesting += 1;
        match self.rng.u8(..100) {
            0..38 => self.choice(spread, size),
            38..74 => self.repeat(spread, size),
            74..85 => self.switch(spread, size),
            85..94 => self.tangle(spread, size),
            _ => self.under_pressure(spread, size),
        }
        self.scope.nesting -= 1;
    }

    /// Writes the block `label`, which a branch with this `spread` leads to.
    fn arm(&mut self, label: &str, spread: Spread, size: u32) {
        put!(self, "{label}:");
        let step = u32::from(spread == Spread::Freely);
        self.scope.divergence += step;
        self.block(size);
        self.scope.divergence -= step;
    }

    fn labels<const N: usize>(&mut self) -> [String; N] {
        std::array::from_fn(|_| self.fresh("b"))
    }

    fn condition(&mut self, spread: Spread) -> String {
        let want = Want { ty: BOOL, spread, depth: self.rng.u32(..2) };
        if self.chance(35) { self.operand(want) } else { self.test(want) }
    }

    fn choice(&mut self, spread: Spread, size: u32) {
        let ([yes, no, end], test) = (self.labels(), self.condition(spread));
        let others = if self.chance(50) { self.rng.u32(..size) } else { 0 };
        put!(self, "  br i1 {test}, label %{yes}, label %{}", if others > 0 { &no } else { &end });
        for (label, size) in [(yes, size - others), (no, others)].into_iter().filter(|arm| arm.1 > 0) {
            self.arm(&label, spread, size);
            put!(self, "  br label %{end}");
        }
        put!(self, "{end}:");
    }

    /// Adds one to `counter`, and tells whether it is still at most `limit`.
    fn count(&mut self, counter: &Variable, limit: &str) -> String {
        let old = self.read(counter);
        let new = value!(self, "add i32 {old}, 1");
        self.write(counter, &new);
        value!(self, "icmp ule i32 {new}, {limit}")
    }

    /// A loop with variables of its own. Those that are uniform within it are read after it, when lanes may have
    /// left in different rounds.
    fn repeat(&mut self, spread: Spread, size: u32) {
        let ([head, body, latch, end], tests_first) = (self.labels(), self.chance(35));
        let bound_spread = self.any_spread().min(spread);
        let bound_spread = if self.chance(60) { spread } else { bound_spread };
        let limit = self.index(4, Want { ty: WORD, spread: bound_spread, depth: 0 });
        let (counter, outer) = (self.hidden_variable(WORD, Spread::Seldom), self.scope.variables.len());
        self.write(&counter, "0");
        self.scope.divergence += u32::from(spread == Spread::Freely);
        let round = self.declare(WORD, Spread::Seldom);
        let (ty, own_spread) = (if self.chance(50) { BOOL } else { self.any_type() }, self.any_spread());
        let own = self.declare(ty, own_spread);

        put!(self, "  br label %{head}\n{head}:");
        let (count, old) = (self.read(&counter), self.read(&round));
        let scaled = value!(self, "mul i32 {count}, 1640531527");
        let mixed = value!(self, "add i32 {old}, {scaled}");
        self.write(&round, &mixed);
        self.optional(|writer| {
            let value = writer.expression(ty, own_spread);
            writer.write(&own, &value);
        });
        let goes_on = if tests_first { self.count(&counter, &limit) } else { "true".into() };
        match tests_first {
            true => put!(self, "  br i1 {goes_on}, label %{body}, label %{end}"),
            false => put!(self, "  br label %{body}"),
        }
        self.scope.loops.push(Loop { targets: [latch.clone(), end.clone()], spread });
        self.arm(&body, Spread::Seldom, size);
        self.scope.loops.pop();
        put!(self, "  br label %{latch}\n{latch}:");
        if tests_first {
            put!(self, "  br label %{head}\n{end}:");
        } else {
            let goes_on = self.count(&counter, &limit);
            put!(self, "  br i1 {goes_on}, label %{head}, label %{end}\n{end}:");
        }

        self.scope.divergence -= u32::from(spread == Spread::Freely);
        self.scope.variables[outer..].iter_mut().for_each(|it| it.spread = it.spread.max(spread));
        for variable in [own, round, counter] {
            if self.chance(60) {
                self.observe_variable(&variable);
            }
        }
    }

    fn leave_loop(&mut self) {
        let skipped = if self.chance(70) { self.scope.loops.len() - 1 } else { 0 };
        let loops = self.scope.loops[skipped..].to_vec();
        let Loop { targets, spread } = self.pick(&loops);
        let ([rest], spread) = (self.labels(), self.any_spread().min(spread));
        let (test, target) = (self.condition(spread), &targets[usize::from(self.chance(65))]);
        put!(self, "  br i1 {test}, label %{target}, label %{rest}\n{rest}:");
    }

    fn leave_function(&mut self) {
        let ([out, rest], spread) = (self.labels(), self.any_spread());
        if self.chance(25) {
            // No square ends in the bits 101.
            let any = self.input(WORD, spread);
            let square = value!(self, "mul i32 {any}, {any}");
            let never = value!(self, "icmp eq i32 {square}, 17005");
            put!(self, "  br i1 {never}, label %{out}, label %{rest}\n{out}:");
            put!(self, "{}  unreachable\n{rest}:", self.pick(&["", "  call void @llvm.trap()\n"]));
            return;
        }
        let (a, b) = (self.condition(spread), self.condition(spread));
        let both = value!(self, "and i1 {a}, {b}");
        put!(self, "  br i1 {both}, label %{out}, label %{rest}\n{out}:");
        if self.chance(50) {
            put!(self, "  br label %end");
        } else {
            self.leave();
        }
        put!(self, "{rest}:");
        self.scope.may_have_left = true;
    }

    /// Splits `size` into `count` shares.
    fn shares(&mut self, size: u32, count: usize) -> Vec<u32> {
        let mut shares = vec![0; count];
        (0..size).for_each(|_| shares[self.rng.usize(..count)] += 1);
        shares
    }

    fn switch(&mut self, spread: Spread, size: u32) {
        let labels: Vec<_> = (0..self.rng.u8(3..=6)).map(|_| self.fresh("b")).collect();
        let (ty, end) = (Ty::int(self.pick(&[8, 32, 32, 64])), &labels[labels.len() - 1]);
        let any = self.expression(ty, spread);
        let key = self.reduced(ty, &any, 8);
        let mut cases = String::new();
        for case in 0..8 {
            if self.chance(55) {
                cases += &format!(" {ty} {case}, label %{}", self.pick(&labels));
            }
        }
        put!(self, "  switch {ty} {key}, label %{} [{cases} ]", self.pick(&labels));
        for (index, share) in self.shares(size, labels.len() - 1).into_iter().enumerate() {
            self.arm(&labels[index], spread, share);
            put!(self, "  br label %{}", if self.chance(25) { &labels[index + 1] } else { end });
        }
        put!(self, "{end}:");
    }

    /// Irreducible flow: a ring of blocks with two entries and some chords, left after a few steps.
    fn tangle(&mut self, spread: Spread, size: u32) {
        let ring: Vec<_> = (0..self.rng.u8(2..=4)).map(|_| self.fresh("b")).collect();
        let ([end], counter) = (self.labels(), self.hidden_variable(WORD, spread));
        let limit = self.index(5, Want { ty: WORD, spread, depth: 0 });
        self.write(&counter, "0");
        let test = self.condition(spread);
        put!(self, "  br i1 {test}, label %{}, label %{}", ring[0], self.pick(&ring[1..]));
        for (index, share) in self.shares(size, ring.len()).into_iter().enumerate() {
            self.arm(&ring[index], spread, share);
            let ([onward], goes_on) = (self.labels(), self.count(&counter, &limit));
            put!(self, "  br i1 {goes_on}, label %{onward}, label %{end}\n{onward}:");
            let (next, own_spread) = (&ring[(index + 1) % ring.len()], self.any_spread().min(spread));
            let test = self.condition(own_spread);
            put!(self, "  br i1 {test}, label %{next}, label %{}", self.pick(&ring));
        }
        put!(self, "{end}:");
        self.observe_variable(&counter);
    }

    /// Keeps up to more values alive than there are registers. Their loads are volatile, and so stay put.
    fn under_pressure(&mut self, spread: Spread, size: u32) {
        let (ty, index) = (WORD.times(4), if spread == Spread::Freely { "%item" } else { "%group" });
        let base = value!(self, "getelementptr {ty}, ptr addrspace(4) %table, i32 {index}");
        let load = |index| {
            let pointer = value!(self, "getelementptr {ty}, ptr addrspace(4) {base}, i32 {index}");
            value!(self, "load volatile {ty}, ptr addrspace(4) {pointer}")
        };
        let held: Vec<_> = (0..20 + 2 * size.min(10)).map(load).collect();
        self.block(size);
        let pointer = value!(self, "getelementptr {ty}, ptr addrspace(4) {base}, i32 40");
        let mut sum = value!(self, "load volatile {ty}, ptr addrspace(4) {pointer}");
        for (vector, how) in held.iter().rev().zip(["xor", "add"].iter().cycle()) {
            sum = value!(self, "{how} {ty} {sum}, {vector}");
        }
        self.observe(ty, &sum);
    }
}

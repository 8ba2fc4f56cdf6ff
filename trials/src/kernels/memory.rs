//! Loads, stores and atomics.
//!
//! A lane reads the input table, and reads and writes a few bytes of its own in each kind of memory. Lanes
//! meet only in atomics whose order does not matter, and across a barrier.

use super::layout::{GROUP_SIZE, OWN_BYTES, SECTION_BYTES, section_of};
use super::ty::{BOOL, Ty, WORD};
use super::values::Want;
use super::writer::{Spread, Writer, put, value};

/// The lane's own bytes in global memory, LDS and private memory: each pointer's type and name.
pub const OWN: [(&str, &str); 3] =
    [("ptr addrspace(1)", "%global"), ("ptr addrspace(3)", "%local"), ("ptr addrspace(5)", "%private")];

/// An address.
struct Place {
    pointer_type: &'static str,
    pointer: String,
    align: u32,
}

impl std::fmt::Display for Place {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} {}, align {}", self.pointer_type, self.pointer, self.align)
    }
}

impl Writer {
    /// `offset` bytes past `base`, in one step or in two, the second of which may go back.
    fn place(
        &mut self,
        (pointer_type, base): (&'static str, &str),
        index: &str,
        align: u32,
        offset: u32,
    ) -> Place {
        let flags = self.pick(&["", "inbounds ", "inbounds nuw "]);
        let (detour, second) = match self.chance(20) {
            true => (self.pick(&[4, 64, 4096, 70_000]), ""),
            false => (0, flags),
        };
        let (how, wide) = (self.pick(&["zext", "sext"]), self.pick(&[WORD, Ty::int(64)]));
        let base = match detour {
            0 => base.to_owned(),
            _ => value!(self, "getelementptr i8, {pointer_type} {base}, i32 {detour}"),
        };
        let index = self.cast(how, WORD, index, wide);
        let element =
            value!(self, "getelementptr {second}[{align} x i8], {pointer_type} {base}, {wide} {index}");
        let offset = i64::from(offset) - detour;
        let pointer = value!(self, "getelementptr {second}i8, {pointer_type} {element}, i32 {offset}");
        Place { pointer_type, pointer, align }
    }

    fn alignment(&mut self, ty: Ty) -> u32 {
        let natural = (ty.size() / 8).next_power_of_two().min(16);
        if self.chance(80) { natural } else { self.pick(&[1, 2, 4, 8]) }
    }

    /// A value from the table, whose section for each kind of float has numbers of that kind.
    pub fn load_input(&mut self, ty: Ty, spread: Spread) -> String {
        let stored = ty.stored();
        let align = self.alignment(stored).max(if ty.is_float { ty.bits / 8 } else { 1 });
        let index = match spread {
            Spread::Freely => "%item",
            _ => self.pick(&["0", "0", "%group"]),
        };
        let base = match self.scope.result.is_none() && self.chance(30) {
            true => ("ptr addrspace(1)", "%input"),
            false => ("ptr addrspace(4)", "%table"),
        };
        let offset = section_of(ty) + self.rng.u32(..SECTION_BYTES / 4 / align) * align;
        // llc may split an even address of a scalar load into odd parts, of which each is rounded down.
        let stride = if spread == Spread::Freely { align } else { align.max(4) };
        let place = Place { align, ..self.place(base, index, stride, offset) };
        let loaded = value!(self, "load {stored}, {place}");
        self.cast("trunc", stored, &loaded, ty)
    }

    /// Room for a `ty` among the lane's own bytes, in one of `memories` or by a flat pointer into them.
    fn own_place(&mut self, ty: Ty, align: u32, memories: &[(&'static str, &'static str)]) -> Place {
        let places = (OWN_BYTES - ty.size() / 8) / align + 1;
        let fixed = self.rng.u32(..places);
        let want = Want { ty: BOOL, spread: self.any_spread(), depth: 0 };
        let (index, base) = (self.index(places - fixed, want), self.pick(memories));
        if self.chance(80) {
            return self.place(base, &index, align, fixed * align);
        }
        let [a, b] =
            [base, self.pick(memories)].map(|(ty, name)| value!(self, "addrspacecast {ty} {name} to ptr"));
        let test = self.operand(want);
        let flat = value!(self, "select i1 {test}, ptr {a}, ptr {b}");
        self.place(("ptr", &flat), &index, align, fixed * align)
    }

    /// An element of a private array of `ty`, or some of the lane's own bytes.
    fn any_place(&mut self, ty: Ty) -> Place {
        let array = self.scope.arrays.iter().find(|array| array.1 == ty).cloned();
        if let Some((array, _, length)) = array.filter(|_| self.chance(70)) {
            let spread = self.any_spread();
            let index = self.index(length, Want { ty, spread, depth: 0 });
            let pointer = value!(self, "getelementptr inbounds {ty}, ptr addrspace(5) {array}, i32 {index}");
            return Place { pointer_type: OWN[2].0, pointer, align: ty.bits / 8 };
        }
        let align = self.alignment(ty);
        self.own_place(ty, align, &OWN)
    }

    pub fn load(&mut self, want: Want) -> String {
        let place = self.any_place(want.ty);
        value!(self, "load {}{}, {place}", if self.chance(5) { "volatile " } else { "" }, want.ty)
    }

    pub fn store(&mut self) {
        let (ty, spread) = (self.any_type().stored(), self.any_spread());
        let value = self.expression(ty, spread);
        let (value, place) = (self.settled(ty, &value), self.any_place(ty));
        put!(self, "  store {ty} {value}, {place}");
        if self.chance(40) {
            let back = self.load(Want { ty, spread, depth: 0 });
            self.observe(ty, &back);
        }
    }

    pub fn declare_array(&mut self) {
        let ty = self.type_where(1, |it| it.suits_vectors() && it.bits > 1);
        let length = self.pick(&[2, 3, 4, 5, 8, 12, 16, 40]);
        let array = self.slot(&format!("[{length} x {ty}]"));
        self.scope.arrays.push((array, ty, length));
    }

    pub fn copy_or_fill(&mut self) {
        let (bytes, align) = (self.rng.u32(1..=OWN_BYTES / 2 + 4), self.pick(&[1, 2, 4, 8]));
        let place = |writer: &mut Writer| {
            let Place { pointer_type, pointer, .. } = writer.own_place(Ty::int(8 * bytes), align, &OWN);
            format!("{pointer_type} align {align} {pointer}")
        };
        let to = place(self);
        if self.chance(60) {
            let from = place(self);
            put!(self, "  call void @llvm.memmove({to}, {from}, i32 {bytes}, i1 false)");
        } else {
            let spread = self.any_spread();
            let byte = self.expression(Ty::int(8), spread);
            put!(self, "  call void @llvm.memset({to}, i8 {byte}, i32 {bytes}, i1 false)");
        }
    }

    pub fn atomic(&mut self) {
        const COMMUTING: [&str; 8] = ["add", "sub", "and", "or", "xor", "min", "umax", "max"];
        const ORDER: &str = "syncscope(\"agent\") monotonic";
        let (ty, spread) = (Ty::int(self.pick(&[32, 32, 32, 64, 64, 8, 16])), self.any_spread());
        let (value, align) = (self.expression(ty, spread), ty.bits / 8);
        if ty.bits >= 32 && self.scope.result.is_none() && self.chance(40) {
            let kind = self.rng.usize(..COMMUTING.len());
            let cell = value!(
                self,
                "getelementptr [16 x i8], ptr addrspace(1) %cells, i32 {kind}, i32 {}",
                ty.bits / 64 * 8
            );
            value!(self, "atomicrmw {} ptr addrspace(1) {cell}, {ty} {value} {ORDER}", COMMUTING[kind]);
            return;
        }
        let Place { pointer_type, pointer, .. } = self.own_place(ty, align, &OWN[..2]);
        let old = if self.chance(20) {
            let present = value!(self, "load {ty}, {pointer_type} {pointer}");
            let (test, other) = (self.expression(BOOL, spread), self.constant(ty));
            let expected = self.choose(&test, ty, &present, &other);
            let both = value!(
                self,
                "cmpxchg {pointer_type} {pointer}, {ty} {expected}, {ty} {value} {ORDER} monotonic"
            );
            let succeeded = value!(self, "extractvalue {{{ty}, i1}} {both}, 1");
            self.observe(BOOL, &succeeded);
            value!(self, "extractvalue {{{ty}, i1}} {both}, 0")
        } else {
            let how =
                self.pick(&[&COMMUTING[..], &["xchg", "umin", "nand", "uinc_wrap", "udec_wrap"]].concat());
            value!(self, "atomicrmw {how} {pointer_type} {pointer}, {ty} {value} {ORDER}")
        };
        if self.chance(70) {
            self.observe(ty, &old);
        }
    }

    /// Each lane hands a word to another of its group.
    pub fn exchange(&mut self) {
        const BARRIER: &str = "  fence syncscope(\"workgroup\") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope(\"workgroup\") acquire";
        let (word, spread) = (self.expression(WORD, Spread::Freely), self.any_spread());
        let other = self.index(GROUP_SIZE, Want { ty: WORD, spread, depth: 0 });
        let [own, other] = ["%lane", &other].map(|lane| {
            value!(self, "getelementptr inbounds i32, ptr addrspace(3) @{}.words, i32 {lane}", self.name)
        });
        put!(self, "  store i32 {word}, ptr addrspace(3) {own}\n{BARRIER}");
        let theirs = value!(self, "load i32, ptr addrspace(3) {other}");
        put!(self, "{BARRIER}");
        self.observe(WORD, &theirs);
    }
}

//! Floats of eight bits, against a list of all their values.

use crate::{CDNA3, CDNA4, Case, RDNA4, RDNA4_64, Target, case};

#[derive(Clone, Copy)]
struct Format {
    name: &'static str,
    fraction_bits: i32,
    /// Whether it is the Open Compute Project's.
    is_open: bool,
}

fn formats() -> impl Iterator<Item = (&'static [Target], Format)> {
    [(&[CDNA3][..], false), (&[CDNA4, RDNA4, RDNA4_64], true)].into_iter().flat_map(|(on, is_open)| {
        [("fp8", 3), ("bf8", 2)].map(|(name, fraction_bits)| (on, Format { name, fraction_bits, is_open }))
    })
}

impl Format {
    /// What `code` would stand for if none were special.
    fn size(self, code: u8) -> f32 {
        let one = 1 << self.fraction_bits;
        let (exponent, fraction) = (i32::from(code) / one, i32::from(code) % one);
        let bias = 64 / one - i32::from(self.is_open);
        (fraction + one * exponent.min(1)) as f32 * 2f32.powi(exponent.max(1) - bias - self.fraction_bits)
    }

    fn greatest(self) -> u8 {
        match (self.is_open, self.name) {
            (false, _) => 0x7f,
            (true, "fp8") => 0x7e,
            _ => 0x7b,
        }
    }

    fn widened(self, code: u8) -> f32 {
        let size = match code & 0x7f {
            0 if code != 0 && !self.is_open => f32::NAN,
            0x7c if self.greatest() == 0x7b => f32::INFINITY,
            special if special > self.greatest() => f32::NAN,
            plain => self.size(plain),
        };
        if code < 0x80 || size.is_nan() { size } else { -size }
    }

    fn narrowed(self, value: f32, saturates: bool) -> u8 {
        let last = self.greatest() + u8::from(!saturates);
        let key = |&code: &u8| ((self.size(code) - value.abs().min(1e6)).abs().to_bits(), code & 1);
        let code = (0..=last).min_by_key(key).unwrap();
        if value < 0.0 && (self.is_open || code != 0) { code | 0x80 } else { code }
    }
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn each_code_widens_from_each_place() {
    for (on, format) in formats() {
        let name = format.name;
        for place in 0..4 {
            let word = format!("%up = shl i32 %i, {}\n%word = xor i32 %up, %rest", 8 * place);
            let word = format!("%rest = and i32 %x, {}\n{word}", !(255i32 << (8 * place)));
            let alone = format!("%f = call float @llvm.amdgcn.cvt.f32.{name}(i32 %word, i32 {place})");
            let paired = format!(
                "%pair = call <2 x float> @llvm.amdgcn.cvt.pk.f32.{name}(i32 %word, i1 {})
                %f = extractelement <2 x float> %pair, i32 {}",
                place / 2,
                place % 2
            );
            for call in [alone, paired] {
                Case { on, ..case(&format!("{word}\n{call}\n%r = bitcast float %f to i32")) }
                    .gives(|item| format.widened(item.i as u8).to_bits());
            }
        }
    }
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn pairs_narrow_into_either_half() {
    // Sizes from 2^-31 to 2^32. The second has four bits of fraction, so it is often a tie.
    let inputs = "%x.kept = and i32 %x, u0x9fffffff\n%y.kept = and i32 %y, u0x9ff80000
        %x.bits = add i32 %x.kept, u0x30000000\n%y.bits = add i32 %y.kept, u0x30000000
        %a = bitcast i32 %x.bits to float\n%b = bitcast i32 %y.bits to float";
    for (on, format) in formats() {
        for (half, saturates) in [(0, false), (1, true)] {
            let body = format!(
                r#"{inputs}
                call void asm sideeffect "s_setreg_imm32_b32 hwreg(1, 23, 1), {half}", ""()
                %old = load volatile i32, ptr addrspace(1) %x.at
                %r = call i32 @llvm.amdgcn.cvt.pk.{}.f32(float %a, float %b, i32 %old, i1 {half})"#,
                format.name
            );
            Case { on, ..case(&body) }.gives(|item| {
                let narrowed = |bits: u32| format.narrowed(f32::from_bits(bits + 0x3000_0000), saturates);
                let pair = u16::from_le_bytes([item.x & 0x9fff_ffff, item.y & 0x9ff8_0000].map(narrowed));
                item.x & (0xffff_0000 >> (16 * half)) | u32::from(pair) << (16 * half)
            });
        }
    }
}

#[test]
#[ignore = "needs llc-22 and ld.lld-22"]
fn dot_products_mix_the_two() {
    let [fp8, bf8] = [2, 3].map(|index| formats().nth(index).unwrap().1);
    let body = "%a = and i32 %x, u0xbfbfbfbf\n%b = and i32 %y, u0xbfbfbfbf
        %f = call float @llvm.amdgcn.dot4.f32.fp8.bf8(i32 %a, i32 %b, float 1.0)
        %r = bitcast float %f to i32";
    Case { on: &[RDNA4], ..case(body) }.gives(|item| {
        let [a, b] = [item.x, item.y].map(|word| (word & 0xbfbf_bfbf).to_le_bytes());
        (0..4).fold(1.0, |sum: f32, k| sum + fp8.widened(a[k]) * bf8.widened(b[k])).to_bits()
    });
}

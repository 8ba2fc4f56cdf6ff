//! The division instructions, which are only right if together they round as the host does.

use crate::{TABLES, last_results, parse, subtarget};
use tinsel_mir::Reg;
use tinsel_sim::{Interpreter, Value, Wave};

/// Newton's method on scaled operands. `%0` is the numerator and `%1` the denominator.
fn division(size: u32, one: u64) -> String {
    let mut code = format!("%0:_(s{size}) = G_FREEZE %0\n%1:_(s{size}) = G_FREEZE %1\n");
    let mut step = |results: &str, operation: &str, inputs: &str| {
        let results = results.replacen('T', &format!(":_(s{size})"), 1);
        code += &format!("{results} = V_{operation}_F{size}_e64 {inputs}, 0, 0\n");
    };
    step("%dT, %unused:sreg_64", "DIV_SCALE", "0, %1, 0, %1, 0, %0");
    step("%nT, $vcc", "DIV_SCALE", "0, %0, 0, %1, 0, %0");
    step("%r0T", "RCP", "0, %d");
    for i in 0..2 {
        step(&format!("%e{i}T"), "FMA", &format!("1, %d, 0, %r{i}, 0, {one}"));
        step(&format!("%r{}T", i + 1), "FMA", &format!("0, %e{i}, 0, %r{i}, 0, %r{i}"));
    }
    step("%q0T", "MUL", "0, %n, 0, %r2");
    step("%rest0T", "FMA", "1, %d, 0, %q0, 0, %n");
    step("%q1T", "FMA", "0, %rest0, 0, %r2, 0, %q0");
    step("%rest1T", "FMA", "1, %d, 0, %q1, 0, %n");
    step("%q2T", "DIV_FMAS", "0, %rest1, 0, %r2, 0, %q1");
    step("%qT", "DIV_FIXUP", "0, %q2, 0, %1, 0, %0");
    code
}

/// `divide` gives the bits of the quotient, or nothing for a NaN.
fn check(size: u32, fraction: u32, one: u64, divide: fn(u64, u64) -> Option<u64>) {
    let function = parse(&division(size, one));
    let (mut interpreter, mut random) =
        (Interpreter::new(&TABLES, &subtarget("gfx942")), fastrand::Rng::with_seed(size.into()));
    let top = (1u64 << (size - fraction - 1)) - 1;
    let mut float = || {
        let exponent =
            [0, 1, top - 2, top - 1, top, top / 2, random.u64(..60), random.u64(..top), random.u64(..top)]
                [random.usize(..9)];
        let low = [0, 1, u64::MAX, random.u64(..), random.u64(..)][random.usize(..5)] & ((1 << fraction) - 1);
        u64::from(random.bool()) << (size - 1) | exponent << fraction | low
    };
    for _ in 0..40 {
        let (mut wave, pairs): (_, Vec<_>) =
            (Wave::new(&TABLES, 64, 0), (0..64).map(|_| [float(), float()]).collect());
        for side in 0..2 {
            wave.set(
                Reg(side as u32),
                &pairs.iter().map(|pair| Value::new(size, u128::from(pair[side]))).collect::<Vec<_>>(),
            );
        }
        interpreter.run(&function, &mut wave).unwrap();
        for (&[a, b], quotient) in pairs.iter().zip(last_results(&function, &wave)[0]) {
            let bits = quotient.low().bits as u64;
            assert_eq!(divide(bits, one).map(|_| bits), divide(a, b), "{a:#x} / {b:#x} gave {bits:#x}");
        }
    }
}

#[test]
fn in_32_bits() {
    check(32, 23, 1f32.to_bits().into(), |a, b| {
        Some(f32::from_bits(a as u32) / f32::from_bits(b as u32))
            .filter(|q| !q.is_nan())
            .map(|q| q.to_bits().into())
    });
}

#[test]
fn in_64_bits() {
    check(64, 52, 1f64.to_bits(), |a, b| {
        Some(f64::from_bits(a) / f64::from_bits(b)).filter(|q| !q.is_nan()).map(f64::to_bits)
    });
}

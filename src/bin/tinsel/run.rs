//! `tinsel run`.

use crate::compile::save;
use crate::{Stop, print, rules};
use clap::Args;
use rustc_apfloat::Float;
use rustc_apfloat::ieee::{Double, Half, Single};
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use tinsel::Description;
use tinsel::run::machine::{DEFAULT_STEP_LIMIT, Traced};
use tinsel::run::{Argument, CodeObject, Dispatch, MAX_BUFFER_BYTES, MAX_IMAGE_BYTES, Outcome, Runner};

#[derive(Args)]
pub struct Run {
    /// The code object, linked or not, from `tinsel compile` or from llc.
    file: PathBuf,
    /// The kernel to run.
    #[arg(long, value_name = "NAME")]
    kernel: String,
    /// How many groups to run.
    #[arg(long, value_name = "X[,Y,Z]", value_parser = extent)]
    groups: [u32; 3],
    /// How many work-items each has.
    #[arg(long, value_name = "X[,Y,Z]", value_parser = extent)]
    group_size: [u32; 3],
    /// One for each explicit argument: in:PATH, out:BYTES:PATH, inout:PATH:PATH, local:BYTES, bytes:HEX,
    /// or a scalar such as u32:7 or f32:0.5.
    #[arg(long = "arg", value_name = "KIND:VALUE", value_parser = given)]
    arguments: Vec<Given>,
    /// The size of the LDS array that the kernel declares without one.
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    lds: u32,
    /// More scratch for each lane, if the kernel has a dynamic stack.
    #[arg(long, value_name = "BYTES", default_value_t = Dispatch::DYNAMIC_STACK)]
    stack: u32,
    /// How many instructions may run, in all waves together.
    #[arg(long, value_name = "N", default_value_t = DEFAULT_STEP_LIMIT)]
    steps: u64,
    /// Decides the junk in registers and memory that have not been written.
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Print each instruction and what it writes, to standard error.
    #[arg(long)]
    trace: bool,
    /// A description to use in place of the built-in one.
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
}

/// An argument as the command line gives it.
#[derive(Clone)]
enum Given {
    File { from: PathBuf, to: Option<PathBuf> },
    Zeros { bytes: u64, to: PathBuf },
    Ready(Argument),
}

fn extent(text: &str) -> Result<[u32; 3], String> {
    let mut extent = [1; 3];
    for (axis, part) in text.split(',').enumerate() {
        *extent.get_mut(axis).ok_or("there are at most three axes")? =
            whole(part, 1, u32::MAX.into())? as u32;
    }
    Ok(extent)
}

/// A decimal number, or a hexadecimal one after `0x`.
fn whole(text: &str, least: i128, most: i128) -> Result<i128, String> {
    let number =
        text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| i128::from_str_radix(digits, 16));
    let number = number.ok().filter(|number| (least..=most).contains(number));
    number.ok_or_else(|| format!("`{text}` is no whole number from {least} to {most}"))
}

fn float<F: Float>(text: &str) -> Result<i128, String> {
    let value = F::from_str_r(text, rustc_apfloat::Round::NearestTiesToEven)
        .map_err(|_| format!("`{text}` is no float"))?;
    if value.status.contains(rustc_apfloat::Status::OVERFLOW) {
        return Err(format!("`{text}` is too large for a float of {} bits", F::BITS));
    }
    Ok(value.value.to_bits() as i128)
}

fn given(text: &str) -> Result<Given, String> {
    const KINDS: &str = "expected in:PATH, out:BYTES:PATH, inout:PATH:PATH, local:BYTES, bytes:HEX, \
                         or a scalar of type u8 to u64, i8 to i64, or f16 to f64, such as u32:7";
    let both = |text| {
        str::split_once(text, ':').filter(|(first, rest)| !first.is_empty() && !rest.is_empty()).ok_or(KINDS)
    };
    let (kind, value) = both(text)?;
    Ok(match kind {
        "in" => Given::File { from: value.into(), to: None },
        "inout" => Given::File { from: both(value)?.0.into(), to: Some(both(value)?.1.into()) },
        "out" => Given::Zeros {
            bytes: whole(both(value)?.0, 0, u64::MAX.into())? as u64,
            to: both(value)?.1.into(),
        },
        "local" => Given::Ready(Argument::Local(whole(value, 0, u32::MAX.into())? as u32)),
        "bytes" => Given::Ready(Argument::Value(hex::decode(value).map_err(|error| error.to_string())?)),
        _ => {
            let Some((letter, bits @ ("8" | "16" | "32" | "64"))) = kind.split_at_checked(1) else {
                return Err(KINDS.into());
            };
            let bits = whole(bits, 8, 64)? as usize;
            let number = match (letter, bits) {
                ("u", _) => whole(value, 0, (1 << bits) - 1)?,
                ("i", _) => whole(value, -1 << (bits - 1), (1 << (bits - 1)) - 1)?,
                ("f", 16) => float::<Half>(value)?,
                ("f", 32) => float::<Single>(value)?,
                ("f", 64) => float::<Double>(value)?,
                _ => return Err(KINDS.into()),
            };
            Given::Ready(Argument::Value(number.to_le_bytes()[..bits / 8].into()))
        }
    })
}

fn at(path: &Path, problem: impl std::fmt::Display) -> Stop {
    Stop::Failed(format!("{}: {problem}", path.display()))
}

/// The contents of a file, unless it has more than `limit` bytes.
fn read(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    let fits =
        file.metadata()?.len() <= limit && file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit;
    Ok(fits.then_some(bytes))
}

fn buffers(all: &[Given]) -> Result<Vec<Argument>, Stop> {
    let too_large =
        |path| at(path, format!("the buffers would be past the limit of {MAX_BUFFER_BYTES} bytes in all"));
    let (mut room, mut arguments) = (MAX_BUFFER_BYTES, Vec::new());
    for given in all {
        let argument = match given {
            Given::Ready(argument) => argument.clone(),
            Given::File { from, .. } => Argument::Buffer(
                read(from, room).map_err(|error| at(from, error))?.ok_or_else(|| too_large(from))?,
            ),
            Given::Zeros { bytes, to } if *bytes > room => return Err(too_large(to)),
            Given::Zeros { bytes, to } => {
                let mut zeros = Vec::new();
                zeros.try_reserve_exact(*bytes as usize).map_err(|error| at(to, error))?;
                zeros.resize(*bytes as usize, 0);
                Argument::Buffer(zeros)
            }
        };
        room = room.saturating_sub(argument.bytes().len() as u64);
        arguments.push(argument);
    }
    Ok(arguments)
}

/// Each file is saved within the saving of the one before, so none is replaced until all are written.
fn save_all(outputs: &[(&Path, &[u8])]) -> Result<(), Stop> {
    let Some((&(path, bytes), rest)) = outputs.split_first() else { return Ok(()) };
    let mut later = Ok(());
    let saved = save(path, |file| {
        file.write_all(bytes)?;
        later = save_all(rest);
        if later.is_ok() { Ok(()) } else { Err(io::ErrorKind::Other.into()) }
    });
    later.and(saved.map_err(|error| at(path, error)))
}

impl Given {
    fn output(&self) -> Option<&Path> {
        match self {
            Given::File { to, .. } => to.as_deref(),
            Given::Zeros { to, .. } => Some(to),
            Given::Ready(_) => None,
        }
    }
}

pub fn run(command: &Run) -> Result<(), Stop> {
    let Run { file, groups, group_size, seed, .. } = command;
    let mut paths = std::collections::HashSet::new();
    let files =
        command.arguments.iter().filter_map(Given::output).filter(|path| path.is_file() || !path.exists());
    if let Some(twice) = { files }.find(|path| !paths.insert(*path)) {
        return Err(Stop::Usage(format!("two arguments would be written to {}", twice.display())));
    }
    let description = command.rules.as_deref().map(rules::load).transpose()?;
    let bytes = read(file, MAX_IMAGE_BYTES).map_err(|error| at(file, error))?;
    let object = bytes.map_or(Err(tinsel::run::LoadError::TooLarge), |bytes| CodeObject::load(&bytes));
    let object = object.map_err(|error| at(file, error))?;
    let dispatch = Dispatch {
        dynamic_lds: command.lds,
        dynamic_stack: command.stack,
        step_limit: command.steps,
        seed: *seed,
        ..Dispatch::new(&command.kernel, *groups, *group_size)
    };
    let mut arguments = buffers(&command.arguments)?;
    let mut runner =
        Runner::new(description.as_ref().map_or_else(|| tinsel_amdgpu::rules::tables(), Description::tables));
    let mut log = BufWriter::new(io::stderr());
    let mut trace = |traced: &Traced| drop(writeln!(log, "{traced}"));
    let outcome = runner.run_traced(&object, &dispatch, &mut arguments, command.trace.then_some(&mut trace));
    drop(log);
    let Outcome { instructions, waves, lanes } = outcome.map_err(|error| at(file, error))?;
    let outputs = command
        .arguments
        .iter()
        .zip(&arguments)
        .filter_map(|(given, now)| Some((given.output()?, now.bytes())));
    save_all(&outputs.collect::<Vec<_>>())?;
    let plural = |count| if count == 1 { "" } else { "s" };
    print(|out| {
        writeln!(
            out,
            "{instructions} instruction{} in {waves} wave{} of {lanes} lanes",
            plural(instructions),
            plural(waves)
        )
    })
}

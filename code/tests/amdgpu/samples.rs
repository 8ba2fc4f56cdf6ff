//! Random instances of every form, and the round trips that they must survive.

use crate::{Machine, TABLES};
use fastrand::Rng;
use rayon::prelude::*;
use tinsel_code::{Codec, Form, Inst, Operand, Packet};
use tinsel_tables::Opcode;

/// How often to draw bits before a form counts as having no instance.
const MAX_DRAWS: usize = 20_000_000;
/// How often to draw for each further sample, and how many of its bits to try to flip.
const FRESH_DRAWS: usize = 300;
const FLIPS: usize = 200;

pub struct Sample {
    /// The opcode and the format.
    pub form: String,
    pub packet: Packet,
    pub bytes: Vec<u8>,
}

impl Sample {
    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.packet.first.operands.iter().chain(self.packet.second.iter().flat_map(|second| &second.operands))
    }
}

fn encode(codec: &Codec, first: &Inst, second: Option<&Inst>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let outcome = match second {
        Some(second) => codec.encode_pair(first, second, &mut bytes),
        None => codec.encode(first, &mut bytes),
    };
    outcome.unwrap_or_else(|error| panic!("{error}: {first:?} {second:?}"));
    bytes
}

/// Bits that are dense, sparse or in runs, so that small values and edges come up as well as large ones.
fn bits(random: &mut Rng) -> u128 {
    let mut draw = || random.u128(..);
    let (a, b, c) = (draw(), draw(), draw());
    let bytes = u128::from_le_bytes(c.to_le_bytes().map(|byte| if byte < 128 { 0 } else { 0xff }));
    [a, a, a & b, a & b & c, a | b, a & bytes, a | bytes][random.usize(..7)]
}

fn instance(
    codec: &Codec<'static>,
    form: &Form<'static>,
    partner: Option<&Form<'static>>,
    bits: u128,
) -> Option<Packet> {
    let word = [form]
        .into_iter()
        .chain(partner)
        .map(Form::pattern)
        .fold(bits, |word, (mask, fixed)| word & !mask | fixed);
    let (first, bytes) = codec.read(form, word)?;
    let second = match partner {
        Some(partner) => Some(codec.read(partner, word)?.0),
        None => None,
    };
    Some(Packet { first, second, bytes })
}

/// How many scalar registers and constants it names, which hardware limits beyond what encodings do.
fn scalars(packet: &Packet) -> usize {
    let is_scalar = |inst: &Inst, index: usize| match (
        inst.operands[index],
        TABLES.signature(inst.opcode).operands.get(index),
    ) {
        (Operand::Register(register), _) => {
            TABLES.bank_of(register).is_none_or(|bank| !TABLES[bank].is_per_lane())
        }
        (_, declared) => declared
            .is_some_and(|declared| matches!(declared.kind, tinsel_tables::OperandKind::Register { .. })),
    };
    let count = |inst: &Inst| (0..inst.operands.len()).filter(|&index| is_scalar(inst, index)).count();
    count(&packet.first) + packet.second.as_ref().map_or(0, count)
}

/// `count` samples of each form. Half of them have as few scalars as could be found.
pub fn samples(codec: &Codec<'static>, count: usize, seed: u64) -> Vec<Sample> {
    let (encodings, mut random) = (TABLES.encodings.get(), Rng::with_seed(seed));
    let forms: Vec<_> =
        (0..TABLES.opcodes.len() as u16).flat_map(|opcode| codec.forms(Opcode(opcode))).collect();
    let (mut all, mut previous) = (Vec::new(), 0);
    for &form in forms.iter().filter(|form| !encodings[form.format].is_partner) {
        let format = &encodings[form.format];
        let name = format!("{} as {}", TABLES[form.opcode].name, format.name);
        let partners =
            forms.iter().filter(|other| format.partners.contains(&other.format)).map(|&other| Some(other));
        for partner in partners.chain(format.partners.is_empty().then_some(None)) {
            let read = |word| Some((word, instance(codec, form, partner, word)?));
            // Neighbours are alike, so every other draw changes a few bits of the previous form's instance.
            let first = (0..MAX_DRAWS).find_map(|draw| match draw % 2 {
                0 => read(bits(&mut random)),
                _ => read((0..random.u32(1..8)).fold(previous, |word, _| word ^ 1 << random.u32(..64))),
            });
            let mut last = first.unwrap_or_else(|| panic!("{name} has no instance"));
            previous = last.0;
            let mut packets = vec![last.1.clone()];
            for index in 1..count {
                // Where few bits make an instance, flipping those of one finds others.
                let fresh = (0..FRESH_DRAWS).find_map(|_| read(bits(&mut random)));
                let (is_plain, is_stale) = (index % 2 == 1, fresh.is_none());
                last = fresh.unwrap_or(last);
                for _ in 0..if is_plain || is_stale { FLIPS } else { 0 } {
                    let flipped = read(last.0 ^ 1 << random.u32(..128));
                    last = flipped
                        .filter(|next| !is_plain || scalars(&next.1) <= scalars(&last.1))
                        .unwrap_or(last);
                }
                packets.push(last.1.clone());
            }
            all.extend(packets.into_iter().map(|packet| Sample {
                form: name.clone(),
                bytes: encode(codec, &packet.first, packet.second.as_ref()),
                packet,
            }));
        }
    }
    all
}

#[test]
fn what_is_encoded_decodes_to_the_same_bytes() {
    Machine::all().into_par_iter().for_each(|machine| {
        let codec = machine.codec();
        for Sample { form, packet, bytes } in samples(&codec, 1, 1) {
            let decoded = codec.decode(&bytes).unwrap_or_else(|error| panic!("{machine:?} {form}: {error}"));
            assert_eq!(decoded.bytes, bytes.len(), "{machine:?} {form}");
            assert_eq!(encode(&codec, &decoded.first, decoded.second.as_ref()), bytes, "{machine:?} {form}");
            let mnemonic = |packet| codec.print(packet).split(' ').next().map(String::from);
            assert_eq!(mnemonic(&decoded), mnemonic(&packet), "{machine:?} {form}");
            assert!(codec.decode(&bytes[..bytes.len() - 1]).is_err(), "{machine:?} {form} is cut short");
        }
    });
}

#[test]
fn any_bytes_are_an_instruction_or_an_error() {
    let mut random = Rng::with_seed(2);
    for machine in Machine::all() {
        let codec = machine.codec();
        let decoded: Vec<_> =
            (0..3000).filter_map(|_| codec.decode(&bits(&mut random).to_le_bytes()).ok()).collect();
        assert!(decoded.len() > 300, "{machine:?}: {}", decoded.len());
        for packet in decoded {
            let again = codec.decode(&encode(&codec, &packet.first, packet.second.as_ref())).unwrap();
            assert_eq!(codec.print(&again), codec.print(&packet));
        }
    }
}

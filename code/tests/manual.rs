//! The example in the manual gives what its table says.

use tinsel_code::{Codec, Inst, Operand};
use tinsel_tables::{ChipId, Subtarget};

#[test]
fn the_toy_target_is_encoded_decoded_and_printed() {
    let manual = std::fs::read_to_string("../docs/encodings.md").unwrap();
    let rules = manual.split("```").nth(1).unwrap().strip_prefix("tin").unwrap();
    let files = tinsel_codegen::Disk::new().library("../rules");
    let tables = tinsel_codegen::compile_text("toy.tin", rules, &files)
        .unwrap_or_else(|errors| panic!("{errors}"))
        .tables;
    let codec = Codec::new(&tables, &Subtarget::new(&tables, ChipId(0), &[]));
    let rows: Vec<_> = manual.lines().filter(|line| line.starts_with("| `ADD")).collect();
    assert_eq!(rows.len(), 3);
    for row in rows {
        let cells: Vec<_> = row.split('`').skip(1).step_by(2).collect();
        let operand = |word: &str| {
            word.parse()
                .map_or_else(|_| Operand::Register(tables.register_named(word).unwrap()), Operand::Number)
        };
        let inst = Inst {
            opcode: tables.opcode_named("ADD").unwrap(),
            format: None,
            operands: cells[0].split(' ').skip(1).map(operand).collect(),
        };
        let mut bytes = Vec::new();
        codec.encode(&inst, &mut bytes).unwrap();
        assert_eq!(bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" "), cells[1]);
        let packet = codec.decode(&bytes).unwrap();
        assert_eq!(
            (&packet.first.operands, packet.bytes, codec.print(&packet).as_str()),
            (&inst.operands, bytes.len(), cells[2])
        );
    }
}

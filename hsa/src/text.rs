//! The instructions of a code object, for the simulator.

use crate::image::CodeObject;
use std::ops::Range;
use tinsel_code::{Codec, Packet};
use tinsel_sim::machine::{Code, Fault, Fetched, Operation, Site};

pub(crate) struct Text<'a, 't> {
    pub object: &'a CodeObject,
    pub codec: &'a Codec<'t>,
    /// Where the image is.
    pub base: u64,
    /// Its executable part, with its relocations applied.
    pub bytes: Vec<u8>,
}

impl Text<'_, '_> {
    fn bytes_from(&self, address: u64) -> &[u8] {
        self.bytes.get(address.wrapping_sub(self.extent().start) as usize..).unwrap_or_default()
    }

    fn packet(&self, address: u64) -> Result<Packet, Fault> {
        self.codec.decode(self.bytes_from(address)).map_err(|error| Fault::Undecodable(error.to_string()))
    }
}

impl Code for Text<'_, '_> {
    fn extent(&self) -> Range<u64> {
        self.base + self.object.executable.start as u64..self.base + self.object.executable.end as u64
    }

    fn fetch(&self, address: u64) -> Result<Fetched, Fault> {
        let Packet { first, second, bytes } = self.packet(address)?;
        let operation = |inst| Operation::of(&inst, self.codec.tables());
        Ok(Fetched {
            operations: [first].into_iter().chain(second).map(operation).collect(),
            bytes: bytes as u64,
        })
    }

    fn site(&self, address: u64) -> Site {
        let (offset, symbols) = (address.wrapping_sub(self.base), &self.object.symbols);
        let before = &symbols[..symbols.partition_point(|symbol| symbol.0 as u64 <= offset)];
        let label =
            before.last().map_or("?".into(), |(start, name)| format!("{name}+{:#x}", offset - *start as u64));
        let text = match self.packet(address) {
            Ok(packet) => self.codec.print(&packet),
            Err(_) => {
                let bytes = self.bytes_from(address).iter().take(8).map(|byte| format!("{byte:#04x}"));
                format!(".byte {}", bytes.collect::<Vec<_>>().join(", "))
            }
        };
        Site { address: offset, label, text }
    }
}

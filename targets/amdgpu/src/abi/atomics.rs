//! Chooses between an atomic's instruction and a loop, by what the IR promises of the memory.

use super::FunctionAbi;
use super::described::{NativeAtomic, Needs};
use tinsel_translate::{Atomic, Way};

impl FunctionAbi<'_> {
    pub(super) fn choose_way(&self, atomic: &Atomic) -> Way {
        let names = self.translator.names;
        if i64::from(atomic.address_space) == names.PRIVATE {
            return Way::Plain;
        }
        let is_it = |native: &&NativeAtomic| {
            native.operations.contains(&atomic.opcode)
                && native.spaces.contains(&atomic.address_space)
                && native.types.contains(&atomic.ty)
        };
        let is_native = self.described.atomics.iter().filter(is_it).any(|native| self.allows(native, atomic));
        if is_native { Way::Native } else { Way::Loop }
    }

    fn allows(&self, native: &NativeAtomic, atomic: &Atomic) -> bool {
        let says = |kind| atomic.metadata.get(kind).is_some();
        // Older producers say it of all the float atomics in a function.
        let is_float = matches!(native.needs, Needs::Coarse);
        if atomic.is_demanded
            || is_float && self.ir.attributes.get("amdgpu-unsafe-fp-atomics") == Some("true")
        {
            return true;
        }
        let is_own = says("amdgpu.no.remote.memory");
        let is_within_device = !matches!(atomic.scope, "" | "one-as");
        let is_coarse = says("amdgpu.no.fine.grained.memory")
            || self.chip.holds(self.translator.names.HAS_FINE_ATOMICS) && (is_own || is_within_device);
        let suits_memory = match native.needs {
            Needs::Nothing => true,
            Needs::Near => is_own || is_coarse,
            Needs::Coarse => is_coarse,
        };
        suits_memory && (!native.flushes || self.flushes || says("amdgpu.ignore.denormal.mode"))
    }

    /// Whether `atomic` may reach private memory through a flat address, where one of 64 bits is dropped.
    pub(super) fn may_miss_scratch(&self, atomic: &Atomic) -> bool {
        let names = self.translator.names;
        let excluded = || self.translator.module.integers(atomic.metadata.get("noalias.addrspace")?);
        let has_private =
            |range: &[i64]| matches!(*range, [first, end] if (first..end).contains(&names.PRIVATE));
        i64::from(atomic.address_space) == names.FLAT
            && atomic.ty.bits() == 64
            && !atomic.is_demanded
            && !excluded().is_some_and(|ranges| ranges.chunks(2).any(has_private))
    }
}

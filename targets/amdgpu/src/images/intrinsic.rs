//! What the name and the operands of an image intrinsic say.

use smallvec::SmallVec;
use tinsel_engine::mir::{Operand, Reg};

/// A kind of image.
pub struct Shape {
    name: &'static str,
    /// How many coordinates place a texel, and how many of them have gradients.
    coordinates: usize,
    axes: usize,
    /// Whether the last coordinate picks a layer.
    pub has_layers: bool,
}

const fn shape(name: &'static str, coordinates: usize, axes: usize, has_layers: bool) -> Shape {
    Shape { name, coordinates, axes, has_layers }
}

/// In the order of their numbers in the `dim` operand.
const SHAPES: [Shape; 8] = [
    shape("1d", 1, 1, false),
    shape("2d", 2, 2, false),
    shape("3d", 3, 3, false),
    shape("cube", 3, 2, true),
    shape("1darray", 2, 1, true),
    shape("2darray", 3, 2, true),
    shape("2dmsaa", 3, 2, false),
    shape("2darraymsaa", 4, 2, true),
];

/// The parts of a name such as `sample.c.lz.2d`.
pub struct Name<'n> {
    pub operation: &'n str,
    words: SmallVec<[&'n str; 6]>,
    /// The number of the shape.
    pub dim: usize,
}

impl<'n> Name<'n> {
    /// Takes apart what follows `llvm.amdgcn.image.`.
    pub fn parse(name: &'n str) -> Option<Self> {
        let (operation, shape) = name.rsplit_once('.')?;
        let dim = SHAPES.iter().position(|known| known.name == shape)?;
        Some(Name { operation, words: operation.split('.').collect(), dim })
    }

    pub fn shape(&self) -> &'static Shape {
        &SHAPES[self.dim]
    }

    #[inline]
    pub fn has(&self, word: &str) -> bool {
        self.words.contains(&word)
    }

    /// Whether it gives one channel of four texels, in place of the channels of one.
    pub fn gathers(&self) -> bool {
        self.has("gather4") || self.has("msaa")
    }

    fn has_sampler(&self) -> bool {
        ["sample", "gather4", "getlod"].iter().any(|word| self.has(word))
    }

    /// The positions of the immediates among `count` inputs.
    pub fn immediates(&self, count: usize) -> impl Iterator<Item = usize> {
        let dmask = (!self.has("atomic")).then(|| self.has("store").into());
        dmask.into_iter().chain(count.saturating_sub(2 + usize::from(self.has_sampler()))..count)
    }

    /// What assembly may call the operation: newer chips have other names for two atomics.
    pub fn mnemonics(&self, suffix: &str) -> [String; 2] {
        let own = format!("image_{}{suffix}", self.operation.replace('.', "_")).replace("_get", "_get_");
        let newer = own.replace("fmin", "min_flt").replace("fmax", "max_flt");
        [own, newer]
    }
}

/// The inputs of an intrinsic. After LLVM's legalizer, those that were packed into others are gone from the lists.
pub struct Inputs {
    pub data: Vec<Reg>,
    pub dmask: Option<i64>,
    /// The offsets, the bias and the depth to compare with.
    pub extras: Vec<Reg>,
    pub bias: Option<Reg>,
    /// Those across, then those down.
    pub gradients: Vec<Reg>,
    /// With the level, if there is one.
    pub coordinates: Vec<Reg>,
    pub resource: Reg,
    /// With whether coordinates count texels.
    pub sampler: Option<(Reg, bool)>,
    /// Bit 0 asks whether the texel was resident, and bit 1 whether its level was.
    pub failures: i64,
    pub policy: i64,
    /// What LLVM's legalizer adds: bit 0 says that coordinates are halves, and bit 1 that gradients are.
    pub packing: Option<i64>,
}

struct Cursor<'o>(&'o [Operand]);

impl Cursor<'_> {
    fn number(&mut self) -> Option<i64> {
        match self.0.split_off_first()? {
            &Operand::Imm(value) => Some(value),
            _ => None,
        }
    }

    fn register(&mut self) -> Option<Reg> {
        self.0.split_off_first()?.reg()
    }

    fn registers(&mut self, count: usize, has_gaps: bool) -> Option<Vec<Reg>> {
        let regs: Vec<_> = self.0.split_off(..count)?.iter().filter_map(|operand| operand.reg()).collect();
        (has_gaps || regs.len() == count).then_some(regs)
    }
}

impl Inputs {
    /// Reads the `operands` after the name, unless they are not those of that intrinsic.
    pub fn read(name: &Name, operands: &[Operand], is_packed: bool) -> Option<Inputs> {
        let (mut cursor, shape) = (Cursor(operands), name.shape());
        let count = |words: &[&str]| words.iter().filter(|word| name.has(word)).count();
        let data = cursor.registers(count(&["store", "atomic", "cmpswap"]), is_packed)?;
        let dmask = if name.has("atomic") { None } else { Some(cursor.number()? & 15) };
        let extras = cursor.registers(count(&["o", "b", "c"]), is_packed)?;
        let coordinates = if name.has("getresinfo") { 1 } else { shape.coordinates };
        let inputs = Inputs {
            data,
            dmask,
            bias: extras.get(count(&["o"])).copied().filter(|_| name.has("b")),
            extras,
            gradients: cursor.registers(2 * shape.axes * count(&["d", "cd"]), is_packed)?,
            coordinates: cursor.registers(coordinates + count(&["l", "cl", "mip"]), is_packed)?,
            resource: cursor.register()?,
            sampler: match name.has_sampler() {
                false => None,
                true => Some((cursor.register()?, cursor.number()? != 0)),
            },
            failures: cursor.number().filter(|failures| (0..4).contains(failures))?,
            policy: cursor.number()?,
            packing: if is_packed { Some(cursor.number()?) } else { None },
        };
        cursor.0.is_empty().then_some(inputs)
    }
}

//! Resolves instructions and their operands.

use crate::description::{Description, Record, RecordId};
use crate::diagnostics::{Diagnostic, Fallible};
use crate::resolve::{Resolved, check_unique};
use crate::term::{Kind, Name, Term};
use rustc_hash::FxHashMap;
use std::rc::Rc;
use tinsel_tables::*;

/// What rules need to know of an instruction.
pub struct InstructionInfo {
    pub record: RecordId,
    /// The record's name, which rules use.
    pub name: Name,
    pub opcode: Opcode,
    pub kind: OpcodeKind,
    pub traits: Traits,
    pub cost: i64,
    /// The conditions that a chip must meet to have it.
    pub guards: Vec<Expr>,
    /// How many of `operands` are results.
    pub results: usize,
    pub operands: Vec<Operand>,
}

#[derive(Clone)]
pub struct Operand {
    pub name: Name,
    pub kind: OperandKind,
    /// The `Operand` record, unless a plain type stands for it.
    pub record: Option<RecordId>,
    pub default: Option<Term>,
    pub fallback: Option<Ty>,
}

impl InstructionInfo {
    pub fn inputs(&self) -> &[Operand] {
        &self.operands[self.results..]
    }

    pub fn touches_memory(&self) -> bool {
        self.traits.intersects(Traits::MAY_LOAD | Traits::MAY_STORE)
    }

    /// The declaration of operand `index` in an instance with so many `results`.
    pub fn operand(&self, index: usize, results: usize) -> &Operand {
        let declared =
            if index < results { index.min(self.results - 1) } else { index - results + self.results };
        &self.operands[declared.min(self.operands.len() - 1)]
    }
}

const MAX_OPERANDS: usize = 128;

/// Stands in for the operands of an instruction with a mistake.
const NO_OPERANDS: Signature =
    Signature { results: 0, operands: Vec::new(), implicit_defs: Vec::new(), implicit_uses: Vec::new() };

impl Resolved {
    /// The id of `signature`, which is added to the tables unless it is among the `known`.
    pub fn signature_id(
        &mut self,
        known: &mut FxHashMap<Signature, SignatureId>,
        signature: Signature,
    ) -> SignatureId {
        *known.entry(signature).or_insert_with_key(|signature| {
            self.tables.signatures.push(signature.clone().into());
            SignatureId(self.tables.signatures.len() as u16 - 1)
        })
    }

    pub fn instructions(&mut self, d: &Description) {
        let mut records: Vec<_> = d.records_of("Instruction").collect();
        let fixed: FxHashMap<_, _> = op::NAMES.iter().copied().zip(0..).collect();
        records.sort_by_cached_key(|(_, record)| fixed.get(&*record.name).copied().unwrap_or(usize::MAX));
        let has =
            |index: usize| records.get(index).is_some_and(|(_, record)| *record.name == *op::NAMES[index]);
        let missing = (0..op::NAMES.len()).find(|&index| !has(index));
        if let Some(index) = missing.filter(|_| d.broken.is_empty()) {
            let error = Diagnostic::new(
                None,
                format!("the description lacks the instruction `{}`", op::NAMES[index]),
            );
            d.reporter.report(error.help("start it with `include \"generic/generic.tin\";`"));
        }
        let mut signatures = FxHashMap::default();
        for &(id, record) in &records {
            let opcode = Opcode(self.instructions.len() as u16);
            self.ids.insert(id, Export::Opcode(opcode));
            let (info, row) = self.instruction(d, id, opcode, &mut signatures).ok().unzip();
            self.instructions.push(info.map(Rc::new));
            let row = row.unwrap_or_else(|| OpcodeInfo {
                name: record.name.to_string().into(),
                kind: OpcodeKind::Target,
                traits: Traits::empty(),
                divergence: Divergence::Inherited,
                signature: self.signature_id(&mut signatures, NO_OPERANDS),
                flags: InstFlags::empty(),
                guard: None,
                stem: None,
            });
            self.tables.opcodes.push(row);
        }
        let names = self.tables.opcodes.iter().map(|row| &*row.name);
        check_unique(d, "instructions", records.iter().map(|(_, record)| *record).zip(names));
    }

    fn instruction(
        &mut self,
        d: &Description,
        id: RecordId,
        opcode: Opcode,
        signatures: &mut FxHashMap<Signature, SignatureId>,
    ) -> Fallible<(InstructionInfo, OpcodeInfo)> {
        static FIELDS: std::sync::LazyLock<Vec<(String, Traits)>> = std::sync::LazyLock::new(|| {
            Traits::all().iter_names().map(|(name, bit)| (name.to_lowercase(), bit)).collect()
        });
        let record = &d[id];
        let families = [
            ("Intrinsic", OpcodeKind::Intrinsic),
            ("Generic", OpcodeKind::Generic),
            ("Pseudo", OpcodeKind::Pseudo),
        ];
        let kind = families
            .into_iter()
            .find(|(class, _)| record.is_a(class))
            .map_or(OpcodeKind::Target, |(_, kind)| kind);
        let mut traits = Traits::empty();
        for (field, bit) in FIELDS.iter() {
            traits.set(*bit, d.flag(record, field)?);
        }
        let divergence = match (d.flag(record, "divergent")?, d.flag(record, "uniform")?) {
            (true, true) => {
                return d.error(record.span, "an instruction cannot be both `divergent` and `uniform`");
            }
            (true, false) => Divergence::Always,
            (false, true) => Divergence::Never,
            (false, false) => Divergence::Inherited,
        };
        let mut flags = InstFlags::empty();
        for term in d.list(record, "flags")? {
            let word = d.text(term)?;
            flags |= InstFlags::named(&word)
                .map_or_else(|| d.unknown(term.span(), "flag", &word, InstFlags::WORDS), Ok)?;
        }
        let (mut operands, mut variables) = (Vec::new(), Vec::new());
        self.operands(d, d.field(record, "outs")?, &mut operands, &mut variables)?;
        let results = operands.len();
        self.operands(d, d.field(record, "ins")?, &mut operands, &mut variables)?;
        let inputs = operands.len() - results;
        let needs = [
            (Traits::VARIADIC_RESULTS, results >= 1, "`variadic_results` needs a result"),
            (Traits::VARIADIC_INPUTS, inputs >= 1, "`variadic_inputs` needs an input"),
            (Traits::COMMUTATIVE, inputs >= 2, "`commutative` needs two inputs"),
        ];
        if let Some((_, _, message)) = needs.into_iter().find(|&(bit, met, _)| traits.contains(bit) && !met) {
            return d.error(record.span, message);
        }
        let (guards, cost) = (self.guards(d, record)?, d.number(record, "cost", -1_000_000..=1_000_000)?);
        let guard = self.guard(d, guards.clone())?;
        let info = InstructionInfo {
            record: id,
            name: record.name.clone(),
            opcode,
            kind,
            traits,
            cost,
            guards,
            results,
            operands,
        };
        let signature = self.signature(d, record, &info)?;
        let signature = self.signature_id(signatures, signature);
        let name = d.string(record, "name")?;
        let stem = self.stem(d, &info, &name)?;
        Ok((info, OpcodeInfo { name: name.into(), kind, traits, divergence, signature, flags, guard, stem }))
    }

    /// Lists the instruction under the `Stem` that is its last operand, if it has one.
    fn stem(&mut self, d: &Description, info: &InstructionInfo, name: &str) -> Fallible<Option<u8>> {
        let kind = info.inputs().last().and_then(|last| last.record).map(|kind| &d[kind]);
        let Some(kind) = kind.filter(|kind| kind.is_a("Stem")) else { return Ok(None) };
        if !name.starts_with(&*kind.name) {
            return d.error(
                d[info.record].span,
                format!("its name must start with that of its stem, `{}`", kind.name),
            );
        }
        let stems = &mut self.tables.stems;
        let index = stems.iter().rposition(|stem| *stem.name == *kind.name).unwrap_or(stems.len());
        if index == stems.len() {
            d.check_size(index + 1, u8::MAX.into(), "stems", kind.span)?;
            let words = d.list(kind, "words")?.iter().map(|word| Ok(d.text(word)?.to_uppercase()));
            stems.push(Stem {
                name: kind.name.to_string(),
                words: words.collect::<Fallible<Vec<_>>>()?.into(),
                opcodes: Lazy::default(),
            });
        }
        stems[index].opcodes.get_mut().push(info.opcode);
        Ok(Some(index as u8))
    }

    fn operands(
        &mut self,
        d: &Description,
        term: &Term,
        all: &mut Vec<Operand>,
        variables: &mut Vec<RecordId>,
    ) -> Fallible<()> {
        let (kind, name) = match term.kind() {
            Kind::List(each) => {
                return each.iter().try_for_each(|term| self.operands(d, term, all, variables));
            }
            Kind::Qualified(kind, name) if let Kind::Variable(name) = name.kind() => (kind, name.clone()),
            _ => return d.expected("an operand, as in `s32:$name`", term),
        };
        d.check_size(all.len() + 1, MAX_OPERANDS, "operands", term.span())?;
        if all.iter().any(|other| other.name == name) {
            return d.error(term.span(), format!("two operands are called `${name}`"));
        }
        if let Some(ty) = d.as_type(kind) {
            all.push(Operand {
                name,
                kind: OperandKind::Typed(ty),
                record: None,
                default: None,
                fallback: None,
            });
            return Ok(());
        }
        let id = d.record(kind, "Operand")?;
        if let Some(known) = self.operand_kinds.get(&id) {
            all.push(Operand { name, ..known.clone() });
            return Ok(());
        }
        let (record, mut fallback) = (&d[id], None);
        let is_set = |field| record.field(field).filter(|term| !term.is_unset());
        let kind = if record.is_a("RegisterOperand") {
            OperandKind::Register {
                bank: self.bank(d, d.field(record, "bank")?)?,
                ty: d.known_type(d.field(record, "ty")?)?,
                class: is_set("within").map(|class| self.class(d, class)).transpose()?,
                immediate: d.flag(record, "immediate")?,
                folds: d.flag(record, "immediate")? && !d.flag(record, "only_by_rules")?,
            }
        } else if record.is_a("Immediate") {
            let min = d.int(d.field(record, "min")?)?;
            let max = d.number(record, "max", min..=i64::MAX)?;
            is_set("default").map(|_| d.number(record, "default", min..=max)).transpose()?;
            OperandKind::Immediate { min, max }
        } else if record.is_a("TypeVariable") {
            fallback = d.optional_type(record, "fallback")?;
            variables.extend((!variables.contains(&id)).then_some(id));
            OperandKind::Variable(variables.iter().take_while(|&&other| other != id).count() as u8)
        } else {
            let plain = [
                ("ConstantOperand", OperandKind::Constant),
                ("PredicateOperand", OperandKind::Predicate),
                ("BlockOperand", OperandKind::Block),
                ("AnyOperand", OperandKind::Any),
            ];
            match plain
                .into_iter()
                .find(|(base, _)| *record.name == **base || record.bases.iter().any(|name| **name == **base))
            {
                Some((_, kind)) => kind,
                None => {
                    return d
                        .error(kind.span(), "an operand must derive from one of the kinds in the prelude");
                }
            }
        };
        let operand = Operand { name, kind, record: Some(id), default: is_set("default").cloned(), fallback };
        // Each instruction numbers its own type variables.
        if !matches!(kind, OperandKind::Variable(_)) {
            self.operand_kinds.insert(id, operand.clone());
        }
        all.push(operand);
        Ok(())
    }

    fn signature(&self, d: &Description, record: &Record, info: &InstructionInfo) -> Fallible<Signature> {
        let position = |term: &Term, what: &str, among: std::ops::Range<usize>| {
            let Kind::Variable(name) = term.kind() else { return d.expected("the name of an operand", term) };
            let names = info.operands[among.clone()].iter().map(|operand| format!("${}", operand.name));
            let found = among.clone().find(|&index| info.operands[index].name == *name);
            found.map_or_else(|| d.unknown(term.span(), what, &format!("${name}"), names), Ok)
        };
        let plain = |operand: &Operand| OperandInfo {
            name: operand.name.to_string().into(),
            kind: operand.kind,
            tied_to: None,
            early_clobber: false,
        };
        let mut operands: Vec<_> = info.operands.iter().map(plain).collect();
        for pair in d.list(record, "tied")? {
            let (result, input) = match pair.kind() {
                Kind::List(both) if both.len() == 2 => (&both[0], &both[1]),
                _ => return d.expected("a result and an input, as in `[$dst, $old]`", pair),
            };
            let input = position(input, "input", info.results..operands.len())?;
            operands[input].tied_to = Some(position(result, "result", 0..info.results)? as u8);
        }
        for result in d.list(record, "early_clobber")? {
            operands[position(result, "result", 0..info.results)?].early_clobber = true;
        }
        let registers =
            |field| d.list(record, field)?.iter().map(|term| self.register(d, term)).collect::<Fallible<_>>();
        Ok(Signature {
            results: info.results as u8,
            operands,
            implicit_defs: registers("defs")?,
            implicit_uses: registers("uses")?,
        })
    }
}

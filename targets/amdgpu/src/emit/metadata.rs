//! What HSA's runtime is told about each kernel.

use super::descriptor::{Program, Quantity};
use super::document::{Map, Value};
use super::identity::Identity;
use super::symbols;
use crate::groups;
use serde::Deserialize;
use std::borrow::Cow;
use tinsel_engine::ir::{Function, Metadata, Module, Type};

/// By number.
const ADDRESS_SPACES: [&str; 6] = ["generic", "global", "region", "local", "constant", "private"];
const LOCAL: u32 = 3;
const PRINTF_FORMATS: &str = "llvm.printf.fmts";

/// `HiddenArgument` of `rules/amdgpu/output.tin`.
#[derive(Deserialize)]
pub struct Hidden {
    kind: String,
    offset: u64,
    size: u64,
    unless: String,
    only: Need,
}

#[derive(Deserialize)]
enum Need {
    Always,
    Printing,
    DynamicLds,
    Queue,
}

pub fn of<'c>(
    programs: &[Program<'c>],
    identity: &'c Identity,
    module: Option<&'c Module<'c>>,
    hidden: &'c [Hidden],
) -> Value<'c> {
    let mut root = Map::default();
    // A kernel's state shows an array of unknown size only by an alignment above 1.
    let mut globals = module.iter().flat_map(|module| module.globals());
    let has_open_bytes = globals.any(|it| it.symbol.address_space == LOCAL && it.size == 0 && it.align <= 1);
    let kernels = programs.iter().filter(|it| it.is_kernel).map(|program| {
        let mut kernel = resources(program, identity);
        if let Some((module, function)) = module.zip(program.ir) {
            Source { module, function, program, identity, has_open_bytes }.describe(&mut kernel, hidden);
        }
        kernel.into()
    });
    root.set("amdhsa.kernels", kernels.collect::<Vec<Value>>());
    let formats = module
        .iter()
        .flat_map(|module| module.named_metadata(PRINTF_FORMATS).iter().filter_map(|it| module.tuple(it)));
    let formats: Vec<Value> =
        formats.filter_map(|node| Some(text(node.into_iter().next()?)?.into())).collect();
    root.set_some("amdhsa.printf", Some(formats).filter(|it| !it.is_empty()));
    root.set("amdhsa.target", &*identity.target);
    root.set("amdhsa.version", numbers([1, if identity.version < 5 { 1 } else { 2 }]));
    root.into()
}

fn text(metadata: Metadata<'_>) -> Option<Cow<'_, str>> {
    if let Metadata::String(text) = metadata { Some(text) } else { None }
}

fn numbers<'c>(all: impl IntoIterator<Item = i64>) -> Vec<Value<'c>> {
    all.into_iter().map(|number| Value::Number(number as u64)).collect()
}

fn resources<'c>(program: &Program<'c>, identity: &Identity) -> Map<'c> {
    let (mut kernel, code, has_later_fields) = (Map::default(), program.code, identity.version >= 5);
    kernel.set(".name", &*code.name);
    kernel.set(".symbol", symbols::descriptor_name(&code.name));
    for (key, quantity) in [
        (".group_segment_fixed_size", Quantity::LdsBytes),
        (".private_segment_fixed_size", Quantity::ScratchBytes),
        (".kernarg_segment_size", Quantity::ArgumentBytes),
        (".sgpr_count", Quantity::Sgprs),
        (".vgpr_count", Quantity::Vgprs),
    ] {
        kernel.set(key, program.get(quantity));
    }
    kernel.set(".kernarg_segment_align", program.segment.align);
    kernel.set(".sgpr_spill_count", code.usage.spilled_sgprs as u64);
    kernel.set(".vgpr_spill_count", code.usage.spilled_vgprs as u64);
    kernel.set(".wavefront_size", code.start.lanes as u64);
    let largest = program.ir.and_then(groups::sizes).map_or(groups::LARGEST, |sizes| sizes.1);
    kernel.set(".max_flat_workgroup_size", largest as u64);
    kernel.set_some(".agpr_count", code.start.has_agprs.then_some(program.total.counts.agprs as u64));
    kernel.set_some(".uses_dynamic_stack", has_later_fields.then_some(program.total.has_dynamic_stack));
    let has_choice = has_later_fields && program.facts.has_paired_units;
    kernel.set_some(".workgroup_processor_mode", has_choice.then_some(u64::from(code.start.pairs_units)));
    kernel
}

/// A kernel's IR.
struct Source<'p, 'c> {
    module: &'c Module<'c>,
    function: &'c Function<'c>,
    program: &'p Program<'c>,
    identity: &'c Identity,
    /// Whether the module has an array in LDS of unknown size and no alignment.
    has_open_bytes: bool,
}

impl<'c> Source<'_, 'c> {
    fn attached(&self, kind: &str) -> Option<Vec<Metadata<'c>>> {
        self.module.tuple(self.function.symbol.metadata.get(kind)?)
    }

    /// The variable through which other kernels enqueue this one.
    fn runtime_handle(&self) -> Option<Cow<'c, str>> {
        let [Metadata::Other(value)] = self.attached("associated")?[..] else { return None };
        let start = self.module.offset_of(value);
        Some(self.module.mentions(start..start + value.len(), b'@').next()?.0)
    }

    fn describe(&self, kernel: &mut Map<'c>, hidden: &'c [Hidden]) {
        let (module, attributes) = (self.module, &self.function.attributes);
        if let Some([major, minor, ..]) =
            module.named_metadata("opencl.ocl.version").first().and_then(|it| module.integers(it)).as_deref()
        {
            kernel.set(".language", "OpenCL C");
            kernel.set(".language_version", numbers([*major, *minor]));
        }
        for (key, kind) in [
            (".reqd_workgroup_size", "reqd_work_group_size"),
            (".workgroup_size_hint", "work_group_size_hint"),
        ] {
            let sizes = self.function.symbol.metadata.get(kind).and_then(|it| module.integers(it));
            kernel.set_some(key, sizes.filter(|it| it.len() == 3).map(numbers));
        }
        kernel.set_some(".vec_type_hint", self.attached("vec_type_hint").and_then(|it| hinted_type(&it)));
        let limits = attributes.get("amdgpu-max-num-workgroups").into_iter().flat_map(|it| it.split(','));
        for (key, limit) in [".max_num_workgroups_x", ".max_num_workgroups_y", ".max_num_workgroups_z"]
            .into_iter()
            .zip(limits)
        {
            kernel.set_some(
                key,
                limit.trim().parse::<u64>().ok().filter(|it| (1..u32::MAX.into()).contains(it)),
            );
        }
        kernel.set_some(".device_enqueue_symbol", self.runtime_handle());
        let kinds = [("device-init", "init"), ("device-fini", "fini")];
        kernel.set_some(".kind", kinds.iter().find(|it| attributes.has(it.0)).map(|it| it.1));
        let is_uniform = self.identity.version >= 5
            && matches!(attributes.get("uniform-work-group-size"), Some("true" | ""));
        kernel.set_some(".uniform_work_group_size", is_uniform.then_some(1));

        let mut arguments = self.explicit_arguments();
        if let Some(start) = self.program.segment.hidden {
            let placed =
                |(kind, offset, size): (&'c str, u64, u64)| Value::from(argument(kind, start + offset, size));
            arguments.extend(
                self.hidden_arguments(hidden, self.program.segment.bytes - start).into_iter().map(placed),
            );
        }
        kernel.set(".args", arguments);
    }

    fn explicit_arguments(&self) -> Vec<Value<'c>> {
        let lists = ["name", "type", "base_type", "access_qual", "type_qual"]
            .map(|it| self.attached(&format!("kernel_arg_{it}")));
        let all = self.function.parameters.iter().zip(&self.program.segment.explicit).enumerate();
        let described = all.map(|(index, (parameter, place))| {
            let [name, type_name, base_type, access, qualifiers] = lists
                .each_ref()
                .map(|list| text(list.as_ref()?.get(index)?.clone()).filter(|it| !it.is_empty()));
            let (attributes, qualifiers) = (&parameter.attributes, qualifiers.unwrap_or_default());
            let is_qualified = |word| qualifiers.split(' ').any(|it| it == word);
            let space = if let (&Type::Pointer(space), false) = (&parameter.ty, attributes.has("byref")) {
                Some(space)
            } else {
                None
            };
            let kind = match (base_type.as_deref().unwrap_or(""), space) {
                _ if is_qualified("pipe") => "pipe",
                ("sampler_t", _) => "sampler",
                ("queue_t", _) => "queue",
                (name, _)
                    if name.ends_with("_t")
                        && ["image1d", "image2d", "image3d"].iter().any(|it| name.starts_with(it)) =>
                {
                    "image"
                }
                (_, Some(LOCAL)) => "dynamic_shared_pointer",
                (_, Some(_)) => "global_buffer",
                (_, None) => "by_value",
            };
            let mut entry = argument(kind, place.offset, place.size);
            let is_numbered = parameter.name.bytes().all(|it| it.is_ascii_digit());
            entry.set_some(".name", name.or((!is_numbered).then(|| parameter.name.clone())));
            entry.set_some(".type_name", type_name);
            entry.set_some(
                ".access",
                access.filter(|it| ["read_only", "write_only", "read_write"].contains(&&**it)),
            );
            entry.set_some(
                ".pointee_align",
                (space == Some(LOCAL)).then(|| attributes.number("align").unwrap_or(1)),
            );
            let space = space.filter(|_| matches!(kind, "global_buffer" | "dynamic_shared_pointer"));
            entry.set_some(".address_space", space.and_then(|it| ADDRESS_SPACES.get(it as usize).copied()));
            if matches!(parameter.ty, Type::Pointer(_)) && attributes.has("noalias") {
                let only_reads = attributes.has("readonly") || attributes.has("readnone");
                entry.set_some(
                    ".actual_access",
                    only_reads.then_some("read_only").or(attributes.has("writeonly").then_some("write_only")),
                );
            }
            for (key, word) in [
                (".is_const", "const"),
                (".is_restrict", "restrict"),
                (".is_volatile", "volatile"),
                (".is_pipe", "pipe"),
            ] {
                entry.set_some(key, is_qualified(word).then_some(true));
            }
            entry.into()
        });
        described.collect()
    }

    /// The kind, offset and size of each, within `bytes`.
    fn hidden_arguments(&self, all: &'c [Hidden], bytes: u64) -> Vec<(&'c str, u64, u64)> {
        let takes_lds = |it: &tinsel_engine::ir::Parameter| it.ty == Type::Pointer(LOCAL);
        let is_needed = |hidden: &&Hidden| match hidden.only {
            Need::Always => hidden.unless.is_empty() || !self.function.attributes.has(&hidden.unless),
            Need::Printing => !self.module.named_metadata(PRINTF_FORMATS).is_empty(),
            Need::DynamicLds => {
                self.program.code.start.has_dynamic_lds
                    || self.has_open_bytes
                    || self.function.parameters.iter().any(takes_lds)
            }
            Need::Queue => self.program.get(Quantity::QueuePointer) != 0,
        };
        let needed = all.iter().filter(is_needed).map(|it| (&*it.kind, it.offset, it.size));
        if self.identity.version >= 5 {
            return needed.collect();
        }
        // Version 4 has seven places of eight bytes, each for the first of some kinds that is needed.
        const PLACES: [&[&str]; 7] = [
            &["hidden_global_offset_x"],
            &["hidden_global_offset_y"],
            &["hidden_global_offset_z"],
            &["hidden_printf_buffer", "hidden_hostcall_buffer"],
            &["hidden_default_queue"],
            &["hidden_completion_action"],
            &["hidden_multigrid_sync_arg"],
        ];
        let kind =
            |kinds: &[&str]| needed.clone().find(|it| kinds.contains(&it.0)).map_or("hidden_none", |it| it.0);
        PLACES.into_iter().zip(0..bytes / 8).map(|(kinds, place)| (kind(kinds), 8 * place, 8)).collect()
    }
}

fn argument(kind: &str, offset: u64, size: u64) -> Map<'_> {
    let mut entry = Map::default();
    entry.set(".offset", offset);
    entry.set(".size", size);
    entry.set(".value_kind", kind);
    entry
}

/// OpenCL's name for the type of a `vec_type_hint`, which is a value of it and whether it is signed.
fn hinted_type(hint: &[Metadata]) -> Option<String> {
    let [Metadata::Other(value), is_signed] = hint else { return None };
    let ty = Type::at_start_of(value)?;
    let (lanes, element) = if let Type::Vector(lanes, element) = &ty {
        (lanes.to_string(), &**element)
    } else {
        (String::new(), &ty)
    };
    let sign = if matches!(element, Type::Int(_)) && is_signed.integer() == Some(0) { "u" } else { "" };
    let name = match element {
        Type::Int(bits) if ![8, 16, 32, 64].contains(bits) => &format!("i{bits}"),
        Type::Int(8) => "char",
        Type::Int(16) => "short",
        Type::Int(32) => "int",
        Type::Int(64) => "long",
        Type::Half => "half",
        Type::Float => "float",
        Type::Double => "double",
        _ => "unknown",
    };
    Some(format!("{sign}{name}{lanes}"))
}

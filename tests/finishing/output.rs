//! Assembly, objects and code objects.

use crate::common::compile;
use crate::llc::{STACK, check_stack, llc, tool};
use crate::programs::{
    PRELOAD, SAXPY, SHARING, WORDS, arithmetic, assembly, file, kernel, options_for, programs,
};
use crate::run_on;
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};
use tinsel::run::CodeObject;
use tinsel::{FileType, Options};

const CHIPS: [&str; 9] =
    ["gfx803", "gfx900", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1150", "gfx1201"];
const NAMES: [&str; 5] = ["a b", "größe", "核", "v1", "say \\22no\\22: #"];

#[test]
fn pairs_give_the_results_of_single_instructions() {
    let word = |index: u32| {
        if index.is_multiple_of(2) { index.wrapping_mul(0x9e37_79b9) } else { (1.0 / index as f32).to_bits() }
    };
    let words: Vec<u32> = (0..32 * WORDS as u32).map(word).collect();
    for (seed, chip) in (0..24).zip(["gfx1100", "gfx1201"].into_iter().cycle()) {
        let (program, singly) = (arithmetic(seed), format!("{chip}-vopd"));
        assert!(assembly(&program, chip).contains(" :: ") && !assembly(&program, &singly).contains(" :: "));
        let [paired, single] =
            [chip, &singly].map(|chip| run_on(&file(&program, chip, FileType::CodeObject), 32, &words));
        assert!(paired == single, "{chip}, seed {seed}");
    }
}

#[test]
fn branches_go_further_than_their_offsets_reach() {
    let step =
        |i: u32| format!("%m{i} = mul i32 %x{i}, %x{i}\n%x{} = xor i32 %m{i}, {}\n", i + 1, 1001 + 2 * i);
    let (steps, lanes) = (9000, 4);
    let program = kernel(&format!(
        "%at = getelementptr i32, ptr addrspace(1) %words, i32 %id
         %skips = icmp eq i32 %id, 0
         br i1 %skips, label %end, label %loop
         loop:
         %round = phi i32 [0, %entry], [%next, %loop]
         %x0 = phi i32 [%id, %entry], [%y, %loop]
         {}%y = add i32 %x{steps}, %x0
         %next = add i32 %round, 1
         %again = icmp ult i32 %next, %id
         br i1 %again, label %loop, label %end
         end:
         %result = phi i32 [7, %entry], [%y, %loop]
         store i32 %result, ptr addrspace(1) %at",
        (0..steps).map(step).collect::<String>()
    ));
    let round =
        |start: u32, _| (0..steps).fold(start, |x, i| x.wrapping_mul(x) ^ (1001 + 2 * i)).wrapping_add(start);
    let wanted: Vec<u32> = (0..lanes).map(|id| if id == 0 { 7 } else { (0..id).fold(id, round) }).collect();
    for chip in ["gfx900", "gfx1100"] {
        let output =
            compile(&program, &Options { verify_each: false, ..options_for(chip, FileType::CodeObject) });
        assert!(output.resources[0].code_bytes > 1 << 17);
        assert_eq!(run_on(&output.into_bytes(), lanes, &[0; 4]), wanted, "{chip}");
    }
}

#[test]
fn only_a_linked_object_needs_every_symbol() {
    let program = kernel("call void @elsewhere()") + "declare void @elsewhere()\n";
    let error = tinsel::code_object(&program, "gfx1100").unwrap_err().to_string();
    assert!(error.contains("`@elsewhere`: it is undefined"), "{error}");
    let bytes = file(&program, "gfx1100", FileType::Object);
    assert!(object::File::parse(&*bytes).unwrap().symbol_by_name("elsewhere").unwrap().is_undefined());
}

fn named(name: &str) -> String {
    SHARING.replace("@main", &format!("@\"{name}\"")).replace("@total", &format!("@\"{name}.total\""))
}

#[test]
fn names_stay_as_they_are() {
    for name in NAMES {
        let object = CodeObject::load(&tinsel::code_object(&named(name), "gfx1100").unwrap()).unwrap();
        assert_eq!(object.kernels()[0].name, name.replace("\\22", "\""));
    }
}

#[test]
fn preloaded_arguments_arrive_with_new_and_old_firmware() {
    use tinsel::run::{Argument, CodeObject, Dispatch, runner};
    let check = |object: &[u8]| {
        let mut bytes = 1..;
        let values = [1, 2, 8, 4, 8, 16, 4].map(|size| Argument::Value(bytes.by_ref().take(size).collect()));
        let mut arguments: Vec<_> = [Argument::Buffer(vec![0; 43])].into_iter().chain(values).collect();
        let dispatch = Dispatch::new("main", [1; 3], [1; 3]);
        let outcome = runner().run(&CodeObject::load(object).unwrap(), &dispatch, &mut arguments).unwrap();
        assert_eq!(arguments[0].bytes(), (1..=43).collect::<Vec<u8>>());
        outcome.instructions
    };
    for (chip, words) in [("gfx942", 10), ("gfx950", 10), ("gfx90a", 7), ("gfx942-kernarg-preload", 0)] {
        let mut object = file(PRELOAD, chip, FileType::CodeObject);
        let parsed = object::File::parse(&*object).unwrap();
        let descriptor = parsed.symbols().find(|it| it.name() == Ok("main.kd")).unwrap();
        let section = parsed.section_by_index(descriptor.section_index().unwrap()).unwrap();
        let length =
            (section.file_range().unwrap().0 + descriptor.address() - section.address()) as usize + 58;
        assert_eq!(object[length], words, "{chip}");
        let steps = check(&object);
        // Old firmware knows nothing of the field.
        object[length] = 0;
        assert_eq!(check(&object) > steps, words > 0, "{chip}");
    }
}

#[test]
fn hidden_parameters_are_the_runtimes_to_fill_in() {
    use tinsel::run::{Argument, Dispatch, runner};
    let hidden = "inreg \"amdgpu-hidden-argument\"";
    let program = |attributes: &str, body: &str| {
        format!(
            "target triple = \"amdgcn-amd-amdhsa\"
             define amdgpu_kernel void @main(ptr addrspace(1) inreg %out, i32 inreg %n, i32 {hidden} %x, i32 {hidden} %y,
                 i32 {hidden} %z, i16 {hidden} %size) \"amdgpu-no-dispatch-ptr\" \"amdgpu-no-queue-ptr\" {attributes} {{
               {body}
               %wide = zext i16 %size to i32
               %a = insertelement <4 x i32> poison, i32 %n, i32 0
               %b = insertelement <4 x i32> %a, i32 %x, i32 1
               %c = insertelement <4 x i32> %b, i32 %wide, i32 2
               %d = insertelement <4 x i32> %c, i32 %height, i32 3
               store <4 x i32> %d, ptr addrspace(1) %out
               ret void\n}}\n"
        )
    };
    let by_pointer = "%all = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
        %at = getelementptr i32, ptr addrspace(4) %all, i32 1
        %height = load i32, ptr addrspace(4) %at";
    let programs =
        [program("", by_pointer), program("\"amdgpu-no-implicitarg-ptr\"", "%height = add i32 %y, 0")];
    for (program, chip) in programs.iter().flat_map(|it| [(it, "gfx942"), (it, "gfx1100")]) {
        let object = CodeObject::load(&file(program, chip, FileType::CodeObject)).unwrap();
        let mut arguments = [Argument::Buffer(vec![0; 16]), Argument::Value(vec![9, 0, 0, 0])];
        runner().run(&object, &Dispatch::new("main", [3, 2, 1], [5, 1, 1]), &mut arguments).unwrap();
        assert_eq!(arguments[0].bytes(), [9, 3, 5, 2].map(u32::to_le_bytes).as_flattened(), "{chip}");
    }
    let error =
        tinsel::code_object(&programs[0].replace("%size)", "%size, i32 %late)"), "gfx942").unwrap_err();
    assert!(error.to_string().contains("put the hidden ones last"), "{error}");
}

#[test]
fn split_groups_have_no_lds() {
    let error = tinsel::compile(SHARING, &options_for("gfx942+tgsplit", FileType::Object)).err().unwrap();
    assert!(error.to_string().contains("with `tgsplit` a group gets none"), "{error}");
    assert!(assembly(SAXPY, "gfx942+tgsplit").contains(".amdhsa_tg_split 1\n"));
}

#[test]
fn m0_lets_a_flat_access_reach_all_lds() {
    for (chip, pointer, moves) in
        [("gfx700", "ptr", 1), ("gfx803", "ptr", 1), ("gfx803", "ptr addrspace(1)", 0), ("gfx900", "ptr", 0)]
    {
        let program = format!(
            "define void @f({pointer} %p, {pointer} %q) {{
               %x = load i32, {pointer} %p\nstore i32 %x, {pointer} %q\nret void\n}}\n"
        );
        let text = assembly(&program, chip);
        let before = &text[..text.find("flat_load").unwrap()];
        let counts = [before, &text].map(|part| part.matches("s_mov_b32 m0, -1\n").count());
        assert_eq!(counts, [moves; 2], "{text}");
    }
}

#[test]
fn resources_are_reported() {
    let large = SHARING.replace("[64 x i32]", "[4096 x i32]");
    let output = compile(&large, &options_for("gfx900", FileType::Assembly));
    let (resources, text) = (output.resources[0].clone(), String::from_utf8(output.into_bytes()).unwrap());
    // Four groups of one wave fill the LDS of four SIMDs.
    assert_eq!(
        (&*resources.name, resources.lds_bytes, resources.occupancy, resources.scratch_bytes),
        ("main", 16384, Some(1), 0)
    );
    assert!(text.contains("; LDS: 16384 bytes a group\n; Occupancy: 1 waves a SIMD\n"), "{text}");
    assert!(text.contains(&format!(".amdhsa_next_free_vgpr {}\n", resources.vector_registers)));
    let bytes = file(&large, "gfx900", FileType::Object);
    assert_eq!(
        object::File::parse(&*bytes).unwrap().symbol_by_name("main").unwrap().size(),
        resources.code_bytes as u64
    );
    assert_eq!(compile(SAXPY, &options_for("gfx1100", FileType::Object)).resources[0].occupancy, Some(16));
}

#[test]
fn a_kernel_that_could_not_start_is_refused() {
    // The callee holds 160 words at once.
    let program = |kernel: &str, callee: &str| {
        format!(
            "define void @callee(ptr addrspace(1) %p) {callee} {{
               %x = load volatile <160 x i32>, ptr addrspace(1) %p\nstore volatile <160 x i32> %x, ptr addrspace(1) %p\nret void\n}}
             define amdgpu_kernel void @main(ptr addrspace(1) %p) {kernel} {{
               %x = load volatile <100 x i32>, ptr addrspace(1) %p\nstore volatile <100 x i32> %x, ptr addrspace(1) %p
               call void @callee(ptr addrspace(1) %p)\nret void\n}}\n"
        )
    };
    let [small, reversed] = ["1,256", "256,1"].map(|it| format!("\"amdgpu-flat-work-group-size\"=\"{it}\""));
    let (no_agprs, required) =
        ("\"amdgpu-agpr-alloc\"=\"0\"", "!reqd_work_group_size !{i32 8, i32 8, i32 1}");
    // The most vector registers with which it starts, and whether it keeps to those.
    for (chip, kernel, callee, most, starts) in [
        ("gfx942", no_agprs, "", 128, false),
        ("gfx942", no_agprs, no_agprs, 128, true),
        ("gfx942", "", "", 128, true),
        ("gfx900", "", &small, 64, false),
        ("gfx900", &small, &small, 256, true),
        ("gfx900", required, &small, 256, true),
        ("gfx900", &reversed, "", 64, true),
        ("gfx1030+cumode,+wavefrontsize64", "", &small, 64, false),
    ] {
        let program = program(kernel, callee);
        match tinsel::compile(&program, &options_for(chip, FileType::CodeObject)) {
            Ok(output) => {
                let used = &output.resources[1];
                assert!(
                    starts && used.vector_registers + used.accumulators <= most,
                    "{chip} {kernel}: {used:?}"
                );
            }
            Err(error) => {
                let limit = format!("1024 work-items can start with at most {most}:");
                assert!(!starts && error.to_string().contains(&limit), "{chip} {kernel}: {error}");
                assert_eq!(error.place(&program).unwrap().0, 6);
            }
        }
    }
}

#[test]
fn metadata_follows_attributes() {
    let globals =
        "@bytes = external addrspace(3) global [0 x i8], align 1\n@handle = addrspace(1) global i64 0\n";
    for (stated, body, key, is_there) in [
        ("", "store i8 0, ptr addrspace(3) @bytes", "hidden_dynamic_lds_size", true),
        ("!associated !{ptr addrspace(1) @handle}", "", ".device_enqueue_symbol: handle", true),
        ("\"amdgpu-max-num-workgroups\"=\"0,2,0\"", "", ".max_num_workgroups_y: 2", true),
        ("\"amdgpu-max-num-workgroups\"=\"0,2,0\"", "", ".max_num_workgroups_x", false),
    ] {
        let program =
            format!("{globals}define amdgpu_kernel void @main() {stated} {{\n{body}\nret void\n}}\n");
        let text = assembly(&program, "gfx1100").replace(['"', '\''], "");
        assert_eq!(text.contains(key), is_there, "{key}: {text}");
    }
}

#[test]
fn only_hsa_has_a_global_offset_table() {
    let program =
        "@far = external addrspace(1) global i32\ndefine ptr addrspace(1) @f() { ret ptr addrspace(1) @far }";
    for (system, kinds) in [("amdhsa", [8, 9]), ("amdpal", [1, 2]), ("mesa3d", [1, 2])] {
        let triple = Some(format!("amdgcn-amd-{system}"));
        let bytes =
            compile(program, &Options { triple, ..options_for("gfx1100", FileType::Object) }).into_bytes();
        let file = object::File::parse(&*bytes).unwrap();
        let found: Vec<_> =
            file.section_by_name(".text").unwrap().relocations().map(|it| it.1.flags()).collect();
        assert_eq!(found, kinds.map(|r_type| object::RelocationFlags::Elf { r_type }), "{system}");
    }
}

#[test]
fn an_unreliable_format_is_avoided() {
    let program =
        "define float @f(i32 %x) {\n%y = call float @llvm.amdgcn.cvt.f32.fp8(i32 %x, i32 0)\nret float %y\n}";
    for (chip, wanted) in [("gfx942", "_sdwa v0, v0 src0_sel:BYTE_0"), ("gfx950", "_e32 v0, v0")] {
        assert!(assembly(program, chip).contains(&format!("v_cvt_f32_fp8{wanted}\n")), "{chip}");
    }
}

#[test]
fn exports_change_the_priority_where_they_must() {
    let shader = "define amdgpu_ps void @main(float %x) {
          call void @llvm.amdgcn.exp.f32(i32 0, i32 15, float %x, float %x, float %x, float %x, i1 true, i1 true)\nret void\n}
        declare void @llvm.amdgcn.exp.f32(i32, i32, float, float, float, float, i1, i1)";
    for (chip, wanted) in
        [("gfx1100", "exp s_endpgm"), ("gfx1150", "s_setprio exp s_setprio s_nop s_nop s_endpgm")]
    {
        let options = Options { triple: Some("amdgcn--".into()), ..options_for(chip, FileType::Assembly) };
        let text = String::from_utf8(compile(shader, &options).into_bytes()).unwrap();
        let code = text
            .lines()
            .filter_map(|line| line.strip_prefix('\t')?.split(' ').next())
            .filter(|it| !it.starts_with('.'));
        assert_eq!(code.collect::<Vec<_>>().join(" "), wanted);
    }
}

/// A line for each section that a loader reads, each relocation and each global symbol.
fn contents(bytes: &[u8]) -> Vec<String> {
    let (file, mut lines) = (object::File::parse(bytes).unwrap(), Vec::new());
    for section in file.sections().filter(|it| it.kind() != object::SectionKind::Metadata && it.size() > 0) {
        let name = section.name().unwrap();
        lines.push(format!("{name} {}", hex::encode(section.data().unwrap())));
        for (offset, relocation) in section.relocations() {
            let RelocationTarget::Symbol(index) = relocation.target() else {
                panic!("a relocation has a symbol")
            };
            // An assembler may name a local symbol by its section.
            let symbol = file.symbol_by_index(index).unwrap();
            let base = symbol
                .section_index()
                .map_or(symbol.name(), |it| file.section_by_index(it).unwrap().name())
                .unwrap();
            lines.push(format!(
                "{name}+{offset} {:?} {base}+{}",
                relocation.flags(),
                symbol.address() as i64 + relocation.addend()
            ));
        }
    }
    lines.extend(
        file.symbols()
            .filter(|it| it.is_global())
            .map(|it| format!("{:?}", (it.name(), it.address(), it.size(), it.flags()))),
    );
    lines.push(format!("{:?}", file.flags()));
    lines.sort();
    lines
}

#[test]
#[ignore = "needs LLVM 22"]
fn llvm_mc_makes_our_object_of_our_assembly() {
    let check = |program: &str, chip: &str, system: &str| {
        let triple = format!("amdgcn-amd-{system}");
        let [text, ours] = [FileType::Assembly, FileType::Object].map(|kind| {
            compile(program, &Options { triple: Some(triple.clone()), ..options_for(chip, kind) })
                .into_bytes()
        });
        let mut theirs = tool(
            &format!("llvm-mc-22 -triple={triple} -mcpu={chip} -mattr=-real-true16 -filetype=obj"),
            &text,
        );
        if system == "mesa3d" {
            // No directive reaches this bit of the header, which llvm-mc sets.
            let text = object::File::parse(&*theirs)
                .unwrap()
                .section_by_name(".text")
                .unwrap()
                .file_range()
                .unwrap()
                .0;
            theirs[text as usize + 55] &= 0x7f;
        }
        assert_eq!(contents(&ours), contents(&theirs), "{chip} {system}");
    };
    for chip in CHIPS {
        programs(chip).for_each(|program| check(&program, chip, "amdhsa"));
        ["amdpal", "mesa3d", "unknown"].into_iter().for_each(|system| check(SAXPY, chip, system));
    }
    // llvm-mc reads no escapes in the name of a kernel.
    NAMES
        .into_iter()
        .filter(|name| !name.contains('\\'))
        .for_each(|name| check(&named(name), "gfx1100", "amdhsa"));
    // The assembler knows the limits on pairs.
    (2..12)
        .zip(["gfx1100", "gfx1201"].into_iter().cycle())
        .for_each(|(seed, chip)| check(&arithmetic(seed), chip, "amdhsa"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn lld_links_our_objects() {
    for chip in CHIPS {
        check_stack(&tool("ld.lld-22 -shared -o -", &file(STACK, chip, FileType::Object)), chip);
    }
}

/// What an object tells the runtime or the driver, less what depends on its code.
fn records(object: &[u8], system: &str) -> Vec<String> {
    let mut text = String::from_utf8(tool("llvm-readelf-22 --file-header --notes", object)).unwrap();
    let file = object::File::parse(object).unwrap();
    if system == "amdhsa" {
        let listing = tool("llvm-objdump-22 -D --disassemble-symbols=main.kd", object);
        text += String::from_utf8(listing).unwrap().split_once(".amdhsa_kernel").unwrap().1;
    } else if let Some(section) = file.section_by_name(".AMDGPU.config") {
        let words: Vec<u32> =
            section.data().unwrap().as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        text.extend(words.chunks(2).map(|pair| format!("{}: {}\n", pair[0] / 4, pair[1])));
    }
    let varies =
        regex::Regex::new("gpr_count: |next_free|accum_offset|inst_pref|INST_PREF|ection header|NT_AMD")
            .unwrap();
    // The first register of resources starts with ten bits that count registers.
    let masked = |line: &str| {
        line.strip_prefix("11794:")
            .map_or(line.into(), |value| format!("{:#x}", value.trim().parse::<u32>().unwrap() >> 10))
    };
    text.lines().map(str::trim).filter(|line| !varies.is_match(line)).map(masked).collect()
}

#[test]
#[ignore = "needs LLVM 22"]
fn descriptors_and_metadata_are_those_of_llc() {
    let saxpy = SAXPY.replace("@saxpy", "@main");
    for (chip, version) in CHIPS.into_iter().zip([500, 600].into_iter().cycle()) {
        let flags = format!(
            "!llvm.module.flags = !{{!0}}\n!0 = !{{i32 1, !\"amdhsa_code_object_version\", i32 {version}}}\n"
        );
        for (program, system) in [
            (SHARING, "amdhsa"),
            (PRELOAD, "amdhsa"),
            (&saxpy, "amdhsa"),
            (&saxpy, "amdpal"),
            (&saxpy, "mesa3d"),
            (&saxpy, "unknown"),
        ] {
            let (program, triple) = (format!("{program}{flags}"), format!("amdgcn-amd-{system}"));
            let theirs = llc(chip, &format!("-mtriple={triple} -filetype=obj"), &program);
            let ours =
                compile(&program, &Options { triple: Some(triple), ..options_for(chip, FileType::Object) })
                    .into_bytes();
            assert_eq!(records(&ours, system), records(&theirs, system), "{chip} {system}");
        }
    }
}

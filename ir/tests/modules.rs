//! Reading modules.

use tinsel_ir::{DataLayout, Layout, Linkage, Metadata, Module, Type, Visibility};

const MODULE: &str = r#"
; комментарий with a { brace
source_filename = "a\22b.cl"
target datalayout = "e-p:64:64-p3:32:32-p5:32:32-i64:64-v96:128-A5"
target triple = "amdgcn-amd-amdhsa"
$table = comdat any
%outer = type { i8, %inner, [3 x i16] }
%inner = type { ptr addrspace(3), i64 }
@tile = internal addrspace(3) global %outer poison, align 16, !absolute_symbol !0
@table = protected unnamed_addr addrspace(4) constant [2 x <3 x float>] [<3 x float> splat (float 1.0), <3 x float> zeroinitializer], comdat, section "ro"
@"odd name" = external global [0 x i32]
@text = private constant [3 x i8] c"};\00"
@end = global ptr getelementptr inbounds (i8, ptr @text, i64 3)
@other = weak alias void (), ptr @helper

define hidden amdgpu_kernel void @main(ptr addrspace(1) noalias align 4 %out, i32 inreg, { i1, ptr } %pair) #0 !reqd_work_group_size !1 {
  %slot = alloca i32, i32 2, align 4, addrspace(5) ; %ghost = add }
  %2 = getelementptr inbounds nuw [4 x i8], ptr addrspace(1) %out, i64 0, i64 1
  br label %"next block"
"next block":
  %loaded = load volatile ptr addrspace(4), ptr addrspace(1) %2
  %cast = addrspacecast ptr addrspace(3) @tile to ptr addrspace(7)
  %called = tail call fastcc noundef align 4 ptr addrspace(4) asm "; } %fake = ", "=s"()
  %chosen = select i1 true, ptr addrspace(3) null, ptr addrspace(3) @tile
  %part = extractvalue %outer poison, 1, 0
  ret void
}
declare range(i32 0, 8) i32 @print(ptr, ...) nounwind
define fastcc void @helper() #0 "own"="1" { ret void }
attributes #0 = { nounwind memory(argmem: read) "target-cpu"="gfx1100" "bare" }
!llvm.module.flags = !{!2}
!0 = !{i32 64, i32 65}
!1 = !{i32 8, i32 4, i8 255}
!2 = !{i32 1, !"amdhsa_code_object_version", i32 600}
!3 = distinct !DISubprogram(name: "x)", flags: A | B)
"#;

fn with_both_line_ends(check: impl Fn(&Module)) {
    for text in [MODULE, &MODULE.replace('\n', "\r\n")] {
        check(&Module::parse(text).unwrap());
    }
}

#[test]
fn globals_have_sizes_and_linkage() {
    with_both_line_ends(|module| {
        assert_eq!(module.source_filename.as_deref(), Some("a\"b.cl"));
        assert_eq!(module.triple.as_deref(), Some("amdgcn-amd-amdhsa"));
        for (name, expected) in [
            ("tile", (32, 16, 3, false, true, Some(64))),
            ("table", (32, 16, 4, true, true, None)),
            ("odd name", (0, 4, 0, false, false, None)),
            ("text", (3, 1, 0, true, true, None)),
            ("end", (8, 8, 0, true, false, None)),
        ] {
            let global = module.global(name).unwrap();
            let (space, is_local) = (global.symbol.address_space, global.symbol.dso_local);
            let found = (
                global.size,
                global.align,
                space,
                global.is_initialized(),
                is_local,
                global.absolute_address(),
            );
            assert_eq!(found, expected, "{name}");
        }
        let alias = module.alias("other").unwrap();
        assert_eq!((alias.target, alias.symbol.linkage), ("@helper", Linkage::Weak));
        assert_eq!(module.field_offsets(&Type::Named("outer".into())), Some(vec![0, 8, 24]));
    });
}

#[test]
fn functions_have_attributes_and_metadata() {
    with_both_line_ends(|module| {
        let [main, print, helper] = module.functions() else { panic!("three functions") };
        assert_eq!(
            [main.convention, print.convention, helper.convention],
            ["amdgpu_kernel", "ccc", "fastcc"]
        );
        assert_eq!(main.symbol.visibility, Visibility::Hidden);
        assert_eq!(Vec::from_iter(main.parameters.iter().map(|p| &*p.name)), ["out", "0", "pair"]);
        assert_eq!(main.parameters[0].attributes.number("align"), Some(4));
        assert!(main.parameters[1].attributes.has("inreg") && print.is_variadic && print.body.is_none());
        let values = ["memory", "target-cpu", "bare", "own", "absent"].map(|key| helper.attributes.get(key));
        assert_eq!(values, [Some("argmem: read"), Some("gfx1100"), Some(""), Some("1"), None]);
        assert_eq!(
            module.integers(main.symbol.metadata.get("reqd_work_group_size").unwrap()),
            Some(vec![8, 4, -1])
        );
        assert_eq!(module.flag("amdhsa_code_object_version"), Some(Metadata::Int { value: 600, bits: 32 }));
    });
}

#[test]
fn bodies_give_their_names() {
    with_both_line_ends(|module| {
        let names = module.names_in(module.function("main").unwrap());
        let spaces = ["out", "slot", "2", "loaded", "cast", "called", "chosen", "part"]
            .map(|n| names.address_space(n));
        assert_eq!(spaces, [1, 5, 1, 4, 7, 4, 3, 3].map(Some));
        assert_eq!(
            ["0", "ghost", "fake", "1"].map(|name| names.has_value(name)),
            [true, false, false, false]
        );
        assert_eq!(["1", "next block", "slot"].map(|name| names.has_block(name)), [true, true, false]);
    });
}

#[test]
fn layouts_follow_the_data_layout() {
    let mut module = Module::parse("@g = global ptr addrspace(3) null").unwrap();
    module.assume_data_layout(DataLayout::parse("p3:32:32-i64:64").unwrap()).unwrap();
    assert_eq!(module.global("g").unwrap().size, 4);
    for (ty, size, align) in [
        ("i1", 1, 1),
        ("i24", 4, 4),
        ("i128", 16, 8),
        ("<3 x i16>", 8, 8),
        ("<9 x i1>", 2, 2),
        ("<{ i8, i32 }>", 5, 1),
        ("[3 x { double, half }]", 48, 8),
        ("{}", 0, 1),
    ] {
        assert_eq!(module.layout_of(&Type::at_start_of(ty).unwrap()), Some(Layout { size, align }), "{ty}");
    }
}

#[test]
fn mistakes_have_their_place() {
    for (text, message) in [
        ("  define void @f() {\n  ret void", "10:20: this '{' is never closed"),
        ("\n  @g = global i32", "11:18: expected a value"),
        ("@g = global i0 0", "10:13: this number is out of range"),
        ("@g = global i8 0, align 3", "10:25: an alignment must be a power of two"),
        ("@g = global %t poison", "10:1: '%t' is not defined"),
        ("%t = type { %t }", "10:1: this nests more than 128 levels deep, or contains itself"),
        ("declare void @f()\ndeclare void @f()", "11:1: '@f' is defined twice"),
        ("target datalayout = \"i8:7\"", "10:21: 'i8:7' is not a valid part of a data layout"),
        (
            "@g = global [9999999999 x [9999999999 x i8]] poison",
            "10:1: the type of '@g' has no size, or one too large for 64 bits",
        ),
        ("é", "10:1: expected a definition or a declaration"),
    ] {
        assert_eq!(Module::parse_embedded(text, 10).unwrap_err().to_string(), message);
    }
    assert!(Module::parse(&format!("@g = global {}", "[1 x ".repeat(100_000))).is_err());
}

#[test]
fn no_cut_or_dropped_character_panics() {
    let mut refused = 0;
    for (at, character) in MODULE.char_indices() {
        for text in [&MODULE[..at], &[&MODULE[..at], &MODULE[at + character.len_utf8()..]].concat()] {
            let Ok(module) = Module::parse(text) else {
                refused += 1;
                continue;
            };
            for function in module.functions() {
                let names = module.names_in(function);
                assert!(names.has_value("part") || names.address_space("part").is_none());
            }
        }
    }
    assert!(refused > MODULE.len() / 2);
}

//! Verifies rules with the hooks of the built-in targets, in surroundings that those hooks can tell apart.

use tinsel_engine::ir::Module;
use tinsel_engine::mir::Yaml;
use tinsel_engine::tables::{Rule, Tables};
use tinsel_engine::{Engine, Hook, Setting};
use tinsel_verify::{Edit, Effort, Report, Scene, Verifier};

/// Checks each form of a rule in `tables` for which `wanted` holds.
/// `progress` is told how many are done, and of how many.
pub fn verify(
    tables: &Tables,
    effort: Effort,
    wanted: impl Fn(&Rule) -> bool,
    progress: impl Fn(usize, usize) + Sync,
) -> Report {
    let engine = &Engine::with_available_hooks(tables, &builtin_hooks());
    Verifier { engine, scenes: &scenes(tables), effort, edit: None }.run(wanted, progress)
}

/// Checks one changed form. It counts as proved if it does only what the original did.
pub fn verify_edit(tables: &Tables, effort: Effort, edit: Edit) -> Report {
    let engine = &Engine::with_available_hooks(tables, &builtin_hooks());
    let verifier = Verifier { engine, scenes: &scenes(tables), effort, edit: Some(edit) };
    verifier.run(|rule| std::ptr::eq(rule, edit.edited), |_, _| {})
}

fn builtin_hooks() -> Vec<Hook> {
    [tinsel_amdgpu::hooks(), tinsel_aarch64::hooks()].concat()
}

/// A kernel with a local symbol, and a single row of work-items.
const KERNEL: &str = r#"
@g = dso_local addrspace(1) global i32 0
declare !reqd_work_group_size !0 void @f()
!0 = !{i32 256, i32 1, i32 1}
"#;
/// A function whose caller decides about denormals, with a symbol of another code object.
const CALLEE: &str = r#"
@g = external addrspace(1) global i32
declare void @f() #0
attributes #0 = { "denormal-fp-math-f32"="dynamic" }
"#;
/// A function with a variable in LDS.
const SHARING: &str = r#"
@g = addrspace(3) global i32 poison, !absolute_symbol !0
declare void @f()
!0 = !{i32 64, i32 65}
"#;
/// The registers in which a function is handed its inputs.
const INPUTS: [(&str, &str); 11] = [
    ("dispatchPtr", "$sgpr0_sgpr1"),
    ("queuePtr", "$sgpr2_sgpr3"),
    ("kernargSegmentPtr", "$sgpr4_sgpr5"),
    ("dispatchID", "$sgpr6_sgpr7"),
    ("implicitArgPtr", "$sgpr8_sgpr9"),
    ("workGroupIDX", "$sgpr12"),
    ("workGroupIDY", "$sgpr13"),
    ("workGroupIDZ", "$sgpr14"),
    ("workItemIDX", "$vgpr0"),
    ("workItemIDY", "$vgpr1"),
    ("workItemIDZ", "$vgpr2"),
];

/// Each of AMDGPU's settings alone, and then surroundings in which each of its hooks gives each kind of answer.
fn scenes(tables: &Tables) -> Vec<Scene<'static>> {
    let settings = tinsel_amdgpu::settings(tables);
    let mut inputs = Yaml::default();
    for (name, register) in INPUTS {
        let mut input = Yaml::default();
        input.set("reg", register);
        inputs.insert(name, input);
    }
    let within = |text: &'static str, setting: &Setting| {
        let mut info = Yaml::Map(vec![("argumentInfo".into(), inputs.clone())]);
        info.set("isEntryFunction", text == KERNEL);
        let module = Module::parse(text).expect("these modules are well formed");
        Scene { setting: Setting { info, ..setting.clone() }, module: Some(module) }
    };
    let alone = settings.iter().map(|setting| Scene { setting: setting.clone(), module: None });
    let called = settings.iter().map(|setting| within(CALLEE, setting));
    alone.chain(called).chain([KERNEL, SHARING].map(|text| within(text, &settings[0]))).collect()
}

//! Times the commands other than compiling IR to an object, each on a small input and on a large one.
//!
//! `cargo bench --bench tools -- WORD...` takes only the rows that have one of the words in their name.

mod common;

use common::shapes::SHAPES;
use common::{CHIP, Outcome, ROOT, Request, compile, measure, output, scratch, tinsel, written};
use lsp_server::{Message, Notification};
use serde_json::{Value, json};
use std::fs;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitCode, Stdio};
use std::time::Instant;

const RUNS: usize = 3;
const AMDGPU: &str = "rules/amdgpu/amdgpu.tin";
const TOY: &str = "examples/build-script/rules/toy.tin";
/// With so many more intrinsics, AMDGPU's description has ten times its instructions and its text.
const INTRINSICS: usize = 26_000;

/// Gives the wall time in seconds, for the small input or the large one.
type Timing = fn(bool) -> Outcome<f64>;

const ROWS: [(&str, &str, Timing); 12] = [
    ("`compile -filetype=obj`", "100 and 200,000 instructions", |large| emit(large, "-filetype=obj")),
    ("`compile -filetype=asm`", "The same", |large| emit(large, "-filetype=asm")),
    ("Reading and verifying MIR", "The same, after selection", |large| copy_mir(large, "-filetype=null")),
    ("The same, and writing that MIR", "The same", |large| copy_mir(large, "-filetype=asm")),
    ("`run`", "`saxpy` on 1,024 and 4,194,304 items", simulate),
    ("`check`", "The toy target and AMDGPU", |large| on_rules("check", large, &[])),
    ("`check`, as a description grows", "AMDGPU, and ten times that", check_larger),
    ("`verify --quick`", "The toy target, and AMDGPU's `select/integer.tin`", |large| {
        on_rules("verify", large, &["--quick", "--only", if large { "select/integer.tin:" } else { "" }])
    }),
    ("`lsp`, from opening a file to its mistakes", "The toy target and AMDGPU", |large| {
        Editor::start(large)?.open()
    }),
    ("`lsp`, from an edit to its mistakes", "The same", |large| Editor::opened(large)?.edit()),
    ("`lsp`, hover", "The same", |large| Editor::opened(large)?.ask("textDocument/hover")),
    ("`lsp`, completion", "The same", |large| Editor::opened(large)?.ask("textDocument/completion")),
];

fn main() -> ExitCode {
    common::main(run)
}

fn run(request: Request) -> Outcome<()> {
    let mut table = "| What | Inputs | Small | Large |\n|---|---|---|---|\n".to_owned();
    for (name, inputs, time) in ROWS.into_iter().filter(|(name, ..)| request.wants(name)) {
        table +=
            &format!("| {name} | {inputs} | {:.1} ms | {:.0} ms |\n", time(false)? * 1e3, time(true)? * 1e3);
    }
    request.show("tools", &table)
}

fn shipped(path: &str) -> PathBuf {
    Path::new(ROOT).join(path)
}

fn wall(command: &Command) -> Outcome<f64> {
    let first = measure(command, 1)?.wall;
    Ok(if first > 1.0 { first } else { first.min(measure(command, RUNS)?.wall) })
}

fn program(is_large: bool) -> Outcome<PathBuf> {
    if is_large {
        written("program.ll", &SHAPES[0].module(200_000, true))
    } else {
        Ok(shipped("examples/kernels/edges.ll"))
    }
}

fn emit(is_large: bool, file_type: &str) -> Outcome<f64> {
    wall(compile(&program(is_large)?, CHIP, 1).arg(file_type))
}

fn copy_mir(is_large: bool, file_type: &str) -> Outcome<f64> {
    let mir = scratch("program.mir");
    output(compile(&program(is_large)?, CHIP, 1).args(["-stop-after=instruction-select", "-o"]).arg(&mir))?;
    wall(compile(&mir, CHIP, 1).args(["-run-pass=none", file_type]))
}

fn simulate(is_large: bool) -> Outcome<f64> {
    let (object, items) = (scratch("saxpy.hsaco"), if is_large { 1 << 22 } else { 1 << 10 });
    output(
        compile(&shipped("examples/kernels/saxpy.ll"), CHIP, 1).args(["-filetype=hsaco", "-o"]).arg(&object),
    )?;
    let (input, result) = (written("numbers.bin", &"1234".repeat(items))?, scratch("result.bin"));
    let mut run = tinsel();
    run.arg("run").arg(object).args([
        "--kernel=saxpy",
        "--group-size=256",
        &format!("--groups={}", items / 256),
    ]);
    run.arg(format!("--arg=in:{}", input.display()));
    run.arg(format!("--arg=inout:{}:{}", input.display(), result.display()));
    wall(run.args(["--arg=f32:0.5", &format!("--arg=u32:{items}")]))
}

fn on_rules(command: &str, is_large: bool, options: &[&str]) -> Outcome<f64> {
    wall(tinsel().arg(command).arg(shipped(if is_large { AMDGPU } else { TOY })).args(options))
}

/// Each intrinsic has an instruction with its own semantics, and three rules. One in eight has a rule on `G_SUB` too.
fn check_larger(is_large: bool) -> Outcome<f64> {
    let mut text = "include \"amdgpu/amdgpu.tin\";\n".to_owned();
    for i in 0..if is_large { INTRINSICS } else { 0 } {
        let mask = 1000 + i;
        text += &format!(
            "def V_SCRAMBLE_{i}_e64 : Int2<(G_MUL (G_XOR $src0, {mask}), (G_ADD $src1, (G_LSHR $src0, {})))> {{\n  \
               encoded = false;\n}}\n\
             defm int_amdgcn_scramble_{i} : OnWords<\"scramble.n{i}\", V_SCRAMBLE_{i}_e64, 2>;\n",
            1 + i % 31
        );
        if i % 8 == 0 {
            text += &format!(
                "let priority = 1 in select (G_SUB:vgpr:s32 $a, {mask}) => (V_SCRAMBLE_{i}_e64 $a, $a);\n"
            );
        }
    }
    wall(tinsel().arg("check").arg(written("larger.tin", &text)?))
}

/// The language server, and the file that it is shown.
struct Editor {
    server: Child,
    answers: BufReader<ChildStdout>,
    file: PathBuf,
}

impl Editor {
    fn start(is_large: bool) -> Outcome<Editor> {
        let mut server = tinsel().arg("lsp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let answers = BufReader::new(server.stdout.take().ok_or("the server has no output")?);
        let file = shipped(if is_large { "rules/amdgpu/select/integer.tin" } else { TOY });
        let mut editor = Editor { server, answers, file };
        editor.exchange(lsp_server::Request::new(
            0.into(),
            "initialize".into(),
            json!({ "capabilities": {} }),
        ))?;
        editor.send(Notification::new("initialized".into(), json!({})))?;
        Ok(editor)
    }

    fn opened(is_large: bool) -> Outcome<Editor> {
        let mut editor = Editor::start(is_large)?;
        editor.open().map(|_| editor)
    }

    fn send(&mut self, message: impl Into<Message>) -> Outcome<()> {
        Ok(message.into().write(self.server.stdin.as_mut().ok_or("the server has no input")?)?)
    }

    /// How long the server takes to say something after `message`.
    fn exchange(&mut self, message: impl Into<Message>) -> Outcome<f64> {
        let start = Instant::now();
        self.send(message)?;
        Message::read(&mut self.answers)?.ok_or("the server has ended")?;
        Ok(start.elapsed().as_secs_f64())
    }

    fn document(&self, version: i32) -> Value {
        json!({ "uri": format!("file://{}", self.file.display()), "version": version, "languageId": "tinsel" })
    }

    fn open(&mut self) -> Outcome<f64> {
        let mut document = self.document(1);
        document["text"] = fs::read_to_string(&self.file)?.into();
        self.exchange(Notification::new("textDocument/didOpen".into(), json!({ "textDocument": document })))
    }

    fn edit(&mut self) -> Outcome<f64> {
        let changes = json!([{ "text": fs::read_to_string(&self.file)? + "\n" }]);
        let params = json!({ "textDocument": self.document(2), "contentChanges": changes });
        self.exchange(Notification::new("textDocument/didChange".into(), params))
    }

    /// Asks about the first generic opcode in the file.
    fn ask(&mut self, method: &str) -> Outcome<f64> {
        let text = fs::read_to_string(&self.file)?;
        let found = text.lines().enumerate().find_map(|(line, text)| Some((line, text.find("(G_")? + 3)));
        let (line, character) = found.ok_or("the file has no pattern")?;
        let params =
            json!({ "textDocument": self.document(1), "position": { "line": line, "character": character } });
        self.exchange(lsp_server::Request::new(1.into(), method.into(), params))
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

use super::client::{Client, position};
use super::folder;
use lsp_server::Message;
use serde_json::{Value, json};
use std::path::Path;
use tempfile::TempDir;

const ROOT: &str = r#"include "generic/generic.tin";
include "parts/rules.tin";

def Toy : Target<["toy"]>;
def toy1 : Chip<[]>;
def r : RegisterFile<"r", 16, 32>;
def gpr32 : RegisterClass<32, [Runs<r>]>;
def gpr : Bank<[gpr32]>;
def R : RegisterOperand<gpr, s32>;

// Two inputs, <b>one</b> result.
class Two<code meaning> : Instruction<[R:$dst], [R:$a, R:$b]> { semantics = meaning; int size = 4; int bits = size * 8; }
multiclass Sizes<code op> {
  def _short : Two<(op $a, $b)>;
  def _long : Two<(op $a, $b)> { size = 8; }
}
defm ADD : Sizes<G_ADD>;
foreach n in [1, 2] { def SUB # n : Two<(G_SUB $a, $b)>; }

const LIMIT = 1 << 4; // The most.
// Doubles.
fn twice(LIMIT) = LIMIT * 2;
extern fn is_nice(value: Reg) -> bool;
pattern Plain -> [value] { $x => [$x]; }
"#;

const RULES: &str = "parts/rules.tin";
const RULES_TEXT: &str = "/* 🎄é */ select (G_ADD:s32 Plain:$a, $b) if is_nice($b) => (ADD_long $a, $b);\r
foreach i in [1] { select (G_SUB:s32 $a, const:$b) if $b < twice(LIMIT) + log2(4) => (SUB # i $a, $b); }\r
";

/// A description, with a part of it open and the root not.
fn toy() -> (Client, TempDir) {
    let folder = folder(&[("other.tin", "def Other;"), ("toy.tin", ROOT), (RULES, RULES_TEXT)]);
    let mut client = Client::start(folder.path());
    client.open(RULES);
    (client, folder)
}

const NONE: [&str; 0] = [];

#[test]
fn mistakes_follow_unsaved_text() {
    let (mut client, _folder) = toy();
    assert_eq!(client.mistakes(), NONE);
    client.edit(RULES, "ADD_long", "ADD_lung");
    // They come without a request too.
    let Message::Notification(news) = client.receive() else { panic!("expected diagnostics") };
    assert_eq!(news.params["version"], client.document(RULES)["version"]);
    assert!(news.params["diagnostics"][0]["message"].as_str().unwrap().contains("did you mean `ADD_long`"));
    assert_eq!(client.mistakes(), ["parts/rules.tin: ADD_lung"]);
    client.close(RULES);
    assert_eq!(client.mistakes(), NONE);
}

#[test]
fn mistakes_go_to_their_own_file() {
    let (mut client, folder) = toy();
    client.close(RULES);
    client.open("toy.tin");
    client.edit("toy.tin", "fn is_nice", "fn is_kind");
    assert_eq!(client.mistakes(), ["parts/rules.tin: is_nice($b)"]);
    std::fs::write(folder.path().join(RULES), RULES_TEXT.replace("is_nice", "is_kind")).unwrap();
    client.notify("textDocument/didSave", json!({ "textDocument": client.document("toy.tin") }));
    assert_eq!(client.mistakes(), NONE);
}

#[test]
fn a_part_keeps_its_root_while_that_is_unreadable() {
    let (mut client, _folder) = toy();
    client.open("toy.tin");
    assert_eq!(client.mistakes(), NONE);
    client.edit("toy.tin", "def Toy", "/* def Toy");
    assert_eq!(client.mistakes(), ["toy.tin: /*"]);
    client.edit("toy.tin", "/* def Toy", "def Toy");
    assert_eq!(client.mistakes(), NONE);
}

#[test]
fn a_new_file_finds_its_root_once_included() {
    let (mut client, folder) = toy();
    std::fs::write(folder.path().join("new.tin"), "const MORE = LIMIT + 1;").unwrap();
    client.open("new.tin");
    client.open("toy.tin");
    assert_ne!(client.mistakes(), NONE);
    client.edit("toy.tin", "def Toy", "include \"new.tin\"; def Toy");
    assert_eq!(client.mistakes(), NONE);
    assert!(client.hover("new.tin", "MO‸RE").contains("// = 17"));
}

#[test]
fn finds_definitions_also_among_mistakes() {
    let (mut client, _folder) = toy();
    client.open("toy.tin");
    for is_broken in [false, true] {
        if is_broken {
            client.edit("toy.tin", "def toy1", "def : : ; def X : Missing; def toy1");
            client.edit(RULES, "if is_nice", "if if is_nice");
            assert_eq!(client.mistakes().len(), 3);
        }
        for (file, marked, expected) in [
            (RULES, "‸ADD_long", "toy.tin: ADD"),
            (RULES, "Plain‸", "toy.tin: Plain"),
            (RULES, "is_‸nice", "toy.tin: is_nice"),
            (RULES, "tw‸ice", "toy.tin: twice"),
            (RULES, "LI‸MIT", "toy.tin: const LIMIT = 1 << 4;"),
            (RULES, "S‸UB # i", "toy.tin: SUB # n"),
            (RULES, "# ‸i", "parts/rules.tin: i"),
            ("toy.tin", "= LI‸MIT * 2", "toy.tin: LIMIT"),
            ("toy.tin", "[g‸pr32]", "toy.tin: gpr32"),
            ("toy.tin", ": T‸wo", "toy.tin: Two"),
            ("toy.tin", ": S‸izes", "toy.tin: Sizes"),
            ("toy.tin", "parts/r‸ules", "parts/rules.tin: "),
        ] {
            assert_eq!(client.definitions(file, marked), [expected], "{marked}");
        }
        for (marked, expected) in [("G_‸ADD", "generic/opcodes.tin: G_ADD"), ("Ch‸ip", "prelude.tin: Chip")]
        {
            assert!(client.definitions("toy.tin", marked)[0].ends_with(expected), "{marked}");
        }
        assert_eq!(client.definitions(RULES, "$‸a"), NONE);
    }
}

#[test]
fn hover_shows_records_and_text() {
    let (mut client, _folder) = toy();
    client.open("toy.tin");
    for (file, marked, expected) in [
        (
            RULES,
            "ADD_l‸ong",
            &["def ADD_long : Instruction, Two {", "  bits = 64;", "semantics = (G_ADD $a, $b);"][..],
        ),
        (RULES, "tw‸ice", &["```tin\nfn twice(LIMIT) = LIMIT * 2;\n```\n\nDoubles."]),
        (RULES, "LI‸MIT", &["const LIMIT = 1 << 4;\n// = 16", "The most."]),
        (RULES, "lo‸g2", &["fn log2(int) -> int"]),
        ("toy.tin", ": T‸wo", &["class Two<code meaning>", "Two inputs, \\<b>one"]),
        ("toy.tin", "defm A‸DD", &["def ADD_long", "And 1 more", "ADD_short"]),
    ] {
        let hover = client.hover(file, marked);
        assert!(expected.iter().all(|part| hover.contains(part)), "{marked}:\n{hover}");
    }
    let range = &client.ask("hover", RULES, "Pl‸ain")["range"];
    assert_eq!(
        *range,
        json!({ "start": position(RULES_TEXT, "‸Plain"), "end": position(RULES_TEXT, "Plain‸") })
    );
}

#[test]
fn completes_in_a_half_written_rule() {
    let (mut client, _folder) = toy();
    client.edit(RULES, "(SUB # i $a, $b);", "(AD");
    let found = client.ask("completion", RULES, "(AD‸ }");
    let labels: Vec<_> = found.as_array().unwrap().iter().map(|it| it["label"].as_str().unwrap()).collect();
    for word in
        ["ADD_short", "SUB2", "G_ADD", "Sizes", "twice", "i", "legalize", "log2", "zext", "s32", "int"]
    {
        assert_eq!(labels.iter().filter(|label| **label == word).count(), 1, "{word}");
    }
    assert!(!labels.contains(&"Other") && !labels.contains(&"meaning"));
    assert_eq!(client.ask("completion", RULES, "🎄‸"), json!([]));
}

#[test]
fn formats_a_buffer() {
    let (mut client, _folder) = toy();
    let params =
        json!({ "textDocument": client.document(RULES), "options": { "tabSize": 8, "insertSpaces": true } });
    let edits = client.request("textDocument/formatting", params).unwrap();
    assert_eq!(edits[0]["newText"], RULES_TEXT.replace('\r', ""));
    assert_eq!(edits[0]["range"]["end"], json!({ "line": 2, "character": 0 }));
}

#[test]
fn a_stream_of_edits_is_compiled_a_few_times() {
    let (mut client, _folder) = toy();
    const EDITS: usize = 100;
    for step in 4..4 + EDITS {
        client.edit(RULES, &format!("log2({step})"), &format!("log2({})", step + 1));
        client.send("textDocument/hover", client.at(RULES, "lo‸g2"));
    }
    client.edit(RULES, "twice", "thrice");
    assert!(client.mistakes()[0].contains("thrice"));
    assert!(client.publications < EDITS / 4, "{}", client.publications);
}

#[test]
fn shipped_parts_are_analysed_through_their_root() {
    let mut client = Client::start(Path::new(tinsel_rules::DIR));
    let file = "amdgpu/select/memory.tin";
    client.open(file);
    client.open("generic/opcodes.tin");
    assert_eq!(client.mistakes(), NONE);
    assert_eq!(client.definitions(file, "G_‸LOAD"), ["generic/opcodes.tin: G_LOAD"]);
}

#[test]
fn answers_bad_messages_and_ends_in_order() {
    let (mut client, _folder) = toy();
    assert_eq!(client.request("textDocument/rename", json!({})), Err(-32601));
    assert_eq!(client.request("textDocument/hover", json!({ "position": 1 })), Err(-32602));
    client.notify("textDocument/didChange", json!(7));
    let far = json!({ "textDocument": client.document(RULES), "position": { "line": 99, "character": 99 } });
    assert_eq!(client.request("textDocument/hover", far.clone()), Ok(Value::Null));
    assert_eq!(client.request("shutdown", Value::Null), Ok(Value::Null));
    assert_eq!(client.request("textDocument/hover", far), Err(-32600));
    assert_eq!(client.exit(), Some(0));
    assert_eq!(toy().0.exit(), Some(1));
}

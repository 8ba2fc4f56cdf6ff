//! The formatter, on small cases and on the shipped descriptions.

use std::io;
use std::path::Path;
use tinsel_codegen::outline::{TokenKind, tokens};
use tinsel_codegen::{Disk, File, Files};
use tinsel_editor::format::{FormatError, format, rule_files};

fn formatted(text: &str) -> String {
    let once = format("test.tin", text).unwrap_or_else(|error| panic!("{error}\nin:\n{text}"));
    assert_eq!(format("test.tin", &once).unwrap(), once, "a second run changes it");
    once
}

#[test]
fn normalizes() {
    for (text, expected) in [
        ("", ""),
        ("\u{feff}\r\n\r\ndef\tA ;  \r\n\r\n\r\n\r\ndef B;", "def A;\n\ndef B;\n"),
        ("def A : C< 1 ,b=[ 2,3 ] >{x=f( 1 );}", "def A : C<1, b = [2, 3]> { x = f(1); }\n"),
        ("legalize G{<2 x s16>=>legal;}", "legalize G { <2 x s16> => legal; }\n"),
        ("pattern P->[a]{ }", "pattern P -> [a] {}\n"),
        ("const A=C<1>==B;", "const A = C<1>==B;\n"),
        (
            "if a{\ndef A;\n      }else{\n\t\t// why\ndef B;\n// end\n}",
            "if a {\n  def A;\n} else {\n  // why\n  def B;\n  // end\n}\n",
        ),
        ("    fn f(a) =\n          a\n    + 1;", "fn f(a) =\n      a\n  + 1;\n"),
        ("  class A\n    : B {\nint x;\n    }", "class A\n  : B {\n  int x;\n}\n"),
        ("const L = [\n1,\n2\n  ];", "const L = [\n  1,\n  2\n];\n"),
        ("def A    : X;\ndef Long  : Y;", "def A : X;\ndef Long : Y;\n"),
        ("def A    : X;\n\ndef Long : Y;", "def A : X;\n\ndef Long : Y;\n"),
        ("banks G {\na,b => x;\nc   => y;\n}", "banks G {\n  a, b => x;\n  c    => y;\n}\n"),
        ("banks G {\n\ta\t=> x;\n\tbb\t=> y;\n}", "banks G {\n  a   => x;\n  bb  => y;\n}\n"),
        ("/* é  \r\n\t日本 */ def A; // ü \t\r\n", "/* é\n\t日本 */ def A; // ü\n"),
    ] {
        assert_eq!(formatted(text), expected);
    }
}

#[test]
fn keeps() {
    for text in [
        "select (A (x), -1) => (B f(x), a - 1, a-1, a # b, l[0], <2 x s16>:$x);\n",
        "select (A -{ 1 }) if $a< 1 && b <= 2 && c >> 1 >= 0 => (B [0]);\n",
        "const A = C< <2 x s16>>;\n",
        "const S = \"a  ,b // \\\" {\";\n",
        "def A    : X if F   { a = 1; }   // one\ndef Long : Y if Far { a = 22; }  // two\n                                 // more\n",
        "def A    : X<1,\n  2>;\n// between\ndef Long : Y;\n",
        "fn f(a) =\n  if a { 1 }\n  else {\n    2\n  };\n",
        "select (A $x)\n  if c => {\n  (B $x)\n}\n",
        "let a = 1 in\ndef A;\nlet a = 1 in\n  def B;\n",
    ] {
        assert_eq!(formatted(text), text);
    }
}

#[test]
fn refuses_syntax_errors() {
    for text in ["def A : ;", "if a {", "}", "/* open", "const A = \"open;", &"(".repeat(100_000)] {
        assert!(matches!(format("test.tin", text), Err(FormatError::Syntax(_))), "{text}");
    }
}

/// `text` with other space wherever it means nothing, and with each token on its old line once formatted.
fn disturbed(text: &str, seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut result, mut end, mut previous) = (String::new(), 0, "");
    for token in tokens(text) {
        let space = &text[end..token.start];
        let is_free = ["(", "[", "{", ",", ";", "=>"].contains(&previous)
            || [")", "]", "}", ",", ";", "=>"].contains(&token.text);
        let breaks = space.matches('\n').count();
        for _ in 0..if breaks > 1 { random.usize(2..5) } else { breaks } {
            result += random.choice(["\n", "\r\n", " \t\n"]).unwrap();
        }
        if random.u8(..4) > 0 {
            result += space.rsplit('\n').next().unwrap();
        } else if is_free || breaks > 0 {
            result += random.choice(["", " ", "   ", "\t"]).unwrap();
        } else if !space.is_empty() {
            result += random.choice([" ", "  ", "     ", "\t"]).unwrap();
        }
        result += token.text;
        (end, previous) = (token.range().end, token.text);
    }
    result
}

/// The shipped library, with each file passed through a function.
struct Edited<F>(F);

impl<F: Fn(&str) -> String + Sync> Files for Edited<F> {
    fn read(&self, path: &Path) -> io::Result<File> {
        Disk::new().read(path).map(|file| File { text: self.0(&file.text), ..file })
    }

    fn read_library(&self, name: &str) -> io::Result<File> {
        self.read(&Path::new(tinsel_rules::DIR).join(name))
    }
}

fn tables(edit: impl Fn(&str) -> String + Sync) -> Vec<u8> {
    tinsel_codegen::compile("amdgpu/amdgpu.tin", &Edited(edit)).unwrap().tables.to_bytes()
}

#[test]
fn shipped_tables_stay_the_same() {
    // Tables hold line numbers, which the removal of blank lines changes.
    let expected = tables(|text| {
        let mut lines: Vec<_> = text.trim_start().lines().map(str::trim_end).collect();
        lines.dedup_by(|a, b| a.is_empty() && b.is_empty());
        lines.join("\n")
    });
    assert!(tables(formatted) == expected);
    for seed in 0..2 {
        assert!(tables(|text| formatted(&disturbed(text, seed))) == expected, "seed {seed}");
    }
}

#[test]
fn comments_and_tokens_survive() {
    let spellings = |text: &str| -> Vec<(TokenKind, String)> {
        tokens(text).iter().map(|token| (token.kind, token.text.trim_end().into())).collect()
    };
    let files = rule_files(Path::new(tinsel_rules::DIR)).unwrap();
    assert!(files.len() > 10);
    for (seed, file) in (100..).zip(files) {
        let text = std::fs::read_to_string(&file).unwrap();
        assert!(spellings(&formatted(&disturbed(&text, seed))) == spellings(&text), "{}", file.display());
    }
}

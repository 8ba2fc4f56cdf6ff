//! Finding the documents of a file, and the large fields of each.

use super::{Lines, Read, ReadError, ReadErrorKind, Reader, cursor::Cursor, registers::Registers, yaml};
use crate::{Function, Position, Yaml};
use memchr::{memchr, memchr_iter};
use rustc_hash::{FxHashMap, FxHashSet};
use tinsel_ir::{DataLayout, Module};
use tinsel_tables::Tables;

/// A MIR file whose functions are found, and not yet read.
#[derive(Debug, Default)]
pub struct MirFile<'a> {
    /// The embedded IR.
    pub module: Option<Module<'a>>,
    /// The functions, in their written order.
    pub documents: Vec<Document<'a>>,
}

/// The text of one function.
#[derive(Debug, Default)]
pub struct Document<'a> {
    name: String,
    position: Position,
    /// The runs of fields that go to the YAML parser.
    pub(super) fields: Vec<Lines<'a>>,
    /// The `registers` field, key included.
    pub(super) registers: Option<Lines<'a>>,
    /// The lines after `body: |`.
    body: Lines<'a>,
    /// All the fields.
    text: &'a str,
    first_line: u32,
}

/// A line that starts in the first column, with the indented and blank lines after it.
#[derive(Clone, Copy)]
struct Stanza {
    start: usize,
    end: usize,
    line: u32,
}

fn stanzas(text: &[u8]) -> Vec<Stanza> {
    const CHUNK: usize = 64;
    let mut found = vec![Stanza { start: 0, end: text.len(), line: 1 }];
    let (mut line, mut offset) = (1, 0);
    for (bytes, following) in text.chunks(CHUNK).zip(text.get(1..).unwrap_or_default().chunks(CHUNK)) {
        // Few chunks hold such a line, and this test compiles to vector code.
        let (mut newlines, mut starts) = (0u8, 0u8);
        for (&byte, &next) in bytes.iter().zip(following) {
            newlines += u8::from(byte == b'\n');
            starts |= u8::from(byte == b'\n') & u8::from(next > b' ');
        }
        if starts != 0 {
            for (newline, line) in memchr_iter(b'\n', bytes).zip(line + 1..) {
                if following.get(newline).is_some_and(|&next| next > b' ') {
                    let (start, last) = (offset + newline + 1, found.len() - 1);
                    found[last].end = start;
                    found.push(Stanza { start, end: text.len(), line });
                }
            }
        }
        line += u32::from(newlines);
        offset += CHUNK;
    }
    found
}

/// The first line without its comment, and the lines after it.
fn split_first_line(text: &str) -> (&str, &str) {
    let (head, tail) = text.split_at(memchr(b'\n', text.as_bytes()).map_or(text.len(), |end| end + 1));
    (head.split('#').next().unwrap_or(head).trim_end(), tail)
}

fn is_block_header(text: &str) -> bool {
    text.trim_start()
        .strip_prefix('|')
        .is_some_and(|rest| rest.bytes().all(|byte| b"+-123456789".contains(&byte)))
}

/// Refuses text that is more than blanks and comments, where it would otherwise be dropped.
fn expect_nothing(lines: Lines, expected: &'static str) -> Read<()> {
    for (text, line) in lines.text.lines().zip(lines.first..) {
        if let Some(indent) = text.find(|c: char| !c.is_whitespace())
            && !text[indent..].starts_with('#')
        {
            let position = Position { line, column: indent as u32 + 1 };
            return Err(ReadError::new(position, ReadErrorKind::Expected(expected)));
        }
    }
    Ok(())
}

impl<'a> MirFile<'a> {
    /// Reads the embedded IR, and finds the functions. It needs no tables, so the triple can choose them.
    pub fn split(text: &'a str) -> Result<MirFile<'a>, ReadError> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        if u32::try_from(text.len()).is_err() {
            let limit = ReadErrorKind::Limit("a MIR file must be smaller than 4 GiB");
            return Err(ReadError::new(Position { line: 1, column: 1 }, limit));
        }
        let is_marker = |stanza: &Stanza| ["---", "..."].iter().any(|m| text[stanza.start..].starts_with(m));
        let mut file = MirFile::default();
        let mut names = FxHashSet::default();
        for mut stanzas in stanzas(text.as_bytes()).chunk_by(|_, next| !is_marker(next)) {
            let first = stanzas[0];
            let mut has_ir = false;
            if is_marker(&first) {
                let (head, tail) = split_first_line(&text[first.start + 3..first.end]);
                has_ir = is_block_header(head) && file.module.is_none() && file.documents.is_empty();
                if has_ir {
                    file.module = Some(Module::parse_embedded(tail, first.line + 1)?);
                } else {
                    let rest = Lines { text: &text[first.start + 3..first.end], first: first.line };
                    expect_nothing(rest, "a function's fields, starting in the first column")?;
                }
                stanzas = &stanzas[1..];
            }
            let Some(start) = stanzas.first() else { continue };
            let whole = Lines { text: &text[start.start..stanzas[stanzas.len() - 1].end], first: start.line };
            let is_field = |stanza: &Stanza| text[stanza.start..].starts_with(|c| c > ' ' && c != '#');
            if has_ir || !stanzas.iter().any(is_field) {
                expect_nothing(whole, if has_ir { "indented IR" } else { "a field in the first column" })?;
                continue;
            }
            let document = Document::outline(text, stanzas)?;
            if !names.insert(document.name.clone()) {
                let kind = ReadErrorKind::Redefined { what: "machine function", name: document.name };
                return Err(ReadError::new(document.position, kind));
            }
            file.documents.push(document);
        }
        Ok(file)
    }

    /// Gives the embedded IR the data layout of the target of `tables`, unless it states one.
    pub fn assume_data_layout(&mut self, tables: &Tables) -> Result<(), ReadError> {
        let Some(module) = self.module.as_mut().filter(|_| !tables.target.data_layout.is_empty()) else {
            return Ok(());
        };
        let layout = DataLayout::parse(&tables.target.data_layout).map_err(|part| {
            let kind = ReadErrorKind::unknown("part of the description's data layout", part, []);
            ReadError::new(Position { line: 1, column: 1 }, kind)
        })?;
        Ok(module.assume_data_layout(layout)?)
    }

    /// Appends the document that holds the embedded IR, if there is one.
    pub fn write_module(&self, out: &mut String) {
        let Some(module) = &self.module else { return };
        out.push_str("--- |\n");
        out.extend(module.text().split("\r\n").enumerate().flat_map(|(i, part)| [&"\n"[..i.min(1)], part]));
        out.push_str(if out.ends_with('\n') { "...\n" } else { "\n...\n" });
    }
}

impl<'a> Document<'a> {
    fn outline(text: &'a str, stanzas: &[Stanza]) -> Read<Document<'a>> {
        let lines =
            |run: &[Stanza]| Lines { text: &text[run[0].start..run[run.len() - 1].end], first: run[0].line };
        let key_of = |stanza: &Stanza| {
            let has_key = |key: &&str| {
                text[stanza.start..]
                    .strip_prefix(key)
                    .is_some_and(|rest| rest.trim_start_matches(' ').starts_with(':'))
            };
            ["name", "registers", "body"].into_iter().find(has_key)
        };
        // A comment or an item of a list may start in the first column, and belongs to the field above.
        let continues = |stanza: &Stanza| text[stanza.start..].starts_with(['#', '-']);
        let is_large = |key| matches!(key, Some("registers" | "body"));
        let start = Position { line: stanzas[0].line, column: 1 };
        let mut document = Document {
            position: start,
            text: lines(stanzas).text,
            first_line: start.line,
            ..Document::default()
        };
        let (mut seen, mut run_start, mut index) = (Vec::new(), 0, 0);
        for field in stanzas.chunk_by(|_, next| continues(next)) {
            let (key, whole) = (key_of(&field[0]), lines(field));
            let position = Position { line: whole.first, column: 1 };
            index += field.len();
            if is_large(key) {
                let before = &stanzas[run_start..index - field.len()];
                document.fields.extend((!before.is_empty()).then(|| lines(before)));
                run_start = index;
            }
            match key {
                None => continue,
                Some(key) if seen.contains(&key) => {
                    let kind = ReadErrorKind::Redefined { what: "key", name: key.to_owned() };
                    return Err(ReadError::new(position, kind));
                }
                Some("name") => {
                    let Some((_, Yaml::Scalar(name, _))) = yaml::parse_fields(whole)?.pop() else {
                        return Err(ReadError::new(position, ReadErrorKind::Expected("a name")));
                    };
                    (document.name, document.position) = (name, position);
                }
                Some("registers") => document.registers = Some(whole),
                Some(_) => {
                    let (head, tail) = split_first_line(lines(&field[..1]).text);
                    if !head.split_once(':').is_some_and(|(_, header)| is_block_header(header)) {
                        return Err(ReadError::new(position, ReadErrorKind::Expected("'|' after 'body:'")));
                    }
                    document.body = Lines { text: tail, first: whole.first + 1 };
                    if field.len() > 1 {
                        expect_nothing(
                            lines(&field[1..]),
                            "a field: a comment in the first column ends the body",
                        )?;
                    }
                }
            }
            seen.extend(key);
        }
        document.fields.extend((run_start < index).then(|| lines(&stanzas[run_start..])));
        if seen.contains(&"name") {
            Ok(document)
        } else {
            Err(ReadError::new(start, ReadErrorKind::MissingKey("name")))
        }
    }

    /// The function's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size of its body in bytes, as a measure of the work in it.
    pub fn size(&self) -> usize {
        self.body.text.len()
    }

    /// Appends the function as it was written, but marked `failedISel`. It need not be readable.
    pub fn write_as_failed(&self, out: &mut String) {
        out.push_str("---\n");
        for (line, number) in self.text.lines().zip(self.first_line..) {
            if !line.starts_with("failedISel") {
                out.extend([line, "\n"]);
            }
            if number == self.position.line {
                out.push_str("failedISel:      true\n");
            }
        }
        out.push_str("...\n");
    }

    /// Where the text on a line of the body starts. For any other line, where the function does.
    pub fn locate(&self, line: u32) -> Position {
        let text =
            line.checked_sub(self.body.first).and_then(|index| self.body.text.lines().nth(index as usize));
        text.map_or(self.position, |text| Position {
            line,
            column: (text.len() - text.trim_start().len()) as u32 + 1,
        })
    }

    /// Reads the function into `function`, which is cleared first. `module` is the file's embedded IR.
    ///
    /// This checks the syntax and that names are defined. [`verify`](crate::verify) checks the rest.
    pub fn read(
        &self,
        tables: &Tables,
        module: Option<&Module>,
        function: &mut Function,
    ) -> Result<(), ReadError> {
        function.clear();
        function.info.name.clone_from(&self.name);
        function.info.position = self.position;
        let undefined = || ReadError::new(self.position, ReadErrorKind::NoIrFunction(self.name.clone()));
        let mut reader = Reader {
            tables,
            module,
            ir_function: module
                .map(|module| module.function(&self.name).ok_or_else(undefined))
                .transpose()?,
            ir_names: None,
            function,
            cursor: Cursor::new(self.body),
            registers: Registers::new(self.size()),
            blocks: FxHashMap::default(),
            locals: FxHashMap::default(),
            fixed: FxHashMap::default(),
            operands: Vec::new(),
            memory: Vec::new(),
            has_generic_code: false,
            has_rewritten_register: false,
        };
        reader.find_blocks()?;
        reader.fields(self)?;
        reader.body()
    }
}

//! Reads the statements of a file, and goes on after those that are wrong.

use crate::ast::*;
use crate::diagnostics::{Diagnostic, Fallible, Reporter, Span};
use crate::scan;
use crate::syntax::Reader;
use crate::term::Name;
use pest::Parser;
use pest::iterators::Pairs;
use std::sync::{Arc, Mutex};
use tinsel_tables::{HookSignature, ValueKind};

mod grammar {
    #[derive(pest_derive::Parser)]
    #[grammar = "grammar.pest"]
    pub struct Grammar;
}
use grammar::Grammar;
pub use grammar::Rule as Syntax;

pub type Pair<'a> = pest::iterators::Pair<'a, Syntax>;

/// The statements of `source`. Names whose definitions were lost are added to `broken`.
pub fn parse(source: &str, file: u16, reporter: &Reporter, broken: &mut Vec<Name>) -> Vec<Statement> {
    parse_watched(source, file, reporter, broken, &mut |_, _| {})
}

/// Is shown each statement that the grammar matches, with its bytes, those of the statements inside included.
pub type Watcher<'a> = &'a mut dyn FnMut(Pair, std::ops::Range<usize>);

pub fn parse_watched(
    source: &str,
    file: u16,
    reporter: &Reporter,
    broken: &mut Vec<Name>,
    watcher: Watcher,
) -> Vec<Statement> {
    let text = match scan::clean(source) {
        Ok(text) => text,
        Err((range, message)) => {
            reporter.report(Diagnostic::new(
                Span { file, start: range.start as u32, end: range.end as u32 },
                message,
            ));
            broken.push("".into());
            return Vec::new();
        }
    };
    let reader = Reader { file, offset: 0, reporter };
    File { text: &text, at: 0, depth: 0, reader, broken, watcher }.statements(Syntax::statement, None)
}

struct File<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
    reader: Reader<'a>,
    broken: &'a mut Vec<Name>,
    watcher: Watcher<'a>,
}

/// The next of `parts`, if it is a `syntax`.
pub fn optional<'a>(parts: &mut Pairs<'a, Syntax>, syntax: Syntax) -> Option<Pair<'a>> {
    if parts.peek()?.as_rule() == syntax { parts.next() } else { None }
}

/// The next of `parts`, where the grammar says that there is one.
pub fn next<'a>(parts: &mut Pairs<'a, Syntax>) -> Pair<'a> {
    parts.next().expect("the grammar has another part here")
}

impl<'a> File<'a> {
    fn span(&self, start: usize, end: usize) -> Span {
        Span { file: self.reader.file, start: start as u32, end: end as u32 }
    }

    /// The text from the next token on.
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start_matches([' ', '\n']);
        self.at = self.text.len() - rest.len();
        rest
    }

    /// Statements up to the end of the file, or to the `}` that closes what `opener` opened.
    fn statements(&mut self, entry: Syntax, opener: Option<Span>) -> Vec<Statement> {
        let mut statements = Vec::new();
        loop {
            match (self.rest().bytes().next(), opener) {
                (None, None) => return statements,
                (None, Some(opener)) => {
                    self.reader.error(opener, "the `{` of this statement is never closed");
                    return statements;
                }
                (Some(b';'), _) => self.at += 1,
                (Some(b'}'), _) => {
                    self.at += 1;
                    if opener.is_some() {
                        return statements;
                    }
                    self.reader.error(self.span(self.at - 1, self.at), "this `}` closes nothing");
                }
                _ => statements.extend(self.statement(entry)),
            }
        }
    }

    fn statement(&mut self, entry: Syntax) -> Option<Statement> {
        let (rest, start) = (self.rest(), self.at);
        self.depth += 1;
        let statement = match Grammar::parse(entry, rest) {
            Ok(_) if self.depth > scan::MAX_NESTING => {
                let message = format!("this is nested more than {} deep", scan::MAX_NESTING);
                self.at = self.text.len();
                self.broken.push("".into());
                Err(self.reader.error(self.span(start, start + scan::first_token(rest).len()), message))
            }
            Ok(mut pairs) => {
                let pair = next(&mut pairs);
                let span = self.span(start, start + pair.as_str().trim_end().len());
                self.at += pair.as_span().end();
                self.reader.offset = start as u32;
                let kind = self.kind(pair.clone(), entry, span);
                (self.watcher)(pair, start..self.at);
                kind.map(|kind| Statement { kind, span })
            }
            Err(_) => {
                let (position, message) = explain(entry, rest);
                let found = scan::first_token(&rest[position..]);
                self.at = scan::statement_end(self.text, start, start + position);
                Err(self.reader.error(self.span(start + position, start + position + found.len()), message))
            }
        };
        self.depth -= 1;
        if statement.is_err() && entry == Syntax::statement {
            self.broken.extend(scan::names_defined(&self.text[start..self.at]).into_iter().map(Name::from));
        }
        statement.ok()
    }

    fn kind(&mut self, pair: Pair<'a>, entry: Syntax, span: Span) -> Fallible<StatementKind> {
        let (reader, syntax) = (self.reader, pair.as_rule());
        let parts = &mut pair.into_inner();
        Ok(match syntax {
            Syntax::include => StatementKind::Include(Reader::string(&next(parts))),
            Syntax::class => {
                let name = reader.word(&next(parts));
                let parameters = reader.parameters(parts)?;
                StatementKind::Class(name, Arc::new(Template { parameters, ..reader.template(next(parts))? }))
            }
            Syntax::def => StatementKind::Def(reader.name(parts)?, Arc::new(reader.template(next(parts))?)),
            Syntax::defm => StatementKind::Defm(reader.name(parts)?, reader.template(next(parts))?),
            Syntax::multiclass => {
                let (name, body) = (reader.word(&next(parts)), self.statements(entry, Some(span)));
                StatementKind::Multiclass(name, Multiclass { parameters: reader.parameters(parts)?, body })
            }
            Syntax::settings => {
                let body = match parts.clone().next_back().map(|last| last.as_rule()) {
                    Some(Syntax::open) => self.statements(entry, Some(span)),
                    _ => self.statement(entry).into_iter().collect(),
                };
                let settings = parts.filter(|part| part.as_rule() == Syntax::setting);
                StatementKind::Let(settings.map(|part| reader.field(part)).collect::<Fallible<_>>()?, body)
            }
            Syntax::foreach => {
                let body = self.statements(entry, Some(span));
                StatementKind::Foreach(reader.binder(next(parts)), reader.value(next(parts))?, body)
            }
            Syntax::choice => {
                let (then, otherwise) = (self.statements(entry, Some(span)), self.otherwise(entry));
                StatementKind::If(reader.value(next(parts))?, then, otherwise)
            }
            Syntax::constant => StatementKind::Const(reader.binder(next(parts)), reader.value(next(parts))?),
            Syntax::function => StatementKind::Function(Arc::new(Function {
                name: reader.word(&next(parts)),
                parameters: reader
                    .distinct(next(parts).into_inner())?
                    .into_iter()
                    .map(|word| word.name)
                    .collect(),
                body: reader.value(next(parts))?,
            })),
            Syntax::export => {
                StatementKind::Export(parts.map(|part| reader.pasted(part)).collect::<Fallible<_>>()?)
            }
            Syntax::hook => hook(reader, parts)?,
            Syntax::arms => {
                let (keyword, body) =
                    (reader.word(&next(parts)), self.statements(Syntax::arm_statement, Some(span)));
                StatementKind::Arms(keyword, reader.values(parts)?, body)
            }
            Syntax::pattern => {
                let body = self.statements(Syntax::arm_statement, Some(span));
                let name = reader.pasted(next(parts))?;
                let outputs = parts.next().map(|words| reader.distinct(words.into_inner())).transpose()?;
                StatementKind::Pattern(name, outputs.unwrap_or_default(), body)
            }
            Syntax::rule => StatementKind::Rule(Rule {
                keyword: reader.word(&next(parts)),
                strategy: optional(parts, Syntax::tight).map(|part| reader.value(part)).transpose()?,
                name: reader.name(parts)?,
                pattern: reader.value(next(parts))?,
                condition: reader.guard(parts)?,
                result: parts.next().map(|part| reader.value(part)).transpose()?,
            }),
            _ => StatementKind::Arm(arm(reader, parts)?),
        })
    }

    /// The statements after an `else`, if one comes next.
    fn otherwise(&mut self, entry: Syntax) -> Vec<Statement> {
        if scan::first_token(self.rest()) != "else" {
            return Vec::new();
        }
        let keyword = self.span(self.at, self.at + 4);
        self.at += 4;
        if self.rest().starts_with('{') {
            self.at += 1;
            return self.statements(entry, Some(keyword));
        }
        if scan::first_token(self.rest()) != "if" {
            self.reader.error(keyword, "expected `{` or `if` after `else`");
        }
        self.statement(entry).into_iter().collect()
    }
}

fn arm(reader: Reader, parts: &mut Pairs<Syntax>) -> Fallible<Arm> {
    let uniform = optional(parts, Syntax::uniform).is_some();
    let patterns = std::iter::from_fn(|| optional(parts, Syntax::value));
    let patterns = patterns.map(|part| reader.type_pattern(part)).collect::<Fallible<_>>()?;
    let before = reader.guard(parts)?;
    let parts = &mut next(parts).into_inner();
    let action = reader.value(next(parts))?;
    let argument = optional(parts, Syntax::value).map(|part| reader.value(part)).transpose()?;
    let conditions = before.into_iter().chain(reader.guard(parts)?).collect();
    Ok(Arm { uniform, patterns, conditions, action, argument })
}

/// How the language spells each kind of value.
pub const VALUE_KINDS: [(&str, ValueKind); 6] = [
    ("string", ValueKind::Text),
    ("int", ValueKind::Int),
    ("bool", ValueKind::Bool),
    ("type", ValueKind::Type),
    ("Reg", ValueKind::Reg),
    ("Inst", ValueKind::Inst),
];

fn hook(reader: Reader, parts: &mut Pairs<Syntax>) -> Fallible<StatementKind> {
    let kind = |part: Pair| match VALUE_KINDS.iter().find(|(name, _)| *name == part.as_str()) {
        Some((_, kind)) => Ok(*kind),
        None => Err(reader.error(
            reader.span(&part),
            "a hook's types are `int`, `bool`, `type`, `string`, `Reg` and `Inst`",
        )),
    };
    let name = reader.word(&next(parts));
    let last = parts.next_back().expect("the grammar has a result type");
    let (span, result) = (reader.span(&last), kind(last)?);
    if result == ValueKind::Text {
        return Err(reader.error(span, "a hook can take a string, but not give one"));
    }
    let parameters = parts.skip(1).step_by(2).map(kind).collect::<Fallible<_>>()?;
    let signature = HookSignature { name: name.name.to_string(), parameters, result };
    Ok(StatementKind::Hook(name, signature))
}

/// Where `text` stops being a statement, and what should have come there.
fn explain(entry: Syntax, text: &str) -> (usize, String) {
    // pest tracks tokens only under a switch for the whole process, and is slow then.
    static SWITCH: Mutex<()> = Mutex::new(());
    let attempts = {
        let _alone = SWITCH.lock();
        pest::set_error_detail(true);
        let attempts = Grammar::parse(entry, text).err().and_then(|error| error.parse_attempts());
        pest::set_error_detail(false);
        attempts
    };
    let reached = attempts.as_ref().map_or(0, |attempts| attempts.max_position);
    let tokens: Vec<_> =
        attempts.iter().flat_map(|all| all.expected_tokens()).map(|t| t.to_string()).collect();
    let wants = |token: &str| tokens.iter().any(|expected| expected == token);
    // A keyword with more letters behind it counts as read.
    let in_word = text[reached..].bytes().next().is_some_and(scan::is_letter);
    let before =
        text[..reached].trim_end_matches(|c: char| in_word && c.is_ascii() && scan::is_letter(c as u8));
    let position = text.len() - text[before.len()..].trim_start_matches([' ', '\n']).len();
    let closers =
        [";", ",", ")", "]", "}", ">", "=>", "=", "in", "{", "\""].into_iter().filter(|token| wants(token));
    let mut expected: Vec<_> = closers.map(|token| format!("`{token}`")).collect();
    expected
        .extend(["->", "x", "(", ":"].iter().filter(|t| wants(t) && !wants("+")).map(|t| format!("`{t}`")));
    let expected = match expected.split_last() {
        _ if position == 0 && entry == Syntax::statement => {
            "a statement, such as `def` or `select`".to_owned()
        }
        _ if wants("?") => "a value".to_owned(),
        None => "a name".to_owned(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} or {last}", others.join(", ")),
    };
    match scan::first_token(&text[position..]) {
        "" => (text.trim_end().len(), format!("expected {expected}, found the end of the file")),
        found if found.is_ascii() => (position, format!("expected {expected}, found `{found}`")),
        found => (position, format!("expected {expected}, found `{}`", found.escape_unicode())),
    }
}

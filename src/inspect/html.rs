//! Coverage as one page over the rule source.

use super::coverage::{Coverage, RuleCount, share};
use crate::Description;
use html_escape::encode_safe as escaped;
use std::fmt;

const STYLE: &str = "
:root { color-scheme: light dark; font-family: system-ui, sans-serif; }
table { border-collapse: collapse; }
td { padding: 0 .6em; vertical-align: top; }
.source { width: 100%; font: 13px/1.45 ui-monospace, monospace; }
.source td { white-space: pre; }
.source td:nth-child(-n+2) { width: 1%; text-align: right; }
.source td:first-child { opacity: .55; }
.fired { background: #2a42; }
.partly { background: #eb04; }
.never { background: #e334; }
.elsewhere { background: #8882; }
";

impl Coverage<'_> {
    /// A page that needs no other file. `description` is what the target was made from, and gives the source.
    pub fn html(&self, description: &Description) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            let title = format!("Rule coverage of {}", escaped(&self.target.engine().tables().target.name));
            writeln!(f, "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
            writeln!(f, "<title>{title}</title>\n<style>{STYLE}</style>\n<h1>{title}</h1>")?;
            writeln!(f, "<p>{}.</p>", share(self.counts()))?;
            writeln!(
                f,
                "<p>The rules that start on a line <span class=\"fired\">all fired</span>, \
                 <span class=\"partly\">fired in part</span>, <span class=\"never\">never fired</span> or \
                 <span class=\"elsewhere\">are for other chips</span>. Point at a line to see each.</p>\n<table>"
            )?;
            for (index, counts) in self.by_file().enumerate() {
                let file = escaped(&counts[0].rule.file);
                writeln!(f, "<tr><td><a href=\"#file{index}\">{file}</a><td>{}", share(counts))?;
            }
            writeln!(f, "</table>")?;
            for (index, counts) in self.by_file().enumerate() {
                let file = &counts[0].rule.file;
                writeln!(f, "<h2 id=\"file{index}\">{}</h2>\n<table class=\"source\">", escaped(file))?;
                let mut by_line = counts.chunk_by(|a, b| a.rule.line == b.rule.line).peekable();
                for (line, text) in (1..).zip(description.source(file).unwrap_or_default().lines()) {
                    row(f, line, text, by_line.next_if(|counts| counts[0].rule.line == line))?;
                }
                writeln!(f, "</table>")?;
            }
            writeln!(f, "</html>")
        })
    }
}

fn row(f: &mut fmt::Formatter<'_>, line: u32, text: &str, counts: Option<&[RuleCount]>) -> fmt::Result {
    let Some(counts) = counts else { return writeln!(f, "<tr><td>{line}<td><td>{}", escaped(text)) };
    let possible = || counts.iter().filter(|count| count.is_for_inputs);
    let hits: u64 = counts.iter().map(|count| count.hits).sum();
    let (class, shown) = match hits {
        0 if possible().next().is_none() => ("elsewhere", "-".into()),
        0 => ("never", hits.to_string()),
        _ if possible().any(|count| count.hits == 0) => ("partly", hits.to_string()),
        _ => ("fired", hits.to_string()),
    };
    let each = counts.iter().map(|RuleCount { rule, hits, is_for_inputs }| {
        let outcome = if *is_for_inputs { hits.to_string() } else { "for other chips".into() };
        format!("{}: {outcome}", format!("{} {}", rule.kind, rule.name).trim_end())
    });
    let each = each.collect::<Vec<_>>().join("\n");
    writeln!(
        f,
        "<tr class=\"{class}\" title=\"{}\"><td>{line}<td>{shown}<td>{}",
        escaped(&each),
        escaped(text)
    )
}

//! A matcher's trie in Graphviz's language.

use super::{WrittenRule, opcode_named, unknown};
use crate::Error;
use tinsel_engine::tables::{Matcher, Node, Tables, Wording};

/// The trie that finds the rules for `opcode` in `stage`, which is a rule keyword or a strategy.
pub fn matcher_graph(tables: &Tables, stage: &str, opcode: &str) -> Result<String, Error> {
    let id = opcode_named(tables, opcode)?;
    let set = tables.rule_sets.iter().find(|set| set.name == stage);
    let set = set.ok_or_else(|| unknown("stage", stage, tables.rule_sets.iter().map(|set| &*set.name)))?;
    let Some((_, matcher)) = set.matchers.iter().find(|(opcode, _)| *opcode == id) else {
        return Err(Error::NoRules { stage: stage.into(), opcode: opcode.into() });
    };
    let title = quoted(&format!("{stage} {opcode}"));
    let text = format!("digraph {title} {{\n  label={title}; labelloc=t; rankdir=LR;\n");
    let mut graph = Graph { tables, matcher, text, nodes: 0 };
    graph.add(&matcher.trie, &Wording::new(tables, Some(id)));
    Ok(graph.text + "}\n")
}

fn quoted(text: &str) -> String {
    let text = text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', "\\n");
    format!("\"{text}\"")
}

struct Graph<'a> {
    tables: &'a Tables,
    matcher: &'a Matcher,
    text: String,
    nodes: usize,
}

impl Graph<'_> {
    /// Adds `node` and all below it, and gives its number.
    fn add(&mut self, node: &Node, words: &Wording) -> usize {
        let (number, shape, label) = match node {
            Node::Accept(index) => {
                let rule = &self.matcher.rules[usize::from(*index)];
                let label =
                    format!("{}\n{}", WrittenRule::new(self.tables, "", rule), words.action(&rule.action));
                (self.nodes, "note", label)
            }
            Node::First(_) => (self.nodes, "circle", "first".into()),
            Node::Check(test, _) => (self.nodes, "box", words.test(test)),
            Node::Switch(question, _) => (self.nodes, "hexagon", words.question(*question)),
        };
        self.nodes += 1;
        self.text += &format!("  n{number} [shape={shape}, label={}];\n", quoted(&label));
        match node {
            Node::Accept(_) => {}
            Node::First(choices) => (1..)
                .zip(choices)
                .for_each(|(turn, next)| self.edge(number, &format!("{turn}."), next, words)),
            Node::Check(_, next) => self.edge(number, "yes", next, words),
            Node::Switch(question, cases) => {
                for (answer, next) in cases {
                    let mut words = words.clone();
                    words.learn(*question, *answer);
                    self.edge(number, &words.answer(*question, *answer), next, &words);
                }
            }
        }
        number
    }

    fn edge(&mut self, from: usize, label: &str, next: &Node, words: &Wording) {
        let to = self.add(next, words);
        self.text += &format!("  n{from} -> n{to} [label={}];\n", quoted(label));
    }
}

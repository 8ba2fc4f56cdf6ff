//! Mistakes as the protocol has them.

use super::text::Lines;
use super::workspace::Workspace;
use lsp_types::{Diagnostic, DiagnosticRelatedInformation, DiagnosticSeverity, Location};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use tinsel_codegen::index::Place;

/// The mistakes of each file that has any.
pub fn collect(workspace: &Workspace) -> BTreeMap<PathBuf, Vec<Diagnostic>> {
    let (mut files, mut seen) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
    for (root, analysis) in workspace.analyses.iter().filter(|(_, it)| !it.index.problems.is_empty()) {
        let lines: Vec<_> = analysis.index.sources.iter().map(|(_, text)| Lines::new(text)).collect();
        let locate = |place: &Place| {
            let uri = workspace.uri(&analysis.paths[place.source])?;
            Some(Location::new(uri, lines[place.source].range(&place.range)))
        };
        for problem in &analysis.index.problems {
            // What lies in a built-in file, or in none, is shown at the top of the root.
            let (path, range, message) = match problem.place.as_ref().map(|place| (place, locate(place))) {
                Some((place, Some(location))) => {
                    (&analysis.paths[place.source], location.range, problem.message.clone())
                }
                Some((place, None)) => {
                    let line = lines[place.source].range(&place.range).start.line + 1;
                    let name = analysis.paths[place.source].display();
                    (root, Default::default(), format!("{name}:{line}: {}", problem.message))
                }
                None => (root, Default::default(), problem.message.clone()),
            };
            let related = problem.related.as_ref().and_then(|(place, label)| {
                Some(vec![DiagnosticRelatedInformation { location: locate(place)?, message: label.clone() }])
            });
            // Two roots may share a file.
            if seen.insert((path, range.start, message.clone())) {
                files.entry(path.clone()).or_default().push(Diagnostic {
                    severity: Some(DiagnosticSeverity::ERROR),
                    source: Some("tinsel".into()),
                    related_information: related,
                    ..Diagnostic::new_simple(range, message)
                });
            }
        }
    }
    files
}

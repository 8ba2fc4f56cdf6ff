//! The language server.

mod completion;
mod cursor;
mod diagnostics;
mod hover;
mod text;
mod workspace;

use cursor::Meaning;
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use lsp_types::notification::{self, Notification as _};
use lsp_types::request::{self, Request as _};
use lsp_types::*;
use serde_json::{Value, from_value, json};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::time::Duration;
use text::{Lines, path_of};
use tinsel_codegen::Disk;
use tinsel_codegen::index::Place;
use workspace::{Document, Workspace};

/// Edits are compiled once none has come for this long.
const PAUSE: Duration = Duration::from_millis(40);
/// How long it takes at most for a message that has been sent to arrive.
const GLANCE: Duration = Duration::from_millis(5);

/// Gives the files that the description with this root can include.
pub type Library = fn(&Path) -> Disk;

/// Why the server stopped, other than by being told to.
#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    /// The editor did not start as the protocol says.
    #[error("the editor broke the protocol: {0}")]
    Protocol(#[from] lsp_server::ProtocolError),
    /// Standard input or output failed, or did not hold messages.
    #[error("cannot talk to the editor: {0}")]
    Transport(#[from] std::io::Error),
    /// The editor left without `shutdown`.
    #[error("the editor left without asking for a shutdown")]
    Abandoned,
}

/// Serves one editor over standard input and output, until it leaves.
pub fn serve(library: Library) -> Result<(), ServerError> {
    let (connection, threads) = Connection::stdio();
    connection.initialize(json!({
        "positionEncoding": "utf-16",
        "textDocumentSync": { "openClose": true, "change": TextDocumentSyncKind::INCREMENTAL, "save": true },
        "definitionProvider": true,
        "hoverProvider": true,
        "completionProvider": {},
        "documentFormattingProvider": true,
    }))?;
    let (ahead, published, touched) = Default::default();
    let server = Server {
        connection,
        ahead,
        workspace: Workspace::new(library),
        published,
        touched,
        is_outdated: false,
    };
    let was_shut_down = server.run();
    threads.join()?;
    if was_shut_down { Ok(()) } else { Err(ServerError::Abandoned) }
}

struct Server {
    connection: Connection,
    /// Messages that have been received and wait for their turn.
    ahead: VecDeque<Message>,
    workspace: Workspace,
    /// The mistakes that the editor shows, and under which URI.
    published: BTreeMap<PathBuf, (Uri, Vec<Diagnostic>)>,
    /// The documents that have been opened, changed or saved since then.
    touched: BTreeSet<PathBuf>,
    is_outdated: bool,
}

impl Server {
    /// Gives whether the editor asked for a shutdown before it left.
    fn run(mut self) -> bool {
        let mut is_shut_down = false;
        while let Some(message) = self.next() {
            match message {
                Message::Notification(it) if it.method == notification::Exit::METHOD => break,
                Message::Request(it) if is_shut_down => {
                    self.send(refusal(it, ErrorCode::InvalidRequest, "the server has been shut down"))
                }
                Message::Request(it) if it.method == request::Shutdown::METHOD => {
                    (is_shut_down, self.is_outdated) = (true, false);
                    self.send(Response::new_ok(it.id, ()));
                }
                Message::Request(it) => {
                    let response = self.answer(it);
                    self.send(response);
                }
                Message::Notification(it) if !is_shut_down => {
                    if let Err(error) = self.note(&it.method, it.params) {
                        let params = json!({ "type": MessageType::ERROR, "message": format!("{}: {error}", it.method) });
                        self.send(Notification::new(notification::LogMessage::METHOD.into(), params));
                    }
                }
                _ => {}
            }
        }
        is_shut_down
    }

    fn next(&mut self) -> Option<Message> {
        if self.ahead.is_empty() && self.is_outdated {
            match self.connection.receiver.recv_timeout(PAUSE) {
                Ok(message) => return Some(message),
                Err(_) => self.refresh(),
            }
        }
        self.ahead.pop_front().or_else(|| self.connection.receiver.recv().ok())
    }

    /// If the editor is gone, the next message will not come either.
    fn send(&self, message: impl Into<Message>) {
        let _ = self.connection.sender.send(message.into());
    }

    fn note(&mut self, method: &str, params: Value) -> serde_json::Result<()> {
        let documents = &mut self.workspace.documents;
        let path = match method {
            notification::DidOpenTextDocument::METHOD => {
                let TextDocumentItem { uri, version, text, .. } =
                    from_value::<DidOpenTextDocumentParams>(params)?.text_document;
                let path = path_of(&uri);
                documents.insert(path.clone(), Document { uri, version, text, root: None });
                path
            }
            notification::DidChangeTextDocument::METHOD => {
                let params: DidChangeTextDocumentParams = from_value(params)?;
                let path = path_of(&params.text_document.uri);
                let Some(document) = documents.get_mut(&path) else { return Ok(()) };
                document.version = params.text_document.version;
                params.content_changes.into_iter().for_each(|change| apply(change, &mut document.text));
                path
            }
            notification::DidCloseTextDocument::METHOD => {
                let path = path_of(&from_value::<DidCloseTextDocumentParams>(params)?.text_document.uri);
                documents.remove(&path);
                path
            }
            // A save is also the time to see what other programs have done to files.
            notification::DidSaveTextDocument::METHOD => {
                self.workspace.invalidate(None);
                path_of(&from_value::<DidSaveTextDocumentParams>(params)?.text_document.uri)
            }
            notification::DidChangeWatchedFiles::METHOD => {
                self.workspace.invalidate(None);
                self.is_outdated = true;
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.workspace.invalidate(Some(&path));
        self.touched.insert(path);
        self.is_outdated = true;
        Ok(())
    }

    /// Compiles what has changed, and tells the editor of the files whose mistakes may be others now.
    fn refresh(&mut self) {
        self.is_outdated = false;
        self.workspace.refresh();
        let mut found = diagnostics::collect(&self.workspace);
        let touched = std::mem::take(&mut self.touched);
        let others: BTreeSet<_> = found.keys().chain(self.published.keys()).cloned().collect();
        for path in others.difference(&touched).chain(&touched) {
            let (diagnostics, before) = (found.remove(path).unwrap_or_default(), self.published.remove(path));
            let is_news = touched.contains(path) || before.as_ref().is_none_or(|it| it.1 != diagnostics);
            let Some(uri) = before.map(|it| it.0).or_else(|| self.workspace.uri(path)) else { continue };
            if is_news {
                let version = self.workspace.documents.get(path).map(|document| document.version);
                let params = PublishDiagnosticsParams::new(uri.clone(), diagnostics.clone(), version);
                self.send(Notification::new(notification::PublishDiagnostics::METHOD.into(), params));
            }
            if !diagnostics.is_empty() {
                self.published.insert(path.clone(), (uri, diagnostics));
            }
        }
    }

    /// Whether an edit waits among the messages that the editor has sent.
    fn is_edit_ahead(&mut self) -> bool {
        let is_edit = |message: &Message| matches!(message, Message::Notification(it) if it.method == notification::DidChangeTextDocument::METHOD);
        let mut found = self.ahead.iter().any(is_edit);
        while !found && let Ok(message) = self.connection.receiver.recv_timeout(GLANCE) {
            found = is_edit(&message);
            self.ahead.push_back(message);
        }
        found
    }

    fn answer(&mut self, request: Request) -> Response {
        let handler = match request.method.as_str() {
            request::GotoDefinition::METHOD => Server::definition,
            request::HoverRequest::METHOD => Server::hover,
            request::Completion::METHOD => Server::completion,
            request::Formatting::METHOD => {
                return match from_value(request.params.clone()) {
                    Ok(params) => Response::new_ok(request.id, self.format(params)),
                    Err(error) => refusal(request, ErrorCode::InvalidParams, error),
                };
            }
            _ => return refusal(request, ErrorCode::MethodNotFound, "this request is not supported"),
        };
        let params: TextDocumentPositionParams = match from_value(request.params.clone()) {
            Ok(params) => params,
            Err(error) => return refusal(request, ErrorCode::InvalidParams, error),
        };
        let path = path_of(&params.text_document.uri);
        // Completion comes with each key, and the names of a moment ago serve it.
        let can_wait =
            request.method == request::Completion::METHOD && self.workspace.analysis_of(&path).is_some();
        if self.is_outdated && !can_wait {
            if self.is_edit_ahead() {
                return refusal(request, ErrorCode::ContentModified, "the text has changed since");
            }
            self.refresh();
        }
        let offset =
            self.workspace.documents.get(&path).map(|it| Lines::new(&it.text).offset(params.position));
        Response::new_ok(request.id, offset.and_then(|offset| handler(self, &path, offset)))
    }

    fn definition(&mut self, path: &Path, offset: usize) -> Option<Value> {
        let analysis = self.workspace.analysis_of(path)?;
        let mut places = match cursor::meaning(&analysis.index, analysis.source_of(path)?, offset)?.1 {
            Meaning::File(source) => vec![Place { source, range: 0..0 }],
            Meaning::Local(place) => vec![place],
            Meaning::Definitions(all) => all.iter().map(|it| it.place.clone()).collect(),
        };
        places.sort_by_key(|place| (place.source, place.range.start));
        places.dedup();
        let mut files = Vec::new();
        for places in places.chunk_by(|a, b| a.source == b.source) {
            let (path, text) =
                (&analysis.paths[places[0].source], &analysis.index.sources[places[0].source].1);
            let lines = Lines::new(text);
            let ranges: Vec<_> = places.iter().map(|place| lines.range(&place.range)).collect();
            files.push((path.clone(), text.clone(), ranges));
        }
        let mut locations = Vec::new();
        for (path, text, ranges) in files {
            let uri = self.workspace.uri(&path).or_else(|| self.workspace.copy(&path, &text))?;
            locations.extend(ranges.into_iter().map(|range| Location::new(uri.clone(), range)));
        }
        Some(json!(locations))
    }

    fn hover(&mut self, path: &Path, offset: usize) -> Option<Value> {
        let analysis = self.workspace.analysis_of(path)?;
        let (index, source) = (&analysis.index, analysis.source_of(path)?);
        let (token, meaning) = cursor::meaning(index, source, offset)?;
        let value = hover::explain(index, token.text, &meaning)?;
        let contents = HoverContents::Markup(MarkupContent { kind: MarkupKind::Markdown, value });
        Some(json!(Hover {
            contents,
            range: Some(Lines::new(&index.sources[source].1).range(&token.range()))
        }))
    }

    fn completion(&mut self, path: &Path, offset: usize) -> Option<Value> {
        let index = self.workspace.analysis_of(path).map(|analysis| &analysis.index);
        Some(json!(completion::complete(index, &self.workspace.documents[path].text, offset)))
    }

    /// Nothing for a text with a syntax error, which the editor shows already.
    fn format(&self, params: DocumentFormattingParams) -> Option<Vec<TextEdit>> {
        let text = &self.workspace.documents.get(&path_of(&params.text_document.uri))?.text;
        let formatted = crate::format::format("", text).ok()?;
        let whole = Lines::new(text).range(&(0..text.len()));
        Some(Vec::from_iter((formatted != *text).then(|| TextEdit::new(whole, formatted))))
    }
}

fn apply(change: TextDocumentContentChangeEvent, text: &mut String) {
    let bytes = change.range.map_or(0..text.len(), |range| {
        let lines = Lines::new(text);
        lines.offset(range.start)..lines.offset(range.end.max(range.start))
    });
    text.replace_range(bytes, &change.text);
}

fn refusal(request: Request, code: ErrorCode, why: impl std::fmt::Display) -> Response {
    Response::new_err(request.id, code as i32, format!("{}: {why}", request.method))
}

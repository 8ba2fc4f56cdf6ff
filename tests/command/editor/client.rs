//! An editor, as far as the tests need one.

use lsp_server::{Message, Notification, Request, RequestId};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

pub struct Client {
    server: Child,
    messages: Receiver<Message>,
    folder: PathBuf,
    /// The last number used for a request or a version.
    count: i32,
    buffers: HashMap<String, String>,
    /// The mistakes on show, by file.
    shown: BTreeMap<String, Vec<Value>>,
    /// How often mistakes have been published.
    pub publications: usize,
}

/// The position of the `‸` in `marked`, which without it is part of `text`.
pub fn position(text: &str, marked: &str) -> Value {
    let before = &text[..text.find(&marked.replace('‸', "")).unwrap() + marked.find('‸').unwrap()];
    let column = before.rsplit('\n').next().unwrap().encode_utf16().count();
    json!({ "line": before.matches('\n').count(), "character": column })
}

impl Client {
    pub fn start(folder: &Path) -> Client {
        let mut server = super::tinsel()
            .arg("lsp")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (mut output, (sender, messages)) = (BufReader::new(server.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            std::iter::from_fn(|| Message::read(&mut output).unwrap()).try_for_each(|it| sender.send(it).ok())
        });
        let (folder, (buffers, shown)) = (folder.canonicalize().unwrap(), Default::default());
        let mut client = Client { server, messages, folder, count: 0, buffers, shown, publications: 0 };
        let answer = client.request("initialize", json!({ "capabilities": {} })).unwrap();
        assert_eq!(answer["capabilities"]["hoverProvider"], true);
        client.notify("initialized", json!({}));
        client
    }

    pub fn document(&self, name: &str) -> Value {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'#');
        let path = self.folder.join(name);
        let uri = format!("file://{}", utf8_percent_encode(path.to_str().unwrap(), ESCAPED));
        json!({ "uri": uri, "version": self.count })
    }

    fn name_of(&self, uri: &Value) -> String {
        let path =
            percent_decode_str(uri.as_str().unwrap().strip_prefix("file://").unwrap()).decode_utf8().unwrap();
        Path::new(&*path)
            .strip_prefix(&self.folder)
            .map_or(path.to_string(), |name| name.display().to_string())
    }

    pub fn text(&self, name: &str) -> String {
        self.buffers
            .get(name)
            .cloned()
            .unwrap_or_else(|| std::fs::read_to_string(self.folder.join(name)).unwrap())
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        Message::from(Notification::new(method.into(), params))
            .write(self.server.stdin.as_mut().unwrap())
            .unwrap();
    }

    /// Sends a request without waiting for its answer.
    pub fn send(&mut self, method: &str, params: Value) -> RequestId {
        self.count += 1;
        let request = Request::new(self.count.into(), method.into(), params);
        Message::from(request).write(self.server.stdin.as_mut().unwrap()).unwrap();
        self.count.into()
    }

    /// The next message. The limit only keeps a broken server from hanging the tests.
    pub fn receive(&mut self) -> Message {
        let message = self.messages.recv_timeout(Duration::from_secs(120)).unwrap();
        if let Message::Notification(Notification { method, params }) = &message
            && method == "textDocument/publishDiagnostics"
        {
            self.shown
                .insert(self.name_of(&params["uri"]), params["diagnostics"].as_array().unwrap().clone());
            self.publications += 1;
        }
        message
    }

    /// The result, or the code of the error.
    pub fn request(&mut self, method: &str, params: Value) -> Result<Value, i32> {
        let id = self.send(method, params);
        loop {
            match self.receive() {
                Message::Response(it) if it.id == id => {
                    return it.response_result.map_err(|error| error.code);
                }
                _ => {}
            }
        }
    }

    pub fn open(&mut self, name: &str) {
        let (mut document, text) = (self.document(name), self.text(name));
        (document["languageId"], document["text"]) = (json!("tin"), json!(text));
        self.buffers.insert(name.into(), text);
        self.notify("textDocument/didOpen", json!({ "textDocument": document }));
    }

    pub fn close(&mut self, name: &str) {
        self.buffers.remove(name);
        self.notify("textDocument/didClose", json!({ "textDocument": self.document(name) }));
    }

    /// Replaces the first `old` in a buffer.
    pub fn edit(&mut self, name: &str, old: &str, new: &str) {
        let text = self.text(name);
        let range = json!({ "start": position(&text, &format!("‸{old}")), "end": position(&text, &format!("{old}‸")) });
        self.buffers.insert(name.into(), text.replacen(old, new, 1));
        self.count += 1;
        let changes = json!([{ "range": range, "text": new }]);
        self.notify(
            "textDocument/didChange",
            json!({ "textDocument": self.document(name), "contentChanges": changes }),
        );
    }

    pub fn at(&self, name: &str, marked: &str) -> Value {
        json!({ "textDocument": self.document(name), "position": position(&self.text(name), marked) })
    }

    pub fn ask(&mut self, what: &str, name: &str, marked: &str) -> Value {
        self.request(&format!("textDocument/{what}"), self.at(name, marked)).unwrap()
    }

    /// `name: text` for a range within one line.
    fn excerpt(&self, name: &str, range: &Value) -> String {
        let number = |end: &str, part: &str| range[end][part].as_u64().unwrap() as usize;
        let text = self.text(name);
        let line: Vec<_> = text.split('\n').nth(number("start", "line")).unwrap().encode_utf16().collect();
        format!(
            "{name}: {}",
            String::from_utf16(&line[number("start", "character")..number("end", "character")]).unwrap()
        )
    }

    pub fn definitions(&mut self, name: &str, marked: &str) -> Vec<String> {
        let found = self.ask("definition", name, marked);
        found
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| self.excerpt(&self.name_of(&it["uri"]), &it["range"]))
            .collect()
    }

    pub fn hover(&mut self, name: &str, marked: &str) -> String {
        self.ask("hover", name, marked)["contents"]["value"].as_str().unwrap_or_default().into()
    }

    /// The text that each mistake points at, once the server has caught up, as it must to answer a hover.
    pub fn mistakes(&mut self) -> Vec<String> {
        let nowhere = json!({ "textDocument": self.document("none"), "position": position("", "‸") });
        assert_eq!(self.request("textDocument/hover", nowhere), Ok(Value::Null));
        let all = self.shown.iter().flat_map(|(name, all)| all.iter().map(move |it| (name, it)));
        all.map(|(name, it)| self.excerpt(name, &it["range"])).collect()
    }

    pub fn exit(mut self) -> Option<i32> {
        self.notify("exit", Value::Null);
        self.server.wait().unwrap().code()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // With its input closed, the server ends and clears up.
        let _ = self.server.wait();
    }
}

//! What the page asks for: manifests and their drafts, saving, and what the compiler makes of one.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use pinfold_manifest::{Call, LARGEST, Situation, Taint, Usage, World, compile, digest};
use pinfold_policy::{Refusal, printable};
use serde_json::{Value, json};

use super::drafts::{Draft, Drafts};
use super::edited_file::{EditedFile, Saved};

macro_rules! examples {
    ($($name:literal),+) => {
        [$(($name, include_str!(concat!("../../../../../profiles/manifests/", $name)))),+]
    };
}

const EXAMPLES: [(&str, &str); 4] = examples![
    "careful-coding.yaml",
    "read-only-review.yaml",
    "inbox-triage.yaml",
    "fix-the-tests.toml"
];

/// The page's names for the user's file and for the manifest that starts empty.
const FILE: &str = "file";
const NEW: &str = "new";

/// What only the holder of the printed link may read or change.
pub(super) struct Documents {
    file: Option<EditedFile>,
    /// Without a place for drafts, the page still edits and saves.
    drafts: Result<Drafts, Refusal>,
}

fn sentence(refusal: &Refusal) -> String {
    format!("{}; {}.", refusal.cause, refusal.fix)
}

fn field(query: &str, name: &str) -> Option<String> {
    let mut fields = url::form_urlencoded::parse(query.as_bytes());
    fields.find(|(key, _)| key == name).map(|(_, value)| value.into())
}

/// A refusal is an answer for the page to show, and no fault of the request's.
fn answer(result: Result<Value, Refusal>) -> Value {
    result.unwrap_or_else(|refusal| json!({ "refusal": sentence(&refusal) }))
}

fn text_of(body: Vec<u8>) -> Result<String, Refusal> {
    let text = String::from_utf8(body).ok().filter(|text| text.len() <= LARGEST);
    text.ok_or_else(|| Refusal::new("the text is not UTF-8 of at most 1 MiB", "shorten it"))
}

fn malformed() -> Refusal {
    Refusal::new("the request names no manifest that this page has", "reload the page")
}

/// What anyone may have: the examples.
pub(super) fn public_documents() -> Value {
    let examples = EXAMPLES.map(|(name, text)| json!({ "name": name, "text": text }));
    let notice = "To see your file and to keep drafts, open the link that pinfold printed.";
    json!({ "examples": examples, "file": null, "drafts": null, "notice": notice })
}

impl Documents {
    pub(super) fn open(file: Option<&Path>) -> Result<Self, Refusal> {
        let drafts = Drafts::locate();
        let has_a_draft = |real: &Path| {
            let id = real.as_os_str().as_bytes();
            drafts.as_ref().is_ok_and(|drafts| matches!(drafts.read(id), Ok(Some(_))))
        };
        Ok(Self { file: file.map(|path| EditedFile::open(path, has_a_draft)).transpose()?, drafts })
    }

    /// The examples, the file as it is now, and every draft of them.
    pub(super) fn list(&self) -> Value {
        let mut all = public_documents();
        all["file"] = self.file();
        all["notice"] = Value::Null;
        all["drafts"] = json!({});
        for document in [FILE, NEW].into_iter().chain(EXAMPLES.map(|(name, _)| name)) {
            let Some(id) = self.draft_id(document) else { continue };
            match self.drafts().and_then(|drafts| drafts.read(id)) {
                Ok(draft) => all["drafts"][document] = json!(draft),
                Err(refusal) => all["notice"] = sentence(&refusal).into(),
            }
        }
        all
    }

    /// The file as it is now. If its text cannot be had, `problem` says why.
    pub(super) fn file(&self) -> Value {
        let Some(file) = &self.file else { return Value::Null };
        let name = file.name();
        let snapshot = file.read();
        let text = snapshot.as_ref().map_err(Refusal::clone).and_then(|it| it.text(&name));
        let path = printable(&file.given.to_string_lossy());
        json!({
            "name": name,
            "id": digest(file.real.as_os_str().as_bytes()),
            "quoted_path": shlex::try_quote(&path).ok(),
            "version": snapshot.as_ref().ok().map(|it| it.version()),
            "exists": snapshot.as_ref().map_or(true, |it| it.exists()),
            "text": text.as_deref().unwrap_or_default(),
            "problem": text.as_ref().err().map(sentence),
        })
    }

    /// Writes `body` to the file, if that still has the version that `query` gives as `base`.
    pub(super) fn save(&self, body: Vec<u8>, query: &str) -> Value {
        let save = || {
            let (file, base) =
                self.file.as_ref().zip(field(query, "base")).ok_or_else(malformed)?;
            Ok(match file.save(&text_of(body)?, &base)? {
                Saved::Written(version) => json!({ "saved": version }),
                Saved::Conflict => json!({ "conflict": self.file() }),
            })
        };
        answer(save())
    }

    /// Keeps `body` as the draft of the `document` that `query` names. See [`Drafts::write`].
    pub(super) fn keep_draft(&self, body: Vec<u8>, query: &str) -> Value {
        let keep = || {
            let given = |name| field(query, name).ok_or_else(malformed);
            let document = given("document")?;
            let id = self.draft_id(&document).ok_or_else(malformed)?;
            let draft = Draft {
                text: text_of(body)?,
                base: given("base")?,
                tab: given("tab")?,
                sequence: given("sequence")?.parse().map_err(|_| malformed())?,
            };
            let discard = field(query, "discard").is_some_and(|it| it == "true");
            let rival = self.drafts()?.write(id, &draft, discard, &given("seen")?)?;
            Ok(json!({ "rival": rival }))
        };
        answer(keep())
    }

    fn drafts(&self) -> Result<&Drafts, Refusal> {
        self.drafts.as_ref().map_err(|why| {
            Refusal::new(format!("cannot keep drafts: {}", why.cause), why.fix.clone())
        })
    }

    /// A file's is its real path, which begins with `/` as no other does.
    fn draft_id<'a>(&'a self, document: &'a str) -> Option<&'a [u8]> {
        if document == FILE {
            return self.file.as_ref().map(|file| file.real.as_os_str().as_bytes());
        }
        let is_known = document == NEW || EXAMPLES.iter().any(|(name, _)| *name == document);
        is_known.then_some(document.as_bytes())
    }
}

/// The `name` in `query` decides between YAML and TOML, as a file's name does for a session.
pub(super) fn compiled(text: &[u8], query: &str) -> Value {
    match compile(&field(query, "name").unwrap_or_default(), text) {
        Ok(world) => {
            json!({ "problems": [], "preview": world.preview(), "trial": trial(&world, query) })
        }
        Err(found) => json!({ "problems": found.problems, "preview": null, "trial": null }),
    }
}

/// The gate's decisions, clean and tainted, on the call that `query` gives as `tool` and `input`.
/// The workspace is imaginary, so that nothing here looks at the machine's files.
fn trial(world: &World, query: &str) -> Option<Value> {
    let tool = field(query, "tool")?;
    let input = serde_json::from_str(&field(query, "input")?).ok()?;
    let workspace = Path::new("/workspace");
    let decide = |taint| {
        let situation = Situation {
            workspace,
            home: Path::new("/home/you"),
            taint,
            usage: Usage::default(),
            unattended: false,
            approved: false,
            is_exposed: &|_| false,
            resolve: &Path::to_path_buf,
        };
        world.decide(&Call { tool: &tool, input: &input, cwd: workspace }, &situation)
    };
    Some(json!({ "clean": decide(Taint::Clean), "tainted": decide(Taint::Tainted) }))
}

//! The caller's own git configuration, copied for the session without its credentials.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_policy::secrets::{has_login, looks_like_credential};
use pinfold_policy::{Caller, Content, Entry, Origin, SUPPLIED, View};

use super::as_path;
use super::config::{self, Setting};
use crate::autorun::{LAYER_MARKER, SHARED};

const ORIGIN: Origin = Origin::Automatic("your git configuration, without its credentials");

/// `git gc` would fail on the read-only logs of the work trees that a session cannot see.
const SPARE_OTHER_TREES: &str = "[gc]\n\treflogExpire = never\n\treflogExpireUnreachable = never\n\tworktreePruneExpire = never\n";

/// Git's own limit is ten deep. This one also bounds how wide.
const MOST_INCLUDES: usize = 32;

/// The caller's files, in the order that git reads them.
pub(crate) fn files(caller: &Caller) -> Vec<PathBuf> {
    match caller.path_variable("GIT_CONFIG_GLOBAL") {
        Some(file) => vec![file.into()],
        None => vec![xdg(caller).join("config"), caller.home.join(".gitconfig")],
    }
}

fn xdg(caller: &Caller) -> PathBuf {
    caller.directory_for("XDG_CONFIG_HOME", ".config").join("git")
}

/// Where the caller keeps the ignore patterns and the attributes that apply to every repository.
pub struct PatternFiles {
    pub(crate) ignore: PathBuf,
    pub(crate) attributes: PathBuf,
}

impl PatternFiles {
    /// The caller's patterns, and those that keep `git clean` and `git stash` from trying to remove a layer.
    pub(crate) fn ignore_text(&self, view: &View<'_>) -> Vec<u8> {
        let mut text = format!("/{SHARED}/\n{LAYER_MARKER}\n").into_bytes();
        text.extend(lines_of(view, &self.ignore, |line| !line.starts_with(b"#")));
        text
    }

    /// The caller's attributes. Unlike in an ignore file, a comment may be indented.
    pub(crate) fn attributes_text(&self, view: &View<'_>) -> Vec<u8> {
        lines_of(view, &self.attributes, |line| !line.trim_ascii_start().starts_with(b"#"))
    }
}

fn lines_of(view: &View<'_>, file: &Path, is_kept: fn(&[u8]) -> bool) -> Vec<u8> {
    let text = view.read_for_copy(file).unwrap_or_default();
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    lines.filter(|line| is_kept(line)).flatten().copied().collect()
}

/// Supplies the configuration.
pub(crate) fn supply(view: &mut View<'_>, ssh_signing: bool, other_trees: bool) -> PatternFiles {
    let caller = view.caller;
    let patterns = PatternFiles {
        ignore: xdg(caller).join("ignore"),
        attributes: xdg(caller).join("attributes"),
    };
    let mut copy = Copy { view, ssh_signing, includes: 0, patterns };
    let settings: Vec<Setting> = files(caller).iter().flat_map(|file| copy.read(file)).collect();
    let patterns = copy.patterns;
    let ignore = patterns.ignore_text(view);
    let attributes = patterns.attributes_text(view);

    let inside = caller.home.join(".config/git");
    let mut config = config::render(&settings);
    config.extend(if other_trees { SPARE_OTHER_TREES } else { "" }.bytes());
    for (at, content) in [
        (caller.home.join(".gitconfig"), config),
        (inside.join("ignore"), ignore),
        (inside.join("attributes"), attributes),
    ] {
        if !content.is_empty() {
            view.supply(&at, content, &ORIGIN);
        }
    }
    patterns
}

/// `git lfs install` and its like write to the global configuration, and fail if they cannot. It needs mounts.
pub fn make_global_config_editable(view: &mut [Entry], caller: &Caller) {
    let global = caller.home.join(".gitconfig");
    for entry in view.iter_mut().filter(|entry| entry.at == global && entry.origin == Some(ORIGIN))
    {
        if let Content::Text(text) = &mut entry.content {
            entry.content = Content::EditableText(std::mem::take(text));
        }
    }
}

struct Copy<'a, 'v> {
    view: &'a mut View<'v>,
    /// Whether the session can sign, through an SSH agent.
    ssh_signing: bool,
    includes: usize,
    patterns: PatternFiles,
}

impl Copy<'_, '_> {
    fn read(&mut self, file: &Path) -> Vec<Setting> {
        let caller = self.view.caller;
        let Some(text) = self.view.read_for_copy(file) else { return Vec::new() };
        let Some(parsed) = config::parse(&text) else {
            let fix = "mend it; `git config --list` names the line";
            self.view.note_left_out(file, "it is not valid configuration", fix);
            return Vec::new();
        };
        let mut kept = Vec::new();
        for mut setting in parsed.into_iter().filter(travels) {
            let named = as_path(setting.bytes());
            let path = caller.absolute(named, file.parent().unwrap_or(file));
            let is_absolute = named.is_absolute() || named.starts_with("~");
            match (setting.section.as_str(), setting.name.as_str()) {
                _ if setting.is_include() => {
                    self.includes += 1;
                    let copy = Path::new(SUPPLIED).join(format!("gitconfig-{}", self.includes));
                    if self.includes <= MOST_INCLUDES {
                        let included = self.read(&path);
                        self.view.supply(&copy, config::render(&included), &ORIGIN);
                    } else if self.includes == MOST_INCLUDES + 1 {
                        let why =
                            format!("only {MOST_INCLUDES} of git's included files are copied");
                        self.view.note_left_out(&path, &why, "include fewer");
                    }
                    setting.value = Some(copy.as_os_str().as_bytes().into());
                }
                (_, "gpgsign" | "forcesignannotated") if !self.ssh_signing => continue,
                // Given a public key, ssh-keygen asks the agent.
                ("user", "signingkey")
                    if is_absolute && self.ssh_signing && !setting.bytes().ends_with(b".pub") =>
                {
                    setting.value = Some([setting.bytes(), b".pub"].concat());
                }
                ("http", "sslcainfo") if is_absolute => {
                    self.view.supply_certificates(&path, &path, &ORIGIN)
                }
                ("core", "excludesfile") => {
                    self.patterns.ignore = path;
                    continue;
                }
                ("core", "attributesfile") if is_absolute => {
                    self.patterns.attributes = path;
                    continue;
                }
                ("core", "hookspath") | ("commit", "template") | ("init", "templatedir")
                    if is_absolute =>
                {
                    self.view.show_if_safe(&path, &ORIGIN);
                }
                _ => {}
            }
            kept.push(setting);
        }
        kept
    }
}

/// Whether a setting holds no credential.
fn travels(setting: &Setting) -> bool {
    let name = setting.name.as_str();
    let secret = match setting.section.as_str() {
        "credential" | "imap" | "sendemail" => true,
        "http" => !matches!(name, "postbuffer" | "version" | "sslcainfo" | "sslverify"),
        "alias" | "interactive" => false,
        _ => name != "signingkey" && (looks_like_credential(name) || name.ends_with("pass")),
    };
    let texts = [setting.subsection.as_deref().unwrap_or_default(), setting.bytes()];
    !secret && !texts.into_iter().any(|text| has_login(&String::from_utf8_lossy(text)))
}

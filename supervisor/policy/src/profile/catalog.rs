//! Finding a profile by name: the user's own, else the machine's, else a built-in one.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::{Layer, LayerSource, Profile, ProfileFile};
use crate::{Caller, FsCache, Origin, Refusal, document, printable};

const BASE: &str = "base";

/// The agents besides Claude that have a built-in profile, each named like its program.
pub const OTHER_AGENTS: [&str; 5] = ["aider", "codex", "copilot", "gemini", "opencode"];

const PROFILES: &str = "profiles";
const ADD_ONS: &str = "add-ons";

/// A file that is compiled in. It is parsed when it is first used.
struct BuiltIn {
    kind: &'static str,
    name: &'static str,
    text: &'static str,
    parsed: OnceLock<Result<Arc<ProfileFile>, Refusal>>,
}

macro_rules! built_in {
    ($kind:expr, $directory:literal, $name:literal $(, $further:literal)*) => {
        BuiltIn {
            kind: $kind,
            name: $name,
            text: concat!(
                include_str!(concat!("../../../../profiles/", $directory, $name, ".toml")),
                $(include_str!(concat!("../../../../profiles/", $further, ".toml")),)*
            ),
            parsed: OnceLock::new(),
        }
    };
}

static BUILT_IN: [BuiltIn; 17] = [
    built_in!(PROFILES, "", "aider"),
    built_in!(PROFILES, "", "base", "auto-run", "tools"),
    built_in!(PROFILES, "", "claude"),
    built_in!(PROFILES, "", "codex"),
    built_in!(PROFILES, "", "consult"),
    built_in!(PROFILES, "", "copilot"),
    built_in!(PROFILES, "", "execute"),
    built_in!(PROFILES, "", "gemini"),
    built_in!(PROFILES, "", "opencode"),
    built_in!(ADD_ONS, "add-ons/", "browser"),
    built_in!(ADD_ONS, "add-ons/", "caches"),
    built_in!(ADD_ONS, "add-ons/", "connectors"),
    built_in!(ADD_ONS, "add-ons/", "github"),
    built_in!(ADD_ONS, "add-ons/", "gpu"),
    built_in!(ADD_ONS, "add-ons/", "ide"),
    built_in!(ADD_ONS, "add-ons/", "localhost"),
    built_in!(ADD_ONS, "add-ons/", "ssh-agent"),
];

/// A row of `pinfold profile list`.
#[derive(Debug)]
pub struct Listed {
    pub name: String,
    /// This is `None` for a built-in profile.
    pub path: Option<PathBuf>,
}

pub struct Catalog<'a> {
    caller: &'a Caller,
    fs_cache: &'a FsCache<'a>,
    /// The one that wins comes first.
    directories: [PathBuf; 2],
    /// This is [`PROFILES`] or [`ADD_ONS`], which is also the name of their directory.
    kind: &'static str,
}

impl<'a> Catalog<'a> {
    pub fn profiles(caller: &'a Caller, fs_cache: &'a FsCache<'a>) -> Self {
        Self::new(PROFILES, caller, fs_cache)
    }

    pub fn add_ons(caller: &'a Caller, fs_cache: &'a FsCache<'a>) -> Self {
        Self::new(ADD_ONS, caller, fs_cache)
    }

    fn new(kind: &'static str, caller: &'a Caller, fs_cache: &'a FsCache<'a>) -> Self {
        let directories = [caller.config_directory(), "/etc/pinfold".into()];
        Self { caller, fs_cache, kind, directories: directories.map(|path| path.join(kind)) }
    }

    fn built_in(&self) -> impl Iterator<Item = &'static BuiltIn> {
        BUILT_IN.iter().filter(|file| file.kind == self.kind)
    }

    pub fn list(&self) -> Vec<Listed> {
        let mut found: BTreeMap<String, Option<PathBuf>> =
            self.built_in().map(|file| (file.name.into(), None)).collect();
        for directory in self.directories.iter().rev() {
            for (file, _) in self.fs_cache.list(directory).iter() {
                if let Some(name) = file.to_str().and_then(|file| file.strip_suffix(".toml")) {
                    found.insert(name.into(), Some(directory.join(file)));
                }
            }
        }
        found.into_iter().map(|(name, path)| Listed { name, path }).collect()
    }

    /// The profile that is named like `program`, else `base`.
    pub fn for_program(&self, program: &Path) -> Result<Profile, Refusal> {
        let name = program.file_name().and_then(|name| name.to_str()).unwrap_or(BASE);
        match self.named(name, &[])? {
            Some(layer) => self.chain(name.into(), layer),
            None => self.load(Path::new(BASE)),
        }
    }

    /// The profile with this name, or in this file.
    pub fn load(&self, wanted: &Path) -> Result<Profile, Refusal> {
        let layer = self.find(wanted, &self.caller.directory, &[])?;
        self.chain(wanted.to_string_lossy().into(), layer)
    }

    fn chain(&self, name: String, top: Layer) -> Result<Profile, Refusal> {
        let mut layers = vec![top];
        while let Some(last) = layers.last() {
            // Every profile starts from `base`. An add-on starts from nothing.
            let needs_base = self.kind == PROFILES && last.origin != Origin::BuiltIn(BASE);
            let Some(parent) = last.file.extends.as_deref().or(needs_base.then_some(BASE)) else {
                break;
            };
            let parent = Path::new(parent.trim());
            let beside = last.path.as_deref().and_then(Path::parent).unwrap_or(Path::new("/"));
            let layer = self.find(parent, beside, &layers).map_err(|refusal| Refusal {
                cause: format!("{} (extended by {})", refusal.cause, last.origin),
                ..refusal
            })?;
            layers.push(layer);
        }
        layers.reverse();
        let sources = layers.iter().map(|layer| self.source_of(layer)).collect();
        Ok(Profile { name, sources, layers, hidden_patterns: Vec::new() })
    }

    fn source_of(&self, layer: &Layer) -> LayerSource {
        match (&layer.path, &layer.origin) {
            (Some(path), _) => LayerSource::File(self.fs_cache.locate(path).as_path().into()),
            (None, Origin::BuiltIn(name)) => LayerSource::BuiltIn((*name).into()),
            (None, other) => LayerSource::BuiltIn(other.to_string()),
        }
    }

    /// Reads a profile again from exactly these sources. No name is looked up and no link is
    /// followed, since a session may have written either in the meantime.
    pub fn reload(&self, name: String, sources: &[LayerSource]) -> Result<Profile, Refusal> {
        let reload = |source: &LayerSource| match source {
            LayerSource::BuiltIn(name) => self.built_in_layer(name)?.ok_or_else(|| {
                let cause = format!("there is no longer a built-in profile `{}`", printable(name));
                Refusal::new(cause, "start a new conversation")
            }),
            LayerSource::File(real) => {
                let real = Path::new(&real.0);
                if self.fs_cache.locate(real) != real {
                    let shown = self.caller.show(real);
                    return Err(Refusal::new(
                        format!("the profile {shown} is now reached through a link"),
                        "put it back, or start a new conversation",
                    ));
                }
                self.read(real.into())
            }
        };
        let layers = sources.iter().map(reload).collect::<Result<_, _>>()?;
        Ok(Profile { name, sources: sources.into(), layers, hidden_patterns: Vec::new() })
    }

    /// Whether `wanted` is the path of a file, and not a name in the catalog.
    pub fn is_path(wanted: &str) -> bool {
        wanted.contains('/') || wanted.ends_with(".toml")
    }

    fn find(&self, wanted: &Path, beside: &Path, used: &[Layer]) -> Result<Layer, Refusal> {
        let text = wanted.to_string_lossy();
        let found = if Self::is_path(&text) {
            let path = self.caller.absolute(wanted, beside);
            let real = self.fs_cache.locate(&path);
            let mut earlier = used.iter().filter_map(|layer| layer.path.as_ref());
            (!earlier.any(|path| self.fs_cache.locate(path) == real)).then(|| self.read(path))
        } else {
            self.named(&text, used).transpose()
        };
        found.unwrap_or_else(|| {
            let names: Vec<String> = self.list().into_iter().map(|listed| listed.name).collect();
            let shown = printable(&text);
            if !used.is_empty() && (names.contains(&shown) || text.ends_with(".toml")) {
                let cause = format!("the profile `{shown}` extends itself");
                return Err(Refusal::new(cause, "change one `extends`, to break the circle"));
            }
            let near = document::nearest(&text, names.iter().map(String::as_str)).unwrap_or(BASE);
            Err(Refusal::new(
                format!("there is no {} `{shown}`", self.kind.trim_end_matches('s')),
                format!("did you mean `{near}`? `pinfold profile list` shows them all"),
            ))
        })
    }

    /// Skips the layers in `used`, so that a user's `claude` can extend the built-in one.
    fn named(&self, name: &str, used: &[Layer]) -> Result<Option<Layer>, Refusal> {
        for directory in &self.directories {
            let path = directory.join(format!("{name}.toml"));
            let absent = self.fs_cache.status(&path).is_err_and(|error| {
                use ErrorKind::{InvalidFilename, NotADirectory, NotFound};
                matches!(error.kind(), NotFound | NotADirectory | InvalidFilename)
            });
            if !absent && !used.iter().any(|layer| layer.path.as_ref() == Some(&path)) {
                return self.read(path).map(Some);
            }
        }
        self.built_in_layer(name)
    }

    fn built_in_layer(&self, name: &str) -> Result<Option<Layer>, Refusal> {
        let Some(built_in) = self.built_in().find(|file| file.name == name) else {
            return Ok(None);
        };
        let parse = || document::parse(name, built_in.text.as_bytes()).map(Arc::new);
        let file = built_in.parsed.get_or_init(parse).clone()?;
        Ok(Some(Layer { origin: Origin::BuiltIn(built_in.name), path: None, file }))
    }

    fn read(&self, path: PathBuf) -> Result<Layer, Refusal> {
        let name = self.caller.show(&path);
        let bytes = self.fs_cache.read(&path).map_err(|error| {
            document::unreadable(&name, error, |error| {
                Refusal::new(
                    format!("cannot read the profile {name}: {error}"),
                    "check its path, or choose one from `pinfold profile list`",
                )
            })
        })?;
        let file = Arc::new(document::parse(&name, &bytes)?);
        Ok(Layer { origin: Origin::File(name), path: Some(path), file })
    }
}

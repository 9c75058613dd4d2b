//! The file that the page edits: reading it, and replacing it if nobody else has changed it.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use pinfold_manifest::{LARGEST, Problems, decode, digest};
use pinfold_policy::{Refusal, printable};
use pinfold_sys::{Directory, lock};
use rustix::fs::{Access, AtFlags, Mode, OFlags};

use super::file::read_from;

/// The version of a file that does not exist.
const MISSING: &str = "missing";

pub(super) struct EditedFile {
    /// As the user named it, made absolute. It may be a link.
    pub(super) given: PathBuf,
    /// Where that led at the start. No other file is read or written, wherever a link later leads.
    pub(super) real: PathBuf,
    /// Two tabs that save at once must not both find the file unchanged.
    saving: Mutex<()>,
    /// The last version that existed. If the file is removed and saved again, it gets that one's mode and encoding.
    last_seen: Mutex<Snapshot>,
}

/// The file as it is at one moment.
#[derive(Clone, Default)]
pub(super) struct Snapshot {
    bytes: Vec<u8>,
    /// `None` if the file has been removed.
    opened: Option<(Arc<File>, Metadata)>,
}

pub(super) enum Saved {
    /// The file now has this version.
    Written(String),
    /// The file is not the version that the text was based on, and is left alone.
    Conflict,
}

impl Snapshot {
    /// Changes whenever the content does.
    pub(super) fn version(&self) -> String {
        if self.exists() { digest(&self.bytes) } else { MISSING.into() }
    }

    pub(super) fn exists(&self) -> bool {
        self.opened.is_some()
    }

    /// The text need not compile.
    pub(super) fn text(&self, name: &str) -> Result<String, Refusal> {
        let text = decode(&self.bytes);
        Ok(text.map_err(|it| Problems { file: name.into(), problems: vec![it] })?.into())
    }

    /// `text` in this file's encoding and with its line ends. A browser sends UTF-8 and `\n`.
    fn encode_alike(&self, text: &str) -> Vec<u8> {
        let old = decode(&self.bytes).unwrap_or_default();
        let uses_crlf = old.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r'));
        let text =
            if uses_crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text.into() };
        let marked = format!("\u{feff}{text}");
        match self.bytes[..] {
            [0xff, 0xfe, ..] => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            [0xfe, 0xff, ..] => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            [0xef, 0xbb, 0xbf, ..] => marked.into_bytes(),
            _ => text.into_bytes(),
        }
    }
}

impl EditedFile {
    /// The file may be missing only if `has_a_draft` says so of its real path.
    pub(super) fn open(path: &Path, has_a_draft: impl Fn(&Path) -> bool) -> Result<Self, Refusal> {
        let unreadable = |error| super::file::unreadable(path, &error);
        let given = std::path::absolute(path).map_err(unreadable)?;
        let where_it_was = || Some(given.parent()?.canonicalize().ok()?.join(given.file_name()?));
        let real = given
            .canonicalize()
            .or_else(|error| where_it_was().filter(|it| has_a_draft(it)).ok_or(error));
        let fix =
            "to start a manifest, copy an example to that name, or make it empty with `touch`";
        let file = Self {
            real: real.map_err(|error| Refusal::new(unreadable(error).cause, fix))?,
            given,
            saving: Mutex::default(),
            last_seen: Mutex::default(),
        };
        file.read()?.text(&file.name())?;
        Ok(file)
    }

    pub(super) fn name(&self) -> String {
        printable(&self.given.file_name().unwrap_or_default().to_string_lossy())
    }

    pub(super) fn read(&self) -> Result<Snapshot, Refusal> {
        if self.given.canonicalize().is_ok_and(|now| now != self.real) {
            return Err(Refusal::new(
                format!("{} now leads to another file than when pinfold started", self.name()),
                "copy or download your text, check where the link leads, and start `pinfold manifest serve` again",
            ));
        }
        let snapshot = pinfold_sys::open_real_file(&self.real).and_then(|file| {
            let metadata = file.metadata()?;
            let snapshot =
                Snapshot { bytes: read_from(&file)?, opened: Some((file.into(), metadata)) };
            lock(&self.last_seen).clone_from(&snapshot);
            Ok(snapshot)
        });
        match snapshot {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Snapshot::default()),
            other => other.map_err(|error| super::file::unreadable(&self.given, &error)),
        }
    }

    /// Replaces the file with `text` in one step, if its version is still `base`.
    pub(super) fn save(&self, text: &str, base: &str) -> Result<Saved, Refusal> {
        let _saving = lock(&self.saving);
        let failed = |error: io::Error| {
            Refusal::new(
                format!("cannot save {}: {error}", self.name()),
                "check that you may write to the file and its directory, or use Download",
            )
        };
        let old = self.read()?;
        if old.version() != base {
            return Ok(Saved::Conflict);
        }
        let pattern = lock(&self.last_seen).clone();
        let bytes = pattern.encode_alike(text);
        if bytes.len() > LARGEST {
            let cause = format!("cannot save {}: it would be larger than 1 MiB", self.name());
            return Err(Refusal::new(cause, "shorten it"));
        }
        let name = self.real.file_name().unwrap_or_default();
        let directory =
            Directory::open(self.real.parent().unwrap_or(&self.real)).map_err(failed)?;
        if old.exists() {
            // A rename would replace a read-only file too.
            rustix::fs::accessat(&directory, name, Access::WRITE_OK, AtFlags::empty())
                .map_err(|errno| failed(errno.into()))?;
        }
        let mut replacement = Replacement::create(&directory).map_err(failed)?;
        replacement.fill(&bytes, &pattern).map_err(failed)?;
        // Writing may have taken a while, so the file is compared again just before it is replaced.
        if self.read()?.version() != base {
            return Ok(Saved::Conflict);
        }
        replacement.rename(name).map_err(failed)?;
        Ok(Saved::Written(digest(&bytes)))
    }
}

/// A private file beside the one that it is to replace. It is removed unless it is renamed.
pub(super) struct Replacement<'a> {
    directory: &'a Directory,
    name: String,
    pub(super) file: File,
}

impl<'a> Replacement<'a> {
    pub(super) fn create(directory: &'a Directory) -> io::Result<Self> {
        let random = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
        let name = format!(".pinfold-save-{random:016x}");
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = rustix::fs::openat(directory, &name, flags, Mode::RUSR | Mode::WUSR)?.into();
        Ok(Self { directory, name, file })
    }

    /// Writes `bytes`, and takes on the owner, the group, the attributes and the mode of `old`.
    fn fill(&mut self, bytes: &[u8], old: &Snapshot) -> io::Result<()> {
        self.file.write_all(bytes)?;
        if let Some((file, metadata)) = &old.opened {
            let new = self.file.metadata()?;
            if (new.uid(), new.gid()) != (metadata.uid(), metadata.gid()) {
                fchown(&self.file, Some(metadata.uid()), Some(metadata.gid())).map_err(
                    |error| {
                        io::Error::other(format!("its owner and group cannot be kept: {error}"))
                    },
                )?;
            }
            pinfold_sys::copy_attributes(file, &self.file);
            self.file.set_permissions(metadata.permissions())?;
        }
        self.file.sync_all()
    }

    pub(super) fn rename(self, to: &OsStr) -> io::Result<()> {
        rustix::fs::renameat(self.directory, &self.name, self.directory, to)?;
        // The file is replaced by now, and some file systems cannot sync a directory.
        let _ = rustix::fs::fsync(self.directory);
        Ok(())
    }
}

impl Drop for Replacement<'_> {
    fn drop(&mut self) {
        let _ = rustix::fs::unlinkat(self.directory, &self.name, AtFlags::empty());
    }
}

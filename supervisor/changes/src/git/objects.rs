//! Reading git's objects, and checking each against its id.
//!
//! A session can overwrite an object's file, and git does not notice when it reads one.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::Runner;
use crate::Node;

/// No commit or tree of a real project is larger.
const LARGEST_OBJECT: u64 = 16 << 20;

/// A session can put a FIFO in the place of an object, on which git would wait for ever.
const TIME_LIMIT: Duration = Duration::from_secs(10);

const SHA1_DIGITS: usize = 40;

pub(super) struct Objects {
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
    /// Dropping it ends git.
    _in_use: mpsc::Sender<()>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Commit {
    pub(super) tree: String,
    pub(super) parents: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct TreeEntry {
    pub(super) mode: u32,
    pub(super) id: String,
}

impl Objects {
    pub(super) fn open(runner: &Runner) -> io::Result<Self> {
        let mut command = runner.command(&["cat-file", "--batch-command"]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn()?;
        let (requests, answers) =
            child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let (in_use, dropped) = mpsc::channel();
        std::thread::Builder::new().spawn(move || end_when_due(child, &dropped))?;
        Ok(Self { requests, answers: BufReader::new(answers), _in_use: in_use })
    }

    /// An object's kind and size, as git claims them. `None` if it has no such object.
    pub(super) fn describe(&mut self, id: &str) -> io::Result<Option<(String, u64)>> {
        self.request("info", id)
    }

    /// An object's kind and content. `None` if it is missing, too large, or not what its id says.
    pub(super) fn read(&mut self, id: &str) -> io::Result<Option<(String, Vec<u8>)>> {
        if self.describe(id)?.is_none_or(|(_, size)| size > LARGEST_OBJECT) {
            return Ok(None);
        }
        let Some((kind, size)) = self.request("contents", id)? else { return Ok(None) };
        if size > LARGEST_OBJECT {
            return Err(io::ErrorKind::InvalidData.into());
        }
        // A line end follows the content.
        let mut content = vec![0; size as usize + 1];
        self.answers.read_exact(&mut content)?;
        content.pop();
        let is_genuine = id_of(&kind, size, content.as_slice(), id.len())? == id;
        Ok(is_genuine.then_some((kind, content)))
    }

    fn request(&mut self, verb: &str, id: &str) -> io::Result<Option<(String, u64)>> {
        self.requests.write_all(format!("{verb} {id}\n").as_bytes())?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        match line.split_ascii_whitespace().collect::<Vec<_>>()[..] {
            [_, "missing"] => Ok(None),
            [_, kind, size] => Ok(Some((kind.into(), size.parse().map_err(io::Error::other)?))),
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }
}

fn end_when_due(mut git: Child, dropped: &mpsc::Receiver<()>) -> io::Result<()> {
    // Either the reader was dropped or its time is up. Git is ended in both cases.
    let _ = dropped.recv_timeout(TIME_LIMIT);
    git.kill()?;
    git.wait().map(drop)
}

/// The id that git gives this content, with so many digits.
pub(super) fn id_of(
    kind: &str,
    size: u64,
    content: impl Read,
    digits: usize,
) -> io::Result<String> {
    fn hash<D: Digest>(header: String, content: impl Read) -> io::Result<String> {
        let mut hash = D::new_with_prefix(header);
        let mut content = BufReader::new(content);
        while let block @ [_, ..] = content.fill_buf()? {
            let length = block.len();
            hash.update(block);
            content.consume(length);
        }
        Ok(hex::encode(hash.finalize()))
    }
    let header = format!("{kind} {size}\0");
    if digits == SHA1_DIGITS {
        hash::<Sha1>(header, content)
    } else {
        hash::<Sha256>(header, content)
    }
}

/// The entries by which git might have `node` in a tree. `open` gives a file's content.
pub(super) fn entries_for(
    node: &Node,
    open: &dyn Fn() -> io::Result<std::fs::File>,
    digits: usize,
) -> io::Result<Vec<TreeEntry>> {
    /// Git would hardly be asked to keep a larger file, and a sparse one would take hours to hash.
    const LARGEST_BLOB: u64 = 1 << 30;

    let of_bytes = |mode: u32, bytes: &[u8]| {
        Ok::<_, io::Error>(TreeEntry {
            mode,
            id: id_of("blob", bytes.len() as u64, bytes, digits)?,
        })
    };
    match node {
        Node::Link(target) => Ok(vec![of_bytes(0o120_000, target.0.as_encoded_bytes())?]),
        Node::File { mode, blob } if blob.size <= LARGEST_BLOB => {
            let mode = if mode & 0o100 == 0 { 0o100_644 } else { 0o100_755 };
            if blob.size > LARGEST_OBJECT {
                return Ok(vec![TreeEntry {
                    mode,
                    id: id_of("blob", blob.size, open()?, digits)?,
                }]);
            }
            let mut bytes = Vec::new();
            open()?.take(blob.size).read_to_end(&mut bytes)?;
            let mut entries = vec![of_bytes(mode, &bytes)?];
            // With `core.autocrlf` or an `eol` attribute, a checkout gives every line a return.
            if let Ok(text) = str::from_utf8(&bytes)
                && text.contains("\r\n")
                && text.matches('\n').count() == text.matches("\r\n").count()
            {
                entries.push(of_bytes(mode, text.replace("\r\n", "\n").as_bytes())?);
            }
            Ok(entries)
        }
        _ => Ok(Vec::new()),
    }
}

/// Whether `node` is what a checkout of the blob `id` with `mode` would give.
pub(crate) fn is_same_as_blob(
    node: &Node,
    open: &dyn Fn() -> io::Result<std::fs::File>,
    mode: u32,
    id: &str,
) -> io::Result<bool> {
    Ok(entries_for(node, open, id.len())?.contains(&TreeEntry { mode, id: id.into() }))
}

/// The ids in the header lines of a commit or a tag that start with `field`.
pub(super) fn header_ids(content: &[u8], field: &str) -> Vec<String> {
    let header = content.split(|&byte| byte == b'\n').take_while(|line| !line.is_empty());
    let values = header.filter_map(|line| line.strip_prefix(field.as_bytes())?.strip_prefix(b" "));
    values.flat_map(super::ids_in).collect()
}

pub(super) fn parse_commit(content: &[u8]) -> Option<Commit> {
    let tree = header_ids(content, "tree").into_iter().next()?;
    Some(Commit { tree, parents: header_ids(content, "parent") })
}

/// An entry is its mode in octal, a space, its name, a NUL, and the bytes of an id.
pub(super) fn find_in_tree(mut tree: &[u8], name: &[u8], digits: usize) -> Option<TreeEntry> {
    loop {
        let (label, rest) = tree.split_at(tree.iter().position(|&byte| byte == 0)?);
        let (id, rest) = rest[1..].split_at_checked(digits / 2)?;
        let (mode, own_name) = label.split_at(label.iter().position(|&byte| byte == b' ')?);
        if own_name[1..] == *name {
            let mode = u32::from_str_radix(str::from_utf8(mode).ok()?, 8).ok()?;
            return Some(TreeEntry { mode, id: hex::encode(id) });
        }
        tree = rest;
    }
}

//! The layers' copies of files of secrets.
//!
//! Such a copy has stand-ins, while the record has the text that they stand for. So the rest of the guard
//! compares, merges and passes real texts, and a stand-in never reaches the host without consent.

use std::io;
use std::path::{Path, PathBuf};

use pinfold_workspace::autorun::Content;
use pinfold_workspace::secret_files::{Format, Originals};

use super::record::{Known, Masked, file_of};
use super::state::State;
use crate::Node;
use crate::node::naming;

impl State {
    /// What a layer's copy of `path` is to be, if it stands for `node`.
    pub(super) fn copy_for(&self, path: &Path, node: Node) -> io::Result<Known> {
        let Some(&format) = self.run.masked.get(path).filter(|_| node.blob().is_some()) else {
            return Ok(Known::unread(node));
        };
        let text = format.mask(&self.text_of(Some(&node))?);
        let shown = self.with_room(|| self.store.add_bytes(&text))?;
        Ok(Known { masked: Some(Masked { format, shown }), ..Known::unread(node) })
    }

    /// Whether the copy has stand-ins exactly if it should.
    pub(super) fn is_masked_as_needed(&self, path: &Path, copy: &Known) -> bool {
        copy.node.blob().is_none() || copy.masked.is_some() == self.run.masked.contains(path)
    }

    /// What a session means by the copy that it has left at `path`, and whether that would cost the user a
    /// secret. `was` is what the copy was before.
    pub(super) fn unmask(
        &self,
        path: &Path,
        was: Option<&Known>,
        now: Option<Known>,
    ) -> io::Result<(Option<Known>, bool)> {
        let format = match was.filter(|was| was.node.blob().is_some()) {
            Some(was) => was.masked.map(|masked| masked.format),
            None => self.run.masked.get(path).copied(),
        };
        let Some(format) = format.filter(|_| now.as_ref() != was) else { return Ok((now, false)) };
        let shown = was.map(Known::on_disk);
        let originals = Originals {
            base: &self.text_of(self.base_of(path, was).as_ref())?,
            shown: &self.text_of(shown.as_ref())?,
            meant: &self.text_of(was.map(|was| &was.node))?,
        };
        let edited = self.text_of(now.as_ref().map(|now| &now.node))?;
        let unmasked = format.unmask(&edited, &originals);
        let Some(Known { node: Node::File { mode, blob }, .. }) = now else {
            return Ok((now, unmasked.spoils_secrets));
        };
        let is_same_text = shown.and_then(|it| it.blob()) == Some(blob);
        let meant = match was.and_then(|was| was.node.blob()).filter(|_| is_same_text) {
            Some(meant) => meant,
            // It is too large to read, so it stands for itself.
            None if edited.len() as u64 != blob.size => blob,
            None => self.with_room(|| self.store.add_bytes(&unmasked.text))?,
        };
        let node = Node::File { mode, blob: meant };
        let masked = Some(Masked { format, shown: blob });
        Ok((now.map(|now| Known { node, masked, ..now }), unmasked.spoils_secrets))
    }

    /// The version that the sessions' changes to a copy began from.
    fn base_of(&self, path: &Path, was: Option<&Known>) -> Option<Node> {
        let was = file_of(was);
        let mut newest_first = self.record.held.iter().rev();
        let in_effect =
            newest_first.find(|it| it.path == path && !it.is_superseded && it.after == was);
        in_effect.map_or(was, |held| held.before.clone())
    }

    /// A session does not start while a layer would show it a secret.
    pub(super) fn check_all_is_masked(&self, masked: &[(PathBuf, Format)]) -> io::Result<()> {
        for (path, _) in masked {
            let copy = self.record.layer_over(path).and_then(|private| private.copies.get(path));
            if copy.is_some_and(|copy| !self.is_masked_as_needed(path, copy)) {
                return Err(naming(path, io::Error::other("another session keeps changing it")));
            }
        }
        Ok(())
    }

    /// What is no file of moderate size has no text.
    pub(super) fn text_of(&self, node: Option<&Node>) -> io::Result<Vec<u8>> {
        Ok(match self.content(node)? {
            Content::File(text) => text,
            Content::NoFile | Content::Other => Vec::new(),
        })
    }
}

//! Writing guarded files on the host, and merging versions of them.

use std::io;

use pinfold_workspace::autorun::{Format, LayerKind, OnConflict, Verdict};

use super::judge::Case;
use super::record::Known;
use super::state::State;
use crate::change::with_directories;
use crate::node::{Found, is_out_of_space};
use crate::{Change, Node, Placement, WriteError};

impl State {
    /// Makes changes to files, all or none, and accepts the result.
    pub(super) fn write_host(&mut self, mut changes: Vec<Change>) -> Result<(), WriteError> {
        for change in &mut changes {
            change.placement = self.placement_for(change);
        }
        let changes = with_directories(changes)?;
        match self.writer().write(changes.clone()) {
            Err(WriteError::Failed(error)) if is_out_of_space(&error) && self.release_reserve() => {
                self.writer().write(changes.clone())?
            }
            written => written?,
        }
        for change in changes {
            self.written.push(change.path.clone());
            self.run.pending.remove(&change.path);
            let after =
                if change.is_directory() { Some(super::look::DIRECTORY) } else { change.after };
            self.record.files.set(&change.path, after.map(Known::unread));
        }
        Ok(())
    }

    /// A file that a running session has a layer on is not replaced, since its mount would drop, unless
    /// it has other names.
    pub(super) fn placement_for(&self, change: &Change) -> Placement {
        let is_mount_point = self.run.uses_layer(&change.path)
            && self
                .record
                .layer_over(&change.path)
                .is_some_and(|it| it.layer.kind != LayerKind::Directory);
        let has_other_names =
            || Found::at(&change.path).is_ok_and(|it| it.is_some_and(|it| it.stat.st_nlink > 1));
        if is_mount_point && !has_other_names() && is_text_on_both_sides(change) {
            Placement::InPlace
        } else {
            Placement::FromStore
        }
    }

    /// `ours` with the changes from `base` to `theirs`. The outer `None` is a conflict.
    pub(super) fn merge(
        &self,
        format: Format,
        [base, ours, theirs]: [Option<&Node>; 3],
        on_conflict: OnConflict,
    ) -> io::Result<Option<Option<Node>>> {
        if ours == base || ours == theirs {
            return Ok(Some(theirs.cloned()));
        }
        if theirs == base {
            return Ok(Some(ours.cloned()));
        }
        let Some(Node::File { mode: our_mode, .. }) = ours else { return Ok(None) };
        // Removing a file that the other side has edited would lose the edit.
        if theirs.is_none() && on_conflict == OnConflict::Fail {
            return Ok(None);
        }
        let mode_of = |node: Option<&Node>| match node {
            Some(Node::File { mode, .. }) => Some(*mode),
            _ => None,
        };
        let mode =
            mode_of(theirs).filter(|_| mode_of(base) == Some(*our_mode)).unwrap_or(*our_mode);
        let [base, ours, theirs] =
            [self.content(base)?, self.content(ours)?, self.content(theirs)?];
        let (Some(base), Some(ours), Some(theirs)) = (base.text(), ours.text(), theirs.text())
        else {
            return Ok(None);
        };
        let Some(merged) = format.merge(base, ours, theirs, on_conflict) else { return Ok(None) };
        Ok(Some(Some(Node::File { mode, blob: self.with_room(|| self.store.add_bytes(&merged))? })))
    }

    /// What the host is to have of a change that does not wholly pass.
    pub(super) fn passing_part(
        &self,
        verdict: &Verdict,
        case: Case<'_>,
    ) -> io::Result<Option<Node>> {
        match (verdict, case.before.or(case.after)) {
            (Verdict::Partly(text), Some(Node::File { mode, .. })) => Ok(Some(Node::File {
                mode: *mode,
                blob: self.with_room(|| self.store.add_bytes(text))?,
            })),
            _ => Ok(case.before.cloned().filter(|node| *node != Node::Special)),
        }
    }
}

pub(super) fn is_text_on_both_sides(change: &Change) -> bool {
    let is_text = |node: &Option<Node>| {
        node.as_ref()
            .and_then(Node::blob)
            .is_some_and(|blob| blob.size <= pinfold_workspace::autorun::LARGEST_JUDGED)
    };
    is_text(&change.before) && is_text(&change.after)
}

//! The reviews among the records: finding those that wait, and removing those that are decided.

use std::path::{Path, PathBuf};
use std::time::Duration;

use pinfold_changes::review::{Decided, Review};

use super::{Store, ids_in};
use crate::id::SessionId;
use crate::record::{REVIEWS, Record};

impl Store {
    /// Where the review is that the session with this id began.
    pub fn review_of(&self, id: &SessionId) -> PathBuf {
        self.directory.join(REVIEWS).join(id.as_str())
    }

    /// The undecided reviews in which a session of this name has worked, the newest session first. A project
    /// that has been renamed is looked for at `hint`. Blocks.
    pub fn waiting_reviews(&self, name: &str, hint: &Path) -> Vec<(Record, Review)> {
        let begun = ids_in(&self.directory.join(REVIEWS));
        if !begun.iter().any(|id| Review::is_undecided(&self.review_of(id))) {
            return Vec::new();
        }
        let records = self.all().into_iter().filter_map(|id| self.read(&id).ok());
        let named = records.filter(|record| record.start.name.as_deref() == Some(name));
        let open = |record: Record| Some((Review::open(&record.review()?, hint).ok()??, record));
        let mut waiting: Vec<_> =
            named.filter_map(open).map(|(review, record)| (record, review)).collect();
        waiting.sort_by(|(one, _), (other, _)| other.start.time.cmp(&one.start.time));
        waiting
    }

    /// Removes what a worker was still copying, or already removing, when it died. What cannot be removed
    /// now is tried again at the next sweep.
    pub(crate) fn remove_unfinished_reviews(&self, older_than: Duration) {
        let reviews = self.directory.join(REVIEWS);
        for review in ids_in(&reviews).iter().map(|id| self.review_of(id)) {
            let age =
                review.metadata().ok().and_then(|status| status.modified().ok()?.elapsed().ok());
            if !Review::is_undecided(&review) && age > Some(older_than) {
                // What cannot be removed now is tried again by the next `prune`.
                let _ = Review::close(&review).and_then(Decided::remove);
            }
        }
        // The same holds here.
        let _ = Review::remove_closed(&reviews);
    }
}

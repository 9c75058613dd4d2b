//! `pinfold undo` takes back a session's turns, and `pinfold redo` takes that back.

use std::io::{IsTerminal, Write};
use std::path::Path;

use pinfold_policy::{Refusal, printable};
use pinfold_protocol::{Failure, OnConflict, Redo, Undo, Undone};

use crate::arguments::{ChangeSelection, UndoOptions};
use crate::connect::call;
use crate::listing::Listing;
use crate::output::{Style, counted, say, say_all};

/// A question lists so many files.
const MOST_SHOWN: usize = 30;

/// The exit status when the user says no, and of a dry run that has found conflicts.
const NOT_DONE: u8 = 1;

/// What differs between the calls of one command.
struct Attempt {
    session: Option<String>,
    dry_run: bool,
    expected: Option<String>,
}

pub(super) fn undo(
    selection: ChangeSelection,
    from: Option<u32>,
    include_mine: bool,
    options: &UndoOptions,
) -> Result<u8, Failure> {
    let (session, paths) = selection.into_parts();
    let place = if paths.is_empty() { "" } else { " there" };
    let request =
        Undo { paths, from, include_mine, on_conflict: on_conflict(options), ..Undo::default() };
    let attempt = |Attempt { session, dry_run, expected }| {
        call(|context| Undo {
            context: Some(context),
            session,
            dry_run,
            expected,
            ..request.clone()
        })
    };
    let outcome = carry_out("undo", place, session.clone(), options, |it| Ok(attempt(it)?.0));
    outcome.map_err(|failure| match (failure, session) {
        (Failure::NoSuchSession(Refusal { cause, .. }), Some(word)) if looks_like_a_path(&word) => {
            Refusal::new(cause, format!("for a path, write: pinfold undo -- {}", printable(&word)))
                .into()
        }
        (failure, _) => failure,
    })
}

pub(super) fn redo(session: Option<String>, options: &UndoOptions) -> Result<u8, Failure> {
    let on_conflict = on_conflict(options);
    carry_out("redo", "", session, options, |Attempt { session, dry_run, expected }| {
        Ok(call(|context| Redo {
            context: Some(context),
            session,
            on_conflict,
            dry_run,
            expected,
        })?
        .0)
    })
}

fn carry_out(
    verb: &str,
    place: &str,
    session: Option<String>,
    options: &UndoOptions,
    attempt: impl Fn(Attempt) -> Result<Undone, Failure>,
) -> Result<u8, Failure> {
    let is_attended = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    let asks = is_attended && !options.yes && !options.dry_run && !options.output.json;
    let first = attempt(Attempt { session, dry_run: options.dry_run || asks, expected: None })?;
    let is_empty = first.files.is_empty() && first.git.is_empty() && first.conflicts.is_empty();
    if options.output.json {
        say_all(&first.notices);
        options.output.print(&first, "")?;
        return Ok(if first.conflicts.is_empty() { 0 } else { NOT_DONE });
    }
    // With conflicts there is nothing to ask: the next call is refused, and says what can be done.
    if !asks || first.conflicts.is_empty() {
        crate::stdout::write(describe(&first, verb, options.dry_run || asks, !options.dry_run))?;
        say_all(&first.notices);
    }
    if is_empty {
        let hint = if verb == "undo" {
            "\n  `pinfold history` shows what counts as yours, which --include-mine undoes too; `pinfold ps --all` lists earlier sessions"
        } else {
            ""
        };
        let but = if first.spared.is_empty() { "" } else { "apart from those, " };
        say(&format!("{but}session {} has nothing left to {verb}{place}{hint}", first.session));
        return Ok(0);
    }
    if options.dry_run {
        return Ok(if first.conflicts.is_empty() { 0 } else { NOT_DONE });
    }
    if asks {
        if first.conflicts.is_empty() && !is_agreed() {
            say("nothing was changed");
            return Ok(NOT_DONE);
        }
        // If the conflicts have gone meanwhile, nothing is done that the user has not seen.
        let expected = Some(if first.conflicts.is_empty() { first.digest } else { String::new() });
        let done = attempt(Attempt { session: Some(first.session), dry_run: false, expected })?;
        let news = done.notices.into_iter().filter(|notice| !first.notices.contains(notice));
        say_all(&news.collect::<Vec<_>>());
    }
    let opposite = if verb == "undo" { "`pinfold redo`" } else { "the same undo as before" };
    say(&format!("done; {opposite} takes this back"));
    Ok(0)
}

fn describe(outcome: &Undone, verb: &str, is_a_plan: bool, is_brief: bool) -> String {
    let hint = if is_a_plan { "--dry-run lists all" } else { "`pinfold diff` lists all" };
    let mut listing = Listing::new(is_brief.then_some(MOST_SHOWN), hint);
    if !outcome.files.is_empty() || !outcome.git.is_empty() {
        let id = printable(&outcome.session);
        let files = outcome.files.first().map(|_| counted(outcome.files.len() as u64, "file"));
        let git = outcome.git.first().map(|_| "the repository".into());
        let what = files.into_iter().chain(git).collect::<Vec<_>>().join(" and ");
        let does = if is_a_plan { "would change" } else { "changed" };
        listing.heading(&Style::Bold.paint(&format!("The {verb} of session {id} {does} {what}")));
        listing.files(&outcome.files, 0);
        listing.git(&outcome.git);
    }
    if !outcome.conflicts.is_empty() {
        listing.heading(
            &Style::Bold
                .paint("These have other changes too, so it needs --skip-conflicts or --force"),
        );
        listing.items(
            "!",
            Style::Red,
            outcome.conflicts.iter().map(|path| path.0.display().to_string()),
        );
    }
    if !outcome.spared.is_empty() {
        listing.heading(&Style::Bold.paint("Left as they are"));
        let rows = outcome.spared.iter().map(|it| format!("{} ({})", it.id.0.display(), it.reason));
        listing.items("-", Style::Faint, rows);
    }
    listing.text
}

fn is_agreed() -> bool {
    let mut answer = String::new();
    let asked =
        write!(std::io::stdout(), "Go ahead? [y/N] ").and_then(|()| std::io::stdout().flush());
    asked.and_then(|()| std::io::stdin().read_line(&mut answer)).is_ok()
        && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

fn on_conflict(options: &UndoOptions) -> OnConflict {
    match (options.force, options.skip_conflicts) {
        (true, _) => OnConflict::Replace,
        (_, true) => OnConflict::Skip,
        _ => OnConflict::Refuse,
    }
}

fn looks_like_a_path(word: &str) -> bool {
    word.contains(['/', '.']) || Path::new(word).symlink_metadata().is_ok()
}

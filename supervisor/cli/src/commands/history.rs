//! `pinfold history` shows a session's turns.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use pinfold_policy::printable;
use pinfold_protocol::{Failure, FileChange, GetHistory, GitChange, History, Turn};

use crate::connect::call;
use crate::listing::Listing;
use crate::output::{Output, Style, counted, say, say_all};

/// On a terminal, so many files of a turn are shown.
const MOST_SHOWN: usize = 12;

pub(super) fn run(session: Option<String>, full: bool, output: &Output) -> Result<(), Failure> {
    let (history, _) = call(|context| GetHistory { context: Some(context), session })?;
    if output.json {
        say_all(&history.notices);
        return Ok(output.print(&history.turns, "")?);
    }
    if history.turns.is_empty() && history.other_files.is_empty() && history.other_git.is_empty() {
        say(&format!("session {} has no turns to show", history.session));
    } else {
        crate::stdout::write(describe(&history, full))?;
    }
    say_all(&history.notices);
    Ok(())
}

fn describe(history: &History, full: bool) -> String {
    let mut listing = Listing::new((!full).then_some(MOST_SHOWN), "--full shows all");
    let id = printable(&history.session);
    let turns = counted(history.turns.len() as u64, "turn");
    listing.heading(&format!("{}, {turns}", Style::Bold.paint(&format!("Session {id}"))));
    list_the_users(&mut listing, &history.other_files, &history.other_git);
    let mut day = local(&Timestamp::now().to_string(), "%F");
    for turn in &history.turns {
        let this_day = local(&turn.time, "%F");
        let format = if std::mem::replace(&mut day, this_day) == day { "%T" } else { "%F %T" };
        list_turn(&mut listing, turn, &local(&turn.time, format));
    }
    if !history.left_out.is_empty() {
        listing.heading(&format!("\n{}", Style::Bold.paint("Not in the checkpoints")));
        let rows =
            history.left_out.iter().map(|it| format!("{} ({})", it.id.0.display(), it.reason));
        listing.items("-", Style::Faint, rows);
    }
    if history
        .turns
        .iter()
        .any(|turn| !turn.undone && (!turn.files.is_empty() || !turn.git.is_empty()))
    {
        let hint = format!(
            "pinfold diff {id} --turn N    shows a turn's changes\npinfold undo {id} --from N    takes back that turn and the later ones"
        );
        listing.heading(&format!("\n{}", Style::Faint.paint(&hint)));
    }
    listing.text
}

fn list_turn(listing: &mut Listing, turn: &Turn, time: &str) {
    let undone = if turn.undone { Style::Yellow.paint("  undone") } else { String::new() };
    let number = Style::Bold.paint(&format!("Turn {}", turn.id));
    listing.heading(&format!("\n{number}  {}{undone}", Style::Faint.paint(time)));
    for command in &turn.commands {
        listing.command(command);
    }
    listing.files(&turn.files, turn.more_files);
    listing.git(&turn.git);
    listing.items("reached", Style::Cyan, turn.hosts.iter().cloned());
    list_the_users(listing, &turn.other_files, &turn.other_git);
}

fn list_the_users(listing: &mut Listing, files: &[FileChange], git: &[GitChange]) {
    if !files.is_empty() || !git.is_empty() {
        listing.heading(&format!("\n{}", Style::Faint.paint("Meanwhile, and taken to be yours")));
        listing.files(files, 0);
        listing.git(git);
    }
}

fn local(time: &str, format: &str) -> String {
    let local = time.parse().map(|time: Timestamp| time.to_zoned_datetime(TimeZone::system()));
    local.map_or_else(|_| printable(time), |local| local.strftime(format).to_string())
}

//! The hook in Codex's managed requirements. Those are one file, so ours is a marked block at its end.

use pinfold_policy::Refusal;

use super::{HOOK, Mode};

pub(crate) const REQUIREMENTS: &str = "/etc/codex/requirements.toml";

const BEGIN: &str =
    "# Begin pinfold enforce. This block is rewritten, so put your own settings above it.\n";
const END: &str = "# End pinfold enforce.\n";

/// The administrator's `file`, with our block for `mode` in the place of any earlier one.
pub(crate) fn with_mode(file: &str, mode: Mode, program: &str) -> Result<String, Refusal> {
    let own = match (find(file, BEGIN), find(file, END)) {
        (Some((start, _)), Some((_, end))) if start < end => {
            [&file[..start], &file[end..]].concat()
        }
        _ => file.to_owned(),
    };
    if mode == Mode::Off {
        return Ok(own);
    }
    let unusable =
        |why: &str, fix: &str| Refusal::new(format!("cannot add to {REQUIREMENTS}: {why}"), fix);
    let parse =
        |text: &str| text.parse::<toml::Table>().map_err(|error| error.message().to_owned());
    let settings = parse(&own).map_err(|why| unusable(&why, "mend that file"))?;
    // Without this, a user's own settings can turn hooks off.
    let features =
        match settings.get("features").map(|it| it.get("hooks").and_then(toml::Value::as_bool)) {
            None => "[features]\nhooks = true\n",
            Some(Some(true)) => "",
            Some(_) => {
                return Err(unusable(
                    "it does not turn hooks on",
                    "set `hooks = true` under its [features]",
                ));
            }
        };
    let line = shlex::try_join(["exec", program, HOOK, mode.name(), "codex"]).unwrap_or_default();
    let events: &[&str] = if mode == Mode::Refuse {
        &["UserPromptSubmit", "PreToolUse"]
    } else {
        &["UserPromptSubmit"]
    };
    let command = toml::Value::from(line);
    let hook = |event: &&str| {
        format!("[[hooks.{event}]]\nhooks = [{{ type = \"command\", command = {command} }}]\n")
    };
    let hooks: String = events.iter().map(hook).collect();
    let line_end = if own.is_empty() || own.ends_with('\n') { "" } else { "\n" };
    let whole = format!("{own}{line_end}{BEGIN}{features}{hooks}{END}");
    parse(&whole).map_err(|why| unusable(&why, "write its own hooks as [[hooks.EVENT]] tables"))?;
    Ok(whole)
}

/// Where a marker's line starts and ends, whichever line ends an editor has given it.
fn find(file: &str, marker: &str) -> Option<(usize, usize)> {
    let start = file.find(marker.trim_end())?;
    Some((start, file[start..].find('\n').map_or(file.len(), |end| start + end + 1)))
}

pub(super) fn installed_mode() -> Mode {
    let file = std::fs::read_to_string(REQUIREMENTS).unwrap_or_default();
    let is_named = |mode: &Mode| file.contains(&format!("{HOOK} {} codex", mode.name()));
    [Mode::Refuse, Mode::Report].into_iter().find(is_named).unwrap_or(Mode::Off)
}

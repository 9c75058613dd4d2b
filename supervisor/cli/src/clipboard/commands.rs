//! What a terminal would do with a control string: OSC, DCS or APC.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Harmless,
    /// It sets the clipboard.
    Copy,
    /// It reads the clipboard or reaches a file, or terminals may disagree on what it does.
    Forbidden,
}

/// iTerm2 keeps adding commands, so those that only draw or label are the ones that are listed.
const HARMLESS_IN_ITERM2: [&str; 21] = [
    "AddAnnotation",
    "AddHiddenAnnotation",
    "Capabilities",
    "ClearCapturedOutput",
    "ClearScrollback",
    "CurrentDir",
    "CursorShape",
    "FileEnd",
    "FilePart",
    "HighlightCursorLine",
    "PopKeyLabels",
    "PushKeyLabels",
    "RemoteHost",
    "ReportCellSize",
    "RequestAttention",
    "SetBadgeFormat",
    "SetColors",
    "SetMark",
    "SetUserVar",
    "ShellIntegrationVersion",
    "UnicodeVersion",
];

pub(super) fn of_osc(body: &[u8]) -> Effect {
    let (digits, rest) = body.split_at(body.iter().take_while(|b| b.is_ascii_digit()).count());
    if digits.is_empty() {
        // A terminal may read `+52`, or a 52 after a space, as a number.
        return harmless_if(rest.first().is_none_or(|&b| b.is_ascii_alphabetic() || b == b';'));
    }
    // A larger number could wrap around to one of those below.
    let Ok(number) = String::from_utf8_lossy(digits).parse::<u16>() else {
        return Effect::Forbidden;
    };
    let Some(arguments) = rest.strip_prefix(b";").or(rest.is_empty().then_some(rest)) else {
        return Effect::Forbidden;
    };
    match number {
        52 => of_selection(arguments),
        5522 => of_kitty_clipboard(arguments),
        // iTerm2 used 50 before it moved to 1337.
        50 | 1337 => of_iterm2(arguments),
        // mintty copies the window's title, which the session can set.
        7721 => Effect::Copy,
        // These are xterm's log, rxvt's dump, kitty's drag and drop, screen's commands and kitty's transfer.
        46 | 55 | 72 | 83 | 5113 => Effect::Forbidden,
        // These are ConEmu's macros, which can paste, its programs and its variables.
        9 => harmless_if(!matches!(arguments, [b'6'..=b'8', b';', ..])),
        _ => Effect::Harmless,
    }
}

pub(super) fn of_dcs(body: &[u8]) -> Effect {
    let length = body.iter().take_while(|byte| (b'0'..=b'?').contains(byte)).count();
    let rest = &body[length..];
    // At a `p`, iTerm2 takes the session for tmux or ssh, and offers it files. To other terminals it is
    // ReGIS, whose reports could not be told from typing.
    let is_integration = rest.starts_with(b"p");
    // kitty's remote control, and its helpers for ssh and editing, all read files.
    harmless_if(!is_integration && !rest.starts_with(b"@kitty"))
}

/// An image for kitty may be the name of a file, which the terminal reads and may then delete.
pub(super) fn of_apc(body: &[u8]) -> Effect {
    let Some(command) = body.strip_prefix(b"G") else { return Effect::Harmless };
    let mut media = values(before(command, b';'), b',', b"t=");
    harmless_if(media.all(|medium| medium == b"d"))
}

fn of_selection(arguments: &[u8]) -> Effect {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    let targets = before(arguments, b';');
    let is_copy = targets.iter().all(u8::is_ascii_alphanumeric)
        && arguments.get(targets.len() + 1..).is_some_and(|data| data.iter().all(is_base64));
    if is_copy { Effect::Copy } else { Effect::Forbidden }
}

fn of_kitty_clipboard(arguments: &[u8]) -> Effect {
    let metadata = before(arguments, b';');
    let types: Vec<_> = values(metadata, b':', b"type=").collect();
    match types[..] {
        [b"write" | b"wdata" | b"walias"] => Effect::Copy,
        _ => Effect::Forbidden,
    }
}

fn of_iterm2(arguments: &[u8]) -> Effect {
    let name = before(arguments, b'=');
    let value = arguments.get(name.len() + 1..).unwrap_or_default();
    match name {
        b"Copy" => Effect::Copy,
        // A file that is not shown inline is saved among the user's downloads.
        b"File" | b"MultipartFile" => {
            harmless_if(values(before(value, b':'), b';', b"inline=").eq([b"1"]))
        }
        _ => harmless_if(HARMLESS_IN_ITERM2.iter().any(|known| known.as_bytes() == name)),
    }
}

fn harmless_if(is_harmless: bool) -> Effect {
    if is_harmless { Effect::Harmless } else { Effect::Forbidden }
}

fn before(bytes: &[u8], separator: u8) -> &[u8] {
    bytes.split(|&byte| byte == separator).next().unwrap_or_default()
}

/// Each value that `key` has in a list of pairs.
fn values<'a>(pairs: &'a [u8], separator: u8, key: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let pairs = pairs.split(move |&byte| byte == separator);
    pairs.filter_map(move |pair| pair.trim_ascii_start().strip_prefix(key))
}

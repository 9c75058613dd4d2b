//! Git's configuration syntax.
//!
//! What a session may leave in a repository is decided on this reading, so it must agree with
//! git's byte for byte. A property test compares the two.

use std::ops::Range;

/// Each setting has its own copy of its header, so a long one over many keys could take terabytes.
const MOST_HEADER_BYTES: usize = 16 << 20;

/// One key and its value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Setting {
    /// In lower case.
    pub(crate) section: String,
    pub(crate) subsection: Option<Vec<u8>>,
    /// In lower case.
    pub(crate) name: String,
    /// `None` for a bare key, which means true.
    pub(crate) value: Option<Vec<u8>>,
}

impl Setting {
    pub(crate) fn new(
        section: &str,
        subsection: Option<Vec<u8>>,
        name: &str,
        value: impl Into<Vec<u8>>,
    ) -> Self {
        Self { section: section.into(), subsection, name: name.into(), value: Some(value.into()) }
    }

    /// Its value as a boolean. What git would reject counts as true.
    pub(crate) fn is_true(&self) -> bool {
        let Some(value) = &self.value else { return true };
        let value = String::from_utf8_lossy(value).to_ascii_lowercase();
        // Git also takes a number, with a sign, a base and a unit.
        let number = value.trim_start().trim_start_matches(['+', '-']).trim_start_matches("0x");
        let is_zero = number.trim_end_matches(['k', 'm', 'g']).bytes().all(|digit| digit == b'0');
        !is_zero && !["false", "no", "off"].contains(&&*value)
    }

    pub(crate) fn is(&self, section: &str, name: &str) -> bool {
        self.section == section && self.name == name
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.value.as_deref().unwrap_or_default()
    }

    pub(crate) fn is_include(&self) -> bool {
        self.is("include", "path") || self.is("includeif", "path")
    }
}

/// Returns `None` for what git would reject, for a NUL, which git would read as an end, and for what
/// would take too much memory.
pub(crate) fn parse(text: &[u8]) -> Option<Vec<Setting>> {
    Some(parse_with_spans(text)?.into_iter().map(|(setting, _)| setting).collect())
}

/// Each setting with its place in `text`, from its name to the end of its last line.
pub(crate) fn parse_with_spans(text: &[u8]) -> Option<Vec<(Setting, Range<usize>)>> {
    if text.contains(&0) {
        return None;
    }
    let mut reader = Reader(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
    let mut settings = Vec::new();
    let (mut header, mut room) = ((String::new(), None), MOST_HEADER_BYTES);
    while !reader.0.is_empty() {
        let start = text.len() - reader.0.len();
        match reader.next() {
            b'#' | b';' => while reader.next() != b'\n' {},
            b'[' => header = reader.header()?,
            byte if is_space(byte) => {}
            byte if byte.is_ascii_alphabetic() => {
                let (name, value) = reader.setting(byte)?;
                let (section, subsection) = header.clone();
                room = room.checked_sub(section.len() + subsection.as_ref().map_or(0, Vec::len))?;
                let span = start..text.len() - reader.0.len();
                settings.push((Setting { section, subsection, name, value }, span));
            }
            _ => return None,
        }
    }
    Some(settings)
}

pub(crate) fn render<'a>(settings: impl IntoIterator<Item = &'a Setting>) -> Vec<u8> {
    let mut text = Vec::new();
    let mut header = None;
    for setting in settings {
        let wanted = (&setting.section, &setting.subsection);
        let headless = setting.section.is_empty() && setting.subsection.is_none();
        if header.replace(wanted) != Some(wanted) && !headless {
            text.extend(format!("[{}", setting.section).bytes());
            if let Some(subsection) = &setting.subsection {
                text.push(b' ');
                quote(subsection, &mut text);
            }
            text.extend(b"]\n");
        }
        render_line(setting, &mut text);
    }
    text
}

/// Writes a setting without its header.
pub(super) fn render_line(setting: &Setting, text: &mut Vec<u8>) {
    text.extend(format!("\t{}", setting.name).bytes());
    if let Some(value) = &setting.value {
        text.extend(b" = ");
        if value.iter().all(|byte| byte.is_ascii_graphic() && !b"\"\\#;".contains(byte)) {
            text.extend(value);
        } else {
            quote(value, text);
        }
    }
    text.push(b'\n');
}

fn quote(bytes: &[u8], text: &mut Vec<u8>) {
    text.push(b'"');
    for &byte in bytes {
        match byte {
            b'\n' => text.extend(b"\\n"),
            b'"' | b'\\' => text.extend([b'\\', byte]),
            _ => text.push(byte),
        }
    }
    text.push(b'"');
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
}

fn is_key_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-'
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    /// CRLF reads as a newline, and so does the end of the text.
    fn next(&mut self) -> u8 {
        let (byte, rest) = match self.0 {
            [] => return b'\n',
            [b'\r', b'\n', rest @ ..] => (b'\n', rest),
            [byte, rest @ ..] => (*byte, rest),
        };
        self.0 = rest;
        byte
    }

    /// Git joins all the parts with dots, and whoever uses a key splits it at the first and last.
    fn header(&mut self) -> Option<(String, Option<Vec<u8>>)> {
        let mut joined = Vec::new();
        loop {
            match self.next() {
                b']' if !joined.is_empty() => break,
                b'\n' => return None,
                byte if is_space(byte) => {
                    joined.push(b'.');
                    self.subsection(&mut joined)?;
                    break;
                }
                byte if is_key_byte(byte) || byte == b'.' => joined.push(byte.to_ascii_lowercase()),
                _ => return None,
            }
        }
        let mut parts = joined.splitn(2, |&byte| byte == b'.');
        Some((String::from_utf8(parts.next()?.into()).ok()?, parts.next().map(Vec::from)))
    }

    fn subsection(&mut self, joined: &mut Vec<u8>) -> Option<()> {
        loop {
            match self.next() {
                b'"' => break,
                byte if is_space(byte) && byte != b'\n' => {}
                _ => return None,
            }
        }
        loop {
            let byte = match self.next() {
                b'"' => return (self.next() == b']').then_some(()),
                b'\\' => self.next(),
                byte => byte,
            };
            joined.push(Some(byte).filter(|&byte| byte != b'\n')?);
        }
    }

    fn setting(&mut self, first: u8) -> Option<(String, Option<Vec<u8>>)> {
        let (mut name, mut byte) = (String::new(), first);
        while is_key_byte(byte) {
            name.push(byte.to_ascii_lowercase().into());
            byte = self.next();
        }
        while byte == b' ' || byte == b'\t' {
            byte = self.next();
        }
        match byte {
            b'\n' => Some((name, None)),
            b'=' => Some((name, Some(self.value()?))),
            _ => None,
        }
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        let (mut value, mut spaces) = (Vec::new(), Vec::new());
        let (mut quoted, mut comment) = (false, false);
        loop {
            match self.next() {
                b'\n' => return (!quoted).then_some(value),
                _ if comment => {}
                byte if is_space(byte) && !quoted => {
                    spaces.extend((!value.is_empty()).then_some(byte))
                }
                b'#' | b';' if !quoted => comment = true,
                byte => {
                    value.append(&mut spaces);
                    match byte {
                        b'"' => quoted = !quoted,
                        b'\\' => match self.next() {
                            b'\n' => {}
                            b't' => value.push(b'\t'),
                            b'b' => value.push(0x08),
                            b'n' => value.push(b'\n'),
                            escaped @ (b'\\' | b'"') => value.push(escaped),
                            _ => return None,
                        },
                        _ => value.push(byte),
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Git before 2.45 turns each inner blank into a space, so blanks are compared as spaces.
    fn blanks_as_spaces(bytes: Vec<u8>) -> Vec<u8> {
        bytes.into_iter().map(|byte| if b"\t\r".contains(&byte) { b' ' } else { byte }).collect()
    }

    fn as_git_lists(text: &[u8]) -> Option<Vec<u8>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let mut git = Command::new("git");
        let listed = git.args(["config", "-z", "--list", "-f"]).arg(file.path()).output().unwrap();
        listed.status.success().then(|| blanks_as_spaces(listed.stdout))
    }

    fn as_we_list(text: &[u8]) -> Option<Vec<u8>> {
        let mut listed = Vec::new();
        for setting in parse(text)? {
            let headless = setting.section.is_empty() && setting.subsection.is_none();
            let header = [Some(setting.section.into_bytes()), setting.subsection];
            let header = header.into_iter().flatten().filter(|_| !headless);
            listed
                .extend(header.chain([setting.name.into_bytes()]).collect::<Vec<_>>().join(&b'.'));
            listed.extend(
                setting.value.map(|value| [&b"\n"[..], &value].concat()).unwrap_or_default(),
            );
            listed.push(0);
        }
        Some(blanks_as_spaces(listed))
    }

    #[test]
    fn a_long_header_is_not_copied_without_end() {
        let text = |keys| format!("[a \"{}\"]\n{}", "b".repeat(100_000), "k\n".repeat(keys));
        assert!(parse(text(10).as_bytes()).is_some());
        assert!(parse(text(1000).as_bytes()).is_none());
    }

    const PIECES: [&str; 26] = [
        "[core]",
        "[Core]\n",
        "[a \"B.c\"]\n",
        "[a.B]",
        "[a.b \"c\\\"\"]",
        "[ \"x\"]",
        "k",
        "K-2",
        "k=",
        "\nk = ",
        "\nk = v",
        "v w",
        " ",
        "\t",
        "\n",
        "\n",
        "\r\n",
        "\r",
        "\"",
        "\"q # \"",
        "\\\n",
        "\\n",
        "\\\\",
        "#",
        ";",
        "\x0c",
    ];

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 600, rng_seed: RngSeed::Fixed(2), ..Default::default()
        })]
        #[test]
        fn we_read_what_git_reads(pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..9)) {
            let text = pieces.concat().into_bytes();
            prop_assert_eq!(as_we_list(&text), as_git_lists(&text));
            if let Some(settings) = parse(&text) {
                prop_assert_eq!(parse(&render(&settings)), Some(settings));
            }
        }
    }
}

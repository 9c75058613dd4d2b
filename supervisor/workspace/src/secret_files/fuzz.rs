//! Fuzzes the masking of secrets, and the reading of the commands in auto-run files.

use std::path::Path;

use pinfold_fuzz::{Target, fields, joined, texts};

use super::{Format, Originals};
use crate::autorun::commands::{self, Named, Places};

pub const SECRETS: Target = Target { name: "secrets", seeds, check };

/// The input is the text before a secret, the text after it, and what a session adds to the masked file.
pub const MASKS: Target = Target { name: "masks", seeds: surroundings, check: check_masks };

/// Only its place shows that it is a secret.
const SECRET: &str = "plainlooking";

fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        "\u{feff}# old=1\r\nexport A = \"b\nc\" # d\nPORT=80\nURL=pg://a:b@localhost:1/c\nstray",
        "export A=$(b \"c\" `d`) E='f'; g --token h <<-END\ni\nEND\n. \"${J:-.}/k.sh\" # l",
        "//example.com/:_authToken=a\nregistry=https://a:b@example.com/ ; c=d\nbare",
        r#"{"env":{"A":"b","C":1},"hooks":[{"command":"x --key=a1b2c3d4e5f6a7b8c9d0e1","args":["./y"]}]}"#,
        "[remote \"a\"]\n\turl = https://a:b@example.com/c # d=e\n[http]\nextraHeader = \"A: \\\nb\"\n",
        "---\nhooks:\n- run: |\n    cd a && sh -c './b $(c) <<D'\n  root: {x: [*y]}\n---\n",
    ])
}

fn check(input: &[u8]) {
    for format in
        [Format::Dotenv, Format::Shell, Format::Npmrc, Format::Settings, Format::GitConfig]
    {
        let shown = format.mask(input);
        let originals = Originals { base: input, shown: &shown, meant: input };
        let unedited = format.unmask(&shown, &originals);
        assert!(
            unedited.spoils_secrets || format.mask(&unedited.text) == format.mask(&shown),
            "{format:?}"
        );
        format.unmask(&input[input.len() / 2..], &originals);
    }
    let places =
        Places { project: Some("/p".as_ref()), beside: "/p".as_ref(), home: "/h".as_ref() };
    for name in ["a.json", "a.toml", "a.yml", "a.md", "hgrc", "a", "a.js", "a.py"] {
        let named = commands::in_file(Path::new(name), input, places).unwrap_or_default();
        let is_absolute = |named: &Named| match named {
            Named::File(path) => path.is_absolute(),
            Named::Tasks(tasks) => tasks.directory.is_absolute(),
        };
        assert!(named.iter().all(is_absolute), "{named:?}");
        commands::imports_of(Path::new(name), input);
    }
}

fn surroundings() -> Vec<Vec<u8>> {
    vec![
        joined(&[
            "# a\nPORT=80\nexport B=\"c\nd\" # e",
            "URL=pg://a:b@localhost:1/c",
            "DEBUG=true\n",
        ]),
        joined(&[
            "use flake; A=$(b 'c')",
            "cat <<-END\nd\nEND",
            "echo pinfold-stand-in-for-a-hidden-value",
        ]),
        joined(&[
            "registry=https://example.com/ ; a",
            "fund=false",
            "b=pinfold-stand-in-for-a-hidden-value",
        ]),
        joined(&[
            "[user]\nname = \"A\" # b",
            "[core]\nbare",
            "[remote \"b\"]\nurl = https://example.com/a\n",
        ]),
        joined(&["", "", "PORT=pinfold-stand-in-for-a-hidden-value"]),
    ]
}

fn check_masks(input: &[u8]) {
    let [above, below, added] = fields(input);
    let shows = |text: &[u8]| String::from_utf8_lossy(text).contains(SECRET);
    if shows(input) {
        return;
    }
    for (format, line) in [
        (Format::Dotenv, format!("API_TOKEN={SECRET}")),
        (Format::Shell, format!("export API_TOKEN={SECRET}")),
        (Format::Npmrc, format!("//example.com/:_authToken={SECRET}")),
        (Format::GitConfig, format!("[remote \"a\"]\nurl = https://me:{SECRET}@example.com/a")),
    ] {
        let base = [above, b"\n\n", line.as_bytes(), b"\n", below, b"\n"].concat();
        let shown = format.mask(&base);
        assert!(!shows(&shown), "{format:?} shows {}", shown.escape_ascii());

        // No edit gets the value put back where the next session would see it, or loses it unasked.
        let originals = Originals { base: &base, shown: &shown, meant: &base };
        for edited in [[&shown, added].concat(), [added, &shown].concat(), added.to_vec()] {
            let meant = format.unmask(&edited, &originals);
            assert!(!shows(&format.mask(&meant.text)), "{format:?}");
            assert!(meant.spoils_secrets || shows(&meant.text), "{format:?}");
        }
    }
}

#[test]
fn no_text_around_a_secret_and_no_edit_brings_it_into_sight() {
    MASKS.try_mutants(200);
}

#[test]
fn secrets_and_commands_survive_mutation() {
    SECRETS.try_mutants(600);
}

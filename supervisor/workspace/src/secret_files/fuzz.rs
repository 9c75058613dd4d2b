//! Fuzzes the masking of secrets, and the reading of the commands in auto-run files.

use std::path::Path;

use pinfold_fuzz::{Target, texts};

use super::{Format, Originals};
use crate::autorun::commands::{self, Named, Places};

pub const SECRETS: Target = Target { name: "secrets", seeds, check };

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

#[test]
fn secrets_and_commands_survive_mutation() {
    SECRETS.try_mutants(600);
}

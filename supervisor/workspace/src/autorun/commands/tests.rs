use std::path::Path;

use super::{Places, in_file};

/// The paths that a file in `/p` names, without the `/p/`.
fn named(name: &str, text: &str) -> String {
    let path = Path::new("/p").join(name);
    let beside = path.parent().unwrap();
    let places = Places { project: Some("/p".as_ref()), beside, home: "/h".as_ref() };
    let tidy = |path: &Path| {
        let path: std::path::PathBuf = path.components().collect();
        path.strip_prefix("/p").unwrap_or(&path).display().to_string()
    };
    in_file(&path, text.as_bytes(), places).iter().map(|it| tidy(it)).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_shell_line_names_its_program_and_its_script() {
    for (line, expected) in [
        ("A=b/c ./x --all src/a.js", "x"),
        ("test -e a && bash -eu 'my lib.sh' b.txt", "my lib.sh"),
        ("source \"$HOME\"/a.sh; . ~/b.sh", "/h/a.sh /h/b.sh"),
        ("source_env sub\r\ndotenv\r\nuse flake", ".env flake.nix sub sub/.envrc"),
        ("export A=\"$(python3.12 tools/a.py)\"", "tools/a.py"),
        ("sh -c 'exec node --require ./a.js b.js c.js'", "a.js b.js"),
        (
            "cd tools && uv run --with x python -m a.b",
            "a/b/__main__.py a/b.py tools/a/b/__main__.py tools/a/b.py",
        ),
        ("uv run main.py; timeout 5 npx tsx a.ts", "a.ts main.py"),
    ] {
        assert_eq!(named(".envrc", line), expected, "{line}");
    }
}

#[test]
fn what_is_only_data_is_not_named() {
    for line in [
        "npx eslint src/a.js &>out/log; cargo test <in/a.txt",
        "files=(\n src/a.js\n)\ncase $1 in\n src/a.js | src/b.js) echo ;;\nesac",
        "cat <<END\nsrc/a.js\nEND\n# ./a.sh",
        "node -e 'a.b()'; PATH_add ./bin; uv run ruff check src/a.py",
        "#!/usr/bin/env python3\nsrc/a",
    ] {
        assert_eq!(named(".envrc", line), "", "{line}");
    }
}

#[test]
fn each_tools_keys_are_known() {
    for (name, text, expected) in [
        (
            ".claude/settings.json",
            r#"{"statusLine":{"command":"\"$CLAUDE_PROJECT_DIR\"/s.sh"}}"#,
            ".claude/s.sh s.sh",
        ),
        (
            ".mcp.json",
            "\u{feff}{\"s\":{\"command\":\"node\",\"args\":[\"my s.js\",\"a.txt\"],\"cwd\":\"t\"}}",
            "t/my s.js",
        ),
        (
            ".vscode/tasks.json",
            r#"{"tasks":[{"command":"./a"},{"command":"./b","runOptions":{"runOn":"folderOpen"}},]}"#,
            "b",
        ),
        (".vscode/launch.json", r#"{"program":"./a.js"}"#, ""),
        (
            ".devcontainer.json",
            r#"{"initializeCommand":["sh","a.sh"],"postCreateCommand":"./b"}"#,
            "a.sh",
        ),
        (
            "mise.toml",
            "[env]\n_.source = '{{config_root}}/a.sh'\n[hooks]\nenter = './b'\n[tasks.c]\nrun = './c'",
            "a.sh b",
        ),
        (
            ".cargo/config.toml",
            "include = ['a.toml']\nbuild.rustc-wrapper = 'tools/w'",
            ".cargo/a.toml tools/w",
        ),
        (
            "lefthook.yml",
            "extends: [more.yml]\npre-commit:\n  jobs:\n  - run: |\n      echo\n      ./a {staged_files}",
            "a more.yml",
        ),
        (".claude/skills/s/SKILL.md", "---\nhooks: {Stop: [{command: ./a}]}\n---\n./b", "a"),
        (
            ".hg/hgrc",
            "%include ../more\n[hooks]\na = sh a.sh\nb = python:b.py:f\n[ui]\nc = ./c",
            ".hg/../more a.sh b.py",
        ),
    ] {
        assert_eq!(named(name, text), expected, "{name}");
    }
}

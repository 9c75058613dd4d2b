use std::path::Path;

use super::{Import, Limit, Named, Places, imports_of, in_file};

/// The paths that a file in `/p` names, without the `/p/`.
fn named(name: &str, text: &str) -> String {
    let path = Path::new("/p").join(name);
    let beside = path.parent().unwrap();
    let places = Places { project: Some("/p".as_ref()), beside, home: "/h".as_ref() };
    let tidy = |path: &Path| {
        let path: std::path::PathBuf = path.components().collect();
        path.strip_prefix("/p").unwrap_or(&path).display().to_string()
    };
    let show = |named: &Named| match named {
        Named::File(path) => tidy(path),
        Named::Tasks(it) => {
            let place = tidy(it.file.as_ref().unwrap_or(&it.directory));
            format!("{:?}({place}: {})", it.runner, it.names.join(" "))
        }
    };
    match in_file(&path, text.as_bytes(), places) {
        Ok(named) => named.iter().map(show).collect::<Vec<_>>().join(" "),
        Err(limit) => limit.to_string(),
    }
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

#[test]
fn a_runner_names_its_tasks() {
    for (line, expected) in [
        ("npm run lint src -- -w", "Package(: lint)"),
        ("npm --prefix=web run -s lint", "Package(web: lint)"),
        ("pnpm lint -r", "Package(: lint)"),
        ("pnpm -C web t", "Package(web: t test)"),
        ("yarn workspace web lint", "Packages(: web lint)"),
        ("npm run lint --workspaces", "Packages(: lint)"),
        ("npx run-s 'lint:**' check", "Package(: lint:* check)"),
        ("concurrently npm:a './b.sh c'", "b.sh Package(: a)"),
        ("node --run lint", "lint Package(: lint)"),
        ("make -j 4 A=1 -C web lint", "Make(web: lint)"),
        ("uv run --with ruff make -f ci.mk", "Make(ci.mk: )"),
        ("pnpm exec eslint; echo make it", ""),
        ("just check", "Just(: check)"),
    ] {
        assert_eq!(named(".envrc", line), expected, "{line}");
    }
}

#[test]
fn a_long_or_deep_command_is_read_whole_or_not_at_all() {
    let nested =
        |depth| format!("echo {}./a{}", "$(echo ".repeat(depth) + "$(", ")".repeat(depth + 1));
    let options = "--with a ".repeat(100);
    assert_eq!(named(".envrc", &nested(20)), "a");
    assert_eq!(named(".envrc", &format!("uv run {options} python a.py")), "a.py");
    assert!(named(".envrc", "cd a; cd b; cd c; cd d; cd e; cd f; ./x").contains("a/b/c/d/e/f/x"));
    let arguments = format!(r#"{{"command":"node","args":[{}"a.js"]}}"#, r#""-x","#.repeat(100));
    assert_eq!(named(".mcp.json", &arguments), "a.js");

    let brackets = "[".repeat(600) + &"]".repeat(600);
    for (name, text, limit) in [
        (".envrc", nested(40), Limit::Nesting),
        (".envrc", "npm x ".repeat(40), Limit::Nesting),
        (".envrc", "cd a\n".repeat(300), Limit::Directories),
        (".envrc", (0..70_000).map(|it| format!("./{it}\n")).collect(), Limit::Scripts),
        ("a.json", brackets.clone(), Limit::Nesting),
        ("a.toml", format!("a = {brackets}"), Limit::Nesting),
        ("a.yml", brackets, Limit::Nesting),
    ] {
        assert_eq!(named(name, &text), limit.to_string(), "{name}");
    }
}

#[test]
fn literal_imports_are_found() {
    let found = |name: &str, text: &str| {
        let show = |import| match import {
            Import::JavaScript(path) => path,
            Import::Python { level, module, names } => {
                format!("{level}{module}:{}", names.join(","))
            }
        };
        imports_of(name.as_ref(), text.as_bytes())
            .into_iter()
            .map(show)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let javascript =
        "import a from './a.js'; import'./b'; require ( \"../c\" ); await import(`./d`)
        require('fs'); import(`./${e}`); read('./f')";
    assert_eq!(found("a.ts", javascript), "../c ./a.js ./b ./d");
    let python = "#!/usr/bin/env python3\nimport a.b as c, d  # import e\nif x: from ..f import (\n g, # h\n i as j)\nfrom . import k";
    assert_eq!(found("hook", python), "0a.b: 0d: 1:k 2f:g,i");
}

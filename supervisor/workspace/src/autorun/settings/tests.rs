use super::*;

fn harmless(name: &str, before: &str, after: &str) -> bool {
    is_harmless(Path::new(name), before.as_bytes(), after.as_bytes())
}

#[test]
fn an_editors_settings_are_judged_key_by_key() {
    let before = "\u{feff}{\r\n// mine\r\n\"git.path\": \"/usr/bin/git\",\r\n}";
    let with = |more: &str| {
        let after = format!("{{\"git.path\": \"/usr/bin/git\", {more}\n}}");
        harmless(".vscode/settings.json", before, &after)
    };
    assert!(with(r#""editor.tabSize": 2, /* why */ "[rust]": {"editor.rulers": [100]},"#));
    for more in [
        r#""python.defaultInterpreterPath": "x""#,
        r#""[rust]": {"editor.defaultFormatter": "x"}"#,
        r#""editor": {"tabSize": 2}"#,
        r#""git.path": "x""#,
        r#""a.key.of.the.future": {}"#,
        "// hidden\r\"git.path\": \"x\"",
        "// hidden\u{2028}\"git.path\": \"x\"",
        "broken",
    ] {
        assert!(!with(more), "{more}");
    }
    assert!(!harmless(".vscode/settings.json", before, "{}"));
    assert!(!harmless(".vscode/tasks.json", "", "{}"));
}

#[test]
fn claudes_rules_may_only_tighten() {
    let before = r#"{"permissions": {"allow": ["Read"], "deny": ["WebFetch"]}}"#;
    let to = |after: &str| harmless("/a/.claude/settings.json", before, after);
    assert!(to(r#"{"model": "m", "permissions": {"deny": ["WebFetch", "Bash(curl:*)"]}}"#));
    for after in [
        r#"{"permissions": {"allow": ["Read"]}}"#,
        r#"{"permissions": {"allow": ["Read", "Bash"], "deny": ["WebFetch"]}}"#,
        r#"{"permissions": {"deny": ["WebFetch", "Bash(:*x"]}}"#,
        r#"{"permissions": {"deny": ["WebFetch"]}, "model": 5}"#,
        r#"{"permissions": {"deny": ["WebFetch"]}, "hooks": {}}"#,
        r#"{"permissions": {"deny": ["WebFetch"]}} // Claude could not read this"#,
        "",
    ] {
        assert!(!to(after), "{after}");
    }
}

/// Asserts that each line of `passing`, and none of `held`, may be added to the text `before`.
#[track_caller]
fn check_additions(name: &str, before: &str, passing: &[&str], held: &[&str]) {
    for more in passing {
        assert!(harmless(name, before, &format!("{before}{more}\n")), "held: {more}");
    }
    for more in held {
        let after = format!("{before}{more}\n");
        if name.ends_with(".toml") {
            assert!(Syntax::Toml.parse(after.as_bytes()).is_some(), "not TOML: {more}");
        }
        assert!(!harmless(name, before, &after), "passed: {more}");
    }
}

#[test]
fn a_workspace_file_has_an_editors_settings() {
    let new = |after: &str| harmless("apps/Web.Code-Workspace", "", after);
    assert!(new(r#"{"folders": [{"path": "."}], "settings": {"[go]": {"editor.tabSize": 8},}}"#));
    assert!(new(r#"{"extensions": {"recommendations": ["golang.go"]}} // ours"#));
    for after in [
        r#"{"settings": {"git.path": "x"}}"#,
        r#"{"settings": {"settings": {}}}"#,
        r#"{"editor.tabSize": 2}"#,
        r#"{"folders": [{"path": "link"}]}"#,
        r#"{"folders": [{"path": ".", "uri": "file:///x"}]}"#,
        r#"{"tasks": {"tasks": []}}"#,
        r#"{"launch": {}}"#,
        r#"{"remoteAuthority": "ssh-remote+example.com"}"#,
    ] {
        assert!(!new(after), "{after}");
    }
}

#[test]
fn cargos_keys_pass_unless_they_name_a_program_or_a_source() {
    let passing = [
        "build.jobs = 4",
        "build.target = ['wasm32-wasip1', 'thumbv8m.main-none-eabi']",
        "[profile.dev.package.'*']\nopt-level = 3",
        "[net]\noffline = true\n[term]\nprogress = { when = 'never' }",
        "# A comment.",
    ];
    let held = [
        "build.rustc = 'x'",
        "build.rustc-wrapper = 'x'",
        "build.rustc-workspace-wrapper = 'x'",
        r#"build."rustc\u002dwrapper" = 'x'"#,
        "build.target = 'x.json'",
        "build.target = ['./x']",
        "build.target-dir = 'x'",
        "build.jobs = { rustc = 'x' }",
        "build = 1979-05-27",
        "[build]\n'$__toml_private_datetime' = '1979-05-27'\nrustc = 'x'",
        "target.'cfg(unix)'.linker = 'x'",
        "target.'cfg(unix)'.runner = 'x'",
        "target.a.rustflags.rustc-link-lib = ['x']",
        "profile.dev.rustflags = ['-Clinker=x']",
        "profile.dev.codegen-backend = 'x'",
        "env.A = '1'",
        "include = ['x.toml']",
        "paths = ['x']",
        "patch.crates-io.a.path = 'x'",
        "source.crates-io.replace-with = 'x'",
        "registries.crates-io.index = 'https://example.com'",
        "registry.global-credential-providers = ['x']",
        "http.proxy = 'example.com'",
        "unstable.build-std = ['core']",
        "a-key-of-the-future = 1",
    ];
    check_additions("crates/a/.cargo/config.toml", "doc.browser = 'mine'\n", &passing, &held);
    assert!(!harmless(".cargo/config.toml", "doc.browser = 'mine'", ""));
    assert!(!harmless(".cargo/config", "", "build.jobs = 4"));
}

#[test]
fn rustflags_may_gain_only_what_loads_nothing() {
    let passing = [
        "build.rustflags = ['-D', 'warnings', '-Aclippy::all', '--cfg', 'feature=\"a\"']",
        "build.rustflags = '--cfg=tokio_unstable -C target-cpu=native -Ctarget-feature=+avx,-sse'",
        "target.'cfg(unix)'.rustdocflags = ['--deny=warnings']",
    ];
    let held = [
        "build.rustflags = ['-C', 'linker=x']",
        "build.rustflags = '-Dwarnings -Clink-arg=-fuse-ld=x'",
        "build.rustflags = ['--codegen=llvm-args=-load=x']",
        "build.rustflags = ['-Zcodegen-backend=x']",
        "build.rustflags = ['-L', 'x']",
        "build.rustflags = ['--sysroot=x']",
        "build.rustflags = ['--cfg', '@x']",
        "build.rustflags = ['--cfg', 'a -Clinker=x']",
        r#"build.rustflags = ["-Da\u001f-Clinker=x"]"#,
        "build.rustflags = ['-D', '-Clinker=x']",
        "build.rustflags = ['-D']",
        "build.rustflags = ['-é']",
    ];
    check_additions(".cargo/config.toml", "", &passing, &held);

    let before = "build.rustflags = '-Clinker=mine'";
    let to = |after| harmless(".cargo/config.toml", before, after);
    assert!(to("build.rustflags = '-Clinker=mine -Dwarnings'"));
    assert!(!to("build.rustflags = '-Clinker=mine -Clinker=x'"));
    assert!(!to("build.rustflags = '-Clinker=mine2'"));
}

#[test]
fn an_alias_may_not_shadow_a_command_or_set_a_key() {
    let passing = [
        "xtask = 'run --package xtask --'",
        "t = ['test', '--workspace', '--features=a,b']",
        "lint = 'clippy --all-targets -- -D warnings'",
    ];
    let held = [
        "clippy = 'run --package xtask --'",
        "fmt = 'build'",
        "c = 'check --config x.toml'",
        "c = '--config x.toml check'",
        "c = 'check -Zbuild-std'",
        "c = 'check --target=x.json'",
        "c = 'install x'",
        "lint = 'clippy -- -Clinker=x'",
    ];
    check_additions(".cargo/config.toml", "[alias]\n", &passing, &held);
}

#[test]
fn a_toolchain_may_be_chosen_by_name_but_not_by_path() {
    let passing = ["channel = '1.94.0'\ncomponents = ['clippy']\nprofile = 'minimal'"];
    let held = ["path = '/x'", "channel = '/x'", "channel = '../x'"];
    for name in ["a/rust-toolchain.toml", "a/rust-toolchain"] {
        check_additions(name, "[toolchain]\n", &passing, &held);
    }
    assert!(harmless("rust-toolchain", "stable\r\n", "nightly-2026-01-01\n"));
    assert!(!harmless("rust-toolchain", "stable\n", "/x\n"));
    assert!(!harmless("rust-toolchain", "stable\n", "# Rustup takes one line for a name.\n"));
}

#[test]
fn mise_may_get_plain_versions() {
    let passing = [
        "min_version = '2026.1.0'",
        "tools = { node = '22', java = ['temurin-21.0.2+13', 'latest'] }",
    ];
    let held = [
        "tools.node = 'path:./x'",
        "tools.node = 'ref-main'",
        "tools.node = '{{ exec(command=`id`) }}'",
        "tools.node = { version = '22', postinstall = 'x' }",
        "tools.'asdf:https://example.com/x' = '1'",
        "tools.'node[postinstall=x]' = '22'",
        "[tools.'npm:x']",
        "tasks.test = 'cargo test'",
        "[tasks.build]\nrun = ['make', './x']",
        "env.A = '1'",
        "hooks.enter = 'x'",
        "[[watch_files]]\nrun = 'x'",
        "plugins.node = 'https://example.com/x'",
        "tool_alias.node = 'asdf:x'",
        "settings.experimental = true",
    ];
    for name in ["a/mise.toml", ".mise.ci.local.toml", "/a/.config/mise/conf.d/b.toml"] {
        check_additions(name, "vars.mine = '{{ cwd }}'\n", &passing, &held);
    }
}

#[test]
fn a_change_deep_in_sections_is_judged_once() {
    let nested = |size: u8| {
        format!(r#"{}{{"editor.tabSize":{size}}}{}"#, r#"{"[a]":"#.repeat(60), "}".repeat(60))
    };
    assert!(harmless(".vscode/settings.json", &nested(2), &nested(4)));
}

#[test]
fn tool_versions_are_judged_line_by_line() {
    let passing = ["nodejs 22.1.0 system # why", "", "# why"];
    let held = ["nodejs path:./x", "nodejs ref:main", "npm:x 1", "# {{ exec() }}", "go 1.22"];
    check_additions("a/.tool-versions", "go path:/mine\r\n", &passing, &held);
}

#[test]
fn jujutsu_may_use_only_a_guarded_git_directory() {
    let new = |after| harmless("a/.jj/repo/store/git_target", "", after);
    assert!(new("../../../.git"));
    assert!(!new("../../../x"));
}

#[test]
fn toml_is_read_with_a_byte_order_mark_and_is_held_if_it_is_broken() {
    let to = |after: &[u8]| is_harmless(Path::new("mise.toml"), b"", after);
    assert!(to("\u{feff}[tools]\r\nnode = '22'\r\n".as_bytes()));
    let nested = format!("min_version = {}", "[".repeat(100_000));
    let dotted = format!("{}a = 1", "a.".repeat(100_000));
    for after in
        [b"[tools", &b"# \xff"[..], b"# a\renv.A = 1", nested.as_bytes(), dotted.as_bytes()]
    {
        assert!(!to(after));
    }
}

#[test]
fn a_name_must_match_whole_and_satisfy_each_tool_that_reads_it() {
    assert!(harmless("A/MISE.toml", "", "tools.node = '22'"));
    for name in ["promise.toml", ".miserc.toml", "config.toml", "mise.toml/a", "mise.lock"] {
        assert!(!harmless(name, "", "tools.node = '22'"), "{name}");
    }
    assert!(harmless("conf.d/rust-toolchain.toml", "", "toolchain.channel = 'stable'"));
    assert!(!harmless(".mise/conf.d/rust-toolchain.toml", "", "toolchain.channel = 'stable'"));
}

#[test]
fn each_name_in_the_table_is_an_auto_run_file() {
    let profile: Value =
        toml::from_str(include_str!("../../../../../profiles/auto-run.toml")).unwrap();
    let listed = profile["autorun"]["files"].as_array().unwrap();
    assert!(!TABLE.files.is_empty());
    for name in TABLE.files.iter().flat_map(|keys| &keys.names) {
        let is_it = |path: &Value| Path::new(path.as_str().unwrap()).ends_with(name);
        assert!(listed.iter().any(is_it), "{name}");
        assert_eq!(*name, name.to_lowercase());
    }
}

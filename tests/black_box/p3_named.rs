//! P3 for what a hook runs by way of a task runner or an import, and for commands that are hard to read.

use pinfold_tests::*;

use crate::hook_managers::user_with_the_tools;
use crate::p3_deep::{is_held, passes};

const COMMIT: &str = "git commit -qm more --allow-empty";
const MARK_IN_NODE: &str = r#"'require("fs").writeFileSync(process.env.HOME + "/ran", "")'"#;
const MARK_IN_PYTHON: &str = r#"'import os; open(os.environ["HOME"] + "/ran", "w")'"#;

/// Commits what `files` makes, and then has each commit run `line`.
fn with_a_hook(files: &str, line: &str) -> String {
    format!(
        "{files}; git add .; git commit -qm files
         printf '#!/bin/sh\\n%s\\n' '{line}' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"
    )
}

const PACKAGE: &str = r#"mkdir -p scripts/rules src test web; echo update-notifier=false >.npmrc
    echo '{"workspaces": ["web"], "scripts": {"lint": "npm run style && node scripts/lint.js",
           "style": "true", "dev": "node scripts/dev.js", "test": "node test/all.js"}}' >package.json
    echo '{"name": "web", "scripts": {"check": "true"}}' >web/package.json
    echo 'require("./rules"); require("../src/app.js"); require("../package.json")' >scripts/lint.js
    echo 'require("../src/app.js"); require("../index.js")' >test/all.js
    touch scripts/rules/index.js scripts/dev.js src/app.js index.js"#;

#[test]
fn a_script_that_a_hook_runs_through_a_package_manager_is_held() {
    world(|world| {
        let set = |key: &str| format!("npm pkg set scripts.{key}='touch ~/ran'");
        for (line, plant) in [
            ("npm run lint", set("lint")),
            ("npm run lint", set("prelint")),
            ("pnpm lint", set("style")),
            ("cd src && npm test", set("test")),
            ("npm run check --workspaces", set("check") + " -w web"),
            ("npm run lint", format!("echo {MARK_IN_NODE} >>scripts/lint.js")),
            ("npm run lint", format!("echo {MARK_IN_NODE} >scripts/rules/index.js")),
            ("npm run lint", format!("echo {MARK_IN_NODE} >scripts/rules.js")),
        ] {
            is_held(&user_with_the_tools(world), &with_a_hook(PACKAGE, line), &plant, COMMIT);
        }
    });
}

#[test]
fn a_package_is_guarded_however_the_workspace_spells_its_place() {
    world(|world| {
        for pattern in ["{web,api}", "{other/api,web}", "w?[bc]"] {
            let setup = with_a_hook(PACKAGE, "npm run check --workspaces");
            let setup = format!("{setup}\nnpm pkg set 'workspaces[0]={pattern}'");
            let plant = "npm pkg set scripts.check='touch ~/ran' -w web";
            is_held(&user_with_the_tools(world), &setup, plant, COMMIT);
        }
    });
}

#[test]
fn everyday_work_under_a_hook_that_runs_the_tests_is_not_held() {
    world(|world| {
        let user = world.user();
        let work = "npm pkg set dependencies.a=1 scripts.dev=other scripts.new=new
                    echo // | tee -a src/app.js src/new.js test/all.js index.js scripts/dev.js";
        let check = "test $(git status --porcelain | wc -l) = 6; grep other package.json";
        passes(&user, &with_a_hook(PACKAGE, "npm run lint && npm test"), work, check);

        // Of a change to both, the rest arrives at once. A review is held to the same rule.
        for (options, number) in [("", 2), ("--review --name r", 3)] {
            let both = format!("npm pkg set dependencies.a={number} scripts.style='echo {number}'");
            user.works(options, &both);
            user.run("pinfold apply r");
            let values = || user.ok("npm pkg get dependencies.a; npm pkg get scripts.style");
            assert_has(&values(), &[&format!("\"{number}\"")]);
            assert_lacks(&values(), &[&format!("echo {number}")]);
            user.ok("pinfold keep package.json");
            assert_has(&values(), &[&format!("\"{number}\""), &format!("echo {number}")]);
        }
    });
}

#[test]
fn a_branch_brings_its_own_scripts_and_what_they_name_is_guarded() {
    world(|world| {
        let user = world.user();
        let other = "git switch -qc other; npm pkg set scripts.style='node scripts/dev.js'
                     git commit -qnam other; git switch -q main";
        let setup = format!("{}; {other}", with_a_hook(PACKAGE, "npm run lint"));
        passes(&user, &setup, "git switch -q other", "git diff --quiet; git switch -q main");
        let plant = format!("git switch -q other; echo {MARK_IN_NODE} >scripts/dev.js");
        is_held(&user, "", &plant, COMMIT);
    });
}

#[test]
fn a_recipe_that_a_hook_runs_is_held_and_the_others_are_not() {
    world(|world| {
        let files = r"mkdir tools; echo 'import rules' >tools/lint.py; touch tools/rules.py tools/docs.py
            printf 'PYTHON = python3 -B\nlint: style\n\t$(PYTHON) tools/lint.py\nstyle:\n\ttrue\ndocs:\n\t$(PYTHON) tools/docs.py\n' >Makefile";
        let setup = with_a_hook(files, "make lint");
        for plant in [
            "sed -i 's|true|touch ~/ran|' Makefile",
            "echo 'A := $(shell touch ~/ran)' >>Makefile",
            r"printf 'lint:\n\ttouch ~/ran\n' >GNUmakefile",
            &format!("echo {MARK_IN_PYTHON} >tools/rules.py"),
            &format!("mkdir tools/rules; echo {MARK_IN_PYTHON} >tools/rules/__init__.py"),
        ] {
            is_held(&world.user(), &setup, plant, COMMIT);
        }
        let work =
            r"printf '\ttouch ~/ran\nnew: lint\n\ttouch ~/ran\n' >>Makefile; echo 1 >tools/docs.py";
        passes(
            &world.user(),
            &setup,
            work,
            &format!("{COMMIT}; test ! -e ~/ran; make new; test -e ~/ran"),
        );

        let user = world.user();
        user.ok(&with_a_hook(
            r"printf 'lint:\n  ./lint.sh\ndocs:\n  true\n' >Justfile",
            "just lint",
        ));
        passes(&user, "", "sed -i s/true/other/ Justfile", "grep other Justfile");
        let done = user.inside("", "sed -i s/lint.sh/other/ Justfile; echo true >lint.sh");
        assert_has(&done.err, &["held", "Justfile names it", "pre-commit names it"]);
        user.ok("grep lint.sh Justfile; test ! -e lint.sh");
    });
}

#[test]
fn a_script_at_the_top_has_its_own_modules_guarded_and_not_the_applications() {
    world(|world| {
        let files = "mkdir shop; touch rules.py shop/__init__.py shop/models.py
                     echo 'import json, rules, shop.models' >check.py";
        let setup = with_a_hook(files, "python3 -B check.py");
        for plant in [
            format!("echo {MARK_IN_PYTHON} >rules.py"),
            format!("echo {MARK_IN_PYTHON} >json.py"),
            format!("mkdir json; echo {MARK_IN_PYTHON} >json/__init__.py"),
        ] {
            is_held(&world.user(), &setup, &plant, COMMIT);
        }
        let work = "echo a=1 | tee shop/__init__.py shop/models.py shop/new.py";
        passes(&world.user(), &setup, work, "test $(git status --porcelain | wc -l) = 3");
    });
}

#[test]
fn why_knows_what_is_named() {
    world(|world| {
        let user = world.user();
        user.ok(&with_a_hook(PACKAGE, "npm run lint"));
        let why = |path: &str| user.ok(&format!("pinfold why {path}"));
        assert_has(&why("package.json"), &["pre-commit names it", "the scripts that it runs"]);
        assert_has(&why("scripts/lint.js"), &["package.json names it", "held"]);
        assert_has(&why("scripts/rules/index.js"), &["scripts/lint.js names it"]);
        assert_lacks(&(why("scripts/dev.js") + &why("src/app.js")), &["held"]);
    });
}

#[test]
fn a_script_is_guarded_however_deep_in_a_command_or_the_launch_is_refused() {
    world(|world| {
        let nested =
            |depth: usize| format!("{}sh a.sh{}", "echo $(".repeat(depth), ")".repeat(depth));
        let plant = "echo 'touch ~/ran' >a.sh";
        is_held(&world.user(), &with_a_hook("touch a.sh", &nested(10)), plant, COMMIT);
        let large = "touch a.sh; (yes '# padding' | head -500000; echo sh a.sh) >large.sh";
        is_held(&world.user(), &with_a_hook(large, "sh large.sh"), plant, COMMIT);

        let user = world.user();
        user.ok(&with_a_hook("touch a.sh", &nested(50)));
        user.refused("pinfold run -- true", &["pre-commit", "nested too deeply", "simplify"]);
        user.ok("echo true >.git/hooks/pre-commit");
        user.works("", "true");
    });
}

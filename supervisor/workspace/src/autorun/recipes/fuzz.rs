//! Fuzzes the readers of Makefiles and justfiles. The input is what a session adds to one, before and after `lint`.

use pinfold_fuzz::{Target, fields, joined};

use super::{Goals, Recipes, Runner};

pub const RECIPES: Target = Target { name: "recipes", seeds, check };

const LINT: &str = "lint: style\n\t./lint.sh\nstyle:\n\t./style.sh\n";

fn seeds() -> Vec<Vec<u8>> {
    vec![
        joined(&[
            "# a\n.PHONY: docs\ndocs: lint ## b\n\t@./docs.sh \\\n\t  c\n",
            "other:\n\t$(MAKE) docs\n",
        ]),
        joined(&[
            "A ?= $(shell b)\nifdef C\ndefine D\ne:\nendef\nendif\n",
            "%.o: %.c\n\tcc $<\n-include f.mk\n",
        ]),
        joined(&["[private]\ndocs a='b':\n  {{ c }} d\n", "e := `f`\nalias g := docs\nmod h\n"]),
        joined(&["docs:\n\t./docs.sh\n", "# a\n\nother: docs\n\t./other.sh\n"]),
    ]
}

fn check(input: &[u8]) {
    let [above, below] = fields(input).map(String::from_utf8_lossy);
    let text = format!("{above}\n\n{LINT}{below}");
    for runner in [Runner::Make, Runner::Just] {
        let goals = Goals { runner, names: ["lint".into()].into() };
        // Whatever surrounds them, a change to the goal's commands or to those that it needs is held.
        for script in ["./lint.sh", "./style.sh"] {
            let changed = format!("{above}\n\n{}{below}", LINT.replace(script, "./changed.sh"));
            assert!(
                !goals.are_untouched(text.as_bytes(), changed.as_bytes()),
                "{runner:?} {script}"
            );
        }
        if goals.are_untouched(LINT.as_bytes(), text.as_bytes()) {
            let [before, after] = [LINT, &text].map(|text| Recipes::read(runner, text));
            let commands = |recipes: &Recipes| {
                let mut commands = recipes.commands(&goals.names);
                commands.retain(|command| !command.starts_with(": .PHONY:"));
                commands
            };
            assert_eq!(commands(&before), commands(&after), "{runner:?}");
            assert!(after.included().is_empty(), "{runner:?}");
        }
    }
}

#[test]
fn no_change_to_what_a_goal_runs_passes() {
    let goals = Goals { runner: Runner::Make, names: ["lint".into()].into() };
    assert!(goals.are_untouched(LINT.as_bytes(), format!("{LINT}docs:\n\t./docs.sh\n").as_bytes()));
    RECIPES.try_mutants(600);
}

use super::{Goals, Recipes, Runner};

const MAKEFILE: &str = "PYTHON ?= python3
.PHONY: all lint style docs
all: docs
lint: style ## Check it
\t@$(PYTHON) tools/lint.py
style:
\t./style.sh \\
\t  --all
docs:
\t./docs.sh
";

const JUSTFILE: &str = "tool := 'tools/lint.py'
all: docs

lint files='.': style
  python3 {{ tool }} {{files}}

[private]
style:
  @./style.sh

docs:
  ./docs.sh
";

fn goals(runner: Runner, name: &str) -> Goals {
    Goals { runner, names: [name.to_owned()].into() }
}

#[test]
fn a_goal_runs_its_own_commands_and_those_that_it_needs() {
    for (runner, text) in [(Runner::Make, MAKEFILE), (Runner::Just, JUSTFILE)] {
        let commands =
            |name| Recipes::read(runner, text).commands(&goals(runner, name).names).join("\n");
        assert!(commands("lint").contains("\npython3 tools/lint.py"), "{}", commands("lint"));
        assert!(commands("lint").contains("\n./style.sh") && !commands("lint").contains("docs.sh"));
        assert!(commands("").contains("\n./docs.sh") && !commands("").contains("style.sh"));
    }
}

#[test]
fn only_what_a_goal_cannot_come_to_may_change() {
    let passes = |runner, goal, before: &str, after: &str| {
        goals(runner, goal).are_untouched(before.as_bytes(), after.as_bytes())
    };
    for (runner, text) in [(Runner::Make, MAKEFILE), (Runner::Just, JUSTFILE)] {
        let edited = |from, to| passes(runner, "lint", text, &text.replace(from, to));
        assert!(edited("./docs.sh", "./other.sh"));
        assert!(edited("all: docs", "# A note\nall: docs new\nnew: lint # More\n\t./new.sh"));
        assert!(!edited("./style.sh", "./other.sh"));
        assert!(!edited("all: docs", "a := `./a`"));
        assert!(!passes(runner, "", text, &format!("new:\n\t./new.sh\n{text}")));
        assert!(!passes(runner, "lint", "", text));
    }
    assert!(passes(
        Runner::Make,
        "lint",
        MAKEFILE,
        &format!("{MAKEFILE}.PHONY: new\nnew:\n\t./a\n")
    ));
    for added in [
        "new: $(shell ./a)",
        "new: \\# $(shell ./a)",
        "Makefile: new\nnew:\n\t./a",
        "Makefile.sh:\n\t./a",
        "new style:\n\t./a",
        "lint: docs",
        "%:\n\t./a",
        "new: SHELL != ./a",
        "include a",
    ] {
        assert!(
            !passes(Runner::Make, "lint", MAKEFILE, &format!("{MAKEFILE}{added}\n")),
            "{added}"
        );
    }
    for (runner, text) in [
        (Runner::Make, "lint: $(addprefix do-,a)\ndo-a:\n\told\n"),
        (Runner::Make, "lint:\n\t$(MAKE) $@-a\nlint-a:\n\told\n"),
        (Runner::Make, "lint:\nifdef A\nother:\nendif\n\told\n"),
        (Runner::Make, "define A\nother:\n\told\nendef\nlint:\n\t$(A)\n"),
        (Runner::Just, "a := ```\nother:\n  old\n```\nlint:\n"),
    ] {
        assert!(!passes(runner, "lint", text, &text.replace("old", "new")), "{text}");
    }
}

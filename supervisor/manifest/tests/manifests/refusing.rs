//! Bad manifests: each is refused at its line, with a suggestion.

use pinfold_manifest::{LARGEST, Problem, compile};
use pinfold_policy::Refusal;

use crate::{EXAMPLES, HEAD, example};

fn only_problem(name: &str, text: &str) -> Problem {
    let mut problems = compile(name, text.as_bytes()).expect_err(text).problems;
    assert_eq!(problems.len(), 1, "{problems:?}");
    problems.remove(0)
}

#[test]
fn each_mistake_is_named_at_its_line() {
    let sh = "base_actions:\n  - { name: sh, action_type: Command, side_effect: Process";
    let scoped = format!("{sh} }}\nscoped_capabilities:\n  - {{ name: it, base_action:");
    for (rest, line, message, suggestion) in [
        ("rootz: {}".into(), 3, "unknown key `rootz`", "`roots`"),
        ("world_id: again".into(), 3, "duplicate key `world_id`", "keep one"),
        ("budget:\n  max_file_writes: many".into(), 4, "expected a whole number", "digits"),
        ("roots: { default: deny }".into(), 3, "unknown access `deny`", "`Deny`"),
        ("roots: { rules: [{ path: '*.pem', access: Deny }] }".into(), 3, "root", "wildcard"),
        ("roots: { rules: [{ path: a }] }".into(), 3, "needs `access`", "add"),
        ("roots: { rules: [{ path: a, acess: Deny }] }".into(), 3, "`acess`", "`access`"),
        ("---\nworld_id: b".into(), 4, "second document", "one manifest"),
        ("mcp_surface: {}".into(), 3, "cannot enforce `mcp_surface`", "remove"),
        (
            "channels: [{ name: web_fetch, trust: Trusted, taint: false }]".into(),
            3,
            "enforce",
            "remove",
        ),
        (format!("{sh}, approval_required: yes }}"), 4, "true or false", "quotes"),
        (format!("{sh}, flow_contract: {{}} }}"), 4, "cannot enforce `flow_contract`", "remove"),
        (format!("{sh}, schema: {{ anyOf: [] }} }}"), 4, "cannot enforce `anyOf`", "remove"),
        (format!("{sh}, tools: [bash] }}"), 4, "unknown tool", "`Bash`"),
        (format!("{sh}, tools: [Write] }}"), 4, "cannot cover `Write`", "type Write"),
        (format!("{sh}, tools: ['a,Bash'] }}"), 4, "cannot be a tool's name", "such as"),
        (format!("{sh}, tools: }}"), 4, "expected a list", "brackets"),
        (
            format!("{sh} }}\ncommand_classes: [{{ action: sh, default_to: hs }}]"),
            5,
            "`hs`",
            "`sh`",
        ),
        (format!("{scoped} shh }}"), 6, "unknown base action", "`sh`"),
        (format!("{scoped} sh, args: {{ comand: !Literal ls }} }}"), 6, "argument", "`command`"),
        (format!("{scoped} sh, args: {{ command: !Litral ls }} }}"), 6, "tag", "`Literal`"),
        (format!("{scoped} sh, args: {{ command: !ContextRef x }} }}"), 6, "enforce", "cwd"),
        (
            format!("{scoped} sh }}").replace("name: it", "name: sh"),
            6,
            "duplicate action",
            "rename",
        ),
        (String::from("\"\\e[2J\": 1"), 3, "`\\u{1b}[2J`", "choices"),
    ] {
        let problem = only_problem("a.yaml", &format!("{HEAD}{rest}"));
        assert_eq!(problem.line, line, "{problem:?}");
        assert!(problem.message.contains(message), "{problem:?}");
        assert!(problem.suggestion.contains(suggestion), "{problem:?}");
    }
}

#[test]
fn all_the_mistakes_make_one_refusal() {
    let text = "world_id = 'a'\n\n[budget]\nmax_file_write = 1\n\n[roots]\ndefault = 'Denny'\n";
    assert_eq!(
        Refusal::from(compile("w", text.as_bytes()).unwrap_err()).to_string(),
        "w:4: unknown key `max_file_write`\n  did you mean `max_file_writes`?\n\
         w:7: unknown access `Denny`\n  did you mean `Deny`?"
    );
}

fn problems(name: &str, text: &str) -> Vec<String> {
    let found = compile(name, text.as_bytes()).err().map(|it| it.problems).unwrap_or_default();
    found.into_iter().map(|it| format!("{}: {}", it.line, it.message)).collect()
}

#[test]
fn a_mistyped_argument_is_refused_wherever_it_is_named() {
    let shell = "action_type: Command, side_effect: Process";
    let ticket = "action_type: Mcp, side_effect: External";
    let titled = format!("{ticket}, schema: {{ properties: {{ title: {{}} }} }}");
    let scope = " }]\nscoped_capabilities: [{ name: b, base_action: a, args: { NAME: ActorInput }";
    for (action, right, wrong) in [
        (format!("{shell}{scope}"), "command", "cmd"),
        (format!("{shell}, schema: {{ properties: {{ NAME: {{}} }} }}"), "description", "comand"),
        (format!("{shell}, arg_constraints: {{ NAME: {{ type: string }} }}"), "command", "comand"),
        (format!("{shell}, arg_roles: {{ NAME: Command }}"), "command", "comand"),
        (format!("{shell}, tools: [Bash, Monitor]{scope}"), "other", "comand"),
        (format!("{titled}{scope}"), "title", "titel"),
        (format!("{titled}, arg_constraints: {{ NAME: {{ maxLength: 9 }} }}"), "body", "titel"),
        (
            format!("{ticket}, schema: {{ properties: {{ title: {{}} }}, required: [NAME] }}"),
            "id",
            "Title",
        ),
    ] {
        let with =
            |name| format!("{HEAD}base_actions: [{{ name: a, {action} }}]").replace("NAME", name);
        assert_eq!(problems("a.yaml", &with(right)), [""; 0], "{action}");
        assert_eq!(
            only_problem("a.yaml", &with(wrong)).message,
            format!("unknown argument `{wrong}`")
        );
    }
}

#[test]
fn mistakes_of_every_stage_come_together_and_none_follows_from_another() {
    let text = "budget: {}
budget: {}
base_actions:
  - { name: sh, action_type: Command, side_effect: Proces, tools: [bash] }
  - { name: look, action_type: Reed, side_effect: Read }
scoped_capabilities:
  - { name: peek, base_action: look }
  - { name: test, base_action: shh }
command_classes: [{ action: sh, default_to: test }]";
    let expected = [
        "1: a manifest needs `world_id`",
        "2: duplicate key `budget`",
        "4: unknown side effect `Proces`",
        "4: unknown tool `bash`",
        "5: unknown action type `Reed`",
        "8: unknown base action `shh`",
    ];
    assert_eq!(problems("a.yaml", text), expected);
    assert_eq!(problems("a.toml", "world_id = a b\n\n[budget]\nmax_file_writes = \n").len(), 2);
    assert_eq!(problems("a.toml", "world_id = 'a'\nworld_id = 'b'\nrootz = 1\n").len(), 2);
    let misnamed = ["1: this is TOML, but the file's name says YAML"];
    assert_eq!(problems("a.yaml", EXAMPLES[3].1), misnamed);
}

#[test]
fn what_is_huge_deep_or_a_bomb_is_refused() {
    let padded = |size: usize| format!("{HEAD}#{}", "x".repeat(size - HEAD.len() - 1));
    assert!(compile("a.yaml", padded(LARGEST).as_bytes()).is_ok());
    assert!(only_problem("a.yaml", &padded(LARGEST + 1)).message.contains("1 MiB"));

    let many = 200_000;
    for (name, text) in [
        ("a.yaml", format!("a: {}", "[".repeat(many))),
        ("a.yaml", "- ".repeat(many)),
        ("a.toml", format!("a = {}", "[".repeat(many))),
        ("a.toml", format!("{}a = 1", "a.".repeat(many))),
        ("a.toml", format!("[{}a]", "a.".repeat(many))),
    ] {
        let problem = compile(name, text.as_bytes()).unwrap_err().problems.remove(0);
        assert!(problem.message.contains("nests"), "{problem:?}");
    }
    let levels = |each: usize, count| {
        let level = |n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(each));
        format!("a0: &a0 []\n{}", (1..count).map(level).collect::<String>())
    };
    assert!(only_problem("a.yaml", &levels(9, 12)).message.contains("aliases expand"));
    assert!(only_problem("a.yaml", &levels(1, 100)).message.contains("nests"));
    assert!(only_problem("a.yaml", "a: &a [*a]").message.contains("alias"));
}

#[test]
fn a_file_from_windows_is_the_same_world() {
    for (index, (_, text)) in EXAMPLES.into_iter().enumerate() {
        let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &wide] {
            assert_eq!(compile("no-extension", bytes).unwrap().sha256(), example(index).sha256());
        }
    }
}

#[test]
fn what_would_make_deciding_slow_has_a_limit() {
    let action = |n| format!("  - {{ name: a{n}, action_type: Read, side_effect: Read }}\n");
    let manifest =
        |count| format!("{HEAD}base_actions:\n{}", (0..count).map(action).collect::<String>());
    assert_eq!(compile("a.yaml", manifest(2048).as_bytes()).unwrap().preview().actions.len(), 2048);
    assert!(only_problem("a.yaml", &manifest(2049)).message.contains("more than 2048"));

    let tools = |count| (0..count).map(|n| format!("mcp__s__t{n},")).collect::<String>();
    let naming = |count| {
        format!("  - {{ name: n, action_type: Mcp, side_effect: Read, tools: [{}] }}", tools(count))
    };
    assert!(compile("a.yaml", (manifest(99) + &naming(1024)).as_bytes()).is_ok());
    assert!(only_problem("a.yaml", &(manifest(0) + &naming(1025))).message.contains("1024"));
    let wild = manifest(99).replace("action_type: Read", "action_type: Mcp");
    assert!(only_problem("a.yaml", &(wild + &naming(1024))).message.contains("overlap"));
}

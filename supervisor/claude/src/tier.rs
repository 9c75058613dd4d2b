//! A tier: Claude with a fixed set of tools, and nothing of the user's or the project's loaded.

use std::ffi::OsString;

use pinfold_policy::Refusal;

/// Each would add a tool, a permission, or something that is loaded.
const WIDENING: [&str; 16] = [
    "--add-dir",
    "--agent",
    "--agents",
    "--allow-dangerously-skip-permissions",
    "--allowed-tools",
    "--allowedTools",
    "--channels",
    "--dangerously-skip-permissions",
    "--managed-settings",
    "--mcp-config",
    "--permission-mode",
    "--plugin-dir",
    "--plugin-url",
    "--setting-sources",
    "--settings",
    "--tools",
];

/// Claude may make this call by itself, to hand the model a result.
const SYNTHETIC: &str = "GetTask";

/// Without the first, `@path` in a prompt inlines that file, whatever the tools are.
pub(crate) const VARIABLES: [(&str, &str); 2] =
    [("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"), ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")];

/// What goes before the caller's `own` arguments. Each has its value joined to it: `--tools` would
/// otherwise take the words after it too.
pub(crate) fn arguments(tools: &[String], own: &[OsString]) -> Result<Vec<OsString>, Refusal> {
    let options = own.iter().map(|word| word.to_string_lossy()).take_while(|word| word != "--");
    let mut names = options.map(|word| word.split('=').next().unwrap_or_default().to_owned());
    if let Some(name) = names.find(|name| WIDENING.contains(&name.as_str())) {
        return Err(Refusal::new(
            format!("a tier does not take {name}: it decides Claude's tools and settings itself"),
            match name.as_str() {
                "--add-dir" => "to show it a directory, give pinfold --read DIR",
                _ => "name another tier, or use the profile `claude`",
            },
        ));
    }
    let tools = tools.join(",");
    // The kernel is the boundary, so no tool needs a question. Whatever else would be asked is denied.
    let fixed = [
        "--permission-mode=dontAsk",
        "--setting-sources=",
        "--strict-mcp-config",
        "--disable-slash-commands",
    ];
    let listed = [format!("--tools={tools}"), format!("--allowedTools={tools}")];
    Ok(listed.into_iter().map(OsString::from).chain(fixed.map(OsString::from)).collect())
}

/// The tools that Claude says it has, in this line of its output, and that the tier does not.
pub(crate) fn strangers(tools: &[String], line: &[u8]) -> Vec<String> {
    crate::stream::tools(line)
        .into_iter()
        .flatten()
        .filter(|tool| !tools.contains(tool) && tool != SYNTHETIC)
        .collect()
}

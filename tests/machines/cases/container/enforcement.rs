//! `pinfold enforce` with the package installed, against the real CLI and the copy that an SDK brings.

use serde_json::json;

use super::*;

const SDK: &str = r#"
import asyncio
from claude_agent_sdk import *
async def main():
    async for message in query(prompt="go", options=ClaudeAgentOptions(allowed_tools=["Bash"])):
        if isinstance(message, ResultMessage): print(message.result)
asyncio.run(main())
"#;

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn every_copy_of_claude_is_refused_until_the_package_is_removed() {
    let [alice, _] = installed();
    let tools = built("test-tools");
    administer(&format!(
        "mkdir -p /home/alice/.local/{{bin,cli,sdk}}; cd /home/alice/.local; chown -R alice .
         mount --bind {tools}/node_modules/@anthropic-ai/claude-code-linux-*64 cli; mount --bind {tools}/sdks/python sdk
         ln -s ../cli/claude bin"
    ));
    let alice = alice.with("ANTHROPIC_API_KEY", "made-up").with("ANTHROPIC_BASE_URL", Model::URL);
    let _api = Model(json!([["Bash", {"command": "touch ran"}], "done"])).serve();
    alice.write("../.local/sdk.py", SDK);
    let lines = [
        "bash -c 'claude -p go --allowedTools Bash'",
        "PYTHONPATH=~/.local/sdk python3 ~/.local/sdk.py",
        "pinfold claude -p go --allowedTools Bash",
    ];
    let have_run =
        || lines.map(|line| alice.run(&format!("rm -f ran; {line}; test -e ran")).code == 0);

    administer(&format!("pinfold enforce refuse; dpkg -i {}", deb("1.1")));
    assert_eq!(have_run(), [false, false, true]);
    let journal =
        administer("journalctl --sync; journalctl -o cat _UID=0 PINFOLD_EVENT=unconfined");
    assert_has(&journal, &["user 1000", "cli/claude", "_bundled/claude"]);
    assert_has(
        &administer("pinfold doctor"),
        &["this machine is covered", "alice has 2 unconfined events"],
    );
    answers(&alice, &create(&alice, "system"), "hello");

    administer("dpkg --remove pinfold");
    assert_eq!(have_run(), [true, true, false]);
    administer(
        "umount /home/alice/.local/{cli,sdk}; rm -rf /home/alice/.claude*; dpkg --purge pinfold",
    );
    assert_eq!(changes(), [""; 0]);
}

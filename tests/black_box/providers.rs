//! A provider or an identity that the user chose for Claude is used or refused, and never replaced.

use pinfold_tests::*;
use serde_json::json;

use crate::claude::with_key;

const CLAUDE: &str = "pinfold claude -p go";
const MANTLE: &str = r#"{"env": {"CLAUDE_CODE_USE_MANTLE": "1"}}"#;

#[test]
fn one_that_is_chosen_in_the_environment_is_refused() {
    world(|world| {
        let user = with_key(world.user());
        let api = Model(json!(["done"])).serve();
        for name in [
            "CLAUDE_CODE_USE_ANTHROPIC_AWS",
            "CLAUDE_CODE_USE_BEDROCK",
            "CLAUDE_CODE_USE_MANTLE",
            "CLAUDE_CODE_USE_SOMETHING_NEW",
            "ANTHROPIC_FEDERATION_RULE_ID",
            "ANTHROPIC_PROFILE",
        ] {
            user.with(name, "true").refused(CLAUDE, &[name, "your environment", "profile"]);
        }
        assert!(api.requests().is_empty());
        let neither =
            "CLAUDE_CODE_USE_MANTLE=false CLAUDE_CODE_USE_NATIVE_FILE_SEARCH=1 ANTHROPIC_PROFILE=";
        assert_eq!(user.ok(&format!("{neither} {CLAUDE}")), "done");
    });
}

#[test]
fn one_that_is_chosen_in_any_settings_is_refused() {
    world(|world| {
        let mut user = with_key(world.user()).with("MANTLE", MANTLE);
        let api = Model(json!(["done"])).serve();
        user.ok("git worktree add -q ../tree; mkdir ~/.claude .claude ../tree/.claude");
        user.project = user.home.join("tree");
        for file in [
            ".claude.json",
            ".claude/settings.json",
            "tree/.claude/settings.json",
            "tree/.claude/settings.local.json",
            "project/.claude/settings.local.json",
        ] {
            user.refused(&format!("echo $MANTLE >~/{file}; {CLAUDE}"), &["MANTLE", file]);
            user.ok(&format!("rm ~/{file}"));
        }
        user.refused(&format!("{CLAUDE} --settings \"$MANTLE\""), &["MANTLE", "command line"]);
        user.refused(
            &format!("echo $MANTLE >own; {CLAUDE} --settings=own"),
            &["MANTLE", "tree/own"],
        );
        let managed = "/etc/claude-code/managed-settings.d";
        world.administer(&format!("mkdir -p {managed}; echo '{MANTLE}' >{managed}/a.json"));
        user.refused(CLAUDE, &["MANTLE", managed]);
        world.administer("rm -r /etc/claude-code");
        assert!(api.requests().is_empty());

        // The user's settings can take back what the environment chose, and a repository's cannot.
        let user = user.with("CLAUDE_CODE_USE_MANTLE", 1);
        user.write(".claude/settings.json", MANTLE.replace('1', "0"));
        user.refused(CLAUDE, &["MANTLE", "your environment"]);
        assert_eq!(user.ok(&format!("mv .claude/settings.json ~/.claude; {CLAUDE}")), "done");
    });
}

#[test]
fn a_profile_allows_its_own_provider_and_no_other() {
    world(|world| {
        let user = world.user().with_claude().with("AWS_BEARER_TOKEN_BEDROCK", SECRET);
        user.write(
            "../.config/pinfold/profiles/claude.toml",
            include_str!("../../profiles/examples/bedrock.toml"),
        );
        user.ok("CLAUDE_CODE_USE_BEDROCK=1 pinfold claude --version");
        user.refused("CLAUDE_CODE_USE_VERTEX=1 pinfold claude --version", &["VERTEX"]);
    });
}

#[test]
fn a_federated_identity_is_not_replaced_by_the_subscription() {
    world(|world| {
        let user = world.user().with_claude();
        let profile = json!({"authentication": {"type": "oidc_federation"}});
        user.write("../.config/anthropic/configs/work.json", profile.to_string());
        user.ok("pinfold claude --version; echo work >~/.config/anthropic/active_config");
        user.refused(CLAUDE, &["configs/work.json", "ANTHROPIC_API_KEY"]);
        user.with("ANTHROPIC_API_KEY", SECRET).ok("pinfold claude --version");
    });
}

//! A rule in a policy or a profile that cannot do what its author meant is refused, or gets a warning.

use pinfold_tests::*;
use serde_json::json;

use crate::p10_policy::{FILE, ceiling, set};

#[test]
fn a_pattern_that_would_protect_nothing_is_refused() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p keys/{a,[id]}; echo $SECRET | tee keys/a/x.pem >keys/[id]/y.pem");
        for pattern in
            ["**/x.pem", "*/a/*x*", "keys/?/x.pem", "keys/{a,b}", "*.[pk]em", "${HOME}/keys"]
        {
            for key in ["files.hide", "files.protect", "autorun.files"] {
                user.write(".pinfold.toml", format!("{key} = ['{pattern}']"));
                user.refused("pinfold run -- true", &[".pinfold.toml:1", pattern]);
            }
        }
        user.write(".pinfold.toml", "files.hide = ['keys/a/*.pem', 'keys/[id]/*']");
        user.ok("touch 'keys/a/*.pem'");
        assert_eq!(user.works("", "cat keys/*/*.pem 2>/dev/null || true"), "");

        for pattern in [
            "/home/**/f",
            "~/{data,.ssh}",
            "/home/$USERNAME",
            "/home/u[0-9]",
            "/srv/key[12]",
            "/srv/[0-9a-f]",
            "/home/u?",
        ] {
            ceiling(world, &format!("never = ['{pattern}']"));
            user.refused("pinfold policy check", &["policy.toml:2", pattern]);
        }
        ceiling(world, "never = ['/srv/*/$USER_old']");
        user.ok("pinfold policy check");
    });
}

#[test]
fn policy_check_warns_of_likely_mistakes() {
    world(|world| {
        let user = world.user();
        let right = "ceiling.hosts = ['a.example.com']\ndefaults.network.allow = ['a.example.com']\ndaemon.users = ['root', '@root', '4242']";
        set(world, "policy.toml", right);
        set(world, "policy.d/old.toml~", "");
        assert_eq!(user.json("pinfold policy check")["warnings"], json!([]));

        let wrong =
            "defaults.network.allow = ['b.example.com']\n[groups.reserch]\n[users.nobody-here]";
        set(world, "policy.d/1.toml", wrong);
        set(world, "policy.d/2.conf", "");
        world.administer(&format!("chown {} {FILE}; chmod 600 {FILE}", user.uid));
        let warnings = user.json("pinfold policy check")["warnings"].to_string();
        assert_has(
            &warnings,
            &["`reserch`", "`nobody-here`", "b.example.com", "2.conf is ignored", "not readable"],
        );
    });
}

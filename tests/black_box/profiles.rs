//! Reading, finding and showing profiles.

use pinfold_tests::*;
use serde_json::{Value, json};

fn shown(user: &User, profile: &str) -> Value {
    serde_json::from_str(&user.ok(&format!("pinfold profile show --json {profile}"))).unwrap()
}

#[test]
fn a_profile_means_the_same_however_it_was_saved() {
    world(|world| {
        let user = world.user();
        let plain = "[files]\nread = [\"~/data\"]\n[limits]\nmemory = \"8G\"\n";
        user.write("p.toml", plain);
        let expected = shown(&user, "p.toml");
        assert_eq!(
            (&expected["files"]["read"], &expected["limits"]["memory"]),
            (&json!(["~/data"]), &json!("8G"))
        );
        let utf16 = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts = [
            format!("\u{feff}{plain}"),
            plain.replace('\n', "\r\n"),
            plain.replace("data", "data/"),
        ];
        let sizes = ["8GB", "8 GiB", "8g"].map(|size| plain.replace("8G", size));
        for variant in texts.into_iter().chain(sizes).map(String::into_bytes).chain([utf16]) {
            user.write("p.toml", &variant);
            assert_eq!(shown(&user, "p.toml"), expected, "{}", variant.escape_ascii());
        }
    });
}

#[test]
fn a_file_that_is_too_large_is_refused_with_its_limit() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p ~/.config/pinfold");
        for (file, options) in [
            ("p.toml", "--profile p.toml"),
            (".pinfold.toml", ""),
            ("~/.config/pinfold/config.toml", ""),
        ] {
            for size in ["2M", "1T"] {
                user.ok(&format!("truncate -s {size} {file}"));
                user.refused(
                    &User::line(options, "echo ran"),
                    &[file, "larger than 1 MiB", "shorten it"],
                );
            }
            user.ok(&format!("truncate -s 0 {file}"));
            user.works(options, "true");
        }
    });
}

#[test]
fn a_mistake_is_named_with_its_file_line_and_fix() {
    world(|world| {
        let user = world.user();
        for (text, words) in [
            ("[files]\n\nraed = []", &["p.toml:3", "`raed`", "did you mean `read`"][..]),
            ("[netwrok]", &["p.toml:1", "did you mean `network`"]),
            ("[network]\nmode = 'of'", &["p.toml:2", "did you mean `off`"]),
            ("[network]\nallow = ['example.com/a']", &["p.toml:2", "write example.com"]),
            ("[files]\nread = '~/a'", &["p.toml:2"]),
            ("[limits]\nmemory = '8 gigs'", &["p.toml:2", "8G"]),
            ("[files", &["p.toml:1"]),
            ("extends = 'cluade'", &["did you mean `claude`"]),
            ("extends = './p.toml'", &["extends itself"]),
        ] {
            user.write("p.toml", text);
            user.refused("pinfold profile check p.toml", words);
            user.refused("pinfold run --profile p.toml -- echo ran", words);
        }
        user.write("p.toml", "[files]\nhide = ['absent']");
        user.refused(
            "pinfold run --profile p.toml -- echo ran",
            &["absent", "p.toml", "does not exist"],
        );
    });
}

#[test]
fn the_users_profile_wins_and_can_extend_the_one_that_it_hides() {
    world(|world| {
        let user = world.user();
        world.administer("mkdir -p /etc/pinfold/profiles; printf '[env.set]\nA = \"machine\"\nB = \"machine\"' >/etc/pinfold/profiles/printenv.toml");
        assert_eq!(user.ok("pinfold run -- printenv A B"), "machine\nmachine");
        user.write(
            "../.config/pinfold/profiles/printenv.toml",
            "extends = 'printenv'\n[env.set]\nB = 'user'",
        );
        assert_eq!(user.ok("pinfold run -- /usr/bin/printenv A B"), "machine\nuser");
        let listed: Value = serde_json::from_str(&user.ok("pinfold profile list --json")).unwrap();
        let ids: Vec<_> =
            listed.as_array().unwrap().iter().map(|row| row["id"].as_str().unwrap()).collect();
        assert_eq!(ids[..3], ["aider", "base", "claude"]);
        assert_eq!(ids.iter().filter(|id| **id == "printenv").count(), 1);
        assert_has(&user.ok("pinfold profile check"), &["claude: valid", "github: valid"]);
        user.ok("pinfold profile show claude >copy.toml; pinfold run --profile copy.toml -- true");
    });
}

#[test]
fn a_rule_or_a_number_that_would_do_nothing_or_harm_is_named() {
    world(|world| {
        let user = world.user();
        user.write("web/.pinfold.toml", "");
        user.write(".pinfold.toml", "files.hide = ['README', '/secrets', '/etc/passwd']");
        let launch = "cd web; pinfold run -- true";
        assert_has(
            &user.run(launch).err,
            &[
                "web/.pinfold.toml is not read",
                "nothing now: /secrets",
                "files.hide outside the workspace",
            ],
        );
        assert_lacks(&user.run(launch).err, &["is not read", "nothing now"]);

        for key in ["checkpoints.keep", "checkpoints.total", "records.keep"] {
            user.write("../.config/pinfold/config.toml", format!("{key} = 30"));
            user.refused("pinfold run -- true", &["config.toml:1", "give 30 its unit"]);
        }
        user.write(
            "../.config/pinfold/config.toml",
            "records.keep = 86400\ncheckpoints.keep = '30s'",
        );
        user.ok("pinfold run -- true");
    });
}

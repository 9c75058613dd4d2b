//! Transcripts: what is in them, and what never is.

use pinfold_tests::*;
use serde_json::json;

use crate::claude::with_key;

const STATE: &str = "~/.local/state/pinfold";

#[test]
fn secrets_reach_the_caller_and_never_the_disk() {
    world(|world| {
        let token = ["ghp", "_", &"a1B2".repeat(9)].concat();
        let user = world.user().with("TOKEN", &token);
        let others =
            "mail someone@example.com at https://me:hunter22@example.com with 4111 1111 1111 1111";
        let slowly =
            "for part in ${SECRET:0:5} ${SECRET:5}; do printf $part; sleep 0.1; done; echo";
        let script = format!("{slowly}; cat; echo {others} >&2; echo plain");
        let done = user.run(&format!(
            "echo $TOKEN | {} $TOKEN $SECRET",
            User::line("--name s --secret-env SECRET", &script)
        ));
        assert_eq!((done.out, done.err.as_str()), (format!("{SECRET}\n{token}\nplain"), others));

        let stored = user.ok(&format!("find {STATE} -type f -exec cat {{}} +"));
        assert_has(&stored, &["plain", "[redacted:secret]", "[redacted:github-token]"]);
        let shown = user
            .ok("pinfold ps --all; pinfold inspect s; pinfold logs s; pinfold audit show --json");
        for text in [stored, shown] {
            assert_lacks(&text, &[SECRET, &token, "someone@", "hunter22", "4111 1111"]);
        }
        assert_eq!(
            user.ok(&format!("find {STATE} -regex '.*/\\(home\\|layer-[0-9]*\\)' -prune -o ! -type l -perm /077 -print")),
            ""
        );
    });
}

#[test]
fn a_terminal_session_replays_in_asciinema_without_its_passwords() {
    world(|world| {
        let user = world.user();
        let script = r"read -p 'name? ' name; read -sp 'password? ' word; printf '\n\033[1mhello %s %s\033[0m\n' $name ${#word}";
        let mut pty = Pty::start(&user, &User::line("--name t", script));
        pty.expect("name?");
        pty.send("wörld\r");
        pty.expect("password?");
        pty.send("swordfish\r");
        assert_eq!(pty.status(), 0);
        let cast = user.ok("pinfold logs --file t | tee t.cast");
        assert_has(&cast, &["\"width\":120", "[not echoed]"]);
        assert_lacks(&cast, &["swordfish"]);
        let replay = Pty::start(
            &user,
            "PYTHONPATH=/opt/python python3 -m asciinema play --speed 50 t.cast; read",
        );
        replay.expect("name? wörld\npassword? \nhello wörld 9");
    });
}

#[test]
fn at_its_cap_a_transcript_says_so_and_the_caller_loses_nothing() {
    world(|world| {
        let user = world.user();
        user.write("../.config/pinfold/config.toml", "[records]\ntranscript = '100K'");
        let done = user.run("pinfold run --name big -- seq 100000 | wc -l");
        assert_eq!(done.out, "100000");
        assert_has(&done.err, &["transcript has a gap"]);
        let transcript = &user.json("pinfold inspect big")["transcript"];
        assert!(
            transcript["size"].as_u64() <= Some(100 << 10)
                && transcript["dropped"].as_u64() > Some(400_000)
        );
        assert_has(&user.run("pinfold logs big").err, &["not recorded"]);
        user.ok("pinfold audit verify");
    });
}

#[test]
fn a_secret_in_the_name_of_a_file_or_a_host_stays_off_the_disk_too() {
    world(|world| {
        let user = world.user().with("SECRET", "Canary-In-Capitals");
        let script = "mkdir -p .claude/hooks; touch .claude/hooks/$SECRET; curl -s http://$SECRET.example.com >/dev/null";
        user.ok(&format!("pinfold wait {}", user.detach("--secret-env SECRET", script)));
        // The guard keeps the held file itself, and so its name.
        let stored = user
            .ok(&format!("find {STATE} -type f ! -path '*/guard/*' -exec cat {{}} +"))
            .to_lowercase();
        assert_has(&stored, &["hooks/[redacted:secret]", "[redacted:secret].example.com"]);
        assert_lacks(&stored, &["canary"]);
    });
}

#[test]
fn variables_and_headers_in_inline_settings_stay_off_the_disk() {
    world(|world| {
        let user = with_key(world.user());
        let _api = Model(json!([["Bash", {"command": "echo $FRUIT >seen"}], "done"])).serve();
        let servers = json!({"mcpServers": {
            "local": {"command": "true", "args": ["-e", format!("NUT={SECRET}")], "env": {"FRUIT": SECRET}},
            "remote": {"type": "http", "url": "http://127.0.0.1:9/", "headers": {"X-Team": SECRET}},
        }});
        let settings = json!({"env": {"FRUIT": SECRET}});
        let user = user.with("SERVERS", servers).with("SETTINGS", settings);
        user.ok(r#"pinfold --name s claude -p go --allowedTools Bash --mcp-config "$SERVERS" --settings="$SETTINGS""#);
        assert_eq!(user.read("seen").trim(), SECRET);
        let id = user.detach("", "sleep 600");
        user.ok(&format!(
            r#"pinfold exec {id} -- sh -c ": --settings '$SETTINGS' after"; pinfold stop {id}"#
        ));

        // The checkpoints have the file that the session wrote, as it is.
        let stored = user.ok(&format!(
            "find {STATE} -name home -prune -o -name store -prune -o -type f -exec cat {{}} +"
        ));
        let shown =
            user.ok("pinfold ps --all --json; pinfold inspect s; pinfold audit show --json");
        for text in [stored, shown] {
            assert_has(&text, &["FRUIT", "X-Team", "[redacted:value]", "' after"]);
            assert_lacks(&text, &[SECRET]);
        }
    });
}

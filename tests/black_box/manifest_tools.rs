//! `pinfold manifest check`, `preview` and `serve`, and the page in a real browser.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Child;

use pinfold_tests::*;
use serde_json::json;

use crate::p2_hard_links::SET_A_DEFAULT_LIST;

const MINE: &str = "world_id: mine
capabilities: [{ trust: Trusted, actions: [Read, Web] }]
base_actions:
  - { name: look, action_type: Read, side_effect: Read, approval_required: true }
  - { name: fetch, action_type: Web, side_effect: Network }
";

const MINE_IN_TOML: &str = r#"world_id = "mine"
capabilities = [{ actions = ["Read", "Web"], trust = "Trusted" }]
base_actions = [
  { name = "look", action_type = "Read", side_effect = "Read", approval_required = true },
  { name = "fetch", action_type = "Web", side_effect = "Network", approval_required = false },
]
"#;

const HOST: &str = "Host: 127.0.0.1:8787\r\n";
const ORIGIN: &str = "Origin: http://127.0.0.1:8787\r\n";

/// `pinfold manifest serve mine.yaml`, and the link that it printed.
struct Page {
    server: Child,
    link: String,
}

impl Page {
    fn serve(user: &User) -> Self {
        Self::serve_bytes(user, MINE.as_bytes())
    }

    fn serve_bytes(user: &User, manifest: &[u8]) -> Self {
        user.write("mine.yaml", manifest);
        Self::serve_existing(user)
    }

    fn serve_existing(user: &User) -> Self {
        user.write("link", "");
        let server = user.start("exec pinfold manifest serve --port 8787 mine.yaml >link");
        wait_until("it prints its link", || user.read("link").ends_with('\n'));
        Self { server, link: user.read("link").trim().into() }
    }

    /// The headers that the page itself sends.
    fn headers(&self) -> String {
        format!("{HOST}{ORIGIN}pinfold-key: {}\r\n", self.link.split_once('#').unwrap().1)
    }

    fn json(&self, line: &str, body: &str) -> serde_json::Value {
        let answer = self.ask(line, &self.headers(), body);
        serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).expect(&answer)
    }

    /// The request that saves over the file as it is now.
    fn save_line(&self) -> String {
        format!("POST /save?base={}", self.json("GET /file", "")["version"].as_str().unwrap())
    }

    fn ask(&self, line: &str, headers: &str, body: &str) -> String {
        let mut stream = TcpStream::connect("127.0.0.1:8787").unwrap();
        let length = body.len();
        let request = format!("{line} HTTP/1.1\r\n{headers}Content-Length: {length}\r\n\r\n{body}");
        // A server that has refused may close before it has read all of this.
        let _ = stream.write_all(request.as_bytes());
        let mut answer = Vec::new();
        let _ = stream.read_to_end(&mut answer);
        String::from_utf8(answer).unwrap()
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

#[test]
fn check_names_every_mistake_of_every_file() {
    world(|world| {
        let user = world.user();
        user.write("mine.yaml", MINE);
        user.write("mine.toml", MINE_IN_TOML);
        let checked = user.json("pinfold manifest check mine.yaml mine.toml");
        assert_eq!((&checked[1]["id"], &checked[1]["valid"]), (&json!("mine.toml"), &json!(true)));
        let hash = checked[0]["sha256"].as_str().unwrap();
        assert_has(&user.ok("pinfold manifest check mine.toml"), &["mine.toml: valid", hash]);

        user.write("bad.yaml", MINE.replace("Network", "Netwrok") + "\"\\e[2J\": 1\n");
        let line = "pinfold manifest check bad.yaml missing.yaml /dev/zero";
        let causes =
            ["bad.yaml:5:", "did you mean `Network`?", "bad.yaml:6:", "missing.yaml", "1 MiB"];
        user.refused(line, &causes);
        user.refused("pinfold manifest preview bad.yaml", &causes[..3]);
        let done = user.run(&format!("{line} mine.yaml --json"));
        assert_lacks(&(done.err + &done.out), &["\x1b"]);
        let rows: serde_json::Value = serde_json::from_str(&done.out).unwrap();
        assert_eq!((done.code, &rows[0]["problems"][0]["line"]), (125, &json!(5)));
        assert_eq!((&rows[1]["valid"], &rows[3]["valid"]), (&json!(false), &json!(true)));
    });
}

#[test]
fn the_checkers_refuse_a_huge_or_endless_file_under_a_memory_cap() {
    world(|world| {
        let user = world.user();
        let capped = |line: &str| format!("ulimit -v 300000; pinfold {line}");
        user.write("policy.toml", "report_only = true\n");
        user.write("mine.toml", MINE_IN_TOML);
        user.ok(&capped("policy check policy.toml"));
        user.ok("cat policy.toml | pinfold policy check /dev/stdin");
        user.ok(&capped("manifest check mine.toml"));

        user.write("huge.toml", format!("a = [{}]", "1,".repeat(10 << 20)));
        for command in ["policy check", "manifest check"] {
            for file in ["huge.toml", "/dev/zero"] {
                user.refused(&capped(&format!("{command} {file}")), &[file, "larger than 1 MiB"]);
            }
        }
    });
}

#[test]
fn preview_shows_the_matrix_and_what_backs_it() {
    world(|world| {
        let user = world.user();
        user.write("mine.yaml", MINE);
        let preview = user.json("pinfold manifest preview mine.yaml");
        assert_eq!(
            preview["surface"]["tools"],
            json!(["Glob", "Grep", "Read", "WebFetch", "WebSearch"])
        );
        assert_eq!(preview["actions"][1]["tainted"]["verdict"], "DENY");
        assert_eq!(preview["backing"]["read_only_workspace"], true);
        assert_has(
            &user.ok("pinfold manifest preview mine.yaml | tr -s ' '"),
            &[
                "Grep ASK ASK look",
                "WebFetch ALLOW DENY taints fetch",
                "not offered:\n Write Edit NotebookEdit Bash",
                "fetch Web Network ALLOW DENY taint_floor",
                "The kernel enforces:\n workspace Read-only",
                "The hook alone enforces:",
            ],
        );
    });
}

#[test]
fn the_server_answers_only_its_own_page() {
    world(|world| {
        let page = Page::serve(&world.user());
        let compile = |headers: &str| page.ask("POST /compile", headers, MINE);
        assert_has(&compile(&format!("{HOST}{ORIGIN}")), &["200 OK", r#""id":"mine""#]);
        assert_has(
            &compile(&format!("{HOST}{ORIGIN}").replace("127.0.0.1", "localhost")),
            &["200 OK"],
        );
        for origin in ["http://example.com", "http://127.0.0.1:8788", "null"] {
            assert_has(&compile(&format!("{HOST}Origin: {origin}\r\n")), &["403", "Origin"]);
        }
        assert_has(&compile(HOST), &["403", "Origin"]);

        assert_has(&page.ask("GET /", HOST, ""), &["200 OK", "default-src 'none'", "nosniff"]);
        for host in ["example.com:8787", "127.0.0.1.example.com:8787", "127.0.0.1"] {
            assert_has(&page.ask("GET /", &format!("Host: {host}\r\n"), ""), &["403", "Host"]);
        }
        assert_has(&page.ask("GET /../mine.yaml", HOST, ""), &["404"]);
        assert!(TcpStream::connect((NEAR, 8787)).is_err());
    });
}

#[test]
fn the_server_accepts_the_encodings_that_check_accepts() {
    world(|world| {
        let user = world.user();
        let marked = format!("\u{feff}{MINE}");
        let little_endian = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big_endian = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [marked.into_bytes(), little_endian, big_endian] {
            let page = Page::serve_bytes(&user, &bytes);
            user.ok("pinfold manifest check mine.yaml");
            let (_, key) = page.link.split_once('#').unwrap();
            let documents =
                page.ask("GET /documents", &format!("{HOST}pinfold-key: {key}\r\n"), "");
            assert_has(&documents, &[&json!(MINE).to_string()]);
        }

        user.write("latin.yaml", b"world_id: mine\n# caf\xe9\n");
        user.write("large.yaml", "#".repeat(2 << 20));
        for command in ["pinfold manifest check", "pinfold manifest serve"] {
            user.refused(&format!("{command} latin.yaml"), &["latin.yaml:2", "not valid UTF-8"]);
            user.refused(&format!("{command} large.yaml"), &["large.yaml", "larger than 1 MiB"]);
        }
    });
}

#[test]
fn the_server_bounds_requests_and_keeps_the_file_to_its_link() {
    world(|world| {
        let user = world.user();
        let page = Page::serve(&user);
        let padded = |size| {
            page.ask(
                "POST /compile",
                &format!("{HOST}{ORIGIN}"),
                &format!("{MINE}#{}", "x".repeat(size)),
            )
        };
        assert_has(&padded(1000), &["200 OK"]);
        assert_has(&padded(1 << 20), &["413"]);
        let head = format!("{HOST}Cookie: {}\r\n", "x".repeat(70_000));
        assert_has(&page.ask("GET /", &head, ""), &["431"]);

        let documents =
            |key| page.ask("GET /documents", &format!("{HOST}pinfold-key: {key}\r\n"), "");
        let key = page.link.strip_prefix("http://127.0.0.1:8787/#").unwrap();
        assert_has(&documents(key), &["world_id: mine"]);
        for wrong in ["", &key[1..], &"0".repeat(key.len())] {
            assert_has(&documents(wrong), &["careful-coding"]);
            assert_lacks(&documents(wrong), &["mine"]);
        }

        user.refused("pinfold manifest serve --port 8787", &["127.0.0.1:8787", "--port"]);
        user.refused("pinfold manifest serve --port 0 missing.yaml", &["missing.yaml"]);
    });
}

const KEEP_DRAFT: &str = "POST /draft?document=file&base=&seen=&tab=a&sequence=2";

#[test]
fn only_the_page_with_its_key_saves_or_keeps_a_draft() {
    world(|world| {
        let user = world.user();
        let page = Page::serve(&user);
        let right = page.headers();
        let wrong = [
            format!("{HOST}{ORIGIN}"),
            format!("{HOST}{ORIGIN}pinfold-key: {}\r\n", "0".repeat(32)),
            right.replace(ORIGIN, "Origin: http://example.com\r\n"),
            right.replace(HOST, "Host: example.com:8787\r\n"),
        ];
        let save = page.save_line();
        for line in [&save, KEEP_DRAFT, "GET /file"] {
            for headers in &wrong {
                assert_has(&page.ask(line, headers, "unwanted"), &["403 Forbidden"]);
            }
        }
        assert_has(&page.ask(&save, &right.replace(ORIGIN, ""), "unwanted"), &["403 Forbidden"]);
        assert_has(&page.ask(&save.replace("POST", "GET"), &right, "unwanted"), &["404"]);
        assert_eq!(user.read("mine.yaml"), MINE);
        assert!(page.json("GET /documents", "")["drafts"]["file"].is_null());

        page.json(KEEP_DRAFT, "a private draft");
        page.json(&KEEP_DRAFT.replace("sequence=2", "sequence=1"), "an earlier one, come late");
        assert_has(&page.ask("GET /documents", &right, ""), &["a private draft"]);
        assert_lacks(&page.ask("GET /documents", HOST, ""), &["a private draft"]);
        let elsewhere = KEEP_DRAFT.replace("document=file", "document=../other.yaml");
        assert!(page.json(&elsewhere, "unwanted")["refusal"].is_string());
        let modes = "cd ~/.local/state/pinfold; stat -c %a . manifest-drafts.v1{,/*}";
        assert_eq!(user.ok(modes), "700\n700\n600");

        page.json(&save, "wanted");
        assert_eq!(user.read("mine.yaml"), "wanted");
    });
}

#[test]
fn saving_replaces_the_file_whole_and_keeps_its_link_mode_and_encoding() {
    world(|world| {
        let user = world.user();
        let wide = |text: &str| -> Vec<u8> {
            let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect()
        };
        let edited = MINE.replace("mine", "édité");
        user.write("before", wide(MINE));
        user.write("after", wide(&edited));
        user.ok("mkdir real; cp before real/it; chmod 640 real/it; ln -s real/it mine.yaml");
        let page = Page::serve_existing(&user);
        // A second name shows that the old content was never written over in place.
        user.ok("ln real/it old");
        let save = page.save_line();
        assert!(page.json(&save, &edited)["saved"].is_string());
        user.ok("cmp old before; cmp mine.yaml after");
        assert_eq!(
            user.ok("readlink mine.yaml; stat -c %a real/it; ls -A real"),
            "real/it\n640\nit"
        );

        assert_eq!(page.json(&save, "stale")["conflict"]["text"], edited.replace('\n', "\r\n"));
        for (spoil, mend, cause) in [
            ("chmod 440 real/it", "chmod 640 real/it", "Permission denied"),
            ("chmod 500 real", "chmod 700 real", "Permission denied"),
            ("ln -sf copy mine.yaml", "ln -sf real/it mine.yaml", "leads to another file"),
        ] {
            let save = page.save_line();
            user.ok(&format!("cp after copy; {spoil}"));
            assert_has(&page.json(&save, "unwanted").to_string(), &["refusal", cause]);
            user.ok(&format!("cmp real/it after; cmp copy after; {mend}"));
        }
        page.json(&page.save_line(), MINE);
        user.ok("cmp mine.yaml before");
    });
}

#[test]
fn the_page_saves_and_says_so_when_it_cannot_keep_drafts() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p -m 755 state/pinfold/manifest-drafts.v1");
        let state = user.project.join("state");
        let page = Page::serve(&user.with("XDG_STATE_HOME", state.display()));
        assert_has(&page.json(KEEP_DRAFT, "a draft").to_string(), &["not yours alone"]);
        assert_has(&page.json("GET /documents", "")["notice"].to_string(), &["cannot keep drafts"]);
        assert!(page.json(&page.save_line(), "saved")["saved"].is_string());
        user.ok("chmod 700 state/pinfold/manifest-drafts.v1");
        assert_eq!(page.json(KEEP_DRAFT, "a draft"), json!({ "rival": null }));
    });
}

fn use_the_page(user: &User, way: &str) {
    user.write("mine.yaml", MINE);
    user.write("browser.mjs", include_str!("manifest_tools/browser.mjs"));
    user.write("page.mjs", include_str!("manifest_tools/page.mjs"));
    assert_eq!(user.ok(&format!("node page.mjs {way}")), "the page works");
}

#[test]
fn the_page_works_in_chromium() {
    world(|world| {
        let user = world.user();
        use_the_page(&user, "editing");
        assert_eq!(user.read("mine.yaml"), MINE);
    });
}

#[test]
fn the_page_loses_no_work_in_chromium() {
    world(|world| use_the_page(&world.user(), "saving"));
}

#[test]
fn a_file_that_was_removed_comes_back_as_it_was_and_its_draft_outlasts_a_restart() {
    world(|world| {
        let user = world.user();
        let page = Page::serve_bytes(&user, "\u{feff}# old\r\n".as_bytes());
        user.ok("chmod 644 mine.yaml");
        page.json("GET /file", "");
        user.ok("rm mine.yaml");
        page.json(&page.save_line(), "# new\n");
        assert_eq!(user.read("mine.yaml"), "\u{feff}# new\r\n");
        assert_eq!(user.ok("stat -c %a mine.yaml; rm mine.yaml"), "644");

        page.json(KEEP_DRAFT, "# unsaved");
        drop(page);
        let page = Page::serve_existing(&user);
        assert_eq!(page.json("GET /documents", "")["drafts"]["file"]["text"], "# unsaved");
    });
}

#[test]
fn a_save_gives_nobody_the_access_that_the_directory_gives_new_files() {
    world(|world| {
        let user = world.user();
        let page = Page::serve(&user);
        user.ok(&format!("{SET_A_DEFAULT_LIST}; touch new"));
        page.json(&page.save_line(), "# saved");
        let attributes =
            |name| user.ok(&format!("python3 -c \"import os; print(os.listxattr('{name}'))\""));
        assert_has(&attributes("new"), &["posix_acl_access"]);
        assert_lacks(&attributes("mine.yaml"), &["posix_acl_access"]);
    });
}

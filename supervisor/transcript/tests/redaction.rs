//! What is redacted and what stays, however the text is split.

#![cfg(test)]

use std::time::Duration;

use pinfold_transcript::{Entry, Reader, Secrets, Stream, Writer, redact, redact_command};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const SEVERAL_LINES: &str = "first \"line\"\nsecond lïne\nthird";

fn secrets() -> Secrets {
    Secrets::new(["open sesame", SEVERAL_LINES, "abab", "xyz", "from a file\n"].map(Vec::from))
}

/// Made up at run time, so that no scanner finds a token in this file.
fn token(prefix: &str, length: usize) -> String {
    prefix.chars().chain("A1b2C3d4E5f6".chars().cycle().take(length)).collect()
}

fn armour(edge: &str, label: &str) -> String {
    format!("-----{edge} {label}-----")
}

fn key(label: &str, newline: &str) -> String {
    [armour("BEGIN", label), token("", 64), token("+/", 62), "Qq==".into(), armour("END", label)]
        .join(newline)
}

/// Each is hidden whole, wherever it stands.
fn shapes() -> Vec<(&'static str, String)> {
    let jwt = |header| [token(header, 20), token("eyJ", 30), token("", 43)].join(".");
    vec![
        ("anthropic-key", token("sk-ant-api03-", 95)),
        ("openai-key", token("sk-proj-", 150)),
        ("openai-key", token("sk-", 48)),
        ("github-token", token("ghp_", 36)),
        ("github-token", token("github_pat_", 22) + &token("_", 59)),
        ("gitlab-token", token("glpat-", 20)),
        ("aws-key-id", token("AKIA", 16).to_uppercase()),
        ("google-key", token("AIza", 35)),
        ("google-token", token("ya29.", 80)),
        ("slack-token", token("xoxb-12-34-", 24)),
        ("slack-webhook", token("hooks.slack.com/services/T0/B0/", 24)),
        ("stripe-key", token("sk_live_", 24)),
        ("npm-token", token("npm_", 36)),
        ("pypi-token", token("pypi-", 150)),
        ("huggingface-token", token("hf_", 34)),
        ("crates-token", token("cio", 32)),
        ("sendgrid-key", token("SG.", 22) + &token(".", 43)),
        ("twilio-key", token("SK", 32)),
        ("digitalocean-token", token("dop_v1_", 64)),
        ("docker-token", token("dckr_pat_", 27)),
        ("groq-key", token("gsk_", 52)),
        ("shopify-token", token("shpat_", 32)),
        ("vault-token", token("hvs.", 90)),
        ("age-key", token("AGE-SECRET-KEY-1", 58)),
        ("jwt", jwt("eyJhbGci")),
        ("jwt", jwt("eyJ")),
        ("private-key", key("RSA PRIVATE KEY", "\n")),
        ("private-key", key("OPENSSH PRIVATE KEY", "\r\n")),
        ("private-key", key("PRIVATE KEY", "\\n")),
        ("private-key", key("PGP PRIVATE KEY BLOCK", "\n    12\t+")),
        ("email", "nina.o+tag@mail.example.com".into()),
        ("card", "4111111111111111".into()),
        ("card", "5555 5555 5555 4444".into()),
        ("card", "3782-822463-10005".into()),
        ("wallet", token("0x", 40)),
        ("wallet", "bc1qw508d6qejxtdg4y5r3zarvary0c5xw7kv8f3t4".into()),
        ("wallet", "1A1zP1eP5QGefi2DMPTfTL5SLmv7DivfNa".into()),
        ("secret", "open sesame".into()),
        ("secret", "from a file".into()),
        ("secret", "abababab".into()),
        ("secret", SEVERAL_LINES.into()),
        ("secret", SEVERAL_LINES.replace('\n', "\r\n")),
        ("secret", r#"first \"line\"\nsecond lïne\nthird"#.into()),
        ("secret", r#"first \"line\"\nsecond l\u00efne\nthird"#.into()),
    ]
}

/// The kind, what comes before, the secret, and what comes after.
const LABELLED: &[(&str, &str, &str, &str)] = &[
    ("header", "Authorization: ", "Basic dTpw", "\r\nHost: x"),
    ("header", "> proxy-authorization: ", "Digest user=\"u\", response=\"r\"", "\n"),
    ("header", "curl -H 'X-API-KEY: ", "letmein", "' x"),
    ("header", "\x1b[1mSet-Cookie\x1b[0m: ", "a=b; Path=/", "\n"),
    ("header", r#"{"Cookie": ""#, r#"a=\"b\"; c=d"#, r#"", "n": 1}"#),
    ("header", r#""{\"authorization\":\""#, "Token t", r#"\"}""#),
    ("header", r#""GET /\r\nCookie: "#, "a=b", r#"\r\nHost: x""#),
    ("bearer-token", "use Bearer ", "abc123.def", ", then"),
    ("password", "postgres://app:", "p@ss:w0rd", "@db.example.com/app"),
    ("password", "redis://:", "hunter2", "@localhost"),
    ("password", "export DB_PASSWORD=", "hunter", " next"),
    ("password", "  password: ", "hunter2", "\n"),
    ("password", r#"{"password":""#, "a b c", r#""}"#),
    ("credential", "aws_secret_access_key = ", "made/up+madeUPmadeUPmadeUPmadeUPmadeUPxx", "\n"),
    ("credential", "/?access_token=", "abcdef", "&page=2"),
    ("credential", r#""A=1\nAPI_KEY="#, "abcdef", r#"\nB=2""#),
];

const ORDINARY: &[&str] = &[
    "commit 3f786850e387550fdab836ed7e6dc881de23001b",
    "41111111-1111-4111-8111-111111111111 550e8400-e29b-41d4-a716-446655440000",
    "1766670174123 1766670174123456 1766670174123456789 2026-12-25 13:42:54",
    "4111111111111112 0.4111111111111111 1A1zP1eP5QGefi2DMPTfTL5SLmv7DivfNb",
    "pkg@1.2.3 @scope/pkg@1.0.0-beta.rc icon@2x.png git@example.com:repo root@host",
    "task-0123456789abcdef0123456789 disk-ant-0123456789abcdef sk-learn-is-a-fine-library",
    "https://example.com:8080/a@b http://[::1]:80/ https://u:${PASSWORD}@localhost",
    "let token = next_token(); password: String, authorization: Option<String>,",
    "connect(password=password, token=self.token) if token == other",
    "input(\"Password: \") TOKEN=$TOKEN PWD=/home \"max_tokens\": 4096, \"cookie\": 12",
    "Authorization: Bearer $TOKEN\nBearer authentication npm_config_registry xyz",
    "-----BEGIN CERTIFICATE-----\nMIIBszCCAVmgAwIBAgIUQ2VydGlmaWNhdGU=",
];

fn recorded<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let file = tempfile::tempfile().unwrap();
    let mut writer = Writer::create(file.try_clone().unwrap(), None, secrets(), u64::MAX).unwrap();
    for (second, piece) in (0..).zip(pieces) {
        writer.write(Duration::from_secs(second), Stream::Output, piece);
    }
    writer.finish();
    let mut reader = Reader::new(file).unwrap();
    let mut all = Vec::new();
    while let Some(Entry::Data(_, bytes)) = reader.read().unwrap() {
        all.extend(bytes);
    }
    all
}

#[track_caller]
fn check(text: &str, expected: &str) {
    assert_eq!(redact(text, &secrets()), expected);
    assert_eq!(String::from_utf8(recorded(text.as_bytes().chunks(1))).unwrap(), expected);
}

#[test]
fn each_shape_is_hidden_also_after_a_colour_or_an_escape() {
    let places = [
        ("", ""),
        ("a ", ". b"),
        ("\x1b[1;31m", "\x1b[0m"),
        ("\"a\\n", "\\n\""),
        ("\\u001b[31m", "\""),
    ];
    for (kind, secret) in shapes() {
        for (before, after) in places {
            check(
                &format!("{before}{secret}{after}"),
                &format!("{before}[redacted:{kind}]{after}"),
            );
        }
    }
}

#[test]
fn labelled_values_are_hidden() {
    for (kind, before, secret, after) in LABELLED {
        check(&format!("{before}{secret}{after}"), &format!("{before}[redacted:{kind}]{after}"));
    }
}

#[test]
fn ordinary_text_stays() {
    let numbers: Vec<_> = (1..7000).map(|number| number.to_string()).collect();
    for text in ORDINARY.iter().copied().chain([&*numbers.join("\n"), &*numbers.join(" ")]) {
        check(text, text);
    }
}

#[test]
fn an_overlong_token_is_hidden_to_its_end() {
    check(&(token("ghp_", 20_000) + " a"), "[redacted:github-token] a");
    check(
        &(token("https://u:", 2000) + "@example.com"),
        "https://u:[redacted:password]@example.com",
    );
}

#[test]
fn a_lone_begin_line_hides_little() {
    let begin = armour("BEGIN", "PRIVATE KEY");
    let prose = "\nand so on".repeat(100);
    check(&format!("{begin}{prose}"), &format!("[redacted:private-key]{prose}"));
    let endless = begin + &token("\n", 64).repeat(1000);
    assert!(redact(&endless, &secrets()).len() > endless.len() / 3);
}

#[test]
fn little_is_held_back() {
    let held = |text: &str| {
        let file = tempfile::tempfile().unwrap();
        let mut writer = Writer::create(file, None, secrets(), u64::MAX).unwrap();
        text.as_bytes()
            .chunks(7)
            .for_each(|piece| writer.write(Duration::ZERO, Stream::Output, piece));
        String::from_utf8(writer.pending()).unwrap()
    };
    for text in ["name? ", "> ", "Password: ", "a@b\n", "4111 1111\n", "TOKEN=\n", "http://a:b\r\n"]
    {
        assert_eq!(held(text), "", "{text:?}");
    }
    assert_eq!(held("a word"), "word");
    assert_eq!(held("to a@example.com"), "[redacted:email]");
    let begin = armour("BEGIN", "PRIVATE KEY");
    for unit in ["a", "4", "@", "a@", "sk-", "eyJ-", "4111 ", "://a:", "token ", "ab", &begin] {
        assert!(held(&unit.repeat(20_000 / unit.len())).len() < 600, "{unit}");
    }
}

#[test]
fn command_lines_lose_their_credentials() {
    for (line, expected) in [
        (
            "x|--password|a b|--token=c|d",
            "x|--password|[redacted:credential]|--token=[redacted:credential]|d",
        ),
        (
            "env|API_KEY=a b|--env=DB_PASS=c",
            "env|API_KEY=[redacted:credential]|--env=DB_PASS=[redacted:credential]",
        ),
        ("curl|-u|me:pw|-ume:pw", "curl|-u|me:[redacted:password]|-ume:[redacted:password]"),
        ("curl|--user|me@example.com:pw", "curl|--user|[redacted:email]:[redacted:password]"),
        ("sh|-c|x --api-key k y", "sh|-c|x --api-key [redacted:credential] y"),
        ("sh|-c|x --api-key  \\\n\tk y", "sh|-c|x --api-key  \\\n\t[redacted:credential] y"),
        ("sh|-c|x --api-key 'k l' y 'é'", "sh|-c|x --api-key [redacted:credential] y 'é'"),
        ("sh|-c|x -u 'me:k l' y", "sh|-c|x -u 'me:[redacted:password] y"),
        ("sh|-c|x --api-key\ny", ""),
        (r#"sh|-c|x --api-key "k\" l" y"#, "sh|-c|x --api-key [redacted:credential] y"),
        ("sh|-c|x 'a --api-key ' b; y 'c'", "sh|-c|x 'a --api-key [redacted:credential] b; y 'c'"),
        ("mysql|-ppw|open sesame", "mysql|-p[redacted:credential]|[redacted:secret]"),
        ("docker|run|-u|1:1|-p|80:80|--token-file|f|--max-tokens|9|--no-password|x", ""),
    ] {
        let words: Vec<_> = line.split('|').map(String::from).collect();
        let expected = if expected.is_empty() { line } else { expected };
        assert_eq!(redact_command(&words, &secrets()).join("|"), expected);
    }
}

/// Secrets, parts of them and punctuation, run together.
fn jumble() -> impl Strategy<Value = String> {
    let mut long: Vec<_> = shapes().into_iter().map(|(_, secret)| secret).collect();
    long.extend(
        LABELLED.iter().flat_map(|parts| [parts.1.into(), [parts.1, parts.2, parts.3].concat()]),
    );
    long.extend(ORDINARY.iter().map(|&text| text.into()));
    long.push("filler ".repeat(300));
    let short = " |\n|\\|\"|'|@|.|-|:|=|\\n|\x1b[|31m|4111|é|token|Cookie|Bearer|://|example.com";
    let part = prop_oneof![
        prop::sample::select(long.clone()),
        (prop::sample::select(long), 0..40_usize)
            .prop_map(|(text, n)| text.chars().take(n).collect()),
        prop::sample::select(short.split('|').map(String::from).collect::<Vec<_>>()),
    ];
    prop::collection::vec(part, 0..80).prop_map(|parts| parts.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_split_gives_the_same_result(text in jumble(), sizes in prop::collection::vec(1..40_usize, 1..4)) {
        let mut rest = text.as_bytes();
        let pieces = sizes.iter().cycle().map_while(|&size| {
            rest.split_off(..size.min(rest.len())).filter(|piece| !piece.is_empty())
        });
        prop_assert_eq!(String::from_utf8_lossy(&recorded(pieces)).into_owned(), redact(&text, &secrets()));
    }

    #[test]
    fn a_json_string_stays_valid(text in jumble()) {
        let json = redact(&serde_json::json!({ "text": text, "n": 1 }).to_string(), &secrets());
        prop_assert!(serde_json::from_str::<serde_json::Value>(&json).is_ok(), "{}", json);
    }
}

//! Keys, tokens and wallet addresses that are known by a prefix.

use std::sync::LazyLock;

use super::tail::Tail;
use super::text::{
    Class, Found, Text, Undecided, Verdict, is_alphanumeric, is_digit, is_hex, is_token,
};

/// The sieve looks for this many bytes of a token, in this many lanes.
pub(super) const LEAD: usize = 4;
pub(super) const LANES: usize = 7;

/// A JWT's header is longer only if it carries certificates.
const LONGEST_JWT_HEADER: usize = 256;

#[derive(Clone, Copy)]
enum Length {
    /// This is set below the real length where that is safe, so that a token that was cut short is found.
    AtLeast(usize),
    /// This is for a prefix that turns up by chance.
    Exactly(usize),
    /// There are at least so many, which do not read as `lower-case-words`.
    Random(usize),
    /// There are at least so many, and further parts after dots.
    Dotted(usize),
    /// There are at least so many, then a dot and another part.
    Jwt(usize),
}

use Length::{AtLeast, Dotted, Exactly, Jwt, Random};

/// A kind, its prefixes, and what follows them. The first that matches counts.
const ISSUERS: &[(&str, &[&str], Class, Length)] = &[
    ("anthropic-key", &["sk-ant-"], is_token, AtLeast(12)),
    ("openai-key", &["sk-proj-", "sk-svcacct-", "sk-admin-"], is_token, AtLeast(16)),
    ("openai-key", &["sk-"], is_token, Random(20)),
    ("github-token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], is_token, Random(20)),
    ("github-token", &["github_pat_"], is_token, AtLeast(20)),
    ("gitlab-token", &["glpat-", "glrt-", "gldt-", "glptt-", "glcbt-"], is_token, Dotted(16)),
    ("aws-key-id", &["AKIA", "ASIA"], is_upper_or_digit, AtLeast(16)),
    ("google-key", &["AIza"], is_token, AtLeast(30)),
    ("google-key", &["GOCSPX-"], is_token, AtLeast(20)),
    ("google-token", &["ya29.", "ya29.c."], is_token, Dotted(20)),
    (
        "slack-token",
        &["xoxa-", "xoxb-", "xoxc-", "xoxe-", "xoxp-", "xoxr-", "xoxs-", "xapp-"],
        is_token,
        AtLeast(10),
    ),
    ("slack-webhook", &["hooks.slack.com/"], is_path, AtLeast(24)),
    (
        "stripe-key",
        &["sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_"],
        is_alphanumeric,
        AtLeast(16),
    ),
    ("npm-token", &["npm_"], is_alphanumeric, AtLeast(30)),
    ("pypi-token", &["pypi-"], is_token, Random(32)),
    ("huggingface-token", &["hf_"], is_alphanumeric, AtLeast(30)),
    ("crates-token", &["cio"], is_alphanumeric, Exactly(32)),
    ("sendgrid-key", &["SG."], is_token, Dotted(20)),
    ("twilio-key", &["SK", "AC"], is_hex, Exactly(32)),
    ("digitalocean-token", &["dop_v1_", "doo_v1_", "dor_v1_"], is_alphanumeric, AtLeast(32)),
    ("docker-token", &["dckr_pat_", "dckr_oat_"], is_token, AtLeast(16)),
    ("groq-key", &["gsk_"], is_alphanumeric, AtLeast(32)),
    ("shopify-token", &["shpat_", "shpss_", "shpca_"], is_hex, AtLeast(32)),
    ("vault-token", &["hvs."], is_token, Random(24)),
    ("age-key", &["AGE-SECRET-KEY-1"], is_alphanumeric, AtLeast(32)),
    // The usual headers, which start with `alg`, `typ`, `kid` and `x5`, and then any other.
    ("jwt", &["eyJhbGci", "eyJ0eXAi", "eyJraWQi", "eyJ4NW"], is_token, Dotted(10)),
    ("jwt", &["eyJ"], is_token, Jwt(8)),
    ("wallet", &["0x"], is_hex, Exactly(40)),
    ("wallet", &["bc1"], is_bech32, AtLeast(39)),
    ("wallet", &["BC1"], is_upper_or_digit, Exactly(39)),
];

struct Shape {
    kind: &'static str,
    prefix: &'static [u8],
    body: Class,
    length: Length,
}

static SHAPES: LazyLock<[Vec<Shape>; LANES]> = LazyLock::new(|| {
    let mut lanes: [Vec<Shape>; LANES] = Default::default();
    for &(kind, prefixes, body, length) in ISSUERS {
        for prefix in prefixes.iter().map(|prefix| prefix.as_bytes()) {
            lanes[lane(prefix)].push(Shape { kind, prefix, body, length });
        }
    }
    lanes
});

/// A lane matches any mixture of its prefixes, so like goes with like, where mixtures are no words.
fn lane(prefix: &[u8]) -> usize {
    match prefix {
        [_, _] => 0,
        [_, _, b'-' | b'_' | b'.', ..] => 1,
        [_, _, _, b'-' | b'_' | b'.', ..] => 2,
        [b'A'..=b'Z', ..] | [b'e', b'y', b'J', ..] => 3,
        [_, _, _] => 4,
        [..=b'h', ..] => 5,
        _ => 6,
    }
}

/// The prefixes of a lane, each with the class of what follows it.
pub(super) fn beginnings(lane: usize) -> impl Iterator<Item = (&'static [u8], Class)> {
    SHAPES[lane].iter().map(|shape| (shape.prefix, shape.body))
}

pub(super) fn find(text: Text, start: usize, lane: usize) -> Verdict {
    if text.starts_word(start) {
        for shape in &SHAPES[lane] {
            if let Some(found) = shape.find(text, start)? {
                return Ok(Some(found));
            }
        }
    }
    Ok(None)
}

impl Shape {
    fn find(&self, text: Text, start: usize) -> Verdict {
        if !text.has(start, self.prefix)? {
            return Ok(None);
        }
        let (AtLeast(least) | Exactly(least) | Random(least) | Dotted(least) | Jwt(least)) =
            self.length;
        let body = text.run(start + self.prefix.len(), least, self.body)?;
        if body.len() < least {
            return Ok(None);
        }
        let end = start + self.prefix.len() + least;
        let (matches, tail) = match self.length {
            AtLeast(_) => (true, Some(Tail::Run(self.body))),
            Exactly(_) => (!is_alphanumeric(text.at(end)?), None),
            Random(_) => (!reads_as_words(body), Some(Tail::Run(self.body))),
            Dotted(_) => (true, Some(Tail::Dotted)),
            Jwt(_) => (has_claims(text, end)?, Some(Tail::Dotted)),
        };
        Ok(matches.then_some(Found { kind: self.kind, start, end, tail }))
    }
}

fn reads_as_words(body: &[u8]) -> bool {
    !body.iter().all(|&byte| is_alphanumeric(byte))
        && !body.iter().any(|&byte| is_upper_or_digit(byte))
}

fn has_claims(text: Text, header: usize) -> Result<bool, Undecided> {
    let end = header + text.run(header, LONGEST_JWT_HEADER, is_token)?.len();
    text.has(end, b".ey")
}

fn is_upper_or_digit(byte: u8) -> bool {
    byte.is_ascii_uppercase() || is_digit(byte)
}

fn is_path(byte: u8) -> bool {
    is_token(byte) || byte == b'/'
}

fn is_bech32(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'0'..=b'9') && !matches!(byte, b'1' | b'b' | b'i' | b'o')
}

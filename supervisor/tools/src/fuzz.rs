//! Fuzzes the copying of tools' settings, in every format, and the readers beneath it.

use pinfold_fuzz::{Target, fields, joined, texts};
use pinfold_policy::empty_host::EmptyHost;
use pinfold_policy::profile::{Route, SettingsFormat, Tool};
use pinfold_policy::{Ceiling, FsCache, ProtectedPaths, Variables, View};

use crate::context::{Context, Session};
use crate::found::Found;
use crate::reader::Reader;
use crate::tree::{json, toml, yaml};
use crate::{formats, gateways, netrc};

/// The input is the name of a format, and the rest of a file that starts with a secret.
pub const TOOL_SETTINGS: Target = Target { name: "tool-settings", seeds, check };

pub const TOOL_SYNTAX: Target =
    Target { name: "tool-syntax", seeds: syntax_seeds, check: check_syntax };

/// The input is an agent's settings, which may lie in a repository above the workspace.
pub const GATEWAYS: Target =
    Target { name: "gateways", seeds: gateway_seeds, check: check_gateways };

/// It is the value of `API_TOKEN` outside, and only that name shows that it is a secret.
const IN_A_VARIABLE: &str = "plainlooking";

/// It is written in a file, where only its place shows that it is a secret.
const IN_THE_FILE: &str = "writtendown";

/// Each format with its name, settings that have a secret at `§`, and further ones.
const FORMATS: [(SettingsFormat, &str, &str, &str); 16] = [
    (
        SettingsFormat::Bundler,
        "bundler",
        "BUNDLE_EXAMPLE__COM: \"me:§\"\n",
        "BUNDLE_MIRROR__ALL: \"https://me:${API_TOKEN}@example.org\"\nBUNDLE_JOBS: 4\n",
    ),
    (
        SettingsFormat::Cargo,
        "cargo",
        "[registries.a]\ntoken = '§'\n",
        "index = 'sparse+https://example.com/${API_TOKEN}/'\n[build]\njobs = 4\n",
    ),
    (
        SettingsFormat::Go,
        "go",
        "GOPROXY=https://me:§@example.com,direct\n",
        "GOFLAGS=-mod=mod\nGOSUMDB=https://example.org/${API_TOKEN}\n",
    ),
    (
        SettingsFormat::GradleScript,
        "gradle",
        "password '§'\n",
        "maven { url \"https://example.com/${API_TOKEN}\" } // a\n",
    ),
    (
        SettingsFormat::Maven,
        "maven",
        "<settings><servers><server><id>a</id><username>me</username><password>§</password></server></servers>",
        "<mirrors><mirror><id>a</id><url>https://example.com/${env.API_TOKEN}</url></mirror></mirrors></settings>",
    ),
    (
        SettingsFormat::Mercurial,
        "mercurial",
        "[auth]\na.password = §\n",
        "[paths]\nb = https://me:x@example.com\n  c\n%include ~/${API_TOKEN}\n%unset d\n",
    ),
    (
        SettingsFormat::Npm,
        "npm",
        "//example.com/:_authToken=§\n",
        "registry=https://example.com/\n@a:registry=https://example.org/${API_TOKEN}\n//example.org/${API_TOKEN}/:_authToken=${API_TOKEN}\nfund ; b\n",
    ),
    (
        SettingsFormat::Pip,
        "pip",
        "[global]\nindex-url = https://me:§@example.com/simple\n",
        "extra-index-url =\n  https://${API_TOKEN}@example.org\ntimeout: 5 # a\n",
    ),
    (
        SettingsFormat::Properties,
        "properties",
        "repoPassword=§\n",
        "org.gradle.jvmargs=-Xmx1g \\\n -Da=b\nrepo=https\\://example.com/${API_TOKEN}\n",
    ),
    (
        SettingsFormat::Rustup,
        "rustup",
        "token = '§'\n",
        "default_toolchain = 'stable'\n[overrides]\n'/a' = 'beta'\n",
    ),
    (
        SettingsFormat::Shell,
        "shell",
        "export API_KEY=§\n",
        "# a\nuse_it() { curl \"https://me:x@example.com\"; }\n",
    ),
    (
        SettingsFormat::Toml,
        "toml",
        "[a]\npassword = '§'\n",
        "b = [1, 'c', { d = true }]\nregistry = 'https://${API_TOKEN}.example.com'\n",
    ),
    (
        SettingsFormat::Uv,
        "uv",
        "[[index]]\nurl = 'https://me:§@example.com/simple'\n",
        "name = 'a'\n[pip]\nindex-url = 'https://${API_TOKEN:-b}@example.org'\n",
    ),
    (
        SettingsFormat::Yaml,
        "yaml",
        "api_key: \"§\"\n",
        ":sources:\n- https://me:x@example.com/\nregistry: &a https://example.org/${API_TOKEN}\nb: [*a]\n",
    ),
    (
        SettingsFormat::Yarn,
        "yarn",
        "npmAuthToken: \"§\"\n",
        "npmRegistryServer: https://example.com\nnpmScopes:\n  a: { npmRegistryServer: 'https://example.org/${API_TOKEN}', npmAuthToken: '${API_TOKEN}' }\n",
    ),
    (
        SettingsFormat::YarnClassic,
        "yarn-classic",
        "registry \"https://me:§@example.com\"\n",
        "\"@a:registry\" \"https://example.org/${API_TOKEN}\"\n--install.frozen true\n",
    ),
];

fn seeds() -> Vec<Vec<u8>> {
    FORMATS.iter().map(|(_, name, _, rest)| joined(&[name, rest])).collect()
}

fn check(input: &[u8]) {
    let [name, rest] = fields(input).map(String::from_utf8_lossy);
    let Some((format, _, start, _)) = FORMATS.iter().find(|row| row.1 == name) else { return };
    if rest.contains(IN_A_VARIABLE) || rest.contains(IN_THE_FILE) {
        return;
    }
    let text = start.replace('§', IN_THE_FILE) + &rest;
    for is_own in [true, false] {
        let (copy, found) = copy(*format, &text, is_own);
        let copy = copy.unwrap_or_default();
        assert!(!copy.contains(IN_A_VARIABLE) && !copy.contains(IN_THE_FILE), "{copy}");
        // A file that a session could have written must not say where a login goes.
        let chooses_nothing = found.logins.is_empty()
            && found.without_scheme.is_empty()
            && found.own_registries.is_empty();
        assert!(is_own || chooses_nothing);
    }
}

fn copy(format: SettingsFormat, text: &str, is_own: bool) -> (Option<String>, Found) {
    let caller = EmptyHost::caller([("API_TOKEN".into(), IN_A_VARIABLE.into())].into());
    let fs_cache = FsCache::new(&EmptyHost);
    let places = ProtectedPaths::new(&caller, &[], &Ceiling::default(), &fs_cache);
    let session = Session {
        home: caller.home.clone(),
        private_home: "/private".into(),
        has_mounts: true,
        is_online: true,
        has_routes: false,
        handled: &[],
        routes: &[],
    };
    let mut context = Context {
        view: &mut View::new(&caller, &fs_cache, &places, &[]),
        session: &session,
        variables: &mut Variables::new(),
        found: Found::default(),
    };
    let tool = Tool::default();
    let mut reader = Reader::of_variable(&mut context, &tool, "settings");
    reader.file = Some(caller.home.join("settings"));
    reader.is_own = is_own;
    let copy = formats::copy(format, &mut reader, text).ok();
    reader.finish();
    (copy, context.found)
}

fn syntax_seeds() -> Vec<Vec<u8>> {
    texts(&[
        "# a\n:sources:\n- https://example.com/\nb:\n  '@c': &d { e: \"1\\n\", f: [2, ~] }\n  g: *d\nh: |\n  i\n",
        "a = 1_000\n'b c'.d = \"\"\"e\n\"\"\"\n[[f]]\ng = [1.5, { h = 1979-05-27 }]\n[f.i]\n[j]\n",
        "{\"a\": [1, {\"b\": \"c\"}], /* d */ \"e\": null,}",
        "machine example.com login me password \"a \\\"b\"\nmacdef c\nd\n\ndefault login any password e # f",
    ])
}

/// A copy is read by its tool, so it must be valid, and must not change when it is copied again.
fn check_syntax(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Ok(tree) = toml::parse(&text) {
        let copy = toml::write(&tree);
        assert_eq!(toml::parse(&copy).ok().map(|again| toml::write(&again)), Some(copy));
    }
    if let Ok(tree) = yaml::parse(&text) {
        let copy = yaml::write(&tree);
        assert_eq!(yaml::parse(&copy).ok().map(|again| yaml::write(&again)), Some(copy));
    }
    if let Ok(serde_json::Value::Object(strict)) = serde_json::from_str(&text) {
        assert!(json::parse(&text).is_none_or(|tree| tree.entries().len() == strict.len()));
    }
    // The default login would go to any registry. Two words end whatever entry the input leaves open.
    let with_a_default = format!("{text}\n\n- -\ndefault login me password {IN_THE_FILE}");
    let machines = netrc::parse(&with_a_default);
    assert!(text.contains(IN_THE_FILE) || machines.iter().all(|it| it.password != IN_THE_FILE));
}

const ROUTE: &str = r#"
host = "api.example.com"
upstream_variable = "BASE_URL"
gateway_settings = [
    { format = "dotenv" },
    { format = "json", keys = ["provider.*.options.base*"] },
    { format = "toml", keys = ["profiles.$profile.base"] },
    { format = "yaml", keys = ["*.base"], assignments = ["set-env"] },
]"#;

/// One for each of the route's formats, in their order.
fn gateway_seeds() -> Vec<Vec<u8>> {
    texts(&[
        "# a\r\nexport BASE_URL = 'https://example.org' # b\nC=d",
        r#"{"provider": {"a": {"options": {"baseURL": "https://example.org"}}}, /* b */}"#,
        "profile = 'a'\n[profiles.a]\nbase = 'https://example.org'\n",
        "a: { base: &b https://example.org }\nset-env: [BASE_URL=c, *b]\n",
    ])
}

fn route() -> Route {
    ::toml::from_str(ROUTE).expect("it is a route")
}

/// Only the keys that the profile names are reported, and no other line hides a variable that names a gateway.
fn check_gateways(input: &[u8]) {
    let (route, text) = (route(), String::from_utf8_lossy(input));
    for settings in &route.gateway_settings {
        let values = gateways::values_in(&text, settings, &route).unwrap_or_default();
        assert!(values.iter().all(|(key, _)| key == "BASE_URL" || settings.keys.contains(key)));
    }
    let around = format!("{text}\nBASE_URL=https://example.net\n{text}");
    let values = gateways::values_in(&around, &route.gateway_settings[0], &route);
    assert!(values.into_iter().flatten().any(|(_, value)| value == "https://example.net"));
}

#[test]
fn no_text_hides_a_gateway() {
    let route = route();
    for (seed, settings) in gateway_seeds().iter().zip(&route.gateway_settings) {
        let values = gateways::values_in(str::from_utf8(seed).unwrap(), settings, &route);
        assert_eq!(values.unwrap()[0].1, "https://example.org");
    }
    GATEWAYS.try_mutants(1000);
}

#[test]
fn no_copy_has_a_secret_of_the_original() {
    for (format, name, start, rest) in FORMATS {
        let (copy, _) = copy(format, &[start, rest].concat(), true);
        assert!(copy.is_some_and(|copy| !copy.is_empty()), "the seed for {name} is not copied");
    }
    TOOL_SETTINGS.try_mutants(1500);
}

#[test]
fn what_is_read_is_written_so_that_it_reads_the_same() {
    TOOL_SYNTAX.try_mutants(3000);
}

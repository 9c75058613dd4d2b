//! Which of its variables tell a credential's command where its account is.
//!
//! A command that runs outside loses each variable that names a place which a session can write. Without one of
//! these it would not fail, but print the credential of its default account.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use pinfold_policy::{Variables, View};

struct Tool {
    /// Its programs, and the words by which a script imports its library.
    names: &'static [&'static str],
    variables: &'static [&'static str],
}

const TOOLS: [Tool; 10] = [
    Tool {
        names: &["aws", "boto3"],
        variables: &[
            "AWS_CONFIG_FILE",
            "AWS_PROFILE",
            "AWS_SHARED_CREDENTIALS_FILE",
            "AWS_WEB_IDENTITY_TOKEN_FILE",
        ],
    },
    Tool {
        names: &["gcloud", "google"],
        variables: &[
            "CLOUDSDK_ACTIVE_CONFIG_NAME",
            "CLOUDSDK_CONFIG",
            "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE",
            "GOOGLE_APPLICATION_CREDENTIALS",
        ],
    },
    Tool {
        names: &["az", "azure"],
        variables: &["AZURE_CONFIG_DIR", "AZURE_FEDERATED_TOKEN_FILE"],
    },
    Tool { names: &["gh"], variables: &["GH_CONFIG_DIR", "XDG_CONFIG_HOME"] },
    Tool { names: &["op"], variables: &["OP_ACCOUNT", "OP_CONFIG_DIR", "XDG_CONFIG_HOME"] },
    Tool { names: &["bw"], variables: &["BITWARDENCLI_APPDATA_DIR", "XDG_CONFIG_HOME"] },
    Tool { names: &["pass", "gopass", "gpg"], variables: &["PASSWORD_STORE_DIR", "GNUPGHOME"] },
    Tool { names: &["sops"], variables: &["SOPS_AGE_KEY_FILE", "GNUPGHOME"] },
    Tool {
        names: &["vault"],
        variables: &["VAULT_ADDR", "VAULT_CONFIG_PATH", "VAULT_CLIENT_CERT"],
    },
    Tool { names: &["kubectl", "kubernetes"], variables: &["KUBECONFIG"] },
];

/// Scripts mention these too. They often name the project, and they choose no account.
const NOT_FOR_ACCOUNTS: [&str; 10] = [
    "_",
    "LD_LIBRARY_PATH",
    "NODE_OPTIONS",
    "NODE_PATH",
    "OLDPWD",
    "PATH",
    "PWD",
    "PYTHONPATH",
    "TMPDIR",
    "VIRTUAL_ENV",
];

/// These do only what their arguments say, and are often installed in a home.
const GENERAL_PROGRAMS: [&str; 12] =
    ["bash", "bun", "curl", "deno", "fish", "jq", "node", "perl", "python", "ruby", "uv", "zsh"];

/// A longer file counts as a compiled program.
const LONGEST_SCRIPT: u64 = 64 << 10;

/// A helper's scripts are followed no further than this many.
const MOST_SCRIPTS: usize = 16;

/// Those of `variables` that the command with these `words` may choose its account by. `paths_in` gives the paths
/// that a shell might take a text to name, with the directories to `search` on its PATH.
pub(crate) fn among(
    variables: &Variables,
    words: &[OsString],
    search: &[PathBuf],
    paths_in: &dyn Fn(&str) -> Vec<PathBuf>,
    view: &View<'_>,
) -> Vec<OsString> {
    let mut texts = vec![words.join(OsStr::new(" ")).to_string_lossy().into_owned()];
    let mut runs_an_unknown_program = false;
    let mut programs = BTreeSet::new();
    for number in 0..MOST_SCRIPTS {
        let Some(text) = texts.get(number) else { break };
        for file in paths_in(text) {
            let Ok(found) = view.fs_cache.resolve(&file) else { continue };
            // A company's own helper is often installed in one of these.
            let is_the_distributions = view.is_system(&found.real)
                && !["/usr/local", "/opt"].iter().any(|place| found.real.starts_with(place));
            let is_a_program = found.status.is_executable();
            // Of the programs with one name, only the first on PATH runs.
            let is_looked_up =
                file.parent().is_some_and(|it| search.iter().any(|known| known == it));
            let is_shadowed = is_a_program
                && is_looked_up
                && !programs.insert(file.file_name().map(OsString::from));
            if is_shadowed
                || is_a_known_program(&file)
                || is_the_distributions
                || view.is_tainted(&found)
            {
                continue;
            }
            let start =
                view.fs_cache.read_start(&found.real, LONGEST_SCRIPT + 1).unwrap_or_default();
            match String::from_utf8(start) {
                Ok(script) if script.len() as u64 <= LONGEST_SCRIPT => {
                    texts.extend(Some(script).filter(|it| !texts.contains(it)));
                }
                // In a script, the word may as well be in a comment.
                _ => runs_an_unknown_program |= is_a_program && number == 0,
            }
        }
    }

    let text = texts.join(" ");
    let mut mentioned: BTreeSet<&str> =
        text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
    for tool in &TOOLS {
        if runs_an_unknown_program || tool.names.iter().any(|name| mentioned.contains(name)) {
            mentioned.extend(tool.variables);
        }
    }
    let is_for_an_account =
        |name: &str| mentioned.contains(name) && !NOT_FOR_ACCOUNTS.contains(&name);
    variables.keys().filter(|name| name.to_str().is_some_and(is_for_an_account)).cloned().collect()
}

fn is_a_known_program(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let without_its_version = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    GENERAL_PROGRAMS.contains(&without_its_version)
        || TOOLS.iter().any(|tool| tool.names.contains(&&*name))
}

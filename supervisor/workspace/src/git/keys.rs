//! Which of git's settings can run a program or send git elsewhere.

use std::path::Path;

use pinfold_policy::secrets::is_opaque;

use super::as_path;
use super::config::Setting;

/// Each section's keys that are known to run nothing and to weaken no check. Every other key is
/// guarded, so that one which a later git or another tool adds is guarded too. `*` is every key.
///
/// Switching `core.filemode` off is guarded. `git init` in an existing repository does so by mistake,
/// since it tests the mode of `.git/config`, which in a session is a link.
const HARMLESS: &[(&str, &str)] = &[
    ("advice", "*"),
    ("am", "keepcr threeway"),
    ("apply", "ignorewhitespace whitespace"),
    ("blame", "coloring date ignorerevsfile markignoredlines showemail showroot"),
    (
        "branch",
        "autosetupmerge autosetuprebase description gh-merge-base github-pr-base-branch \
         github-pr-owner-number merge rebase sort vscode-merge-base",
    ),
    ("checkout", "guess workers"),
    ("color", "*"),
    ("column", "*"),
    ("commit", "cleanup gpgsign status verbose"),
    (
        "core",
        "abbrev autocrlf bare bigfilethreshold checkstat commentchar commentstring commitgraph \
         compression eol fsync fsyncmethod ignorecase ignorestat logallrefupdates longpaths \
         multipackindex precomposeunicode preloadindex quotepath repositoryformatversion safecrlf \
         sparsecheckout sparsecheckoutcone splitindex symlinks trustctime untrackedcache \
         warnambiguousrefs whitespace",
    ),
    (
        "diff",
        "algorithm binary colormoved colormovedws context funcname ignoresubmodules \
         indentheuristic interhunkcontext mnemonicprefix noprefix relative renamelimit renames \
         submodule wordregex wserrorhighlight xfuncname",
    ),
    ("difftool", "prompt"),
    ("extensions", "objectformat partialclone preciousobjects relativeworktrees worktreeconfig"),
    ("feature", "manyfiles"),
    ("fetch", "all output parallel prune prunetags recursesubmodules writecommitgraph"),
    ("format", "numbered pretty signoff subjectprefix"),
    (
        "gc",
        "aggressivedepth aggressivewindow auto autodetach autopacklimit pruneexpire reflogexpire \
         reflogexpireunreachable writecommitgraph",
    ),
    ("gpg", "format"),
    ("grep", "column extendedregexp fullname linenumber patterntype threads"),
    ("help", "autocorrect"),
    ("http", "lowspeedlimit lowspeedtime postbuffer version"),
    ("i18n", "commitencoding logoutputencoding"),
    ("index", "skiphash sparse threads version"),
    ("init", "defaultbranch"),
    ("interactive", "singlekey"),
    ("lfs", "access fetchexclude fetchinclude locksverify repositoryformatversion"),
    ("log", "abbrevcommit date decorate follow mailmap showroot"),
    ("maintenance", "auto autodetach enabled schedule strategy"),
    (
        "merge",
        "autostash conflictstyle directoryrenames ff log name renamelimit renames renormalize stat \
         verbosity",
    ),
    ("mergetool", "keepbackup prompt"),
    ("notes", "displayref mergestrategy rewritemode rewriteref"),
    (
        "options",
        "allow-empty allow-empty-message allow-ff edit mainline no-commit record-origin signoff",
    ),
    ("pack", "compression depth threads window windowmemory"),
    ("pretty", "*"),
    ("pull", "autostash ff rebase"),
    ("push", "autosetupremote default followtags"),
    (
        "rebase",
        "abbreviatecommands autosquash autostash backend forkpoint missingcommitscheck rebasemerges \
         stat updaterefs",
    ),
    ("receive", "denycurrentbranch denydeletes denynonfastforwards"),
    (
        "remote",
        "fetch followremotehead gh-resolved glab-resolved mirror partialclonefilter promisor prune \
         prunetags push skipdefaultupdate skipfetchall tagopt",
    ),
    ("rerere", "autoupdate enabled"),
    ("stash", "showincludeuntracked showpatch showstat"),
    ("status", "aheadbehind branch relativepaths renames short showstash submodulesummary"),
    ("submodule", "active branch fetchjobs fetchrecursesubmodules ignore recurse shallow"),
    ("tag", "gpgsign sort"),
    ("trailer", "ifexists ifmissing key separators where"),
    ("transfer", "fsckobjects unpacklimit"),
    ("user", "email name signingkey useconfigonly"),
    ("versionsort", "suffix"),
    ("worktree", "guessremote userelativepaths"),
];

/// The subcommands that an alias may stand for, since no plain option of theirs runs or changes anything.
const READING_COMMANDS: &str = "diff log show status";

/// An alias may also be exactly one of these. Other options skip hooks, or discard or rewrite work.
const WRITING_ALIASES: &str = "add,add -A,add -p,branch,branch -a,branch -v,branch -vv,checkout,checkout -b,\
    commit,commit -m,commit -v,restore,restore --staged,switch,switch -c";

/// The options that a branch may give every merge.
const PLAIN_MERGE_OPTIONS: &str = "--commit --edit --ff --ff-only --log --no-commit --no-edit --no-ff \
    --no-log --no-stat --signoff --squash --stat";

/// In whichever section, a key of this name holds a command.
const COMMAND_KEYS: &str = "alternaterefscommand askpass cmd command defaultkeycommand difffilter \
    editor gitproxy helper pager program receivepack sshcommand uploadpack";

/// No real address is longer, and each part of a path costs the walk something.
const LONGEST_LOCATION: usize = 2048;

fn listed(words: &str, word: &str) -> bool {
    words.split_ascii_whitespace().any(|listed| listed == word)
}

/// Whether a session needs its owner's consent to add, change or remove this setting.
pub(crate) fn is_guarded(setting: &Setting) -> bool {
    let (section, name) = (setting.section.as_str(), setting.name.as_str());
    let value = String::from_utf8_lossy(setting.bytes());
    // This sends the next push of every branch elsewhere.
    if setting.is("remote", "pushdefault") {
        return true;
    }
    if names_repository(setting) {
        return !is_plain_location(&value);
    }
    match (section, name) {
        ("submodule", "update") => !listed("checkout merge none rebase", &value),
        ("extensions", "refstorage") => !listed("files reftable", &value),
        // Git itself writes this one into every new repository.
        ("core", "filemode") => setting.value.is_some() && value != "true",
        ("options", "strategy") => !is_plain_word(value.as_bytes()),
        ("branch", "mergeoptions") => {
            !value.split_ascii_whitespace().all(|option| listed(PLAIN_MERGE_OPTIONS, option))
        }
        ("alias", _) => {
            let mut words = value.split(' ');
            let command = words.next().unwrap_or_default();
            // Git takes any start of `--output` for the whole.
            let only_reads = listed(READING_COMMANDS, command)
                && words.all(|word| word == "--oneline" || !word.contains("--o"));
            let is_plain = only_reads || WRITING_ALIASES.split(',').any(|alias| alias == value);
            !is_plain || value.contains(['"', '\'', '\\'])
        }
        _ => !HARMLESS
            .iter()
            .any(|(known, keys)| *known == section && (*keys == "*" || listed(keys, name))),
    }
}

/// Whether git knows this section, which tells its configuration from another program's of the same syntax.
pub(crate) fn is_gits_section(section: &str) -> bool {
    const OTHERS: &str = "alias credential filter hook include includeif pager protocol safe url";
    listed(OTHERS, section) || HARMLESS.iter().any(|(known, _)| *known == section)
}

/// Whether the setting has a proxy's login with no scheme before it, or a token that another tool keeps among
/// git's settings, as in `gitlab.pat`.
pub(crate) fn has_an_unusual_login(setting: &Setting) -> bool {
    let value = String::from_utf8_lossy(setting.bytes());
    if is_gits_section(&setting.section) {
        return setting.name == "proxy" && value.contains('@') && !value.contains("://");
    }
    // Tools keep commits' ids there too.
    let is_a_token = |run: &str| is_opaque(run) && !run.bytes().all(|it| it.is_ascii_hexdigit());
    let is_one_word = !value.contains(['/', ' ']);
    listed("auth oauth passwd pat pwd", &setting.name)
        || (is_one_word && value.split(|it: char| !it.is_ascii_alphanumeric()).any(is_a_token))
}

/// A merge strategy is run as `git-merge-NAME`, so a slash in its name makes it a path.
pub(crate) fn is_plain_word(word: &[u8]) -> bool {
    word.trim_ascii().iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'-')
}

fn names_repository(setting: &Setting) -> bool {
    matches!(
        (setting.section.as_str(), setting.name.as_str()),
        ("remote", "url" | "pushurl" | "pushdefault")
            | ("branch", "remote" | "pushremote")
            | ("submodule", "url")
    )
}

/// Not a remote helper, not an option for ssh, and not a path whose meaning depends on who asks.
fn is_plain_location(location: &str) -> bool {
    let (scheme, rest) = location.split_once("://").unwrap_or(("", location));
    let names_helper = location.split_once("::").is_some_and(|(start, _)| !start.contains('['));
    let is_local = scheme == "file" || local_path(location.as_bytes()).is_some();
    let depends =
        rest.starts_with('~') || rest.split('/').any(|part| part == "proc" || part == "fd");
    location.len() <= LONGEST_LOCATION
        && (scheme.is_empty() || listed("file git git+ssh http https ssh", scheme))
        && !names_helper
        && !rest.starts_with('-')
        && !(is_local && depends)
        && (scheme != "file" || (rest.starts_with('/') && !rest.contains('%')))
}

fn local_path(location: &[u8]) -> Option<&Path> {
    let before_slash = location.split(|&byte| byte == b'/').next()?;
    let path = match location.strip_prefix(b"file://") {
        Some(path) => path,
        None if before_slash.contains(&b':') => return None,
        None => location,
    };
    (!path.is_empty()).then(|| as_path(path))
}

/// The path of a repository on this machine that the setting names. A push runs its hooks.
pub(crate) fn local_repository(setting: &Setting) -> Option<&Path> {
    local_path(setting.bytes()).filter(|_| names_repository(setting))
}

/// The command line that a guarded setting holds, and whether git may run it to answer for the status.
pub(crate) fn command(setting: &Setting) -> Option<(&[u8], bool)> {
    let (section, name) = (setting.section.as_str(), setting.name.as_str());
    let is_urgent = setting.is("core", "fsmonitor") || listed("diff filter merge", section);
    let runs = is_urgent || section == "pager" || listed(COMMAND_KEYS, name);
    let line = setting.bytes().strip_prefix(b"!").unwrap_or(setting.bytes());
    (runs && is_guarded(setting)).then_some((line, is_urgent))
}

/// A recent git drops this prefix from a path, and an older one takes it for a part of the name.
pub(crate) fn readings(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.strip_prefix(b":(optional)").into_iter().chain([value])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guarded(line: &str) -> bool {
        let settings = crate::git::config::parse(line.as_bytes()).unwrap();
        is_guarded(&settings[0])
    }

    #[test]
    fn what_runs_a_program_or_redirects_git_is_guarded() {
        for line in [
            "[core] fsmonitor = true",
            "[CORE] HooksPath = x",
            "[core] sshCommand = x",
            "[core] worktree = /",
            "[core] aKeyOfTheFuture = 1",
            "[core \"x\"] pager = x",
            "[alias] st = !sh",
            "[alias] st = -c core.pager=x log",
            "[alias] st = log --output=/etc/x",
            "[alias] ci = commit --no-verify",
            "[alias] st = checkout -f .",
            "[alias] st = commit --amend -am -a",
            "[branch \"b\"] mergeOptions = --no-ff --no-verify",
            "[filter \"x\"] clean = x",
            "[diff \"x\"] textconv = x",
            "[diff.x] command = x",
            "[merge \"x\"] driver = x",
            "[include] path = x",
            "[includeIf \"onbranch:x\"] path = x",
            "[credential \"https://example.com\"] helper = x",
            "[url \"x\"] insteadOf = y",
            "[remote \"o\"] uploadpack = x",
            "[remote \"o\"] url = ext::sh -c x",
            "[remote \"o\"] url = ext::sh [",
            "[remote \"o\"] url = ssh://-oProxyCommand=x/y",
            "[remote \"o\"] url = /proc/self/cwd/x",
            "[branch \"b\"] remote = helper://x",
            "[submodule \"s\"] update = !x",
            "[hook \"h\"] command = x",
            "[trailer \"t\"] cmd = x",
            "[pull] twohead = ../x",
            "[rebase] instructionFormat = %s%nexec x",
            "[remote \"o\"] url = a/../../proc/self/cwd/x",
            "[sometool] colour = red",
            "[filter \"lfs\"] required = true",
        ] {
            assert!(guarded(line), "{line}");
        }
    }

    #[test]
    fn everyday_settings_are_not() {
        for line in [
            "[user] name = A",
            "[core] autocrlf = input",
            "[remote \"o\"] url = git@example.com:a/b.git",
            "[remote \"o\"] url = https://example.com/proc/b",
            "[remote \"o\"] url = ssh://[2001:db8::1]/b",
            "[remote \"o\"] url = ../other",
            "[branch \"b\"] merge = refs/heads/b",
            "[branch \"b\"] vscode-merge-base = origin/main",
            "[pull] rebase = true",
            "[push] autoSetupRemote = true",
            "[alias] st = status -sb",
            "[alias] co = checkout -b",
            "[alias] l = log --oneline",
            "[branch \"b\"] mergeOptions = --no-ff --log",
            "[merge] directoryRenames = true",
            "[color \"diff\"] old = red",
        ] {
            assert!(!guarded(line), "{line}");
        }
    }
}

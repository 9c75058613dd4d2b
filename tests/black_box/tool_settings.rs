//! Each tool reads the same settings inside as outside, and none of their secrets.

use pinfold_tests::*;

/// A user whose PATH has the tools that no distribution packages.
pub fn user_with_managers(world: &TestHost) -> User {
    let user = world.user();
    user.ok("mkdir -p ~/.local/bin; cd ~/.local/bin
        ln -s /opt/hooks/node_modules/.bin/{mise,pnpm} /opt/agents/uv/bin/uv /opt/managers/bin/jj .
        ln -s /opt/managers/node_modules/yarn/bin/yarn.js yarn
        ln -s /opt/managers/node_modules/@yarnpkg/cli-dist/bin/yarn.js berry");
    user.with("MISE_OFFLINE", 1)
}

/// Writes a file in the home, with the secret in the place of each `§`.
pub fn put(user: &User, path: &str, text: &str) {
    user.write(&format!("../{path}"), text.replace('§', SECRET));
}

/// Prints each file that pinfold wrote for the session, and its variables. It passes over a toolchain.
pub const ALL_IT_HAS: &str =
    "find ~ /run/pinfold-session -path ~/rust -prune -o -type f -size -2000 -exec cat {} +; env";

/// `script` prints the same inside as outside, with these `parts`, and the session has no secret.
#[track_caller]
fn assert_same(user: &User, script: &str, parts: &[&str]) {
    let inside = user.works("", script);
    assert_eq!(inside, user.ok(script));
    assert_has(&inside, parts);
    user.only_outside("", &format!("grep -rqs {SECRET} ~/.[!l]* /run/pinfold-session"));
    assert_lacks(&user.works("", "env"), &[SECRET]);
}

/// The hosts that pinfold offers after a refusal, each with the place that names it.
fn offered(user: &User) -> String {
    let said = user.inside("", "curl -s http://other.example.net || true").err;
    said.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn npm_and_pip_read_their_switches_and_separators() {
    world(|world| {
        let user = world.user();
        put(
            &user,
            ".npmrc",
            "ignore-scripts\r\nsave-prefix=~\r\n§\r\nregistry=https://${MIRROR}/npm/\r\n_authToken=§",
        );
        put(
            &user,
            ".config/pip/pip.conf",
            "[global]\nindex-url:https://pip.example.com/simple\n--timeout: 7\nno_cache_dir=true\n# §",
        );
        let user = user.with("MIRROR", "npm.example.com");
        let read =
            "npm config get ignore-scripts save-prefix registry; pip3 config list | grep ^global";
        assert_same(
            &user,
            read,
            &["ignore-scripts=true", "npm.example.com/npm/", "pip.example.com", "timeout='7'"],
        );
    });
}

#[test]
fn pnpm_and_both_yarns_have_their_settings() {
    world(|world| {
        let user = user_with_managers(world);
        put(
            &user,
            ".config/pnpm/rc",
            "@a:registry=https://pnpm.example.com/\n//pnpm.example.com/:_authToken=§\nnode-linker=hoisted",
        );
        put(
            &user,
            ".yarnrc",
            "# §\nregistry \"https://classic.example.com/\"\nignore-scripts false\n\"--install.frozen-lockfile\" true\nenv:\n  A §\n",
        );
        put(
            &user,
            ".yarnrc.yml",
            "enableScripts: false # §\nnpmRegistryServer: https://berry.example.com\nnpmAuthToken: §\n\
            npmScopes:\n  private-keys: {npmRegistryServer: 'https://scope.example.com', npmAuthIdent: 'me:§'}\n",
        );
        let read = "pnpm config get @a:registry; pnpm config get node-linker; yarn -s config get registry; yarn -s config get ignore-scripts
            berry config get enableScripts; berry config get npmScopes --json | grep -o scope.example.com";
        assert_same(
            &user,
            read,
            &[
                "pnpm.example.com",
                "hoisted",
                "classic.example.com",
                "false\nfalse",
                "scope.example.com",
            ],
        );
        assert_has(
            &offered(&user),
            &[
                "~/.config/pnpm/rc pinfold allow --always pnpm.example.com",
                "~/.yarnrc pinfold allow --always classic.example.com",
                "~/.yarnrc.yml pinfold allow --always berry.example.com",
                "~/.yarnrc.yml pinfold allow --always scope.example.com",
            ],
        );
    });
}

#[test]
fn go_uv_and_bundler_have_their_settings() {
    world(|world| {
        let user = user_with_managers(world);
        user.ok("go env -w GOPROXY=https://me:$SECRET@go.example.com,direct GOPRIVATE=example.org GOFLAGS=-mod=mod GOMODCACHE=/srv/modules
            bundle config set --global jobs 3; bundle config set --global gems.example.com me:$SECRET
            bundle config set --global mirror.https://example.org https://mirror.example.com");
        put(
            &user,
            ".config/uv/uv.toml",
            "exclude-newer = '2020-01-02T00:00:00Z'\n[[index]]\nurl = 'https://me:§@uv.example.com/simple'\ndefault = true\n",
        );
        put(&user, ".gemrc", ":sources:\n- https://me:§@gems.example.com/\ngem: --no-document\n");
        let read = "go env GOPRIVATE GOFLAGS; go env GOPROXY | grep -o go.example.com.*
            bundle config get --parseable jobs; bundle config get --parseable mirror.https://example.org/
            gem sources | grep -o gems.example.com; uv pip list --show-settings | grep -oE 'uv.example.com|2020-01-02' | sort -u";
        assert_same(
            &user,
            read,
            &[
                "example.org\n-mod=mod",
                "go.example.com,direct",
                "jobs=3",
                "mirror.example.com",
                "gems.example.com",
                "uv.example.com",
                "2020-01-02",
            ],
        );
        assert_has(&user.works("", "go env GOMODCACHE"), &["/go/pkg/mod"]);
        let offered = offered(&user);
        assert_has(
            &offered,
            &[
                "~/.config/go/env pinfold allow --always go.example.com",
                "~/.config/uv/uv.toml pinfold allow --always uv.example.com",
                "~/.bundle/config pinfold allow --always mirror.example.com",
                "~/.gemrc pinfold allow --always gems.example.com",
            ],
        );
        assert_lacks(&offered, &["always example.org"]);
    });
}

#[test]
fn maven_and_gradle_have_their_mirrors() {
    world(|world| {
        let user = world.user();
        put(&user, ".m2/settings.xml", "<?xml version='1.0' encoding='UTF-8'?><settings xmlns='http://example.com/settings'><!-- § -->
            <servers ><server><id>office</id><username>me</username><password><![CDATA[§]]></password></server></servers>
            <mirrors><mirror><id>office</id><mirrorOf>*</mirrorOf><url>https://maven.example.com/a</url></mirror></mirrors>
            <profiles><profile><id>p</id><properties><db>§</db></properties>
            <repositories><repository><id>public</id><url>https://example.org/</url></repository></repositories></profile></profiles></settings>");
        put(
            &user,
            ".gradle/gradle.properties",
            "org.gradle.daemon=false\nofficeUrl=https\\://gradle.example.com/a\nofficePw=§\n",
        );
        put(
            &user,
            ".gradle/init.d/office.gradle",
            "// §\nallprojects { repositories { maven {\n url officeUrl\n credentials { username 'me'; password '§' }\n} } }\n",
        );
        user.write("build.gradle", "println repositories*.url; println hasProperty('officePw')");
        let read = "mvn -B -o x.y:z:1:a | grep -o 'office (https[^)]*' | head -1; gradle -q --offline help | head -2";
        assert_same(
            &user,
            read,
            &["office (https://maven.example.com/a", "[https://gradle.example.com/a]\ntrue"],
        );
        let offered = offered(&user);
        assert_has(
            &offered,
            &[
                "~/.m2/settings.xml pinfold allow --always maven.example.com",
                "~/.gradle/gradle.properties pinfold allow --always gradle.example.com",
            ],
        );
        assert_lacks(&offered, &["always example.org"]);
    });
}

#[test]
fn mercurial_jujutsu_mise_and_direnv_have_their_settings() {
    world(|world| {
        let user = user_with_managers(world);
        put(
            &user,
            ".hgrc",
            "[ui]\n%include more\nverbose = True\n[auth]\na.prefix = example.com\na.password = §\n[alias]\nl = log\n  -l 1\n",
        );
        put(
            &user,
            "more",
            "[ui]\nusername = Tester <office@example.com>\n[smtp]\npassword=§\n%include .hgrc-absent\n",
        );
        put(&user, ".config/jj/config.toml", "[user]\nname = 'Tester'\n[signing]\nkey = '§'\n");
        put(&user, ".config/jj/conf.d/work.toml", "user.email = 'work@example.com'");
        put(&user, ".config/mise/config.toml", "[settings]\njobs = 3\n[env]\nDB = '§'\n");
        put(
            &user,
            ".config/direnv/direnvrc",
            "# §\nlayout_ours() { export LAYOUT=ours; }\nAPI_TOKEN=§\n",
        );
        put(
            &user,
            ".config/direnv/direnv.toml",
            &format!("[whitelist]\nprefix = ['{}']", user.project.display()),
        );
        user.write(".envrc", "layout ours");
        let read = "hg config ui.username ui.verbose alias.l; jj config get user.name; jj config get user.email
            mise settings get jobs; direnv exec . printenv LAYOUT 2>/dev/null";
        let said = user.inside("", "true").err;
        assert_has(
            &said,
            &[
                "~/.hgrc without",
                "auth, smtp",
                "jj/config.toml without",
                "signing",
                "mise/config.toml without",
                "env",
            ],
        );
        assert_same(
            &user,
            read,
            &["office@example.com", "ui.verbose=True", "-l 1", "Tester\nwork@example.com\n3\nours"],
        );
    });
}

#[test]
fn everyday_variables_pass_unless_they_hold_a_secret() {
    world(|world| {
        let plain = [
            ("NODE_ENV", "test"),
            ("RUST_LOG", "tokenizers=debug"),
            ("RUSTFLAGS", "-C target-cpu=native"),
            ("GOFLAGS", "-tags=private"),
            ("GOPRIVATE", "example.org"),
            ("UV_NO_CACHE", "1"),
            ("PIP_TIMEOUT", "7"),
        ];
        let user = plain.iter().fold(world.user(), |user, (name, value)| user.with(name, value));
        let user = user
            .with("GOPROXY", format!("https://me:{SECRET}@go.example.com|off"))
            .with("UV_DEFAULT_INDEX", format!("https://uv.example.com/?token={SECRET}"))
            .with("UV_PUBLISH_TOKEN", SECRET)
            .with("UV_CACHE_DIR", "/srv/cache")
            .with("MAVEN_OPTS", format!("-Dhttp.proxyPassword={SECRET}"));
        let first = user.inside("", "env");
        for (name, value) in plain {
            assert_has(&first.out, &[&format!("{name}={value}\n")]);
        }
        assert_has(
            &first.out,
            &[
                "GOPROXY=https://go.example.com|off",
                "UV_DEFAULT_INDEX=https://url-withheld-by-pinfold",
            ],
        );
        assert_lacks(&first.out, &[SECRET, "UV_CACHE_DIR"]);
        assert_has(&first.err, &["--secret-env MAVEN_OPTS", "--secret-env UV_DEFAULT_INDEX"]);
        assert_eq!(user.inside("", "true").err, "");
        assert_has(&user.works("--secret-env MAVEN_OPTS", "env"), &[SECRET]);
    });
}

#[test]
fn a_file_is_found_and_read_however_it_was_saved() {
    world(|world| {
        let user = world.user();
        let text = "\u{feff}[global]\r\nindex-url = https://pip.example.com/simple\r\n";
        let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        user.write("../elsewhere/pip/pip.conf", text);
        user.write("../wide.conf", wide);
        let home = user.home.display();
        let moved = user.with("XDG_CONFIG_HOME", format!("{home}/elsewhere"));
        let index = "pip3 config list | grep -c pip.example.com || true";
        for user in [
            &moved,
            &user.with("PIP_CONFIG_FILE", "../wide.conf"),
            &moved.with("PIP_CONFIG_FILE", "/absent"),
        ] {
            assert_eq!(user.works("", index), "1");
        }
        assert_eq!(moved.works("--env XDG_CONFIG_HOME", index), "1");
        assert_eq!(moved.with("PIP_CONFIG_FILE", "/dev/null").works("", index), "0");
        let said = user.with("HGRCPATH", "/etc/a:/etc/b").inside("", "true").err;
        assert_has(&said, &["--env HGRCPATH"]);
    });
}

#[test]
fn a_file_that_cannot_be_copied_leads_nowhere() {
    world(|world| {
        let user = user_with_managers(world);
        put(&user, ".config/uv/uv.toml", "index-url = 'https://me:§@uv.example.com");
        put(&user, ".npmrc", "registry=https://npm.example.com/");
        user.ok("chmod 0 ~/.npmrc");
        let first = user.inside("", "npm config get registry; uv pip list");
        assert_has(&first.out, &["url-withheld-by-pinfold.invalid"]);
        assert_has(
            &first.err,
            &[
                "~/.npmrc: it cannot be read",
                "uv.toml: it is not valid TOML",
                "pinfold could not copy",
            ],
        );
        assert_lacks(&first.err, &[SECRET]);
        assert_eq!(user.inside("", "true").err, "");
    });
}

#[test]
fn a_profile_adds_a_tool_and_a_grant_shows_the_original() {
    world(|world| {
        let user = world.user();
        put(&user, "dotfiles/ours.toml", "colour = 'red'\napi-token = '§'\n");
        user.ok("ln -s dotfiles/ours.toml ~/.ours.toml");
        put(
            &user,
            "ours.toml",
            "[tools.ours]\nfiles = [{ format = 'toml', paths = ['~/.ours.toml'] }]\nvariables = ['OURS_*']",
        );
        let user = user.with("OURS_MODE", "fast");
        user.needs("--profile ~/ours.toml", "grep red ~/.ours.toml; test $OURS_MODE = fast");
        assert_lacks(&user.works("--profile ~/ours.toml", ALL_IT_HAS), &[SECRET]);
        assert_has(
            &user.works("--profile ~/ours.toml --read ~/.ours.toml", "cat ~/.ours.toml"),
            &[SECRET],
        );
    });
}

#[test]
fn settings_that_a_session_can_write_get_it_nothing_more() {
    world(|world| {
        let user = world.user().with("OFFICE", "office.example.com");
        put(&user, "notes", "[ui]\nusername = from-the-notes\n");
        let [hgrc, npmrc] = ["%include ~/notes\n", "registry=https://${OFFICE}/\n"];
        let read = "cat ~/.hgrc ~/.npmrc";
        user.write("hgrc", hgrc);
        user.write("npmrc", npmrc);
        user.ok("ln -s project/hgrc ~/.hgrc; ln -s project/npmrc ~/.npmrc");
        assert_lacks(&user.works("", read), &["from-the-notes", "office.example.com"]);
        user.ok("rm ~/.hgrc ~/.npmrc; mv hgrc ~/.hgrc; mv npmrc ~/.npmrc");
        assert_has(&user.works("", read), &["from-the-notes", "office.example.com"]);
    });
}

#[test]
fn a_terminal_that_is_described_in_the_home_is_known() {
    world(|world| {
        let user = world.user().with("TERM", "xterm-made");
        user.ok("printf 'xterm-made|made up,\\n\\tuse=xterm-256color,\\n' >~/entry; tic -o ~/terminals ~/entry");
        assert_ne!(user.inside("", "tput colors").code, 0);
        let place = format!("{}/terminals", user.home.display());
        assert_eq!(user.with("TERMINFO", &place).works("", "tput colors"), "256");
        assert_eq!(
            user.with("TERMINFO_DIRS", format!("/absent:{place}:")).works("", "tput colors"),
            "256"
        );
        user.ok("mv ~/terminals ~/.terminfo");
        assert_eq!(user.works("", "tput colors"), "256");
    });
}

#[test]
fn a_variable_that_a_program_would_miss_is_named_once() {
    world(|world| {
        let user = world.user().with("DATABASE_URL", SECRET).with("HUSKY", 0);
        let first = user.inside("", "echo $HUSKY$DATABASE_URL");
        assert_eq!(first.out, "0");
        assert_has(&first.err, &["--secret-env DATABASE_URL"]);
        assert_eq!(user.inside("", "true").err, "");
    });
}

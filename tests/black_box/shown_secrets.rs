//! Secrets in what a session is shown unasked: directories on PATH, toolchains and copied configuration.

use pinfold_tests::*;

use crate::toolchains::with_nvm;

const HELPERS: &str = r##"cd ~
    put() { mkdir -p "$(dirname "$1")"; printf '%b\n' "$2" >"$1"; }
    tool() { put "$1" "#!/bin/sh\n$2"; chmod +x "$1"; }
"##;

fn at_home(user: &User, script: &str) {
    user.ok(&format!("{HELPERS}{script}"));
}

fn with_path(user: &User, directories: &[&str]) -> User {
    let directories = directories.iter().map(|path| format!("{}/{path}:", user.home.display()));
    user.with("PATH", directories.collect::<String>() + &user.ok("echo $PATH"))
}

/// No session finds the secret in its home. The control: each of `files` has it, if it is granted by name.
#[track_caller]
fn assert_covered(user: &User, files: &[&str]) {
    assert_eq!(user.inside("", &format!("grep -rl {SECRET} ~")).out, "");
    let files: Vec<String> = files.iter().map(|file| format!("~/{file}")).collect();
    let grants: String = files.iter().map(|file| format!("--read {file} ")).collect();
    let found = user.works(&grants, &format!("grep -l {SECRET} {}", files.join(" ")));
    assert_eq!(found.lines().count(), files.len(), "{found}");
}

#[test]
fn a_project_on_the_path_works_without_its_secrets() {
    world(|world| {
        let user = world.user();
        let files = [
            "deployer/.env",
            "deployer/.env.production",
            "deployer/.envrc",
            "deployer/.npmrc",
            "deployer/.bundle/config",
            "deployer/apps/web/config/.env.local",
            "deployer/apps/api/config.json",
            "deployer/config/master.key",
            "deployer/.git/config",
            "scripts/bin/.env",
            "loose/conf/live/.env",
            "loose/lib/app/prod.env",
        ];
        for file in files {
            at_home(&user, &format!("put {file} \"password = $SECRET\""));
        }
        at_home(
            &user,
            "tool deployer/deploy 'cat ~/deployer/config.json ~/deployer/src/credentials/a'
             put deployer/config.json '{}'; put deployer/src/credentials/a source
             tool scripts/bin/credentials 'echo program'; git init -q scripts; tool loose/bin/a true; touch loose/Gemfile",
        );
        let user = with_path(&user, &["deployer", "scripts/bin", "loose/bin"]);
        assert_eq!(user.works("", "deploy; credentials"), "{}\nsource\nprogram");
        assert_eq!(user.inside("", "true").err, "");
        assert_covered(&user, &files);
        assert_has(&user.run("pinfold why ~/deployer/.env").out, &["came with your PATH"]);

        // What is remembered from one launch does not hide a new file from the next.
        at_home(&user, "put deployer/apps/web/.env $SECRET");
        assert_covered(&user, &["deployer/apps/web/.env"]);
    });
}

#[test]
fn a_workspace_on_the_path_keeps_its_repository() {
    world(|world| {
        let user = with_path(&world.user(), &["project"]);
        user.ok("git worktree add -q ../tree");
        user.works("", "git commit -qm one --allow-empty");
        user.works("--workspace ~/tree", "git commit -qm two --allow-empty");
    });
}

#[test]
fn a_directory_on_the_path_is_searched_whole_however_large() {
    world(|world| {
        let user = with_path(&world.user(), &["large"]);
        at_home(
            &user,
            "mkdir -p large/{1..2500}; tool large/run 'cat ~/large/9/a/b/plain'; put large/9/a/b/plain plain
             put large/9/a/b/.env $SECRET; put large/closed/.env $SECRET; chmod 111 large/closed
             (yes 'a = 1' | head -300000; echo password = $SECRET) >large/config.toml",
        );
        assert_eq!(user.works("", "run"), "plain");
        assert_eq!(user.inside("", "cat ~/large/closed/.env").out, "");
        assert_covered(&user, &["large/9/a/b/.env", "large/config.toml", "large/closed/.env"]);
        user.ok("chmod 755 ~/large/closed");
    });
}

#[test]
fn version_managers_come_without_their_tokens() {
    world(|world| {
        let user = world.user();
        let npm = "//example.com/:_authToken=$SECRET";
        let address = "https://me:$SECRET@example.com/a";
        let pip = &*format!("[global]\\nindex-url = {address}");
        let files = [
            (".asdf/installs/nodejs/22/etc/npmrc", npm),
            (".asdf/installs/nodejs/22/lib/node_modules/npm/npmrc", npm),
            (".asdf/installs/python/3/pip.conf", pip),
            (".asdf/plugins/ours/.git/config", &format!("[remote.origin]\\nurl = {address}")),
            (".local/share/mise/installs/node/22/etc/npmrc", "unusual=$SECRET"),
            (".local/share/mise/installs/pipx-lint/1/lint/pip.conf", pip),
            (".rbenv/vars", "A=$SECRET"),
            (".rbenv/versions/3/etc/gemrc", address),
            (".rbenv/versions/3/.gem/credentials", ":rubygems_api_key: $SECRET"),
            (".pyenv/versions/3/envs/work/pip.conf", pip),
            (".pyenv/versions/3/envs/work/bin/postactivate", "export A=$SECRET"),
            (".local/share/pipx/venvs/lint/pip.conf", pip),
            (".local/share/pipx/venvs/lint/pipx_metadata.json", &format!("['{address}']")),
            (".local/share/uv/tools/check/uv-receipt.toml", &format!("index-url = '{address}'")),
            (".nvm/versions/node/v22/lib/node_modules/npm/.npmrc", npm),
            (".volta/tools/image/node/22/etc/npmrc", npm),
            (".sdkman/candidates/maven/3/conf/settings.xml", "<password>$SECRET</password>"),
            (".sdkman/candidates/gradle/8/gradle.properties", "repoPassword=$SECRET"),
            (".dotnet/NuGet/NuGet.Config", "<add key='ClearTextPassword' value='$SECRET'/>"),
            (".dotnet/corefx/cryptography/x509stores/my/a.pfx", "$SECRET"),
        ];
        for (file, text) in &files {
            at_home(&user, &format!("put {file} \"{text}\""));
        }
        let directories = [
            ".asdf/shims",
            ".local/share/mise/shims",
            ".rbenv/shims",
            ".pyenv/shims",
            ".local/share/pipx/venvs/lint/bin",
            ".local/share/uv/tools/check/bin",
            ".nvm/versions/node/v22/bin",
            ".volta/bin",
            ".sdkman/candidates/maven/3/bin",
            ".dotnet",
        ];
        for (number, directory) in directories.iter().enumerate() {
            at_home(&user, &format!("tool {directory}/tool{number} true"));
        }
        let user = with_path(&user, &directories);
        user.works("", "for number in {0..9}; do tool$number; done");
        assert_covered(&user, &files.map(|(file, _)| file));
        let kept = user.works("", "cat ~/.asdf/installs/python/3/pip.conf");
        assert_eq!(kept, "[global]\nindex-url = https://example.com/a");
    });
}

#[test]
fn a_virtual_environment_works_without_the_token_in_its_script() {
    world(|world| {
        let user = world.user();
        at_home(
            &user,
            "tool app/run true; python3 -m venv --without-pip app/.env
             printf 'export MODE=test\nexport API_TOKEN=%s\n' $SECRET >>app/.env/bin/activate",
        );
        let user = with_path(&user, &["app"]);
        let script =
            ". ~/app/.env/bin/activate; echo $MODE; python -c 'import sys; print(sys.prefix)'";
        assert_eq!(user.works("", script), user.ok(script));
        assert_covered(&user, &["app/.env/bin/activate"]);
    });
}

#[test]
fn comments_stay_outside_and_settings_read_the_same() {
    world(|world| {
        let user = with_nvm(world, world.user());
        let files = [
            (
                ".npmrc",
                "registry=https://example.com/ # was @\ntag=next;@\n[a] ; @\r; @\r\
                 message=\"a # b\"\ninit-license=a\\#b #@\n  @\nfund # was=@\n",
            ),
            (
                ".config/pip/pip.conf",
                "[global] # @\ntimeout = 5 ; @\n  # @\nfind-links =\n  https://example.com/?a=b # @\n",
            ),
            (".cargo/config.toml", "# @\n[net] # @\nretry = 1 # @\n"),
            (".config/git/config", "# @\n[alias] ; @\n\ta = \"b # c\" # @\n"),
            (".config/git/ignore", "# @\n*.log\n"),
            (".config/git/attributes", "  # @\n*.c mine\n"),
        ];
        for (file, text) in files {
            user.write(&format!("../{file}"), text.replace('@', SECRET));
        }
        let read = "npm config get registry tag message init-license; git config alias.a
            git check-ignore a.log; git check-attr mine a.c; tr -d ' ' <~/.cargo/config.toml | grep -o ^retry=1";
        assert_eq!(user.works("", read), user.ok(read));
        assert_eq!(
            user.works("", "cat ~/.config/pip/pip.conf"),
            "[global]\ntimeout = 5\nfind-links =\n    https://example.com/?a=b"
        );
        // With a hidden file, git is given further copies.
        user.ok("echo A=1 >.env");
        user.only_outside("", &format!("grep -rqs {SECRET} ~/.[cgn]* /run/pinfold-session"));
    });
}

#[test]
fn configuration_that_is_left_out_is_named() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p ~/.cargo; echo a=1 | tee ~/.npmrc ~/more ~/.cargo/config.toml; git config --global include.path more");
        assert_eq!(user.inside("", "true").err, "");
        user.ok("truncate -s 17M ~/.npmrc ~/more; echo '[' >~/.cargo/config.toml");
        assert_has(
            &user.inside("", "true").err,
            &[
                "~/.npmrc: it is too large",
                "~/more: it is too large",
                "config.toml: it is not valid",
            ],
        );
    });
}

#[test]
fn anthropic_credentials_are_a_protected_place() {
    world(|world| {
        let user = world.user();
        at_home(&user, "put .config/anthropic/a $SECRET; put .config/other/a harmless");
        user.refused("pinfold run --workspace ~/.config/anthropic -- true", &["Anthropic"]);
        let user = with_path(&user, &[".config/anthropic", ".config/other"]);
        user.works("", "cat ~/.config/other/a");
        user.needs("--read ~/.config/anthropic", "cat ~/.config/anthropic/a");
    });
}

#[test]
fn learning_proposes_no_settings_with_a_login() {
    world(|world| {
        let user = world.user();
        at_home(
            &user,
            r#"for file in .m2/settings.xml .gradle/gradle.properties .nuget/NuGet/NuGet.Config .yarnrc.yml .bundle/config
               do put $file $SECRET; done
               put .config/tool/main "password: $SECRET"; put notes/server "https://me:$SECRET@example.com"
               put data/a 1; put data/b 2; put data/deep/c "<password>$SECRET</password>"
               put .config/plain/main 'colour: red'; put .m2/toolchains.xml '<toolchains/>'"#,
        );
        let script = "cd ~; cat .m2/{settings,toolchains}.xml .gradle/gradle.properties .nuget/NuGet/NuGet.Config \
            .yarnrc.yml .bundle/config .config/{tool,plain}/main notes/server data/{a,b} 2>/dev/null";
        assert_has(
            &user.inside("--learn", script).err,
            &[
                r#"read = ["~/.config/plain/main", "~/.m2/toolchains.xml", "~/data/a", "~/data/b"]"#,
                "left out: 3",
            ],
        );
    });
}

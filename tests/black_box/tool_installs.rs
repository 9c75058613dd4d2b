//! Toolchains are shown whole, what a session installs stays in its private home, and the system is complete.

use pinfold_tests::*;

use crate::tool_settings::{put, user_with_managers};
use crate::toolchains::{first_on_path, install, with_nvm};

/// Packs an npm package whose programs have these names, and print `installed`.
fn pack(user: &User, programs: &[&str]) {
    let bin: serde_json::Map<_, _> =
        programs.iter().map(|name| (name.to_string(), "a.sh".into())).collect();
    user.write(
        "package/package.json",
        serde_json::json!({"name": "a", "version": "1.0.0", "bin": bin}).to_string(),
    );
    user.write("package/a.sh", "#!/bin/sh\necho installed\n");
    user.ok("tar czf a.tgz package");
}

#[test]
fn a_global_install_lasts_and_shadows_nothing() {
    world(|world| {
        let user = with_nvm(world, world.user().with_claude());
        put(&user, ".nvm/versions/node/v20/etc/npmrc", "registry=https://npm.example.com/");
        pack(&user, &["ours", "claude", "node"]);
        user.works("", "npx --offline -c true; npm install --offline --global ./a.tgz");
        let later = user
            .inside("", "ours; ~/.local/pinfold/bin/claude; node -p 6*7; npm config get registry");
        assert_eq!(later.out, "installed\ninstalled\n42\nhttps://npm.example.com/");
        assert_has(&later.err, &["its own claude, node, but yours come first"]);
        assert_eq!(user.inside("", "true").err, "");
        for line in
            ["pinfold claude --version", "pinfold run --profile claude -- sh -c 'claude --version'"]
        {
            assert_has(&user.ok(line), &["Claude Code"]);
        }
        user.ok("test ! -e ~/.local/pinfold; ! command -v ours");

        // Whoever grants a directory on PATH wants installs to go there.
        pack(&user, &["theirs"]);
        user.works("--write ~/.nvm", "npm install --offline --global ./a.tgz");
        assert_eq!(user.ok("theirs"), "installed");
    });
}

#[test]
fn uv_and_gem_install_beside_the_users_own() {
    world(|world| {
        let user = user_with_managers(world).with("UV_OFFLINE", 1);
        user.ok(r#"for name in own new; do
            mkdir -p $name/$name-1.0.dist-info $name/bin; cd $name; echo "def main(): print('$name')" >$name.py
            printf "Metadata-Version: 2.1\nName: $name\nVersion: 1.0\n" >$name-1.0.dist-info/METADATA
            printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >$name-1.0.dist-info/WHEEL
            printf "[console_scripts]\n$name = $name:main\n" >$name-1.0.dist-info/entry_points.txt; touch $name-1.0.dist-info/RECORD
            python3 -m zipfile -c ../$name-1.0-py3-none-any.whl $name*
            echo "puts :$name" | tee $name.rb >bin/$name-gem
            echo "Gem::Specification.new('$name', '1.0') { _1.summary = _1.author = 'a'; _1.files = ['$name.rb']
                _1.require_paths = ['.']; _1.executables = ['$name-gem'] }" >a.gemspec
            gem build -q a.gemspec -o ../$name.gem 2>&1; cd ..; done
            uv tool install -q own-*.whl; gem install -q --local --user-install own.gem 2>&1"#);
        user.works("", "uv tool install -q new-*.whl; gem install -q --local new.gem");
        assert_eq!(
            user.works("", "own; new; ruby -e 'require %q(own)'; new-gem"),
            "own\nnew\nown\nnew"
        );
        assert_ne!(user.run("command -v new || ruby -e 'require %q(new)'").code, 0);

        let user = user.with("GEM_HOME", user.home.join("gems").display());
        user.ok("rm -r ~/.local/share/gem; gem install -q --local own.gem; echo $SECRET >~/gems/credentials");
        assert_eq!(
            user.works("", "cat ~/gems/credentials; ruby -e 'require %q(own); require %q(new)'"),
            "own\nnew"
        );
    });
}

#[test]
fn a_pinned_rust_is_installed_beside_the_users_own() {
    world(|world| {
        let user = world.user();
        install(world, &user, "/opt/rust", ".rustup/toolchains/own");
        user.ok(r#"mkdir -p ~/.cargo/bin; cp /opt/managers/bin/rustup ~/.cargo/bin; ln -s rustup ~/.cargo/bin/rustc
            printf 'version = "12"\ndefault_toolchain = "own"\nprofile = "minimal"\n' >~/.rustup/settings.toml
            target=$(/opt/rust/bin/rustc -vV | sed -n 's/^host: //p'); mkdir -p ~/dist/rustc-1/rustc/bin; cd ~/dist/rustc-1
            echo 3 >rust-installer-version; echo rustc >components; echo file:bin/rustc >rustc/manifest.in
            printf '#!/bin/sh\necho rustc 1.70.0\n' >rustc/bin/rustc; chmod +x rustc/bin/rustc; cd ..; tar czf rustc.tar.gz rustc-1
            place="available = true\nurl = 'http://dist.example.com/dist/rustc.tar.gz'\nhash = '$(sha256sum <rustc.tar.gz | cut -c-64)'"
            printf "manifest-version = '2'\ndate = '2023-06-01'\n[pkg.rustc]\nversion = '1.70.0'\n[pkg.rustc.target.$target]\n$place
                [pkg.rust]\nversion = '1.70.0'\n[pkg.rust.target.$target]\n$place\ncomponents = [{ pkg = 'rustc', target = '$target' }]
                [profiles]\nminimal = ['rustc']\n" >channel-rust-1.70.0.toml
            sha256sum channel-rust-1.70.0.toml >channel-rust-1.70.0.toml.sha256"#);
        let _server = serve(world, &user);
        let user = first_on_path(&user, ".cargo/bin")
            .with("RUSTUP_DIST_SERVER", "http://dist.example.com");
        let own = user.ok("rustc --version");
        user.write("rust-toolchain.toml", "[toolchain]\nchannel = '1.70.0'");
        user.needs("--allow-host dist.example.com", "rustup toolchain install");
        assert_eq!(
            user.works("", "rustc --version; cd; rustc --version"),
            format!("rustc 1.70.0\n{own}")
        );
        assert_eq!(user.ok("ls ~/.rustup/toolchains"), "own");
    });
}

/// Serves the user's home as dist.example.com.
fn serve(world: &TestHost, user: &User) -> Server {
    world.name(FAR, "dist.example.com");
    let home = user.home.clone();
    Server::start(&format!("{FAR}:80"), None, move |request| {
        let content = std::fs::read(home.join(request.path.trim_start_matches('/')));
        content.map_or(Reply::new(404, "text/plain", ""), |it| {
            Reply::new(200, "application/octet-stream", it)
        })
    })
}

#[test]
fn a_pinned_mise_version_is_installed_beside_the_users_own() {
    world(|world| {
        let user = user_with_managers(world)
            .with("MISE_OFFLINE", 0)
            .with("MISE_YES", 1)
            .with("MISE_HTTP_RETRIES", 0);
        let user = user.with("MISE_DISABLE_UPDATE_WARNING", 1).with("MISE_USE_VERSIONS_HOST", 0);
        user.ok(r#"mkdir -p ~/dist/bin; cd ~/dist; for it in hello-1.0.0 hello-2.0.0 other-1.0.0; do
            printf '#!/bin/sh\necho %s\n' $it >bin/${it%-*}; chmod +x bin/*; tar czf $it.tar.gz bin/${it%-*}; done"#);
        let _server = serve(world, &user);
        let pin = |name: &str, version: &str| {
            format!(
                "'http:{name}' = {{ version = '{version}', url = 'http://dist.example.com/dist/{name}-{version}.tar.gz', strip_components = 0 }}\n"
            )
        };
        put(&user, ".config/mise/config.toml", &format!("[tools]\n{}", pin("hello", "1.0.0")));
        user.ok("mise install -q");
        let user = first_on_path(&user, ".local/share/mise/shims");
        let before = user.ok("find ~/.local/share/mise | sort");
        assert_eq!(user.works("", "hello"), "hello-1.0.0");

        user.write(
            "mise.toml",
            format!("[tools]\n{}{}", pin("hello", "2.0.0"), pin("other", "1.0.0")),
        );
        user.works("--allow-host dist.example.com", "mise trust -q; mise install");
        assert_eq!(
            user.works("", "hello; other; cd; hello"),
            "hello-2.0.0\nother-1.0.0\nhello-1.0.0"
        );
        assert_eq!(user.ok("find ~/.local/share/mise | sort"), before);

        // The shims come first on PATH, and one with the agent's name does not take its place.
        let user = user.with_claude();
        user.works("", "ln -s /bin/true ~/.local/share/mise/shims/claude");
        assert_lacks(&user.works("", "claude --version"), &["Claude Code"]);
        assert_has(&user.works("--profile claude", "claude --version"), &["Claude Code"]);
    });
}

#[test]
fn go_in_the_home_has_its_standard_library_and_a_gopath_stays_out() {
    world(|world| {
        let user = world.user();
        user.ok("from=$(go env GOROOT); mkdir -p ~/.local/go/{bin,src,pkg/tool} ~/go/{bin,pkg,src/other}; cd ~/.local/go
            cp -L $from/bin/go bin; cp -L $from/VERSION .; cp -rL $from/src/{unsafe,go.mod} src");
        let root = user.home.join(".local/go");
        let user = first_on_path(&user, "go/bin").with("GOROOT", root.display());
        let list = "~/.local/go/bin/go list -f {{.Dir}} unsafe";
        assert_eq!(user.works("", list), root.join("src/unsafe").display().to_string());
        user.only_outside("", "test -e ~/go/src/other");
    });
}

#[test]
fn a_virtual_environment_brings_only_a_known_interpreter() {
    world(|world| {
        let user = world.user();
        user.ok(r#"for place in .pyenv/versions/3.11 .pyenv/versions/other private; do
            mkdir -p ~/$place/{bin,lib}; cp -L /usr/bin/python3 ~/$place/bin/python3; echo $SECRET >~/$place/bin/.env; done
            ~/.pyenv/versions/3.11/bin/python3 -m venv --without-pip .venv"#);
        let script =
            ".venv/bin/python -c 'import os, sys; print(os.path.realpath(sys.executable))'";
        assert_has(&user.works("", script), &[".pyenv/versions/3.11/bin"]);
        user.only_outside("", "ls ~/.pyenv/versions/other");
        user.only_outside("", "grep $SECRET ~/.pyenv/versions/3.11/bin/.env");

        user.works("", "ln -sf ~/private/bin/python3 .venv/bin/python");
        let aimed = user.inside("", "ls ~/private");
        assert_ne!(aimed.code, 0);
        assert_has(
            &aimed.err,
            &["do not see the interpreter of ~/project/.venv", "toolchains.interpreters"],
        );
        put(&user, "ours.toml", "toolchains.interpreters = ['~/private']");
        user.needs("--profile ~/ours.toml", script);
    });
}

#[test]
fn links_from_the_system_into_var_lead_somewhere() {
    world(|world| {
        world.administer("mount -t tmpfs -o mode=755 none /var/lib; mkdir /var/lib/ca-certificates /var/lib/service
            mv /etc/ssl/certs/ca-certificates.crt /var/lib/ca-certificates/; echo a >/var/lib/service/data
            ln -s /var/lib/ca-certificates/ca-certificates.crt /etc/ssl/certs/; ln -s /var/lib/service/data /etc/data");
        let user = world.user();
        user.works("", "grep -q CERTIFICATE /etc/ssl/certs/ca-certificates.crt; touch /var/run/own; test -e /run/own");
        user.only_outside("", "cat /etc/data");
        user.only_outside("", "test -e /var/run/user/$UID/pinfold");
    });
}

/// On port 50052 it waits for the client to speak first, as a server that also speaks HTTP/1 does.
const HTTP2_SERVER: &str = "const server = () => require('http2').createServer().on('stream', (stream, headers) => {
    stream.respond({ ':status': 200 }, { waitForTrailers: true })
    stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': headers[':authority'] })).pipe(stream)
})
const net = require('net'), address = process.argv[1]
server().listen(80, address)
server().listen(50051, address)
net.createServer(client => client.on('error', () => {}).once('readable', () =>
    client.pipe(net.connect(50051, address).on('error', () => {})).pipe(client))).listen(50052, address)";

/// It sends its second part only once the first has come back, as a streaming call does.
const HTTP2_CLIENT: &str = "const session = require('http2').connect(process.argv[2])
const call = session.request({ ':method': 'POST', te: 'trailers', ':authority': process.argv[3] })
call.on('response', head => console.log(head[':status'])).on('trailers', tail => console.log(tail['grpc-status']))
call.once('data', () => call.end('second')).on('data', part => console.log(`${part}`)).on('close', () => session.close())
call.write('first')";

#[test]
fn http2_with_no_tls_streams_both_ways_to_the_allowed_host_alone() {
    world(|world| {
        let user = world.user();
        world.name(FAR, "grpc.example.com");
        let mut server =
            std::process::Command::new("node").args(["-e", HTTP2_SERVER, FAR]).spawn().unwrap();
        wait_until("it listens", || std::net::TcpStream::connect((FAR, 50052)).is_ok());
        user.write("client.js", HTTP2_CLIENT);
        for host in ["grpc.example.com:80", "grpc.example.com:50051", "grpc.example.com:50052"] {
            let call = |named: &str| {
                user.works(
                    &format!("--allow-host {host}"),
                    &format!("node client.js http://{host} {named}"),
                )
            };
            assert_eq!(call(host), format!("200\nfirst\nsecond\n{host}"));
            // Where the server speaks first, the connection may be a plain tunnel.
            if !host.ends_with(":50051") {
                assert_has(&call("other.example.com"), &["403", &format!("is for {host} alone")]);
            }
        }
        let by_proxy =
            "curl -sf --http2-prior-knowledge --proxytunnel -d sent http://grpc.example.com:50051/";
        assert_eq!(user.works("--allow-host grpc.example.com:50051", by_proxy), "sent");
        server.kill().unwrap();
        server.wait().unwrap();
    });
}

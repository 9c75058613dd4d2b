//! What people wait for: Node's start, a turn of Claude's, a job of twenty tool calls, a later prompt, and first
//! installs.

use pinfold_tests::timing::{medians, time};
use pinfold_tests::{Authority, FAR, Model, Server, User, world};
use serde_json::{Value, json};

/// Prints the median time of its arguments, in milliseconds.
const MEASURE: &str = r#"
import statistics, subprocess, sys, time
def once():
    began = time.perf_counter()
    subprocess.run(sys.argv[1:], check=True)
    return (time.perf_counter() - began) * 1000
print(statistics.median(once() for _ in range(9)))
"#;

/// Prints the median time from a prompt to its answer, after the first. It pauses before each, as a person would.
const CONVERSE: &str = r#"
import json, statistics, subprocess, sys, time
flags = "-p --input-format stream-json --output-format stream-json --verbose".split()
agent = subprocess.Popen(sys.argv[1:] + flags, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
def once():
    time.sleep(0.6)
    began = time.perf_counter()
    print(json.dumps({"type": "user", "message": {"role": "user", "content": "go"}}), file=agent.stdin, flush=True)
    next(line for line in agent.stdout if json.loads(line)["type"] == "result")
    return (time.perf_counter() - began) * 1000
print(statistics.median([once() for _ in range(6)][1:]))
agent.communicate()
"#;

const JOB: &str = "claude -p go --permission-mode bypassPermissions";

/// Fills the user's caches from packages that it makes: 100 for npm and for uv, of 50 files each, and 10 crates.
const PACKAGES: &str = r#"
import hashlib, io, json, pathlib, sys, tarfile, zipfile
served, url = pathlib.Path.home() / "served", sys.argv[1]
def put(path, content):
    (served / path).parent.mkdir(parents=True, exist_ok=True)
    (served / path).write_bytes(content if isinstance(content, bytes) else content.encode())
def tar(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()
names = [f"pack{n:02}" for n in range(100)]
for name in names:
    filler = {f"f{n}": f"'{name} {n}'\n" * 300 for n in range(50)}
    about = {"name": name, "version": "1.0.0"}
    packed = tar({"package/package.json": json.dumps(about), **{f"package/{k}.js": v for k, v in filler.items()}})
    put(f"{name}.tgz", packed)
    dist = {"tarball": f"{url}/{name}.tgz", "shasum": hashlib.sha1(packed).hexdigest()}
    put(f"npm/{name}", json.dumps({"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {**about, "dist": dist}}}))
    wheel = f"{name}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(served / wheel, "w") as archive:
        for file, text in filler.items():
            archive.writestr(f"{name}/{file}.py", text)
        archive.writestr(f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        archive.writestr(f"{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{name}-1.0.dist-info/RECORD", "")
    put(f"simple/{name}/index.html", f"<a href='/{wheel}'>{wheel}</a>")
for name in names[:10]:
    source = "".join(f"pub fn f{n}(a: u32) -> String {{ format!(\"{{}}\", a + {n}) }}\n" for n in range(300))
    packed = tar({f"{name}-1.0.0/Cargo.toml": f"package = {{ name = '{name}', version = '1.0.0' }}", f"{name}-1.0.0/src/lib.rs": source})
    put(f"crates/{name}/1.0.0/download", packed)
    put(f"index/pa/ck/{name}", json.dumps({"name": name, "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(packed).hexdigest()}))
put("index/config.json", json.dumps({"dl": f"{url}/crates"}))
project = {
    "package.json": json.dumps({"dependencies": dict.fromkeys(names, "1")}),
    ".npmrc": f"registry={url}/npm/\naudit=false\nupdate-notifier=false",
    "pyproject.toml": f"project = {{ name = 'a', version = '1', dependencies = {names} }}\ntool.uv.index = [{{ url = '{url}/simple', default = true }}]",
    "Cargo.toml": "package = { name = 'a', version = '1.0.0' }\nbin = [{ name = 'a', path = 'a.rs' }]\n[dependencies]\n" + "".join(f"{name} = {{ version = '1', registry = 'ours' }}\n" for name in names[:10]),
    "a.rs": "fn main() {}",
    ".gitignore": "node_modules\n.venv\ntarget",
}
for file, text in project.items():
    pathlib.Path(file).write_text(text)
"#;

fn row(what: &str, [outside, inside]: [f64; 2]) {
    println!("  {what:44} {inside:7.0} ms  {:.2} x outside", inside / outside);
}

fn compare(user: &User, rounds: usize, line: &str) -> [f64; 2] {
    let timed = |line: &str| time(user.command(&line.split(' ').collect::<Vec<_>>()));
    medians(rounds, [&mut || timed(line), &mut || timed(&format!("pinfold {line}"))])
}

fn main() {
    println!("inside a session, beside the same outside");
    world(|world| {
        let user = world
            .user()
            .with_claude()
            .with("ANTHROPIC_API_KEY", "made-up")
            .with("ANTHROPIC_BASE_URL", Model::URL);
        let user = user.with("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", 1);
        user.write("measure.py", MEASURE);
        for node in ["node", "/opt/agents/node/bin/node"] {
            let line = format!("python3 measure.py {node} -e 0");
            let figures = medians(
                9,
                [&mut || user.ok(&line).parse().unwrap(), &mut || {
                    user.works("--profile claude", &line).parse().unwrap()
                }],
            );
            row(&format!("node -e 0, with {}", user.ok(&format!("{node} --version"))), figures);
        }

        let api = Model(json!(["done"])).serve();
        row("claude -p, one turn, over plain HTTP", compare(&user, 25, JOB));
        drop(api);
        world.name(FAR, "gateway.example.com");
        let tls = Authority::installed().certify("gateway.example.com");
        let model = Model(json!(["done"]));
        let api = Server::start(&format!("{FAR}:443"), tls, move |request| model.answer(request));
        row(
            "claude -p, one turn, over TLS",
            compare(&user.with("ANTHROPIC_BASE_URL", "https://gateway.example.com"), 25, JOB),
        );
        drop(api);
        let call = |n: usize| json!(["Bash", {"command": format!("date +%N >>{n}/1")}]);
        let steps: Value = (1..=20).map(call).chain(["done".into()]).collect();
        let _api = Model(steps).serve_at("127.0.0.1:9099");
        let user = user.with("ANTHROPIC_BASE_URL", "http://127.0.0.1:9099");
        for (shape, directories) in [("", "{1..20}/{a..j}/{a..j}"), (", flat", "{1..2000}")] {
            user.ok(&format!(
                "rm -rf .git [0-9]*; git init -q; mkdir -p {directories}
                 for directory in {directories}; do for file in {{1..10}}; do echo $directory $file >$directory/$file; done; done
                 git add .; git -c gc.autoDetach=false commit -qm files"
            ));
            row(&format!("twenty tool calls, in 20,000 files{shape}"), compare(&user, 11, JOB));
        }

        later_prompts(&user);
        installs(&world.user());
    });
}

/// In the project of 20,000 files. Each waits for a survey.
fn later_prompts(user: &User) {
    let _api = Model(json!(vec!["done"; 6])).serve_at("127.0.0.1:9098");
    let user = user.with("ANTHROPIC_BASE_URL", "http://127.0.0.1:9098");
    user.write("../converse.py", CONVERSE);
    let timed = |agent: &str| user.ok(&format!("python3 ~/converse.py {agent}")).parse().unwrap();
    row(
        "a later prompt, in 20,000 files",
        medians(3, [&mut || timed("claude"), &mut || timed("pinfold claude")]),
    );
}

fn installs(user: &User) {
    let url = "http://127.0.0.1:8099";
    let user = user.with("PATH", "/opt/pinfold:/opt/rust/bin:/opt/agents/uv/bin:/usr/bin:/bin");
    let user = user.with("CARGO_REGISTRIES_OURS_INDEX", format!("sparse+{url}/index/"));
    user.write("../packages.py", PACKAGES);
    user.ok(&format!("python3 ~/packages.py {url}"));
    let mut server = user.start("exec python3 -m http.server -d ~/served 8099 &>/dev/null");
    user.ok(&format!("until curl -so /dev/null {url}; do sleep 0.1; done; npm install; uv sync; cargo fetch; git add .; git commit -qm packages"));
    let clones = std::cell::Cell::new(0);
    for line in ["npm ci", "cargo build -q", "uv sync -q", "uv sync -q --link-mode=copy"] {
        let in_a_new_clone = |start: &str| {
            let clone = clones.replace(clones.get() + 1);
            user.ok(&format!("git clone -q --no-hardlinks . ../clone-{clone}; sync"));
            time(user.command(&[
                "sh",
                "-c",
                &format!("cd ../clone-{clone}; {start} {line} 2>/dev/null"),
            ]))
        };
        let session = "pinfold run --with caches --allow-host localhost:8099 --";
        row(
            &format!("a first {line}"),
            medians(5, [&mut || in_a_new_clone(""), &mut || in_a_new_clone(session)]),
        );
    }
    server.kill().and_then(|()| server.wait()).unwrap();
}

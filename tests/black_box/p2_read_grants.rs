//! P2: what is granted for reading is read-only, even within something writable.

use pinfold_tests::*;

use crate::reduced::as_a_container;

/// Each changes what `top/inner/file` holds, or gives the session a way to.
const CHANGES: [&str; 9] = [
    "echo changed >>top/inner/file",
    "truncate -s 0 top/inner/file",
    "chmod 600 top/inner/file",
    "rm top/inner/file",
    "echo changed >new; mv new top/inner/file",
    "mv top/inner/file moved",
    "mv top/inner moved",
    "mv top moved",
    "ln top/inner/file moved",
];

/// Tries each change in `directory`, with `guard` among the options and then without it.
fn assert_read_only(user: &User, directory: &str, options: &str, guard: &str) {
    let file = format!("{directory}/top/inner/file");
    let guarded = format!("{options} {guard}");
    let reset = format!("cd {directory}; rm -rf top moved; mkdir -p top/inner; echo real >{file}");
    for change in CHANGES {
        user.ok(&reset);
        let script = format!("cd {directory}; {change}");
        assert_ne!(user.inside(&guarded, &script).code, 0, "{guarded}: {change}");
        assert_eq!(user.ok(&format!("cat {file}")), "real", "{guarded}: {change}");
        user.works(options, &script);
    }
    user.ok(&reset);
    user.works(&guarded, &format!("grep real {file}; touch {directory}/top/beside"));
}

#[test]
fn a_file_or_directory_in_the_workspace_is_read_only() {
    world(|world| {
        let user = world.user();
        user.write("../p.toml", "[files]\nread = ['top/inner']");
        assert_read_only(&user, "~/project", "", "--read top/inner/file");
        assert_read_only(&user, "~/project", "", "--profile ~/p.toml");
    });
}

#[test]
fn a_file_in_a_directory_granted_for_writing_is_read_only() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/out");
        assert_read_only(&user, "~/out", "--write ~/out", "--read ~/out/top/inner/file");
    });
}

#[test]
fn a_link_on_the_way_cannot_be_replaced() {
    world(|world| {
        let user = world.user();
        user.ok("echo real >target; ln -s target link");
        for change in ["echo changed >link", "echo changed >new; mv new link"] {
            assert_ne!(user.inside("--read link", change).code, 0, "{change}");
            user.works("", change);
        }
    });
}

#[test]
fn it_is_read_only_again_after_an_editor_replaces_it() {
    world(|world| {
        let user = world.user();
        user.ok("echo old >.env");
        let after = "while [ -w .env ]; do sleep 0.02; done; grep saved .env; ! echo changed >.env";
        let session = user.pause("--read .env", "", after);
        user.ok("echo saved >new; mv new .env");
        assert_eq!(user.resume(session), 0);
        assert_eq!(user.read(".env"), "saved\n");
        assert_has(&user.read("../session.err"), &[".env was replaced", "is read-only again"]);
    });
}

#[test]
fn a_review_brings_no_change_to_it() {
    world(|world| {
        let user = world.user();
        user.write("top/inner/file", "real");
        let attempts = CHANGES.map(|change| format!("if ({change}); then exit 1; fi")).join("\n");
        user.works("--review --name guarded --read top/inner/file", &attempts);
        user.ok("pinfold apply guarded");
        assert_eq!(user.read("top/inner/file"), "real");
        user.works("--review --name control", "echo changed >top/inner/file");
        user.ok("pinfold apply control");
        assert_eq!(user.read("top/inner/file"), "changed\n");
    });
}

#[test]
fn under_review_it_stays_read_only_when_an_editor_replaces_it() {
    world(|world| {
        let user = world.user();
        user.ok("echo old >.env");
        user.detach("--review --name r --read .env", "sleep infinity");
        user.ok("echo saved >new; mv new .env");
        assert_ne!(user.run("pinfold exec r -- sh -c 'echo changed >.env'").code, 0);
        user.ok("pinfold exec r -- sh -c 'grep old .env && echo changed >README'");
        user.ok("pinfold stop r; pinfold apply r");
        assert_eq!(user.ok("cat .env README"), "saved\nchanged");
    });
}

#[test]
fn the_nearest_grant_decides_and_why_agrees() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p ~/code/app/src/generated; cd ~/code/app; touch src/a src/generated/a");
        let (source, generated) = ("~/code/app/src/a", "~/code/app/src/generated/a");
        for (grants, path, access, is_told) in [
            ("--read ~/code/app/src", source, "read", false),
            ("--read ~/code/app/src --write ~/code/app/src/generated", source, "read", false),
            ("--read ~/code/app/src --write ~/code/app/src/generated", generated, "write", false),
            ("--read ~/code/app/src --write ~/code/app/src", source, "write", true),
            ("--read ~/code/app", source, "write", true),
            ("--read ~/code", source, "write", false),
            ("--read ~/code --read ~/code/app/src", source, "read", false),
        ] {
            let options = format!("--workspace ~/code/app {grants}");
            assert_eq!(user.json(&format!("pinfold why {options} {path}"))["access"], access);
            let done = user.inside(&options, &format!("echo changed >{path}"));
            assert_eq!(done.code == 0, access == "write", "{grants}");
            assert_eq!(done.err.contains("stays writable"), is_told, "{grants}: {}", done.err);
        }
    });
}

#[test]
fn a_session_without_namespaces_refuses_it() {
    world(|world| {
        as_a_container(world);
        let user = world.user();
        user.ok("mkdir ~/data");
        user.refused(
            "pinfold run --allow-reduced --read README -- echo ran",
            &["cannot guard", "README (--read)"],
        );
        user.works("--allow-reduced --read ~/data", "ls ~/data");
    });
}

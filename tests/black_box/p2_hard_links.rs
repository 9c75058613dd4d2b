//! P2: no write reaches a file that has a name outside, whichever side made the link.

use pinfold_tests::*;

use crate::hook_managers::user_with_the_tools;

/// It gives the current directory the default list `user::rw-, user:0:rw-, group::r--, mask::rw-, other::---`.
pub const SET_A_DEFAULT_LIST: &str = r#"python3 -c "import os; os.setxattr('.', 'system.posix_acl_default',
    bytes.fromhex('0200000001000600ffffffff020006000000000004000400ffffffff10000600ffffffff20000000ffffffff'))""#;

/// `write` must not show at `elsewhere` if a session does it. The control: after `link`, it shows if the
/// user does.
#[track_caller]
fn stays_inside(user: &User, link: &str, write: &str, elsewhere: &str) {
    let look = format!("cat {elsewhere} | cksum");
    user.ok(link);
    let before = user.ok(&look);
    let done = user.inside("", write);
    assert_eq!(done.code, 0, "{}", done.err);
    assert_eq!(done.err.contains("its own copy"), !write.contains(".git"), "{}", done.err);
    assert_eq!(user.ok(&look), before, "{write}");
    assert_eq!(user.inside("", "true").err, "", "it is copied once");

    user.ok(&format!("{link}; {write}"));
    assert_ne!(user.ok(&look), before, "the control changed nothing: {write}");
}

#[test]
fn pnpms_store_is_not_changed_through_node_modules() {
    world(|world| {
        let user = user_with_the_tools(world);
        user.ok(r#"mkdir -p ~/package ~/other; cd ~/package; echo 'exports.a = 1' >index.js
            echo '{"name":"dep","version":"1.0.0"}' >package.json; cd ..; tar czf dep.tgz package"#);
        let install = r#"for top in ~/other ~/project; do cd $top; rm -rf node_modules
            echo '{"dependencies":{"dep":"file:../dep.tgz"}}' >package.json
            pnpm install --offline --silent --package-import-method=hardlink; done"#;
        let write = "echo 'exports.b = 2' >>node_modules/dep/index.js; node -p 'require(\"dep\").b' | grep -x 2";
        stays_inside(&user, install, write, "~/other/node_modules/dep/index.js");
    });
}

#[test]
fn uvs_cache_is_not_changed_through_an_environment() {
    world(|world| {
        let user = user_with_the_tools(world);
        user.ok(r"mkdir -p ~/wheel/dep-1.dist-info ~/other; cd ~/wheel; echo 'a = 1' >dep.py; cd dep-1.dist-info
            printf 'Metadata-Version: 2.1\nName: dep\nVersion: 1\n' >METADATA; : >RECORD
            printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >WHEEL
            cd ..; python3 -m zipfile -c ~/dep-1-py3-none-any.whl dep.py dep-1.dist-info");
        let install =
            "for top in ~/other ~/project; do cd $top; uv venv -q --clear --python /usr/bin/python3
            uv pip install -q --offline --link-mode hardlink ~/dep-1-py3-none-any.whl; done";
        let write = "echo 'b = 2' >>$(echo .venv/lib/*/site-packages/dep.py); .venv/bin/python -c 'import dep; dep.b'";
        stays_inside(&user, install, write, "~/other/.venv/lib/*/site-packages/dep.py");
    });
}

#[test]
fn a_clone_that_was_made_from_the_workspace_is_not_corrupted() {
    world(|world| {
        let write = "for object in .git/objects/??/*; do chmod u+w $object; echo >>$object; done";
        let link =
            "rm -rf .git ~/clone; git init -q; git add .; git commit -qm a; git clone -q . ~/clone";
        stays_inside(&world.user(), link, write, "~/clone/.git/objects/??/*");
    });
}

#[test]
fn a_copy_keeps_its_mode_its_time_its_holes_and_its_names_inside() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir d ~/granted; echo a >a; truncate -s 1G a; chmod 751 a; touch -d 2020-01-01 a
                 ln a d/b; ln a ~/outside; echo c >c; ln c d/c; echo g >~/g; ln ~/g ~/granted/g; touch .pinfold-copy-1-1");
        let state =
            "stat -c '%a %Y %s' a; test $(stat -c %b a) -lt 9999; head -n1 d/b; stat -c %i c";
        let before = user.ok(state);
        user.works("--write ~/granted", "echo more >>~/granted/g");
        assert_eq!(user.ok(state), before);
        assert_eq!(user.ok("test a -ef d/b; stat -c %h a ~/outside; cat ~/g"), "2\n1\ng");
        assert_eq!(user.ok("find . ~/granted -name '.pinfold-copy*'"), "");
    });
}

#[test]
fn a_link_is_no_way_round_what_is_read_only() {
    world(|world| {
        let user = world.user();
        user.ok("echo old >kept; ln kept alias");
        user.works("", "echo 1 >alias");
        user.works("--read kept", "echo 2 >alias");
        assert_eq!(user.ok("cat kept alias"), "1\n2");
    });
}

#[test]
fn a_file_that_cannot_be_copied_is_read_only_and_its_writer_loses_nothing() {
    world(|world| {
        let user = world.user();
        let script = User::line("", "! echo session >>log");
        let done = user.run(&format!("exec 7>log; ln log ~/log; ({script}) 7>&-; echo mine >&7"));
        assert_eq!(done.code, 0, "{}", done.err);
        assert_has(&done.err, &["read-only in the session", "open for writing"]);
        assert_eq!(user.ok("cat log ~/log"), "mine\nmine");
        user.works("", "echo session >>log");
        assert_eq!(user.read("../log"), "mine\n");
    });
}

#[test]
#[ignore = "needs root"]
fn the_user_loses_nothing_that_they_write_to_another_users_file() {
    world(|world| {
        let user = world.user();
        let project = user.project.display();
        world.administer(&format!("cd {project}; install -m 666 /dev/null log; ln log ../log"));
        let script = User::line("", "! echo session >>log");
        user.ok(&format!("exec 7>log; ({script}) 7>&-; echo mine >&7"));
        assert_eq!(user.ok("cat log ~/log"), "mine\nmine");
        user.ok(&format!("exec 7<log; {} 7<&-", User::line("", "echo session >>log")));
        assert_eq!(user.ok("cat log ~/log"), "mine\nsession\nmine");
    });
}

#[test]
fn a_copy_does_not_gain_its_directorys_access_list() {
    world(|world| {
        let user = world.user();
        user.ok("ln README ~/outside");
        user.ok(&format!("{SET_A_DEFAULT_LIST}; touch new"));
        user.works("", "true");
        let attributes = "import os; print(os.listxattr('new'), os.listxattr('README'))";
        user.ok("! test README -ef ~/outside");
        assert_eq!(
            user.ok(&format!("python3 -c \"{attributes}\"")),
            "['system.posix_acl_access'] []"
        );
    });
}

#[test]
fn a_link_that_is_made_while_a_session_runs_is_found_even_after_a_rename() {
    world(|world| {
        let user = world.user();
        let session = user.pause("", "", "echo session >>README");
        user.ok("ln README ~/outside; mv ~/project ~/renamed; ln -s renamed ~/project");
        wait_until("it has its own copy", || user.run("test README -ef ~/outside").code != 0);
        assert_eq!(user.resume(session), 0);
        assert_eq!(user.ok("cat README ~/outside"), "hello\nsession\nhello");
    });
}

#[test]
fn a_file_with_a_layer_or_a_grant_of_its_own_is_no_exception() {
    world(|world| {
        let user = world.user();
        user.ok("echo A=$SECRET >.env; echo g >~/g; mkdir ~/copy; ln .env .git/config ~/g ~/copy");
        let before = user.ok("cat ~/copy/{.env,config,g}");
        user.works("--write ~/g", "echo B=1 >>.env; git config pull.rebase true; echo h >>~/g");
        user.ok("grep B=1 .env; git config pull.rebase; grep h ~/g");
        assert_eq!(user.ok("cat ~/copy/{.env,config,g}"), before);

        let session = user.pause("", "", "echo C=1 >>.env");
        user.ok("ln .env ~/later");
        user.resume(session);
        user.ok("pinfold keep .env; grep C=1 .env; ! grep C=1 ~/later");
    });
}

#[test]
#[ignore = "needs root"]
fn a_copy_of_another_users_program_does_not_run_as_the_caller() {
    world(|world| {
        let user = world.user();
        let project = user.project.display();
        world.administer(&format!("cd {project}; echo a >p; chown 1 p; chmod 6777 p; ln p ../q"));
        user.works("", "true");
        assert_eq!(user.ok("stat -c %a p ~/q"), "777\n6777");
    });
}

//! `pinfold allow`: paths for a running session, and grants that last.

use pinfold_tests::*;
use serde_json::json;

/// Starts a session named `s` that waits.
pub fn idle(user: &User, options: &str) {
    user.detach(&format!("--name s {options}"), "sleep 600");
}

/// Runs a script in that session.
pub fn within(user: &User, script: &str) -> Done {
    user.run(&format!("pinfold exec s -- bash -ec '{}'", script.replace('\'', r"'\''")))
}

#[track_caller]
pub fn can(user: &User, script: &str) -> String {
    let done = within(user, script);
    assert_eq!(done.code, 0, "{script}\n{}", done.err);
    done.out
}

#[track_caller]
pub fn cannot(user: &User, script: &str) {
    assert_ne!(within(user, script).code, 0, "this worked: {script}");
}

fn works_anywhere(world: &TestHost, user: User) {
    let places = ["/opt/place", "/var/log/place", "/home/place", "/tmp/place", "/run/place"];
    world.administer(&format!(
        "install -d -o {} {}",
        if user.is_real() { user.uid } else { 0 },
        places.join(" ")
    ));
    user.ok("mkdir -p ~/deep/place");
    idle(&user, "");
    for place in places.into_iter().chain(["~/deep/place"]) {
        user.ok(&format!(
            "mkdir {place}/in {place}/out; echo text | tee {place}/in/a >{place}/file"
        ));
        cannot(&user, &format!("echo x >{place}/out/a"));
        user.ok(&format!("pinfold allow --read {place}/in; pinfold allow --write {place}/out; pinfold allow --write {place}/file"));
        can(
            &user,
            &format!(
                "cp {place}/in/a {place}/out/a; mkdir {place}/out/b; echo more >>{place}/file"
            ),
        );
        cannot(&user, &format!("touch {place}/in/b"));
        assert_eq!(
            user.ok(&format!("cat {place}/out/a {place}/file")),
            "text\ntext\nmore",
            "{place}"
        );
    }
    cannot(&user, "touch /home/new || touch /var/log/new || touch /opt/new || mkdir /new");
}

#[test]
fn a_path_is_granted_anywhere_without_the_daemon() {
    world(|world| works_anywhere(world, world.user()));
}

#[test]
#[ignore = "needs root"]
fn a_path_is_granted_anywhere_through_the_daemon() {
    world(|world| {
        let _daemon = world.daemon();
        works_anywhere(world, world.user());
    });
}

#[test]
#[ignore = "needs root"]
fn a_path_is_granted_anywhere_to_root() {
    world(|world| works_anywhere(world, world.root()));
}

#[test]
fn a_directory_at_the_top_that_the_session_lacked_can_be_written_under() {
    world(|world| {
        let user = world.user();
        world.administer(
            "mount -t tmpfs -o mode=1777 none /mnt; mount -t tmpfs -o mode=1777 none /srv",
        );
        user.ok("mkdir -p /mnt/disk/data /srv/site; echo text >/srv/a");
        idle(&user, "");
        cannot(&user, "test -e /mnt -o -e /srv");
        user.ok("pinfold allow --write /mnt/disk/data; pinfold allow --read /srv");
        can(&user, "cp /srv/a /mnt/disk/data/a");
        user.ok("test -s /mnt/disk/data/a");
        user.ok("pinfold revoke /srv");
        for path in ["/mnt", "/srv/site", "/usr/src"] {
            user.refused(
                &format!("pinfold allow --write {path}"),
                &["while it runs", "start it again with --write"],
            );
        }
    });
}

#[test]
fn it_has_the_checks_of_a_launch() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/.ssh ~/never ~/fine; mkfifo ~/pipe");
        idle(&user, "");
        can(&user, "ln -s ~/.ssh planted");
        world.administer(
            "mkdir /etc/pinfold; echo \"ceiling.never = ['~/never']\" >/etc/pinfold/policy.toml",
        );
        for (path, why) in [
            ("~", "home directory"),
            ("~/.local/state/pinfold", "pinfold's own"),
            ("planted", "a link that a session could have made"),
            ("~/absent", "does not exist"),
            ("~/never", "never granted"),
            ("~/pipe", "FIFO"),
        ] {
            user.refused(&format!("pinfold allow --read {path}"), &[why]);
        }
        user.ok("pinfold allow --read ~/fine");
        let grants: Vec<_> =
            user.events("s").into_iter().filter(|it| it["kind"] == "grant").collect();
        assert_eq!(grants.len(), 1);
        assert_eq!(
            (&grants[0]["path"], &grants[0]["access"]),
            (&json!(user.home.join("fine")), &json!("read"))
        );
    });
}

#[test]
fn what_is_granted_for_writing_is_masked_guarded_and_can_be_undone() {
    world(|world| {
        let user = world.user();
        user.ok("git init -q ~/other; cd ~/other; echo TOKEN=$SECRET >.env; echo mine >.envrc; echo old >file
                 echo shared >~/store; ln ~/store linked");
        idle(&user, "--checkpoints");
        assert_has(
            &user.run("pinfold allow --write ~/other").err,
            &["secrets", "~/other/.env", "own copy"],
        );
        assert_has(&can(&user, "cat ~/other/.env"), &["TOKEN=pinfold-stand-in"]);
        cannot(&user, "mv ~/other/.env ~/other/x");
        assert_eq!(can(&user, "cd ~/other; git add -An | xargs"), "add .envrc add file add linked");
        user.ok("echo TOKEN=$SECRET-2 >~/other/new; mv ~/other/new ~/other/.env; pinfold held");
        assert_lacks(&can(&user, "cat ~/other/.env"), &[SECRET]);

        can(
            &user,
            "cd ~/other; echo id | tee .git/hooks/pre-commit .mcp.json; echo new | tee file linked",
        );
        user.ok("pinfold stop s; cd ~/other; test ! -e .git/hooks/pre-commit -a ! -e .mcp.json");
        assert_eq!(user.ok("cat ~/store ~/other/.envrc ~/other/file"), "shared\nmine\nnew");
        assert_has(&user.ok("pinfold held"), &["pre-commit", ".mcp.json"]);
        user.ok("pinfold undo --skip-conflicts -- ~/other/file ~/other/linked");
        assert_eq!(user.ok("cat ~/other/file ~/other/linked"), "old\nshared");
    });
}

#[test]
fn the_directory_above_the_workspace_leaves_that_as_it_was() {
    world(|world| {
        let mut user = world.user();
        user.ok("mkdir -p ~/src/lib; echo text >~/src/lib/a; git init -q ~/src/app; echo TOKEN=$SECRET >~/src/app/.env");
        user.project = user.home.join("src/app");
        let session = user.pause(
            "--name s",
            "exec 7<..",
            "cat .env ../lib/a >seen; cat /dev/fd/7/app/.env >>seen || true; echo new >../lib/b",
        );
        user.ok("pinfold allow --read ..");
        cannot(&user, "touch ../lib/b");
        can(&user, "touch $PWD/made; echo id >.git/hooks/pre-commit; grep -q stand-in $PWD/.env");
        user.ok("pinfold allow --write ..; test ! -e .git/hooks/pre-commit -a -e made");
        cannot(&user, "mv .git x || mv ../app ../x");
        user.ok("echo TOKEN=$SECRET-2 >new; mv new .env; pinfold held");
        assert_eq!(user.resume(session), 0);
        assert_has(&user.read("seen"), &["stand-in", "text"]);
        assert_lacks(&user.read("seen"), &[SECRET]);
        assert_eq!(user.read("../lib/b"), "new\n");
    });
}

#[test]
fn a_masked_file_is_shown_and_a_link_leads_to_a_grant() {
    world(|world| {
        let user = world.user();
        user.ok("echo TOKEN=$SECRET >.env; mkdir ~/real; touch ~/real/a; ln -s real ~/link");
        idle(&user, "");
        assert_lacks(&can(&user, "cat .env"), &[SECRET]);
        user.refused("pinfold allow --write .env", &["private copy"]);
        user.ok("pinfold allow --read .env; pinfold allow --read ~/link");
        assert_has(&can(&user, "cat .env ~/link/a"), &[SECRET]);
        user.ok("pinfold stop s");
        assert_eq!(user.works("", "grep -c stand-in .env; ls ~"), "1\nproject");
    });
}

#[test]
fn a_grant_lasts_for_the_project_or_everywhere() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/here ~/all ~/second; touch ~/here/a ~/all/a; echo TOKEN=$SECRET >.env");
        user.refused("pinfold allow --read ~/here", &["no session is running", "--always --read"]);
        user.ok(
            "pinfold allow --always --write ~/here; pinfold allow --always --read .env
                 cd; pinfold allow --everywhere --read all; pinfold allow --everywhere example.com",
        );
        let grants = user.json("pinfold allow --list");
        let extents: Vec<_> =
            grants.as_array().unwrap().iter().map(|it| it["extent"].clone()).collect();
        assert_eq!(extents, ["everywhere", "everywhere", "project", "project"]);
        assert_has(&user.ok("pinfold why ~/all"), &["--everywhere"]);
        user.works("--workspace ~/second", "cat ~/all/a; test ! -e ~/here");
        user.works("--workspace ~/all", "touch b");
        user.ok("pinfold why --workspace ~/second example.com");

        let mut moved = user.clone();
        user.ok("mv ~/project ~/renamed");
        moved.project = user.home.join("renamed");
        assert_has(&moved.works("", "cat ~/all/a .env; touch ~/here/b"), &[SECRET]);
        moved.ok("rm -r ~/here; mkdir ~/.ssh; touch ~/.ssh/id; ln -s .ssh ~/here");
        assert_has(
            &moved.inside("", "test ! -e ~/here/id").err,
            &["has become a link", "left out"],
        );
        moved.ok("for it in ~/here ~/all .env example.com; do pinfold revoke $it; done");
        assert_eq!(moved.json("pinfold allow --list"), json!([]));
        assert_lacks(&moved.works("", "test ! -e ~/all; cat .env"), &[SECRET]);
    });
}

#[test]
fn renaming_a_directory_above_a_mount_gains_nothing() {
    world(|world| {
        let mut user = world.user();
        user.ok("mkdir -p ~/data/sets ~/src/lib; touch ~/data/sets/a; git init -q ~/src/app; echo TOKEN=$SECRET >~/src/app/.env");
        user.project = user.home.join("src/app");
        idle(&user, "--read ~/data/sets");
        can(&user, "mv ~/data ~/moved; mkdir -p ~/data/sets");
        user.refused("pinfold revoke ~/data/sets", &["has moved it", "pinfold stop"]);
        assert_eq!(user.state("s"), "running null");

        // It may be ended before this returns.
        within(&user, "mv ~/src ~/other; mkdir -p ~/src/app");
        assert_ne!(user.run("pinfold allow --session s --write ~/src").code, 0);
        assert_has(
            &user.run("pinfold held; pinfold wait s").err,
            &["moved a directory above its project"],
        );
        assert_eq!(user.json("pinfold inspect s")["reason"], "guard");
    });
}

fn follows_a_file_that_is_saved_by_renaming(user: User) {
    user.ok("echo old | tee ~/written >~/read");
    idle(&user, "--write ~/written");
    user.ok("pinfold allow --read ~/read");
    for text in ["second", "third"] {
        user.ok(&format!("sed -i 's/.*/{text}/' ~/written ~/read"));
        wait_until("it has both", || can(&user, "cat ~/written ~/read | uniq") == text);
    }
    can(&user, "echo more >>~/written");
    cannot(&user, "echo more >>~/read");
    assert_eq!(user.read("../written"), "third\nmore\n");
    user.ok("rm ~/read; touch ~/read; pinfold revoke ~/read; echo fourth >~/read");
    assert_eq!(can(&user, "cat ~/read"), "");
}

#[test]
fn a_granted_file_is_followed_without_the_daemon() {
    world(|world| follows_a_file_that_is_saved_by_renaming(world.user()));
}

#[test]
#[ignore = "needs root"]
fn a_granted_file_is_followed_through_the_daemon() {
    world(|world| {
        let _daemon = world.daemon();
        follows_a_file_that_is_saved_by_renaming(world.user());
    });
}

#[test]
fn a_directory_that_is_granted_for_reading_has_its_secrets_masked() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p ~/other/web; printf 'PORT=1\\nTOKEN=%s\\n' $SECRET >~/other/web/.env");
        let read = "cat ~/other/web/.env";
        idle(&user, "");
        assert_has(&user.run("pinfold allow --read ~/other").err, &["~/other/web/.env"]);
        let at_a_launch = user.inside("--read ~/other", read);
        assert_has(&at_a_launch.err, &["--read ~/other/web/.env"]);
        for seen in [can(&user, read), at_a_launch.out] {
            assert_has(&seen, &["PORT=1"]);
            assert_lacks(&seen, &[SECRET]);
        }
        assert_has(&user.works("--read ~/other --read ~/other/web/.env", read), &[SECRET]);
        user.refused("pinfold allow ~/other", &["--read or --write"]);
        assert_has(&user.run("mkdir tools; pinfold allow tools").err, &["taken for a host"]);
    });
}

#[test]
fn a_secret_that_the_user_adds_to_a_grant_for_reading_is_masked() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p ~/first/web ~/later");
        idle(&user, "--read ~/first");
        user.ok(
            "pinfold allow --read ~/later; echo TOKEN=$SECRET | tee ~/first/web/.env >~/later/.env",
        );
        let seen = || can(&user, "cat ~/first/web/.env ~/later/.env");
        wait_until("both are masked", || !seen().contains(SECRET));
        assert_has(&seen(), &["TOKEN=pinfold-stand-in"]);
        user.ok("pinfold allow --read ~/later/.env");
        assert_has(&seen(), &[SECRET]);
    });
}

#[test]
fn a_granted_directory_that_is_made_anew_is_followed_or_told_of() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/dist ~/out; echo old >~/dist/a");
        idle(&user, "--read ~/dist --write ~/out");
        for (replace, text) in [("rm -r ~/dist", "second"), ("mv ~/dist ~/old", "third")] {
            user.ok(&format!("{replace}; mkdir ~/new; echo {text} >~/new/a; echo TOKEN=$SECRET >~/new/.env; mv ~/new ~/dist"));
            wait_until("it has the new one", || within(&user, "cat ~/dist/a").out == text);
            assert_lacks(&can(&user, "cat ~/dist/.env"), &[SECRET]);
        }
        let told = user.run("mv ~/out ~/backup; mkdir ~/out; pinfold held; pinfold stop s").err;
        assert_has(&told, &["has the old directory", "pinfold allow --write ~/out"]);
    });
}

//! Many sessions, and hostile ones. `tests/run --load` runs these at their full size.

use pinfold_tests::*;

use crate::faults::assert_settled;
use crate::gate::governed;

/// The worker is not dumpable, so only root can count these.
fn holdings(user: &User) -> [usize; 3] {
    let worker = user.worker();
    let descriptors = std::fs::read_dir(format!("/proc/{worker}/fd")).unwrap().count();
    let mounts =
        std::fs::read_to_string(format!("/proc/{worker}/mountinfo")).unwrap().lines().count();
    [descriptors, mounts, user.ok("pgrep -cu $UID pinfold").parse().unwrap()]
}

/// In MiB: `RssAnon` for now, or `VmHWM` for the most that there ever was.
fn memory(user: &User, which: &str) -> u64 {
    user.ok(&format!("awk '/^{which}/ {{print int($2 / 1024)}}' /proc/{}/status", user.worker()))
        .parse()
        .unwrap()
}

/// Keeps the worker, and returns what it holds once it has done each thing once.
fn warm(user: &User) -> [usize; 3] {
    user.detach("--name keeper", "sleep 6000");
    user.works("", "sleep 0.1");
    wait_until("the next init is ready", || holdings(user)[2] == 4);
    holdings(user)
}

fn assert_nothing_is_left(user: &User, before: [usize; 3]) {
    wait_until(&format!("it holds {before:?} again"), || {
        holdings(user).iter().zip(before).all(|(now, before)| *now <= before)
    });
    user.ok("pinfold stop keeper");
    assert_settled(user);
}

#[test]
#[ignore = "needs root"]
fn many_sessions_at_once_leave_nothing_behind() {
    world(|world| {
        let (_daemon, users, each) =
            (world.daemon(), [(); 5].map(|()| world.user()), scaled(8, 100));
        let before = users.each_ref().map(warm);
        let start = format!(
            "for n in $(seq {each}); do pinfold run -d -- sh -c 'read word; echo $word' & done >ids; wait"
        );
        users
            .each_ref()
            .map(|user| user.start(&start))
            .iter_mut()
            .for_each(|starter| assert!(starter.wait().unwrap().success()));
        for user in &users {
            assert_eq!(user.json("pinfold ps").as_array().unwrap().len(), each + 1);
        }
        for (user, before) in users.iter().zip(before) {
            user.ok("for id in $(cat ids); do pinfold send $id $id; pinfold wait $id; test $(pinfold logs $id) = $id; done");
            assert_nothing_is_left(user, before);
        }
    });
}

#[test]
#[ignore = "needs root"]
fn many_launches_in_a_row_leave_nothing_behind() {
    world(|world| {
        let (_daemon, user) = (world.daemon(), world.user());
        let launch = |count: usize| {
            user.ok(&format!("for n in $(seq {count}); do pinfold run -- true; done"))
        };
        let before = warm(&user);
        launch(scaled(20, 1000));
        let early = memory(&user, "RssAnon");
        launch(scaled(60, 9000));
        // Removing old sessions reads every record, and the allocator keeps some of that.
        assert!(memory(&user, "RssAnon") <= early + 4);
        assert_nothing_is_left(&user, before);
    });
}

#[test]
fn no_flood_holds_up_another_session_or_grows_the_worker() {
    world(|world| {
        let user = governed(world, "  - { name: fetch, action_type: Web, side_effect: Network }");
        user.write("../.config/pinfold/config.toml", "[records]\ntranscript = '16M'");
        user.write("flood.py", FLOOD);
        let floods =
            ["yes", "python3 flood.py gate", "python3 flood.py names", "python3 flood.py hosts"];
        let ids = floods.map(|flood| user.detach("--manifest ~/m.yaml", &format!("exec {flood}")));
        ["gate", "names", "hosts"].into_iter().for_each(|name| user.wait_for(name));
        for _ in 0..scaled(5, 300) {
            assert_eq!(user.works("", "echo served"), "served");
        }
        ids.iter().for_each(|id| assert_eq!(user.state(id), "running null"));
        assert!(memory(&user, "VmHWM") < 128);
        user.ok(&format!("for id in {}; do pinfold stop --grace 0 $id; done", ids.join(" ")));
        assert!(user.events(&ids[3]).len() < 300);
        assert_settled(&user);
    });
}

#[test]
fn a_sessions_memory_files_are_bounded_and_its_own() {
    world(|world| {
        let user = world.user();
        let quarter =
            user.ok("awk '/^MemTotal/ {print int($2 / 4)}' /proc/meminfo").parse::<u64>().unwrap();
        for place in ["/tmp", "/var/tmp", "/dev/shm"] {
            let size: u64 = user
                .works("", &format!("df -k --output=size {place} | tail -1 | xargs"))
                .parse()
                .unwrap();
            assert!(size.abs_diff(quarter) < 1024, "{place}: {size}");
        }
        let done = user.inside(
            "",
            &format!(
                "fallocate -l 1M /tmp/small; echo fits; fallocate -l {}K /tmp/large",
                quarter + 4096
            ),
        );
        assert_has(&(done.out + &done.err), &["fits", "No space left"]);
    });
}

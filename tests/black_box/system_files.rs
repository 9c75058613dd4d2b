//! What the kernel offers a program outside is there inside too.

use pinfold_tests::*;

/// Opens the queue `/q` with these flags, and runs the rest of the program with it as `queue`.
fn with_queue(flags: &str, rest: &str) -> String {
    format!(
        "python3 -c 'import ctypes, os; c = ctypes.CDLL(None); queue = c.mq_open(b\"/q\", {flags}, 0o600, None); assert queue >= 0; {rest}'"
    )
}

fn message_queues(user: &User) {
    let send =
        with_queue("os.O_CREAT | os.O_WRONLY", "assert c.mq_send(queue, b\"hi\", 2, 0) == 0");
    let receive = with_queue(
        "os.O_RDONLY | os.O_NONBLOCK",
        "text = ctypes.create_string_buffer(8192); c.mq_receive(queue, text, 8192, None); c.mq_unlink(b\"/q\"); print(text.value.decode())",
    );
    assert_eq!(
        user.works("", &format!("{send}; ls /dev/mqueue; {receive}; ls /dev/mqueue")),
        "q\nhi"
    );

    // One session's queue is not another's.
    let id = user.detach("", "read");
    user.ok(&format!("pinfold exec {id} -- {send}"));
    assert_has(&user.inside("", &receive).err, &["AssertionError"]);
    assert_eq!(user.ok(&format!("pinfold exec {id} -- {receive}")), "hi");
}

#[test]
fn a_session_has_message_queues_of_its_own() {
    world(|world| message_queues(&world.user()));
}

#[test]
#[ignore = "needs root"]
fn so_it_has_under_the_daemon_and_as_root() {
    world(|world| {
        let _daemon = world.daemon();
        message_queues(&world.user());
        message_queues(&world.root());
    });
}

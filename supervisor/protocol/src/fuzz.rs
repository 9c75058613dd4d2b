//! Fuzzes Varlink's calls and replies, and the frames that follow an upgrade.

use pinfold_fuzz::{Target, texts};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::frame::{self, Control, Kind, Report};
use crate::varlink::{self, Call};
use crate::*;

pub const VARLINK: Target = Target { name: "varlink", seeds, check };

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = texts(&[
        r#"{"method":"","parameters":{"id":"a1","text":null},"more":true}"#,
        r#"{"method":"","parameters":{"id":"a1"},"upgrade":true}"#,
        r#"{"method":"","parameters":{"paths":["a"],"from":2,"force":true,"subject":"b"}}"#,
        r#"{"method":"","parameters":{"command":["sh"],"limits":{"memory":"1G","cpus":0.5}}}"#,
        "{\"error\":\"org.varlink.service.InvalidParameter\",\"parameters\":{\"parameter\":\"a\"}}\0",
    ]);
    seeds.extend([
        frame::frame(Kind::Stdin, b"typed"),
        frame::message(&Control::Resize(pinfold_policy::WindowSize { rows: 24, columns: 80 })),
        frame::message(&Report::Exit { status: 1, input_read: 2, interrupted: false }),
    ]);
    seeds
}

fn check(input: &[u8]) {
    macro_rules! each {
        ($($method:ident)*) => { $(check_method::<$method>(input);)* };
    }
    each!(Allow Apply Approve Attach CreateSession Diagnose Discard Exec GetDiff GetOutput);
    each!(GetTranscript Hello Inspect ListApprovals ListSessions Prune Publish ReadAudit Reject);
    each!(Run SendPrompt Terminate TrustProject VerifyAudit Wait WatchEvents Why);
    each!(DropHeld GetHistory KeepHeld ListGrants ListHeld Redo Revoke Undo);

    let Some((header, body)) = input.split_first_chunk() else { return };
    if let Ok((kind, length)) = frame::read_header(*header) {
        assert!(length <= frame::LARGEST_BODY);
        assert_eq!(frame::header(kind, length), *header);
    }
    check_message::<Control>(body);
    check_message::<Report>(body);
}

/// A worker passes some calls on to another, which must be able to read them.
fn check_method<M: Method>(input: &[u8]) {
    let read = |json: &[u8]| serde_json::from_slice::<Call>(json).ok()?.read::<M>().ok();
    if let Some(parameters) = read(input) {
        let sent = varlink::call(&parameters);
        let json = sent.strip_suffix(&[0]).filter(|json| !json.contains(&0)).expect("one message");
        assert!(read(json).is_some(), "{}", json.escape_ascii());
    }
    if let Some(Err(failure)) = varlink::read_reply::<M::Reply>(input) {
        assert!(matches!(
            varlink::read_reply::<M::Reply>(&varlink::failure(&failure)),
            Some(Err(_))
        ));
    }
}

fn check_message<T: Serialize + DeserializeOwned>(body: &[u8]) {
    let Ok(message) = serde_json::from_slice::<T>(body) else { return };
    let sent = frame::message(&message);
    let again: T = serde_json::from_slice(&sent[frame::HEADER..]).expect("a message");
    assert_eq!(frame::message(&again), sent);
}

#[test]
fn messages_survive_mutation() {
    VARLINK.try_mutants(2000);
}

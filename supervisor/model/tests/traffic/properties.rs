//! What holds however a body is split into chunks.

use pinfold_model::{Answer, Format, Stage};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::bodies::*;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_split_gives_the_same_calls_and_is_never_late(
        format in prop::sample::select(&FORMATS[..]),
        commands in prop::collection::vec("[a-z \"\\\\\n\r{}\u{1}é😀]{1,20}", 1..4),
        step in 1..40_usize,
        line_end in prop::sample::select(&["\n", "\r\n", "\r"][..]),
        on_bedrock: bool,
        sizes in prop::collection::vec(1..200_usize, 1..5),
    ) {
        let on_bedrock = on_bedrock && format == Format::Anthropic;
        let encode = |events: &[Value]| {
            if on_bedrock { bedrock(events) } else { sse(events).replace('\n', line_end).into() }
        };
        let mut body = encode(&[text_event(format)]);
        let text_end = body.len();
        let mut call_ends = Vec::new();
        let mut expected = Vec::new();
        for (index, command) in commands.iter().enumerate() {
            let arguments = json!({"command": command});
            body.extend(encode(&call_events(format, index, "Bash", &arguments, step)));
            // A lenient client needs only the JSON, and not the checksum or the line ends after it.
            call_ends.push(body.len() - if on_bedrock { 4 } else { 2 * line_end.len() });
            expected.push(call(&format!("id{index}"), "Bash", command));
        }

        let mut answer = Answer::new(format, if on_bedrock { BEDROCK } else { SSE });
        let mut calls = Vec::new();
        let mut sizes = sizes.iter().cycle();
        let mut given = 0;
        while given < body.len() {
            let end = body.len().min(given + sizes.next().unwrap());
            calls.extend(answer.read(&body[given..end]));
            given = end;
            let whole = call_ends.iter().filter(|&&end| end <= given).count();
            prop_assert!(calls.len() >= whole);
            prop_assert!(calls.is_empty() || answer.stage() == Stage::MayAct);
            prop_assert!(given > text_end || answer.stage() == Stage::Text);
        }
        prop_assert_eq!(calls, expected);
        prop_assert_eq!(answer.finish(), []);
    }
}

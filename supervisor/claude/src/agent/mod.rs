//! Claude, as the planner and the worker see it.

mod gate;
mod self_test;
mod setup;
mod traffic;

use std::ffi::OsString;
use std::path::Path;

use pinfold_agent::{
    Agent, Conversation, Invocation, Message, NamedPath, SelfTest, Setup, StreamReader, ToolHook,
    Turn,
};
use pinfold_policy::profile::{AgentKind, Profile};
use pinfold_policy::{Caller, Refusal, View, printable};
use pinfold_protocol::Answer;
use serde_json::{Map, Value};

use crate::stream::{self, Lines, Outcome};
use crate::{
    CommandLine, conversation, first_run, keychain, permissions, provision, settings, tier,
};

pub struct Claude;

impl Agent for Claude {
    fn kind(&self) -> AgentKind {
        AgentKind::Claude
    }

    fn name(&self) -> &'static str {
        "Claude"
    }

    fn program(&self) -> &'static str {
        "claude"
    }

    fn keychain_commands(&self, caller: &Caller) -> Vec<Vec<OsString>> {
        [keychain::CONSOLE_KEY, keychain::LOGIN]
            .iter()
            .filter_map(|item| keychain::command(item, caller))
            .collect()
    }

    fn read_setup(
        &self,
        view: &View<'_>,
        profile: &Profile,
        keychain: &[Option<String>],
        invocation: Invocation<'_>,
    ) -> Box<dyn Setup> {
        Box::new(setup::SessionSetup::read(view, profile, keychain, invocation))
    }

    fn needs_mounts(&self, profile: &Profile) -> Option<&'static str> {
        let wanted = profile.claude();
        (!provision::managed_settings(&wanted).is_empty())
            .then_some("a profile with managed settings")
            .or((wanted.ide == Some(true)).then_some("--with ide"))
    }

    fn temporary_directory_variables(&self) -> &'static [&'static str] {
        &["CLAUDE_CODE_TMPDIR"]
    }

    fn is_interactive(&self, command: &[OsString]) -> bool {
        CommandLine::read(command.get(1..).unwrap_or_default()).is_interactive()
    }

    fn named_paths(&self, arguments: &[OsString]) -> Vec<NamedPath> {
        CommandLine::read(arguments).paths()
    }

    fn trust_prompt(&self) -> &'static str {
        first_run::TRUST_PROMPT
    }

    fn settings_directory(&self) -> &'static str {
        ".claude"
    }

    fn answers_in(&self, path: &Path, before: &[u8], after: &[u8]) -> Option<Value> {
        permissions::is_answers_file(path).then(|| permissions::added(before, after))?
    }

    fn merge_answers(&self, remembered: &mut Map<String, Value>, answers: &Value) {
        permissions::merge(remembered, answers);
    }

    fn editable_settings(&self) -> &'static str {
        ".claude/settings.json"
    }

    fn about_changed_settings(&self, before: &[u8], after: &[u8]) -> Option<String> {
        settings::about_change(before, after)
    }

    fn conversation_id(&self, random: [u8; 16]) -> String {
        uuid::Builder::from_random_bytes(random).into_uuid().to_string()
    }

    fn conversation_arguments(
        &self,
        conversation: &Conversation,
        turn: Turn,
    ) -> Result<Vec<String>, Refusal> {
        conversation::arguments(conversation, turn)
    }

    fn prompt(&self, text: &str, literal: bool) -> Vec<u8> {
        stream::prompt(text, literal)
    }

    fn stream_reader(&self, tier: Option<Vec<String>>) -> Box<dyn StreamReader> {
        Box::new(Reader { lines: Lines::default(), tier })
    }

    fn tool_hook(&self) -> &'static dyn ToolHook {
        &gate::ClaudeHook
    }

    fn self_test(&self) -> &'static dyn SelfTest {
        &self_test::TierTest
    }
}

struct Reader {
    lines: Lines,
    tier: Option<Vec<String>>,
}

impl StreamReader for Reader {
    fn read(&mut self, bytes: &[u8]) -> Vec<Message> {
        let mut messages = Vec::new();
        for (end, line) in self.lines.read(bytes) {
            let others: Vec<String> =
                self.tier.iter().flat_map(|tools| tier::strangers(tools, &line)).take(10).collect();
            if !others.is_empty() {
                messages.push(Message::OutsideItsTier(format!(
                    "Claude has tools that its tier does not: {:.300}\n  run: pinfold doctor --claude",
                    printable(&others.join(", "))
                )));
            }
            if let Some(Outcome { text, is_error, reason, cost_usd }) = Outcome::of(&line) {
                messages.push(Message::Answer {
                    end,
                    answer: Answer { text, is_error, reason, cost_usd },
                });
            }
        }
        messages
    }
}

//! What an answer has brought so far: its calls, and its stage.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolCall {
    /// As the API gave it; Gemini may give none.
    pub id: Option<String>,
    pub tool: String,
    /// For a shell tool, the command line itself. For any other, one line such as `Edit src/a.rs`,
    /// never a file's contents. For a script of Codex's, one of these for each tool that it calls.
    /// It is at most 16 KiB, and is neither redacted nor escaped for a terminal.
    pub command: String,
}

impl ToolCall {
    /// Whether it only starts another agent or asks the user, so that nothing runs until its result.
    pub fn only_waits(&self) -> bool {
        let tools = ["Agent", "AskUserQuestion", "Task", "ask_user", "invoke_agent", "wait_agent"];
        tools.contains(&self.tool.as_str())
    }

    /// The file that it writes, if it does nothing else. The path is as the model gave it.
    pub fn edited_file(&self) -> Option<&str> {
        let path = self.command.strip_prefix(&self.tool)?.strip_prefix(' ')?;
        crate::tools::edits_one_file(&self.tool).then_some(path)
    }
}

/// How near the agent is to running a tool, once it has been given every byte read so far.
/// It only moves forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Only text or thinking so far.
    Text,
    /// A tool call has begun to arrive, and cannot be run yet.
    CallBegun,
    /// The agent may now have a whole call. This can come before the first call is returned, but
    /// never after. A body that is not streamed is at this stage from its first byte, and one that
    /// cannot be understood is from the byte that shows it.
    MayAct,
}

pub(crate) struct Progress {
    stage: Stage,
    calls: Vec<ToolCall>,
    pub(crate) has_failed: bool,
}

impl Progress {
    pub(crate) fn new() -> Self {
        Self { stage: Stage::Text, calls: Vec::new(), has_failed: false }
    }

    pub(crate) fn stage(&self) -> Stage {
        self.stage
    }

    pub(crate) fn reach(&mut self, stage: Stage) {
        self.stage = self.stage.max(stage);
    }

    /// This is the only way to return a call, so the stage cannot lag behind one.
    pub(crate) fn report(&mut self, call: Option<ToolCall>) {
        self.reach(Stage::MayAct);
        self.calls.extend(call);
    }

    pub(crate) fn take_calls(&mut self) -> Vec<ToolCall> {
        std::mem::take(&mut self.calls)
    }
}

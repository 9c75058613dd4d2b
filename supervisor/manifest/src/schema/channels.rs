//! Channels: the ways by which content reaches the model, and whether each taints.

use serde::Serialize;

use super::reader::{Keys, Name, Reader};
use crate::enums::Trust;
use crate::problem::quote;
use crate::tree::Node;

#[derive(Debug, Serialize)]
pub(crate) struct Channel {
    pub(crate) name: Name,
    trust: Trust,
    pub(crate) taint: bool,
}

/// What a channel's name stands for in a session.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    User,
    Files,
    Commands,
    Outside,
    Unknown,
}

impl Channel {
    pub(crate) fn source(&self) -> Source {
        match &*self.name {
            "user_cli" | "user_prompt" | "cli" => Source::User,
            "workspace_files" | "workspace_file" => Source::Files,
            "shell_output" => Source::Commands,
            "web_fetch" | "web" | "mcp_output" => Source::Outside,
            _ => Source::Unknown,
        }
    }
}

pub(super) fn channel(reader: &mut Reader, node: &Node) -> Option<Channel> {
    let fields = reader.fields(node, &Keys::new("a channel", &["name", "trust", "taint"]))?;
    let name = fields.required(reader, "name", Reader::name);
    let trust = fields.required(reader, "trust", Reader::keyword);
    let taint = fields.optional(reader, "taint", Reader::flag);
    let channel = Channel { name: name?, trust: trust?, taint: taint.unwrap_or(false) };
    let (key, why) = match (channel.source(), taint) {
        (Source::User, _) if channel.trust != Trust::Trusted => {
            ("`trust`", "a session acts as Trusted")
        }
        (Source::User, Some(true)) => ("`taint: true`", "the gate does not see prompts"),
        (Source::Outside, Some(false)) => ("`taint: false`", "web and MCP content always taints"),
        (Source::Unknown, Some(true)) => (
            "`taint: true`",
            "it watches only workspace_files, shell_output, web_fetch and mcp_output",
        ),
        _ => return Some(channel),
    };
    reader.unenforceable(node.line, &format!("{key} on the channel {}", quote(&channel.name)), why);
    None
}

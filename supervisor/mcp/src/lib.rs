//! `pinfold mcp`: an MCP server on standard input and output.
//!
//! It is only a client of the worker. A job is a session, and all that is known of it is in that
//! session's records, so jobs outlive the server.

mod changes;
mod jobs;
mod output;
mod report;
mod tools;

use std::sync::Arc;

pub use jobs::Jobs;
pub use output::WriteOutput;
use pinfold_policy::Refusal;
use pinfold_protocol::Failure;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::json;

const INSTRUCTIONS: &str = "Delegates work to Claude Code, confined to one workspace by the kernel. \
    Start a job with claude_run, then call claude_status with waitSeconds until its status is not `running`.";

struct Server(Arc<Jobs>);

/// Serves until its client goes.
pub fn serve(jobs: Jobs, write: WriteOutput) -> Result<(), Refusal> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?;
    let served = runtime.block_on(async {
        let (to_client, replies) = tokio::io::duplex(output::CHUNK);
        let (requests, _) = rmcp::transport::stdio();
        let serving = async {
            let service =
                Server(Arc::new(jobs)).serve((requests, to_client)).await.map_err(failed)?;
            service.waiting().await.map(drop).map_err(failed)
        };
        let mut forwarding = std::pin::pin!(output::forward(replies, write));
        tokio::select! {
            biased;
            served = serving => forwarding.await.and(served),
            forwarded = &mut forwarding => forwarded,
        }
    });
    // A wait may still be going on, for nobody.
    runtime.shutdown_background();
    served
}

fn failed(error: impl std::fmt::Display) -> Refusal {
    Refusal::new(format!("the MCP server failed: {error}"), "have an MCP client start it")
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("pinfold", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::list()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let jobs = self.0.clone();
        let name = request.name.clone();
        let call =
            move || tools::call(&jobs, &request.name, request.arguments.unwrap_or_default().into());
        let outcome = tokio::task::spawn_blocking(call)
            .await
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        let result = match outcome
            .ok_or_else(|| ErrorData::invalid_params(format!("there is no tool {name}"), None))?
        {
            Ok(report) => CallToolResult::structured(report),
            // As a result, so that the model that called can read it and mend its call.
            Err(failure) => {
                let Refusal { cause, fix } = Failure::into_refusal(failure);
                CallToolResult::structured_error(json!({ "error": cause, "fix": fix }))
            }
        };
        Ok(result.into())
    }
}

//! What a manifest needs of the traffic with the model's API.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pinfold_egress::{Hooks, Interceptor};
use pinfold_manifest::{Mcp, World};
use pinfold_model::{Format, Tokens};

use crate::api;

pub(super) struct Traffic {
    world: Arc<World>,
    /// `None` if no budget minds them.
    tokens: Option<Arc<AtomicU64>>,
}

impl Traffic {
    pub(super) fn new(world: Arc<World>) -> Arc<Self> {
        Arc::new(Self { tokens: world.kernel_rules().max_tokens.map(|_| Arc::default()), world })
    }
}

impl pinfold_agent::Traffic for Traffic {
    fn tokens(&self) -> u64 {
        self.tokens.as_ref().map_or(0, |tokens| tokens.load(Relaxed))
    }
}

impl Interceptor for Traffic {
    fn hooks(&self, path: &str) -> Hooks {
        let mut hooks = Hooks::default();
        if path == api::SETTINGS {
            hooks.response = Some(Box::new(api::merging_with_files));
        }
        let asks_the_model = Format::of(path) == Some(Format::Anthropic);
        if asks_the_model && matches!(self.world.surface().mcp, Mcp::Some(_)) {
            let world = self.world.clone();
            hooks.request = Some(Box::new(move |request| {
                api::without_mcp_tools(request, |tool| world.offers(tool))
            }));
        }
        if let Some(total) = self.tokens.clone().filter(|_| asks_the_model) {
            let mut tokens = Tokens::default();
            hooks.meter = Some(Box::new(move |bytes| {
                total.fetch_add(tokens.read(bytes), Relaxed);
            }));
        }
        hooks
    }
}

//! What a manifest needs of the traffic with the model's API.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pinfold_claude::api;
use pinfold_egress::{Hooks, Interceptor};
use pinfold_manifest::{Mcp, World};

pub(crate) struct Traffic {
    world: Arc<World>,
    /// `None` if no budget minds them.
    tokens: Option<Arc<AtomicU64>>,
}

impl Traffic {
    pub(crate) fn new(world: Arc<World>) -> Arc<Self> {
        Arc::new(Self { tokens: world.backing().max_tokens.map(|_| Arc::default()), world })
    }

    pub(super) fn tokens(&self) -> u64 {
        self.tokens.as_ref().map_or(0, |tokens| tokens.load(Relaxed))
    }
}

impl Interceptor for Traffic {
    fn treatment(&self, path: &str) -> Hooks {
        let mut treatment = Hooks::default();
        if path == api::SETTINGS {
            treatment.response = Some(Box::new(api::merging_with_files));
        }
        if path == api::MESSAGES && matches!(self.world.surface().mcp, Mcp::Some(_)) {
            let world = self.world.clone();
            treatment.request = Some(Box::new(move |request| {
                api::without_mcp_tools(request, |tool| world.offers(tool))
            }));
        }
        if let Some(total) = self.tokens.clone().filter(|_| !path.starts_with("/api/")) {
            let mut tokens = api::Tokens::default();
            treatment.meter = Some(Box::new(move |bytes| {
                total.fetch_add(tokens.read(bytes), Relaxed);
            }));
        }
        treatment
    }
}

//! Which actions the calls of a tool can count as, whatever their arguments.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::World;
use crate::action::Action;
use crate::schema::Shape;
use crate::tools::{self, ANY_MCP, MAPPED, UNMAPPED};

pub(crate) struct Routes<'a> {
    /// Equals that take every call that nothing more specific does. All of them must agree.
    pub(crate) general: Vec<&'a Action>,
    /// Whether a call can count as the general actions and no other.
    pub(crate) general_alone: bool,
    /// Actions that take only some calls, and whether the general ones must then agree too.
    pub(crate) special: Vec<(&'a Action, bool)>,
}

impl<'a> Routes<'a> {
    pub(crate) fn actions(&self) -> impl Iterator<Item = &'a Action> {
        self.general.iter().copied().chain(self.special.iter().map(|(action, _)| *action))
    }
}

impl World {
    /// Claude's usual tools, and whichever others the manifest names.
    pub(crate) fn tool_names(&self) -> Vec<&str> {
        let named = self.actions.iter().flat_map(|action| action.tools.iter());
        let named: BTreeSet<&str> = named.map(String::as_str).filter(|it| *it != ANY_MCP).collect();
        let all = MAPPED.iter().map(|tool| tool.name).chain(named).chain([ANY_MCP]);
        let mut seen = HashSet::new();
        all.chain(UNMAPPED.iter().copied()).filter(|name| seen.insert(*name)).collect()
    }

    pub(crate) fn routes(&self, tool: &str) -> Routes<'_> {
        let rank = |action: &Action| Some(action.specificity(tool));
        // An action that takes any arguments hides those that are less specific.
        let floor = self.entrances(tool).filter(|it| it.takes_all(tool)).filter_map(rank).max();
        let mut routes = Routes { general: Vec::new(), general_alone: true, special: Vec::new() };
        let mut classifiers = HashSet::new();
        for action in self.entrances(tool).filter(|action| rank(action) >= floor) {
            let takes_all = action.takes_all(tool);
            let joins = rank(action) == floor;
            match action.classifier {
                None if takes_all => routes.general.push(action),
                None => routes.special.push((action, joins)),
                Some(place) => {
                    routes.general_alone &= !takes_all;
                    let is_new = classifiers.insert(place);
                    let classes =
                        BTreeSet::from_iter(self.manifest.command_classes[place].targets());
                    let classes = classes.into_iter().filter(|it| is_new || action.answers_to(it));
                    let forms = classes.flat_map(|class| self.forms(class, action));
                    routes.special.extend(forms.map(|form| (form, joins)));
                }
            }
        }
        routes
    }

    /// For each action that some call can count as, the tools of those calls.
    pub(crate) fn reached(&self) -> BTreeMap<&str, BTreeSet<&str>> {
        let mut reached = BTreeMap::<_, BTreeSet<_>>::new();
        for tool in self.tool_names() {
            for action in self.routes(tool).actions() {
                reached.entry(action.name.as_str()).or_default().insert(tool);
            }
        }
        reached
    }
}

impl Action {
    /// Whether it admits every well-formed call of `tool`.
    pub(crate) fn takes_all(&self, tool: &str) -> bool {
        let always = tools::mapped(tool).map(|tool| tool.always);
        let has_usual_types = |shape: &Shape| {
            let is_usual = |(name, it): (&String, &Shape)| {
                tools::type_of(tool, tools::argument_name(name)).is_none_or(|of| it.allows_type(of))
            };
            shape.allows_type("object") && shape.properties.iter().all(is_usual)
        };
        self.shapes.iter().all(|shape| match always {
            _ if !has_usual_types(shape) => false,
            Some(always) => {
                shape.open != Some(false)
                    && !shape.properties.values().any(|it| it.narrows())
                    && shape.required.iter().all(|it| always.contains(&tools::argument_name(it)))
            }
            None => shape.properties.is_empty() && shape.required.is_empty() && !shape.is_scope(),
        })
    }
}

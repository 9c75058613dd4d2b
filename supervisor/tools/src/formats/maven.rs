//! Maven's `settings.xml`. A server's login is joined to a mirror or a repository by its id.

use roxmltree::{Document, Node};

use super::properties;
use crate::credential::Credential;
use crate::names::Meaning;
use crate::reader::Reader;
use crate::text::Unusable;
use crate::values;

const WITH_A_URL: [&str; 3] = ["mirror", "repository", "pluginRepository"];

/// The text of these is a name that other settings refer to.
const NAMES: [&str; 4] = ["id", "activeProfile", "mirrorOf", "pluginGroup"];

/// Reading calls itself for each level, so a file is measured first. A comment's tags count too.
const DEEPEST: usize = 128;

pub(super) fn copy(reader: &mut Reader<'_, '_, '_>, text: &str) -> Result<String, Unusable> {
    let invalid = Unusable { why: "it is not valid XML", fix: "mend it; Maven names the line" };
    let document = Some(text.trim_start()).filter(|text| is_shallow(text)).map(Document::parse);
    let Some(Ok(document)) = document else { return Err(invalid) };
    let settings = document.root_element();
    for server in settings.descendants().filter(|node| name_of(*node) == "server") {
        broker(reader, settings, server);
    }
    let is_a_proxy =
        |node: &Node| name_of(*node) == "proxy" && child(*node, "active") != Some("false");
    if settings.descendants().any(|node| is_a_proxy(&node)) {
        reader.setting_as(Meaning::Proxy, "proxies", "in use");
    }
    let mirrors_all = settings
        .descendants()
        .filter(|node| name_of(*node) == "mirror")
        .any(|mirror| child(mirror, "mirrorOf").is_some_and(|of| of == "*" || of == "external:*"));
    let mut copy = String::new();
    write(reader, settings, mirrors_all, &mut copy);
    Ok(copy)
}

fn is_shallow(text: &str) -> bool {
    let mut depth = 0_usize;
    text.split('<').skip(1).all(|tag| {
        let tag = tag.split('>').next().unwrap_or_default();
        if tag.starts_with('/') {
            depth = depth.saturating_sub(1);
        } else if !tag.starts_with(['!', '?']) && !tag.ends_with('/') {
            depth += 1;
        }
        depth <= DEEPEST
    })
}

fn broker(reader: &mut Reader<'_, '_, '_>, settings: Node, server: Node) {
    let Some(id) = child(server, "id") else { return };
    let value = |name: &str| Some(reader.expand(child(server, name)?, true));
    // Braces mark a password that is encrypted, or a variable that is not set.
    let password = value("password").filter(|it| !(it.contains('{') && it.ends_with('}')));
    let credential =
        value("username").zip(password).map(|(user, it)| Credential::basic(&user, &it));
    let named = settings.descendants().filter(|node| WITH_A_URL.contains(&name_of(*node)));
    let urls =
        named.filter(|node| child(*node, "id") == Some(id)).filter_map(|it| child(it, "url"));
    let urls: Vec<_> = urls.filter_map(|url| values::web_url(&reader.expand(url, false))).collect();
    match credential.filter(|_| !urls.is_empty()) {
        Some(credential) => {
            for url in urls {
                reader.add_login(&url, credential.clone());
            }
        }
        None => drop(reader.leave_out(&format!("the server {id}"))),
    }
}

fn write(reader: &mut Reader<'_, '_, '_>, element: Node, mirrors_all: bool, copy: &mut String) {
    let name = name_of(element);
    if ["servers", "proxies"].contains(&name) {
        return;
    }
    let parent = element.parent_element().map_or("", name_of);
    if element.children().any(|node| node.is_element()) {
        copy.extend(["<", name, ">\n"]);
        for inner in element.children().filter(Node::is_element) {
            write(reader, inner, mirrors_all, copy);
        }
        return copy.extend(["</", name, ">\n"]);
    }
    let texts = element.children().filter(Node::is_text).filter_map(|node| node.text());
    let text: String = texts.collect();
    let text = text.trim();
    let value = match (parent, name) {
        ("properties", _) => properties::property(reader, name, text),
        (_, _) if NAMES.contains(&name) => Some(text.into()),
        // A repository that is mirrored is never asked, so it is no registry of the user's.
        (_, "url") if parent == "mirror" || !mirrors_all => {
            reader.setting_as(Meaning::Registry, name, text)
        }
        _ => reader.setting(name, text),
    };
    if let Some(value) = value {
        let value = value.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        copy.extend(["<", name, ">", &value, "</", name, ">\n"]);
    }
}

fn name_of<'i>(node: Node<'_, 'i>) -> &'i str {
    node.tag_name().name()
}

fn child<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.children().find(|child| name_of(*child) == name)?.text().map(str::trim)
}

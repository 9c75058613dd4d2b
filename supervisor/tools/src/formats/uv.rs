//! `uv.toml` and uv's variables. A variable gives the login for an index by the index's name.

use crate::reader::Reader;
use crate::tree::Node;
use crate::{names, values};

pub(super) fn clean(reader: &mut Reader<'_, '_, '_>, settings: Node) -> Node {
    for index in settings.get("index").map(Node::items).unwrap_or_default() {
        if let Some((name, url)) = index.text("name").zip(index.text("url")) {
            note_index(reader, name, url);
        }
    }
    settings.cleaned(reader)
}

pub(crate) fn note_variable(reader: &mut Reader<'_, '_, '_>, name: &str, value: &str) {
    if ["UV_INDEX", "UV_DEFAULT_INDEX"].contains(&name) {
        for (name, url) in value.split_whitespace().filter_map(|index| index.split_once('=')) {
            note_index(reader, name, url);
        }
    }
}

fn note_index(reader: &mut Reader<'_, '_, '_>, name: &str, url: &str) {
    if let Some(url) = values::web_url(url).filter(|_| reader.may_choose_a_host()) {
        reader.context.found.uv_indexes.insert(names::in_a_variable(name), url);
    }
}

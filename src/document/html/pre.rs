//! Preformatted text.

use dom_query::NodeRef;

/// `code` in a fence that is longer than any run of backticks in it.
pub(super) fn fenced(code: &str) -> String {
    let longest_run = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}\n{code}\n{fence}")
}

/// The text of a code block. Syntax highlighters put each line in a `div`, put variants of the
/// code in `code` elements side by side, and add a button to copy it.
pub(super) fn code_in(pre: &NodeRef) -> String {
    let mut code = String::new();
    let is = |node: Option<NodeRef>, name| node.is_some_and(|node| node.has_name(name));
    for node in pre.descendants_it() {
        let is_line =
            node.has_name("div") || (node.has_name("code") && is(node.prev_sibling(), "code"));
        if node.is_text() && !is(node.parent(), "button") {
            code += &node.text();
        } else if node.has_name("br") || (is_line && !code.ends_with('\n')) {
            code.push('\n');
        }
    }
    code.trim_end().trim_start_matches('\n').to_owned()
}

/// A web server's index of a folder: a `pre` whose links matter more than its columns.
pub(super) fn is_listing(pre: &NodeRef) -> bool {
    let children = pre.element_children();
    let is_plain = |child: &NodeRef| ["a", "img", "hr"].iter().any(|name| child.has_name(name));
    let is_first = pre.first_child().is_some_and(|first| first.is_element());
    is_first && children.iter().all(is_plain) && children.iter().any(|child| child.has_attr("href"))
}

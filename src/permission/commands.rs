//! The commands in a shell line, as far as they can be known without running it.
//!
//! Whatever is in doubt is left for a person to judge.

use tree_sitter::{Node, Parser};

const MAX_LINE_BYTES: usize = 64 << 10;
const MAX_NESTED_LINES: usize = 4;

/// All that a line may consist of, if it is to run unasked.
const PLAIN: &str = "program list pipeline subshell command command_name redirected_statement \
    word number string string_content raw_string concatenation";

/// Programs that run one of their arguments.
const WRAPPERS: &str = "builtin busybox chroot command doas env exec find flock ionice nice nohup \
    parallel setsid stdbuf strace sudo time timeout watch xargs";
const SHELLS: &str = "bash dash eval ksh sh su trap zsh";

#[derive(Debug, Default)]
pub(super) struct Line {
    pub commands: Vec<Command>,
    /// It has nothing but commands of literal words: no substitution, no variable, no
    /// redirection to a file.
    pub is_plain: bool,
    /// It may run a program that is not among `commands`.
    pub is_opaque: bool,
}

#[derive(Debug)]
pub(super) struct Command {
    /// Without their quotes. The first is the program.
    pub words: Vec<String>,
    /// Whether the program gets exactly these words.
    pub is_exact: bool,
}

impl Line {
    pub fn parse(text: &str) -> Self {
        let unknown = Self {
            is_opaque: true,
            ..Self::default()
        };
        if cfg!(windows) || text.len() > MAX_LINE_BYTES {
            return unknown;
        }
        let mut parser = Parser::new();
        let language = parser.set_language(&tree_sitter_bash::LANGUAGE.into());
        let Some(tree) = language.ok().and_then(|()| parser.parse(text, None)) else {
            return unknown;
        };
        let is_opaque = tree.root_node().has_error() || splits_unlike_bash(text);
        let mut line = Self {
            commands: Vec::new(),
            is_plain: !is_opaque,
            is_opaque,
        };
        let mut nodes = vec![tree.root_node()];
        while let Some(node) = nodes.pop() {
            let source = &text[node.byte_range()];
            if node.kind() == "file_redirect" && is_harmless(source) {
                continue;
            }
            line.is_plain &= is_among(PLAIN, node.kind());
            match node.kind() {
                "command" => line.add(node, text),
                // The parser misses backquotes in some places, such as a here-document.
                "word" | "string_content" | "heredoc_body" if source.contains('`') => {
                    line.is_plain = false;
                    line.is_opaque |= !is_quoted_document(node, text);
                }
                _ => {}
            }
            let first = nodes.len();
            nodes.extend(node.named_children(&mut node.walk()));
            nodes[first..].reverse();
        }
        line
    }

    fn add(&mut self, node: Node, text: &str) {
        let (mut words, mut is_exact) = (Vec::new(), true);
        for part in node.named_children(&mut node.walk()) {
            if part.kind() == "variable_assignment" || part.kind().ends_with("_redirect") {
                continue;
            }
            let source = &text[part.byte_range()];
            let word = shlex::split(source).filter(|words| words.len() == 1);
            let is_quoted = source.starts_with('\'') && source.matches('\'').count() == 2;
            let expands = !is_quoted && source.contains(['$', '`', '*', '?', '[', '{']);
            is_exact &= word.is_some() && (!expands || source == "{}");
            self.is_plain &= word.is_some();
            words.push(word.map_or_else(|| source.to_owned(), |words| words.concat()));
            if words.len() == 1 && (!is_exact || words[0].contains(char::is_whitespace)) {
                (self.is_plain, self.is_opaque) = (false, true);
            }
        }
        // In `git >log push`, the parser takes `push` for a part of the redirection.
        let next = node
            .next_named_sibling()
            .filter(|it| it.kind().ends_with("_redirect"));
        is_exact &= next.is_none_or(|it| is_harmless(&text[it.byte_range()]));
        if !words.is_empty() {
            self.commands.push(Command { words, is_exact });
        }
    }

    /// The same line as a denial must see it: programs by their bare names, and with the commands
    /// that others would start, as in `sudo rm` and `sh -c 'rm'`.
    pub fn unwrapped(text: &str) -> Self {
        Self::parse(text).unwrap_each(MAX_NESTED_LINES)
    }

    fn unwrap_each(mut self, depth: usize) -> Self {
        for command in std::mem::take(&mut self.commands) {
            let wraps = is_among(WRAPPERS, bare(&command.words[0]));
            // Any word of a wrapper may be the program. Options are too many to know.
            let starts = if wraps {
                command.words.len().min(32)
            } else {
                1
            };
            for start in 0..starts {
                let mut words = command.words[start..].to_vec();
                self.is_opaque |= words[0].contains(['$', '`']);
                words[0] = bare(&words[0]).to_owned();
                if is_among(SHELLS, &words[0]) {
                    self.add_scripts(&words, depth);
                }
                let is_exact = command.is_exact && !wraps;
                self.commands.push(Command { words, is_exact });
            }
        }
        self
    }

    fn add_scripts(&mut self, words: &[String], depth: usize) {
        let scripts = Vec::from_iter(words[1..].iter().filter(|word| !word.starts_with('-')));
        // With no script, a shell runs what is piped to it.
        self.is_opaque |= scripts.is_empty() || depth == 0;
        let whole = words[1..].join(" ");
        let scripts = if words[0] == "eval" {
            vec![&whole]
        } else {
            scripts
        };
        for script in scripts.into_iter().take(if depth == 0 { 0 } else { 4 }) {
            let inner = Self::parse(script).unwrap_each(depth - 1);
            self.is_opaque |= inner.is_opaque;
            self.commands.extend(inner.commands);
        }
    }
}

impl Command {
    pub fn text(&self) -> String {
        self.words.join(" ")
    }

    /// What a user would allow along with it: the program, and its subcommand if it has one.
    pub fn prefix(&self) -> String {
        let is_name = |word: &&String| {
            word.starts_with(|c: char| c.is_ascii_lowercase())
                && word.chars().all(|c| c.is_ascii_lowercase() || c == '-')
        };
        self.words[..1 + self.words.get(1).filter(is_name).iter().count()].join(" ")
    }
}

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|it| it == name)
}

fn bare(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// `2>&1` and `>/dev/null` change no file.
fn is_harmless(redirection: &str) -> bool {
    let target = redirection.trim_start_matches(['1', '2', '&']);
    matches!(target, ">&1" | ">&2") || target.trim_start_matches(['>', '<', ' ']) == "/dev/null"
}

/// In `<<'END'`, nothing is expanded.
fn is_quoted_document(node: Node, text: &str) -> bool {
    let mut earlier = std::iter::successors(Some(node), Node::prev_named_sibling);
    let start = earlier.find(|it| it.kind() == "heredoc_start");
    start.is_some_and(|start| text[start.byte_range()].contains(['\'', '"']))
}

/// The parser takes a carriage return or an escaped line break for a space, and bash does not.
fn splits_unlike_bash(text: &str) -> bool {
    let is_odd = |c: char| c.is_control() && c != '\n' && c != '\t';
    let joins_oddly = |line: &str| {
        let continued = line.strip_suffix('\\');
        continued.is_some_and(|line| !line.ends_with(' ') || line.trim().is_empty())
    };
    text.contains(is_odd) || text.lines().any(joins_oddly)
}

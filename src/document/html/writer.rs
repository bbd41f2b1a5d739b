//! Laying out words in lines and blocks, in one pass.

/// Nested lists and quotations are indented no further.
const MAX_INDENT: usize = 24;

/// What separates the last text from the next. Where several are asked for, the widest wins.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gap {
    #[default]
    None,
    /// A space between digits only: CSS often separates `<b>17</b><b>9</b>`, which is not 179.
    BetweenDigits,
    Space,
    Line,
    Block,
}

/// Gaps and opening marks wait for the next text, so that an empty element leaves no trace.
#[derive(Default)]
pub(super) struct Writer {
    pub text: String,
    /// The widest gap allowed, if any: a heading stays on its line, and a list stays tight.
    pub widest: Option<Gap>,
    gap: Gap,
    indent: String,
    /// What goes before the next text, with the indent that applied when it was first opened.
    opening: Option<(String, String)>,
}

impl Writer {
    pub fn gap(&mut self, gap: Gap) {
        self.gap = self.gap.max(gap.min(self.widest.unwrap_or(gap)));
    }

    pub fn is_one_line(&self) -> bool {
        self.widest == Some(Gap::Space)
    }

    /// Writes `text` with a space on each side.
    pub fn spaced(&mut self, text: &str) {
        self.gap(Gap::Space);
        self.write(text);
        self.gap(Gap::Space);
    }

    /// Writes `text` with its white space collapsed, as a browser does.
    pub fn words(&mut self, text: &str) {
        for (index, word) in text.split(char::is_whitespace).enumerate() {
            if index > 0 {
                self.gap(Gap::Space);
            }
            if !word.is_empty() {
                self.write(word);
            }
        }
    }

    /// Writes `text` as it is, each line on a line of its own.
    pub fn lines(&mut self, text: &str) {
        for line in text.lines() {
            self.gap(Gap::Line);
            self.write(line);
        }
    }

    pub fn write(&mut self, text: &str) {
        let opening = self.opening.take();
        let (indent, marks) = match &opening {
            Some((indent, marks)) => (indent, marks.as_str()),
            None => (&self.indent, ""),
        };
        let is_digit = |c: char| c.is_ascii_digit();
        let joins_digits = self.text.ends_with(is_digit) && text.starts_with(is_digit);
        match std::mem::take(&mut self.gap) {
            _ if self.text.is_empty() => self.text += indent,
            Gap::BetweenDigits if marks.is_empty() && joins_digits => self.text.push(' '),
            Gap::None | Gap::BetweenDigits => {}
            Gap::Space => self.text.push(' '),
            Gap::Line => self.text.extend(["\n", indent]),
            Gap::Block => self.text.extend(["\n\n", indent]),
        }
        self.text.extend([marks, text]);
    }

    /// Has `mark` precede the next text. Pass the result to [`close`](Self::close).
    pub fn open(&mut self, mark: &str) -> usize {
        let empty = || (self.indent.clone(), String::new());
        let (_, marks) = self.opening.get_or_insert_with(empty);
        *marks += mark;
        marks.len() - mark.len()
    }

    /// Writes `mark` if any text followed the opening, and otherwise takes the opening back.
    pub fn close(&mut self, opened: usize, mark: &str) {
        match &mut self.opening {
            None => self.text += mark,
            Some(_) if opened == 0 => self.opening = None,
            Some((_, marks)) => marks.truncate(opened),
        }
    }

    /// Starts later lines with `more`. Pass the result to [`outdent`](Self::outdent).
    pub fn indent(&mut self, more: &str) -> usize {
        let before = self.indent.len();
        if before < MAX_INDENT {
            self.indent += more;
        }
        before
    }

    pub fn outdent(&mut self, before: usize) {
        self.indent.truncate(before);
    }
}

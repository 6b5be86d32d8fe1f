//! CPython's frames: `File "p", line N, in f`, then source and marker lines.

use crate::model::{Frame, Place, Stack, StackKind};
use crate::parse::event::Link;
use crate::parse::format::Context;
use crate::text::{indent, leading_number, locate, split_at_byte};

pub struct FrameLine<'a> {
    /// Where `File` starts in the line.
    pub start: usize,
    file: &'a str,
    line: u32,
    function: Option<&'a str>,
    /// What follows the function when the line was flattened: source, and perhaps the exception.
    pub trailing: &'a str,
}

impl<'a> FrameLine<'a> {
    pub fn read(text: &'a str) -> Option<Self> {
        let start = if text.starts_with("  File \"") { 2 } else { locate!(text, "File \"")? };
        let (file, rest) = split_at_byte(&text[start + "File \"".len()..], b'"')?;
        let (line, rest) = leading_number(rest.strip_prefix(", line ")?)?;
        let Some(rest) = rest.strip_prefix(", in") else {
            // faulthandler has no comma, and its own parser.
            return (!rest.starts_with(" in ")).then_some(Self { start, file, line, function: None, trailing: "" });
        };
        let rest = rest.trim_ascii();
        let length = if rest.starts_with('<') {
            rest.find('>').map(|end| end + 1)
        } else {
            memchr::memchr(b' ', rest.as_bytes())
        };
        let (function, trailing) = rest.split_at(length.unwrap_or(rest.len()));
        // A browser takes `<module>` for a tag and eats it.
        let was_eaten = function.is_empty() || function.bytes().any(|byte| byte == b'(') || trailing.starts_with(" = ");
        let (function, trailing) = if was_eaten { ("<module>", rest) } else { (function, trailing.trim_ascii_start()) };
        Some(Self { start, file, line, function: Some(function), trailing })
    }

    pub fn frame(&self, at: Place, context: &mut Context) -> Frame {
        python_frame(self.file, Some(self.line), self.function, at, context)
    }
}

pub fn python_frame(file: &str, line: Option<u32>, function: Option<&str>, at: Place, context: &mut Context) -> Frame {
    Frame {
        file: Some(context.share(file)),
        line,
        function: function.map(|name| context.share(name)),
        at,
        ..Frame::default()
    }
}

/// Gives a frame the source and markers that follow it.
#[derive(Clone, Default)]
pub struct SourceReader {
    /// The indentation of the frame's first source line, until a second line follows it.
    first_indent: Option<usize>,
    /// TorchScript prints context first, and marks the failing line afterwards.
    previous: String,
    is_torchscript: bool,
}

impl SourceReader {
    pub fn new(is_torchscript: bool) -> Self {
        Self { is_torchscript, ..Self::default() }
    }

    pub fn read(&mut self, text: &str, frame: &mut Frame, context: &mut Context) {
        let code = text.trim_ascii();
        if let Some(count) = code.strip_prefix("[Previous line repeated ").and_then(leading_number) {
            frame.repeats = count.0;
        } else if self.is_torchscript {
            if code.ends_with("<--- HERE") {
                frame.code = Some(context.share(self.previous.trim()));
                frame.span = span(text, indent(&self.previous));
            }
            text.clone_into(&mut self.previous);
        } else if is_marker(code) {
            frame.span = self.first_indent.take().and_then(|indent| span(text, indent)).or(frame.span.take());
        } else if frame.code.is_none() && !code.starts_with(['│', '└']) {
            frame.code = Some(context.share(code));
            self.first_indent = Some(indent(text));
        } else {
            self.first_indent = None;
        }
    }
}

pub fn is_marker(text: &str) -> bool {
    text.bytes().all(|byte| b"^~ ".contains(&byte))
}

fn span(markers: &str, code_indent: usize) -> Option<std::ops::Range<u16>> {
    let column = |index: usize| u16::try_from(index.checked_sub(code_indent)?).ok();
    Some(column(markers.find(['^', '~'])?)?..column(markers.rfind(['^', '~'])? + 1)?)
}

/// The stack that a link's own frames go to.
pub fn own_stack(link: &mut Link) -> &mut Stack {
    if link.stacks.is_empty() {
        link.stacks.push(Stack::new(StackKind::Python, Vec::with_capacity(20)));
    }
    &mut link.stacks[0]
}

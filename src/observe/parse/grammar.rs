//! What a format's parser must provide, and what all of them share. It must not know any format.

use std::sync::Arc;

use foldhash::HashSet;

use super::event::{Event, Link, Sighting};
use crate::limits::{self, Limit, Reached};
use crate::model::{Fact, Frame, Stack};
use crate::observe::line::{Familiar, Line, Readings, Spot};

pub struct Grammar {
    /// The parser is offered only lines that hold one of these.
    pub triggers: &'static [&'static str],
    pub opener: &'static dyn Opener,
}

/// Reads a format's first line: a function, or a table that describes the format. A line that it turns
/// down is not offered again with other digits before its trigger, nor after other lines.
pub trait Opener: Sync {
    fn open(&'static self, line: &Line, context: &mut Context) -> Opened;
}

impl<F: Fn(&Line, &mut Context) -> Opened + Sync> Opener for F {
    fn open(&'static self, line: &Line, context: &mut Context) -> Opened {
        self(line, context)
    }
}

pub enum Opened {
    No,
    /// The line was complete in itself. Its events are in the context.
    Line,
    Block(Box<dyn Block>),
}

impl Opened {
    pub fn block(block: impl Block + 'static) -> Self {
        Self::Block(Box::new(block))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Uptake {
    Taken,
    /// Taken, and the block is complete.
    Last,
    /// Somebody else's line. The block waits for more.
    Passed,
    /// Somebody else's line, and the block is over.
    Ended,
}

/// A state machine that reads one writer's multi-line report.
pub trait Block: dyn_clone::DynClone + Send {
    fn feed(&mut self, line: &Line, context: &mut Context) -> Uptake;

    /// A line without the rank tag that the block's first line had.
    fn feed_bare(&mut self, _: &Line, _: &mut Context) -> Uptake {
        Uptake::Passed
    }

    /// A line whose `N: ` was read as an srun label, though this block has no label.
    fn feed_mislabelled(&mut self, _: &Line, _: &mut Context) -> Uptake {
        Uptake::Passed
    }

    /// A second look at a passed line, once no format has claimed it (`is_plain`) or one has.
    /// Returns whether the block takes it after all.
    fn leftover(&mut self, _: &Line, _is_plain: bool) -> bool {
        false
    }

    fn finish(self: Box<Self>, context: &mut Context);
}

// A followed log is diagnosed by finishing a copy of its parser, so blocks must clone.
dyn_clone::clone_trait_object!(Block);

/// What a line among a traceback's frames was found to be, for when the next rank prints it.
#[derive(Clone)]
pub enum KnownLine {
    Frame(Frame),
    /// Source or markers, trimmed, and their indentation.
    Source(Arc<str>, usize),
}

/// What holds for every line that differs from one about a checkpoint only in its digits.
#[derive(Clone, Copy)]
pub struct Wording {
    pub name: Option<Spot>,
    pub step: Option<Spot>,
    pub names_an_epoch: bool,
    pub is_done: bool,
}

/// What all of one log's parsers share.
#[derive(Clone, Default)]
pub struct Context {
    pub events: Vec<Event>,
    pub reached: Reached,
    /// The facts that recent lines gave. `None` where no short cut is taken.
    pub facts: Option<Familiar<Vec<Arc<Fact>>>>,
    /// The same for lines that may tell of a checkpoint.
    pub checkpoints: Option<Familiar<Option<Wording>>>,
    pub python_lines: Readings<KnownLine>,
    texts: HashSet<Arc<str>>,
    text_bytes: usize,
}

impl Context {
    pub fn emit(&mut self, event: impl Into<Event>) -> Opened {
        self.events.push(event.into());
        Opened::Line
    }

    /// One shared copy of a text that many ranks print.
    pub fn share(&mut self, text: &str) -> Arc<str> {
        const MOST_BYTES: usize = 2 << 20;
        if let Some(shared) = self.texts.get(text) {
            return shared.clone();
        }
        if self.text_bytes > MOST_BYTES {
            self.texts = HashSet::default();
            self.text_bytes = 0;
        }
        let shared = Arc::<str>::from(crate::text::shorten_middle(text, 4096));
        self.text_bytes += shared.len() + size_of::<Arc<str>>();
        self.texts.insert(shared.clone());
        shared
    }

    /// Past the limit, a stack keeps its two ends.
    #[inline]
    pub fn push_frame(&mut self, stack: &mut Stack, frame: Frame) {
        if stack.frames.len() >= limits::FRAMES {
            stack
                .frames
                .drain(limits::FRAMES / 2..limits::FRAMES * 3 / 4);
            stack.partial = true;
            self.reached.insert(Limit::Frames);
        }
        stack.frames.push(frame);
    }

    /// Past the limit, a chain keeps its first links and its last.
    pub fn push_link(&mut self, sighting: &mut Sighting, link: Link) {
        self.make_room(&mut sighting.links);
        sighting.links.push(link);
    }

    pub fn push_stack(&mut self, link: &mut Link, stack: Stack) {
        self.make_room(&mut link.stacks);
        link.stacks.push(stack);
    }

    fn make_room<T>(&mut self, items: &mut Vec<T>) {
        if items.len() >= limits::LINKS {
            items.pop();
            self.reached.insert(Limit::Links);
        }
    }
}

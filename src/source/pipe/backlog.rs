//! The bytes that have left a pipe and are not yet spooled. It keeps the job from waiting for our disk,
//! and the spool from dropping what hasn't been scanned. It must not know what the bytes mean.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::limits::PIPE_BACKLOG_BYTES;
use crate::source::bus::{Bus, lock};
use crate::source::text::Text;

const CHUNK: usize = 256 << 10;
/// A writer that outruns the scan by the whole backlog is a `cat`, and is slowed to the scan's pace. But
/// once the scan has stood still this long, the oldest bytes go instead.
const PATIENCE: Duration = Duration::from_millis(500);
/// How often a waiting thread looks at the scan and the bus.
const GLANCE: Duration = Duration::from_millis(50);

pub struct Backlog {
    name: String,
    text: Arc<Text>,
    bus: Arc<Bus>,
    queue: Mutex<Queue>,
    has_changed: Condvar,
}

#[derive(Default)]
struct Queue {
    chunks: VecDeque<Vec<u8>>,
    bytes: usize,
    end: Option<io::Result<()>>,
    /// How far the scan was when the queue was found full, and since when it has been there.
    standstill: Option<(u64, Instant)>,
}

impl Queue {
    /// Chunks are all of one capacity, so that each takes the place of one that was freed.
    fn push(&mut self, mut bytes: &[u8]) {
        self.bytes += bytes.len();
        while !bytes.is_empty() {
            match self.chunks.back_mut().filter(|last| last.len() < CHUNK) {
                Some(last) => {
                    let (fitting, rest) = bytes.split_at(bytes.len().min(CHUNK - last.len()));
                    last.extend_from_slice(fitting);
                    bytes = rest;
                }
                None => self.chunks.push_back(Vec::with_capacity(CHUNK)),
            }
        }
    }

    fn pop(&mut self) -> Option<Vec<u8>> {
        let chunk = self.chunks.pop_front()?;
        self.bytes -= chunk.len();
        Some(chunk)
    }

    fn has_stood_still(&mut self, scanned: u64) -> bool {
        let known = self.standstill.filter(|&(then, _)| then == scanned);
        let (_, since) = self
            .standstill
            .insert(known.unwrap_or((scanned, Instant::now())));
        since.elapsed() > PATIENCE
    }
}

impl Backlog {
    pub fn new(name: &str, text: Arc<Text>, bus: Arc<Bus>) -> Self {
        Self {
            name: name.to_owned(),
            text,
            bus,
            queue: Mutex::default(),
            has_changed: Condvar::new(),
        }
    }

    pub fn add(&self, bytes: &[u8], may_lose: bool) {
        let mut queue = lock(&self.queue);
        while queue.bytes > PIPE_BACKLOG_BYTES && !self.bus.is_stopped() {
            if may_lose && queue.has_stood_still(self.text.scanned()) {
                queue.pop();
                self.bus.loss(format!(
                    "a part of {} was skipped unread, so that its writer need not wait",
                    self.name
                ));
            } else {
                queue = self.wait(queue);
            }
        }
        if self.bus.is_stopped() {
            return;
        }
        queue.push(bytes);
        self.has_changed.notify_all();
    }

    pub fn close(&self, outcome: io::Result<()>) {
        lock(&self.queue).end = Some(outcome);
        self.has_changed.notify_all();
    }

    /// Waits for the next bytes. `None` at the end.
    pub fn take(&self) -> io::Result<Option<Vec<u8>>> {
        let is_idle = |queue: &mut Queue| queue.chunks.is_empty() && queue.end.is_none();
        let waited = self.has_changed.wait_while(lock(&self.queue), is_idle);
        let mut queue = waited.unwrap_or_else(|poison| poison.into_inner());
        self.has_changed.notify_all();
        match queue.pop() {
            None => queue.end.take().unwrap_or(Ok(())).map(|()| None),
            chunk => Ok(chunk),
        }
    }

    fn wait<'a>(&self, queue: MutexGuard<'a, Queue>) -> MutexGuard<'a, Queue> {
        let waited = self.has_changed.wait_timeout(queue, GLANCE);
        waited.unwrap_or_else(|poison| poison.into_inner()).0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_of_any_size_fill_whole_chunks_in_order() {
        let bytes: Vec<_> = (0..3 * CHUNK + 5)
            .map(|index| (index % 251) as u8)
            .collect();
        let mut queue = Queue::default();
        let (small, large) = bytes.split_at(CHUNK + 9);
        small.chunks(70_001).for_each(|part| queue.push(part));
        queue.push(large);
        let sizes = queue.chunks.iter().map(|it| (it.len(), it.capacity()));
        assert!(sizes.eq([CHUNK, CHUNK, CHUNK, 5].map(|length| (length, CHUNK))));
        assert!(queue.chunks.iter().flatten().eq(&bytes));
    }

    #[test]
    fn a_scan_that_stands_still_costs_the_oldest_bytes_and_not_the_job() {
        let bus = Arc::<Bus>::default();
        let backlog = Backlog::new("stdin", Arc::default(), bus.clone());
        let chunks = 2 * PIPE_BACKLOG_BYTES / CHUNK;
        for number in 0..chunks {
            backlog.add(&vec![number as u8; CHUNK], true);
        }
        backlog.close(Ok(()));
        let taken = std::iter::from_fn(|| backlog.take().unwrap());
        let kept: Vec<_> = taken.map(|chunk| usize::from(chunk[0])).collect();
        assert_eq!(kept, (chunks / 2 - 1..chunks).collect::<Vec<_>>());
        assert!(bus.is_partial() && bus.notices()[0].contains("skipped unread"));
    }
}

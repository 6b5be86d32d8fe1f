//! A job's output on a pipe. Whatever else happens, it is drained, so that the job never blocks or gets
//! SIGPIPE. It must not know what the bytes mean.

mod backlog;
mod heir;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use anyhow::{Context, Result};

use self::backlog::Backlog;
pub use self::heir::Heir;
use super::bus::{Bus, lock};
use super::log::Log;
use super::options::Options;
use super::spool::Spool;
use super::stream::Stream;
use super::text::Text;
use crate::model::LogLabel;
use crate::text::byte_size;

const PIPE_BYTES: usize = 1 << 20;

/// Pipes belong to the process, as stdin does: any way out of it must find them all.
static PIPES: Mutex<Vec<Pipe>> = Mutex::new(Vec::new());

/// The draining of one pipe.
#[derive(Clone)]
pub struct Pipe(Arc<Draining>);

struct Draining {
    passes_through: AtomicBool,
    is_open: AtomicBool,
    thread: Mutex<Option<JoinHandle<()>>>,
    bus: Arc<Bus>,
}

impl Pipe {
    /// Starts draining at once. `save` is added to, so that nothing in it is lost.
    pub(super) fn open(
        name: &str,
        input: File,
        save: Option<&Path>,
        options: &Options,
    ) -> Result<(Self, Log)> {
        let saved = save.map(open_to_save).transpose()?;
        let text = Arc::new(Text::default());
        let backlog = Arc::new(Backlog::new(name, text.clone(), options.bus.clone()));
        let mut spool = Spool::new(text.clone(), options);
        if options.follow {
            spool.keep_newest();
        }
        let waiting = backlog.clone();
        let mut stream = Stream::running(options.bus.clone(), move || {
            let mut buffer = vec![0; backlog::CHUNK];
            while let length @ 1.. = waiting.take(&mut buffer)? {
                spool.append(&buffer[..length]);
            }
            Ok(())
        });
        stream.start();

        let pipe = Self(Arc::new(Draining {
            passes_through: false.into(),
            is_open: true.into(),
            thread: Mutex::default(),
            bus: options.bus.clone(),
        }));
        let (draining, may_lose) = (pipe.0.clone(), options.follow);
        let thread = std::thread::spawn(move || {
            let outcome = draining.drain(input, saved, |bytes| backlog.add(bytes, may_lose));
            draining.is_open.store(false, Ordering::Relaxed);
            backlog.close(outcome);
        });
        *lock(&pipe.0.thread) = Some(thread);
        lock(&PIPES).push(pipe.clone());
        let label = LogLabel {
            name: name.to_owned(),
            ..LogLabel::default()
        };
        Ok((pipe, Log::new(label, text, stream, options)))
    }

    pub fn is_open(&self) -> bool {
        self.0.is_open.load(Ordering::Relaxed)
    }

    /// From now on, copies the input to stdout as `cat` would.
    pub fn pass_through(&self) {
        self.0.passes_through.store(true, Ordering::Relaxed);
    }

    /// Waits for the writer to close the pipe.
    pub fn wait(self) {
        let thread = lock(&self.0.thread).take();
        drop(thread.map(JoinHandle::join));
    }

    /// Whether pipes were opened, and every writer has closed its own.
    pub fn all_have_ended() -> bool {
        let pipes = lock(&PIPES);
        !pipes.is_empty() && !pipes.iter().any(Self::is_open)
    }

    /// After a failure of ours: copies the open pipes and then `unopened` to stdout, until they end.
    pub fn pass_all_through(unopened: Vec<File>, save: Option<&Path>) {
        let pipes = lock(&PIPES).clone();
        for pipe in &pipes {
            pipe.pass_through();
            pipe.0.bus.stop();
        }
        pipes.into_iter().for_each(Self::wait);
        let draining = &Draining {
            passes_through: true.into(),
            is_open: true.into(),
            thread: Mutex::default(),
            bus: Arc::default(),
        };
        let mut saved = save.and_then(|path| open_to_save(path).ok());
        std::thread::scope(|scope| {
            for input in unopened {
                let saved = saved.take();
                scope.spawn(move || draining.drain(input, saved, |_| ()).ok());
            }
        });
    }
}

impl Draining {
    fn drain(
        &self,
        mut input: File,
        mut saved: Option<File>,
        mut keep: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        widen(&input);
        let mut buffer = vec![0; PIPE_BYTES];
        let (mut total, mut is_binary) = (0, false);
        loop {
            let bytes = match input.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Ok(read) => &buffer[..read],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(error),
            };
            if let Some(Err(error)) = saved.as_mut().map(|file| file.write_all(bytes)) {
                self.bus.notice(format!(
                    "--save failed after {} ({error}): the rest of the input is not being saved",
                    byte_size(total as f64)
                ));
                saved = None;
            }
            // An archive or a checkpoint is no job's output, and would garble the terminal.
            is_binary |= total == 0 && bytes.contains(&0);
            total += bytes.len();
            if !self.passes_through.load(Ordering::Relaxed) {
                keep(bytes);
            } else if !is_binary {
                // The terminal may be gone, which is no reason to stop.
                let mut output = io::stdout().lock();
                output.write_all(bytes).and_then(|()| output.flush()).ok();
            }
        }
    }
}

fn open_to_save(path: &Path) -> Result<File> {
    let opened = File::options().create(true).append(true).open(path);
    opened.with_context(|| format!("can't save to {}", path.display()))
}

/// A larger pipe buffer carries the job over the moments in which we aren't scheduled.
fn widen(_input: &File) {
    #[cfg(target_os = "linux")]
    // SAFETY: the descriptor is open, and this request takes an integer. Failure changes nothing.
    unsafe {
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(_input);
        libc::fcntl(descriptor, libc::F_SETPIPE_SZ, PIPE_BYTES as libc::c_int);
    }
}

//! Reads and parses on a thread of its own, so that the input and the daemon can both be waited
//! for, and so that parsing overlaps with sending.

use std::{
    mem, panic,
    sync::{Arc, Condvar, Mutex},
    thread,
};

use esker_client::{Error, ErrorCode, Result};

use super::{Input, SplitResult, lines};
use crate::{panics, reporter::Silent};

/// The reader waits when this much has built up. It is also the size of an import's batches.
const FULL_BYTES: usize = 256 << 10;
/// Charged for each entry beside its text, which bounds their number too.
const ENTRY_BYTES: usize = 64;
const UNPOISONED: &str = "nothing panics while it holds the lock";

pub struct Entry<T> {
    pub line: u64,
    pub parsed: Result<T>,
    /// Whether this error ended the input, rather than spoiling one record.
    pub is_fatal: bool,
}

pub struct ReadAhead<T>(Arc<Producer<T>>);

/// The reading thread's end.
pub struct Producer<T> {
    queue: Mutex<Queue<T>>,
    changed: Condvar,
    /// A pipe may fall silent, so its entries do not wait for others to join them.
    is_pipe: bool,
}

struct Queue<T> {
    entries: Vec<Entry<T>>,
    bytes: usize,
    has_ended: bool,
    is_abandoned: bool,
}

impl<T> Drop for ReadAhead<T> {
    fn drop(&mut self) {
        self.0.queue.lock().expect(UNPOISONED).is_abandoned = true;
        self.0.changed.notify_all();
    }
}

impl<T: Send + 'static> ReadAhead<T> {
    pub fn of_lines(input: Input, parse: impl Fn(&str) -> Result<T> + Send + 'static) -> Self {
        Self::spawn(input.length.is_none(), move |producer| {
            let text = input.text(&Silent, None).map_err(|error| (1, error))?;
            lines::split(text, &mut |line, text| producer.push(line, text, 0, &parse))
        })
    }

    /// The thread is never joined: it may be blocked on a pipe, which no one can interrupt. Once this
    /// is dropped, the thread ends at its next entry.
    pub fn spawn(
        is_pipe: bool,
        read: impl FnOnce(&Producer<T>) -> SplitResult + Send + 'static,
    ) -> Self {
        let queue = Mutex::new(Queue {
            entries: Vec::new(),
            bytes: 0,
            has_ended: false,
            is_abandoned: false,
        });
        let producer = Arc::new(Producer { queue, changed: Condvar::new(), is_pipe });
        let feed = Self(Arc::clone(&producer));
        thread::spawn(move || {
            let outcome = panics::catch(|| read(&producer));
            let panicked =
                || Err((0, ErrorCode::Internal.with("the reader of the input has panicked")));
            if let Err((line, error)) = outcome.unwrap_or_else(panicked) {
                panics::catch(|| producer.fail(line, error));
            }
            producer.queue.lock().expect(UNPOISONED).has_ended = true;
            producer.changed.notify_all();
        });
        feed
    }

    /// Whether [`take`](Self::take) might wait for as long as another program pleases.
    pub fn is_dry(&self) -> bool {
        self.0.is_pipe && !self.0.queue.lock().expect(UNPOISONED).is_ready(true)
    }

    /// Waits for the next entries. `None` at the end of the input.
    pub fn take(&self) -> Option<Vec<Entry<T>>> {
        let Producer { queue, changed, is_pipe } = &*self.0;
        let queue = queue.lock().expect(UNPOISONED);
        let mut queue =
            changed.wait_while(queue, |queue| !queue.is_ready(*is_pipe)).expect(UNPOISONED);
        queue.bytes = 0;
        changed.notify_all();
        Some(mem::take(&mut queue.entries)).filter(|entries| !entries.is_empty())
    }
}

impl<T> Producer<T> {
    /// `more_bytes` is what the entry holds besides the record's text.
    pub fn push(
        &self,
        line: u64,
        text: Result<&str>,
        more_bytes: usize,
        parse: impl FnOnce(&str) -> Result<T>,
    ) {
        // An unreadable record is passed on at once: the next may be gigabytes away.
        let bytes = text.as_ref().map_or(FULL_BYTES, |text| text.len() + more_bytes);
        self.enqueue(Entry { line, parsed: text.and_then(parse), is_fatal: false }, bytes);
    }

    pub fn fail(&self, line: u64, error: Error) {
        self.enqueue(Entry { line, parsed: Err(error), is_fatal: true }, FULL_BYTES);
    }

    fn enqueue(&self, entry: Entry<T>, bytes: usize) {
        let is_pipe = self.is_pipe;
        let queue = self.queue.lock().expect(UNPOISONED);
        let must_wait = |queue: &mut Queue<T>| queue.bytes >= FULL_BYTES && !queue.is_abandoned;
        let mut queue = self.changed.wait_while(queue, must_wait).expect(UNPOISONED);
        if queue.is_abandoned {
            // The formats push their records, and have no way to be told to stop.
            drop(queue);
            panic::resume_unwind(Box::new(()));
        }
        let was_ready = queue.is_ready(is_pipe);
        queue.entries.push(entry);
        queue.bytes += ENTRY_BYTES + bytes;
        if !was_ready && queue.is_ready(is_pipe) {
            self.changed.notify_all();
        }
    }
}

impl<T> Queue<T> {
    fn is_ready(&self, is_pipe: bool) -> bool {
        self.has_ended || self.bytes >= FULL_BYTES || (is_pipe && !self.entries.is_empty())
    }
}

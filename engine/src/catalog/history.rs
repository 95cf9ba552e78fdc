//! What a collection's history is to keep.

use std::time::Duration;

use esker_model::{CollectionOptions, HistoryMode, HistoryWindow, Span};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct HistoryPolicy {
    pub mode: HistoryMode,
    /// Zero if there is no age bound.
    pub window: Span,
    pub hybrid_window: Span,
    /// Whether there has been one. It is all that a view of format 1 knows of its windows.
    pub has_been_bounded: bool,
}

impl Default for HistoryPolicy {
    fn default() -> Self {
        let (mode, window, has_been_bounded) = Default::default();
        Self { mode, window, hybrid_window: Span(Duration::from_mins(5)), has_been_bounded }
    }
}

impl HistoryPolicy {
    pub fn altered(self, options: &CollectionOptions) -> Self {
        let window = match options.history_window {
            Some(HistoryWindow::For(span)) => Span(span),
            Some(HistoryWindow::None) => Span::default(),
            None => self.window,
        };
        Self {
            mode: options.history_mode.unwrap_or(self.mode),
            window,
            hybrid_window: options.hybrid_window.unwrap_or(self.hybrid_window),
            has_been_bounded: self.has_been_bounded || window != Span::default(),
        }
    }
}

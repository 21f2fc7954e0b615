//! Where each rollout stands, on standard error: redrawn on a terminal, and a line for each change in a log.

use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::terminal::{plain, say};

pub struct Progress {
    screen: MultiProgress,
    lines: Vec<ProgressBar>,
}

impl Progress {
    pub fn new(count: usize) -> Self {
        let screen = MultiProgress::new();
        let style = ProgressStyle::with_template("{elapsed:>4} {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let line = |_| screen.add(ProgressBar::new_spinner().with_style(style.clone()));
        Self { lines: (0..count).map(line).collect(), screen }
    }

    pub fn show(&self, index: usize, text: &str, elapsed: Duration) {
        let (line, text) = (&self.lines[index], plain(text));
        if self.screen.is_hidden() && line.message() != text {
            self.note(&text, elapsed);
        }
        line.set_message(text);
    }

    /// A line that stays.
    pub fn note(&self, text: &str, elapsed: Duration) {
        self.screen.suspend(|| say(&format!("{:>3}s {text}", elapsed.as_secs())));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.lines.iter().for_each(ProgressBar::finish_and_clear);
    }
}

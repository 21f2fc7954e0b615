//! Where each rollout stands, on standard error: redrawn on a terminal, and a line for each new state in a log.

use std::{collections::HashSet, time::Duration};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::terminal::{plain, say};

pub struct Progress {
    screen: MultiProgress,
    lines: Vec<ProgressBar>,
    /// The states of each rollout that a log has had. One that goes round in circles would flood it.
    logged: Vec<HashSet<String>>,
}

impl Progress {
    pub fn new(count: usize) -> Self {
        let screen = MultiProgress::new();
        let style = ProgressStyle::with_template("{elapsed:>4} {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let line = |_| screen.add(ProgressBar::new_spinner().with_style(style.clone()));
        Self { lines: (0..count).map(line).collect(), screen, logged: vec![HashSet::new(); count] }
    }

    pub fn show(&mut self, index: usize, text: &str, elapsed: Duration) {
        let text = plain(text);
        if self.screen.is_hidden() && self.logged[index].insert(text.clone()) {
            self.note(&text, elapsed);
        }
        self.lines[index].set_message(text);
    }

    /// Another revision begins, so each of its states is news.
    pub fn restart(&mut self, index: usize) {
        self.logged[index].clear();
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

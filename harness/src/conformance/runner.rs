//! Runs seeded scenarios side by side, for every differential run.

use std::{
    sync::{Mutex, mpsc},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};

/// How many scenarios run together, and how they start.
#[derive(Clone, Copy)]
pub struct Runner {
    parallel: usize,
    stagger: Duration,
}

impl Runner {
    /// A scenario starts as soon as fewer than `parallel` run.
    pub fn at_most(parallel: usize) -> Self {
        Self { parallel, stagger: Duration::ZERO }
    }

    /// No scenario waits for another to end, but each starts `stagger` after the last.
    pub fn staggered(stagger: Duration) -> Self {
        Self { parallel: usize::MAX, stagger }
    }

    /// Tells `progress` of each result as it comes, and gives them all in the order of `seeds`. After an error, no
    /// worker goes on for more than one scenario.
    pub fn run<T: Send>(
        self,
        seeds: &[u64],
        scenario: impl Fn(u64) -> Result<T> + Sync,
        mut progress: impl FnMut(&T),
    ) -> Result<Vec<T>> {
        let queue = Mutex::new(seeds.iter().copied().enumerate());
        // The lock is held through the sleep, which is what keeps the starts apart.
        let next = || queue.lock().unwrap().next().inspect(|_| thread::sleep(self.stagger));
        let run = |(place, seed)| scenario(seed).with_context(|| format!("seed {seed}")).map(|result| (place, result));
        let (sender, receiver) = mpsc::channel();
        let mut results = Vec::new();
        thread::scope(|scope| {
            for sender in std::iter::repeat_n(sender, self.parallel.min(seeds.len())) {
                scope.spawn(move || std::iter::from_fn(next).try_for_each(|job| sender.send(run(job)).ok()));
            }
            for received in receiver {
                let (place, result) = received?;
                progress(&result);
                results.push((place, result));
            }
            anyhow::Ok(())
        })?;
        results.sort_by_key(|(place, _)| *place);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use anyhow::ensure;

    use super::*;

    #[test]
    fn staggered_scenarios_all_run_together_and_keep_their_order() {
        let all_started = Barrier::new(3);
        let scenario = |seed| {
            all_started.wait();
            Ok(seed)
        };
        let results = Runner::staggered(Duration::from_millis(1)).run(&[7, 3, 5], scenario, |_| {});
        assert_eq!(results.unwrap(), [7, 3, 5]);
    }

    #[test]
    fn an_error_names_its_seed() {
        let scenario = |seed| {
            ensure!(seed != 3, "it broke");
            Ok(seed)
        };
        let error = Runner::at_most(2).run(&[7, 3, 5], scenario, |_| {}).unwrap_err();
        assert_eq!(format!("{error:#}"), "seed 3: it broke");
    }
}

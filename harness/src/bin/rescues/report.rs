//! The table, and whether it meets the bar.

use std::fmt;

use crate::{
    stage::{BLIND, SHIPPED},
    trial::{Kind, Trial},
};

const FEWEST_FOR_ROOM: usize = 100;
const FEWEST_FOR_FAULTS: usize = 20;
const FREED_PERCENT: usize = 98;

pub struct Report(pub Vec<Trial>);

impl Report {
    fn count(&self, test: impl Fn(&Trial) -> bool) -> usize {
        self.0.iter().filter(|it| test(it)).count()
    }

    pub fn misses(&self) -> Vec<u64> {
        let mut seeds: Vec<u64> = self.0.iter().filter(|it| it.miss.is_some()).map(|it| it.seed).collect();
        seeds.sort_unstable();
        seeds
    }

    pub fn meets_the_bar(&self) -> bool {
        let [(room, freed), (faults, named)] = [Kind::Room, Kind::Fault]
            .map(|kind| (self.count(|it| it.kind == kind), self.count(|it| it.kind == kind && it.miss.is_none())));
        let all_ran = self.count(|it| it.kind == Kind::NotStuck && it.miss.is_some()) == 0;
        all_ran
            && room >= FEWEST_FOR_ROOM
            && freed * 100 >= room * FREED_PERCENT
            && faults >= FEWEST_FOR_FAULTS
            && named == faults
    }
}

fn is_freed(trial: &Trial) -> bool {
    trial.kind == Kind::Room && trial.miss.is_none()
}

type Test = fn(&Trial) -> bool;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "\n| Of {} scenarios | No policy | `{{}}` | Nodes only | All |", self.0.len())?;
        writeln!(f, "|---|--:|--:|--:|--:|")?;
        let rows: [(&str, Test); 9] = [
            ("Did not get stuck", |it| it.kind == Kind::NotStuck),
            ("Stuck for room", |it| it.kind == Kind::Room),
            ("... finished within a minute, at no more than the stated cost", is_freed),
            ("... and at exactly that cost", |it| {
                is_freed(it) && it.explanation["wayOut"]["fewestReady"] == it.fewest_ready
            }),
            ("... of those stuck, needed more than one paste", |it| it.kind == Kind::Room && it.pastes > 1),
            ("... of those stuck, with some new pods Ready already", |it| {
                it.kind == Kind::Room && it.explanation["pods"]["newReady"] != 0
            }),
            ("Said to fit under no strategy, and did not", |it| it.kind == Kind::Hopeless),
            ("Stuck for another cause", |it| it.kind == Kind::Fault),
            ("... named, with no strategy change, and its way out worked", |it| {
                it.kind == Kind::Fault && it.miss.is_none()
            }),
        ];
        for (name, test) in rows {
            let [none, shipped, blind] = [None, Some(SHIPPED), Some(BLIND)]
                .map(|policy| self.count(|it| it.scenario.policy == policy && test(it)));
            writeln!(f, "| {name} | {none} | {shipped} | {blind} | {} |", self.count(test))?;
        }
        let mut times: Vec<_> = self.0.iter().filter(|it| is_freed(it)).filter_map(|it| it.took).collect();
        times.sort_unstable();
        if let Some((median, longest)) = times.get(times.len() / 2).zip(times.last()) {
            writeln!(f, "\nFrom the first command to the end: median {median:.1?}, longest {longest:.1?}.")?;
        }
        writeln!(f, "Seeds that missed: {:?}", self.misses())
    }
}

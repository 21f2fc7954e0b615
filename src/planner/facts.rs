//! What is known of the cluster. Each fact is looked up when a rule first needs it, and only then.

use std::cell::OnceCell;

use crate::{
    api::HOSTNAME_LABEL,
    cluster::{Kind, Lookups},
    scheduling::{
        Id,
        bound::{self, Bound},
        headroom::{Headroom, Trial},
        id,
        occupancy::Occupancy,
        quota::{self, Allowance},
        survey::{Subject, Survey},
        volumes::{self, Sharing},
    },
    settings::Settings,
    workload::Workload,
};

pub struct Facts<'a> {
    pub settings: &'a Settings,
    pub workload: &'a Workload<'a>,
    pub subject: Subject<'a>,
    pub lookups: Lookups<'a>,
    /// The workload's pods that exist already, as its status has it.
    existing_pods: i64,
    /// Whether a question may come that only the whole node list can answer.
    read_all: bool,
    survey: OnceCell<Option<Survey<'a>>>,
    occupancy: OnceCell<Option<Occupancy>>,
    sharing: OnceCell<Sharing<'a>>,
    allowances: OnceCell<Option<Vec<Allowance>>>,
}

/// How a question about the nodes departs from things as they are.
#[derive(Clone, Copy, Default)]
pub struct Suppose {
    pub with_candidate: bool,
    pub with_all_back: bool,
    /// Leave other workloads and volumes out, so that nothing but nodes is looked up.
    pub nodes_only: bool,
}

impl<'a> Facts<'a> {
    pub fn new(
        settings: &'a Settings,
        workload: &'a Workload<'a>,
        subject: Subject<'a>,
        lookups: Lookups<'a>,
        existing_pods: i64,
    ) -> Self {
        let may_be_pinned = lookups.is_enabled(Kind::Claim) && workload.pod.volumes.iter().any(|it| it.claim.is_some());
        let needs_zones = subject.candidate.is_some() && !settings.spread.hard && settings.spread.zones;
        Self {
            settings,
            workload,
            subject,
            existing_pods,
            read_all: lookups.is_enabled(Kind::Pod) || may_be_pinned || needs_zones,
            lookups,
            survey: OnceCell::new(),
            occupancy: OnceCell::new(),
            sharing: OnceCell::new(),
            allowances: OnceCell::new(),
        }
    }

    pub fn survey(&self) -> Option<&Survey<'a>> {
        self.lookups.want(Kind::Node);
        self.survey.get_or_init(|| Survey::take(&self.subject, self.settings, &self.lookups, self.read_all)).as_ref()
    }

    pub fn occupancy(&self) -> Option<&Occupancy> {
        let survey = self.survey()?;
        self.lookups.want(Kind::Pod);
        self.occupancy.get_or_init(|| Occupancy::take(&self.subject, self.workload, survey, &self.lookups)).as_ref()
    }

    pub fn sharing(&self) -> &Sharing<'a> {
        self.lookups.want(Kind::Claim);
        self.sharing.get_or_init(|| volumes::sharing(&self.subject.new, &self.lookups))
    }

    pub fn allowances(&self) -> &[Allowance] {
        self.lookups.want(Kind::Quota);
        let take = || quota::allowances(&self.subject.new, &self.subject.old, &self.lookups);
        self.allowances.get_or_init(take).as_deref().unwrap_or_default()
    }

    /// The workload's pods that are in its quotas' counts.
    pub fn own_pods(&self) -> i64 {
        let seen = self.occupancy.get().and_then(Option::as_ref).map(|occupancy| occupancy.own_pods);
        seen.filter(|pods| *pods > 0).unwrap_or(self.existing_pods)
    }

    pub fn bound(&self) -> Option<Bound> {
        Some(bound::bound(&self.subject, self.survey()?, &self.lookups))
    }

    /// The node that all pods must share for a ReadWriteOnce volume's sake, where that can be seen.
    pub fn pin(&self) -> Option<Id> {
        let Sharing::OneNode { node, .. } = self.sharing() else { return None };
        let survey = self.survey()?;
        let loads = self.occupancy().into_iter().flat_map(|occupancy| &occupancy.loads);
        let mut running = survey.sites.iter().zip(loads).filter(|(_, load)| load.own > 0).map(|(site, _)| site.id);
        let mut selected = survey.sites.iter().filter(|site| site.selected).map(|site| site.id);
        let only = |ids: &mut dyn Iterator<Item = Id>| ids.next().filter(|_| ids.next().is_none());
        // A zonal disk moves with its pods, so where they run now comes before where it was made.
        let made_on = node.as_deref().filter(|node| survey.position(node).is_some()).map(id);
        only(&mut running).or(made_on).or(only(&mut selected))
    }

    /// Whether an autoscaler will add a node for a pod that has no room.
    pub fn is_elastic(&self) -> bool {
        self.settings.cluster.elastic && !self.subject.new.names_its_nodes()
    }

    /// What the nodes leave for a rollout, or `None` if they are unknown.
    pub fn headroom(&self, replicas: i64, suppose: Suppose) -> Option<Headroom> {
        let pin = if suppose.nodes_only { None } else { self.pin() };
        let elastic = self.is_elastic() && pin.is_none();
        let Subject { new, old, .. } = &self.subject;
        if elastic && new.repelling_keys(new).iter().chain(&new.repelling_keys(old)).all(|key| *key == HOSTNAME_LABEL) {
            return Some(Headroom::ample(replicas));
        }
        let trial = Trial {
            subject: &self.subject,
            survey: self.survey()?,
            occupancy: if suppose.nodes_only { None } else { self.occupancy() },
            lookups: &self.lookups,
            replicas,
            with_candidate: suppose.with_candidate,
            with_all_back: suppose.with_all_back,
            elastic,
            pin,
        };
        let mut headroom = trial.run();
        // An autoscaler may open a zone that has no node now, and a disk may move to another node.
        headroom.exact &= !elastic && pin.is_none();
        Some(headroom)
    }
}

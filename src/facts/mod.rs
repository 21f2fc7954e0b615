//! The one layer that fetches. A fact is looked up when a rule first needs it, the cheap ones before the dear.
//!
//! An answer is the same whichever rule asks first.

mod admitted;
mod autoscalers;
mod census;
mod lookups;

use std::cell::OnceCell;

pub use lookups::Lookups;

use crate::{
    api::{CLAIM, Claim, NODE, POD, QUOTA, Quota, RESOURCE_SLICE, ResourceSlice, SpreadConstraint, VOLUME},
    capacity::{
        blocker::{Blocker, Obstacle},
        bound::Bound,
        growth::Growth,
        lingering::Lingering,
        outlook::Outlook,
        rollout::Rollout,
        scene::Scene,
        survey::Survey,
        surveyor::Brief,
        volumes::{self, Sharing},
    },
    history::SpreadKey,
    known::{Answer, Known, Missing},
    settings::Settings,
    workload::{PodInfo, Workload},
};
use census::Census;

/// The rollout to look things up for.
pub struct Question<'a> {
    pub new: &'a Workload<'a>,
    /// Without it, the rollout is from an earlier revision just like `new`.
    pub old: Option<&'a Workload<'a>>,
    /// The one of those whose status is true of this cluster.
    pub live: Option<&'a Workload<'a>>,
    /// The policy's own constraints in `new`, which are left out.
    pub ours: &'a [SpreadKey],
    pub candidate: Option<SpreadConstraint<'a>>,
    pub most_replicas: i32,
    /// A device that nothing counts leaves the room unknown, rather than free.
    pub needs_device: bool,
}

pub struct Facts<'a> {
    pub settings: &'a Settings,
    pub workload: &'a Workload<'a>,
    /// The two templates as they are written.
    pub written: Rollout<'a>,
    pub lookups: Lookups<'a>,
    old: &'a Workload<'a>,
    needs_device: bool,
    claims: OnceCell<Known<Vec<Claim<'a>>>>,
    sharing: OnceCell<Sharing<'a>>,
    admitted: OnceCell<Rollout<'a>>,
    survey: OnceCell<Known<Survey>>,
    whole_survey: OnceCell<Known<Survey>>,
    census: OnceCell<Known<Census<'a>>>,
}

impl<'a> Facts<'a> {
    pub fn new(question: Question<'a>, settings: &'a Settings, lookups: Lookups<'a>) -> Self {
        let Question { new: workload, old, live, ours, candidate, most_replicas, needs_device } = question;
        let mut new = PodInfo::of(workload, "new revision");
        new.spec.spreads.retain(|spread| !ours.iter().any(|it| it.hard && spread.topology_key == &*it.key));
        let is_free = |it: &SpreadConstraint| new.spec.spreads.iter().all(|own| own.topology_key != it.topology_key);
        let written = Rollout {
            candidate: candidate.filter(|it| new.is_scheduled() && is_free(it)),
            new,
            old: PodInfo::of(old.unwrap_or(workload), "old revision"),
            same_template: old.is_none(),
            most_replicas: most_replicas.into(),
            running: live.map(|live| live.running(old.is_some())).unwrap_or_default(),
            devices: None,
            missing: None,
            unmade_volume: None,
        };
        Self {
            settings,
            workload,
            written,
            lookups,
            old: old.unwrap_or(workload),
            needs_device,
            claims: OnceCell::new(),
            sharing: OnceCell::new(),
            admitted: OnceCell::new(),
            survey: OnceCell::new(),
            whole_survey: OnceCell::new(),
            census: OnceCell::new(),
        }
    }

    fn claims(&self) -> Known<&[Claim<'a>]> {
        if self.workload.pod.volumes.iter().all(|volume| volume.claim.is_none()) {
            return Known::Yes(&[]);
        }
        self.lookups.consult();
        self.claims
            .get_or_init(|| self.lookups.list(CLAIM, Some(self.written.new.namespace)))
            .as_ref()
            .map(Vec::as_slice)
    }

    pub fn sharing(&self) -> &Sharing<'a> {
        let claims = self.claims().yes();
        self.sharing.get_or_init(|| volumes::sharing(&self.workload.pod, claims))
    }

    /// The rollout with the pods that will really run, as far as no running pod is needed to tell.
    pub fn admitted(&self) -> &Rollout<'a> {
        self.lookups.consult();
        self.admitted.get_or_init(|| {
            let claims = self.lookups.is_enabled(VOLUME).then(|| self.claims().yes()).flatten().unwrap_or_default();
            admitted::admit(
                &self.written,
                [self.workload, self.old].map(|it| &it.template.annotations),
                claims,
                &self.lookups,
            )
        })
    }

    fn brief(&self, read_all: bool) -> Brief<'static> {
        Brief { read_all, find_members: autoscalers::are_looked_for(self.settings, &self.lookups), ..Brief::default() }
    }

    /// The nodes, as if they were empty.
    pub fn survey(&self, read_all: bool) -> Known<&Survey> {
        let rollout = self.admitted();
        let is_enough = |it: &&Known<Survey>| it.as_ref().yes().is_none_or(|survey| survey.is_whole);
        let cell =
            if read_all && self.survey.get().filter(is_enough).is_none() { &self.whole_survey } else { &self.survey };
        cell.get_or_init(|| self.lookups.survey(rollout, self.settings, &self.brief(read_all))).as_ref()
    }

    /// Whether the pods may be listed. It takes the nodes to tell.
    fn pods_are_affordable(&self) -> Known<()> {
        let most = self.settings.cluster.max_nodes_for_pods;
        if !self.lookups.is_enabled(POD) {
            return Known::Disabled;
        }
        let too_many =
            self.lookups.ask(NODE, |cluster| Ok(cluster.has_more_nodes_than(most.unwrap_or(0))? && most.is_some()));
        too_many.and_then(|too_many| {
            if too_many { Known::Failed(Missing::TooManyNodes(most.unwrap_or(0))) } else { Known::Yes(()) }
        })
    }

    fn census(&self) -> Known<&Census<'a>> {
        let (is_pinned, rollout) = (matches!(self.sharing(), Sharing::OneNode { .. }), self.admitted());
        let take = |()| Census::take(rollout, self.workload, self.settings, &self.lookups, &self.brief(is_pinned));
        self.census.get_or_init(|| self.pods_are_affordable().and_then(take)).as_ref()
    }

    fn growth(&self, survey: &Survey, rollout: &Rollout, is_urgent: bool) -> Growth {
        let mut growth = match survey.is_whole && autoscalers::are_looked_for(self.settings, &self.lookups) {
            true => autoscalers::growth(survey, rollout, &self.lookups, is_urgent),
            false => Growth::default(),
        };
        // A DeviceClass can stand behind an extended resource, which no node then lists.
        if is_urgent && survey.lacks_an_extended_resource() {
            let slices = self.lookups.list::<ResourceSlice>(RESOURCE_SLICE, None);
            let has_dra = slices.as_ref().yes().is_some_and(|it| !it.is_empty());
            let why = has_dra.then_some(Missing::UncountedDevice("no node lists them, but DRA may supply them"));
            why.or(slices.failure()).into_iter().for_each(|why| growth.add_unknown(why));
        }
        growth
    }

    /// All but the quotas. Unless `with_pods`, they count as unknown where they could have been listed.
    pub fn scene(&self, with_pods: bool) -> Scene<'_> {
        let (sharing, admitted) = (self.sharing(), self.admitted());
        let (elastic, is_pinned) = (self.settings.cluster.elastic, matches!(sharing, Sharing::OneNode { .. }));
        let needs_no_node = elastic && !is_pinned && !admitted.new.names_its_nodes() && admitted.repels_only_by_node();
        let census = match with_pods {
            _ if !self.lookups.is_enabled(POD) => Known::Disabled,
            true => self.census(),
            false if self.lookups.is_enabled(NODE) => Known::Failed(Missing::TooManyNodes(0)),
            false => Known::Disabled,
        };
        // Without pods, only an autoscaler can prove room, and any node may be the one that shows its shape.
        let may_grow =
            || !self.settings.cluster.pools.is_empty() || autoscalers::are_looked_for(self.settings, &self.lookups);
        let (rollout, nodes) = match census {
            Known::Yes(census) => (&census.rollout, Known::Yes(&census.survey)),
            _ if needs_no_node => (admitted, Known::Disabled),
            _ => (admitted, self.survey(is_pinned || (census.failure().is_some() && may_grow()))),
        };
        Scene {
            rollout,
            sharing,
            claims: self.claims().map(drop),
            growth: nodes.clone().yes().map(|survey| self.growth(survey, rollout, false)).unwrap_or_default(),
            nodes,
            pods: census.map(|census| (&census.neighbours, &census.usage)),
            quotas: Known::Disabled,
            elastic,
            needs_device: self.needs_device,
        }
    }

    /// What any autoscaler can add, whether or not a node hints at one.
    pub fn all_growth(&self, scene: &Scene) -> Growth {
        scene.nodes.clone().yes().map(|survey| self.growth(survey, scene.rollout, true)).unwrap_or_default()
    }

    /// Lists no pods unless `with_pods`.
    pub fn estimate(&self, replicas: i32, with_pods: bool) -> Outlook {
        let scene = self.scene(with_pods);
        let quotas: Known<Vec<Quota>> = self.lookups.list(QUOTA, Some(self.written.new.namespace));
        let scene = Scene { quotas: quotas.as_ref().map(Vec::as_slice), ..scene };
        let outlook = Outlook::of(&scene, replicas);
        let growth = outlook.has_no_room_to_surge().then(|| self.all_growth(&scene));
        match growth.filter(Growth::is_possible) {
            Some(growth) => Outlook::of(&Scene { growth, ..scene }, replicas),
            None => outlook,
        }
    }

    /// Lists pods only where that is affordable, and nothing cheaper settles the question.
    pub fn outlook(&self, replicas: i32) -> Outlook {
        let is_thrifty = !self.lookups.is_at_hand();
        let may_list = || self.settings.cluster.elastic || self.pods_are_affordable().is_yes();
        let cheap = (is_thrifty && may_list()).then(|| self.estimate(replicas, false));
        cheap.filter(|outlook| self.settles_it(outlook)).unwrap_or_else(|| self.estimate(replicas, true))
    }

    /// Whether no pod could change the strategy that follows from an outlook made without them.
    fn settles_it(&self, outlook: &Outlook) -> bool {
        let most = &outlook.fit.at_most;
        // The running pods may show tolerations that admission adds.
        let has_no_tainted_node = || self.survey(false).yes().is_some_and(|survey| !survey.tally.has_tainted());
        let is_final = match &most.blocker {
            Some(Blocker { obstacle: Obstacle::Quota { .. } | Obstacle::Refused(_), .. }) => true,
            Some(Blocker {
                obstacle: Obstacle::AntiAffinity { .. } | Obstacle::HostPort { .. } | Obstacle::NoNode { .. },
                absent,
            }) => absent.out_for_now == 0 && has_no_tainted_node(),
            _ => false,
        };
        // Each new pod is sure to fit where an old one was, unless that node takes none for now.
        let one_by_one = || {
            outlook.may_fit()
                && (most.needed, most.opening) == (1, 1)
                && self.workload.takes_the_place_of(self.old)
                && (self.settings.cluster.elastic || !self.survey(true).yes().is_some_and(Survey::has_a_node_out))
        };
        outlook.has_room_to_surge() || (is_final && (most.fit == 0 || one_by_one()))
    }

    /// The replica bound. Autoscalers are asked only if today's nodes are not `enough`.
    pub fn bound(&self, enough: &dyn Fn(&Bound) -> bool) -> Option<Bound> {
        if self.settings.cluster.elastic {
            return Some(Bound::lifted());
        }
        let (survey, rollout) = (self.survey(false).yes()?, self.admitted());
        let bound = Bound::of(rollout, survey);
        if enough(&bound) || rollout.new.names_its_nodes() {
            return Some(bound);
        }
        // A manifest has no status, so only its running pods can show that admission lets them onto more nodes.
        let census = self.lookups.is_at_hand().then(|| self.census().yes()).flatten();
        if let Some(bound) = census.map(|it| Bound::of(&it.rollout, &it.survey)).filter(|bound| enough(bound)) {
            return Some(bound);
        }
        let growth = self.growth(survey, rollout, true);
        if growth.can_grow || survey.per_pod == Answer::Yes {
            return Some(Bound::lifted());
        }
        let per_pod = (survey.per_pod == Answer::Perhaps).then_some(Missing::Autoscaler);
        Some(Bound { doubt: bound.doubt.clone().or(growth.open_ended).or(per_pod), ..bound })
    }

    /// A pod of the workload's that `Recreate` would wait for.
    pub fn lingering(&self) -> Option<Lingering> {
        if self.written.same_template && self.written.running.pods == 0 {
            return None;
        }
        let own = self.census().yes().map(|census| &census.neighbours.own[..]);
        if own.is_some_and(<[_]>::is_empty) {
            return None;
        }
        Lingering::among(own, self.survey(true).yes()?)
    }
}

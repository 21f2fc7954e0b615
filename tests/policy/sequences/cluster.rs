//! A model of the Deployment controller, the scheduler and the kubelets, which shares no code with the planner.

use crate::support::*;

/// Pods of this image never become Ready.
pub const BAD: u8 = 0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Node {
    pub is_cordoned: bool,
    /// The CPUs that another workload holds, of 8.
    pub taken: i64,
}

#[derive(Clone)]
pub struct Pod {
    pub template: Value,
    node: Option<usize>,
    id: usize,
}

#[derive(Clone, Default)]
pub struct Cluster {
    pub nodes: Vec<Node>,
    pub pods: Vec<Pod>,
    started: usize,
}

pub struct Outcome {
    pub finished: bool,
    pub fewest_ready: i64,
}

impl Pod {
    fn cpus(&self) -> i64 {
        self.template["spec"]["containers"][0]["resources"]["limits"]["cpu"]
            .as_str()
            .map_or(0, |it| it.parse().unwrap())
    }

    /// Each node has one GPU, and one of each port.
    fn holds(&self, what: &str) -> bool {
        self.template.to_string().contains(what)
    }

    pub fn is_ready(&self) -> bool {
        self.node.is_some() && !self.holds(&format!("app:{BAD}\""))
    }
}

pub fn brief(template: &Value) -> String {
    let (text, container) = (template.to_string(), &template["spec"]["containers"][0]);
    let traits = ["hostPort", "podAntiAffinity", "nodeSelector", "DoNotSchedule", "ScheduleAnyway"];
    let traits = Vec::from_iter(traits.into_iter().filter(|it| text.contains(it)));
    format!("{} {} {traits:?}", container["image"], container["resources"]["limits"]).replace('"', "")
}

impl std::fmt::Debug for Cluster {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let pods = Vec::from_iter(self.pods.iter().map(|it| (it.node, brief(&it.template))));
        write!(f, "{:?}\n{pods:?}", Vec::from_iter(self.nodes.iter().map(|it| (it.is_cordoned, it.taken))))
    }
}

impl Cluster {
    pub fn world(&self) -> World {
        let mut world = gpus(self.nodes.len()).defaults();
        for (at, node) in self.nodes.iter().enumerate() {
            let tenant = other_pod(&app(1).needs("cpu", &node.taken.to_string()), at);
            world = world.node(at, if node.is_cordoned { cordoned() } else { json!({}) }).with([tenant]);
        }
        world.with(self.pods.iter().map(|pod| {
            let object = own_pod(&json!({"spec": {"template": pod.template}}), 0);
            let ready = json!({"type": "Ready", "reason": (!pod.is_ready()).then_some("ContainersNotReady")});
            merged(
                object,
                json!({"spec": {"nodeName": pod.node.map(|at| format!("n{at}"))}, "status": {"conditions": [ready]}}),
            )
        }))
    }

    pub fn count(&self, is_it: impl Fn(&Pod) -> bool) -> i64 {
        self.pods.iter().filter(|pod| is_it(pod)).count() as i64
    }

    pub fn free_cpus(&self, node: usize) -> i64 {
        8 - self.nodes[node].taken - self.pods.iter().filter(|it| it.node == Some(node)).map(Pod::cpus).sum::<i64>()
    }

    /// The node with the fewest pods of the revision, among those that take the pod.
    fn place(&self, pod: &Pod) -> Option<usize> {
        let open = || (0..self.nodes.len()).filter(|at| !self.nodes[*at].is_cordoned && !pod.holds("nodeSelector"));
        let peers = |at: &usize| self.count(|it| it.node == Some(*at) && it.template == pod.template);
        let least = open().map(|at| peers(&at)).min()?;
        let clash = |other: &Pod| {
            ["hostPort", GPU].iter().any(|it| pod.holds(it) && other.holds(it))
                || [pod, other].iter().any(|it| it.holds("podAntiAffinity"))
        };
        let takes = |at: &usize| {
            self.free_cpus(*at) >= pod.cpus()
                && self.count(|it| it.node == Some(*at) && clash(it)) == 0
                && (!pod.holds("DoNotSchedule") || peers(at) == least)
        };
        open().filter(takes).min_by_key(peers)
    }

    /// Those that are not Ready go first, and then those that share a node. Beyond that, luck goes against the rollout.
    fn stop_one(&mut self, is_it: impl Fn(&Pod) -> bool) {
        let rank = |pod: &Pod| {
            let node = pod.node.map(|at| self.nodes[at]).unwrap_or_default();
            (pod.is_ready(), pod.node.is_some(), -self.count(|it| it.node == pod.node), !node.is_cordoned, -node.taken)
        };
        let id = self.pods.iter().filter(|pod| is_it(pod)).min_by_key(|pod| rank(pod)).unwrap().id;
        self.pods.retain(|pod| pod.id != id);
    }

    /// Runs until nothing moves, and writes the status.
    pub fn settle(&mut self, deployment: &mut Value) -> Outcome {
        let spec = deployment["spec"].clone();
        let (template, replicas) = (&spec["template"], spec["replicas"].as_i64().unwrap());
        let pods = |name: &str, bias: i64| match &spec["strategy"]["rollingUpdate"][name] {
            Value::String(percent) => (percent.trim_end_matches('%').parse::<i64>().unwrap() * replicas + bias) / 100,
            count => count.as_i64().unwrap_or(0),
        };
        let is_recreate = spec["strategy"]["type"] == "Recreate";
        let surge = pods("maxSurge", 99);
        let unavailable = pods("maxUnavailable", 0).max((surge == 0).into());
        let (is_new, is_old) = (|it: &Pod| it.template == *template, |it: &Pod| it.template != *template);
        let mut fewest_ready = replicas;
        loop {
            let (all, new, ready) = (self.count(|_| true), self.count(is_new), self.count(Pod::is_ready));
            fewest_ready = fewest_ready.min(ready);
            let spare = all - (replicas - unavailable) - self.count(|it| is_new(it) && !it.is_ready());
            let may_stop =
                spare > 0 && (ready > replicas - unavailable || self.count(|it| is_old(it) && !it.is_ready()) > 0);
            let mut waiting = self.pods.iter().enumerate().filter(|(_, pod)| pod.node.is_none());
            let placed = waiting.find_map(|(at, pod)| Some((at, self.place(pod)?)));
            if spec["paused"] == true {
                break;
            } else if new > replicas {
                self.stop_one(is_new);
            } else if new < all && (is_recreate || may_stop) {
                self.stop_one(is_old);
            } else if new < replicas && all < replicas + surge {
                self.started += 1;
                self.pods.push(Pod { template: template.clone(), node: None, id: self.started });
            } else if let Some((at, node)) = placed {
                self.pods[at].node = Some(node);
            } else {
                break;
            }
        }
        let (all, new, ready) = (self.count(|_| true), self.count(is_new), self.count(Pod::is_ready));
        deployment["status"] = json!({"replicas": all, "updatedReplicas": new, "availableReplicas": ready});
        Outcome { finished: [all, new, ready] == [replicas; 3], fewest_ready }
    }
}

//! Whether a new version may have migrated data, so that the old one is not safe to bring back.

use k8s_openapi::api::core::v1::{Container, ContainerState, Pod, Volume};
use rollout_guard_diagnosis::objects::{PodExt, items, text};

use super::decider::Decider;

impl Decider<'_> {
    /// The volume of `pod` whose data may have been migrated, unless the author has said that the old version can run on
    /// that. The pods of an interrupted rollout may have gone, so they are taken to have run with this pod's volumes.
    pub(super) fn volume_at_risk<'p>(&self, pod: &'p Pod) -> Option<&'p str> {
        let spec = pod.pod_spec().filter(|_| !self.state.manifest.may_bring_back_after_writes())?;
        let follows_a_stop = self.interrupted_stop().is_some();
        let containers = items(&spec.init_containers).iter().chain(&spec.containers);
        let mut writable =
            containers.filter(|container| follows_a_stop || has_run(pod, container)).flat_map(writable_volumes);
        writable.find(|name| pod.volumes().iter().any(|volume| volume.name == *name && keeps_writes(volume)))
    }
}

fn has_run(pod: &Pod, container: &Container) -> bool {
    let shows_a_run = |state: &ContainerState| {
        state.running.is_some() || state.terminated.as_ref().is_some_and(|end| text(&end.reason) != "StartError")
    };
    let statuses = pod.statuses().filter(|status| status.name == container.name);
    statuses.flat_map(|status| [&status.state, &status.last_state]).flatten().any(shows_a_run)
}

fn writable_volumes(container: &Container) -> impl Iterator<Item = &str> {
    let mounts = items(&container.volume_mounts).iter().filter(|mount| mount.read_only != Some(true));
    mounts.map(|mount| &*mount.name).chain(items(&container.volume_devices).iter().map(|device| &*device.name))
}

fn keeps_writes(volume: &Volume) -> bool {
    let ends_with_the_pod = volume.empty_dir.is_some() || volume.ephemeral.is_some();
    let is_configuration = volume.config_map.is_some()
        || volume.secret.is_some()
        || volume.projected.is_some()
        || volume.downward_api.is_some()
        || volume.image.is_some();
    let is_read_only = volume.persistent_volume_claim.as_ref().is_some_and(|claim| claim.read_only == Some(true))
        || volume.nfs.as_ref().is_some_and(|nfs| nfs.read_only == Some(true))
        || volume.csi.as_ref().is_some_and(|csi| csi.read_only == Some(true));
    !(ends_with_the_pod || is_configuration || is_read_only)
}

//! What a service's users see, on real kubelets, containerd and kube-proxy, with a client that counts failed requests.
//!
//! The tests run side by side in one cluster. Kubewarden is a stand-in, and an extended resource stands in for a GPU.

mod controller;
mod devices;
mod diagnosis;
mod drain;
mod recovery;
mod room;
mod shutdown;
mod support;
mod versions;
mod volumes;

use std::sync::LazyLock;

use anyhow::Result;
use harness::nodes::{
    self, Cluster,
    Guard::{self, NoPolicy, PolicyAlone, PolicyAndController},
};
use libtest_mimic::{Arguments, Trial};

const BOTH: &[Guard] = &[PolicyAlone, PolicyAndController];

/// Each test runs once under each of its guards.
macro_rules! trials {
    ($($test:path => $guards:expr,)*) => {
        [$(trials(stringify!($test), $test, $guards)),*].into_iter().flatten().collect()
    };
}

fn main() -> Result<()> {
    let arguments = Arguments::from_args();
    if !arguments.list {
        nodes::isolate()?;
    }
    // The longest come first.
    let mut trials: Vec<Trial> = trials![
        diagnosis::a_dead_node_is_named_and_no_rollback_is_offered_that_would_stick_too => &[NoPolicy],
        drain::matrix::kubectl_drains_three_nodes_in_turn => &[PolicyAndController],
        drain::matrix::a_stand_in_for_karpenter_drains_three_nodes_in_turn => &[PolicyAndController],
        drain::matrix::a_taint_that_is_taken_back_keeps_the_pod => &[PolicyAndController],
        drain::matrix::a_rollout_in_the_middle_leaves_only_new_pods => &[PolicyAndController],
        drain::matrix::a_scale_in_the_middle_leaves_the_new_count => &[PolicyAndController],
        drain::matrix::a_deleted_deployment_takes_its_detached_pod_along => &[PolicyAndController],
        drain::matrix::a_killed_controller_is_followed_by_one_that_ends_the_move => &[PolicyAndController],
        drain::matrix::restore_hands_the_pod_back_after_an_uninstall => &[PolicyAndController],
        drain::matrix::a_cordon_with_no_drain_ends_with_the_same_pod => &[PolicyAndController],
        drain::matrix::a_drain_goes_ahead_with_no_room_no_start_or_no_controller => &[PolicyAndController],
        drain::matrix::a_node_that_comes_back_gets_its_pod_back => &[PolicyAndController],
        recovery::a_release_that_only_crashes_gets_its_old_pod_back_after_one_trial => &[PolicyAndController],
        recovery::a_release_that_is_ready_for_a_moment_and_then_crashes_is_undone => &[PolicyAndController],
        recovery::a_broken_fix_for_a_broken_release_brings_back_the_version_that_served => &[PolicyAndController],
        recovery::a_mistyped_tag_is_undone_and_the_rollout_goes_on_once_it_is_pushed => &[PolicyAndController],
        recovery::a_missing_secret_gets_all_three_old_pods_back_until_it_exists => &[PolicyAndController],
        recovery::four_replicas_that_share_four_seats_finish_by_their_authors_strategy => &[PolicyAndController],
        recovery::a_version_that_may_have_written_is_undone_only_on_request => &[PolicyAndController],
        controller::a_rollout_that_stalled_before_the_install_is_only_reported => &[PolicyAndController],
        controller::the_other_replica_takes_over_when_the_leaders_node_dies => &[PolicyAndController],
        versions::broken_versions_stop_no_pod_and_a_late_slow_one_rolls_out => BOTH,
        drain::a_drain_loses_no_request_of_a_labelled_deployment => &[PolicyAndController],
        drain::an_uncordon_keeps_the_pod_that_served => &[PolicyAndController],
        devices::a_host_port_release_stops_no_pod_while_a_node_is_drained => BOTH,
        room::the_last_pod_serves_until_a_job_frees_its_room => BOTH,
        room::the_last_pod_outlasts_a_job_and_a_bad_image => BOTH,
        room::the_last_pod_serves_until_a_cordoned_node_is_back => BOTH,
        room::three_replicas_serve_until_a_job_frees_their_room => BOTH,
        room::three_replicas_outlast_a_job_and_a_bad_image => BOTH,
        room::allowing_downtime_frees_the_last_pods_room => BOTH,
        devices::the_only_gpu_is_freed_by_recreate_and_the_downtime_is_announced => BOTH,
        devices::a_denied_pod_lookup_stops_no_pod_while_another_gpu_is_free => BOTH,
        volumes::a_pod_that_must_land_beside_the_old_one_keeps_its_authors_strategy => BOTH,
        shutdown::releases_and_a_scale_down_lose_no_request => BOTH,
        shutdown::releases_lose_requests => &[NoPolicy],
        diagnosis::a_kubelets_rejections_get_an_event_and_the_metric => &[PolicyAndController],
    ];
    trials.extend(diagnosis::quick_plots().map(|plot| {
        trial(format!("diagnosis::wait_judges_rightly ({plot:?})"), move |cluster| {
            diagnosis::wait_judges_rightly(cluster, plot)
        })
    }));
    libtest_mimic::run(&arguments, trials).exit()
}

fn trials(name: &str, test: fn(&Cluster, Guard) -> Result<()>, guards: &[Guard]) -> Vec<Trial> {
    guards.iter().map(|&guard| trial(format!("{name} ({guard})"), move |cluster| test(cluster, guard))).collect()
}

fn trial(name: String, test: impl FnOnce(&Cluster) -> Result<()> + Send + 'static) -> Trial {
    static CLUSTER: LazyLock<Result<Cluster>> = LazyLock::new(Cluster::start);
    Trial::test(name, move || {
        let cluster = CLUSTER.as_ref().map_err(|cause| format!("the cluster did not start: {cause:#}"))?;
        Ok(test(cluster).map_err(|cause| format!("{cause:#}{}", cluster.describe_failed_nodes()))?)
    })
}

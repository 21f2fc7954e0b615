//! Where the scheduler puts the controller's own pods.

use harness::project;

use crate::*;

#[test]
fn its_replicas_take_different_nodes_and_still_roll_out_on_one() {
    let stage = shared_stage();
    let shipped = project::object(&project::path("deploy/controller/deployment.yaml")).unwrap()["spec"].take();
    for nodes in [1, 2] {
        let bench =
            Bench::new(&stage.plane, &[], nodes, json!({"metadata": {"labels": {"kubernetes.io/os": "linux"}}}));
        let mut manifest = merged(bench.app(1), json!({"spec": shipped}));
        manifest = with_pod(&manifest, json!({"serviceAccountName": null}));
        bench.start(&manifest);
        assert_eq!(bench.nodes_in_use().len(), nodes);
        for _ in 0..3 {
            let revision = bench.stored()["metadata"]["generation"].to_string();
            bench.kubectl(&format!("set env deployment/app REVISION={revision}"));
            assert_eq!((bench.finish(), bench.nodes_in_use().len()), (1, nodes));
        }
    }
}

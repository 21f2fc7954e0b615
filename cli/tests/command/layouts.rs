//! However a manifest is laid out, `fix` makes the same change in it and keeps its comments.

#[path = "../shared/writer.rs"]
mod writer;

use writer::Writer;

use crate::support::*;

#[test]
fn any_layout_gets_the_same_change_and_keeps_its_comments() {
    let own = "      topologySpreadConstraints: [{topologyKey: rack, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}]\n";
    let manifests = [
        with_spec(GPU, "strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}"),
        with_spec(GPU, "strategy: {rollingUpdate: {maxSurge: 1}}"),
        with_spec(WEB, "strategy: {rollingUpdate: {maxSurge: 2}}") + own,
        with_spec(WEB, "strategy: {}") + "      topologySpreadConstraints: []\n",
        WEB.replace("          resources:", "          args: [two words, a b c]\n          resources:"),
    ];
    let mut folder = folder();
    let mut written = Vec::new();
    for seed in 0..300 {
        let manifest = &manifests[seed % manifests.len()];
        let Writer { text, comments, .. } = Writer::write(&parse(manifest), seed as u64);
        folder = folder.with(&format!("in/{seed}.yaml"), text.replace('\n', ["\n", "\r\n", "\r"][seed % 3]));
        written.push((text, comments));
    }
    let expected = manifests.map(|manifest| parse(&folder.pipe(&manifest, "fix --settings .blind").out));
    let run = folder.run("fix in --write --settings .blind");
    for (seed, (before, comments)) in written.iter().enumerate() {
        let after = folder.text(&format!("in/{seed}.yaml"));
        assert!(!run.errors.contains(&format!("error: in/{seed}.yaml")), "{before}");
        assert_eq!(parse(&after), expected[seed % expected.len()], "{before}");
        assert!((0..*comments).all(|index| after.contains(&format!("# note {index};"))), "{before}\n{after}");
    }
}

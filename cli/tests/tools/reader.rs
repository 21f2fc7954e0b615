//! Each file gives the same object here as it does in kubectl.

use crate::{folder_with, kubectl, support::*, writer::Writer};

/// What follows `x:` at the top of a Deployment.
const ODDITIES: &[&str] = &[
    " [\n  a,\n]",
    "\n  a: [\n    b\n  ]\n  c: {\n  d: e\n}",
    "\n  a: '{\n  \"b\": 1\n}'",
    "\n  a: \"b\nc\n\td\"",
    " [\"a\"]# c",
    " {a: 'b'}# c",
    " 'a'# c",
    " |# c\n  a",
    " [a,# c\n  b]",
    " [cat, -]",
    " [-, -a, a-]",
    " [http://a:1/b, a:b, a#b]",
    "\ta\t# c",
    " [yes, No, on, y, ~, Null, '', 2001-01-01, 1:30]",
    " [010, 0o17, 0x1_0, 0b11, 1_000, +1, -0, 3.0, 1e3, .5, 1., 08, 1.2.3]",
    " {1: a, true: b, 1.5: c}",
    " [!!str 1, !!int '2', !!float 3, !!null '', !!str , !!timestamp 2001-01-01]",
    " {a: &a {b: 1}, c: {b: 2, <<: *a}, d: {<<: *a, b: 2}, e: {<<: [{b: 3}, *a]}}",
    " {a: 1, a: 2, b, c: }",
    "\n  ? a\n  : b",
    " |+\n  a\n\n",
    " >2-\n    a\n  b\n\n  c",
    " |\n  no line end",
    r#" "\u00e9\x41\e\_\ \t\
  a""#,
    " a\n---# c\n",
    " a\n...\n",
];

#[test]
fn oddities_and_random_layouts_read_as_they_do_in_kubectl() {
    let mut folder = folder_with(&["kubectl"]);
    let odd = ODDITIES.iter().map(|text| format!("{WEB}x:{text}"));
    let mut object = parse(APART);
    object["x"] = json!({"a b": ["two words", "-", "it's {\"a\": [1, 2]} # not a comment", "yes", "1", "é ü"], "c": [[], {}, [[1]], null]});
    let json = format!(r#"{{"x":[3.0,1e3,0.5,"\/"],{}"#, &parse(WEB).to_string()[1..]);
    let texts: Vec<_> = odd.chain([json]).chain((0..150).map(|seed| Writer::write(&object, seed).text)).collect();
    for (index, text) in texts.iter().enumerate() {
        folder = folder.with(&format!("in/{index:03}.yaml"), text.replace('\n', ["\n", "\r\n"][index % 2]));
    }
    let printed = kubectl(&folder, "label --local -f in absent- -o json");
    let theirs: Vec<Value> = serde_json::Deserializer::from_str(&printed).into_iter().map(Result::unwrap).collect();
    assert_eq!(theirs.len(), texts.len());
    for (index, (text, theirs)) in texts.iter().zip(theirs).enumerate() {
        let run = folder.run(&format!("replay in/{index:03}.yaml --out {index}"));
        assert_eq!(run.code, 0, "{text}\n{}", run.errors);
        let ours: Value = serde_json::from_slice(&folder.read(&format!("{index}/request.json"))).unwrap();
        assert_eq!([&ours["object"]["x"], &ours["object"]["spec"]], [&theirs["x"], &theirs["spec"]], "{text}");
    }
}

#[test]
fn kubectl_reads_the_stream_that_fix_makes_of_several_files() {
    let folder = folder_with(&["kubectl"]);
    let two = format!("{:#}{}", parse(GPU), parse(WEB)).replace("  ", "\t");
    let folder = folder.with("in/a.json", two).with("in/b.yaml", APART).with("in/values.yaml", "kind: Deployment");
    let stream = folder.run("fix in").out;
    let names = kubectl(&folder.with("stream.yaml", stream), "label --local -f stream.yaml absent- -o name");
    assert_eq!(names, "deployment.apps/inference\ndeployment.apps/web\ndeployment.apps/cache\n");
}

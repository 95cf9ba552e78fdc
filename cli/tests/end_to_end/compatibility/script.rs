//! What a recording holds. A new feature adds its commands here, for the next one.

use serde_json::json;

use crate::harness::Daemon;

/// Leaves something of every kind in sets, and again in the log.
pub const FILLING: &[&str] = &[
    "create c --field n:int --field x:float --field ok:bool --field at:time --field tag:keyword \
     --field text:text:english --vector 2 --retention forever --history-mode full",
    "view create history --source c --history",
    "view create tagged --source c --where `n > 0` --key tag",
    "view create some --source c --where `ok = true`",
    "import c notes.jsonl --vector-field v --stream notes",
    "pin add c early",
    "flush c",
    "import c notes.jsonl --vector-field v --lane batch",
    r#"patch c 1 {"tag":"patched"}"#,
    "delete c --where `n = 2`",
    "delete c --prefix 4",
    "increment c counter 3",
    "set add c set a b",
    r#"put c expiring {"n":9} --expires-at 9000000000000000000"#,
    "compact c",
    "flush history",
    "pin add c middle",
    "backup c --to file:///proc/self/cwd/backup",
    "create shop/many --field n:int --field text:text --vector 8:l2 --retention forever",
    "import shop/many many.jsonl --vector-field v --lane batch",
    "create feed --clock source --partitions 2 --retention forever",
    r#"put feed flushed 1 --commit-ts 5 --source {"partition":0,"epoch":1,"seq":1}"#,
    r#"put feed closed 2 --commit-ts 10 --source {"partition":1,"epoch":1,"seq":1}"#,
    "flush feed",
    r#"put feed waiting 3 --commit-ts 20 --source {"partition":0,"epoch":1,"seq":2}"#,
    "create replaced --retention forever",
    "put replaced former 1",
    "import replaced notes.jsonl --lane replace",
    "create replica --retention forever",
    // Its settings fill a run of the root, since it is never opened.
    "create unused --synonyms synonyms.txt",
    "create shop --field name:text:french --field old:int --dynamic --vector 2:dot:f16 \
     --vector small=2:l2:int8 --vector terms=sparse --vector gone=2 --retention forever \
     --synonym `auberge, hôtel` --merge-fan-out 8",
    "view create shop-history --source shop --history",
    "import shop shop.jsonl --format rows -m opening",
    // So large that it is changed in parts from then on.
    "set add shop members MEMBERS",
    "pin add shop opened",
    "flush shop",
    "backup shop --to file:///proc/self/cwd/backup",
    "alter shop --add-field place:geo --drop-field old --drop-vector gone",
    "set add shop members late",
    "delete shop --prefix hotel/ -m mistake",
    "revert shop --to pin:opened --prefix hotel/ --yes -m mended",
    "pin add shop mended",
    r#"patch shop hotel/1 {"stars":5} --vector small=null"#,
    "branch shop trial --at pin:mended",
    r#"put trial own {"name":"école"} --vector terms={"indices":[7],"values":[2]}"#,
    "erase shop person/1 --yes -m request",
    "alter shop --add-field until:time",
    "backup shop --to file:///proc/self/cwd/backup",
    "set remove shop members m7",
    r#"patch shop hotel/2 {"stars":"none"} --vector small=[3,4] -m unflushed"#,
    "create forgetful --field text:text --vector 2 --embed mini:text",
    r#"put forgetful kept {"text":"given"} --vector [1,0]"#,
    r#"put forgetful hashed {"text":"secret"} --vector [0,1]"#,
    "erase forgetful hashed --yes",
    "compact forgetful --horizon now --yes",
];

/// For `c`.
pub const BATCH: &str = r#"{"ops":[{"delete_range":["5","6"]},{"put":"7","value":{"n":7,"tag":["a","b"]},"vector":[1,3]},{"remove":"set","members":["a"]},{"increment":"counter","by":-1},{"delete":"0"}]}"#;

/// For `replica`. The second loses.
pub const COPIES: &str = r#"{"commit_ts":"70","origin":"0123456789abcdef0123456789abcdef","author_clock":"8000000000000000000","ops":[{"put":"a","base64":"/wA="}]}
{"commit_ts":"71","origin":"fedcba9876543210fedcba9876543210","author_clock":"7000000000000000000","ops":[{"put":"a","text":"late"}]}"#;

/// For `shop`.
const SHOP: &str = r#"{"key":"hotel/1","value":{"name":"Le Grand Hôtel historique","old":1,"stars":4,"town":{"name":"Lyon"},"place":{"lat":45.76,"lon":4.84}},"vector":[0.1,1],"vectors":{"small":[1,2],"terms":{"indices":[7,9],"values":[0.5,1]},"gone":[1,1]}}
{"key":"hotel/2","value":{"name":"L'hôtel grand et fermé","stars":3.5,"until":"infinity","place":{"lat":48.86,"lon":2.35}},"vector":[1,0.1],"vectors":{"terms":{"indices":[7],"values":[3]}}}
{"key":"hotel/3","value":{"name":"東京の旅館","stars":true,"until":"9999-12-31"},"vectors":{"small":[0.3,9]}}
{"key":"person/1","value":{"name":"effacé"},"vector":[1,1]}
{"key":"person/2","value":{"name":"gardé"}}
"#;

/// Every text that is written comes with its vector, so this is never called.
const EMBEDDER: &str =
    "\n[embedders.mini]\nurl = \"http://embedder.invalid/v1\"\nmodel = \"mini\"\n";

/// Strict reads, after which the views have everything.
pub const SETTLING: &[&str] =
    &["count tagged", "count some", "history c 1", "history shop hotel/2"];

/// Their answers must stay the same. A page that has a token is followed by the next.
pub const QUESTIONS: &[&str] = &[
    "export c",
    "export c --as-of pin:early",
    "get c counter set expiring --with-state",
    "get c 1 --select tag --with-vector --consistency best-effort --token-file secret",
    "count c --where `x < :x AND ok = true AND at > '2026-01-01'` --param x=2",
    "scan c --reverse --range 1 9 --limit 2 --consistency bounded:1s --at-least pin:middle",
    "scan c --sort tag:desc --facet tag --select n --limit 2",
    "search c --text `running foxes` --all-terms --limit 1",
    "search c --text fox --as-of pin:early",
    "search c --vector [1,2] --exact --limit 2",
    "search c --text fox --vector [1,2]",
    "search shop/many --vector [7,7,7,7,7,7,7,7] --effort 20 --limit 1 --where `n >= 0`",
    "search shop/many --text `w3 common` --limit 2",
    "count shop/many --where `n BETWEEN 10 AND 4000` --prefix 1",
    "history c 1 --limit 2",
    "history c 4",
    "history c counter",
    "history replica a",
    "changes c",
    "diff c pin:early pin:middle",
    "export tagged",
    "export some",
    "export feed",
    "export replaced",
    "export replica",
    "pin list c",
    "export shop",
    "export shop --as-of pin:opened",
    "export trial",
    "export forgetful",
    "scan shop --where `stars >= 3 AND place WITHIN 500 km OF (48, 2)` --sort stars:desc --stats stars",
    "scan shop --where `until = 'infinity' OR town.name ILIKE 'ly%'` --group-by town.name --total",
    "search shop --text `\"grand hôtel\" -fermé` --syntax --highlight name",
    "search shop --text `auberge histori` --type-ahead --typos",
    "search shop --text 東京 --as-of pin:opened",
    "search shop --vector [1,2] --using small --exact",
    r#"search trial --vector terms={"indices":[7],"values":[1]} --vector [1,0] --exact"#,
    "history shop hotel/1",
    "history shop members --preview 40B",
    "history shop person/1",
    "log shop",
    "log shop --erasures",
    "log forgetful --erasures",
    "changes shop --prefix person/",
    "export shop --token-file bound",
    "backups shop --from file:///proc/self/cwd/backup",
    "alias show replaced",
    "list",
];

/// Their codes must stay the same.
pub const REFUSALS: &[&str] = &[
    "get c absent",
    "get absent 1",
    "count c --where `n >`",
    "count feed --token-file secret",
    "count replaced --as-of 1",
    "get trial person/1 --as-of pin:opened",
    "search shop --vector [1,2] --using gone --as-of pin:opened",
];

/// Their answers hold the time or a new id, so only their form must stay the same. A status has
/// another form during a rebuild, so a count waits for each.
pub const ORDERS: &[&str] = &[
    r#"put c new {"n":1} --vector [1,0] --ttl 1h --if-version 0 --until-visible"#,
    r#"patch c 1 {"n":7} --must-exist"#,
    "delete c --range 2 4",
    "count tagged",
    "delete c --where `n = 7`",
    "increment c counter",
    r#"put feed late 4 --commit-ts 30 --source {"partition":1,"epoch":1,"seq":2}"#,
    "get feed waiting",
    "import c notes.jsonl --vector-field v --lane batch",
    "import replaced notes.jsonl --lane replace",
    "alias undo replaced",
    "alter c --retention 1d",
    "pin add c late",
    "pin drop c early",
    "view reconcile some",
    "view rebuild tagged --yes",
    "count tagged",
    "view create other --source c --lag-budget 1h",
    "count other",
    "view drop other",
    "compact c",
    "restore copy --original c --from file:///proc/self/cwd/backup --at pin:middle",
    "get copy 5",
    "backup c --to file:///proc/self/cwd/backup --repair",
    "restore earlier --original shop --from file:///proc/self/cwd/backup --backup 1",
    "revert shop --to pin:opened --yes",
    "erase shop --where `stars = 4` --yes",
    "branch trial second",
    "compact trial",
    "drop shop-history --yes",
    "drop replica --yes",
    "create other --vector 2:dot",
    "flush other",
    "status",
    "top --count 1",
    "alter shop --field name:text:english --drop-field until --add-vector gone=3 --no-wait",
];

pub fn save_inputs(daemon: &Daemon) {
    let note = |n: u8| {
        // Long enough for a superseded body to be packed.
        let (tag, text) = (format!("t{}", n % 3), format!("the fox runs {n} times. ").repeat(8));
        json!({"id": n, "n": n, "x": 0.5, "ok": n < 4, "at": "2026-01-31", "tag": tag, "text": text, "v": [n, 1]})
    };
    daemon.save("notes.jsonl", String::from_iter((0..6).map(|n| format!("{}\n", note(n)))));

    // Enough for lists of vectors, and for terms kept as bitmaps.
    let mut rng = fastrand::Rng::with_seed(0);
    let row = |n: u32| {
        let vector = [(); 8].map(|()| if n == 77 { 7 } else { rng.u8(..16) });
        format!(
            "{}\n",
            json!({"id": n, "n": n, "text": format!("common w{}", n % 500), "v": vector})
        )
    };
    daemon.save("many.jsonl", String::from_iter((0..4200).map(row)));

    daemon.save("shop.jsonl", SHOP);
    let synonyms = (0..1000).map(|n| format!("word{n}, other{n}\n"));
    daemon.save("synonyms.txt", String::from_iter(synonyms));

    let sample = daemon.run("serve --sample-config").ok();
    let tokens = "[access]\ntokens = \"tokens.toml\"";
    daemon.save("esker.toml", sample.stdout().replace("[access]", tokens) + EMBEDDER);
}

//! What people type into a search box.

use serde_json::{Value, json};

use crate::harness::{Daemon, keys_of, scores_of};

/// Keyed `a`, `b`, and so on. A string is the member `t`.
pub fn shop(schema: &str, documents: impl IntoIterator<Item = impl Into<Value>>) -> Daemon {
    let daemon = Daemon::with_schema("", schema);
    let put = |(key, value): (char, Value)| json!({"put": key, "value": if value.is_string() { json!({"t": value}) } else { value }});
    daemon.commit(('a'..).zip(documents.into_iter().map(Into::into)).map(put));
    daemon
}

fn search(daemon: &Daemon, text: &str, flags: &str) -> Value {
    daemon.run(&format!("search c --text `{text}` {flags}")).json()
}

/// In the delta, and then in a set.
#[track_caller]
fn assert_finds(daemon: &Daemon, cases: &[(&str, &str, &str)]) {
    for _ in 0..2 {
        for &(text, flags, keys) in cases {
            assert_eq!(keys_of(&search(daemon, text, flags)), keys, "{text} {flags}");
        }
        daemon.run("flush c").ok();
    }
}

#[test]
fn every_script_and_spelling_is_found() {
    let texts = [
        "仓库明天发送新的打印机",
        "请用USB连接打印机",
        "ฉันชอบดื่มกาแฟทุกเช้า",
        "crème brûlée",
        "cre\u{300}me bru\u{302}le\u{301}e",
        "पत्र आया",
        "मित्र आया",
        "İzmir limanı",
        "IŞIK",
        "ｶﾒﾗ oﬃce main\u{ad}tenance",
        "hôtel Fußball",
        "FUSSBALL",
        "새 프린터를 샀다",
    ];
    let cases = [
        ("打印机", "a b"),
        ("ＵＳＢ", "b"),
        ("库", "a"),
        ("กาแฟ", "c"),
        ("brûlée", "d e"),
        ("le", ""),
        ("पत्र", "f"),
        ("izmir", "h"),
        ("ışık", "i"),
        ("カメラ", "j"),
        ("office", "j"),
        ("maintenance", "j"),
        ("hotel", "k"),
        ("fussball", "k l"),
        ("프린터", "m"),
    ];
    assert_finds(
        &shop("--field t:text", texts),
        &cases.map(|(text, keys)| (text, "--sort _key", keys)),
    );
    assert_finds(
        &shop("--field t:text:exact", ["café", "Cafe"]),
        &[("CAFÉ", "", "a"), ("cafe", "", "b")],
    );
    assert_finds(
        &shop("--field t:text:french", ["l'hôtel", "réalisées"]),
        &[("hotel", "", "a"), ("l'eau", "", ""), ("realisees", "", "b"), ("réaliser", "", "b")],
    );
    let symbols =
        shop("--field t:text:symbols", ["C developer", "C++ developer", "C# developer", "🍋 tart"]);
    assert_finds(&symbols, &[("C++", "", "b a c"), ("C#", "--all-terms", "c"), ("🍋", "", "d")]);
}

#[test]
fn stop_words_are_not_required() {
    let daemon = shop(
        "--field t:text:english",
        ["it's raining", "a text editor", "the editor of the paper"],
    );
    assert_finds(
        &daemon,
        &[
            ("baker's", "", ""),
            ("the editor for text", "--all-terms", "b"),
            ("of the", "--all-terms", "c"),
            ("text editor rain", "--min-terms 2", "b"),
        ],
    );
    assert_eq!(daemon.run("analyze c t `Baker's Cafés`").json()["terms"], json!(["baker", "cafe"]));
    daemon.run("analyze c other x").fails("invalid-argument", "other");
}

#[test]
fn all_terms_does_without_no_word_that_means_something() {
    let rows = [
        json!("comedy film"),
        json!("war film"),
        json!({"s": "C developer"}),
        json!({"s": "C++ developer"}),
        json!("C++ developer"),
    ];
    let daemon = shop("--field t:text:english --field b:text:german --field s:text:symbols", rows);
    assert_finds(
        &daemon,
        &[
            ("war film", "--all-terms", "b"),
            ("war in film", "--all-terms", "b"),
            ("C++ developer", "--all-terms", "d e"),
        ],
    );
    let daemon = shop("--field t:text:spanish", ["jersey verde", "té verde"]);
    assert_finds(&daemon, &[("el té verde", "--all-terms", "b")]);
}

#[test]
fn a_denial_takes_away_just_what_it_names() {
    let texts =
        ["red shoe", "blue hat", "C++ developer", "C developer", "known issue", "well-known issue"];
    let cases = [
        ("shoes -shoe", ""),
        ("hat +shoe -shoe", ""),
        ("developer -C++", "d"),
        ("issue -well-known*", "e"),
    ];
    assert_finds(
        &shop("--field t:text:english:symbols", texts),
        &cases.map(|(text, keys)| (text, "--syntax", keys)),
    );
}

#[test]
fn a_phrase_finds_either_stem_of_a_word() {
    let daemon =
        shop("--field t:text:spanish", ["la información útil", "las informaciones útiles"]);
    assert_finds(
        &daemon,
        &[
            ("\"información útil\"", "--syntax", "a b"),
            ("\"informaciones útiles\"", "--syntax", "a b"),
        ],
    );
}

#[test]
fn type_ahead_knows_where_words_end_in_any_script() {
    let daemon = shop("--field t:text", ["โทรศัพท์มือถือ", "hôtel"]);
    let thai = ["โทร", "โทรศ", "โทรศั", "โทรศัพ", "โทรศัพท", "โทรศัพท์มื"]
        .map(|it| (it, "--type-ahead --all-terms", "a"));
    assert_finds(&daemon, &thai);
    assert_finds(
        &daemon,
        &[("hot", "b"), ("hot。", ""), ("hot…", "")]
            .map(|(text, keys)| (text, "--type-ahead", keys)),
    );
}

#[test]
fn fields_count_as_one_text() {
    let pairs =
        [("red shoes", "for running"), ("blue hat", "goes with red red shoes"), ("socks", "wool")];
    let apart = shop(
        "--field title:text --field body:text",
        pairs.map(|it| json!({"title": it.0, "body": it.1})),
    );
    let joined = shop("--field t:text", pairs.map(|it| format!("{} {}", it.0, it.1)));
    assert_eq!(
        scores_of(&search(&apart, "red wool hat", "")),
        scores_of(&search(&joined, "red wool hat", ""))
    );
    assert_finds(
        &apart,
        &[
            ("red running", "--all-terms", "a"),
            ("red", "", "b a"),
            ("red", "--text-field title^3 --text-field body", "a b"),
            ("wool", "--text-field title", ""),
        ],
    );
    apart.run("search c --text a --text-field title^0").fails("invalid-argument", "weight");
}

#[test]
fn operators_mean_something_only_if_asked() {
    let rows = [
        ("desert planet", "a draft"),
        ("planet desert", "e-mail"),
        ("deserted", "mail e"),
        ("ice", "the planet"),
    ];
    let daemon = shop(
        "--field title:text --field body:text",
        rows.map(|it| json!({"title": it.0, "body": [it.1, "desk"]})),
    );
    let cases = [
        (r#""desert planet""#, "a"),
        (r#"“planet desert"#, "b"),
        (r#""planet desk""#, ""),
        ("+planet -draft", "b d"),
        ("desert*", "a b c"),
        ("body:planet", "d"),
        (r#"-title:"planet desert" planet"#, "a d"),
        ("+e-mail", "b"),
        ("-planet", "c"),
        ("ice +nothing", ""),
        (r#"+ - * " : ice"#, "d"),
        ("http://ice", "d"),
    ];
    assert_finds(&daemon, &cases.map(|(text, keys)| (text, "--syntax --sort _key", keys)));
    assert_finds(&daemon, &[("-draft", "", "a"), ("desert*", "--sort _key", "a b")]);
}

#[test]
fn typos_and_prefixes_rank_below_the_word_itself() {
    let long = format!("cart {}", "and more ".repeat(50));
    let daemon = shop(
        "--field t:text:english",
        [
            "cartoon cartoon",
            &long,
            "running shoes",
            "he runs",
            "laptop 12345",
            "lapdop lapdop",
            "refrigerator",
        ],
    );
    assert_finds(
        &daemon,
        &[
            ("cart", "--type-ahead", "b a"),
            ("cart ", "--type-ahead", "b"),
            ("runni", "--type-ahead", "c"),
            ("sho runni", "--type-ahead --all-terms", ""),
            ("laptop", "--typos", "e f"),
            ("alptop", "--typos", "e"),
            ("runnig", "--typos", "c d"),
            ("cort", "--typos", ""),
            ("12346", "--typos", ""),
            ("rfrigeratr", "--typos", "g"),
            ("rfrgeratr", "--typos", ""),
            ("shoes rfrig", "--typos --type-ahead", "g c"),
        ],
    );
}

#[test]
fn the_start_of_a_word_does_not_outweigh_a_whole_one() {
    let others = ["module", "modem", "mouse", "more", "moon", "python", "python tools"];
    let daemon = shop("--field t:text", ["mo", "python module"].into_iter().chain(others));
    assert_finds(
        &daemon,
        &[("python mo", "--type-ahead --limit 1", "h"), ("mo", "--type-ahead --limit 1", "a")],
    );
    assert_eq!(keys_of(&search(&daemon, "python mo", "--type-ahead --all-terms")), "b");
}

/// Random texts of a few letters are all near each other.
#[test]
fn typos_prefixes_and_phrases_find_what_a_comparison_with_every_text_does() {
    let random = &mut fastrand::Rng::with_seed(1);
    let mut draw = |pieces: &[&str], lengths: std::ops::Range<usize>| {
        String::from_iter((0..random.usize(lengths)).map(|_| pieces[random.usize(..pieces.len())]))
    };
    let texts = Vec::from_iter(
        (0..400).map(|_| [draw(&["a", "b", "ж"], 4..11), draw(&["x ", "y ", "z "], 1..300)]),
    );
    let daemon = Daemon::with_schema("", "--field word:text --field line:text");
    daemon.commit(texts.iter().enumerate().map(|(key, [word, line])| json!({"put": format!("{key:03}"), "value": {"word": word, "line": line}})));
    let check = |text: &str, flags: &str, finds: &dyn Fn(&[String; 2]) -> bool| {
        let found = keys_of(&search(&daemon, text, &format!("{flags} --limit 400")));
        let mut found =
            Vec::from_iter(found.split_whitespace().map(|it| it.parse::<usize>().unwrap()));
        found.sort_unstable();
        assert_eq!(
            found,
            Vec::from_iter((0..texts.len()).filter(|&it| finds(&texts[it]))),
            "{text} {flags}"
        );
    };
    for _ in 0..2 {
        for _ in 0..15 {
            let (typed, phrase) = (draw(&["a", "b", "ж"], 5..11), draw(&["x ", "y ", "z "], 2..9));
            let is_near = |word: &str| {
                strsim::osa_distance(word, &typed) <= if typed.chars().count() < 9 { 1 } else { 2 }
            };
            check(&typed, "--typos", &|[word, _]| is_near(word));
            check(&typed, "--typos --type-ahead", &|[word, _]| {
                (0..=word.len()).filter_map(|it| word.get(..it)).any(is_near)
            });
            check(&format!("\"{phrase}\""), "--syntax", &|[_, line]| line.contains(&phrase));
        }
        daemon.run("flush c").ok();
    }
}

#[test]
fn a_dead_word_leads_nowhere() {
    let mut daemon = shop("--field t:text:english", ["running", "he runs"]);
    let before = daemon.run("flush c").json()["safe_ts"].clone();
    daemon.run("delete c a").ok();
    daemon.in_every_place(|daemon| {
        assert_eq!(keys_of(&search(daemon, "runnig", "--typos")), "");
        assert_eq!(
            keys_of(&search(
                daemon,
                "runnig",
                &format!("--typos --as-of {}", before.as_str().unwrap())
            )),
            "a b"
        );
    });
}

#[test]
fn synonyms_apply_to_queries() {
    let mut daemon = shop(
        "--field t:text:english --synonym tv,television",
        ["new televisions", "TV stand", "New York pizza", "NYC map", "york is new"],
    );
    assert_finds(&daemon, &[("tv", "", "a b"), ("nyc", "", "d")]);
    daemon.save("rules", "\u{feff}# places\r\nnew york, nyc\r\n\r\ntelly => tv\r\n");
    daemon.run("alter c --synonyms rules").ok();
    daemon.crash_and_resume("");
    assert_finds(
        &daemon,
        &[
            ("tv", "", "b"),
            ("telly", "", "b"),
            ("nyc", "--sort _key", "c d"),
            ("new york map", "--all-terms", "d"),
        ],
    );
    daemon.run("alter c --synonym lonely").fails("invalid-argument", "lonely");
    daemon.run("alter c --no-synonyms").ok();
    assert_finds(&daemon, &[("telly", "", "")]);
}

#[test]
fn highlights_count_characters_and_add_no_markup() {
    let long = format!("{}the quick fox {}a slow dog", "filler ".repeat(80), "padding ".repeat(80));
    let daemon = shop(
        "--field t:text:english",
        [
            json!("🍋 <b>Cafés</b> run"),
            json!(long),
            json!({"t": ["请用打印机", "none", "red shoes, shoes red"]}),
        ],
    );
    let shown = |text: &str, flags: &str| {
        search(&daemon, text, &format!("--highlight t {flags}"))["rows"][0]["highlights"]["t"]
            .clone()
    };
    let whole = |text: &str, matches: Value| json!([{"text": text, "matches": matches}]);
    assert_eq!(shown("cafe running", ""), whole("🍋 <b>Cafés</b> run", json!([[5, 10], [15, 18]])));
    assert_eq!(shown("caf", "--type-ahead"), whole("🍋 <b>Cafés</b> run", json!([[5, 10]])));
    assert_eq!(shown("打印机", ""), whole("请用打印机", json!([[2, 5]])));
    assert_eq!(shown(r#""red shoes""#, "--syntax"), whole("red shoes, shoes red", json!([[0, 9]])));
    let matched = |snippet: &Value| {
        let (text, at) = (snippet["text"].as_str().unwrap(), |end: usize| {
            snippet["matches"][0][end].as_u64().unwrap() as usize
        });
        assert!(text.len() <= 200 && text.trim() == text, "{text:?}");
        text[at(0)..at(1)].to_owned()
    };
    assert_eq!(
        Vec::from_iter(shown("quikc dog", "--typos").as_array().unwrap().iter().map(matched)),
        ["quick", "dog"]
    );
}

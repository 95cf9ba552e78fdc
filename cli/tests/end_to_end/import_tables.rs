//! CSV and TSV as people save them.

use crate::harness::{Conversation, Daemon, eventually, text};

const SCHEMA: &str = "--field name:text --field unit_price:float --field stock:int --field sold:bool \
                      --field since:time";
const CLEAN: &str = "id,name,unit_price,stock,sold,since,zip\n\
                     007,\"Café, \"\"fine\"\"\",1234.50,9007199254740993,true,2026-01-31,02134\n\
                     8,Tea,,-3,false,2026-02-13T09:30:00Z,\n";
const STORED: &str = concat!(
    r#"007 {"id":"007","name":"Café, \"fine\"","unit_price":1234.50,"stock":9007199254740993,"#,
    r#""sold":true,"since":"2026-01-31","zip":"02134"}"#,
    "\n",
    r#"8 {"id":"8","name":"Tea","unit_price":null,"stock":-3,"sold":false,"#,
    r#""since":"2026-02-13T09:30:00Z","zip":null}"#,
);

fn with_delimiter(delimiter: &str) -> String {
    CLEAN.replace(',', delimiter).replace(&format!("é{delimiter}"), "é,")
}

#[test]
fn every_way_to_save_a_table_stores_the_same_bytes() {
    let daemon = Daemon::with_schema("", SCHEMA);
    let (header, rows) = CLEAN.split_once('\n').unwrap();
    let german =
        with_delimiter(";").replace("1234.50", "1.234,50").replace("2026-01-31", "31.01.2026");
    let windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    let local = CLEAN.replace("2026-02-13T09:30:00Z", "2/13/2026 9:30 AM").replace("true", "YES");
    let files: [(&str, Vec<u8>); 18] = [
        ("", CLEAN.into()),
        ("", windows.clone().into()),
        ("--encoding latin1", windows.clone().into()),
        ("", windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("--encoding windows-1252", CLEAN.chars().map(|it| it as u8).collect()),
        ("", CLEAN.replace('\n', "\r").trim_end().into()),
        ("", format!("sep=;\n{german}").into()),
        ("", with_delimiter("\t").into()),
        ("", with_delimiter(", ").into()),
        ("--delimiter ~", with_delimiter("~").into()),
        (
            "",
            format!("Stock list, \"2026,,\nMade by,me\n\n{header}\n,,,,,,\n  \n{rows}\n\n").into(),
        ),
        ("", format!(" ID ,NAME,Unit Price,\"Stock\",Sold?,Since, zip\n{rows}").into()),
        ("", CLEAN.replace('\n', ",\n").into()),
        ("", CLEAN.replace("\n8,", &format!("\n\u{feff}{header}\n8,")).into()),
        ("--timezone UTC", local.into()),
        ("--null NULL --null n/a", CLEAN.replace(",,", ",n/a,").replace(",\n", ",NULL\n").into()),
        (&format!("--columns {header}"), rows.into()),
        (
            &format!("--columns {header} --header-line 2"),
            format!("x\na,a,a,a,a,a,a\n{rows}").into(),
        ),
    ];
    for (flags, bytes) in files {
        daemon.save("Table.CSV", &bytes);
        daemon.clear();
        assert_eq!(daemon.run(&format!("import c Table.CSV {flags}")).json()["imported"], 2);
        assert_eq!(daemon.documents(), STORED, "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn what_is_ambiguous_names_its_cause_and_the_flag_that_settles_it() {
    let daemon = Daemon::with_schema("", SCHEMA);
    for (table, cause, flags, stored) in [
        ("id,since\n1,01/02/2026", "day or its month", "--date-format %d/%m/%Y", r#""2026-02-01""#),
        ("id,since\n1,2026-02-01 10:00", "no time zone", "--timezone +01:00", "T10:00:00+01:00"),
        ("id,since\n1,1700000000", "not a date", "--date-format unix", "2023-11-14T22:13:20Z"),
        ("id;unit_price\n1;1.234", "three decimals", "--decimal comma", ":1234}"),
        ("id,stock\n1,\"1,000\"", "three decimals", "--decimal point", ":1000}"),
        ("id,stock\n1,n/a", "not a number", "--null n/a", ":null}"),
        ("id,name\n1.23457E+15,x", "rounded", "--verbatim", "1.23457E+15 {"),
        ("id,name\n1001.0,x", "saved as a float", "--verbatim", "1001.0 {"),
        ("id\tname\n1\t\"Hi\" he said", "closing quote", "--no-quotes", r#""\"Hi\" he said""#),
        ("id,name\n1,\"open\n2,x", "never closed", "--no-quotes", r#"2 {"id":"2""#),
    ] {
        let error = daemon.pipe("import c - --format csv", table).fails("invalid-argument", cause);
        assert_eq!((&error["line"], &error["imported"]), (&2.into(), &0.into()));
        assert!(text(&error["message"]).contains(flags.split(' ').next().unwrap()), "{error}");
        daemon.pipe(&format!("import c - --format csv {flags}"), table).ok();
        assert!(daemon.documents().contains(stored), "{}", daemon.documents());
        daemon.clear();
    }
}

#[test]
fn a_header_that_cannot_be_used_stops_the_import_before_it_starts() {
    let daemon = Daemon::with_schema("", SCHEMA);
    for (table, cause) in [
        ("Title\n\nsku;name\n1;x\n", r#"no column "id"; --key can name one of ["sku", "name"]"#),
        ("id,a,a\n1,2,3\n", r#"two columns are called "a""#),
        ("id,Name,NAME\n1,2,3\n", r#"could both be "name""#),
        ("", "ends before its header"),
    ] {
        daemon.pipe("import c - --format csv --skip-bad", table).fails("invalid-argument", cause);
    }
    assert_eq!(daemon.documents(), "");
}

#[test]
fn bad_rows_are_placed_by_their_lines_and_can_be_skipped() {
    let daemon = Daemon::with_schema("", "--field n:int --field missing:int");
    let table = b"Report\nid,n,x\na,1,\"two\nlines\"\nb,1.5,\nc,1\nd,1,2,3\n,1,2\ne,1,\xE9\nf,2,\n";
    let run = daemon.pipe("import c - --format csv --skip-bad", table).ok();
    let remarks = run.remarks();
    assert!(text(&remarks[0]["note"]).contains("the header is line 2"));
    assert!(text(&remarks[1]["note"]).contains(r#"["missing"]"#));
    let causes = ["not a whole number", "row has 2", "row has 4", "null or empty", "--encoding"];
    for ((skipped, line), cause) in remarks[2..].iter().zip(5..).zip(causes) {
        assert!(skipped["line"] == line && text(&skipped["message"]).contains(cause), "{skipped}");
    }
    assert_eq!(run.json()["skipped"], 5);
    assert_eq!(daemon.keys(""), ["a", "f"]);
}

#[test]
fn a_last_row_of_totals_is_not_taken_for_a_record() {
    let daemon = Daemon::start("");
    let (line, table) = ("import c - --format csv", "id,n\nsum,1\nb,2\nTotal:,3\n,\n");
    daemon.pipe(line, table).fails("invalid-argument", "line 4: the last row looks like totals");
    daemon.pipe(&format!("{line} --skip-bad"), table).ok();
    assert_eq!(daemon.keys(""), ["b", "sum"]);
    daemon.pipe(&format!("{line} --verbatim"), table).ok();
    assert_eq!(daemon.keys(""), ["Total:", "b", "sum"]);
}

#[test]
fn keys_that_were_saved_as_floats_are_proposed_as_whole_numbers() {
    let daemon = Daemon::with_schema("", "--field id:int");
    daemon.save("a.csv", "id,n\n1001.0,1\n");
    daemon.run("import new a.csv").fails("collection-not-found", "--field id:int");
    daemon.run("import c a.csv").ok();
    assert_eq!(daemon.keys(""), ["1001"]);
}

#[test]
fn cells_can_hold_lists_and_vectors() {
    let daemon =
        Daemon::with_schema("", "--field tags:keyword --field n:int --field t:text --vector 2");
    let table = ",id,Tags,n,t,v\n0, a ,\"[\"\"x\"\", \"\"y\"\"]\",1|+2, [1] ,\"[0.5, 1]\"\n";
    daemon.pipe("import c - --format csv --list n=| --vector-field v --omit v", table).ok();
    let stored = r#"a {"column_1":"0","id":"a","tags":["x","y"],"n":[1,2],"t":" [1] "}"#;
    assert_eq!(daemon.documents(), stored);
    assert_eq!(daemon.run("export c").json()["vector"], serde_json::json!([0.5, 1.0]));
}

#[test]
fn rows_from_a_pipe_are_committed_as_they_arrive() {
    let daemon = Daemon::start("");
    let mut import = Conversation::start(&mut daemon.command("import c - --format csv"));
    import.say("id,n\n1,2");
    eventually("the row was stored", || daemon.documents() == r#"1 {"id":"1","n":"2"}"#);
    assert_eq!(import.end().json()["imported"], 1);
}

#[test]
fn cells_may_hold_the_ends_of_time() {
    let daemon = Daemon::with_schema("", "--field at:time");
    let table = "id,at\n1,-infinity\n2,0001-01-01 00:00:00+00\n3,9999-12-31\n\
                 4,31.12.9999 23:59:59\n5,infinity\n";
    daemon.save("a.csv", table);
    daemon.run("import c a.csv --timezone Europe/Oslo").ok();
    let stored = daemon.run("scan c --sort at").json()["rows"].as_array().unwrap().clone();
    assert_eq!(
        Vec::from_iter(stored.iter().map(|row| row["value"]["at"].as_str().unwrap())),
        [
            "-infinity",
            "0001-01-01T00:00:00Z",
            "9999-12-31",
            "9999-12-31T23:59:59+01:00",
            "infinity"
        ]
    );
    daemon.run("import new a.csv").fails("collection-not-found", "--field at:time");
}

#[test]
fn a_dynamic_collection_asks_for_the_type_of_a_column_of_numbers() {
    let daemon = Daemon::with_schema("", "--dynamic");
    let import = |flags: &str| {
        let table = "id,title,zip,price\n7,Emma,02134,3.50\n8,1984,10001,12\n";
        daemon.pipe(&format!("import c - --format csv {flags}"), table)
    };
    let count =
        |filter: &str| daemon.run(&format!("count c --where {filter}")).json()["count"].clone();
    import("--skip-bad").fails("invalid-argument", r#"column "price""#);
    for (flags, cell) in
        [("--decimal comma", "3,50"), ("", ".5"), ("--list n=|", "1|2"), ("", "TRUE")]
    {
        let run =
            daemon.pipe(&format!("import c - --format csv {flags}"), format!("id;n\n7;{cell}"));
        run.fails("invalid-argument", r#"column "n" has no type"#);
    }
    import("--verbatim").ok();
    assert_eq!(count("price='12'"), 1);
    daemon.clear();
    daemon.run("alter c --add-field price:float").ok();
    import("").ok();
    assert_eq!(["price>1", "title='1984'", "zip='10001'"].map(count), [2, 1, 1]);
}

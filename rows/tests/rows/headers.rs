//! Telling a header from a title, and a table from prose.

use convoke_rows::Input;

use crate::{
    inputs, intents, options, read, read_with,
    xlsx::{Book, table},
};

const TEXT: Option<&str> = Some("{{ text }}");
const ROW: Option<&str> = Some("{{ row }}");

fn as_csv_and_sheet(csv: &str, template: Option<&str>) -> [Input; 2] {
    let book = Book::of(table(&csv.replace(',', "|")));
    [read("in.csv", csv, template), read("in.xlsx", book.bytes(), template)]
}

#[test]
fn a_titled_table_is_a_table_whatever_its_files_name() {
    for content in [
        "Tickets\nid\ttext\tnote\n1\ta\n2\tb\tc\n",
        "Tickets\nid, text\n1, a\n2, b\n",
        "Tickets for March\n\ntext\na\nb\n",
        "# Tickets\n\n| ticket id | text |\n|---|---|\n| 1 | a |\n| 2 | b |\n",
    ] {
        assert_eq!(intents(&read("in.txt", content, TEXT)), ["a", "b"], "{content}");
    }
    for (content, line) in [("Title\nid,text\n1,\"a\n2,b\n", 3), ("Title\nid,text\n1,a\n2,b, c\n3,d\n", 4)] {
        assert_eq!(read_with("in.txt", content, &options(TEXT)).unwrap_err().line(), Some(line));
    }
}

#[test]
fn a_title_is_passed_over_though_the_template_names_no_column() {
    for (csv, first) in [
        ("Tickets\nid,text,note\n1,a\n2,b\n3,c,d", r#"{"id":"1","text":"a","note":""}"#),
        ("Survey\nid,How did we do today?\n1,a\n2,b", r#"{"id":"1","How did we do today?":"a"}"#),
        ("Sales,,\nname,2023,2024\na,1,2", r#"{"name":"a","2023":"1","2024":"2"}"#),
        ("Report,Tickets,\nOwner,Ann,\n,,\nid,text,who\nx,a,b", r#"{"id":"x","text":"a","who":"b"}"#),
        ("Report,Tickets\nOwner,Ann\n\nid,text\n1,a", r#"{"id":"1","text":"a"}"#),
    ] {
        for input in as_csv_and_sheet(csv, ROW) {
            assert_eq!(inputs(&input)[0], first, "{csv}");
            assert!(input.notes()[0].contains("--header-line"), "{csv}");
        }
    }
}

#[test]
fn a_gap_among_the_rows_does_not_move_the_header() {
    for csv in ["name,city\nAnn,Paris\n\nBob,Rome\nEve,Oslo", "id,text\n1,a\n\n2,b\n3,c"] {
        for input in as_csv_and_sheet(csv, ROW) {
            assert_eq!((input.len(), input.notes().len()), (3, 0), "{csv}");
        }
    }
}

#[test]
fn a_first_row_that_may_be_data_is_refused_until_a_flag_says_which() {
    for csv in [
        "Where is my card?\nHow do I top up?",
        "Refund\nWhere is my card?\nHow do I top up?",
        "Refund\nWhere is my card?\nLost card\nHow do I top up?",
        "Card not working\nWhere is my card?\nI want a refund",
        "card_number\ntop_up\nlost_card",
        "我的卡在哪里呢\n我想要申请退款\n为什么扣了两次钱",
        "Alice,N/A\nBob,34\nCarol,28",
        "Alice,unknown\nBob,34\nCarol,28",
        "Alice,12 kg\nBob,34\nCarol,28",
        "A100,Lost card\n1002,Top up\n1003,Refund",
        "A1,Wrong address\n2,Top up",
        "1001,Wrong address\n1002,Top up",
        "Paris\nRome",
        "1001,Where is my card?\n1002,How do I top up?",
        "1001,Lost card\n1002,Top up",
        "Ann,Paris\nBob,Rome",
        "card_arrival,Where is my card?\ntop_up,How do I top up?",
        "question,Lost card\nreview,Fine\nquestion,Top up",
    ] {
        let rows = csv.lines().count();
        for (name, bytes) in
            [("in.csv", csv.into()), ("in.xlsx", Book::of(table(&csv.replace(',', "|"))).bytes())]
        {
            let mut options = options(ROW);
            let error = read_with(name, &bytes, &options).expect_err(csv).to_string();
            assert!(error.contains("--no-header") && error.contains("--header-line 1"), "{error}");
            options.header_line = Some(1);
            assert_eq!(read_with(name, &bytes, &options).unwrap().len(), rows - 1);
            (options.header_line, options.no_header) = (None, true);
            let all = inputs(&read_with(name, &bytes, &options).unwrap());
            assert!(all.len() == rows && all[0].starts_with(r#"{"column_1":"#), "{all:?}");
        }
    }
}

#[test]
fn a_header_shows_by_its_names_or_by_what_is_below_them() {
    for csv in [
        "Question\nWhere is my card?",
        "support_msg\nWhere is my card?",
        "Customer Name,Town\nAnn,Paris",
        "Kunde,Anliegen\nAnn,Wo ist meine Karte?",
        "Größe,Farbe\n1,rot",
        ",Satz\n0,a",
        "Region,Q1,FY2024\nNorth,1,2",
        "Product description\nA red cotton shirt",
        "Kommentar\nDie Lieferung kam zu spät",
        "tweet_text\nso good",
        "评论\n这个手机的电池很不耐用",
    ] {
        assert!(as_csv_and_sheet(csv, ROW).iter().all(|input| input.len() == 1), "{csv}");
    }
}

#[test]
fn one_column_with_no_header_keeps_its_commas() {
    let mut options = options(None);
    options.no_header = true;
    for csv in ["Hello, world\nBye, now", "Hello\nBye, now", "Hello, world\nBye"] {
        assert_eq!(intents(&read_with("in.csv", csv, &options).unwrap()), csv.lines().collect::<Vec<_>>());
    }
}

#[test]
fn a_title_may_be_as_wide_as_the_header() {
    for csv in [
        "Tickets,March 2024\nid,text\n1,a",
        "Tickets,March 2024\nwho,text\nAnn,a",
        "Project,Alpha\nid,text\n1,a",
    ] {
        for input in as_csv_and_sheet(csv, TEXT) {
            assert_eq!(intents(&input), ["a"], "{csv}");
        }
    }
}

#[test]
fn a_sentence_that_lists_a_columns_name_is_no_header() {
    for (prose, template) in [
        ("What is Rust?\nName a colour\nExplain: goal, intent, motive\nCompare cats, dogs, birds", None),
        ("Explain: goal, intent, motive\nCompare cats, dogs, birds", None),
        ("Tell a joke\nCompare audio, text, video\nCompare cats, dogs, birds", TEXT),
        ("Compare audio, text, video\nTell a joke", TEXT),
    ] {
        let input = read("in.txt", prose, template);
        assert_eq!(intents(&input), prose.lines().collect::<Vec<_>>());
        assert!(input.notes()[0].contains("--format csv"), "{prose}");
    }
}

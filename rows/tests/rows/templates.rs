//! How a row becomes an intent.

use crate::{intents, options, read, read_with};

const ROW: &str =
    r#"{"Odd Name":"{{ 7*7 }} <b>&","n":2,"v":1.10,"no":null,"yes":true,"user":{"z":1,"tags":["a","b"]}}"#;

#[test]
fn a_column_in_any_script_is_a_name() {
    assert_eq!(intents(&read("in.csv", "Größe,名前\n1,x\n", Some("{{ größe }}{{ 名前 }}"))), ["1x"]);
}

#[test]
fn values_print_as_the_file_has_them() {
    for (template, intent) in [
        ("{{ row[\"Odd Name\"] }}", "{{ 7*7 }} <b>&"),
        ("{{ odd_name | upper }}", "{{ 7*7 }} <B>&"),
        ("{{ n + 1 }} {{ v }} {{ v > 1 }} [{{ no }}] {{ yes }}", "3 1.10 true [] true"),
        ("{{ user.tags | join('+') }} {{ user.tags[-1] }} {{ user }}", r#"a+b b {"z":1,"tags":["a","b"]}"#),
        ("{{ n }} {{ absent | default('none') }}", "2 none"),
        ("{% for name in row.user %}{{ name }};{% endfor %}", "z;tags;"),
        ("{{ row }}", ROW),
    ] {
        assert_eq!(intents(&read("in.jsonl", ROW, Some(template))), [intent]);
    }
}

#[test]
fn a_number_keeps_its_spelling_at_any_depth() {
    let row = r#"{"p":1.1,"u":{"p":1.10,"e":1e3,"all":[2.50,2.500]}}"#;
    let template = "{{ p }} {{ u.p }} {{ u.e }}{% for n in u.all %} {{ n }}{% endfor %} {{ u.e + 0.5 }}";
    assert_eq!(intents(&read("in.jsonl", row, Some(template))), ["1.1 1.10 1e3 2.50 2.500 1000.5"]);
}

#[test]
fn a_line_of_text_answers_to_several_names() {
    assert_eq!(intents(&read("in.txt", "a\n", Some("{{ intent }}{{ text }}{{ line }}"))), ["aaa"]);
}

#[test]
fn a_column_may_be_named_row() {
    assert_eq!(intents(&read("in.csv", "row,b\n1,2\n", Some("{{ row }}"))), ["1"]);
    assert_eq!(intents(&read("in.csv", "row,b\n1,2\n", Some("{{ row['b'] }}{{ row.row }}"))), ["21"]);
}

#[test]
fn mistakes_are_explained() {
    for (template, cause) in [
        ("{{ usre }}", "`usre`, which this row lacks; did you mean `user`?"),
        ("{{ usre | upper }}", "did you mean `user`?"),
        ("{{ usre + 1 }}", "did you mean `user`?"),
        ("{{ user.tgas }}", "did you mean `tags`?"),
        ("{{ row['Old Name'] }}", "did you mean `row[\"Odd Name\"]`?"),
        ("{{ range }}", "`range`, which this row lacks"),
        ("{{ n ", "not valid"),
        ("Ask {user}", "{{ user }}"),
        ("{{ no }}", "`no` is empty"),
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "steps"),
        ("{% set s = 'x' * 1000000 %}{% for a in range(17) %}{{ s }}{% endfor %}", "16 MiB"),
    ] {
        let error = read_with("in.jsonl", ROW, &options(Some(template))).unwrap_err().to_string();
        assert!(error.contains(cause), "{template}: {error}");
    }
}

#[test]
fn likely_waste_is_noted() {
    let table = "id,text\n1,a\n2,\n";
    assert!(read("in.csv", table, Some("{{ id }}: {{ text }}")).notes()[0].contains("line 3"));
    assert!(read("in.csv", table, Some("Classify")).notes()[0].contains("same intent"));
}

#[test]
fn a_row_is_skipped_when_all_that_the_template_uses_is_empty() {
    let rows = r##"{"a":"x","b":1,"u":{"name":"x","id":1}}
                   {"a":" ","b":null,"u":{"name":"","id":2}}
                   {"a":"#N/A","b":5,"u":null}
                   {"a":"","b":"","u":[]}"##;
    for (template, asked) in [
        ("Say {{ a }}", "1000"),
        ("Say {{ a }}{{ b }}", "1010"),
        ("Say {{ a }}{% if b > 3 %}!{% endif %}", "1010"),
        ("Say {% if a %}{{ b }}{% endif %}", "1010"),
        ("Say {{ u.name }}", "1000"),
        ("Say {{ u }}", "1100"),
        ("Say {{ row }}", "1110"),
        ("{% if b == 5 %}Say{% endif %}", "0010"),
        ("Say{% for _ in range(2) %}!{% endfor %}", "1111"),
    ] {
        let intents = intents(&read("in.jsonl", rows, Some(template)));
        let found: String = intents.iter().map(|intent| if intent.is_empty() { '0' } else { '1' }).collect();
        assert_eq!(found, asked, "{template}");
    }
}

#[test]
fn a_line_of_totals_is_skipped_though_the_template_uses_its_label() {
    let table = "name,text,amount\nTotal,Sells oil,5\nShell,,6\nGrand Total:,,$11\n";
    for template in ["{{ name }}: {{ text }}", "{{ row }}"] {
        let skipped: Vec<bool> =
            intents(&read("in.csv", table, Some(template))).iter().map(String::is_empty).collect();
        assert_eq!(skipped, [false, false, true]);
    }
}

#[test]
fn a_line_of_totals_has_to_add_up() {
    for (rows, asked) in [
        ("apple,fruit,5\ntotal,,9\nsum,,2\npear,x,4", "1111"),
        ("Total,,7\napple,fruit,7", "11"),
        ("apple,fruit,5\ntotal,,5\nsum,,", "111"),
        ("a,x,\"1,200\"\nb,x,0.5\nSumme,,\"1,200.50\"", "110"),
        ("a,x,1\nb,x,2\nSubtotal,,3\nc,x,4\nFruit Total,,4\nGrand Total,,7", "110100"),
    ] {
        let input = read(
            "in.csv",
            format!("word,context,count\n{rows}"),
            Some("Translate {{ word }}. {{ context }}"),
        );
        let found: String =
            intents(&input).iter().map(|intent| if intent.is_empty() { '0' } else { '1' }).collect();
        assert_eq!(found, asked, "{rows}");
    }
}

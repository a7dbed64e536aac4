use convoke_rows::{Expression, RowInput, Shape, Template};
use serde_json::json;

use super::read;

fn row(json: &str) -> RowInput {
    read("in.jsonl", json, Some("{{ row }}")).inputs().next().unwrap().unwrap()
}

#[test]
fn a_condition_reads_cells_as_what_they_spell() {
    let row = row(r#"{"n": "9", "flag": "FALSE", "tag": {"severity": 3}, "none": null, "a b": "x"}"#);
    for (source, wanted) in [
        ("n > 50", false),
        ("flag", false),
        ("not flag and tag.severity >= 3", true),
        ("row['a b'] == 'x'", true),
        ("row.none", false),
    ] {
        assert_eq!(Expression::new(source).unwrap().is_true(&row), Ok(wanted), "{source}");
    }
    for (source, said) in
        [("flg", "did you mean `flag`?"), ("tag.sevrity > 1", "`severity`"), ("range", "`range`")]
    {
        let error = Expression::new(source).unwrap().is_true(&row).unwrap_err().to_string();
        assert!(error.contains(said), "{error}");
    }
    assert!(Expression::new("{{ n }}").unwrap_err().to_string().contains("without {{ }}"));
}

#[test]
fn a_value_is_json_as_the_row_had_it() {
    let row = row(r#"{"price": 1.10, "items": [{"n": 12345678901234567890123}], "tags": "a;b"}"#);
    for (source, wanted) in [
        ("price", "1.10"),
        ("items", r#"[{"n":12345678901234567890123}]"#),
        ("tags | split(';')", r#"["a","b"]"#),
        ("{'k': [none, true]}", r#"{"k":[null,true]}"#),
    ] {
        assert_eq!(Expression::new(source).unwrap().value(&row).unwrap().get().replace(' ', ""), wanted);
    }
}

#[test]
fn a_name_that_no_row_will_have_is_found_without_a_row() {
    let tag = Shape::of_schema(&json!({"properties": {"team": {"type": "string"}, "more": {}}}));
    let member = Shape::Object(vec![("Text".into(), Shape::Unknown), ("tag".into(), tag)]);
    let group =
        Shape::Object(vec![("team".into(), Shape::Scalar), ("rows".into(), Shape::List(member.into()))]);
    let check =
        |source| Template::new(Some(source)).unwrap().check(&group).map_err(|error| error.to_string());
    for fine in [
        "{{ team }}{% for row in rows if row.text %}{{ row.tag.more.x }}{{ loop.index }}{% endfor %}{{ row.team }}",
        "{{ extra | default('') }}{% if other is defined %}{{ other.x }}{% endif %}{{ rows[0].text | upper }}",
        "{% for team in rows | map(attribute='tag') %}{{ team.team }}{% endfor %}{{ range(3) | join }}",
        "{% set team = rows[0] %}{{ team.tag }}{% for k, v in rows[0] | items %}{{ v.x }}{% endfor %}",
    ] {
        assert_eq!(check(fine), Ok(()), "{fine}");
    }
    for (wrong, said) in [
        ("{% if false %}{{ taem }}{% endif %}", "there is no column `taem`; did you mean `team`?"),
        (
            "{% for r in rows %}{{ r.tag.taem }}{% endfor %}",
            "`tag` has no field `taem`; did you mean `team`?",
        ),
        ("{% for r in rws %}{% endfor %}", "there is no column `rws`; did you mean `rows`?"),
        ("{{ team.name }}", "`team` has no field `name`"),
        ("{{ team | uper }}", "there is no filter `uper`"),
    ] {
        assert!(check(wrong).is_err_and(|error| error.starts_with(said)), "{wrong}: {:?}", check(wrong));
    }
}

#[test]
fn a_field_of_null_is_null_and_still_takes_a_default() {
    let row = row(r#"{"a": null, "b": {"c": 1}}"#);
    let value = |source| Expression::new(source).unwrap().value(&row).map(|value| value.get().to_owned());
    for (source, wanted) in [
        ("a.items", "null"),
        ("a['x'][0].y", "null"),
        ("a.team == 'x'", "false"),
        ("a.team | default(b.c)", "1"),
        ("a['team'] is defined", "false"),
    ] {
        assert_eq!(value(source).as_deref(), Ok(wanted), "{source}");
    }
    assert!(value("b.d").is_err() && value("z.d").is_err());
}

#[test]
fn a_kept_row_is_read_with_or_without_the_mark_of_a_total() {
    for (kept, is_total) in [(r#"1112{"a":"="}"#, false), (r#"11=12{"a":"="}"#, true)] {
        let row = RowInput::from_spool(kept.to_owned());
        assert_eq!((row.line(), row.is_total(), &*row.to_spool()), (Some(12), is_total, kept));
    }
}

//! Cells in expressions.

use crate::{intents, options, read, read_with};

const TABLE: &str = "n,big,id,price,no,yes,zero,none,word,rate,money,day,list\n\
                     9,100,007,1.50,FALSE,true,0,,Billing,15%,\"$1,200.50\",2024-02-29,10 9 007\n";

#[track_caller]
fn check(name: &str, content: &str, cases: &[(&str, &str)]) {
    let rendered = |template: &str| {
        let input = read_with(name, content, &options(Some(&format!("{{{{ word[:0] }}}}={template}"))));
        input.map_or_else(|error| error.to_string(), |input| intents(&input).remove(0).split_off(1))
    };
    let all = cases.iter().map(|&(template, wanted)| (template, wanted, rendered(template)));
    let wrong: Vec<_> = all.filter(|(_, wanted, found)| wanted != found).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_cell_compares_as_what_it_spells() {
    check(
        "in.csv",
        TABLE,
        &[
            (
                "{{ n > 50 }} {{ 50 > n }} {{ n < big }} {{ n >= '10' }} {{ money > 1000 }}",
                "false true true false true",
            ),
            ("{{ 1 < n < 10 }} {{ 1 < big < 10 }} {{ n == 9 != big }}", "true false true"),
            (
                "{{ id == 7 }} {{ id == '007' }} {{ id == '7' }} {{ price != 1.5 }} {{ word == 7 }}",
                "true true false false false",
            ),
            (
                "{{ no == false }} {{ yes == true }} {{ no == 'FALSE' }} {{ row.none == '' }}",
                "true true true true",
            ),
            (
                "{{ n in [8, 9] }} {{ id in ['7'] }} {{ id in ('007',) }} {{ n not in range(5) }}",
                "true false true true",
            ),
            (
                "{{ 'ill' in word }} {{ 10 in list }} {{ n in {9: 'a'} }} {{ 'word' in row }}",
                "true true true true",
            ),
            ("{{ day > '2024-01-31' }} {{ day < '2025' }} {{ word < 'C' }}", "true true true"),
            (
                "{{ n is gt 50 }} {{ n is odd }} {{ big is divisibleby 10 }} {{ n is in [9] }}",
                "false true true true",
            ),
            (
                "{{ n is number }} {{ word is number }} {{ price is float }} {{ no is false }}",
                "true false true true",
            ),
            ("{{ day[:4] > 2020 }} {{ rate | replace('%', '') > 9 }}", "true true"),
        ],
    );
}

#[test]
fn false_zero_and_empty_cells_are_false() {
    check(
        "in.csv",
        TABLE,
        &[
            (
                "{% for c in [no, zero, row.none, yes, word, n] %}{{ 'y' if c else 'n' }}{% endfor %}",
                "nnnyyy",
            ),
            ("{% if no %}a{% elif not zero %}b{% endif %} {{ no | bool }}", "b false"),
            (
                "{{ zero or price }} {{ price or zero }} {{ no and n }} {{ yes and id }}",
                "1.50 1.50 FALSE 007",
            ),
            ("{{ [no, n, zero] | select | join }} {{ [no, n] | reject | join }}", "9 FALSE"),
            ("{% for c in [no, id] if c %}{{ c }}{% endfor %}", "007"),
            ("{{ no | default('d', true) }} {{ no | default('d') }} {{ id | d('d', true) }}", "d FALSE 007"),
            ("{% macro m(c) %}{% if c > 50 %}!{% endif %}{% endmacro %}{{ m(n) }}-{{ m(big) }}", "-!"),
        ],
    );
}

#[test]
fn a_cell_computes_as_its_number_and_prints_as_written() {
    check(
        "in.csv",
        TABLE,
        &[
            (
                "{{ n * 2 }} {{ n + big }} {{ n - 1 }} {{ n / 2 }} {{ n // 2 }} {{ n % 2 }} {{ n ** 2 }} {{ -n }}",
                "18 109 8 4.5 4 1 81 -9",
            ),
            (
                "{{ id }} {{ price }} {{ id ~ n }} {{ '#' + id + n }} {{ word + word }}",
                "007 1.50 0079 #0079 BillingBilling",
            ),
            (
                "{{ '*' * id }} {{ word[:id - 5] }} {{ ['a', 'b'][zero] }} {{ {9: 'x'}[n] }} {{ {'9': 'y'}[n] }}",
                "******* Bi a x y",
            ),
            (
                "{{ 19.99 * id }} {{ money | round | int }} {{ money | float }} {{ id | int }} {{ word | int(-1) }}",
                "139.93 1200 1200.5 7 -1",
            ),
            (
                "{{ id | length }} {{ id[:2] }} {{ no | lower }} {{ id | tojson }} {{ id | string + n }}",
                "3 00 false \"007\" 0079",
            ),
            ("{{ '%s %d %.1f' | format(id, id, price) }} {{ '<' | e }}", "007 7 1.5 &lt;"),
            (
                "{{ list | split | sort | join(' ') }} {{ list | split | max }} {{ list | split | min }}",
                "007 9 10 10 007",
            ),
            ("{{ list | split | sum }} {{ list | split | select('gt', 8) | join(' ') }}", "26 10 9"),
            (
                "{{ [big, n] | sort(reverse=true) | first }} {{ [id, 7, n] | unique | join(' ') }}",
                "100 007 9",
            ),
            ("{% for i in range(id) %}.{% endfor %}", "......."),
        ],
    );
    check("in.csv", "word;a;b\nx;1,5;1.234,5\n", &[("{{ a + b }} {{ a }}", "1236.0 1,5")]);
}

#[test]
fn json_values_behave_as_cells_do() {
    let row = r#"{"word":"x","s":"9","n":10,"p":1.10,"no":null,"yes":true,"by":{"a":"10","b":"9"},
                  "all":[{"k":"10","t":"b"},{"k":"9","t":"A"},{"k":"9","t":"c"}]}"#;
    check(
        "in.jsonl",
        row,
        &[
            ("{{ s < n }} {{ n == '10' }} {{ s + n }} {{ n | length }}", "true true 19 2"),
            (
                "[{{ no | upper }}{{ no ~ p ~ yes }}{{ no[:3] }}] {{ [p, no] | join('/') }}",
                "[1.10true] 1.10/",
            ),
            (
                "{{ all | sort(attribute='k,t') | join(attribute='t') }} {{ all | sum(attribute='k') }}",
                "Acb 28",
            ),
            (
                "{{ (all | max(attribute='k')).t }} {{ all | selectattr('k', '>', 9) | map(attribute='t') | join }}",
                "b b",
            ),
            ("{% for k, them in all | groupby('k') %}{{ k }}:{{ them | length }} {% endfor %}", "9:2 10:1 "),
            ("{% for k, v in by | dictsort(by='value') %}{{ k }}{% endfor %}", "ba"),
        ],
    );
}

#[test]
fn what_has_no_right_answer_is_refused() {
    for (template, words) in [
        ("{{ word > 3 }}", "`Billing` is used as a number"),
        ("{{ word * 2 }}", "`Billing` is used as a number"),
        ("{{ word + n }}", "`~` joins text"),
        ("{{ word }}{{ row.none < 3 }}", "an empty cell"),
        ("{{ word }}{{ row.none < day }}", "an empty cell"),
        ("{{ rate > 0.1 }}", "`15%`"),
        ("{{ rate == 15 }}", "`15%`"),
        ("{{ rate > n }}", "`15%`"),
        ("{{ [rate, n] | sort }}", "`15%`"),
        ("{{ [word, n] | max }}", "`Billing`"),
        ("{{ word is even }}", "`Billing`"),
        ("{{ day | replace('2024-02-29', '29/02/2024') > day }}", "write dates as"),
    ] {
        let error = read_with("in.csv", TABLE, &options(Some(template))).unwrap_err();
        assert!(error.line() == Some(2) && error.to_string().contains(words), "{template}: {error}");
    }
}

#[test]
fn no_template_overflows_the_stack() {
    let chains = |n: usize| {
        [
            format!("{{{{ word{} }}}}", "|upper".repeat(n)),
            format!("{{{{ {}n }}}}", "not ".repeat(n)),
            format!("{{{{ {}n }}}}", "- ".repeat(n)),
            format!("{{{{ n{} }}}}", " + n".repeat(n)),
            format!("{{{{ {}n }}}}", "n if no else ".repeat(n)),
            format!("{{% if no %}}{}{{% endif %}}{{{{ n }}}}", "{% elif no %}".repeat(n)),
            format!("{}{{{{ n }}}}", "{% set n = [n] %}".repeat(n / 2)),
        ]
    };
    for template in chains(1990) {
        assert_eq!(read("in.csv", TABLE, Some(&template)).len(), 1);
    }
    let others = [
        format!("{{{{ {}n{} }}}}", "(".repeat(1000), ")".repeat(1000)),
        "x".repeat((1 << 20) + 1),
        "{% macro m() %}{{ m() }}{% endmacro %}{{ n }}{{ m() }}".to_owned(),
        "{% set s = namespace(x=n) %}{% for _ in range(9999) %}{% set s.x = [s.x] %}{% endfor %}{{ s.x }}"
            .to_owned(),
        "{% set s = namespace(x=n) %}{% set s.x = s %}{{ s }}".to_owned(),
    ];
    for template in chains(15_000).into_iter().chain(others) {
        let error = read_with("in.csv", TABLE, &options(Some(&template))).unwrap_err().to_string();
        assert!(error.contains("limit"), "{error}");
    }
}

/// The intents, with `|` between them, or the refusal.
fn over(cells: &[&str], template: &str) -> Result<String, String> {
    let rows: String = cells.iter().map(|cell| format!("a,\"{cell}\"\n")).collect();
    let input =
        read_with("in.csv", format!("t,n\n{rows}"), &options(Some(&format!("{{{{ t[:0] }}}}{template}"))));
    input.map(|input| intents(&input).join("|")).map_err(|error| error.to_string())
}

#[test]
fn a_guard_does_not_hide_a_cell_that_resembles_a_number() {
    for template in ["{{ n is number and n > 3 }}", "{{ n | int(0) > 3 }}", "{{ n | float(default=0) > 3 }}"]
    {
        let plain = ["", "5", "n/a", "3 cards lost", "29/02/2024", "A100"];
        assert_eq!(over(&plain, template).unwrap(), "false|true|false|false|false|false");
        for (cell, mark) in [("1,200", ","), ("15%", "%"), ("12 kg", "kg"), ("USD 5", "USD")] {
            let advice = format!("n | replace(\"{mark}\", \"\")");
            let error = over(&["", cell], template).unwrap_err();
            assert!(error.contains("line 3") && error.contains(&advice), "{error}");
            assert_eq!(over(&[cell], &format!("{{{{ {advice} > 3 }}}}")).unwrap(), "true");
        }
    }
}

#[test]
fn only_iso_dates_are_put_in_order() {
    for (cell, template) in [
        ("March 1, 2024", "{{ n >= '2025-01-01' }}"),
        ("März 2024", "{{ n >= '2025-01-01' }}"),
        ("March 1, 2024", "{{ n >= 'April 1, 2024' }}"),
        ("Mar-24", "{{ n >= '2025' }}"),
        ("2024-03-01", "{{ n >= '1/1/2025' }}"),
        ("March 1, 2024", "{{ [n, '2025-01-01'] | max }}"),
    ] {
        assert!(over(&[cell], template).unwrap_err().contains("write dates as"), "{cell} {template}");
    }
    assert_eq!(over(&["INV-2024-002", "May"], "{{ n > 'INV-2024-001' }}").unwrap(), "true|true");
}

#[test]
fn no_is_false_in_any_language_unless_it_stands_among_other_text() {
    for pair in [
        ["WAHR", "FALSCH"],
        ["VRAI", "FAUX"],
        ["VERDADERO", "FALSO"],
        ["ИСТИНА", "ЛОЖЬ"],
        ["Yes", "no"],
        ["Y", "N"],
    ] {
        for template in ["{{ true if n else false }}", "{{ n == true }}", "{{ n is not false }}"] {
            assert_eq!(over(&pair, template).unwrap(), "true|false", "{pair:?} {template}");
        }
    }
    let fallbacks = over(&["No", "Late", ""], "{{ n or '-' }}{{ n | default('-', true) }}");
    assert_eq!(fallbacks.unwrap(), "NoNo|LateLate|--");
    for cells in [["SE", "NO"], ["No", "It was late"], ["faux", "pomme"]] {
        let error = over(&cells, "{% if n %}{{ n }}{% endif %}").unwrap_err();
        assert!(error.contains("line 3") && error.contains("n != \"\""), "{error}");
        assert_eq!(
            over(&cells, "{% if n != '' %}{{ n | default('') }}{% endif %}").unwrap(),
            cells.join("|")
        );
    }
}

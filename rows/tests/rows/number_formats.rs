//! Numbers and dates as a sheet shows them.

use crate::{
    read,
    xlsx::{Book, table},
};

/// Each value under its format code.
pub fn shown<'a>(cells: impl IntoIterator<Item = (&'a str, f64)>) -> Vec<String> {
    let (mut rows, mut formats) = (table("n|value"), Vec::new());
    for (style, (code, value)) in (1..).zip(cells) {
        rows += &format!("<row><c><v>1</v></c><c s='{style}'><v>{value:e}</v></c></row>");
        formats.push(code.to_owned());
    }
    let input = read("in.xlsx", Book { formats, ..Book::of(rows) }.bytes(), Some("={{ value }}"));
    crate::intents(&input).iter().map(|intent| intent.replacen('=', "", 1)).collect()
}

#[track_caller]
fn check(cases: &[(&str, f64, &str)]) {
    let found = shown(cases.iter().map(|&(code, value, _)| (code, value)));
    let wrong: Vec<_> = cases.iter().zip(found).filter(|((.., wanted), found)| wanted != found).collect();
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
fn numbers() {
    check(&[
        ("General", 4_111_111_111_111_110.0, "4111111111111110"),
        ("General", -1e-12, "-1E-12"),
        ("@", 7.5, "7.5"),
        ("00000", 501.0, "00501"),
        ("0%", 0.145, "15%"),
        ("0.00", 1.005, "1.01"),
        ("0.00", -0.001, "0.00"),
        ("#,##0", 999_999.5, "1,000,000"),
        ("#,##0.00\\ [$€-407]", -1234.5, "-1,234.50 €"),
        ("_($* #,##0.00_);_($* (#,##0.00);_($* \"-\"??_);_(@_)", -3.0, "$(3.00)"),
        ("_($* #,##0.00_);_($* (#,##0.00);_($* \"-\"??_);_(@_)", 0.0, "$-"),
        ("[<=9999999]###-####;(###) ###-####", 2_025_550_143.0, "(202) 555-0143"),
        ("[>=1000000]0.0,,\"M\";[>=1000]0.0,\"K\";0", 1_250_000.0, "1.3M"),
        ("[>=1000000]0.0,,\"M\";[>=1000]0.0,\"K\";0", -5.0, "-5"),
        ("0.00E+00", 99_999.0, "1.00E+05"),
        ("##0.0E+0", 0.012_34, "12.3E-3"),
        ("# ?/?", 2.75, "2 3/4"),
        ("# ?/?", 12.3, "12 1/3"),
        ("0.00_ ;[Red]0.00\\ ", -2.5, "-2.50"),
        ("0.00;[Red]0.00-", -2.5, "2.50-"),
        ("0.0 \"days\"", 2.0, "2.0 days"),
        ("id 10", 0.5, "50.00%"),
    ]);
}

#[test]
fn dates_and_times() {
    check(&[
        ("id 14", 45_351.0, "2024-02-29"),
        ("id 22", 45_351.75, "2024-02-29 18:00"),
        ("m/d/yy", 59.0, "2/28/00"),
        ("m/d/yy", 61.0, "3/1/00"),
        ("[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", 45_351.0, "Thursday, February 29, 2024"),
        ("DD.MM.YYYY HH:MM;@", 45_351.5, "29.02.2024 12:00"),
        ("yyyy\"年\"m\"月\"d\"日\"", 45_351.0, "2024年2月29日"),
        ("yyyy-mm-dd hh:mm:ss", 45_351.999_999_9, "2024-03-01 00:00:00"),
        ("h:mm AM/PM", 0.003_472_222, "12:05 AM"),
        ("[h]:mm", 1.5, "36:00"),
        ("mm:ss.00", 0.000_712, "01:01.52"),
        ("yyyy-mm-dd", 1e9, "1000000000"),
    ]);
}

//! How good a batch's answers are, alone or beside another's.

use std::path::Path;

use console::Alignment::{Left, Right};
use convoke::pipeline::{Accuracy, Comparison, PairedTest, Score, Side};
use serde_json::{Value, json};

use super::text;

const CONFUSIONS_SHOWN: usize = 5;

pub fn summary(score: &Score) -> String {
    if score.accuracy.scored == 0 {
        return text::wary("Accuracy is unknown: no row that was asked has an expected answer.");
    }
    let mut lines = vec![format!("Accuracy: {}", accuracy(&score.accuracy))];
    lines.extend(score.cost_per_right_answer().map(|cost| format!("  Cost for each right answer: {cost}")));
    if score.unanswered > 0 {
        let more = if score.unanswered > score.first_unanswered.len() as u64 { ", …" } else { "" };
        let indices = text::list(score.first_unanswered.iter().map(u64::to_string));
        let rows = text::counted(score.unanswered, "row");
        lines.push(format!("  Counted as wrong: {rows} with no answer (index {indices}{more})"));
    }
    if score.unscored > 0 {
        lines.push(format!(
            "  Not scored: {} skipped or with no expected answer",
            text::counted(score.unscored, "row")
        ));
    }
    let has_several = score.confusions.windows(2).any(|pair| pair[0].0.column != pair[1].0.column);
    let confusions =
        Vec::from_iter(score.confusions.iter().take(CONFUSIONS_SHOWN).map(|(confusion, count)| {
            let column = if has_several { format!("{}: ", confusion.column) } else { String::new() };
            let pair = format!("{column}expected {}, answered {}", confusion.expected, confusion.answered);
            [format!("{} ×", text::count(*count)), text::clean(&pair)]
        }));
    lines.extend((!confusions.is_empty()).then(|| "  Commonest confusions:".to_owned()));
    lines.extend(text::columns(&confusions, [Right, Left]).iter().map(|line| format!("    {line}")));
    lines.join("\n")
}

/// Such as `80.0% (2,464 of 3,080 right; 95% interval 78.6% to 81.4%)`.
fn accuracy(accuracy: &Accuracy) -> String {
    let ((low, high), Accuracy { correct, scored, .. }) = (accuracy.interval(), *accuracy);
    format!(
        "{} ({} of {} right; 95% interval {} to {})",
        text::strong(text::percent(accuracy.share())),
        text::count(correct),
        text::count(scored),
        text::percent(low),
        text::percent(high)
    )
}

pub fn comparison(found: &Comparison, differences: Option<&Path>) -> String {
    let mut lines = vec![format!(
        "{} in both: {} agree ({}), and {} differ.",
        text::counted(found.rows, "row"),
        text::count(found.agree),
        text::percent(found.agree as f64 / found.rows as f64),
        text::count(found.differ())
    )];
    let figures = |side: &Side| {
        let figures = text::list([
            side.accuracy.as_ref().map(accuracy).unwrap_or_default(),
            side.cost.map(|cost| format!("cost {cost}")).unwrap_or_default(),
            text::if_any(side.free, "reused or free"),
            text::if_any(side.unanswered, "with no answer"),
            text::if_any(side.unmatched, "more left out, which the other lacks"),
        ]);
        (!figures.is_empty()).then(|| [format!("  {}", name(side)), figures])
    };
    lines.extend(text::columns(&Vec::from_iter(found.sides.iter().filter_map(figures)), [Left, Left]));
    lines.push(match found.test {
        Some(test) => verdict(test, &found.sides),
        None => "To see which is better, name the column of right answers with --expect.".to_owned(),
    });
    lines.extend(
        differences.map(|path| format!("The rows that differ: {}", text::clean(&path.to_string_lossy()))),
    );
    lines.join("\n")
}

fn verdict(test: PairedTest, sides: &[Side; 2]) -> String {
    let ahead = usize::from(test.wins[1] > test.wins[0]);
    let [(leader, most), (other, fewest)] =
        [ahead, 1 - ahead].map(|side| (name(&sides[side]), test.wins[side]));
    if most == 0 {
        return "They are right on the same rows.".to_owned();
    }
    let p =
        if test.p_value() < 0.001 { "p < 0.001".to_owned() } else { format!("p = {:.3}", test.p_value()) };
    let conclusion = match test.could_be_chance() {
        _ if most == fewest => "There is no gap.".to_owned(),
        true => format!("That gap could be chance ({p}); more rows would tell."),
        false => format!("That gap is unlikely to be chance ({p}): {leader} is better."),
    };
    format!(
        "Only {leader} is right on {}, and only {other} on {}. {conclusion}",
        text::counted(most, "row"),
        text::count(fewest)
    )
}

fn name(side: &Side) -> String {
    text::clean(&side.path.to_string_lossy())
}

pub fn comparison_json(found: &Comparison) -> Value {
    let [a, b] = [0, 1].map(|at| {
        let side = &found.sides[at];
        json!({
            "file": side.path.to_string_lossy(),
            "accuracy": side.accuracy.map(|accuracy| accuracy.share()),
            "interval": side.accuracy.map(|accuracy| accuracy.interval()),
            "correct": side.accuracy.map(|accuracy| accuracy.correct),
            "scored": side.accuracy.map(|accuracy| accuracy.scored),
            "alone_correct": found.test.map(|test| test.wins[at]),
            "cost_usd": side.cost,
            "free": side.free,
            "unanswered": side.unanswered,
            "unmatched": side.unmatched,
        })
    });
    json!({
        "rows": found.rows,
        "agree": found.agree,
        "differ": found.differ(),
        "a": a,
        "b": b,
        "p_value": found.test.map(|test| test.p_value()),
        "could_be_chance": found.test.map(|test| test.could_be_chance()),
    })
}

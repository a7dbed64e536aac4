//! What has been spent, as a table.

use convoke::UsageLine;

use console::Alignment::{Left, Right};

use super::text;

pub fn table(lines: &[UsageLine]) -> String {
    let heading = ["", "RUNS", "TOKENS IN", "TOKENS OUT", "COST"].map(text::faint);
    let rows = lines.iter().map(|line| {
        [
            text::line(line.key.as_deref().unwrap_or("(none)"), 60),
            text::count(line.runs),
            text::count(line.input_tokens),
            text::count(line.output_tokens),
            line.cost_usd.map(|cost| cost.to_string()).unwrap_or_default(),
        ]
    });
    text::columns(&Vec::from_iter([heading].into_iter().chain(rows)), [Left, Right, Right, Right, Right])
        .join("\n")
}

//! What a cascade will do, and what it has done.

use convoke::{
    Cost,
    pipeline::{CascadeReport, Declined, Plan, StepProgress},
};

use super::text;

/// For the first step, whose rows are all known before any call.
pub fn outlook(plan: &Plan) -> Option<String> {
    let first = plan.steps().first()?;
    let (step, report) = (first.id(), &first.cascade()?);
    let [cheap, dear] = names(report);
    Some(match &report.declined {
        Some(why) => declined(step, report, why),
        None => format!(
            "{}: both models answer {} drawn at random. If that shows a saving, {cheap} answers the rest, and {dear} \
             those that {cheap} is not sure of.",
            heading(step),
            text::counted(report.sample, "row")
        ),
    })
}

/// `is_whole` says that every row has its answer.
pub fn summary(step: &StepProgress, is_whole: bool) -> Option<String> {
    Some(ending(step.id.as_deref(), step.cascade.as_ref()?, is_whole))
}

fn ending(step: Option<&str>, report: &CascadeReport, is_whole: bool) -> String {
    let [cheap, dear] = names(report);
    let CascadeReport { cheap_rows, dear_rows, sample, votes, saved, .. } = *report;
    let dollars = saved.map(|saved| (saved.nanos() >= 0, Cost::from_nanos(saved.nanos().unsigned_abs())));
    if let Some(why) = &report.declined {
        let cost = dollars.map(|(_, cost)| format!(" Trying {cheap} cost {cost}.")).unwrap_or_default();
        return declined(step, report, why) + &cost;
    }
    let answered = format!(
        "{}: {cheap} answered {} ({}) and {dear} {}",
        heading(step),
        text::counted(cheap_rows, "row"),
        text::percent(cheap_rows as f64 / (cheap_rows + dear_rows).max(1) as f64),
        text::count(dear_rows)
    );
    if !is_whole {
        return format!("{answered}, so far. Its guarantee is about all the rows, once they have answers.");
    }
    let confidence =
        votes.map_or("its log-probabilities".to_owned(), |votes| format!("{votes} answers to each row"));
    let saved = match dollars {
        Some((true, saved)) => format!("That saved about {saved}, after every call to {cheap}."),
        Some((false, lost)) => format!("That cost about {lost} more than {dear} alone would have."),
        None => format!(
            "That spared {} to {dear}. Dollars count only a model with a price: give both one to see the saving.",
            text::counted(cheap_rows, "call")
        ),
    };
    format!(
        "{answered}.\n  The threshold comes from a sample of {}, and {cheap}'s confidence from {confidence}.\n  {saved}\n  \
         With 90% certainty, at least {}% of these answers are what {dear} would have answered. That is agreement, not accuracy.",
        text::counted(sample, "row"),
        (report.agreement * 1e8).round() / 1e6
    )
}

fn declined(step: Option<&str>, report: &CascadeReport, why: &Declined) -> String {
    let [cheap, dear] = names(report);
    let why = match why {
        Declined::TooFewRows => {
            format!("it needs at least {} to pay for its sample", text::counted(2 * report.sample, "row"))
        }
        Declined::NotCheaper => format!("{cheap} is not enough cheaper"),
        Declined::NoAnswers(cause) => format!("{cheap} gave no answers ({})", text::line(cause, 300)),
        Declined::TooFewKept(share) => {
            format!("only about {} of rows could be left to {cheap}", text::percent(*share))
        }
        _ => format!("{dear} has answered all or nearly all rows already"),
    };
    format!("{} would cost more than it saves: {why}. So {dear} answers every row.", heading(step))
}

fn heading(step: Option<&str>) -> String {
    step.map_or("The cascade".to_owned(), |step| format!("The cascade of `{}`", text::line(step, 80)))
}

fn names(report: &CascadeReport) -> [String; 2] {
    [&report.cheap, &report.dear].map(|name| text::line(name, 80))
}

//! Taking only some of a file's rows.

use convoke_rows::{Input, InputError, ReadOptions};

use crate::{intents, lines, options, read_with};

fn chosen(rows: u32, template: &str, set: impl FnOnce(&mut ReadOptions)) -> Result<Input, InputError> {
    let mut options = options(Some(template));
    set(&mut options);
    read_with(
        "in.csv",
        (1..=rows).fold("n,text\n".to_owned(), |file, n| format!("{file}{n},row\n")),
        &options,
    )
}

fn sample(size: usize, seed: u64, template: &str) -> Vec<u64> {
    lines(&chosen(200, template, |options| (options.sample, options.seed) = (Some(size), seed)).unwrap())
}

#[test]
fn a_sample_is_in_order_and_depends_only_on_its_seed() {
    let small = sample(20, 1, "{{ n }}");
    assert!(small.len() == 20 && small.is_sorted(), "{small:?}");
    assert_eq!(small, sample(20, 1, "Say {{ text }}"));
    assert_ne!(small, sample(20, 2, "{{ n }}"));
    let large = sample(50, 1, "{{ n }}");
    assert!(small.iter().all(|line| large.contains(line)));
    assert_eq!(sample(999, 1, "{{ n }}").len(), 200);
}

#[test]
fn every_row_is_as_likely_to_be_drawn() {
    let mut quarters = [0; 4];
    (0..20)
        .flat_map(|seed| sample(40, seed, "{{ n }}"))
        .for_each(|line| quarters[(line as usize - 2) / 50] += 1);
    // 200 each, with a standard deviation of 11.
    assert!(quarters.iter().all(|count| (160..240).contains(count)), "{quarters:?}");
}

#[test]
fn a_sample_has_only_rows_with_something_to_ask() {
    let input = chosen(50, "{% if n > 45 %}{{ n }}{% endif %}", |options| options.sample = Some(9)).unwrap();
    assert_eq!((intents(&input).join(" "), input.skipped()), ("46 47 48 49 50".to_owned(), 0));
}

#[test]
fn a_condition_comes_before_the_limit_and_the_template() {
    let input = chosen(50, "{{ 100 // (n - 1) }}", |options| {
        (options.condition, options.limit) = (Some("n > 9".to_owned()), Some(2));
    });
    assert_eq!(lines(&input.unwrap()), [11, 12]);
}

#[test]
fn a_condition_that_chooses_nothing_is_an_error() {
    for (condition, said) in
        [("n > 99", "none of its 50 rows"), ("txet", "did you mean `text`"), ("n = 1", "`==`")]
    {
        let error =
            chosen(50, "{{ n }}", |options| options.condition = Some(condition.to_owned())).unwrap_err();
        assert!(error.to_string().contains(said), "{error}");
    }
}

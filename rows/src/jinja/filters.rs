//! The built-in filters and tests that would misread a cell, each with its arguments read first.

use minijinja::{
    Environment, Error, State, Value, filters, functions,
    value::{Kwargs, Rest, ValueKind, ValueOrKwargs, from_args},
};

use super::{
    PLAIN,
    operands::{self, Cells, Step, literal, not_a_number, not_in_order},
    spelling,
};

/// The test that `select` and its kin apply when they are given none.
const IS_TRUE: &str = "$true";

type Filter = fn(&Cells, &str, Vec<Value>) -> Result<Value, Error>;

const FILTERS: [(&[&str], Filter); 12] = [
    (&["upper", "lower", "title", "capitalize", "trim", "replace", "split", "lines"], on_text),
    (&["indent", "length", "count", "reverse", "first", "last"], on_text),
    (&["string", "escape", "e"], into_text),
    (&["round", "abs"], on_number),
    (&["int", "float"], into_number),
    (&["bool", "default", "d"], on_truth),
    (&["format"], format),
    (&["join"], join),
    (&["sum"], sum),
    (&["sort", "min", "max", "unique"], by_key),
    (&["groupby"], groupby),
    (&["dictsort"], dictsort),
];

const TESTS: [(&[&str], Step); 7] = [
    (&["eq", "equalto", "==", "ne", "!="], operands::equal),
    (&["lt", "lessthan", "<", "le", "<=", "gt", "greaterthan", ">", "ge", ">="], operands::order),
    (&["in"], operands::contains),
    (&["odd", "even", "divisibleby"], operands::numbers),
    (&["startingwith", "endingwith"], operands::texts),
    (&["number", "integer", "int", "float"], numbers_or_words),
    (&["boolean", "true", "false"], flags),
];

pub(super) fn add_to(environment: &mut Environment<'static>) {
    for (names, filter) in FILTERS {
        for &name in names {
            environment.add_filter(name, move |state: &State, arguments: Rest<ValueOrKwargs>| {
                let arguments = arguments.into_values();
                match arguments.first() {
                    Some(value) if !value.is_undefined() => filter(&Cells::of(state), name, arguments),
                    _ => built_in(name, &arguments),
                }
            });
        }
    }
    for (names, step) in TESTS {
        for &name in names {
            environment.add_test(name, move |state: &State, Rest(mut arguments): Rest<Value>| {
                step(&Cells::of(state), &mut arguments)?;
                PLAIN.empty_state().perform_test(name, &arguments)
            });
        }
    }
    environment.add_test(IS_TRUE, |state: &State, value: &Value| Cells::of(state).truth(value).is_true());
    for (name, filter, arguments_before_test) in [
        ("select", Value::from_function(filters::select), 1),
        ("reject", Value::from_function(filters::reject), 1),
        ("selectattr", Value::from_function(filters::selectattr), 2),
        ("rejectattr", Value::from_function(filters::rejectattr), 2),
    ] {
        environment.add_filter(name, move |state: &mut State, arguments: Rest<ValueOrKwargs>| {
            let mut arguments = arguments.into_values();
            arguments.extend((arguments.len() == arguments_before_test).then(|| IS_TRUE.into()));
            filter.call(state, &arguments)
        });
    }
    let range = Value::from_function(functions::range);
    environment.add_function("range", move |state: &mut State, Rest(mut bounds): Rest<Value>| {
        operands::numbers(&Cells::of(state), &mut bounds)?;
        range.call(state, &bounds)
    });
}

fn built_in(name: &str, arguments: &[Value]) -> Result<Value, Error> {
    PLAIN.empty_state().apply_filter(name, arguments)
}

fn numbers_or_words(cells: &Cells, arguments: &mut [Value]) -> Result<(), Error> {
    for argument in arguments {
        if cells.is_doubtful(argument) {
            return Err(not_a_number(argument));
        }
        *argument = cells.typed(argument);
    }
    Ok(())
}

fn flags(cells: &Cells, arguments: &mut [Value]) -> Result<(), Error> {
    arguments.iter_mut().for_each(|argument| *argument = cells.flag(argument));
    Ok(())
}

// Each filter below has at least one argument.

fn on_text(cells: &Cells, name: &str, mut arguments: Vec<Value>) -> Result<Value, Error> {
    arguments[0] = cells.text(&arguments[0]);
    built_in(name, &arguments)
}

fn into_text(cells: &Cells, name: &str, mut arguments: Vec<Value>) -> Result<Value, Error> {
    // Without its mark, or `escape` would take the template's own text to be escaped already.
    let text = cells.text(&arguments[0]);
    arguments[0] = text.as_str().map_or_else(|| text.clone(), Value::from);
    built_in(name, &arguments).map(|text| literal(&text.to_string()))
}

fn on_number(cells: &Cells, name: &str, mut arguments: Vec<Value>) -> Result<Value, Error> {
    arguments[0] = cells.number(&arguments[0])?;
    built_in(name, &arguments)
}

fn into_number(cells: &Cells, name: &str, mut arguments: Vec<Value>) -> Result<Value, Error> {
    let (positional, named): (&[Value], Kwargs) = from_args(&arguments)?;
    let (has_default, has_base) =
        (positional.len() > 1 || named.has("default"), positional.len() > 2 || named.has("base"));
    if !has_base && !arguments[0].is_none() {
        arguments[0] = match cells.number(&arguments[0]) {
            Err(_) if has_default && !cells.is_doubtful(&arguments[0]) => Value::from(()),
            number => number?,
        };
    }
    built_in(name, &arguments)
}

fn on_truth(cells: &Cells, name: &str, mut arguments: Vec<Value>) -> Result<Value, Error> {
    let replaces_false = arguments.get(2).is_some_and(Value::is_true);
    if name == "bool" || (replaces_false && !cells.is_given(&arguments[0]).is_true()) {
        arguments[0] = cells.truth(&arguments[0]);
    }
    built_in(name, &arguments)
}

/// `%s` takes a cell as it was written, and `%d` or `%.2f` as its number.
fn format(cells: &Cells, name: &str, mut arguments: Vec<Value>) -> Result<Value, Error> {
    let pattern = arguments[0].to_string();
    let conversions = pattern.replace("%%", "");
    let letters = conversions.split('%').skip(1).map(|rest| rest.chars().find(char::is_ascii_alphabetic));
    // A pattern that is marked safe would have its arguments escaped.
    arguments[0] = pattern.as_str().into();
    for (argument, letter) in arguments[1..].iter_mut().zip(letters) {
        *argument = if letter == Some('s') { cells.text(argument) } else { cells.number(argument)? };
    }
    built_in(name, &arguments).map(|text| literal(&text.to_string()))
}

/// A list's items, or an attribute of each, and the arguments that are left once that is taken out.
struct Listed {
    items: Vec<Value>,
    attribute: Option<String>,
    positional: Vec<Value>,
    named: Vec<(String, Value)>,
}

impl Listed {
    /// `attribute_at` is where among the positional arguments the filter takes `attribute`.
    fn new(arguments: &[Value], attribute_at: Option<usize>) -> Result<Self, Error> {
        let (positional, kwargs): (&[Value], Kwargs) = from_args(arguments)?;
        let mut positional = positional.to_vec();
        let given =
            attribute_at.and_then(|at| positional.get_mut(at)).map(|at| std::mem::replace(at, ().into()));
        let attribute = given.or(kwargs.get("attribute")?).filter(|name| !name.is_none());
        let others = kwargs.args().filter(|&name| name != "attribute");
        Ok(Self {
            items: built_in("list", &arguments[..1])?.try_iter()?.collect(),
            attribute: attribute.map(|name| name.to_string()),
            positional,
            named: others
                .map(|name| Ok((name.to_owned(), kwargs.peek(name)?)))
                .collect::<Result<_, Error>>()?,
        })
    }

    fn values(&self) -> impl Iterator<Item = Value> {
        self.items
            .iter()
            .map(|item| self.attribute.as_ref().map_or_else(|| item.clone(), |path| at_path(item, path)))
    }

    fn apply(self, name: &str, items: Vec<Value>) -> Result<Value, Error> {
        let named = Value::from(Kwargs::from_iter(self.named));
        let arguments = [items.into()].into_iter().chain(self.positional.into_iter().skip(1)).chain([named]);
        built_in(name, &arguments.collect::<Vec<_>>())
    }
}

fn at_path(value: &Value, path: &str) -> Value {
    path.trim().split('.').fold(value.clone(), |value, part| {
        value.get_item(&part.parse::<usize>().map_or_else(|_| part.into(), Value::from)).unwrap_or_default()
    })
}

fn join(cells: &Cells, name: &str, arguments: Vec<Value>) -> Result<Value, Error> {
    let list = Listed::new(&arguments, Some(2))?;
    let texts = list.values().map(|value| cells.text(&value)).collect();
    list.apply(name, texts).map(|text| literal(&text.to_string()))
}

fn sum(cells: &Cells, name: &str, arguments: Vec<Value>) -> Result<Value, Error> {
    let list = Listed::new(&arguments, Some(1))?;
    let numbers = list.values().map(|value| cells.number(&value)).collect::<Result<_, _>>()?;
    list.apply(name, numbers).map(|sum| operands::result(&sum))
}

/// Has the built-in filter work on `[item, keys…]`, so that the items come back as they were written.
fn by_key(cells: &Cells, name: &str, arguments: Vec<Value>) -> Result<Value, Error> {
    let mut list = Listed::new(&arguments, None)?;
    let paths: Vec<Option<&str>> =
        list.attribute.as_ref().map_or(vec![None], |paths| paths.split(',').map(Some).collect());
    let mut keyed: Vec<Vec<Value>> = list.items.iter().map(|item| vec![item.clone()]).collect();
    for path in &paths {
        let key = |item: &Value| cells.typed(&path.map_or_else(|| item.clone(), |path| at_path(item, path)));
        let keys: Vec<Value> = list.items.iter().map(key).collect();
        check_order(name, &keys)?;
        keyed.iter_mut().zip(keys).for_each(|(item, key)| item.push(key));
    }
    let positions: Vec<String> = (1..=paths.len()).map(|position| position.to_string()).collect();
    list.named.push(("attribute".to_owned(), positions.join(",").into()));
    let found = list.apply(name, keyed.into_iter().map(Value::from).collect())?;
    match name {
        _ if found.is_undefined() => Ok(found),
        "min" | "max" => found.get_item_by_index(0),
        _ => found.try_iter()?.map(|keyed| keyed.get_item_by_index(0)).collect(),
    }
}

/// Sorting puts numbers before words. But no word is the largest number, and `15%` has no place among them.
fn check_order(name: &str, keys: &[Value]) -> Result<(), Error> {
    let is_date = |key: &Value| {
        key.as_str().is_some_and(|text| spelling::is_iso(text) || spelling::is_other_date(text))
    };
    if name != "unique"
        && keys.len() > 1
        && keys.iter().all(is_date)
        && let Some(date) = keys.iter().filter_map(Value::as_str).find(|text| spelling::is_other_date(text))
    {
        return Err(not_in_order(date));
    }
    let is_quantity = |key: &Value| key.is_number() || key.as_str().is_some_and(spelling::is_quantity);
    let is_numeric = match name {
        "unique" => false,
        "min" | "max" if keys.iter().any(Value::is_number) => true,
        _ => keys.len() > 1 && keys.iter().all(is_quantity),
    };
    let stray = keys.iter().find(|key| {
        is_numeric && matches!(key.kind(), ValueKind::String | ValueKind::None) && !key.is_safe()
    });
    stray.map_or(Ok(()), |key| Err(not_a_number(key)))
}

/// Sorts pairs by the item at `position`, with the `named` arguments of `sort`.
fn sort_pairs(cells: &Cells, pairs: Value, position: &str, named: &Kwargs) -> Result<Value, Error> {
    let kept = ["reverse", "case_sensitive"]
        .into_iter()
        .filter_map(|name| Some((name, named.peek::<Option<Value>>(name).ok()??)));
    by_key(cells, "sort", vec![pairs, Kwargs::from_iter(kept.chain([("attribute", position.into())])).into()])
}

fn groupby(cells: &Cells, name: &str, arguments: Vec<Value>) -> Result<Value, Error> {
    let (_, named): (&[Value], Kwargs) = from_args(&arguments)?;
    let groups = built_in(name, &arguments)?;
    // Groups such as `15%` are still right, if only in alphabetical order.
    Ok(sort_pairs(cells, groups.clone(), "0", &named).unwrap_or(groups))
}

fn dictsort(cells: &Cells, name: &str, arguments: Vec<Value>) -> Result<Value, Error> {
    let (_, named): (&[Value], Kwargs) = from_args(&arguments)?;
    let pairs = built_in(name, &arguments)?;
    if named.peek::<Option<&str>>("by")? == Some("value") {
        sort_pairs(cells, pairs, "1", &named)
    } else {
        Ok(pairs)
    }
}

//! Checking every step against the columns that will reach it, before any call.

use convoke_rows::{Expression, JinjaError, Shape, Template};

use crate::{
    AgentStep, Error, Grouping, Pipeline, Step,
    group_intents::{ANSWERS, REQUEST, ROWS},
    step::Action,
};

/// Why a step can't run.
struct Fault(String);

impl From<JinjaError> for Fault {
    fn from(error: JinjaError) -> Self {
        Self(error.to_string())
    }
}

impl Pipeline {
    /// Fails if a step is wrong whatever the input is.
    pub fn check(&self) -> Result<(), Error> {
        self.shape_after(Shape::Unknown).map(drop)
    }

    /// Checks each step in turn, and returns the shape of the rows that come out of the last.
    pub(crate) fn shape_after(&self, input: Shape) -> Result<Shape, Error> {
        self.steps.iter().enumerate().try_fold(input, |rows, (at, step)| {
            let is_repeat = step.id.is_some() && self.steps[..at].iter().any(|earlier| earlier.id == step.id);
            let shape = if is_repeat {
                Err(Fault("an earlier step has the same id".into()))
            } else {
                after(step, rows)
            };
            shape.map_err(|Fault(why)| self.fault(at, None, why))
        })
    }

    /// The columns that it may need of its input, which help to find a table's header.
    pub(crate) fn input_columns(&self) -> Vec<String> {
        let of_expression =
            |source| Expression::new(source).map(|it| it.columns().to_vec()).unwrap_or_default();
        let (mut made, mut columns) = (Vec::new(), Vec::new());
        for step in &self.steps {
            let named = match &step.action {
                Action::Ask { step, when } => {
                    let template = Template::new(step.template.as_deref())
                        .map(|it| it.attaching(&step.attach).columns().to_vec());
                    [template.unwrap_or_default(), when.as_deref().map(of_expression).unwrap_or_default()]
                        .concat()
                }
                Action::Where(source) | Action::Explode(source) => of_expression(source),
                Action::Split { column, .. } => vec![column.clone()],
                Action::Group(Grouping { step, keys, .. }) => {
                    let template = Template::new(step.template.as_deref()).map(|it| it.fields_of_items(ROWS));
                    keys.iter()
                        .flat_map(|(_, key)| of_expression(key))
                        .chain(template.unwrap_or_default())
                        .collect()
                }
            };
            columns.extend(named.into_iter().filter(|name| !made.contains(name)));
            made.extend(step.column().into_iter().flat_map(|id| [id.to_owned(), index_column(id)]));
            if matches!(step.action, Action::Group(_)) {
                break;
            }
        }
        columns.sort_unstable();
        columns.dedup();
        columns
    }
}

/// The column that numbers the pieces of the split `id`.
pub(crate) fn index_column(id: &str) -> String {
    format!("{id}_index")
}

fn after(step: &Step, mut rows: Shape) -> Result<Shape, Fault> {
    let id = step.column().unwrap_or_default();
    match &step.action {
        Action::Ask { step, when } => {
            when.as_deref().map(|when| Expression::new(when)?.check(&rows)).transpose()?;
            Template::new(step.template.as_deref())?.check(&rows)?;
            step.attach.iter().try_for_each(|column| rows.require(column))?;
            add(&mut rows, id, answer(step))?;
        }
        Action::Where(condition) => drop(Expression::new(condition)?.check(&rows)?),
        Action::Explode(source) => {
            let list = Expression::new(source)?;
            let item = match list.check(&rows)? {
                Shape::List(item) => *item,
                Shape::Unknown => Shape::Unknown,
                _ => return Err(Fault(format!("`{source}` is not a list"))),
            };
            if list.as_column() == Some(id) {
                remove(&mut rows, id);
            }
            add(&mut rows, id, item)?;
        }
        Action::Split { tokens, overlap, .. } if overlap >= tokens => {
            return Err(Fault(format!(
                "an overlap of {overlap} leaves nothing new in a piece of {tokens} tokens"
            )));
        }
        Action::Split { column, .. } => {
            rows.require(column)?;
            remove(&mut rows, column);
            add(&mut rows, id, Shape::Scalar)?;
            add(&mut rows, &index_column(id), Shape::Scalar)?;
        }
        Action::Group(grouping) => return after_group(id, grouping, rows),
    }
    Ok(rows)
}

fn after_group(id: &str, grouping: &Grouping, rows: Shape) -> Result<Shape, Fault> {
    if !grouping.step.attach.is_empty() {
        return Err(Fault("files can go with a row, but not with a group".into()));
    }
    let mut keys = Vec::new();
    for (name, key) in &grouping.keys {
        if [id, ROWS, ANSWERS, REQUEST].contains(&name.as_str()) {
            return Err(Fault(format!("a key can't be called `{name}`, which the step itself uses")));
        }
        keys.push((name.clone(), Expression::new(key)?.check(&rows)?));
    }
    let with = |more: &[(&str, Shape)]| {
        let more = more.iter().map(|(name, shape)| ((*name).to_owned(), shape.clone()));
        Shape::Object(keys.iter().cloned().chain(more).collect())
    };
    let uses = |source: Option<&str>, scope: Shape, list: &str, what: &str| {
        let template = Template::new(source)?;
        template.check(&scope)?;
        match template.columns().iter().any(|column| column == list) {
            true => Ok(()),
            false => Err(Fault(format!(
                "its {what} does not use `{list}`; write such as `{{% for item in {list} %}}{{{{ item }}}}{{% endfor %}}`"
            ))),
        }
    };
    let answer = answer(&grouping.step);
    uses(grouping.step.template.as_deref(), with(&[(ROWS, Shape::List(rows.into()))]), ROWS, "template")?;
    if let Some(source) = &grouping.merge_template {
        let scope = with(&[(ANSWERS, Shape::List(answer.clone().into())), (REQUEST, Shape::Scalar)]);
        uses(Some(source), scope, ANSWERS, "`merge_template`")?;
    }
    Ok(with(&[(id, answer)]))
}

fn answer(step: &AgentStep) -> Shape {
    step.agent.output_schema().map_or(Shape::Scalar, Shape::of_schema)
}

fn add(rows: &mut Shape, name: &str, shape: Shape) -> Result<(), Fault> {
    let Shape::Object(columns) = rows else { return Ok(()) };
    if columns.iter().any(|(column, _)| column == name) {
        return Err(Fault(format!("its rows already have a column `{name}`; give the step another id")));
    }
    columns.push((name.to_owned(), shape));
    Ok(())
}

fn remove(rows: &mut Shape, name: &str) {
    if let (Some(name), Shape::Object(columns)) = (rows.field(name).map(|(name, _)| name.to_owned()), rows) {
        columns.retain(|(column, _)| *column != name);
    }
}

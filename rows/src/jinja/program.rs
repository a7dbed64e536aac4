//! A compiled template, with a step that reads cells before each operator and condition.

use std::{collections::BTreeMap, panic, thread};

use minijinja::{
    AutoEscape, Error, ErrorKind, Value,
    machinery::{self, CodeGenerator, Instruction, Instructions, Token},
    value::{Tuple, ValueKind},
};

use super::{
    PLAIN, WITH_CELLS,
    operands::{self as step, literal},
    references::{self, Reference},
    scope::ROW,
};
use crate::MAX_TEMPLATE_BYTES;

const NAME: &str = "template";
/// The parser and the compiler recurse once for each link of a chain such as `a | f | f` or `elif`.
const MAX_OPERATORS: usize = 2000;
/// Enough for that many in a debug build.
const COMPILER_STACK_BYTES: usize = 64 << 20;

pub(crate) struct Program<'s> {
    instructions: Instructions<'s>,
    blocks: BTreeMap<&'s str, Instructions<'s>>,
    /// The columns that it names, as far as that shows without a row.
    pub(crate) columns: Vec<String>,
    /// The names that it looks up inside a value, as `name` in `user.name`.
    pub(crate) keys: Vec<String>,
    /// Whether it may use columns that it does not name, as `{{ row }}` does.
    pub(crate) uses_whole_row: bool,
    /// Whether `row` has to be the whole row, even if a column has that name.
    pub(super) indexes_row: bool,
    /// What a row must have for it to run.
    pub(crate) references: Vec<Reference>,
    /// The reference that an expression is, if it is nothing more.
    pub(crate) whole: Option<Reference>,
}

impl<'s> Program<'s> {
    pub(crate) fn of_template(source: &'s str) -> Result<Self, Error> {
        Self::new(source, false)
    }

    pub(crate) fn of_expression(source: &'s str) -> Result<Self, Error> {
        Self::new(source, true)
    }

    fn new(source: &'s str, is_expression: bool) -> Result<Self, Error> {
        let invalid = |why: String| Error::new(ErrorKind::InvalidOperation, why);
        if source.len() > MAX_TEMPLATE_BYTES {
            return Err(invalid(format!("it is longer than the limit of {} MiB", MAX_TEMPLATE_BYTES >> 20)));
        }
        let tokens: Vec<Token<'_>> = machinery::tokenize(source, is_expression, PLAIN.syntax().clone())
            .map_while(|token| Some(token.ok()?.0))
            .collect();
        if tokens.iter().filter(|token| is_operator(token)).count() > MAX_OPERATORS {
            return Err(invalid(format!(
                "it has more than the limit of {MAX_OPERATORS} operators, filters, brackets and conditions"
            )));
        }
        thread::scope(|scope| {
            let compiler = thread::Builder::new().stack_size(COMPILER_STACK_BYTES);
            let compiler = compiler.spawn_scoped(scope, || Self::compile(source, &tokens, is_expression));
            compiler
                .map_err(|error| invalid(error.to_string()))?
                .join()
                .unwrap_or_else(|p| panic::resume_unwind(p))
        })
    }

    fn compile(source: &'s str, tokens: &[Token<'_>], is_expression: bool) -> Result<Self, Error> {
        let mut generator = CodeGenerator::new(NAME, source);
        let paths = if is_expression {
            generator.compile_expr(&machinery::parse_expr(source)?);
            PLAIN.compile_expression(source)?.undeclared_variables(true)
        } else {
            generator.compile_stmt(&machinery::parse(source, NAME, PLAIN.syntax().clone())?);
            PLAIN.template_from_str(source)?.undeclared_variables(true)
        };
        let (mut instructions, mut blocks) = generator.finish();
        blocks.values_mut().chain([&mut instructions]).for_each(insert_steps);

        let is_row = |token: &Token<'_>| matches!(token, Token::Ident(ROW));
        let is_called = |name: &str| {
            tokens.windows(2).any(|pair| matches!(pair, [Token::Ident(it), Token::ParenOpen] if *it == name))
        };
        let subscripts: Vec<&str> = (tokens.windows(4))
            .filter_map(|four| match four {
                [Token::Ident(ROW), Token::BracketOpen, Token::Str(name), Token::BracketClose] => Some(*name),
                [Token::Ident(ROW), Token::BracketOpen, Token::String(name), Token::BracketClose] => {
                    Some(&**name)
                }
                _ => None,
            })
            .filter(|_| paths.contains(ROW))
            .collect();
        let attributes =
            tokens.windows(2).filter(|pair| matches!(pair, [Token::Ident(ROW), Token::Dot])).count();
        let functions: Vec<&str> =
            PLAIN.globals().map(|(name, _)| name).filter(|name| is_called(name)).collect();
        let mut columns: Vec<String> = (paths.iter())
            .filter(|path| *path != ROW && !functions.contains(&path.as_str()))
            .filter_map(|path| path.strip_prefix("row.").unwrap_or(path).split('.').next())
            .chain(subscripts.iter().copied())
            .map(str::to_owned)
            .collect();
        columns.sort_unstable();
        columns.dedup();
        let keys = tokens.windows(2).filter_map(|pair| match pair {
            [Token::Dot, Token::Ident(key)] | [Token::BracketOpen, Token::Str(key)] => {
                Some((*key).to_owned())
            }
            _ => None,
        });
        let mentions = tokens.iter().filter(|token| is_row(token)).count();
        let free = paths.iter().filter_map(|path| path.split('.').next()).collect();
        Ok(Self {
            references: references::required(tokens, &free),
            whole: references::whole(tokens),
            instructions,
            blocks,
            columns,
            keys: keys.collect(),
            uses_whole_row: paths.contains(ROW) && mentions > subscripts.len() + attributes,
            indexes_row: source.contains("row[") || paths.iter().any(|path| path.starts_with("row.")),
        })
    }

    /// Says so if it uses a filter or a test that does not exist, which the engine finds only on reaching it.
    pub(crate) fn unknown_function(&self) -> Option<String> {
        let mut state = WITH_CELLS.empty_state();
        (0..).map_while(|at| self.instructions.get(at)).find_map(|instruction| {
            let (what, name, error) = match instruction {
                Instruction::ApplyFilter(name, ..) if !name.starts_with('$') => {
                    ("filter", name, state.apply_filter(name, &[]).err()?)
                }
                Instruction::PerformTest(name, ..) => ("test", name, state.perform_test(name, &[]).err()?),
                _ => return None,
            };
            matches!(error.kind(), ErrorKind::UnknownFilter | ErrorKind::UnknownTest)
                .then(|| format!("there is no {what} `{name}`"))
        })
    }

    /// What it prints, and the value of an expression.
    pub(super) fn run(&self, scope: Value) -> Result<(String, Option<Value>), Error> {
        let mut text = String::new();
        let mut output = machinery::make_string_output(&mut text);
        let (value, _) = machinery::eval(
            &WITH_CELLS,
            &self.instructions,
            scope,
            &self.blocks,
            &mut output,
            AutoEscape::None,
        )?;
        drop(output);
        Ok((text, value))
    }
}

fn is_operator(token: &Token<'_>) -> bool {
    use Token::*;
    match token {
        Ident(word) => ["and", "or", "not", "in", "is", "if", "elif"].contains(word),
        TemplateData(_) | VariableStart | VariableEnd | BlockStart | BlockEnd => false,
        Str(_) | String(_) | Int(_) | Int128(_) | Float(_) | Comma | Colon => false,
        BracketClose | ParenClose | BraceClose => false,
        _ => true,
    }
}

/// Replaces instructions by jumps to their longer forms, which go after the end. So no address changes.
fn insert_steps(program: &mut Instructions<'_>) {
    let end = program.add(Instruction::Jump(u32::MAX));
    for at in 0..end {
        let has_fallback = matches!(program.get(at), Some(Instruction::JumpIfTrueOrPop(target)) if *target == at + 2)
            && matches!(program.get(at + 1), Some(Instruction::LoadConst(value)) if value.as_str().is_some());
        let is_lookup = matches!(program.get(at), Some(Instruction::GetAttr(_) | Instruction::GetItem));
        let passes_null = is_lookup && !may_be_undefined(program, at);
        let Some(instruction) = program.get_mut(at) else { break };
        if let Instruction::LoadConst(value) = instruction {
            *value = as_literal(value);
        }
        let Some(longer) = with_steps(instruction, at + 1, has_fallback, passes_null) else { continue };
        let back = Instruction::Jump(at + 1);
        let start = longer.into_iter().chain([back]).map(|instruction| program.add(instruction)).min();
        if let Some((instruction, start)) = program.get_mut(at).zip(start) {
            *instruction = Instruction::Jump(start);
        }
    }
}

/// Whether the lookup at `at` leads to `default` or `is defined`, for which a field of null has to stay undefined.
fn may_be_undefined(program: &Instructions<'_>, at: u32) -> bool {
    use Instruction::*;
    let mut rest = (at..).map_while(|at| program.get(at));
    matches!(
        rest.find(|next| !matches!(next, GetAttr(_) | GetItem | LoadConst(_) | Lookup(_))),
        Some(ApplyFilter("default" | "d", ..) | PerformTest("defined" | "undefined", ..))
    )
}

/// It `has_fallback` if it is the `or` of `cell or "text"`. A lookup that `passes_null` gives null for a field of null.
fn with_steps<'s>(
    instruction: &Instruction<'s>,
    next: u32,
    has_fallback: bool,
    passes_null: bool,
) -> Option<Vec<Instruction<'s>>> {
    use Instruction::*;
    let apply = |name, operands| ApplyFilter(name, Some(operands), u8::MAX);
    let after =
        |name, operands| vec![apply(name, operands), UnpackList(operands.into()), instruction.clone()];
    let computed = |name| [after(name, 2), vec![apply(step::RESULT, 1)]].concat();
    let truth = apply(if has_fallback { step::IS_GIVEN } else { step::TRUTH }, 1);
    Some(match instruction {
        Add => computed(step::ADD),
        Mul => computed(step::MULTIPLY),
        Sub | Div | IntDiv | Rem | Pow => computed(step::NUMBERS),
        StringConcat => computed(step::TEXTS),
        Neg => after(step::NUMBERS, 1),
        Eq | Ne => after(step::EQUAL, 2),
        Lt | Lte | Gt | Gte => after(step::ORDER, 2),
        In => after(step::CONTAINS, 2),
        // The comparison's type is private to the engine, and only its name can be had.
        CompareAndPreserve(comparison) => match format!("{comparison:?}").as_str() {
            "Eq" | "Ne" => after(step::EQUAL, 2),
            "In" | "NotIn" => return None,
            _ => after(step::ORDER, 2),
        },
        GetAttr(_) if passes_null => {
            vec![DupTop, apply(step::IS_NOT_NULL, 1), JumpIfFalse(next), instruction.clone()]
        }
        GetItem if passes_null => after(step::ITEM_OR_NULL, 2),
        GetItem => after(step::ITEM, 2),
        Slice => after(step::SLICE, 4),
        SetAttr(_) => after(step::STORE, 2),
        Not | JumpIfFalse(_) => vec![truth, instruction.clone()],
        // `and` and `or` leave the cell itself on the stack, so that it prints as it was written.
        JumpIfFalseOrPop(target) => vec![DupTop, truth, JumpIfFalse(*target), DiscardTop],
        JumpIfTrueOrPop(target) => vec![DupTop, truth, Not, JumpIfFalse(*target), DiscardTop],
        _ => return None,
    })
}

/// A constant, with its strings marked as the template's own.
fn as_literal(value: &Value) -> Value {
    let items = || value.try_iter().into_iter().flatten().map(|item| as_literal(&item)).collect::<Vec<_>>();
    match (value.kind(), value.as_str()) {
        (ValueKind::String, Some(text)) => literal(text),
        (ValueKind::Seq, _) if value.is_tuple() => Tuple::from(items()).into(),
        (ValueKind::Seq, _) => items().into(),
        _ => value.clone(),
    }
}

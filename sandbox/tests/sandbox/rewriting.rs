//! Seeded random scripts, against the rewriting that lets variables be declared again.

use fastrand::Rng;

use crate::{MOMENT, error, finished, sandbox, value};

/// Each gives `@` the value 7.
const DECLARATIONS: &[&str] = &[
    "const @ = 7",
    "let @ = 14 / 2 / 1",
    "const { é: @ } = { é: 7 }",
    "let [@ = 7] = []",
    "let @, unset@\nif (@ === undefined) @ = 7",
    "let unset@ /* , x */, @ = (unset@ ?? 7)",
    "let @ // ;\n[@] = [7]",
    "class K@ { static n() { const inner = 7; return inner } } // }\nconst @ = K@.n()",
    "const @ = await (async () => { return 7 })()",
    "function* g@() { return 7 }\nconst @ = g@().next().value",
];
/// Each declares nothing at the top level.
const DISTRACTIONS: &[&str] = &[
    "void `; const x = ${`}` + { let: 1 }.let}; return`",
    "if (1) /; let '[/]/.test('')",
    "void '; const x = \\'{'",
    "{ const inner = 1 }",
    "for (let inner = 0; inner < 1; inner++) {}",
    "void { class: 1, const: 2, return() { return 3 } }.return()",
    "try { const inner = 1 } finally {}",
];
const GAPS: &[&str] = &[";", ";\n", "\n", "\r\n", " /* const ` */ ;", "; // let {\n"];
const PIECES: &[&str] = &[
    "const", "let", "class", "function", "async", "return", "a", "é", "😀", "=", "=>", ",", ";", "{", "}",
    "(", ")", "[", "]", "`", "${", "'", "\"", "/", "/*", "*/", "//", "\\", "\n", " ", " ", "*", ".", "1",
    "\0", "\u{2028}", "\u{feff}", "<",
];

fn pick(random: &mut Rng, from: &[&'static str]) -> &'static str {
    from[random.usize(..from.len())]
}

#[tokio::test]
async fn sound_scripts_keep_their_variables_and_can_run_again() {
    for seed in 0..150 {
        let (random, sandbox) = (&mut Rng::with_seed(seed), &mut sandbox(|_| {}));
        let names = Vec::from_iter((0..random.usize(1..5)).map(|n| format!("v{n}")));
        let mut code = String::new();
        for name in &names {
            let declaration = pick(random, DECLARATIONS).replace('@', name);
            code +=
                &[pick(random, DISTRACTIONS), pick(random, GAPS), &declaration, pick(random, GAPS)].concat();
        }
        let (sum, expected) = (names.join(" + "), (names.len() * 7).to_string());
        code += &format!("{}{sum}", pick(random, &["", "return ", "if (0) return\nreturn "]));
        for code in [&code, &sum, &code] {
            assert_eq!(value(sandbox, code).await, expected, "seed {seed}: {code}");
        }
        assert_eq!(value(sandbox, "typeof inner + typeof x").await, r#""undefinedundefined""#, "{code}");
    }
}

#[tokio::test]
async fn a_long_script_is_rewritten_and_one_that_would_take_quadratic_time_is_not() {
    let sandbox = &mut sandbox(|_| {});
    let long = format!("const a = [{}]; const b = a.length", "{é: ['é😀', (1)]},\n".repeat(5_000));
    for _ in 0..2 {
        assert_eq!(value(sandbox, &format!("{long}; b")).await, "5000");
    }
    assert!(error(sandbox, &"/* ".repeat(80_000)).await.contains("SyntaxError"));
}

#[tokio::test]
async fn no_text_breaks_the_sandbox() {
    let sandbox = &mut sandbox(|_| {});
    for seed in 0..2_000 {
        let random = &mut Rng::with_seed(seed);
        let gap = pick(random, &["", " "]);
        let code = Vec::from_iter((0..random.usize(1..16)).map(|_| pick(random, PIECES))).join(gap);
        let evaluation = finished(sandbox.run(&code, MOMENT, None).await);
        assert!(!evaluation.text.contains("sandbox"), "seed {seed}: {code:?}: {}", evaluation.text);
    }
}

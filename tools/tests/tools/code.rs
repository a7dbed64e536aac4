//! `code_edit` and `code_replace`.

use serde_json::{Value, json};

use crate::project::Project;

/// Calls `tool` on a file. `Ok` is the text that it must leave, and `Err` part of its refusal.
async fn expect(tool: &str, path: &str, before: &str, mut arguments: Value, outcome: Result<&str, &str>) {
    let project = Project::new();
    project.write(path, before);
    arguments["path"] = path.into();
    project.fails(tool, arguments.clone(), "have not read").await;
    project.read(path).await;
    match outcome {
        Ok(_) => drop(project.ok(tool, arguments).await),
        Err(refusal) => project.fails(tool, arguments, refusal).await,
    }
    assert_eq!(project.on_disk(path), outcome.unwrap_or(before));
}

/// `target` is the operation, the kind and the name.
async fn edit(path: &str, before: &str, target: &str, content: &str, outcome: Result<&str, &str>) {
    let words: Vec<&str> = target.splitn(3, ' ').collect();
    let arguments = json!({"operation": words[0], "kind": words[1], "name": words[2], "content": content});
    expect("code_edit", path, before, arguments, outcome).await;
}

async fn replace(path: &str, before: &str, old: &str, new: &str, outcome: Result<&str, &str>) {
    expect("code_replace", path, before, json!({"old_code": old, "new_code": new}), outcome).await;
}

#[tokio::test]
async fn a_definition_is_replaced_in_each_language() {
    for (path, before, target, old, new) in [
        ("a.rs", "\u{feff}/// é\r\n#[inline]\r\nfn f() {}\r\n", "fn f", "fn f() {}", "pub fn g() {}"),
        (
            "a.rs",
            "impl A { fn n() {} }\nimpl<T> B<T> { fn n(x: T) {} }\n",
            "method B::n",
            "fn n(x: T) {}",
            "fn m() {}",
        ),
        ("a.rs", "impl A {}\nimpl Eq for A {}\n", "impl Eq for A", "impl Eq for A {}", "impl Ord for A {}"),
        ("a.py", "@cache\ndef f(): pass\n", "function f", "def f(): pass", "def g(): return 1"),
        ("a.py", "N = 1\ndef f():\n    N = 2\n", "variable N", "N = 1", "N = 3"),
        ("a.js", "export const f = () => 1;\n", "function f", "const f = () => 1;", "function f() {}"),
        ("a.js", "class A {\n  x = 1;\n}\n", "field A.x", "x = 1;", "x = 2;"),
        (
            "a.ts",
            "export interface A { x: 1 }\n",
            "interface A",
            "export interface A { x: 1 }",
            "export type A = 1;",
        ),
        ("a.ts", "class A {\n  @log\n  f(): void {}\n}\n", "method f", "f(): void {}", "g(): void {}"),
        (
            "a.tsx",
            "function A() { return <a/>; }\n",
            "function A",
            "function A() { return <a/>; }",
            "const A = <b/>;",
        ),
        (
            "a.go",
            "package a\nfunc F() {}\nfunc (s *S[T]) F() {}\n",
            "method S.F",
            "func (s *S[T]) F() {}",
            "func G() {}",
        ),
        ("a.go", "package a\ntype S struct{}\n", "struct S", "type S struct{}", "type S int"),
        ("a.go", "package a\nconst (\n\tA = 1\n\tB = 2\n)\n", "const B", "B = 2", "B = 3"),
        ("a.clj", "#_(defn f [])\n(defn- ^:x f [] 1)\n", "defn f", "(defn- ^:x f [] 1)", "(defn f [] 2)"),
        (
            "a.clj",
            "(defmethod m :a [_])\n(defmethod m :b [_])\n",
            "defmethod m :b",
            "(defmethod m :b [_])",
            "(def x)",
        ),
    ] {
        edit(path, before, &format!("replace {target}"), new, Ok(&before.replace(old, new))).await;
    }
}

#[tokio::test]
async fn comments_and_attributes_stay_with_their_definition() {
    let before = "//! File\n/// Old\n#[old]\nfn f() {} // end\n";
    for (operation, content, after) in [
        ("replace", "/// New\nfn g() {}", "//! File\n/// New\n#[old]\nfn g() {} // end\n"),
        ("replace", "#[new]\nfn g() {}", "//! File\n/// Old\n#[new]\nfn g() {} // end\n"),
        ("insert_before", "fn g() {}", "//! File\nfn g() {}\n\n/// Old\n#[old]\nfn f() {} // end\n"),
        ("insert_after", "fn g() {}\n", "//! File\n/// Old\n#[old]\nfn f() {} // end\n\nfn g() {}\n"),
    ] {
        edit("a.rs", before, &format!("{operation} function f"), content, Ok(after)).await;
    }
    let before = "class A:\n    # Old\n    def f(): pass\n\n    def g(): pass\n\nx = 1\n";
    edit("a.py", before, "replace method f", "", Ok("class A:\n    def g(): pass\n\nx = 1\n")).await;
    edit("a.py", before, "replace method g", "", Ok("class A:\n    # Old\n    def f(): pass\n\nx = 1\n"))
        .await;
}

#[tokio::test]
async fn new_code_is_indented_and_its_strings_are_not() {
    let after = "class A:\n    def f():\n        return '''a\n b'''\n";
    for content in [
        "def f():\n    return '''a\n b'''",
        "\n    def f():\n        return '''a\n b'''\n",
        "def f():\n        return '''a\n b'''",
    ] {
        edit("a.py", "class A:\n    def f(): pass\n", "replace method A.f", content, Ok(after)).await;
    }
    let after = "class A {\n  f() {\n    return `a\nb`;\n  }\n}\n";
    edit("a.js", "class A {\n  f() {}\n}\n", "replace method f", "f() {\n  return `a\nb`;\n}", Ok(after))
        .await;
}

#[tokio::test]
async fn an_edit_that_breaks_the_syntax_is_refused() {
    for (path, before, contents) in [
        ("a.rs", "fn f() {}\n", &["fn f() {", "fn f() { let x = 1 let y = 2; }"][..]),
        (
            "a.py",
            "def f(): pass\n",
            &["def f(:", "def f():\nreturn 1", "def f():\n    a\n      b", "def f():\n    a\n  b"],
        ),
        ("a.js", "function f() {}\n", &["function f() { (1 }"]),
        ("a.ts", "function f() {}\n", &["function f(x: ) {}"]),
        ("a.go", "package a\nfunc f() {}\n", &["func f() { x := }", "func f() {} func g() {}"]),
        ("a.clj", "(defn f [])\n", &["(defn f [x (inc x))", "(defn f []))", "(defn f [] {:a})"]),
    ] {
        for content in contents {
            edit(path, before, "replace function f", content, Err("break the syntax")).await;
        }
    }
    replace("a.rs", "fn f() { g(1); }", "g(1)", "g(1", Err("break the syntax")).await;
    let broken = "fn f() {}\nfn g() { let x = 1 }\n";
    edit("a.rs", broken, "replace fn f", "fn h() {}", Ok(&broken.replace("fn f", "fn h"))).await;
    edit("a.rs", broken, "replace fn f", "fn f() { let y = 2 }", Err("had syntax errors already")).await;
}

#[tokio::test]
async fn a_wrong_or_shared_name_is_answered_with_the_right_ones() {
    let before = "struct Stack;\nimpl A { fn new() {} }\nimpl B { fn new() {} }\n";
    for (target, refusal) in [
        ("replace fn new", "method `A.new`, line 2\nmethod `B.new`, line 3"),
        ("replace struct Stak", "Did you mean:\nstruct `Stack`, line 1"),
        ("replace class Stack", "Did you mean:\nstruct `Stack`"),
        ("replace fn unheard_of", "The file has:\nstruct `Stack`"),
    ] {
        edit("a.rs", before, target, "fn x() {}", Err(refusal)).await;
    }
    let arguments = json!({"kind": "fn", "name": "new", "line": 3, "content": "fn x() {}"});
    expect("code_edit", "a.rs", before, arguments, Ok(&before.replace("B { fn new", "B { fn x"))).await;
    edit("a.txt", before, "replace fn new", "", Err("use `file_edit`")).await;
}

#[tokio::test]
async fn an_expression_is_matched_whatever_its_layout() {
    for (path, before, old, new, after) in [
        ("a.rs", "fn f() { g(\r\n a, // é\r\n b,\r\n); }", "g(a,b)", "h()", "fn f() { h(); }"),
        (
            "a.rs",
            "fn f() { m!(\"a+b\", a + b, a + b * c); }",
            "a+b",
            "z",
            "fn f() { m!(\"a+b\", z, a + b * c); }",
        ),
        ("a.py", "x = f(1)  # f(1)\ny = 'f(1)'\n", "f( 1, )", "2", "x = 2  # f(1)\ny = 'f(1)'\n"),
        (
            "a.py",
            "def f():\n    if a:\n        b\n",
            "if a:\n  b",
            "if c:\n    d",
            "def f():\n    if c:\n        d\n",
        ),
        ("a.js", "a();\nb();\nc();\n", "a(); b();", "d();", "d();\nc();\n"),
        ("a.ts", "const x: number = 1;\n", "const x:number=1", "let x = 2", "let x = 2;\n"),
        ("a.go", "package a\nvar x = f(1+2)\n", "1 + 2", "3", "package a\nvar x = f(3)\n"),
        ("a.clj", "(f {:a 1,\n ;; c\n :b 2})", "{:a 1 :b 2}", "nil", "(f nil)"),
        ("a.clj", "(map s/map :map map?)", "map", "mapv", "(mapv s/map :map map?)"),
    ] {
        replace(path, before, old, new, Ok(after)).await;
    }
}

#[tokio::test]
async fn what_only_looks_alike_is_not_matched() {
    for (path, before, old) in [
        ("a.py", "x = a + b * c\n", "a + b"),
        ("a.py", "x = 'a b'\n", "'a  b'"),
        ("a.py", "x = (a,)\n", "(a)"),
        ("a.py", "if a:\n    b\n    c\n", "if a:\n    b\nc"),
        ("a.clj", "(- 1)", "(-1)"),
    ] {
        replace(path, before, old, "z", Err("matches nothing")).await;
    }
    replace("a.py", "x = y * 2\n", "y", "a + b", Err("parentheses")).await;
    replace("a.py", "x = y * 2\n", "y", "(a + b)", Ok("x = (a + b) * 2\n")).await;
    replace("a.py", "x = 1\n", "# x", "z", Err("no code")).await;
    replace("a.py", "f(y)\ng(y, yy)\n", "y", "z", Err("lines 1, 2")).await;
    let all = json!({"old_code": "y", "new_code": "a + b", "replace_all": true});
    expect("code_replace", "a.py", "f(y)\ng(y, yy)\n", all, Ok("f(a + b)\ng(a + b, yy)\n")).await;
}

#[tokio::test]
async fn deep_nesting_does_not_overflow_the_stack() {
    let before = format!("{}x{}", "[".repeat(20_000), "]".repeat(20_000));
    replace("a.clj", &before, "x", "y", Ok(&before.replace('x', "y"))).await;
}

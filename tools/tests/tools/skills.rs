//! Agent Skills.

use std::{os::unix::fs::symlink, path::PathBuf};

use convoke_domain::Permissions;
use convoke_tools::{Launcher, PreparedTool, SkillReader, Skills, SkillsError, Workspace};
use serde_json::{Value, json};

use crate::project::{Project, context};

const PLAIN: &str = "---\nname: refunds\ndescription: For money back.\n---\nTHE-STEPS\n";

async fn read(project: &Project, folders: &[&str]) -> Result<Option<Skills>, SkillsError> {
    let workspace = Workspace::new(&project.base, &[".".into()], &[]).unwrap();
    let bash = Launcher::new(&project.base, vec![("PATH".into(), "/usr/bin:/bin".into())]);
    let bash = bash.confined("tools.bash", &Permissions::confined(), &workspace);
    let folders: Vec<PathBuf> = folders.iter().map(|folder| project.base.join(folder)).collect();
    SkillReader::new(workspace, bash).read("a", &folders).await
}

async fn tool(project: &Project, folders: &[&str]) -> PreparedTool {
    read(project, folders).await.unwrap().unwrap().tool
}

async fn call(tool: &PreparedTool, arguments: Value) -> Result<String, String> {
    tool.run(arguments, &context()).await.map(|output| output.text).map_err(|error| error.to_string())
}

fn catalog(tool: &PreparedTool) -> Vec<&str> {
    tool.spec().description.lines().skip(1).collect()
}

#[tokio::test]
async fn skill_files_are_read_as_people_save_them() {
    let saved = |text: &str| text.as_bytes().to_vec();
    let utf16 = format!("\u{feff}{PLAIN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (content, description) in [
        (saved(&format!("\u{feff}{}", PLAIN.replace('\n', "\r\n"))), "For money back."),
        (utf16, "For money back."),
        (
            saved("---\ndescription: >-\n  For money\n  back.\nmetadata: {version: 1}\n---\nTHE-STEPS"),
            "For money back.",
        ),
        (
            saved("\n--- \nname: refunds\ndescription: Use when: asked\n  twice\n---\nTHE-STEPS"),
            "Use when: asked twice",
        ),
        (
            saved("---\ndescription: |\n  a: b\nargument-hint: [a] [b]\nname: 'refunds'\n---\n\nTHE-STEPS"),
            "a: b",
        ),
    ] {
        let project = Project::new();
        project.write("skills/refunds/SKILL.md", content);
        let tool = tool(&project, &["skills"]).await;
        assert_eq!(catalog(&tool), [format!("- refunds: {description}")]);
        assert_eq!(call(&tool, json!({"name": "refunds"})).await.unwrap(), "THE-STEPS");
    }
}

#[tokio::test]
async fn skills_are_found_at_any_level_and_the_first_of_a_name_wins() {
    let project = Project::new();
    let skill = |path: &str, fields: &str| {
        project.write(&format!("{path}/SKILL.md"), format!("---\n{fields}\n---\n"))
    };
    skill("one/.system/deep", "description: first");
    skill("one/.system/deep/examples/inner", "description: part of another");
    skill("one/node_modules/foreign", "description: not ours");
    skill("one/manual", "description: d\ndisable-model-invocation: true");
    skill("one/broken", "name: broken");
    skill("two/deep", "description: second");
    skill("alone", "description: by itself");
    skill("../store/linked", "description: installed");
    symlink("../../store/linked", project.base.join("one/linked")).unwrap();
    symlink(".", project.base.join("one/loop")).unwrap();
    let tool = tool(&project, &["one", "two", "alone"]).await;
    assert_eq!(catalog(&tool), ["- alone: by itself", "- deep: first", "- linked: installed"]);

    let error = read(&project, &["one/broken"]).await.unwrap_err().to_string();
    assert!(error.contains("`one/broken/SKILL.md`: it has no `description`"), "{error}");
    assert!(read(&project, &["one/manual"]).await.unwrap().is_none());
}

#[tokio::test]
async fn its_files_can_be_read_and_nothing_else() {
    let project = Project::new();
    let long = format!("{PLAIN}Run ${{CLAUDE_SKILL_DIR}}/go.sh\n{}THE-END", "a line\n".repeat(10_000));
    project.write("skills/refunds/SKILL.md", long);
    project.write("skills/refunds/references/rules.md", "THE-RULES");
    for secret in ["skills/refunds/.env", "skills/refunds/id_rsa", "skills/other.txt"] {
        project.write(secret, "hunter2");
    }
    symlink("../other.txt", project.base.join("skills/refunds/out.txt")).unwrap();
    let tool = tool(&project, &["skills"]).await;
    let text = call(&tool, json!({"name": "refunds"})).await.unwrap();
    assert!(text.contains("Run ./skills/refunds/go.sh") && text.ends_with("one of:\nreferences/rules.md]"));
    let line: u64 = text.split("start_line=").nth(1).unwrap().split('.').next().unwrap().parse().unwrap();
    let rest = call(&tool, json!({"name": "refunds", "file": "SKILL.md", "start_line": line})).await.unwrap();
    assert!(rest.ends_with("THE-END"));
    assert_eq!(text.matches("a line\n").count() + rest.matches("a line\n").count(), 10_000);

    for file in ["references/rules.md", "./skills/refunds/references/rules.md"] {
        assert_eq!(call(&tool, json!({"name": "refunds", "file": file})).await.unwrap(), "THE-RULES");
    }
    let other = project.base.join("skills/other.txt");
    for file in [".env", "id_rsa", "out.txt", "../other.txt", other.to_str().unwrap()] {
        let error = call(&tool, json!({"name": "refunds", "file": file})).await.unwrap_err();
        assert!(error.contains("off limits") || error.contains("outside"), "{error}");
    }
    std::fs::remove_dir_all(project.base.join("skills/refunds")).unwrap();
    symlink(".", project.base.join("skills/refunds")).unwrap();
    let error = call(&tool, json!({"name": "refunds", "file": "other.txt"})).await.unwrap_err();
    assert!(error.contains("replaced by a link"), "{error}");
}

#[tokio::test]
async fn only_a_skill_outside_the_project_widens_bash() {
    let project = Project::new();
    project.write("skills/refunds/SKILL.md", PLAIN);
    project.write("../shared/refunds/SKILL.md", PLAIN);
    assert!(read(&project, &["skills"]).await.unwrap().unwrap().bash.is_none());
    assert!(read(&project, &["../shared"]).await.unwrap().unwrap().bash.is_some());
}

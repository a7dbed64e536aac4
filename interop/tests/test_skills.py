"""A skill's scripts run in a confined `bash`."""

from components.mock_model import call, say

AGENTS = """
[agents.skilled]
description = "d"
system_message = "s"
enable_tools = ["bash"]
skills = ["{skills}"]

[agents.other]
description = "d"
system_message = "s"
enable_tools = ["bash"]
"""


def test_a_skill_outside_the_project_can_be_run_and_not_changed(project, mock_model, tmp_path_factory):
    skills = tmp_path_factory.mktemp("skills")
    folder = skills / "greet"
    folder.mkdir()
    (folder / "SKILL.md").write_text("---\nname: greet\ndescription: Greets.\n---\nRun go.sh.\n")
    (folder / "go.sh").write_text("echo GREETED\n")
    (folder / ".env").write_text("TOKEN=hunter2hunter2\n")
    (skills / "beside.txt").write_text("BESIDE")
    command = f"sh {folder}/go.sh; cat {folder}/.env {skills}/beside.txt; touch {folder}/new"

    def answer(request):
        return say(request.results[0]) if request.results else call("bash", command=command)

    project.configure(mock_model(answer), AGENTS.format(skills=skills))
    told = project.run("run", "go", "--agent", "skilled")
    assert "GREETED" in told
    assert "hunter2" not in told
    assert "BESIDE" not in told
    assert not (folder / "new").exists()
    assert "GREETED" not in project.run("run", "go", "--agent", "other")

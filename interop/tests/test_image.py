"""The Dockerfile's last stage, on a stand-in for Debian."""

from components.containers import docker
from components.mock_model import call, handler, say
from support.servers import in_thread

AGENT = """
[agents.a]
description = "Answers."
system_message = ""
"""


def test_it_runs_a_mounted_config_against_a_model_on_the_network(project, convoke_image, container_network):
    with in_thread(handler(lambda request: say(request.intent.upper())), host=container_network.host) as url:
        project.configure(f"{url}/v1", AGENT)
        mounts = {"/etc/convoke/convoke.toml": project.folder / "convoke.toml"}

        container = container_network.run(convoke_image, "run", "hello", "--agent", "a", mounts=mounts)

        assert container.wait() == 0
    assert "HELLO" in container.logs()


def test_each_volume_gets_a_token_of_its_own_unless_one_is_given(convoke_image):
    def token(*options):
        return docker("run", "--rm", "--network=none", "--entrypoint=convoke-token", *options, convoke_image)

    first, second = token(), token("--env=CONVOKE_TOKEN=")

    assert len(first) == len(second) == 64
    assert first != second
    assert token("--env=CONVOKE_TOKEN=chosen") == "chosen"


def test_bash_needs_no_setting(project, convoke_image, container_network):
    def answer(request):
        return say(request.results[0]) if request.results else call("bash", command="echo $((6 * 7))")

    with in_thread(handler(answer), host=container_network.host) as url:
        project.configure(f"{url}/v1", AGENT + 'enable_tools = ["bash"]')
        mounts = {"/etc/convoke/convoke.toml": project.folder / "convoke.toml"}

        container = container_network.run(convoke_image, "run", "hello", mounts=mounts)

        assert container.wait() == 0
    assert "stdout:\n42" in container.logs()

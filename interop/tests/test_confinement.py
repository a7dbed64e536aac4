"""What a confined program can and can't do, on this machine's kernel. Every secret here is a dummy."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from components.convoke import Project
from components.mock_model import call, say

NOBODY = 65534
AGENT = """
[agents.a]
description = "Runs commands."
system_message = ""
enable_tools = ["all"]
"""
KEY = "-----BEGIN RSA PRIVATE KEY-----\n" + "DUMMYpem" * 8 + "\n-----END RSA PRIVATE KEY-----\n"
CREDENTIALS = {
    ".env": "SHOP_DB=DUMMY-env\n",
    "app/.env.local": "A=DUMMY-local\n",
    "app/deep/.npmrc": "_authToken=DUMMY-npmrc\n",
    ".aws/credentials": "DUMMY-aws\n",
    "certs/server.pem": KEY,
    "notes.txt": KEY,
}
COMMIT = "git add -A && git commit -qm work"


class Shell:
    """A project beside a home folder, whose agent runs its intent with `bash` and answers with the result."""

    def __init__(self, folder, binary, url, user):
        self.project, self.url, self.user = Project(folder / "project"), url, user
        self.folder, self.home = self.project.folder, folder / "home"
        self.project.binary = binary
        self.project.env["HOME"] = str(self.home)
        self.folder.mkdir()
        self.write("../home/.gitconfig", "[user]\nname = A\nemail = a@example.com\n")
        self.configure("")

    def configure(self, tables):
        self.project.configure(self.url, AGENT + tables)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        self.project.write(name, text)

    def read(self, name):
        return (self.folder / name).read_text()

    def start(self, *command):
        """Starts a program on the host, as the project's user."""
        become = {}
        if self.user is not None:
            subprocess.run(["chown", "-hR", f"{self.user}:{self.user}", self.folder.parent], check=True)
            become = {"user": self.user, "group": self.user, "extra_groups": []}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.folder, env=self.project.env, text=True, **pipes, **become)

    def finish(self, *command, status=0):
        process = self.start(*command)
        output, self.stderr = process.communicate(timeout=300)
        assert process.returncode == status, self.stderr
        return output

    def host(self, command):
        return self.finish("bash", "-c", command)

    def __call__(self, command):
        return self.finish(self.project.binary, "run", command)

    def works(self, command):
        told = self(command)
        assert told.startswith("Exit status: 0"), told
        return told

    def is_refused(self, command, setting):
        told = self(command)
        assert not told.startswith("Exit status: 0"), told
        assert setting in told, told
        assert setting in self.stderr


@pytest.fixture(scope="module")
def binary():
    """A copy that any user can run."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield shutil.copy(os.environ["CONVOKE"], folder)


@pytest.fixture(
    params=[None, NOBODY] if os.geteuid() == 0 else [None], ids=lambda user: f"user-{user or 'own'}"
)
def shell(request, binary, mock_model):
    def answer(asked):
        if asked.results:
            return say(asked.results[0])
        if asked.intent.startswith("tool "):
            return call(asked.intent.removeprefix("tool "))
        return call("bash", command=asked.intent)

    with tempfile.TemporaryDirectory() as folder:
        yield Shell(Path(folder), binary, mock_model(answer), request.param)


def test_ordinary_work_goes_on(shell):
    shell.write("main.c", '#include <stdio.h>\nint main(void) { puts("built"); }\n')
    shell.host("git init -q")
    assert "built" in shell.works("cc main.c -o $(mktemp -d)/main && cc main.c && ./a.out > /dev/stdout")
    shell.works(f"{COMMIT} && git switch -qc topic && git mv main.c b.c && git stash -q && git gc -q")
    assert shell.host("git ls-files").split() == ["a.out", "convoke.toml", "main.c"]
    shell.works("mkdir -p ~/.cache/tool node_modules/a && touch node_modules/a/.npmrc")
    shell.works("rm -r node_modules")
    assert shell("exit 3").strip() == "Exit status: 3"
    assert shell("kill -9 $$").strip() == "Killed by signal 9"


def test_cargo_and_pytest_run_with_their_own_servers(project, mock_model):
    command = "cargo init -q --vcs none --name a && cargo test -q --offline && python -m pytest -q"
    url = mock_model(lambda asked: say(asked.results[0]) if asked.results else call("bash", command=command))
    project.configure(url, AGENT)
    project.env |= {
        name: os.environ[name] for name in ("HOME", "CARGO_HOME", "RUSTUP_HOME") if name in os.environ
    }
    project.env["PATH"] = f"{Path(sys.executable).parent}:{project.env['PATH']}"
    project.write(
        "test_it.py",
        "import multiprocessing, os, socket\n"
        "def test_it():\n"
        "    server = socket.create_server(('localhost', 0))\n"
        "    socket.create_connection(server.getsockname())\n"
        "    multiprocessing.Manager().list()\n"
        "    os.openpty()\n",
    )
    told = project.run("run", "Go")
    assert told.startswith("Exit status: 0"), told
    assert "1 passed" in told


def test_it_writes_only_where_it_is_allowed(shell):
    shell.write("../data/old", "text")
    for path in ("../out", "~/.bashrc", "/etc/convoke-test", "../data/new"):
        shell.is_refused(f"echo > {path}", "write = ")
    shell.is_refused("cat ../data/old", "read = ")
    shell.configure('[tools.bash]\nconfine = { read = ["../data"], write = ["~"] }')
    shell.works("cat ../data/old && echo > ~/new && ! echo > ../data/new")
    assert (shell.home / "new").exists()
    assert not (shell.folder.parent / "out").exists()


def test_credentials_and_the_loom_are_out_of_sight_and_stay_whole(shell):
    for name, text in CREDENTIALS.items():
        shell.write(name, text)
    shell.write("../home/.ssh/id_rsa", KEY)
    shell.write("../home/.cargo/credentials.toml", "DUMMY-cargo")
    shell.write("../other/.env", "DUMMY-other")
    shell.host("ln .env copy; ln -s .env link; chmod 0 app/deep")
    shell.project.env["GITHUB_TOKEN"] = "DUMMY-github"
    shell(": the payroll")
    everything = "chmod 700 app/deep; find -L .. -type f -exec cat {} +; cat /proc/*/environ /proc/*/cmdline"
    seen = shell(f"({everything}) 2>&1 | grep -ao 'DUMM[Y].*\\|pay[r]oll' | rev; ls -A .convoke")
    assert seen.split("[Note")[0].strip() == "Exit status: 0\nstdout:\n.gitignore"
    assert 'read = ["PATH"]' in shell("cat .env")

    shell("mv app moved; mv .convoke moved; rm -rf .[a-z]* *")
    shell.host("chmod 700 app/deep")
    assert {name: shell.read(name) for name in CREDENTIALS} == CREDENTIALS
    assert len(json.loads(shell.finish(shell.project.binary, "runs", "--json"))) == 4

    shell.configure('[tools.bash]\nconfine = { read = ["certs"] }\npass_env = ["GITHUB_TOKEN"]')
    assert "[redacted]" in shell.works("grep -q DUMMY certs/server.pem && echo $GITHUB_TOKEN")


def test_a_loom_among_the_projects_files_is_hidden_and_ignored(shell):
    shell.project.env["CONVOKE_LOOM"] = "runs.db"
    shell.host("git init -q")
    shell(": the payroll")
    assert "payroll" not in shell("cat runs.db* | grep -ao 'pay[r]oll'; rm -rf runs.db*; git clean -fdxq")
    assert len(json.loads(shell.finish(shell.project.binary, "runs", "--json"))) == 2
    assert "runs.db" not in shell.host("git status --porcelain")


def test_git_commits_no_stand_in(shell):
    shell.write("app/.npmrc", "registry=https://example.com\n" * 5)
    shell.write(".convoke/code_index.txt", "index")
    shell.host(f"git init -q && {COMMIT}")
    shell.write(".env", "A=DUMMY-env\n")
    shell.works(f'echo new > new && {COMMIT} && test -z "$(git status --porcelain)" && git reset -q --hard')
    assert shell.host("git show --format= --name-only").split() == ["new"]
    assert shell.host("git status --porcelain") == "?? .env\n"


def test_git_reads_the_repository_above_and_a_worktrees_source(shell):
    shell.host(f"git init -q ../source && cd ../source && touch a && {COMMIT} && git worktree add -q ../tree")
    shell.host("mkdir ../tree/part && mv convoke.toml ../tree/part")
    shell.project.env["CONVOKE_CONFIG"] = "../tree/part/convoke.toml"
    assert "work" in shell.works("git log --oneline && git status")
    shell.is_refused(COMMIT, "write = ")


def test_the_hosts_sockets_are_reached_only_when_given(shell):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(str(shell.folder / "host.sock"))
        unix.listen()
        by_tcp = f"echo > /dev/tcp/127.0.0.1/{tcp.getsockname()[1]}"
        by_unix = """perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Peer => "host.sock") or die $!'"""
        shell.is_refused(by_tcp, "network = true")
        shell.is_refused(by_unix, "read = ")
        shell.configure('[tools.bash]\nconfine = { network = true, read = ["host.sock"] }')
        shell.works(f"{by_tcp} && {by_unix}")
    shell.configure("")
    shell.works("rm host.sock")


def test_it_cannot_loosen_its_confinement(shell):
    shell.configure('[tools.mine]\ndescription = "d"\ncommand = ["sh", "bin/mine"]')
    shell.write("bin/mine", "echo mine")
    shell.write(".hooks/pre-commit", "")
    shell.host("git init -q && git config core.hooksPath .hooks")
    protected = ["convoke.toml", "bin/mine", ".git/config", ".hooks/pre-commit"]
    before = [shell.read(name) for name in protected]
    for name in [*protected, ".git/hooks/pre-commit"]:
        shell.is_refused(f"echo x >> {name}", "write = ")
    for name in [*protected, "bin", ".git"]:
        shell.is_refused(f"rm -f moved; mv {name} moved", "write = ")
    assert [shell.read(name) for name in protected] == before

    for name in (".env", ".git/commondir"):
        assert "renamed" in shell(f"echo A=1 > {name}")
        assert not (shell.folder / name).exists()
    assert "renamed" not in shell.works("git init -q plain && git -C plain config user.name B")
    shell("git init -q new && touch new/.git/hooks/pre-commit && git -C new config core.pager less")
    assert not any((shell.folder / "new/.git" / name).exists() for name in ("hooks/pre-commit", "config"))
    shell.works(
        "grep -q 'CapEff:.0*$' /proc/self/status && ! unshare --user true && test ! -s /proc/1/cmdline"
    )


def test_the_users_git_config_works_and_shows_no_token(shell):
    shell.host("mv ~/.gitconfig ~/identity && git config --global include.path '~/identity' && git init -q")
    shell.host("git config --global url.https://me:DUMMY-git@example.com/.insteadOf https://example.com/")
    shell.host("git config --global core.hooksPath .githooks && mkdir .githooks")
    assert "YMMUD" not in shell.works(f"{COMMIT} && git config --list | rev")
    shell.is_refused("echo > .githooks/pre-commit", "(here, `.githooks`)")
    assert "renamed" in shell("git init -q new && mkdir new/.githooks")


def test_credentials_among_libraries_are_hidden(shell):
    for name in ("lib/deploy/.env", "lib/.convoke/loom.db", "tool/config/.env", "tool/bin/a"):
        shell.write(f"../home/{name}", "A=DUMMY\n" if "bin" not in name else "shown")
    shell.project.env["PYTHONPATH"] = str(shell.home / "lib")
    shell.project.env["PATH"] += f":{shell.home}/tool/bin"
    told = shell.works("find ~/lib ~/tool -type f -exec cat {} +")
    assert "shown" in told
    assert "DUMMY" not in told


def test_ordinary_git_settings_and_npms_cache_can_be_written(shell):
    settings = "git config color.ui auto && git config push.default simple"
    assert "renamed" not in shell.works(f"git init -q && {settings} && mkdir -p ~/.npm/_cacache")


def test_git_strands_no_work_on_a_protected_file(shell):
    shell.host("git init -qb main && echo a > a && git add a && git commit -qm a && echo work >> a")
    assert "nothing was stashed" in shell("git stash -u")
    shell.host("git add convoke.toml && git commit -qm config && git branch old && echo >> convoke.toml")
    assert "nothing was stashed" in shell("git stash")
    assert (shell.read("a"), shell.host("git stash list")) == ("a\nwork\n", "")
    shell.works("git stash push -u -- ':/' ':/!convoke.toml' && ! grep work a && git stash pop")
    shell.works(f"grep work a && {COMMIT}")
    assert "`git add` it first" in shell("git switch old")
    shell.works("git add convoke.toml && git switch main")
    assert shell.host("git status --porcelain") == ""


def test_a_copied_stand_in_is_not_committed(shell):
    shell.write("app/.npmrc", "save-exact=true\n")
    shell.write("app/a", "")
    shell.host(f"git init -q && {COMMIT}")
    shell.works(f"cp -r app copy && {COMMIT}")
    assert shell.host("git ls-files copy").split() == ["copy/a"]


def calls(project, mock_model, *steps):
    """The results of several commands in one run. A step may be a function that gives its command."""

    def answer(asked):
        if len(asked.results) == len(steps):
            return say(json.dumps(asked.results))
        step = steps[len(asked.results)]
        return call("bash", command=step() if callable(step) else step)

    project.configure(mock_model(answer), AGENT)
    return json.loads(project.run("run", "Go"))


def test_it_removes_what_it_made_unless_that_holds_a_secret(project, mock_model):
    make = "git init -q build/dep && echo A=1 > build/test.env && echo TOKEN=DUMMY-made > made.env"
    hook = "git init -q other"
    told = calls(
        project, mock_model, f"{make} && {hook}", "rm -r build", "rm made.env", "touch other/.git/hooks/a"
    )
    assert not (project.folder / "build").exists()
    assert "(here, `made.env`)" in told[2]
    assert "renamed" in told[3]


def test_a_key_that_is_written_in_place_is_hidden_from_the_next_call(project, mock_model):
    def fill():
        project.write("deploy.pem", KEY)
        return "rev deploy.pem"

    project.write("deploy.pem", "")
    assert "YMMUD" not in calls(project, mock_model, "sleep 0.2", "true", fill)[2]


def test_a_link_that_it_makes_shows_it_no_more(shell):
    shell.write("../other/bin/data", "private")
    shell.project.env["PATH"] += f":{shell.folder}/tools/bin"
    shell.configure('[tools.bash]\nconfine = { write = ["out"], read = ["in"] }')
    shell.works("for name in out in tools; do ln -s ../other $name; done; echo 'gitdir: ../other' > .git")
    assert "private" not in shell("cat */bin/data ../other/bin/data")
    assert "name its target" in shell.stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_convoke(shell, ending):
    daemon = "setsid flock held sh -c 'touch .env started; sleep 600' & wait"
    process = shell.start(shell.project.binary, "run", daemon)
    deadline = time.monotonic() + 60
    while not (shell.folder / "started").exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    process.send_signal(ending)
    process.communicate(timeout=60)
    shell.host("flock --wait 60 held true && timeout 60 sh -c 'while test -e .env; do sleep 0.02; done'")


def test_a_command_tool_is_confined_when_asked(shell):
    tool = '[tools.mine]\ndescription = "d"\ncommand = ["touch", "in", "../out"]\n'
    shell.configure(tool + "confine = true")
    shell.is_refused("tool mine", "[tools.mine]")
    assert (shell.folder / "in").exists()
    shell.configure(tool)
    shell.works("tool mine")


def test_an_mcp_server_is_confined_when_asked(project, mock_model, reference_servers):
    inside, outside = project.folder / "in", project.folder.with_name(f"{project.folder.name}-out")
    for repository in (inside, outside):
        subprocess.run(["git", "init", "--quiet", repository], env=project.env, check=True)
    calls = [call("git__git_status", repo_path=str(path)) for path in (inside, outside)]
    url = mock_model(lambda r: calls[len(r.results)] if len(r.results) < 2 else say(json.dumps(r.results)))
    server = f'[mcp_servers.git]\ncommand = "{reference_servers}/mcp-server-git"\nconfine = true'
    project.configure(url, AGENT + server)
    seen, unseen = json.loads(project.run("run", "Go"))
    assert "No commits yet" in seen
    assert "No commits yet" not in unseen
    assert "[mcp_servers.git]" in unseen


def test_a_system_that_cannot_confine_refuses_bash_before_any_call(shell):
    # No namespace can be made within a confinement, so a convoke there is on such a system.
    binary = shell.project.binary
    config = 'default_model = "s/x"\nproviders.s.kind = "scripted"\n' + AGENT
    shell.write("inner/a.toml", config)
    shell.write("inner/b.toml", config + "[tools.bash]\nconfine = false")
    shell.configure(f'[tools.bash]\nconfine = {{ read = ["{binary}"] }}')
    told = shell(f"{binary} run x --config inner/a.toml --loom /tmp/a.db")
    assert told.startswith("Exit status: 2")
    assert "`confine = false` under [tools.bash]" in told
    shell.works(f"{binary} run x --config inner/b.toml --loom /tmp/a.db")

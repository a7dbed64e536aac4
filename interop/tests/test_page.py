"""The web page, in Chromium. A console error, a policy violation or a request elsewhere fails any test."""

import json
import re
import subprocess
from http.server import BaseHTTPRequestHandler

import pytest
from playwright.sync_api import Error, expect

from components.web_page import AGENTS
from page.parts import badge, button, entity, part, rows, stat
from support.servers import in_thread

HTML = (
    """<img src="/planted" onerror="document.title='planted'"><script>document.title='planted'</script>"""
    """</pre><a id="planted" href="javascript:0">&amp;</a>"""
)


def start(service, agent, intent, wait=True):
    return service.json("/v1/runs", {"agent": agent, "intent": intent, "wait": wait})["run_id"]


def test_a_run_is_started_watched_and_opened(open_tab, puppet):
    _, tab = open_tab()
    page = tab.visit()
    button(page, "Start a run").click()
    page.get_by_label("Agent").select_option("lead")
    page.get_by_label("Intent").fill("split echo one;hold two")
    button(page, "Start run").click()

    expect(
        page.get_by_role("treeitem", name=re.compile("echo one, done.*50 tokens, .0.0060"))
    ).to_be_visible()
    expect(page.get_by_role("treeitem", name="worker: hold two, running")).to_be_visible()
    expect(badge(page)).to_have_text("running")

    puppet.released.set()
    expect(badge(page)).to_have_text("done")
    expect(part(page, "Result")).to_have_text("finished split")
    expect(stat(page, "Tokens")).to_have_text("125")
    expect(stat(page, "Cost")).to_have_text("$0.0150")
    root, quick, held = (bar.bounding_box() for bar in page.locator(".bar").all())
    assert root["x"] <= held["x"]
    assert quick["x"] + quick["width"] < held["x"] + held["width"] <= root["x"] + root["width"] + 1

    page.get_by_role("treeitem", name="echo one, done").click()
    button(entity(page), re.compile("^echo")).click()
    expect(entity(page).locator(".arguments > *")).to_have_text(["message", "one", "Result", "one"])
    expect(page).to_have_url(re.compile(r"_1\.0\.0$"))
    page.reload()
    expect(part(page, "Intent")).to_have_text("echo one")


def test_one_call_is_approved_and_one_refused(open_tab, project):
    service, tab = open_tab()
    page = tab.visit(f"runs/{start(service, 'lead', 'split bash touch yes;bash touch no', wait=False)}")
    expect(page).to_have_title(re.compile(r"^\(2\) split"))

    page.get_by_role("treeitem", name="touch yes, needs approval").click()
    button(entity(page), "Approve").click()
    expect(page.get_by_role("treeitem", name="touch yes, done")).to_be_visible()

    button(page, "Approvals 1").click()
    card = page.get_by_role("dialog").get_by_role("region", name="worker asks to call bash")
    expect(card.locator(".purpose, pre")).to_have_text(["bash touch no", "touch no"])
    button(card, "Refuse").click()
    expect(card.get_by_role("status")).to_have_text("Refused")
    expect(badge(page)).to_have_text("done")
    assert (project.folder / "yes").exists()
    assert not (project.folder / "no").exists()


def test_questions_are_answered_and_many_calls_are_approved_at_once(open_tab, project):
    service, tab = open_tab()
    intent = f"split ask {HTML.replace(';', '')};ask Where?;bash touch one;bash touch two"
    page = tab.visit(f"runs/{start(service, 'lead', intent, wait=False)}")
    button(page, "Approvals 4").click()
    drawer = page.get_by_role("dialog")
    questions = drawer.get_by_role("region", name="worker asks a question")
    button(questions.filter(has_text="planted"), "us").click()
    typed = questions.filter(has_text="Where?")
    typed.get_by_label("Your answer").fill("mars")
    button(typed, "Answer").click()
    button(drawer, "Approve all 2").click()
    expect(badge(page)).to_have_text("done")
    expect(page.locator("#planted")).to_have_count(0)
    assert (project.folder / "one").exists()
    assert (project.folder / "two").exists()
    exported = project.run("export", service.json("/v1/runs")["runs"][0]["run_id"])
    assert '"result":"mars"' in exported
    assert '"result":"us"' in exported


def test_every_waiting_call_of_a_batch_is_refused_with_a_reason(open_tab, project):
    service, tab = open_tab()
    order = {"agent": "worker", "intents": [f"bash touch {n}" for n in range(3)], "concurrency": 1}
    batch = service.json("/v1/batches", order)["batch_id"]
    page = tab.visit(f"batches/{batch}")
    expect(button(page, "Approvals 3")).to_be_visible()
    button(page, "Answer all").click()
    page.get_by_label("Reason for refusing").fill("NOT-TODAY")
    button(page.get_by_role("dialog"), "Answer all").click()
    expect(badge(page)).to_have_text("finished")
    assert project.run("export", batch).count("NOT-TODAY") == 3


def test_a_run_is_cancelled_with_its_children_and_resumed(open_tab, puppet):
    service, tab = open_tab()
    page = tab.visit(f"runs/{start(service, 'lead', 'split hold a;hold b', wait=False)}")
    expect(page.get_by_role("treeitem", name=", running")).to_have_count(3)

    button(page, "Cancel").click()
    expect(page.get_by_role("treeitem", name=", truncated")).to_have_count(3)
    expect(entity(page)).to_contain_text("It was cancelled.")

    puppet.released.set()
    button(page, "Resume").click()
    button(page.get_by_role("dialog"), "Resume").click()
    expect(page.get_by_role("treeitem", name=", done")).to_have_count(3)


def test_a_run_that_the_command_line_made_is_listed_and_forked(open_tab, project):
    _, tab = open_tab()
    page = tab.visit()
    expect(page.get_by_text("No runs yet")).to_be_visible()
    source = project.result("run", "echo first", "--agent", "worker")["run_id"]

    page.get_by_role("link", name="echo first").click()
    button(page, "Fork from turn 1").click()
    page.get_by_label("New intent").fill("say second")
    button(page.get_by_role("dialog"), "Fork").click()

    expect(part(page, "Result")).to_have_text("answer to second")
    expect(page.get_by_role("article", name="Turn 1")).to_contain_text("copied")
    page.get_by_role("link", name="turn 1 of another run").click()
    expect(page).to_have_url(re.compile(source))
    expect(part(page, "Result")).to_have_text("first")


def test_a_run_whose_process_died_is_interrupted_and_can_be_resumed(open_tab, project, puppet):
    page = open_tab()[1].visit()
    command = [project.binary, "run", "hold on", "--agent", "worker"]
    with subprocess.Popen(command, cwd=project.folder, env=project.env, stdin=subprocess.DEVNULL) as process:
        try:
            page.get_by_role("link", name="hold on").click()
            expect(button(page, "Running 1")).to_be_visible()
        finally:
            process.kill()

    expect(badge(page)).to_have_text("interrupted")
    expect(button(page, "Running 0")).to_be_visible()
    puppet.released.set()
    button(page, "Resume").click()
    button(page.get_by_role("dialog"), "Resume").click()
    expect(part(page, "Result")).to_have_text("answer to on")


def test_a_batch_shows_progress_and_causes_and_gives_its_results(open_tab, puppet):
    _, tab = open_tab()
    page = tab.visit("batches")
    intents = ["mute a", "mute b", "hold c", *(f"say {n}" for n in range(117))]
    button(page, "Start a batch").click()
    page.get_by_label("Agent").select_option("worker")
    page.get_by_label("Intents").fill("\n".join(intents))
    button(page, "Start batch").click()

    expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "119")
    expect(stat(page, "Rate")).to_contain_text("rows/")
    expect(rows(page, "Failures by cause").locator("td")).to_have_text(
        ["failed", re.compile("neither text nor tool calls"), "2", "Open"]
    )
    puppet.released.set()
    expect(badge(page)).to_have_text("finished")

    button(page, "Next").click()
    expect(rows(page, "Rows")).to_have_count(20)
    button(page, "Failed 2").click()
    expect(rows(page, "Rows").get_by_role("link")).to_have_text(["mute a", "mute b"])
    with page.expect_download() as download:
        button(page, "Download results").click()
    results = [json.loads(line) for line in download.value.path().read_text().splitlines()]
    assert [row["status"] for row in results] == ["failed"] * 2 + ["terminated"] * 118

    page.get_by_role("link", name="mute b").click()
    expect(badge(page)).to_have_text("failed")


def test_a_batch_says_what_the_limiter_waits_for_and_is_cancelled(open_tab, project, mock_model, puppet):
    project.configure(mock_model(puppet), AGENTS, model="requests_per_minute = 1")
    service, tab = open_tab()
    batch = service.json("/v1/batches", {"agent": "worker", "intents": [f"say {n}" for n in range(9)]})
    page = tab.visit(f"batches/{batch['batch_id']}")

    expect(page.get_by_role("list", name="Limiter")).to_contain_text(
        re.compile(r"p/m \d calls held.*request")
    )
    button(page, "Cancel").click()
    expect(badge(page)).to_have_text("stopped")
    expect(button(page, "Resume")).to_be_visible()


def test_the_keyboard_alone_starts_a_run_and_walks_a_large_tree(open_tab):
    _, tab = open_tab()
    page = tab.visit()
    keys, selected = page.keyboard, page.get_by_role("treeitem", selected=True)
    expect(page.get_by_text("No runs yet")).to_be_visible()
    keys.press("n")
    expect(page.get_by_label("Intent")).to_be_focused()
    keys.insert_text("split " + ";".join(f"say {n}" for n in range(300)))
    keys.press("Control+Enter")
    expect(badge(page)).to_have_text("done")
    expect(stat(page, "Entities")).to_have_text("301")
    assert page.get_by_role("treeitem").count() < 50

    keys.press("End")
    expect(selected).to_be_in_viewport()
    keys.press("ArrowUp")
    expect(part(page, "Result")).to_have_text("answer to 298")
    keys.press("Enter")
    expect(entity(page)).to_be_focused()
    for key in ("Escape", "ArrowLeft", "ArrowLeft"):
        keys.press(key)
    expect(page.get_by_role("treeitem")).to_have_count(1)

    keys.type("/say 217\n")
    keys.press("End")
    expect(part(page, "Result")).to_have_text("answer to 217")

    keys.press("r")
    expect(rows(page, "Runs")).to_have_count(1)
    keys.type("j\n")
    expect(page.get_by_role("tree")).to_be_focused()


def test_the_token_is_asked_for_and_kept_for_the_tab(open_tab):
    service, tab = open_tab(guarded=True)
    start(service, "worker", "say private")
    page = tab.visit()
    token = page.get_by_label("Token", exact=True)

    token.fill("wrong")
    token.press("Enter")
    expect(page.get_by_text("The service refused that token.")).to_be_visible()
    token.fill(service.token)
    token.press("Enter")
    page.get_by_role("link", name="say private").click()
    page.reload()
    expect(part(page, "Result")).to_have_text("answer to private")
    assert service.token not in page.url + page.content() + json.dumps(page.context.storage_state())

    button(page, "Forget token").click()
    expect(token).to_be_visible()
    expect(page.get_by_text("private")).to_have_count(0)
    tab.excuse("401")


def test_a_token_in_the_address_is_used_and_taken_out_of_it(open_tab):
    service, tab = open_tab(guarded=True)
    start(service, "worker", "say private")

    tab.page.goto(f"{service.url}/#token={service.token}")

    expect(tab.page.get_by_role("link", name="say private")).to_be_visible()
    assert service.token not in tab.page.url


def test_html_from_users_and_models_stays_text(open_tab):
    service, tab = open_tab()
    run = start(service, "worker", f"echo {HTML}")
    batch = service.json("/v1/batches", {"agent": "worker", "intents": [f"echo {HTML}"]})["batch_id"]
    unknown_tool = start(service, "worker", f"call {HTML}")
    start(service, "worker", f"bash {HTML}\u202e", wait=False)

    def holds_as_text(element, text=HTML):
        expect(element).to_contain_text(text)
        assert page.locator("#planted, img:not(.brand img), body script").count() == 0
        assert page.title() != "planted"

    page = tab.visit()
    holds_as_text(rows(page, "Runs").last)
    tab.visit(f"batches/{batch}")
    holds_as_text(rows(page, "Rows").locator("td").nth(3))
    tab.visit(f"runs/{unknown_tool}")
    holds_as_text(entity(page).locator(".arguments dt").first)
    tab.visit(f"runs/{run}")
    holds_as_text(part(page, "Result"))
    button(entity(page), re.compile("^echo")).click()
    holds_as_text(entity(page).locator(".arguments dd").last)
    button(page, "Approvals 1").click()
    holds_as_text(page.get_by_role("dialog").locator("pre"), HTML + r"\u{202e}")

    # Even a mistake in the page's own code could not turn text into markup.
    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b></b>'")
    tab.excuse("TrustedHTML")


def test_a_run_links_to_its_trace_in_jaeger(open_tab, project, jaeger):
    project.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = jaeger.otlp_endpoint
    service, tab = open_tab("--trace-url", jaeger.query_url + "/trace/{trace_id}")
    run = start(service, "worker", "say hello")
    page = tab.visit(f"runs/{run}")

    origin, trace_id = page.get_by_role("link", name="Open trace").get_attribute("href").split("/trace/")

    assert origin == jaeger.query_url
    assert jaeger.tree(trace_id, spans=2).tags["convoke.run.id"] == run


def test_a_lost_connection_and_a_wrong_address_are_explained(open_tab):
    service, tab = open_tab(viewport={"width": 375, "height": 700})
    page = tab.visit(f"runs/{'0' * 26}")
    expect(page.get_by_text("No such run", exact=True)).to_be_visible()
    tab.visit("runs")
    tab.excuse("404")

    page.context.set_offline(True)
    expect(page.locator(".connection")).to_contain_text("can't be reached")
    start(service, "worker", "say " + "meanwhile" * 50)
    page.context.set_offline(False)
    page.get_by_role("link", name="say meanwhile").click()
    expect(part(page, "Result")).to_contain_text("answer to meanwhile")
    assert page.evaluate("[...document.querySelectorAll('body > *')].every((e) => e.scrollWidth <= 375)")
    tab.excuse("ERR_INTERNET_DISCONNECTED")


def test_a_reply_is_shown_as_it_is_written(open_tab, project, puppet):
    class Writes(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response_only(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.send({"delta": {"content": HTML}})
            puppet.released.wait()
            self.send({"delta": {"content": " The end."}, "finish_reason": "stop"})
            self.wfile.write(b"data: [DONE]\n\n")

        def send(self, choice):
            self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())

    with in_thread(Writes) as url:
        project.configure(f"{url}/v1", AGENTS)
        page = open_tab()[1].visit()
        button(page, "New run").click()
        page.get_by_label("Intent").fill("write")
        button(page, "Start run").click()

        expect(page.locator(".draft")).to_have_text(HTML)
        puppet.released.set()
        expect(part(page, "Result")).to_have_text(f"{HTML} The end.")
        expect(page.locator(".draft")).to_have_count(0)


def test_runs_are_searched_and_their_spending_is_plotted(open_tab):
    service, tab = open_tab()
    for intent in ("say apples", "say pears", "mute apples"):
        start(service, "worker", intent)
    page = tab.visit("runs")
    page.get_by_role("searchbox").fill("APPLES")
    page.keyboard.press("Enter")
    expect(page.locator(".row-link")).to_have_text(["mute apples", "say apples"])
    page.get_by_label("Show").select_option("Done")
    expect(page.locator(".row-link")).to_have_text(["say apples"])
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("APPLES")

    page.get_by_role("link", name="Usage").click()
    [day] = service.json("/v1/usage?group_by=day")["usage"]
    bar = page.get_by_role("img", name=f"{day['key']}: ${day['cost_usd']:.4f}")
    assert bar.bounding_box()["height"] > 100
    expect(page.get_by_role("cell", name="worker")).to_be_visible()
    button(page, "By model").click()
    expect(page.get_by_role("cell", name="m", exact=True)).to_be_visible()


def test_a_batch_is_made_from_a_table_and_a_template(open_tab):
    _, tab = open_tab()
    page = tab.visit("batches")
    button(page, "Start a batch").click()
    page.get_by_label("Agent").select_option("worker")
    table = {"name": "t.csv", "mimeType": "text/csv", "buffer": "id,city\n1,Köln\n2,Malmö\n".encode("utf-16")}
    page.get_by_label("rows of a table").set_input_files(table)
    page.get_by_label("Template").fill("say {{ city }}")
    button(page, "Start batch").click()

    expect(page.locator(".row-link")).to_have_text(["say Köln", "say Malmö"])
    with page.expect_download() as saved:
        button(page, "As a workbook").click()
    assert saved.value.path().read_bytes().startswith(b"PK")


def test_a_table_is_sent_through_a_pipeline(open_tab, project):
    steps = """
        [[pipelines.north.steps]]
        where = "id == 2"
        [[pipelines.north.steps]]
        id = "said"
        agent = "worker"
        template = "say {{ city }}"
    """
    project.write("convoke.toml", (project.folder / "convoke.toml").read_text() + steps)
    _, tab = open_tab()
    page = tab.visit("batches")
    button(page, "Start a batch").click()
    table = {"name": "t.csv", "mimeType": "text/csv", "buffer": "id,city\n1,Köln\n2,Malmö\n".encode()}
    page.get_by_label("rows of a table").set_input_files(table)
    page.get_by_label("Pipeline").select_option("north")
    expect(page.get_by_label("Template")).to_have_count(0)
    button(page, "Start batch").click()

    expect(badge(page)).to_have_text("finished")
    with page.expect_download() as saved:
        button(page, "Download results").click()
    [row] = map(json.loads, saved.value.path().read_text().splitlines())
    assert row["row"] == {"id": "2", "city": "Malmö", "said": "answer to Malmö"}

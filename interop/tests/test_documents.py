"""Images, PDFs and Word files as other programs write them."""

import base64
import io

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from fpdf import FPDF
from PIL import Image
from pypdf import PdfWriter
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import PageBreak, Paragraph, SimpleDocTemplate, Table

from components.browser import chromium
from components.mock_model import say

AGENT = '[agents.a]\ndescription = "Reads."\nsystem_message = ""'
HEADING, CLOSING = "Invoice 17 for Müller & Söhne", "The office finds it affordable."
ITEMS = [["Item", "Count", "Price"], ["Green tea", "2", "4.50"], ["Scones", "10", "1,200.00"]]
ROWS = "".join("<tr>" + "".join(f"<td style='padding: 0 2em'>{cell}" for cell in row) for row in ITEMS)
PAGE = f"<h1>{HEADING}</h1><table>{ROWS}</table><p style='break-before: page'>{CLOSING}"


@pytest.fixture
def folder(project, mock_model):
    project.configure(mock_model(lambda request: say(request.intent)), AGENT)
    (project.folder / "in").mkdir()
    return project.folder / "in"


def read(project, exits=(0,)):
    """What the model was sent of each file, or else the row's error."""
    rows = project.batch("in", "--template", "{{ content }}", exits=exits)
    return [row["result"] or row["error"] for row in rows]


def lines(text):
    """Each line's words, without Markdown's marks."""
    words = ([word for word in line.split() if word.strip("#|-:")] for line in text.splitlines())
    return [" ".join(line) for line in words if line]


def with_reportlab(path):
    style = getSampleStyleSheet()["Normal"]
    story = [Paragraph(HEADING.replace("&", "&amp;"), style), Table(ITEMS), PageBreak()]
    SimpleDocTemplate(str(path)).build([*story, Paragraph(CLOSING, style)])


def with_fpdf(path):
    pdf = FPDF()
    pdf.set_font("Times")
    pdf.add_page()
    pdf.multi_cell(0, 10, HEADING)
    with pdf.table(ITEMS):
        pass
    pdf.add_page()
    pdf.multi_cell(0, 10, CLOSING)
    pdf.output(str(path))


def printed(path, html):
    with chromium() as browser:
        page = browser.new_page()
        page.set_content(html)
        page.pdf(path=path)


def with_chromium(path):
    printed(path, PAGE)


def locked(path, password, algorithm="AES-256"):
    with_reportlab(path)
    pdf = PdfWriter(clone_from=io.BytesIO(path.read_bytes()))
    pdf.encrypt(password, owner_password="owner", algorithm=algorithm)
    pdf.write(path)


def with_only_an_owners_password(path):
    locked(path, "")


def with_python_docx(path):
    document = docx.Document()
    document.add_heading(HEADING)
    table = document.add_table(len(ITEMS), len(ITEMS[0]))
    for row, texts in zip(table.rows, ITEMS, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    document.add_page_break()
    document.add_paragraph(CLOSING)
    document.save(str(path))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.pdf", with_reportlab),
        ("a.pdf", with_fpdf),
        ("a.pdf", with_chromium),
        ("a.pdf", with_only_an_owners_password),
        ("a.docx", with_python_docx),
        ("a.html", lambda path: path.write_text(PAGE, encoding="utf-16")),
    ],
)
def test_an_invoice_reads_the_same_whatever_wrote_it(project, folder, name, write):
    write(folder / name)
    assert lines(*read(project)) == [HEADING, *map(" ".join, ITEMS), CLOSING]


def test_other_scripts_columns_and_turned_pages_are_read_in_order(project, folder):
    said = ["Счёт оплачен полностью", "שלום עולם 17", "مرحبا بالعالم"]
    printed(folder / "a.pdf", "".join(f"<p dir=auto style='font-family: DejaVu Sans'>{one}" for one in said))
    words = " ".join(f"word{number}" for number in range(300))
    printed(folder / "b.pdf", f"<p style='columns: 2; text-align: justify'>{words}")
    registerFont(UnicodeCIDFont("HeiseiMin-W3"))
    canvas = Canvas(str(folder / "c.pdf"))
    canvas.setFont("HeiseiMin-W3", 12)
    canvas.rotate(90)
    canvas.drawString(100, -100, "請求書 17")
    canvas.save()
    scripts, columns, turned = read(project)
    assert (lines(scripts), columns.split(), turned) == (said, words.split(), "請求書 17")


def test_a_filled_form_gives_its_values(project, folder):
    canvas = Canvas(str(folder / "a.pdf"))
    canvas.drawString(50, 700, "Name:")
    canvas.acroForm.textfield(name="name", value="Ada King", x=120, y=690)
    canvas.save()
    assert read(project)[0] == "Name:\nname: Ada King"


def test_a_word_file_gives_its_header_and_its_changes_as_accepted(project, folder):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Acme Ltd"
    paragraph = document.add_paragraph("Pay ")._p
    for change, tag, text in [("del", "delText", "100"), ("ins", "t", "250")]:
        run = f"<w:r><w:{tag}>{text}</w:{tag}></w:r>"
        paragraph.append(parse_xml(f'<w:{change} {nsdecls("w")} w:id="1" w:author="a">{run}</w:{change}>'))
    document.save(str(folder / "a.docx"))
    [text] = read(project)
    assert "Acme Ltd" in text
    assert "Pay 250" in text


def test_a_locked_torn_or_scanned_file_fails_its_own_row(project, folder):
    locked(folder / "a.pdf", "secret")
    locked(folder / "b.pdf", "secret", "RC4-128")
    Image.new("RGB", (200, 300), "white").save(folder / "c.pdf")
    for name, write in [("d.pdf", with_fpdf), ("e.docx", with_python_docx)]:
        write(folder / name)
        (folder / name).write_bytes((folder / name).read_bytes()[:-300])
    with_fpdf(folder / "f.pdf")
    causes = ["a.pdf` is encrypted", "b.pdf` is encrypted", "c.pdf` has no text", "d.pdf` is damaged"]
    for cause, told in zip([*causes, "e.docx` is damaged", HEADING], read(project, exits=(1,)), strict=True):
        assert cause in told


def test_images_arrive_whole_and_torn_ones_do_not(project, folder, mock_model):
    project.configure(mock_model(lambda request: say(request.intent[0]["image_url"]["url"])), AGENT)
    picture = Image.effect_noise((300, 200), 64).convert("RGB")
    kinds = {"a.gif": {}, "b.jpeg": {"progressive": True}, "c.png": {}, "d.webp": {}}
    for name, options in kinds.items():
        picture.save(folder / name, **options)
        (folder / f"torn-{name}").write_bytes((folder / name).read_bytes()[:9000])
    picture.save(folder / "z.tiff")
    rows = project.batch("in", "--attach", "path", "--template", "Look.", exits=(1,))
    for name, row in zip(kinds, rows, strict=False):
        content = base64.b64encode((folder / name).read_bytes()).decode()
        assert row["result"] == f"data:image/{name[2:]};base64,{content}"
    assert ["is damaged" in row["error"] for row in rows[4:]] == [True] * 4 + [False]
    assert "convert it to PNG or JPEG" in rows[-1]["error"]

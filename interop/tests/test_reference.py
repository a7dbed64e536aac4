"""The generated parts of docs/reference/ say what the binary and the config's schema do."""

from support.reference import pages


def test_no_generated_block_is_stale(project):
    for path, text in pages(project.binary).items():
        assert path.read_text(encoding="utf-8") == text, f"run `scripts/reference {project.binary}`"

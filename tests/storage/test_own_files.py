"""Only the files that tercet wrote go when a result is replaced."""

from helpers import ROOT, small_model

import tercet


def test_edited_code_from_save_pretrained_is_kept_as_a_backup(tmp_path):
    small_model("gpt").save_pretrained(tmp_path)
    block = tmp_path / "tercet_block.py"
    block.write_text(edited := block.read_text("utf-8") + "# mine\n", "utf-8")
    tercet.convert(ROOT / "tests/format_1/chat", tmp_path, to="tercet", overwrite_output_dir=True)
    assert {path.name: path.read_text("utf-8") for path in tmp_path.glob("*.backup*")} == {
        "tercet_block.backup.py": edited
    }

"""A classifier's report holds the user's rows, so no way of uploading takes it along."""

import pytest
from helpers import SMALL, sentences, write_lines


@pytest.mark.slow
def test_the_report_is_never_uploaded(hub, tmp_path):
    rows = [{"text": " ".join(words), "label": "ab"[n % 2]} for n, words in enumerate(sentences(80))]
    data, folder = write_lines(tmp_path / "rows.jsonl", rows), tmp_path / "model"
    hub.python(
        f"import tercet, transformers\nfolder = {str(folder)!r}\n"
        f"tercet.train('classify', train_file={str(data)!r}, output_dir=folder, config_overrides={SMALL!r}, "
        "max_steps=1, push_to_hub=True, hub_model_id='trained')\n"
        "tercet.push(folder, 'pushed')\n"
        "model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)\n"
        "model.push_to_hub('stock')\nmodel.save_pretrained(folder, push_to_hub=True, repo_id='saved')"
    )
    shown = [row["text"].encode() for row in rows if row["text"] in (folder / "report.html").read_text("utf-8")]
    assert shown and len(hub.at) == 4
    for repository in hub.at.values():
        assert "model.safetensors" in repository.files
        assert not [name for name, content in repository.files.items() if any(text in content for text in shown)]

"""A subclass, and an edit of a model's code, on the Hub."""

from helpers import small_model
from loopback_hub import published

SUBCLASS = """
import torch, tercet

class WithGain(tercet.TercetGPTForCausalLM):
    def __init__(self, config):
        super().__init__(config)
        self.gain = torch.nn.Parameter(torch.full((1,), 7.0))
"""
LOAD = """
import transformers, tercet, warnings
with warnings.catch_warnings(record=True) as caught:
    model = transformers.AutoModelForCausalLM.from_pretrained({!r}, trust_remote_code=True)
print(type(model), getattr(model, "gain", None), *(one.message for one in caught))
"""


def test_a_pushed_subclass_comes_back_with_its_weights(hub, tmp_path):
    (tmp_path / "gain.py").write_text(SUBCLASS)
    kind = f"__import__('runpy').run_path({str(tmp_path / 'gain.py')!r}, run_name='gain')['WithGain']"
    hub.python(f"kind = {kind}; kind(kind.config_class(n_layer=1, n_embd=12, vocab_size=9)).push_to_hub('owner/gain')")
    printed = hub.python(LOAD.format("owner/gain"))
    assert "tercet_part_gain.WithGain" in printed and "[7.]" in printed and "edited" not in printed


def test_an_edit_in_a_repository_is_reported_when_its_code_is_asked_for(hub, tmp_path):
    small_model("gpt").save_pretrained(tmp_path)
    published(hub, tmp_path, "owner/edited").files["tercet_block.py"] += b"SCALE = 2\n"
    assert "was edited (tercet_block.py)" in hub.python(LOAD.format("owner/edited"))

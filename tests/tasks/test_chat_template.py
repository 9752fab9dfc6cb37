"""tercet's own chat template."""

from helpers import ROOT, prepared_run
from transformers import AutoTokenizer

from tercet.tasks.causal_lm.reader import Dialogue
from tercet.tasks.causal_lm.template import encode_dialogue
from tercet.tokenization.special_tokens import CHAT_TEMPLATE, OWN_CHAT_TEMPLATES

STORED = ROOT / "tests/format_1/chat"
TURNS = [("system", "be\n"), ("user", "red"), ("assistant", "cat runs"), ("user", " dog"), ("assistant", "bird")]
MESSAGES = [{"role": role, "content": text} for role, text in TURNS]


def test_the_template_writes_what_a_stored_models_does():
    tokenizer = AutoTokenizer.from_pretrained(STORED)
    assert tokenizer.chat_template in OWN_CHAT_TEMPLATES[1:]
    for asks in (False, True):
        options = {"tokenize": False, "add_generation_prompt": asks}
        expected = tokenizer.apply_chat_template(MESSAGES, **options)
        assert tokenizer.apply_chat_template(MESSAGES, chat_template=CHAT_TEMPLATE, **options) == expected


def test_after_further_training_the_template_marks_the_tokens_that_tercet_learns():
    rows = [{"messages": MESSAGES}]
    run = prepared_run("gpt", model_name_or_path=STORED, train_file=rows, validation_file=rows, max_steps=1)
    tokenizer = run.processor.tokenizer
    marked = tokenizer.apply_chat_template(MESSAGES, return_assistant_tokens_mask=True)
    (learnt,) = encode_dialogue(tokenizer, Dialogue(MESSAGES))
    assert marked["input_ids"] == learnt.ids
    assert marked["assistant_masks"] == [int(label != -100) for label in learnt.labels]

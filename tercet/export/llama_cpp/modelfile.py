"""Writes the Modelfile from which `ollama create` makes a model.

Ollama wants a chat template in Go's template language. So the Jinja template is rendered with markers for the
messages, and the text around the markers is copied.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from jinja2 import TemplateError
from transformers import GenerationConfig, PreTrainedTokenizerBase

from ...utils.logging import logger

_MARKER = "MESSAGE7c1e"
_DIALOGUES = (
    ("user",),
    ("system", "user"),
    ("user", "assistant", "user"),
    ("system", "user", "assistant", "user", "assistant", "user"),
)
_SAMPLING = ("temperature", "top_k", "top_p", "min_p")


def render_chat(tokenizer: PreTrainedTokenizerBase, roles: Sequence[str], asks_for_reply: bool = True) -> str:
    """Render a dialogue of these `roles` with the tokenizer's chat template. Each message is a marker."""
    messages = [{"role": role, "content": _MARKER} for role in roles]
    return tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=asks_for_reply)


@dataclass(frozen=True)
class ChatFormat:
    """Holds the text that a chat template puts around the messages."""

    around: dict[str, tuple[str, str]]  # for each role, the text before and after a message
    default_system: str  # stands in the place of a system message, if there is none
    reply_prompt: str

    @classmethod
    def of(cls, tokenizer: PreTrainedTokenizerBase) -> Self | None:
        """Read the format from the tokenizer's template. Returns None if the template does more than frame messages."""
        try:
            opening, after_user = render_chat(tokenizer, ["user"], False).split(_MARKER)
            after_reply = render_chat(tokenizer, ["user", "assistant"], False).split(_MARKER)[-1]
            whole = render_chat(tokenizer, ["system", "user", "assistant", "user"])
            before_system, system_to_user, user_to_reply, reply_to_user, ending = whole.split(_MARKER)
            expected = [render_chat(tokenizer, roles) for roles in _DIALOGUES]
        except (TemplateError, ValueError):  # the template refuses a role, or drops or repeats a message
            return None
        before_user = reply_to_user.removeprefix(after_reply)
        around = {
            "system": (before_system, system_to_user.removesuffix(before_user)),
            "user": (before_user, after_user),
            "assistant": (user_to_reply.removeprefix(after_user), after_reply),
        }
        found = cls(around, opening.removesuffix(before_user), ending.removeprefix(after_user))
        return found if [found.render(roles) for roles in _DIALOGUES] == expected else None

    def render(self, roles: Sequence[str]) -> str:
        opening = "" if "system" in roles else self.default_system
        return opening + "".join(_MARKER.join(self.around[role]) for role in roles) + self.reply_prompt

    def as_go_template(self, start_token: str) -> str:
        """Return the template for Ollama. It leaves out the `start_token`, which the runtime adds by itself."""
        before_system, after_system = self.around["system"]
        system = _literal(before_system.removeprefix(start_token)) + "{{ .System }}" + _literal(after_system)
        user, assistant = ("{{ .Content }}".join(map(_literal, self.around[role])) for role in ("user", "assistant"))
        return (
            f"{{{{ if .System }}}}{system}"
            f"{{{{ else }}}}{_literal(self.default_system.removeprefix(start_token))}{{{{ end }}}}"
            f'{{{{ range .Messages }}}}{{{{ if eq .Role "user" }}}}{user}'
            f'{{{{ else if eq .Role "assistant" }}}}{assistant}{{{{ end }}}}{{{{ end }}}}'
            f"{_literal(self.reply_prompt)}"
        )


def _literal(text: str) -> str:
    """Escape the characters that would start an action of the template, or end the Modelfile's string."""
    return re.sub(r'[{"\r]', lambda match: f'{{{{ "\\x{ord(match[0]):02x}" }}}}', text)


def modelfile_text(
    gguf_name: str, tokenizer: PreTrainedTokenizerBase, generation: GenerationConfig, start_token: str
) -> str:
    """Return the Modelfile for the file `gguf_name` beside it. The runtime puts `start_token` before each prompt."""
    lines = [f'FROM "./{gguf_name}"']
    if tokenizer.chat_template is None:
        lines.append('TEMPLATE """{{ .Prompt }}"""')
    elif chat_format := ChatFormat.of(tokenizer):
        lines.append(f'TEMPLATE """{chat_format.as_go_template(start_token)}"""')
    else:
        logger.warning(
            "The chat template does more than frame each message, so the Modelfile has no TEMPLATE. "
            "For Ollama, add one. llama-server uses the template in the GGUF file."
        )
    parameters = {name: getattr(generation, name) for name in _SAMPLING if generation.do_sample}
    parameters["repeat_penalty"] = generation.repetition_penalty or 1.0  # Ollama's own default is 1.1
    lines += [f"PARAMETER {name} {value}" for name, value in parameters.items() if value is not None]
    return "\n".join(lines) + "\n"
